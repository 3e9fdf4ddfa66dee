"""A tree model or a network, alone or at the end of a pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import is_classifier
from sklearn.neural_network import MLPClassifier, MLPRegressor

from exporter.errors import ExportError, reading_term
from exporter.recovery.fitted import Fitted
from exporter.sources.sklearn import encoders, projections
from exporter.sources.sklearn.ensembles import READERS
from exporter.sources.sklearn.forests import Matrix, forest_of
from exporter.sources.sklearn.networks import network_of, rounding_of
from exporter.sources.sklearn.tracing import Trace, Value
from rating_engine.plan.schema import Link, Source
from rating_engine.plan.values import spell

MODELS = (*READERS, MLPRegressor, MLPClassifier)
_OUTPUT_LINKS: dict[str, Link] = {"identity": "identity", "exp": "log", "logistic": "logit"}
_FAMILIES = {"squared_error": "gaussian", "friedman_mse": "gaussian"}


def source_of(model: Any) -> Source:
    """Refuses a model that does not give one number for each policy."""
    kind = type(model).__name__
    if not hasattr(model, "n_features_in_"):
        raise ExportError(f"the {kind} has not been fitted")
    if is_classifier(model) and isinstance(model.classes_, np.ndarray) and len(model.classes_) != 2:
        raise ExportError(f"the model has {len(model.classes_)} classes, and a plan holds two; fit one per class")
    if getattr(model, "n_outputs_", 1) != 1:
        raise ExportError(f"the model has {model.n_outputs_} responses, and a plan holds one; fit a model for each")
    source = Source(library="scikit-learn", version=sklearn.__version__, details={"estimator": kind})
    if is_classifier(model):
        return source.replace(family="binomial", details={**source.details, "probability_of": spell(model.classes_[1])})
    loss = getattr(model, "loss", None) or model.criterion
    return source.replace(family=_FAMILIES.get(loss, loss) if isinstance(loss, str) else type(loss).__name__)


def describe(
    trace: Trace,
    model: Any,
    source: Source,
    steps: Sequence[tuple[str, Any]],
    values: list[Value],
    matrix: Matrix,
    has_offset: bool,
) -> Fitted:
    """`values` and `matrix` are what `steps` give the model."""
    if len(values) != model.n_features_in_:
        raise ExportError(
            f"the model was fitted on {model.n_features_in_} columns, but is given {len(values)}; "
            "a transformer must be the one that made the model's columns"
        )
    parts: dict[str, Any]
    if type(model) in READERS:
        ensemble = READERS[type(model)](model)
        inner = (part for _, step in steps for part in (step, *step.get_params().values()))
        projected = any(type(part) in projections.STEPS for part in inner)
        forest, matrix, in_doubt = forest_of(trace, ensemble, _with_categories(trace, model, values), matrix, projected)
        link, parts = ensemble.link, {"intercept": ensemble.intercept, "forests": (forest,), "in_doubt": in_doubt}
    else:
        with reading_term("network"):
            network = network_of(trace, model, values)
        link = _OUTPUT_LINKS[model.out_activation_]
        parts = {"intercept": 0.0, "networks": (network,), "rounding": rounding_of(network, trace.inputs)}

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        rows = matrix(frame)
        mean = model.predict_proba(rows)[:, 1] if is_classifier(model) else np.ravel(model.predict(rows))
        return mean * np.exp(offsets)

    return Fitted(
        inputs=trace.inputs,
        link=link,
        terms=(),
        predict=predict,
        source=source,
        outside_offset="forgotten" if has_offset and link == "log" else "impossible",
        **parts,
    )


def _with_categories(trace: Trace, model: Any, values: list[Value]) -> list[Value]:
    """HistGradientBoosting has an OrdinalEncoder of its own for its categorical columns."""
    if getattr(model, "is_categorical_", None) is None:
        return values
    places = np.flatnonzero(model.is_categorical_).tolist()
    with reading_term("categorical_features"):
        encoder = model._preprocessor.named_transformers_["encoder"]
        encoded = dict(zip(places, encoders.encode(trace, encoder, [values[place] for place in places]), strict=True))
    return [encoded.get(place, value) for place, value in enumerate(values)]
