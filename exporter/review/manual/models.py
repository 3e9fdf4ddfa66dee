"""Models as tables: those that were rounded, and those that still have their fitted terms and every digit."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.cells import Bases, Cell, Tabulated, cells_of, in_words, tabulated
from exporter.analysis.factors import Factor, Rated, only_checks, rated_models
from exporter.analysis.variables import Variable, short_name
from exporter.review.grids import Extent, cell_errors, describe_term, extents_of
from exporter.review.listings import Listing
from exporter.review.manual.sheets import Sheet, as_printed, figures
from exporter.review.manual.zones import Zones, zones_in
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.plans import Plan
from rating_engine.plan.values import Interval


class Shown(NamedTuple):
    """A model on the bases at which the manual shows it."""

    model: Rated
    base: float
    tables: list[Tabulated]
    moved: list[float]  # from each table into the base rate
    zones: dict[str, Zones]  # by table; empty for one that has none


def shown_models(analysis: Analysis) -> dict[str, Shown]:
    bases = Bases()
    return {name: on_bases(model, bases, analysis.plan) for name, model in rated_models(analysis).items()}


def on_bases(model: Rated, bases: Bases, plan: Plan | None = None) -> Shown:
    tables, moved = {}, {}
    for factor in sorted(model.factors, key=lambda factor: len(factor.variables)):
        tables[factor.name], moved[factor.name] = listed_table(factor), float(not model.added)
        if factor.terms and not np.isnan(tables[factor.name].values).all():
            tables[factor.name], moved[factor.name] = bases.rebased(tables[factor.name], model.added)
    base = model.base + sum(moved.values()) if model.added else model.base * float(np.prod(list(moved.values())))
    names = [each.name for each in model.factors]
    zones = {name: zones_in(tables[name], plan) if plan else {} for name in names}
    return Shown(model, base, [tables[name] for name in names], [moved[name] for name in names], zones)


def listed_table(factor: Factor) -> Tabulated:
    """Every level and band, and each curve at round values."""
    variables = factor.variables
    if any(variable.curved for variable in variables):
        return tabulated(factor, [listed_cells(factor, variable) for variable in variables])
    # Bins that happen to have one value are still listed apart, since each has its own notes.
    alike = factor.numbered() if len(factor.terms) == 1 else factor
    return tabulated(factor, tabulated(alike, list(map(cells_of, variables))).merged().cells)


def listed_cells(factor: Factor, variable: Variable) -> list[Cell]:
    if variable.levels or not variable.curved:
        return cells_of(variable)
    floor, ceiling = variable.limits
    low, high = max(variable.fitted[0], floor), min(variable.fitted[1], ceiling)
    extent = Extent(low, high, floor, ceiling, variable.kind == "integer", logarithmic=0 < 200 * low < high)
    if not -np.inf < low < high < np.inf:
        own = (each for placed in factor.terms for i, each in extents_of(placed).items())
        extent = next(own)
    points = extent.round_points(*extent.widened(), 200 if len(factor.variables) == 1 else 25)
    return cells_of(variable, [Interval(point, point, True, True) for point in points.tolist()])


def model_sheets(analysis: Analysis, shown: dict[str, Shown]) -> Iterator[Sheet]:
    """For the models that were not rounded. The others are among the plan's tables."""
    models = [model for model in analysis.plan.models if not only_checks(model)]
    rows = [
        [m.name, m.each, m.link, figures([m.power])[0], figures([shown[m.name].base])[0], as_printed(m.offset)]
        for m in models
    ]
    note = (
        "Under a log link a model is its base rate × each of its relativities × exp(offset). Under any other, it is "
        "the inverse link of its base rate + each of its effects + offset."
    )
    headings = ["Model", "For each of", "Link", "Power", "Base rate", "Offset"]
    yield Sheet("Models", note, Listing(headings, rows).without_empty_columns())
    curves: list[list[Any]] = []
    for model in models:
        own = shown[model.name]
        for table, moved in zip(own.tables, own.moved, strict=True):
            yield _factor_sheet(table, own.model, moved)
            curves += _definition(table.factor, moved, own.model.added)
    note = (
        "The exact curves, for values between those listed. Coefficients are on the link scale, with the last axis "
        "varying fastest."
    )
    yield Sheet("Curves", note, Listing(["Table", "Item", "Number", "Value", "Note"], curves).without_empty_columns())


def _factor_sheet(table: Tabulated, model: Rated, moved: float) -> Sheet:
    factor, values = table.factor, table.values.ravel()
    is_curve = any(variable.curved for variable in factor.variables)
    columns: dict[str, list[Any]] = {"effect" if model.added else "relativity": figures(values.tolist())}
    if len(factor.terms) == 1 and factor.terms[0].is_table:
        placed = factor.terms[0]
        numbers = np.nan_to_num(tabulated(factor.numbered(), table.cells).values.ravel()).astype(int)

        def by_cell(own: Any, outside: Any) -> Floats:
            return np.asarray(np.concatenate([[outside], np.ravel(own)])[numbers])

        if (errors := cell_errors(placed)) is not None and moved == float(not model.added):
            columns["Standard error"] = figures(by_cell(errors, np.nan).round(4).tolist(), 4)
        if placed.term.credibility:
            columns["Z"] = figures(by_cell(placed.term.credibility, np.nan).round(4).tolist(), 4)
        columns["Note"] = by_cell(placed.notes(), "").tolist()
    labels = [
        [in_words(cell.key, v.kind) for cell in own] for v, own in zip(factor.variables, table.cells, strict=True)
    ]
    rows = [
        (*key, *cells)
        for key, cells in zip(product(*labels), zip(*columns.values(), strict=True), strict=True)
        if any(cell not in (None, "") for cell in cells)
    ]
    notes = [f"{'Effects' if model.added else 'Relativities'} of {model.name}, not rounded."]
    notes += [f"{short_name(v)} is {as_printed(v.name)}." for v in factor.variables if short_name(v) != v.name]
    notes += ["These are points on a curve, not bands: the Curves sheet defines it."] * is_curve
    if any(placed.term.blanks for placed in factor.terms):
        notes.append("The data could not estimate part of it, where a policy is refused.")
    listing = Listing([*map(short_name, factor.variables), *columns], rows).without_empty_columns()
    return Sheet(factor.name, " ".join(notes), listing, is_table=True)


def _definition(factor: Factor, moved: float, added: bool) -> Iterator[list[Any]]:
    if all(placed.is_table for placed in factor.terms):
        return
    yield [factor.name, "less" if added else "divided by", None, figures([moved])[0], "its value at the base"]
    for placed in factor.terms:
        yield [factor.name, "term", None, None, as_printed(describe_term(placed))]
        for axis in placed.term.axes:
            curve = axis.bspline or axis.hinges
            item = f"{'center' if axis.polynomial else 'knot' if curve else 'edge'} of {as_printed(axis.of)}"
            places = [axis.polynomial.center] if axis.polynomial else curve.knots if curve else ()
            for number, value in enumerate(axis.bins.edges if axis.bins else places, 1):
                yield [factor.name, item, number, figures([value])[0], ""]
            for number, level in enumerate(axis.levels.values if axis.levels else (), 1):
                yield [factor.name, f"level of {as_printed(axis.of)}", number, level, ""]
        cells = zip(placed.effects.ravel().tolist(), placed.notes().ravel().tolist(), strict=True)
        for number, (value, note) in enumerate(cells, 1):
            yield [factor.name, "coefficient", number, figures([value])[0], note]
