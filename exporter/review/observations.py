"""A book as each model sees it: where every policy falls on each axis, with its exposure and experience."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from exporter.errors import ExportError
from exporter.review.performance import Codes, Family, Outcomes, Performance
from exporter.shaping.books import Book, Data, whole_book
from exporter.shaping.experience import Experience, exposure_column, split_levels
from exporter.shaping.probes import Probes, position_probe
from exporter.shaping.terms import Floats, listed
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Model, Step

Columns = str | Mapping[str, str] | None
Exposures = str | int | Mapping[str, str | int] | None
MOST_YEARS = 40


@dataclass(frozen=True)
class Observed:
    """The rows that a model or step can score and that have exposure."""

    outcomes: Outcomes
    positions: dict[Axis, Floats]
    exposure_name: str
    actual_name: str = ""
    performance: Performance | None = None
    years: list[str] = field(default_factory=list)
    year_codes: Codes | None = None
    left_out: list[str] = field(default_factory=list)


def observe(
    plan: Plan, analysis: Analysis, data: Data, actual: Columns, exposure: Exposures, year: str | None
) -> dict[str, Observed]:
    """Every model, and each step that is given an actual column."""
    steps = [step for step in plan.steps if analysis.type_of(step.name, step.each) in ("number", "integer")]
    parts: dict[str, Model | Step] = {m.name: m for m in plan.models} | {step.name: step for step in steps}
    if isinstance(actual, str):
        if len(plan.models) != 1:
            raise ExportError(f"say which of {listed(list(parts))} predicts {actual!r}, as NAME={actual}")
        actual = {plan.models[0].name: actual}
    actual = dict(actual or {})
    exposures = dict(exposure) if isinstance(exposure, Mapping) else dict.fromkeys(parts, exposure)
    if strangers := sorted({*actual, *exposures} - parts.keys()):
        raise ExportError(f"the plan has no model or numeric step {listed(strangers)}; it has {listed(list(parts))}")

    chosen = [part for part in parts.values() if isinstance(part, Model) or part.name in actual]
    bases = {name: Experience(plan, analysis, parts[name], exposures.get(name)) for name in actual}
    named = {part.name: exposures.get(part.name) or exposure_column(plan, part) for part in chosen}
    weights = {name: None if column in (None, 1, "1") else str(column) for name, column in named.items()}
    weights |= {name: basis.column for name, basis in bases.items()}
    axes = {part.name: list(dict.fromkeys(a for t in getattr(part, "terms", ()) for a in t.axes)) for part in chosen}
    probes = {
        part.name: Probes(
            bases[part.name].plan if part.name in bases else plan,
            [
                bases[part.name].part if part.name in bases else part,
                *(position_probe(part, a) for a in axes[part.name] if isinstance(part, Model)),
            ],
        )
        for part in chosen
    }
    plans = [*(each.plan for each in probes.values()), *(p for basis in bases.values() for p in basis.cover_plans)]
    book = whole_book(data, plans, [*actual.values(), *weights.values()], [year])
    years, year_codes = _years(book, year) if year else ([], None)

    def observed(part: Model | Step) -> Observed:
        basis = bases.get(part.name)
        covered, cover = basis.covered(book) if basis else (np.ones(len(book), bool), None)
        read = probes[part.name].read(book.policies, covered)
        column, target = weights[part.name], actual.get(part.name, "")
        volume = book.weights(column)[read.rows]
        used = volume > 0
        if not used.any():
            raise ExportError(
                f"{part.name!r} can score no row of the data that has exposure and the cover. {read.first_refusal}"
            )
        left_out = [
            f"{r.refused:,} rows are refused (the first is {r.first_refusal})" for r in (cover, read) if r and r.refused
        ]
        if cover and (uncovered := len(cover.rows) - np.count_nonzero(covered)):
            left_out.append(f"{uncovered:,} rows do not have the cover")
        left_out += [f"{np.count_nonzero(~used):,} rows have no {column}"] * (not used.all())
        rows, outcomes, performance = read.rows[used], Outcomes(volume[used]), None
        if basis:
            totals = book.numbers(target, signed=True)[rows]
            expected = basis.expected(read[0][used], volume[used], totals)
            outcomes = Outcomes(volume[used], totals, expected)
            performance = Performance(volume[used], totals, expected, Family.of(part), per_unit=basis.per_unit)
        positions = {axis: read[index][used] for index, axis in enumerate(axes[part.name], 1)}
        codes = None if year_codes is None else year_codes[rows]
        return Observed(
            outcomes, positions, column or part.each or "policies", target, performance, years, codes, left_out
        )

    return {part.name: observed(part) for part in chosen}


def _years(book: Book, name: str) -> tuple[list[str], Codes]:
    """A column of dates counts by its calendar year."""
    column = book.columns[name].cast(pl.String).str.replace(r"^(\d{4})(-\d\d-\d\d.*|\.0)$", "${1}")
    years, codes = split_levels(column, "text")
    if len(years) > MOST_YEARS:
        raise ExportError(f"column {name!r} has {len(years):,} values; years may have at most {MOST_YEARS}")
    return years, codes
