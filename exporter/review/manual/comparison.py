"""The current, indicated and selected rates side by side."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.cells import Bases, Cell, Tabulated, base_places, cells_of, tabulated
from exporter.analysis.factors import BASE_RATE, Factor, Rated, is_alike, offset_parts, rated_models
from exporter.analysis.interactions import centred
from exporter.analysis.plans import listed
from exporter.analysis.variables import Variable
from exporter.errors import ExportError
from exporter.review.listings import Listing
from exporter.review.manual.models import Shown, listed_cells, on_bases
from exporter.review.manual.rate_pages import NO_RATE, column_values, key_labels, lookup_rules
from exporter.review.manual.sheets import Percent, Sheet, as_printed, figures
from exporter.review.manual.zones import Zones, by_zone, zone_label
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.expressions.syntax import ExpressionError
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Table
from rating_engine.plan.values import Interval

NOT_USED = "Not used"
CURRENT, REBASED, INDICATED, SELECTED = "Current", "Current, rebased", "Indicated", "Selected"
AS_FILED = "Current, before its interactions are centred"
HEADINGS = ["Table", "Level", CURRENT, REBASED, INDICATED, SELECTED, "Change"]
Row = dict[str, Any]


def comparison_sheets(
    analysis: Analysis, shown: Mapping[str, Shown], current: Plan | None, indicated: Sequence[Plan]
) -> Iterator[Sheet]:
    old = rated_models(earlier := check_plan(current)) if current else {}
    fits = _indicated(analysis, shown, indicated)
    if not current and not fits:
        return
    rows: list[Row] = []
    for name, own in shown.items():
        others = {column: found[name] for column, found in ((CURRENT, old), (INDICATED, fits)) if name in found}
        rows += _model_rows(own, others) if others else ()
    if current:
        compared = {row["Table"] for row in rows}
        compared |= {factor.name for name in old if name + BASE_RATE in compared for factor in old[name].factors}
        before, after = ({t.name: t for t in p.tables if t.name not in compared} for p in (current, analysis.plan))
        for name in {**after, **before}:
            rows += _table_rows(name, before.get(name), after.get(name))
    if all(row.get(REBASED) in (None, row.get(CURRENT)) for row in rows):
        rows = [row | {REBASED: None} for row in rows]
    listing = Listing(HEADINGS, [[row.get(heading) for heading in HEADINGS] for row in rows]).without_empty_columns()
    notes = ["The selected rates beside those that they are judged against."]
    notes += [f"Current is {f'{current.name} {current.version}'.strip()}."] if current else []
    notes += ["Rebased, it is on the selected bases, and the change is from that."] * (REBASED in listing.headings)
    notes += ["Indicated is as fitted, on the selected bases."] * bool(fits)
    if any(table.cells[1:] for own in shown.values() for table in own.tables):
        notes.append("Where variables interact, a policy's change is that of all its rows together.")
    notes.append("A curve is read at the middle of a band, or at its end if the band has only one.")
    notes += ["Tables of the manual that have not changed are left out."] * bool(current)
    firsts = frozenset(i for i, row in enumerate(rows) if not i or row["Table"] != rows[i - 1]["Table"])
    yield Sheet("Comparison", " ".join(notes), listing, stressed=firsts)
    if current:
        was, now = _formulas(earlier, list(old.values())), _formulas(analysis, [own.model for own in shown.values()])
        changed = [[name, was.get(name, NOT_USED), now.get(name, NOT_USED)] for name in {**now, **was}]
        for name in filter(before.__contains__, after):
            changed.append([f"table {name}", *(" ".join(lookup_rules(side[name])) for side in (before, after))])
        listing = Listing(["Step or rule", CURRENT, SELECTED], [row for row in changed if row[1] != row[2]])
        yield Sheet("Changed steps", "The steps and rules that differ from the current plan's.", listing)


def _formulas(analysis: Analysis, models: list[Rated]) -> dict[str, str]:
    """All that sets a price and is in no table. The tables show a model's factors and its variables' units."""
    plan, fitted = analysis.plan, (factor for model in models for factor in model.factors if factor.terms)
    hidden = {model.name for model in models} | {step.name for factor in fitted for step in factor.plan.steps}
    found = {f"default {at.label}": at.input.default for at in inputs_at(plan.inputs) if at.input.default is not None}
    links = {m.name: f"{m.link} {m.power or ''}".strip() for m in plan.models if m.link not in ("log", "identity")}
    for model in models:
        parts = [
            "the sum of its tables" if model.added else "its tables",
            *(f"({part})" if " " in part else part for part in offset_parts(analysis, model.name)),
        ]
        text = as_printed((" + " if model.added else " * ").join(parts))
        found[model.name] = f"the inverse {links[model.name]} link of {text}" if model.name in links else text
    found |= {step.name: as_printed(step.formula) for step in plan.steps if step.name not in hidden}
    return found | {rule.name: f"{rule.action} if {as_printed(rule.when)}" for rule in plan.rules}


def _indicated(analysis: Analysis, shown: Mapping[str, Shown], plans: Sequence[Plan]) -> dict[str, Rated]:
    fits = {name: model for plan in plans for name, model in rated_models(check_plan(plan)).items()}
    if len(fits) == len(shown) == 1:
        fits = dict(zip(shown, fits.values(), strict=True))
    if plans and not fits.keys() & shown.keys():
        raise ExportError(f"the indicated plans have none of this plan's models, which are {listed(list(shown))}")
    for name in fits.keys() & shown.keys():
        for variable in (variable for factor in fits[name].factors for variable in factor.variables):
            try:
                analysis.formula(variable.name, analysis.space.definitions[name].each)
            except ExpressionError:
                raise ExportError(
                    f"the indicated {name} reads {variable.name}, which this plan works out under another name: give "
                    "the manual's folder in place of its built plan"
                ) from None
    return fits


def _model_rows(own: Shown, others: Mapping[str, Rated]) -> list[Row]:
    added, rows = own.model.added, list[Row]()
    others = {column: model for column, model in others.items() if model.added == added}
    bases: dict[str, Any] = {}
    for table in sorted(own.tables, key=lambda table: -len(table.cells)):  # a one-way table has the last word
        for place in base_places(table, table.values, added)[:1]:
            bases |= {
                v.name: cells[at].sample
                for v, cells, at in zip(table.factor.variables, table.cells, place, strict=True)
            }
    others = {column: centred(model, bases, own.model.factors) for column, model in others.items()}
    left = {column: list(model.factors) for column, model in others.items()}
    moved: dict[str, list[float]] = {column: [] for column in others}
    for table, shift in zip(own.tables, own.moved, strict=True):
        factors = {SELECTED: table.factor}
        for column, unmatched in left.items():
            if match := next((factor for factor in unmatched if is_alike(factor, table.factor)), None):
                factors[column] = unmatched.pop([each is match for each in unmatched].index(True))
        as_filed = {AS_FILED: replace(factors[CURRENT], margins=())} if CURRENT in factors else {}
        common, values = side_by_side(factors | as_filed)
        values[SELECTED] = _rebased(values[SELECTED], shift, added)
        places = base_places(common, values[SELECTED], added)
        if CURRENT in values:  # where both are 1, the current table needs no rebasing
            places.sort(key=lambda place: values[CURRENT][place] != float(not added))
        columns = {SELECTED: figures(values[SELECTED].ravel().tolist())}
        for column in factors.keys() - {SELECTED}:
            at_bases = (float(values[column][place]) for place in places)
            moved[column].append(at := next((each for each in at_bases if not math.isnan(each)), float(not added)))
            filed = values[AS_FILED if column == CURRENT else column]
            columns |= _columns(column, filed, _rebased(values[column], at, added), not factors[column].terms)
        compared, zones = _rows(common, columns, others, added), own.zones[table.factor.name]
        rows += _zone_rows(compared, zones) if zones else compared
    for column, unmatched in left.items():
        dropped = on_bases(others[column]._replace(factors=unmatched), Bases())
        moved[column] += dropped.moved
        for table in dropped.tables:
            filed = tabulated(replace(table.factor, margins=()), table.cells).values
            columns = _columns(column, filed, table.values, not table.factor.terms)
            rows += [row | {SELECTED: NOT_USED} for row in _rows(table, columns, {}, added)]

    base = figures([own.base], 2)[0]
    assert base is not None
    first: Row = {"Table": own.model.name + BASE_RATE, "Level": "Base rate", SELECTED: base}
    places_of_base = min(-int(base.as_tuple().exponent), max(5 - base.adjusted(), 2))
    for column, model in others.items():
        rate = model.base + sum(moved[column]) if added else model.base * math.prod(moved[column])
        is_filed = not any(factor.terms for factor in model.factors)
        rates = _columns(column, np.array([model.base]), np.array([rate]), is_filed, places_of_base)
        first |= {heading: cells[0] for heading, cells in rates.items()}
    return [_with_change(first), *rows]


def _rebased(values: Floats, moved: float, added: bool) -> Floats:
    return values - moved if added else values / moved


def _columns(column: str, own: Floats, rebased: Floats, is_filed: bool, places: int = 4) -> dict[str, list[Any]]:
    """Current rates that were filed are shown as they were, and any others only on the selected bases."""
    shown = figures(rebased.round(places).ravel().tolist(), places)
    if column == CURRENT and is_filed:
        as_filed = figures(own.ravel().tolist())
        return {CURRENT: as_filed, REBASED: as_filed if np.allclose(own, rebased, 1e-12, 0, equal_nan=True) else shown}
    return {column: shown}


def _rows(table: Tabulated, columns: Mapping[str, list[Any]], others: Mapping[str, Rated], added: bool) -> list[Row]:
    rows = []
    for index, place in enumerate(np.ndindex(*map(len, table.cells))):
        if any(cells[index] is not None for cells in columns.values()):
            row = dict.fromkeys(others, NOT_USED) | {"Table": table.factor.name, "Level": table.label(place)}
            row |= {heading: NO_RATE if cells[index] is None else cells[index] for heading, cells in columns.items()}
            rows.append(row if added else _with_change(row))
    return rows


def _zone_rows(rows: list[Row], zones: Zones) -> Iterator[Row]:
    """The levels of a zone that have the same current rate are one row, with the range of what was indicated."""
    keyed = ((zone_label(zones, row[SELECTED]), row.get(CURRENT), row["Level"], row) for row in rows)
    for label, group in by_zone(keyed):
        fitted = sorted({row[INDICATED] for row in group if isinstance(row.get(INDICATED), Decimal)})
        indicated = f"{fitted[0]} to {fitted[-1]}" if fitted[1:] else next(iter(fitted), group[0].get(INDICATED))
        yield group[0] | {"Level": label, INDICATED: indicated}


def _with_change(row: Row) -> Row:
    old, new = row.get(REBASED, row.get(CURRENT)), row.get(SELECTED)
    if isinstance(old, Decimal) and isinstance(new, Decimal) and old:
        return row | {"Change": Percent(round(new / old - 1, 3) + 0)}
    return row


def side_by_side(factors: Mapping[str, Factor]) -> tuple[Tabulated, dict[str, Floats]]:
    """Factors over the same variables, on the first one's cells, cut further wherever another's bands end."""
    first = next(iter(factors.values()))
    variables = [_common(variable, list(factors.values())) for variable in first.variables]

    def read(factor: Factor, cells: list[list[Cell]]) -> Floats:
        order = [[each.name for each in variables].index(variable.name) for variable in factor.variables]
        order = order if len(set(order)) == len(order) else list(range(len(order)))
        return np.transpose(factor.at([[cell.sample for cell in cells[axis]] for axis in order]), np.argsort(order))

    cells = [listed_cells(first, variable) for variable in variables]
    if not any(variable.curved for variable in variables):
        tables = [read(each, cells) for each in factors.values() if not any(v.curved for v in each.variables)]
        merged = Tabulated(first, cells, np.stack(tables, axis=-1)).merged().cells
        bands = ([cell.key for cell in own if isinstance(cell.key, Interval)] for own in merged)
        cells = [cells_of(variable, own) for variable, own in zip(variables, bands, strict=True)]
    values = {column: read(factor, cells) for column, factor in factors.items()}
    return Tabulated(replace(first, variables=tuple(variables)), cells, next(iter(values.values()))), values


def _common(variable: Variable, factors: list[Factor]) -> Variable:
    for other in (each for factor in factors[1:] for each in factor.variables if each.name == variable.name):
        if other.levels and not variable.levels:  # each number that it lists is a band of its own
            other = replace(other, levels=(), unseen=False, breaks=tuple(map(float, other.levels)))
        variable = variable.joined(replace(other, curved=False, breaks=() if other.curved else other.breaks))
    return variable


def _table_rows(name: str, old: Table | None, new: Table | None) -> Iterator[Row]:
    before, after = _cells(old), _cells(new)
    if before != after:
        for level in {**after, **before}:
            row = {CURRENT: before.get(level, NOT_USED), SELECTED: after.get(level, NOT_USED)}
            yield _with_change({"Table": name, "Level": level, **row})


def _cells(table: Table | None) -> dict[str, Any]:
    if table is None:
        return {}
    labels = [" × ".join(keys) for keys in zip(*map(key_labels, table.keys), strict=True)] or [""]
    cells = {}
    for column in table.columns:
        for row, (label, value) in enumerate(zip([*labels, "Any other"], column_values(column), strict=True)):
            parts = (label, column.name if table.columns[1:] or not label else "")
            if value is not None or row < len(labels):
                cells[": ".join(filter(None, parts))] = NO_RATE if value is None else value
    return cells
