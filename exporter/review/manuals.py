"""A plan as an Excel rate manual: the algorithm, then a sheet for each term and table."""

import re
from collections.abc import Iterator
from itertools import product
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from xlsxwriter import Workbook

from exporter.errors import ExportError
from exporter.review import listings
from exporter.review.listings import Listing
from exporter.review.scales import cell_errors, describe_term, extents_of, tabulate
from exporter.shaping.terms import Floats, PlacedTerm, PlanOrPath, as_plan, placed_terms, scale_name, shown
from rating_engine.atomic import atomic_path
from rating_engine.batch.formulas import safe_text
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.plans import Plan
from rating_engine.plan.summary import allowed_by

EXCEL_ROWS, EXCEL_TEXT, EXCEL_NAME = 1_048_576, 32_767, 31
FIRST_ROW = 3  # under the title and its note


class Sheet(NamedTuple):
    title: str
    note: str
    listing: Listing


def manual(plan: PlanOrPath, path: str | PathLike[str]) -> None:
    """Writes the workbook. Numbers keep their precision, whatever the cell shows."""
    plan = as_plan(plan)
    sheets = [sheet for sheet in _sheets(plan, check_plan(plan)) if sheet.listing.rows]
    names = _sheet_names(["Contents", *(sheet.title for sheet in sheets)])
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
    with atomic_path(path) as temporary, Workbook(temporary) as workbook:
        cover = Sheet(f"{plan.name} rate manual", " ".join(filter(None, heading)), contents)
        pages = [_write(workbook, name, sheet) for name, sheet in zip(names, [cover, *sheets], strict=True)]
        for row, (name, sheet) in enumerate(zip(names[1:], sheets, strict=True), FIRST_ROW + 1):
            pages[0].write_url(row, 0, f"internal:'{name}'!A1", string=safe_text(sheet.title))


def _sheets(plan: Plan, analysis: Analysis) -> Iterator[Sheet]:
    yield Sheet("Inputs", "What a policy must give.", listings.input_listing(plan))
    rows = [
        [
            m.name,
            m.link,
            m.power,
            m.intercept,
            float(shown(m, m.intercept)) if m.link == "log" else None,
            m.offset,
            m.each,
        ]
        for m in plan.models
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
    terms = [placed for model in plan.models for placed in placed_terms(analysis, model)]
    for placed in terms:
        yield _term_sheet(plan, analysis, placed)
    for table in plan.tables:
        yield Sheet(table.name, listings.describe_table(table), listings.table_listing(table))
    definitions = [row for placed in terms if not placed.is_table for row in _definition(placed)]
    note = "The exact curves. Coefficients are on the link scale, with the last axis varying fastest."
    yield Sheet(
        "Curves", note, Listing(["Term", "Item", "Number", "Value", "Note"], definitions).without_empty_columns()
    )
    yield Sheet("History", "What was done to the plan.", listings.history_listing(plan))


def _term_sheet(plan: Plan, analysis: Analysis, placed: PlacedTerm) -> Sheet:
    axes = placed.term.axes
    points: list[Floats | None] = [None] * len(axes)
    for index, extent in extents_of(plan, analysis, placed).items():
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
    if placed.is_table and (notes := placed.notes()).any():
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


def _sheet_names(titles: list[str]) -> list[str]:
    """Excel's names are short, unique in any letter case, and free of some marks; it keeps `History` for itself."""
    names, taken = [], {"history"}
    for title in titles:
        name = stem = re.sub(r"[^\w .,()+-]", "_", "Changes" if title == "History" else title)[:EXCEL_NAME]
        count = 1
        while name.casefold() in taken:
            count += 1
            name = f"{stem[: EXCEL_NAME - 5]} {count}"
        taken.add(name.casefold())
        names.append(name)
    return names


def _write(workbook: Workbook, name: str, sheet: Sheet) -> Any:
    listing = sheet.listing
    if len(listing.rows) + FIRST_ROW + 1 > EXCEL_ROWS:
        raise ExportError(f"{sheet.title} has {len(listing.rows):,} rows, more than an Excel sheet can hold")
    page = workbook.add_worksheet(name)
    page.write_string(0, 0, safe_text(sheet.title), workbook.add_format({"bold": True, "font_size": 14}))
    page.write_string(1, 0, safe_text(sheet.note), workbook.add_format({"font_color": "#5C6773"}))
    for column, heading in enumerate(listing.headings):
        cells = [row[column] for row in listing.rows]
        numeric = isinstance(cells[0], float | int) if cells else False
        header = {"bold": True, "font_color": "white", "bg_color": "#1F5F99", "align": "right" if numeric else "left"}
        page.write_string(FIRST_ROW, column, safe_text(heading), workbook.add_format(header))
        width = max([len(heading), *(len(cell) for cell in cells if isinstance(cell, str))])
        style = {"num_format": listing.formats.get(heading) or "General", "valign": "top", "text_wrap": width > 90}
        page.set_column(column, column, min(max(width + 2, 12), 90), workbook.add_format(style))
        for row, cell in enumerate(cells, FIRST_ROW + 1):
            if isinstance(cell, str) and len(cell) >= EXCEL_TEXT:
                raise ExportError(f"{sheet.title} has text of {len(cell):,} characters, more than a cell can hold")
            if isinstance(cell, str):
                page.write_string(row, column, safe_text(cell))
            elif cell is not None and np.isfinite(cell):
                page.write_number(row, column, cell)
    page.freeze_panes(FIRST_ROW + 1, 0)
    page.repeat_rows(FIRST_ROW)
    page.fit_to_pages(1, 0)
    return page
