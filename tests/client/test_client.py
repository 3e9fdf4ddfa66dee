import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import rating_engine
from rating_engine import DeclinedError, PolicyError
from rating_engine.client import Client, ServiceError
from rating_engine.plan.plans import parse_plan
from rating_engine.server.settings import Settings
from rating_engine.server.supervisor import reserve_port
from tests.server.plans import HOUSEHOLD, POLICY, household, motor, premium


@pytest.fixture(scope="module")
def engine():
    return rating_engine.load(parse_plan(motor("2")))


def outcome(quote, *arguments):
    try:
        answer = quote(*arguments)
    except PolicyError as error:
        return [refusal[:2] for refusal in error.refusals]
    return repr(sorted(answer.items())), answer.status, answer.notes, answer.reasons


def test_a_quote_names_the_plan_that_priced_it(client, engine):
    quote = client.quote(POLICY, "motor")
    assert str(quote["premium"]) == "225.00"
    assert quote.priced_by == ("motor", "2", engine.content_hash)
    assert client.quote(POLICY, "motor", version="1")["premium"] == premium(90)
    assert client.quote(POLICY, content_hash=engine.content_hash) == quote


def test_a_date_chooses_the_version(client):
    assert client.quote(POLICY, "dated", effective_date=date(2027, 7, 15))["premium"] == premium(300)
    assert client.quote(POLICY, "dated", effective_date="2027-07-15", renewal=True)["premium"] == premium(200)


def test_every_type_of_output_arrives_as_itself(client):
    expected = {
        "cars": 2,
        "cover": {"V2": Decimal("400.00"), "V1": Decimal("150.00")},
        "desk": "retail",
        "expiry": date(2028, 2, 29),
        "preferred": False,
        "premium": Decimal("550.00"),
        "share": 0.5,
    }
    assert repr(dict(client.quote(HOUSEHOLD, "household"))) == repr(expected)


@pytest.mark.parametrize("field", ["age", "region", "fee", "undeclared"])
def test_python_values_are_read_as_in_this_process(client, engine, field):
    values = [None, "", "30", 0, 30, 30.5, 85, 95, 101, True, " south", 2**53, 2**53 + 1, float(2**53), 10**400]
    values += [float("nan"), Decimal("30.0"), np.int64(30), np.float32(30.5), np.True_, np.str_("North"), pd.NA]
    values += [[], [30], {"a": 1}, b"30", object()]
    for value in values:
        policy = POLICY | {field: value}
        assert outcome(client.quote, policy, "motor") == outcome(engine.quote, policy), value


def test_dates_are_read_as_in_this_process(client):
    engine = rating_engine.load(parse_plan(household()))
    noon = datetime(2027, 3, 1, 12)
    for start in (noon, noon.date(), pd.Timestamp("2027-03-01"), np.datetime64("2027-03-01"), pd.NaT, 20270301):
        policy = HOUSEHOLD | {"start": start}
        assert outcome(client.quote, policy, "household") == outcome(engine.quote, policy), start


def test_a_refusal_arrives_whole(client, engine):
    policy = {"age": 12, "region": "Suoth"}
    with pytest.raises(PolicyError) as local:
        engine.quote(policy)
    with pytest.raises(PolicyError) as remote:
        client.quote(policy, "motor")
    assert remote.value.refusals == local.value.refusals


def test_a_declined_quote_has_no_amount(client):
    quote = client.quote(POLICY | {"age": 105}, "motor")
    with pytest.raises(DeclinedError, match="No cover over 100"):
        quote["premium"]


def test_the_worksheet_is_the_engines(client, engine):
    assert client.explain(POLICY, "motor") == engine.explain(POLICY)


@pytest.mark.parametrize("padding", ["", "x" * 5_000])
def test_a_batch_past_the_servers_limits_is_split(client, padding):
    policies = [POLICY | {"fee": fee if fee % 7 else "free", "memo": padding} for fee in range(250)]
    results = client.quote_batch(policies, "motor")
    assert [each.field if isinstance(each, PolicyError) else each["premium"] for each in results] == [
        200 + fee if fee % 7 else "fee" for fee in range(250)
    ]


def test_a_batch_for_a_dated_plan_is_not_given_the_latest_rates(client):
    with pytest.raises(ServiceError, match="dated is dated"):
        client.quote_batch([POLICY], "dated")


def test_describe_and_list(client):
    described = client.describe("household")
    assert described.inputs == parse_plan(household()).inputs
    assert described.outputs[0] == ("cover", "amount", 2, "vehicles")
    assert described.levels == {"tier": ("A", "B")}
    assert client.describe("dated").effective.renewal == "2027-08-01"
    assert [each.version for each in client.plans()] == ["jan", "jul", "7", "1", "2"]


def test_other_failures_give_their_status(client, tmp_path):
    with pytest.raises(ServiceError, match="no plan 'boat'") as caught:
        client.quote(POLICY, "boat")
    assert caught.value.status == "NOT_FOUND"
    with reserve_port(Settings(tmp_path), 0) as silent, Client(f"127.0.0.1:{silent.getsockname()[1]}") as nobody:
        with pytest.raises(ServiceError, match=nobody.target) as caught:
            nobody.quote(POLICY)
        assert caught.value.status == "UNAVAILABLE"


def test_the_client_imports_neither_the_kernel_nor_a_frame_library():
    code = "import sys, rating_engine.client; print({'numba', 'polars', 'pyarrow', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
