import tempfile
from pathlib import Path

import lightgbm
import numpy as np

import exporter
from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows

SOURCE = "LightGBM"
FEATURES = ["age", "mileage", "density", "region", "fuel"]
QUICK = {"n_estimators": 20, "num_leaves": 8, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}


def features(rows):
    return rows[FEATURES].astype({"region": "category", "fuel": "category"})


def with_gaps(rows):
    return rows.assign(mileage=rows.mileage.where(rows.age % 7 > 0), region=rows.region.where(rows.age % 11 > 0))


def fit_frequency():
    data = with_gaps(training_rows())
    model = lightgbm.LGBMRegressor(objective="poisson", **QUICK)
    model.fit(features(data), data.claim_count, init_score=np.log(data.exposure))
    plan = exporter.export(model, data, exposure="exposure", quiet=True)
    return Fit(plan, lambda rows: model.predict(features(rows)) * rows.exposure, with_gaps(held_out_rows()))


def fit_saved_file(**settings):
    data = training_rows()
    model = lightgbm.LGBMRegressor(**QUICK | {"objective": "gamma"} | settings).fit(features(data), data.claim_amount)
    with tempfile.TemporaryDirectory() as folder:
        model.booster_.save_model(path := Path(folder) / "severity.txt")
        plan = exporter.read(path, exposure=None, quiet=True)
    return Fit(plan, lambda rows: model.predict(features(rows)), held_out_rows())


def fit_classifier(response="claimed"):
    data = training_rows()
    model = lightgbm.LGBMClassifier(**QUICK).fit(features(data), data[response])
    plan = exporter.export(model, data, exposure=None, quiet=True)
    return Fit(plan, lambda rows: model.predict_proba(features(rows))[:, 1], held_out_rows())


REFUSED = {
    "Linear trees": (lambda: fit_saved_file(linear_tree=True), "linear_tree"),
    "An objective of your own, ranking, `cross_entropy_lambda` and `reg_sqrt`": (
        lambda: fit_saved_file(objective=lambda actual, score: (score - actual, np.ones(len(score)))),
        "'custom'",
    ),
    "Models of more than two classes": (lambda: fit_classifier("vehicle_group"), "5 classes"),
}
