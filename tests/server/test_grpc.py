import time

import grpc
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.rpc import error_details_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from grpc_status import rpc_status

from rating_engine.client.books import from_ipc, to_ipc
from rating_engine.generated import service_pb2 as pb
from tests.server.plans import HOUSEHOLD, POLICY

Code = grpc.StatusCode


def failure(method, request, **options):
    with pytest.raises(grpc.RpcError) as caught:
        list(method(request, timeout=10, **options))
    return caught.value


def detail(error, kind):
    message = kind()
    assert any(each.Unpack(message) for each in rpc_status.from_call(error).details)
    return message


def structs(policies):
    """Protobuf 5 takes a dict for one Struct, but not for each of a list."""
    return [pb.QuoteRequest(policy=policy).policy for policy in policies]


def scoring(*tables):
    return iter([pb.ScoreRequest(plan="motor", arrow=to_ipc(table)) for table in tables])


def test_models_are_doubles_and_amounts_are_decimal_strings(stub):
    reply = stub.Quote(pb.QuoteRequest(plan="motor", policy=POLICY))
    assert reply.outputs["risk"].number == pytest.approx(200, rel=1e-14)
    assert (reply.outputs["premium"].amount, reply.status, reply.version) == ("225.00", "priced", "2")
    assert [(note.kind, note.field) for note in reply.notes] == [("default", "fee")]
    assert not reply.worksheet


def test_a_bad_policy_gets_field_violations_and_the_plan_that_refused_it(stub):
    error = failure(stub.Quote, pb.QuoteRequest(plan="motor", policy=POLICY | {"region": "Suoth"}))
    [violation] = detail(error, error_details_pb2.BadRequest).field_violations
    assert (error.code(), violation.field, violation.reason) == (Code.INVALID_ARGUMENT, "region", "UNSEEN_LEVEL")
    assert detail(error, error_details_pb2.ErrorInfo).metadata["version"] == "2"


def test_an_unknown_plan_is_not_found(stub):
    assert failure(stub.Quote, pb.QuoteRequest(plan="é" * 9_000, policy=POLICY)).code() == Code.NOT_FOUND


def test_long_errors_never_turn_into_resource_exhausted(stub):
    vehicles = [{"vin": str(index), "value": "€" * 200, "garaged": "€" * 200} for index in range(100)]
    request = pb.QuoteRequest(plan="household", policy=HOUSEHOLD | {"vehicles": vehicles})
    for _ in range(20):
        error = failure(stub.Quote, request)
        assert error.code() == Code.INVALID_ARGUMENT
    assert detail(error, error_details_pb2.BadRequest).field_violations[0].field.startswith("vehicles[")


def test_a_value_with_no_kind_does_not_take_the_default(stub):
    request = pb.QuoteRequest(plan="motor", policy=POLICY)
    request.policy.fields["fee"].Clear()
    assert failure(stub.Quote, request).details().startswith("fee: ")


def test_a_request_without_a_policy_is_refused(stub):
    assert failure(stub.Quote, pb.QuoteRequest(plan="motor")).details() == "policy: is missing"


def test_a_batch_has_a_result_or_an_error_for_each_policy(stub):
    policies = [POLICY, POLICY | {"age": 3}, POLICY | {"age": 95}, POLICY | {"age": 105}]
    reply = stub.QuoteBatch(pb.QuoteBatchRequest(plan="motor", policies=structs(policies), explain=True))
    assert [each.status for each in reply.results] == ["priced", "invalid", "referred", "declined"]
    assert (reply.version, reply.results[1].refusals[0].code) == ("2", "out_of_range")
    assert ("premium", "225.00") in [(line.name, line.value) for line in reply.results[0].worksheet]


def test_each_limit_has_its_refusal(stub):
    large = failure(stub.Quote, pb.QuoteRequest(plan="motor", policy={"memo": "x" * 200_000}))
    assert (large.code(), "200000" in large.details()) == (Code.RESOURCE_EXHAUSTED, True)
    many = failure(stub.QuoteBatch, pb.QuoteBatchRequest(plan="motor", policies=structs([POLICY] * 101)))
    assert (many.code(), "the limit is 100" in many.details()) == (Code.RESOURCE_EXHAUSTED, True)
    nested = POLICY
    for _ in range(16):
        nested = POLICY | {"memo": nested}
    deep = failure(stub.Quote, pb.QuoteRequest(plan="motor", policy=nested))
    assert (deep.code(), deep.details()) == (Code.INVALID_ARGUMENT, "policy: is nested more than 16 deep")


def test_a_stream_answers_each_request_and_keeps_to_one_version(stub):
    arrow = to_ipc(pa.Table.from_pylist([POLICY]))
    requests = [pb.ScoreRequest(plan="motor", version="1", arrow=arrow), pb.ScoreRequest(arrow=arrow)]
    assert [from_ipc(each.arrow)["premium"][0].as_py() for each in stub.Score(iter(requests))] == [205, 205]
    requests[1].version = "2"
    assert "first request" in failure(stub.Score, iter(requests)).details()


def test_a_caller_that_does_not_read_is_held_back(server):
    book = pa.table({"age": np.full(15_000, 40, np.int8), "region": pa.array(["South"] * 15_000)})
    request, sent = next(scoring(book)), []

    def endless():
        while True:
            sent.append(1)
            yield request

    with server.stub() as stub:
        replies = stub.Score(endless())
        next(replies)
        counts = [0]
        while counts[-1] != len(sent) and len(sent) < 2_000:
            counts.append(len(sent))
            time.sleep(0.5)
        replies.cancel()
    assert len(sent) < 2_000


def test_arrow_that_stands_for_far_more_than_its_size_is_refused(stub):
    assert "1,000,000 rows" in failure(stub.Score, scoring(pa.table({"age": pa.nulls(10**9)}))).details()
    lists = pa.ListArray.from_arrays([0, 10**9], pa.nulls(10**9))
    assert "1,000,000 rows" in failure(stub.Score, scoring(pa.table({"age": lists}))).details()
    repeated = pa.DictionaryArray.from_arrays(np.zeros(90_000, np.int8), ["x" * 90_000])
    assert "256 MiB" in failure(stub.Score, scoring(pa.table({"region": repeated}))).details()
    views = pl.Series(["x" * 90_000]).new_from_index(0, 6_000)
    repeated = views.to_arrow(compat_level=pl.CompatLevel.newest())
    assert "256 MiB" in failure(stub.Score, scoring(pa.table({"region": repeated}))).details()


@pytest.mark.parametrize("column", [pa.array(["South"]), pa.array(["South"]).dictionary_encode()])
def test_compressed_arrow_is_refused(stub, column):
    table, sink = pa.table({"age": [40], "region": column}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    request = pb.ScoreRequest(plan="motor", arrow=sink.getvalue().to_pybytes())
    assert "compressed" in failure(stub.Score, iter([request])).details()


def test_health_and_both_versions_of_reflection(server):
    with server.channel() as channel:
        for name in ("", "rating.v1.RatingService"):
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
            assert reply.status == reply.SERVING
        for version in ("v1", "v1alpha"):
            reflect = channel.stream_stream(f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo")
            request = reflection_pb2.ServerReflectionRequest(file_containing_symbol="rating.v1.RatingService")
            assert b"QuoteBatch" in next(reflect(iter([request.SerializeToString()])))


def test_reflection_describes_every_service_that_it_lists(server):
    with server.channel() as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        pool, names = DescriptorPool(database), database.get_services()
        assert "grpc.reflection.v1.ServerReflection" in names
        assert all(pool.FindServiceByName(name).methods for name in names)
        fresh = ProtoReflectionDescriptorDatabase(channel)
        assert fresh.FindFileContainingSymbol("rating.v1.RatingService.Quote").name == "rating/v1/service.proto"


def test_bytes_that_are_no_request_and_calls_with_no_request(server):
    with server.channel() as channel:
        path = "/rating.v1.RatingService/Quote"
        assert failure(channel.unary_unary(path), b"\xff\xff").code() == Code.INVALID_ARGUMENT
        assert failure(channel.stream_unary(path), iter([])).code() == Code.INVALID_ARGUMENT
        assert failure(channel.unary_unary(path + "s"), b"").code() == Code.UNIMPLEMENTED
