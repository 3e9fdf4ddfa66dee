"""`rating-export term-tests`, `influence`, `relativities-by`, `actual-against-expected` and `missing-interactions`."""

from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import exporter
from exporter.cli.arguments import FILE, book_file, exposure_option, plan_argument, stated, with_options
from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import printable
from rating_engine.cli.options import book_options

if TYPE_CHECKING:
    import polars as pl

Shown = tuple["pl.DataFrame", list[Any]]  # the whole result, and the headings and listings to print

_OPTIONS = [
    plan_argument,
    click.argument("book"),
    click.option("--actual", metavar="COLUMN", required=True, help="Each row's total claims or losses."),
    exposure_option,
    click.option("--exposure-as", type=click.Choice(["offset", "weight"]), help="[default: as the model was fitted]"),
    click.option("--weights", metavar="COLUMN", help="The fit's weights, if --actual is its response, such as a rate."),
    click.option("--model", metavar="NAME", help="The model, where the plan has several."),
    click.option("--family", metavar="NAME", help="Such as quasipoisson or tweedie(1.5).  [default: the model's]"),
    click.option("--hold", metavar="TERM", multiple=True, help="Keep this term at the plan's relativities."),
    click.option("-o", "--output", type=FILE, help="Write every figure to a .csv, .tsv, .parquet or .jsonl file."),
]


def diagnostic(work: Callable[..., Shown]) -> Callable[..., None]:
    """Gives a command the options that all share, and prints and writes its result."""

    @wraps(work)
    def command(plan: Path, book: str, output: Path | None, reading: BookOptions, **given: Any) -> None:
        from rating_engine.batch.writing import output_format, refuse_overwriting, write_results

        if output:
            form = output_format(output)
            refuse_overwriting(output, [plan, book])
        frame, shown = work(plan, book_file(book, reading), **stated(given))
        if output:
            write_results(iter([frame]), output, form, {})
        if str(output) != "-":
            click.echo(printable("\n".join(map(str, [*shown, *[f"Wrote {output}"] * bool(output)]))))

    return with_options(command, [*_OPTIONS, book_options])


def _parts(frame: "pl.DataFrame", column: str, listing: Callable[["pl.DataFrame"], Any]) -> Iterator[Any]:
    for part in frame.partition_by(column, maintain_order=True):
        yield from (part[column][0], listing(part), "")


@click.command("term-tests")
@diagnostic
@click.option("--term", "terms", metavar="TERM", multiple=True, help="Test only these terms.")
def term_tests(*sources: Any, **settings: Any) -> Shown:
    """Test each term, by refitting the model without it."""
    tests = exporter.term_tests(*sources, **settings)
    from exporter.review.diagnostics.listings import term_listing

    return tests, [term_listing(tests)]


@click.command()
@diagnostic
@click.option("--top", type=click.IntRange(1), default=10, show_default=True, help="How many rows to print.")
def influence(*sources: Any, top: int, **settings: Any) -> Shown:
    """Find the rows that pull the fit most, with their leverage, Cook's distance and residuals."""
    rows = exporter.influence(*sources, **settings)
    from exporter.review.diagnostics.listings import influence_listing

    return rows, [influence_listing(rows, top)]


@click.command("relativities-by")
@diagnostic
@click.option("--by", metavar="COLUMN", required=True, help="Years, dates or any other factor.")
def relativities_by(*sources: Any, **settings: Any) -> Shown:
    """Refit the relativities in each year, or each level of another factor."""
    frame = exporter.relativities_by(*sources, **settings)
    from exporter.review.diagnostics.listings import consistency_listing

    failures = frame.filter(frame["note"] != "").select("group", "note").unique(maintain_order=True)
    return frame, [*_parts(frame, "term", consistency_listing), *map(": ".join, failures.rows())]


@click.command("actual-against-expected")
@diagnostic
@click.option("--by", metavar="COLUMN", multiple=True, required=True, help="A column that the model need not read.")
@click.option("--levels", type=click.IntRange(2), help="Past this many, the smallest are pooled.  [default: 40]")
def actual_against_expected(*sources: Any, **settings: Any) -> Shown:
    """Show actual against expected by variables that are not in the model, and test adding each."""
    frame = exporter.actual_against_expected(*sources, **settings)
    from exporter.review.diagnostics.listings import level_listing, variable_listing

    return frame, [*_parts(frame, "variable", level_listing), "If added to the model", variable_listing(frame)]


@click.command("missing-interactions")
@diagnostic
@click.option("--top", type=click.IntRange(1), help="How many pairs to refit and list.  [default: 10]")
def missing_interactions(*sources: Any, **settings: Any) -> Shown:
    """Rank the interactions that the model lacks."""
    ranked = exporter.missing_interactions(*sources, **settings)
    from exporter.review.diagnostics.listings import interaction_listing

    return ranked, [interaction_listing(ranked) if len(ranked) else "The model has no pair of variables left to try."]
