"""Small plans on which a fast engine is tempted to go wrong. The answers follow from the specification."""

from decimal import Decimal

import pytest

import rating_engine
from rating_engine.errors import PolicyError
from rating_engine.parity.cases import reference_cases
from tests.parity.agreement import answer
from tests.parity.plans import EVALUATORS, plan_of

NUMBERS = {"a": "number", "b": "number"}
CARS = {"cars": {"type": "list", "fields": [{"name": "value", "type": "number"}]}}


@pytest.fixture(params=EVALUATORS)
def load(request):
    return EVALUATORS[request.param]


def two_bins(of, edge):
    axis = {"of": of, "bins": {"edges": [-1, edge, 9], "closed": "right"}}
    return [{"name": "m", "link": "identity", "terms": [{"name": "t", "axes": [axis], "coefficients": [1, 2]}]}]


@pytest.mark.parametrize("day", ["2019-12-31", "2020-01-03"])
def test_a_date_is_held_to_its_bounds(load, day):
    evaluator = load(plan_of({"start": {"type": "date", "min": 18262, "max": 18263}}, steps={"y": "year(start)"}))
    assert evaluator.quote({"start": "2020-01-02"})["y"] == 2020
    with pytest.raises(PolicyError) as refused:
        evaluator.quote({"start": day})
    assert (refused.value.code, refused.value.field) == ("out_of_range", "start")


def test_a_model_per_item_that_reads_no_field_prices_every_item(load):
    plan = plan_of(CARS, models=[{"name": "m", "link": "logit", "each": "cars"}])
    assert load(plan).quote({"cars": [{"value": 1}] * 3})["m"] == {"1": 0.5, "2": 0.5, "3": 0.5}


@pytest.mark.parametrize(
    ("of", "edge"), [("s", 0.3), ("max(s, 0)", 0.3), ("s + 0", 0.3), ("s * 10", 3), ("log(s / 0.3)", 0)]
)
def test_a_step_enters_a_model_as_its_nearest_double(load, of, edge):
    plan = plan_of(NUMBERS, steps={"s": "a * b"}, models=two_bins(of, edge))
    assert load(plan).quote({"a": 0.1, "b": 3})["m"] == 1


@pytest.mark.parametrize(
    ("formula", "a", "b", "expected"),
    [
        ('round(sqrt(a * b), 2, "up")', 0.1, 0.9, Decimal("0.30")),
        ('round((a * b) ** 0.5, 2, "up")', 0.1, 0.9, Decimal("0.30")),
        ("ceil(log(a * 3 / b))", 0.1, 0.3, 0),
        ("sqrt(a * 3 - b)", 0.1, 0.3, 0.0),
        ("a ** (b / 3)", -8, 3, -8.0),
    ],
)
def test_a_function_is_given_the_nearest_double_to_its_argument(load, formula, a, b, expected):
    assert load(plan_of(NUMBERS, steps={"y": formula})).quote({"a": a, "b": b})["y"] == expected


@pytest.mark.parametrize(
    ("formula", "a", "b", "expected"),
    [
        ("a - b", 123456.78, 123456.77, 0.01),
        ("a % b", 0.3, 0.1, 0),
        ("a % b", 1e9 + 0.3, 0.1, 0),
    ],
)
def test_cancellation_does_not_spoil_an_output_that_is_not_rounded(load, formula, a, b, expected):
    quote = load(plan_of(NUMBERS, steps={"y": formula})).quote({"a": a, "b": b})
    assert quote["y"] == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("formula", "a", "b", "expected"),
    [
        ("round(a % b, 2)", 1e20, 0.07, Decimal("0.04")),
        ("floor(a * b) % 7", 1e17, 3.3, 6),
        ("round(a * a * b * b, 2)", 1e-170, 1e170, Decimal("1.00")),
        ("a > b * 1", 1e308, -1e308, True),
    ],
)
def test_at_the_limits_of_a_double_an_answer_is_right_or_refused(load, formula, a, b, expected):
    result = answer(load(plan_of(NUMBERS, steps={"y": formula})), {"a": a, "b": b})
    assert result.code == "undefined" if isinstance(result, PolicyError) else result["y"] == expected


def test_a_number_cannot_stand_for_text_that_is_matched_by_a_prefix_with_a_zero(load):
    key = {"name": "zip", "type": "text", "match": "prefix", "cells": ["01", "10"]}
    table = {"name": "zone", "keys": [key], "columns": [{"name": "factor", "numbers": [1, 2]}]}
    assert (
        answer(load(plan_of({"zip": "text"}, tables=[table], steps={"y": "zone"})), {"zip": 1001}).code == "wrong_type"
    )


def test_a_rule_over_an_empty_list_hides_no_note_or_refusal(load):
    rule = {"name": "dear", "each": "cars", "when": "value > 9", "action": "decline", "message": "Too dear"}
    evaluator = load(plan_of(CARS | {"a": {"type": "number", "default": "1"}}, rules=[rule], steps={"y": "1 / a"}))
    assert [note[:2] for note in evaluator.quote({"cars": []}).notes] == [("default", "a")]
    assert answer(evaluator, {"cars": [], "a": 0}).field == "a"


def test_the_reference_cases_of_a_difference_between_large_numbers_load():
    plan = plan_of({"value": "number"}, steps={"excess": "max(value - 100000, 0)"})
    rating_engine.load(plan.replace(cases=reference_cases(plan)))
    assert {"value": 100000.00000000001} in [case.policy for case in reference_cases(plan)]


@pytest.mark.parametrize("value", [10**400, Decimal("sNaN")], ids=["huge", "signalling"])
def test_no_number_sent_for_a_boolean_is_a_crash(load, value):
    assert answer(load(plan_of({"flag": "boolean"}, steps={"y": "flag"})), {"flag": value}).code == "wrong_type"


@pytest.mark.parametrize("axes", [1, 2])
def test_a_fallback_is_noted_when_its_text_feeds_a_term(load, axes):
    key = {"name": "a", "type": "number", "match": "range", "cells": ["[0,2)"]}
    table = {"name": "zone", "keys": [key], "columns": [{"name": "code", "texts": ["North"], "fallback": "East"}]}
    zone = {"of": "zone", "levels": {"values": ["South", "North", "East"], "unseen": "coefficient"}}
    term = {"name": "t", "axes": [zone, {"of": "b", "hinges": {}}][:axes], "coefficients": [1, 2, 3, 4]}
    plan = plan_of(NUMBERS, tables=[table], models=[{"name": "m", "link": "identity", "terms": [term]}])
    quote = load(plan).quote({"a": 2, "b": 1})
    assert (quote["m"], [note[:2] for note in quote.notes]) == (3, [("fallback", "a")])
    assert "lookup" in {line.kind for line in rating_engine.load(plan).explain({"a": 1, "b": 1}).lines}
