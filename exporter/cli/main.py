"""The `rating-export` command."""

from typing import Any

import click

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
EXTRAS = {
    **dict.fromkeys(("defusedxml", "openpyxl", "pandas", "yaml"), "export"),
    **dict.fromkeys(("jinja2", "markupsafe", "matplotlib", "xlsxwriter"), "report"),
}


class ExportGroup(CommandGroup):
    """Names the extra to install when a command needs a library that the runtime does without."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            module = (error.name or "").partition(".")[0]
            if module not in EXTRAS:
                raise
            raise CouldNotRun(f"this command needs {module}: pip install 'rating-engine[{EXTRAS[module]}]'") from error


@click.group("rating-export", cls=ExportGroup, homes=COMMANDS)
@click.version_option(package_name="rating-engine")
def main() -> None:
    """Make rating plans from models and rate manuals, then shape and review them."""
