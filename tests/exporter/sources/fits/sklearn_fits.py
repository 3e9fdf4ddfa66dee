import numpy as np
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import exporter
from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows

SOURCE = "scikit-learn"


def exported(model, response, *parts, **options):
    data = training_rows()
    pipeline = make_pipeline(make_column_transformer(*parts), model).fit(data, data[response])
    return pipeline, exporter.export(pipeline, data, quiet=True, **options)


def fit_frequency():
    pipeline, plan = exported(
        PoissonRegressor(alpha=1e-3, solver="newton-cholesky"),
        "claim_count",
        (steps.OneHotEncoder(handle_unknown="ignore"), ["region", "fuel"]),
        (steps.KBinsDiscretizer(4), ["vehicle_age"]),
        (steps.SplineTransformer(extrapolation="periodic"), ["mileage"]),
        (make_pipeline(steps.FunctionTransformer(np.log), steps.StandardScaler()), ["density"]),
        exposure="exposure",
    )
    return Fit(plan, lambda rows: pipeline.predict(rows) * rows.exposure, held_out_rows())


def fit_severity():
    tensor = make_pipeline(steps.SplineTransformer(3, 2), steps.PolynomialFeatures(interaction_only=True))
    parts = (tensor, ["age", "mileage"]), (steps.TargetEncoder(), ["postcode"])
    pipeline, plan = exported(GammaRegressor(solver="newton-cholesky"), "claim_amount", *parts)
    return Fit(plan, pipeline.predict, held_out_rows())


def attempt(step, model=None, response="claim_amount"):
    return lambda: exported(model or GammaRegressor(solver="newton-cholesky"), response, (step, ["age"]))


REFUSED = {
    "A fit on an encoded array, without what made it": (
        lambda: exporter.export(GammaRegressor().fit(np.eye(3), [1, 2, 3]), training_rows()),
        "transformer=",
    ),
    "Any other transformer": (attempt(steps.PowerTransformer()), "PowerTransformer"),
    "A function that is neither arithmetic on each row nor of levels alone": (
        attempt(steps.FunctionTransformer(lambda values: values - values.mean())),
        "FunctionTransformer",
    ),
    "`KBinsDiscretizer(dtype=np.float32)`": (attempt(steps.KBinsDiscretizer(dtype=np.float32)), "KBinsDiscretizer"),
    "Any other last step": (
        attempt("passthrough", KNeighborsRegressor()),
        "KNeighborsRegressor",
    ),
    "Models of more than two classes": (attempt(steps.StandardScaler(), LogisticRegression(), "fuel"), "3 classes"),
}
