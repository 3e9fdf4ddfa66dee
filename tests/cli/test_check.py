import json

import pytest
from click.testing import CliRunner

from rating_engine.cli.main import main
from rating_engine.plan.files import parse_plan
from tests.batch.books import saved
from tests.scoring.plans import code_plan

PLAN = {
    "format_version": 1,
    "name": "ages",
    "inputs": [{"name": "age", "type": "number", "min": 18, "max": 90}],
    "tables": [
        {
            "name": "band",
            "keys": [{"name": "age", "type": "number", "match": "range", "cells": ["[18,25)", "[30,90]"]}],
            "columns": [{"name": "factor", "numbers": [2, 1]}],
        }
    ],
    "steps": [{"name": "premium", "formula": "round(100 * band, 2)"}],
    "cases": [{"policy": {"age": 20}, "expected": {"premium": "200.00"}}],
}


@pytest.fixture
def check(tmp_path):
    return lambda plan: CliRunner().invoke(main, ["check", str(saved(tmp_path, json.dumps(plan), "plan.json"))])


def test_a_sound_plan_gets_its_summary_gaps_and_hash(check):
    result = check(PLAN)
    assert result.exit_code == 0
    assert result.stdout.startswith("Plan ages")
    assert "[25,30)" in result.stdout.partition("Gaps")[2]
    assert result.stdout.endswith(f"1 verification case passes.\nContent hash: {parse_plan(PLAN).content_hash}\n")


def test_every_fault_is_printed_with_its_path(check):
    result = check(PLAN | {"steps": [{"name": "premium", "formula": "100 * bands"}], "outputs": ["price"]})
    assert result.exit_code == 2
    assert "steps[0].formula: " in result.stderr
    assert "outputs[0]: " in result.stderr


def test_a_failed_case_is_a_fault(check):
    result = check(PLAN | {"cases": [{"policy": {"age": 20}, "expected": {"premium": "200.01"}}]})
    assert result.exit_code == 2
    assert "cases[0]" in result.stderr


def test_a_stored_plan_with_a_mistake_still_loads_and_has_it_listed(check, tmp_path):
    result = check(PLAN | {"steps": [{"name": "premium", "formula": "round(band * 10% + 25, 2)"}], "cases": []})
    assert result.exit_code == 0
    assert "steps[0].formula: % in a formula is a remainder" in result.stdout.partition("Mistakes")[2]
    assert "No faults" not in result.stdout
    assert CliRunner().invoke(main, ["check", "--strict", str(tmp_path / "plan.json")]).exit_code == 2


def test_a_stored_case_that_is_now_refused_is_listed(tmp_path):
    case = {"name": "short", "policy": {"x": "1"}, "expected": {"premium": "2"}}
    parse_plan(code_plan(["01", "*"]) | {"name": "codes", "cases": [case]}).save(tmp_path / "codes.json")
    result = CliRunner().invoke(main, ["check", str(tmp_path / "codes.json")])
    assert result.exit_code == 0
    assert "cases: short: status should be priced, but is invalid" in result.output
    assert "case passes" not in result.output
