"""A manual takes its reference values from the models and plans that it holds."""

import json
import math

import pytest

import rating_engine
from rating_engine.plan.expressions.formula import inputs_at
from tests.exporter.authoring.test_models import exported

TYPICAL = {"Driver.Age": 30, "region": "North", "exposure": 0.5}


@pytest.fixture(autouse=True)
def model(tmp_path):
    case = {"name": "reference", "policy": TYPICAL, "expected": {"frequency": math.exp(-2) / 2}}
    (tmp_path / "model.json").write_text(json.dumps(exported(cases=[case | {"tolerances": {"frequency": 1e-12}}])))


def references(plan):
    return {at.path: at.input.reference for at in inputs_at(plan.inputs) if at.input.reference is not None}


def test_through_names_rescalings_steps_and_links(build):
    plan = build(
        """
        inputs:
          area: text
          days: integer
          drivers: {id: id, fields: {id: text, months: integer}}
          cars: {fields: {driver: {id_of: drivers}}}
        models:
          each cars:
            claims:
              file: model.json
              inputs: {Driver.Age: years_old, region: area, exposure: days / 360}
        steps:
          each cars:
            years_old: driver.months / 12
          premium: round(1000 * sum(cars.claims), 2)
        """
    )
    assert references(plan) == {"area": "North", "days": "180", "drivers.months": "360"}
    policy = {"area": "North", "days": 180, "drivers": [{"id": "A", "months": 240}], "cars": [{"driver": "A"}]}
    parts = rating_engine.load(plan).breakdown(policy).parts
    assert {path: float(part) for path, part in parts.items()} == {"drivers[A].months": pytest.approx(111.57 - 67.67)}


def test_not_where_the_manual_states_its_own_or_would_refuse_it(build):
    plan = build(
        """
        inputs:
          age: {type: integer, reference: 50}
          region: {type: text, values: [South]}
          exposure: number
        models: {claims: model.json}
        """
    )
    assert references(plan) == {"age": "50", "exposure": "0.5"}


def test_not_where_it_would_leave_a_test_quote_without_a_price(build):
    plan = build(
        """
        inputs: {age: integer, region: text, exposure: number}
        models: {claims: model.json}
        steps: {premium: "round(1000 * claims, 2)"}
        outputs: [premium]
        rules: {young: {decline_if: age < 55, message: For the over-55s}}
        tests:
          usual: {policy: {age: 60, region: North, exposure: 1}, expect: {premium: 135.34}}
        """
    )
    assert references(plan) == {"region": "North", "exposure": "0.5"}


def test_from_an_embedded_plan(build):
    plan = build(
        """
        inputs: {years: number}
        plans:
          old: {file: model.json, inputs: {age: years}}
        steps: {premium: "round(1000 * old.frequency, 2)"}
        """
    )
    assert references(plan) == {"years": "30", "region": "North", "exposure": "0.5"}
