"""`rating-export build`."""

from pathlib import Path

import click

from rating_engine.cli.group import CouldNotRun, printable


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The plan to write, .json or .pb.  [default: FOLDER/build/NAME.json]",
)
@click.option("--strict", is_flag=True, help="Write nothing if there is a warning, such as a gap in a table.")
@click.option(
    "--update-tests", is_flag=True, help="Write the new prices into the test quotes, after a change of rates."
)
def build(folder: Path, output: Path | None, strict: bool, update_tests: bool) -> None:
    """Build one plan from a rate manual, and run its test quotes.

    FOLDER holds plan.yaml, with the tables and exported models that it names. It may also be the YAML file itself.
    """
    from exporter.authoring.building import build_manual
    from exporter.authoring.revising import Revision
    from exporter.shaping.reissuing import Release
    from rating_engine.plan.wording import counted

    revision = Revision(folder, stale_tests=True) if update_tests else None
    built = revision.built if revision else build_manual(folder)
    plan = built.plan
    for table, count in built.repeated_rows.items():
        click.echo(f"{table}: left out {counted(count, 'row')} that an earlier row repeats exactly")
    for warning in built.warnings:
        click.echo(printable(f"Warning: {warning}"), err=True)
    if strict and built.warnings:
        raise CouldNotRun(f"nothing was written, because of {counted(len(built.warnings), 'warning')}")
    output = output or built.folder / "build" / f"{plan.name}.json"
    if output.resolve() in built.files:
        raise CouldNotRun(printable(f"{output} is one of the manual's own files; choose another with -o"))
    output.parent.mkdir(parents=True, exist_ok=True)
    if revision:
        result = revision.finish(Release(), lambda _: "", lambda updated: updated.save(output))
        plan = result.plan
        click.echo(printable("\n".join(result.changed_tests() or ["No test quote's price has changed"])))
    else:
        plan.save(output)
    parts = {"input": plan.inputs, "table": plan.tables, "model": plan.models, "step": plan.steps, "rule": plan.rules}
    contents = ", ".join(counted(len(found), noun) for noun, found in parts.items() if found)
    click.echo(f"Built {f'{plan.name} {plan.version}'.strip()}: {contents}")
    click.echo(f"{counted(len(plan.cases), 'test quote')} passed" if plan.cases else "The manual has no test quotes")
    click.echo(printable(f"Wrote {output} (content hash {plan.content_hash[:12]})"))
