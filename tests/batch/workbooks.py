"""Saves the same cells as .xlsx, .xlsb or .xls, with their formats, fonts and hidden rows."""

import re
import struct
import zipfile
from datetime import date
from typing import NamedTuple

import xlsxwriter
import xlwt

KINDS = ["xlsx", "xlsb", "xls"]
FONTS = ["", "struck", "raised", "lowered"]


class Styled(NamedTuple):
    value: object
    number_format: str = "General"
    font: str = ""


class Rich(list):
    """Pairs of a text and its font."""


def save(path, sheets, hidden_rows=(), hidden_columns=(), hidden_sheets=()):
    """`sheets` gives each sheet's rows by its name, or is the rows of the only one. Positions count from 0."""
    sheets = sheets if isinstance(sheets, dict) else {"Sheet": sheets}
    cells = {
        name: [(r, c, _styled(cell)) for r, row in enumerate(rows) for c, cell in enumerate(row) if cell is not None]
        for name, rows in sheets.items()
    }
    {".xlsb": _xlsb, ".xls": _xls}.get(path.suffix, _xlsx)(path, cells, hidden_rows, hidden_columns, hidden_sheets)
    return path


def rewritten(path, part, pattern, replacement):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts[part], count = re.subn(pattern.encode(), replacement.encode(), parts[part])
    assert count
    _zip(path, parts)
    return path


def _zip(path, parts):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def _styled(cell):
    if isinstance(cell, date):
        return Styled((cell - date(1899, 12, 30)).days, "d-mmm")
    return cell if isinstance(cell, Styled) else Styled(cell)


def _xlsx(path, sheets, hidden_rows, hidden_columns, hidden_sheets):
    fonts = dict(zip(FONTS, [{}, {"font_strikeout": True}, {"font_script": 1}, {"font_script": 2}], strict=True))
    with xlsxwriter.Workbook(path) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for row, column, (value, number_format, font) in cells:
                style = book.add_format({"num_format": number_format, **fonts[font]})
                if isinstance(value, Rich):
                    runs = [part for text, font in value for part in (book.add_format(fonts[font]), text)]
                    sheet.write_rich_string(row, column, *runs, style)
                else:
                    sheet.write(row, column, value, style)
            for row in hidden_rows:
                sheet.set_row(row, options={"hidden": True})
            for column in hidden_columns:
                sheet.set_column(column, column, options={"hidden": True})
            if name in hidden_sheets:
                sheet.hide()


def _xls(path, sheets, hidden_rows, hidden_columns, hidden_sheets):
    fonts = dict(
        zip(FONTS, ["bold off", "struck_out on", "escapement superscript", "escapement subscript"], strict=True)
    )
    book = xlwt.Workbook()
    for name, cells in sheets.items():
        sheet = book.add_sheet(name)
        sheet.visibility = int(name in hidden_sheets)
        for row, column, (value, number_format, font) in cells:
            if isinstance(value, Rich):
                sheet.write_rich_text(row, column, [(text, xlwt.easyfont(fonts[font])) for text, font in value])
            else:
                value = xlwt.Formula(value[1:]) if str(value).startswith("=") else value
                sheet.write(row, column, value, xlwt.easyxf(f"font: {fonts[font]}", number_format))
        for row in hidden_rows:
            sheet.row(row).hidden = True
        for column in hidden_columns:
            sheet.col(column).hidden = True
    book.save(path)


def _record(kind, *fields):
    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    return number(kind) + number(len(b"".join(fields))) + b"".join(fields)


def _wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def _xlsb(path, sheets, hidden_rows, hidden_columns, hidden_sheets):
    """No library writes rich text or hidden rows in this format, so the records follow [MS-XLSB]."""
    pack, strings, styles, parts = struct.pack, [], [("General", "")], {}
    for number, cells in enumerate(sheets.values()):
        records = [_record(129), _record(148, bytes(16)), _record(390)]
        records += [_record(60, pack("<IIIIH", column, column, 2000, 0, 1)) for column in hidden_columns]
        records += [_record(391), _record(145)]
        for row, column, (value, *style) in cells:
            styles.append(style)
            records.append(_record(0, pack("<IIHBBBI", row, 0, 300, 0, 16 * (row in hidden_rows), 0, 0)))
            start = pack("<II", column, len(styles) - 1)
            if not isinstance(value, str | Rich):
                records.append(_record(5, start, pack("<d", value)))
            elif str(value).startswith("="):
                records.append(_record(9, start, bytes(18)))
            else:
                runs, text = value if isinstance(value, Rich) else [(value, "")], ""
                changes = b""
                for piece, font in runs:
                    changes, text = changes + pack("<HH", len(text), FONTS.index(font)), text + piece
                rich = isinstance(value, Rich)
                strings.append(_record(19, bytes([rich]), _wide(text), (pack("<I", len(runs)) + changes) * rich))
                records.append(_record(7, start, pack("<I", len(strings) - 1)))
        parts[f"xl/worksheets/sheet{number}.bin"] = b"".join([*records, _record(146), _record(130)])
    has_formulas = any(str(cell.value).startswith("=") for cells in sheets.values() for _, _, cell in cells)
    listed = [
        _record(156, pack("<II", name in hidden_sheets, at + 1), _wide(f"rId{at}"), _wide(name))
        for at, name in enumerate(sheets)
    ]
    calculation = _record(157, bytes(24), pack("<H", has_formulas))
    parts["xl/workbook.bin"] = b"".join([_record(131), _record(143), *listed, _record(144), calculation, _record(132)])
    parts["xl/sharedStrings.bin"] = b"".join([_record(159, pack("<II", *[len(strings)] * 2)), *strings, _record(160)])
    count = pack("<I", len(styles))
    parts["xl/styles.bin"] = b"".join(
        [
            _record(615, count),
            *(_record(44, pack("<H", 164 + at), _wide(code)) for at, (code, _) in enumerate(styles)),
            *(
                _record(43, pack("<HHHH", 220, flags, 400, height))
                for flags, height in ((0, 0), (8, 0), (0, 1), (0, 2))
            ),
            _record(617, count),
            *(
                _record(47, pack("<HHH", 0, 164 + at, FONTS.index(font)), bytes(10))
                for at, (_, font) in enumerate(styles)
            ),
        ]
    )
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationship Id="rId{{}}" Type="{kinds}/{{}}" Target="{{}}"/>'.format
    links = "".join(link(at, "worksheet", f"worksheets/sheet{at}.bin") for at in range(len(sheets)))
    parts["xl/_rels/workbook.bin.rels"] = f"<Relationships>{links}</Relationships>"
    parts["_rels/.rels"] = f"<Relationships>{link(0, 'officeDocument', 'xl/workbook.bin')}</Relationships>"
    _zip(path, parts)
