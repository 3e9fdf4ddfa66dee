"""`rating-export report`, `compare` and `diff`."""

from pathlib import Path
from typing import Any

import click

import exporter
from exporter.cli.arguments import (
    FILE,
    book_file,
    by_model,
    json_option,
    page_option,
    plan_argument,
    protect_sources,
    stated,
)
from exporter.cli.results import show
from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import printable
from rating_engine.cli.options import book_options


@click.command()
@plan_argument
@click.argument("book", required=False)
@click.option("-o", "--output", type=FILE, required=True, help="The HTML file to write.")
@click.option(
    "--actual", metavar="[MODEL=]COLUMN", multiple=True, callback=by_model, help="Each row's total claims or losses."
)
@click.option(
    "--exposure",
    metavar="[MODEL=]COLUMN",
    multiple=True,
    callback=by_model,
    help="[default: the column in each model's offset]",
)
@click.option("--year", metavar="COLUMN", help="Years or dates, to show stability.")
@click.option("--by", metavar="COLUMN", multiple=True, help="Refit the relativities in each level of this column.")
@click.option("--against", metavar="COLUMN", multiple=True, help="Show and test a variable that the model leaves out.")
@click.option("--family", metavar="[MODEL=]NAME", multiple=True, callback=by_model, help="[default: each model's own]")
@click.option("--diagnostics/--no-diagnostics", default=True, help="Refit each model to test it.  [default: yes]")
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
    for flag in exporter.report(plan, output, book_file(book, reading), directions=directions, **stated(given)):
        click.echo(printable(f"{flag.kind} in {flag.term}. {flag.message}"))
    click.echo(printable(f"Wrote {output}"))


@click.command()
@click.argument("plans", metavar="[NAME=]PLAN...", nargs=-1, required=True)
@click.option("--training", metavar="BOOK", help="The data that the plans were fitted on.")
@click.option("--holdout", metavar="BOOK", help="Data that none of them was fitted on, which decides.")
@click.option("--actual", metavar="COLUMN", required=True, help="Each row's total claims or losses.")
@click.option(
    "--exposure",
    metavar="[NAME=]COLUMN",
    multiple=True,
    callback=by_model,
    help="[default: the column in the models' offsets]",
)
@click.option(
    "--model",
    metavar="[NAME=]MODEL",
    multiple=True,
    callback=by_model,
    help="The model or step that predicts the actual.  [default: each plan's only model]",
)
@click.option("--family", help="Of every deviance, such as poisson or 'tweedie(1.5)'.  [default: the plans' own]")
@click.option("--by", metavar="COLUMN", multiple=True, help="Look for disagreement in this column too.")
@page_option
@json_option
@book_options
def compare(
    plans: tuple[str, ...],
    training: str | None,
    holdout: str | None,
    model: str | dict[str, str] | None,
    page: Path | None,
    as_json: bool,
    reading: BookOptions,
    **given: Any,
) -> None:
    """Show which of two or more plans predicts best, and where they disagree."""
    pairs = [text.split("=", 1) if "=" in text and not Path(text).exists() else ["", text] for text in plans]
    paths = [path for _, path in pairs]
    named = {name or Path(path).stem: path for name, path in pairs}
    if (has_names := any(name for name, _ in pairs)) and len(named) < len(pairs):
        raise click.UsageError("give each plan a name of its own")
    if page:
        protect_sources(page, *paths, training, holdout)
    books = book_file(training, reading), book_file(holdout, reading)
    result = exporter.compare(named if has_names else paths, *books, output=model, page=page, **given)
    show(result, as_json, page)


@click.command()
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@click.option("--rows", type=click.IntRange(1), default=12, show_default=True, help="For each term or table.")
def diff(old: Path, new: Path, rows: int) -> None:
    """Show what changed between two plans, in relativities and steps."""
    click.echo(printable(exporter.diff(old, new).text(rows)))
