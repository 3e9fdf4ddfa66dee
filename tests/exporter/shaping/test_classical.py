import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
from exporter import ExportError
from tests.exporter.shaping.plans import book, predict, term_of

COLUMNS = {"actual": "claim_count", "exposure": "exposure", "name": "m"}
CELLS = pd.DataFrame(
    {"sex": list("MMFF"), "area": list("URUR"), "exposure": [300, 100, 100, 200], "claim_count": [90, 15, 20, 20]}
)


def test_minimum_bias_equals_the_poisson_glm():
    edges = [18, 25, 40, 90]
    data = book().assign(band=pd.cut(book()["age"], edges, right=False))
    formula = "claim_count ~ region + vehicle_group + C(year) + band"
    glm = smf.glm(formula, data, family=sm.families.Poisson(), exposure=data["exposure"]).fit(tol=1e-13)
    plan = exporter.minimum_bias(book(), ["region", "vehicle_group", "year", "age"], bins={"age": edges}, **COLUMNS)
    np.testing.assert_allclose(predict(plan, book()), glm.fittedvalues, rtol=1e-10)
    assert plan.history[0].operation == "minimum bias"
    assert plan.cases


def test_the_additive_form_equals_weighted_least_squares():
    wls = smf.wls("I(claim_count / exposure) ~ sex + area", CELLS, weights=CELLS["exposure"]).fit()
    plan = exporter.minimum_bias(CELLS, ["sex", "area"], form="additive", **COLUMNS)
    np.testing.assert_allclose(predict(plan, CELLS), wls.fittedvalues, rtol=1e-10)


def test_sequential_analysis_adjusts_exposure_for_earlier_variables_only():
    plan = exporter.sequential_analysis(CELLS, ["sex", "area"], **COLUMNS)
    female = (40 / 300) / (105 / 400)
    rural = (35 / (100 + 200 * female)) / (110 / (300 + 100 * female))
    np.testing.assert_allclose(np.exp(term_of(plan, "sex").coefficients), [female, 1])
    np.testing.assert_allclose(np.exp(term_of(plan, "area").coefficients), [rural, 1])
    assert predict(plan, CELLS).sum() == pytest.approx(145)
    reverse = exporter.sequential_analysis(CELLS, ["area", "sex"], **COLUMNS)
    np.testing.assert_allclose(np.exp(term_of(reverse, "area").coefficients), [(35 / 300) / (110 / 400), 1])


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"claim_count": [9, 0, 2, 0]}, {}, "area = R has no claims"),
        ({"exposure": [0, 1, 1, 1]}, {}, "row 1 has claims but no exposure"),
        ({"area": ["U", "R", "", "R"]}, {}, "'area', row 3"),
        ({"area": [1, 2, 3, 9]}, {"bins": {"area": [0, 2, 5]}}, "row 4: 9 is outside the bins"),
        ({"area": ["U", 1, "U", 1]}, {}, "mixes types"),
        ({}, {"bins": {"age": [0, 1]}}, "not among the variables"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(ExportError, match=message):
        exporter.minimum_bias(CELLS.assign(**changes), ["sex", "area"], **COLUMNS, **options)
