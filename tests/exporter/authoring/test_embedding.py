"""A plan inside a plan. The expected answers are those of the inner plan alone."""

import json
from pathlib import Path
from random import Random

import pytest

import exporter
import rating_engine
from examples.motor.book import household_policies
from rating_engine import PolicyError
from tests.exporter.authoring.test_models import exported, term

EXAMPLES = Path(__file__).parents[3] / "examples"
INNER = """
inputs:
  age: {type: integer, min: 18, max: 80}
  excess: {type: integer, default: 500}
  pay: {type: text, values: [annual, weekly], default: annual}
  bonus: {type: number, optional: yes}
steps:
  premium: round(age * 10 - excess / 10 + (5 if pay == "weekly" else 0) - (0 if missing(bonus) else bonus), 2)
rules:
  old: {decline_if: age > 75, message: "Aged {age}"}
"""


@pytest.fixture
def inner(build, tmp_path):
    def inner(text=INNER, name="inner"):
        (plan := build(text)).save(tmp_path / f"{name}.json")
        return rating_engine.load(plan)

    return inner


def answer(engine, policy):
    try:
        quote = engine.quote(policy)
    except PolicyError:
        return "invalid"
    return quote.status, list(quote.values()), [reason.message for reason in quote.reasons]


def test_a_package_prices_each_product_as_it_is_priced_alone(build, tmp_path):
    alone = {}
    for name in ("motor", "commercial"):
        (plan := exporter.build(EXAMPLES / name)).save(tmp_path / f"{name}.json")
        alone[name] = rating_engine.load(plan)
    plan = build(
        """
        inputs: {has_shop: boolean}
        plans:
          car: motor.json
          shop: {file: commercial.json, when: has_shop}
        steps:
          liability: sum(vehicles.car.liability_premium) + sum(car.vehicles.liability_premium)
          premium: car.premium + (shop.premium if has_shop else 0)
        outputs: [car.collision_premium, liability, premium]
        """
    )
    assert {engine.content_hash for engine in alone.values()} <= {change.parent_hash for change in plan.history}
    assert set(alone["motor"].plan.history) <= set(plan.history)
    package, chance = rating_engine.load(plan), Random(2)
    shops = [case.policy for case in alone["commercial"].plan.cases if case.expected]
    for car in household_policies(30, seed=1).drop("policy_id").to_dicts():
        car["vehicles"][0]["driver"] = chance.choice([None, "D1"])
        car["drivers"][0]["violations"] = [{"kind": "minor", "date": "2026-01-01"}] * chance.randrange(3)
        shop = chance.choice([{}, *shops])
        quote, own = package.quote(car | shop | {"has_shop": bool(shop)}), alone["motor"].quote(car)
        other = alone["commercial"].quote(shop) if shop else None
        assert quote == {
            "car_collision_premium": own["collision_premium"],
            "liability": 2 * sum(own["liability_premium"].values()),
            "premium": own["premium"] + (other["premium"] if other else 0),
        }
        assert [one.message for one in quote.reasons] == [one.message for one in (other.reasons if other else ())]
    assert (
        answer(package, car | {"has_shop": True}) == answer(package, car | {"has_shop": True, "sites": []}) == "invalid"
    )


def test_the_plans_own_limits_defaults_and_rules_hold(inner, build):
    alone = inner()
    outer = """
        inputs:
          age: integer
          excess: {type: integer, default: 1000}
          pay: {type: text, values: [annual, monthly], optional: yes}
          bonus: {type: number, default: 7}
          renewal: {type: boolean, default: yes}
        plans: {last_year: inner.json}
        steps: {last_year_premium: last_year.premium if renewal else 1}
        """
    engine = rating_engine.load(build(outer))
    for age in (17, 18, 76, 90):
        for more in ({}, {"excess": 100}, {"pay": "monthly"}, {"pay": "annual"}, {"bonus": 3}):
            if answer(alone, policy := {"age": age, **more}) == "invalid" and age > 75:
                assert answer(engine, policy) == ("declined", [], [f"Aged {age}"])
            else:
                assert answer(engine, policy) == answer(alone, policy)
    assert engine.quote({"age": 17, "pay": "monthly", "renewal": False})["last_year_premium"] == 1


def test_a_plan_is_called_for_each_item_with_expressions(inner, build):
    alone = inner()
    plan = build(
        """
        inputs:
          pay: text
          people: {id: id, fields: {id: text, born: integer, bonus: {type: number, optional: yes}}}
        plans:
          each people:
            one: {file: inner.json, inputs: {age: 2027 - born, excess: 250}}
        outputs: [one.premium]
        """
    )
    engine = rating_engine.load(plan)
    people = [{"id": "a", "born": 2000}, {"id": "b", "born": 1970, "bonus": 2}]
    assert engine.quote({"pay": "weekly", "people": people})["one_premium"] == {
        "a": alone.quote({"age": 27, "excess": 250, "pay": "weekly"})["premium"],
        "b": alone.quote({"age": 57, "excess": 250, "pay": "weekly", "bonus": 2})["premium"],
    }
    assert answer(engine, {"pay": "weekly", "people": [{"id": "a", "born": 2020}]}) == "invalid"


def test_lists_and_fields_may_have_other_names(inner, build):
    alone = inner(
        """
        inputs:
          sites: {max: 2, fields: {load: number, size: integer, rooms: {fields: {area: number, size: integer}}}}
        tables:
          factor: {keys: {size: range}, rows: [[size, factor], [0-9, 2], [10+, 3]]}
        steps:
          each rooms: {cost: area * load * factor}
          each sites: {site_cost: sum(r.cost for r in rooms) * factor + highest(rooms.cost).area}
          total: sum(sites.site_cost)
        outputs: [total]
        """
    )
    plan = build(
        """
        inputs:
          places: {fields: {load: number, acres: integer, rooms: {fields: {r: number, load: number, size: integer}}}}
        plans:
          old: {file: inner.json, inputs: {sites: places, sites.size: acres, area: r}}
        outputs: [old.total]
        """
    )
    site = {"load": 5, "size": 20, "rooms": [{"area": 7, "size": 1}, {"area": 11, "size": 12}]}
    place = {"load": 5, "acres": 20, "rooms": [{"r": 7, "size": 1, "load": 0}, {"r": 11, "size": 12, "load": 0}]}
    for count in (1, 2, 3):
        assert answer(rating_engine.load(plan), {"places": [place] * count}) == answer(alone, {"sites": [site] * count})


def test_a_models_rule_for_missing_values_is_kept(build, tmp_path):
    terms = [term("age", [0.5, 0.0, 0.9], bins={"edges": [18, 25, 99], "closed": "left"}, missing="coefficient")]
    models = [{"name": "frequency", "link": "log", "terms": terms}]
    model = exported(inputs=[{"name": "age", "type": "number", "optional": True}], models=models, cases=[])
    (tmp_path / "inner.json").write_text(json.dumps(model))
    alone = rating_engine.load(tmp_path / "inner.json")
    for declaration, policy in (("{type: number, optional: yes}", {}), ("integer", {"age": 20})):
        plan = build(f"\ninputs: {{age: {declaration}}}\nplans: {{p: inner.json}}\noutputs: [p.frequency]")
        assert answer(rating_engine.load(plan), policy) == answer(alone, policy)


@pytest.mark.parametrize(
    ("text", "mistake"),
    [
        (
            "plans: {p: inner.json}\nsteps: {y: p.premum}",
            "line 3: p: the plan has no output premum; did you mean premium?",
        ),
        ("plans: {p: {file: inner.json, inputs: {agee: 3}}}\nsteps: {y: p.premium}", "p: the plan has no input agee"),
        ("inputs: {age: text}\nplans: {p: inner.json}\nsteps: {y: p.premium}", "takes a whole number, but age is text"),
        ("plans: {p: plan.yaml}\nsteps: {y: p.premium}", "plan.yaml is not a built plan"),
        ("plans: {p: inner.json}\nsteps: {p: p.premium}", "p names both a plan and something else"),
        ("plans: {p: inner.json, q: other.json}\nsteps: {y: p.premium + q.premium}", "q: excess is declared otherwise"),
    ],
)
def test_one_mistake(inner, mistakes, text, mistake):
    inner(), inner(INNER.replace("500", "250"), "other")
    [found] = mistakes(f"\n{text}")
    assert mistake in found
