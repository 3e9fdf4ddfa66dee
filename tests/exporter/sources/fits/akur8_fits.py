"""A made-up Akur8 file, against its rules worked out directly."""

import json

import numpy as np
from scipy.interpolate import BSpline

from tests.exporter.sources.conformance import Fit, held_out_rows
from tests.exporter.sources.imported import imported

SOURCE = "Akur8"
FUEL = {"Petrol": 1.0, "Diesel": 1.1, "Electric": 0.85}
MILEAGE = {"2": 0.8, "10": 1.0, "25": 1.4}
CROSS = {fuel: {level: 1 + factor * other / 20 for level, other in MILEAGE.items()} for fuel, factor in FUEL.items()}
MODEL = {
    "linkType": "LOG",
    "intercept": 0.09,
    "coefficients": {"fuel": FUEL, "mileage": MILEAGE, "age": {"18": 2.0, "70": 1.0}},
    "interactionsCoefficients": {"fuel": {"mileage": CROSS}},
}
AGE = BSpline([20] * 4 + [35] + [70] * 4, [0.7, 0.3, -0.1, 0, 0.2], 3)


def read(changes=None, **options):
    return imported("akur8.json", json.dumps(MODEL | (changes or {})), **options)


def predict(rows):
    nearest = [min(MILEAGE, key=lambda level: abs(float(level) - mileage)) for mileage in rows.mileage]
    tables = [FUEL[fuel] * MILEAGE[level] * CROSS[fuel][level] for fuel, level in zip(rows.fuel, nearest, strict=True)]
    inside = rows.age.clip(20, 70)
    return 0.09 * rows.exposure * tables * np.exp(AGE(inside) + AGE(inside, nu=1) * (rows.age - inside))


def fit_tables_and_spline():
    return Fit(read(numeric=["mileage"], splines={"age": AGE}, exposure="exposure"), predict, held_out_rows())


REFUSED = {
    "An unknown key that could hold an effect": (lambda: read({"continuous": {"age": [1]}}), "'continuous'"),
    "Unclamped knots above degree 1": (lambda: read(splines={"age": (range(9), AGE.c, 3)}), "term 'age'"),
    "Links other than `LOG` and `LOGIT`": (lambda: read({"linkType": "INVERSE"}), "'INVERSE'"),
}
