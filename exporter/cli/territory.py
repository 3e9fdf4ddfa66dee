"""The commands for territories and other variables with many thin levels."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

import exporter
from exporter.cli.arguments import (
    FILE,
    actual_option,
    book_file,
    by_model,
    exposure_option,
    plan_argument,
    plan_output,
    protect_sources,
    split_pair,
    table_option,
    with_options,
)
from exporter.cli.results import write_plan
from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import printable
from rating_engine.cli.options import book_options

Command = Callable[..., Any]

areas_option = click.option(
    "--areas",
    metavar="SETTING=VALUE",
    multiple=True,
    help="How to read the file of areas: its column for area, latitude, longitude, x, y or neighbour, or its sheet, "
    "encoding or decimal.",
)
parent_option = click.option("--parent", metavar="COLUMN", help="The complement is each level's parent group.")
replace_option = click.option(
    "--replace-selections", is_flag=True, help="Replace a term even if it was grouped, overridden or capped."
)


def _area_file(kind: type, path: Path, settings: tuple[str, ...]) -> Any:
    given = dict(split_pair(text, "SETTING=VALUE") for text in settings)
    known = [field.name for field in fields(kind) if field.kw_only]
    if unknown := [name for name in given if name not in known]:
        raise click.UsageError(f"--areas takes {', '.join(known)}, and not {unknown[0]!r}")
    return kind(path, **given)


def geography_options(purpose: str) -> Callable[[Command], Command]:
    """Adds the options for a file of areas to a command, which receives them as one keyword, `geography`."""

    def decorate(command: Command) -> Command:
        @click.option("--coordinates", type=FILE, help=f"{purpose}, from a table of each one's coordinates.")
        @click.option("--neighbours", type=FILE, help=f"{purpose}, from a list of each one's neighbours.")
        @areas_option
        @wraps(command)
        def gather(coordinates: Path | None, neighbours: Path | None, areas: tuple[str, ...], **given: Any) -> Any:
            path = coordinates or neighbours
            if (coordinates and neighbours) or (areas and not path):
                raise click.UsageError("give either --coordinates or --neighbours")
            kind = exporter.Coordinates if coordinates else exporter.Neighbours
            return command(**given, geography=path and _area_file(kind, path, areas))

        return gather

    return decorate


def weighting_options(command: Command) -> Command:
    options = [
        plan_argument,
        click.argument("variable"),
        click.argument("book"),
        plan_output,
        actual_option,
        exposure_option,
        click.option("-k", "--k", type=float, help="K, in units of exposure.  [default: estimated from the book]"),
        parent_option,
        click.option("--characteristics", type=FILE, metavar="PLAN", help="The complement is this model's prediction."),
        geography_options("The complement is the areas around"),
        click.option("--smoothing", type=float, help="The exposure that a neighbour is worth.  [default: estimated]"),
        click.option("--model", metavar="NAME", help="The model to add to, if there are several."),
        replace_option,
    ]
    return with_options(command, options)


def _weigh(operation: Command, plan: Path, book: str, output: Path, reading: BookOptions, **given: Any) -> None:
    parent, characteristics, geography = (given.pop(name) for name in ("parent", "characteristics", "geography"))
    if sum(map(bool, (parent, characteristics, geography))) > 1:
        raise click.UsageError("give only one of --parent, --characteristics, --coordinates and --neighbours")
    shaped = operation(plan, data=book_file(book, reading), complement=parent or characteristics or geography, **given)
    write_plan(shaped, output, plan, book, characteristics, geography and geography.source)


@click.command()
@weighting_options
@book_options
def credibility(**given: Any) -> None:
    """Add a credibility-weighted term for a territory, vehicle or other column with many levels."""
    _weigh(exporter.credibility, **given)


@click.command("iterate-territory")
@weighting_options
@click.option("--hold", metavar="TERM", multiple=True, help="A term of the class plan that is not to be refitted.")
@click.option("--family", metavar="NAME", help="The model's family, where the plan does not record it.")
@book_options
def iterate_territory(**given: Any) -> None:
    """Fit a territory by credibility and refit the class plan, in turn, until neither moves."""
    _weigh(exporter.iterate_territory, **given)


@click.command("joint-credibility")
@plan_argument
@click.argument("variable")
@click.argument("book")
@plan_output
@click.option(
    "--actual", metavar="MODEL=COLUMN", multiple=True, required=True, help="Each row's total, for each model."
)
@click.option(
    "--exposure", metavar="[MODEL=]COLUMN", multiple=True, callback=by_model, help="[default: each model's offset]"
)
@parent_option
@replace_option
@book_options
def joint_credibility(
    plan: Path, book: str, output: Path, actual: tuple[str, ...], parent: str | None, reading: BookOptions, **given: Any
) -> None:
    """Credibility-weight a column in several models at once, so that each borrows from the others."""
    columns = dict(split_pair(text, "MODEL=COLUMN") for text in actual)
    if len(columns) < len(actual):
        raise click.UsageError("a model is given twice")
    shaped = exporter.joint_credibility(plan, data=book_file(book, reading), actual=columns, complement=parent, **given)
    write_plan(shaped, output, plan, book)


@click.command()
@plan_argument
@click.argument("term")
@click.argument("book")
@click.argument("groups", type=int, nargs=-1, required=True)
@plan_output
@click.option("--holdout", metavar="BOOK", help="Policies that the plan was not fitted to, on which to judge.")
@click.option("--actual", metavar="COLUMN", help="Each held-out row's total claims or losses.")
@exposure_option
@geography_options("Join only areas that touch")
@click.option("--ordered", is_flag=True, help="Join only levels that are next to each other in their order.")
@table_option("each level's zone")
@book_options
def cluster(
    plan: Path,
    book: str,
    output: Path,
    holdout: str | None,
    geography: Any,
    table: Path | None,
    reading: BookOptions,
    **given: Any,
) -> None:
    """Cluster a term's levels into a number of GROUPS. Of several numbers, take the best on the holdout."""
    data, held_out = book_file(book, reading), book_file(holdout, reading)
    shaped = exporter.cluster_levels(plan, data=data, holdout=held_out, contiguous=geography, **given)
    tables = {table: exporter.zones(shaped, given["term"])} if table else {}
    write_plan(shaped, output, plan, book, holdout, geography and geography.source, tables=tables)


@click.command("map")
@plan_argument
@click.argument("term")
@click.argument("coordinates", type=FILE)
@click.option("-o", "--output", type=FILE, required=True, help="The HTML file to write.")
@areas_option
def territory_map(plan: Path, term: str, coordinates: Path, output: Path, areas: tuple[str, ...]) -> None:
    """Draw a territory's relativities or zones as a map of points."""
    protect_sources(output, plan, coordinates)
    exporter.territory_map(plan, term, _area_file(exporter.Coordinates, coordinates, areas), output)
    click.echo(printable(f"Wrote {output}"))
