from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import exporter
from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows
from tests.exporter.sources.rscript import r_predictor, save_fits

SOURCE = "R"
MARKS = [pytest.mark.system]
CALLS = {
    "glm": """glm(claim_count ~ region * ns(age, 3) + cut(vehicle_age, c(-Inf, 2, 10, Inf)) + poly(mileage, 2)
        + offset(log(exposure)), poisson, d)""",
    "gam": "gam(claim_amount ~ s(vehicle_age, bs = 'cc', k = 5) + te(age, mileage, k = 3), Gamma('log'), d)",
    "own function": "glm(claim_amount ~ atan(age), data = d)",
    "other rows": "glm(claim_amount ~ cut(age, 4), data = d)",
    "empty band": "glm(claim_amount ~ cut(age, c(0, 30.2, 30.4, 99)), data = d)",
    "surface": "gam(claim_amount ~ s(age, mileage, k = 10), data = d)",
    "wild thin plate": "gam(claim_amount ~ s(density, k = 40, fx = TRUE), gaussian, d)",
    "two predictors": "gam(list(claim_amount ~ age, ~age), gaulss(), d)",
}


@cache
def saved():
    folder = TemporaryDirectory()
    return folder, save_fits(Path(folder.name), CALLS, training_rows())


def exported(name):
    path = saved()[1][name]
    return Fit(exporter.read(path, name="model", quiet=True), r_predictor(path), held_out_rows())


def fit_glm():
    return exported("glm")


def fit_gam():
    return exported("gam")


REFUSED = {
    "Any other R function": (lambda: exported("own function"), "term 'atan(age)'"),
    "A term that depends on the other rows, such as `cut(x, 4)`": (lambda: exported("other rows"), "'cut(age, 4)'"),
    "A `cut` with an empty band between two others": (lambda: exported("empty band"), "band (30.2,30.4]"),
    "A thin plate in several variables, and mgcv's other bases": (lambda: exported("surface"), "'s(age,mileage)'"),
    "A thin plate that bends so much that R's own rounding passes the tolerance": (
        lambda: exported("wild thin plate"),
        "thin plate s(density)",
    ),
    "Families of several predictors, or with their own `predict`": (
        lambda: exported("two predictors"),
        "not one inverse link",
    ),
}
