"""The journal, as real servers write it and `replay` reads it."""

import http.client
import json
import os
import random
import resource
import shutil
import signal
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import grpc
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from grpc_health.v1 import health_pb2, health_pb2_grpc

from exporter.cli.main import main as exporter
from rating_engine.cli.main import main
from rating_engine.client import ServiceError
from rating_engine.client.books import to_ipc
from rating_engine.errors import PolicyError
from rating_engine.generated import service_pb2 as pb
from rating_engine.journal import files_of, read_entries, write_entry
from rating_engine.server import journal as writing
from tests.server.plans import HOUSEHOLD, POLICY, household, motor, write
from tests.server.running import serve, wait_until

TOKEN = "portal-secret"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
QUOTE = "/v1/plans/motor/quote"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def entries(folder):
    """By id. A line without its newline was cut off by a kill."""
    lines = [line for file in folder.glob("*.jsonl") for line in file.read_text().split("\n")[:-1]]
    found = {entry["quote_id"]: entry for entry in map(json.loads, lines)}
    assert len(found) == len(lines)
    return found


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """A server's journal after each kind of call, and the ids that the replies gave."""
    folder = tmp_path_factory.mktemp("day")
    plans, journal, ids = folder / "plans", folder / "journal", {}
    write(plans / "motor-1.json", motor("1", 90))
    write(plans / "motor-2.json", motor("2", 100))
    write(plans / "household.json", household())
    with (
        serve(plans, "--journal", journal, env={"RATING_TOKEN": f"portal: {TOKEN}"}) as server,
        server.client(token=TOKEN) as client,
        server.stub() as stub,
    ):
        ids["grpc"] = client.quote(POLICY, "motor", version="1", request_id="q-1").quote_id
        ids["http"] = server.http(QUOTE, {"policy": POLICY}, BEARER)[1]["quote_id"]
        ids["household"] = client.explain(HOUSEHOLD, "household").quote.quote_id
        batch = [POLICY | {"age": age} for age in (20, 95, 105, 3)]
        ids["batch"] = [each.quote_id for each in client.quote_batch(batch, "motor")]
        results = server.http(f"{QUOTE}-batch", {"policies": batch}, BEARER)[1]["results"]
        ids["http batch"] = [each["quote_id"] for each in results]
        with pytest.raises(PolicyError) as refused:
            client.quote(POLICY | {"fee": float("nan")}, "motor")
        ids["nan"] = refused.value.quote_id
        ids["digits"] = server.http(QUOTE, {"policy": POLICY | {"region": 10**30 + 1}}, BEARER)[1]["quote_id"]
        unset = pb.QuoteBatchRequest(plan="motor", policies=[POLICY])
        unset.policies[0].fields["fee"].Clear()
        ids["unset"] = stub.QuoteBatch(unset, metadata=[("authorization", f"Bearer {TOKEN}")]).results[0].quote_id
        arrow = to_ipc(pa.Table.from_pylist(batch))
        ids["score"] = server.http("/v1/plans/motor/score", arrow, BEARER)[2]["x-rating-quote-id"]
        client.score(pl.DataFrame([HOUSEHOLD] * 2), "household", explain=True)
        assert server.http("/v1/plans/boat/quote", {"policy": POLICY}, BEARER)[0] == 404
        calls = wait_until(lambda: server.events("call")[-1:] and server.events("call"))
    return SimpleNamespace(plans=plans, journal=journal, ids=ids, calls=calls, entries=entries(journal))


@pytest.fixture
def copy(day, tmp_path):
    return shutil.copytree(day.journal, tmp_path / "journal")


def test_an_entry_says_who_asked_what_and_was_told_what(day):
    entry = day.entries[day.ids["grpc"]]
    assert (entry["caller"], entry["request_id"], entry["version"]) == ("portal", "q-1", "1")
    assert entry["request"] == {"plan": "motor", "version": "1", "policy": POLICY}
    assert (entry["status"], entry["outputs"]["premium"]) == ("priced", "205.00")
    assert 0 < (datetime.now(UTC) - datetime.fromisoformat(entry["time"])).total_seconds() < 600
    for batch in ("batch", "http batch"):
        found = [
            (day.entries[each]["request"]["policy"]["age"], day.entries[each]["status"]) for each in day.ids[batch]
        ]
        assert found == [(20, "priced"), (95, "referred"), (105, "declined"), (3, "invalid")]
    assert day.entries[day.ids["digits"]]["request"]["policy"]["region"] == 10**30 + 1


def test_the_call_log_has_the_caller_hash_and_status_but_no_policy(day):
    call, entry = day.calls[0], day.entries[day.ids["grpc"]]
    for name in ("caller", "content_hash", "status", "quote_id"):
        assert call[name] == entry[name]
    assert "South" not in str(day.calls)


def test_the_files_are_private_and_hold_no_token(day):
    assert stat.S_IMODE(day.journal.stat().st_mode) == 0o700
    for file in day.journal.iterdir():
        assert (stat.S_IMODE(file.stat().st_mode), TOKEN in file.read_text()) == (0o600, False)


def test_every_entry_replays(day):
    result = run("replay", day.journal, "--plans", day.plans)
    assert (result.exit_code, result.output) == (0, "Reproduced 16 of 16 entries.\n")


@pytest.mark.parametrize(
    ("name", "flags", "words"),
    [("grpc", [], "premium = 205.00"), ("score", ["--row", 2], "Status: referred"), ("nan", [], "Invalid: fee")],
)
def test_one_quote_replays_with_its_worksheet(day, name, flags, words):
    result = run("replay", day.journal, "--plans", day.plans, "--id", day.ids[name], *flags)
    assert (result.exit_code, words in result.output, "for portal" in result.output) == (0, True, True)
    assert run("replay", day.journal, "--plans", day.plans, "--id", "0" * 32).exit_code == 2


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"205.00"', '"205.01"', "outputs.premium is 205.01 in the journal, and 205.00 on replay"),
        ('"referred"', '"priced"', "status is priced in the journal, and referred on replay"),
        ('"V1":"150.00"', '"V9":"150.00"', "outputs.cover.V9"),
        ('"request_id":"q-1"', '"request_id"', "line 1: is damaged"),
        ('"results":"', '"results":"AAAA', "Reproduced 14 of 16"),
    ],
)
def test_a_changed_entry_fails(day, copy, old, new, words):
    for file in copy.iterdir():
        file.write_text(file.read_text().replace(old, new))
    result = run("replay", copy, "--plans", day.plans)
    assert (result.exit_code, words in result.output) == (1, True), result.output


def test_a_score_entry_with_another_books_rows_fails(day, tmp_path):
    entry = json.loads(json.dumps(day.entries[day.ids["score"]]))
    entry |= {name: day.entries[day.ids["grpc"]][name] for name in ("version", "content_hash")}
    (tmp_path / "one.jsonl").write_text(json.dumps(entry))
    result = run("replay", tmp_path, "--plans", day.plans)
    assert (result.exit_code, "premium of row 1 is 325.00 in the journal, and 295.00" in result.output) == (1, True)


def test_a_lost_plan_fails_and_a_line_cut_off_by_a_kill_does_not(day, copy, tmp_path):
    with next(copy.iterdir()).open("a") as file:
        file.write('{"quote_id":"12')
    assert run("replay", copy, "--plans", day.plans).exit_code == 0
    result = run("replay", copy, "--plans", write(tmp_path / "other" / "motor.json", motor("2", 100)).parent)
    assert (result.exit_code, day.entries[day.ids["grpc"]]["content_hash"] in result.output) == (1, True)


def test_score_reads_one_plans_quotes_as_a_book(day, copy, tmp_path):
    (copy / "empty.jsonl").touch()
    candidate, scored = write(tmp_path / "candidate.json", motor("3", 110)), tmp_path / "scored.csv"
    result = run("score", candidate, copy, "-o", scored, "--keep", "quote_id", "--keep", "quoted_premium")
    assert "left out malformed policies: 2" in result.output, result.output
    rows = pl.read_csv(scored, infer_schema=False).select("quote_id", "quoted_premium", "premium", "status")
    found = {row[0]: row[1:] for row in rows.rows()}
    assert found[day.ids["grpc"]] == ("205.00", "245.00", "priced")
    assert found[day.ids["batch"][0]] == ("325.00", "355.00", "priced")
    assert found[day.ids["batch"][3]] == (None, None, "invalid")
    assert len(found) == 11
    result = run("score", write(tmp_path / "boat.json", motor(name="boat")), copy, "-o", scored)
    assert (result.exit_code, "it has quotes of household, motor" in result.output) == (2, True)


def test_impact_and_parity_read_it_too(day, tmp_path):
    candidate = write(tmp_path / "candidate.json", motor("3", 110))
    result = CliRunner().invoke(exporter, ["impact", str(day.plans / "motor-2.json"), str(candidate), str(day.journal)])
    assert "+9.0" in result.output, result.output
    assert run("parity", day.plans / "household.json", day.journal, "--expected", "premium").exit_code == 0
    result = run("parity", day.plans / "motor-2.json", day.journal, "--expected", "premium")
    assert (result.exit_code, "205" in result.output) == (1, True)  # one quote pinned version 1


def test_a_book_that_only_resembles_a_journal_is_a_book(day, tmp_path):
    (book := tmp_path / "book.jsonl").write_text(json.dumps({"quote_id": "1", "content_hash": "", "fee": 25} | POLICY))
    assert run("score", day.plans / "motor-2.json", book, "-o", tmp_path / "scored.csv").exit_code == 0


def test_any_policy_is_read_back_as_it_was_sent(day, tmp_path):
    draw = random.Random(0)
    scalars = [None, True, 0, 40, 40.0, -0.0, 0.1, 1e300, 2**53 + 1, -(10**40), float("nan"), float("-inf")]
    scalars += ["", "null", "NaN", "a\nb\u2028", '"$double"', "Škoda"]

    def value(depth):
        kind = draw.randrange(4 if depth < 3 else 2)
        if kind < 2:
            return draw.choice(scalars)
        items = [value(depth + 1) for _ in range(draw.randrange(4))]
        return items if kind == 2 else {f"k{index}": item for index, item in enumerate(items)}

    policies = [{"a": value(0), "b": value(0)} for _ in range(2_000)]
    lines = [write_entry(day.entries[day.ids["grpc"]] | {"request": {"policy": each}}) for each in policies]
    (file := tmp_path / "all.jsonl").write_bytes(b"".join(lines))
    assert [repr(entry["request"]["policy"]) for _, entry in read_entries(file)] == list(map(repr, policies))


def test_files_roll_over_and_one_that_is_deleted_is_not_written_to(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "FILE_BYTES", 100)
    monkeypatch.setattr(writing, "_CHECK_SECONDS", 0)
    writer, lines = writing.Writer(folder := tmp_path / "journal"), [b"%029d\n" % n for n in range(9)]
    for line in lines:
        writer.write(line)
    assert [file.read_bytes() for file in files_of(folder)] == [b"".join(lines[n : n + 4]) for n in (0, 4, 8)]
    shutil.rmtree(folder)
    writer.write(b"next\n")
    writer.close()
    assert [file.read_bytes() for file in files_of(folder)] == [b"next\n"]


def test_a_folder_that_cannot_be_written_stops_the_start(tmp_path):
    result = run("serve", plan := write(tmp_path / "motor.json", motor()), "--port", 0, "--journal", plan / "journal")
    assert (result.exit_code, "cannot write the journal" in result.output) == (2, True)


@pytest.mark.system
def test_after_two_replicas_are_killed_under_load_every_answer_is_in_the_journal(tmp_path):
    plans, journal, told = write(tmp_path / "plans" / "motor.json", motor()).parent, tmp_path / "journal", {}

    def call(server, kind):
        draw = random.Random(kind)
        with server.stub() as stub, suppress(grpc.RpcError, OSError, http.client.HTTPException):
            while True:
                policy = POLICY | {"fee": draw.randrange(1_000)}
                if kind == "http":
                    reply = server.http(QUOTE, {"policy": policy})[1]
                    told[reply["quote_id"]] = reply["outputs"]["premium"]
                    continue
                batch = pb.QuoteBatchRequest(policies=[policy] * 20)
                replies = (
                    stub.QuoteBatch(batch).results if kind == "batch" else [stub.Quote(pb.QuoteRequest(policy=policy))]
                )
                told.update({each.quote_id: each.outputs["premium"].amount for each in replies})

    flags = ("--journal", journal, "--no-log-calls")
    with serve(plans, *flags, "--workers", 2) as one, serve(plans, *flags) as other, ThreadPoolExecutor(12) as pool:
        callers = [pool.submit(call, server, kind) for server in (one, other) for kind in ("grpc", "http", "batch") * 2]
        try:
            wait_until(lambda: len(told) > 20_000, 60)
        finally:
            for pid in (*one.workers, *other.workers, one.process.pid, other.process.pid):
                os.kill(pid, signal.SIGKILL)
        for caller in callers:
            caller.result()
    found = entries(journal)
    assert {key: found[key]["outputs"]["premium"] for key in told} == told
    assert run("replay", journal, "--plans", plans).exit_code == 0
    print(f"{len(told):,} answered, {len(found):,} in the journal")


@pytest.mark.system
def test_with_no_room_quotes_fail_none_is_lost_and_the_server_is_unready_until_there_is(tmp_path):
    plans, journal, told = write(tmp_path / "plans" / "motor.json", motor()).parent, tmp_path / "journal", []
    with serve(plans, "--journal", journal, "--no-log-calls") as server, server.client() as client:
        limit = resource.prlimit(server.workers[0], resource.RLIMIT_FSIZE)
        resource.prlimit(server.workers[0], resource.RLIMIT_FSIZE, (50_000, limit[1]))
        with pytest.raises(ServiceError, match="journal cannot be written") as full:
            while len(told) < 1_000:
                told.append(client.quote(POLICY).quote_id)
        assert (full.value.status, server.http("/readyz")[0]) == ("UNAVAILABLE", 503)
        for path, body in ((QUOTE, {"policy": POLICY}), (f"{QUOTE}-batch", {"policies": [POLICY] * 200})):
            status, reply, _ = server.http(path, body)
            assert (status, "quote_id" in reply) == (503, False)
        with server.channel() as channel:
            check = health_pb2_grpc.HealthStub(channel).Check
            wait_until(lambda: check(health_pb2.HealthCheckRequest()).status != health_pb2.HealthCheckResponse.SERVING)
        resource.prlimit(server.workers[0], resource.RLIMIT_FSIZE, limit)
        wait_until(lambda: server.http("/readyz")[0] == 200)
        told.append(client.quote(POLICY).quote_id)
    assert list(entries(journal)) == told
    assert run("replay", journal, "--plans", plans).exit_code == 0
    print(f"{len(told)} answered")


@pytest.mark.system
def test_quotes_that_share_a_write_are_all_in_the_journal_or_all_refused(tmp_path):
    plan, journal, told, codes = write(tmp_path / "motor.json", motor()), tmp_path / "journal", {}, set()
    with serve(plan, "--journal", journal, "--no-log-calls") as server, server.stub() as stub:
        resource.prlimit(server.workers[0], resource.RLIMIT_FSIZE, (100_000, 100_000))
        for start in range(0, 600, 50):
            fees = range(start, start + 50)
            calls = [stub.Quote.future(pb.QuoteRequest(policy=POLICY | {"fee": fee}), timeout=20) for fee in fees]
            for fee, call in zip(fees, calls, strict=True):
                codes.add(call.code())
                told |= {} if call.exception() else {call.result().quote_id: f"{200 + fee}.00"}
    assert codes == {grpc.StatusCode.OK, grpc.StatusCode.UNAVAILABLE}
    assert {key: entry["outputs"]["premium"] for key, entry in entries(journal).items()} == told
