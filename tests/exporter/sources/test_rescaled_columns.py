"""A column that was rescaled before the fit, and kept its name."""

import numpy as np
import pandas as pd
import pytest
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import PoissonRegressor

import exporter
from tests.exporter.sources.library_parity import assert_same_prices

CHANCE = np.random.default_rng(0)
BOOK = pd.DataFrame({"age": CHANCE.uniform(18, 80, 2000), "mileage": CHANCE.gamma(4, 2500, 2000)})
CLAIMS = CHANCE.poisson(np.exp(-0.02 * BOOK.age + BOOK.mileage / 30_000))
CHANGES = {
    "thousands": {"mileage": BOOK.mileage / 1000},
    "standardized": {"age": (BOOK.age - BOOK.age.mean()) / BOOK.age.std()},
    "logarithm": {"mileage": np.log(BOOK.mileage)},
}


@pytest.fixture(params=["glum", "sklearn"])
def model(request):
    if request.param == "glum":
        return GeneralizedLinearRegressor(family="poisson", alpha=0)
    return PoissonRegressor(alpha=0, solver="newton-cholesky")


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_matrix_is_asked_for(model, change):
    model.fit(matrix := BOOK.assign(**change), CLAIMS)
    with pytest.raises(exporter.ExportError, match=f"column '{next(iter(change))}'.*design="):
        exporter.export(model, BOOK, exposure=None, quiet=True)
    plan = exporter.export(model, BOOK, exposure=None, design=matrix, quiet=True)
    assert_same_prices(plan, BOOK, model.predict(matrix))


def test_a_lopsided_sample_of_a_weighted_fit_is_accepted(model):
    model.fit(BOOK, CLAIMS, sample_weight=BOOK.mileage)
    plan = exporter.export(model, BOOK.nsmallest(200, "age"), exposure=None, quiet=True)
    assert_same_prices(plan, BOOK, model.predict(BOOK))


@pytest.mark.parametrize("beside_the_mean", [-1, 1])
def test_weights_may_take_the_mean_of_a_centred_column_across_zero(model, beside_the_mean):
    book = pd.concat([BOOK] * 10, ignore_index=True).assign(age=lambda rows: rows.age - rows.age.mean())
    weights = 80 + book.age * np.sign(-beside_the_mean)
    book["age"] += beside_the_mean
    model.fit(book, np.tile(CLAIMS, 10), sample_weight=weights)
    assert_same_prices(exporter.export(model, book, exposure=None, quiet=True), book, model.predict(book))


@pytest.mark.since("glum", "3.1")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "change", [{"age": BOOK.age.clip(upper=75)}, {"mileage": BOOK.mileage * 1.609}], ids=["capped", "kilometres"]
)
def test_glum_shows_a_mild_change_beside_a_column_that_has_none(change, weighted):
    book = BOOK.assign(years=np.random.default_rng(1).uniform(0.1, 1, len(BOOK)))
    model = GeneralizedLinearRegressor(family="poisson", alpha=0)
    model.fit(matrix := BOOK.assign(**change), CLAIMS, sample_weight=book.years if weighted else None)
    with pytest.raises(exporter.ExportError, match=f"column '{next(iter(change))}'.*on the same rows"):
        exporter.export(model, book, exposure=None, quiet=True)
    plan = exporter.export(model, book.assign(**change), exposure=None, quiet=True)
    assert_same_prices(plan, matrix, model.predict(matrix))
