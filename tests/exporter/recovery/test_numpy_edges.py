"""Where NumPy has its own logarithm, as on a processor with AVX-512, these values differ in their last bit."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer

import exporter
import rating_engine

pytestmark = pytest.mark.filterwarnings("ignore")


def book():
    """NumPy's logarithm of the least density is above the C library's, and that of the others is below, if any is."""
    whole = np.arange(2.0, 3000)
    gaps = np.log(whole) - list(map(math.log, whole))
    least = whole[:100][np.sign(gaps[:100]).argmax()]
    others = whole[(gaps < 0) if (gaps < 0).sum() > 30 else slice(None)]
    densities = [least, *others[others > least][:: len(others) // 30]]
    chance = np.random.default_rng(0)
    return pd.DataFrame({"density": chance.choice(densities, 2001), "claims": chance.poisson(0.5, 2001)})


def prices(plan, data):
    return rating_engine.load(plan).score(data)["model"].to_numpy()


def test_a_spline_of_a_logarithm_reaches_both_ends_of_its_data():
    data = book()
    fitted = smf.glm("claims ~ bs(np.log(density), df=5)", data, family=sm.families.Poisson()).fit()
    np.testing.assert_allclose(prices(exporter.export(fitted, data, quiet=True), data), fitted.fittedvalues, rtol=1e-11)


def test_a_value_on_a_quantile_of_logarithms_keeps_its_bin():
    data = book()
    steps = FunctionTransformer(np.log), KBinsDiscretizer(10), PoissonRegressor(alpha=1e-4)
    fitted = make_pipeline(*steps).fit(data[["density"]], data.claims)
    plan = exporter.export(fitted, data, quiet=True)
    np.testing.assert_allclose(prices(plan, data), fitted.predict(data[["density"]]), rtol=1e-11)
