"""A plan as a rate manual for filing: how a premium is worked out, the rates, and the exhibits that support them."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

from exporter.analysis.factors import only_checks
from exporter.analysis.plans import listed
from exporter.analysis.terms import require_coefficients
from exporter.review import listings
from exporter.review.listings import Listing
from exporter.review.manual.calculation import calculation_sheet, example_sheets, notation_sheet
from exporter.review.manual.comparison import comparison_sheets
from exporter.review.manual.coverages import coverage_sheets
from exporter.review.manual.csv_files import csv_folder
from exporter.review.manual.models import model_sheets, shown_models
from exporter.review.manual.rate_pages import table_sheet
from exporter.review.manual.sheets import Sheet, as_printed
from exporter.review.manual.workbook import write_workbook
from exporter.review.manual.zones import zone_sheets
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Check
from rating_engine.plan.values import spell

File = str | PathLike[str]


def write_manual(
    plan: Plan,
    workbook: File | None,
    folder: File | None,
    current: Plan | None,
    indicated: Sequence[Plan],
    example: Mapping[str, Any] | None,
) -> list[str]:
    """Returns what keeps the manual from being fit to file, if anything does."""
    for model in plan.models:
        require_coefficients(model, "an Excel manual", "no table of relativities gives its prices, so use the report")
    sheets = [sheet for sheet in _sheets(plan, current, indicated, example) if sheet.listing.rows]
    remarks = []
    if fitted := [model.name for model in plan.models if not only_checks(model)]:
        remarks.append(f"Not rounded for filing, and so printed with every digit: {listed(fitted)}.")
    version = f"Version {plan.version}." if plan.version else "Not yet versioned."
    if dates := plan.effective:
        version += f" New business from {dates.new_business}, renewals from {dates.renewal or dates.new_business}."
    lines = [version, plan.description, *remarks, f"Content hash {plan.content_hash}"]
    cover = Sheet(f"{plan.name} rate manual", "\n".join(filter(None, lines)), Listing([], []))
    with csv_folder(folder, cover, sheets):
        if workbook is not None:
            write_workbook(workbook, cover, sheets, f"{plan.name} rate manual. {version}")
    return remarks


def _sheets(
    plan: Plan, current: Plan | None, indicated: Sequence[Plan], example: Mapping[str, Any] | None
) -> Iterator[Sheet]:
    analysis = check_plan(plan)
    shown = shown_models(analysis)
    yield Sheet("Inputs", "What a policy must give.", listings.input_listing(plan, most_values=200))
    yield calculation_sheet(analysis, shown)
    yield notation_sheet(analysis)
    rows = [[rule.name, rule.each, as_printed(rule.when), rule.action, rule.message] for rule in plan.rules]
    rules = Listing(["Rule", "For each of", "When", "Action", "Message"], rows).without_empty_columns()
    yield Sheet("Rules", "When a policy is declined or referred.", rules)
    rows = [[model.name, as_printed(check.of), _allowed(check)] for model in plan.models for check in model.checks]
    yield Sheet("Checks", "A policy that fails one has no price.", Listing(["Step", "Value", "Must be"], rows))
    yield from example_sheets(analysis, shown, example)
    yield from model_sheets(analysis, shown)
    of_models = {name for model in shown for name in analysis.reads[model] if name.startswith(f"{model}_")}
    zones = {name: own for model in shown.values() for name, own in model.zones.items() if own}
    for sheet in map(table_sheet, sorted(plan.tables, key=lambda table: table.name not in of_models)):
        yield from zone_sheets(sheet, zones[sheet.title]) if sheet.title in zones else [sheet]
    yield from coverage_sheets(analysis, shown)
    yield from comparison_sheets(analysis, shown, current, indicated)
    changes = [[number, each.operation, each.description] for number, each in enumerate(plan.history, 1)]
    history = Listing(["No.", "Operation", "What was done"], changes)
    yield Sheet("Selections", "Every selection and other change made since the models were fitted, in order.", history)


def _allowed(check: Check) -> str:
    parts = [f"one of {', '.join(check.values)}" if check.values[1:] else "".join(check.values)]
    parts += [
        f"{word} {spell(end)}" for word, end in (("at least", check.min), ("at most", check.max)) if end is not None
    ]
    return " and ".join(filter(None, parts)) + ", or missing" * check.optional
