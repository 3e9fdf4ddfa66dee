"""Rounding a plan's models to a filed precision.

A model's result is a double, from a sum of logarithms. Tables and steps are exact decimals. So each model becomes a
base rate, a table for each factor, and a step that multiplies them as a hand calculation would.
"""

import ast
import copy
import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from exporter.analysis.bases import Floats, rising
from exporter.analysis.books import Data
from exporter.analysis.cells import Bases, Tabulated, in_words, plain
from exporter.analysis.experience import exposure_column
from exporter.analysis.factors import BASE_RATE, LIMITS, Factor, Rated, offset_parts, only_checks, rated
from exporter.analysis.interactions import centred, moved_bases
from exporter.analysis.plans import listed, parts_by_name
from exporter.analysis.terms import require_coefficients
from exporter.analysis.values import ValueReader
from exporter.analysis.variables import UNBOUNDED, Variable, short_name
from exporter.errors import ExportError
from exporter.shaping.table_notes import fitted_range, marked_cells, merged_by_notes, with_spline_ends
from exporter.shaping.tabulating import range_for_book, tabulate
from exporter.tables.layout import Settings, Words
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Check, Column, Key, Levels, Model, Polynomial, Step, Table
from rating_engine.plan.values import WILDCARD, Interval, plain_numbers, spell
from rating_engine.plan.wording import counted

MOST_CELLS = 500_000
BY_VARIABLE = ("base", "between", "edges")  # the settings that map a variable to a value
_STAND_INS = {"text": '"missing"', "boolean": "False", "date": 'date("2000-01-01")'}


class Rounding(Settings):
    """docs/filing.md says what each setting means. Variables are named as the rate manual's tables name them."""

    places: Annotated[int, Field(ge=0, le=9)] = 3
    error: Annotated[float, Field(gt=0, lt=1)] | None = None
    base: dict[str, str] = Field(default_factory=dict)
    between: dict[str, tuple[float, float]] = Field(default_factory=dict)
    edges: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    whole: Words = ()
    beyond: Literal["refuse", "flat"] = "refuse"
    models: Words = ()

    _shorthand = model_validator(mode="before")(lambda value: {"places": value} if isinstance(value, str) else value)


def rounded(plan: Plan, settings: Rounding, typical: Mapping[str, Any] | None = None) -> tuple[Plan, str]:
    """The plan with tables in place of its models, and what was done. `typical` has usual values by expression."""
    analysis = check_plan(plan)
    models = {model.name: (model, rated(analysis, model, typical)) for model in _chosen(plan, settings)}
    settings = _with_full_names(settings, analysis, [own for _, own in models.values()])
    bases, remarks = Bases(settings.base), []
    tables, steps, guards = list[Table](), list[Step](), list[Model]()
    for model, own in models.values():
        made, remark = _tables(model, own, settings, bases)
        step, guard = _step(analysis, model, made)
        tables += made
        steps.append(step)
        guards += guard
        remarks.append(remark)
    if taken := sorted({*(table.name for table in tables), *(m.name for m in guards)} & parts_by_name(plan).keys()):
        raise ExportError(f"rounding needs the name {taken[0]}, which the plan already has: rename that")
    draft = plan.replace(
        tables=(*plan.tables, *tables),
        models=(*(model for model in plan.models if model.name not in models), *guards),
        steps=(*steps, *plan.steps),
        outputs=plan.output_names,
    )
    # A step that only put a variable into a model's units has nothing left to do.
    ends = (*plan.output_names, *(rule.name for rule in plan.rules))
    idle = analysis.parts_behind(*ends) - check_plan(draft).parts_behind(*ends)
    idle -= check_plan(draft).parts_behind(*(step.name for step in draft.steps if step.name not in idle))
    draft = draft.replace(steps=[step for step in draft.steps if step.name not in idle])
    remarks += [f"Any fraction is dropped from {listed(list(settings.whole), 30)}."] * bool(settings.whole)
    return draft, f"Rounded to {settings.places} decimal places. {' '.join(remarks)}"


def as_filed(values: Any, places: int) -> Floats:
    """Half up. A relativity of 1.2345 that came back from its logarithm as 1.23449999… is still on the half."""
    scaled = np.asarray(values, float) * 10.0**places
    return np.asarray(np.copysign(np.floor(abs(scaled) * (1 + 1e-13) + 0.5), scaled) / 10.0**places + 0.0)


def rate_places(rate: float) -> int:
    """Cents for a rate of 10 or more, and five significant digits for a smaller one."""
    return 2 if abs(rate) >= 10 else 4 - math.floor(math.log10(abs(rate) or 1))


def _chosen(plan: Plan, settings: Rounding) -> list[Model]:
    """A plan inside this one, such as last year's, keeps its prices unless its models are named."""
    usable = {model.name: model for model in plan.models if not only_checks(model)}
    if strangers := [name for name in settings.models if name not in usable]:
        raise ExportError(f"the plan has no model {strangers[0]!r} to round; its models are {listed(list(usable))}")
    chosen = [m for name, m in usable.items() if (name in settings.models if settings.models else "__" not in name)]
    if not chosen:
        raise ExportError(
            "the plan has no model to round: its tables and steps are already charged as they are written"
        )
    for model in chosen:
        require_coefficients(model, "rounding", "no table of relativities gives its prices")
        if model.link not in ("log", "identity"):
            raise ExportError(
                f"model {model.name!r} has the {model.link} link, so it is no product or sum of factors: name the "
                "`models` to round"
            )
    return chosen


def _full_names(analysis: Analysis, models: list[Rated]) -> dict[str, str]:
    """`density` will do for `territory.density`, and a column's name for its input's."""
    variables = [variable for model in models for factor in model.factors for variable in factor.variables]
    names = {short_name(each): each.name for each in variables} | {each.name: each.name for each in variables}
    return names | {each.label: each.name for each in analysis.plan.inputs if each.name in names}


def _with_full_names(settings: Rounding, analysis: Analysis, models: list[Rated]) -> Rounding:
    variables = [variable for model in models for factor in model.factors for variable in factor.variables]
    names = _full_names(analysis, models)
    if strangers := [n for field in (*BY_VARIABLE, "whole") for n in getattr(settings, field) if n not in names]:
        known = listed(list(dict.fromkeys(each.name for each in variables)), 30)
        raise ExportError(f"no model reads a variable {strangers[0]!r}; the variables are {known}")
    for name, value in settings.base.items():
        if not all(each.levels or plain_numbers([value], "number") for each in variables if each.name == names[name]):
            raise ExportError(f"the base of {name} must be a number, not {value!r}")
    for name, (low, high) in settings.between.items():
        if not -math.inf < low < high < math.inf:
            raise ExportError(f"the range of {name} must be a lower number, then a higher")
    for name, edges in settings.edges.items():
        rising(edges, f"the edges of {name}")
    for name in (*settings.between, *settings.edges):
        if not any(each.curved for each in variables if each.name == names[name]):
            raise ExportError(f"{name} has no curve to cut into bands: it was fitted in levels or bins")
    changes: dict[str, Any] = {"whole": tuple(names[name] for name in settings.whole)}
    for field in BY_VARIABLE:
        changes[field] = {names[name]: value for name, value in getattr(settings, field).items()}
        if len(changes[field]) < len(getattr(settings, field)):
            raise ExportError(f"{field} gives one variable twice, under two names")
    return settings.model_copy(update=changes)


def overlaid(plan: Plan, stated: Rounding, given: Rounding) -> Rounding:
    """The stated settings with those that were given on top. A variable keeps the name under which it was stated."""
    changes = {field: getattr(given, field) for field in given.model_fields_set}
    if stated.model_fields_set and given.models:
        changes["models"] = tuple(dict.fromkeys((*(model.name for model in _chosen(plan, stated)), *given.models)))
    analysis = check_plan(plan)
    names = _full_names(
        analysis, [rated(analysis, model) for model in _chosen(plan, stated.model_copy(update=changes))]
    )
    for field in (*BY_VARIABLE, "whole"):
        old, new = getattr(stated, field), getattr(given, field)
        spellings = {names.get(name, name): name for name in old}
        own = [spellings.get(names.get(name, name), name) for name in new]
        is_list = isinstance(old, tuple)
        changes[field] = (
            tuple(dict.fromkeys((*old, *own))) if is_list else old | dict(zip(own, new.values(), strict=True))
        )
    cut = {names.get(name) for name in changes["edges"]}
    if ignored := [name for name in given.between if names.get(name, name) in cut]:
        raise ExportError(f"{ignored[0]} is cut at its `edges`, which give its range too: change those instead")
    return stated.model_copy(update=changes)


def _tables(model: Model, own: Rated, settings: Rounding, bases: Bases) -> tuple[list[Table], str]:
    base, tables, worst, ranges, held = own.base, {}, (0.0, ""), list[str](), list[str]()
    bases.chosen |= (settled := moved_bases(own, bases))
    factors = sorted(centred(own, settled | settings.base).factors, key=lambda factor: len(factor.variables))
    fitted = {factor.name: factor for factor in own.factors}
    scale = _base_amount(own, factors, settings, bases) if own.added else None
    for factor in factors:
        table, low, high = _tabulated(factor, settings, scale)
        table, moved = bases.rebased(table, own.added, settled)
        base = base + moved if own.added else base * moved
        filed = as_filed(table.values, settings.places)
        if not own.added and (unfit := np.argwhere((filed == 0) | (filed >= 1e6))).size:
            cells = listed([f"{table.values[tuple(place)]:.2g} for {table.label(place)}" for place in unfit.tolist()])
            raise ExportError(
                f"{factor.name} is {cells}, which cannot be filed to {settings.places} places: group or select a level "
                "that had no claims, narrow a curve with `between`, or allow more places"
            )
        misses = [(filed + moved - end) / scale if scale else filed * moved / end - 1 for end in (low, high)]
        worst = max(worst, (float(np.nanmax(np.abs(misses))), factor.name))
        noted, table = with_spline_ends(fitted[factor.name], table._replace(values=filed))
        table = merged_by_notes(noted, table)
        tables[factor.name] = _table(table, noted, model, bases.base_of(table, own.added))
        ranges += _refused_beyond(table)
        held += (_with_range(v, Interval(*v.held, True, True)) for v in table.factor.variables if v.held != UNBOUNDED)
    rate = float(as_filed(base, rate_places(base)))
    column = Column(name="base_rate", numbers=(rate,))
    first = Table(name=model.name + BASE_RATE, description=f"The base rate of {model.name}.", columns=(column,))
    remark = f"{model.name} is a base rate of {plain(rate, 'number')} with {counted(len(tables), 'table')}"
    size = f"{worst[0]:.2%}{' of the base rate' * own.added}"
    remark += f"; the largest change to a factor is {size}, in {worst[1]}." if tables else "."
    remark += f" It has rates only for {listed(list(dict.fromkeys(ranges)), 30)}." if ranges else ""
    remark += f" It is held flat outside {listed(list(dict.fromkeys(held)), 30)}." if held else ""
    return [first, *(tables[factor.name] for factor in own.factors)], remark


def _tabulated(factor: Factor, settings: Rounding, scale: float | None) -> tuple[Tabulated, Floats, Floats]:
    given = settings.model_dump(include={"error", "between", "edges", "whole"})
    table, low, high = tabulate(factor, scale=scale, flat=settings.beyond == "flat", **given)
    if np.isnan(table.values).all():
        raise ExportError(f"{factor.name} refuses every value in its range")
    return table, low, high


def _base_amount(model: Rated, factors: list[Factor], settings: Rounding, bases: Bases) -> float:
    """The size of an additive model at its bases. Its intercept is no guide: that may be its value in the year 0."""
    trial, unjoined = copy.deepcopy(bases), 0.0
    moved = (trial.rebased(_tabulated(factor, settings, unjoined)[0], added=True)[1] for factor in factors)
    return abs(model.base + sum(moved)) or 1.0


def _refused_beyond(table: Tabulated) -> Iterator[str]:
    for variable, cells in zip(table.factor.variables, table.cells, strict=True):
        if variable.curved and (bands := [cell.key for cell in cells if isinstance(cell.key, Interval)]):
            covered = bands[0]._replace(high=bands[-1].high, high_closed=bands[-1].high_closed)
            if covered.low > variable.limits[0] or covered.high < variable.limits[1]:
                yield _with_range(variable, covered)


def _with_range(variable: Variable, covered: Interval) -> str:
    return f"{variable.name} {in_words(covered, variable.kind)}"


def _table(table: Tabulated, fitted: Factor, model: Model, base: str) -> Table:
    """A table's key cannot be missing, so a variable that may be has a second key, which says whether it is."""
    variables, name, added = table.factor.variables, table.factor.name, model.link != "log"
    if table.values.size > MOST_CELLS:
        raise ExportError(f"{name} would have {table.values.size:,} rows: allow a larger error")
    if any(WILDCARD in variable.levels for variable in variables):
        raise ExportError(f"{name} has a level {WILDCARD!r}, which in a table would match every value: rename it")
    rows, values, fallback = list(product(*table.cells)), table.values.ravel().tolist(), None
    # Unlike a `*` row, a fallback is noted in a quote. It would also take a missing value that has no rate.
    if len(variables) == 1 and rows[-1][0].key == WILDCARD and not variables[0].missing:
        rows, fallback = rows[:-1], spell(values.pop())
    keys: list[Key] = []
    for axis, (variable, cells) in enumerate(zip(variables, zip(*rows, strict=True), strict=True)):
        low, high = fitted_range(fitted, axis)
        low, high = max(low, variable.held[0]), min(high, variable.held[1])
        noted = {side: end for side, end in (("fitted_min", low), ("fitted_max", high)) if math.isfinite(end)}
        own = short_name(variable)
        own += "_" * sum(key.name.rstrip("_") == own for key in keys)
        texts = [cell.key.spell() if isinstance(cell.key, Interval) else cell.key or WILDCARD for cell in cells]
        of = f"floor({variable.name})" if variable.floored else variable.name
        if variable.missing:
            is_missing = [spell(cell.key is None) for cell in cells]
            keys.append(Key(name=f"{own}_is_missing", type="boolean", of=variable.missing, cells=tuple(is_missing)))
            stand_in = _STAND_INS.get(variable.kind) or spell(_unnoted(low, high, variable.kind))
            of = ast.unparse(parse(f"{stand_in} if {variable.missing} else ({of})"))
        match: Any = "exact" if variable.levels else "range"
        key = Key(name=own, type=variable.kind, match=match, of="" if of == own else of, cells=tuple(texts))
        keys.append(key.replace(**noted) if low <= high else key)
    column = Column(
        name="amount" if added else "relativity",
        numbers=tuple(np.nan_to_num(values).tolist()),
        blanks=tuple(np.flatnonzero(np.isnan(values)).tolist()),
        fallback=fallback,
    )
    description = f"{'Amounts' if added else 'Relativities'} of {model.name}.{f' The base is {base}.' * bool(base)}"
    marks = {note: np.flatnonzero(at.ravel()[: len(rows)]).tolist() for note, at in marked_cells(fitted, table).items()}
    notes = [{"kind": kind, "message": message, "rows": at} for (kind, message), at in marks.items() if at]
    return Table(name=name, description=description, keys=tuple(keys), columns=(column,)).replace(notes=notes)


def _unnoted(low: float, high: float, kind: str) -> float:
    """A number to stand in for a missing one, which is not to be taken for an extrapolation."""
    number = min(max(0, math.ceil(low) if low > 0 else low), math.floor(high) if high < 0 else high)
    return number if low <= number <= high or kind == "integer" else low


def _step(analysis: Analysis, model: Model, tables: list[Table]) -> tuple[Step, list[Model]]:
    """The step that takes a model's place. What the model refused, a model with no terms and a value of 1 refuses."""
    offset, added = offset_parts(analysis, model.name), model.link != "log"
    parts, checks = [*(table.name for table in tables), *offset], list(model.checks)
    for text in offset if not added else ():
        if f"log({text})" in ast.unparse(parse(model.offset)) and analysis.inputs_of(text, model.each):
            checks.append(Check(name=f"{text} above 0", of=f"({text}) > 0", values=("true",)))
    formula = (" + " if added else " * ").join(f"({part})" for part in parts)
    guard = Model(name=model.name + LIMITS, link="identity", intercept=1.0, each=model.each, checks=tuple(checks))
    formula = ast.unparse(parse(f"({formula}) * {guard.name}" if checks else formula))
    return Step(name=model.name, formula=formula, each=model.each), [guard] * bool(checks)


def settled_by(plan: Plan, settings: Rounding, data: Data, exposure: str | None) -> Rounding:
    """Adds what a book shows and the settings leave open: bases, whole numbers, and any range that is not known."""
    analysis = check_plan(plan)
    models = [(model, rated(analysis, model)) for model in _chosen(plan, settings)]
    given, settings = settings, _with_full_names(settings, analysis, [own for _, own in models])
    base, between, whole = dict(settings.base), dict(settings.between), list(settings.whole)
    chosen = {each.name for _, own in models for factor in own.factors if factor.is_chosen for each in factor.variables}
    for model, own in models:
        variables = (variable for factor in own.factors for variable in factor.variables)
        axes = {variable: _axis_of(variable) for variable in variables if not variable.pinned}
        if not axes:
            continue
        reader = ValueReader(plan, axes=axes.values(), each=model.each)
        column = exposure or exposure_column(plan, model)
        book = reader.book(data, [column])
        read = reader.read(book.policies).complete()
        for variable, axis in axes.items():
            known = read.positions[axis] < (len(variable.levels) or math.inf)
            values, places = np.unique(read.positions[axis][known], return_inverse=True)
            weights = np.bincount(places, book.weights(column)[read.rows][known])
            if not variable.levels and variable.kind == "number" and len(values) and not (values % 1).any():
                whole.append(variable.name)
            needs_range = variable.curved and len(values) > 1 and variable.name not in settings.edges
            if needs_range and (ends := range_for_book(variable, float(values[0]), float(values[-1]))):
                between.setdefault(variable.name, ends)
            if len(values) and variable.name not in chosen:
                median = values[np.searchsorted(weights.cumsum(), weights.sum() / 2)]
                level = variable.levels[int(values[weights.argmax()])] if variable.levels else None
                base.setdefault(variable.name, level or f"{Decimal(f'{median:.12g}'):f}")
    return overlaid(plan, given, Rounding(base=base, between=between, whole=tuple(whole)))


def _axis_of(variable: Variable) -> Axis:
    missing: Any = "coefficient" if variable.missing else "error"
    if variable.levels:
        return Axis(of=variable.name, levels=Levels(values=variable.levels, unseen="coefficient"), missing=missing)
    return Axis(of=variable.name, polynomial=Polynomial(degree=1), missing=missing)
