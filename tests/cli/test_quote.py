import json

import pytest
from click.testing import CliRunner

from rating_engine.cli.main import main
from rating_engine.plan.plans import parse_plan
from tests.batch.books import FLEET, home, saved

POLICY = {"sum_insured": 1250, "postcode": "01001", "alarm": True, "start": "2027-04-03"}
VANS = [{"plate": f"V{number}", "value": 1000} for number in (1, 2, 3)]


@pytest.fixture
def quote(tmp_path):
    def run(policy, *options, plan=None):
        (plan or home()).save(tmp_path / "plan.json")
        path = saved(tmp_path, policy if isinstance(policy, str) else json.dumps(policy), "policy.json")
        return CliRunner().invoke(main, ["quote", str(tmp_path / "plan.json"), str(path), *options])

    return run


def test_a_quote_is_json_with_amounts_as_strings(quote):
    result = quote("\ufeff" + json.dumps(POLICY))
    assert result.exit_code == 0
    assert json.loads(result.stdout) == {
        "status": "priced",
        "outputs": {"premium": "66.50"},
        "notes": [],
        "reasons": [],
        "plan": "home",
        "version": "2027.01",
        "content_hash": home().content_hash,
    }


def test_a_small_amount_has_no_exponent(quote):
    plan = home().replace(steps=[{"name": "premium", "formula": "round(sum_insured * 1e-10, 9)"}])
    assert json.loads(quote(POLICY, plan=plan).stdout)["outputs"] == {"premium": "0.000000125"}


def test_an_invalid_policy_exits_with_1_and_names_each_field(quote):
    result = quote(POLICY | {"sum_insured": -1, "alarm": None})
    assert result.exit_code == 1
    refusals = json.loads(result.stdout)["refusals"]
    assert [(each["field"], each["code"]) for each in refusals] == [
        ("sum_insured", "out_of_range"),
        ("alarm", "missing"),
    ]
    assert "Invalid policy: alarm: " in result.stderr


@pytest.mark.parametrize("options", [[], ["--explain"]])
def test_a_decline_is_an_answer(quote, options):
    result = quote({"vans": VANS}, *options, plan=parse_plan(FLEET))
    assert result.exit_code == 0
    assert "declined" in result.stdout
    assert "Too many vans" in result.stdout


def test_the_worksheet_as_a_table_and_as_data(quote):
    table = quote(POLICY, "--explain").stdout
    assert [line.split()[:2] for line in table.splitlines() if line.startswith("step")] == [
        ["step", "base"],
        ["step", "premium"],
    ]
    assert table.endswith("Status: priced\npremium = 66.50\n")
    lines = json.loads(quote(POLICY, "--explain", "--json").stdout)["worksheet"]
    assert (lines[0]["kind"], lines[1]["kind"], lines[-1]["value"]) == ("input", "lookup", "66.50")


def test_a_policy_cannot_steer_the_terminal(quote):
    output = quote({"vans": [{"plate": "\x9b2J", "value": 1}]}, "--explain", plan=parse_plan(FLEET)).stdout
    assert "van_premium[ 2J] = 0.01" in output
    assert "\x9b" not in output


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"alarm": true, "alarm": false}', "gives 'alarm' more than once"), ("[]", "one JSON object"), ("{", "cut off")],
)
def test_a_file_that_is_no_policy_exits_with_2(quote, text, message):
    result = quote(text)
    assert result.exit_code == 2
    assert "policy.json" in result.stderr
    assert message in result.stderr
