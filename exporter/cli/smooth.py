"""`rating-export smooth`."""

from pathlib import Path

import click

from exporter.cli.arguments import Numbers, plan_argument, plan_output, write_shaped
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
def smooth(
    plan: Path,
    term: str,
    book: str,
    output: Path,
    degree: int,
    knots: list[float] | None,
    exposure: str | None,
    reading: BookOptions,
) -> None:
    """Replace a numeric term's levels or bins by a least-squares spline."""
    from exporter.shaping import smoothing
    from exporter.shaping.books import BookFile
    from rating_engine.plan.plans import read_plan

    chosen = int(knots[0]) if knots and len(knots) == 1 and knots[0].is_integer() else knots
    shaped = smoothing.smooth(read_plan(plan), term, BookFile(book, reading), degree, chosen, exposure=exposure)
    write_shaped(shaped, output, plan, book)
