"""One self-contained HTML file for a peer reviewer."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from typing import Any, NamedTuple

import rating_engine
from exporter.analysis.books import Data, rereadable
from exporter.analysis.options import Columns, Exposures, as_list
from exporter.analysis.plans import PlanOrPath, as_plan
from exporter.analysis.terms import find_term
from exporter.errors import ExportError
from exporter.review import listings
from exporter.review.listings import Listing
from exporter.review.pages import write_page
from exporter.review.report.diagnostics import Questions, diagnostics_for
from exporter.review.report.flags import Flag, Thresholds
from exporter.review.report.observations import observe
from exporter.review.report.sections import section_for
from rating_engine.errors import PolicyError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.checks.table_gaps import table_gaps
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Model, Step
from rating_engine.scoring.cases import replay

TABLE_ROWS = 60
DEFAULT_THRESHOLDS = Thresholds()
ORIGINS = {"source": "The fitting library", "author": "The plan's author", "reference": "The reference evaluator"}


def report(
    plan: PlanOrPath,
    path: str | PathLike[str],
    data: Data = None,
    *,
    actual: Columns = None,
    exposure: Exposures = None,
    year: str | None = None,
    directions: Mapping[str, str] | None = None,
    jump: float = DEFAULT_THRESHOLDS.jump,
    thin: int = DEFAULT_THRESHOLDS.thin,
    tail: float = DEFAULT_THRESHOLDS.tail,
    by: str | Sequence[str] = (),
    against: str | Sequence[str] = (),
    family: Columns = None,
    diagnostics: bool = True,
) -> list[Flag]:
    """Writes the report, and returns its flags.

    `actual` is a column of each policy's total claims or losses. In a plan with several models it is a mapping from
    model or step to column, as `exposure` may be. `directions` declares terms `increasing` or `decreasing`.
    The diagnostics refit each model: in each level of the columns `by`, and with each of the columns `against`.
    """
    if data is None and (actual or exposure or year):
        raise ExportError("actual, exposure and year are columns of the data, and no data was given")
    if year and not actual:
        raise ExportError("results by year need an actual column")
    if not (jump > 0 and tail > 0 and thin >= 0):
        raise ExportError("the thresholds for a jump and a tail must be above 0, and for a thin level 0 or more")
    analysis = check_plan(plan := as_plan(plan))
    if data is not None and not (plan.models or actual):
        raise ExportError("the plan has no models to draw the data under: name a step's actual column, as STEP=COLUMN")
    if (by or against or family) and not diagnostics:
        raise ExportError("by, against and family are for the diagnostics, which are turned off")
    with rereadable(data) as data:
        seen = {} if data is None else observe(analysis, data, actual, exposure, year)
        asked = Questions(year, as_list(by), as_list(against), family)
        refits = diagnostics_for(plan, data, seen, exposure, asked) if diagnostics else {}
    parts: list[Model | Step] = [*_directed(plan, directions or {}), *(s for s in plan.steps if s.name in seen)]
    limits = Thresholds(jump, thin, tail)
    sections = [section_for(analysis, part, seen.get(part.name), limits) for part in parts]
    flags = [flag for section in sections for term in section.terms for flag in term.flags]

    write_page(
        path,
        __name__,
        "report.html",
        plan=plan,
        sections=sections,
        diagnostics=refits,
        flags=flags,
        limits=limits,
        has_data=data is not None,
        evidence=_evidence(plan),
        history=listings.history_listing(plan),
        inputs=listings.input_listing(plan),
        steps=listings.step_listing(plan),
        rules=listings.rule_listing(plan),
        tables=[(t, listings.describe_table(t), listings.table_listing(t, TABLE_ROWS)) for t in plan.tables],
        gaps=table_gaps(plan),
    )
    return flags


def _directed(plan: Plan, directions: Mapping[str, str]) -> list[Model]:
    declared = {}
    for name, direction in directions.items():
        if direction not in ("increasing", "decreasing"):
            raise ExportError(f"the direction of {name!r} is increasing or decreasing, not {direction!r}")
        placed = find_term(plan, name)
        declared[placed.model.name, placed.term.name] = placed.term.replace(direction=direction)
    return [m.replace(terms=tuple(declared.get((m.name, t.name), t) for t in m.terms)) for m in plan.models]


class Evidence(NamedTuple):
    cases: int
    failed: int
    summary: Listing
    failures: Listing


def _evidence(plan: Plan) -> Evidence:
    """The plan's verification cases, replayed now."""
    engine = rating_engine.load(plan, verify=False)
    counts, failed = Counter[str](), Counter[str]()
    largest: dict[str, float] = defaultdict(float)
    failures = []
    for number, case in enumerate(plan.cases, 1):
        mismatches = replay(engine, [case])
        counts[case.origin] += 1
        failed[case.origin] += bool(mismatches)
        failures += [[case.name or f"case {number}", m.output, str(m.expected), str(m.actual)] for m in mismatches]
        with suppress(PolicyError):
            differences = _differences(case.expected, dict(engine.quote(case.policy)))
            largest[case.origin] = max([largest[case.origin], *differences])
    rows = [[ORIGINS[origin], count, count - failed[origin], largest[origin]] for origin, count in counts.items()]
    formats = {"Cases": ",", "Agree": ",", "Largest relative difference": ".1e"}
    return Evidence(
        counts.total(),
        failed.total(),
        Listing(["Expected answers from", *formats], rows, formats),
        Listing(["Case", "Output", "Expected", "Engine"], failures[:20]),
    )


def _differences(expected: Any, actual: Any) -> Iterator[float]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for name in expected.keys() & actual.keys():
            yield from _differences(expected[name], actual[name])
    elif isinstance(expected, float) and isinstance(actual, float) and expected != actual:
        yield abs(actual - expected) / max(abs(expected), abs(actual))
