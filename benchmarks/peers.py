"""A plan's first model, written for each peer in the fastest form found. None of them checks its input."""

import os
from collections.abc import Callable, Mapping
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import polars as pl
from scipy.interpolate import BSpline, PPoly

from rating_engine.plan.schema import Axis, Plan, Term

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
FEW = 6  # levels up to this many are quicker as conditions than as a join


def pieces(axis: Axis, coefficients: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Inner edges, origins, and each piece's coefficients from the highest power, by SciPy."""
    coefficients = np.asarray(coefficients, float)
    if axis.bins:
        return np.array(axis.bins.edges[1:-1]), np.zeros(len(coefficients)), coefficients[:, None]
    if axis.polynomial:
        return np.empty(0), np.array([axis.polynomial.center]), coefficients[None, ::-1]
    assert axis.bspline
    curve, (low, high) = BSpline(axis.bspline.knots, coefficients, axis.bspline.degree), axis.bspline.domain
    spans = PPoly.from_spline(curve)
    wide = np.flatnonzero(np.diff(spans.x))
    tails = [[*[0.0] * (axis.bspline.degree - 1), curve(end, 1), curve(end)] for end in (low, high)]
    starts = np.append(spans.x[wide], high)
    return starts, np.append(low, starts), np.vstack((tails[0], spans.c.T[wide], tails[1]))


def _branches(x: Any, axis: Axis, coefficients: Any, choose: Callable[..., Any], number: Callable[[float], Any]) -> Any:
    """A balanced tree of conditions, with Horner's rule at its leaves."""
    edges, origins, rows = pieces(axis, coefficients)

    def tree(first: int, stop: int) -> Any:
        if stop - first > 1:
            middle = (first + stop) // 2
            return choose(x, number(edges[middle - 1]), tree(first, middle), tree(middle, stop))
        highest, *rest = np.trim_zeros(rows[first], "f").tolist() or [0.0]
        return reduce(lambda value, c: value * (x - number(origins[first])) + number(c), rest, number(highest))

    return tree(0, len(rows))


class Sql(str):
    def __add__(self, other: str) -> "Sql":
        return Sql(f"({self} + {other})")

    def __sub__(self, other: str) -> "Sql":
        return Sql(f"({self} - {other})")

    def __mul__(self, other: Any) -> "Sql":
        return Sql(f"({self} * {other})")


def _sql_number(value: float) -> Sql:
    return Sql(f"{float(value):.17e}")


def _sql_choice(x: str, edge: str, below: str, above: str) -> Sql:
    return Sql(f"CASE WHEN {x} < {edge} THEN {below} ELSE {above} END")


def duckdb_query(connection: Any, plan: Plan, source: str, keep: str = "") -> str:
    """Makes the level tables, and gives the query over `source`. Joins do not keep the order of rows."""
    model, joins = plan.models[0], []
    parts = [_sql_number(model.intercept)]
    for number, term in enumerate(model.terms):
        axis, x = term.axes[0], Sql(f'book."{term.axes[0].of}"')
        if not axis.levels:
            parts.append(_branches(x, axis, term.coefficients, _sql_choice, _sql_number))
        elif len(axis.levels.values) <= FEW:
            cases = (
                f"WHEN '{v}' THEN {_sql_number(c)}" for v, c in zip(axis.levels.values, term.coefficients, strict=True)
            )
            parts.append(Sql(f"CASE {x} {' '.join(cases)} END"))
        else:
            connection.register("given", pl.DataFrame({"level": axis.levels.values, "effect": term.coefficients}))
            connection.execute(f"CREATE OR REPLACE TABLE t{number} AS FROM given")
            joins.append(f"LEFT JOIN t{number} ON t{number}.level = {x}")
            parts.append(Sql(f"t{number}.effect"))
    kept = f'book."{keep}", ' if keep else ""
    return f"SELECT {kept}exp({' + '.join(parts)}) AS {model.name} FROM {source} AS book {' '.join(joins)}"


def polars_expression(plan: Plan) -> pl.Expr:
    def effect(term: Term) -> pl.Expr:
        axis, x = term.axes[0], pl.col(term.axes[0].of)
        if axis.levels:
            return pl.lit(pl.Series(term.coefficients)).gather(x.cast(pl.Enum(axis.levels.values)).to_physical())
        edges, origins, rows = pieces(axis, term.coefficients)
        if not len(edges):
            return _branches(x, axis, term.coefficients, None, pl.lit)
        if len(edges) > 24:
            piece = pl.lit(pl.Series(edges)).search_sorted(x, "right")
        else:
            piece = reduce(add, ((x >= edge).cast(pl.UInt8) for edge in edges))
        origin, highest, *rest = (pl.lit(pl.Series(column)).gather(piece) for column in (origins, *rows.T))
        return reduce(lambda value, c: value * (x - origin) + c, rest, highest)

    return (reduce(add, map(effect, plan.models[0].terms)) + plan.models[0].intercept).exp()


def numpy_scorer(plan: Plan) -> Callable[[Mapping[str, np.ndarray]], np.ndarray]:
    """Takes an array per input, with text as objects."""
    import pandas as pd
    from scipy.interpolate import NdBSpline

    def effect(term: Term) -> Callable[[Mapping[str, np.ndarray]], np.ndarray]:
        axis, coefficients = term.axes[0], np.array(term.coefficients)
        if len(term.axes) > 1:
            knots = tuple(np.array(one.bspline.knots) for one in term.axes)
            surface = NdBSpline(knots, coefficients.reshape(term.shape), 3)
            return lambda columns: surface(np.column_stack([columns[one.of] for one in term.axes]))
        if axis.levels:
            index = pd.Index(axis.levels.values, dtype=object)
            return lambda columns: coefficients[index.get_indexer(pd.Index(columns[axis.of], dtype=object, copy=False))]
        edges, origins, rows = pieces(axis, coefficients)
        if axis.bins:
            return lambda columns: coefficients[np.searchsorted(edges, columns[axis.of], "right")]
        if axis.polynomial:
            return lambda columns: np.polyval(rows[0], columns[axis.of] - origins[0])
        rows[0, -1] -= rows[0, -2]  # PPoly measures from the start of each piece, here one below the domain
        curve = PPoly(rows.T, np.concatenate(([edges[0] - 1], edges, [edges[-1] + 1])))
        return lambda columns: curve(columns[axis.of])

    effects = [effect(term) for term in plan.models[0].terms]
    return lambda columns: np.exp(sum((one(columns) for one in effects), plan.models[0].intercept))


def onnx_model(plan: Plan) -> Any:
    """One input per column, each of shape [rows]."""
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants = [], []

    def constant(values: Any) -> str:
        constants.append(numpy_helper.from_array(np.asarray(values), f"c{len(constants)}"))
        return constants[-1].name

    def node(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, list(inputs), [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    effects, last = [], constant([1])
    for term in plan.models[0].terms:
        axis = term.axes[0]
        if axis.levels:
            values, absent = (numpy_helper.from_array(np.array(one, float)) for one in (term.coefficients, [np.nan]))
            lookup = {"keys_strings": axis.levels.values, "values_tensor": values, "default_tensor": absent}
            effects.append(node("LabelEncoder", axis.of, domain="ai.onnx.ml", **lookup))
            continue
        edges, origins, rows = pieces(axis, term.coefficients)
        columns = [constant(column) for column in (origins, *rows.T)]
        if len(edges):
            passed = node("Less", constant(np.nextafter(edges, -np.inf)), node("Unsqueeze", axis.of, last))
            piece = node("ReduceSum", node("Cast", passed, to=TensorProto.INT32), last, keepdims=0)
            columns = [node("Gather", column, piece) for column in columns[bool(axis.bins) :]]
        if axis.bins:
            effects.append(columns[0])
            continue
        t = node("Sub", axis.of, columns[0])
        effects.append(reduce(lambda value, c: node("Add", node("Mul", value, t), c), columns[1:]))
    result = node("Exp", node("Sum", *effects, constant([plan.models[0].intercept])))
    kinds = {"text": TensorProto.STRING, "number": TensorProto.DOUBLE}
    inputs = [helper.make_tensor_value_info(one.name, kinds[one.type], [None]) for one in plan.inputs]
    graph = helper.make_graph(
        nodes, "model", inputs, [helper.make_tensor_value_info(result, TensorProto.DOUBLE, [None])], constants
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 4)], ir_version=10
    )


def onnx_session(plan: Plan, threads: int = 0) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads would slow the next peer
    return onnxruntime.InferenceSession(onnx_model(plan).SerializeToString(), options, ["CPUExecutionProvider"])
