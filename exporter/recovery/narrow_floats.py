"""Models of float32 columns, which a library bands in float32 and the engine reads as their shortest decimals.

The two readings differ in the eighth digit, which puts a value on an edge in different bands. So each edge is moved to
where the library's own `predict` switches, and the plan is then compared with it on the frame as it was given.
"""

import ast
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from exporter.recovery.fitted import Fitted
from exporter.recovery.inputs import Inputs, narrow_type
from exporter.recovery.terms import Floats
from exporter.recovery.verification import Verifier
from rating_engine.parity.tolerance import PARITY
from rating_engine.plan.expressions.syntax import names, parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Input
from rating_engine.plan.values import spell

_NUMBER = re.compile(r"-?[0-9.]+(e[-+][0-9]+)?")  # as `ast.unparse` writes one
_CONTEXTS = 16  # rows on which each edge is tried, since an interaction may not jump there on all of them
_REACH = 100  # rounding moves an edge by at most this many units in the last place of the column's largest value


class Edge(NamedTuple):
    """Where a price may jump as an expression passes a value."""

    of: str
    value: float
    belongs_above: bool  # the value itself
    refuses: bool = False  # on one side


def shortest(values: Any, dtype: Any) -> Floats:
    """The doubles that print as these narrow floats do."""
    distinct, places = np.unique(np.asarray(values, dtype=dtype), return_inverse=True)
    return np.asarray(distinct.astype(str).astype(float)[places])


def as_decimals(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame as the engine reads it."""
    frame = frame.copy(deep=False)
    for column, values in frame.items():
        if dtype := narrow_type(values):
            frame[column] = shortest(values.to_numpy(float, na_value=np.nan), dtype)
    return frame


def narrow_inputs(inputs: Inputs) -> dict[str, Any]:
    """The type of each input that the data holds in fewer than 64 bits."""
    types = {one.name: narrow_type(inputs.data[inputs.column(one.name)]) for one in inputs.build()}
    return {name: dtype for name, dtype in types.items() if dtype}


def with_library_edges(plan: Plan, fitted: Fitted, offset: str) -> tuple[Plan, str]:
    """The plan that bands the narrow columns as the library does, and how it compares on the data."""
    inputs, narrow = fitted.inputs, narrow_inputs(fitted.inputs)
    declarations = [_decimal_input(one, narrow[one.name]) if one.name in narrow else one for one in plan.inputs]
    plan = _with_axes(plan.replace(inputs=declarations), lambda axis: _decimal_levels(axis, narrow))
    verifier = _NarrowVerifier(plan, fitted, offset)
    some = inputs.data.iloc[:: len(inputs.data) // 500 + 1]
    some = some[verifier.agrees(some) & ~np.isnan(verifier.prices(some))]
    contexts = some.iloc[:: len(some) // _CONTEXTS + 1]

    groups: dict[tuple[str, bool], dict[Edge, None]] = {}
    for edge in (edge for term in plan.models[0].terms for axis in term.axes for edge in _edges(axis)):
        if len(read := names(edge.of)) == 1 and read <= narrow.keys() and len(contexts):
            groups.setdefault((edge.of, edge.refuses), {})[edge] = None
    moved: dict[Edge, float] = {}
    tried = []
    for (of, refuses), edges in groups.items():
        # A library that refuses a value raises, and finding the row at fault takes many calls.
        search = _EdgeSearch(verifier, of, contexts.iloc[:1] if refuses else contexts)
        own, rows = search.moved(list(edges))
        moved |= own
        tried += [] if refuses else [(search.column, rows)]

    plan = _with_axes(plan, lambda axis: _with_edges(axis, moved))
    verifier = _NarrowVerifier(plan, fitted, offset)
    report = verifier.check_data()
    for column, rows in tried:
        verifier.check_edges(column, rows)
    return plan, f"{report}, to the precision of its {' and '.join(sorted(set(map(str, narrow.values()))))} columns"


class _NarrowVerifier(Verifier):
    """Gives the library narrow floats and the engine their decimals, and allows for the library's rounding."""

    precision = 1e-5

    def prices(self, frame: pd.DataFrame) -> Floats:
        return self._prices(self._book(frame))

    def agrees(self, frame: pd.DataFrame) -> Any:
        actual, expected = self.prices(frame), self._predict(frame, gaps=True)
        close = np.abs(actual - expected) <= self._tolerances(self._book(frame))
        return close | (np.isnan(actual) & np.isnan(expected))

    def check_edges(self, column: Hashable, frame: pd.DataFrame) -> None:
        actual = self.prices(frame)
        if (frame := frame[~np.isnan(actual)]).size:
            values = as_decimals(frame[[column]])[column]
            self.check_policies(frame, actual[~np.isnan(actual)], lambda row: f"{column} = {spell(values.iloc[row])}")

    def _prices(self, book: pd.DataFrame) -> Floats:
        return np.asarray(self.engine.score(book)[self.model.name], dtype=float)

    def _data(self) -> pd.DataFrame:
        return self.fitted.inputs.data

    def _book(self, frame: pd.DataFrame) -> pd.DataFrame:
        return super()._book(as_decimals(frame))

    def _tolerances(self, book: pd.DataFrame) -> Floats:
        tolerances, prices = super()._tolerances(book) * (self.precision / PARITY), self._prices(book)
        for column, dtype in self._narrow.items():
            values = book[str(column)].to_numpy(float)
            step = 2 * np.abs(np.spacing(values.astype(dtype))).astype(float)
            changes = (self._prices(book.assign(**{str(column): values + side * step})) - prices for side in (-1, 1))
            # A steep curve magnifies the last digit on both sides, and an edge only on one.
            tolerances += np.nan_to_num(np.minimum(*map(np.abs, changes)))
        return tolerances

    @cached_property
    def _narrow(self) -> dict[Hashable, Any]:
        inputs = self.fitted.inputs
        return {inputs.column(name): dtype for name, dtype in narrow_inputs(inputs).items()}

    def _likely_cause(self) -> str:
        found = ", ".join(f"{column!r} is {dtype}" for column, dtype in self._narrow.items())
        return (
            f" Column {found}, in which the library rounds each step of its arithmetic, and no edge in a plan follows "
            "that here; refit on float64, or work out the band as a column of the data."
        )


class _EdgeSearch:
    """Finds edges among the values of one narrow column. A value's rank is its place among all floats of its type."""

    def __init__(self, verifier: _NarrowVerifier, of: str, contexts: pd.DataFrame) -> None:
        self.verifier, self.inputs, self.of, self.contexts = verifier, verifier.fitted.inputs, of, contexts
        self.column = self.inputs.column(*names(of))
        self.dtype: Any = narrow_type(self.inputs.data[self.column])
        held = self.inputs.data[self.column].to_numpy(float, na_value=np.nan)
        self.limit = float(np.finfo(self.dtype).max)
        self.held = held[np.isfinite(held)]

    def moved(self, edges: Sequence[Edge]) -> tuple[dict[Edge, float], pd.DataFrame]:
        """The new value of each edge that must move, and rows on both sides of every edge."""
        edges, ranks = self._in_plan(edges)
        if not edges:
            return {}, self.contexts
        found = ranks.copy()
        for side, first in ((1, ranks), (-1, ranks - 1)):
            if (wrong := np.flatnonzero(~self._agrees(first))).size:
                found[wrong] += side * self._run_of_disagreements(first[wrong], side)
        moved = {}
        for edge, old, new, *sides in zip(edges, ranks, found, self._of(found - 1), self._of(found), strict=True):
            if new != old and (low := float(min(sides))) < (high := float(max(sides))):
                # Halfway is safe from the last bit of a logarithm.
                moved[edge] = (high if edge.belongs_above else low) if edge.of.isidentifier() else low / 2 + high / 2
        return moved, self._rows(np.concatenate([found - 1, found]))

    def _in_plan(self, edges: Sequence[Edge]) -> tuple[list[Edge], Any]:
        """The edges that the expression passes, each with the first rank on its far side."""
        low, high, limit = self.held.min(), self.held.max(), self.limit
        reach = (high - low) + abs(low) + abs(high) + 1
        around = reach * np.logspace(-7, 3, 31)
        grid = np.unique(
            self._ranks(np.clip([*(low - around), *np.linspace(low, high, 99), *(high + around)], -limit, limit))
        )
        grid = grid[~np.isnan(self._of(grid))]
        values, above = (np.array([getattr(edge, field) for edge in edges]) for field in ("value", "belongs_above"))

        def is_above(x: Any, which: Any) -> Any:
            return np.where(above[which], x >= values[which], x > values[which])

        sides = is_above(self._of(grid)[:, None], slice(None))
        changes = sides[1:] != sides[:-1]
        if not (passed := np.flatnonzero(changes.any(axis=0))).size:
            return [], passed
        # An expression such as 1 / x also passes them at a pole, far from the data.
        distances = np.abs(self._values(grid[1:]).astype(float) - np.median(self.held))
        start = np.where(changes, distances[:, None], np.inf).argmin(axis=0)[passed]
        far_side = sides[start + 1, passed]
        ranks = _first(lambda ranks: is_above(self._of(ranks), passed) == far_side, grid[start], grid[start + 1])
        return [edges[index] for index in passed.tolist()], ranks

    def _run_of_disagreements(self, ranks: Any, side: int) -> Any:
        """How many floats in a row the library prices otherwise; 0 if they are too many to be down to rounding."""
        values = self._values(ranks).astype(float)
        reach = _REACH * float(np.finfo(self.dtype).eps) * np.maximum(np.abs(self.held).max(), np.abs(values))
        limits = np.maximum(np.abs(self._ranks(np.clip(values + side * reach, -self.limit, self.limit)) - ranks), 2)
        lengths, going = np.ones(len(ranks), int), np.ones(len(ranks), bool)
        while (active := np.flatnonzero(going & (lengths < 2 * limits))).size:
            going[active] = ~self._agrees(ranks[active] + side * lengths[active])
            lengths[active] *= 1 + going[active]
        ended = ~going
        lengths[ended] = _first(
            lambda run: self._agrees(ranks[ended] + side * run), lengths[ended] // 2, lengths[ended]
        )
        return lengths * ended

    def _agrees(self, ranks: Any) -> Any:
        return self.verifier.agrees(self._rows(ranks)).reshape(len(ranks), -1).all(axis=1)

    def _rows(self, ranks: Any) -> pd.DataFrame:
        rows = self.contexts.iloc[np.tile(np.arange(len(self.contexts)), len(ranks))].reset_index(drop=True)
        values = pd.Series(np.repeat(self._values(ranks), len(self.contexts)))
        rows[self.column] = values if rows[self.column].dtype == "category" else values.astype(rows[self.column].dtype)
        return rows

    def _of(self, ranks: Any) -> Floats:
        decimals = shortest(self._values(ranks), self.dtype)
        if self.of.isidentifier():
            return decimals
        return self.inputs.evaluate(self.of, pd.DataFrame({self.column: decimals}))

    def _ranks(self, values: Any) -> Any:
        sizes = np.abs(values).astype(self.dtype).view(f"i{self.dtype.itemsize}").astype(np.int64)
        return np.where(values < 0, -sizes, sizes)

    def _values(self, ranks: Any) -> Any:
        sizes = np.abs(ranks).astype(f"i{self.dtype.itemsize}").view(self.dtype)
        return np.where(ranks < 0, -sizes, sizes)


def _first(holds: Callable[[Any], Any], low: Any, high: Any) -> Any:
    """The least whole numbers at which conditions hold, given that each fails at `low` and holds at `high`."""
    while (high - low > 1).any():
        middle = (low + high + 1) // 2
        held = holds(middle)
        low, high = np.where(held, low, middle), np.where(held, middle, high)
    return high


def _with_axes(plan: Plan, change: Callable[[Axis], Axis]) -> Plan:
    (model,) = plan.models
    terms = [term.replace(axes=list(map(change, term.axes))) for term in model.terms]
    return plan.replace(models=(model.replace(terms=terms),))


def as_printed(value: float, dtype: Any) -> float:
    """The shortest decimal of a narrow float that is written out in full, as 0.10000000149011612 is 0.1."""
    with np.errstate(over="ignore"):
        return float(shortest([value], dtype)[0]) if float(dtype.type(value)) == value else value


def _decimal_input(declared: Input, dtype: Any) -> Input:
    ends = {end: as_printed(own, dtype) for end in ("fitted_min", "fitted_max") if (own := getattr(declared, end))}
    return declared.replace(values=[spell(as_printed(float(value), dtype)) for value in declared.values], **ends)


def _decimal_levels(axis: Axis, narrow: Mapping[str, Any]) -> Axis:
    if not axis.levels or not (read := names(axis.of) & narrow.keys()):
        return axis
    try:
        values = [spell(as_printed(float(level), narrow[min(read)])) for level in axis.levels.values]
    except ValueError:  # the levels of a condition, or text
        return axis
    return axis.replace(levels=axis.levels.replace(values=values))


def _edges(axis: Axis) -> Iterator[Edge]:
    """Those of the comparisons in its formula, then those of its basis."""
    yield from (edge for edge, _, _ in _comparisons(parse(axis.of)))
    ends: tuple[tuple[float, bool, str], ...]
    if bins := axis.bins:
        yield from (Edge(axis.of, edge, bins.closed == "left") for edge in bins.edges[1:-1])
        ends = (bins.edges[0], not bins.exclude_lowest, bins.below), (bins.edges[-1], bins.exclude_highest, bins.above)
    elif spline := axis.bspline:
        low, high = spline.domain
        yield from (Edge(axis.of, knot, True) for knot in spline.knots if spline.degree == 0 and low < knot < high)
        ends = (low, True, spline.below), (high, False, spline.above)
    else:
        return
    yield from (Edge(axis.of, end, above, tail == "error") for end, above, tail in ends if tail in ("error", "zero"))


def _comparisons(tree: ast.AST) -> Iterator[tuple[Edge, ast.Compare, int]]:
    """Each comparison with a number, and which of its operands that number is."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            operands = [ast.unparse(operand) for operand in (node.left, *node.comparators)]
            for left, operator in enumerate(node.ops):
                for number, other in ((left + 1, left), (left, left + 1)):
                    if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE) and _NUMBER.fullmatch(
                        operands[number]
                    ):
                        above = isinstance(operator, ast.Lt | ast.GtE) == (number > other)
                        yield Edge(operands[other], float(operands[number]), above), node, number


def _with_edges(axis: Axis, moved: Mapping[Edge, float]) -> Axis:
    own = {edge.value: moved[edge] for edge in _edges(axis) if edge in moved and edge.of == axis.of}
    if own and axis.bins:
        axis = axis.replace(bins=axis.bins.replace(edges=[own.get(edge, edge) for edge in axis.bins.edges]))
    elif own and axis.bspline:
        axis = axis.replace(bspline=axis.bspline.replace(knots=[own.get(knot, knot) for knot in axis.bspline.knots]))
    tree = ast.parse(axis.of)
    changes = [(moved[edge], node, number) for edge, node, number in _comparisons(tree) if edge in moved]
    for value, node, number in changes:
        operands = [node.left, *node.comparators]
        operands[number] = ast.Constant(value)
        node.left, *node.comparators = operands
    return axis.replace(of=ast.unparse(tree)) if changes else axis
