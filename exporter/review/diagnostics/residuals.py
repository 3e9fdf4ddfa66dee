"""Each row's residuals, and how far it pulls the fit."""

import numpy as np
import polars as pl

from exporter.analysis.bases import Floats
from exporter.analysis.designs import distinct, independent, inverse, matrix_of, quadratic_forms
from exporter.analysis.refitting import Fit

ALONE = 1 - 1e-9  # the leverage of a row that has a parameter to itself


def row_influence(fit: Fit) -> pl.DataFrame:
    sample, hat = fit.design.sample, leverage(fit)
    squares = sample.weights * sample.family.unit_deviance(sample.response, fit.mean)
    deviance = np.sign(sample.response - fit.mean) * np.sqrt(squares)
    spare = np.where(hat < ALONE, 1 - hat, np.nan)
    spread = np.sqrt(fit.dispersion * spare)
    columns = {
        "expected": fit.mean * sample.volume,
        "leverage": hat,
        "cooks_distance": np.square(fit.pearson / spread) * hat / (fit.rank * spare),
        "deviance_residual": deviance,
        "pearson_residual": fit.pearson,
        "standardized_deviance_residual": deviance / spread,
        "standardized_pearson_residual": fit.pearson / spread,
    }
    table = np.full((len(columns), len(sample.book)), np.nan)
    table[:, sample.rows] = list(columns.values())
    return pl.DataFrame(dict(zip(columns, table, strict=True))).fill_nan(None)


def leverage(fit: Fit) -> Floats:
    middle = np.zeros_like(fit.information)
    middle[np.ix_(fit.chosen, fit.chosen)] = fit.covariance
    hat = fit.working_weights * quadratic_forms(fit.design.blocks, middle)
    if fit.bounds.any():
        hat[fit.bounds != 0] = _leverage_without_claims(fit)
    return np.asarray(hat.clip(0, 1))


def _leverage_without_claims(fit: Fit) -> Floats:
    """In the limit as their weights vanish, such rows share the parameters that only they can estimate."""
    design, rows = fit.design, fit.bounds != 0
    blocks, every = [block.take(rows) for block in design.blocks], np.ones(len(fit.chosen), bool)
    weights = design.working_weights(design.sample.weights[rows], fit.predictor()[rows]).clip(1e-300)
    pairs = zip(blocks, fit.limits, strict=True)
    level = distinct([(block.codes + 1) * (block.basis @ limits != 0)[block.codes] for block, limits in pairs])[0]
    weights = weights / np.bincount(level, weights)[level]

    over_all = design.products(np.ones(len(design.cells.response), bool))[0]
    own = independent(over_all, (~fit.chosen).astype(np.intp)) & ~fit.chosen
    directions = np.eye(len(every))[:, own]  # each moves no row of the other levels
    directions[fit.chosen] = -fit.covariance @ fit.information[np.ix_(fit.chosen, own)]
    gram = directions.T @ matrix_of(blocks, every).sandwich(weights) @ directions
    return np.asarray(weights * quadratic_forms(blocks, directions @ inverse(gram) @ directions.T))
