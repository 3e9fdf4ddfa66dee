"""The arguments that the shaping and review commands share."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import CouldNotRun, printable

if TYPE_CHECKING:
    from exporter.analysis.books import BookFile

FILE = click.Path(dir_okay=False, path_type=Path)
plan_argument = click.argument("plan", type=FILE)
page_option = click.option("-o", "--output", "page", type=FILE, help="An HTML page of charts to write.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print every figure as JSON.")
plan_output = click.option("-o", "--output", type=FILE, required=True, help="The plan to write, .json or .pb.")
actual_option = click.option(
    "--actual", metavar="COLUMN", required=True, help="Each row's total claims or losses: not a rate."
)
exposure_option = click.option("--exposure", metavar="COLUMN", help="[default: the column in the model's offset]")


def table_option(content: str) -> Callable[..., Any]:
    return click.option("--table", type=FILE, help=f"Also write {content} here, as .csv, .tsv, .parquet or .jsonl.")


def with_options(command: Callable[..., Any], options: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    """As if each option decorated the command, the first outermost."""
    for option in reversed(options):
        command = option(command)
    return command


def stated(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, so that the others keep the function's own defaults."""
    return {name: value for name, value in given.items() if value not in (None, ())}


class Numbers(click.ParamType):  # type: ignore[type-arg]  # older Click takes no type here
    """Numbers with commas between them."""

    name = "numbers"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> list[float]:
        return [click.FLOAT.convert(part, param, ctx) for part in value.split(",")]


def split_pair(text: str, form: str) -> tuple[str, str]:
    name, equals, value = text.rpartition("=")
    if not (name and equals and value):
        raise click.BadParameter(f"{text!r} is not of the form {form}")
    return name, value


def by_model(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> str | dict[str, str] | None:
    """One column, or one for each model."""
    if len(given) == 1 and "=" not in given[0]:
        return given[0]
    return dict(split_pair(text, "MODEL=COLUMN") for text in given) or None


def protect_sources(output: Path, *sources: Path | str | None) -> None:
    for source in filter(None, sources):
        if output.exists() and Path(source).exists() and output.samefile(source):
            raise CouldNotRun(printable(f"{output} is also being read; choose another file with -o"))


def book_file(book: str | None, reading: BookOptions) -> "BookFile | None":
    from exporter.analysis.books import BookFile

    return BookFile(book, reading) if book else None
