"""`rating-engine replay`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rating_engine.cli.group import SOME_FAILED, CouldNotRun, printable
from rating_engine.errors import RatingError

if TYPE_CHECKING:
    from rating_engine.server.replaying import Replayer

_PATH = click.Path(exists=True, path_type=Path)
_SHOWN = 50


@click.command()
@click.argument("journal", type=_PATH)
@click.option("--plans", type=_PATH, required=True, envvar="RATING_PLANS", help="The folder, or file, that was served.")
@click.option("--id", "quote_id", metavar="QUOTE_ID", help="Replay only this quote, and print its worksheet.")
@click.option("--row", type=click.IntRange(1), default=1, help="With the id of a Score message, the row to print.")
def replay(journal: Path, plans: Path, quote_id: str | None, row: int) -> None:
    """Price a journal's quotes again, and compare.

    JOURNAL is the folder that `serve --journal` wrote, or one of its files. The exit status is 0 if every quote is
    reproduced, and 1 if one differs, its line is damaged or its plan is not found.
    """
    from rating_engine.server.replaying import Replayer

    replayer = Replayer(plans)
    if not (_replay_all(journal, replayer) if quote_id is None else _replay_one(journal, replayer, quote_id, row)):
        raise SystemExit(SOME_FAILED)


def _replay_all(journal: Path, replayer: "Replayer") -> bool:
    from rating_engine.journal import files_of, read_entries

    total = failed = 0
    for file in files_of(journal):
        for place, entry in read_entries(file):
            total += 1
            if isinstance(entry, RatingError):
                fault = str(entry)
            elif differences := replayer.differences(entry):
                fault = f"{place}: quote {entry['quote_id']}: {'; '.join(differences)}"
            else:
                continue
            if (failed := failed + 1) <= _SHOWN:
                click.echo(printable(fault))
    if failed > _SHOWN:
        click.echo(f"and {failed - _SHOWN:,} more")
    click.echo(f"Reproduced {total - failed:,} of {total:,} entries." if total else f"{journal} holds no quote.")
    return not failed


def _replay_one(journal: Path, replayer: "Replayer", quote_id: str, row: int) -> bool:
    from rating_engine.cli.quote import in_full
    from rating_engine.journal import files_of, read_entries
    from rating_engine.worksheet import Worksheet

    wanted = quote_id.strip().lower()
    entries = (entry for file in files_of(journal) for _, entry in read_entries(file, containing=f'"{wanted}"'))
    entry = next((each for each in entries if isinstance(each, RatingError) or each["quote_id"] == wanted), None)
    if entry is None:
        raise CouldNotRun(printable(f"{journal} has no quote with the id {quote_id}"))
    if isinstance(entry, RatingError):
        click.echo(printable(str(entry)))
        return False
    caller = f", for {entry['caller']}" if entry.get("caller") else ""
    parts = [
        f"Quote {wanted} at {entry['time']}{caller}\nPlan {entry['plan']} {entry['version']} {entry['content_hash']}"
    ]
    differences = replayer.differences(entry)
    try:
        answer = replayer.answer(entry, explain=True, row=row)
        parts.append(in_full(answer) if isinstance(answer, Worksheet) else f"Invalid: {answer}")
    except (RatingError, ValueError):
        if not differences:
            raise
    parts.append(f"Not reproduced: {'; '.join(differences)}" if differences else "Reproduced.")
    click.echo(printable("\n\n".join(parts)))
    return not differences
