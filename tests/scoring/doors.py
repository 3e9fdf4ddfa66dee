"""Asks every in-process way of pricing for the same policies, and requires one answer."""

import pandas as pd
import polars as pl
import pyarrow as pa

from rating_engine import PolicyError
from rating_engine.parity import Reference
from tests.parity.agreement import answer


def price(result):
    return f"{result.code} {result.field}" if isinstance(result, PolicyError) else str(result["premium"])


def frames_of(policies):
    objects = pd.DataFrame({name: pd.Series([one.get(name) for one in policies], dtype=object) for name in policies[0]})
    try:
        table = pa.table({name: pa.array([one.get(name) for one in policies]) for name in policies[0]})
    except pa.ArrowException:  # only pandas holds mixed types
        return [objects]
    return [objects, table, pl.DataFrame(table), pl.DataFrame(table).lazy(), table.to_pandas()]


def premiums(engine, frame):
    """Each row's premium, or else its error."""
    scored = engine.score(frame)
    rows = pa.table(scored.collect() if isinstance(scored, pl.LazyFrame) else scored).to_pylist()
    return [row["error"] or str(row["premium"]) for row in rows]


def everywhere(engine, policies):
    """Each policy's premium, or the code and field of its refusal."""
    quotes, reference = [answer(engine, policy) for policy in policies], Reference(engine.plan)
    prices = list(map(price, quotes))
    assert [price(answer(engine, policy)) for policy in policies] == prices  # now that names and values are remembered
    assert [price(answer(reference, policy)) for policy in policies] == prices
    for policy, expected in zip(policies, prices, strict=True):
        try:
            assert price(engine.explain(policy).quote) == expected
        except PolicyError as error:
            assert price(error) == expected
    worded = [str(one.refusals[0]) if isinstance(one, PolicyError) else price(one) for one in quotes]
    for frame in frames_of(policies):
        assert premiums(engine, frame) == worded, type(frame)
        if isinstance(frame, pa.Table):  # alone, so that no other row sends its column to Python
            assert [premiums(engine, frame.slice(row, 1))[0] for row in range(len(frame))] == worded
    return prices
