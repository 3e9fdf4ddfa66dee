"""The trees inside each of scikit-learn's tree models, over the columns that the model is given."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import dummy, ensemble, tree
from sklearn.base import is_classifier

from exporter.errors import ExportError
from exporter.recovery.trees import FittedTree
from rating_engine.plan.schema import Link

_LINKS: dict[str, Link] = {"IdentityLink": "identity", "LogLink": "log", "LogitLink": "logit"}


class Ensemble(NamedTuple):
    trees: Sequence[FittedTree]
    reached: Callable[[Any, range], Any]  # for the model's own columns: where each row ends in some of the trees
    link: Link = "identity"
    intercept: float = 0.0
    narrowed_to: Any = np.float32
    takes_missing: bool = False


def _averaged(model: Any) -> Ensemble:
    """A forest, or one tree. A classifier's leaves are probabilities, so it has no link."""
    members = getattr(model, "estimators_", [model])
    place = int(is_classifier(model))
    trees = [_tree(one.tree_, one.tree_.value[:, 0, place] / len(members)) for one in members]
    return Ensemble(trees, _leaf_finder(members), takes_missing=members[0]._support_missing_values(np.zeros((1, 1))))


def _boosted(model: Any) -> Ensemble:
    if model.init_ != "zero" and type(model.init_) not in (dummy.DummyRegressor, dummy.DummyClassifier):
        raise ExportError(
            f"the {type(model).__name__} starts from a {type(model.init_).__name__}; refit it without init=, on what "
            "that model leaves unexplained, and combine the two"
        )
    members = list(model.estimators_[:, 0])
    scale = 2.0 if model.loss == "exponential" else 1.0  # its score is half the log odds
    trees = [_tree(one.tree_, one.tree_.value[:, 0, 0] * model.learning_rate * scale) for one in members]
    start = model._raw_predict_init(np.zeros((1, model.n_features_in_))).item()
    return Ensemble(trees, _leaf_finder(members), "logit" if is_classifier(model) else "identity", start * scale)


def _tree(nodes: Any, values: Any) -> FittedTree:
    return FittedTree(
        nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold, values, nodes.missing_go_to_left
    )


def _leaf_finder(members: Sequence[Any]) -> Callable[[Any, range], Any]:
    def reached(rows: Any, some: range) -> Any:
        rows = rows.to_numpy(float, na_value=np.nan) if isinstance(rows, pd.DataFrame) else rows
        with np.errstate(over="ignore"):
            narrow = sparse.csr_matrix(rows, dtype=np.float32) if sparse.issparse(rows) else np.asarray(rows, "float32")
        return np.column_stack([members[number].tree_.apply(narrow) for number in some])

    return reached


def _histogram(model: Any) -> Ensemble:
    """Its trees number the categorical columns first."""
    if (link := _LINKS.get(type(model._loss.link).__name__)) is None:
        raise ExportError(f"the loss {type(model._loss).__name__} has no known link; refit with a loss given by name")
    categorical = np.zeros(model.n_features_in_, bool) if model.is_categorical_ is None else model.is_categorical_
    order = np.argsort(~categorical, kind="stable")
    trees, numbered = [], []
    for (predictor,) in model._predictors:
        nodes, leaf = predictor.nodes, predictor.nodes["is_leaf"] > 0
        bits = (predictor.raw_left_cat_bitsets[:, :, None] >> np.arange(32, dtype=np.uint32)) & 1
        splits = np.flatnonzero(~leaf & (nodes["is_categorical"] > 0)).tolist()
        trees.append(
            FittedTree(
                left=np.where(leaf, -1, nodes["left"].astype(np.int64)),
                right=nodes["right"],
                columns=order[np.where(leaf, 0, nodes["feature_idx"])],
                thresholds=nodes["num_threshold"],
                values=nodes["value"],
                missing_left=nodes["missing_go_to_left"],
                codes_left={split: np.flatnonzero(bits[nodes["bitset_idx"][split]]).tolist() for split in splits},
            )
        )
        # The library has no `apply` for these, so it predicts with a copy whose values are the nodes' numbers.
        numbered.append(copy.deepcopy(predictor))
        numbered[-1].nodes["value"] = np.arange(len(nodes))

    def reached(rows: Any, some: range) -> Any:
        encoded, known = model._preprocess_X(rows, reset=False), model._bin_mapper.make_known_categories_bitsets()
        return np.column_stack([numbered[number].predict(encoded, *known, 1) for number in some])

    return Ensemble(trees, reached, link, model._baseline_prediction.item(), narrowed_to=None, takes_missing=True)


READERS: dict[type, Callable[[Any], Ensemble]] = {
    getattr(module, name + task): reader
    for module, name, reader in (
        (tree, "DecisionTree", _averaged),
        (tree, "ExtraTree", _averaged),
        (ensemble, "RandomForest", _averaged),
        (ensemble, "ExtraTrees", _averaged),
        (ensemble, "GradientBoosting", _boosted),
        (ensemble, "HistGradientBoosting", _histogram),
    )
    for task in ("Regressor", "Classifier")
}
