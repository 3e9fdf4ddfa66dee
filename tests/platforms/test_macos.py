"""BSD's rule for ports, which macOS has: a second socket may bind one only if both ask for SO_REUSEPORT."""

import errno
import socket
import weakref
from unittest.mock import patch

import pytest

from rating_engine.errors import RatingError
from rating_engine.server import supervisor
from rating_engine.server.settings import Settings


@pytest.fixture(autouse=True)
def bsd(monkeypatch):
    bound, bind = weakref.WeakSet(), socket.socket.bind

    def strictly(new, address):
        for old in bound:
            pair = (old, new) if old.fileno() >= 0 and old.getsockname() == address else ()
            if not all(each.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT) for each in pair):
                raise OSError(errno.EADDRINUSE, "Address already in use")
        bind(new, address)
        bound.add(new)

    monkeypatch.setattr(socket.socket, "bind", strictly)
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")


def test_the_worker_can_bind_its_port(tmp_path):
    ports = []

    def bind_as_grpc_does(self):
        with socket.create_server(("127.0.0.1", self._settings.port)) as listener:
            ports.append(listener.getsockname()[1])

    with patch.object(supervisor.Supervisor, "run", bind_as_grpc_does), patch.object(supervisor, "logs"):
        supervisor.serve(Settings(tmp_path, port=0, http_port=0))
    assert len(ports) == 1


def test_a_port_in_use_and_several_workers_are_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(RatingError, match="cannot listen"):
        supervisor.serve(Settings(tmp_path, port=other.getsockname()[1]))
    with pytest.raises(RatingError, match="--workers above 1 needs Linux"):
        supervisor.serve(Settings(tmp_path, port=0, workers=2))
