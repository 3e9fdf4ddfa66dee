"""The markup of an .xlsx or .xlsm file.

A worksheet's XML is searched with Polars, a block at a time: an XML parser would call Python for every cell, and take
several times as long as reading the values does.
"""

import io
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

import polars as pl

from rating_engine.batch.workbooks.markup import CELL_SCHEMA, Area, Font, Markup, Run, Style, cell_name, column_index
from rating_engine.batch.workbooks.package import Package

_BLOCK = 2**22
_TRUE, _FALSE = ("1", "true"), ("0", "false")
_ROW_END = re.compile(rb"(?s).*</(?:\w+:)?row>")
_PREFIX = re.compile(rb"<(\w+:)worksheet\b")
_REFERENCE = re.compile(r"""(\s(?:r|ref)\s*=\s*["'])([A-Za-z]+[0-9]+(?::[A-Za-z]+[0-9]+)?)""")
_TAG = pl.col("tag")
_HAS_VALUE = _TAG.str.contains(r"<v(?:\s[^>/]*)?>[^<]|<is[\s>]")


class XlsxMarkup:
    def __init__(self, package: Package) -> None:
        self.package = package
        workbook = ElementTree.fromstring(package.read(package.workbook))
        self.parts = {
            sheet.attrib["name"]: link
            for sheet in workbook.iterfind("{*}sheets/{*}sheet")
            for attribute, link in sheet.items()
            if attribute.endswith("}id")
        }
        # Scripts save a blank or 0 for a formula's result, and ask Excel to work it out on load. Excel itself records
        # that it was saved, in manual mode, with results out of date.
        self.results_are_stale = any(
            settings.get("fullCalcOnLoad") in _TRUE or settings.get("calcCompleted") in _FALSE
            for settings in workbook.iterfind("{*}calcPr")
        )
        self.styles = _styles(package.shared("styles"))
        rules = ElementTree.fromstring(package.shared("styles") or b"<styleSheet/>").iterfind("{*}dxfs/{*}dxf")
        self.striking = {
            str(at) for at, rule in enumerate(rules) if any(_font(f).struck for f in rule.iterfind("{*}font"))
        }
        self.shared_runs = self._shared_runs()

    def _shared_runs(self) -> dict[int, list[Run]]:
        strings = self.package.shared("sharedStrings")
        if not (b"strike" in strings or b"vertAlign" in strings or any(style.font.struck for style in self.styles)):
            return {}
        items = ElementTree.fromstring(strings).iterfind("{*}si") if b"rPr" in strings else ()
        return {index: runs for index, item in enumerate(items) if (runs := _runs(item))}

    def _blocks(self, sheet: str) -> Iterator[str]:
        """Whole rows of the sheet's XML, without a prefix on its tags."""
        with self.package.open(self.package.linked(self.parts[sheet])) as part:
            held = part.read(_BLOCK)
            prefix = _PREFIX.search(held[:2000])
            while held:
                more = part.read(_BLOCK)
                end = len(held) if not more else rows.end() if (rows := _ROW_END.match(held)) else 0
                block, held = held[:end], held[end:] + more
                if prefix:
                    block = block.replace(b"<" + prefix[1], b"<").replace(b"</" + prefix[1], b"</")
                yield block.decode(errors="replace")

    def read(self, sheet: str) -> Markup:
        markup, row = Markup(self.styles), -1
        frames = [markup.cells]
        for block in self._blocks(sheet):
            for tag in re.findall(r"<col\s[^>]*>", block) if row < 0 else ():
                column = dict(re.findall(r"""(\w+)\s*=\s*["']([^"']*)""", tag))
                if column.get("hidden") in _TRUE or float(column.get("width", 1)) == 0:
                    markup.hide_columns(int(column["min"]) - 1, int(column["max"]) - 1)
            markup.struck_by_rule += self._struck_by_rule(block) if self.striking else ()
            tags = _positioned(block, row)
            if tags.is_empty():
                continue
            row = tags["row"][-1]
            hidden = _TAG.str.contains(r"""^[^>]*\s(?:hidden\s*=\s*["'](?:1|true)|ht\s*=\s*["']0(?:\.0*)?)["']""")
            markup.hidden_rows.update(tags.filter("is_row").filter(hidden)["row"])
            cells = tags.filter(~pl.col("is_row"))
            if markup.uncalculated is None and "<f" in block:
                markup.uncalculated = self._first_uncalculated(cells)
            self._add_runs(cells, markup, inline="<rPr" in block)
            filled = cells.filter(_HAS_VALUE)
            frames.append(filled.select("row", "column", style=_attribute("s").fill_null("0")).cast(CELL_SCHEMA))  # type: ignore[arg-type]
        markup.cells = pl.concat(frames)
        return markup

    def _struck_by_rule(self, block: str) -> Iterator[Area]:
        """A workbook does not record whether a conditional format applies, only where it might."""
        for rules in re.findall(r"(?s)<conditionalFormatting\s.*?</conditionalFormatting>", block):
            if self.striking.intersection(re.findall(r"""dxfId\s*=\s*["']([0-9]+)""", rules)):
                for area in " ".join(re.findall(r"""sqref\s*=\s*["']([^"']*)""", rules)).split():
                    if corners := [(int(row) - 1, column_index(at)) for at, row in re.findall(r"([A-Z]+)(\d+)", area)]:
                        yield Area(*corners[0], *corners[-1])

    def _first_uncalculated(self, cells: pl.DataFrame) -> tuple[int, int] | None:
        formulas = cells.filter(_TAG.str.contains(r"<f[\s>/]"))
        if not self.results_are_stale:
            formulas = formulas.filter(~_HAS_VALUE)
            gives_empty_text = _attribute("t").eq_missing("str") & _TAG.str.contains(r"<v[\s>/]")
            formulas = formulas.filter(~gives_empty_text)
        return next(formulas.select("row", "column").iter_rows(), None)

    def _add_runs(self, cells: pl.DataFrame, markup: Markup, inline: bool) -> None:
        if self.shared_runs:
            index = _TAG.str.extract(r"<v(?:\s[^>]*)?>\s*([0-9]+)").cast(pl.Int64)
            shared = cells.filter(_attribute("t") == "s").select("row", "column", index=index)
            for row, column, at in shared.filter(pl.col("index").is_in(list(self.shared_runs))).iter_rows():
                markup.runs[row, column] = self.shared_runs[at]
        if inline:
            rich = cells.filter(_TAG.str.contains("<rPr", literal=True))
            for row, column, xml in rich.select(
                "row", "column", _TAG.str.extract(r"(?s)(<is[\s>].*</is>)")
            ).iter_rows():
                markup.runs[row, column] = _runs(ElementTree.fromstring(xml or "<is/>"))

    def compacted(self, sheet: str, rows: Sequence[int], columns: Sequence[int]) -> io.BytesIO:
        """A copy of the workbook in which this sheet has only these rows and columns, side by side."""

        def moved(reference: re.Match[str]) -> str:
            corners = [(int(row) - 1, column_index(name)) for name, row in re.findall(r"(\D+)(\d+):?", reference[2])]
            first = bisect_left(rows, corners[0][0]), bisect_left(columns, corners[0][1])
            last = bisect_right(rows, corners[-1][0]) - 1, bisect_right(columns, corners[-1][1]) - 1
            if last[0] < first[0] or last[1] < first[1]:  # it is empty, and goes out of the way
                first = last = len(rows), len(columns)
            return reference[1] + ":".join(cell_name(*corner) for corner in (first, last)[: len(corners)])

        entry, copy = self.package.entry(self.package.linked(self.parts[sheet])), io.BytesIO()
        with ZipFile(copy, "w") as archive:
            for name in self.package.archive.namelist():
                if name != entry:
                    archive.writestr(name, self.package.archive.read(name))
            tags = re.compile(r"<(?:c|mergeCell|dimension)\s[^>]*>")
            blocks = (tags.sub(lambda tag: _REFERENCE.sub(moved, tag[0]), block) for block in self._blocks(sheet))
            archive.writestr(entry, "".join(blocks))
        copy.seek(0)
        return copy


def _attribute(name: str) -> pl.Expr:
    return _TAG.str.extract(rf"""^[^>]*?\s{name}\s*=\s*["']([^"']*)""")


def _positioned(block: str, last_row: int) -> pl.DataFrame:
    """Each row's tag and each cell's XML, with its place. One that gives no place follows the one before."""
    pattern = r"<row(?:\s[^>]*)?>|<c(?:\s[^>]*)?/>|(?s:<c[\s>].*?</c>)"
    tags = pl.DataFrame({"tag": pl.Series([block]).str.extract_all(pattern)[0]}, schema={"tag": pl.String})
    is_row, reference = pl.col("is_row"), pl.col("reference")
    tags = tags.with_columns(is_row=_TAG.str.starts_with("<row"), reference=_attribute("r").str.to_uppercase())
    tags = tags.with_columns(
        letters=reference.str.strip_chars_end("0123456789"),
        row=reference.str.strip_chars_start("ABCDEFGHIJKLMNOPQRSTUVWXYZ").cast(pl.Int64) - 1,
    )
    indices = {letters: column_index(letters) for letters in tags["letters"].drop_nulls().unique()}
    stated = pl.col("letters").replace_strict(indices, default=None, return_dtype=pl.Int64)
    rows_seen, tags_seen = is_row.cum_sum().cast(pl.Int64), pl.int_range(pl.len())
    return tags.select(
        "tag",
        "is_row",
        row=(pl.col("row") - rows_seen).forward_fill().fill_null(last_row) + rows_seen,
        column=(pl.when(is_row).then(-1).otherwise(stated) - tags_seen).forward_fill() + tags_seen,
    )


def _styles(xml: bytes) -> list[Style]:
    sheet = ElementTree.fromstring(xml or b"<styleSheet/>")
    formats = {
        int(entry.attrib["numFmtId"]): entry.get("formatCode", "") for entry in sheet.iterfind("{*}numFmts/{*}numFmt")
    }
    fonts = dict(enumerate(map(_font, sheet.iterfind("{*}fonts//{*}font"))))
    return [
        Style.from_ids(int(style.get("numFmtId", 0)), int(style.get("fontId", 0)), formats, fonts)
        for style in sheet.iterfind("{*}cellXfs//{*}xf")
    ]


def _font(font: Element) -> Font:
    struck = any(strike.get("val") not in _FALSE for strike in font.iterfind("{*}strike"))
    heights = [height.get("val") for height in font.iterfind("{*}vertAlign")]
    return Font(struck, "superscript" in heights, "subscript" in heights)


def _runs(item: Element) -> list[Run]:
    runs = []
    for run in item.iterfind("{*}r"):
        text = re.sub("_x([0-9A-Fa-f]{4})_", lambda code: chr(int(code[1], 16)), run.findtext("{*}t", ""))
        runs.append(Run(text, next(map(_font, run.iterfind("{*}rPr")), None)))
    return [Run(item.findtext("{*}t", ""), None), *runs] if runs else []
