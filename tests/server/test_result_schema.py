"""One form of result: real replies against the OpenAPI document, and every other interface against HTTP."""

import json
from typing import get_args, get_origin, get_type_hints

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator, ValidationError

import rating_engine
from rating_engine.cli.main import main
from rating_engine.generated import service_pb2 as pb
from rating_engine.plan.plans import parse_plan
from rating_engine.result_schema import RESULT_FIELDS
from tests.server import plans
from tests.server.plans import HOUSEHOLD, POLICY

PLANS = {"motor": plans.motor("2", 100), "household": plans.household()}
VALID = [
    ("motor", POLICY, "priced"),
    ("motor", {"age": 95, "region": "North", "fee": 0}, "referred"),
    ("motor", POLICY | {"age": 101}, "declined"),
    ("household", HOUSEHOLD, "priced"),
    ("household", HOUSEHOLD | {"vehicles": []}, "priced"),
    ("household", HOUSEHOLD | {"vehicles": [{"vin": "Škoda 1", "value": 0, "garaged": True}]}, "priced"),
]
INVALID = [("motor", {"age": 3}, "invalid"), ("household", HOUSEHOLD | {"vehicles": [{"vin": "V"}]}, "invalid")]


def closed(schema):
    """The published schemas allow new fields. Here a field that they do not list must fail."""
    if not isinstance(schema, dict):
        return schema
    return {key: closed(value) for key, value in schema.items()} | (
        {"additionalProperties": False} if "properties" in schema else {}
    )


@pytest.fixture(scope="module")
def validate(server):
    document = closed(server.http("/openapi.json")[1])
    for schema in document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)

    def check(path, status, reply):
        [operation] = document["paths"][path].values()
        schema = operation["responses"]["200" if status == 200 else "default"]["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": document["components"]}).validate(reply)

    return check


@pytest.mark.parametrize("explain", [False, True])
@pytest.mark.parametrize(("plan", "policy", "expected"), VALID + INVALID)
def test_replies_fit_the_openapi_document(server, validate, plan, policy, expected, explain):
    for prefix, options in (("/v1", {"plan": plan, "explain": explain}), (f"/v1/plans/{plan}", {"explain": explain})):
        status, reply, _ = server.http(f"{prefix}/quote", options | {"policy": policy})
        assert status == (400 if expected == "invalid" else 200)
        validate(f"{prefix}/quote", status, reply)
        status, reply, _ = server.http(f"{prefix}/quote-batch", options | {"policies": [policy]})
        assert reply["results"][0]["status"] == expected
        validate(f"{prefix}/quote-batch", status, reply)


def test_descriptions_and_failures_fit_it_too(server, validate):
    for path in ("/v1/plans", "/v1/plans/dated", "/v1/plans/household"):
        validate(path, *server.http(path)[:2])
    for body in ({"plan": "boat", "policy": POLICY}, {"plan": "dated", "policy": POLICY}, {}):
        validate("/v1/quote", *server.http("/v1/quote", body)[:2])


def test_the_document_rejects_a_reply_of_another_form(server, validate):
    path = "/v1/plans/motor/quote"
    reply = server.http(path, {"policy": POLICY, "explain": True})[1]
    line = reply["worksheet"][0]
    for change in (
        {"lines": []},
        {"outputs": {"premium": 225.0}},
        {"notes": [reply["notes"][0] | {"kind": "guess"}]},
        {"worksheet": [line | {"effect": "0.5"}]},
        {"worksheet": [{"kind": "step"}]},
    ):
        with pytest.raises(ValidationError):
            validate(path, 200, reply | change)


@pytest.mark.parametrize("explain", [False, True])
@pytest.mark.parametrize(("plan", "policy", "expected"), VALID + INVALID)
def test_the_command_prints_what_http_answers(server, tmp_path, plan, policy, expected, explain):
    arguments = ["quote", str(plans.write(tmp_path / "plan.json", PLANS[plan])), "-"] + [
        "--explain",
        "--json",
    ] * explain
    printed = json.loads(CliRunner().invoke(main, arguments, input=json.dumps(policy)).stdout)
    batch = server.http("/v1/quote-batch", {"plan": plan, "policies": [policy], "explain": explain})[1]
    [result] = batch.pop("results")
    assert (printed, printed["status"]) == (batch | result, expected)
    alone = server.http("/v1/quote", {"plan": plan, "policy": policy, "explain": explain})[1]
    if expected == "invalid":
        assert printed["refusals"] == alone["error"]["refusals"]
    else:
        assert printed == alone


@pytest.mark.parametrize(("plan", "policy", "expected"), VALID)
def test_a_worksheet_is_the_same_in_process_over_grpc_and_over_http(server, client, plan, policy, expected):
    local = rating_engine.load(parse_plan(PLANS[plan])).explain(policy).to_dict()
    assert (client.explain(policy, plan).to_dict(), local["status"]) == (local, expected)
    reply = server.http("/v1/quote", {"plan": plan, "policy": policy, "explain": True})[1]
    assert json.loads(json.dumps(local, default=str)).items() <= reply.items()


def test_the_proto_has_the_fields_of_a_result_and_no_others():
    def compare(fields, message, *others):
        assert {*fields, *others} == set(message.fields_by_name), message.name
        for name, kind in fields.items():
            if get_origin(kind) is tuple:
                compare(get_type_hints(get_args(kind)[0]), message.fields_by_name[name].message_type)

    compare(
        RESULT_FIELDS,
        pb.QuoteResponse.DESCRIPTOR,
        "plan",
        "version",
        "content_hash",
        "withdrawn",
        "candidate",
        "outputs",
        "quote_id",
    )
