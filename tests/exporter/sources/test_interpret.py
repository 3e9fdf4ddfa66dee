import numpy as np
import pytest
from interpret.glassbox import ExplainableBoostingRegressor

import exporter
from examples.synthetic import motor_book
from exporter import ExportError
from tests.exporter.sources.fits.interpret_fits import QUICK
from tests.exporter.sources.library_parity import assert_parity, assert_same_prices, refusal, term

pytestmark = pytest.mark.filterwarnings("ignore")

FEATURES = ["age", "mileage", "region", "cover", "garaged"]


def book(seed):
    frame = motor_book(600, seed)
    rng = np.random.default_rng(seed)
    return frame.assign(
        garaged=rng.random(600) < 0.4,
        mileage=frame.mileage.mask(rng.random(600) < 0.1),
        cover=frame.fuel.mask(rng.random(600) < 0.1),
    )


TRAIN, NEW = book(1), book(2)
COST = np.random.default_rng(0).gamma(4, np.exp(-TRAIN.age / 50 + (TRAIN.fuel == "Diesel")))


def regressor(**options):
    return ExplainableBoostingRegressor(**{**QUICK, "interactions": 0, **options})


def export(fitted, data=TRAIN, **options):
    return exporter.export(fitted, data, **{"exposure": None, "quiet": True, **options})


@pytest.fixture(scope="module")
def frequency():
    model = regressor(objective="poisson_deviance", interactions=[(0, 1), (2, 3), (0, 3, 4)])
    return model.fit(TRAIN[FEATURES], TRAIN.claim_count, init_score=np.log(TRAIN.exposure))


def test_main_effects_pairs_and_a_triple_with_an_exposure(frequency):
    plan = export(frequency, exposure="exposure")
    assert_parity(plan, NEW, lambda rows: frequency.predict(rows[FEATURES], np.log(rows.exposure)))
    assert term(plan, "age:mileage").shape[0] < term(plan, "age").shape[0]
    assert plan.models[0].source.family == "poisson_deviance"


def test_the_offset_must_be_stated(frequency):
    with pytest.raises(ExportError, match="exposure=None"):
        exporter.export(frequency, TRAIN)


def test_what_the_library_would_price_as_zero_is_refused(frequency):
    plan, row = export(frequency), NEW.dropna().iloc[0]
    assert refusal(plan, row, region="Offshore") == ("unseen_level", "region")
    assert refusal(plan, row, region=None) == ("missing", "region")
    assert refusal(plan, row, age=None) == ("missing", "age")
    assert refusal(plan, row, mileage="high") == ("wrong_type", "mileage")


@pytest.mark.parametrize(
    ("objective", "link", "power"),
    [
        ("rmse", "identity", None),
        ("rmse_log", "log", None),
        ("gamma_deviance", "log", None),
        ("tweedie_deviance:variance_power=1.3", "log", 1.3),
    ],
)
def test_links(objective, link, power):
    fitted = regressor(objective=objective).fit(TRAIN[["age", "region"]], COST)
    plan = export(fitted)
    assert (plan.models[0].link, plan.models[0].source.variance_power) == (link, power)
    assert_parity(plan, NEW, lambda rows: fitted.predict(rows[["age", "region"]]))


def test_numbers_and_booleans_as_levels_keep_their_types():
    columns = ["year", "garaged", "half"]
    data, new = (frame.assign(half=frame.year % 3 / 2) for frame in (TRAIN, NEW))
    fitted = regressor(feature_types=["nominal"] * 3).fit(data[columns], COST)
    plan = export(fitted, data)
    assert [declared.type for declared in plan.inputs] == ["integer", "boolean", "number"]
    assert_parity(plan, new, lambda rows: fitted.predict(rows[columns]))


def test_text_that_the_library_took_for_a_number_is_a_number():
    fitted = regressor().fit(TRAIN[["postcode"]], COST)
    plan = export(fitted)
    assert plan.inputs[0].type == "number"
    assert_same_prices(plan, NEW, fitted.predict(NEW[["postcode"]]))


def test_an_array_fit_takes_its_columns_by_position():
    columns = ["age", "density"]
    fitted = regressor().fit(TRAIN[columns].to_numpy(), COST)
    assert_parity(export(fitted, TRAIN[columns]), NEW, lambda rows: fitted.predict(rows[columns].to_numpy()))
