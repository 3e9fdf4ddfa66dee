"""Forests against the tree compilers and their own libraries, all on every core.

Ours starts from a frame with text levels, or a dict, with its checks on. Each peer has its numbers ready.
"""

import os
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import pandas as pd
import polars as pl
import tl2cgen

import rating_engine
from benchmarks import tree_models, tree_peers
from benchmarks.timing import duration, race, verdict
from benchmarks.tree_models import NUMBERS, TEXTS
from rating_engine.plan.plans import Plan

THREADS = len(os.sched_getaffinity(0))
ROWS, TRAINING_ROWS, QUOTES = 100_000, 100_000, 1_000
COMPILERS = ("lleaves", "TL2cgen", "onnxruntime")
Runners = Mapping[str, Callable[[], Any]]


class Contest:
    """One plan on one book."""

    def __init__(self, title: str, plan: Plan, book: pd.DataFrame) -> None:
        self.title, self.plan, self.engine = title, plan, rating_engine.load(plan)
        self.frame = pl.from_pandas(book[[declared.label for declared in plan.inputs]])
        self.answers = self.engine.score(self.frame)["model"].to_numpy()

    def check(self, name: str, answers: Any, tolerance: float = 1e-11) -> None:
        np.testing.assert_allclose(np.ravel(answers), self.answers[: np.size(answers)], tolerance, 1e-15, False, name)

    def book(self, peers: Runners, tolerance: float = 1e-11, **timed_apart: float) -> dict[str, float]:
        ours = partial(self.engine.score, self.frame)
        return self._race("a row of a book", len(self.frame), ours, peers, tolerance, timed_apart)

    def quotes(self, peers: Runners, **timed_apart: float) -> dict[str, float]:
        policies, quote = self.frame[:QUOTES].to_dicts(), self.engine.quote
        return self._race("a quote", QUOTES, lambda: list(map(quote, policies)), peers, 1e-11, timed_apart)

    def _race(
        self, work: str, rows: int, ours: Callable[[], Any], peers: Runners, tolerance: float, apart: dict[str, float]
    ) -> dict[str, float]:
        """How many times as long each peer takes."""
        for name, peer in peers.items():
            self.check(name, peer(), tolerance)
        times = race({"ours": ours, **peers}) | apart
        print(f"{self.title}, {work}: {', '.join(f'{name} {duration(time / rows)}' for name, time in times.items())}")
        return {name: time / times["ours"] for name, time in times.items()}

    def load(self) -> float:
        with tempfile.TemporaryDirectory() as folder:
            files = {suffix: Path(folder) / f"plan{suffix}" for suffix in (".pb", ".json")}
            for file in files.values():
                self.plan.save(file)
            times = race({suffix: partial(rating_engine.load, file) for suffix, file in files.items()}, rounds=1)
        print(f"{self.title}, load: {', '.join(f'{suffix} {duration(time)}' for suffix, time in times.items())}")
        return max(times.values())


def meets(peer: str, ratio: float, target: float) -> bool:
    print(f"  {ratio:.1f}x {peer}; target {target}x: {verdict(ratio >= target)}")
    return ratio >= target


def as_matrix(book: pd.DataFrame, training: pd.DataFrame) -> np.ndarray:
    coded = tree_models.with_categories(book, training)
    return np.ascontiguousarray(coded.assign(**{name: coded[name].cat.codes for name in TEXTS}), float)


def against_compilers(training: pd.DataFrame, book: pd.DataFrame, booster: Any, plan: Plan) -> list[bool]:
    contest, rows = Contest("500 trees of 31 leaves", plan, book), as_matrix(book, training)
    singles, file = [row[None] for row in rows[:QUOTES]], tree_peers.model_file(booster.model_to_string())
    answers, lleaves = tree_peers.lleaves_times(file, rows, THREADS)
    contest.check("lleaves", answers)

    def predictors(threads: int) -> dict[str, Callable[[np.ndarray], Any]]:
        compiled = tree_peers.tl2cgen_predictor(file, rows, threads)
        session = tree_peers.onnx_session(plan.models[0].forests[0], threads)
        return {
            "TL2cgen": lambda matrix: compiled.predict(tl2cgen.DMatrix(matrix)),
            "onnxruntime": lambda matrix: session.run(None, {"rows": matrix})[0],
            "LightGBM": partial(booster.predict, num_threads=threads),
        }

    ratios = contest.book(
        {name: partial(one, rows) for name, one in predictors(THREADS).items()}, lleaves=lleaves["book"]
    )
    met = [
        meets("the fastest compiler", min(map(ratios.get, COMPILERS)), 2.5),
        meets("LightGBM", ratios["LightGBM"], 30),
    ]
    quoting = {name: lambda one=one: list(map(one, singles)) for name, one in predictors(1).items()}
    ratios = contest.quotes(quoting, lleaves=lleaves["quotes"])
    met.append(meets("the fastest compiler", min(map(ratios.get, COMPILERS)), 2))
    met.append(contest.load() < 1)
    print(f"  target 1 s: {verdict(met[-1])}")
    return met


def against_xgboost(training: pd.DataFrame, book: pd.DataFrame, booster: Any, plan: Plan) -> list[bool]:
    rows = as_matrix(book, training).astype(np.float32)
    peer = {"XGBoost": partial(booster.inplace_predict, rows, validate_features=False)}
    return [meets("XGBoost", Contest("XGBoost's 500 trees of 31 leaves", plan, book).book(peer, 1e-4)["XGBoost"], 4)]


def against_catboost(training: pd.DataFrame, book: pd.DataFrame, model: Any, plan: Plan) -> list[bool]:
    pool = catboost.Pool(book[model.feature_names_], cat_features=model.get_cat_feature_indices())
    peer = {"CatBoost": partial(model.predict, pool, thread_count=THREADS)}
    title = f"500 symmetric trees of depth 6, with {len(plan.tables)} tables of statistics"
    return [meets("CatBoost", Contest(title, plan, book).book(peer, 1e-6)["CatBoost"], 1)]


def many_trees(training: pd.DataFrame, book: pd.DataFrame, booster: Any, plan: Plan) -> list[bool]:
    contest, rows = Contest("5,000 trees of 31 leaves", plan, book[:20_000]), as_matrix(book[:20_000], training)
    contest.book({"LightGBM": partial(booster.predict, rows, num_threads=THREADS)})
    contest.quotes({"LightGBM": lambda: [booster.predict(row[None], num_threads=1) for row in rows[:QUOTES]]})
    contest.load()
    return []


def deep_forest(training: pd.DataFrame, book: pd.DataFrame, forest: Any, plan: Plan) -> list[bool]:
    leaves = sum(len(tree.leaves) for tree in plan.models[0].forests[0].trees)
    contest = Contest(f"100 trees of about {round(leaves // 100, -2):,} leaves", plan, book)
    contest.book({"scikit-learn": partial(forest.predict, book[NUMBERS].astype(np.float32))})
    contest.quotes({})
    contest.load()
    return []


def small_network(training: pd.DataFrame, book: pd.DataFrame, network: Any, plan: Plan) -> list[bool]:
    contest = Contest("A network of 64 and 32 units", plan, book)
    contest.book({"scikit-learn": partial(network.predict, book[NUMBERS])}, 1e-6)  # a few of its sums nearly cancel
    contest.quotes({})
    return []


CONTESTS = [
    (against_compilers, partial(tree_models.fit_lightgbm, trees=500)),
    (against_xgboost, tree_models.fit_xgboost),
    (against_catboost, tree_models.fit_catboost),
    (against_catboost, partial(tree_models.fit_catboost, texts=TEXTS)),
    (many_trees, partial(tree_models.fit_lightgbm, trees=5_000)),
    (deep_forest, tree_models.fit_deep_forest),
    (small_network, tree_models.fit_network),
]


def main() -> int:
    training, book = tree_models.policies(TRAINING_ROWS, 0), tree_models.policies(ROWS, 1)
    met = [one for contest, fit in CONTESTS for one in contest(training, book, *fit(training))]
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
