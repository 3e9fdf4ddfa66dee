import math

import pytest
from scipy.interpolate import BSpline

import exporter
from tests.exporter.shaping.plans import book, fleet_plan, motor_plan, plan_of, priced_plan, term, term_of


def changes(old, new):
    return {(each.kind, each.name): each for each in exporter.diff(old, new)}


def between(old, new, kind="number"):
    (difference,) = exporter.diff(plan_of({"x": kind}, old), plan_of({"x": kind}, new))
    return difference


def test_equal_plans_do_not_differ():
    assert exporter.diff(fleet_plan(), fleet_plan()) == []


def test_a_selection_is_shown_as_relativities():
    found = exporter.diff(motor_plan(), exporter.override(motor_plan(), "region", {"South": 1.2}))
    assert [each.values for each in found] == [
        [pytest.approx(("South", math.exp(0.12), 1.2, 1.2 / math.exp(0.12) - 1))]
    ]
    assert str(found).splitlines()[-1].split() == ["South", "1.1275", "1.2000", "+6.43%"]


def test_a_rebase_is_seen_as_one():
    found = changes(motor_plan(), exporter.rebase(motor_plan(), "region", "South"))
    assert "(+12.75%)" in found["model", "m"].summary
    assert "every relativity moves by -11.31%" in found["term", "m.region"].summary


def test_bins_are_compared_with_the_curve_that_replaced_them():
    new = exporter.smooth(motor_plan(), "age", book(), knots=[18, 30, 85])
    curve = BSpline(term_of(new, "age").axes[0].bspline.knots, term_of(new, "age").coefficients, 2)
    values = {value.level: value for value in changes(motor_plan(), new)["term", "m.age"].values}
    assert values["21"][1:3] == pytest.approx((math.exp(0.55), math.exp(curve(21))))
    assert values["17"].old is None


def test_a_moved_edge_shows_only_the_values_that_change_bin():
    old, new = (term("x", [0, 0.5], bins={"edges": [0, edge, 9], "closed": "left"}) for edge in (4, 5))
    assert [value.level for value in between(old, new).values] == ["[4,5)"]
    other_side = term("x", [0, 0.5], bins={"edges": [0, 4, 9], "closed": "right"})
    assert [value.level for value in between(old, other_side).values] == ["4"]


def test_levels_are_matched_by_name_and_a_new_one_is_compared_with_the_unseen_rule():
    old = term("x", [0, 1, 2], levels={"values": ["a", "b"], "unseen": "coefficient"})
    new = term("x", [1, 3, 0], levels={"values": ["b", "c", "a"]})
    assert [value[:3] for value in between(old, new, "text").values] == [
        pytest.approx(("c", math.exp(2), math.exp(3))),
        ("(unseen)", pytest.approx(math.exp(2)), None),
    ]


def test_a_surface_is_compared_where_both_plans_price_it():
    axes = [{"of": "x", "bins": {"edges": [0, 1], "closed": "left"}}, {"of": "x", "polynomial": {"degree": 0}}]
    old, new = ({"name": "t", "axes": axes, "coefficients": [effect]} for effect in (0.0, math.log(2)))
    assert {round(value.change, 9) for value in between(old, new).values} == {1}


def test_steps_rules_inputs_and_tables():
    old = fleet_plan()
    table, zone = old.tables[0], old.inputs[0]
    rates = table.replace(
        keys=(table.keys[0].replace(cells=("C", "B")),), columns=(table.columns[0].replace(numbers=(300.0, 550.0)),)
    )
    new = old.replace(
        tables=(rates,),
        steps=(old.steps[0], old.steps[1].replace(formula="sum(cars.car_premium) + 35")),
        rules=(),
        inputs=(zone.replace(default="B"), old.inputs[1]),
        version="2",
    )
    found = changes(old, new)
    assert found["table", "rate"].values == [
        ("C", None, 300, None),
        ("B", 500, 550, pytest.approx(0.1)),
        ("A", 400, None, None),
    ]
    assert found["step", "premium"].summary == "formula sum(cars.car_premium) + 30 → sum(cars.car_premium) + 35"
    assert found["rule", "large"].summary.startswith("removed")
    assert found["input", "zone"].summary == "default none → B"
    assert found["plan", "fleet"].summary == "version none → 2"


def test_unrelated_plans_are_all_additions_and_removals():
    text = str(exporter.diff(priced_plan(), fleet_plan()))
    assert "model m: removed, with the terms age, region, mileage" in text
    assert "table rate: added, with 2 rows" in text


def test_a_tables_notes_are_compared_by_their_keys():
    def noted(cells, rows):
        (table,), plan = fleet_plan().tables, fleet_plan()
        notes = [{"kind": "fallback", "message": "thin", "rows": rows}]
        flat = table.columns[0].replace(numbers=[1, 1])
        return plan.replace(
            tables=[table.replace(keys=[table.keys[0].replace(cells=cells)], columns=[flat], notes=notes)]
        )

    assert not exporter.diff(noted(["A", "B"], [0]), noted(["B", "A"], [1]))
    (found,) = exporter.diff(noted(["A", "B"], [0]), noted(["B", "A"], [0]))
    assert found.summary == "no longer noted “fallback: thin”: A; now noted “fallback: thin”: B"
