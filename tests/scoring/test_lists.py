"""Lists in lists, links, ranks and shares. Expected values are worked by hand, or in plain Python with fractions."""

import copy
import gc
import math
import sys
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from random import Random

import polars as pl
import pyarrow as pa
import pytest

import rating_engine
from rating_engine import Plan, PlanError, PolicyError
from rating_engine.frames import from_objects


def declared(name, kind):
    if isinstance(kind, str):
        return {"name": name, "type": kind}
    fields = [declared(*field) for field in kind.get("fields", {}).items()]
    return {"name": name, "type": "list", **kind, "fields": fields}


def load(inputs, steps, **more):
    """A step is `name` or `list.name`."""
    parts = [{"name": k.rpartition(".")[2], "each": k.rpartition(".")[0], "formula": v} for k, v in steps.items()]
    inputs = [declared(*one) for one in inputs.items()]
    return rating_engine.load(Plan(format_version=1, name="test", inputs=inputs, steps=parts, **more))


def by_id(value):
    return {item["id"]: by_id(item["value"]) for item in value} if isinstance(value, list) else value


def answers(engine, policies):
    """Each policy's outputs or first refusal, once the book, the quote and the worksheet are seen to agree."""
    names = dict.fromkeys(name for policy in policies for name in policy)
    book = pa.table({name: from_objects([policy.get(name) for policy in policies]) for name in names})
    found = []
    for policy, row in zip(policies, pl.from_arrow(engine.score(book)).to_dicts(), strict=True):
        try:
            quote = engine.quote(policy)
        except PolicyError as error:
            assert row["error"] in map(str, error.refusals)
            found.append(row["error"])
            continue
        assert {name: by_id(row[name]) for name in quote} == quote == engine.explain(policy).quote
        assert (row["status"], row.get("reasons") or "") == (quote.status, "; ".join(map(str, quote.reasons)))
        found.append(quote)
    return found


def answer(engine, policy):
    return answers(engine, [policy])[0]


CREDITS = {"optional": True, "fields": {"factor": "number"}}
BUILDINGS = {"id": "id", "fields": {"id": "text", "value": "integer", "credits": CREDITS}}
SITES = {"sites": {"id": "id", "fields": {"id": "text", "load": "number", "buildings": BUILDINGS}}}
SCHEDULE = {
    "sites": [
        {
            "id": "S1",
            "load": 1,
            "buildings": [
                {"id": "B1", "value": 20_000, "credits": [{"factor": 1.15}, {"factor": 1.15}]},
                {"id": "B2", "value": 20_000},
            ],
        },
        {"id": "S2", "load": 2, "buildings": []},
        {"id": "S3", "load": 3, "buildings": [{"id": "B1", "value": 10_000, "credits": [{"factor": 0.5}]}]},
    ]
}


def test_steps_at_every_depth():
    engine = load(
        SITES,
        {
            "sites.buildings.cost": "round(value * 0.01 * product(credits.factor) * (1 if rank(value) == 1 else 0.9))",
            "sites.buildings.loaded": "value * load + position() + sum(buildings.value) + (sites.id == id)",
            "sites.buildings.credits.part": "factor * value",
            "sites.site_cost": "sum(buildings.cost)",
            "sites.site_fee": "allocate(100.00, site_cost)",
            "total": "sum(sites.buildings.cost)",
            "nested": "sum(s.load * sum(b.value for b in s.buildings if b.value > s.load) for s in sites)",
            "two_fors": "count(c for s in sites for b in s.buildings for c in b.credits if c.factor > s.load)",
            "best": "highest(sites.buildings.credits.factor).part + lowest(sites.buildings.value).cost",
        },
    )
    assert engine.plan.format_version == 2
    assert answer(engine, SCHEDULE) == {
        "cost": {"S1": {"B1": 265, "B2": 180}, "S2": {}, "S3": {"B1": 50}},
        "loaded": {"S1": {"B1": 60_001, "B2": 60_002}, "S2": {}, "S3": {"B1": 40_001}},
        "part": {"S1": {"B1": {"1": 23_000, "2": 23_000}, "B2": {}}, "S2": {}, "S3": {"B1": {"1": 5_000}}},
        "site_cost": {"S1": 445, "S2": 0, "S3": 50},
        "site_fee": {"S1": Decimal("89.90"), "S2": 0, "S3": Decimal("10.10")},
        "total": 495,
        "nested": 70_000,
        "two_fors": 2,
        "best": 23_050,
    }
    items = {line.item for line in engine.explain(SCHEDULE).lines if line.name == "part"}
    assert items == {f"sites[{s}].buildings[B1].credits[{c}]" for s, c in (("S1", 1), ("S1", 2), ("S3", 1))}


def test_a_row_that_fractions_must_decide_is_traced_to_its_own_policy():
    engine = load(SITES, {"sites.buildings.credits.part": "round(factor * 0.1234567 * 0.7654321 / 0.1234567, 6)"})
    policies = [schedule({"id": "B", "value": 1, "credits": [{"factor": factor}]}) for factor in (1, 2, 5, 15, 25)]
    parts = [quote["part"]["S"]["B"]["1"] for quote in answers(engine, policies)]
    assert parts == list(map(Decimal, ("0.765432", "1.530864", "3.827161", "11.481482", "19.135803")))


def schedule(*buildings, **more):
    return {"sites": [SCHEDULE["sites"][0], {"id": "S", "load": 1, "buildings": list(buildings), **more}]}


@pytest.mark.parametrize("sent", [[1, 2], ["A"], "A", 3])
def test_what_is_no_list_of_records_is_refused_in_those_words(sent):
    engine = load({"cars": {"fields": {"value": "number"}}}, {"premium": "sum(car.value for car in cars)"})
    assert answer(engine, {"cars": sent}) == "cars: is not a list of records"


def test_a_refusal_names_its_place_at_any_depth():
    engine = load(SITES, {"sites.buildings.credits.inverse": "1 / factor"})
    good = {"id": "A", "value": 1}
    policies = [
        schedule(good, {"id": "B", "value": 1, "credits": [{"factor": 1}, {"factor": "x"}]}),
        schedule(good, {"id": "B", "value": 1, "credits": [{"factor": 0}]}),
        schedule(good, {"id": " a", "value": 1}),
        schedule(good, credits=[{"factor": 2}]),
        {**schedule(good), "credits": [{"factor": 2}]},
        schedule(*({"id": f"B{n}", "value": 1, "credits": [{"factor": 1}] * 10_000} for n in range(11))),
    ]
    assert answers(engine, policies) == [
        "sites[1].buildings[1].credits[1].factor: 'x' is not a number",
        "sites[1].buildings[1].credits[0].factor: 1 / factor has no finite value, in inverse",
        "sites[1].buildings[1].id: ' a' is the id of an earlier item; each needs its own",
        "sites[1].credits: is a field of buildings, and is not read on each of sites; send it in each item",
        "credits: is a field of sites.buildings, and is not read here; send it there",
        "sites.buildings.credits: has more than 100,000 items in all, which is the limit",
    ]


FLEET = {
    "drivers": {"id": "id", "min_items": 1, "fields": {"id": "text", "age": "integer"}},
    "vehicles": {"fields": {"value": "integer", "driver": {"type": "text", "id_of": "drivers", "optional": True}}},
}


def test_a_link_reads_its_items_fields_and_steps():
    engine = load(
        FLEET,
        {
            "drivers.factor": "100 / (age - 20)",
            "drivers.driven": "sum(v.value for v in vehicles if not missing(v.driver) and v.driver == id)",
            "vehicles.premium": "value * (1 if missing(driver) else driver.factor)",
            "oldest": "max(v.driver.age for v in vehicles if not missing(v.driver))",
        },
        outputs=["premium", "driven", "oldest"],
    )
    drivers = [{"id": "Ann", "age": 30}, {"id": "Bo", "age": 70}, {"id": "Cy", "age": 20}]
    cars = [{"value": 1, "driver": "bo "}, {"value": 2, "driver": None}, {"value": 3, "driver": "Ann"}]
    assert answers(
        engine,
        [
            {"drivers": drivers, "vehicles": cars},
            {"drivers": drivers, "vehicles": [*cars, {"value": 1, "driver": "Di"}]},
            {"drivers": drivers, "vehicles": [{"value": 1, "driver": "Cy"}]},
            {"drivers": [], "vehicles": []},
        ],
    ) == [
        {"premium": {"1": 2, "2": 2, "3": 30}, "driven": {"Ann": 3, "Bo": 1, "Cy": 0}, "oldest": 70},
        "vehicles[3].driver: 'Di' is not the id of any of drivers",
        "drivers[2].age: 100 / (age - 20) has no finite value, in factor",
        "drivers: has 0 items, and needs at least 1",
    ]


def test_matching_by_id_or_rank_has_no_limit_on_pairs():
    engine = load(
        FLEET,
        {
            "drivers.place": "rank(age)",
            "drivers.driven": "sum(v.value for v in vehicles if v.driver == id and v.value > 0)",
            "vehicles.own_place": "rank(value)",
            "vehicles.linked": "driver.age",
            "vehicles.looped": "sum(d.age for d in drivers if driver == d.id)",
            "vehicles.assigned": "first(d for d in drivers if d.place == own_place).age",
        },
    )
    chance, size = Random(0), 10_000
    ages = [chance.randrange(17, 90) for _ in range(size)]
    cars = [(chance.randrange(1, 500), chance.randrange(size)) for _ in range(size)]
    policy = {
        "drivers": [{"id": f"D{n}", "age": age} for n, age in enumerate(ages)],
        "vehicles": [{"value": value, "driver": f"D{n}"} for value, n in cars],
    }
    quote, driven = engine.quote(policy), [0] * size
    for value, n in cars:
        driven[n] += value
    assert list(quote["linked"].values()) == list(quote["looped"].values()) == [ages[n] for _, n in cars]
    assert list(quote["driven"].values()) == driven
    by_value = sorted(range(size), key=lambda n: -cars[n][0])
    assert [quote["assigned"][str(n + 1)] for n in by_value] == sorted(ages, reverse=True)
    same = {"drivers": [{"id": "D", "age": 1}] * 500, "vehicles": [{"value": 1, "driver": "D"}] * 500}
    assert answer(engine, same).startswith("drivers[1].id: 'D' is the id of an earlier item")


def test_any_other_loop_for_each_item_is_limited_by_its_pairs():
    engine = load(FLEET, {"vehicles.older": "count(d for d in drivers if d.age > value)"})

    def fleet(drivers, vehicles):
        return {
            "drivers": [{"id": f"D{n}", "age": n} for n in range(drivers)],
            "vehicles": [{"value": 1, "driver": None}] * vehicles,
        }

    many, too_many = answers(engine, [fleet(4, 10_000), fleet(201, 200)])
    assert set(many["older"].values()) == {2}
    assert too_many.startswith("drivers: makes 40200 pairs in older, and the limit is 40,000")


PAIRS = {"total": "number", "items": {"fields": {"a": "number", "b": "number"}}}


def random_pairs(seed, count=300):
    chance = Random(seed)
    numbers = [0, 0.1, 0.2, 0.3, 0.6, 1, 1.15, 3, 1e-9, 0.30000000000000004, 1 / 3]
    for _ in range(count):
        size = chance.choice([0, 1, 2, 3, 5, 7, 30])
        items = [{"a": chance.choice(numbers), "b": chance.choice(numbers[1:])} for _ in range(size)]
        yield {"total": chance.choice([0, 100, -100, 0.01, 1234.56]), "items": items}


def exactly(items, formula):
    return [formula(Fraction(repr(item["a"])), Fraction(repr(item["b"]))) for item in items]


def places(keys):
    order = sorted(range(len(keys)), key=lambda n: -keys[n])
    return [order.index(n) + 1 for n in range(len(keys))]


@pytest.mark.parametrize("formula", ["a", "a + b", "a / b", "a * b * 3 - b"])
def test_ranks_are_those_of_the_fractions_with_ties_in_the_order_sent(formula):
    key = formula.replace("a", "x.a").replace("b", "x.b")
    least = f"lowest({key} for x in items if x.b < 3).own if any(x.b < 3 for x in items) else 0"
    engine = load(PAIRS, {"items.place": f"rank({formula})", "items.own": "position()", "least": least})
    policies = list(random_pairs(1))
    for policy, quote in zip(policies, answers(engine, policies), strict=True):
        keys = exactly(policy["items"], eval(f"lambda a, b: {formula}"))
        assert list(quote["place"].values()) == places(keys)
        passing = [(key, n + 1) for n, key in enumerate(keys) if policy["items"][n]["b"] < 3]
        assert quote["least"] == min(passing, default=(0, 0))[1]


def test_shares_add_to_the_total_and_go_to_the_largest_remainders():
    engine = load(PAIRS, {"items.share": "allocate(round(total, 2), a + b)"})
    policies = [policy for policy in random_pairs(2, 600) if policy["items"]]
    for policy, quote in zip(policies, answers(engine, policies), strict=True):
        total, weights = Decimal(str(policy["total"])), exactly(policy["items"], lambda a, b: a + b)
        earned = [int(abs(total) * 100) * weight / sum(weights) for weight in weights]
        left = abs(total) * 100 - sum(map(math.floor, earned))
        cents = [
            math.floor(x) + (place <= left) for x, place in zip(earned, places([x % 1 for x in earned]), strict=True)
        ]
        assert list(quote["share"].values()) == [Decimal(one).copy_sign(total) / 100 for one in cents]
        assert sum(quote["share"].values()) == total


def test_weights_must_be_able_to_share_the_total():
    engine = load(PAIRS, {"items.share": "allocate(round(total, 2), a)"})
    policies = [
        {"total": total, "items": [{"a": 0, "b": 0}, {"a": a, "b": 0}]} for total, a in ((0, 0), (1, 0), (1, -1))
    ]
    nothing, no_weights, negative = answers(engine, policies)
    assert nothing == {"share": {"1": 0, "2": 0}}
    assert "has weights that add to zero" in no_weights
    assert negative == "items[1].a: -1 is negative, so it cannot be a weight"


def test_a_product_is_exact():
    engine = load(PAIRS, {"premium": "round(200 * product(x.a + x.b for x in items if x.a < 1), 2, 'down')"})
    policies = [policy for policy in random_pairs(3) if len(policy["items"]) < 30]
    for policy, quote in zip(policies, answers(engine, policies), strict=True):
        product = math.prod(exactly(policy["items"], lambda a, b: a + b if a < 1 else 1))
        assert quote["premium"] == Decimal(math.floor(20_000 * product)) / 100


def test_a_product_of_no_items_keeps_a_half_cent_exact():
    engine = load(PAIRS, {"premium": "round(total * 1.15 * product(items.a) * 0.9, 2)"})
    assert answer(engine, {"total": 25, "items": []}) == {"premium": Decimal("25.88")}


def test_dates_from_parts_and_months_later():
    engine = load(
        {"d": "date", "n": "integer"}, {"later": "add_months(d, n)", "same": "date(year(d), month(d), day(d))"}
    )
    days = [date(1999, 1, 1) + timedelta(n) for n in range(800)]
    book = pl.DataFrame({"d": days}).join(pl.DataFrame({"n": [-1200, -13, -1, 0, 1, 6, 12, 1212]}), how="cross")
    scored = engine.score(book)
    assert scored["later"].equals(book["d"].dt.offset_by(book["n"].cast(pl.String) + "mo"), check_names=False)
    assert scored["same"].equals(book["d"], check_names=False)
    made = load({"m": "integer"}, {"day": "date(2027, m, 30)"})
    assert answers(made, [{"m": 2}, {"m": 13}]) == ["m: date(2027, m, 30) is not a real day, in day"] * 2


def test_a_rules_message_shows_values():
    young = {"name": "young", "each": "drivers", "when": "age < 21", "action": "refer", "values": ["id", "21 - age"]}
    rules = [
        {"name": "cars", "when": "count(vehicles) > 0", "action": "refer", "message": "Has {cars}"},
        {**young, "message": "{id} is {21 - age} short"},
        {**young, "name": "child", "when": "age < 16", "action": "decline", "message": "{x}", "values": ["x"]},
    ]
    engine = load(FLEET, {"x": "round(1234.5, 2)"}, rules=rules)
    drivers = [{"id": "Ann", "age": 18}, {"id": "Bo", "age": 70}, {"id": "Cy", "age": 20}]
    car = {"value": 1, "driver": None}
    policies = [{"drivers": own, "vehicles": cars} for own, cars in ((drivers, [car]), (drivers[1:2], []))]
    quotes = answers(engine, [*policies, {"drivers": [{"id": "Di", "age": 9}], "vehicles": []}])
    assert [[reason.message for reason in quote.reasons] for quote in quotes] == [
        ["Has {cars}", "Ann is 3 short", "Cy is 1 short"],
        [],
        ["Di is 12 short", "1234.50"],
    ]


def test_layered_rates_and_shares_of_an_amount():
    layers = {"name": "x", "type": "number", "match": "range", "layered": True}
    tables = [
        {
            "name": "rate",
            "keys": [layers | {"cells": ["[0,10000]", "(10000,200000]", "(200000,inf)"]}],
            "columns": [{"name": "rate", "numbers": [0.01, 0.005, 0.00125]}],
        },
        {
            "name": "deductible",
            "keys": [{"name": "x", "type": "number", "match": "range", "cells": ["(-inf,50000)", "[50000,inf)"]}],
            "columns": [{"name": "amount", "numbers": [500, 0.02], "shares": [1], "share_of": "x"}],
        },
    ]
    engine = load({"x": "number"}, {"premium": "round(rate, 2)", "kept": "deductible"}, tables=tables)
    assert answers(engine, [{"x": x} for x in (0, 10_000, 10_001, 250_004, -1)]) == [
        {"premium": 0, "kept": 500},
        {"premium": 100, "kept": 500},
        {"premium": Decimal("100.01"), "kept": 500},
        {"premium": Decimal("1112.51"), "kept": 5000.08},
        "x: x = -1 has no row in table rate",
    ]


LAYERS = {
    "name": "rate",
    "keys": [{"name": "x", "type": "number", "match": "range", "layered": True, "cells": ["[1,2]", "(2,4]"]}],
    "columns": [{"name": "rate", "numbers": [0.1, 0.2], "fallback": "5"}],
}


def test_a_fallback_is_the_rate_of_a_layer_without_a_row_and_never_gives_a_credit():
    engine = load({"x": "number"}, {"premium": "round(rate, 2)"}, tables=[LAYERS])
    assert answers(engine, [{"x": 6}, {"x": 0}]) == [{"premium": Decimal("10.50")}, {"premium": 0}]


def binned(of, edge, **axis):
    bins = {"edges": [0, edge, 100], "closed": "right"}
    term = {"name": "t", "axes": [{"of": of, "bins": bins, **axis}], "coefficients": [1, 2, 3][: 2 + len(axis)]}
    return {"name": "m", "link": "identity", "terms": [term]}


def test_layers_are_exact_inside_a_model_and_their_key_is_not_named_by_its_axis():
    assert answer(load({"x": "number"}, {}, tables=[LAYERS], models=[binned("rate", 0.3)]), {"x": 3}) == {"m": 1}
    with pytest.raises(PlanError, match="rate names no optional input"):
        optional = {"x": {"type": "number", "optional": True}}
        load(optional, {}, tables=[LAYERS], models=[binned("rate", 0.3, missing="coefficient")])


def test_a_missing_rule_covers_the_link_that_leads_to_a_list():
    inputs = SITES | {"site": {"type": "text", "id_of": "sites", "optional": True}}
    engine = load(inputs, {}, models=[binned("count(site.buildings)", 1, missing="coefficient")])
    assert answers(engine, [SCHEDULE | {"site": site} for site in ("S3", "S1", None)]) == [{"m": m} for m in (1, 2, 3)]


def test_a_loop_without_items_names_the_item_whose_list_it_is():
    engine = load(SITES, {"sites.top": "max(buildings.value)"})
    assert answer(engine, SCHEDULE) == "sites[1].buildings: max(buildings.value) has no item to take the max of, in top"


def test_an_optional_link_is_matched_without_a_limit_on_pairs():
    engine = load(FLEET, {"drivers.cars": "count(v for v in vehicles if not missing(v.driver) and v.driver == id)"})
    drivers = [{"id": f"D{n}", "age": 30} for n in range(600)]
    cars = [{"value": 1, "driver": f"D{n // 4}" if n % 2 else None} for n in range(1200)]
    assert list(answer(engine, {"drivers": drivers, "vehicles": cars})["cars"].values()) == [2] * 300 + [0] * 300


def test_a_message_shows_a_computed_number_as_written_and_text_only_from_its_input():
    def rule(value):
        return {"name": "r", "when": "x > 0", "action": "refer", "message": f"{{{value}}}", "values": [value]}

    engine = load({"x": "number"}, {"y": "x"}, rules=[rule("x * 3")])
    assert answer(engine, {"x": 0.1}).reasons[0].message == "0.3"
    with pytest.raises(PlanError, match="y gives the text of t; show that input itself"):
        load({"x": "number", "t": "text"}, {"z": "x", "y": "t"}, rules=[rule("y")], outputs=["z"])


def test_a_link_is_not_hidden_by_a_table_of_its_name():
    table = {"name": "driver", "columns": [{"name": "age", "numbers": [7]}]}
    with pytest.raises(PlanError, match="driver is both a field of vehicles and a name in the plan"):
        load(FLEET, {"vehicles.y": "driver.age"}, tables=[table])


def test_a_loop_that_a_model_and_a_step_both_hold():
    table = {"name": "t", "keys": [{"name": "k", "type": "integer", "cells": ["20", "50"]}]}
    table["columns"] = [{"name": "f", "numbers": [2, 5]}]
    text = "sum(t(d.age) for d in drivers if d.place == value + 1)"
    steps, model = {"drivers.place": "position()", "vehicles.y": text}, binned(text, 3) | {"each": "vehicles"}
    engine = load(FLEET, steps, tables=[table], models=[model], outputs=["m", "y"])
    drivers, cars = [{"id": "A", "age": 20}, {"id": "B", "age": 50}], [{"value": n, "driver": None} for n in (1, 0)]
    assert answer(engine, {"drivers": drivers, "vehicles": cars}) == {"m": {"1": 2, "2": 1}, "y": {"1": 5, "2": 2}}


def test_a_table_keeps_a_name_that_a_newer_function_has():
    table = {"name": "product", "keys": [{"name": "x", "type": "integer", "cells": ["1"]}]}
    engine = load({"x": "integer"}, {"y": "product(x)"}, tables=[table | {"columns": [{"name": "f", "numbers": [7]}]}])
    assert (engine.plan.format_version, engine.quote({"x": 1})["y"]) == (1, 7)


@pytest.mark.parametrize(
    ("step", "formula", "cause"),
    [
        ("y", "rank(1)", "rank is worked out for each item of a list"),
        ("y", "sum(buildings.value)", "buildings has a value for each of sites"),
        ("y", "first(sites)", "is an item of sites; name one of its fields"),
        ("sites.y", "buildings.value", "value has a value for each of sites.buildings"),
        ("sites.buildings.credits.y", "sum(s.buildings.value for s in sites)", "value has a value for each of"),
        ("sites.buildings.credits.y", "highest(sites.load).buildings.value", "value has a value for each of"),
        ("sites.y", "allocate(load, 1)", "allocate shares one total among sites"),
        ("sites.y", "allocate(sum(sites.load), 1)", r"write allocate\(round\(sum\(sites.load\), 2\)"),
        ("sites.y", "sum(rank(b.value) for b in buildings)", "rank cannot stand in a loop"),
        ("sites.y", "id.load", "id is not a table or a link; to read another list's item through it, give it id_of"),
    ],
)
def test_a_formula_that_cannot_mean_one_thing_is_a_fault(step, formula, cause):
    with pytest.raises(PlanError, match=cause):
        load(SITES, {step: formula})


def outcome(price, policy):
    try:
        quote = price(policy)
    except PolicyError as error:
        return error.refusals
    return repr(quote)


def test_a_quote_read_by_the_kernel_equals_one_read_by_python():
    """A worksheet's policy is always read by Python."""
    steps = {"sites.buildings.cost": "round(value * load * product(credits.factor), 2)"}
    engine = load(SITES, steps | {"total": "sum(sum(s.buildings.cost) for s in sites)"}, outputs=["cost", "total"])
    odd = [
        None,
        "",
        "2",
        " 2 ",
        2,
        2.0,
        2.5,
        True,
        Decimal("1.5"),
        math.nan,
        10**400,
        date(2027, 1, 1),
        [],
        {},
        [1],
        (),
    ]
    chance, kinds = Random(5), set()
    for _ in range(1500):
        policy = copy.deepcopy(SCHEDULE)
        buildings = [building for site in policy["sites"] for building in site["buildings"]]
        record = chance.choice([policy, *policy["sites"], *buildings, *buildings[0]["credits"]])
        name = chance.choice([*record, *record, "colour", "value", "Load", "credit"])
        if chance.random() < 0.2:
            record.pop(name, None)
        else:
            record[name] = chance.choice(odd)
        expected = outcome(lambda given: engine.explain(given).quote, policy)
        assert outcome(engine.quote, policy) == outcome(engine.quote, policy) == expected, policy
        kinds.add(type(expected))
    assert len(kinds) == 2


def test_a_quote_keeps_no_reference_to_its_policy_or_its_outputs():
    engine = load(SITES, {"sites.buildings.cost": "round(value * load, 2)"}, outputs=["cost"])
    priced, refused = copy.deepcopy(SCHEDULE), copy.deepcopy(SCHEDULE)
    refused["sites"][2]["load"] = "heavy"
    items = [site for policy in (priced, refused) for site in policy["sites"]]
    for policy in (priced, refused):
        outcome(engine.quote, policy)
    gc.collect()
    counts, blocks = list(map(sys.getrefcount, items)), sys.getallocatedblocks()
    for policy in [priced, refused] * 1000:
        outcome(engine.quote, policy)
    gc.collect()
    assert list(map(sys.getrefcount, items)) == counts
    assert sys.getallocatedblocks() - blocks < 500


def test_a_quote_inside_a_quote_disturbs_neither_and_an_interrupt_gets_through():
    """A signal handler can run wherever a value is read in Python."""
    engine, met = load({"a": "number", "b": "number"}, {"total": "round(a + b, 2)"}), []

    class Meddling(float):
        def __float__(self):
            met.append(engine.quote({"a": 1000, "b": 1})["total"])
            if self == 9 and len(met) == 1:
                raise KeyboardInterrupt
            return self.real

    with pytest.raises(KeyboardInterrupt):
        engine.quote({"a": 1, "b": Meddling(9)})
    assert engine.quote({"a": 1, "b": Meddling(2)})["total"] == 3
    assert set(met) == {1001}
