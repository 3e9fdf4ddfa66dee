"""`rating-engine serve`, and `health`, which probes it."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rating_engine.cli.group import SOME_FAILED, CouldNotRun
from rating_engine.libraries import refuse_old
from rating_engine.server.settings import Settings

_Command = Callable[..., None]
_PORT = click.IntRange(0, 65535)
_COUNT = click.IntRange(1)
_SECONDS = click.FloatRange(0)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)


def _setting(flags: str, kind: Any, explanation: str, **more: Any) -> Callable[[_Command], _Command]:
    name = flags.partition("/")[0].removeprefix("--").replace("-", "_")
    return click.option(
        flags,
        type=kind,
        default=getattr(Settings, name),
        show_default=True,
        envvar=f"RATING_{name.upper()}",
        show_envvar=True,
        help=explanation,
        **more,
    )


@click.command()
@click.argument("plans", type=click.Path(exists=True, path_type=Path), envvar="RATING_PLANS")
@_setting("--host", str, "The address to listen on.")
@_setting("--port", _PORT, "The gRPC port. 0 picks a free one, which the log gives.")
@_setting("--http-port", _PORT, "Also serve JSON, OpenAPI, metrics and a test page.")
@_setting("--probe-port", _PORT, "Also serve /healthz and /readyz, and nothing else, without TLS.")
@_setting("--workers", _COUNT, "Worker processes.")
@_setting("--reload-seconds", _SECONDS, "How often to look for new plan files. 0 never looks.")
@_setting("--journal", _FOLDER, "Record every quote in this folder before it is answered. It holds personal data.")
@_setting("--tls-cert", _FILE, "The server's PEM certificate chain.")
@_setting("--tls-key", _FILE, "Its unencrypted PEM key.")
@_setting("--client-ca", _FILE, "Require client certificates signed by these authorities.")
@_setting(
    "--token-file", _FILE, "Require one of these bearer tokens, each on a line as NAME: TOKEN. Or set RATING_TOKEN."
)
@_setting("--allow-insecure", bool, "Listen beyond loopback without TLS and authentication.", is_flag=True)
@_setting("--max-message-bytes", click.IntRange(4096, 2**30), "The largest request.")
@_setting("--max-batch-policies", click.IntRange(1, 10**6), "The most policies in one batch.")
@_setting("--max-calls", click.IntRange(1, 10**4), "The most calls in flight in each worker.")
@_setting("--max-bulk-calls", click.IntRange(1, 10**3), "The most batches and streams in flight in each worker.")
@_setting("--max-connection-seconds", click.IntRange(1, 10**6), "The age at which callers are asked to connect again.")
@_setting("--drain-seconds", _SECONDS, "How long calls in flight may take to finish after SIGTERM.")
@_setting("--log-calls/--no-log-calls", bool, "Log every call, and not only those that fail.")
def serve(**settings: Any) -> None:
    """Serve PLANS, a plan file or a folder of them, over gRPC and HTTP.

    New files in the folder are checked, verified and served without a restart. The log is JSON, on standard error.
    """
    if sys.platform == "win32":
        raise CouldNotRun("serve does not run on Windows; run it under WSL or in a Linux container")
    from rating_engine.server import supervisor

    refuse_old(("grpc", "google.protobuf", "google.rpc", "uvicorn"))  # a worker's failure would say less

    # A token is not a flag, since any user of the machine can read a command line.
    token = os.environ.get("RATING_TOKEN")
    if token is not None and not token.strip():
        raise click.UsageError("RATING_TOKEN is set but empty")
    supervisor.serve(Settings(token=token or "", **settings))


@click.command()
@_setting("--host", str, "The server's address.")
@click.option("--probe-port", type=_PORT, required=True, envvar="RATING_PROBE_PORT", show_envvar=True)
def health(host: str, probe_port: int) -> None:
    """Ask a server whether it is ready, on its probe port or a plain HTTP port. The exit status is 0 if so, else 1."""
    from http.client import HTTPConnection, HTTPException

    connection = HTTPConnection({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), probe_port, timeout=3)
    try:
        connection.request("GET", "/readyz")
        problem = (
            ""
            if connection.getresponse().status == 200
            else "the server holds no plan, cannot write its journal, or is stopping"
        )
    except (OSError, HTTPException) as error:
        problem = str(error)
    click.echo(f"not ready: {problem}" if problem else "ready")
    if problem:
        raise SystemExit(SOME_FAILED)
