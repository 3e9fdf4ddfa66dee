"""The made-up policies reach what they claim to, and their cases hold for any sound engine."""

import math

from rating_engine.parity import Reference
from rating_engine.parity.boundary import boundary_policies
from rating_engine.parity.cases import case_for, reference_cases
from tests.parity.plans import curve_plan, plan_of


def values(plan, field="x", **options):
    return {policy[field] for policy in boundary_policies(plan, **options)}


def table(*keys, numbers):
    return {"name": "rates", "keys": list(keys), "columns": [{"name": "factor", "numbers": numbers}]}


def test_every_knot_its_neighbours_both_tails_and_a_gap():
    seen = values(curve_plan([0, 1, 2, 3], bspline={"degree": 2, "knots": [18, 18, 18, 40, 80, 80, 80]}))
    assert seen >= {math.nextafter(knot, towards) for knot in (18, 40, 80) for towards in (0, knot, 100)} | {None}
    assert min(seen - {None}) < 17
    assert max(seen - {None}) > 81


def test_the_floats_at_which_a_transformed_input_switches():
    seen = values(curve_plan([0, 1], of="log(x)", bins={"edges": [1, 5, 9], "closed": "left"})) - {None}
    for edge in (1, 5, 9):
        neighbours = [(x, after) for x in seen if x > 0 and (after := math.nextafter(x, math.inf)) in seen]
        assert any(math.log(x) < edge <= math.log(after) for x, after in neighbours)
        assert any(math.log(x) <= edge < math.log(after) for x, after in neighbours)


def test_the_birthday_behind_an_age_band_in_a_list():
    key = {"name": "age", "type": "integer", "match": "range", "cells": ["[17,25)", "[25,inf)"]}
    plan = plan_of(
        {"drivers": {"type": "list", "fields": [{"name": "born", "type": "date"}]}},
        tables=[table(key, numbers=[2, 1])],
        steps={"worst": 'max(rates(years(d.born, date("2027-01-01"))) for d in drivers)'},
    )
    lists = [policy["drivers"] or [] for policy in boundary_policies(plan)]
    assert {drivers[0]["born"] for drivers in lists if drivers} >= {
        "2002-01-01",
        "2002-01-02",
        "2010-01-01",
        "2010-01-02",
    }
    assert set(map(len, lists)) == {0, 1, 2, 3}


def test_the_base_policy_gets_past_rules_and_chained_tables():
    zones = {"name": "zone", "keys": [{"name": "zip", "type": "text", "cells": ["01", "02", "03"]}]}
    zones["columns"] = [{"name": "code", "texts": ["A", "B", "C"]}]
    plan = plan_of(
        {"zip": "text", "x": "number"},
        tables=[zones, table({"name": "code", "of": "zone", "type": "text", "cells": ["C"]}, numbers=[1.5])],
        steps={"premium": "rates * log(x - 2000)"},
        rules=[{"name": "small", "when": "x < 5000", "action": "decline", "message": "Too small"}],
    )
    assert Reference(plan).quote(boundary_policies(plan, limit=1)[0]).status == "priced"


def test_every_level_if_the_limit_allows_and_edges_first_if_not():
    levels = [f"L{number}" for number in range(3_000)]
    terms = [
        {"name": "level", "axes": [{"of": "level", "levels": {"values": levels}}], "coefficients": [0] * 3_000},
        {
            "name": "x",
            "axes": [{"of": "x", "bins": {"edges": [0, 1, 2, 3], "closed": "left"}}],
            "coefficients": [0] * 3,
        },
    ]
    plan = plan_of({"level": "text", "x": "number"}, models=[{"name": "m", "link": "log", "terms": terms}])
    assert values(plan, "level") > set(levels)
    assert len(boundary_policies(plan, limit=40)) == 40
    assert values(plan, limit=40) > {0, 1, 2, 3}


def test_cases_are_the_same_every_time():
    plan = curve_plan([0.1, 0.2], hinges={"knots": [4]})
    assert reference_cases(plan) == reference_cases(plan)


def test_a_case_leaves_out_a_rounding_that_hangs_on_a_models_last_digit():
    line = curve_plan([1], link="identity", hinges={})
    reference = Reference(plan_of({"x": "number"}, models=line.models, steps={"premium": "round(m, 2)"}))
    assert case_for(reference, {"x": 1.004}).expected == {"m": 1.004, "premium": "1.00"}
    assert case_for(reference, {"x": 1.005}).expected == {"m": 1.005}


def test_a_portable_case_does_not_hang_on_the_last_bit_of_a_logarithm():
    reference = Reference(
        curve_plan([0, 1], of="log(x)", bins={"edges": [0, math.log(7), math.log(20)], "closed": "left"})
    )
    assert case_for(reference, {"x": 7}, portable=False).expected == {"m": math.e}
    assert case_for(reference, {"x": 7}).expected == {}
    assert case_for(reference, {"x": 20}) is None
