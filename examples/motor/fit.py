"""Fits the manual's two models on the synthetic book, and exports them: `python -m examples.motor.fit [FOLDER]`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
from examples.synthetic import motor_book

FREQUENCY = (
    "claim_count ~ bs(age, knots=(25, 40, 65), lower_bound=18, upper_bound=85)"
    " + np.log(mileage) + np.log(density) + region + vehicle_group"
)
SEVERITY = "average_claim ~ vehicle_group + vehicle_age + fuel"


def fit(book: pd.DataFrame) -> dict[str, tuple[Any, pd.DataFrame]]:
    """Each fitted model with its data."""
    claims = book[book["claim_count"] > 0].assign(average_claim=lambda rows: rows["claim_amount"] / rows["claim_count"])
    frequency = smf.glm(FREQUENCY, book, family=sm.families.Poisson(), exposure=book["exposure"])
    gamma = sm.families.Gamma(sm.families.links.Log())
    severity = smf.glm(SEVERITY, claims, family=gamma, var_weights=np.asarray(claims["claim_count"]))
    return {"frequency": (frequency.fit(tol=1e-12), book), "severity": (severity.fit(tol=1e-12), claims)}


def training_book() -> pd.DataFrame:
    return motor_book(rows=60_000, seed=1)


def main(folder: Path) -> None:
    fitted = fit(training_book())
    folder.mkdir(parents=True, exist_ok=True)
    frequency = exporter.export(*fitted["frequency"], name="frequency", exposure="exposure", extrapolate="constant")
    frequency.save(folder / "frequency.json")
    exporter.export(*fitted["severity"], name="severity").save(folder / "severity.json")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "models")
