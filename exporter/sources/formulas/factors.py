"""One factor of a formula, as axes and the matrix that gives the library's columns from their basis functions."""

import ast
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy import polynomial as series
from scipy import sparse

from exporter.errors import Inexact
from exporter.expressions import Expression, tidy
from exporter.recovery.inputs import Inputs, level_type, spell_level
from exporter.recovery.terms import Block, Probe, open_bins
from exporter.sources.formulas.quantiles import fixed_cut
from exporter.sources.formulas.scope import Curve, Scope
from exporter.sources.formulas.translation import Translator
from exporter.sources.level_functions import holds_codes, level_rows, tabulated
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.limits import MAX_DEGREE
from rating_engine.plan.schema import AbsentRule, Axis, BSpline, Levels, Polynomial

_PLAIN_METHODS = ("isin", "is_in", "isna", "isnull", "is_null", "notna", "notnull", "fillna", "fill_null")


def numeric_block(scope: Scope, node: ast.expr | None = None) -> Block:
    node = node or scope.tree
    if isinstance(node, ast.Call):
        if scope.role(node) == "te":
            return _tensor_block(scope, node)
        if curve := scope.curve(node):
            return curve_block(Translator(scope).text(node.args[0]), curve)
        if cut := _cut(scope, node):
            return Block((cut[0],), np.array(cut[1], dtype=float)[:, None])
    expression = _formula_or_table(scope, node)
    if not isinstance(expression, Expression):
        axis, answers = expression.on_axis(scope, lambda answer: answer is not None)
        return Block((axis,), np.array(answers, dtype=float))
    return Block.of_value(tidy(expression), boolean=True) if expression.type == "boolean" else power_block(expression)


def column_block(inputs: Inputs, column: Hashable) -> Block:
    """A column of the data that is a column of the design as it stands."""
    name = inputs.number(column)
    return Block.of_value(name, name.type == "boolean")


def curve_block(of: str, curve: Curve) -> Block:
    axis = Axis(of=of, bspline=curve.basis) if isinstance(curve.basis, BSpline) else Axis(of=of, polynomial=curve.basis)
    probe = Probe(axis, curve.span)
    return Block.recover(probe, curve.columns(probe.points))


def categorical_block(scope: Scope, levels: Sequence[Any], contrasts: Any) -> Block:
    """`contrasts` has a row per level. A level that no training row held is left out, so that it is refused."""
    node, inputs = categorical_subject(scope), scope.inputs
    contrasts = sparse.csr_array(contrasts)
    row_of = {level: row for row, level in enumerate(levels)}
    if (column := scope.column(node)) is not None:
        seen = inputs.seen(column, levels)
        return Block((inputs.levels(column, seen),), contrasts[[row_of[level] for level in seen]])
    if isinstance(node, ast.Call) and (grouping := _cut(scope, node) or _mapped(scope, node)):
        axis, labels = grouping
        if axis.bins:
            axis, labels = _without_empty_ends(axis, labels, set(_cut_labels(scope, node, axis)) or set(levels))
        if unknown := [label for label in labels if label not in row_of]:
            raise Inexact(f"no training row fell in its group {unknown[0]}", "Take that group out of the formula")
        return Block((axis,), contrasts[[row_of[label] for label in labels]])
    expression = _formula_or_table(scope, node)
    if not isinstance(expression, Expression):
        row_of = {**{str(level): row for level, row in row_of.items()}, **row_of}
        # glum holds a level that is a number as text.
        axis, answers = expression.on_axis(scope, lambda answer: answer in row_of or str(answer) in row_of)
        return Block((axis,), contrasts[[row_of.get(answer, row_of.get(str(answer))) for (answer,) in answers]])
    kind = level_type(levels)
    values = tuple(spell_level(level, kind) for level in levels)
    return Block((Axis(of=tidy(expression), levels=Levels(values=values)),), contrasts)


class _Table(NamedTuple):
    """What a function of one column's levels gives for each."""

    column: str
    levels: pd.Series
    answers: Any

    def on_axis(self, scope: Scope, is_known: Callable[[Any], bool]) -> tuple[Axis, Any]:
        """A level whose answer the library has no coefficient for is left out, so that it is refused."""
        kept = np.array([all(map(is_known, own)) for own in self.answers])
        missing: AbsentRule = "coefficient" if self.levels[kept].isna().any() else "error"
        return scope.inputs.levels(self.column, self.levels[kept].dropna().tolist(), missing=missing), self.answers[
            kept
        ]


def _formula_or_table(scope: Scope, node: ast.expr) -> Expression | _Table:
    """Whatever reads only one column of text is a table of its levels, unless it is a plain test or fills its gaps."""
    if len(columns := scope.columns(node)) != 1:
        return Translator(scope).translate(node)
    (column,) = columns
    inner = node.args[0] if isinstance(node, ast.Call) and node.args and scope.role(node) == "I" else node
    if scope.inputs.is_numeric(column):
        try:
            return Translator(scope).translate(node)
        except Inexact:
            if holds_codes(scope.inputs.data[column]):
                with suppress(Inexact):
                    return _table(scope, inner, column)
            raise
    if scope.column(inner) is not None:
        return scope.inputs.number(column)
    if (subject := _tested(inner)) and scope.column(subject):
        with suppress(Inexact):
            return Translator(scope).translate(node)
    return _table(scope, inner, column)


def _tested(node: ast.expr) -> ast.expr | None:
    match node:
        case ast.Call(ast.Attribute(owner, method)) if method in _PLAIN_METHODS:
            return owner
    return node.left if isinstance(node, ast.Compare) else None


def _table(scope: Scope, node: ast.expr, column: str) -> _Table:
    rows = scope.rows if scope.rows is not None and column in scope.rows else scope.inputs.data
    levels = level_rows(rows[column])
    return _Table(column, levels, tabulated(lambda own: scope.on_rows(node, own.to_frame()), levels))


def categorical_subject(scope: Scope) -> ast.expr:
    """What a categorical factor takes its levels from, inside any `C()` or `I()`."""
    node = scope.tree
    while isinstance(node, ast.Call) and node.args and scope.column(node) is None and scope.role(node) in ("C", "I"):
        node = node.args[0]
    return node


def _tensor_block(scope: Scope, call: ast.Call) -> Block:
    margins = [numeric_block(scope, argument) for argument in call.args]
    # The transform is linear in each margin, so it can be given basis functions in place of rows of data.
    rows = np.indices([len(margin.matrix) for margin in margins]).reshape(len(margins), -1)
    matrix = scope.function(call)(*(margin.matrix[row] for margin, row in zip(margins, rows, strict=True)))
    return Block(tuple(axis for margin in margins for axis in margin.axes), matrix)


def _cut(scope: Scope, call: ast.Call) -> tuple[Axis, list[Any]] | None:
    """The bins of `pd.cut`, `pd.qcut` or `np.digitize`, and the library's own label for each."""
    function = scope.function(call)
    if not any(function is known for known in (pd.cut, pd.qcut, np.digitize)):
        return None
    function, args, keywords = _with_fixed_edges(scope, call)
    given = inspect.signature(function).bind(None, *args, **keywords)
    given.apply_defaults()
    right, edges = bool(given.arguments["right"]), given.arguments["bins"]
    if isinstance(edges, pd.IntervalIndex):
        raise Inexact("its bins are intervals, which may leave gaps", "List the edges")
    edges = np.unique(np.asarray([*edges, *([-np.inf, np.inf] if function is np.digitize else [])], dtype=float))
    exclude_lowest = right and not given.arguments.get("include_lowest")
    bins = open_bins(edges, "right" if right else "left", exclude_lowest=exclude_lowest, exclude_highest=not right)
    axis = Axis(of=Translator(scope).text(call.args[0]), bins=bins)
    return axis, list(function(Probe(axis).points, *args, **keywords))


def _with_fixed_edges(scope: Scope, call: ast.Call) -> tuple[Any, list[Any], dict[str, Any]]:
    """A function and its arguments that band any rows as the call banded those of the fit."""
    function, (args, keywords) = scope.function(call), scope.arguments(call)
    if function is not pd.qcut and np.ndim(args[0] if args else keywords["bins"]):
        return function, args, keywords
    if scope.rows is None:
        raise Inexact(
            "its edges came from the training rows, which the model does not keep", "List them in np.digitize"
        )
    return pd.cut, [], fixed_cut(function, scope.on_rows(call.args[0], scope.rows), *args, **keywords)


def _cut_labels(scope: Scope, call: ast.Call, axis: Axis) -> list[Any]:
    """The labels that training rows took, or none if those rows are not known."""
    if (values := scope.inputs.in_training(axis.of)) is None:
        return []
    function, args, keywords = _with_fixed_edges(scope, call)
    return list(pd.unique(function(values[~np.isnan(values)], *args, **keywords)))


def _without_empty_ends(axis: Axis, labels: list[Any], held: set[Any]) -> tuple[Axis, list[Any]]:
    """The library would price a bin that no training row fell in as if it were the base level."""
    bins, filled = axis.bins, [label in held for label in labels]
    assert bins
    start, stop = filled.index(True), len(filled) - filled[::-1].index(True)
    if not all(filled[start:stop]):
        raise Inexact(f"no training row fell in its bin {labels[filled.index(False, start)]}", "Merge it with the next")
    if start:
        bins = bins.replace(below="error", exclude_lowest=bins.closed == "right")
    if stop < len(labels):
        bins = bins.replace(above="error", exclude_highest=bins.closed == "left")
    return axis.replace(bins=bins.replace(edges=bins.edges[start : stop + 1])), labels[start:stop]


def _mapped(scope: Scope, call: ast.Call) -> tuple[Axis, list[Any]] | None:
    """The levels of `column.map({...})`, `.replace({...})` or `.astype(str)`, and what the library makes of each."""
    match call:
        case ast.Call(ast.Attribute(owner, "map" | "replace" | "astype" as method), [argument], []):
            if (column := scope.column(owner)) is None:
                return None
            given = scope.value(argument)
            if method == "map" and isinstance(given, Mapping):
                levels = scope.inputs.seen(column, list(given))
                return scope.inputs.levels(column, levels), [given[level] for level in levels]
            if method == "replace" and isinstance(given, Mapping):
                levels = scope.inputs.distinct(column).tolist()
                return scope.inputs.levels(column, levels), [given.get(level, level) for level in levels]
            if method == "astype" and given in (str, "str", "category", object):
                held = scope.inputs.distinct(column)
                return scope.inputs.levels(column, held.tolist()), held.astype(given).tolist()
    return None


class Powers(NamedTuple):
    """A polynomial in `of - center`. A constant has no `of`."""

    of: str
    center: float
    polynomial: series.Polynomial

    def about(self, center: float) -> series.Polynomial:
        shifted = self.polynomial(series.Polynomial([center - self.center, 1]))
        assert isinstance(shifted, series.Polynomial)
        return shifted


def power_block(formula: str) -> Block:
    """Sees `(age - 40) ** 2 / 100` as a polynomial in `age`, so that a variable's powers make one curve."""
    of, center, polynomial = _as_powers(parse(tidy(formula)))
    axis = Axis(of=of, polynomial=Polynomial(degree=polynomial.degree(), center=center))
    return Block((axis,), polynomial.coef[:, None])


def _as_powers(node: ast.expr) -> Powers:
    match node:
        case ast.Constant(int(number) | float(number)):
            return Powers("", 0.0, series.Polynomial([number]))
        case ast.UnaryOp(ast.USub(), operand):
            inner = _as_powers(operand)
            return inner._replace(polynomial=-inner.polynomial)
        case ast.BinOp(left, operator, right):
            joined = _combined(_as_powers(left), operator, _as_powers(right))
            if joined and joined.polynomial.degree() <= MAX_DEGREE:
                return _centred(joined)
    return Powers(ast.unparse(node), 0.0, series.Polynomial([0, 1]))


def _combined(left: Powers, operator: ast.operator, right: Powers) -> Powers | None:
    if left.of and right.of and left.of != right.of:
        return None
    leader = max(left, right, key=lambda side: side.polynomial.degree())
    first, second = left.about(leader.center), right.about(leader.center)
    constant = float(second.coef[0])
    match operator:
        case ast.Add():
            return leader._replace(polynomial=first + second)
        case ast.Sub():
            return leader._replace(polynomial=first - second)
        case ast.Mult():
            return leader._replace(polynomial=first * second)
        case ast.Div() if not right.of and constant:
            return leader._replace(polynomial=first / constant)
        case ast.Pow() if not right.of and constant in range(1, MAX_DEGREE + 1):
            return leader._replace(polynomial=first ** int(constant))
    return None


def _centred(powers: Powers) -> Powers:
    """A line is kept about its root, so that raising it to a power cancels no digits."""
    if powers.polynomial.degree() != 1:
        return powers
    height, slope = powers.polynomial.coef.astype(float).tolist()
    return Powers(powers.of, powers.center - height / slope, series.Polynomial([0, slope]))
