import numpy as np
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

import exporter
from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows

SOURCE = "interpret"
FEATURES = ["age", "mileage", "region", "fuel"]
QUICK = {
    "outer_bags": 1,
    "n_jobs": 1,
    "max_rounds": 10,
    "max_bins": 32,
    "max_interaction_bins": 8,
    "smoothing_rounds": 0,
    "interaction_smoothing_rounds": 0,
}


def fit_frequency():
    data = training_rows()
    model = ExplainableBoostingRegressor(objective="poisson_deviance", interactions=[(0, 1), (0, 2)], **QUICK)
    model.fit(data[FEATURES], data.claim_count, init_score=np.log(data.exposure))
    plan = exporter.export(model, data, exposure="exposure", quiet=True)
    return Fit(plan, lambda rows: model.predict(rows[FEATURES], np.log(rows.exposure)), held_out_rows())


def fit_classifier(response="claimed"):
    data = training_rows()
    model = ExplainableBoostingClassifier(interactions=0, **QUICK).fit(data[FEATURES], data[response])
    plan = exporter.export(model, data, exposure=None, quiet=True)
    return Fit(plan, lambda rows: model.predict_proba(rows[FEATURES])[:, 1], held_out_rows())


REFUSED = {"Models of more than two classes": (lambda: fit_classifier("vehicle_group"), "5 classes")}
