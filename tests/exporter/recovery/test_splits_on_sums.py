"""Splits on components, distances and splines, which no one input can be put on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.tree import DecisionTreeRegressor

import exporter
from exporter.recovery import trees

TREE, BOOSTING = DecisionTreeRegressor(max_depth=3), HistGradientBoostingRegressor(max_iter=2)


@pytest.mark.parametrize(
    ("step", "model"),
    [(PCA(2), TREE), (PCA(2), BOOSTING), (KMeans(2, random_state=0), BOOSTING), (SplineTransformer(n_knots=3), TREE)],
    ids=str,
)
def test_a_threshold_that_is_slightly_out_fails_the_export(step, model, monkeypatch):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    pipeline = make_pipeline(step, model).fit(data, data.a * data.b)
    exporter.export(pipeline, data, quiet=True)
    right = trees.highest_on_the_left
    monkeypatch.setattr(trees, "highest_on_the_left", lambda *given: right(*given) + 1e-7)
    with pytest.raises(exporter.ExportError, match="a made-up policy reaches another leaf"):
        exporter.export(pipeline, data, quiet=True)
