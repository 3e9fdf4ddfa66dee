"""`rating-export group`, `override`, `cap` and `rebase`."""

from pathlib import Path

import click

from exporter.cli.arguments import plan_argument, plan_output, split_pair, write_shaped
from rating_engine.batch.options import BookOptions
from rating_engine.cli.options import book_options

exposure_option = click.option("--exposure", metavar="COLUMN", help="[default: the column in the model's offset]")


@click.command()
@plan_argument
@click.argument("term")
@click.argument("book")
@click.argument("levels", nargs=-1, required=True)
@plan_output
@exposure_option
@book_options
def group(
    plan: Path, term: str, book: str, levels: tuple[str, ...], output: Path, exposure: str | None, reading: BookOptions
) -> None:
    """Give several levels or bins one relativity, keeping their total on the book."""
    from exporter.shaping.books import BookFile
    from exporter.shaping.selections import group_levels
    from rating_engine.plan.plans import read_plan

    shaped = group_levels(read_plan(plan), term, [levels], BookFile(book, reading), exposure=exposure)
    write_shaped(shaped, output, plan, book)


@click.command()
@plan_argument
@click.argument("term")
@click.argument("relativities", metavar="LEVEL=RELATIVITY...", nargs=-1, required=True)
@plan_output
def override(plan: Path, term: str, relativities: tuple[str, ...], output: Path) -> None:
    """Set the relativities of some levels or bins.

    A bin is named by its label or by a value in it, and a cell of a cross table as "North × Diesel".
    """
    from exporter.shaping import selections
    from rating_engine.plan.plans import read_plan

    chosen = {level: click.FLOAT(value) for level, value in (split_pair(x, "LEVEL=RELATIVITY") for x in relativities)}
    if len(chosen) < len(relativities):
        raise click.UsageError("a level is given twice")
    write_shaped(selections.override(read_plan(plan), term, chosen), output, plan)


@click.command()
@plan_argument
@click.argument("term")
@plan_output
@click.option("--low", type=float, help="The lowest relativity.")
@click.option("--high", type=float, help="The highest relativity.")
def cap(plan: Path, term: str, output: Path, low: float | None, high: float | None) -> None:
    """Hold a term's relativities within limits."""
    from exporter.shaping import selections
    from rating_engine.plan.plans import read_plan

    write_shaped(selections.cap(read_plan(plan), term, low=low, high=high), output, plan)


@click.command()
@plan_argument
@click.argument("term")
@click.argument("base", required=False)
@plan_output
@click.option("--book", metavar="BOOK", help="In place of BASE, take the level with the most exposure in this book.")
@exposure_option
@book_options
def rebase(
    plan: Path, term: str, base: str | None, output: Path, book: str | None, exposure: str | None, reading: BookOptions
) -> None:
    """Choose a term's base level, without changing any price."""
    from exporter.shaping import selections
    from exporter.shaping.books import BookFile
    from rating_engine.plan.plans import read_plan

    data = BookFile(book, reading) if book else None
    write_shaped(selections.rebase(read_plan(plan), term, base, data=data, exposure=exposure), output, plan, book)
