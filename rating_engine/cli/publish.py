"""`rating-engine publish`, `promote`, `withdraw` and `history`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rating_engine.cli.group import printable

if TYPE_CHECKING:
    from rating_engine.server.publishing import Outcome

_FOLDER = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
_ALLOW_BREAKING = click.option(
    "--allow-breaking", is_flag=True, help="Go on even if the version would refuse requests that are valid today."
)


def _recorded(command: Callable[..., None]) -> Callable[..., None]:
    by = click.option("--by", default="", help="Who is making the change, for the ledger. By default, your user name.")
    return click.option("--reason", default="", help="Why, for the ledger.")(by(command))


@click.command()
@click.argument("plan", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--candidate", is_flag=True, help="Only requests that pin it reach it, until it is promoted.")
@_ALLOW_BREAKING
@_recorded
def publish(plan: Path, folder: Path, **options: Any) -> None:
    """Check and verify PLAN, then place it atomically in FOLDER for `serve` to pick up."""
    from rating_engine.server import publishing

    verb = "Published the candidate" if options["candidate"] else "Published"
    _report(verb, publishing.publish(plan, folder, report=_say, **options))


@click.command()
@_FOLDER
@click.argument("name")
@click.argument("version")
@_ALLOW_BREAKING
@_recorded
def promote(folder: Path, name: str, version: str, **options: Any) -> None:
    """Make a candidate VERSION (a label or a content hash) of the plan called NAME in FOLDER active."""
    from rating_engine.server import publishing

    _report("Promoted", publishing.promote(folder, name, version, report=_say, **options))


@click.command()
@_FOLDER
@click.argument("name")
@click.argument("version")
@_recorded
def withdraw(folder: Path, name: str, version: str, **options: Any) -> None:
    """Roll back one VERSION (a label or a content hash) of the plan called NAME in FOLDER.

    Requests that pin it still reach it, so old quotes can be replayed. Publishing it again brings it back.
    """
    from rating_engine.server import publishing

    _report("Withdrew", publishing.withdraw(folder, name, version, **options))


@click.command()
@_FOLDER
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each change.")
def history(folder: Path, name: str | None, as_json: bool) -> None:
    """Print the ledger of FOLDER, oldest first: for every plan, or for the one called NAME."""
    from rating_engine.result_schema import PlanId
    from rating_engine.server.ledger import read_entries

    entries = [entry for entry in read_entries(folder) if name in (None, entry.plan)]
    if not entries:
        click.echo(printable(f"{folder} has no record of {name or 'any plan'}; `publish` starts one."), err=True)
    for entry in entries:
        fields = (entry.time, entry.action.ljust(8), str(PlanId.of(entry)), entry.state, entry.content_hash)
        line = "  ".join((*fields, f"by {entry.by}", entry.reason)).replace("\n", " ").rstrip()
        click.echo(json.dumps(entry._asdict()) if as_json else printable(line))


def _say(line: str) -> None:
    click.echo(printable(line))


def _report(verb: str, outcome: "Outcome") -> None:
    version, active = outcome
    click.echo(f"{verb} {version.id} ({version.id.content_hash})")
    if not active:
        click.echo(f"No version of {version.id.plan} is in force: only pinned requests will be priced.")
    elif not active[-1].new_business:
        click.echo(f"In force: {active[-1].id}")
    else:
        for each in active:
            click.echo(f"In force: {each.id} from {each.new_business} for new business, {each.renewal} for renewals")
