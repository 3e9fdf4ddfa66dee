"""Breakdowns, against Shapley's own formula in fractions over the reference evaluator's prices."""

import copy
import itertools
from decimal import Decimal
from fractions import Fraction
from functools import cache
from math import factorial
from pathlib import Path
from random import Random

import pytest

import exporter
import rating_engine
from benchmarks import motor_policies
from rating_engine import DeclinedError, Plan, PolicyError, RatingError
from rating_engine.parity import Reference
from tests.parity.agreement import answer
from tests.parity.random_lists import nested_plan, nested_policy
from tests.parity.random_plans import random_plan, random_policy
from tests.scoring.test_lists import SCHEDULE, SITES, load


def brute_force(players, price):
    price, count = cache(price), len(players)
    shares = dict.fromkeys(players, Fraction(0))
    for player in players:
        for size in range(count):
            weight = Fraction(factorial(size) * factorial(count - size - 1), factorial(count))
            for others in map(frozenset, itertools.combinations([one for one in players if one != player], size)):
                shares[player] += weight * (Fraction(price(others | {player})) - Fraction(price(others)))
    return shares


def assert_shares(breakdown, expected, unit):
    assert breakdown.error is None and sum(map(Fraction, breakdown.parts.values())) == Fraction(breakdown.difference)
    assert breakdown.parts.keys() == expected.keys()
    assert all(abs(Fraction(part) - expected[path]) < unit for path, part in breakdown.parts.items())
    assert list(map(abs, breakdown.parts.values())) == sorted(map(abs, breakdown.parts.values()), reverse=True)


def priced(engine, policies):
    quotes = ((policy, answer(engine, policy)) for policy in policies)
    return [policy for policy, quote in quotes if getattr(quote, "status", "") in ("priced", "referred")]


def figure(engine):
    kinds = ("amount", "number", "integer")
    return next((one for one in reversed(engine.outputs) if not one.each and one.type in kinds), None)


def test_parts_are_the_shapley_values_on_random_plans():
    moved = 0
    for seed in range(40):
        plan, chance = random_plan(seed), Random(seed)
        engine, reference = rating_engine.load(plan), Reference(plan)
        policies = priced(engine, [random_policy(chance, plan.inputs, index) for index in range(12)])
        if not (output := figure(engine)) or len(policies) < 2:
            continue
        old, labels = policies[0], [one.label for one in plan.inputs if one.type != "list"]
        new = old | {label: policies[1].get(label) for label in chance.sample(labels, 6)}
        if not priced(engine, [new]) or max(abs(engine.quote(one)[output.name]) for one in (old, new)) > 1e9:
            continue
        breakdown = engine.breakdown(new, against=old, output=output.name)

        def price(parts, old=old, new=new, reference=reference, name=output.name):
            return reference.quote(old | {one: new[one] for part in parts for one in part.split(" + ")})[name]

        assert price(breakdown.parts) == pytest.approx(reference.quote(new)[output.name]), seed
        unit = Fraction(10) ** breakdown.premium.as_tuple().exponent * (3 if output.type == "number" else 1)
        assert_shares(breakdown, brute_force(list(breakdown.parts), price), unit)
        moved += sum(map(bool, breakdown.parts.values())) > 1
    assert moved >= 5


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 12), marks=pytest.mark.system)], ids=["few", "many"])
def test_parts_add_up_between_random_nested_policies(seeds):
    compared = 0
    for seed in seeds:
        plan, chance = nested_plan(seed), Random(seed)
        engine = rating_engine.load(plan)
        policies = priced(engine, [nested_policy(chance, plan.inputs) for _ in range(12)])[:3]
        for old, new in itertools.pairwise(policies if (output := figure(engine)) else ()):
            breakdown = engine.breakdown(new, against=old, output=output.name)
            expected = float(engine.quote(new)[output.name]) - float(engine.quote(old)[output.name])
            assert float(sum(breakdown.parts.values())) == pytest.approx(expected, rel=1e-9, abs=1e-6), seed
            compared += 1
    assert compared >= len(seeds)


def one_by_one(engine, policy, output=None):
    try:
        return engine.breakdown(policy, output=output)
    except RatingError as error:
        return str(error)


def assert_as_one_by_one(engine, policies, output=None):
    found = engine.breakdowns(policies, output=output)
    together = [str(one) if isinstance(one, RatingError) else one for one in found]
    assert together == [one_by_one(engine, policy, output) for policy in policies]
    return [one for one in found if not isinstance(one, RatingError)]


def test_many_breakdowns_at_once_are_those_made_one_by_one():
    split = []
    for seed in range(15):
        plan, chance = random_plan(seed), Random(seed)
        engine, policies = rating_engine.load(plan), [random_policy(chance, plan.inputs, index) for index in range(12)]
        if (output := figure(engine)) and (usable := priced(engine, policies)):
            typical = {label: value for label, value in usable[0].items() if isinstance(value, int | float | str)}
            cases = [{"name": "reference", "policy": dict(list(typical.items())[:7])}]
            engine = rating_engine.load(plan.replace(cases=cases), verify=False)
            split += assert_as_one_by_one(engine, policies, output.name)
    assert sum(len(one.parts) > 1 for one in split) >= 20


def test_many_policies_with_lists_at_once():
    engine = rating_engine.load(exporter.build(Path(__file__).parents[2] / "examples" / "motor"))
    split = assert_as_one_by_one(engine, [{}, *motor_policies.policies(60).to_dicts()])
    assert {one.error is None for one in split} == {True, False}


STEPS = {
    "sites.buildings.cost": "round(value * 0.01 * load * product(credits.factor) * (1 if position() == 1 else 0.9), 2)",
    "premium": "max(sum(sum(s.buildings.cost) for s in sites), 700.00)",
}


def test_items_are_matched_by_id_and_one_added_or_removed_is_a_part():
    engine = load(SITES, STEPS)
    edits = {
        "sites[S1].load": lambda sites: sites["S1"].update(load=1.7),
        "sites[S1].buildings[B1].credits[2]": lambda sites: sites["S1"]["buildings"][0]["credits"].pop(),
        "sites[S1].buildings[B2].value": lambda sites: sites["S1"]["buildings"][1].update(value=33_333),
        "sites[S2].buildings[B9]": lambda sites: sites["S2"]["buildings"].append({"id": "B9", "value": 777}),
        "sites[S1].buildings": lambda sites: sites["S1"]["buildings"].reverse(),
        "sites[S3]": lambda sites: sites.pop("S3"),
    }

    def edited(paths):
        sites = {site["id"]: site for site in copy.deepcopy(SCHEDULE["sites"])}
        for path in filter(paths.__contains__, edits):
            edits[path](sites)
        return {"sites": list(sites.values())}

    reference, breakdown = Reference(engine.plan), engine.breakdown(edited(edits), against=SCHEDULE)
    expected = brute_force(list(edits), lambda paths: reference.quote(edited(paths))["premium"])
    assert_shares(breakdown, expected, Fraction(1, 100))
    assert [breakdown.changes[path] for path in edits] == [
        *("1 → 1.7", "removed", "20000 → 33333", "added", "reordered", "removed")
    ]


def test_inputs_that_are_only_valid_together_move_together():
    drivers = {"id": "id", "fields": {"id": "text", "age": "integer"}}
    inputs = {"drivers": drivers, "driver": {"type": "text", "id_of": "drivers"}, "value": "number"}
    engine = load(inputs, {"premium": "round(value / driver.age, 2)"})
    old = {"drivers": [{"id": "D1", "age": 50}], "driver": "D1", "value": 1000}
    new = {"drivers": [{"id": "D1", "age": 50}, {"id": "D2", "age": 20}], "driver": "D2", "value": 2000}
    assert engine.breakdown(new, against=old).parts == {"drivers[D2] + driver": 45, "value": 35}


def flat(formula, version="1", **inputs):
    declared = [{"name": name, "type": "number", **more} for name, more in inputs.items()]
    rules = [{"name": "large", "action": "decline", "when": "a > 1000", "message": "Too large."}]
    steps = [{"name": "premium", "formula": f"round({formula}, 2)"}]
    plan = Plan(format_version=1, name="flat", version=version, inputs=declared, steps=steps, rules=rules)
    return rating_engine.load(plan)


def test_a_change_of_rates_is_one_more_part():
    old, new = flat("100 * a", a={}), flat("110 * a", "2", a={})
    breakdown = new.breakdown({"a": 3}, against={"a": 2}, earlier=old)
    assert (breakdown.against, breakdown.premium, breakdown.parts) == (200, 330, {"a": 105, "(rates)": 25})
    assert breakdown.changes["(rates)"] == "1 → 2"
    assert new.breakdown({"a": 3}, earlier=old).parts == {"(rates)": 30}
    wider = flat("100 * a + b", "3", a={}, b={})
    assert wider.breakdown({"a": 2, "b": 7}, against={"a": 2}, earlier=old).parts == {"b + (rates)": 7}


def test_without_another_policy_the_comparison_is_with_the_reference_values():
    engine = flat("a * b + c", a={"reference": "100"}, b={"reference": "1"}, c={})
    breakdown = engine.breakdown({"a": 200, "b": 3, "c": 5})
    assert (breakdown.against, breakdown.parts) == (105, {"b": 300, "a": 200})
    with pytest.raises(RatingError, match="has no reference values"):
        flat("a", a={}).breakdown({"a": 1})


def test_the_same_values_spelt_otherwise_are_no_difference():
    engine = flat("a * b", a={}, b={"default": "2"})
    assert engine.breakdown({"a": "3.0"}, against={"a": Decimal(3), "b": 2}).parts == {}


def test_leaving_out_an_input_is_not_its_default_where_the_plan_asks_which():
    engine = flat("a * b + (10 if missing(b) else 0)", a={}, b={"default": "2"})
    assert engine.breakdown({"a": 3}, against={"a": 1}).parts == {"a": 4}
    breakdown = engine.breakdown({"a": 3}, against={"a": 1, "b": 2})
    assert (breakdown.parts, breakdown.changes["b"]) == ({"b": 10, "a": 4}, "2 → missing")


def test_a_policy_without_a_price_is_named():
    engine = flat("a", a={})
    with pytest.raises(PolicyError, match="a: is missing, in against"):
        engine.breakdown({"a": 1}, against={})
    with pytest.raises(DeclinedError, match=r"against: .*Too large"):
        engine.breakdown({"a": 1}, against={"a": 2000})


def test_many_parts_are_estimated_within_the_error_stated():
    names, chance = ["a", *(f"x{number}" for number in range(19))], Random(1)
    engine = flat(f"1000 * {' * '.join(names)}", **{name: {} for name in names})
    new = {name: round(chance.uniform(0.7, 1.5), 2) for name in names}
    breakdown = engine.breakdown(new, against=dict.fromkeys(names, 1))
    assert breakdown == engine.breakdown(new, against=dict.fromkeys(names, 1))
    assert (
        sum(breakdown.parts.values()) == breakdown.difference
        and 0 < breakdown.error < max(breakdown.parts.values()) / 5
    )
    for name, part in breakdown.parts.items():
        # For a product, a share is the integral from 0 to 1 of the factor's change times the others', each part way.
        others = [Fraction(1)]
        for rise in (Fraction(str(new[other])) - 1 for other in names if other != name):
            others = [a + rise * b for a, b in zip([*others, 0], [0, *others], strict=True)]
        exact = 1000 * (Fraction(str(new[name])) - 1) * sum(one / power for power, one in enumerate(others, 1))
        assert abs(Fraction(part) - exact) <= breakdown.error


def test_a_large_fleet_is_explained_by_item_and_then_as_a_whole():
    engine = load({"cars": {"fields": {"a": "number", "b": "number"}}}, {"premium": "round(sum(cars.a), 2)"})
    for count, parts in ((60, {f"cars[{place + 1}]": 1 for place in range(60)}), (500, {"cars": 500})):
        old, new = ({"cars": [{"a": value, "b": value}] * count} for value in (1, 2))
        assert engine.breakdown(new, against=old).parts == parts
