"""`rating-export impact`."""

import json
from pathlib import Path
from typing import Any

import click

import exporter
from exporter.cli.arguments import FILE, Numbers, book_file
from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import SOME_FAILED, printable
from rating_engine.cli.options import book_options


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
