"""What the conformance suite needs of a source. It finds every module in `fits/`, and each of those has:

- `SOURCE`: its row in docs/sources.md.
- Functions called `fit_*`, each giving a `Fit`. Between them they use every kind of term that the row claims.
- `REFUSED`: for each of its lines under "What is refused", a function that tries it and some text of the error.
- `MARKS`, if its tests need more than Python.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from examples.synthetic import motor_book
from rating_engine import Plan


class Fit(NamedTuple):
    plan: Plan
    # The source's own answers for a frame like `rows`, with any exposure. It raises, or gives NaN, where it has none.
    predict: Callable[[pd.DataFrame], object]
    # Rows that the model was not fitted on.
    rows: pd.DataFrame
    # Relative. A file's hand-worked answers may need more than a library's.
    tolerance: float = 1e-11


def modules():
    paths = sorted((Path(__file__).parent / "fits").glob("*.py"))
    return [import_module(f"tests.exporter.sources.fits.{path.stem}") for path in paths]


def fit_makers(module):
    return [maker for name, maker in vars(module).items() if name.startswith("fit_") and callable(maker)]


@cache
def made(maker):
    return maker()


@cache
def _book():
    book = motor_book(1_800, seed=4).drop(columns="policy_id")
    # Claims are rare, so small books get a response on which every family's fit is stable.
    chance = np.random.default_rng(4)
    mean = np.exp(1.2 - book.age / 80 + 0.2 * (book.region == "North") + 0.05 * np.log(book.density))
    return book.assign(
        claim_count=chance.poisson(mean * book.exposure * chance.gamma(5, 0.2, len(book))),
        claim_amount=chance.gamma(4, mean * 100),
        claimed=chance.binomial(1, mean / (2 + mean)),
    )


def training_rows():
    """The synthetic motor book's columns, with `claim_count`, `claim_amount` (positive) and `claimed` to fit."""
    return _book().iloc[:1_500].copy()


def held_out_rows():
    return _book().iloc[1_500:].copy()
