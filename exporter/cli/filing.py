"""The commands that set the rates and file them."""

from pathlib import Path
from typing import Any

import click

import exporter
from exporter.cli.arguments import FILE, book_file, plan_argument, protect_sources
from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import printable
from rating_engine.cli.options import book_options


@click.command()
@plan_argument
@click.argument("book")
@click.option("-o", "--output", type=FILE, required=True, help="The plan to write, .json or .pb.")
@click.option("--target", type=float, help="The total to reach.")
@click.option("--match", type=FILE, metavar="PLAN", help="Reach this plan's total on the same book.")
@click.option("--price", metavar="OUTPUT", help="The output to total.  [default: premium, or the final one]")
@click.option("--adjust", metavar="NAME", multiple=True, help="A model or table column to move.  [default: the model]")
@click.option("--exposure", metavar="COLUMN", help="Weights for the total.")
@book_options
def rebalance(
    plan: Path, book: str, output: Path, target: float | None, match: Path | None, reading: BookOptions, **given: Any
) -> None:
    """Move the base rate until the book's total meets a target."""
    if (goal := match or target) is None or (match and target is not None):
        raise click.UsageError("give either --target or --match")
    shaped = exporter.rebalance(plan, book_file(book, reading), goal, output=given.pop("price"), **given)
    protect_sources(output, plan, book, match)
    shaped.save(output)
    click.echo(printable(f"{shaped.history[-1].description}\nWrote {output}"))


@click.command()
@plan_argument
@click.option("-o", "--output", type=FILE, required=True, help="The .xlsx file to write.")
def manual(plan: Path, output: Path) -> None:
    """Write a plan as an Excel rate manual."""
    protect_sources(output, plan)
    exporter.manual(plan, output)
    click.echo(printable(f"Wrote {output}"))
