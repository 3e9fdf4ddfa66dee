"""`Engine.score` on frames as users have them."""

from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rating_engine
from tests.batch.books import POLICIES, PREMIUMS, home

NAMES = ["sum_insured", "postcode", "alarm", "start"]
FRAME = pl.DataFrame(POLICIES, schema=NAMES, orient="row")
EXPECTED = list(map(Decimal, PREMIUMS))


@pytest.fixture(scope="module")
def engine():
    return rating_engine.load(home())


@pytest.mark.parametrize(
    "types",
    [
        {"sum_insured": pl.Float32, "postcode": pl.Categorical, "alarm": pl.Int8, "start": pl.Datetime("ns")},
        {"sum_insured": pl.Decimal(9, 2), "postcode": pl.Enum(["Évry", "75001", "01001"]), "start": pl.String},
        dict.fromkeys(NAMES, pl.String),
    ],
)
def test_polars_lazy_and_arrow_in_any_chunking(engine, types):
    frame = FRAME.cast(types)
    assert engine.score(frame)["premium"].to_list() == EXPECTED
    assert engine.score(frame.lazy()).collect()["premium"].to_list() == EXPECTED
    table = frame.to_arrow()
    pieces = pa.concat_tables([table.slice(0, 1), table.slice(1, 0), table.slice(1)])
    assert engine.score(pieces)["premium"].to_pylist() == EXPECTED


@pytest.mark.parametrize(
    "types",
    [{}, {"sum_insured": "Float64", "postcode": "category", "alarm": "boolean"}, dict.fromkeys(NAMES, object)],
)
def test_pandas_keeps_its_index(engine, types):
    frame = pd.DataFrame([*POLICIES, (None, *POLICIES[0][1:])], columns=NAMES, index=["c", "a", "a", "b"]).astype(types)
    results = engine.score(frame)
    assert list(results.index) == ["c", "a", "a", "b"]
    assert list(results["premium"][:3]) == EXPECTED
    assert list(results["status"]) == ["priced"] * 3 + ["invalid"]
