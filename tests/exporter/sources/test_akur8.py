import json
import math

import pytest
from scipy.interpolate import BSpline, splrep

import exporter
import rating_engine
from tests.exporter.sources.imported import imported

MODEL = {
    "name": "motor",
    "linkType": "LOG",
    "lossType": "POISSON",
    "intercept": 0.1,
    "coefficients": {
        "Driver age": {"40": 1.0, "18": 2.0, "25": 1.5},
        "area": {"1001": 1.1, "2A004": 0.9, "": 1.3},
        "cover": {"Basic": 1.0, "Full": 1.2},
    },
    "interactionsCoefficients": {
        "cover": {"Driver age": {"Basic": {"40": 1.0, "18": 1.0}, "Full": {"18": 1.25, "40": 0.8}}}
    },
    "target": "claims",
    "exposure": "years",
    "targetDividedByExposure": "true",
    "metrics": {"gini": 0.3},
}
POLICY = {"Driver age": 18, "area": "1001", "cover": "Basic"}
KNOTS, COEFFICIENTS = [18, 18, 18, 30, 60, 60, 60], [0.7, 0.3, -0.1, 0.1]


def read(changes=None, **options):
    return imported("akur8.json", json.dumps(MODEL | (changes or {})), name="frequency", **options)


def price(plan, changes=None):
    return rating_engine.load(plan).quote(POLICY | (changes or {}))["frequency"]


def test_under_a_log_link_every_value_multiplies():
    plan = read()
    assert price(plan, {"cover": "Full"}) == pytest.approx(0.1 * 2 * 1.1 * 1.2 * 1.25, rel=1e-14)
    assert price(plan, {"area": None}) == pytest.approx(0.1 * 2 * 1.3, rel=1e-14)
    source = plan.models[0].source
    assert (source.library, source.family, source.response, source.details["exposure"]) == (
        "Akur8",
        "poisson",
        "claims",
        "years",
    )


def test_under_a_logit_link_every_value_adds():
    plan = read({"linkType": "LOGIT", "intercept": -5})
    assert price(plan) == pytest.approx(1 / (1 + math.exp(5 - 2 - 1.1 - 1 - 1)), rel=1e-14)


def test_an_exposure_multiplies_only_when_it_is_named():
    assert price(read(exposure="years"), {"years": 0.5}) == pytest.approx(price(read()) / 2, rel=1e-14)


@pytest.mark.parametrize("change", [{"Driver age": 19}, {"area": 1002}, {"area": "01001"}, {"cover": None}])
def test_levels_are_exact_text_unless_named_as_numeric(change):
    with pytest.raises(rating_engine.PolicyError):
        price(read(), change)


def test_a_numeric_variable_takes_the_nearest_level_and_the_lower_on_a_tie():
    plan = read(numeric=["Driver age"])
    for age, factor in {5: 2 * 1.25, 21.5: 2 * 1.25, 21.51: 1.5 * 1.25, 29: 1.5 * 1.25, 30: 1.5 * 0.8, 99: 0.8}.items():
        assert price(plan, {"Driver age": age, "cover": "Full"}) == pytest.approx(0.1 * 1.1 * 1.2 * factor, rel=1e-14)


def test_numeric_levels_may_have_decimal_commas_and_a_missing_level():
    changes = {"coefficients": {"x": {"0,1": 2, "0,7": 3, "": 5}, "y": {"4": 1}}, "interactionsCoefficients": {}}
    plan = read(changes, numeric=["x", "y"])
    prices = [price(plan, {"x": x, "y": 9}) for x in (0.4, 0.41, None)]
    assert prices == pytest.approx([0.2, 0.3, 0.5], rel=1e-14)


@pytest.mark.parametrize(
    "given",
    [
        {"knots": KNOTS, "coefficients": COEFFICIENTS, "degree": 2},
        BSpline(KNOTS, COEFFICIENTS, 2),
        splrep([18, 25, 30, 45, 60], [0.7, 0.3, 0.2, 0, 0.1], k=3),
        ([10, 18, 30, 60, 70], [0.7, 0.1, 0.2], 1),
    ],
    ids=["mapping", "scipy", "padded", "unclamped line"],
)
def test_a_spline_replaces_the_table_and_continues_as_its_tangent(given):
    plan = read(splines={"Driver age": given})
    curve = BSpline(*(given.values() if isinstance(given, dict) else getattr(given, "tck", given)))
    for age in (10, 18, 22.5, 30, 60, 90):
        inside = min(max(age, 18), 60)
        effect = curve(inside) + curve(inside, nu=1) * (age - inside)
        assert price(plan, {"Driver age": age}) == pytest.approx(0.1 * 1.1 * math.exp(effect), rel=1e-13)


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        (
            {"continuousEffects": {"age": {"knots": [1]}}},
            {},
            "'continuousEffects' is not known, and could hold an effect",
        ),
        ({"offsetColumn": "bonus"}, {}, "'offsetColumn' is not known"),
        ({"extra": '{"age": [1, 2]}'}, {}, "'extra' is not known"),
        ({"calibration": 1.02}, {}, "'calibration' is not known"),
        ({"linkType": "PROBIT"}, {}, "linkType is 'PROBIT'"),
        ({"intercept": None}, {}, "intercept: null is not a number"),
        ({"coefficients": {"age": {"18": 0}}}, {}, "coefficients.age.18: 0 is not above zero"),
        ({"coefficients": {"age": {"knots": [18, 30]}}}, {}, "coefficients.age.knots: a list is not a number"),
        ({"coefficients": {"age": {}}}, {}, "'age' has no levels"),
        (
            {"interactionsCoefficients": {"cover": {"area": {"Basic": {"1001": 1}, "Full": {"2A004": 1}}}}},
            {},
            "no value for cover 'Basic', area '2A004'",
        ),
        ({}, {"numeric": ["area"]}, "its level '2A004' is not a number"),
        ({}, {"numeric": "age"}, "'age' is not one of its variables"),
        ({"coefficients": {"x": {"1": 1, "1.0": 2}}}, {"numeric": ["x"]}, "is the same number as '1'"),
        ({"coefficients": {"x": {"1,250": 1}}}, {"numeric": ["x"]}, "could be"),
        ({}, {"splines": {"Driver age": (range(7), COEFFICIENTS, 2)}}, "knots are not clamped"),
        ({}, {"splines": {"Driver age": ([18, 30, 60], COEFFICIENTS, 2)}}, "3 knots of degree 2 do not go with 4"),
        ({}, {"splines": {"Driver age": (KNOTS, COEFFICIENTS, 4)}}, "a degree of 1, 2 or 3"),
        ({}, {"splines": {"area": (KNOTS, COEFFICIENTS, 2)}}, "it has a missing level"),
        ({"linkType": "LOGIT"}, {"exposure": "years"}, "only a log-link model"),
        ({}, {"scale": "multipliers"}, "scale is not an option for an Akur8 model"),
    ],
)
def test_whatever_could_lose_an_effect_is_refused(changes, options, words):
    with pytest.raises(exporter.ExportError) as caught:
        read(changes, **options)
    assert words in str(caught.value)


def test_remarks_and_keys_that_the_caller_vouches_for_are_passed_over():
    assert read({"author": "pricing", "splines": {}, "rows": 5000}, ignore=["rows"]) == read()
