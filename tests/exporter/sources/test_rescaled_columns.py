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
