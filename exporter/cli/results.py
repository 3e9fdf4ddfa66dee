"""How the shaping and review commands write and print their results."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exporter.cli.arguments import protect_sources
from rating_engine.cli.group import printable

if TYPE_CHECKING:
    import polars as pl

    from rating_engine.plan.plans import Plan


def write_plan(
    plan: "Plan", output: Path, *sources: Path | str | None, tables: "Mapping[Path, pl.DataFrame] | None" = None
) -> None:
    from rating_engine.batch.writing import output_format, write_results

    formats = {path: output_format(path) for path in tables or {}}
    for path in (output, *formats):
        protect_sources(path, *sources)
    plan.save(output)
    for path, table in (tables or {}).items():
        write_results(iter([table]), path, formats[path], {})
    click.echo(printable(f"{plan.history[-1].description}\nWrote {' and '.join(map(str, (output, *formats)))}"))


def show(result: Any, as_json: bool, page: Path | None) -> None:
    click.echo(json.dumps(result.to_dict(), indent=2) if as_json else printable(str(result)))
    if page:
        click.echo(printable(f"Wrote {page}"), err=as_json)
