"""Breakdowns over HTTP and gRPC, on plans whose Shapley values can be worked out by hand."""

from decimal import Decimal

import pytest
from jsonschema import Draft202012Validator

from rating_engine.client import ServiceError
from rating_engine.errors import PolicyError
from rating_engine.plan.plans import parse_plan
from tests.server.plans import motor, write
from tests.server.running import serve
from tests.server.test_result_schema import closed

OLD, YOUNG = {"age": 40, "region": "North"}, {"age": 20, "region": "South"}
MARCH, SEPTEMBER = {"start": "2027-03-01", "cars": 1}, {"start": "2027-09-01", "cars": 2}
WIDE = [f"x{number}" for number in range(14)]


def dated(version, month, rate):
    return {
        "format_version": 2,
        "name": "dated",
        "version": version,
        "effective": {"new_business": f"2027-{month}-01", "renewal": f"2027-{month}-15"},
        "term_start": "start",
        "inputs": [{"name": "start", "type": "date"}, {"name": "cars", "type": "integer", "reference": "1"}],
        "steps": [{"name": "premium", "formula": f"round({rate} * cars, 2)"}],
    }


JULY = SEPTEMBER | {"start": "2027-07-10"}  # under July's rates for new business, and January's for a renewal
JANUARY_HASH = parse_plan(dated("jan", "01", 100)).content_hash


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("breakdowns")


@pytest.fixture(scope="module")
def server(folder):
    wide = {
        "format_version": 2,
        "name": "wide",
        "inputs": [{"name": name, "type": "number", "reference": "1"} for name in WIDE],
        "steps": [{"name": "premium", "formula": f"round({' * '.join(WIDE)}, 2)"}],
    }
    for number, plan in enumerate((motor(), dated("jan", "01", 100), dated("jul", "07", 120), wide)):
        write(folder / "plans" / f"{number}.json", plan)
    with serve(folder / "plans", "--journal", folder / "journal") as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.mark.parametrize(
    ("plan", "policy", "options", "parts"),
    [
        ("motor", YOUNG, {"against": OLD}, {"region": "125.00", "age": "75.00"}),
        ("motor", OLD, {"against": OLD}, {}),
        ("dated", SEPTEMBER, {}, {"cars": "120.00"}),
        ("dated", SEPTEMBER, {"against": MARCH}, {"cars": "110.00", "(rates)": "30.00", "start": "0.00"}),
        (
            "dated",
            SEPTEMBER,
            {"against": MARCH, "effective_date": "2027-09-01"},
            {"cars": "110.00", "(rates)": "30.00", "start": "0.00"},
        ),
        ("dated", SEPTEMBER, {"against": MARCH, "version": "jan"}, {"cars": "100.00", "start": "0.00"}),
        ("dated", SEPTEMBER, {"against": MARCH, "against_version": "jul"}, {"cars": "120.00", "start": "0.00"}),
        ("dated", SEPTEMBER, {"against_version": "jan"}, {"(rates)": "40.00"}),
        ("dated", SEPTEMBER, {"against_version": "jul"}, {}),
        ("dated", SEPTEMBER, {"against_content_hash": JANUARY_HASH}, {"(rates)": "40.00"}),
        ("dated", SEPTEMBER, {"against": JULY, "renewal": True}, {"(rates)": "40.00", "start": "0.00"}),
        ("dated", SEPTEMBER, {"against": JULY, "renewal": True, "against_renewal": False}, {"start": "0.00"}),
        ("dated", SEPTEMBER, {"against": JULY, "against_renewal": True}, {"(rates)": "40.00", "start": "0.00"}),
    ],
)
def test_both_protocols_give_the_parts(server, client, folder, plan, policy, options, parts):
    status, reply, _ = server.http("/v1/breakdown", {"plan": plan, "policy": policy} | options)
    assert status == 200, reply
    assert [(part["path"], part["amount"]) for part in reply["parts"]] == list(parts.items())
    assert Decimal(reply["premium"]) - Decimal(reply["against"]) == sum(map(Decimal, parts.values()))
    assert "error" not in reply
    served = client.breakdown(policy, plan, **options)
    assert served.priced_by._asdict() | served.to_dict() == reply
    assert not any(file.read_bytes() for file in (folder / "journal").rglob("*.jsonl"))


def test_an_estimate_states_its_error_and_fits_the_openapi_document(server, client):
    policy, path = dict.fromkeys(WIDE, 2), "/v1/plans/wide/breakdown"
    reply, document = server.http(path, {"policy": policy})[1], closed(server.http("/openapi.json")[1])
    schema = document["paths"][path]["post"]["responses"]["200"]["content"]["application/json"]["schema"]
    Draft202012Validator(schema | {"components": document["components"]}).validate(reply)
    served = client.breakdown(policy, "wide")
    assert (served.difference, served.error) == (2**14 - 1, Decimal(reply["error"]))


@pytest.mark.parametrize(
    ("plan", "policy", "options", "words"),
    [
        ("motor", OLD, {}, "has no reference values"),
        ("motor", OLD, {"against": YOUNG, "output": "tax"}, "no output 'tax'"),
        ("motor", OLD | {"age": 101}, {"against": OLD}, "declined"),
        ("motor", OLD, {"against": OLD | {"age": 101}}, "against: "),
        ("motor", OLD, {"against": {}}, "in against"),
        ("dated", MARCH, {"against": MARCH | {"renewal": True}}, "`ignores`, in against"),
        ("dated", MARCH, {"against": MARCH | {"start": "soon"}}, "in against"),
        ("dated", MARCH | {"version": "jul"}, {}, "chooses the version"),
    ],
)
def test_errors_are_the_callers(server, client, plan, policy, options, words):
    status, reply, _ = server.http(f"/v1/plans/{plan}/breakdown", {"policy": policy} | options)
    assert (status, words in reply["error"]["message"]) == (400, True), reply
    with pytest.raises((PolicyError, ServiceError), match=words):
        client.breakdown(policy, plan, **options)


def test_a_request_is_read_strictly(server):
    for more, status in (({"against": []}, 400), ({"agianst": OLD}, 400), ({"against_version": "9"}, 404)):
        assert server.http("/v1/plans/motor/breakdown", {"policy": OLD} | more)[0] == status
    assert server.http("/v1/plans/motor/quote", {"policy": OLD, "output": "premium"})[0] == 400
