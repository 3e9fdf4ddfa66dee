import warnings

import numpy as np
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import exporter
from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows

SOURCE = "scikit-learn trees"
FEATURES = ["age", "mileage", "region", "density", "fuel"]


def with_gaps(rows):
    return rows.assign(mileage=rows.mileage.where(rows.age % 7 > 0), region=rows.region.where(rows.age % 11 > 0))


def in_pipeline(model, response="claim_amount", step="passthrough"):
    data = training_rows()
    columns = make_column_transformer((step, ["age", "mileage"]), (OneHotEncoder(), ["region", "fuel"]))
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(columns, model).fit(data, data[response])
    predict = (lambda rows: pipeline.predict_proba(rows)[:, 1]) if response == "claimed" else pipeline.predict
    return Fit(exporter.export(pipeline, data, quiet=True), predict, held_out_rows())


def fit_histogram_boosting():
    data = with_gaps(training_rows())
    model = ensemble.HistGradientBoostingRegressor(
        loss="poisson", max_iter=15, max_leaf_nodes=6, categorical_features=["region", "fuel"], early_stopping=True
    )
    model.set_params(random_state=0).fit(data[FEATURES], data.claim_count / data.exposure, data.exposure)
    plan = exporter.export(model, data, exposure="exposure", quiet=True)
    return Fit(plan, lambda rows: model.predict(rows[FEATURES]) * np.array(rows.exposure), with_gaps(held_out_rows()))


def fit_random_forest():
    return in_pipeline(ensemble.RandomForestRegressor(4, criterion="poisson", max_depth=4, random_state=0))


def fit_gradient_boosting():
    return in_pipeline(ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0), "claimed")


REFUSED = {
    "`GradientBoosting` with a model as `init`": (
        lambda: in_pipeline(ensemble.GradientBoostingRegressor(n_estimators=2, init=LinearRegression())),
        "init=",
    ),
    "A periodic spline before trees": (
        lambda: in_pipeline(DecisionTreeRegressor(max_depth=3), step=SplineTransformer(extrapolation="periodic")),
        "splines of age",
    ),
    "Models of more than two classes": (lambda: in_pipeline(DecisionTreeClassifier(max_depth=2), "fuel"), "3 classes"),
}
