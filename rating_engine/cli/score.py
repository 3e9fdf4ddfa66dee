"""`rating-engine score`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import SOME_FAILED, printable
from rating_engine.cli.options import book_options


@click.command()
@click.argument("plan")
@click.argument("book")
@click.option("-o", "--output", metavar="FILE", default="-", help="The results. By default, standard output.")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy a column of the book to the results.")
@click.option("--explain", is_flag=True, help="Add columns for each term's relativity, as fitted, and each step.")
@click.option(
    "--top-reasons",
    metavar="N",
    type=click.IntRange(0, 100),
    default=0,
    help="Add the N largest parts of each premium's breakdown. This takes milliseconds a row.",
)
@click.option(
    "--output-format",
    type=click.Choice(["csv", "tsv", "parquet", "jsonl"]),
    help="By default, the one that the output's name ends in, or CSV on standard output.",
)
@book_options
def score(
    plan: str,
    book: str,
    output: str,
    keep: tuple[str, ...],
    explain: bool,
    top_reasons: int,
    output_format: str | None,
    reading: BookOptions,
) -> None:
    """Price every policy in a book.

    BOOK is a CSV, TSV, Parquet, Arrow, JSON Lines or Excel file, a glob, a folder, or - for standard input. The results
    have a row for each policy, in order. The exit status is 1 if any was invalid.
    """
    from rating_engine.batch.files import score_file
    from rating_engine.batch.writing import refuse_overwriting
    from rating_engine.scoring.engine import load

    engine = load(plan)
    refuse_overwriting(output, [plan])
    with _progress_bar(shown=output != "-" or not sys.stdout.isatty()) as progress:
        summary = score_file(
            engine,
            book,
            output,
            reading,
            keep=keep,
            explain=explain,
            top_reasons=top_reasons,
            format=output_format,
            progress=progress,
        )
    click.echo(printable(str(summary)), err=True)
    if summary.statuses["invalid"]:
        raise SystemExit(SOME_FAILED)


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Callable[[float, int], None] | None]:
    if not (shown and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Scoring", total=1)
        yield lambda share, rows: bar.update(task, completed=share, description=f"Scored {rows:,}")
