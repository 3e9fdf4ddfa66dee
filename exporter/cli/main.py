"""The `rating-export` command."""

import warnings
from typing import Any

import click

from exporter.errors import ExportError, ShapingWarning
from rating_engine.cli.group import CommandGroup, CouldNotRun, printable

COMMANDS = {
    "convert": "exporter.cli.convert",
    "build": "exporter.cli.build",
    **dict.fromkeys(("round", "rebalance", "manual"), "exporter.cli.filing"),
    **dict.fromkeys(("report", "compare", "diff"), "exporter.cli.review"),
    **dict.fromkeys(("smooth", "band", "group", "override", "cap", "rebase"), "exporter.cli.shaping"),
    **dict.fromkeys(("minimum-bias", "sequential-analysis", "loss-ratio"), "exporter.cli.shaping"),
    **dict.fromkeys(("credibility", "joint-credibility", "iterate-territory", "cluster"), "exporter.cli.territory"),
    "map": "exporter.cli.territory:territory_map",
    **dict.fromkeys(("impact", "drift"), "exporter.cli.impact"),
    **dict.fromkeys(("term-tests", "influence", "relativities-by"), "exporter.cli.diagnostics"),
    **dict.fromkeys(("actual-against-expected", "missing-interactions"), "exporter.cli.diagnostics"),
}


class ExportGroup(CommandGroup):
    def invoke(self, ctx: click.Context) -> Any:
        def show(message: Any, category: type[Warning], *place: Any) -> None:
            if category is ShapingWarning:
                click.echo(printable(f"Warning: {message}"), err=True)
            else:
                usual(message, category, *place)

        usual = warnings.showwarning
        try:
            with warnings.catch_warnings(action="always", category=ShapingWarning):
                warnings.showwarning = show  # type: ignore[assignment]
                return super().invoke(ctx)
        except ExportError as error:
            raise CouldNotRun(str(error)) from error


@click.group("rating-export", cls=ExportGroup, modules=COMMANDS)
@click.version_option(package_name="rating-engine")
def main() -> None:
    """Make rating plans from models and rate manuals, then shape and review them."""
