"""A made-up book, and statsmodels' fits to it, which give the expected figures."""

import warnings
from functools import cache

import numpy as np
import pandas as pd  # noqa: F401 (formulas call it)
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import exporter
from examples.synthetic import motor_book

FAMILIES, LINKS = sm.families, sm.families.links


@cache
def book(rows=2500, seed=0):
    """With five times the usual claims, so that a small book is enough."""
    made = motor_book(rows, seed)
    random = np.random.default_rng(seed)
    risk = (
        0.5 * np.exp(0.8 * np.exp(-(made.age - 18) / 8) + 0.3 * (made.region == "North")) * random.gamma(4, 1 / 4, rows)
    )
    claims = random.poisson(risk * made.exposure)
    paid = random.gamma(2.0 * claims, 500 * np.exp(-0.03 * made.vehicle_age)).round(2)
    trials = random.integers(1, 6, rows)
    return made.drop(columns=["claim_count", "claim_amount"]).assign(
        claims=claims,
        paid=paid,
        frequency=claims / made.exposure,
        loss_cost=paid / made.exposure,
        average=paid / np.where(claims, claims, np.nan),
        claimed=(claims > 0).astype(int),
        trials=trials,
        wins=(wins := random.binomial(trials, 0.2 + made.age / 200)),
        share=wins / trials,
    )


def glm(formula, rows, family=None, tol=1e-11, **columns):
    """`columns` name the exposure or weights. A Poisson model has the exposure unless they say otherwise."""
    columns = columns if family or columns else {"exposure": "exposure"}
    arrays = {name: rows[column] for name, column in columns.items()}
    with warnings.catch_warnings(action="ignore"):
        return smf.glm(formula, rows, family=family or FAMILIES.Poisson(), **arrays).fit(tol=tol, maxiter=200)


def export(fitted, rows, **settings):
    exposure = "exposure" if getattr(fitted.model, "exposure", None) is not None else None
    return exporter.export(fitted, rows, **{"name": "m", "exposure": exposure, "quiet": True, **settings})


def deviance_test(larger, smaller, scale=None):
    """The degrees of freedom, change in deviance and p-value."""
    scale, df, change = scale or larger, larger.df_model - smaller.df_model, smaller.deviance - larger.deviance
    p = stats.chi2.sf(change, df) if scale.scale == 1 else stats.f.sf(change / df / scale.scale, df, scale.df_resid)
    return pytest.approx((df, change, p), rel=1e-5, abs=1e-7)


def figures(frame, term):
    return frame.filter(term=term).select("df", "deviance_change", "p_value").row(0)


def hat_values(fitted):
    """With Fisher's information, as R has it. statsmodels' default is the observed information."""
    return fitted.get_hat_matrix_diag(observed=False)
