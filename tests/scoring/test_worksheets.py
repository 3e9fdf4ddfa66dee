import json
import math
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import exporter
import rating_engine
from rating_engine.cli.main import main
from rating_engine.plan.plans import Plan

EXAMPLE = Path(__file__).parents[2] / "examples" / "motor"
POLICY = json.loads((EXAMPLE / "policy.json").read_text())


@pytest.fixture(scope="module")
def motor():
    return rating_engine.load(exporter.build(EXAMPLE / "plan.yaml"))


def engine_of(**parts):
    inputs = [{"name": "x", "type": "number", "description": "Miles a year"}, {"name": "zone", "type": "text"}]
    return rating_engine.load(Plan(format_version=1, name="test", inputs=inputs, **parts))


def test_a_long_worksheet_is_a_summary_until_the_detail_is_asked_for(motor, tmp_path):
    motor.plan.save(tmp_path / "plan.json")
    command = ["quote", str(tmp_path / "plan.json"), str(EXAMPLE / "policy.json")]
    short, full = (CliRunner().invoke(main, [*command, option]).stdout for option in ("--explain", "--detail"))
    for text in (short, str(motor.explain(POLICY))):
        rows = [row.split() for row in text.splitlines()]
        assert len(rows) <= 24
        assert ["vehicles[V2]", "178.14", "148.67"] in rows
        assert ["premium", "=", "867.93"] in rows
    assert full.startswith(motor.explain(POLICY).summary(), full.index("Status"))
    assert (full.count("178.144"), "\nrounding" in full) == (1, False)
    fleet = POLICY | {"vehicles": [POLICY["vehicles"][0] | {"id": f"V{number}"} for number in range(40)]}
    assert "and 28 more" in str(motor.explain(fleet))


def test_a_young_driver_is_shown_against_the_reference_age(motor):
    [line] = [one for one in motor.explain(POLICY).lines if one.kind == "term" and "21" in one.inputs.values()]
    first, second = POLICY["drivers"]
    older = POLICY | {"drivers": [first, second | {"birth_date": "1982-01-01"}]}
    ratio = motor.quote(POLICY)["liability_premium"]["V2"] / motor.quote(older)["liability_premium"]["V2"]
    assert line.base.endswith("age = 45")
    assert math.exp(line.effect - line.base_effect) == pytest.approx(float(ratio), rel=1e-3)
    assert f"{math.exp(line.effect - line.base_effect):.4f}" in motor.explain(POLICY).detail()


def test_each_input_is_shown(motor):
    sent = {name: value for name, value in POLICY.items() if name != "payment"}
    shown = {line.item: line.inputs for line in motor.explain(sent).lines if line.kind == "input"}
    assert shown[""] == {"start_date": "2027-03-01", "postcode": "01001", "payment": "annual (default)"}
    assert shown["vehicles[V2]"] == {name: str(value) for name, value in POLICY["vehicles"][1].items()}


def test_the_working_is_by_item_with_the_manuals_labels_and_units(motor):
    sections = {part.partition("\n")[0]: part for part in motor.explain(POLICY).detail().split("\n\n")}
    assert list(sections)[-5:] == ["drivers[D1]", "drivers[D2]", "vehicles[V1]", "vehicles[V2]", "The whole policy"]
    assert re.search(r"input +points \(Other points\..*\) +3\n", sections["drivers[D2]"])
    line = [one for one in motor.explain(POLICY).lines if one.name == "mileage"][1]
    assert (line.inputs, line.matched) == ({"annual_mileage": "6500"}, "[500, 40000]")
    assert line.base == "annual_mileage = 10000"


def test_a_lone_output_is_summarised_by_what_it_is_made_of():
    steps = {"fire": "round(x, 2)", "theft": "round(x / 2, 2)", "total": "fire + theft", "premium": "max(total, 5.00)"}
    engine = engine_of(steps=[{"name": name, "formula": one} for name, one in steps.items()], outputs=["premium"])
    summary = engine.explain({"x": 10, "zone": "A"}).summary()
    assert summary.splitlines()[2:] == ["  fire = 10.00", "  theft = 5.00", "premium = 15.00"]


@pytest.mark.parametrize("stated", ["case", "reference"])
def test_trees_state_their_base(stated):
    tree = {"features": [0], "thresholds": [5], "left": [1], "right": [2], "leaves": [0.25, 1.0]}
    model = {"name": "m", "link": "log", "forests": [{"name": "trees", "features": [{"of": "x"}], "trees": [tree]}]}
    inputs = [{"name": "x", "type": "number", "reference": "3" if stated == "reference" else None}]
    cases = [{"policy": {"x": 3, "y": 0}, "origin": "reference"}] if stated == "case" else []
    plan = Plan(
        format_version=2, name="t", inputs=[*inputs, {"name": "y", "type": "number"}], models=[model], cases=cases
    )
    [line] = [one for one in rating_engine.load(plan).explain({"x": 9, "y": 1}).lines if one.kind == "term"]
    assert (line.effect, line.base, line.base_effect) == (1.0, "x = 3", 0.25)


ZONE = {"of": "zone", "levels": {"values": ["A", "B"]}}
SPLINE = {"of": "log(x / 1000)", "bspline": {"degree": 2, "knots": [0, 0, 0, 1.7, 4, 4, 4]}}


@pytest.mark.parametrize(
    ("axes", "coefficients"),
    [
        ([SPLINE], [0.1, 0.5, -0.3, 0.9]),
        ([ZONE, SPLINE], [0.1, 0.5, -0.3, 0.9, 0.2, 0.1, 0.3, 0.4]),
        ([SPLINE, ZONE], [0.1, 0.5, -0.3, 0.9, 0.2, 0.1, 0.3, 0.4]),
        ([{"of": "(x - 7250) / 900", "polynomial": {"degree": 1}}], [0.3, 0.2]),
        ([ZONE], [0.4, 0]),
    ],
)
def test_without_reference_values_a_term_states_its_own_base(axes, coefficients):
    term = {"name": "t", "axes": axes, "coefficients": coefficients}
    engine, policy = engine_of(models=[{"name": "m", "link": "identity", "terms": [term]}]), {"x": 3000, "zone": "A"}
    [line] = [one for one in engine.explain(policy).lines if one.kind == "term"]
    base = dict(part.split(" = ") for part in line.base.split(", "))
    assert line.base_effect == pytest.approx(engine.quote(policy | base)["m"], abs=1e-9)


def test_a_term_is_in_its_variables_own_units_and_words():
    bins = {"edges": [math.log(edge) for edge in (1, 5, 20)], "closed": "left"}
    term = {"name": "t", "axes": [{"of": "log(x / 1000)", "bins": bins}], "coefficients": [0, 0.2]}
    line = engine_of(models=[{"name": "m", "link": "log", "terms": [term]}]).explain({"x": 6500, "zone": "A"}).lines[2]
    assert (line.label, line.inputs, line.matched) == ("Miles a year", {"x": "6500"}, "[5000, 20000]")
    assert line.base == "x = [1000, 5000)"


@pytest.mark.parametrize(
    ("formula", "value", "note"),
    [
        ("round(x - 1 / 3e13, 2)", "178.14", "the amount is just under 178.145"),
        ("round(x * 1, 2)", "178.15", ""),
    ],
)
def test_a_rounding_never_seems_to_go_the_wrong_way(formula, value, note):
    line = engine_of(steps=[{"name": "p", "formula": formula}]).explain({"x": 178.145, "zone": "A"}).lines[1]
    assert (line.kind, line.value, line.note) == ("rounding", value, note)


def test_a_declined_policy_is_explained_though_another_rule_has_no_value():
    levels = {"name": "zone", "axes": [{"of": "zone", "levels": {"values": ["A"]}}], "coefficients": [0.1]}
    key = {"name": "x", "type": "number", "match": "range", "of": "risk", "cells": ["[0,9]"]}
    engine = engine_of(
        models=[{"name": "risk", "link": "log", "terms": [levels]}],
        tables=[{"name": "band", "keys": [key], "columns": [{"name": "v", "numbers": [1]}]}],
        rules=[
            {"name": "abroad", "when": "zone == 'Z'", "action": "decline", "message": "Not written"},
            {"name": "risky", "when": "round(band, 0) > 2", "action": "decline", "message": "Too risky"},
        ],
    )
    worksheet = engine.explain({"x": 1, "zone": "Z"})
    assert [reason.rule for reason in worksheet.quote.reasons] == ["abroad"]
    assert [line.name for line in worksheet.lines] == ["inputs", "abroad", "risky"]
    assert "Not written" in worksheet.detail()
