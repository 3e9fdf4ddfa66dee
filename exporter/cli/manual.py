"""`rating-export manual`."""

from pathlib import Path

import click

from exporter.cli.arguments import FILE, plan_argument, protect_sources
from rating_engine.cli.group import printable


@click.command()
@plan_argument
@click.option("-o", "--output", type=FILE, required=True, help="The .xlsx file to write.")
def manual(plan: Path, output: Path) -> None:
    """Write a plan as an Excel rate manual."""
    from exporter.review import manuals
    from rating_engine.plan.plans import read_plan

    protect_sources(output, plan)
    manuals.manual(read_plan(plan), output)
    click.echo(printable(f"Wrote {output}"))
