"""`rating-export minimum-bias` and `sequential-analysis`."""

from pathlib import Path
from typing import Any

import click

from exporter.cli.arguments import Numbers, actual_option, plan_output, split_pair, write_shaped
from rating_engine.batch.options import BookOptions
from rating_engine.cli.options import book_options


def _command(method: str, summary: str) -> click.Command:
    @click.command(method.replace("_", "-"), help=summary)
    @click.argument("book")
    @click.argument("variables", nargs=-1, required=True)
    @plan_output
    @actual_option
    @click.option("--exposure", metavar="COLUMN", required=True)
    @click.option("--bins", metavar="VARIABLE=EDGES", multiple=True, help="Band a variable, as age=18,25,50,100.")
    @click.option("--form", type=click.Choice(["multiplicative", "additive"]), default="multiplicative")
    @click.option("--name", default="model", show_default=True, help="The name of the model and its plan.")
    @book_options
    def run(
        book: str, variables: tuple[str, ...], output: Path, bins: tuple[str, ...], reading: BookOptions, **given: Any
    ) -> None:
        from exporter.shaping import classical
        from exporter.shaping.books import BookFile

        edges = {name: Numbers()(text) for name, text in (split_pair(pair, "VARIABLE=EDGES") for pair in bins)}
        write_shaped(getattr(classical, method)(BookFile(book, reading), variables, bins=edges, **given), output, book)

    return run


minimum_bias = _command("minimum_bias", "Find relativities that balance actual and fitted totals in every level.")
sequential_analysis = _command("sequential_analysis", "Find relativities one variable at a time, in the order given.")
