import numpy as np
import pandas as pd
import pytest
from pygam import GAM, GammaGAM, InvGaussGAM, LinearGAM, LogisticGAM, PoissonGAM, f, l, s, te

import exporter
import rating_engine
from examples.synthetic import motor_book
from exporter import ExportError
from tests.exporter.sources.library_parity import assert_parity, assert_same_prices, boundary_rows, refusal, term

pytestmark = pytest.mark.filterwarnings("ignore")

FEATURES = ["age", "mileage", "fuel", "vehicle_age"]


def book(seed):
    frame = motor_book(500, seed)
    return frame.assign(fuel=frame.fuel.map({"Diesel": 0, "Electric": 1, "Petrol": 2}).astype(int))


TRAIN, NEW = book(1), book(2)
COST = np.random.default_rng(0).gamma(20, np.exp(-TRAIN.age / 80 + TRAIN.fuel / 4) / 20)


def fit(model, data=TRAIN, response=COST):
    return model.fit(data[FEATURES].to_numpy(float), response)


def export(fitted, data=TRAIN, **options):
    return exporter.export(fitted, data[FEATURES], **{"exposure": None, "quiet": True, **options})


def predictor(fitted):
    return lambda rows: fitted.predict_mu(rows[FEATURES].to_numpy(float))


TERMS = {
    "splines of each order": lambda: s(0, 8, 1) + s(1, 8, 2) + s(3, 8, 3),
    "steps": lambda: s(0, 10, 0) + s(1, 7, 0),
    "factors and lines": lambda: f(2) + l(0) + l(1),
    "a dummy-coded factor": lambda: f(2, coding="dummy") + s(0, 5),
    "a tensor": lambda: te(0, 1, n_splines=4),
    "a tensor of a factor and a spline": lambda: te(f(2), s(0, 5)),
    "by": lambda: s(0, 6, by=1) + te(0, 3, n_splines=4, by=1),
    "monotone": lambda: s(0, 8, constraints="monotonic_dec"),
    "stated edge knots": lambda: s(0, 6, edge_knots=[30, 60]),
}


@pytest.mark.parametrize("name", TERMS)
def test_a_term_gives_the_librarys_prices(name):
    fitted = fit(GammaGAM(TERMS[name]()))
    assert_parity(export(fitted), NEW, predictor(fitted))


@pytest.mark.parametrize("order", [0, 1, 3])
def test_a_period_is_a_billionth_longer_than_the_range(order):
    fitted = fit(GammaGAM(s(0, 6, order, basis="cp")))
    rows = NEW.assign(age=np.linspace(-200, 300, len(NEW)))
    assert_same_prices(export(fitted), rows, predictor(fitted)(rows))


def test_steps_switch_at_the_librarys_own_floats():
    data = TRAIN.assign(age=np.arange(len(TRAIN)) % 101)
    fitted = fit(GammaGAM(s(0, 10, 0, lam=1e-3)), data)
    plan = export(fitted, data)
    assert 30 not in term(plan, "age").axes[0].bins.edges
    rows = pd.concat([data, boundary_rows(plan, data)])
    assert_same_prices(plan, rows, predictor(fitted)(rows))


@pytest.mark.parametrize(
    ("model", "link", "power"),
    [
        (lambda terms: LinearGAM(terms, fit_intercept=False), "identity", None),
        (InvGaussGAM, "log", None),
        (LogisticGAM, "logit", None),
        (lambda terms: GAM(terms, distribution="gamma", link="inverse"), "power", -1),
        (lambda terms: GAM(terms, distribution="gamma", link="inv_squared"), "power", -2),
    ],
)
def test_links(model, link, power):
    fitted = fit(model(s(0, 5) + f(2)), response=(np.median(COST) < COST) * 1 if link == "logit" else COST)
    plan = export(fitted)
    assert (plan.models[0].link, plan.models[0].power) == (link, power)
    assert_parity(plan, NEW, predictor(fitted))


def test_an_exposure_must_be_stated_and_is_kept_in_float64():
    fitted = PoissonGAM(s(0, 5) + f(2)).fit(TRAIN[FEATURES], TRAIN.claim_count.to_numpy(), TRAIN.exposure.to_numpy())
    with pytest.raises(ExportError, match="exposure=None"):
        exporter.export(fitted, TRAIN[FEATURES])
    plan = exporter.export(fitted, TRAIN[["exposure", *FEATURES]], exposure="exposure", quiet=True)
    assert_parity(plan, NEW, lambda rows: fitted.predict(rows[FEATURES]) * rows.exposure)

    source = plan.models[0].source
    assert (source.library, source.formula, source.family) == ("pygam", "s(0) + f(2) + intercept", "poisson")
    assert (source.aic, source.deviance) == (fitted.statistics_["AIC"], fitted.statistics_["deviance"])
    np.testing.assert_allclose(term(plan, "fuel").standard_errors, fitted.statistics_["se"][5:8])


def test_a_code_between_the_fitted_ones_is_refused():
    data = TRAIN.assign(fuel=TRAIN.fuel.map({0: 1, 1: 2, 2: 10}))
    fitted = fit(GammaGAM(f(2)), data)
    plan = export(fitted, data)
    assert_same_prices(plan, data, predictor(fitted)(data))
    assert refusal(plan, data.iloc[0], fuel=5) == ("unseen_level", "fuel")
    assert refusal(plan, data.iloc[0], fuel=1.4)[1] == "fuel"
    with pytest.raises(ExportError, match=r"f\(2\).*fitted on 3 codes"):
        export(fitted, data[data.fuel != 2])


def test_a_sample_need_not_hold_every_consecutive_code():
    fitted = fit(GammaGAM(f(2)))
    assert_parity(export(fitted, TRAIN[TRAIN.fuel != 1]), NEW, predictor(fitted))


def test_columns_out_of_order_are_refused():
    fitted = fit(GammaGAM(s(0, 5) + s(3, 5)))
    with pytest.raises(ExportError, match=r"feature 0 .* 'vehicle_age' is outside"):
        exporter.export(fitted, TRAIN[FEATURES[::-1]], exposure=None)
    with pytest.raises(ExportError, match="features="):
        exporter.export(fitted, TRAIN, exposure=None)
    assert_parity(exporter.export(fitted, TRAIN, features=FEATURES, exposure=None), NEW, predictor(fitted))


def test_a_tail_is_overridden_by_the_librarys_name_for_its_term():
    engine = rating_engine.load(export(fit(GammaGAM(s(0, 5))), extrapolate={"s(0)": "constant"}))
    assert engine.quote({"age": 120})["model"] == pytest.approx(engine.quote({"age": TRAIN.age.max()})["model"])


def test_an_unfitted_model_is_refused():
    with pytest.raises(ExportError, match="not a fitted GAM"):
        export(GammaGAM())
