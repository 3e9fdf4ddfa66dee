"""R fits as actuaries write them, against R's answers in the workspace that fitted them."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import exporter
import rating_engine
from exporter import ExportError
from exporter.cli.convert import convert
from rating_engine.parity import assert_parity
from tests.exporter.sources.library_parity import assert_same_prices, prices, refusal, term
from tests.exporter.sources.rscript import run_r

pytestmark = pytest.mark.system


def book(count, seed):
    chance = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": chance.integers(18, 81, count),
            "years": chance.uniform(0.1, 1, count),
            "long": chance.uniform(2.5, 6.4, count),
            "lat": chance.uniform(49.5, 51.5, count),
            "value": chance.uniform(1_000, 60_000, count).round(),
            "region": chance.choice(["East", "North", "South", "West"], count),
            "fuel": chance.choice(["Diesel", "Petrol"], count),
            "zone": chance.integers(1, 9, count),
            "garaged": chance.random(count) < 0.4,
        }
    )
    young = np.maximum(40 - rows.age, 0) / 20 * np.where(rows.fuel == "Diesel", 1.5, 0.5)
    rate = np.exp(
        young + np.sin(2 * rows.long) * (rows.lat - 50.5) / 2 + 0.5 * (rows.region == "North") + rows.zone % 3 / 4
    )
    return rows.assign(
        n=chance.poisson(2 * rate * rows.years),
        cost=chance.gamma(20, rate * 5),
        log_years=np.log(rows.years),
        # Each make is driven at some ages only, so most nodes of a tree lack some makes.
        make=[f"M{number}" for number in rows.age // 12 + chance.integers(0, 2, count)],
        licensed=(rows.age - 17 + chance.normal(0, 3, count)).mask(chance.random(count) < 0.15),
        cover=rows.region.mask(chance.random(count) < 0.15),
    )


TRAIN, NEW = book(900, 1), book(300, 2)
NEW = NEW.assign(make=NEW.make.to_numpy()[::-1], value=NEW.value.clip(TRAIN.value.min(), TRAIN.value.max()))
NEW.loc[:19, ["long", "lat"]] += np.random.default_rng(3).normal(0, 2, (20, 2))
NEW.loc[20:29, ["long", "lat"]] = TRAIN.loc[20:29, ["long", "lat"]]
WORKSPACE = """
library(mgcv); library(rpart); set.seed(1)
new <- d[-(1:900), ]; d <- d[1:900, ]
edges <- c(17, 30, 55, Inf); fine <- c(0, 12345, 1e5); thirds <- quantile(d$value, 0:3 / 3); off <- log(d$years)
design <- function(rows) model.matrix(~ age * fuel + region + log(value) + factor(zone), rows)
numbers <- function(rows) as.matrix(rows[c("age", "long")])
once <- caret::trainControl("none")
banded <- function(breaks, x, y, ...) {
  fitted <- cut(x, breaks, ...)
  (tapply(d$n, fitted, sum) / table(fitted))[as.integer(cut(y, breaks, ...))]
}
"""
MEAN, BY_YEARS = "predict(fit, new, type = 'response')", "predict(fit, new, type = 'response') * new$years"
FITS = {
    "gam offset argument": ("gam(n ~ s(age), offset = log(years), family = poisson, data = d)", BY_YEARS),
    "bam offset column": (
        "bam(n ~ s(age) + cut(value, 3), offset = log_years, family = poisson, data = d)",
        """exp(predict(fit, rbind(new, d))[1:300]) * new$years""",
    ),
    "offset from a frame": (
        "glm(n ~ age, offset = log(d$years), family = poisson, data = d)",
        "exp(coef(fit)[1] + coef(fit)[2] * new$age) * new$years",
    ),
    "offset vector": (
        "glm(n ~ age, offset = off, family = poisson, data = d)",
        "exp(coef(fit)[1] + coef(fit)[2] * new$age) * new$years",
    ),
    "terms from a frame": (
        "glm(d$n ~ d$region + log(d[['age']]) + offset(log(d[, 'years'] / 12)), poisson)",
        "predict(glm(n ~ region + log(age) + offset(log(years / 12)), poisson, d), new, type = 'response')",
    ),
    "named breaks": ("glm(n ~ cut(age, edges) + offset(log(years)), poisson, d)", MEAN),
    "named breaks in a gam": (
        "gam(n ~ cut(age, edges) + s(age, k = 4), poisson, d)",
        "predict(gam(n ~ cut(age, c(17, 30, 55, Inf)) + s(age, k = 4), poisson, d), new, type = 'response')",
    ),
    "named quantiles": ("glm(n ~ cut(value, thirds, include.lowest = TRUE), poisson, d)", MEAN),
    "a count of bands": (
        "glm(n ~ cut(value, 4), poisson, d, subset = age > 30)",
        "head(predict(fit, rbind(new, d), type = 'response'), 300)",
    ),
    "quantiles": (
        "lm(n ~ cut(value, quantile(value), include.lowest = TRUE), d)",
        "banded(quantile(d$value), d$value, new$value, include.lowest = TRUE)",
        {"data": TRAIN},
    ),
    "rounded labels": ("glm(n ~ cut(value, fine), poisson, d)", MEAN, {"constants": {"fine": [0, 12345, 1e5]}}),
    "map": ("gam(n ~ region + s(age) + s(long, lat), offset = log(years), family = poisson, data = d)", BY_YEARS),
    "map by a factor": ("bam(n ~ fuel + s(long, lat, by = fuel, k = 12, bs = 'ts'), poisson, d)", MEAN),
    "negative binomial": (
        "MASS::glm.nb(round(cost) ~ factor(zone) + ns(age, 3) + poly(lat, 2) + offset(log(years)), d)",
        MEAN,
    ),
    "slimmed": (
        """replace(MASS::glm.nb(round(cost) ~ region + age + offset(log(years)), d, model = FALSE),
        c('y', 'residuals', 'fitted.values'), NULL)""",
        MEAN,
    ),
    "mixed": (
        """lme4::glmer(n ~ cut(age, c(0, 30, 99)) + (1 | zone / fuel) + (0 + log_years | region),
        d, poisson, offset = log(years), nAGQ = 0)""",
        BY_YEARS,
    ),
    "caret": (
        """caret::train(n ~ region * age, data = d, method = 'glm', family = poisson, offset = log(d$years),
        trControl = once)""",
        "predict(fit, new) * new$years",
    ),
    "caret glmnet": (
        """caret::train(cost ~ region + age, data = d, method = 'glmnet', preProcess = c('center', 'scale'),
        tuneGrid = data.frame(alpha = 1, lambda = 2), trControl = once)""",
        "predict(fit, new)",
    ),
    "caret tree": (
        """caret::train(factor(n > 2) ~ region + age, data = d, method = 'rpart', trControl = once,
        tuneGrid = data.frame(cp = 0.002))""",
        "predict(fit, new, type = 'prob')[, 2]",
    ),
    "bare wrapper": (
        "structure(list(finalModel = glm(n ~ age, poisson, d)), class = 'train')",
        "predict(fit$finalModel, new, type = 'response')",
    ),
    "lasso": (
        "glmnet::glmnet(design(d), d$n, family = 'poisson', offset = log(d$years))",
        "predict(fit, design(new), s = 0.004, newoffset = log(new$years), type = 'response')",
        {"data": TRAIN, "lambda_": 0.004},
    ),
    "validated lasso": (
        "glmnet::cv.glmnet(numbers(d), d$n > 2, family = 'binomial', nfolds = 3)",
        "predict(fit, numbers(new), type = 'response')",
    ),
    "tree of rates": (
        """rpart(cbind(years, n) ~ age + make + region + garaged + log(value), d, method = 'poisson',
        cp = 0.001, xval = 0)""",
        "predict(fit, new) * new$years",
        {"exposure": "years"},
    ),
    "tree with an offset": (
        "rpart(n ~ age + factor(zone) + offset(log(years)), d, method = 'poisson', xval = 0)",
        "predict(fit, new) * new$years",
    ),
    "tree with surrogates": (
        "rpart(cost ~ licensed + cover + make + long + fuel, d, cp = 0.001, xval = 0)",
        "predict(fit, new)",
    ),
    "tree that stops": (
        "rpart(factor(n > 2) ~ licensed + cover + make + ordered(zone), d, cp = 0.002, usesurrogate = 0, xval = 0)",
        "predict(fit, new)[, 2]",
    ),
    "hinges": (
        "earth::earth(cost ~ age + fuel + region + long + lat + ordered(zone) + garaged, d, degree = 3)",
        "predict(fit, new)",
    ),
    "hinges in a glm": (
        """earth::earth(n ~ age + fuel + log(value) + long + offset(log(years)), d, degree = 2,
        glm = list(family = poisson))""",
        "exp(model.matrix(fit, new) %*% fit$glm.coefficients) * new$years",
    ),
}
# A call that is refused, the message's advice, and the change to the call that follows it.
ADVISED = [
    (
        "glm(n ~ age, poisson, d, offset = log(d$years + 1)[1:900])",
        r"refit with offset\(log\(column\)\)",
        (", poisson, d, offset = log(d$years + 1)[1:900]", " + offset(log(years + 1)), poisson, d"),
    ),
    ("lm(d$n[1:300] ~ d$age[1:300] + new$age)", "put both in one", ("d$n[1:300] ~ d$age[1:300]", "new$n ~ new$lat")),
    (
        "gam(cost ~ s(long, lat, age, k = 12), data = d)",
        r"Write te\(\)",
        ("s(long, lat, age, k = 12", "te(long, lat, age, k = 3"),
    ),
    ("gam(cost ~ s(long, lat, by = age, k = 4), data = d)", r"Write te\(\)", ("s(long", "te(long")),
    ("rpart(region ~ age + long, d, cp = 0.002)", "fit one for each", ("region", "factor(region == 'East')")),
    (
        "rpart(cost ~ cut(age, c(0, 30, 99)), d)",
        "as a column",
        ("cut(age, c(0, 30, 99)), d", "band, transform(d, band = cut(age, c(0, 30, 99)))"),
    ),
    (
        "rpart(I(n * (age > 30)) ~ age, d, method = 'poisson', parms = list(shrink = 0))",
        "shrink=1",
        ("shrink = 0", "shrink = 1"),
    ),
    ("glm(n ~ I(zone %in% c('1', '2')), poisson, d)", "without quotes", ("'1', '2'", "1, 2")),
    ("glm(n ~ I(region %in% c(1, 2)), poisson, d)", "in quotes", ("1, 2", "'East', 'West'")),
    ("earth::earth(cost ~ age * fuel, d)", "List each variable once", ("*", "+")),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    lines = [
        f"fit <- {code}\nsaveRDS(fit, '{name}.rds')\nwriteBin(as.double({right}), '{name}.bin')"
        for name, (code, right, *_) in FITS.items()
    ]
    for number, (code, _, change) in enumerate(ADVISED):
        lines += [
            f"saveRDS({code}, 'refused {number}.rds')",
            f"saveRDS({code.replace(*change)}, 'mended {number}.rds')",
        ]
    run_r(folder, "\n".join([WORKSPACE, *lines]), pd.concat([TRAIN, NEW]))
    return folder


@pytest.fixture(scope="module")
def plans(folder):
    class Plans(dict):
        def __missing__(self, name):
            return self.setdefault(name, read(folder, name, **dict(*FITS[name][2:])))

    return Plans()


def read(folder, name, **options):
    return exporter.read(folder / f"{name}.rds", name="model", quiet=True, **options)


def right(folder, name):
    return np.fromfile(folder / f"{name}.bin")


@pytest.mark.parametrize("name", FITS)
def test_new_policies_get_the_price_that_the_fit_means(folder, plans, name):
    assert_same_prices(plans[name], NEW, right(folder, name), rtol=1e-10 if "map" in name else 5e-12)


@pytest.mark.parametrize("number", range(len(ADVISED)))
def test_a_refusal_advises_a_change_that_works(folder, number):
    with pytest.raises(ExportError, match=ADVISED[number][1]):
        read(folder, f"refused {number}")
    assert np.isfinite(prices(read(folder, f"mended {number}"), NEW.assign(band="(0,30]"))).all()


def test_breaks_are_the_ones_that_were_fitted(plans):
    assert term(plans["named breaks"], "age").axes[0].bins.edges[:3] == (17, 30, 55)
    assert term(plans["quantiles"], "value").axes[0].bins.edges == tuple(TRAIN.value.quantile([0, 0.25, 0.5, 0.75, 1]))


def test_breaks_that_their_labels_may_have_rounded_are_asked_for(folder, tmp_path):
    with pytest.raises(ExportError, match=r"'fine'.*--constant"):
        read(folder, "rounded labels")
    TRAIN.to_csv(tmp_path / "rows.csv", na_rep="NA")
    options = ["--constant", "fine=0,12345,1e5", "--data", tmp_path / "rows.csv", "-o", tmp_path / "plan.json"]
    done = CliRunner().invoke(convert, list(map(str, [folder / "rounded labels.rds", *options])))
    assert done.exit_code == 0, done.output
    assert_same_prices(exporter.read(tmp_path / "plan.json"), NEW, right(folder, "rounded labels"))


def test_breaks_from_rows_that_are_gone_need_those_rows(folder):
    with pytest.raises(ExportError, match="data="):
        read(folder, "quantiles")
    with pytest.raises(ExportError, match="Pass all of them, in order"):
        read(folder, "quantiles", data=TRAIN.head(500))


def test_a_path_of_lambdas_needs_one_to_be_chosen(folder, plans):
    with pytest.raises(ExportError, match="say which lambda"):
        read(folder, "lasso")
    assert "lambda.1se" in plans["validated lasso"].models[0].source.details["lambda"]


def test_a_matrix_of_dummies_is_priced_from_the_raw_columns(plans):
    assert refusal(plans["lasso"], NEW.iloc[0], region="Offshore") == ("unseen_level", "region")


def test_a_new_group_takes_the_population_value_with_a_note(plans):
    policy = {"age": 20, "zone": 99, "fuel": "Petrol", "region": "Offshore", "years": 1, "log_years": 0.3}
    quote = rating_engine.load(plans["mixed"]).quote(policy)
    assert quote["model"] == pytest.approx(np.exp(plans["mixed"].models[0].intercept), rel=1e-14)
    assert {"zone", "region"} <= {note.field for note in quote.notes}


def test_a_tree_takes_a_missing_value_only_where_it_was_fitted_with_some(plans):
    plan, row = plans["tree with surrogates"], NEW.dropna().iloc[0]
    assert refusal(plan, row, long=None) == ("missing", "long")
    assert refusal(plan, row, make="Trabant") == ("unseen_level", "make")
    policy = {each.name: row[each.name] for each in plan.inputs} | {"licensed": None}
    assert [note.field for note in rating_engine.load(plan).quote(policy).notes] == ["licensed"]


def test_no_range_is_claimed_for_rows_that_the_file_lacks(folder, plans):
    assert {each.fitted_min for each in plans["hinges"].inputs} == {None}
    with pytest.raises(ExportError, match="data="):
        read(folder, "slimmed", extrapolate="constant")


def test_a_surface_agrees_with_the_reference_evaluator(plans):
    assert_parity(plans["map by a factor"])


def test_a_surface_has_no_tails_to_change_but_other_terms_do(folder):
    with pytest.raises(ExportError, match="name the other terms"):
        read(folder, "map", extrapolate="constant")
    plan = read(folder, "map", extrapolate={"age": "constant"})
    np.testing.assert_allclose(prices(plan, NEW.assign(age=99)), prices(plan, NEW.assign(age=80)), rtol=1e-14)


def test_a_break_beside_a_whole_number_that_no_row_has_is_asked_for(tmp_path):
    code = "near <- c(17, 29.99, 99); saveRDS(glm(n ~ cut(age, near), poisson, d), 'near.rds')"
    run_r(tmp_path, code, TRAIN[TRAIN.age != 30])
    with pytest.raises(ExportError, match=r"'near'.*--constant"):
        read(tmp_path, "near")
    assert term(read(tmp_path, "near", constants={"near": [17, 29.99, 99]}), "age").axes[0].bins.edges[1] == 29.99
