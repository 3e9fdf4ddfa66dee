"""What a production server must survive. SOAK_CALLS lengthens the memory run."""

import json
import os
import queue
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import grpc
import pyarrow as pa
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from rating_engine.client.books import to_ipc
from rating_engine.generated import service_pb2 as pb
from rating_engine.generated.service_pb2_grpc import RatingServiceStub
from rating_engine.server.publishing import publish, withdraw
from tests.server.load import batches, books, busy, grpc_frame, h2load, http_quotes, quotes
from tests.server.plans import POLICY, failing_its_case, motor, postcodes, premium, write
from tests.server.running import COMMAND, serve, wait_until

pytestmark = pytest.mark.system
Code = grpc.StatusCode
QUOTE = "/rating.v1.RatingService/Quote"


@pytest.fixture
def live(tmp_path):
    return write(tmp_path / "live" / "motor-1.json", motor("1", 101)).parent


@pytest.fixture
def frame(tmp_path):
    (tmp_path / "frame").write_bytes(grpc_frame(pb.QuoteRequest(policy=POLICY).SerializeToString()))
    return tmp_path / "frame"


def is_serving(channel, timeout=5):
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=timeout)
    return reply.status == reply.SERVING


def run(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=180)


def held_open(requests):
    """A stream of requests that waits on a queue, and ends at None."""
    return iter(requests.get, None)


def test_100_swaps_among_corrupt_files_fail_no_call_and_mix_no_versions(live):
    flags = ("--workers", 2, "--reload-seconds", 0.01, "--no-log-calls")
    with (
        serve(live, *flags) as server,
        busy(server, quotes, quotes, batches, books, http_quotes) as (answers, failures),
    ):
        swaps = label = 0
        while swaps < 100:
            label += 2
            document = motor(str(label), 100 + label)
            corrupt = [json.dumps(document)[:400], failing_its_case(str(label + 1)), "[]"]
            # Damage to the version in force would rightly fail calls.
            (live / ("motor-1.json" if label % 4 and label > 2 else f"bad-{label}.json")).write_text(corrupt[label % 3])
            write(live / f"motor-{label}.pb", document)
            wait_until(lambda label=label: server.http("/v1/plans/motor")[1]["version"] == str(label))
            swaps += 1
            if label % 50 == 0:
                withdraw(live, "motor", str(label))
                wait_until(lambda label=label: server.http("/v1/plans/motor")[1]["version"] == str(label - 2))
                swaps += 1
        with server.client() as client:
            assert client.quote(POLICY, version="50")["premium"] == premium(150)
        assert len(server.events("plan_rejected")) >= 80
        assert server.counted("rating_rejected_files") >= 40
    assert not failures
    for counts in answers:
        assert len(counts) > 20
        assert all(premiums == {premium(100 + int(version))} for version, premiums in counts)
    print(sum(each.total() for each in answers), "calls")


def test_sigterm_under_load_loses_no_accepted_call(live):
    request, requests = pb.ScoreRequest(arrow=to_ipc(pa.Table.from_pylist([POLICY]))), queue.Queue()
    with (
        serve(live, "--workers", 2, "--drain-seconds", 300) as server,
        server.stub() as stub,
        server.channel() as channel,
    ):
        stream = stub.Score(held_open(requests))
        requests.put(request)
        next(stream)
        health = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(health).status == health_pb2.HealthCheckResponse.SERVING
        with busy(server, *[quotes, batches, http_quotes] * 4) as (answers, failures):
            wait_until(lambda: all(each.total() > 10 for each in answers))
            server.process.terminate()
            assert next(health).status == health_pb2.HealthCheckResponse.NOT_SERVING
            wait_until(lambda: len(failures) == 12)
        for last in (request, None):
            requests.put(last)
        assert len(list(stream)) == 1
        assert server.process.wait(60) == 0
        accepted = [each for each in server.events("call") if each["method"] != "Score"]
    assert {each["code"] for each in accepted} == {"OK"}
    assert sum(each.total() for each in answers) == len(accepted)
    # gRPC itself cancels a call that crosses with its notice to go away, before the service has seen it.
    assert set(failures) <= {Code.UNAVAILABLE, Code.CANCELLED, ConnectionRefusedError}
    print(len(accepted), "calls")


def test_a_killed_worker_is_replaced_with_the_same_plans_and_its_counts_are_kept(live):
    with serve(live, "--workers", 2) as server:
        for _ in range(20):
            with server.client() as client:
                client.quote(POLICY)
        wait_until(lambda: len(server.events("call")) == 20)
        assert {each["pid"] for each in server.events("call")} == set(server.workers)
        (live / "cut.json").write_text("{")
        for worker in server.workers:
            os.kill(worker, signal.SIGKILL)
        wait_until(lambda: len(server.events("worker_started")) == 2, 60)
        with server.client() as client:
            assert client.quote(POLICY)["premium"] == premium(101)
        assert server.counted("rating_calls_total", method="Quote", code="OK") == 21
        assert server.counted("rating_worker_restarts_total") == 2


@pytest.mark.parametrize("workers", [1, 2])
def test_a_second_server_cannot_share_the_port_and_workers_do_not_outlive_the_first(live, workers):
    with serve(live, "--workers", workers) as server:
        for ports in (["--port", server.port], ["--port", 0, "--http-port", server.http_port]):
            second = run("serve", live, "--workers", 2, *ports)
            assert (second.returncode, "Address already in use" in second.stderr) == (2, True)
        with server.client() as client:
            client.quote(POLICY)
            server.process.kill()
            wait_until(lambda: all(not is_running(worker) for worker in server.workers))
    with serve(live, "--workers", 3 - workers, "--port", server.port, "--http-port", server.http_port) as again:
        assert again.http("/readyz")[0] == 200


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state) and not state.startswith("Z")


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_at_five_times_capacity_it_sheds_load_answers_health_checks_and_recovers(live, frame, protocol):
    with serve(live, "--max-calls", 32, "--no-log-calls") as server, server.channel() as channel:
        if protocol == "grpc":
            flood = h2load(f"http://{server.target}{QUOTE}", frame, "-c", 8, "-m", 20, "-D", 3)
        else:
            frame.write_text(json.dumps({"policy": POLICY}))
            flood = h2load(f"{server.url}/v1/quote", frame, "-c", 160, "-D", 3, is_grpc=False)
        checks = 0
        while flood.poll() is None:
            assert is_serving(channel, timeout=1)
            assert server.http("/readyz")[0] == 200
            checks += 1
            time.sleep(0.1)
        flood.communicate()
        shed, served = (server.counted("rating_calls_total", code=code) for code in ("RESOURCE_EXHAUSTED", "OK"))
        assert min(shed, served) > 100
        with busy(server, *[quotes] * 16, *[http_quotes] * 16) as (answers, failures):
            wait_until(lambda: failures or all(each.total() > 3 for each in answers))
        assert not failures
        print(f"{served:.0f} served, {shed:.0f} shed, {checks} health checks")


def test_places_are_bounded_and_come_back_after_a_deadline_a_cancellation_or_a_stall(live):
    requests = queue.Queue()
    score = pb.ScoreRequest(arrow=to_ipc(pa.Table.from_pylist([POLICY])))
    with serve(live, "--max-calls", 3, "--max-bulk-calls", 1) as server, server.channel() as channel:
        stub = RatingServiceStub(channel)

        def outcomes():
            quote, batch = pb.QuoteRequest(policy=POLICY), pb.QuoteBatchRequest(policies=[POLICY])
            return stub.Quote.future(quote).code(), stub.QuoteBatch.future(batch).code()

        stream = stub.Score(chain([score], held_open(requests)), timeout=4)
        next(stream)
        assert outcomes() == (Code.OK, Code.RESOURCE_EXHAUSTED)
        stalled = [channel.stream_unary(QUOTE).future(held_open(requests), timeout=each) for each in (4, None, None)]
        assert outcomes() == (Code.RESOURCE_EXHAUSTED, Code.RESOURCE_EXHAUSTED)
        status, _, headers = server.http("/v1/quote", {"policy": POLICY})
        assert (status, headers["retry-after"], is_serving(channel)) == (429, "1", True)
        stalled[1].cancel()
        assert stream.code() == stalled[0].code() == Code.DEADLINE_EXCEEDED
        wait_until(lambda: outcomes() == (Code.OK, Code.OK), 3)
        with socket.create_connection(("127.0.0.1", server.http_port)) as slow:
            slow.sendall(b"POST /v1/quote HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{")
            assert slow.recv(100).startswith(b"HTTP/1.1 504")
        assert stalled[2].code() == Code.DEADLINE_EXCEEDED
        with busy(server, *[quotes] * 3) as (answers, failures):
            wait_until(lambda: failures or all(each.total() > 50 for each in answers))
        assert not failures
    for _ in range(4):
        requests.put(None)


def test_a_batch_stops_at_its_deadline(live):
    with serve(live) as server, server.stub() as stub:
        request = pb.QuoteBatchRequest(policies=[POLICY] * 10_000, explain=True)
        assert stub.QuoteBatch.future(request, timeout=0.2).code() == Code.DEADLINE_EXCEEDED
        [call] = wait_until(lambda: server.events("call"))
    assert (call["code"], call["policies"] < 10_000) == ("DEADLINE_EXCEEDED", True)


def test_memory_is_flat(live, frame, tmp_path):
    calls = int(os.environ.get("SOAK_CALLS", 100_000))
    refused, body = tmp_path / "refused", tmp_path / "body"
    refused.write_bytes(grpc_frame(pb.QuoteRequest(policy=POLICY | {"region": "Suoth"}).SerializeToString()))
    body.write_text(json.dumps({"policy": POLICY}))
    with serve(live) as server:

        def megabytes_after(count):
            url = f"http://{server.target}{QUOTE}"
            h2load(url, frame, "-c", 4, "-m", 8, "-n", count * 8 // 10).communicate()
            h2load(url, refused, "-c", 4, "-m", 8, "-n", count // 10).communicate()
            h2load(f"{server.url}/v1/quote", body, "-c", 4, "-n", count // 10, is_grpc=False).communicate()
            return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.workers[0])])) / 1024

        before, after = megabytes_after(20_000), megabytes_after(calls)
        assert server.counted("rating_policies_total") == 20_000 + calls
    print(f"{before:.1f} MB, then {after:.1f} MB after {calls:,} calls")
    assert after - before < 4


def test_an_empty_folder_is_not_ready_until_a_plan_is_published(tmp_path):
    (tmp_path / "live").mkdir()
    with serve(tmp_path / "live", env={"RATING_PROBE_PORT": "0"}) as server, server.channel() as channel:
        assert (is_serving(channel), server.http("/readyz")[0], server.http("/healthz")[0]) == (False, 503, 200)
        assert run("health", "--probe-port", server.probe_port).returncode == 1
        publish(write(tmp_path / "motor.json", motor()), tmp_path / "live")
        wait_until(lambda: is_serving(channel))
        assert run("health", "--probe-port", server.probe_port).returncode == 0


def test_it_will_not_start_on_files_that_conflict_or_on_nothing_but_bad_ones(live):
    write(live / "other.json", motor("1", 999))
    (live / "cut.json").write_text("{")
    with ThreadPoolExecutor() as pool:
        conflict, bad = pool.map(lambda plans: run("serve", plans, "--port", 0), (live, live / "cut.json"))
    assert (conflict.returncode, "other content" in conflict.stderr) == (2, True)
    assert (bad.returncode, "cut.json: is cut off" in bad.stderr) == (2, True)


def test_the_installed_grpcio_takes_the_short_way(server):
    assert not server.events("slower_grpc")


def test_a_large_plan_is_checked_apart_and_a_damaged_one_is_rejected(tmp_path):
    path = write(tmp_path / "postcodes.pb", postcodes(120_000))
    with serve(tmp_path) as server:
        assert server.http("/v1/quote", {"policy": {"postcode": "P0119999"}})[1]["outputs"] == {"premium": "150.00"}
        assert "llvmlite" not in Path(f"/proc/{server.process.pid}/maps").read_text()
        assert "pandas" not in Path(f"/proc/{server.workers[0]}/maps").read_text()
        (tmp_path / ".cut").write_bytes(path.read_bytes()[:-9])
        (tmp_path / ".cut").rename(tmp_path / "cut.pb")
        [rejected] = wait_until(lambda: server.events("plan_rejected"))
        assert "is cut off" in rejected["reason"]
