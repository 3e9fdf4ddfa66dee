"""The servers that ours is timed against. Run as a module, this is the empty grpcio handler."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc

if TYPE_CHECKING:
    from rating_engine import Plan

ROOT = Path(__file__).parents[1]
MLSERVER = ROOT / "build" / "mlserver"
# MLServer needs an older protobuf than ours. httptools makes its REST quicker.
MLSERVER_PACKAGES = ["mlserver==1.7.1", "onnxruntime", "httptools"]
# MLServer's tracing has only pre-releases, which pip cannot resolve unless they are named.
MLSERVER_PACKAGES += [f"opentelemetry-instrumentation-{protocol}==0.67b1" for protocol in ("fastapi", "grpc")]
INFER = "/inference.GRPCInferenceService/ModelInfer"

# Only MLServer's environment has its messages, so it encodes the request and decodes the reply.
_GRPC_EXCHANGE = f"""
import json, sys, grpc
from mlserver.grpc import dataplane_pb2 as pb
target, texts, numbers = json.load(sys.stdin)
request = pb.ModelInferRequest(model_name="model", inputs=[
    dict(name="texts", datatype="BYTES", shape=[len(texts)], contents=dict(bytes_contents=map(str.encode, texts))),
    dict(name="numbers", datatype="FP64", shape=[len(numbers)], contents=dict(fp64_contents=numbers)),
]).SerializeToString()
channel = grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)])
reply = channel.unary_unary("{INFER}")(request, timeout=30, wait_for_ready=True)
value = pb.ModelInferResponse.FromString(reply).outputs[0].contents.fp64_contents[0]
print(json.dumps([request.hex(), len(reply), value]))
"""


@contextmanager
def _running(command: list[Any], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def empty_handler(threads: int) -> Iterator[str]:
    """Gives the URL of a stock grpcio server that decodes nothing and replies with nothing."""
    with _running([sys.executable, "-m", __spec__.name, str(threads)], stdout=subprocess.PIPE, cwd=ROOT) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}/empty.Empty/Call"


def install_mlserver() -> None:
    if not (MLSERVER / "installed").exists():
        print(f"Installing MLServer in {MLSERVER}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", MLSERVER], check=True)
        subprocess.run([MLSERVER / "bin" / "pip", "install", "-q", "--no-compile", *MLSERVER_PACKAGES], check=True)
        (MLSERVER / "installed").touch()


@contextmanager
def mlserver(plan: "Plan", folder: Path) -> Iterator[tuple[int, int]]:
    """Gives its gRPC and HTTP ports. It scores in its own process, with logs, metrics and compression off."""
    from benchmarks.peers import onnx_model

    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = first.getsockname()[1], second.getsockname()[1]
    settings = {"host": "127.0.0.1", "grpc_port": ports[0], "http_port": ports[1], "parallel_workers": 0}
    settings |= {"debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    model = {"name": "model", "implementation": "mlserver_runtime.Runtime", "parameters": {"uri": "model.onnx"}}
    folder.mkdir()
    (folder / "model.onnx").write_bytes(onnx_model(plan).SerializeToString())
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(json.dumps(model))
    env = os.environ | {"PYTHONPATH": str(ROOT / "benchmarks"), "ORT_DISABLE_TELEMETRY": "1"}
    with _running([MLSERVER / "bin" / "mlserver", "start", "."], cwd=folder, env=env, stdout=subprocess.DEVNULL):
        yield ports


def _by_type(policy: Mapping[str, Any]) -> tuple[list[str], list[float]]:
    texts = [value for value in policy.values() if isinstance(value, str)]
    return texts, [value for value in policy.values() if not isinstance(value, str)]


def mlserver_rest_request(policy: Mapping[str, Any]) -> bytes:
    tensors = zip(("texts", "numbers"), ("BYTES", "FP64"), _by_type(policy), strict=True)
    inputs = [{"name": name, "datatype": kind, "shape": [len(data)], "data": data} for name, kind, data in tensors]
    return json.dumps({"inputs": inputs}).encode()


def mlserver_grpc_exchange(port: int, policy: Mapping[str, Any]) -> tuple[bytes, int, float]:
    """The request, the size of its reply, and the answer."""
    given = json.dumps([f"127.0.0.1:{port}", *_by_type(policy)])
    output = subprocess.check_output([MLSERVER / "bin" / "python", "-c", _GRPC_EXCHANGE], input=given, text=True)
    request, size, value = json.loads(output)
    return bytes.fromhex(request), size, value


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(int(sys.argv[1])))
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")
    server.add_registered_method_handlers("empty.Empty", {"Call": handler})
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
