"""`rating-export credibility`."""

from pathlib import Path

import click

from exporter.cli.arguments import FILE, actual_option, plan_argument, plan_output, write_shaped
from rating_engine.batch.options import BookOptions
from rating_engine.cli.options import book_options


@click.command()
@plan_argument
@click.argument("variable")
@click.argument("book")
@plan_output
@actual_option
@click.option("--exposure", metavar="COLUMN", help="[default: the column in the model's offset]")
@click.option("-k", "--k", type=float, help="K, in units of exposure.  [default: estimated by Bühlmann-Straub]")
@click.option("--parent", metavar="COLUMN", help="The complement is each level's parent group.")
@click.option("--characteristics", type=FILE, metavar="PLAN", help="The complement is this model's prediction.")
@click.option("--model", metavar="NAME", help="The model to add to, if there are several.")
@click.option("--replace-selections", is_flag=True, help="Replace a term even if it was grouped, overridden or capped.")
@book_options
def credibility(
    plan: Path,
    variable: str,
    book: str,
    output: Path,
    actual: str,
    exposure: str | None,
    k: float | None,
    parent: str | None,
    characteristics: Path | None,
    model: str | None,
    replace_selections: bool,
    reading: BookOptions,
) -> None:
    """Add a credibility-weighted term for a territory, vehicle or other column with many levels."""
    from exporter.shaping.books import BookFile
    from exporter.shaping.credibility import credibility as add_term
    from rating_engine.plan.plans import read_plan

    if parent and characteristics:
        raise click.UsageError("give --parent or --characteristics, not both")
    complement = read_plan(characteristics) if characteristics else parent
    data = BookFile(book, reading)
    shaped = add_term(
        read_plan(plan),
        variable,
        data,
        actual=actual,
        exposure=exposure,
        k=k,
        complement=complement,
        model=model,
        replace_selections=replace_selections,
    )
    write_shaped(shaped, output, plan, book, characteristics)
