"""The variables that describe a book's mix: a plan's inputs, and the rating variables that it works out from them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from exporter.analysis.bases import Codes, knots_of, variable_of
from exporter.analysis.factors import rounded_keys
from exporter.analysis.items import holders_of, items_in, list_labels
from exporter.analysis.plans import main_models
from exporter.analysis.ranges import known_range
from exporter.analysis.terms import placed_terms
from exporter.analysis.values import ValueReader
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import NUMERIC, InputAt
from rating_engine.plan.expressions.syntax import operations
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Levels, Step
from rating_engine.plan.values import SPACES, WILDCARD
from rating_engine.scoring.books.book import Book
from rating_engine.scoring.books.messages import as_sent

OTHER = "(other)"
ANY_VALUE = (-np.inf, np.inf)
_DURATIONS = {"years", "months", "days", "year"}
Reading = tuple[pl.Series, Codes]  # a value for each policy or item, and the policy that each belongs to


class Variable(NamedTuple):
    """`items` is the list whose items have it, if any. `fitted` is the range of the data behind the plan's models."""

    name: str
    items: str
    type: str
    read: Callable[[pa.Table, Book], Reading]
    levels: tuple[str, ...] = ()
    fitted: tuple[float, float] = ANY_VALUE
    in_mix: bool = True


def variables_of(plan: Plan) -> list[Variable]:
    analysis = check_plan(plan)
    found = {(each.items, each.name): each for each in (*_worked_out(analysis), *_inputs(analysis))}
    noted = set(_noted(analysis))
    return [each._replace(fitted=ANY_VALUE) if key in noted else each for key, each in found.items()]


def _noted(analysis: Analysis) -> Iterator[tuple[str, str]]:
    """The variables of splines that end where their data did, rounded or not. The engine notes a value beyond those."""
    for each, name, key in rounded_keys(analysis):
        formula = analysis.formula(name, each)
        declared = analysis.space.inputs[formula.value].input if formula.op == "input" else None
        if declared and key.fitted_ends == [declared.fitted_min, declared.fitted_max]:
            yield each, name
    for model in main_models(analysis.plan):
        for placed in placed_terms(analysis, model):
            for axis in (axis for axis in placed.term.axes if axis.bspline):
                knots = knots_of(axis)
                if np.allclose([knots[0], knots[-1]], known_range(placed, axis, fitted=True), atol=0):
                    yield model.each, variable_of(axis).name


def _inputs(analysis: Analysis) -> Iterator[Variable]:
    """Not ids, which are policy data, nor dates, which any later book has moved. Ages stand in for those."""
    for path, at in analysis.space.inputs.items():
        declared, levels = at.input, analysis.levels.get(path, ())
        is_id = declared.id_of or (at.parent and at.parent.input.id == declared.name)
        is_rated = bool(levels or analysis.space.prefixed.get(path))
        if declared.type == "list":
            yield Variable(f"number of {at.label}", at.holder, "integer", partial(_count, at))
        elif is_rated or not (is_id or declared.type in ("text", "date")):
            low, high = declared.fitted_min, declared.fitted_max
            fitted = (-np.inf if low is None else low, np.inf if high is None else high)
            yield Variable(declared.label, at.holder, declared.type, partial(_input, at), levels, fitted)


def _count(at: InputAt, policies: pa.Table, book: Book) -> Reading:
    counts = np.diff(book.starts[at.path])
    return pl.Series(counts, dtype=pl.Float64), book.policies(at.holder, np.arange(len(counts)))


def _input(at: InputAt, policies: pa.Table, book: Book) -> Reading:
    """Numbers, or else text as it was sent. A refused policy's values count too."""
    is_numeric, pieces = at.input.type in NUMERIC, []
    for array in book.values(at):
        if is_numeric and (pa.types.is_integer(array.type) or pa.types.is_float64(array.type)):
            numbers = pl.Series(array).cast(pl.Float64)
            pieces.append(numbers if at.input.default is None else numbers.fill_null(float(at.input.default)))
            continue
        texts = pl.Series(array).cast(pl.String) if pa.types.is_boolean(array.type) else as_sent(array)
        texts = texts.str.strip_chars(SPACES).replace("", None)
        texts = texts if at.input.default is None else texts.fill_null(at.input.default)
        pieces.append(texts.cast(pl.Float64, strict=False) if is_numeric else texts)
    values = pl.concat(pieces) if pieces else pl.Series(dtype=pl.Float64 if is_numeric else pl.String)
    return values, book.policies(at.holder, np.arange(len(values)))


def _worked_out(analysis: Analysis) -> Iterator[Variable]:
    """What the models read, rounded or not, and steps that turn dates into an age."""
    plan = analysis.plan
    wanted: dict[tuple[str, str], tuple[tuple[str, ...], tuple[float, float]]] = {
        (step.name, step.each): ((), ANY_VALUE)
        for step in plan.steps
        if operations(step.formula) & _DURATIONS and analysis.type_of(step.name, step.each) == "integer"
    }
    for each, name, rated_by in rounded_keys(analysis):
        wanted[name, each] = tuple(cell for cell in dict.fromkeys(rated_by.cells) if cell != WILDCARD), ANY_VALUE
    for model in main_models(plan):
        wanted |= {(feature.of, model.each): (feature.levels, ANY_VALUE) for _, _, feature in model.features}
        for placed in placed_terms(analysis, model):
            for axis, kind in zip(placed.term.axes, placed.kinds, strict=True):
                key = variable_of(axis).name, model.each
                if axis.levels:
                    wanted.setdefault(key, (axis.levels.values, ANY_VALUE))
                elif kind in NUMERIC:
                    wanted[key] = (), known_range(placed, axis, fitted=True)
    for (expression, each), (levels, fitted) in wanted.items():
        formula = analysis.formula(expression, each)
        sources = [analysis.space.inputs[path].input for path in formula.inputs]
        behind = analysis.parts_behind(*(name for piece in formula.parts() for name in piece.names))
        # Such as `mileage / 1000`, which says nothing that the input does not.
        restates = len(sources) == 1 and sources[0].type != "date" and behind.isdisjoint(analysis.space.tables)
        if not sources or (restates and (fitted == ANY_VALUE or sources[0].fitted_min is not None)):
            continue
        if formula.type in NUMERIC:
            reader = ValueReader(plan, [Step(name="value", formula=expression, each=each)], each=each)
            yield Variable(expression, each, formula.type, partial(_number, reader), (), fitted, not restates)
        elif formula.type == "text":
            axis = Axis(of=expression, levels=Levels(values=levels, unseen="coefficient"))
            yield Variable(expression, each, "text", partial(_level, ValueReader(plan, (), [axis], each)), levels)


def _number(reader: ValueReader, policies: pa.Table, book: Book) -> Reading:
    values = reader.read(policies)
    return pl.Series(values.results[0]), _policies_of(values.rows, reader, policies)


def _level(reader: ValueReader, policies: pa.Table, book: Book) -> Reading:
    values = reader.read(policies)
    ((axis, positions),) = values.positions.items()
    assert axis.levels
    levels = pl.Series([*axis.levels.values, OTHER]).gather(positions.astype(np.intp))
    return levels, _policies_of(values.rows, reader, policies)


def _policies_of(rows: Codes, reader: ValueReader, policies: pa.Table) -> Codes:
    return holders_of(items_in(policies, list_labels(reader.plan, reader.each)))[rows] if reader.each else rows
