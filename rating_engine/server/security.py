"""TLS and bearer tokens, shared by gRPC and HTTP. Their files are read again when they change."""

import hashlib
import ssl
from pathlib import Path

import grpc

from rating_engine.client.client import is_loopback
from rating_engine.client.errors import ServiceError
from rating_engine.errors import RatingError
from rating_engine.server.logs import log
from rating_engine.server.settings import Settings

MIN_TOKEN_LENGTH = 8


class Security:
    def __init__(self, settings: Settings) -> None:
        _check(settings)
        self._settings = settings
        self._contents = self._read()
        self._load(self._contents)

    def authenticate(self, authorization: str) -> None:
        if self._digests is not None:
            scheme, _, token = authorization.partition(" ")
            if scheme.lower() != "bearer" or _digest(token.strip()) not in self._digests:
                raise ServiceError("UNAUTHENTICATED", "send a valid token as `authorization: Bearer <token>`")

    def refresh(self) -> None:
        """Loads changed files. If they are unusable, such as a new key beside an old certificate, the old ones stay."""
        try:
            contents = self._read()
        except OSError:
            contents = {}
        if contents == self._contents:
            return
        self._contents = contents
        try:
            self._load(contents or self._read())
            log("info", "credentials_reloaded")
        except (RatingError, OSError) as error:
            log("error", "credentials_rejected", reason=str(error))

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

    def _read(self) -> dict[Path, bytes]:
        settings = self._settings
        paths = (settings.tls_cert, settings.tls_key, settings.client_ca, settings.token_file)
        return {path: path.read_bytes() for path in paths if path}

    def _load(self, contents: dict[Path, bytes]) -> None:
        settings = self._settings
        digests = _token_digests(settings, contents[settings.token_file] if settings.token_file else b"")
        if settings.tls_cert and settings.tls_key:
            self._context = _context(settings.tls_cert, settings.tls_key, settings.client_ca)
            self._certificate = grpc.ssl_server_certificate_configuration(
                [(contents[settings.tls_key], contents[settings.tls_cert])],
                contents[settings.client_ca] if settings.client_ca else None,
            )
        self._digests = digests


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


def _context(cert: Path, key: Path, client_ca: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")  # without one, OpenSSL would stop to ask
    except ssl.SSLError as error:
        raise RatingError(f"{cert} and {key} are not a PEM certificate and its unencrypted key") from error
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        try:
            context.load_verify_locations(client_ca)
        except ssl.SSLError as error:
            raise RatingError(f"{client_ca} holds no PEM certificate") from error
    return context


def _token_digests(settings: Settings, content: bytes) -> frozenset[bytes] | None:
    if not (settings.token_file or settings.token):
        return None
    lines = [line.strip() for line in content.decode("utf-8-sig", "replace").splitlines()]
    tokens = [line for line in lines if line and not line.startswith("#")] + settings.token.split()
    source = settings.token_file or "RATING_TOKEN"
    if not tokens:
        raise RatingError(f"{source} holds no token")
    if not all(len(each) >= MIN_TOKEN_LENGTH and each.isascii() and each.isprintable() for each in tokens):
        raise RatingError(f"{source}: each token must be at least {MIN_TOKEN_LENGTH} ASCII characters, one to a line")
    return frozenset(map(_digest, tokens))


def _digest(token: str) -> bytes:
    """Comparing digests tells a caller nothing about a token by how long it takes."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
