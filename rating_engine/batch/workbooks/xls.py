"""The markup of an .xls file."""

import io

import polars as pl
import xlrd

from rating_engine.batch.workbooks.markup import CELL_SCHEMA, Font, Markup, Style, cut_into_runs

_XLWT_AUTHOR = b"\x5c\x00\x70\x00None  "  # the record of who saved the file, as xlwt writes it


class XlsMarkup:
    def __init__(self, content: bytes) -> None:
        try:
            self.book = xlrd.open_workbook(
                file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
            )
        except Exception as error:  # xlrd reports damage with assertions and errors of many kinds
            raise ValueError(str(error)) from error
        self.is_from_xlwt = _XLWT_AUTHOR in content
        self.fonts = {
            index: Font(bool(font.struck_out), font.escapement == 1, font.escapement == 2)
            for index, font in enumerate(self.book.font_list)
        }
        # Built-in formats 5 to 8 and 41 to 44 show the reader's own currency, which xlrd takes for dollars.
        formats = {
            key: entry.format_str or "" for key, entry in self.book.format_map.items() if 8 < key < 41 or key > 44
        }
        self.styles = [Style.from_ids(xf.format_key, xf.font_index, formats, self.fonts) for xf in self.book.xf_list]

    def read(self, sheet: str) -> Markup:
        found = self.book.sheet_by_name(sheet)
        markup = Markup(self.styles)
        cells = [
            (row, column, found.cell_xf_index(row, column))
            for row in range(found.nrows)
            for column, kind in enumerate(found.row_types(row))
            if kind not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK)
        ]
        markup.cells = pl.DataFrame(cells, schema=CELL_SCHEMA, orient="row")
        markup.hidden_rows = {row for row, about in found.rowinfo_map.items() if about.hidden}
        markup.hidden_columns = {column for column, about in found.colinfo_map.items() if about.hidden}
        for position, changes in found.rich_text_runlist_map.items():
            markup.runs[position] = cut_into_runs(found.cell_value(*position), changes, self.fonts)
        if self.is_from_xlwt:  # it saves empty text as every formula's result
            markup.uncalculated = next(((row, at) for row, at, _ in cells if found.cell_value(row, at) == ""), None)
        return markup
