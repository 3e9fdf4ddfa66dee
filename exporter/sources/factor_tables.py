"""Factor tables in CSV or Excel: a base, and a multiplier or coefficient for each level of each variable."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args

from exporter.errors import ExportError, FileError
from exporter.recovery.terms import open_bins
from exporter.sources.effect_tables import Variables, link_scale, table_term
from exporter.sources.factor_sheets import Factor, find_factors
from exporter.tables.bands import BandRule, read_band, to_intervals
from exporter.tables.cells import read_decimal
from exporter.tables.sheets import currencies, hidden_zeros, made_dates, read_sheet, unclear
from rating_engine.batch.errors import BookError
from rating_engine.batch.sniffing import WORKBOOK_SUFFIXES
from rating_engine.batch.workbooks.reading import worksheet_names
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.damage import is_spreadsheet_error
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Bins, Link, Source
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import Interval, fold
from rating_engine.plan.wording import capped, shown

Banding = Literal["integer", BandRule]
_LINKS = [link for link in get_args(Link) if link != "power"]
Tables = dict[tuple[str, ...], dict[tuple[str, ...], Factor]]


def read_factor_tables(
    path: Path,
    name: str,
    *,
    scale: Literal["multipliers", "coefficients"] | None = None,
    link: Link | None = None,
    base: float | None = None,
    bands: Mapping[str, Banding] = {},
    column: str = "",
    sheets: Collection[str] = (),
    decimal: str = "",
    delimiter: str = "",
    encoding: str = "",
) -> Plan:
    """Levels are exact text, except those of the variables in `bands`. `base` is on the same scale as the tables."""
    link = _stated_link(scale, link)
    if decimal not in ("", ".", ","):
        raise ExportError(f"decimal must be '.' or ',', not {shown(decimal)}")
    multiplies, faults = scale == "multipliers", list[Fault]()
    tables: Tables = defaultdict(dict)
    titles = [sheets] if sheets and isinstance(sheets, str) else sheets or _sheet_names(path)
    try:
        for title in titles:
            sheet = read_sheet(path, title, delimiter, encoding, decimal)
            for factor in find_factors(sheet, title, multiplies, column):
                if (first := tables[factor.variables].setdefault(factor.levels, factor)) is not factor:
                    what = " and ".join(map(shown, factor.levels)) or "the base"
                    faults.append(Fault(factor.place, f"is a second value for {what}; the first is in {first.place}"))
        faults += [*_misspellings(tables), *_misread_cells(tables)]
        effects = {names: dict(_effects(table, multiplies, faults)) for names, table in tables.items()}
        if faults:
            raise PlanError(capped(faults))
    except (ExportError, PlanError) as error:
        raise FileError(str(error)) from None
    intercept = _intercept(effects.pop((), {}).get(()), base, multiplies)
    known = {variable for names in effects for variable in names}
    if unknown := sorted(set(bands) - known):
        raise ExportError(
            f"bands names {shown(unknown[0])}, which is not one of {', '.join(map(shown, sorted(known)))}"
        )
    variables = Variables(name)

    def axis_for(variable: str, labels: Sequence[str]) -> tuple[Axis, Sequence[str]]:
        if variable not in bands:
            return variables.text_axis(variable, labels), labels
        held = [table for names, table in tables.items() if variable in names]
        bins, order = _bins(variable, labels, bands[variable], held)
        of = variables.declare(variable, "integer" if bands[variable] == "integer" else "number")
        return Axis(of=of, bins=bins), order

    terms = tuple(table_term(names, table, axis_for) for names, table in effects.items())
    return variables.plan(link, intercept, terms, Source(library="factor tables", details={"scale": str(scale)}))


def _stated_link(scale: str | None, link: Link | None) -> Link:
    if scale not in ("multipliers", "coefficients"):
        raise ExportError("say with scale whether its values are multipliers or link-scale coefficients")
    if scale == "multipliers" and link not in (None, "log"):
        raise ExportError(f"multipliers go with the log link, not {shown(link)}")
    if scale == "coefficients" and link not in _LINKS:
        raise ExportError(f"say with link what its coefficients are on the scale of: {', '.join(_LINKS)}")
    return link or "log"


def _sheet_names(path: Path) -> list[str]:
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return [""]
    try:
        sheets = worksheet_names(path, path.name)
    except BookError as error:
        raise FileError(str(error)) from None
    for name, hidden in sheets.items():
        if hidden and read_sheet(path, name).rows:
            raise ExportError(f"its sheet {shown(name)} is hidden; unhide it, or say with sheets which to read")
    return list(sheets)


def _misread_cells(tables: Tables) -> Iterator[Fault]:
    """Cells that do not hold what a spreadsheet's reader would take them for."""
    first_sign = ""
    for table in tables.values():
        dates = made_dates(level for levels in table for level in levels)
        for factor in table.values():
            problems = list(map(unclear, (*factor.variables, *factor.levels, factor.text)))
            for level in factor.levels:
                if level in dates:
                    problems.append(f"{shown(level)} is a date, which a spreadsheet may have made of text such as 1-2")
                elif is_spreadsheet_error(fold(level)):
                    problems.append(f"{shown(level)} is a spreadsheet error")
                problems.append(hidden_zeros(level, with_remedy=False))
            for sign in currencies(factor.text):
                if sign != (first_sign := first_sign or sign):
                    problems.append(f"is in {sign}, but an earlier value is in {first_sign}")
            if factor.column in factor.sheet.hidden_columns:
                problems.append("has its value in a hidden column; unhide or delete that")
            yield from (Fault(factor.sheet.place(factor.row), problem) for problem in problems if problem)


def _misspellings(tables: Tables) -> Iterator[Fault]:
    """`age` and `Age.` would otherwise be two inputs, each with some of the levels."""
    spellings: dict[str, str] = {}
    for names, table in tables.items():
        for name in names:
            if (first := spellings.setdefault(header_key(name).rstrip(".,:;"), name)) != name:
                factor = next(iter(table.values()))
                yield Fault(factor.sheet.place(factor.row), f"{shown(name)} is spelled {shown(first)} elsewhere")


def _effects(
    table: Mapping[tuple[str, ...], Factor], multiplies: bool, faults: list[Fault]
) -> Iterator[tuple[tuple[str, ...], float]]:
    for levels, factor in table.items():
        try:
            if "%" in factor.text:
                raise ValueError("is a percentage, which could be a multiplier or a change; write 1.2 for +20%")
            yield levels, link_scale(float(read_decimal(factor.text, factor.sheet.decimal)), multiplies)
        except ValueError as error:
            faults.append(Fault(factor.place, f"{shown(factor.text)} {error}" if factor.text else "is blank"))


def _intercept(in_file: float | None, given: float | None, multiplies: bool) -> float:
    if given is None:
        if in_file is None:
            raise ExportError("it has no row or sheet called Base; add one, or give the base with base")
        return in_file
    if in_file is not None:
        raise ExportError("it has a base of its own, so base must not be given")
    if not math.isfinite(given) or (multiplies and given <= 0):
        raise ExportError(f"base must be a finite number{' above zero' if multiplies else ''}, not {given}")
    return link_scale(given, multiplies)


def _bins(
    variable: str, labels: Sequence[str], banding: Banding, tables: Sequence[Mapping[tuple[str, ...], Factor]]
) -> tuple[Bins, list[str]]:
    if banding not in get_args(Banding):
        raise ExportError(
            f"the bands of {shown(variable)} must be {', '.join(get_args(Banding))}, not {shown(banding)}"
        )
    factors = (factor for table in reversed(tables) for factor in table.values())
    homes = {factor.levels[factor.variables.index(variable)]: factor for factor in factors}

    def fault(label: str, cause: str) -> FileError:
        return FileError(f"{homes[label].sheet.place(homes[label].row)}: {variable} {shown(label)} {cause}")

    read = []
    for label in labels:
        try:
            read.append(read_band(label, "number", homes[label].sheet.decimal))
        except ValueError as error:
            raise fault(label, str(error)) from None
    kind = "integer" if banding == "integer" else "number"
    intervals = to_intervals(read, "as_written" if banding == "integer" else banding)
    ordered = sorted(zip((band.span(kind) for band in intervals), labels, intervals, strict=True))
    for (start, stop), label, _ in ordered:
        if start >= stop:
            raise fault(label, f"holds no {kind}")
    for ((_, stop), before, _), ((start, _), label, _) in pairwise(ordered):
        if start != stop:
            raise fault(label, f"overlaps {shown(before)}" if start < stop else f"leaves a gap after {shown(before)}")
    spans, order, bands = zip(*ordered, strict=True)
    return _joined(bands, spans, kind), list(order)


def _joined(bands: Sequence[Interval], spans: Sequence[tuple[float, float]], kind: str) -> Bins:
    """With the edges as typed, where the bands are all closed on the same side."""
    sides = {band.low_closed for band in bands[1:]}
    if kind == "number" and len(sides) < 2 and all(band.low < band.high for band in bands):
        edges, first, last = [*(band.low for band in bands), bands[-1].high], bands[0], bands[-1]
        excluded = {
            "exclude_lowest": not first.low_closed and math.isfinite(first.low),
            "exclude_highest": not last.high_closed and math.isfinite(last.high),
        }
        return open_bins(edges, "right" if sides == {False} else "left", **excluded)
    edges = [*(start for start, _ in spans), spans[-1][1]]
    return open_bins(edges, "left", exclude_highest=math.isfinite(edges[-1]))
