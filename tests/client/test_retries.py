"""A call that a server turns away is sent again, whatever its size."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain

import grpc
import polars as pl
import pytest

from rating_engine.client import Client, ServiceError
from tests.server.plans import POLICY, motor, premium, write
from tests.server.running import serve


class Relay(grpc.GenericRpcHandler):
    """Passes calls on to a real server, once it has turned away so many that ask for a price."""

    def __init__(self, channel, refusals):
        self.channel, self.refusals = channel, refusals

    def service(self, details):
        def relay(requests, context):
            first = next(requests)
            if self.refusals and not details.method.endswith("DescribePlan"):
                self.refusals -= 1
                context.abort(grpc.StatusCode.UNAVAILABLE, "going down")
            yield from self.channel.stream_stream(details.method)(chain([first], requests))

        return grpc.stream_stream_rpc_method_handler(relay)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(write(tmp_path_factory.mktemp("served") / "motor.json", motor("1", 100))) as running:
        yield running


@contextmanager
def turned_away(server, times):
    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(server.target, options) as channel:
        relay = Relay(channel, times)
        front = grpc.server(ThreadPoolExecutor(2), [relay])
        port = front.add_insecure_port("127.0.0.1:0")
        front.start()
        try:
            with Client(f"127.0.0.1:{port}") as client:
                yield client
        finally:
            front.stop(0)
    assert not relay.refusals


@pytest.mark.parametrize("count", [1, 10_000])
def test_a_batch_is_sent_again(server, count):
    with turned_away(server, 3) as client:
        assert [each["premium"] for each in client.quote_batch([POLICY] * count)] == [premium(100)] * count


@pytest.mark.parametrize("count", [1, 100_000])
def test_a_book_is_sent_again(server, count):
    book = pl.DataFrame([POLICY]).sample(count, with_replacement=True)
    with turned_away(server, 3) as client:
        assert client.score(book)["premium"].value_counts().rows() == [(premium(100), count)]


def test_the_fourth_refusal_is_raised(server):
    with turned_away(server, 4) as client, pytest.raises(ServiceError, match="going down"):
        client.quote(POLICY)


def test_no_try_starts_after_the_deadline(server, monkeypatch):
    monkeypatch.setattr("rating_engine.client.client._PAUSES", (30,))
    with turned_away(server, 1) as client, pytest.raises(ServiceError, match="going down"):
        client.quote(POLICY)
