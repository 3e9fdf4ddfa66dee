import math
from decimal import Decimal
from fractions import Fraction
from itertools import product

import numpy as np
import polars as pl
import pytest

import exporter
import rating_engine
from exporter import ExportError
from rating_engine.errors import PolicyError
from rating_engine.parity import Reference
from tests.exporter.filing.by_hand import cents
from tests.exporter.shaping.plans import book, fleet_book, fleet_plan, motor_plan, plan_of, predict, priced_plan, term

LINE = {"polynomial": {"degree": 1}}


def table(plan, name):
    (found,) = (each for each in plan.tables if each.name == name)
    return dict(zip(found.keys[-1].cells, found.columns[0].numbers, strict=True))


def quote(plan, **policy):
    return rating_engine.load(plan).quote(policy)["m"]


def test_a_product_on_a_half_cent_rounds_as_by_hand():
    factors = [Fraction(n, 100) for n in range(75, 135)]
    levels = {"values": [f"L{index}" for index in range(len(factors))]}
    terms = (term(name, np.log(np.array(factors, float)), levels=levels) for name in "ab")
    steps = [{"name": "premium", "formula": "round(m, 2)"}]
    plan = plan_of({"a": "text", "b": "text"}, *terms, intercept=math.log(250), steps=steps)
    policies = pl.DataFrame({"a": levels["values"]}).join(pl.DataFrame({"b": levels["values"]}), how="cross")
    exact = [250 * a * b for a in factors for b in factors]
    assert sum(amount * 100 % 1 == Fraction(1, 2) for amount in exact) == 900

    def charged(plan):
        return list(map(Fraction, rating_engine.load(plan).score(policies)["premium"]))

    assert charged(exporter.round_relativities(plan, 2)) == list(map(cents, exact)) != charged(plan)


def test_a_relativity_on_a_half_goes_up():
    plan = plan_of({"x": "text"}, term("x", np.log([1, 1.2345, 0.8765, 1.0005]), levels={"values": list("abcd")}))
    assert table(exporter.round_relativities(plan), "m_by_x") == {"a": 1, "b": 1.235, "c": 0.877, "d": 1.001}


@pytest.mark.parametrize("seed", range(6))
def test_every_value_is_within_the_error_of_its_curve(seed):
    random = np.random.default_rng(seed)
    of, low, high = [("x", 0, 9.5), ("log(x / 1000)", 300, 250_000), ("(min(x, 40) - 20) / 7", -3.25, 61)][seed % 3]
    ends = [(0, 9.5), (math.log(0.3), math.log(250)), (-23.25 / 7, 20 / 7)][seed % 3]
    knots = [ends[0]] * 4 + sorted(random.uniform(*ends, 3).tolist()) + [ends[1]] * 4
    curve = term("x", random.normal(0, 0.4, 7), of, bspline={"degree": 3, "knots": knots})
    plan = plan_of({"x": {"type": "number", "min": low, "max": high}}, curve, intercept=5)
    filed = exporter.round_relativities(plan, 4, error=0.02)
    edges = [float(cell[1:].split(",")[0]) for cell in table(filed, "m_by_x")][1:]
    points = pl.DataFrame({"x": np.r_[low, high, edges, np.nextafter(edges, -np.inf), random.uniform(low, high, 3000)]})
    np.testing.assert_allclose(predict(filed, points), predict(plan, points), 0.0205)
    assert (
        filed.tables[1].keys[0].of == ""
        and max(len(Decimal(repr(e)).normalize().as_tuple().digits) for e in edges) <= 4
    )


def test_terms_over_one_variable_are_one_table_with_a_row_for_each_whole_number():
    age = {"type": "integer", "fitted_min": 18, "fitted_max": 90, "reference": "40"}
    terms = term("a", [0, 0.3], "age", **LINE), term("b", [0, -14], "log(age)", **LINE)
    plan = plan_of({"age": age}, *terms, intercept=37, format_version=2)
    expected = {f"[{x},{x}]": round(math.exp(0.3 * (x - 40) - 14 * math.log(x / 40)), 3) for x in range(18, 91)}
    assert table(exporter.round_relativities(plan), "m_by_age") == expected


def test_a_curve_is_refused_beyond_its_range_unless_it_is_held_or_extended():
    plan = plan_of({"x": {"type": "integer", "fitted_min": 0, "fitted_max": 10}}, term("x", [0, 0.1], **LINE))
    filed = exporter.round_relativities(plan, base={"x": 0})
    assert "It has rates only for x 0 to 10." in filed.history[-1].description
    with pytest.raises(PolicyError, match="no row"):
        quote(filed, x=11)
    assert quote(exporter.round_relativities(plan, base={"x": 0}, beyond="flat"), x=99) == 2.718
    assert quote(exporter.round_relativities(plan, base={"x": 0}, between={"x": (0, 20)}), x=20) == 7.389


def test_missing_unlisted_and_blank_values_are_treated_as_before():
    optional = {"type": "number", "optional": True}
    bins = {"edges": [0, 10, 20], "closed": "right", "above": "zero"}
    terms = [
        term("x", np.log([1, 1.5, 2]), missing="coefficient", bins=bins),
        term(
            "t",
            np.log([1, 1.1, 9, 1.3, 0.7]),
            missing="coefficient",
            extra={"blanks": [2]},
            levels={"values": list("abc"), "unseen": "coefficient"},
        ),
        term("u", np.log([1, 1.25]), levels={"values": ["a"], "unseen": "coefficient"}),
    ]
    inputs = {"x": optional, "t": optional | {"type": "text"}, "u": "text", "e": "number"}
    plan = plan_of(inputs, *terms, offset="log(e)", format_version=2)
    policies = pl.DataFrame({"x": [-1, 0, 10, 10.001, 20, 21, None]}, strict=False)
    for name, values in {"t": ["a", " B", "c", "z", None], "u": ["a", "z"], "e": [0.5, 0.0, -1.0]}.items():
        policies = policies.join(pl.DataFrame({name: values}), how="cross")
    filed = exporter.round_relativities(plan)
    before, after = (
        rating_engine.load(each).score_book(policies.to_arrow()).frame["m"].to_numpy() for each in (plan, filed)
    )
    np.testing.assert_allclose(after, before, 1e-14)
    assert np.isfinite(before).sum() == 48
    assert [note.kind for note in rating_engine.load(filed).quote({"x": 1, "t": "a", "u": "z", "e": 1}).notes] == [
        "fallback"
    ]


def test_a_quote_keeps_its_notes():
    spline = {"degree": 1, "knots": [math.log(x) for x in (2, 2, 5, 20, 20)], "below": "constant", "above": "linear"}
    bins = {"edges": [0, 10, 20, 30], "closed": "right", "above": "constant"}
    terms = [
        term("x", [0, 0.2, 0.3, 0.1], "log(x)", missing="coefficient", bspline=spline),
        term("y", [0, 0, 0.5], extra={"without_data": [1]}, bins=bins),
        term("t", [0, -2, 0.1], extra={"without_claims": [1]}, levels={"values": ["a", "b"], "unseen": "coefficient"}),
    ]
    x = {"type": "number", "optional": True, "min": 1, "max": 50}
    plan = plan_of({"x": x, "y": "number", "t": "text"}, *terms, format_version=2)
    filed = exporter.round_relativities(plan)
    engines, seen = [rating_engine.load(plan), rating_engine.load(filed), Reference(filed)], set()
    for values in product([1, 1.99, 2, 7, 20, 20.01, 50, None], [1, 10, 10.5, 20, 30, 30.5], "abz"):
        before, *after = ({note[:2] for note in e.quote(dict(zip("xyt", values, strict=True))).notes} for e in engines)
        assert after == [before, before], values
        seen |= before
    assert len(seen) == 5
    (note,) = engines[1].quote({"x": 7, "y": 1, "t": "b"}).notes
    assert "had no claims here" in note.message


@pytest.mark.parametrize("fitted", [{}, {"fitted_min": -4, "fitted_max": 4}])
@pytest.mark.parametrize("kind", ["number", "integer"])
@pytest.mark.parametrize(
    ("of", "ends", "least"),
    [("abs(x)", (2, 5), -9), ("abs(x)", (0, 5), -9), ("1 / x", (0.2, 0.5), 1), ("x ** 2", (3, 25), -9)],
)
def test_a_spline_over_a_function_that_does_not_rise_keeps_its_notes(of, ends, least, kind, fitted):
    spline = {"degree": 1, "knots": sorted(ends * 2), "below": "constant", "above": "constant"}
    x = {"type": kind, "min": least, "max": 9, "optional": True, **fitted}
    plan = plan_of({"x": x}, term("x", [0, 0.2, 0.1], of, "coefficient", bspline=spline), format_version=2)
    filed = exporter.round_relativities(plan)
    near = [sign * x for x in (1.732, 1.7321, 1.999, 2.001, 4.999, 5.001) for sign in (1, -1) if kind == "number"]
    for engine in (rating_engine.load(plan), rating_engine.load(filed), Reference(filed)):
        for x in (None, *(x for x in (*range(-9, 10), *near) if x >= least)):
            notes = {note[:2] for note in engine.quote({"x": x}).notes}
            assert (("extrapolation", "x") in notes) == (x is not None and not ends[0] <= eval(of) <= ends[1]), x


def test_a_value_that_is_held_flat_is_noted():
    plan = plan_of({"x": {"type": "integer", "fitted_min": 0, "fitted_max": 10}}, term("x", [0, 0.1], **LINE))
    engine = rating_engine.load(exporter.round_relativities(plan, beyond="flat"))
    assert [len(engine.quote({"x": x}).notes) for x in (-1, 0, 10, 11)] == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("kind", "bands"),
    [
        ("integer", {"[18,24]": (18, 24), "[25,39]": (25, 39), "[40,90]": (40, 90)}),
        ("number", {"[18,25)": (18, 25), "[25,40)": (25, 40), "[40,90]": (40, 90)}),
    ],
)
def test_bands_end_at_the_edges_that_are_given(kind, bands):
    plan = plan_of({"age": kind}, term("age", [0, -0.5], "log(age / 10)", **LINE))
    options = {"edges": {"age": [18, 25, 40, 90]}, "base": {"age": 30}}
    middles = {band: (low * high) ** -0.25 for band, (low, high) in bands.items()}
    expected = {band: round(middle / list(middles.values())[1], 3) for band, middle in middles.items()}
    filed = exporter.round_relativities(plan, **options)
    assert table(filed, "m_by_age") == expected
    with pytest.raises(PolicyError, match="no row"):
        quote(filed, age=91)
    flat = exporter.round_relativities(plan, beyond="flat", **options)
    assert [quote(flat, age=age) for age in (5, 120)] == [quote(filed, age=age) for age in (18, 90)]
    assert len(table(flat, "m_by_age")) == 3


def test_the_error_of_a_sum_is_measured_against_its_base_rate_and_not_its_intercept():
    year = {"type": "number", "min": 2000, "max": 2020}
    plan = plan_of({"year": year}, term("year", [0, 10], **LINE), link="identity", intercept=-19_800)
    years = np.linspace(2000, 2020, 999)
    filed = exporter.round_relativities(plan, base={"year": 2010})
    np.testing.assert_allclose(predict(filed, pl.DataFrame({"year": years})), 10 * years - 19_800, 0, 3.01)


def test_a_book_gives_a_range_that_the_plan_does_not_know():
    plan = plan_of({"age": "integer", "mileage": "number"}, term("x", [0, 2e-5], "(age < 25) * mileage", **LINE))
    filed = exporter.round_relativities(plan, data=book())
    np.testing.assert_allclose(predict(filed, book()), predict(plan, book()), 0.011)


def test_a_book_gives_the_bases_and_whole_number_bands():
    age = {"type": "number", "fitted_min": 18, "fitted_max": 85}
    groups = term("vehicle_group", [0, 0.1, 0.2, 0.3, 0.4], levels={"values": list("ABCDE")})
    filed = exporter.round_relativities(
        plan_of({"age": age, "vehicle_group": "text"}, term("age", [0, 0.05], **LINE), groups), data=book()
    )
    middle = int(book()["age"].median())
    assert table(filed, "m_by_age")[f"[{middle},{middle}]"] == table(filed, "m_by_vehicle_group")["C"] == 1
    assert list(table(filed, "m_by_age")) == [f"[{x},{x}]" for x in range(18, 86)]
    assert quote(filed, age=18.9, vehicle_group="A") == quote(filed, age=18, vehicle_group="A")


def test_bins_of_whole_numbers_run_from_their_first_number_to_their_last():
    ages = term("age", [0.5, 0.2, 0], bins={"edges": [17, 21, 30.5, 85], "closed": "right"})
    young = term("young", [0, 0.1], "age < 25", levels={"values": ["false", "true"]})
    filed = exporter.round_relativities(plan_of({"age": "number"}, ages, young), data=book())
    assert table(filed, "m_by_age") == {"[17,21]": 1.649, "[22,30]": 1.221, "[31,85]": 1}
    assert table(filed, "m_by_age_under_25") == {"false": 1, "true": 1.105}
    assert "Any fraction is dropped from age." in filed.history[-1].description


@pytest.mark.parametrize("closed", ["left", "right"])
@pytest.mark.parametrize("of", ["log(x)", "(x - 1.7) / 0.3", "a / b", "sqrt(a / b)"])
def test_a_policy_on_a_quantile_stays_in_its_bin(of, closed):
    a, b = np.array([[1, 22, 50, 47, 100, 61], [7, 30, 37, 21, 30, 13]], float)
    x = a / b
    edges = {"log(x)": np.log(x), "(x - 1.7) / 0.3": (x - 1.7) / 0.3, "a / b": x, "sqrt(a / b)": np.sqrt(x)}[of]
    bins = term("x", np.log([1, 1.1, 1.2, 1.3, 1.4]), of, bins={"edges": edges.tolist(), "closed": closed})
    filed = exporter.round_relativities(plan_of(dict.fromkeys("abx", "number"), bins))
    expected = [1, 1.1, 1.2, 1.3, 1.4, 1.4] if closed == "left" else [1, 1, 1.1, 1.2, 1.3, 1.4]
    assert predict(filed, pl.DataFrame({"a": a, "b": b, "x": x})).tolist() == expected


def test_a_curve_that_goes_on_past_its_last_knot_is_not_held_there_in_silence():
    plan = plan_of({"age": "integer"}, term("age", [0, -0.01, 0.03], hinges={"knots": [25, 60]}))
    held = exporter.round_relativities(plan, beyond="flat")
    assert "It is held flat outside age 60 and under." in held.history[-1].description
    assert [len(rating_engine.load(held).quote({"age": age}).notes) for age in (18, 60, 61)] == [0, 0, 1]
    filed = exporter.round_relativities(plan, beyond="flat", base={"age": 25}, data=book())
    assert quote(filed, age=80) == round(math.exp(-0.01 * 55 + 0.03 * 20), 3)


def test_a_band_ends_where_a_spline_jumps():
    plan = plan_of({"x": "number"}, term("x", np.log([1, 1.5]), bspline={"degree": 0, "knots": [0, 1.0055, 30]}))
    filed = exporter.round_relativities(plan, base={"x": 0})
    assert [quote(filed, x=x) for x in (1.0054, 1.0055)] == [1, 1.5]


def test_two_curves_in_one_term_and_their_margins():
    inputs = {name: {"type": "number", "min": 0, "max": 10} for name in "xy"}
    both = {"name": "xy", "axes": [{"of": "x", **LINE}, {"of": "y", **LINE}], "coefficients": [0, 0.02, 0, 0.004]}
    plan = plan_of(inputs, term("x", [0, 0.03], **LINE), term("y", [0, -0.05], **LINE), both)
    points = pl.DataFrame(np.random.default_rng(0).uniform(0, 10, (2000, 2)), ["x", "y"], orient="row")
    filed = exporter.round_relativities(plan, 4, base={"x": 5, "y": 5})
    np.testing.assert_allclose(predict(filed, points), predict(plan, points), 0.031)


def test_an_additive_model_and_one_for_each_item():
    plan = plan_of(
        {"x": "text"}, term("x", [0, 12.345, -7.1], levels={"values": list("abc")}), link="identity", intercept=100.004
    )
    assert [quote(exporter.round_relativities(plan, 2), x=x) for x in "abc"] == [100, 112.35, 92.9]
    filed = exporter.round_relativities(fleet_plan(), 2)
    assert predict(filed, fleet_book().head(2), "premium").tolist() == [400 + 30, 500 * 0.9 + 500 * 0.86 + 30]


def test_a_rounded_plan_is_rebalanced_in_its_base_rate_and_compared_with_its_parent():
    filed = exporter.round_relativities(priced_plan())
    balanced = exporter.rebalance(filed, book(), change=0.05)
    assert balanced.tables[1:] == filed.tables[1:]
    assert len(Decimal(repr(balanced.tables[0].columns[0].numbers[0])).as_tuple().digits) <= 5
    result = exporter.impact(priced_plan(), balanced, book())
    assert result.overall.new / result.overall.old == pytest.approx(1.05, abs=0.003)


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [
        (motor_plan(), {"base": {"agee": 3}}, "no model reads a variable 'agee'; the variables are age, region"),
        (motor_plan(), {"base": {"region": "Mars"}}, "'Mars' is not a rated value of region"),
        (motor_plan(), {"base": {"mileage": "far"}}, "must be a number"),
        (motor_plan(), {"places": 12}, "places: input should be less"),
        (motor_plan(), {"between": {"mileage": (9, 3)}}, "a lower number, then a higher"),
        (motor_plan(), {"edges": {"mileage": (1, 9, 3)}}, "edges of mileage must be two or more finite numbers in"),
        (motor_plan(), {"edges": {"region": (1, 2)}}, "region has no curve to cut"),
        (motor_plan(), {"between": {"age": (20, 30)}}, "age has no curve to cut"),
        (motor_plan(), {"between": {"mileage": (1, 30)}, "edges": {"mileage": (1, 9)}}, "mileage is cut at its"),
        (plan_of({"x": "number"}, term("x", [0, 1], **LINE)), {}, "the range of x is not known"),
        (plan_of({"x": "text"}, term("x", [0, 0, -20], levels={"values": list("abc")})), {}, "2.1e-09 for c"),
        (plan_of({"x": "text"}, term("x", [0], levels={"values": ["a"]}), link="logit"), {}, "logit link"),
    ],
)
def test_refusals(plan, options, message):
    with pytest.raises(ExportError, match=message):
        exporter.round_relativities(plan, **options)
