"""Factor tables in CSV or Excel: a base, and a multiplier or coefficient for each level of each variable."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Literal, get_args

from exporter.errors import ExportError, FileError
from exporter.expressions import free_name
from exporter.recovery.terms import open_bins
from exporter.sources.coefficient_names import read_name
from exporter.sources.effect_tables import Variables, link_scale, table_model, table_term
from exporter.sources.factor_sheets import Factor, find_factors
from exporter.tables.bands import BandRule, to_intervals, undecided
from exporter.tables.cells import read_decimal
from exporter.tables.labels import in_column, read_band
from exporter.tables.sheets import currencies, hidden_zeros, made_dates, read_sheet, unclear
from rating_engine.batch.currencies import other_currency
from rating_engine.batch.errors import BookError
from rating_engine.batch.sniffing import WORKBOOK_SUFFIXES
from rating_engine.batch.workbooks.reading import worksheet_names
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.damage import is_spreadsheet_error
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Bins, Link, Model, Polynomial, Source
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import Interval, fold
from rating_engine.plan.wording import capped, shown

Banding = Literal["integer", BandRule, "text"]
_LINKS = [link for link in get_args(Link) if link != "power"]
Tables = dict[tuple[str, ...], dict[tuple[str, ...], Factor]]
Effects = dict[tuple[str, ...], float]

_SLOPE = re.compile(r"\(?(?:-|linear|continuous|numeric|slope|(?:per|each) (?:([0-9][0-9,.]*k?) ?)?([a-z]*))\)?|", re.I)
# Any other word after `per` may be a number, as `lakh` is.
_UNIT = re.compile(
    "(?:unit|year|yr|annum|month|week|day|hour|point|step|level|class|mile|km|kilomet(?:er|re)|met(?:er|re)|foot|feet"
    "|ft|sqft|sqm|acre|kg|ton|tonne|lb|cc|hp|bhp|kw|dollar|pound|euro|usd|gbp|eur|claim|accident|violation|conviction"
    "|driver|vehicle|car|person|employee|seat|room|bedroom|floor|storey|story)s?|"
)
_CONSTANT = "\0"  # labels the first coefficient of a straight line, which is always 0


def read_factor_tables(
    path: Path,
    name: str,
    *,
    scale: Literal["multipliers", "coefficients"] | None = None,
    link: Link | None = None,
    base: float | None = None,
    bands: Mapping[str, Banding] = {},
    numeric: Collection[str] = (),
    levels: Mapping[str, Collection[str]] = {},
    model: str = "",
    column: str = "",
    sheets: Collection[str] = (),
    decimal: str = "",
    delimiter: str = "",
    encoding: str = "",
) -> Plan:
    """Levels are exact text, except for the variables in `bands` and `numeric`.

    `base` is on the same scale as the tables. `levels` gives base levels that the file leaves out.
    """
    link = _stated_link(scale, link)
    if decimal not in ("", ".", ","):
        raise ExportError(f"decimal must be '.' or ',', not {shown(decimal)}")
    multiplies, faults = scale == "multipliers", list[Fault]()
    numeric = [numeric] if isinstance(numeric, str) else numeric
    levels = {variable: [own] if isinstance(own, str) else list(map(str, own)) for variable, own in levels.items()}
    if both := sorted(set(numeric) & {*bands, *levels}):
        raise ExportError(f"{shown(both[0])} is numeric, so it takes no bands or levels")
    names = partial(read_name, numeric=numeric, categorical=[*levels, *bands])
    models: dict[str, Tables] = defaultdict(lambda: defaultdict(dict))
    titles = [sheets] if sheets and isinstance(sheets, str) else sheets or _sheet_names(path)
    try:
        for title in titles:
            sheet = read_sheet(path, title, delimiter, encoding, decimal)
            for factor in find_factors(sheet, title, multiplies, column, names):
                if factor.variables not in models[factor.model]:
                    factor = factor.ordered_as(models[factor.model])
                if (first := models[factor.model][factor.variables].setdefault(factor.levels, factor)) is not factor:
                    what = " and ".join(
                        map(shown, filter(None, factor.levels) if any(factor.levels) else factor.variables)
                    )
                    cause = f"is a second value for {what or 'the base'}; the first is in {first.place}"
                    faults.append(Fault(factor.place, cause))
        models = _chosen(models, model)
        faults += _misspellings(models.values())
        for tables in models.values():
            faults += [*_misread_cells(tables), *_misread_slopes(tables, numeric)]
            _add_base_levels(tables, levels, multiplies)
        effects = {
            label: {names: dict(_effects(table, multiplies, faults)) for names, table in tables.items()}
            for label, tables in models.items()
        }
        if faults:
            raise PlanError(capped(faults))
    except (ExportError, PlanError) as error:
        raise FileError(str(error)) from None
    known = {variable for tables in models.values() for names in tables for variable in names}
    for option, given in (("bands", bands), ("numeric", numeric), ("levels", levels)):
        if unknown := sorted(set(given) - known):
            raise ExportError(
                f"{option} names {shown(unknown[0])}, which is not one of {', '.join(map(shown, sorted(known)))}"
            )
    if base is not None and len(models) > 1:
        raise ExportError(
            "it has several models, so base cannot be given; give each a Base row, or choose one with model"
        )
    model_names: dict[str, str] = {}
    for label in models:
        model_names[label] = free_name(label, model_names.values(), known) if label else name
    variables = Variables(name, model_names.values())
    bands = {**{variable: "as_written" for variable in sorted(known) if _has_bands(variable, models.values())}, **bands}

    def model_of(label: str) -> Model:
        tables, own = models[label], effects[label]

        def axis_for(variable: str, labels: Sequence[str]) -> tuple[Axis, Sequence[str]]:
            if variable in numeric:
                return Axis(of=variables.declare(variable, "number"), polynomial=Polynomial(degree=1)), (_CONSTANT, "")
            if (banding := bands.get(variable, "text")) == "text":
                return variables.text_axis(variable, labels), labels
            bins, order = _bins(variable, labels, banding, [tables[names] for names in tables if variable in names])
            return Axis(
                of=variables.declare(variable, "integer" if banding == "integer" else "number"), bins=bins
            ), order

        intercept = _intercept(own.pop((), {}).get(()), base, multiplies, tables, label)
        terms = [
            table_term(names, _with_slopes(tables[names], table, numeric), axis_for) for names, table in own.items()
        ]
        source = Source(library="factor tables", details={"scale": str(scale)})
        return table_model(model_names[label], link, intercept, terms, source)

    return variables.plan_of(list(map(model_of, models)))


def _chosen(models: Mapping[str, Tables], model: str) -> dict[str, Tables]:
    """The models to read, by their labels. A lone one has none."""
    if "" in models and len(models) > 1:
        factor = next(iter(next(iter(models[""].values())).values()))
        raise ExportError(f"{factor.sheet.name} does not say which model it is for, as another sheet does")
    if model and model not in models:
        others = ", ".join(map(shown, filter(None, models)))
        raise ExportError(f"model names {shown(model)}, but the file has {others or 'only one, with no name'}")
    return {"": models[model]} if model or not models else dict(models)


def _slope(variable: str, label: str) -> re.Match[str] | None:
    """A level that says no more than how many units a slope is for: `per year`, `per 1,000`, or nothing."""
    found = _SLOPE.fullmatch("" if label == variable else label)
    if not found:
        return None
    unit = (found[2] or "").lower()
    is_variable = unit.removesuffix("s") == variable.lower().removesuffix("s")  # `per pet`, for `pets`
    return found if is_variable or _UNIT.fullmatch(unit) else None


def _units(factor: Factor, position: int) -> float:
    found = _slope(factor.variables[position], factor.levels[position])
    return float(read_decimal(found[1], factor.sheet.decimal)) if found and found[1] else 1.0


def _misread_slopes(tables: Tables, numeric: Collection[str]) -> Iterator[Fault]:
    for names, table in tables.items():
        for position, variable in enumerate(names):
            homes = {labels[position]: factor for labels, factor in table.items()}
            label, factor = next(iter(homes.items()))
            problem = ""
            if variable in numeric and len(homes) > 1:
                problem = (
                    f"{variable} is numeric, so it has one slope; if these are its levels, name it in bands instead"
                )
            elif variable in numeric:
                try:
                    if not _slope(variable, label) or not _units(factor, position):
                        raise ValueError("is not a plain slope: write it as per unit, or as per 1000")
                except ValueError as error:
                    problem = f"{variable} {shown(label)} {error}"
            elif (
                len(homes) == 1
                and (_slope(variable, label) or label.lower().startswith(("per ", "each ")))
                and label != variable
            ):
                remedy = "give it a level" if not label else "rename the level"
                problem = f"{variable} has one row, like a slope: if it is one, name it in numeric; if not, {remedy}"
            elif "" in homes:
                factor, problem = homes[""], "needs both a variable and a level, unless its variable is Base"
            if problem:
                yield Fault(factor.sheet.place(factor.row), problem)


def _with_slopes(table: Mapping[tuple[str, ...], Factor], effects: Effects, numeric: Collection[str]) -> Effects:
    """Each slope for one unit, beside the zero at which its line starts."""
    lines: Effects = {}
    for labels, factor in table.items():
        slopes = [at for at, variable in enumerate(factor.variables) if variable in numeric]
        cells = list(product(*((_CONSTANT, "") if at in slopes else (label,) for at, label in enumerate(labels))))
        lines |= dict.fromkeys(cells, 0.0)
        lines[cells[-1]] = effects[labels] / math.prod(_units(factor, at) for at in slopes)
    return lines


def _add_base_levels(tables: Tables, levels: Mapping[str, Collection[str]], multiplies: bool) -> None:
    """A base level has no effect, alone or crossed with any other."""
    for names, table in tables.items():
        if not levels.keys().isdisjoint(names):
            first = next(iter(table.values()))
            listed = [dict.fromkeys(column) for column in zip(*table, strict=True)]
            for labels in product(
                *({**own, **dict.fromkeys(levels.get(name, ()))} for name, own in zip(names, listed, strict=True))
            ):
                if any(label not in own for label, own in zip(labels, listed, strict=True)):
                    table[labels] = first._replace(levels=labels, text="1" if multiplies else "0")


def _has_bands(variable: str, models: Iterable[Tables]) -> bool:
    """Whether the levels are bands that spell out their ends, as `18-<25` does. `18-24` or `(0,5]` may be a name."""
    factors = (
        factor for tables in models for names in tables if variable in names for factor in tables[names].values()
    )
    labels = {factor.levels[factor.variables.index(variable)]: factor.sheet.decimal for factor in factors}
    try:
        bands = [read_band(label, "number", decimal) for label, decimal in labels.items()]
    except ValueError:
        return False
    is_worded = (None not in band and label[0] not in "[(]+±" for label, band in zip(labels, bands, strict=True))
    return any(is_worded) and not undecided(bands)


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
    signs: dict[str, None] = {}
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
                signs[sign] = None
                if first_sign := other_currency(sign, signs):
                    problems.append(f"is in {sign}, but an earlier value is in {first_sign}")
            if factor.column in factor.sheet.hidden_columns:
                problems.append("has its value in a hidden column; unhide or delete that")
            yield from (Fault(factor.sheet.place(factor.row), problem) for problem in problems if problem)


def _misspellings(models: Iterable[Tables]) -> Iterator[Fault]:
    """`age` and `Age.` would otherwise be two inputs, each with some of the levels."""
    spellings: dict[str, str] = {}
    for names, table in (item for tables in models for item in tables.items()):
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


def _intercept(in_file: float | None, given: float | None, multiplies: bool, tables: Tables, model: str) -> float:
    if given is None:
        if in_file is None:
            cause = f"{f'the model {shown(model)}' if model else 'it'} has no row or sheet called Base"
            remedy = "add one" if model else "add one, or give the base with base"
            lone = (one for names, table in tables.items() if len(names) == len(table) == 1 for one in table.values())
            if first := next((one for one in lone if not _slope(one.variables[0], one.levels[0])), None):
                remedy = f"if {first.place} holds the base, call its variable Base; if not, {remedy}"
            raise ExportError(f"{cause}; {remedy}")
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

    read, read_label = [], in_column(lambda label: read_band(label, "number", homes[label].sheet.decimal), labels)
    for label in labels:
        try:
            read.append(read_label(label))
        except ValueError as error:
            raise fault(label, str(error)) from None
    for label, band in zip(labels, read, strict=True):
        if "%" in label and band.high is None:  # it would take every policy that gives 60 for 60%
            cause = "is in percentages, and a policy could give 60% as 60 or 0.6"
            raise fault(label, f"{cause}; write the ends as policies give them, with no %, or give it the bands text")
    kind = "integer" if banding == "integer" else "number"
    intervals = to_intervals(read, "as_written" if banding in ("integer", "text") else banding)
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
