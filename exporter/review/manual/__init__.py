"""A plan as an Excel rate manual: the algorithm, then a sheet for each term and table."""

from collections.abc import Iterator
from itertools import product
from os import PathLike
from typing import Any

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.plans import PlanOrPath, as_plan
from exporter.analysis.terms import PlacedTerm, placed_terms, require_coefficients, scale_name, shown
from exporter.review import listings
from exporter.review.grids import cell_errors, describe_term, extents_of, tabulate
from exporter.review.listings import Listing
from exporter.review.manual.workbook import Sheet, write_workbook
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.summary import allowed_by


def manual(plan: PlanOrPath, path: str | PathLike[str]) -> None:
    """Writes the workbook. Numbers keep their precision, whatever the cell shows."""
    plan = as_plan(plan)
    for model in plan.models:
        require_coefficients(model, "an Excel manual", "no table of relativities gives its prices, so use the report")
    sheets = [sheet for sheet in _sheets(plan) if sheet.listing.rows]
    dates = plan.effective
    heading = [
        f"Version {plan.version}." if plan.version else "Not yet versioned.",
        f"New business from {dates.new_business}, renewals from {dates.renewal or dates.new_business}."
        if dates
        else "",
        plan.description,
        f"Content hash {plan.content_hash}",
    ]
    contents = Listing(["Sheet", "Rows", "About"], [[s.title, len(s.listing.rows), s.note] for s in sheets])
    cover = Sheet(f"{plan.name} rate manual", " ".join(filter(None, heading)), contents)
    write_workbook(path, cover, sheets)


def _sheets(plan: Plan) -> Iterator[Sheet]:
    yield Sheet("Inputs", "What a policy must give.", listings.input_listing(plan))
    rates = [float(shown(m, m.intercept)) if m.link == "log" else None for m in plan.models]
    rows = [
        [m.name, m.link, m.power, m.intercept, r, m.offset, m.each] for m, r in zip(plan.models, rates, strict=True)
    ]
    models = Listing(["Model", "Link", "Power", "Intercept", "Base rate", "Offset", "For each of"], rows)
    note = (
        "Under a log link a model is its base rate × exp(offset) × each term's relativity. Under any link it is the "
        "inverse link of its intercept + offset + each term's effect."
    )
    yield Sheet("Models", note, models.without_empty_columns())
    rows = [[m.name, check.of, allowed_by(check)] for m in plan.models for check in m.checks]
    yield Sheet("Checks", "A model refuses a policy that fails one.", Listing(["Model", "Value", "Must be"], rows))
    yield Sheet("Steps", "The rating algorithm.", listings.step_listing(plan))
    yield Sheet("Rules", "When a policy is declined or referred.", listings.rule_listing(plan))
    terms = [placed for model in plan.models for placed in placed_terms(check_plan(plan), model)]
    for placed in terms:
        yield _term_sheet(placed)
    for table in plan.tables:
        yield Sheet(table.name, listings.describe_table(table), listings.table_listing(table))
    definitions = [row for placed in terms if not placed.is_table for row in _definition(placed)]
    note = "The exact curves. Coefficients are on the link scale, with the last axis varying fastest."
    yield Sheet(
        "Curves", note, Listing(["Term", "Item", "Number", "Value", "Note"], definitions).without_empty_columns()
    )
    yield Sheet("History", "What was done to the plan.", listings.history_listing(plan))


def _term_sheet(placed: PlacedTerm) -> Sheet:
    axes = placed.term.axes
    points: list[Floats | None] = [None] * len(axes)
    for index, extent in extents_of(placed).items():
        points[index] = extent.round_points(*extent.widened(), 200 if len(axes) == 1 else 25)
    labels, effects = tabulate(placed, points)
    keys: list[list[Any]] = [
        names if at is None else [*at.tolist(), *names[len(at) :]] for names, at in zip(labels, points, strict=True)
    ]
    columns: dict[str, Any] = {"Relativity": np.exp(effects)} if placed.model.link == "log" else {}
    columns["Effect"] = effects
    if placed.is_table and (errors := cell_errors(placed)) is not None:
        columns["Standard error"] = errors
    if placed.is_table and placed.term.credibility:
        columns["Z"] = np.array(placed.term.credibility)
    if placed.is_table and any((notes := placed.notes()).flat):
        columns["Note"] = notes
    values = zip(*(column.ravel().tolist() for column in columns.values()), strict=True)
    rows = [
        (*key, *numbers)
        for key, numbers in zip(product(*keys), values, strict=True)
        if placed.is_table or numbers[0] == numbers[0]
    ]
    note = f"The {scale_name(placed.model)} for {describe_term(placed)}."
    note += "" if placed.is_table else " These are points on the curve, not bands: the Curves sheet defines it."
    note += " The data could not estimate part of it, where a policy is refused." * bool(placed.term.blanks)
    listing = Listing([*placed.variables, *columns], rows, dict.fromkeys(columns, "0.0000"))
    return Sheet(placed.name, note, listing)


def _definition(placed: PlacedTerm) -> Iterator[list[Any]]:
    items: list[tuple[str, Any]] = []
    for axis in placed.term.axes:
        if axis.polynomial:
            items.append((f"center of {axis.of}", [axis.polynomial.center]))
        elif curve := axis.bspline or axis.hinges:
            items.append((f"knot of {axis.of}", curve.knots))
    for item, values in items:
        yield from ([placed.name, item, number, value, ""] for number, value in enumerate(values, 1))
    for number, cell in enumerate(
        zip(placed.effects.ravel().tolist(), placed.notes().ravel().tolist(), strict=True), 1
    ):
        yield [placed.name, "coefficient", number, *cell]
