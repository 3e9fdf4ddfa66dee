"""Claiming the server's ports before any worker listens on them."""

import os
import socket

from rating_engine.errors import RatingError
from rating_engine.server.settings import Settings


def claim(settings: Settings, port: int, *, shared: bool = False) -> socket.socket:
    """A socket that holds the port without listening, so that callers are turned away until a worker is ready.

    Several gRPC workers can listen on one port only with SO_REUSEPORT, which would as silently let a second server in.
    So the port must first take a listener that shares nothing, and the `shared` holder then fails the next such test.
    """
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        with socket.create_server((settings.host, port), family=family) as test:
            address = test.getsockname()
        holder = socket.socket(family)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if shared:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind(address)
        if shared:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the host is unknown"
        raise RatingError(f"cannot listen on {settings.address(port)}: {reason}") from error
    return holder
