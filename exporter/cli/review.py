"""`rating-export report`, `manual`, `diff` and `impact`."""

import json
from pathlib import Path
from typing import Any

import click

import exporter
from exporter.cli.arguments import FILE, Numbers, book_file, plan_argument, protect_sources, split_pair
from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import SOME_FAILED, printable
from rating_engine.cli.options import book_options


def _columns(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> str | dict[str, str] | None:
    if len(given) == 1 and "=" not in given[0]:
        return given[0]
    return dict(split_pair(text, "MODEL=COLUMN") for text in given) or None


@click.command()
@plan_argument
@click.argument("book", required=False)
@click.option("-o", "--output", type=FILE, required=True, help="The HTML file to write.")
@click.option(
    "--actual", metavar="[MODEL=]COLUMN", multiple=True, callback=_columns, help="Each row's total claims or losses."
)
@click.option(
    "--exposure",
    metavar="[MODEL=]COLUMN",
    multiple=True,
    callback=_columns,
    help="[default: the column in each model's offset]",
)
@click.option("--year", metavar="COLUMN", help="Years or dates, to show stability.")
@click.option("--increasing", metavar="TERM", multiple=True, help="Flag this term where it falls.")
@click.option("--decreasing", metavar="TERM", multiple=True, help="Flag this term where it rises.")
@click.option("--jump", type=float, help="Flag a larger change at a bin edge.  [default: 0.25]")
@click.option("--thin", type=int, help="Flag a level with fewer policies with claims.  [default: 30]")
@click.option("--tail", type=float, help="Flag a larger change beyond the data.  [default: 0.5]")
@book_options
def report(
    plan: Path,
    book: str | None,
    output: Path,
    increasing: tuple[str, ...],
    decreasing: tuple[str, ...],
    reading: BookOptions,
    **given: Any,
) -> None:
    """Write one HTML file for a peer reviewer, with exposure and experience if there is a BOOK."""
    protect_sources(output, plan, book)
    if both := set(increasing) & set(decreasing):
        raise click.UsageError(f"{both.pop()} cannot be both increasing and decreasing")
    directions = dict.fromkeys(increasing, "increasing") | dict.fromkeys(decreasing, "decreasing")
    settings = {name: value for name, value in given.items() if value is not None}
    for flag in exporter.report(plan, output, book_file(book, reading), directions=directions, **settings):
        click.echo(printable(f"{flag.kind} in {flag.term}. {flag.message}"))
    click.echo(printable(f"Wrote {output}"))


@click.command()
@plan_argument
@click.option("-o", "--output", type=FILE, required=True, help="The .xlsx file to write.")
def manual(plan: Path, output: Path) -> None:
    """Write a plan as an Excel rate manual."""
    protect_sources(output, plan)
    exporter.manual(plan, output)
    click.echo(printable(f"Wrote {output}"))


@click.command()
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@click.option("--rows", type=click.IntRange(1), default=12, show_default=True, help="For each term or table.")
def diff(old: Path, new: Path, rows: int) -> None:
    """Show what changed between two plans, in relativities and steps."""
    click.echo(printable(exporter.diff(old, new).text(rows)))


@click.command()
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@click.argument("book")
@click.option(
    "--price", "output", metavar="OUTPUT", help="The output to compare.  [default: premium, or the final one]"
)
@click.option("--by", metavar="COLUMN", multiple=True, help="Show the change for each value of a column.")
@click.option("--id", metavar="COLUMN", help="The column that identifies a policy.")
@click.option("--exposure", metavar="COLUMN", help="Weights for the totals.")
@click.option("--bands", type=Numbers(), help="The edges of the bands of change.  [default: 0.02,0.05,0.1,0.2]")
@click.option("--top", type=click.IntRange(0), help="How many policies to list of each kind.  [default: 10]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every level of each segment.")
@book_options
def impact(old: Path, new: Path, book: str, as_json: bool, reading: BookOptions, **given: Any) -> None:
    """Show how a book's prices move from one plan to another.

    The exit status is 1 if either plan refuses a policy.
    """
    settings = {name: value for name, value in given.items() if value is not None}
    result = exporter.impact(old, new, book_file(book, reading), **settings)
    click.echo(json.dumps(result.to_dict(), indent=2) if as_json else printable(str(result)))
    if result.invalid:
        raise SystemExit(SOME_FAILED)
