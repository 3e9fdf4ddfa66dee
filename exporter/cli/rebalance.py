"""`rating-export rebalance`."""

from pathlib import Path

import click

from exporter.cli.arguments import FILE, plan_argument, plan_output, write_shaped
from rating_engine.batch.options import BookOptions
from rating_engine.cli.options import book_options


@click.command()
@plan_argument
@click.argument("book")
@plan_output
@click.option("--target", type=float, help="The total to reach.")
@click.option("--match", type=FILE, metavar="PLAN", help="Reach this plan's total on the same book.")
@click.option("--price", metavar="OUTPUT", help="The output to total.  [default: premium, or the final one]")
@click.option("--adjust", metavar="NAME", multiple=True, help="A model or table column to move.  [default: the model]")
@click.option("--exposure", metavar="COLUMN", help="Weights for the total.")
@book_options
def rebalance(
    plan: Path,
    book: str,
    output: Path,
    target: float | None,
    match: Path | None,
    price: str | None,
    adjust: tuple[str, ...],
    exposure: str | None,
    reading: BookOptions,
) -> None:
    """Move the base rate until the book's total meets a target."""
    from exporter.shaping import rebalancing
    from exporter.shaping.books import BookFile
    from rating_engine.plan.plans import read_plan

    goal = read_plan(match) if match else target
    if goal is None or (match and target is not None):
        raise click.UsageError("give either --target or --match")
    data = BookFile(book, reading)
    shaped = rebalancing.rebalance(read_plan(plan), data, goal, output=price, adjust=adjust, exposure=exposure)
    write_shaped(shaped, output, plan, book, match)
