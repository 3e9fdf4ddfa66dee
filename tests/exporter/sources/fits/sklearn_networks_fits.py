from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import SplineTransformer, StandardScaler

from tests.exporter.sources.fits.sklearn_trees_fits import in_pipeline

SOURCE = "scikit-learn networks"
QUICK = {"hidden_layer_sizes": (6, 3), "max_iter": 10, "random_state": 0}


def fit_regressor():
    return in_pipeline(MLPRegressor(**QUICK), "claim_count", StandardScaler())


def fit_classifier():
    return in_pipeline(MLPClassifier(activation="tanh", **QUICK), "claimed", StandardScaler())


REFUSED = {
    "A periodic spline before a network": (
        lambda: in_pipeline(MLPRegressor(**QUICK), step=SplineTransformer(extrapolation="periodic")),
        "splines of age",
    ),
    "Models of more than two classes": (lambda: in_pipeline(MLPClassifier(**QUICK), "fuel"), "3 classes"),
}
