"""What one caller, or the machine, cannot take from the others."""

import queue
import resource
import shutil
import socket
import time
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection

import grpc
import numpy as np
import pyarrow as pa
import pytest

from rating_engine.client.books import from_ipc, to_ipc
from rating_engine.errors import PolicyError
from rating_engine.generated import service_pb2 as pb
from rating_engine.server import arrow
from tests.server.load import busy, http_quotes, quotes
from tests.server.plans import HOUSEHOLD, POLICY, motor, wide, write
from tests.server.running import serve, wait_until

Code = grpc.StatusCode


def test_a_batch_can_be_explained(client):
    worksheet, refused = client.quote_batch([POLICY, {"age": 3}], "motor", explain=True)
    assert ("premium", "225.00") in [(line.name, line.value) for line in worksheet.lines]
    assert isinstance(refused, PolicyError)


@pytest.mark.parametrize(("size", "status"), [(60_000, b"200"), (70_000, b"431")])
def test_headers_have_a_greatest_size(server, size, status):
    with socket.create_connection(("127.0.0.1", server.http_port), timeout=10) as connection:
        connection.sendall(b"GET /readyz HTTP/1.1\r\nx-memo: " + b"x" * size + b"\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 " + status


def test_slices_keep_every_row_and_weigh_items_and_repeated_text():
    def sizes(table, width):
        parts = list(arrow.slices(table, width))
        assert pa.concat_tables(parts).equals(table)
        return max(map(len, parts))

    assert sizes(pa.table({"age": pa.nulls(1_000)}), 100) == 1_000
    assert sizes(pa.table({"age": pa.nulls(1_000_000)}), 100) <= 15_000
    assert sizes(pa.Table.from_pylist([{"vehicles": HOUSEHOLD["vehicles"] * 50}] * 1_000), 100) <= 150
    assert sizes(pa.table({"id": pa.DictionaryArray.from_arrays(np.zeros(1_000, np.int8), ["x" * 6_400])}), 100) <= 150


@pytest.mark.system
def test_a_reply_past_the_limit_is_refused_in_bounded_memory_and_the_client_sends_less(tmp_path):
    with serve(write(tmp_path / "wide.json", wide(300))) as server, server.stub() as stub, server.client() as client:
        request = pb.ScoreRequest(arrow=to_ipc(pa.table({"x": pa.nulls(1_000_000)})), explain=True)
        calls = [stub.Score(iter([request])) for _ in range(4)]
        assert {(call.code(), "128 MiB" in call.details()) for call in calls} == {(Code.RESOURCE_EXHAUSTED, True)}
        assert server.peak_bytes < 2**30

        x = np.arange(70_000.0)
        assert (client.score(pa.table({"x": x}))["times_299"].to_numpy() == 299 * x).all()
        assert server.counted("rating_calls_total", method="Score", code="RESOURCE_EXHAUSTED") == 5
        reply = from_ipc(server.http("/v1/score", to_ipc(pa.table({"x": x[:20_000]})))[1])
        assert (reply["status"].num_chunks, reply["times_2"].to_pylist()) == (1, list(range(0, 40_000, 2)))


@pytest.mark.system
def test_a_batch_whose_reply_is_too_large_is_sent_again_in_parts(tmp_path):
    rule = {"name": "long", "when": "x > 0", "action": "refer", "message": "x" * 20_000}
    with serve(write(tmp_path / "wide.json", wide(2) | {"rules": [rule]})) as server, server.client() as client:
        policies = [{"x": n} for n in range(8_000)]
        assert server.http("/v1/quote-batch", {"policies": policies})[0] == 413
        assert [each["times_1"] for each in client.quote_batch(policies)] == list(range(8_000))


@pytest.mark.system
def test_silent_streams_and_half_sent_headers_are_ended(tmp_path):
    requests, batch = queue.Queue(), pb.QuoteBatchRequest(policies=[POLICY])
    with serve(write(tmp_path / "motor.json", motor())) as server, server.stub() as stub, ExitStack() as stack:
        streams = [stub.Score(iter(requests.get, None)) for _ in range(16)]
        stack.callback(lambda: [requests.put(None) for _ in streams])
        address = ("127.0.0.1", server.http_port)
        silent, half = (stack.enter_context(socket.create_connection(address, timeout=30)) for _ in range(2))
        half.sendall(b"POST /v1/quote HTTP/1.1\r\nhost: loc")
        stack.callback((idle := HTTPConnection(*address)).close)
        idle.request("GET", "/readyz")
        idle.getresponse().read()
        time.sleep(1)
        assert stub.QuoteBatch.future(batch).code() == Code.RESOURCE_EXHAUSTED
        assert silent.recv(12) == half.recv(12) == b"HTTP/1.1 408"
        wait_until(lambda: stub.QuoteBatch.future(batch).code() == Code.OK)
        idle.request("GET", "/readyz")
        assert idle.getresponse().status == 200


@pytest.mark.system
def test_replies_that_nobody_reads_hold_bounded_memory_and_are_let_go(tmp_path):
    body = to_ipc(pa.table({"x": pa.nulls(40_000)}))  # about 100 MB of reply
    with serve(write(tmp_path / "wide.json", wide(300))) as server, ExitStack() as stack:
        for _ in range(12):
            stack.callback((connection := HTTPConnection("127.0.0.1", server.http_port)).close)
            connection.request("POST", "/v1/score", body)
        wait_until(lambda: server.counted("rating_calls_total", method="Score") == 12)
        assert server.counted("rating_calls_total", code="RESOURCE_EXHAUSTED") > 6
        assert server.http("/v1/quote", {"policy": {}})[0] == 200
        wait_until(lambda: server.http("/v1/quote-batch", {"policies": [{}]})[0] == 200)
        assert server.peak_bytes < 1.5 * 2**30


@pytest.mark.system
def test_connections_are_renewed_without_losing_a_call(tmp_path):
    with serve(write(tmp_path / "motor.json", motor()), "--max-connection-seconds", 1, "--workers", 2) as server:
        with server.client() as client:

            def both_workers_answer_one_client():
                client.quote(POLICY)
                return {each["pid"] for each in server.events("call")} == set(server.workers)

            wait_until(both_workers_answer_one_client, 60)
        before = server.counted("rating_calls_total", method="Quote")
        # A call that is still in the caller's gRPC library when the notice comes is one that only the library can move.
        with busy(server, partial(quotes, resend_unseen=True), http_quotes) as (answers, failures):
            time.sleep(2.5)
        assert not failures
        assert server.counted("rating_calls_total", method="Quote") - before == sum(each.total() for each in answers)


@pytest.mark.system
def test_quotes_and_metrics_need_no_temporary_folder_and_no_room_on_a_disk(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    with serve(write(tmp_path / "motor.json", motor()), env={"TMPDIR": str(temporary)}) as server:
        shutil.rmtree(temporary)
        resource.prlimit(server.workers[0], resource.RLIMIT_FSIZE, (0, 0))
        assert server.http("/v1/quote", {"policy": POLICY})[0] == 200
        assert server.counted("rating_policies_total", status="priced") == 1
        assert server.counted("rating_call_seconds_bucket", method="Quote", le="+Inf") == 1
