import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline, make_lsq_spline

import exporter
import rating_engine
from exporter import ExportError
from tests.exporter.shaping.plans import (
    AGE_EDGES,
    AGE_EFFECTS,
    book,
    fleet_book,
    fleet_plan,
    motor_plan,
    plan_of,
    predict,
    term,
    term_of,
)

AGES = np.arange(18, 81)
EFFECTS = np.exp(-(AGES - 18) / 7) + np.random.default_rng(3).normal(0, 0.04, len(AGES))


def per_level():
    return plan_of({"age": "number"}, term("age", EFFECTS, levels={"values": list(map(str, AGES))}))


def drivers():
    random = np.random.default_rng(0)
    ages = np.sort(np.append(AGES, random.triangular(18, 40, 80, 3000).round()))
    return pd.DataFrame({"age": ages, "years": random.uniform(0.1, 1, len(ages)) * ages})


@pytest.mark.parametrize(("degree", "exposure"), [(1, None), (2, None), (3, None), (2, "years")])
@pytest.mark.since("scipy", "1.16")  # earlier ones take no repeated ages
def test_equals_scipys_least_squares_spline_through_every_row(degree, exposure):
    data, knots = drivers(), [18, 25, 50, 80]
    clamped = [18] * degree + knots + [80] * degree
    weights = np.sqrt(data[exposure]) if exposure else None
    expected = make_lsq_spline(data["age"], EFFECTS[data["age"].astype(int) - 18], clamped, degree, w=weights)
    smoothed = exporter.smooth(per_level(), "age", data, degree, knots, exposure=exposure)
    np.testing.assert_allclose(term_of(smoothed, "age").coefficients, expected.c, atol=1e-12)
    beyond = predict(smoothed, pd.DataFrame({"age": [10.0, 33.3, 95.0]}))
    tangents = [expected(18) - 8 * expected(18, 1), expected(33.3), expected(80) + 15 * expected(80, 1)]
    np.testing.assert_allclose(np.log(beyond), tangents, atol=1e-11)


def test_a_bin_counts_at_its_centroid_and_the_largest_change_is_reported():
    ages = book()["age"].to_numpy()
    bins = np.searchsorted(AGE_EDGES, ages, side="right") - 1
    grouped = pd.Series(ages).groupby(bins)
    expected = make_lsq_spline(grouped.mean(), AGE_EFFECTS, [18] * 3 + [30] + [85] * 3, 2, w=np.sqrt(grouped.size()))
    smoothed = exporter.smooth(motor_plan(), "age", book(), knots=[18, 30, 85])
    np.testing.assert_allclose(term_of(smoothed, "age").coefficients, expected.c, atol=1e-12)
    changes = np.expm1(expected(ages) - np.array(AGE_EFFECTS)[bins])
    worst = np.abs(changes).argmax()
    assert f"{changes[worst]:+.2%}, at age = {ages[worst]}" in smoothed.history[-1].description


def test_bins_of_a_logarithm_give_a_curve_in_that_logarithm():
    plan = plan_of({"x": "number"}, term("x", [0.1, 0.3], "log(x)", bins={"edges": [0, 2, 4], "closed": "left"}))
    smoothed = exporter.smooth(plan, "x", pd.DataFrame({"x": np.exp([1, 3])}), 1, [0, 4])
    assert predict(smoothed, pd.DataFrame({"x": [np.exp(2)]})) == pytest.approx([np.exp(0.2)])


def test_an_exported_variable_of_whole_levels_becomes_continuous():
    plan = exporter.minimum_bias(book(), ["year"], actual="claim_count", exposure="exposure", name="m")
    rows = pd.DataFrame({"year": [2023, 2023.5, 2024], "exposure": 1})
    low, between, high = predict(exporter.smooth(plan, "year", book(), 1, knots=2), rows)
    assert between == pytest.approx(np.sqrt(low * high))


def test_points_beyond_the_knots_pull_on_the_linear_tails():
    line = plan_of({"age": "number"}, term("age", 0.01 * AGES, levels={"values": list(map(str, AGES))}))
    smoothed = exporter.smooth(line, "age", drivers(), 3, [30, 45, 60])
    np.testing.assert_allclose(np.log(predict(smoothed, drivers())), 0.01 * drivers()["age"], atol=1e-12)


def test_chosen_knots_come_nearer_the_truth_than_the_noisy_levels():
    smoothed = term_of(exporter.smooth(per_level(), "age", drivers()), "age")
    curve = BSpline(smoothed.axes[0].bspline.knots, smoothed.coefficients, 2)
    truth = np.exp(-(AGES - 18) / 7)
    assert np.std(curve(AGES) - truth) < 0.7 * np.std(EFFECTS - truth)
    assert len(set(term_of(exporter.smooth(per_level(), "age", drivers(), knots=6), "age").axes[0].bspline.knots)) == 6


def test_the_result_is_unversioned_with_a_history_and_fresh_cases():
    plan = motor_plan(version="2027.01", effective={"new_business": "2027-01-01"})
    smoothed = exporter.smooth(plan, "m.age", book()[["age"]])
    assert (smoothed.version, smoothed.effective) == ("", None)
    assert [(change.operation, change.parent_hash) for change in smoothed.history] == [("smooth", plan.content_hash)]
    assert {case.origin for case in smoothed.cases} == {"reference"}
    with pytest.raises(rating_engine.PlanError):
        rating_engine.load(plan.replace(cases=smoothed.cases))


def test_a_model_per_item_is_smoothed_over_every_item():
    years = np.sort([car["years"] for cars in fleet_book()["cars"] for car in cars])
    slope, start = np.polyfit(years, np.array(term_of(fleet_plan(), "years").coefficients)[years], 1)
    smoothed = exporter.smooth(fleet_plan(), "years", fleet_book(), 1, [0, 5])
    np.testing.assert_allclose(term_of(smoothed, "years").coefficients, [start, start + 5 * slope])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"term": "region"}, "region is text, not numeric and ordered"),
        ({"term": "agee"}, "no term 'agee'; its terms are m.age, "),
        ({"degree": 4}, "1, 2 or 3"),
        ({"knots": [18, 50, 40]}, "rising order"),
        ({"knots": [18, 19, 19.1, 19.2, 19.3, 85]}, "do not determine a spline"),
        ({"knots": 30}, "from 2 to the 8 levels"),
        ({"data": pd.DataFrame({"age": [30, 12]})}, "refuses 1 rows of the data; the first is row 2"),
        ({"data": pd.DataFrame({"Age": [30]})}, "no column"),
        ({"data": pd.DataFrame({"age": [30, 31]})}, "fewer than two levels"),
        ({"data": pd.DataFrame({"age": [30, 50], "w": [1, -1]}), "exposure": "w"}, "'w', row 2"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(rating_engine.errors.RatingError, match=message):
        exporter.smooth(motor_plan(), **{"term": "age", "data": book(), **arguments})


def test_a_missing_level_is_refused():
    age = term("age", [0, 1, 2, 3], missing="coefficient", levels={"values": ["1", "2", "3"]})
    with pytest.raises(ExportError, match="missing level"):
        exporter.smooth(plan_of({"age": {"type": "number", "optional": True}}, age), "age", drivers())
