"""The `rating-export` command."""

from typing import Any

import click

from exporter.errors import ExportError
from exporter.extras import naming_extras
from rating_engine.cli.group import CommandGroup, CouldNotRun

COMMANDS = {
    "convert": "exporter.cli.convert",
    "build": "exporter.cli.build",
    "smooth": "exporter.cli.smooth",
    "band": "exporter.cli.band",
    "credibility": "exporter.cli.credibility",
    **dict.fromkeys(("group", "override", "cap", "rebase"), "exporter.cli.selections"),
    "rebalance": "exporter.cli.rebalance",
    **dict.fromkeys(("minimum-bias", "sequential-analysis"), "exporter.cli.classical"),
    "report": "exporter.cli.report",
    "manual": "exporter.cli.manual",
    "diff": "exporter.cli.diff",
    "impact": "exporter.cli.impact",
}


class ExportGroup(CommandGroup):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with naming_extras("this command"):
                return super().invoke(ctx)
        except ExportError as error:
            raise CouldNotRun(str(error)) from error


@click.group("rating-export", cls=ExportGroup, modules=COMMANDS)
@click.version_option(package_name="rating-engine")
def main() -> None:
    """Make rating plans from models and rate manuals, then shape and review them."""
