"""A book as each model sees it: where every policy falls on each axis, with its exposure and experience."""

from dataclasses import dataclass

import polars as pl

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.books import Book, Data, rereadable, whole_book
from exporter.analysis.experience import Experience, column_named, exposure_column
from exporter.analysis.factors import predicting_models
from exporter.analysis.families import Family
from exporter.analysis.levels import split_levels
from exporter.analysis.options import Columns, Exposures, by_name
from exporter.analysis.plans import listed, predictions_of
from exporter.analysis.values import ValueReader
from exporter.errors import ExportError
from exporter.review.performance import Outcomes, Performance
from exporter.review.report.variables import LoneTerm
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.schema import Axis, Model

MOST_YEARS = 40


@dataclass(frozen=True)
class Observed:
    """The rows that a model or step can score and that have exposure."""

    outcomes: Outcomes
    positions: dict[Axis, Floats]
    exposure_name: str
    actual_name: str
    years: list[str]
    year_codes: Codes | None
    left_out: list[str]
    variables: list[tuple[LoneTerm, pl.DataFrame]]  # of each forest and network


def observe(
    analysis: Analysis, data: Data, actual: Columns, exposure: Exposures, year: str | None
) -> dict[str, Observed]:
    """Every model, and each step that is given an actual column."""
    plan, parts = analysis.plan, predictions_of(analysis)
    if isinstance(actual, str):
        if len(main := predicting_models(analysis)) != 1:
            raise ExportError(f"say which of {listed(list(parts))} predicts {actual!r}, as NAME={actual}")
        actual = {main[0].name: actual}
    actual = dict(actual or {})
    exposures = by_name(exposure, parts)
    if strangers := sorted({*actual, *exposures} - parts.keys()):
        raise ExportError(f"the plan has no model or numeric step {listed(strangers)}; it has {listed(list(parts))}")

    readers, columns = {}, {}
    lone = {m.name: [LoneTerm(analysis, m, term) for term in m.feature_terms.values()] for m in plan.models}
    experiences = {name: Experience(analysis, parts[name], exposures.get(name)) for name in actual}
    for name, part in parts.items():
        axes = [axis for term in part.terms for axis in term.axes] if isinstance(part, Model) else []
        variables = [each for term in lone.get(name, ()) for each in term.readings()]
        if experience := experiences.get(name):
            readers[name] = ValueReader(experience.plan, [experience.part, *variables], axes, cover=experience.cover)
            columns[name] = experience.column
        elif isinstance(part, Model):
            readers[name] = ValueReader(plan, [part, *variables], axes, part.each)
            columns[name] = column_named(exposures.get(name) or exposure_column(plan, part))
    books = {}
    with rereadable(data) as data:
        for each in dict.fromkeys(reader.each for reader in readers.values()):
            names = [name for name, reader in readers.items() if reader.each == each]
            plans = [one for name in names for one in readers[name].plans]
            numbers = [column for name in names for column in (actual.get(name), columns[name])]
            books[each] = whole_book(data, plans, numbers, [year] if actual.keys() & names else [], each)

    def observed(name: str) -> Observed:
        book, noun = books[parts[name].each], parts[name].each or "rows"
        years, year_codes = _years(book, year) if year and name in actual else ([], None)
        read = readers[name].read_exposed(book, column := columns[name])
        if not len(rows := read.rows):
            cause = f"{name!r} can score no row of the data that has exposure and the cover"
            raise ExportError(f"{cause}. {read.first_refusal}")
        causes = {
            f"rows are refused (the first is {read.first_refusal})": read.refused,
            f"{noun} do not have the cover": read.uncovered,
            f"{noun} have no {column}": read.unexposed,
        }
        left_out = [f"{count:,} {cause}" for cause, count in causes.items() if count]
        outcomes = Outcomes(volume := book.weights(column)[rows])
        if experience := experiences.get(name):
            totals = book.actuals(actual[name], rows)
            expected = experience.expected(read.results[0], volume, totals)
            outcomes = Performance(volume, totals, expected, Family.of(parts[name]), per_unit=experience.per_unit)
        codes = None if year_codes is None else year_codes[rows]
        unit = column or parts[name].each or "policies"
        results = iter(read.results[1:])
        variables = [(term, term.rows(results)) for term in lone.get(name, ())]
        return Observed(outcomes, read.positions, unit, actual.get(name, ""), years, codes, left_out, variables)

    return {name: observed(name) for name in readers}


def _years(book: Book, name: str) -> tuple[list[str], Codes]:
    """A column of dates counts by its calendar year."""
    column = book.columns[name].cast(pl.String).str.replace(r"^(\d{4})(-\d\d-\d\d.*|\.0)$", "${1}")
    years, codes = split_levels(column, "text")
    if len(years) > MOST_YEARS:
        raise ExportError(f"column {name!r} has {len(years):,} values; years may have at most {MOST_YEARS}")
    return years, codes
