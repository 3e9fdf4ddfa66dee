import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import rating_engine
from rating_engine import PolicyError
from rating_engine.client import ServiceError
from rating_engine.plan.plans import parse_plan
from tests.server.plans import HOUSEHOLD, POLICY, household, motor


@pytest.fixture(scope="module")
def engine():
    return rating_engine.load(parse_plan(motor("2")))


@pytest.fixture(scope="module")
def book():
    """Several messages' worth, with every status and text too long to sit in a view."""
    random, rows = np.random.default_rng(0), 20_000
    regions = random.choice(["North", "South", "9007199254740992", "a region that nobody knows"], rows)
    return pl.DataFrame({"age": random.uniform(10, 105, rows), "region": regions, "fee": random.integers(0, 50, rows)})


@pytest.mark.parametrize("explain", [False, True])
def test_a_book_is_scored_as_in_this_process(client, engine, book, explain):
    scored = client.score(book, "motor", explain=explain)
    assert_frame_equal(scored, engine.score(book, explain=explain), check_exact=True)
    assert set(scored["status"]) == {"priced", "referred", "declined", "invalid"}


def test_each_kind_of_frame_comes_back_as_itself(client, engine, book):
    frame = book.to_pandas().set_index(np.arange(len(book))[::-1])
    frame.loc[3, "fee"] = np.nan
    pd.testing.assert_frame_equal(client.score(frame, "motor"), engine.score(frame), check_exact=True)
    assert client.score(book.to_arrow(), "motor").to_pylist() == engine.score(book.to_arrow()).to_pylist()
    assert_frame_equal(client.score(book.lazy(), "motor"), engine.score(book.lazy()))
    assert_frame_equal(client.score(book.head(0), "motor"), engine.score(book.head(0)))


def test_a_pandas_column_of_mixed_types(client, engine):
    frame = pd.DataFrame({"age": [40, "30", True, None, 22.5] * 4_000, "region": "South", "fee": 25})
    pd.testing.assert_frame_equal(client.score(frame, "motor"), engine.score(frame), check_exact=True)


def test_a_dictionary_larger_than_a_message_is_sent_in_parts(client):
    regions = pa.array([f"region {index}" for index in range(30_000)] + ["South"]).dictionary_encode()
    scored = client.score(pa.table({"age": np.full(len(regions), 40), "region": regions}), "motor")
    assert scored["premium"].drop_null().to_pylist() == [225]


def test_lists_travel(client):
    book = pl.DataFrame([HOUSEHOLD] * 5_000)
    assert_frame_equal(client.score(book, "household"), rating_engine.load(parse_plan(household())).score(book))


def test_columns_that_the_plan_does_not_read_are_not_sent(client):
    book = pl.DataFrame([POLICY | {"fee": 25, "medical notes": "x" * 300_000}])
    assert client.score(book, "motor")["premium"].to_list() == [225]


@pytest.mark.parametrize("columns", [{"age": [40]}, {"age": [40], "region": ["South"], "fees": [99]}])
def test_a_missing_or_misspelt_column_gives_no_price(client, engine, columns):
    def outcome(score, *plan):
        try:
            return score(pl.DataFrame(columns), *plan).to_dicts()
        except PolicyError as error:
            return error.refusals

    assert outcome(client.score, "motor") == outcome(engine.score)


def test_a_book_for_a_dated_plan_needs_its_date(client):
    book = pl.DataFrame([POLICY])
    assert client.score(book, "dated", effective_date="2027-01-01")["premium"].to_list() == [425]
    with pytest.raises(ServiceError, match="dated is dated"):
        client.score(book, "dated")


def test_a_row_larger_than_a_message_is_named(client):
    with pytest.raises(ServiceError, match="row 2 "):
        client.score(pl.DataFrame([POLICY, POLICY | {"region": "x" * 300_000}]), "motor")


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["A", "V1", "V2"])])
def test_polars_categories_travel(client, kind):
    vehicles = pl.List(pl.Struct({"vin": kind, "value": pl.Int64, "garaged": pl.Boolean}))
    book = pl.DataFrame([HOUSEHOLD] * 5_000).cast({"class": kind, "vehicles": vehicles})[3:]
    assert client.score(book, "household")["premium"].to_list() == [550] * 4_997
