"""The `rating-engine` command."""

import click

from rating_engine.cli.group import CommandGroup

COMMANDS = {
    "quote": "rating_engine.cli.quote",
    "breakdown": "rating_engine.cli.breakdown",
    "score": "rating_engine.cli.score",
    "check": "rating_engine.cli.check",
    "parity": "rating_engine.cli.parity",
    "serve": "rating_engine.cli.serve",
    "health": "rating_engine.cli.serve",
    "replay": "rating_engine.cli.replay",
    "publish": "rating_engine.cli.publish",
    "promote": "rating_engine.cli.publish",
    "withdraw": "rating_engine.cli.publish",
    "history": "rating_engine.cli.publish",
}


@click.group("rating-engine", cls=CommandGroup, modules=COMMANDS)
@click.version_option(package_name="rating-engine")
def main() -> None:
    """Price policies from a rating plan.

    The exit status is 0 for success, 1 when some policies were invalid or parity failed, and 2 when the command could
    not run.
    """
