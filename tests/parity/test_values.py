"""Files and servers read a value as an engine in this process does."""

import json
from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rating_engine import RatingError
from rating_engine.batch.files import score_file
from tests.parity.agreement import answer
from tests.scoring.doors import premiums, price
from tests.scoring.plans import ALARM, BANDS, FLEET, POINTS, code_plan, inputs, load, steps
from tests.scoring.test_numbers_as_seen import AMOUNTS, AS_PRINTED, RATIOS
from tests.scoring.test_stray_fields import INCIDENT, SOUND, driver
from tests.server.running import serve

ZIPS = ["01001", "1001", "75001.0", "#N/A", "99999"]
PLANS = {
    "star": code_plan(["01001", "75001", "*"]),
    "fallback": code_plan(["01001", "75001"], fallback="3"),
    "class": code_plan(["1-2", "true", "*"]),
    "prefix": code_plan(["010", "100"], "prefix", length=5),
    "whole": {"inputs": inputs(x="integer"), "steps": steps(premium="x")},
    "born": {"inputs": inputs(x="date"), "steps": steps(premium="year(x)")},
    "points": POINTS,
    "fleet": FLEET,
    "bands": BANDS,
    "alarm": ALARM,
}
CAR = {"id": "A", "value": 1000}
# Each policy's premium, or the field that refuses it.
BOOKS = [
    ("star", [{"x": code} for code in ZIPS], ["1", "x", "x", "x", "3"]),
    ("fallback", [{"x": code} for code in ZIPS], ["1", "x", "x", "x", "3"]),
    ("class", [{"x": text} for text in ("1-2", "2027-01-02", "2-Jan", "3-4")], ["1", "x", "x", "3"]),
    ("prefix", [{"x": "01001"}, {"x": "1001"}], ["1", "x"]),
    ("whole", [{"x": 0.58 * 100}, {"x": 57.9}], ["58", "x"]),
    ("born", [{"x": "0009-05-01"}, {"x": "2009-05-01"}], ["x", "2009"]),
    ("points", [SOUND | driver(incidents=[INCIDENT])], ["drivers[0].incidents"]),
    ("points", [SOUND | driver(discount=3) | {"discount": sent} for sent in (10, None)], ["90", "drivers[0].discount"]),
    ("points", [SOUND | driver(load=sent) | {"load": 5} for sent in (7, None)], ["107", "load"]),
    ("points", [SOUND | dict.fromkeys(INCIDENT), SOUND | INCIDENT], ["100", "driver"]),
    ("fleet", [{"vehicles": [CAR | {"vehicles": [CAR | {"id": "B"}]}]}], ["vehicles[0].vehicles"]),
]


@pytest.fixture(scope="module")
def engines():
    return {name: load(plan, name=name) for name, plan in PLANS.items()}


@pytest.fixture(scope="module")
def server(engines, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    for name, engine in engines.items():
        engine.plan.save(folder / f"{name}.json")
    with serve(folder) as running:
        yield running


def scored_file(engine, path):
    score_file(engine, path, path.with_name("out.parquet"))
    rows = pl.read_parquet(path.with_name("out.parquet")).to_dicts()
    return [(row["error"] or str(row["premium"])).partition(":")[0] for row in rows]


@pytest.mark.parametrize(("name", "policies", "expected"), BOOKS)
def test_files(engines, tmp_path, name, policies, expected):
    table = pa.Table.from_pylist(policies)
    (tmp_path / "book.jsonl").write_text("".join(json.dumps(policy) + "\n" for policy in policies))
    pq.write_table(table, tmp_path / "book.parquet")
    with pa.ipc.new_file(tmp_path / "book.arrow", table.schema) as writer:
        writer.write(table)
    if table.column_names == ["x"]:
        pl.DataFrame(table).write_csv(tmp_path / "book.csv")
    for path in list(tmp_path.iterdir()):
        assert scored_file(engines[name], path) == expected, path.name


def test_a_file_of_float32s_or_of_dates_for_a_level(engines, tmp_path):
    pq.write_table(pa.table({"ratio": RATIOS, "amount": AMOUNTS}), tmp_path / "bands.parquet")
    assert scored_file(engines["bands"], tmp_path / "bands.parquet") == AS_PRINTED
    pq.write_table(pa.table({"x": [date(2027, 1, 2)]}), tmp_path / "class.parquet")
    assert scored_file(engines["class"], tmp_path / "class.parquet") == ["x"]


def test_a_file_with_two_spellings_of_a_column(engines, tmp_path):
    (tmp_path / "book.csv").write_text("policy,sum_insured,alarm,Alarm\nA,100,yes,\nB,100,,yes\n")
    with pytest.raises(RatingError, match="'Alarm'"):
        scored_file(engines["alarm"], tmp_path / "book.csv")


class Remote:
    def __init__(self, client, name):
        self.quote, self.score = lambda policy: client.quote(policy, name), lambda frame: client.score(frame, name)


def test_servers(server):
    with server.client() as client:
        for name, policies, expected in BOOKS:
            remote = Remote(client, name)
            assert [price(answer(remote, policy)).split()[-1] for policy in policies] == expected
            assert [one.partition(":")[0] for one in premiums(remote, pa.Table.from_pylist(policies))] == expected
            for policy, wanted in zip(policies, expected, strict=True):
                status, reply, _ = server.http(f"/v1/plans/{name}/quote", {"policy": policy})
                assert str(reply["outputs"]["premium"]) == wanted if wanted.isdigit() else status >= 400, reply


def test_the_client_sends_float32s_and_second_spellings_for_what_they_are(server):
    with server.client() as client:
        bands, alarm = Remote(client, "bands"), Remote(client, "alarm")
        policies = [{"ratio": ratio, "amount": amount} for ratio, amount in zip(RATIOS, AMOUNTS, strict=True)]
        assert [price(bands.quote(policy)) for policy in policies] == AS_PRINTED
        assert premiums(bands, pl.DataFrame({"ratio": RATIOS, "amount": AMOUNTS})) == AS_PRINTED
        halves = pa.DictionaryArray.from_arrays([0], np.float16([0.7]))
        assert premiums(bands, pa.table({"ratio": halves, "amount": halves})) == ["2.10"]
        policy = {"sum_insured": 100, "alarm": None, "Alarm": "yes"}
        assert price(answer(alarm, policy)) == "unknown_field Alarm"
        with pytest.raises(RatingError, match="second spelling of alarm"):
            alarm.score(pl.DataFrame([policy]))


def test_a_length_is_described(server):
    assert server.http("/v1/plans/prefix")[1]["inputs"][0]["length"] == 5
    assert '"minLength": 5, "maxLength": 5' in json.dumps(server.http("/openapi.json")[1])
