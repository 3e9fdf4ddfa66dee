"""Seeded damage to every kind of request. FUZZ_ROUNDS lengthens the run."""

import json
import os
import random
from collections import Counter
from decimal import Decimal

import pyarrow as pa
import pytest
from google.protobuf.json_format import MessageToDict

from rating_engine.client import ServiceError
from rating_engine.client.books import to_ipc
from rating_engine.errors import PolicyError
from rating_engine.generated import service_pb2 as pb
from rating_engine.parity.reference import Reference
from rating_engine.plan.plans import parse_plan
from rating_engine.server.calls import Call
from rating_engine.server.catalogue import Version
from rating_engine.server.grpc_server import GrpcMethods
from rating_engine.server.http_methods import Request, route
from rating_engine.server.metrics import SupervisorState
from rating_engine.server.service import Service
from rating_engine.server.settings import Settings
from tests.server.plans import HOUSEHOLD, POLICY, household, motor
from tests.server.running import wait_until

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1_500))
PLANS = {"motor": parse_plan(motor()), "household": parse_plan(household())}
POLICIES = {"motor": POLICY | {"fee": 10}, "household": HOUSEHOLD}
PIECES = [b"\x00", b"\xff\xff\xff\x7f", b"NaN", b"1e999", b"-", b"9" * 20, b"null", b"[", b"{", b'"', b"\\ud800", b"."]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    served = Service(Settings(tmp_path_factory.getbasetemp()))
    versions = []
    for name, plan in PLANS.items():
        plan.save(path := tmp_path_factory.mktemp("fuzz") / f"{name}.json")
        versions.append(Version.of(plan)._replace(paths=(path,)))
    served.install(SupervisorState(tuple(versions)))
    wait_until(lambda: served.versions.refresh() or served.ready, 180)
    return served


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 1, 2, 5])):
        at, span = chance.randrange(len(data)), chance.choice([1, 1, 2, 4, 8])
        match chance.randrange(6):
            case 0 | 1:
                data[at] ^= 1 << chance.randrange(8)
            case 2:
                data[at : at + span] = chance.randbytes(span)
            case 3:
                data[at : at + span] = chance.choice(PIECES)
            case 4:
                data[at:at] = data[at : at + span * 3]
            case 5:
                data[at : at + span] = b"7" * (span - 1)
    return bytes(data)


def answered(sound, answer):
    """The damaged requests that got a reply, with it. Any exception but a refusal fails the test."""
    chance, outcomes = random.Random(5), Counter()
    for _ in range(ROUNDS):
        data = damaged(sound, chance)
        try:
            reply = answer(Call("test", "test", "", 0), data)
        except (PolicyError, ServiceError) as error:
            outcomes["refused"] += bool(str(error).encode())
        else:
            outcomes["answered"] += 1
            yield data, reply
    assert min(outcomes["answered"], outcomes["refused"]) > ROUNDS / 200


def check_price(reference, policy, status, premium):
    """What gets a price must get the same one from the independent evaluator."""
    if status != "invalid":
        expected = reference.quote(policy)
        assert status == expected.status
        assert status == "declined" or Decimal(premium) == expected["premium"]


@pytest.mark.parametrize("name", PLANS)
def test_json_quotes(service, name):
    method, reference = route("/v1/quote")[0], Reference(PLANS[name])
    sound = json.dumps({"policy": POLICIES[name]}).encode()
    for data, reply in answered(sound, lambda call, data: method.answer(service, call, Request(name, b"", data))):
        reply = json.loads(reply)
        check_price(reference, json.loads(data)["policy"], reply["status"], reply["outputs"].get("premium"))


@pytest.mark.parametrize("name", PLANS)
def test_protobuf_batches(service, name):
    sound = pb.QuoteBatchRequest(plan=name, policies=[POLICIES[name]] * 2).SerializeToString(deterministic=True)
    reference = Reference(PLANS[name])
    for data, reply in answered(sound, GrpcMethods(service).quote_batch):
        results = pb.QuoteBatchResponse.FromString(reply).results
        for policy, result in zip(pb.QuoteBatchRequest.FromString(data).policies, results, strict=True):
            if result.status != "invalid":
                check_price(reference, MessageToDict(policy), result.status, result.outputs["premium"].amount)


@pytest.mark.parametrize("name", PLANS)
def test_protobuf_quotes_with_worksheets(service, name):
    sound = pb.QuoteRequest(plan=name, policy=POLICIES[name], explain=True).SerializeToString(deterministic=True)
    for _, reply in answered(sound, GrpcMethods(service).quote):
        assert pb.QuoteResponse.FromString(reply).plan == name


@pytest.mark.parametrize(
    ("name", "text"),
    [("motor", pa.string_view()), ("motor", pa.dictionary(pa.int8(), pa.string())), ("household", None)],
)
def test_arrow_books(service, name, text):
    book = pa.Table.from_pylist([POLICIES[name]] * 2)
    if text:
        book = book.set_column(1, "region", pa.array(["South", "9007199254740992"], text))
    method = route("/v1/score")[0]
    for data, reply in answered(
        to_ipc(book), lambda call, data: method.answer(service, call, Request(name, b"", data))
    ):
        assert pa.ipc.open_stream(reply).read_all().num_rows == pa.ipc.open_stream(data).read_all().num_rows
