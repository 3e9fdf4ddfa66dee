import socket
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest.mock import patch

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rating_engine
from benchmarks.models import book, twelve_term_plan
from rating_engine.batch.errors import BookError
from rating_engine.batch.spark import score
from rating_engine.plan.plans import parse_plan
from tests import schedules
from tests.batch.books import FLEET, POLICIES, PREMIUMS, home

pytestmark = pytest.mark.system

HOME_SCHEMA = "sum_insured double, Postcode string, alarm boolean, start date, `policy.no` int"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    from benchmarks.cluster import local_cluster

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with local_cluster(tmp_path_factory.mktemp("spark"), connect_port=port) as session:
        yield session, f"sc://127.0.0.1:{port}"


@pytest.fixture(scope="module", params=["classic", "connect"])
def spark(cluster, request):
    from pyspark.sql.connect.session import SparkSession

    classic, address = cluster
    if request.param == "classic":
        yield classic
    else:
        with SparkSession.builder.remote(address).create() as remote:
            yield remote


def test_spark_gives_the_local_results_bit_for_bit(spark, tmp_path):
    plan = twelve_term_plan()
    policies = book(plan, 60_000, seed=1).with_row_index("id").cast({"id": pl.Int64})
    policies = policies.with_columns(
        pl.when(pl.col("id") % 97 > 0).then("age"),
        pl.when(pl.col("id") % 101 > 0).then("fuel").otherwise(pl.lit("Fuel")),
    )
    policies.write_parquet(tmp_path / "book.parquet")
    plan.save(tmp_path / "plan.json")
    spread = spark.read.parquet(str(tmp_path / "book.parquet")).repartition(6)
    scored = score(spread, tmp_path / "plan.json", keep=["id"], explain=True)
    (tmp_path / "plan.json").unlink()
    found = pl.DataFrame(scored.toArrow()).sort("id")
    local = rating_engine.load(plan).score(policies, explain=True).cast({"status": pl.String})
    assert set(local["status"]) == {"priced", "invalid"}
    assert found["id"].equals(policies["id"])
    assert found.drop("id", "priced_by").equals(local)
    assert found["frequency"].to_numpy().tobytes() == local["frequency"].to_numpy().tobytes()
    assert set(found["priced_by"]) == {f"benchmark 1 {plan.content_hash[:12]}"}


def test_every_column_is_kept_and_amounts_are_decimals(spark):
    rows = [(float(value), *rest, number) for number, (value, *rest) in enumerate(POLICIES)]
    found = sorted(score(spark.createDataFrame(rows, HOME_SCHEMA), home()).collect(), key=lambda row: row["policy.no"])
    assert [tuple(row)[:5] for row in found] == rows
    assert [row.premium for row in found] == list(map(Decimal, PREMIUMS))


def test_lists_go_in_and_come_out(spark):
    vans = [("V1", 1000.0, None), ("V2", 250.5, 50.0)]
    schema = "discount double, vans array<struct<plate: string, value: double, extras: double>>"
    priced, declined = score(
        spark.createDataFrame([(1.0, vans), (0.0, [*vans, ("V3", 1.0, 0.0)])], schema), parse_plan(FLEET)
    ).collect()
    assert dict(priced.van_premium) == {"V1": Decimal("10.00"), "V2": Decimal("3.01")}
    assert priced.premium == Decimal("12.01")
    assert (declined.status, declined.reasons, declined.premium) == ("declined", "Too many vans", None)


def test_an_input_at_the_wrong_depth_refuses_its_row(spark):
    van = "plate: string, value: double, discount: double, extras: double"
    schema = f"discount double, extras double, vans array<struct<{van}>>"
    vans, discounted = [("V1", 1000.0, None, None)], [("V1", 1000.0, 2.0, None)]
    book = spark.createDataFrame([(1.0, None, vans), (1.0, 50.0, vans), (None, None, discounted)], schema)
    sound, too_high, too_deep = score(book, parse_plan(FLEET), keep=[]).collect()
    assert sound.premium == Decimal("9.00")
    assert (too_high.status, too_deep.status) == ("invalid", "invalid")
    assert too_high.error.startswith("extras: ")
    assert too_deep.error.startswith("vans[0].discount: ")


def test_lists_three_deep(spark, tmp_path):
    policies, refused = schedules.random_policies(30), schedules.BAD_VALUES | schedules.MISPLACED
    numbered = [one | {"number": number} for number, one in enumerate([*policies, *refused.values()])]
    pq.write_table(pa.Table.from_struct_array(pa.array(numbered)), tmp_path / "book.parquet")
    scored = score(spark.read.parquet(str(tmp_path / "book.parquet")), schedules.schedule_plan(), keep=["number"])
    rows = sorted((row.asDict(recursive=True) for row in scored.collect()), key=lambda row: row["number"])
    assert list(map(schedules.outputs_of, rows[:30])) == list(map(schedules.expected, policies))
    assert [row["error"].partition(": ")[0] for row in rows[30:]] == list(refused)


def test_a_timestamp_is_kept_and_has_its_date_in_the_sessions_zone(spark):
    midnight_in_india, later = datetime(2027, 3, 31, 18, 30, tzinfo=UTC), datetime(2027, 4, 1, tzinfo=UTC)
    schema = HOME_SCHEMA.partition("start")[0] + "start timestamp, log array<timestamp>, t timestamp_ntz"
    rows = [(1250.0, "01001", True, start, [later], datetime(9999, 12, 31)) for start in (midnight_in_india, later)]
    spark.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")
    try:
        found = score(spark.createDataFrame(rows, schema), home()).orderBy("start").toArrow().to_pydict()
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert (found["premium"], found["status"]) == ([Decimal("66.50"), None], ["priced", "invalid"])
    assert (found["start"], found["log"]) == ([midnight_in_india, later], [[later]] * 2)
    assert found["t"] == [datetime(9999, 12, 31)] * 2


def test_a_worker_loads_the_plan_once(spark):
    """Runs each task's function by hand in one process, as a worker that Spark reuses does."""
    policies = spark.createDataFrame([(1.0, "01001", True, date(2027, 1, 1), 1)], HOME_SCHEMA)
    engine = rating_engine.load(home().replace(version=type(spark).__module__))
    with patch.object(type(policies), "mapInArrow") as mapped:
        score(policies, engine)
    sent = mapped.call_args.args[0]
    with patch("rating_engine.batch.spark.load", wraps=rating_engine.load) as load:
        for _ in range(3):
            assert sum(batch.num_rows for batch in replace(sent)(policies.toArrow().to_batches() * 2)) == 2
    assert load.call_count == 1


def test_mistakes_are_named_before_any_job_starts(spark):
    policies = spark.createDataFrame([], HOME_SCHEMA)
    with pytest.raises(BookError, match=r"no column 'alarm' \(the nearest is 'alarms'\)"):
        score(policies.withColumnRenamed("alarm", "alarms"), home())
    with pytest.raises(BookError, match="'Premium' clashes with the result 'premium'"):
        score(policies.withColumnRenamed("policy.no", "Premium"), home())
