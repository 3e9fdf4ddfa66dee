"""Reads a statsmodels results object."""

from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from exporter.recovery.fitted import Evidence, Fitted
from exporter.recovery.inputs import Inputs, as_frame
from exporter.sources.formulas.factors import column_block
from exporter.sources.formulas.products import Product, gather, reading_term
from exporter.sources.statsmodels import kinds
from exporter.sources.statsmodels.mixed import with_random_effects
from exporter.sources.statsmodels.smoothers import read_smoothers

_DIVERGED = 100  # times the average response


def read(results: Any, data: pd.DataFrame) -> Fitted:
    if not hasattr(results, "model") or not hasattr(results, "params"):
        raise ExportError(f"this {type(results).__name__} is not fitted; export what its fit() returns")
    model = results.model
    kind = type(model).__name__
    link, power = kinds.link_of(model)
    _refuse_diverged(results)
    training = _training_rows(model)
    inputs = Inputs(data, training)
    rows = None if training is None else _widened(training, data)

    design = getattr(model, "model_spec_linear", None) or getattr(model.data, "model_spec", None)
    names = _linear_names(results)
    products = _read_columns(names, inputs) if design is None else _read_design(design, inputs)
    if kind == "GLMGam":
        products += read_smoothers(model.smoother, model.k_exog_linear, inputs, rows)
    # Dispersions and variance components follow the coefficients.
    count = sum(len(product.columns) for product in products)
    found = gather(products, inputs, np.asarray(results.params, dtype=float)[:count], _covariance(results))

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        frame = frame.reset_index(drop=True)
        exog = frame.assign(const=1.0)[names].astype(float) if design is None else frame
        if kind.endswith("BayesMixedGLM"):
            return results.predict(_design_matrix(design, exog), linear=True)
        arguments = {} if kind in kinds.LINEAR else {"offset": offsets}
        if kind in kinds.COUNTS:
            arguments["exposure"] = 1.0  # some would otherwise use the training rows'
        if kind == "GLMGam":
            arguments["exog_smooth"] = frame[model.smoother.variable_names].astype(float)
        return results.predict(exog if names else None, **arguments)

    fitted = Fitted(
        inputs=inputs,
        link=link,
        power=power,
        intercept=found.intercept,
        terms=found.terms,
        predict=predict,
        source=kinds.source_of(results, found.intercept_error),
        outside_offset="forgotten" if rows is None else (rows, _remembered_offset(model)),
        aliases=found.aliases,
        evidence=_evidence(results, rows, found.mappings, count),
    )
    return with_random_effects(fitted, results, rows) if "Mixed" in kind else fitted


def _refuse_diverged(results: Any) -> None:
    """A fit that merely stopped early, as one with a claim-free level does, is still near its data."""
    outcome = getattr(results, "mle_retvals", None)
    converged = outcome.get("converged", True) if isinstance(outcome, dict) else getattr(results, "converged", True)
    if converged or results.model.endog is None or "Mixed" in type(results.model).__name__:
        return
    with np.errstate(all="ignore"):
        fitted, actual = np.abs(results.predict()).mean(), np.abs(results.model.endog).mean()
    if not actual / _DIVERGED <= fitted <= actual * _DIVERGED:
        raise ExportError(
            f"the fit did not converge: its predictions average {fitted:.3g}, and the response {actual:.3g}. Refit it "
            "with rescaled columns, start_params or another method"
        )


def _evidence(results: Any, rows: pd.DataFrame | None, mappings: list[Any], count: int) -> Evidence:
    model = results.model
    kind = type(results).__name__
    shrunk = kind.startswith(("Regularized", "L1", "BayesMixed"))
    penalised = shrunk | (np.arange(count) >= getattr(model, "k_exog_linear", count))
    if rows is None:
        return Evidence(mappings, penalised, row_count=int(results.nobs))
    weights = np.ones(len(rows))
    for name in ("freq_weights", "var_weights", "n_trials", "weights"):
        # A fitted GLM's `weights` are those of its last iteration.
        if np.shape(own := getattr(model, name, 1)) == weights.shape and (name != "weights" or "GLM" not in kind):
            weights = weights * np.asarray(own)
    return Evidence(mappings, penalised, rows[weights > 0], np.asarray(model.endog, dtype=float)[weights > 0])


def _training_rows(model: Any) -> pd.DataFrame | None:
    """The rows that were fitted on, unless `remove_data` has dropped them along with the offset."""
    if model.endog is None:
        return None
    if getattr(model.data, "frame", None) is None:
        exog = model.data.orig_exog
        return exog if isinstance(exog, pd.DataFrame) and len(exog) == len(model.endog) else _by_label(model)
    frame = as_frame(model.data.frame)
    if len(frame) == len(model.endog):
        return frame
    dropped = getattr(getattr(model, "data_linear", model.data), "missing_row_idx", [])
    return frame.iloc[np.delete(np.arange(len(frame)), dropped)]


def _linear_names(results: Any) -> list[str]:
    """The design's columns, without smoothers' and without the names of parameters that are no coefficients."""
    model = results.model
    names = list(getattr(model, "fep_names", None) or model.data.xnames)
    return names[: getattr(model, "k_exog_linear", len(names) - getattr(model, "k_extra", 0))]


def _by_label(model: Any) -> pd.DataFrame:
    labels = model.data.row_labels
    return pd.DataFrame(index=range(len(model.endog)) if labels is None else labels)


def _widened(training: pd.DataFrame, data: pd.DataFrame) -> pd.DataFrame:
    """With the data's other columns too: the exposure need not be in the frame that the library was given."""
    others = data[[column for column in data.columns if column not in training.columns]]
    if not others.index.equals(training.index):
        others = others[~others.index.duplicated(keep=False)].reindex(training.index)
    return pd.concat([training, others], axis="columns")


def _remembered_offset(model: Any) -> Any:
    """`exposure` already holds the logarithm."""
    parts = [np.asarray(part) for name in ("offset", "exposure") if (part := getattr(model, name, None)) is not None]
    return np.broadcast_to(sum(parts), len(model.endog)) if parts else None


def _read_design(design: Any, inputs: Inputs) -> list[Product]:
    if hasattr(design, "factor_infos"):
        from exporter.sources.formulas.patsy_design import read_design

        return read_design(design, inputs)
    from exporter.sources.formulas.formulaic_design import read_spec

    # With formulaic, these are the only names of the caller's that statsmodels' `predict` can see.
    return read_spec(design, inputs, {"np": np, "pd": pd})


def _read_columns(names: list[str], inputs: Inputs) -> list[Product]:
    """A fit without a formula, on a frame of numbers."""
    products = []
    for place, name in enumerate(names):
        with reading_term(name):
            products.append(Product.starting_at(place, name, [] if name == "const" else [column_block(inputs, name)]))
    return products


def _design_matrix(design: Any, frame: pd.DataFrame) -> Any:
    from statsmodels.formula._manager import FormulaManager

    return np.asarray(frame if design is None else FormulaManager().get_matrices(design, frame, prediction=True))


def _covariance(results: Any) -> Any:
    """Regularized fits have none. A variational fit has only the diagonal."""
    try:
        covariance = np.asarray(results.cov_params(), dtype=float)
    except (AttributeError, ValueError):
        return None
    return np.diag(covariance) if covariance.ndim == 1 else covariance
