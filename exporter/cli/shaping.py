"""The commands that shape a plan, or make one from a book."""

from pathlib import Path
from typing import Any

import click

import exporter
from exporter.cli.arguments import (
    Numbers,
    actual_option,
    book_file,
    exposure_option,
    plan_argument,
    plan_output,
    split_pair,
    table_option,
)
from exporter.cli.results import write_plan
from rating_engine.batch.options import BookOptions
from rating_engine.cli.options import book_options


@click.command()
@plan_argument
@click.argument("term")
@click.argument("book")
@plan_output
@click.option("--degree", type=click.IntRange(1, 3), default=2, show_default=True)
@click.option("--knots", type=Numbers(), help="The knots with both ends, as 18,25,50,80, or how many to place.")
@click.option("--exposure", metavar="COLUMN", help="Weights for the rows, which otherwise count equally.")
@book_options
def smooth(plan: Path, book: str, output: Path, knots: list[float] | None, reading: BookOptions, **given: Any) -> None:
    """Replace a numeric term's levels or bins by a least-squares spline."""
    chosen = int(knots[0]) if knots and len(knots) == 1 and knots[0].is_integer() else knots
    write_plan(exporter.smooth(plan, data=book_file(book, reading), knots=chosen, **given), output, plan, book)


@click.command()
@plan_argument
@click.argument("term")
@plan_output
@click.option("--error", default=0.01, show_default=True, help="The largest error in a relativity: 0.01 is 1%.")
@click.option(
    "--between",
    metavar="[AXIS=]LOW,HIGH",
    multiple=True,
    help="The range to cover; values outside it are refused.  [default: the input's limits, or its fitted range]",
)
def band(plan: Path, output: Path, between: tuple[str, ...], **given: Any) -> None:
    """Cut a curve into a table, within a stated error."""
    bare = len(between) == 1 and "=" not in between[0]
    ranges = Numbers()(between[0]) if bare else _numbers_by_name(between, "AXIS=LOW,HIGH")
    write_plan(exporter.band(plan, between=ranges, **given), output, plan)


@click.command()
@plan_argument
@click.argument("term")
@click.argument("book")
@click.argument("levels", nargs=-1, required=True)
@plan_output
@exposure_option
@book_options
def group(plan: Path, book: str, levels: tuple[str, ...], output: Path, reading: BookOptions, **given: Any) -> None:
    """Give several levels or bins one relativity, keeping their total on the book."""
    write_plan(exporter.group_levels(plan, groups=[levels], data=book_file(book, reading), **given), output, plan, book)


@click.command()
@plan_argument
@click.argument("term")
@click.argument("relativities", metavar="LEVEL=RELATIVITY...", nargs=-1, required=True)
@plan_output
def override(plan: Path, term: str, relativities: tuple[str, ...], output: Path) -> None:
    """Set the relativities of some levels or bins.

    A bin is named by its label or by a value in it, and a cell of a cross table as "North × Diesel".
    """
    chosen = {level: click.FLOAT(value) for level, value in (split_pair(x, "LEVEL=RELATIVITY") for x in relativities)}
    if len(chosen) < len(relativities):
        raise click.UsageError("a level is given twice")
    write_plan(exporter.override(plan, term, chosen), output, plan)


@click.command()
@plan_argument
@click.argument("term")
@plan_output
@click.option("--low", type=float, help="The lowest relativity.")
@click.option("--high", type=float, help="The highest relativity.")
def cap(plan: Path, output: Path, **given: Any) -> None:
    """Hold a term's relativities within limits."""
    write_plan(exporter.cap(plan, **given), output, plan)


@click.command()
@plan_argument
@click.argument("term")
@click.argument("base", required=False)
@plan_output
@click.option("--book", metavar="BOOK", help="In place of BASE, take the level with the most exposure in this book.")
@exposure_option
@book_options
def rebase(plan: Path, output: Path, book: str | None, reading: BookOptions, **given: Any) -> None:
    """Choose a term's base level, without changing any price."""
    write_plan(exporter.rebase(plan, data=book_file(book, reading), **given), output, plan, book)


@click.command("loss-ratio")
@plan_argument
@click.argument("term")
@click.argument("book")
@plan_output
@actual_option
@click.option("--premium", metavar="COLUMN", help="Earned premium at the plan's rates.  [default: the plan's price]")
@click.option("--price", metavar="OUTPUT", help="The price to work out.  [default: premium, or the final output]")
@click.option("--exposure", metavar="COLUMN", help="What that price is earned over.")
@click.option("-k", "--k", type=float, help="K, in units of premium.  [default: estimated by Bühlmann-Straub]")
@click.option("--claims", metavar="COLUMN", help="Claim counts, for the square root rule in place of K.")
@click.option("--full-credibility", type=float, metavar="CLAIMS", help="The number of claims at which Z is 1.")
@table_option("each level's working")
@book_options
def loss_ratio(
    plan: Path, term: str, book: str, output: Path, actual: str, table: Path | None, reading: BookOptions, **given: Any
) -> None:
    """Move the relativities of a term, or of a table's column, by each level's loss ratio."""
    from exporter.shaping.loss_ratios import with_loss_ratios

    options: Any = {"output": given.pop("price"), **given}
    shaped, working = with_loss_ratios(plan, term, book_file(book, reading), actual, options)
    write_plan(shaped, output, plan, book, tables={table: working} if table else {})


def _command(method: str, summary: str) -> click.Command:
    @click.command(method.replace("_", "-"), help=summary)
    @click.argument("book")
    @click.argument("variables", nargs=-1, required=True)
    @plan_output
    @actual_option
    @click.option("--exposure", metavar="COLUMN", required=True)
    @click.option("--bins", metavar="VARIABLE=EDGES", multiple=True, help="Band a variable, as age=18,25,50,100.")
    @click.option("--form", type=click.Choice(["multiplicative", "additive"]), default="multiplicative")
    @click.option("--name", default="model", show_default=True, help="The name of the model and its plan.")
    @book_options
    def run(book: str, output: Path, bins: tuple[str, ...], reading: BookOptions, **given: Any) -> None:
        edges = _numbers_by_name(bins, "VARIABLE=EDGES")
        write_plan(getattr(exporter, method)(book_file(book, reading), bins=edges, **given), output, book)

    return run


minimum_bias = _command("minimum_bias", "Find relativities that balance actual and fitted totals in every level.")
sequential_analysis = _command("sequential_analysis", "Find relativities one variable at a time, in the order given.")


def _numbers_by_name(texts: tuple[str, ...], form: str) -> dict[str, list[float]]:
    return {name: Numbers()(numbers) for name, numbers in (split_pair(text, form) for text in texts)}
