"""Tests ten terms on freMTPL2's 678,013 policies. The target is no longer than the refits alone take in glum.

glum is timed in its best form: the matrices are built beforehand, with tables as tabmat's categorical matrices, each
refit starts from the whole model's coefficients, and BLAS has one thread. Ours is timed from the plan and the data
frame. glum is also timed on merged rows: with the merging and its matrices, and without.
"""

import os
import sys
from pathlib import Path
from typing import Any

import glum
import numpy as np
import pandas as pd
import tabmat
from threadpoolctl import threadpool_limits

import exporter
from benchmarks.timing import duration, race, verdict

TABLES = ["VehPower", "VehAge", "DrivAge", "VehBrand", "VehGas", "Region", "Area"]
LINES = ["BonusMalus", "LogDensity", "HasBonus"]


def policies() -> pd.DataFrame:
    folder = Path(os.environ.get("RATING_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    book = pd.read_parquet(folder / "policies" / "freMTPL2freq.parquet")
    book = book.assign(
        ClaimNb=book.ClaimNb.astype(int).clip(upper=4),
        Exposure=book.Exposure.clip(upper=1),
        VehPower=book.VehPower.astype(int).clip(upper=9),
        VehAge=pd.cut(book.VehAge, [-1, 0, 10, np.inf]),
        DrivAge=pd.cut(book.DrivAge, [17, 20, 25, 30, 40, 50, 70, np.inf]),
        BonusMalus=book.BonusMalus.clip(upper=150).astype(float),
        LogDensity=np.log(book.Density.astype(float)),
        HasBonus=(book.BonusMalus <= 50).astype(float),
    )
    return book.astype(dict.fromkeys(TABLES, str)).astype(dict.fromkeys(TABLES, "category"))


def main() -> int:
    book, terms = policies(), [*TABLES, *LINES]
    claims, offset = book.ClaimNb.to_numpy(float), np.log(book.Exposure.to_numpy())
    fitted = glum.GeneralizedLinearRegressor(family="poisson", drop_first=True).fit(book[terms], claims, offset=offset)
    plan = exporter.export(fitted, book.head(50_000), exposure="Exposure", quiet=True)
    owners = np.repeat(terms, [book[name].nunique() - 1 if name in TABLES else 1 for name in terms])

    def refits(rows: pd.DataFrame, y: Any, **given: Any) -> Any:
        matrices = {
            term: tabmat.from_pandas(rows[[name for name in terms if name != term]], drop_first=True, cat_threshold=0)
            for term in terms
        }

        def run() -> list[Any]:
            starts = {term: np.append(fitted.intercept_, fitted.coef_[owners != term]) for term in terms}
            solvers = {
                term: glum.GeneralizedLinearRegressor(family="poisson", start_params=starts[term]) for term in terms
            }
            with threadpool_limits(1, "blas"):
                return [solvers[term].fit(matrices[term], y, **given) for term in terms]

        return run, matrices

    def merged() -> Any:
        cells = book.groupby(terms, observed=True)[["ClaimNb", "Exposure"]].sum().reset_index()
        return refits(cells, (cells.ClaimNb / cells.Exposure).to_numpy(), sample_weight=cells.Exposure.to_numpy())[0]

    (on_policies, matrices), on_cells = refits(book, claims, offset=offset), merged()

    ours = exporter.term_tests(plan, book, actual="ClaimNb")
    deviances = dict(ours.select("term", "deviance").rows())
    for term, solver in zip(terms, on_cells(), strict=True):
        theirs = solver.family_instance.deviance(claims, solver.predict(matrices[term], offset=offset))
        assert abs(theirs - deviances[term]) < 0.01, (term, theirs, deviances[term])

    runners = {
        "term_tests": lambda: exporter.term_tests(plan, book, actual="ClaimNb"),
        "glum, on the policies": on_policies,
        "glum, merging equal rows first": lambda: merged()(),
        "glum, given the merged matrices": on_cells,
    }
    rounds = [race(runners, rounds=1) for _ in range(3)]
    times = {name: min(each[name] for each in rounds) for name in runners}
    for name, seconds in times.items():
        ratio = seconds / times["term_tests"]
        print(f"{name:<35}{duration(seconds):>9}", *([f"{ratio:.2f}x", verdict(ratio >= 1)] * (name != "term_tests")))
    return int(times["term_tests"] > min(times.values()))


if __name__ == "__main__":
    sys.exit(main())
