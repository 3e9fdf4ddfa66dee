"""The actuary's selections on one term: groups, overrides, caps and the base level."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from exporter.errors import ExportError
from exporter.shaping.bases import basis_matrix
from exporter.shaping.books import Data, whole_book
from exporter.shaping.experience import exposure_column, predicts_rate
from exporter.shaping.probes import Probes, effect_probe, find_cell, position_probe
from exporter.shaping.revision import revise, selected_terms, with_model, with_selections, with_term
from exporter.shaping.terms import (
    MARKS,
    Floats,
    PlacedTerm,
    PlanOrPath,
    as_plan,
    change_text,
    find_term,
    is_curve,
    listed,
    require_log_link,
    shown,
)
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis
from rating_engine.plan.values import read_ordinal

NEGLIGIBLE = 1e-3  # of a term's lowest supported relativity


def group_levels(
    plan: PlanOrPath, term: str, groups: Sequence[Sequence[Any]], data: Data, *, exposure: str | None = None
) -> Plan:
    """Gives the levels or bins of each group one relativity: the mean that keeps the group's total on the data."""
    analysis = check_plan(plan := as_plan(plan))
    placed = _table(find_term(plan, analysis, term), "grouping")
    model = placed.model
    if isinstance(groups, Mapping):
        groups = list(groups.values())
    if not groups or any(isinstance(group, str) or not hasattr(group, "__len__") or len(group) < 2 for group in groups):
        raise ExportError("groups are lists of two or more levels, such as [['A', 'B'], ['D', 'E']]")
    members = [_cells(placed, group) for group in groups]
    if len({cell for cells in members for cell in cells}) < sum(map(len, members)):
        raise ExportError(f"a level of {placed.name!r} is listed more than once")

    exposure = exposure or exposure_column(plan, model)
    grouped = placed.unmarked(cell for cells in members for cell in cells)
    numbered = grouped.with_coefficients(np.arange(1.0, placed.coefficients.size + 1), credibility=())
    others = model.replace(terms=tuple(each for each in model.terms if each is not placed.term))
    probes = Probes(plan, [effect_probe(model, numbered), others])
    book = whole_book(data, [probes.plan], [exposure])
    read = probes.read(book.policies).complete()
    per_unit = predicts_rate(plan, analysis, model, exposure)
    weights = read[1] * (book.weights(exposure)[read.rows] if per_unit else 1.0)
    volume = np.bincount(read[0].astype(int), weights, placed.coefficients.size + 1)[1:]
    volume[list(placed.term.blanks)] = 0  # a placeholder has no part in a mean

    effects, remarks = placed.coefficients.ravel(), []
    for group, cells in zip(groups, members, strict=True):
        names = listed(list(map(str, group)))
        if not volume[cells].any():
            raise ExportError(f"the data has no exposure in the group {names}: override its relativities instead")
        if not volume[cells][~placed.marked("without_claims").ravel()[cells]].any():
            raise ExportError(f"no level of the group {names} has claims: add one that has, or override them instead")
        relativity = np.average(np.exp(effects[cells]), weights=volume[cells])
        effects[cells] = math.log(relativity)
        remarks.append(f"{names} at {relativity:.4f}")
    return _selected(plan, grouped, effects, "group", f"Grouped levels of {placed.name}: {'; '.join(remarks)}.")


def override(plan: PlanOrPath, term: str, relativities: Mapping[Any, float]) -> Plan:
    """Sets the relativities of some levels. A bin is named by its label or a value in it; a cross cell by a tuple."""
    plan = as_plan(plan)
    placed = _table(find_term(plan, check_plan(plan), term), "an override")
    cells = _cells(placed, list(relativities))
    if not cells or len(set(cells)) < len(cells):
        raise ExportError(f"name one or more levels of {placed.name!r}, each once")
    effects, remarks = placed.coefficients.ravel(), []
    for cell, (level, relativity) in zip(cells, relativities.items(), strict=True):
        before = "no estimate" if cell in placed.term.blanks else f"{math.exp(effects[cell]):.4f}"
        remarks.append(f"{level} from {before} to {relativity}")
        effects[cell] = _effect_of(relativity)
    # Where the base level ran away, it took the intercept with it and left every other relativity huge.
    supported = effects[placed.notes().ravel() == ""]
    for cell in set(cells) & set(placed.term.without_claims):
        if len(supported) and effects[cell] < supported.min() + math.log(NEGLIGIBLE):
            raise ExportError(
                f"{placed.cell_names([cell])[0]} would still cost next to nothing, as the other relativities of "
                f"{placed.name!r} are {math.exp(supported.min()):.3g} or more: rebase it to a level with claims first"
            )
    return _selected(plan, placed.unmarked(cells), effects, "override", f"Overrode {placed.name}: {listed(remarks)}.")


def cap(plan: PlanOrPath, term: str, *, low: float | None = None, high: float | None = None) -> Plan:
    """Holds a table's relativities between `low` and `high`."""
    plan = as_plan(plan)
    placed = _table(find_term(plan, check_plan(plan), term), "a cap")
    floor = -math.inf if low is None else _effect_of(low)
    ceiling = math.inf if high is None else _effect_of(high)
    if floor > ceiling or (low is None and high is None):
        raise ExportError("a cap needs a lowest relativity, a highest, or both in that order")
    if any(map(_has_zero_tail, placed.term.axes)) and not floor <= 0 <= ceiling:
        raise ExportError(f"term {placed.name!r} has a relativity of 1 beyond its bins, which the cap cannot reach")
    effects = np.where(placed.marked("blanks"), placed.coefficients, placed.coefficients.clip(floor, ceiling))
    moves = (effects - placed.coefficients).ravel()
    limits = " and ".join(f"{word} {limit:g}" for word, limit in (("at least", low), ("at most", high)) if limit)
    description = (
        f"Capped {placed.name} to {limits}, moving {np.count_nonzero(moves):,} of {moves.size:,} relativities. "
        f"The largest change is {change_text(placed.model, moves[np.abs(moves).argmax()])}."
    )
    return _selected(plan, placed, effects, "cap", description)


def rebase(plan: PlanOrPath, term: str, base: Any = None, *, data: Data = None, exposure: str | None = None) -> Plan:
    """Makes the relativity at `base` 1, and moves the difference into the intercept so that no price changes.

    With `data` in place of `base`, the base is the level or bin with the most exposure.
    """
    plan = as_plan(plan)
    placed = find_term(plan, check_plan(plan), term)
    model, axes = placed.model, placed.term.axes
    if (base is None) == (data is None):
        raise ExportError("give either the base level, or the data in which to find the largest")
    if any(axis.hinges or _has_zero_tail(axis) for axis in axes):
        raise ExportError(f"term {placed.name!r} cannot be rebased: its basis has no constant to move")
    values = _largest_cell(plan, placed, data, exposure) if base is None else _per_axis(placed, base)
    at_base = reduce(np.kron, [_basis_at(placed, index, value) for index, value in enumerate(values)])
    for mark in ("blanks", "without_claims"):
        if at_base[list(getattr(placed.term, mark))].any():
            raise ExportError(f"{', '.join(map(str, values))} cannot be the base of {placed.name!r}: {MARKS[mark]}")
    constant = reduce(np.kron, map(_constant, axes))
    shift = float(at_base @ placed.coefficients.ravel())
    rebased = placed.with_coefficients(placed.coefficients.ravel() - shift * constant)
    if placed.term.covariance:
        transform = np.eye(len(constant)) - np.outer(constant, at_base)
        covariance = transform @ np.reshape(placed.term.covariance, transform.shape) @ transform.T
        errors = np.sqrt(np.diag(covariance).clip(0))
        rebased = rebased.replace(covariance=covariance.ravel().tolist(), standard_errors=errors.tolist())
    revised = with_term(model, rebased).replace(intercept=model.intercept + shift)
    description = (
        f"Rebased {placed.name} to {', '.join(map(str, values))}, moving {float(shown(model, shift)):.6g} into the "
        "intercept. No price changes."
    )
    return revise(plan, with_model(plan, revised, same_fit=True), "rebase", description)


def _selected(plan: Plan, placed: PlacedTerm, effects: Floats, operation: str, description: str) -> Plan:
    model = with_term(placed.model, placed.with_coefficients(effects))
    model = with_selections(model, {*selected_terms(plan, model), placed.term.name})
    return revise(plan, with_model(plan, model), operation, description)


def _table(placed: PlacedTerm, purpose: str) -> PlacedTerm:
    require_log_link(placed.model, purpose)
    if not placed.is_table:
        raise ExportError(f"{purpose} needs levels or bins, and term {placed.name!r} is a curve: band it first")
    return placed


def _effect_of(relativity: float) -> float:
    if not 0 < relativity < math.inf:
        raise ExportError(f"a relativity is a number above 0, not {relativity!r}")
    return math.log(relativity)


def _per_axis(placed: PlacedTerm, level: Any) -> tuple[Any, ...]:
    if isinstance(level, str) and len(placed.term.axes) > 1:
        level = re.split(" [×x] ", level)
    values = tuple(level) if isinstance(level, tuple | list) else (level,)
    if len(values) != len(placed.term.axes):
        axes = listed(placed.variables)
        raise ExportError(f"{level!r} does not give one value for each of {axes} in term {placed.name!r}")
    return values


def _cells(placed: PlacedTerm, levels: Sequence[Any]) -> list[int]:
    """The flat index of each level's coefficient."""
    if not len(levels):
        return []
    columns = zip(*(_per_axis(placed, level) for level in levels), strict=True)
    indices = [find_cell(placed, index, values) for index, values in enumerate(columns)]
    return [int(cell) for cell in np.ravel_multi_index(tuple(map(np.array, indices)), placed.term.shape)]


def _has_zero_tail(axis: Axis) -> bool:
    return "zero" in (getattr(axis.basis, "below", ""), getattr(axis.basis, "above", ""))


def _constant(axis: Axis) -> Floats:
    """The coefficients that make an axis 1 everywhere."""
    coefficients = np.ones(axis.size)
    if axis.polynomial:
        coefficients[1 : axis.polynomial.size] = 0
    return coefficients


def _basis_at(placed: PlacedTerm, index: int, value: Any) -> Floats:
    axis = placed.term.axes[index]
    if not is_curve(axis):
        return np.eye(1, axis.size, find_cell(placed, index, [value])[0]).ravel()
    try:
        row: Floats = basis_matrix(axis, np.array([read_ordinal(value, "number")]))[0]
    except ValueError as error:
        raise ExportError(f"the base {value!r} of {placed.variables[index]} {error}") from None
    if np.isnan(row).any():
        raise ExportError(f"the base {value!r} is outside the range of term {placed.name!r}")
    return row


def _largest_cell(plan: Plan, placed: PlacedTerm, data: Data, exposure: str | None) -> tuple[str, ...]:
    if not placed.is_table:
        raise ExportError(f"term {placed.name!r} is a curve, so give the value to use as its base")
    exposure = exposure or exposure_column(plan, placed.model)
    probes = Probes(plan, [position_probe(placed.model, axis) for axis in placed.term.axes])
    book = whole_book(data, [probes.plan], [exposure])
    read = probes.read(book.policies).complete()
    shape = placed.term.shape
    cells = np.ravel_multi_index(tuple(read[index].astype(int) for index in range(len(shape))), shape)
    largest = np.unravel_index(np.bincount(cells, book.weights(exposure)[read.rows], 1).argmax(), shape)
    return tuple(placed.labels(index)[cell] for index, cell in enumerate(largest))
