"""Lists in lists, links, messages and loops over sets, as a manual writes them."""

import json
import math
from decimal import Decimal
from itertools import product

import pytest

import rating_engine
from rating_engine import PolicyError
from tests.exporter.authoring.test_models import exported

SITES = """
term_start: start_date
inputs:
  start_date: {type: date, min: 2027-01-01, max: 2027-12-31}
  sites: {id: id, fields: {id: text, buildings: {id: id, max: 2, fields: {id: text, value: integer,
          credits: {optional: yes, fields: {factor: number}}}}}}
"""
COST = "cost: round(value * 0.01 * product(credits.factor) * (1 if rank(value) == 1 else 0.9), 2)"
REST = """
  each sites:
    site_cost: sum(buildings.cost)
    site_fee: allocate(100.00, site_cost)
  expiry: add_months(start_date, 6)
tests:
  two sites:
    policy:
      start_date: 2027-08-31
      sites:
        - {id: S1, buildings: [{id: A, value: 20000, credits: [{factor: 1.15}, {factor: 1.15}]}, {id: B, value: 20000}]}
        - {id: S2, buildings: []}
    expect:
      cost: {S1: {A: 264.50, B: 180.00}, S2: {}}
      site_fee: {S1: 100.00, S2: 0.00}
      expiry: 2028-02-29
"""


def refusal(plan, policy):
    with pytest.raises(PolicyError) as raised:
        rating_engine.load(plan).quote(policy)
    return raised.value.code, raised.value.field


@pytest.mark.parametrize(
    "heading",
    ["sites.buildings:", "buildings:", "sites:\n   each buildings:", "sites:\n   each sites.buildings:"],
)
def test_each_names_an_inner_list(build, heading):
    plan = build(f"{SITES}steps:\n  each {heading}\n    {COST}{REST}")
    assert plan.steps[0].each == "sites.buildings"
    assert refusal(plan, {"start_date": "2028-01-01", "sites": []}) == ("out_of_range", "start_date")
    three = [{"id": name, "value": 1} for name in "ABC"]
    policy = {"start_date": "2027-01-01", "sites": [{"id": "S", "buildings": three}]}
    assert refusal(plan, policy) == ("out_of_range", "sites[0].buildings")


def test_a_nested_expectation_is_checked(mistakes):
    manual = f"{SITES}steps:\n  each buildings:\n    {COST}{REST}"
    assert "cost is {S1: {A: 264.50, B: 180.00}, S2: {}}, not" in mistakes(manual.replace("264.50", "264.00"))[0]
    assert "cost.S2 has a value for each of sites.buildings" in mistakes(manual.replace("S2: {}", "S2: 0"))[0]


TWO = "\ninputs: {a: {fields: {c: {fields: {x: number}}}}, b: {fields: {c: {fields: {x: number}}}}}\nsteps:\n"


@pytest.mark.parametrize(
    ("text", "mistake"),
    [
        (TWO + "  each c: {y: x}", "line 4: each c could mean a.c or b.c"),
        (TWO + "  each a:\n    each b: {y: 1}", "line 5: y stands under each a, which holds no list b"),
        ("\ninputs: {a: {min: 1.5, fields: {x: number}}}\nsteps: {y: 1}", "a.min must be a number of items"),
        ("\ninputs: {a: {max: 0, fields: {x: number}}}\nsteps: {y: 1}", "a.max must be a number of items, from 1"),
        ("\ninputs: {a: {id_of: cars}, car: {id: x, fields: {x: text}}}\nsteps: {y: 1}", "a.id_of: cars is not a list"),
        ("\nsteps: {y: 1}\nrules:\n  r:\n    refer_if: y > 0\n    message: Is {z}", "line 6: r.message: z is not"),
    ],
)
def test_one_mistake(mistakes, text, mistake):
    [found] = mistakes(text)
    assert mistake in found


def test_an_incident_of_an_unknown_driver_is_refused_once_the_link_is_declared(build):
    plan = build(
        """
        inputs:
          eff: date
          incidents: {optional: yes, fields: {driver: {id_of: drivers}, seq: integer, date: date, kind: text}}
          drivers: {id: id, fields: {id: text}}
        steps:
          each drivers:
            total: count(i for i in incidents if i.driver == id)
        """
    )
    incident = {"driver": "aa", "seq": 1, "date": "2026-01-01", "kind": "major"}
    policy = {"eff": "2027-01-01", "drivers": [{"id": "a"}], "incidents": [incident]}
    assert refusal(plan, policy) == ("unseen_level", "incidents[0].driver")


def test_models_and_tables_read_fields_at_depth_and_through_links(build, tmp_path):
    model = exported()
    model["inputs"][0] |= {"fitted_min": 20, "fitted_max": 80}
    (tmp_path / "model.json").write_text(json.dumps(model))
    plan = build(
        """
        inputs:
          sites:
            fields:
              region: text
              shifts: {fields: {lead: {id_of: staff}}}
              staff: {id: number, fields: {number: integer, age: integer, grade: integer}}
        tables:
          grade_factor:
            keys: {grade: {of: lead.grade}}
            rows: [[grade, factor], [1.0, 2], [02, 3]]
        models:
          each staff:
            claims: {file: model.json, inputs: {exposure: 1}}
        steps:
          each shifts:
            cost: lead.claims * grade_factor
        """
    )
    _, shifts, staff = plan.inputs[0].fields
    assert (shifts.fields[0].type, shifts.fields[0].id_of) == ("integer", "sites.staff")
    assert (staff.fields[1].fitted_min, staff.fields[1].fitted_max) == (20, 80)
    site = {"region": "South", "shifts": [{"lead": 7}], "staff": [{"number": 7, "age": 20, "grade": 2}]}
    assert rating_engine.load(plan).quote({"sites": [site]})["cost"]["1"]["1"] == pytest.approx(3 * math.exp(-1.25))


def test_a_message_shows_values(build):
    plan = build(
        """
        sets: {covers: {fire: {limit: 2 + 3}}}
        inputs: {age: integer}
        steps: {y: age}
        rules:
          for c in covers if age > 20:
            old:
              refer_if: age > 1
              message: Aged { age }, {<c.limit> * 2} for <c> {{net}} {see note 4}
        """
    )
    engine = rating_engine.load(plan)
    assert [one.message for one in engine.quote({"age": 30}).reasons] == ["Aged 30, 10 for fire {net} {see note 4}"]
    assert engine.quote({"age": 10}).status == "priced"


COVERS = """
sets:
  covers:
    fire: {kind: property, taxed: yes, rate: 2, cap: 10%}
    theft: {kind: property, taxed: no, rate: 3, cap: 30%}
    injury: {kind: liability, taxed: yes, rate: 5, cap: 50%}
  perils: {smoke: {cover: fire, load: 7}, heat: {cover: fire, load: 11}, fall: {cover: injury, load: 13}}
inputs:
  x: number
  cars: {optional: yes, fields: {value: number}}
  for c in covers:
    has_<c>: boolean
steps:
"""
POLICY = {"x": 0.4, "cars": [{"value": 1}, {"value": 10}], "has_fire": True, "has_theft": False, "has_injury": True}


def test_filters_and_gatherings_over_sets(build):
    expected = {
        "product(<c.rate> for c in covers)": 30,
        "count(covers)": 3,
        "count(c for c in covers if c.taxed)": 2,
        "count(<c> for c in covers if has_<c> and <c.taxed>)": 2,
        'sum(<c.rate> for c in covers if c.kind == "property")': 5,
        'sum(<c.rate> for c in covers if <c.kind> != "property")': 5,
        'sum(<c.rate> for c in covers if "<c>" not in ["fire", "injury"])': 3,
        "sum(<c.rate> for c in covers if 0.1 < c.cap <= 0.5)": 8,
        "sum(<c.rate> for c in covers if x > c.cap)": 5,
        "sum(<c.rate> for c in covers if <c.rate> * x > 1)": 8,
        "product(<c.rate> for c in covers if c.rate > 9)": 1,
        "sum(<c.rate> * sum(<p.load> for p in perils if p.cover == c) for c in covers)": 101,
        "sum(<c.rate> * <p.load> for c in covers if has_<c> for p in perils if p.cover == c)": 101,
        "count(p for c in covers for p in perils if p.cover == c)": 3,
        "sum(v.value * <c.rate> for v in cars for c in covers if v.value > c.rate)": 100,
        "sum(v.value * <c.rate> for c in covers for v in cars if v.value > 1)": 100,
        "sum(<n> for n in [1, 2, 4] if n != 2)": 5,
        "2 * mean(<c.rate> for c in covers if has_<c>)": 7,
    }
    plan = build(COVERS + "".join(f"  s{index}: {formula}\n" for index, formula in enumerate(expected)))
    assert dict(zip(expected, rating_engine.load(plan).quote(POLICY).values(), strict=True)) == expected


def test_a_filter_on_inputs_agrees_with_python(build):
    functions = {"sum": sum, "product": math.prod, "min": min, "max": max}
    steps = [f"  a_{name}: {name}(round(-<c.rate>, 2) for c in covers if has_<c>)\n" for name in functions]
    steps += [f"  a_{name}: {name}(<c.rate> > 2 for c in covers if has_<c>)\n" for name in ("any", "all")]
    plan = build(COVERS + "".join(steps))
    for flags in product([True, False], repeat=3):
        policy = {"x": 0, **dict(zip(["has_fire", "has_theft", "has_injury"], flags, strict=True))}
        if rates := [Decimal(rate) for rate, flag in zip([-2, -3, -5], flags, strict=True) if flag]:
            tests = [rate < -2 for rate in rates]
            expected = [*(function(rates) for function in functions.values()), any(tests), all(tests)]
            assert list(rating_engine.load(plan).quote(policy).values()) == expected
    only_max = build(COVERS + steps[3])
    assert refusal(only_max, policy)[0] == "undefined"


def test_a_heading_takes_a_filter(build):
    plan = build(COVERS + '  for c in covers if c.kind == "property" and not c.taxed:\n    <c>_rate: <c.rate>')
    assert [step.name for step in plan.steps] == ["theft_rate"]


@pytest.mark.parametrize(
    ("steps", "mistake"),
    [
        ('y: sum(<c.rate> for c in covers if c.kind != "proprety")', "is never 'proprety'; did you mean property?"),
        ("y: sum(<c.rate> for c in covers if c.taxd)", "fire has no taxd under sets"),
        ("y: sum(<c.rate> for c in covers if c.kind)", "'property', which is not true or false"),
        ("y: max(<c.rate> for c in covers if c.rate > 9)", "none of covers passes the filter"),
        ("y: product(x for c in covers)", "x is the same for all of covers"),
        ("for c in covers if has_<c>: {<c>_rate: 1}", "has_<c> is not settled by the set"),
    ],
)
def test_a_mistake_in_a_filter(mistakes, steps, mistake):
    assert mistake in mistakes(f"{COVERS}  {steps}")[0]
