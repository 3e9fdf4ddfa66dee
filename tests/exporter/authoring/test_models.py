"""Exported models inside a manual."""

import json
import math

import pytest

import rating_engine
from rating_engine.plan.plans import parse_plan


def term(of, coefficients, **axis):
    return {"name": of, "axes": [{"of": of, **axis}], "coefficients": coefficients}


def exported(**changes):
    terms = [
        term("age", [0.5, 0.0], bins={"edges": [18, 25, 99], "closed": "left"}),
        term("region", [0.0, 0.25], levels={"values": ["North", "South"]}),
    ]
    return {
        "format_version": 1,
        "name": "frequency",
        "inputs": [
            {"name": "age", "type": "number", "column": "Driver.Age"},
            {"name": "region", "type": "text"},
            {"name": "exposure", "type": "number", "min": 0.1, "max": 1},
        ],
        "models": [{"name": "frequency", "link": "log", "intercept": -2, "offset": "log(exposure)", "terms": terms}],
        "cases": [
            {"policy": {"Driver.Age": 30, "region": "North", "exposure": 1}, "expected": {"frequency": math.exp(-2)}}
        ],
    } | changes


@pytest.fixture(autouse=True)
def save(tmp_path):
    def save(document):
        (tmp_path / "model.json").write_text(json.dumps(document))

    save(exported())
    return save


def manual(bindings):
    return f"""
        inputs: {{age: integer, region: text, years: number, zone: integer}}
        models:
          claims:
            file: model.json
            inputs: {bindings}
        """


def test_inputs_are_bound_to_fields_steps_and_tables_for_each_item(build):
    plan = build(
        """
        inputs:
          zip: text
          days: integer
          drivers: {id: id, fields: {id: text, years_old: integer}}
        tables:
          territory:
            keys: [zip]
            values: {area: {type: text}}
            rows: [[zip, area], [01001, South], [02002, North]]
        steps:
          exposure: days / 365
        models:
          each drivers:
            claims:
              file: model.json
              inputs: {Driver.Age: years_old, region: territory.area}
        """
    )
    drivers = [{"id": "A", "years_old": 24}, {"id": "B", "years_old": 25}]
    quote = rating_engine.load(plan).quote({"zip": "01001", "days": 73, "drivers": drivers})
    assert quote["claims"] == pytest.approx({"A": 0.2 * math.exp(-1.25), "B": 0.2 * math.exp(-1.75)}, rel=1e-14)
    assert list(quote) == ["claims", "exposure"]
    assert [change.parent_hash for change in plan.history] == [parse_plan(exported()).content_hash]


def test_a_bound_expression_meets_an_edge_exactly(build):
    engine = rating_engine.load(build(manual("{age: (years - 0.1) * 125, exposure: 1}")))
    assert (0.3 - 0.1) * 125 < 25
    assert engine.quote({"age": 1, "zone": 1, "region": "North", "years": 0.3})["claims"] == math.exp(-2)


@pytest.mark.parametrize(("years", "priced"), [(0.09, False), (0.1, True), (1, True), (1.01, False)])
def test_the_limits_of_an_exported_input_still_refuse(build, years, priced):
    engine = rating_engine.load(build(manual("{exposure: years}")))
    assert [term.name for term in engine.plan.models[0].terms] == ["age", "region"]
    policy = {"age": 30, "zone": 1, "region": "North", "years": years}
    if priced:
        assert engine.quote(policy)["claims"] == pytest.approx(years * math.exp(-2), rel=1e-14)
    else:
        with pytest.raises(rating_engine.PolicyError, match="years"):
            engine.quote(policy)


def test_a_level_that_the_model_never_saw_is_still_refused(build, save):
    save(
        exported(
            inputs=[{"name": "region", "type": "text", "values": ["North", "South"]}],
            models=[{"name": "m", "link": "identity", "offset": '2 if region == "South" else 1'}],
            cases=[],
        )
    )
    engine = rating_engine.load(build("\ninputs: {region: text}\nmodels: {m: model.json}"))
    assert engine.quote({"region": "South"})["m"] == 2
    with pytest.raises(rating_engine.PolicyError, match="region"):
        engine.quote({"region": "East"})


def test_text_that_a_models_check_can_never_pass_is_a_mistake(mistakes, save):
    inputs = [{"name": "region", "type": "text", "values": ["North", "South"]}]
    save(exported(inputs=inputs, models=[{"name": "m", "link": "log", "offset": '1 * (region == "South")'}], cases=[]))
    found = mistakes(
        """
        inputs: {up: boolean}
        steps: {side: '"Nrth" if up else "South"'}
        models: {m: {file: model.json, inputs: {region: side}}}
        """
    )
    assert any("Nrth" in mistake and "check m.region" in mistake for mistake in found)


@pytest.mark.parametrize(
    ("declaration", "value", "expected"),
    [
        ("number", 2, 1 + 2),
        ("{type: number, optional: true}", None, 7 + 5),
        ("{type: number, default: 3}", None, 1 + 3),
    ],
)
def test_a_models_rule_for_a_missing_value_applies_only_where_one_can_be(build, save, declaration, value, expected):
    terms = [term("x", [1, 7], bins={"edges": [0, 9], "closed": "left"}, missing="coefficient")]
    model = {"name": "m", "link": "identity", "offset": "5 if missing(x) else x", "terms": terms}
    save(exported(inputs=[{"name": "x", "type": "number", "optional": True}], models=[model], cases=[]))
    plan = build(f"\ninputs: {{y: {declaration}}}\nmodels: {{m: {{file: model.json, inputs: {{x: y}}}}}}")
    assert rating_engine.load(plan).quote({"y": value})["m"] == expected


def test_the_steps_and_tables_of_an_exported_file_come_with_it(build, save):
    save(
        exported(
            inputs=[{"name": "x", "type": "integer"}],
            tables=[
                {
                    "name": "coded",
                    "keys": [{"name": "x", "type": "integer", "cells": ["1", "2"]}],
                    "columns": [{"name": "mean", "numbers": [10, 20]}],
                }
            ],
            models=[{"name": "m", "link": "identity", "offset": "coded + coded(2).mean"}],
            steps=[{"name": "scaled", "formula": "m * 3"}],
            outputs=["scaled"],
            cases=[],
        )
    )
    plan = build("\ninputs: {m: integer}\nmodels: {cost: {file: model.json, inputs: {x: m}}}")
    assert rating_engine.load(plan).quote({"m": 1}) == {"cost": 90}


def test_a_model_that_fails_its_own_cases_is_not_taken(mistakes, save):
    document = exported()
    document["models"][0]["intercept"] = -2.001
    save(document)
    [found] = mistakes(manual("{exposure: 1}"))
    assert found.startswith("plan.yaml, line 5: claims: model.json: cases[0]")


@pytest.mark.parametrize(
    ("bindings", "mistake"),
    [
        ("{}", "line 4: claims.exposure: exposure is not an input, table, model or step (say what stands for it"),
        ("{exposure: 1, regoin: region}", "line 6: claims has no input regoin; did you mean region?"),
        ("{exposure: 1, region: zone}", "line 6: claims.region: the model takes text, but zone is a whole number"),
        ("{exposure: yeers / 2}", "line 6: claims.exposure: yeers is not an input"),
        ("{exposure: 1, age: 20, Driver.Age: 30}", "line 6: claims gives Driver.Age twice"),
    ],
)
def test_a_bad_binding_is_one_mistake(mistakes, bindings, mistake):
    [found] = mistakes(manual(bindings))
    assert mistake in found
