"""Exports a 50-term model with 700,000 rows. The target is under 5 times one `predict` on those rows, or 5 s."""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import glum
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
import rating_engine

ROWS = 700_000
FITTED_ROWS = 5_000  # the size of the fit changes nothing that is timed
SPLINES, LINES, FACTORS = 15, 15, 20


def book() -> pd.DataFrame:
    chance = np.random.default_rng(0)
    columns: dict[str, Any] = {f"x{place}": chance.uniform(1, 100, ROWS) for place in range(SPLINES + LINES)}
    for place in range(FACTORS):
        levels = [f"level {level}" for level in range(3 + place % 6)]
        columns[f"f{place}"] = pd.Categorical.from_codes(chance.integers(len(levels), size=ROWS), levels)
    exposure = chance.uniform(0.1, 1, ROWS)
    return pd.DataFrame(columns).assign(exposure=exposure, claims=chance.poisson(0.3 * exposure))


def formula() -> str:
    terms = [f"bs(x{place}, df=5, lower_bound=1, upper_bound=100)" for place in range(SPLINES)]
    terms += [f"np.log(x{place})" if place % 2 else f"x{place}" for place in range(SPLINES, SPLINES + LINES)]
    return "claims ~ " + " + ".join([*terms, *(f"f{place}" for place in range(FACTORS))])


def fits(data: pd.DataFrame) -> Iterator[tuple[str, Any]]:
    rows = data.head(FITTED_ROWS)
    offset = np.log(rows.exposure)
    yield "statsmodels", smf.glm(formula(), rows, family=sm.families.Poisson(), offset=offset).fit()
    yield (
        "glum, formula",
        glum.GeneralizedLinearRegressor(family="poisson", alpha=0.01, formula=formula()).fit(rows, offset=offset),
    )
    table = rows.drop(columns=["exposure", "claims"])
    yield (
        "glum, data frame",
        glum.GeneralizedLinearRegressor(family="poisson", alpha=0.01).fit(table, rows.claims, offset=offset),
    )


def timed(work: Callable[..., Any], *args: Any, **keywords: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(*args, **keywords), time.perf_counter() - start


def main() -> int:
    data, missed = book(), 0
    # The kernel is compiled once per installation, which is no part of an export.
    rating_engine.load(exporter.export(smf.ols("claims ~ x0", data.head(50)).fit(), data.head(50), quiet=True)).warm()
    print(f"{'library':<18}{'predict':>9}{'export':>9}{'ratio':>7}{'allowed':>9}{'cases':>7}{'load':>8}")
    for library, fitted in fits(data):
        rows = data.drop(columns=["exposure", "claims"])
        _, predict = timed(fitted.predict, rows, offset=np.log(data.exposure))
        plan, export = timed(exporter.export, fitted, data, exposure="exposure", quiet=True)
        _, load = timed(rating_engine.load, plan.replace(version="fresh"))
        allowed = max(5 * predict, 5)
        missed += export > allowed
        print(
            f"{library:<18}{predict:>8.2f}s{export:>8.2f}s{export / predict:>6.1f}x{allowed:>8.1f}s"
            f"{len(plan.cases):>7}{load:>7.2f}s  {'met' if export <= allowed else 'MISSED'}"
        )
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
