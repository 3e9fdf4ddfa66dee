import json
import ssl

import grpc
import polars as pl
import pytest
import trustme
from click.testing import CliRunner

from rating_engine.cli.main import main
from rating_engine.client import ServiceError
from rating_engine.errors import RatingError
from rating_engine.server import logs
from rating_engine.server.calls import Call, CallTracker
from rating_engine.server.security import Security
from rating_engine.server.settings import Settings
from tests.server.plans import POLICY, motor, write
from tests.server.running import serve, wait_until

TOKEN = "first-secret-token"


class Authority:
    """An authority's file, with certificates for a server and a client."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        authority = trustme.CA()
        self.ca = folder / "ca.pem"
        authority.cert_pem.write_to_path(self.ca)
        for name in ("server", "client"):
            issued = authority.issue_cert("127.0.0.1")
            issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
            issued.private_key_pem.write_to_path(folder / f"{name}.key")
        self.flags = ("--tls-cert", folder / "server.pem", "--tls-key", folder / "server.key")
        self.client = {"cert": folder / "client.pem", "key": folder / "client.key"}


def outcomes(server, ca=None, token=None, cert=None, key=None):
    """The premium or the failure, over each protocol."""
    with server.client(ca=ca, token=token, cert=cert, key=key) as client:
        try:
            over_grpc = str(client.quote(POLICY)["premium"])
        except ServiceError as error:
            over_grpc = error.status
    context = ssl.create_default_context(cafile=ca) if ca else None
    if cert:
        context.load_cert_chain(cert, key)
    try:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        status, reply, _ = server.http("/v1/quote", {"policy": POLICY}, headers, context)
    except OSError:
        return over_grpc, "UNAVAILABLE"
    return over_grpc, reply["outputs"]["premium"] if status == 200 else reply["error"]["code"]


PRICED, NO_TOKEN, NO_CONNECTION = (("225.00",) * 2, ("UNAUTHENTICATED",) * 2, ("UNAVAILABLE",) * 2)


@pytest.mark.system
def test_tls_and_tokens_over_grpc_and_http_and_their_renewal(tmp_path):
    authority, tokens = Authority(tmp_path / "tls"), tmp_path / "tokens"
    tokens.write_bytes(f"\ufeff# the portal\r\n{TOKEN}\r\n".encode())
    flags = (*authority.flags, "--token-file", tokens, "--probe-port", 0)
    with serve(write(tmp_path / "motor.json", motor()), *flags) as server:
        assert outcomes(server, authority.ca, TOKEN) == PRICED
        assert outcomes(server, authority.ca) == outcomes(server, authority.ca, "# the portal") == NO_TOKEN
        assert outcomes(server, token=TOKEN) == NO_CONNECTION
        context = ssl.create_default_context(cafile=authority.ca)
        for path in ("/metrics", "/openapi.json", "/v1/plans", "/v1/plans/motor"):
            assert server.http(path, context=context)[0] == 401
        credentials = grpc.ssl_channel_credentials(authority.ca.read_bytes())
        with grpc.secure_channel(server.target, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
            for path in ("/rating.v1.RatingService/Score", "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"):
                assert channel.stream_stream(path)(iter([b""])).code() == grpc.StatusCode.UNAUTHENTICATED
            assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"")
        with server.client(ca=authority.ca, token=TOKEN) as client:
            assert client.score(pl.DataFrame([POLICY]))["premium"].to_list() == [225]
        assert CliRunner().invoke(main, ["health", "--probe-port", str(server.probe_port)]).exit_code == 0

        tokens.write_text("")
        wait_until(lambda: server.events("credentials_rejected"))
        assert outcomes(server, authority.ca) == outcomes(server, authority.ca, TOKEN) == NO_TOKEN
        (tmp_path / "tls" / "server.key").write_bytes(authority.client["key"].read_bytes())
        tokens.write_text("token-beside-a-mismatched-pair")
        wait_until(lambda: outcomes(server, authority.ca, "token-beside-a-mismatched-pair") == PRICED)
        renewed = Authority(tmp_path / "tls")
        tokens.write_text("second-secret-token")
        wait_until(lambda: outcomes(server, renewed.ca, "second-secret-token") == PRICED)
        assert outcomes(server, renewed.ca, TOKEN) == NO_TOKEN
        assert "secret-token" not in server.log
        assert all(json.loads(line) for line in server.log.split("\n")[:-1])


@pytest.mark.system
def test_mutual_tls_over_grpc_and_http(tmp_path):
    authority, stranger = Authority(tmp_path / "tls"), Authority(tmp_path / "stranger")
    callers = Authority(tmp_path / "callers")
    with serve(write(tmp_path / "motor.json", motor()), *authority.flags, "--client-ca", callers.ca) as server:
        assert outcomes(server, authority.ca, **callers.client) == PRICED
        assert outcomes(server, authority.ca) == outcomes(server, authority.ca, **stranger.client) == NO_CONNECTION
        (tmp_path / "tls" / "server.key").write_text("half of a renewal")
        callers.ca.write_bytes(stranger.ca.read_bytes())
        wait_until(lambda: outcomes(server, authority.ca, **stranger.client) == PRICED)
        assert outcomes(server, authority.ca) == outcomes(server, authority.ca, **callers.client) == NO_CONNECTION
        with server.client(ca=authority.ca, **stranger.client) as connected:
            connected.quote(POLICY)
            callers.ca.write_text("")
            wait_until(lambda: outcomes(server, authority.ca, **stranger.client) == NO_CONNECTION)
            with pytest.raises(ServiceError, match="no authority"):
                connected.quote(POLICY)


def caller_of(security, token):
    try:
        return security.authenticate(f"Bearer {token}")
    except ServiceError:
        return "refused"


def test_tokens_have_names_and_comments(tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text("portal: portal-token # until May\nbroker desk:\tdesk#token\n  bare:token\t# old: one\n")
    security = Security(Settings(tmp_path, token_file=tokens, token="cron: cron-token other-token"))
    expected = {
        "portal-token": "portal",
        "desk#token": "broker desk",
        "bare:token": "(unnamed)",
        "cron-token": "cron",
        "other-token": "(unnamed)",
        "portal-token # until May": "refused",
        "portal: portal-token": "refused",
    }
    assert {token: caller_of(security, token) for token in expected} == expected


@pytest.mark.parametrize(
    "after", [f"# {TOKEN}", f"portal: # {TOKEN}", "", "short", "short\nsecond-token", "\0\0", None]
)
def test_a_token_that_has_left_the_file_is_refused_whatever_else_is_wrong(tmp_path, after):
    (tokens := tmp_path / "tokens").write_text(TOKEN)
    security = Security(Settings(tmp_path, token_file=tokens))
    tokens.unlink() if after is None else tokens.write_text(after)
    security.refresh()
    for each in (security, Security(Settings(tmp_path, token_file=tokens), strict=False)):
        assert caller_of(each, TOKEN) == caller_of(each, "") == caller_of(each, "short") == "refused"
        assert (caller_of(each, "second-token") == "(unnamed)") == ("second" in (after or ""))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "rates.example"])
def test_beyond_loopback_needs_tls_and_authentication_or_the_flag(tmp_path, host):
    _, cert, _, key = Authority(tmp_path).flags
    tls = {"tls_cert": cert, "tls_key": key}
    for settings in ({}, tls, {"token": TOKEN}):
        with pytest.raises(RatingError, match="--allow-insecure"):
            Security(Settings(tmp_path, host, **settings))
    assert Security(Settings(tmp_path, host, token=TOKEN, **tls)).http_context()
    assert Security(Settings(tmp_path, host, allow_insecure=True)).http_context() is None


@pytest.mark.parametrize(
    ("flags", "env", "words"),
    [
        (["--tls-cert", "server.pem"], {}, "go together"),
        (["--client-ca", "ca.pem"], {}, "needs --tls-cert"),
        (["--tls-cert", "server.pem", "--tls-key", "client.key"], {}, "not a PEM certificate and its unencrypted key"),
        (["--token-file", "empty"], {}, "holds no token"),
        ([], {"RATING_TOKEN": ""}, "set but empty"),
        ([], {"RATING_TOKEN": "abc"}, "at least 8"),
        (["--port", "50999", "--http-port", "50999"], {}, "must differ"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(tmp_path, monkeypatch, flags, env, words):
    Authority(tmp_path)
    (tmp_path / "empty").touch()
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["serve", ".", "--port", "0", *flags], env=env)
    assert (result.exit_code, words in result.output) == (2, True)


def test_an_exceptions_text_reaches_neither_the_caller_nor_the_log(tmp_path, capfd):
    settings = Settings(tmp_path)
    try:
        float("Mrs " + "Smith")
    except ValueError as error:
        shown = CallTracker(settings, Security(settings)).fail(Call("grpc", "Quote", "id-1", 0), error)
    logs.finish()
    logged = capfd.readouterr().err
    assert (shown.status, "ValueError" in logged, "test_security.py" in logged) == ("INTERNAL", True, True)
    assert "Smith" not in logged + str(shown)
