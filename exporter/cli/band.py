"""`rating-export band`."""

from pathlib import Path

import click

from exporter.cli.arguments import Numbers, plan_argument, plan_output, split_pair, write_shaped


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
def band(plan: Path, term: str, output: Path, error: float, between: tuple[str, ...]) -> None:
    """Cut a curve into a table, within a stated error."""
    from exporter.shaping import banding
    from rating_engine.plan.plans import read_plan

    if len(between) == 1 and "=" not in between[0]:
        shaped = banding.band(read_plan(plan), term, error, between=Numbers()(between[0]))
    else:
        ranges = {axis: Numbers()(ends) for axis, ends in (split_pair(text, "AXIS=LOW,HIGH") for text in between)}
        shaped = banding.band(read_plan(plan), term, error, between=ranges)
    write_shaped(shaped, output, plan)
