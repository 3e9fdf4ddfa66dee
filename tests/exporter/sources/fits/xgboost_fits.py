import tempfile
from pathlib import Path

import numpy as np
import xgboost

import exporter
from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows
from tests.exporter.sources.fits.lightgbm_fits import features, with_gaps

SOURCE = "XGBoost"
QUICK = {"n_estimators": 10, "max_depth": 3, "enable_categorical": True, "n_jobs": 1}
FLOAT32 = 5e-6


def fit_frequency():
    data = with_gaps(training_rows())
    model = xgboost.XGBRegressor(objective="count:poisson", **QUICK)
    model.fit(features(data), data.claim_count, base_margin=np.log(data.exposure))

    def predict(rows):
        return model.predict(features(rows), base_margin=np.log(rows.exposure))

    plan = exporter.export(model, data, exposure="exposure", quiet=True)
    return Fit(plan, predict, with_gaps(held_out_rows()), FLOAT32)


def fit_saved_file(**settings):
    data = training_rows()
    model = xgboost.XGBRegressor(**QUICK | {"objective": "reg:gamma"} | settings).fit(features(data), data.claim_amount)
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(path := Path(folder) / "severity.ubj")
        plan = exporter.read(path, exposure=None, quiet=True)
    return Fit(plan, lambda rows: model.predict(features(rows)), held_out_rows(), FLOAT32)


def fit_classifier(classes=2):
    data = training_rows()
    model = xgboost.XGBClassifier(**QUICK).fit(features(data), data.claim_count.clip(upper=classes - 1))
    plan = exporter.export(model, data, exposure=None, quiet=True)
    return Fit(plan, lambda rows: model.predict_proba(features(rows))[:, 1], held_out_rows(), FLOAT32)


def linear_booster():
    data = training_rows()
    model = xgboost.XGBRegressor(booster="gblinear", n_estimators=2).fit(data[["age"]], data.claim_amount)
    exporter.export(model, data, exposure=None)


REFUSED = {
    "`gblinear`": (linear_booster, "gblinear"),
    "An objective of your own, ranking and survival": (lambda: fit_saved_file(objective="survival:cox"), "cox"),
    "Models of more than two classes, or several targets": (lambda: fit_classifier(3), "3 classes"),
}
