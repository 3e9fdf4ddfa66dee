"""`rating-export report` and `diff`."""

from pathlib import Path
from typing import Any

import click

import exporter
from exporter.cli.arguments import FILE, book_file, plan_argument, protect_sources, split_pair
from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import printable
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
@click.option("--jump", type=float, help="Flag a larger change at a bin edge or a thin end.  [default: 0.25]")
@click.option("--thin", type=int, help="Flag a level or end with fewer policies with claims.  [default: 30]")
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
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@click.option("--rows", type=click.IntRange(1), default=12, show_default=True, help="For each term or table.")
def diff(old: Path, new: Path, rows: int) -> None:
    """Show what changed between two plans, in relativities and steps."""
    click.echo(printable(exporter.diff(old, new).text(rows)))
