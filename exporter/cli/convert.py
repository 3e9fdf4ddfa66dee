"""`rating-export convert`"""

from collections import defaultdict
from pathlib import Path
from typing import Any

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _pairs(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> list[tuple[str, str]]:
    if not all("=" in text for text in texts):
        raise click.BadParameter(f"must be written as {parameter.metavar}")
    return [(name, value) for name, _, value in (text.partition("=") for text in texts)]


def _rows(path: Path) -> Any:
    """As R's `write.csv` and arrow's `write_parquet` save them. A CSV column with leading zeros is text."""
    import polars as pl

    try:
        if path.suffix.lower() == ".parquet":
            return pl.read_parquet(path, glob=False)
        texts = pl.read_csv(path, infer_schema=False, glob=False)
        codes = {column.name: pl.String for column in texts if column.str.contains(r"^0\d").any()}
        return pl.read_csv(path, null_values="NA", infer_schema_length=None, schema_overrides=codes, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise click.BadParameter(f"cannot be read: {error}", param_hint="--data") from None


@click.command()
@click.argument("file", type=FILE)
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="A .json or .pb.")
@click.option("--name", help="The name of the model and its plan.  [default: model]")
@click.option("--exposure", metavar="COLUMN", help="The input whose logarithm is the offset.")
@click.option("--no-exposure", is_flag=True, help="Trees: states that the model was fitted without an offset.")
@click.option("--offset", metavar="EXPRESSION", help="Trees and glmnet: the offset of the fit, on the link scale.")
@click.option("--on-top-of", type=FILE, help="Trees: the plan whose prediction was the offset.")
@click.option("--iterations", type=click.Choice(["best", "all"]), help="XGBoost: the rounds kept after early stopping.")
@click.option("--missing", type=float, help="XGBoost: the number that stood for a missing value in fitting.")
@click.option(
    "--level",
    "levels",
    multiple=True,
    metavar="FIELD=LEVEL",
    callback=_pairs,
    help="PMML and factor tables: a base level that the file does not name.",
)
@click.option(
    "--numeric",
    multiple=True,
    metavar="VARIABLE",
    help="Akur8: a variable that takes its nearest level. Factor tables: one that has a slope.",
)
@click.option(
    "--splines", type=FILE, help="Akur8: JSON with the knots, coefficients and degree of each variable named."
)
@click.option("--ignore", multiple=True, metavar="KEY", help="Akur8: an unknown key that you know holds no effect.")
@click.option("--scale", type=click.Choice(["multipliers", "coefficients"]), help="Factor tables: what the values are.")
@click.option("--link", help="Factor tables: the link of coefficients, such as log.")
@click.option("--base", type=float, help="Factor tables: the base, if the file has none.")
@click.option(
    "--bands",
    multiple=True,
    metavar="VARIABLE=RULE",
    callback=_pairs,
    help="Factor tables: levels that are bands. RULE is integer, up_to_next, from_previous, as_written or text.",
)
@click.option("--model", help="Factor tables: the one to read, of several in the file.")
@click.option("--column", help="Factor tables: the header of the values.")
@click.option("--sheet", "sheets", multiple=True, help="Factor tables: read only these sheets.")
@click.option("--decimal", type=click.Choice([".", ","]), help="Factor tables: the decimal mark.")
@click.option("--delimiter", help="Factor tables: the separator in a CSV file.")
@click.option("--encoding", help="Factor tables: the encoding of a CSV file.  [default: utf-8]")
@click.option("--data", type=FILE, help="R and trees: a CSV or Parquet file of rows to verify on.")
@click.option(
    "--constant",
    "constants",
    multiple=True,
    metavar="NAME=NUMBERS",
    callback=_pairs,
    help="R: a variable that the file did not save, such as edges=17,30,Inf.",
)
@click.option("--lambda", "lambda_", help="R: glmnet's penalty: a number, lambda.min or lambda.1se.")
@click.option("--extrapolate", type=click.Choice(["linear", "constant"]), help="R: what curves do outside the data.")
@click.option("--quiet", is_flag=True, help="Print no summary.")
def convert(file: Path, output: Path, quiet: bool, no_exposure: bool, **given: Any) -> None:
    """Make a plan from PMML, Akur8 JSON, factor tables, trees or an R fit, or save a plan in its other form."""
    from exporter.reading import read
    from rating_engine.plan.plans import SUFFIXES, read_document

    if output.suffix.lower() not in SUFFIXES:
        raise click.BadParameter("must end in .json or .pb", param_hint="--output")
    sources = (file, given["splines"], given["on_top_of"], given["data"])
    if output.exists() and any(source and output.samefile(source) for source in sources):
        raise click.BadParameter("is a file that is being read, which would be lost", param_hint="--output")
    levels = defaultdict(list)
    for field, level in given["levels"]:
        levels[field].append(level)
    splines = given["splines"] and read_document(given["splines"])
    given |= {"levels": levels, "bands": dict(given["bands"]), "splines": splines}
    if no_exposure and given["exposure"]:
        raise click.UsageError("give either --exposure or --no-exposure")
    try:
        given["constants"] = {name: list(map(float, text.split(","))) for name, text in given["constants"]}
    except ValueError:
        raise click.BadParameter("takes numbers with commas between them", param_hint="--constant") from None
    options = {option: value for option, value in given.items() if value not in (None, (), {})}
    if "on_top_of" in options:
        options["on_top_of"] = read(options["on_top_of"], quiet=True)
    options |= {"data": _rows(given["data"])} if given["data"] else {}
    plan = read(file, quiet=quiet, **options | ({"exposure": None} if no_exposure else {}))
    plan.save(output)
    if not quiet:
        click.echo(f"\nSaved {click.format_filename(output)} (content hash {plan.content_hash})")
