"""TLS and bearer tokens, shared by gRPC and HTTP. Their files are read again when they change."""

import os
import re
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc

from rating_engine.client.client import is_loopback
from rating_engine.client.errors import ServiceError
from rating_engine.errors import RatingError
from rating_engine.server.logs import log
from rating_engine.server.settings import Settings
from rating_engine.server.tokens import digest, read_tokens


class Security:
    """Who may call is always what the files now say: one that is empty, damaged or gone admits nobody.

    Only the server's own certificate outlasts a fault in its files, since its two halves are seldom replaced at once.
    """

    def __init__(self, settings: Settings, *, strict: bool = True) -> None:
        """Without `strict`, only the want of a certificate stops it, so that a dead worker can always be replaced."""
        _check(settings)
        self._settings = settings
        self._callers: dict[bytes, str] | None = None
        self._pair: tuple[bytes, bytes] | None = None
        self._no_authority = False
        self._contents = self._read()
        faults = self._load()
        if faults and (strict or (settings.tls_cert and not self._pair)):
            raise RatingError("\n".join(faults))

    def authenticate(self, authorization: str) -> str | None:
        """The caller's name, if there are tokens."""
        if self._no_authority:
            raise ServiceError("UNAUTHENTICATED", "the server has no authority to check certificates against")
        if (callers := self._callers) is None:
            return None
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or (caller := callers.get(digest(token.strip()))) is None:
            raise ServiceError("UNAUTHENTICATED", "send a valid token as `authorization: Bearer <token>`")
        return caller

    def refresh(self) -> None:
        if (contents := self._read()) != self._contents:
            self._contents = contents
            if faults := self._load():
                log("error", "credentials_rejected", reason="; ".join(faults))
            else:
                log("info", "credentials_reloaded")

    def grpc_credentials(self) -> grpc.ServerCredentials | None:
        if not self._settings.tls_cert:
            return None
        mutual = self._settings.client_ca is not None
        return grpc.dynamic_ssl_server_credentials(self._certificate, lambda: self._certificate, mutual)

    def http_context(self) -> ssl.SSLContext | None:
        if not self._settings.tls_cert:
            return None
        context = self._context
        # OpenSSL calls this in every handshake, with or without a server name.
        context.sni_callback = lambda connection, *_: setattr(connection, "context", self._context)
        return context

    def _read(self) -> dict[Path | None, bytes]:
        settings, contents = self._settings, dict[Path | None, bytes]()
        for path in filter(None, (settings.tls_cert, settings.tls_key, settings.client_ca, settings.token_file)):
            with suppress(OSError):
                contents[path] = path.read_bytes()
        return contents

    def _load(self) -> list[str]:
        """Takes up all that is usable, and gives the faults of the rest."""
        settings = self._settings
        faults = self._load_tokens() if settings.token_file or settings.token else []
        return faults + (self._load_tls() if settings.tls_cert else [])

    def _load_tokens(self) -> list[str]:
        settings = self._settings
        text = self._contents.get(settings.token_file, b"").decode("utf-8-sig", "replace")
        callers, faults = read_tokens(text, str(settings.token_file))
        # The variable's tokens are separated by any space, but for the one that follows a name.
        more, more_faults = read_tokens(re.sub(r"(?<![:\s])\s+", "\n", settings.token), "RATING_TOKEN")
        self._callers, faults = callers | more, faults + more_faults
        if settings.token_file and settings.token_file not in self._contents:
            return [f"{settings.token_file} cannot be read", *faults]
        return faults if faults or self._callers else [f"{settings.token_file or 'RATING_TOKEN'} holds no token"]

    def _load_tls(self) -> list[str]:
        settings, faults = self._settings, []
        pair = self._contents.get(settings.tls_key, b""), self._contents.get(settings.tls_cert, b"")
        try:
            context, self._pair = _context(*pair), pair
        except OSError:
            faults.append(
                f"{settings.tls_cert} and {settings.tls_key} are not a PEM certificate and its unencrypted key"
            )
            if not self._pair:
                return faults
            context = _context(*self._pair)
        authorities = self._contents.get(settings.client_ca, b"") if settings.client_ca else None
        trusts = True
        if authorities is not None:
            context.verify_mode = ssl.CERT_REQUIRED
            try:
                context.load_verify_locations(cadata=authorities.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                self._no_authority, trusts = True, False
                faults.append(f"{settings.client_ca} holds no PEM certificate")
                authorities = self._pair[1]  # gRPC must have one, and `authenticate` refuses whoever gets through
        self._context = context
        self._certificate = grpc.ssl_server_certificate_configuration([self._pair], authorities)
        self._no_authority = not trusts
        return faults


def _check(settings: Settings) -> None:
    if bool(settings.tls_cert) != bool(settings.tls_key):
        raise RatingError("--tls-cert and --tls-key go together")
    if settings.client_ca and not settings.tls_cert:
        raise RatingError("--client-ca needs --tls-cert and --tls-key")
    if not (is_loopback(settings.host) or settings.allow_insecure or (settings.tls_cert and settings.authenticates)):
        raise RatingError(
            f"listening on {settings.host or 'every interface'} needs TLS (--tls-cert, --tls-key) and a way to "
            "authenticate callers (--token-file or --client-ca). If a proxy or mesh does both, pass --allow-insecure"
        )


def _context(key: bytes, cert: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with _as_path(cert) as cert_path, _as_path(key) as key_path:
        context.load_cert_chain(cert_path, key_path, password="")  # without one, OpenSSL would stop to ask
    return context


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """`ssl` takes a certificate only by path, and its file may have changed since. A pipe keeps a key off the disk."""
    reading, writing = os.pipe()

    def feed() -> None:
        with suppress(OSError), open(writing, "wb") as pipe:
            pipe.write(content)

    threading.Thread(target=feed, daemon=True).start()
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
