import tempfile
from pathlib import Path

import catboost
import numpy as np

import exporter
from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows

SOURCE = "CatBoost"
FEATURES = ["age", "region", "mileage", "fuel", "vehicle_group"]
QUICK = {
    "iterations": 12,
    "depth": 3,
    "learning_rate": 0.2,
    "thread_count": 1,
    "verbose": 0,
    "allow_writing_files": False,
}
LEVELS = {"cat_features": ["region", "fuel", "vehicle_group"], "one_hot_max_size": 3}


def with_gaps(rows):
    return rows.assign(mileage=rows.mileage.where(rows.age % 7 > 0))


def sums(model, rows):
    return model.predict(rows[model.feature_names_], prediction_type="RawFormulaVal")


def fit_frequency():
    data = with_gaps(training_rows())
    model = catboost.CatBoostRegressor(loss_function="Poisson", **QUICK | LEVELS | {"depth": 5})
    model.fit(data[FEATURES], data.claim_count, baseline=np.log(data.exposure))
    plan = exporter.export(model, data, exposure="exposure", quiet=True)
    return Fit(plan, lambda rows: np.exp(sums(model, rows)) * rows.exposure, with_gaps(held_out_rows()))


def fit_saved_file(**settings):
    data = training_rows()
    model = catboost.CatBoostRegressor(**QUICK | settings).fit(data[["age", "density"]], data.claim_amount)
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder) / "severity.json"), "json")
        plan = exporter.read(path, exposure=None, quiet=True)
    return Fit(plan, lambda rows: model.predict(rows[["age", "density"]]), held_out_rows())


def fit_classifier(response="claimed"):
    data = training_rows()
    model = catboost.CatBoostClassifier(**QUICK | LEVELS | {"one_hot_max_size": 10}).fit(data[FEATURES], data[response])
    plan = exporter.export(model, data, exposure=None, quiet=True)
    return Fit(plan, lambda rows: model.predict_proba(rows[FEATURES])[:, 1], held_out_rows())


def with_embedding():
    data = training_rows().assign(place=lambda rows: list(rows[["age", "density"]].to_numpy()))
    model = catboost.CatBoostClassifier(**QUICK, embedding_features=["place"]).fit(data[["place"]], data.claimed)
    exporter.export(model, data, exposure=None)


REFUSED = {
    "Text and embedding features": (with_embedding, "embedding"),
    "A loss of your own, ranking and survival": (lambda: fit_saved_file(loss_function="Cox"), "'Cox'"),
    "Models of more than two classes, or several targets": (lambda: fit_classifier("vehicle_group"), "5 classes"),
}
