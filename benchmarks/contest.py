"""Sets the engine against every peer on one plan and book, having checked that they all agree."""

from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import polars as pl

from benchmarks import peers
from rating_engine.plan.plans import Plan

Runners = dict[str, Callable[[], Any]]
ONNX_EDGES = 64  # its graph compares each value with every edge


def check_equal(name: str, actual: Any, expected: Any) -> None:
    np.testing.assert_allclose(np.asarray(actual, float), np.asarray(expected, float), rtol=1e-11, err_msg=name)


def columns_of(frame: Any) -> dict[str, np.ndarray]:
    return {name: frame[name].to_numpy() for name in frame.columns}


def book_peers(plan: Plan, book: pl.DataFrame, expected: np.ndarray, frame: Any = None) -> Runners:
    """Each peer has the book in its own form beforehand, unless all must start from `frame`."""
    axes = [axis for term in plan.models[0].terms for axis in term.axes]
    held = columns_of(book)
    columns = (lambda: held) if frame is None else (lambda: columns_of(frame))
    scorer = peers.numpy_scorer(plan)
    runners: Runners = {"NumPy + SciPy": lambda: scorer(columns())}
    if len(axes) == len(plan.models[0].terms):  # the others have no tensor splines
        expression = peers.polars_expression(plan)
        runners["Polars"] = lambda: (
            (book if frame is None else pl.DataFrame(frame)).lazy().select(expression).collect().to_series()
        )
        if all(axis.size <= ONNX_EDGES for axis in axes if not axis.levels):
            session = peers.onnx_session(plan, threads=int(len(book) < 10_000))
            runners["onnxruntime"] = lambda: session.run(None, columns())[0]
    for name, runner in runners.items():
        check_equal(name, runner(), expected)
    if "Polars" in runners:
        connection = duckdb.connect()
        connection.register("policies", book if frame is None else frame)
        if frame is None:
            connection.execute("CREATE TABLE stored AS FROM policies")
        query = peers.duckdb_query(connection, plan, "stored" if frame is None else "policies")
        runners["DuckDB"] = lambda: connection.sql(query).to_arrow_table()[0]
        check_equal("DuckDB", np.sort(runners["DuckDB"]()), np.sort(expected))
    return runners
