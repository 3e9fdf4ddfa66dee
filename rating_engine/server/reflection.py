"""gRPC reflection, under both of its names. grpcio has only v1alpha, whose messages v1 kept unchanged."""

from contextlib import suppress
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, text_format
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from rating_engine.generated import service_pb2 as pb

NAMES = (reflection.SERVICE_NAME, reflection.SERVICE_NAME.replace("v1alpha", "v1"))


class _Symbols:
    """A descriptor pool that also finds a method's file, which protobuf's own does not."""

    def __init__(self, pool: descriptor_pool.DescriptorPool) -> None:
        self._pool = pool

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pool, name)

    def FindFileContainingSymbol(self, symbol: str) -> Any:
        with suppress(KeyError):
            return self._pool.FindMethodByName(symbol).containing_service.file
        return self._pool.FindFileContainingSymbol(symbol)


def servicer() -> reflection.ReflectionServicer:
    """Every service that it lists has a description, since clients ask for them all."""
    pool = descriptor_pool.DescriptorPool()

    def add(file: descriptor_pb2.FileDescriptorProto) -> None:
        for name in file.dependency:
            add(_description(name))
        pool.Add(file)

    alpha = _description(reflection_pb2.DESCRIPTOR.name)
    renamed = text_format.Parse(text_format.MessageToString(alpha).replace("v1alpha", "v1"), type(alpha)())
    for file in (_description(pb.DESCRIPTOR.name), _description(health_pb2.DESCRIPTOR.name), alpha, renamed):
        add(file)
    services = [each.full_name for each in pb.DESCRIPTOR.services_by_name.values()]
    return reflection.ReflectionServicer((*services, health.SERVICE_NAME, *NAMES), _Symbols(pool))


def _description(name: str) -> descriptor_pb2.FileDescriptorProto:
    return descriptor_pb2.FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb)
