"""The settings of `serve`. The command line's help says what each setting means."""

from dataclasses import dataclass, field
from pathlib import Path

MAX_ARROW_ROWS = 1_000_000
MAX_REPLY_BYTES = 128 * 2**20
MAX_HEADER_BYTES = 64 * 2**10
SLOW_REQUEST_SECONDS = 10  # for a request to arrive, once its call is admitted


@dataclass(frozen=True)
class Settings:
    plans: Path
    host: str = "127.0.0.1"
    port: int = 50051
    http_port: int | None = None
    probe_port: int | None = None
    workers: int = 1
    reload_seconds: float = 0.5
    journal: Path | None = None

    tls_cert: Path | None = None
    tls_key: Path | None = None
    client_ca: Path | None = None
    token_file: Path | None = None
    token: str = field(default="", repr=False)
    allow_insecure: bool = False

    max_message_bytes: int = 4 * 2**20
    max_batch_policies: int = 10_000
    max_calls: int = 256
    max_bulk_calls: int = 16
    max_connection_seconds: int = 300

    drain_seconds: float = 20.0
    log_calls: bool = True

    @property
    def authenticates(self) -> bool:
        return bool(self.client_ca or self.token_file or self.token)

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"
