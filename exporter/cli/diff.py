"""`rating-export diff`."""

from pathlib import Path

import click

from exporter.cli.arguments import FILE
from rating_engine.cli.group import printable


@click.command()
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
@click.option("--rows", type=click.IntRange(1), default=12, show_default=True, help="For each term or table.")
def diff(old: Path, new: Path, rows: int) -> None:
    """Show what changed between two plans, in relativities and steps."""
    from exporter.review import differences
    from rating_engine.plan.plans import read_plan

    click.echo(printable(differences.diff(read_plan(old), read_plan(new)).text(rows)))
