"""A model's contributions to its linear predictor."""

import ast
import math
from collections.abc import Callable
from datetime import date
from itertools import product
from typing import Any

from rating_engine.parity.reference.arithmetic import exact
from rating_engine.parity.reference.bases import AxisBasis, Row
from rating_engine.parity.reference.feature_terms import FeatureTermReader
from rating_engine.parity.reference.links import inverse_link
from rating_engine.parity.reference.outline import Outline
from rating_engine.parity.reference.scope import Scope, every
from rating_engine.plan.schema import Axis, Check, Levels, Model, Term


class _AxisReader:
    def __init__(self, axis: Axis, each: str, outline: Outline, kind: str) -> None:
        self.size, self.of, self.basis = axis.size, outline.parse(axis.of), AxisBasis(axis, kind)
        self.may_be_missing = list(outline.named_routes(self.of, each)) if axis.missing == "coefficient" else []

    def row(self, scope: Scope) -> Row:
        if missing := scope.absent(self.may_be_missing):
            for name in missing:
                scope.note_input("default", f"took the coefficient for a missing value in {scope.owner}", name)
            return Row({self.size - 1: 1.0})
        row = self.basis.row(scope.value(self.of))
        if row.refusal:
            raise scope.refuse(row.refusal, f"{ast.unparse(self.of)} has no coefficient in {scope.owner}", self.of)
        if row.note:
            scope.note(row.note, f"{ast.unparse(self.of)} took the {row.note} of {scope.owner}", self.of)
        return row


class _CheckReader:
    def __init__(self, check: Check, each: str, outline: Outline, kind: str) -> None:
        self.check, self.of = check, outline.parse(check.of)
        self.levels = AxisBasis(Axis(of=check.of, levels=Levels(values=check.values)), kind)
        self.may_be_missing = list(outline.named_routes(self.of, each)) if check.optional else []

    def apply(self, scope: Scope) -> None:
        check = self.check
        if scope.absent(self.may_be_missing):
            return
        value, failure = scope.value(self.of), f"{check.of} is not allowed for {check.name}"
        refusals = (
            [scope.refuse("unseen_level", failure, self.of)] if check.values and self.levels.row(value).refusal else []
        )
        if check.ends:
            x = exact((value - date(1970, 1, 1)).days if isinstance(value, date) else value)
            if (check.min is not None and x < exact(check.min)) or (check.max is not None and x > exact(check.max)):
                refusals.append(scope.refuse("out_of_range", failure, self.of))
        every(_raise, refusals)


def _raise(error: Exception) -> None:
    raise error


class ModelReader:
    def __init__(self, model: Model, outline: Outline, type_of: Callable[[str, str], str]) -> None:
        self.model = model
        self._offset = outline.parse(model.offset or "0")
        self._terms = [
            (term, [_AxisReader(axis, model.each, outline, type_of(axis.of, model.each)) for axis in term.axes])
            for term in model.terms
        ]
        self._feature_terms = [
            FeatureTermReader(term, model.each, outline, type_of) for term in model.feature_terms.values()
        ]
        self._checks = [_CheckReader(one, model.each, outline, type_of(one.of, model.each)) for one in model.checks]

    def contributions(self, scope: Scope) -> list[float]:
        """The intercept, the offset, then each term."""

        def contribution(part: tuple[Term, list[_AxisReader]] | FeatureTermReader | _CheckReader | None) -> float:
            if isinstance(part, FeatureTermReader):
                return part.effect(scope)
            if isinstance(part, _CheckReader):
                part.apply(scope)
                return 0.0
            return _effect(*part, scope) if part else float(scope.value(self._offset))

        terms: list[Any] = [*self._terms, *self._feature_terms]
        return [self.model.intercept, *every(contribution, [None, *terms, *self._checks])[: 1 + len(terms)]]

    def response(self, scope: Scope, contributions: list[float]) -> float:
        eta = _total(contributions)
        if math.isfinite(eta) and math.isfinite(value := float(inverse_link(self.model, eta))):
            return value
        raise scope.refuse("undefined", f"{self.model.name} has no finite value")


def _effect(term: Term, axes: list[_AxisReader], scope: Scope) -> float:
    try:
        rows = every(lambda axis: axis.row(scope), axes)
    except OverflowError:
        rows = [Row({0: math.nan})] * len(axes)
    parts, met = [], set()
    for corner in product(*(row.weights.items() for row in rows)):
        position = 0
        for axis, (index, _) in zip(axes, corner, strict=True):
            position = position * axis.size + index
        parts.append(term.coefficients[position] * math.prod(weight for _, weight in corner))
        if not any(index in row.idle for row, (index, _) in zip(rows, corner, strict=True)):
            met.add(position)
    read = ast.Tuple([axis.of for axis in axes])
    if not math.isfinite(effect := _total(parts)):
        raise scope.refuse("undefined", f"term {term.name} has no finite value", read)
    if not met.isdisjoint(term.blanks):
        raise scope.refuse("unseen_level", f"term {term.name} has no estimate here", read)
    if not met.isdisjoint((*term.without_data, *term.without_claims)):
        scope.note("fallback", f"term {term.name} had no data or no claims here", read)
    return effect


def _total(parts: list[float]) -> float:
    try:
        return math.fsum(parts)
    except (OverflowError, ValueError):
        return math.nan
