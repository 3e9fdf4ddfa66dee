"""Each fit is on float32 columns, and the right price is the library's own on a float32 frame."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from interpret.glassbox import ExplainableBoostingRegressor
from pygam import PoissonGAM, s
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline

import exporter
import rating_engine
from tests.exporter.sources.library_parity import assert_same_prices

FEATURES = ["age", "ltv"]


def loans(seed=0, rows=1500):
    chance = np.random.default_rng(seed)
    ages, ltv = chance.integers(18, 80, rows), chance.integers(6, 13, rows) / 10
    frame = pd.DataFrame({"age": ages, "ltv": ltv}).astype("float32")
    return frame.assign(n=chance.poisson(np.exp(1 - ages / 40) * np.where(ltv > 0.85, 2, 1)))


def as_printed(frame):
    return frame.astype(str).astype(float)


def assert_bands_agree(fitted, data, predict=None, **options):
    """On the data, and on every pair of the values that such data could hold."""
    plan = exporter.export(fitted, data, quiet=True, **options)
    pairs = pd.MultiIndex.from_product([range(18, 80), np.arange(6, 13) / 10], names=FEATURES).to_frame(index=False)
    for rows in (data[FEATURES], pairs.astype(data.dtypes[FEATURES])):
        assert_same_prices(plan, as_printed(rows), (predict or fitted.predict)(rows), rtol=2e-5)
    return plan


def bins(count=10, strategy="quantile"):
    binner = steps.KBinsDiscretizer(count, strategy=strategy)
    return binner.set_params(quantile_method="linear") if hasattr(binner, "quantile_method") else binner


PIPELINES = {
    "scaler and bins": lambda: [steps.StandardScaler(), bins()],
    "range and even bins": lambda: [steps.MinMaxScaler(), bins(6, "uniform")],
    "bins alone": lambda: [bins(6, "uniform")],
    "logarithm and bins": lambda: [steps.FunctionTransformer(np.log), bins()],
    "a falling function": lambda: [steps.FunctionTransformer(lambda x: 1 / x), bins()],
    "crossed bins": lambda: [steps.RobustScaler(), bins(3), steps.PolynomialFeatures(2, interaction_only=True)],
    "levels": lambda: [make_column_transformer((steps.OneHotEncoder(), ["ltv"]), remainder=steps.StandardScaler())],
    "a spline that refuses": lambda: [steps.SplineTransformer(extrapolation="error")],
}


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_keeps_its_bands(name):
    data = loans()
    fitted = make_pipeline(*PIPELINES[name](), PoissonRegressor(alpha=1e-3)).fit(data[FEATURES], data.n)
    assert_bands_agree(fitted, data)


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize("seed", range(3))
def test_a_sample_is_enough_to_place_every_edge(seed):
    data = loans(seed)
    fitted = make_pipeline(steps.StandardScaler(), bins(7 + seed), PoissonRegressor(alpha=1e-3))
    assert_bands_agree(fitted.fit(data[FEATURES], data.n), data.head(5))


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize(
    "held_as",
    [
        pl.from_pandas,
        pa.table,
        pd.DataFrame.to_numpy,
        lambda rows: rows.astype("Float32"),
        lambda rows: rows.astype("f2"),
    ],
    ids=["Polars", "Arrow", "a matrix", "nullable", "float16"],
)
def test_the_bands_are_those_of_the_frame_as_it_was_given(held_as):
    data = loans()
    given = held_as(data[FEATURES])
    fitted = make_pipeline(steps.StandardScaler(), bins(), PoissonRegressor(alpha=1e-3)).fit(given, data.n)
    plan = exporter.export(fitted, given, quiet=True)
    rows = as_printed(data[FEATURES]).set_axis([declared.label for declared in plan.inputs], axis=1)
    assert_same_prices(plan, rows, fitted.predict(given), rtol=2e-5)


@pytest.mark.parametrize(
    "terms",
    [
        "I(ltv > 0.8)",
        "I(ltv * 3 >= 2.1) + I(age / 7 < 40 / 7)",
        "I(ltv.between(0.7, 0.9))",
        "pd.cut(ltv, [0.6, 0.8, 1.1, 1.3]) * age",
        "C(ltv) + np.log(age)",
        "C(ltv) + ltv:age",
        "bs(ltv, df=4) + bs(np.log(age), df=4)",
    ],
)
def test_a_formula_keeps_its_bands(terms):
    data = loans()
    assert_bands_agree(smf.glm(f"n ~ {terms}", data, family=sm.families.Poisson()).fit(), data)


def test_the_other_libraries_keep_their_bands():
    data = loans()
    for formula in ("n ~ I(ltv * 3 >= 2.1) + age", "n ~ C(ltv) + age"):
        fitted = GeneralizedLinearRegressor(family="poisson", formula=formula, drop_first=True).fit(data)
        assert_bands_agree(fitted, data, exposure=None)
    gam = PoissonGAM(s(0, n_splines=6) + s(1, n_splines=6, spline_order=0)).fit(data[FEATURES], data.n.to_numpy())
    assert_bands_agree(gam, data, features=FEATURES, exposure=None)
    for kinds in ([None, [0.7, 0.8, 0.9]], [None, "nominal"]):
        boosted = ExplainableBoostingRegressor(feature_types=kinds, max_rounds=20, outer_bags=1, n_jobs=1)
        assert_bands_agree(boosted.fit(data[FEATURES], data.n), data, exposure=None)


def test_bands_that_no_edge_can_follow_are_refused_by_name():
    data = loans()
    fitted = smf.glm("n ~ np.floor(ltv / 0.1)", data, family=sm.families.Poisson()).fit()
    with pytest.raises(exporter.ExportError, match=r"row \d+ of the data.*'ltv' is float32.*refit on float64"):
        exporter.export(fitted, data, quiet=True)


def test_the_summary_says_how_closely_the_data_matched(capsys):
    data = loans()
    fitted = smf.glm("n ~ I(ltv > 0.8) + bs(age, df=4)", data, family=sm.families.Poisson()).fit()
    plan = exporter.export(fitted, data, extrapolate="constant")
    printed = capsys.readouterr().out
    assert "1,500 rows of the data, to the precision of its float32 columns" in printed
    assert "0.6 to 1.2" in printed
    assert rating_engine.load(plan).quote({"ltv": 0.8, "age": 99}).notes
