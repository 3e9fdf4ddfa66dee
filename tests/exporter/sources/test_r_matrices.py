"""glmnet keeps only the names of its matrix's columns, which may not be what the data has under those names."""

import numpy as np
import pandas as pd
import pytest

import exporter
import rating_engine
from tests.exporter.sources.library_parity import assert_same_prices
from tests.exporter.sources.rscript import run_r

pytestmark = pytest.mark.system

CHANCE = np.random.default_rng(0)
BOOK = pd.DataFrame(
    {
        "age": CHANCE.integers(18, 80, 1500),
        "value": CHANCE.lognormal(9.5, 0.6, 1500).round(),
        "group": CHANCE.choice(list("12345"), 1500),
        "alarm": CHANCE.random(1500) < 0.3,
        "years": CHANCE.uniform(0.2, 1, 1500),
    }
)
RATES = np.exp(((BOOK.age - 50) / 22) ** 2 + BOOK.group.astype(int) / 4 - 0.4 * BOOK.alarm + BOOK.value / 1e5 - 2)
BOOK["n"] = CHANCE.poisson(RATES * BOOK.years)
WORKSPACE = """
library(glmnet); set.seed(1); claims <- d$n
design <- function(formula, ...) model.matrix(formula, d, ...)[, -1]
plain <- design(~ age + value + group)
scaled <- cbind(scale(plain[, 1:2]), plain[, -(1:2)])
summed <- design(~ age + group, contrasts.arg = list(group = "contr.sum"))
last_as_base <- design(~ age + group, contrasts.arg = list(group = "contr.SAS"))
logical <- design(~ age * alarm + group)
squared <- design(~ age + I(age^2))
"""
FAMILIES = {
    "counts": "glmnet(x, claims, family = 'poisson')",
    "offset": "glmnet(x, d$n, family = 'poisson', offset = log(d$years))",
    "rates": "glmnet(x, d$n / d$years, family = quasipoisson(), weights = d$years)",
    "gaussian": "glmnet(x, d$n, weights = d$years)",
    "binomial": "cv.glmnet(x, d$n > 0, family = 'binomial', nfolds = 3)",
}
SOUND = [*(("last_as_base", family) for family in FAMILIES), ("logical", "counts"), ("squared", "counts")]
CHANGED = [*(("summed", family) for family in FAMILIES), ("scaled", "counts"), ("scaled", "gaussian")]
LAMBDA = 0.0007


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    lines = [
        f"""x <- {matrix}; fit <- {FAMILIES[family]}; saveRDS(fit, '{matrix} {family}.rds')
        means <- predict(fit, x, s = {LAMBDA}, newoffset = log(d$years), type = 'response')
        writeBin(as.double(means), '{matrix} {family}.bin'); write.csv(x, '{matrix}.csv', row.names = FALSE)"""
        for matrix, family in SOUND + CHANGED
    ]
    run_r(folder := tmp_path_factory.mktemp("r"), "\n".join([WORKSPACE, *lines]), BOOK)
    return folder


def read(folder, matrix, family, data):
    return exporter.read(folder / f"{matrix} {family}.rds", name="model", data=data, lambda_=LAMBDA, quiet=True)


@pytest.mark.parametrize(("matrix", "family"), SOUND)
def test_the_rows_of_the_fit_are_accepted_in_any_order(folder, matrix, family):
    plan = read(folder, matrix, family, BOOK[::-1])
    assert_same_prices(plan, BOOK, np.fromfile(folder / f"{matrix} {family}.bin"))


@pytest.mark.parametrize(("matrix", "family"), CHANGED)
def test_the_deviance_shows_a_matrix_that_its_names_do_not_describe(folder, matrix, family):
    with pytest.raises(exporter.ExportError, match=r"deviance.*pass the matrix itself"):
        read(folder, matrix, family, BOOK)


@pytest.mark.parametrize("matrix", ["scaled", "summed"])
def test_the_matrix_itself_will_do(folder, matrix):
    rows = pd.read_csv(folder / f"{matrix}.csv").assign(n=BOOK.n)
    assert_same_prices(read(folder, matrix, "counts", rows), rows, np.fromfile(folder / f"{matrix} counts.bin"))


def test_a_sample_shows_a_scaled_column_by_its_slope(folder):
    with pytest.raises(exporter.ExportError, match=r"column 'value'.*pass the matrix itself"):
        read(folder, "scaled", "counts", BOOK.head(200))


@pytest.mark.parametrize("matrix", ["squared", "last_as_base"])
def test_a_sample_of_a_sound_fit_is_accepted(folder, matrix):
    plan = read(folder, matrix, "counts", BOOK.head(200))
    assert_same_prices(plan, BOOK, np.fromfile(folder / f"{matrix} counts.bin"))


def test_a_logical_column_is_a_boolean_input(folder):
    engine = rating_engine.load(read(folder, "logical", "counts", BOOK))
    quote = engine.quote({"age": int(BOOK.age[0]), "group": BOOK.group[0], "alarm": bool(BOOK.alarm[0])})
    assert quote["model"] == pytest.approx(np.fromfile(folder / "logical counts.bin")[0], rel=1e-12)
