"""The motor manual against its own arithmetic, done again with statsmodels' predictions and fractions."""

import json
import math
from datetime import date
from fractions import Fraction
from pathlib import Path
from random import Random

import pandas as pd
import pytest

import rating_engine
from examples.motor.book import household_policies
from examples.motor.fit import fit, training_book
from examples.synthetic import motor_book, postcodes
from exporter.authoring.building import build_manual

MANUAL = Path(__file__).parents[2] / "examples" / "motor"
TAX = {"Central": "0.06", "East": "0.06", "North": "0.045", "South": "0.0725", "West": "0.05"}
POINTS = {0: ("1", "1"), 1: ("1.12", "1.05"), 4: ("1.4", "1.18"), 9: ("2.1", "1.45")}
DEDUCTIBLE = {0: ("1", "0.86", "0.68"), 10_000: ("1", "0.91", "0.79"), 30_000: ("1", "0.95", "0.87")}


@pytest.fixture(scope="module")
def manual():
    return build_manual(MANUAL)


@pytest.fixture(scope="module")
def models():
    return {name: fitted for name, (fitted, _) in fit(training_book()).items()}


def cents(amount):
    return Fraction(math.floor(amount * 100 + Fraction(1, 2)), 100)


def banded(table, value):
    return [Fraction(factor) for factor in table[max(low for low in table if low <= value)]]


def points(driver, start):
    since = f"{start.year - 3}-{start:%m-%d}"
    recent = [one["kind"] for one in driver.get("violations", []) if one["date"] > since]
    charges = {"minor": [1, 2, 3, 3, 3, 3], "major": [4, 6, 8, 8, 8, 8]}
    return driver["points"] + sum(sum(scale[: recent.count(kind)]) for kind, scale in charges.items())


def by_hand(policy, models):
    start = date.fromisoformat(str(policy["start_date"]))
    place = postcodes().set_index("postcode").loc[policy["postcode"]]
    births = {driver["id"]: date.fromisoformat(str(driver["birth_date"])) for driver in policy["drivers"]}
    ages = {key: start.year - born.year - (f"{start:%m%d}" < f"{born:%m%d}") for key, born in births.items()}
    cars = pd.DataFrame(policy["vehicles"]).assign(region=place["region"], density=place["density"])
    youngest_first = sorted(ages.values())
    cars["age"] = [ages.get(car.get("driver")) for car in policy["vehicles"]]
    for place_in_turn, row in enumerate(
        cars[cars["age"].isna()].sort_values("value", ascending=False, kind="stable").index
    ):
        cars.loc[row, "age"] = youngest_first[min(place_in_turn, len(ages) - 1)]
    cars["age"] = cars["age"].astype(int)
    cars["mileage"] = cars["annual_mileage"] / 1000
    cars["vehicle_age"] = start.year - cars["model_year"]
    cars["cost"] = models["frequency"].predict(cars) * models["severity"].predict(cars)
    liability, collision = banded(POINTS, max(points(driver, start) for driver in policy["drivers"]))
    quote = {"liability_premium": {}, "collision_premium": {}}
    for car in cars.itertuples():
        cost = Fraction(car.cost) * (Fraction("0.9") if len(cars) > 1 else 1)
        deductible = banded(DEDUCTIBLE, car.value)[[250, 500, 1000].index(car.deductible)]
        quote["liability_premium"][car.id] = cents(cost * liability * Fraction(55, 68))
        quote["collision_premium"][car.id] = cents(cost * collision * deductible * 45 / Fraction("62.5"))
    net = max(sum(sum(amounts.values()) for amounts in quote.values()), 180)
    fee = Fraction("39.5") if policy.get("payment") == "monthly" else 15
    tax = cents((net + fee) * Fraction(TAX[place["region"]]))
    return quote | {"net_premium": net, "tax": tax, "premium": net + fee + tax}


def test_it_builds_from_a_checkout_without_warnings(manual):
    assert manual.warnings == ()
    assert {case.status for case in manual.plan.cases} == {"priced", "referred", "declined", "invalid"}


def test_its_premiums_are_those_of_the_fitted_models(manual, models):
    engine = rating_engine.load(manual.plan)
    policies = [json.loads((MANUAL / "policy.json").read_text()), *household_policies(60, seed=5).to_dicts()]
    policies += [case.policy for case in manual.plan.cases if case.expected]
    assert [engine.quote(policy) for policy in policies] == [by_hand(policy, models) for policy in policies]


def test_violations_and_assigned_drivers(manual, models):
    engine, chance = rating_engine.load(manual.plan), Random(4)
    days = ["2023-05-01", "2024-03-01", "2024-03-02", "2026-07-07"]
    for policy in household_policies(45, seed=6).to_dicts():
        policy["vehicles"].append(policy["vehicles"][0] | {"id": "V3"})
        for car in policy["vehicles"]:
            car["driver"] = chance.choice([car["driver"], None])
        for driver in policy["drivers"]:
            kinds = chance.choices(["minor", "major"], [4, 1], k=chance.randrange(5))
            driver["violations"] = [{"kind": kind, "date": chance.choice(days)} for kind in kinds]
        assert engine.quote(policy) == by_hand(policy, models)


def test_the_commercial_example_builds_without_warnings():
    built = build_manual(MANUAL.parent / "commercial")
    assert (built.warnings, len(built.plan.cases)) == ((), 3)


def test_the_synthetic_book_depends_only_on_its_seed():
    book = motor_book(500, seed=3)
    assert book.equals(motor_book(500, seed=3))
    assert not book.equals(motor_book(500, seed=4))
    assert book["postcode"].str.startswith("0").any()
    assert ((book["claim_count"] > 0) == (book["claim_amount"] > 0)).all()
