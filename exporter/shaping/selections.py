"""The actuary's selections on one term: groups, overrides, caps and the base level."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from exporter.analysis.bases import Floats, design_matrix
from exporter.analysis.books import Data
from exporter.analysis.experience import Experience, exposure_column
from exporter.analysis.plans import PlanOrPath, listed
from exporter.analysis.terms import MARKS, PlacedTerm, change_text, find_term, require_log_link, shown
from exporter.analysis.values import ValueReader
from exporter.errors import ExportError
from exporter.shaping.revision import revise, revise_term, with_model, with_term
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis

NEGLIGIBLE = 1e-3  # of a term's lowest supported relativity


def group_levels(
    plan: PlanOrPath, term: str, groups: Sequence[Sequence[Any]], data: Data, *, exposure: str | int | None = None
) -> Plan:
    """Gives the levels or bins of each group one relativity: the mean that keeps the group's total on the data."""
    placed = find_table_term(plan, term, "grouping")
    if isinstance(groups, Mapping):
        groups = list(groups.values())
    if not groups or any(isinstance(group, str) or not hasattr(group, "__len__") or len(group) < 2 for group in groups):
        raise ExportError("groups are lists of two or more levels, such as [['A', 'B'], ['D', 'E']]")
    members = [placed.cells(placed.positions(group)).tolist() for group in groups]
    if len({cell for cells in members for cell in cells}) < sum(map(len, members)):
        raise ExportError(f"a level of {placed.name!r} is listed more than once")

    volume = volume_by_cell(placed, data, exposure)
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
    grouped = placed.unmarked(cell for cells in members for cell in cells).with_coefficients(effects)
    return revise_term(placed, grouped, "group", f"Grouped levels of {placed.name}: {'; '.join(remarks)}.")


def other_terms_reader(placed: PlacedTerm, exposure: str | int | None) -> tuple[Experience, ValueReader]:
    """Reads what the model's other terms predict, and the term's cell, for the policies or items with the cover."""
    experience = Experience(placed.analysis, placed.model, exposure)
    others = experience.part.replace(terms=tuple(each for each in placed.model.terms if each.name != placed.term.name))
    return experience, ValueReader(experience.plan, [others], placed.term.axes, cover=experience.cover)


def volume_by_cell(placed: PlacedTerm, data: Data, exposure: str | int | None) -> Floats:
    """What the model's other terms expect in each cell."""
    experience, reader = other_terms_reader(placed, exposure)
    book = reader.book(data, [experience.column])
    read = reader.read_exposed(book, experience.column).complete()
    weights = read.results[0] * (book.weights(experience.column)[read.rows] if experience.per_unit else 1.0)
    return np.asarray(design_matrix(placed.term, read.positions).T @ weights)


def override(plan: PlanOrPath, term: str, relativities: Mapping[Any, float]) -> Plan:
    """Sets the relativities of some levels. A bin is named by its label or a value in it; a cross cell by a tuple."""
    placed = find_table_term(plan, term, "an override")
    cells = placed.cells(placed.positions(list(relativities))).tolist()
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
    overridden = placed.unmarked(cells).with_coefficients(effects)
    return revise_term(placed, overridden, "override", f"Overrode {placed.name}: {listed(remarks)}.")


def cap(plan: PlanOrPath, term: str, *, low: float | None = None, high: float | None = None) -> Plan:
    """Holds a table's relativities between `low` and `high`."""
    placed = find_table_term(plan, term, "a cap")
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
    return revise_term(placed, placed.with_coefficients(effects), "cap", description)


def rebase(plan: PlanOrPath, term: str, base: Any = None, *, data: Data = None, exposure: str | None = None) -> Plan:
    """Makes the relativity at `base` 1, and moves the difference into the intercept so that no price changes.

    With `data` in place of `base`, the base is the level or bin with the most exposure.
    """
    placed = find_term(plan, term)
    plan, model, axes = placed.analysis.plan, placed.model, placed.term.axes
    if (base is None) == (data is None):
        raise ExportError("give either the base level, or the data in which to find the largest")
    if any(axis.hinges or _has_zero_tail(axis) for axis in axes):
        raise ExportError(f"term {placed.name!r} cannot be rebased: its basis has no constant to move")
    values = _largest_level(placed, data, exposure) if base is None else placed.per_axis(base)
    at_base = design_matrix(placed.term, placed.positions([values])).toarray()[0]
    if np.isnan(at_base).any():
        raise ExportError(f"the base {base!r} is outside the range of term {placed.name!r}")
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


def find_table_term(plan: PlanOrPath, term: str, purpose: str) -> PlacedTerm:
    placed = find_term(plan, term)
    require_log_link(placed.model, purpose)
    if not placed.is_table:
        raise ExportError(f"{purpose} needs levels or bins, and term {placed.name!r} is a curve: band it first")
    return placed


def _effect_of(relativity: float) -> float:
    if not 0 < relativity < math.inf:
        raise ExportError(f"a relativity is a number above 0, not {relativity!r}")
    return math.log(relativity)


def _has_zero_tail(axis: Axis) -> bool:
    return "zero" in (getattr(axis.basis, "below", ""), getattr(axis.basis, "above", ""))


def _constant(axis: Axis) -> Floats:
    """The coefficients that make an axis 1 everywhere."""
    coefficients = np.ones(axis.size)
    if axis.polynomial:
        coefficients[1 : axis.polynomial.size] = 0
    return coefficients


def _largest_level(placed: PlacedTerm, data: Data, exposure: str | None) -> tuple[str, ...]:
    if not placed.is_table:
        raise ExportError(f"term {placed.name!r} is a curve, so give the value to use as its base")
    exposure = exposure or exposure_column(placed.analysis.plan, placed.model)
    reader = ValueReader(placed.analysis.plan, axes=placed.term.axes, each=placed.model.each)
    book = reader.book(data, [exposure])
    read = reader.read(book.policies).complete()
    return placed.base_level(read.positions, book.weights(exposure)[read.rows])
