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
    "tree": "rpart::rpart(claim_amount ~ age + region + density + fuel, d, cp = 0.002, xval = 0)",
    "hinges": "earth::earth(claim_amount ~ age + region + density, d, degree = 2, glm = list(family = Gamma('log')))",
    "classes": "rpart::rpart(region ~ age, d)",
    "own function": "glm(claim_amount ~ atan(age), data = d)",
    "other rows": "glm(claim_amount ~ I(age - mean(age)), data = d)",
    "rounded breaks": "{breaks <- c(0, 1234.5, Inf); glm(claim_amount ~ cut(density, breaks), data = d)}",
    "empty band": "glm(claim_amount ~ cut(age, c(0, 30.2, 30.4, 99)), data = d)",
    "surface": "gam(claim_amount ~ s(age, mileage, vehicle_age, k = 15), data = d)",
    "wild thin plate": "gam(claim_amount ~ s(density, k = 40, fx = TRUE), gaussian, d)",
    "two predictors": "gam(list(claim_amount ~ age, ~age), gaulss(), d)",
}


@cache
def saved():
    folder = TemporaryDirectory()
    return folder, save_fits(Path(folder.name), CALLS, training_rows())


def exported(name, kind="response"):
    path = saved()[1][name]
    return Fit(exporter.read(path, name="model", quiet=True), r_predictor(path, kind), held_out_rows())


def fit_glm():
    return exported("glm")


def fit_gam():
    return exported("gam")


def fit_rpart():
    return exported("tree", "vector")


def fit_earth():
    return exported("hinges")


REFUSED = {
    "Trees of more than two classes": (lambda: exported("classes"), "5 classes"),
    "Unsaved breaks that their labels may have rounded": (lambda: exported("rounded breaks"), "'breaks'"),
    "Any other R function": (lambda: exported("own function"), "term 'atan(age)'"),
    "A term that depends on the other rows, such as `I(x - mean(x))`": (lambda: exported("other rows"), "mean(age)"),
    "A `cut` with an empty band between two others": (lambda: exported("empty band"), "band (30.2,30.4]"),
    "A thin plate in three variables or more, and mgcv's other bases": (
        lambda: exported("surface"),
        "'s(age,mileage,vehicle_age)'",
    ),
    "A thin plate that bends so much that R's own rounding passes 1e-9": (
        lambda: exported("wild thin plate"),
        "thin plate s(density)",
    ),
    "Families of several predictors, or with their own `predict`": (
        lambda: exported("two predictors"),
        "not one inverse link",
    ),
}
