import glum
import numpy as np
import pytest

import exporter
from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows

SOURCE = "glum"
COLUMNS = ["age", "region", "mileage", "fuel"]


def frequency(terms, data=None, context=None, **settings):
    data = training_rows() if data is None else data
    model = glum.GeneralizedLinearRegressor(
        family="poisson", formula=f"claim_count ~ {terms}", **{"alpha": 1e-3} | settings
    )
    model.fit(data, offset=np.log(data.exposure), context=context)
    plan = exporter.export(model, data, name="frequency", exposure="exposure", quiet=True, context=context)
    return Fit(plan, lambda rows: model.predict(rows, offset=np.log(rows.exposure), context=context), held_out_rows())


def categories(rows):
    return rows.astype({"region": "category", "fuel": "category"})


def fit_formula():
    return frequency("bs(age, df=5, extrapolation='clip'):C(fuel) + region * vehicle_group + poly(vehicle_age, 2)")


@pytest.mark.since("formulaic", "1.1")
def fit_cubic_splines():
    return frequency("region + cc(year, df=3) + cr(mileage, df=3):cr(np.log(density), df=3)")


def fit_full_rank_formula():
    return frequency("region * bs(age, df=4) + C(year) + np.sqrt(mileage)", drop_first=True, alpha=0)


def fit_data_frame():
    data = categories(training_rows())
    model = glum.GeneralizedLinearRegressor(family="gamma", alpha=0, drop_first=True)
    model.fit(data[COLUMNS], data.claim_amount, store_covariance_matrix=True)
    plan = exporter.export(model, data, name="severity", exposure=None, quiet=True)
    return Fit(plan, lambda rows: model.predict(categories(rows)[COLUMNS]), held_out_rows())


class OwnLink(glum.LogLink):
    pass


REFUSED = {
    "A function of your own that is neither arithmetic nor of levels alone": (
        lambda: frequency("bent(age)", context={"bent": np.arctan}),
        "term 'bent(age)'",
    ),
    "A term that depends on the other rows, such as `I(x - x.mean())`": (
        lambda: frequency("I(age - age.mean())"),
        "term 'I(age - age.mean())'",
    ),
    "A link class of your own": (lambda: frequency("age", link=OwnLink()), "OwnLink"),
}
