"""`rating-engine parity`."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from rating_engine.cli.group import SOME_FAILED, printable
from rating_engine.cli.options import book_options

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("plan")
@click.argument("book", required=False)
@click.option("--expected", metavar="[OUTPUT=]COLUMN", multiple=True, help="The book's column of expected answers.")
@click.option("--tolerance", default=0.0, help="How far a number may be from the book's, such as 0.01.")
@click.option("--relative-tolerance", default=0.0, help="The same, as a share of the book's number.")
@click.option("--only", type=click.Choice(["cases", "boundaries"]), help="Without a book, leave out the other kind.")
@click.option("--limit", type=click.IntRange(min=1), help="The most boundary policies to make up.")
@click.option("--worst", type=click.IntRange(min=1), help="How many differences to print.")
@click.option("--target", metavar="HOST:PORT", help="Ask this server instead of the engine in this process.")
@click.option("--served-as", metavar="NAME", help="The plan's name on the server, if it is another.")
@click.option("--tls/--no-tls", default=None, help="By default, on with a certificate or when a token would travel.")
@click.option("--ca", type=_FILE, help="The PEM authorities to trust for the server's certificate.")
@click.option("--cert", type=_FILE, help="A PEM client certificate.")
@click.option("--key", type=_FILE, help="Its key.")
@click.option("--token-file", type=_FILE, help="A token file, whose first token is sent. Or set RATING_TOKEN.")
@book_options
def parity(plan: str, book: str | None, target: str | None, **given: Any) -> None:
    """Prove that the engine, or a live server, gives the expected answers.

    Without a BOOK, those are PLAN's own cases and the reference evaluator's answers at every edge, knot and tail.
    Prints the worst differences. The exit status is 1 if there are any, or if no price was compared.
    """
    from rating_engine.parity.checking import check_parity

    options = {name: value for name, value in given.items() if value is not None}
    connection = {name: options.pop(name) for name in ("tls", "ca", "cert", "key", "token_file") if name in options}
    if target is None and (connection or "served_as" in options):
        raise click.UsageError("the options for a server need --target")
    with ExitStack() as cleanup:
        if target is not None:
            from rating_engine.client import Client

            token = _token(connection.pop("token_file", None))
            options["target"] = cleanup.enter_context(Client(target, token=token, **connection))
        report = check_parity(plan, book, **options)
    click.echo(printable(str(report)))
    if not report:
        raise SystemExit(SOME_FAILED)


def _token(file: Path | None) -> str | None:
    if file is None:
        return os.environ.get("RATING_TOKEN")
    from rating_engine.server.tokens import listed_tokens

    words = [token for _, _, token in listed_tokens(file.read_text(encoding="utf-8-sig", errors="replace"))]
    if not words or not (words[0].isascii() and words[0].isprintable()):
        raise click.UsageError(f"{file} does not start with a token in plain ASCII")
    return words[0]
