"""Real policies, against R's drop1, hatvalues, cooks.distance and rstandard, and against statsmodels."""

import numpy as np
import pandas as pd
import pytest

import exporter
from tests.exporter.review.diagnostics.fits import deviance_test, export, figures, glm
from tests.exporter.sources.rscript import run_r

pytestmark = pytest.mark.shared_data

CLOSE = "control = glm.control(1e-13, 100)"
RATING = "ns(ageph, 4) + poly(bm, 2) + coverage + fuel + log(power)"
COUNTS = f"nclaims ~ {RATING} + offset(log(expo))"
# R's call, and our settings.
FITS = {
    "poisson": (f"glm({COUNTS}, poisson, d, {CLOSE})", {"actual": "nclaims"}),
    "quasipoisson": (f"glm({COUNTS}, quasipoisson, d, {CLOSE})", {"actual": "nclaims"}),
    "interaction": (f"glm({COUNTS} + coverage:fuel + sex * agec, poisson, d, {CLOSE})", {"actual": "nclaims"}),
    # R finds aliased columns only at its usual tolerance, so a second fit gives the last digits.
    "aliased": (
        f"glm({COUNTS} + zone + district, poisson, d, mustart = fitted(glm({COUNTS} + district, poisson, d)))",
        {"actual": "nclaims"},
    ),
    "gamma": (
        f"glm(amount / nclaims ~ {RATING}, Gamma('log'), d[d$nclaims > 0, ], weights = nclaims, {CLOSE})",
        {"actual": "amount", "exposure": "nclaims"},
    ),
    "weighted": (
        f"glm({COUNTS}, poisson, d, weights = trials, {CLOSE})",
        {"actual": "nclaims", "weights": "trials"},
    ),
    "binomial": (
        f"glm(claimed ~ {RATING} + offset(log(expo)), binomial('cloglog'), d, {CLOSE})",
        {"actual": "claimed"},
    ),
    "trials": (
        f"glm(cbind(nclaims, trials - nclaims) ~ {RATING}, binomial('probit'), d, {CLOSE})",
        {"actual": "nclaims", "exposure": "trials"},
    ),
    "negative_binomial": (f"MASS::glm.nb({COUNTS}, d, control = glm.control(1e-11, 100))", {"actual": "nclaims"}),
    "gaussian": (f"glm(agec ~ {RATING}, gaussian, d)", {"actual": "agec"}),
}
REPORT = """
saveRDS(fit, paste0(name, '.rds'))
tests <- drop1(fit, test = 'Chisq')
if (is.null(tests$AIC)) tests$AIC <- NA
write.csv(data.frame(term = rownames(tests), df = tests$Df, change = tests$Deviance - fit$deviance, aic = tests$AIC,
  aic_change = tests$AIC - tests$AIC[1], p = tests[['Pr(>Chi)']], scale = summary(fit)$dispersion)[-1, ],
  paste0(name, '_tests.csv'))
write.csv(data.frame(leverage = hatvalues(fit), cooks_distance = cooks.distance(fit),
  deviance_residual = residuals(fit), standardized_deviance_residual = rstandard(fit),
  standardized_pearson_residual = rstandard(fit, type = 'pearson')), paste0(name, '_rows.csv'), row.names = FALSE)
"""
NAMES = {"ns(ageph, 4)": "ageph", "poly(bm, 2)": "bm", "log(power)": "power"}


@pytest.fixture(scope="module")
def policies(shared_data):
    book = pd.read_parquet(shared_data / "policies" / "beMTPL97.parquet").sample(6000, random_state=0)
    book = book.reset_index(drop=True).astype(dict.fromkeys(("coverage", "fuel", "sex"), str))
    codes = book.postcode.astype(int)
    book = book.assign(zone="z" + (codes // 4000).astype(str), district="d" + (codes // 1000).astype(str))
    numbers = ["nclaims", "amount", "expo", "ageph", "bm", "power", "agec"]
    book = book[[*numbers, "coverage", "fuel", "sex", "zone", "district"]].astype(dict.fromkeys(numbers, float))
    return book.assign(claimed=(book.nclaims > 0) * 1.0, trials=np.maximum(np.ceil(book.expo * 12), book.nclaims))


@pytest.fixture(scope="module")
def from_r(policies, tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    run_r(folder, "\n".join(f"name <- '{name}'\nfit <- {call}{REPORT}" for name, (call, _) in FITS.items()), policies)
    return folder


@pytest.mark.system
@pytest.mark.parametrize("name", FITS)
def test_the_figures_are_those_of_r(name, policies, from_r):
    plan, settings = exporter.read(from_r / f"{name}.rds"), FITS[name][1]
    ours = exporter.term_tests(plan, policies, **settings).to_pandas().set_index("term")
    theirs = pd.read_csv(from_r / f"{name}_tests.csv").set_index("term").rename(NAMES)
    ours = ours.loc[theirs.index]
    assert ours.df.to_list() == theirs.df.to_list()
    assert ours.deviance_change.to_numpy() == pytest.approx(theirs.change.to_numpy(), rel=1e-6, abs=1e-6)
    assert ours.dispersion.to_numpy() == pytest.approx(theirs.scale.to_numpy(), rel=1e-6)
    if name != "quasipoisson":
        assert ours.aic_change.to_numpy() == pytest.approx(theirs.aic_change.to_numpy(), abs=1e-5)
    if (ours.test == "chi-square").all():
        assert ours.p_value.to_numpy() == pytest.approx(theirs.p.to_numpy(), rel=1e-4, nan_ok=True)
        assert ours.aic.to_numpy() == pytest.approx(theirs.aic.to_numpy(), rel=1e-9)
    rows = pd.read_csv(from_r / f"{name}_rows.csv")
    found = exporter.influence(plan, policies, **settings).to_pandas().dropna()[rows.columns]
    assert found.to_numpy() == pytest.approx(rows.to_numpy(), rel=1e-5, abs=1e-6)


def test_the_figures_are_those_of_statsmodels(shared_data):
    book = pd.read_parquet(shared_data / "policies" / "freMTPL2freq.parquet").sample(10_000, random_state=0)
    book = book.rename(columns={"Exposure": "exposure"}).astype({"ClaimNb": int, "DrivAge": int, "Density": float})
    terms = {"DrivAge": "bs(DrivAge, df=5)", "Density": "np.log(Density)", "VehBrand": "VehBrand", "VehGas": "VehGas"}
    full = glm(f"ClaimNb ~ {' + '.join(terms.values())}", book)
    plan = export(full, book)
    tests = exporter.term_tests(plan, book, actual="ClaimNb")
    for term, text in terms.items():
        less = glm(f"ClaimNb ~ {' + '.join(other for other in terms.values() if other != text)}", book)
        assert figures(tests, term) == deviance_test(full, less)
    ours, theirs = exporter.influence(plan, book, actual="ClaimNb"), full.get_influence()
    assert ours["leverage"].to_numpy() == pytest.approx(theirs.hat_matrix_diag, rel=1e-6)
    assert ours["cooks_distance"].to_numpy() == pytest.approx(np.asarray(theirs.cooks_distance[0]), rel=1e-6)
