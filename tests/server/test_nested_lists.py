"""Lists in lists over gRPC and HTTP, in the journal, and when a version is published."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator

import rating_engine
from rating_engine.cli.main import main
from rating_engine.client import ServiceError
from rating_engine.client.books import from_ipc, to_ipc
from rating_engine.errors import PolicyError
from rating_engine.server.arrow import slices
from rating_engine.server.compatibility import compare
from tests import schedules
from tests.schedules import BAD_VALUES, MISPLACED, expected, outputs_of, policy, random_policies, schedule_plan
from tests.server.running import serve

PATH = "/v1/plans/schedule"
REFUSED = BAD_VALUES | MISPLACED


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    (folder / "plans").mkdir()
    schedule_plan().save(folder / "plans" / "schedule.json")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder / "plans", "--journal", folder / "journal") as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with server.client(timeout=120) as connected:
        yield connected


@pytest.fixture(scope="module")
def engine():
    return rating_engine.load(schedule_plan())


def test_grpc_gives_the_outputs_notes_reasons_and_worksheet(client, engine):
    quote, local = client.quote(policy()), engine.explain(policy())
    assert quote == expected(policy())
    assert list(quote["saving"]["S1"]) == ["B1", "B2"]
    assert (quote.status, [str(reason) for reason in quote.reasons]) == ("referred", ["B2 is large"])
    assert [(note.kind, note.field) for note in quote.notes] == [("default", "sites.buildings.sprinklers")]
    lines = client.explain(policy()).lines
    assert lines == local.lines
    assert ("sites[S1].buildings[B1].credits[2]", "15.50") in [(one.item, one.value) for one in lines]


def test_a_batch_names_each_refusals_place(server, client):
    policies = random_policies(40)
    answers = client.quote_batch([*policies, *REFUSED.values()])
    assert answers[:40] == list(map(expected, policies))
    assert [error.field for error in answers[40:]] == list(REFUSED)
    for field in ("sites.buildings.credits.factor", "sites.buildings.walls"):
        assert server.counted("rating_refusals_total", field=field) >= 1


def test_describe_gives_the_whole_declaration(client, engine):
    described = client.describe()
    assert (described.inputs, described.outputs) == (engine.plan.inputs, engine.outputs)
    assert described.levels["sites.buildings.walls"] == ("Brick", "Timber")


@pytest.mark.parametrize("frame", [pa.Table.from_pylist, pl.DataFrame, pd.DataFrame])
def test_the_client_scores_frames(client, frame):
    policies = random_policies(40)
    rows = pa.table(client.score(frame([*policies, *BAD_VALUES.values()]))).to_pylist()
    assert list(map(outputs_of, rows[:40])) == list(map(expected, policies))
    assert [row["error"].partition(": ")[0] for row in rows[40:]] == list(BAD_VALUES)
    for field, misplaced in MISPLACED.items():
        book = pa.Table.from_pylist([misplaced]) if frame is pl.DataFrame else frame([misplaced])
        [row] = pa.table(client.score(pl.DataFrame(book) if frame is pl.DataFrame else book)).to_pylist()
        assert row["error"].startswith(f"{field}: ")


def test_a_book_of_many_messages_keeps_its_items_with_their_policies(client):
    policies = random_policies(50)
    scored = client.score(pl.concat([pl.DataFrame(policies)] * 90, rechunk=True))
    assert list(map(outputs_of, scored.tail(50).to_dicts())) == list(map(expected, policies))
    assert scored.equals(pl.concat([scored.tail(50)] * 90))


def test_http_keeps_to_its_openapi_document(server):
    document = server.http("/openapi.json")[1]

    def validator(holder):
        return Draft202012Validator(holder["content"]["application/json"]["schema"] | document)

    def post(action, body, outcome="200"):
        operation = document["paths"][f"{PATH}/{action}"]["post"]
        reply = server.http(f"{PATH}/{action}", body)[1]
        validator(operation["responses"][outcome]).validate(reply)
        return reply, validator(operation["requestBody"]).is_valid(body)

    reply, is_valid = post("quote", {"policy": policy(), "explain": True})
    assert (outputs_of(reply["outputs"]), is_valid) == (expected(policy()), True)
    too_shallow = reply | {"outputs": {"saving": reply["outputs"]["cost"]}}
    assert not validator(document["paths"][f"{PATH}/quote"]["post"]["responses"]["200"]).is_valid(too_shallow)
    policies = random_policies(10)
    results = post("quote-batch", {"policies": [*policies, *REFUSED.values()]})[0]["results"]
    assert [outputs_of(result["outputs"]) for result in results[:10]] == list(map(expected, policies))
    assert [result["refusals"][0]["field"] for result in results[10:]] == list(REFUSED)
    for field in ("sites[0].buildings[0].credits", "sites[0].buildings[0].credits[1].factor"):
        reply, is_valid = post("quote", {"policy": BAD_VALUES[field]}, "default")
        assert (reply["error"]["refusals"][0]["field"], is_valid) == (field, False)
    assert not post("quote", {"policy": policy() | {"sites": []}}, "default")[1]
    scored = from_ipc(server.http(f"{PATH}/score", to_ipc(pa.Table.from_pylist(policies)))[1])
    assert list(map(outputs_of, scored.to_pylist())) == list(map(expected, policies))


def test_ten_thousand_linked_items_pass_the_default_limits(server, client):
    large = schedules.large_policy()
    answer = expected(large)
    assert client.quote(large) == answer
    assert outputs_of(server.http(f"{PATH}/quote", {"policy": large})[1]["outputs"]) == answer
    assert outputs_of(client.score(pa.Table.from_pylist([large])).to_pylist()[0]) == answer
    with pytest.raises(PolicyError, match=r"sites\[0\].manager: 'M0' is not the id"):
        client.quote(large | {"managers": policy()["managers"]})


def test_a_worksheet_that_would_repeat_a_long_id_too_often_is_refused(server, client):
    buildings = [schedules.building(f"B{n}", 1000) for n in range(1000)]
    long_named = policy() | {"sites": [schedules.site("S" * 100_000, "Ann", *buildings)]}
    with pytest.raises(ServiceError, match="price this policy without explain"):
        client.explain(long_named)
    assert server.http(f"{PATH}/quote", {"policy": long_named, "explain": True})[0] == 413
    assert client.quote(long_named) == expected(long_named)


def test_a_book_is_sliced_by_its_innermost_items():
    credits = pa.array([[{"buildings": [{"credits": [{"factor": 1.0}] * 1000}]}]] * 100)
    assert max(part.num_rows for part in slices(pa.table({"sites": credits}), 100)) <= 15


def test_the_journal_replays_and_is_a_book(folder, tmp_path):
    policies = random_policies(5)
    with serve(folder / "plans", "--journal", tmp_path / "journal") as own, own.client() as connected:
        first = connected.quote(policies[0])
        connected.quote_batch([*policies[1:], *REFUSED.values()])
        connected.score(pl.DataFrame([*policies, *BAD_VALUES.values()]))
    replay = ["replay", str(tmp_path / "journal"), "--plans", str(folder / "plans")]
    assert (result := CliRunner().invoke(main, replay)).exit_code == 0, result.output
    score = ["score", str(folder / "plans/schedule.json"), str(tmp_path / "journal"), "-o", str(tmp_path / "a.parquet")]
    CliRunner().invoke(main, score)
    assert list(map(outputs_of, pl.read_parquet(tmp_path / "a.parquet").to_dicts()[:5])) == list(
        map(expected, policies)
    )
    [file] = [file for file in (tmp_path / "journal").iterdir() if first.quote_id in file.read_text()]
    file.write_text(file.read_text().replace('"2":"15.50"', '"2":"15.51"'))
    result = CliRunner().invoke(main, replay)
    assert (result.exit_code, "outputs.saving.S1.B1.2 is 15.51 in the journal" in result.output) == (1, True)


def test_parity_with_a_live_server(folder, server):
    result = CliRunner().invoke(main, ["parity", str(folder / "plans/schedule.json"), "--target", server.target])
    assert result.exit_code == 0, result.output


def sites(document):
    return document["inputs"][2]


def buildings(document):
    return sites(document)["fields"][3]


def add_credit_field(document):
    buildings(document)["fields"][4]["fields"].append({"name": "reason", "type": "text"})


def shorten_layers(document):
    document["tables"][0]["keys"][0]["cells"][2] = "(200000,5000000]"


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (add_credit_field, "sites.buildings.credits.reason"),
        (lambda document: buildings(document).update(max_items=200), "sites.buildings"),
        (lambda document: buildings(document).update(min_items=1), "sites.buildings"),
        (
            lambda document: buildings(document)["fields"][4]["fields"][0].update(max=2),
            "sites.buildings.credits.factor",
        ),
        (shorten_layers, "sites.buildings.sum insured"),
    ],
)
def test_publishing_finds_what_a_new_version_would_refuse_at_any_depth(engine, change, field):
    refused = compare(engine, rating_engine.load(schedule_plan(change))).refused
    assert refused[0].startswith(f"{field}: ")


def test_publishing_finds_a_new_link_and_notes_an_output_of_another_shape(engine):
    def loosen(document):
        del sites(document)["fields"][2]["id_of"]
        document["steps"][2] = {"name": "saving", "formula": "0"}

    loose = rating_engine.load(schedule_plan(loosen))
    refused, cautions = compare(loose, engine)
    assert {line.partition(": ")[0] for line in refused} == {"sites.main"}
    assert cautions == ["replies will hold saving for each of sites.buildings.credits, and no longer for the policy."]
    assert compare(engine, loose).refused == []
