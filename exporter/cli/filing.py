"""`rating-export round`, `rebalance` and `manual`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import exporter
from exporter.cli.arguments import FILE, Numbers, book_file, protect_sources, split_pair
from rating_engine.batch.options import BookOptions
from rating_engine.cli.group import CouldNotRun, printable
from rating_engine.cli.options import book_options

if TYPE_CHECKING:
    from exporter.shaping.reissuing import Reissued, Release
    from rating_engine.plan.plans import Plan

PLAN = click.Path(path_type=Path)  # a plan's file, or a manual's folder
plan_argument = click.argument("plan", type=PLAN)


class Share(click.ParamType):  # type: ignore[type-arg]  # older Click takes no type here
    """`3%` or `0.03`. A bare 3 would be 300%, which is seldom what was meant."""

    name = "share"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = click.FLOAT.convert(value.removesuffix("%"), param, ctx)
        if not value.endswith("%") and abs(number) >= 1:
            self.fail(f"write {value}% for a percentage", param, ctx)
        return float(f"{number / 100:.12g}") if value.endswith("%") else float(number)


def release_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--renewal", metavar="DATE", help="A new effective date for renewals."),
        click.option("--effective", metavar="DATE", help="A new effective date for new business."),
        click.option("--version", help="A new version.  [default: the plan's own]"),
        click.option("-o", "--output", type=FILE, help="The plan to write, .json or .pb. A manual needs none."),
    ):
        command = option(command)
    return command


@click.command("round")
@plan_argument
@click.option("--places", type=click.IntRange(0, 9), help="The decimal places of a relativity.  [default: 3]")
@click.option("--book", metavar="BOOK", help="Take the bases, and which variables are whole numbers, from this book.")
@click.option("--exposure", metavar="COLUMN", help="[default: the column in each model's offset]")
@click.option("--base", metavar="VARIABLE=VALUE", multiple=True, help="Where a variable's relativity is 1.")
@click.option("--error", type=Share(), help="How far a band may be from its curve.  [default: 1%]")
@click.option("--between", metavar="VARIABLE=LOW,HIGH", multiple=True, help="The range of a curve to band.")
@click.option("--edges", metavar="VARIABLE=A,B,...", multiple=True, help="A curve's bands, with both ends.")
@click.option("--whole", metavar="VARIABLE", multiple=True, help="A number that only takes whole values.")
@click.option("--beyond", type=click.Choice(["refuse", "flat"]), help="Past a curve's range.  [default: refuse]")
@click.option("--model", "models", metavar="NAME", multiple=True, help="A model to round.  [default: all]")
@release_options
@book_options
def round(plan: Path, book: str | None, exposure: str | None, reading: BookOptions, **given: Any) -> None:
    """Round relativities to a filed precision, so that what is printed is what is charged.

    PLAN is a plan's file, or a manual's folder, whose YAML file is then revised in place.
    """
    from exporter.filing import filed

    given["base"] = dict(split_pair(text, "VARIABLE=VALUE") for text in given["base"])
    for option, form in (("between", "VARIABLE=LOW,HIGH"), ("edges", "VARIABLE=A,B,...")):
        given[option] = {name: Numbers()(ends) for name, ends in (split_pair(text, form) for text in given[option])}
    output, release = _destination(plan, given, book)
    result = filed(plan, given, book_file(book, reading), exposure, release, _saver(output))
    _report(result, plan, output, release)
    if not book and (names := ", ".join(_seemingly_whole(result.plan))):
        click.echo(printable(f"Bands of {names} may end in fractions. For whole numbers, give --whole or --book."))


def _seemingly_whole(plan: "Plan") -> list[str]:
    """Inputs that were fitted between whole numbers, but have a band that ends in a fraction."""
    keys = (key for table in plan.tables for key in table.keys if key.match == "range")
    split = {key.of or key.name for key in keys if any("." in cell for cell in key.cells)}
    ends = {each.label: (each.fitted_min, each.fitted_max) for each in plan.inputs if each.name in split}
    return [label for label, both in ends.items() if all(end is not None and end % 1 == 0 for end in both)]


@click.command()
@plan_argument
@click.argument("book")
@click.option("--target", type=float, help="The total to reach.")
@click.option("--match", type=PLAN, metavar="PLAN", help="Reach this plan's total on the same book.")
@click.option("--change", type=Share(), help="Reach so much more than --match, or than PLAN itself: 3% or -0.02.")
@click.option("--price", metavar="OUTPUT", help="The output to total.  [default: premium, or the final one]")
@click.option("--adjust", metavar="NAME", multiple=True, help="A model, table or constant.  [default: the model]")
@click.option("--exposure", metavar="COLUMN", help="Weights for the total.")
@release_options
@book_options
def rebalance(
    plan: Path, book: str, target: float | None, match: Path | None, reading: BookOptions, **given: Any
) -> None:
    """Move the base rate until the book's total meets a target.

    PLAN is a plan's file, or a manual's folder, whose YAML file is then revised in place.
    """
    from exporter.filing import rebalanced

    if (target is None) == (match is None and given["change"] is None):
        raise click.UsageError("give either --target or --match or --change; the last two may go together")
    output, release = _destination(plan, given, book, match)
    aim = given["change"], given["price"], given["adjust"], given["exposure"]
    result = rebalanced(plan, book_file(book, reading), match or target, *aim, release, _saver(output))
    _report(result, plan, output, release)


def _destination(plan: Path, given: dict[str, Any], *sources: Path | str | None) -> tuple[Path | None, "Release"]:
    from exporter.authoring.building import build_manual
    from exporter.filing import is_manual
    from exporter.shaping.reissuing import Release

    if (output := given.pop("output")) is None and not is_manual(plan):
        raise click.UsageError("give -o for the new plan, or name the manual's folder to revise that")
    if output and output.exists():
        protect_sources(output, plan, *sources, *(build_manual(plan).files if is_manual(plan) else ()))
    return output, Release(*map(given.pop, ("version", "effective", "renewal")))


def _saver(output: Path | None) -> Callable[["Plan"], None]:
    return lambda plan: plan.save(output) if output else None


def _report(result: "Reissued", source: Path, output: Path | None, release: "Release") -> None:
    from exporter.authoring.manual import manual_in
    from exporter.filing import is_manual

    lines, plan = [result.description, *result.changed_tests()], result.plan
    if plan.version and release.version is None:
        needs = "--version and --effective" if plan.effective else "--version"
        lines.append(f"It is still {plan.name} {plan.version}. If that is already published, give it {needs}.")
    lines += [f"Revised {manual_in(source)}"] if is_manual(source) else []
    click.echo(printable("\n".join([*lines, f"Wrote {output}"] if output else lines)))


@click.command()
@plan_argument
@click.option("-o", "--output", type=FILE, help="The .xlsx file to write.")
@click.option("--csv", type=click.Path(file_okay=False, path_type=Path), help="A folder for the same tables as CSV.")
@click.option("--current", type=PLAN, metavar="PLAN", help="The plan in force, to set beside this one.")
@click.option("--indicated", type=PLAN, metavar="PLAN", multiple=True, help="A model as it was fitted.")
@click.option("--example", type=FILE, metavar="POLICY", help="A JSON policy to work through.  [default: a test quote]")
def manual(plan: Path, output: Path | None, example: Path | None, **given: Any) -> None:
    """Write a plan, or a manual's folder, as a rate manual for filing: an Excel workbook, CSV files or both."""
    from rating_engine.plan.files.json_form import read_json

    if output:
        protect_sources(output, plan, example, given["current"], *given["indicated"])
    try:
        policy = read_json(example.read_bytes()) if example else None
    except ValueError as error:
        raise CouldNotRun(printable(f"{example} {error}")) from None
    remarks = exporter.manual(plan, output, example=policy, **given)
    remarks += ["To file it, run rating-export round first."] * bool(remarks)
    click.echo(printable("\n".join([*remarks, *(f"Wrote {path}" for path in (output, given["csv"]) if path)])))
