import warnings
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np  # noqa: F401 - the formulas name it
import pandas as pd  # noqa: F401 - the formulas name it
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from statsmodels.gam.api import BSplines, CyclicCubicSplines, GLMGam

import exporter
from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows

SOURCE = "statsmodels"
with_formulaic = pytest.mark.since("statsmodels", "0.15")


@contextmanager
def formula_engine(name):
    options = getattr(statsmodels.formula, "options", SimpleNamespace(formula_engine="patsy"))
    before, options.formula_engine = options.formula_engine, name
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        options.formula_engine = before


def poisson(terms, data):
    return smf.glm(f"claim_count ~ {terms}", data, family=sm.families.Poisson(), exposure=data.exposure).fit()


def frequency(terms, data=None, engine="patsy", **options):
    data = training_rows() if data is None else data
    with formula_engine(engine):
        fitted = poisson(terms, data)
        plan = exporter.export(fitted, data, name="frequency", exposure="exposure", quiet=True, **options)

    def predict(rows):
        with formula_engine(engine):
            return fitted.predict(rows, exposure=rows.exposure)

    return Fit(plan, predict, held_out_rows())


def fit_patsy():
    return frequency(
        "C(region, Sum) + fuel * bs(age, df=5) + cc(year, df=3, constraints='center')"
        " + te(cr(mileage, df=3), cr(np.log(density), df=3), constraints='center')"
        " + pd.cut(vehicle_age, [-1, 3, 10, np.inf])"
    )


@with_formulaic
def fit_formulaic():
    return frequency(
        "C(region, contr.helmert) + bs(age, df=5, extrapolation='extend') + poly(mileage, 3):fuel"
        " + cr(np.log(density), df=3, constraints='center') + I(vehicle_age > 10)",
        engine="formulaic",
    )


def fit_gam():
    data = training_rows()
    smoother = BSplines(data[["age", "mileage"]], df=[6, 5], degree=[3, 2], knot_kwds=[{"spacing": "equal"}, {}])
    fitted = GLMGam.from_formula(
        "claim_count ~ region",
        data,
        smoother=smoother,
        alpha=[1, 1],
        family=sm.families.Poisson(),
        exposure=data.exposure,
    ).fit()
    plan = exporter.export(fitted, data, exposure="exposure", quiet=True)
    return Fit(
        plan, lambda rows: fitted.predict(rows, rows[["age", "mileage"]], exposure=rows.exposure), held_out_rows()
    )


def fit_cyclic_gam():
    data = training_rows()
    smoother = CyclicCubicSplines(data[["mileage"]], df=[4], constraints="center")
    fitted = GLMGam.from_formula("claim_amount ~ fuel", data, smoother=smoother, alpha=[1]).fit()
    plan = exporter.export(fitted, data, quiet=True)
    return Fit(plan, lambda rows: fitted.predict(rows, rows[["mileage"]]), held_out_rows())


def fit_negative_binomial():
    data = training_rows()
    fitted = smf.negativebinomial("claim_count ~ region + center(age)", data, exposure=data.exposure).fit(disp=0)
    plan = exporter.export(fitted, data, exposure="exposure", quiet=True)
    return Fit(plan, lambda rows: fitted.predict(rows, exposure=rows.exposure), held_out_rows())


def fit_mixed():
    data = training_rows()
    fitted = smf.mixedlm("claim_amount ~ age + fuel", data, groups="region").fit()
    effects = {region: effect.iloc[0] for region, effect in fitted.random_effects.items()}
    plan = exporter.export(fitted, data, quiet=True)
    return Fit(plan, lambda rows: fitted.predict(rows) + rows.region.map(effects), held_out_rows())


def ranked(values):
    return values.rank()


def export_of(model):
    return lambda: exporter.export(model(training_rows()), training_rows())


REFUSED = {
    "A function of your own that is neither arithmetic nor of levels alone": (
        lambda: frequency("ranked(age)"),
        "term 'ranked(age)'",
    ),
    "A term that depends on the other rows, such as `I(x - x.mean())`": (
        lambda: frequency("I(age - age.mean())"),
        "term 'I(age - age.mean())'",
    ),
    "A column of a hand-built matrix that no one column of the data explains": (
        export_of(lambda data: sm.OLS(data.claim_amount, (data.age * data.mileage).to_numpy()).fit()),
        "column 1 of the matrix",
    ),
    "A bin with no training rows, between two that have some": (
        lambda: frequency("pd.cut(age, [0, 30, 30.5, 99])"),
        "its bin (30.0, 30.5]",
    ),
    "patsy's `bs` with a knot tied to the largest value": (
        lambda: frequency("bs(np.minimum(age, 40), df=6)"),
        "tied with the top one, 40",
    ),
    "The LogC, NegativeBinomial and CDF links": (
        export_of(
            lambda data: smf.glm(
                "claim_count ~ 1", data, family=sm.families.NegativeBinomial(sm.families.links.NegativeBinomial())
            ).fit()
        ),
        "NegativeBinomial link",
    ),
    "Multinomial, ordered, zero-inflated and hurdle models": (
        export_of(lambda data: smf.mnlogit("np.minimum(claim_count, 2) ~ age", data).fit(disp=0)),
        "MNLogit",
    ),
    "A random slope on a transformed column": (
        export_of(lambda data: smf.mixedlm("claim_amount ~ age", data, "~ I(age / 50)", groups="region").fit()),
        "term 'I(age / 50)'",
    ),
}
