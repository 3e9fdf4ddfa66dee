"""Policies with several vehicles each: the engine beside Polars and DuckDB."""

from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

import rating_engine
from benchmarks import peers
from benchmarks.contest import check_equal
from benchmarks.models import bins, book, levels, plan_of, spline
from rating_engine.plan.schema import Input, Step


def nested_contest(rows: int) -> dict[str, Callable[[], Any]]:
    flat = plan_of([levels("brand", 60), spline("age", 0, 30), bins("value", 0, 90_000, 12)])
    plan = flat.replace(
        inputs=[Input(name="vehicles", type="list", fields=flat.inputs)],
        models=[flat.models[0].replace(each="vehicles")],
        steps=[Step(name="total", formula="sum(vehicles.frequency)")],
        outputs=["total"],
    )
    counts = np.random.default_rng(4).integers(1, 5, rows)
    items = book(flat, int(counts.sum()), seed=4).to_struct().to_arrow()
    policies = pl.DataFrame({"vehicles": pa.LargeListArray.from_arrays(np.append(0, counts.cumsum()), items)})
    engine, expression, connection = rating_engine.load(plan), peers.polars_expression(flat), duckdb.connect()
    exploded = policies.lazy().with_row_index().explode("vehicles").unnest("vehicles")
    connection.register("policies", policies.with_row_index())
    connection.execute("CREATE TABLE stored AS FROM policies")
    query = peers.duckdb_query(
        connection, flat, "(SELECT index, unnest(vehicles, recursive := true) FROM stored)", "index"
    )
    runners = {
        "ours": lambda: engine.score(policies)["total"],
        "Polars": lambda: exploded.select("index", total=expression).group_by("index").sum().collect()["total"],
        "DuckDB": lambda: connection.sql(f"SELECT sum(frequency) FROM ({query}) GROUP BY index").to_arrow_table()[0],
    }
    for name, runner in runners.items():
        check_equal(name, np.sort(runner()), np.sort(runners["ours"]()))
    return runners
