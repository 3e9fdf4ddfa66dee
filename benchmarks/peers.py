"""A plan's first model, written for each peer in the fastest form found. None of them checks its input."""

import os
from collections.abc import Callable, Mapping
from functools import reduce
from operator import add, itemgetter
from typing import Any

import numpy as np
import polars as pl
from onnx import TensorProto, helper, numpy_helper
from scipy.interpolate import BSpline, PPoly

from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Term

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


class OnnxGraph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        self.nodes.append(helper.make_node(op, names, [f"n{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def lookup(self, source: str, keys: Any, effects: Any) -> str:
        values, absent = (numpy_helper.from_array(np.array(one, float)) for one in (effects, [np.nan]))
        table = {"keys_strings": keys, "values_tensor": values, "default_tensor": absent}
        return self.node("LabelEncoder", source, domain="ai.onnx.ml", **table)

    def piece(self, x: str, edges: np.ndarray) -> str:
        passed = self.node("Less", np.nextafter(edges, -np.inf), x)
        return self.node("ReduceSum", self.node("Cast", passed, to=TensorProto.INT32), [1], keepdims=0)

    def model(self, inputs: dict[str, tuple[str, list[int | None]]], result: str) -> Any:
        kinds = {"text": TensorProto.STRING, "number": TensorProto.DOUBLE}
        given = [helper.make_tensor_value_info(name, kinds[kind], shape) for name, (kind, shape) in inputs.items()]
        outputs = [helper.make_tensor_value_info(result, TensorProto.DOUBLE, None)]
        graph = helper.make_graph(self.nodes, "model", given, outputs, self.constants)
        sets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 4)]
        return helper.make_model(graph, opset_imports=sets, ir_version=10)


def onnx_model(plan: Plan) -> Any:
    """One input per column, each of shape [rows]."""
    graph, effects = OnnxGraph(), []
    for term in plan.models[0].terms:
        axis = term.axes[0]
        if axis.levels:
            effects.append(graph.lookup(axis.of, axis.levels.values, term.coefficients))
            continue
        edges, origins, rows = pieces(axis, term.coefficients)
        columns = list(rows.T) if axis.bins else [origins, *rows.T]
        if len(edges):
            piece = graph.piece(graph.node("Unsqueeze", axis.of, [1]), edges)
            columns = [graph.node("Gather", column, piece) for column in columns]
        effect = columns[0]
        if not axis.bins:
            t, effect = graph.node("Sub", axis.of, columns[0]), columns[1]
            for coefficient in columns[2:]:
                effect = graph.node("Add", graph.node("Mul", effect, t), coefficient)
        effects.append(effect)
    result = graph.node("Exp", graph.node("Sum", *effects, [plan.models[0].intercept]))
    return graph.model({one.name: (one.type, [None]) for one in plan.inputs}, result)


def _session(model: Any, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # idle threads would slow the next peer
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def onnx_session(plan: Plan, threads: int = 0) -> Any:
    return _session(onnx_model(plan), threads)


def stacked_onnx_quoter(plan: Plan) -> Callable[[dict[str, Any]], float]:
    """For one policy each node costs more than its arithmetic, so this graph does all the numeric terms at once."""
    graph, model = OnnxGraph(), plan.models[0]
    texts = [term for term in model.terms if term.axes[0].levels]
    numeric = [term for term in model.terms if not term.axes[0].levels]
    cut = [pieces(term.axes[0], term.coefficients) for term in numeric]
    widest = max(len(origins) for _, origins, _ in cut)
    edges, table = np.full((len(cut), widest), np.nan), np.zeros((5, len(cut), widest))
    for index, (inner, origins, rows) in enumerate(cut):
        edges[index, : len(inner)], table[0, index, : len(origins)] = inner, origins
        table[5 - rows.shape[1] :, index, : len(origins)] = rows.T
    piece = graph.node("Add", graph.piece("numbers", edges), np.arange(len(cut), dtype=np.int32) * widest)
    origin, curves, *rest = (graph.node("Gather", column.reshape(-1, 1), piece) for column in table)
    t = graph.node("Sub", "numbers", origin)
    for coefficient in rest:
        curves = graph.node("Add", graph.node("Mul", curves, t), coefficient)
    effects = [graph.lookup(term.axes[0].of, term.axes[0].levels.values, term.coefficients) for term in texts]
    result = graph.node(
        "Exp", graph.node("Sum", graph.node("ReduceSum", curves, keepdims=0), *effects, [model.intercept])
    )
    text_names, number_names = ([term.axes[0].of for term in terms] for terms in (texts, numeric))
    inputs = {"numbers": ("number", [len(cut), 1]), **dict.fromkeys(text_names, ("text", [1]))}
    session, numbers_of = _session(graph.model(inputs, result), 1), itemgetter(*number_names)
    feed = {"numbers": np.zeros((len(cut), 1)), **{name: np.empty(1, object) for name in text_names}}
    numbers, outputs = feed["numbers"].ravel(), [result]

    def quote(policy: dict[str, Any]) -> float:
        numbers[:] = numbers_of(policy)
        for name in text_names:
            feed[name][0] = policy[name]
        return session.run(outputs, feed)[0][0]

    return quote
