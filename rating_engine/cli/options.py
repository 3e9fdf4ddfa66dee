"""The options of every command that reads a book."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from rating_engine.batch.options import BookOptions

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t"}


def _pairs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{pair!r} is not of the form {param.metavar}")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"{name!r} is given twice")
    return pairs


def _delimiter(ctx: click.Context, param: click.Parameter, given: str | None) -> str | None:
    delimiter = given and _DELIMITER_NAMES.get(given, given)
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n'):
        raise click.BadParameter("give one character, or the word tab")
    return delimiter


_OPTIONS = [
    click.option("--map", "renames", metavar="COLUMN=INPUT", multiple=True, callback=_pairs, help="Rename a column."),
    click.option(
        "--set",
        "constants",
        metavar="INPUT=VALUE",
        multiple=True,
        callback=_pairs,
        help="Give an input, or LIST.FIELD, one value in every row. With no value it is missing.",
    ),
    click.option(
        "--format",
        type=click.Choice(["csv", "parquet", "arrow", "jsonl", "excel"]),
        help="The book's format, where neither its name nor its first bytes tell.",
    ),
    click.option("--sheet", metavar="NAME", help="The worksheet, where several could be the book."),
    click.option("--encoding", metavar="NAME", help="The encoding of a book that is not UTF-8, such as cp1252."),
    click.option(
        "--delimiter", metavar="CHARACTER", callback=_delimiter, help="If not a comma, semicolon, tab or bar."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark of the book and --set."),
    click.option(
        "--date-order", type=click.Choice(["dmy", "mdy"]), help="Day or month first, which settles 03/04/2027."
    ),
    click.option("--percent", type=click.Choice(["fraction", "points"]), help="Whether Excel's 30% is 0.3 or 30."),
]


def book_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options to a command, which receives them as one keyword, `reading`."""

    @wraps(command)
    def gather(**given: Any) -> Any:
        reading = BookOptions(**{name: given.pop(name) for name in BookOptions.__dataclass_fields__})
        return command(**given, reading=reading)

    for option in reversed(_OPTIONS):
        option(gather)
    return gather
