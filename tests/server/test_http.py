import json
import re
import socket

import pyarrow as pa
import pytest

from rating_engine.client.books import from_ipc, to_ipc
from tests.server import plans
from tests.server.plans import HOUSEHOLD, POLICY
from tests.server.running import serve, wait_until

QUOTE = "/v1/plans/motor/quote"


def test_a_quote_has_the_same_bits_as_over_grpc(server, client):
    status, reply, headers = server.http("/v1/quote", {"plan": "motor", "policy": POLICY}, {"X-Request-Id": "abc"})
    quote = client.quote(POLICY, "motor")
    assert (status, headers["x-request-id"]) == (200, "abc")
    assert reply == quote.priced_by._asdict() | {
        "status": "priced",
        "outputs": {"risk": quote["risk"], "premium": "225.00"},
        "notes": [quote.notes[0]._asdict()],
        "reasons": [],
    }


def test_every_type_of_output(server):
    assert server.http("/v1/plans/household/quote", {"policy": HOUSEHOLD})[1]["outputs"] == {
        "cover": {"V2": "400.00", "V1": "150.00"},
        "premium": "550.00",
        "share": 0.5,
        "cars": 2,
        "expiry": "2028-02-29",
        "preferred": False,
        "desk": "retail",
    }


def test_options_come_from_the_body_or_the_query(server):
    reply = server.http("/v1/plans/dated/quote?effective_date=2027-07-15&renewal=true", {"policy": POLICY})[1]
    assert reply["version"] == "jan"
    reply = server.http(QUOTE, {"policy": POLICY, "version": "1", "explain": True, "renewal": None})[1]
    assert ("premium", "205.00") in [(line["name"], line["value"]) for line in reply["worksheet"]]


def test_a_batch_and_a_book(server):
    results = server.http(f"{QUOTE}-batch", {"policies": [POLICY, POLICY | {"age": 3}]})[1]["results"]
    assert (results[0]["outputs"]["premium"], results[1]["refusals"][0]["field"]) == ("225.00", "age")
    _, arrow, headers = server.http("/v1/plans/motor/score?version=1", to_ipc(pa.Table.from_pylist([POLICY])))
    assert (from_ipc(arrow)["premium"].to_pylist(), headers["x-rating-version"]) == ([205], "1")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"policy": {"age": 40, "region": "South", "age": 20}}', "'age' more than once"),
        ('{"policy": {"age": NaN, "region": "South"}}', "age: "),
        ('{"policy": {"age": 1e999, "region": "South"}}', "age: "),
        ('{"policy": {"age": 40, "region": 9007199254740993}}', "region: "),
        ('{"policy": {"age": 40, "region": 9007199254740993.0}}', "region: "),
        ('{"policy": {"age": 40, "region": "South", "fee": 9007199254740993}}', "fee: "),
        ('{"policy": {"age": 40, "region": "South", "fees": 0}}', "fees: "),
        ('{"policy": {"age": 40, "region": "\\ud800"}}', "half of a Unicode character"),
        ('{"policy": {"age": 40, "region": "South"}, "versoin": "1"}', "versoin: is not a field"),
        ('{"policy": {"age": 40, "region": "South"}, "version": 1.10}', "version: must be a string"),
        ('{"policy": {"age": 40, "region": "South"}, "renewal": "false"}', "renewal: must be true or false"),
        ('{"policy": {"age": 40, "region": "South"}, "plan": "dated"}', "plan: is given twice"),
        ('{"age": 40, "region": "South"}', "policy: is missing"),
        ('{"policy": {"memo": ' + "[" * 16 + "]" * 16 + "}}", "nested more than 16 deep"),
        pytest.param('{"policy": ' + "[" * 90_000, "nested too deeply", id="deep"),
        ('{"policy": {"age": 40', "cut off"),
        ("", "not valid JSON"),
    ],
)
def test_doubtful_json_gets_no_price(server, body, words):
    status, reply, _ = server.http(QUOTE, body.encode())
    assert (status, reply["error"]["code"]) == (400, "INVALID_ARGUMENT")
    assert words in reply["error"]["message"]


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/v1/plans/boat/quote", {"policy": POLICY}, {}, 404),
        ("/v2/quote", {"policy": POLICY}, {}, 404),
        ("/../pyproject.toml", None, {}, 404),
        (QUOTE, None, {}, 405),
        (QUOTE, {"policy": {"memo": "x" * 200_000}}, {}, 413),
        (f"{QUOTE}-batch", {"policies": [POLICY] * 101}, {}, 413),
        (QUOTE, {"policy": POLICY}, {"X-Timeout-Ms": "0"}, 504),
        (QUOTE, {"policy": POLICY}, {"X-Timeout-Ms": "soon"}, 400),
        (QUOTE, {"policy": POLICY}, {"Host": "rebound.example"}, 403),
    ],
)
def test_failures_have_a_status_and_a_message(server, path, body, headers, status):
    found, reply, _ = server.http(path, body, headers)
    assert (found, bool(reply["error"]["message"])) == (status, True)


def test_bodies_as_real_clients_send_them(server):
    body = json.dumps({"policy": POLICY})
    javas_offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAAAAIAAAAB"}
    for data, headers in ((body.encode("utf-8-sig"), {}), (body.encode("utf-16"), {}), (body.encode(), javas_offer)):
        assert server.http(QUOTE, data, headers)[1]["outputs"]["premium"] == "225.00"


def test_openapi_has_each_plans_real_inputs(server):
    document = server.http("/openapi.json")[1]
    schemas = document["components"]["schemas"]
    body = document["paths"][QUOTE]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert body["properties"]["policy"] == {"$ref": "#/components/schemas/motor.Policy"}
    assert schemas["motor.Policy"]["required"] == ["age", "region"]
    assert schemas["motor.Policy"]["properties"]["age"]["minimum"] == 16
    assert schemas["motor.Policy"]["properties"]["fee"]["default"] == 25
    assert schemas["household.Policy"]["properties"]["class"]["enum"] == ["A", "B"]
    assert schemas["household.Policy"]["properties"]["vehicles"]["items"]["required"] == ["vin", "value", "garaged"]
    assert schemas["household.Outputs"]["properties"]["cover"]["additionalProperties"]["format"] == "decimal"


@pytest.fixture
def own_server(tmp_path):
    """The shared one may still be counting a stream that an earlier test abandoned."""
    plans.write(tmp_path / "motor.json", plans.motor("2", 100))
    plans.write(tmp_path / "household.json", plans.household())
    with serve(tmp_path, "--probe-port", 0) as server, server.client() as client:
        yield server, client


def test_metrics_count_calls_refusals_and_notes_by_field(own_server):
    server, client = own_server
    series = [
        ("rating_calls_total", {"door": "http", "method": "Quote", "code": "INVALID_ARGUMENT"}),
        ("rating_call_seconds_count", {"door": "grpc", "method": "Quote"}),
        ("rating_refusals_total", {"plan": "household", "field": "vehicles.value", "code": "out_of_range"}),
        ("rating_notes_total", {"plan": "motor", "field": "fee", "kind": "default"}),
        ("rating_policies_total", {"plan": "motor", "version": "2", "status": "priced"}),
    ]
    before = [server.counted(name, **labels) for name, labels in series]
    client.quote(POLICY, "motor")
    client.score(pa.Table.from_pylist([POLICY] * 10), "motor")
    vehicles = [{"vin": "V", "value": -1, "garaged": True}]
    server.http("/v1/plans/household/quote", {"policy": HOUSEHOLD | {"vehicles": vehicles}})
    after = [server.counted(name, **labels) for name, labels in series]
    assert [new - old for old, new in zip(before, after, strict=True)] == [1, 1, 1, 11, 11]


def test_logs_and_metrics_hold_nothing_that_a_caller_chose_but_its_request_id(server, client):
    secrets = [POLICY | {"region": "SECRET"}, POLICY | {"age": "SECRET"}, POLICY | {"SECRET": 1}]
    client.quote_batch(secrets, "motor")
    client.score(pa.Table.from_pylist([secrets[0]]), "motor")
    for policy in secrets:
        assert "SECRET" in server.http(QUOTE, {"policy": policy})[1]["error"]["message"]
    vehicles = [{"vin": "SECRET", "value": 1e300, "garaged": True}]
    assert server.http("/v1/plans/household/quote", {"policy": HOUSEHOLD | {"vehicles": vehicles}})[0] == 400
    for path in ("/v1/plans/SECRET/quote", "/SECRET", f"{QUOTE}?version=SECRET"):
        assert server.http(path, {"policy": POLICY})[0] == 404
    client.quote(POLICY, "motor", request_id='the "last"')
    [line] = wait_until(lambda: [each for each in server.events("call") if each["request_id"] == 'the "last"'])
    assert (line["method"], line["code"], line["plan"], line["version"]) == ("Quote", "OK", "motor", "2")
    assert "SECRET" not in server.log + server.http("/metrics")[1].decode()
    assert all(json.loads(each)["time"] for each in server.log.split("\n")[:-1])


def test_a_request_that_is_not_text_gets_no_advice_about_plan_files(server):
    status, reply, _ = server.http(QUOTE, '{"policy": {"region": "Évry"}}'.encode("cp1252"))
    assert (status, reply["error"]["message"]) == (400, "the request is not JSON text in UTF-8 (at byte 23)")


def test_one_connection_takes_a_head_request_a_wait_to_continue_and_requests_end_to_end(server):
    body = json.dumps({"plan": "motor", "policy": POLICY}).encode()
    post = b"POST /v1/quote HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n" % len(body)
    with socket.create_connection(("127.0.0.1", server.http_port), timeout=10) as connection:
        connection.sendall(b"HEAD /healthz HTTP/1.1\r\n\r\n")
        assert re.fullmatch(rb"HTTP/1.1 200 .*\r\n\r\n", connection.recv(1_000), re.S)
        connection.sendall(post + b"expect: 100-continue\r\n\r\n")
        assert connection.recv(1_000) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(body + post + b"\r\n" + body + post + b"connection: close\r\n\r\n" + body)
        replies = b"".join(iter(lambda: connection.recv(10_000), b"")).split(b"HTTP/1.1 200 OK")[1:]
    assert [json.loads(each.partition(b"\r\n\r\n")[2])["outputs"]["premium"] for each in replies] == ["225.00"] * 3
