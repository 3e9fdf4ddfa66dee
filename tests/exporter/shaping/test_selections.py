import numpy as np
import pandas as pd
import pytest

import exporter
from exporter import ExportError
from rating_engine.plan.schema import Case
from tests.exporter.shaping.plans import (
    AGE_EFFECTS,
    book,
    fleet_book,
    fleet_plan,
    motor_plan,
    plan_of,
    predict,
    priced_plan,
    term,
    term_of,
)


def test_a_group_shares_one_relativity_and_keeps_its_total():
    grouped = exporter.group_levels(motor_plan(), "region", [["East", "North"], ["South", "West"]], book())
    central, east, north, south, west = term_of(grouped, "region").coefficients
    assert (central, east, south) == (0, north, west)
    assert not term_of(grouped, "region").standard_errors
    for group in (["East", "North"], ["South", "West"]):
        rows = book()[book()["region"].isin(group)]
        assert predict(grouped, rows).sum() == pytest.approx(predict(motor_plan(), rows).sum())


def test_levels_of_a_model_per_item_are_weighed_by_item():
    grouped = exporter.group_levels(fleet_plan(), "years", [[1, 2]], fleet_book())
    assert np.exp(term_of(grouped, "years").coefficients[1]) == pytest.approx(
        (2 * np.exp(-0.1) + 4 * np.exp(-0.15)) / 6
    )


def test_a_bin_is_overridden_by_its_label_or_by_a_value_in_it():
    plan = exporter.override(motor_plan(), "age", {"[18,21)": 2.0, 25: 1.25})
    np.testing.assert_allclose(term_of(plan, "age").coefficients, [np.log(2), 0.55, np.log(1.25), *AGE_EFFECTS[3:]])


def test_a_cell_of_a_cross_table_is_overridden():
    axes = [{"of": "a", "levels": {"values": ["x", "y"]}}, {"of": "b", "levels": {"values": ["1", "2", "3"]}}]
    plan = plan_of({"a": "text", "b": "integer"}, {"name": "t", "axes": axes, "coefficients": [0.0] * 6})
    changed = exporter.override(plan, "t", {("y", 1.0): 2, "x × 3": 3})
    np.testing.assert_allclose(np.exp(term_of(changed, "t").coefficients), [1, 1, 3, 2, 1, 1])


def test_a_cap_moves_only_what_is_beyond_it():
    capped = exporter.cap(motor_plan(), "age", low=1, high=1.5)
    np.testing.assert_allclose(np.exp(term_of(capped, "age").coefficients), np.exp(AGE_EFFECTS).clip(1, 1.5))
    assert "moving 3 of 8" in capped.history[-1].description


@pytest.mark.parametrize(("name", "base"), [("region", "South"), ("age", 22), ("mileage", 12.5), ("mileage", 50)])
def test_a_new_base_has_a_relativity_of_one_and_changes_no_price(name, base):
    rebased = exporter.rebase(priced_plan(), name, base)
    assert (predict(rebased, book(), "premium") == predict(priced_plan(), book(), "premium")).all()
    alone = rebased.models[0].replace(terms=(term_of(rebased, name),), intercept=0.0)
    policy = book().head(1).assign(**{name: base, "exposure": 1})
    assert predict(rebased.replace(models=(alone,), cases=()), policy) == pytest.approx([1])


def test_rebasing_a_polynomial_moves_its_missing_level_too():
    curve = term("x", [0.1, 0.2, -0.03, 0.5], missing="coefficient", polynomial={"degree": 2, "center": 1})
    plan, rows = plan_of({"x": {"type": "number", "optional": True}}, curve), pd.DataFrame({"x": [-3, 4, None]})
    np.testing.assert_allclose(predict(exporter.rebase(plan, "x", 4), rows), predict(plan, rows))


def test_rebasing_carries_the_covariance_over_and_keeps_the_sources_cases():
    covariance = {"covariance": [0, 0, 0, 0, 0.04, 0.01, 0, 0.01, 0.09]}
    plan = plan_of({"x": "text"}, term("x", [0, 1, 2], levels={"values": list("abc")}, extra=covariance))
    case = Case(policy={"x": "a"}, expected={"m": 1.0}, origin="source")
    rebased = exporter.rebase(plan.replace(cases=(case,)), "x", data=pd.DataFrame({"x": list("abbc")}))
    assert term_of(rebased, "x").coefficients == (-1, 0, 1)
    np.testing.assert_allclose(np.square(term_of(rebased, "x").standard_errors), [0.04, 0, 0.04 + 0.09 - 0.02])
    assert case in rebased.cases


@pytest.mark.parametrize(
    ("operation", "arguments", "options", "message"),
    [
        ("override", ("region", {"Nort": 1}), {}, "no level 'Nort'"),
        ("override", ("age", {12: 1}), {}, "no bin for 12"),
        ("override", ("age", {18: 1, 19: 2}), {}, "each once"),
        ("override", ("region", {"North": 0}), {}, "above 0"),
        ("cap", ("mileage",), {"high": 2}, "band it first"),
        ("cap", ("age",), {"low": 2, "high": 1}, "in that order"),
        ("rebase", ("age",), {}, "either the base level"),
        ("group_levels", ("region", ["East", "West"], None), {}, "lists of two or more"),
        ("group_levels", ("region", [["East", "West"], ["East", "North"]], None), {}, "more than once"),
    ],
)
def test_refusals(operation, arguments, options, message):
    with pytest.raises(ExportError, match=message):
        getattr(exporter, operation)(motor_plan(), *arguments, **options)


def test_a_term_without_a_constant_cannot_be_rebased():
    plan = plan_of({"x": "number"}, term("x", [0.5], bins={"edges": [0, 1], "closed": "left", "above": "zero"}))
    with pytest.raises(ExportError, match="no constant"):
        exporter.rebase(plan, "x", 0.5)
