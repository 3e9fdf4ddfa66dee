"""Times one worker of `rating-engine serve`, with its metrics and call log on, beside its peers.

`python -m benchmarks.serving [motor] [empty] [mlserver] [bulk] [journal] [neighbours] [memory] [table] [start]`.
h2load makes the calls, since a Python client would hide the cost. It sends one request again and again; no server keeps
a price.
"""

import json
import math
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

import click
import numpy as np
import pyarrow as pa

import exporter
import rating_engine
from benchmarks import serving_peers as peers
from benchmarks.models import book, twelve_term_plan
from rating_engine.batch.files import score_file
from rating_engine.client.books import to_ipc
from rating_engine.generated import service_pb2 as pb
from tests.server.load import grpc_frame, h2load
from tests.server.plans import postcodes, write
from tests.server.running import Server, serve, wait_until

ROUNDS = 5
CALLS = 2_000  # in each round, one at a time; twice as many under load
CALLERS = 16
BULK_ROWS = 4_000_000
BATCH, MOTOR_BATCH = 10_000, 1_000
MOTOR = peers.ROOT / "examples" / "motor"
MANIFEST_BYTES = 2 * 2**30  # the memory limit in docs/kubernetes.md
SERVICE = "/rating.v1.RatingService"


class Endpoint(NamedTuple):
    url: str
    request: bytes
    reply_size: int
    is_grpc: bool = True


class Figures(NamedTuple):
    """Microseconds with one call at a time, then under load."""

    median: float
    p99: float
    loaded_median: float
    loaded_p99: float
    rate: float


def _run(endpoint: Endpoint, calls: int, callers: int, folder: Path) -> tuple[float, float, float]:
    body, log = folder / "body", folder / "calls.log"
    body.write_bytes(grpc_frame(endpoint.request) if endpoint.is_grpc else endpoint.request)
    log.unlink(missing_ok=True)
    flags = ("-n", calls, "-c", callers, "--log-file", log)
    report = h2load(endpoint.url, body, *flags, is_grpc=endpoint.is_grpc).communicate()[0]
    # h2load cannot read a gRPC status, but a call that failed has no reply.
    received = int(re.search(r"\((\d+)\) data", report)[1])
    assert f"{calls} succeeded" in report and received == calls * (endpoint.reply_size + 5 * endpoint.is_grpc), report
    median, p99 = np.percentile(np.loadtxt(log, usecols=2), [50, 99])
    return median, p99, float(re.search(r"([\d.]+) req/s", report)[1])


def compare(endpoints: dict[str, Endpoint], folder: Path) -> list[Figures]:
    """The servers take turns, and each figure is the median of its rounds."""
    rounds: dict[str, list[tuple[float, ...]]] = {name: [] for name in endpoints}
    for endpoint in endpoints.values():
        _run(endpoint, 500, CALLERS, folder)
    for _ in range(ROUNDS):
        for name, endpoint in endpoints.items():
            rounds[name].append((*_run(endpoint, CALLS, 1, folder)[:2], *_run(endpoint, 2 * CALLS, CALLERS, folder)))
    figures = [Figures(*np.median(each, axis=0)) for each in rounds.values()]
    print(f"\n{'':30}{'one call at a time':>22}{f'{CALLERS} callers':>33}")
    print(f"{'':30}" + "".join(f"{name:>11}" for name in ("median µs", "p99 µs", "median µs", "p99 µs", "calls/s")))
    for name, each in zip(endpoints, figures, strict=True):
        print(f"{name:30}" + "".join(f"{figure:11,.0f}" for figure in each))
    return figures


def judge(what: str, ratio: float, *, least: float = 0, most: float = math.inf) -> bool:
    met = least <= ratio <= most
    target = f"at least {least}x" if least else f"at most {most}x"
    print(f"  {what}: {ratio:.2f}x (target {target}): {'met' if met else 'MISSED'}")
    return met


def _post(url: str, body: bytes) -> bytes:
    with suppress(OSError):  # not up yet
        return build_opener(ProxyHandler({})).open(Request(url, body, {"content-type": "application/json"})).read()
    return b""


def _best_seconds(work: Callable[[], Any]) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(seconds() for _ in range(ROUNDS))


@contextmanager
def _calling(url: str, request: bytes, folder: Path, *flags: Any) -> Iterator[None]:
    """Repeats a call while the block runs."""
    is_grpc, body = SERVICE in url, folder / f"load-{url.rpartition('/')[2]}"
    body.write_bytes(grpc_frame(request) if is_grpc else request)
    with h2load(url, body, "-D", 120, *flags, is_grpc=is_grpc) as load:
        try:
            yield
        finally:
            load.kill()


class Bench:
    def __init__(self, engine: rating_engine.Engine, server: Server, folder: Path) -> None:
        self.engine, self.server, self.folder = engine, server, folder
        self.policy = book(engine.plan, 1).row(0, named=True)
        self.expected = engine.quote(self.policy)["frequency"]

    def _grpc(self) -> Endpoint:
        request = pb.QuoteRequest(plan=self.engine.plan.name, policy=self.policy)
        with self.server.stub() as stub:
            reply = stub.Quote(request)
        assert reply.outputs["frequency"].number == self.expected
        url = f"http://{self.server.target}/rating.v1.RatingService/Quote"
        return Endpoint(url, request.SerializeToString(), reply.ByteSize())

    def _http(self) -> Endpoint:
        url = f"{self.server.url}/v1/quote"
        request = json.dumps({"plan": self.engine.plan.name, "policy": self.policy}).encode()
        reply = _post(url, request)
        assert json.loads(reply)["outputs"]["frequency"] == self.expected
        return Endpoint(url, request, len(reply), is_grpc=False)

    def motor(self) -> list[bool]:
        """The example manual and its sample policy, whose start date chooses the version."""
        policy = json.loads((MOTOR / "policy.json").read_bytes())
        exporter.build(MOTOR).save(path := self.folder / "motor.json")
        request, body = pb.QuoteRequest(policy=policy), json.dumps({"policy": policy}).encode()
        batch = pb.QuoteBatchRequest(policies=[policy] * MOTOR_BATCH)
        with (
            serve(path) as server,
            server.stub() as stub,
            peers.empty_handler(1) as one,
            peers.empty_handler(4) as four,
        ):
            reply, batch_reply = stub.Quote(request), stub.QuoteBatch(batch)
            http_reply, grpc = _post(url := f"{server.url}/v1/quote", body), f"http://{server.target}{SERVICE}"
            premiums = {each.outputs["premium"].amount for each in (reply, *batch_reply.results)}
            assert premiums == {json.loads(http_reply)["outputs"]["premium"]} == {"867.93"}
            endpoints = {
                "motor, gRPC": Endpoint(f"{grpc}/Quote", request.SerializeToString(), reply.ByteSize()),
                "motor, HTTP": Endpoint(url, body, len(http_reply), is_grpc=False),
                "empty handler, 1 thread": Endpoint(one, request.SerializeToString(), 0),
                "empty handler, 4 threads": Endpoint(four, request.SerializeToString(), 0),
            }
            ours, http, *empty = compare(endpoints, self.folder)
            batches = Endpoint(f"{grpc}/QuoteBatch", batch.SerializeToString(), batch_reply.ByteSize())
            rate = MOTOR_BATCH * np.median([_run(batches, 40, 2, self.folder)[2] for _ in range(ROUNDS)])
        print(f"QuoteBatch, {MOTOR_BATCH:,} at a time: {rate:,.0f} policies/s")
        return [
            judge("median / the better empty handler's", ours.median / min(each.median for each in empty), most=1),
            judge("calls/s / the better empty handler's", ours.rate / max(each.rate for each in empty), least=1.5),
            judge("HTTP median / gRPC's", http.median / ours.median, most=1),
            judge("HTTP calls/s / gRPC's", http.rate / ours.rate, least=1),
            judge("QuoteBatch policies/s / single calls'", rate / ours.rate, least=10),
        ]

    def empty(self) -> list[bool]:
        grpc = self._grpc()
        with peers.empty_handler(1) as single, peers.empty_handler(4) as several:
            endpoints = {
                "rating-engine, gRPC": grpc,
                "empty handler, 1 thread": Endpoint(single, grpc.request, 0),
                "empty handler, 4 threads": Endpoint(several, grpc.request, 0),
            }
            ours, *empty = compare(endpoints, self.folder)
        return [
            judge("median / the better empty handler's", ours.median / min(each.median for each in empty), most=1.1),
            judge("calls/s / the better empty handler's", ours.rate / max(each.rate for each in empty), least=0.85),
        ]

    def mlserver(self) -> list[bool]:
        peers.install_mlserver()
        with peers.mlserver(self.engine.plan, self.folder / "mlserver") as (grpc_port, http_port):
            rest_url = f"http://127.0.0.1:{http_port}/v2/models/model/infer"
            rest_request = peers.mlserver_rest_request(self.policy)
            rest_reply = wait_until(lambda: _post(rest_url, rest_request), 120)
            grpc_request, grpc_size, grpc_value = peers.mlserver_grpc_exchange(grpc_port, self.policy)
            for value in (grpc_value, json.loads(rest_reply)["outputs"][0]["data"][0]):
                assert math.isclose(value, self.expected, rel_tol=1e-12)
            endpoints = {
                "rating-engine, gRPC": self._grpc(),
                "MLServer, gRPC": Endpoint(f"http://127.0.0.1:{grpc_port}{peers.INFER}", grpc_request, grpc_size),
                "rating-engine, HTTP": self._http(),
                "MLServer, REST": Endpoint(rest_url, rest_request, len(rest_reply), is_grpc=False),
            }
            ours, theirs, http, rest = compare(endpoints, self.folder)
        latencies = zip(("median", "p99", "loaded median", "loaded p99"), ours, theirs, strict=False)
        return [
            judge("gRPC calls/s / MLServer's", ours.rate / theirs.rate, least=3),
            *(judge(f"gRPC {name} / MLServer's", mine / other, most=0.5) for name, mine, other in latencies),
            judge("HTTP calls/s / MLServer's", http.rate / rest.rate, least=3),
        ]

    def bulk(self) -> list[bool]:
        frame, source = book(self.engine.plan, BULK_ROWS), self.folder / "book.parquet"
        frame.write_parquet(source)
        with self.server.client() as client:
            assert client.score(frame).equals(self.engine.score(frame))
            remote = BULK_ROWS / _best_seconds(lambda: client.score(frame))
        local = BULK_ROWS / _best_seconds(lambda: score_file(self.engine, source, self.folder / "scored.parquet"))
        print(f"\n{BULK_ROWS:,} rows, with client and server on this machine")
        print(f"{'client.score':30}{remote / 1e6:11.2f}M rows/s")
        print(f"{'Parquet to Parquet in process':30}{local / 1e6:11.2f}M rows/s")
        return [judge("rate / in process", remote / local, least=0.5)]

    def journal(self) -> list[bool]:
        with serve(self.folder / "plan.json", "--journal", self.folder / "journal") as server:
            recorded = Bench(self.engine, server, self.folder)
            endpoints = {
                "gRPC": self._grpc(),
                "gRPC with the journal": recorded._grpc(),
                "HTTP": self._http(),
                "HTTP with the journal": recorded._http(),
            }
            figures = compare(endpoints, self.folder)
        return [
            judge(f"{name} calls/s with the journal / without", on.rate / off.rate, least=0.8)
            for name, off, on in zip(("gRPC", "HTTP"), figures[::2], figures[1::2], strict=True)
        ]

    def neighbours(self) -> list[bool]:
        """Four callers send full batches, and one sends 200 unknown keys a second to a table of a million rows."""
        plans, name = self.folder / "neighbours", self.engine.plan.name
        write(plans / "postcodes.pb", postcodes(1_000_000))
        self.engine.plan.save(plans / "plan.json")
        batch = {"plan": name, "policies": book(self.engine.plan, BATCH).to_dicts()}
        bad_key = pb.QuoteRequest(plan="postcodes", policy={"postcode": "QQ1 9ZZ"}).SerializeToString()
        with serve(plans) as server:
            bench, grpc = Bench(self.engine, server, self.folder), f"http://{server.target}{SERVICE}"
            quotes = {"gRPC": bench._grpc(), "HTTP": bench._http()}
            padded = pb.QuoteRequest(plan=name, policy=self.policy | {"memo": "x" * 20_000}).SerializeToString()
            quotes["gRPC, 20 kB"] = quotes["gRPC"]._replace(request=padded)
            batches = {
                "gRPC": (f"{grpc}/QuoteBatch", pb.QuoteBatchRequest(**batch).SerializeToString()),
                "HTTP": (f"{server.url}/v1/quote-batch", json.dumps(batch, separators=(",", ":")).encode()),
            }

            def p99s() -> Any:
                rounds = [[_run(each, CALLS // 2, 1, self.folder)[1] for each in quotes.values()] for _ in range(3)]
                return np.median(rounds, axis=0)

            quiet, met = p99s(), []
            for protocol, load in batches.items():
                before, start = server.counted("rating_policies_total", plan=name), time.perf_counter()
                with (
                    _calling(*load, self.folder, "-c", 4),
                    _calling(f"{grpc}/Quote", bad_key, self.folder, "--rps", 200),
                ):
                    wait_until(lambda before=before: server.counted("rating_policies_total", plan=name) > before)
                    busy = p99s()
                rate = (server.counted("rating_policies_total", plan=name) - before) / (time.perf_counter() - start)
                print(f"\nBeside batches over {protocol}, with {rate:,.0f} policies/s priced in all")
                for kind, alone, beside in zip(quotes, quiet, busy, strict=True):
                    met.append(judge(f"{kind} p99, {beside:,.0f} µs / {alone:,.0f} µs", beside / alone, most=5))
            assert server.counted("rating_refusals_total", plan="postcodes") > 100
        return met

    def memory(self) -> list[bool]:
        """Each of the costliest requests that the limits allow, from as many callers as they allow."""
        inputs, rows = [each.label for each in self.engine.plan.inputs], book(self.engine.plan, BATCH).to_dicts()
        nulls = [to_ipc(pa.table(dict.fromkeys(inputs, pa.nulls(count)))) for count in (400_000, 1_000_000)]
        lists = b'{"policy":{"memo":[' + b"[]," * 1_390_000 + b"[]]}}"
        with serve(self.folder / "plan.json", "--journal", self.folder / "memory") as server:
            grpc = f"http://{server.target}{SERVICE}"
            loads = [
                *(
                    (f"{grpc}/Score", pb.ScoreRequest(arrow=each, explain=True).SerializeToString(), 16)
                    for each in nulls
                ),
                (f"{server.url}/v1/score?explain=true", nulls[0], 16),
                (f"{grpc}/QuoteBatch", pb.QuoteBatchRequest(policies=rows, explain=True).SerializeToString(), 2),
                (f"{server.url}/v1/quote", lists, 256),
            ]
            for url, request, callers in loads:
                before = server.counted("rating_policies_total")
                with _calling(url, request, self.folder, "-c", callers):
                    time.sleep(8)
                wait_until(lambda: server.http("/v1/quote-batch", {"policies": []})[0] == 200)  # the queue has cleared
                priced = server.counted("rating_policies_total") - before
                print(f"{url.rpartition('/')[2]:20}{priced:11,.0f} policies; peak {server.peak_bytes / 2**20:,.0f} MiB")
            return [judge("peak memory / the manifest's", server.peak_bytes / MANIFEST_BYTES, most=1)]

    def table(self) -> list[bool]:
        """What all of a server's processes hold, once settled, for a table of a million rows."""
        with serve(write(self.folder / "table" / "postcodes.pb", postcodes(1_000_000))) as server:
            assert server.http("/v1/quote", {"policy": {"postcode": "P0999999"}})[1]["outputs"] == {"premium": "150.00"}
            time.sleep(2)
            own, libraries = server.held_bytes
        print(f"\nA table of a million rows: {own / 1e6:,.0f} MB, and {libraries / 1e6:,.0f} MB of the libraries' code")
        return [judge("memory / 500 MB", (own + libraries) / 500e6, most=1)]

    def start(self) -> list[bool]:
        """From starting a server to its first quote, with the kernel compiled ahead as in the Dockerfile."""
        kernel, body = self.folder / "kernel", {"policy": json.loads((MOTOR / "policy.json").read_bytes())}
        subprocess.run([sys.executable, "-m", "rating_engine.server.precompiled", kernel], check=True)
        exporter.build(MOTOR).save(path := self.folder / "motor.json")
        settings = {"RATING_PRECOMPILED": str(kernel), "NUMBA_CACHE_DIR": str(self.folder / "empty-cache")}
        start = time.perf_counter()
        with serve(path, env=settings) as server:
            assert server.http("/v1/quote", body)[1]["outputs"]["premium"] == "867.93"
            seconds = time.perf_counter() - start
        print(f"\nA new server's first quote: {seconds:.2f} s")
        return [judge("time / 3 s", seconds / 3, most=1)]


PARTS = ("motor", "empty", "mlserver", "bulk", "journal", "neighbours", "memory", "table", "start")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(parts: tuple[str, ...]) -> None:
    with TemporaryDirectory() as name:
        twelve_term_plan().save(path := Path(name, "plan.json"))
        engine = rating_engine.load(path)
        with serve(path) as server:
            bench = Bench(engine, server, Path(name))
            met = [each for part in parts or PARTS for each in getattr(bench, part)()]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
