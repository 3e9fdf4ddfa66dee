"""The connection to a server."""

import ipaddress
import json
import os
from pathlib import Path

import grpc

from rating_engine.errors import RatingError

File = str | os.PathLike[str] | None

# Pricing changes nothing, so a call that met a server going down is safe to send again. grpcio gives CANCELLED to a
# call that reaches a server just as it stops; it never retries one that the caller cancelled.
_RETRIES = {
    "name": [{"service": "rating.v1.RatingService"}],
    "retryPolicy": {
        "maxAttempts": 4,
        "initialBackoff": "0.05s",
        "maxBackoff": "1s",
        "backoffMultiplier": 3,
        "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"],
    },
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def open_channel(target: str, has_token: bool, tls: bool | None, ca: File, cert: File, key: File) -> grpc.Channel:
    local = is_loopback(target.rpartition(":")[0])
    if "://" in target and target.startswith("http"):
        raise RatingError(f"{target} is a URL; give the gRPC address as HOST:PORT")
    if (cert is None) != (key is None):
        raise RatingError("a client certificate needs both cert and key")
    options = [
        ("grpc.max_receive_message_length", -1),
        ("grpc.service_config", json.dumps({"methodConfig": [_RETRIES], "loadBalancingConfig": [{"round_robin": {}}]})),
        # Workers share out connections, not calls, so each client keeps its own.
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.enable_http_proxy", int(not local)),
    ]
    if tls is None:
        tls = bool(ca or cert or (has_token and not local))
    if not tls:
        return grpc.insecure_channel(target, options)
    files = (None if file is None else Path(file).read_bytes() for file in (ca, key, cert))
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(*files), options)
