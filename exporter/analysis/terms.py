"""A plan's terms: finding one, and the names, cells and effects of its levels."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exporter.analysis.bases import Codes, Floats, Positions, bin_indices, design_matrix, is_curve, variable_of
from exporter.analysis.plans import PlanOrPath, as_plan, listed, rounding_advice
from exporter.errors import ExportError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.schema import Bins, Forest, Model, Network, Term
from rating_engine.plan.summary import describe_feature_term
from rating_engine.plan.values import READERS, Interval, read_ordinal, spell

UNSEEN, MISSING = "(unseen)", "(missing)"
# A term's lists of coefficients that the data could not support, and what review calls each.
MARKS = {"blanks": "not estimated, so refused", "without_data": "no data", "without_claims": "no claims"}
_NO_COEFFICIENTS = "has no coefficients to read or change. The report shows what it does, and a refit changes it"


@dataclass(frozen=True)
class PlacedTerm:
    """A term with its plan and model, and the type of each axis's variable."""

    analysis: Analysis = field(compare=False)
    model: Model
    term: Term
    kinds: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"{self.model.name}.{self.term.name}"

    @property
    def coefficients(self) -> Floats:
        return np.array(self.term.coefficients).reshape(self.term.shape)

    @property
    def effects(self) -> Floats:
        """The coefficients, with NaN for a blank's placeholder."""
        return np.where(self.marked("blanks"), np.nan, self.coefficients)

    def marked(self, mark: str) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.term.coefficients)), getattr(self.term, mark)).reshape(self.term.shape)

    def notes(self) -> NDArray[Any]:
        """Each coefficient's mark in words, or nothing."""
        return np.select([self.marked(mark) for mark in MARKS], list(MARKS.values()), "")

    def cell_names(self, cells: Sequence[int]) -> list[str]:
        """Coefficients by their flat indices: a table's levels, or else their numbers from 1."""
        if not self.is_table:
            return [f"coefficient {cell + 1}" for cell in cells]
        places = np.unravel_index(np.array(cells, np.intp), self.term.shape)
        labels = [np.array(self.labels(index), object)[at] for index, at in enumerate(places)]
        return [" × ".join(parts) for parts in zip(*labels, strict=True)]

    def unmarked(self, cells: Iterable[int]) -> "PlacedTerm":
        cleared = set(cells)
        marks = {mark: [cell for cell in getattr(self.term, mark) if cell not in cleared] for mark in MARKS}
        return replace(self, term=self.term.replace(**marks))

    @property
    def variables(self) -> list[str]:
        return [variable_of(axis).name for axis in self.term.axes]

    @property
    def is_table(self) -> bool:
        return not any(map(is_curve, self.term.axes))

    def labels(self, index: int = 0) -> list[str]:
        """A label for each coefficient along an axis of levels or bins."""
        axis = self.term.axes[index]
        if axis.levels:
            labels = [*axis.levels.values, *[UNSEEN] * (axis.levels.unseen == "coefficient")]
        else:
            assert axis.bins
            labels = [interval.spell(self.kinds[index]) for interval in intervals(axis.bins)]
        return labels + [MISSING] * (axis.missing == "coefficient")

    def per_axis(self, level: Any) -> tuple[Any, ...]:
        """A value for each axis, from a tuple or from text such as `North × Diesel`."""
        if isinstance(level, str) and len(self.term.axes) > 1:
            level = re.split(" [×x] ", level)
        values = tuple(level) if isinstance(level, tuple | list) else (level,)
        if len(values) != len(self.term.axes):
            axes = listed(self.variables)
            raise ExportError(f"{level!r} does not give one value for each of {axes} in term {self.name!r}")
        return values

    def positions(self, levels: Sequence[Any]) -> Positions:
        """Where some levels lie. Each gives, for every axis, a level, a bin's label, or a value in a bin or curve."""
        rows = [self.per_axis(level) for level in levels]
        return {axis: self._positions(i, [row[i] for row in rows]) for i, axis in enumerate(self.term.axes)}

    def _positions(self, index: int, values: Sequence[Any]) -> Floats:
        axis, kind = self.term.axes[index], self.kinds[index]
        known = {} if is_curve(axis) else {label: cell for cell, label in enumerate(self.labels(index))}

        def find(value: Any) -> float:
            with suppress(KeyError, ValueError):
                if isinstance(value, str) and value in known:
                    return known[value]
                if axis.levels:
                    return known[spell(READERS[kind](value))]
                if is_curve(axis):
                    return read_ordinal(value, "number")
                if (cell := bin_indices(axis, np.array([read_ordinal(value, kind)])).item()) >= 0:
                    return float(cell)
            what = "level" if axis.levels else "bin for" if axis.bins else "place on its curve for"
            raise ExportError(f"term {self.name!r} has no {what} {value!r}")

        return np.array([find(value) for value in values], float)

    def cells(self, positions: Positions) -> Codes:
        """The flat index of each row's coefficient in a table."""
        return flat_cells([positions[axis].astype(np.intp) for axis in self.term.axes], self.term.shape)

    def effects_at(self, positions: Positions) -> Floats:
        """Each row's effect; NaN where it meets a blank."""
        return np.asarray(design_matrix(self.term, positions) @ self.effects.ravel())

    def base_level(self, positions: Positions, exposure: Floats) -> tuple[str, ...]:
        """The labels of a table's cell with the most exposure."""
        largest = np.unravel_index((design_matrix(self.term, positions).T @ exposure).argmax(), self.term.shape)
        return tuple(self.labels(index)[cell] for index, cell in enumerate(largest))

    def with_coefficients(self, coefficients: Floats, **changes: Any) -> Term:
        """The term with new coefficients, less the standard errors that described the old ones."""
        values = coefficients.ravel().tolist()
        return self.term.replace(**{"coefficients": values, "standard_errors": (), "covariance": (), **changes})


def flat_cells(cells: list[Codes], shape: tuple[int, ...]) -> Codes:
    """Row-major indices; -1 where any axis's is."""
    return np.where(np.min(cells, axis=0) < 0, -1, np.ravel_multi_index(tuple(cells), shape, mode="clip"))


def intervals(bins: Bins) -> list[Interval]:
    """The values that each bin takes, counting an end that is extended."""
    left = bins.closed == "left"
    spans = [Interval(low, high, left, not left) for low, high in pairwise(bins.edges)]
    spans[0] = spans[0]._replace(low_closed=not bins.exclude_lowest)
    spans[-1] = spans[-1]._replace(high_closed=not bins.exclude_highest)
    if bins.below in ("open", "constant"):
        spans[0] = spans[0]._replace(low=-np.inf, low_closed=False)
    if bins.above in ("open", "constant"):
        spans[-1] = spans[-1]._replace(high=np.inf, high_closed=False)
    return spans


def require_coefficients(model: Model, purpose: str, advice: str) -> None:
    for term in model.feature_terms.values():
        what = f"{model.name}.{term.name} is {describe_feature_term(term)}"
        raise ExportError(f"{purpose} needs terms with coefficients, and {what}: {advice}")


def placed_terms(analysis: Analysis, model: Model) -> list[PlacedTerm]:
    """The terms that have coefficients. The caller must see to the model's `feature_terms`, or refuse them."""

    def kinds(term: Term) -> tuple[str, ...]:
        return tuple(analysis.type_of(variable_of(axis).name, model.each) for axis in term.axes)

    return [PlacedTerm(analysis, model, term, kinds(term)) for term in model.terms]


def find_term(plan: PlanOrPath, name: str) -> PlacedTerm:
    """Finds `age` or, where several models have such a term, `frequency.age`."""
    analysis = check_plan(as_plan(plan))
    terms = [placed for model in analysis.plan.models for placed in placed_terms(analysis, model)]
    found = [placed for placed in terms if placed.name == name] or [p for p in terms if p.term.name == name]
    for model in analysis.plan.models:
        for other in model.feature_terms.values():
            if name == f"{model.name}.{other.name}" or (name == other.name and not found):
                raise ExportError(f"term {name!r} is {describe_feature_term(other)}, and {_NO_COEFFICIENTS}")
            if not found and name.removeprefix(f"{model.name}.") in _columns_read(analysis, model, other):
                raise ExportError(
                    f"{name!r} is not a term: it is read by {model.name}.{other.name} "
                    f"({describe_feature_term(other)}), which {_NO_COEFFICIENTS}"
                )
    if len(found) > 1:
        raise ExportError(f"several models have a term {name!r}: name one of {listed([p.name for p in found])}")
    if not found:
        known = listed([p.name for p in terms])
        raise ExportError(f"the plan has no term {name!r}; its terms are {known}{rounding_advice(analysis.plan)}")
    return found[0]


def _columns_read(analysis: Analysis, model: Model, term: Forest | Network) -> set[str]:
    paths = {path for feature in term.features for path in analysis.inputs_of(feature.of, model.each)}
    return {name for path in paths for name in (path, analysis.space.inputs[path].input.label)}


def require_log_link(model: Model, purpose: str) -> None:
    if model.link != "log":
        raise ExportError(f"{purpose} needs a log link, and model {model.name!r} has the {model.link} link")


def shown(model: Model, effects: Any) -> Floats:
    """Relativities under a log link; under any other, the effects themselves."""
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(effects) if model.link == "log" else effects, dtype=float)


def scale_name(model: Model) -> str:
    return "relativity" if model.link == "log" else "effect"


def change_text(model: Model, difference: float) -> str:
    """A difference of effects: a percentage under a log link."""
    return f"{float(shown(model, difference)) - 1:+z.2%}" if model.link == "log" else f"{difference:+.4g}"
