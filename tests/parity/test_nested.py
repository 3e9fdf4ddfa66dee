"""The reference evaluator, boundary policies and the parity report, on lists in lists and links."""

import math
from random import Random

import pytest

import rating_engine
from rating_engine.parity import Reference, check_parity
from rating_engine.parity.boundary import boundary_policies
from rating_engine.parity.cases import reference_cases
from tests.parity.agreement import answer, disagreements
from tests.scoring.test_lists import FLEET, LAYERS, SCHEDULE, SITES, load, schedule

FLEET_STEPS = {
    "drivers.place": "rank(age)",
    "drivers.driven": "sum(v.value for v in vehicles if v.driver == id and v.value > 0)",
    "vehicles.own_place": "rank(value)",
    "vehicles.part": "round(value / sum(vehicles.value) * driver.age, 6)",
    "vehicles.assigned": "first(d for d in drivers if d.place == own_place).age",
    "vehicles.fee": "allocate(1000.00, value)",
}


@pytest.mark.parametrize("size", [60, pytest.param(10_000, marks=pytest.mark.system)])
def test_the_reference_prices_a_fleet(size):
    engine, chance = load(FLEET, FLEET_STEPS), Random(0)
    drivers = [{"id": f"D{n}", "age": chance.randrange(17, 90)} for n in range(size)]
    cars = [{"value": chance.randrange(500), "driver": f"d{chance.randrange(size)}"} for _ in range(size)]
    reference, policy = Reference(engine.plan), {"drivers": drivers, "vehicles": cars}
    assert reference.quote(policy) == engine.quote(policy)
    policy = {"drivers": drivers[:30], "vehicles": [{"value": 1, "driver": "D1"}] * 29 + [{"value": 1, "driver": None}]}
    assert answer(reference, policy).field == answer(engine, policy).field == "vehicles[29].driver"


def test_fields_at_the_wrong_depth_unless_they_are_ignored():
    extra = {"vans": {"fields": {"size": "integer"}}}
    engine = load(SITES | extra, {"y": "count(sites)"})
    ignoring = load(SITES | extra, {"y": "count(sites)"}, ignores=["credits"])
    credits, building = [{"factor": 2}], {"id": "A", "value": 1}
    for tested, policy, field in [
        (engine, SCHEDULE | {"vans": [], "credits": credits}, "credits"),
        (ignoring, SCHEDULE | {"vans": [], "credits": credits}, None),
        (engine, SCHEDULE | {"vans": [{"size": 1}, {"size": 1, "credits": credits}]}, "vans[1].credits"),
        (engine, schedule(building, credits=credits) | {"vans": []}, "sites[1].credits"),
        (engine, {"sites": SCHEDULE["sites"][2:], "vans": [], "credits": credits}, None),
    ]:
        assert getattr(answer(Reference(tested.plan), policy), "field", None) == field
        assert not disagreements(tested, Reference(tested.plan), policy)


def test_a_plain_field_does_not_hide_the_policys_list():
    inputs = {"drivers": FLEET["drivers"], "vans": {"fields": {"drivers": "integer"}}}
    reference = Reference(load(inputs, {"vans.y": "count(drivers) + sum(drivers.age)"}).plan)
    assert reference.quote({"drivers": [{"id": "A", "age": 30}], "vans": [{"drivers": 9}]}) == {"y": {"1": 31}}


def test_boundaries_reach_inner_items_and_the_edges_of_layers():
    plan = load(SITES, {"sites.buildings.y": "sum(rate(c.factor) for c in credits)"}, tables=[LAYERS]).plan
    buildings = [site["buildings"] or [] for one in boundary_policies(plan) for site in (one["sites"] or [])[:1]]
    credits = [own[0]["credits"] or [] for own in buildings if own]
    assert set(map(len, buildings)) == set(map(len, credits)) == {0, 1, 2, 3}
    edges = {math.nextafter(edge, towards) for edge in (1, 2, 4) for towards in (0, edge, 9)}
    assert {own[0]["factor"] for own in credits if own} >= edges


def test_boundaries_keep_links_sound_and_try_the_limits_of_a_list():
    plan = load(FLEET | {"drivers": FLEET["drivers"] | {"min_items": 4, "max_items": 7}}, FLEET_STEPS).plan
    policies, reference = boundary_policies(plan), Reference(plan)
    assert reference.quote(policies[0]).status == "priced"
    assert {len(one["drivers"] or ()) for one in policies} >= {0, 3, 4, 7, 8}
    assert {one["vehicles"][0]["driver"] for one in policies if one["vehicles"]} >= {"1", "4", "5", None}
    assert check_parity(plan.replace(cases=reference_cases(plan)))


def test_the_report_names_the_item_that_differs():
    plan = load(SITES, {"sites.buildings.cost": "round(value / 100, 2)"}).plan
    costs = {"S1": {"B1": "200.00", "B2": "199.00"}, "S2": {}, "S3": {"B1": "100.00"}}
    plan = plan.replace(cases=[{"name": "three sites", "policy": SCHEDULE, "expected": {"cost": costs}}])
    report = check_parity(plan, only="cases", target=rating_engine.load(plan, verify=False))
    assert str(report).splitlines()[1:] == ["  three sites: cost[S1][B2] is 200.00, expected 199.00", "Parity FAILED."]
