"""`rating-engine publish` and `withdraw`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rating_engine.server.catalogue import Version


@click.command()
@click.argument("plan", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def publish(plan: Path, folder: Path) -> None:
    """Check and verify PLAN, then place it atomically in FOLDER for `serve` to pick up."""
    from rating_engine.server import publishing

    _report("Published", *publishing.publish(plan, folder))


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("name")
@click.argument("version")
def withdraw(folder: Path, name: str, version: str) -> None:
    """Roll back one VERSION (a label or a content hash) of the plan called NAME in FOLDER.

    Requests that pin it still reach it, so old quotes can be replayed. Publishing it again brings it back.
    """
    from rating_engine.server import publishing

    _report("Withdrew", *publishing.withdraw(folder, name, version))


def _report(verb: str, version: "Version", active: "list[Version]") -> None:
    from rating_engine.server.catalogue import Catalogue

    click.echo(f"{verb} {version.id} ({version.id.content_hash})")
    ordered = Catalogue(active).versions
    if not ordered:
        click.echo(f"No version of {version.id.plan} is in force: only pinned requests will be priced.")
    elif not ordered[-1].new_business:
        click.echo(f"In force: {ordered[-1].id}")
    else:
        for each in ordered:
            click.echo(f"In force: {each.id} from {each.new_business} for new business, {each.renewal} for renewals")
