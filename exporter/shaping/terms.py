"""Finding a plan's terms, and naming their cells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exporter.errors import ExportError
from exporter.shaping.variables import variable_of
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.plans import SUFFIXES, Plan, read_plan
from rating_engine.plan.schema import Axis, Bins, Model, Term
from rating_engine.plan.values import Interval

PlanOrPath = Plan | str | PathLike[str]
Floats = NDArray[np.floating[Any]]
UNSEEN, MISSING = "(unseen)", "(missing)"
# A term's lists of coefficients that the data could not support, and what review calls each.
MARKS = {"blanks": "not estimated, so refused", "without_data": "no data", "without_claims": "no claims"}


@dataclass(frozen=True)
class PlacedTerm:
    """A term with its model, and the type of each axis's variable."""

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

    def with_coefficients(self, coefficients: Floats, **changes: Any) -> Term:
        """The term with new coefficients, less the standard errors that described the old ones."""
        values = coefficients.ravel().tolist()
        return self.term.replace(**{"coefficients": values, "standard_errors": (), "covariance": (), **changes})


def as_plan(plan: PlanOrPath) -> Plan:
    if not isinstance(plan, Plan | str | PathLike):
        raise ExportError(f"expected a plan or the path of one, not a {type(plan).__name__}")
    return plan if isinstance(plan, Plan) else read_plan(plan)


def plan_if_path(value: Any) -> Any:
    """For an argument that is a plan or something else: text is a path only if it ends as a plan's name does."""
    is_path = isinstance(value, PathLike) or (isinstance(value, str) and value.lower().endswith(SUFFIXES))
    return read_plan(value) if is_path else value


def is_curve(axis: Axis) -> bool:
    return not (axis.levels or axis.bins)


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


def placed_terms(analysis: Analysis, model: Model) -> list[PlacedTerm]:
    return [
        PlacedTerm(model, term, tuple(str(analysis.type_of(variable_of(axis).name, model.each)) for axis in term.axes))
        for term in model.terms
    ]


def find_term(plan: Plan, analysis: Analysis, name: str) -> PlacedTerm:
    """Finds `age` or, where several models have such a term, `frequency.age`."""
    terms = [placed for model in plan.models for placed in placed_terms(analysis, model)]
    found = [placed for placed in terms if placed.name == name] or [p for p in terms if p.term.name == name]
    if len(found) > 1:
        raise ExportError(f"several models have a term {name!r}: name one of {listed([p.name for p in found])}")
    if not found:
        raise ExportError(f"the plan has no term {name!r}; its terms are {listed([p.name for p in terms])}")
    return found[0]


def find_model(plan: Plan, name: str | None) -> Model:
    found = [model for model in plan.models if name in (None, model.name)]
    if len(found) != 1:
        problem = f"the plan has no model {name!r}" if name else "name the model to use"
        raise ExportError(f"{problem}; its models are {listed([model.name for model in plan.models])}")
    return found[0]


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


def listed(names: list[str], limit: int = 12) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return (", ".join(names[:limit]) or "none") + more
