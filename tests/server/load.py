"""Callers that keep a server busy, and note every outcome."""

import http.client
import json
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager
from decimal import Decimal

import grpc
import pyarrow as pa

from rating_engine.client.books import from_ipc, to_ipc
from rating_engine.generated import service_pb2 as pb
from tests.server.plans import POLICY


def quotes(server, **options):
    """Yields (version, the premiums given) for each call. So do the three below."""
    with server.stub(**options) as stub:
        while True:
            reply = stub.Quote(pb.QuoteRequest(policy=POLICY), timeout=20)
            yield reply.version, frozenset([Decimal(reply.outputs["premium"].amount)])


def batches(server):
    with server.stub() as stub:
        while True:
            reply = stub.QuoteBatch(pb.QuoteBatchRequest(policies=[POLICY] * 200), timeout=20)
            yield reply.version, frozenset(Decimal(each.outputs["premium"].amount) for each in reply.results)


def books(server):
    request = pb.ScoreRequest(arrow=to_ipc(pa.Table.from_pylist([POLICY] * 100)))
    with server.stub() as stub:
        while True:
            replies = list(stub.Score(iter([request] * 10), timeout=20))
            [version] = {each.version for each in replies}
            yield version, frozenset(value for each in replies for value in from_ipc(each.arrow)["premium"].to_pylist())


def http_quotes(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.http_port, timeout=20)
    while True:
        connection.request("POST", "/v1/quote", json.dumps({"policy": POLICY}).encode())
        reply = json.loads(connection.getresponse().read())
        yield reply["version"], frozenset([Decimal(reply["outputs"]["premium"])])


@contextmanager
def busy(server, *callers):
    """Runs each caller until the block ends or it fails. Gives a count of answers for each, and a list of failures."""
    answers, failures, done = [Counter() for _ in callers], [], threading.Event()

    def run(caller, counts):
        try:
            for answer in caller(server):
                counts[answer] += 1
                if done.is_set():
                    return
        except Exception as error:
            failures.append(error.code() if isinstance(error, grpc.RpcError) else type(error))

    threads = [threading.Thread(target=run, args=each) for each in zip(callers, answers, strict=True)]
    for thread in threads:
        thread.start()
    try:
        yield answers, failures
    finally:
        done.set()
        for thread in threads:
            thread.join()


def grpc_frame(data):
    return b"\0" + len(data).to_bytes(4, "big") + data


def h2load(url, body_file, *flags, is_grpc=True):
    """Starts h2load, whose cost for a call is a small part of a Python client's."""
    if is_grpc:
        flags += ("-H", "content-type: application/grpc", "-H", "te: trailers")
    else:
        flags += ("--h1", "-H", "content-type: application/json")
    return subprocess.Popen(["h2load", "-d", body_file, *map(str, flags), url], stdout=subprocess.PIPE, text=True)
