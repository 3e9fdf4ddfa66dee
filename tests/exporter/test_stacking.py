"""A booster on top of a GLM, against the two libraries called one after the other."""

import catboost
import lightgbm
import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost
from click.testing import CliRunner
from scipy.special import logit

import exporter
import rating_engine
from exporter.cli.convert import convert
from tests.exporter.sources.conformance import held_out_rows, training_rows
from tests.exporter.sources.fits import catboost_fits, lightgbm_fits, xgboost_fits
from tests.exporter.sources.fits.lightgbm_fits import features
from tests.exporter.sources.library_parity import assert_same_prices, refusal


@pytest.fixture(scope="module")
def glm():
    """Its plan, and its expected claims for some rows."""
    data = training_rows()
    fit = smf.glm(
        "claim_count ~ age + year + C(fuel)", data, family=sm.families.Poisson(), exposure=data.exposure
    ).fit()
    plan = exporter.export(fit, data, name="glm", exposure="exposure", quiet=True)
    return plan, lambda rows: fit.predict(rows, exposure=rows.exposure)


def with_lightgbm(data, offsets):
    model = lightgbm.LGBMRegressor(objective="poisson", **lightgbm_fits.QUICK)
    model.fit(features(data), data.claim_count, init_score=offsets)
    return model, lambda rows, offsets: model.predict(features(rows)) * np.exp(offsets), 5e-12


def with_xgboost(data, offsets):
    model = xgboost.XGBRegressor(objective="count:poisson", base_score=0.01, **xgboost_fits.QUICK)
    model.fit(features(data), data.claim_count, base_margin=offsets)
    return model, lambda rows, offsets: model.predict(features(rows), base_margin=offsets), xgboost_fits.FLOAT32


def with_catboost(data, offsets):
    """It takes the year as a level, where the GLM takes it as a number."""
    model = catboost.CatBoostRegressor(loss_function="Poisson", cat_features=["region", "year"], **catboost_fits.QUICK)
    model.fit(data[["density", "region", "year"]], data.claim_count, baseline=offsets)
    return model, lambda rows, offsets: np.exp(catboost_fits.sums(model, rows) + offsets), 5e-12


@pytest.mark.parametrize("fit", [with_lightgbm, with_xgboost, with_catboost])
def test_one_plan_gives_the_booster_on_top_of_the_glm(glm, fit):
    (below, expected), data, rows = glm, training_rows(), held_out_rows()
    model, predict, tolerance = fit(data, np.log(expected(data)))
    plan = exporter.export(model, data, name="frequency", on_top_of=below, quiet=True)
    assert_same_prices(plan, rows, predict(rows, np.log(expected(rows))), tolerance)
    np.testing.assert_allclose(rating_engine.load(plan).score(rows)["glm"], expected(rows), 1e-12)
    assert refusal(plan, rows.iloc[0], fuel="Steam") == ("unseen_level", "fuel")


def test_a_saved_booster_whose_columns_have_gaps_that_the_glm_refuses(glm, tmp_path):
    (below, expected), data, rows = glm, training_rows(), held_out_rows()
    gaps = data.assign(age=data.age.where(data.index % 9 > 0))
    model, predict, _ = with_lightgbm(gaps, np.log(expected(data)))
    model.booster_.save_model(tmp_path / "model.txt")
    below.save(tmp_path / "glm.json")
    gaps.to_parquet(tmp_path / "rows.parquet")
    files = {"-o": "plan.pb", "--on-top-of": "glm.json", "--data": "rows.parquet"}
    command = [
        str(tmp_path / "model.txt"),
        *(x for option, name in files.items() for x in (option, str(tmp_path / name))),
    ]
    assert CliRunner().invoke(convert, command, catch_exceptions=False).exit_code == 0
    plan = exporter.read(tmp_path / "plan.pb")
    assert_same_prices(plan, rows, predict(rows, np.log(expected(rows))))
    assert refusal(plan, rows.iloc[0], age=None) == ("missing", "age")


def test_the_glm_may_be_a_feature_too_if_the_data_shows_it(glm):
    (below, expected), data, rows = glm, training_rows(), held_out_rows()
    data["glm"], rows["glm"] = expected(data), expected(rows)
    model = lightgbm.LGBMRegressor(objective="poisson", **lightgbm_fits.QUICK)
    model.fit(data[["glm", "density"]], data.claim_count, init_score=np.log(data.glm))
    plan = exporter.export(model, data, on_top_of=below, quiet=True)
    assert_same_prices(plan, rows.drop(columns="glm"), model.predict(rows[["glm", "density"]]) * rows.glm)
    with pytest.raises(exporter.ExportError, match="another name="):
        exporter.export(model, data.assign(glm=data.glm * 2), on_top_of=below)


def test_classes_on_top_of_a_logistic_regression():
    data, rows = training_rows(), held_out_rows()
    fit = smf.glm("claimed ~ age", data, family=sm.families.Binomial()).fit()
    model = xgboost.XGBClassifier(**xgboost_fits.QUICK)
    model.fit(features(data), data.claimed, base_margin=logit(fit.predict(data)))
    plan = exporter.export(model, data, on_top_of=exporter.export(fit, data, name="glm", quiet=True), quiet=True)
    expected = model.predict_proba(features(rows), base_margin=logit(fit.predict(rows)))[:, 1]
    assert_same_prices(plan, rows, expected, xgboost_fits.FLOAT32)


def test_the_offset_is_never_guessed_or_counted_twice(glm):
    (below, expected), data, rows = glm, training_rows(), held_out_rows()
    model, _, _ = with_lightgbm(data, np.log(expected(data)))
    for options, named in (
        ({"on_top_of": below, "exposure": "exposure"}, "count twice"),
        ({"on_top_of": below, "offset": "log(exposure)"}, "does not read glm"),
        ({"on_top_of": below, "name": "glm"}, "its own name="),
        ({"on_top_of": model}, "takes a plan"),
        ({"offset": below}, "on_top_of="),
    ):
        with pytest.raises(exporter.ExportError, match=named):
            exporter.export(model, data, **options)
    residuals = lightgbm.LGBMRegressor(**lightgbm_fits.QUICK).fit(features(data), data.claim_count - expected(data))
    with pytest.raises(exporter.ExportError, match="say how it made the offset"):
        exporter.export(residuals, data, on_top_of=below)
    plan = exporter.export(residuals, data, on_top_of=below, offset="glm", quiet=True)
    assert_same_prices(plan, rows, expected(rows) + residuals.predict(features(rows)))
