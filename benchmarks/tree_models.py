"""Seeded fits for the benchmark of trees, each with its plan."""

from collections.abc import Sequence

import catboost
import lightgbm
import pandas as pd
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPRegressor

import exporter
from examples.synthetic import motor_book
from rating_engine.plan.plans import Plan

NUMBERS = ["age", "vehicle_age", "mileage", "density", "year"]
TEXTS = ["region", "vehicle_group", "fuel", "postcode"]
_VERIFIED_ROWS = 10_000


def policies(rows: int, seed: int) -> pd.DataFrame:
    return motor_book(rows, seed=seed).astype(dict.fromkeys(NUMBERS, float))


def with_categories(book: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame:
    return book[NUMBERS + TEXTS].astype({name: pd.CategoricalDtype(sorted(set(training[name]))) for name in TEXTS})


def fit_lightgbm(training: pd.DataFrame, trees: int) -> tuple[lightgbm.Booster, Plan]:
    settings = {"objective": "poisson", "learning_rate": 25 / trees, "deterministic": True, "force_row_wise": True}
    rows = lightgbm.Dataset(with_categories(training, training), training.claim_count)
    booster = lightgbm.train(settings | {"num_leaves": 31, "verbose": -1}, rows, trees)
    return booster, exporter.export(booster, training[:_VERIFIED_ROWS], exposure=None, quiet=True)


def fit_xgboost(training: pd.DataFrame) -> tuple[xgboost.Booster, Plan]:
    settings = {"objective": "count:poisson", "eta": 0.05, "grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0}
    rows = xgboost.DMatrix(with_categories(training, training), training.claim_count, enable_categorical=True)
    booster = xgboost.train(settings, rows, 500)
    return booster, exporter.export(booster, training, exposure=None, quiet=True)


def fit_catboost(training: pd.DataFrame, texts: Sequence[str] = ()) -> tuple[catboost.CatBoost, Plan]:
    """On numbers alone CatBoost is at its fastest. Text columns bring its target statistics."""
    model = catboost.CatBoostRegressor(500, 0.05, 6, loss_function="Poisson", verbose=0, allow_writing_files=False)
    model.fit(training[[*NUMBERS, *texts]], training.claim_count, cat_features=list(texts))
    return model, exporter.export(model, training, exposure=None, quiet=True)


def fit_deep_forest(training: pd.DataFrame) -> tuple[RandomForestRegressor, Plan]:
    forest = RandomForestRegressor(100, max_features=2, random_state=0, n_jobs=-1)
    forest.fit(training[NUMBERS], training.claim_count)
    return forest, exporter.export(forest, training[:_VERIFIED_ROWS], quiet=True)


def fit_network(training: pd.DataFrame) -> tuple[MLPRegressor, Plan]:
    network = MLPRegressor(hidden_layer_sizes=(64, 32), random_state=0)
    network.partial_fit(training[NUMBERS], training.claim_count)
    return network, exporter.export(network, training[:_VERIFIED_ROWS], quiet=True)
