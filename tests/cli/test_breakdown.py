import json
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import rating_engine
from exporter.authoring.building import build_manual
from rating_engine.cli.main import main

MOTOR = Path(__file__).parents[2] / "examples" / "motor"
MANUAL = """
name: home
inputs:
  rooms: {type: integer, min: 1, reference: 4}
  area: {type: text, values: [Coast, Inland], reference: Inland}
steps:
  premium: round(RATE * rooms * (2 if area == "Coast" else 1), 2)
rules:
  large: {decline_if: rooms > 20, message: Too large}
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rate in (("old", "10"), ("new", "12")):
        Path("plan.yaml").write_text(MANUAL.replace("RATE", rate))
        build_manual(tmp_path).plan.save(f"{name}.json")
    for name, rooms in (("policy", 6), ("smaller", 5), ("invalid", 0)):
        Path(f"{name}.json").write_text(json.dumps({"rooms": rooms, "area": "Coast"}))


def run(command):
    return CliRunner().invoke(main, command.split())


def test_the_table_runs_from_the_reference_premium_to_the_policys():
    assert run("breakdown new.json policy.json").stdout.splitlines()[2:] == [
        "against   48.00",
        "  area   +60.00  Inland → Coast",
        "  rooms  +36.00  4 → 6",
        "premium  144.00",
    ]


def test_a_renewal_as_json():
    found = json.loads(run("breakdown new.json policy.json --against smaller.json --earlier old.json --json").stdout)
    assert {part["path"]: part["amount"] for part in found["parts"]} == {"rooms": "22.00", "(rates)": "22.00"}
    assert (found["plan"], found["premium"], found["against"]) == ("home", "144.00", "100.00")


def test_exit_statuses():
    invalid = run("breakdown new.json policy.json --against invalid.json")
    assert (invalid.exit_code, "in against" in invalid.stderr) == (1, True)
    assert run("breakdown new.json policy.json --of tax").exit_code == 2


def test_top_reasons_keep_to_their_rows():
    Path("book.csv").write_text("rooms,area\n6,Coast\n0,Coast\n4,Inland\n5,Coast,extra\n30,Coast\n2,inland\n")
    assert run("score new.json book.csv --top-reasons 2 -o out.parquet").exit_code == 1
    assert pl.read_parquet("out.parquet").select(
        "top_reason_1", "top_reason_1_amount", "top_reason_2_change"
    ).rows() == [
        ("area", Decimal(60), "4 → 6"),
        *[(None, None, None)] * 4,
        ("rooms", Decimal(-24), None),
    ]


def test_top_reasons_need_reference_values():
    plan = rating_engine.load("new.json").plan
    plan.replace(inputs=tuple(one.replace(reference=None) for one in plan.inputs)).save("bare.json")
    Path("book.csv").write_text("rooms,area\n6,Coast\n")
    result = run("score bare.json book.csv --top-reasons 2")
    assert (result.exit_code, result.stdout, "no reference values" in result.stderr) == (2, "", True)


def test_top_reasons_of_policies_with_lists_are_those_of_the_breakdown():
    (plan := build_manual(MOTOR).plan).save("motor.json")
    policy = json.loads((MOTOR / "policy.json").read_text())
    Path("book.jsonl").write_text(json.dumps(policy))
    row = json.loads(run("score motor.json book.jsonl --top-reasons 1 --output-format jsonl").stdout)
    amount = rating_engine.load(plan).breakdown(policy).parts["drivers[D2].birth_date"]
    assert (row["top_reason_1"], row["top_reason_1_amount"]) == ("drivers[D2].birth_date", str(amount))
