"""`rating-export impact` and `drift`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import exporter
from exporter.cli.arguments import Numbers, book_file, json_option, page_option, plan_argument, protect_sources, stated
from exporter.cli.results import show
from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import SOME_FAILED
from rating_engine.cli.options import book_options

if TYPE_CHECKING:
    from exporter.analysis.books import BookFile


@click.command()
@click.argument("files", metavar="[OLD] NEW BOOK", nargs=-1, required=True)
@page_option
@click.option("--premium", metavar="COLUMN", help="The book's own premiums, to compare with in place of OLD.")
@click.option(
    "--price", "output", metavar="OUTPUT", help="The output to compare.  [default: premium, or the final one]"
)
@click.option("--by", metavar="COLUMN", multiple=True, help="Show the change for each value of a column.")
@click.option("--id", metavar="COLUMN", help="The column that identifies a policy. The page then lists the movers.")
@click.option("--exposure", metavar="COLUMN", help="Weights for the totals.")
@click.option("--losses", metavar="COLUMN", help="Each policy's losses, for loss ratios before and after.")
@click.option("--limits", is_flag=True, help="Cost each cap and minimum, as the page always does.")
@click.option("--later", metavar="BOOK", help="A later book or a quote journal, to show the drift.")
@click.option("--bands", type=Numbers(), help="The edges of the bands of change.  [default: 0.02,0.05,0.1,0.2]")
@click.option("--top", type=click.IntRange(0), help="How many policies to list of each kind.  [default: 10]")
@json_option
@book_options
def impact(
    files: tuple[str, ...], page: Path | None, later: str | None, as_json: bool, reading: BookOptions, **given: Any
) -> None:
    """Show how a book's prices move from one plan to another, or from the premiums in the book.

    The exit status is 1 if either plan refuses a policy of BOOK.
    """
    if len(files) != (2 if given["premium"] else 3):
        raise click.UsageError("give OLD NEW BOOK, or else NEW BOOK with --premium COLUMN")
    if page:
        protect_sources(page, *files, later)
    *plans, book = files
    settings = stated(given)
    if later:
        settings["later"] = _later_book(later, reading, plans[-1])
    result = exporter.impact(
        plans[0] if len(plans) > 1 else None, plans[-1], book_file(book, reading), page=page, **settings
    )
    show(result, as_json, page)
    if result.invalid:
        raise SystemExit(SOME_FAILED)


@click.command()
@plan_argument
@click.argument("book")
@click.argument("later")
@page_option
@click.option(
    "--price", "output", metavar="OUTPUT", help="The output to average.  [default: premium, or the final one]"
)
@click.option("--by", metavar="COLUMN", multiple=True, help="Show the mix of a column that the plan does not read.")
@json_option
@book_options
def drift(
    plan: Path, book: str, later: str, page: Path | None, as_json: bool, reading: BookOptions, **given: Any
) -> None:
    """Show how LATER, a book or a quote journal, differs from BOOK in mix, refusals and extrapolations."""
    if page:
        protect_sources(page, plan, book, later)
    second = _later_book(later, reading, plan, *given["by"])
    show(exporter.drift(plan, book_file(book, reading), second, page=page, **given), as_json, page)


def _later_book(later: str, reading: BookOptions, plan: Path | str, *columns: str) -> "BookFile | None":
    """Read as the first book is, for the columns that it needs.

    A journal has its own form and the plan's own names, and says for itself which optional inputs were sent.
    """
    from exporter.analysis.plans import as_plan
    from rating_engine.batch.locations import book_paths
    from rating_engine.batch.sources.journal import holds_entries
    from rating_engine.plan.expressions.formula import inputs_at

    required = {at.label: at.input.required for at in inputs_at(as_plan(plan).inputs)} | dict.fromkeys(columns, True)
    if any(path.suffix == ".jsonl" and path.is_file() and holds_entries(path) for path in book_paths(later)):
        constants = {name: value for name, value in reading.constants.items() if required.get(name)}
        return book_file(later, BookOptions({}, constants, decimal=reading.decimal, date_order=reading.date_order))
    constants = {name: value for name, value in reading.constants.items() if name in required}
    renames = {column: name for column, name in reading.renames.items() if column in required or name in required}
    return book_file(later, replace(reading, renames=renames, constants=constants))
