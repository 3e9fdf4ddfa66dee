"""Each library fitted on real policies, and compared on others, at every boundary and in both tails."""

import numpy as np
import pandas as pd
import pygam
import pytest
from interpret.glassbox import ExplainableBoostingRegressor
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline

import exporter
from tests.exporter.sources.library_parity import assert_parity, prices, refusal, term
from tests.exporter.sources.rscript import r_predictor, save_fits

pytestmark = [pytest.mark.shared_data, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def french(shared_data):
    """Policies to fit on, and others."""
    book = pd.read_parquet(shared_data / "policies" / "freMTPL2freq.parquet").sample(30_000, random_state=0)
    book = book.astype(dict.fromkeys(["Area", "VehBrand", "VehGas", "Region"], "str"))
    return book[:20_000], book[20_000:]


def test_scikit_learn(french):
    # KBinsDiscretizer itself fails on a lone column of nullable integers.
    train, new = (rows.astype({"VehAge": int}) for rows in french)
    features = make_column_transformer(
        (steps.SplineTransformer(7, knots="quantile", extrapolation="linear"), ["DrivAge"]),
        (steps.SplineTransformer(7, knots="quantile"), ["BonusMalus"]),  # most policies are at 50, so its knots tie
        (steps.KBinsDiscretizer(8), ["VehAge"]),
        (
            steps.OneHotEncoder(min_frequency=30, handle_unknown="infrequent_if_exist"),
            ["VehBrand", "Region", "VehPower"],
        ),
        (steps.OrdinalEncoder(), ["Area", "VehGas"]),
        (make_pipeline(steps.FunctionTransformer(np.log), steps.StandardScaler()), ["Density"]),
    )
    fitted = make_pipeline(features, PoissonRegressor(alpha=1e-4, solver="newton-cholesky"))
    fitted.fit(train, train.ClaimNb / train.Exposure, poissonregressor__sample_weight=train.Exposure)
    plan = exporter.export(fitted, train, exposure="Exposure", quiet=True)
    assert_parity(plan, new, lambda rows: fitted.predict(rows) * rows.Exposure)


def test_scikit_learn_with_a_territory_of_over_ten_thousand_levels(shared_data):
    book = pd.read_parquet(shared_data / "policies" / "pg17trainpol.parquet")
    claims = pd.read_parquet(shared_data / "policies" / "pg17trainclaim.parquet")
    book = book.astype({"pol_insee_code": "str", "pol_coverage": "str", "vh_model": "str"})
    keys = ["id_client", "id_vehicle"]
    counts = claims.groupby(keys, observed=True).size().reindex(pd.MultiIndex.from_frame(book[keys]), fill_value=0)
    train, new = book[:80_000], book[80_000:]
    features = make_column_transformer(
        (steps.OneHotEncoder(handle_unknown="ignore"), ["pol_insee_code", "pol_coverage"]),
        (steps.TargetEncoder(target_type="continuous"), ["vh_model"]),
        (make_pipeline(SimpleImputer(), steps.SplineTransformer()), ["drv_age1", "vh_age"]),
    )
    fitted = make_pipeline(features, PoissonRegressor(alpha=1e-4, max_iter=30)).fit(train, counts.to_numpy()[:80_000])
    plan = exporter.export(fitted, train, quiet=True)
    assert term(plan, "pol_insee_code").shape == (train.pol_insee_code.nunique(),) > (10_000,)

    known = new.pol_insee_code.isin(train.pol_insee_code)
    assert_parity(plan, new[known], fitted.predict)
    assert np.isnan(prices(plan, new[~known])).all()
    assert refusal(plan, new[~known].iloc[0]) == ("unseen_level", "pol_insee_code")


def test_pygam(french):
    train, new = (rows.assign(Area=rows.Area.map("ABCDEF".index), Density=np.log(rows.Density)) for rows in french)
    features = ["DrivAge", "BonusMalus", "VehAge", "Density", "Area"]
    terms = pygam.s(0, 12) + pygam.s(1, 8) + pygam.te(0, 2, n_splines=5) + pygam.l(3) + pygam.f(4)
    fitted = pygam.PoissonGAM(terms).fit(train[features], train.ClaimNb.to_numpy(), train.Exposure.to_numpy())
    plan = exporter.export(fitted, train, features=features, exposure="Exposure", quiet=True)
    assert_parity(plan, new, lambda rows: fitted.predict(rows[features]) * rows.Exposure)


def test_interpret(french):
    train, new = french
    features = ["DrivAge", "BonusMalus", "VehAge", "VehPower", "Density", "Area", "VehBrand", "VehGas", "Region"]
    fitted = ExplainableBoostingRegressor(
        objective="poisson_deviance", interactions=4, outer_bags=1, max_rounds=60, smoothing_rounds=20, n_jobs=1
    ).fit(train[features], train.ClaimNb, init_score=np.log(train.Exposure))
    plan = exporter.export(fitted, train, exposure="Exposure", quiet=True)
    assert sum(len(term.axes) == 2 for term in plan.models[0].terms) == 4
    assert_parity(plan, new, lambda rows: fitted.predict(rows[features], np.log(rows.Exposure)))


@pytest.mark.system
@pytest.mark.parametrize(
    "call",
    [
        """glm(ClaimNb ~ VehGas * ns(DrivAge, 5) + bs(BonusMalus, df = 6) + cut(VehAge, c(-Inf, 0, 10, Inf)) + Region
            + factor(pmin(VehPower, 9)) + poly(log(Density), 2) + offset(log(Exposure)), poisson, d)""",
        """gam(ClaimNb ~ s(DrivAge) + s(Density) + s(BonusMalus, bs = 'ps', k = 6) + te(VehAge, VehPower, k = 3)
            + s(Area, bs = 're') + VehGas + offset(log(Exposure)), poisson, d, sp = rep(1, 6))""",
    ],
    ids=["glm", "gam"],
)
def test_r(french, tmp_path, call):
    train, new = french
    path = save_fits(tmp_path, {"fit": call}, train[:8_000])["fit"]
    assert_parity(exporter.read(path, name="frequency", quiet=True), new[:3_000], r_predictor(path))
