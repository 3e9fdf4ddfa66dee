"""statsmodels: GLMs, GLMGam, the discrete and linear models, regularized fits and mixed models."""

import math
import re
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import statsmodels
from scipy import sparse
from statsmodels.genmod.families import links

from exporter.errors import ExportError, Inexact, reading_term
from exporter.recovery.fitted import Evidence, Fitted
from exporter.recovery.inputs import Inputs, as_frame, feature_columns
from exporter.recovery.terms import clamped
from exporter.sources.designs import Transformer, checked, read_matrix, training_of
from exporter.sources.designs.columns import Training
from exporter.sources.designs.specs import has_bins, read_any_spec, spec_of
from exporter.sources.formulas.factors import curve_block
from exporter.sources.formulas.products import Design, add_product, column_count, gather
from exporter.sources.formulas.scope import Curve, fitpack_spline
from exporter.sources.statsmodels.mixed import with_random_effects
from rating_engine.libraries import release
from rating_engine.plan.schema import Link, Source

# By exact class: a subclass, such as a zero-inflated Poisson, predicts something else.
WITH_FAMILY = ("GLM", "GLMGam", "GEE", "PoissonBayesMixedGLM", "BinomialBayesMixedGLM")
COUNTS = ("Poisson", "NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson")
LINEAR = ("OLS", "WLS", "GLS", "RLM", "QuantReg", "MixedLM")
_OWN_LINKS: dict[str, Link] = {
    **dict.fromkeys(COUNTS, "log"),
    **dict.fromkeys(LINEAR, "identity"),
    "Logit": "logit",
    "Probit": "probit",
}
# Also by exact class: Probit, Cauchy, CLogLog and LogLog are all subclasses of Logit.
_LINKS: dict[type, Link] = {
    links.Log: "log",
    links.Identity: "identity",
    links.Logit: "logit",
    links.Probit: "probit",
    links.CLogLog: "cloglog",
    links.LogLog: "loglog",
    links.Cauchy: "cauchit",
}
_POWER_LINKS = (links.Power, links.InversePower, links.InverseSquared, links.Sqrt)
_FAMILIES = {"Logit": "Binomial", "Probit": "Binomial"} | dict.fromkeys(("OLS", "WLS", "GLS", "MixedLM"), "Gaussian")
VARIANCE_POWERS = {"Gaussian": 0.0, "Poisson": 1.0, "Gamma": 2.0, "InverseGaussian": 3.0}

_DESIGN = "design_info" if release(statsmodels.__version__) < (0, 15) else "model_spec"  # the formula, once fitted
_DIVERGED = 100  # times the average response


def read(
    results: Any,
    data: pd.DataFrame,
    features: Sequence[Hashable] | None = None,
    design: Any = None,
    steps: Transformer | None = None,
) -> Fitted:
    """The options say what the columns are of a fit without a formula."""
    if not hasattr(results, "model") or not hasattr(results, "params"):
        raise ExportError(f"this {type(results).__name__} is not fitted; export what its fit() returns")
    model = results.model
    kind = type(model).__name__
    _refuse_other_release(model)
    link, power = _link(model)
    _refuse_diverged(results)
    spec = getattr(model, f"{_DESIGN}_linear", None) or getattr(model.data, _DESIGN, None)
    names = _linear_names(results)
    matrix = _training_matrix(model, data) if spec is None else None
    training = _training_rows(model) if matrix is None else matrix.rows
    inputs = Inputs(data, training)
    rows = None if training is None else _widened(training, data)

    if spec is None:
        linear = _read_matrix(model, names, inputs, matrix, features, design, steps)
    elif steps or features is not None or design is not None:
        raise ExportError("this model has its own formula; export it alone, with the frame that it was given as data")
    else:
        whole = getattr(model.data, "frame", None)
        linear = read_any_spec(spec, inputs, None if whole is None else as_frame(whole))
    # The library would find the edges of `pd.qcut` afresh for each batch, so it is handed the matrix.
    by_formula = spec is not None and (kind == "GLMGam" or not has_bins(spec))
    products = list(linear.products)
    if kind == "GLMGam":
        for smoother in model.smoother.smoothers:
            with reading_term(term := f"s({smoother.variable_name})"):
                _check_smoother(smoother, inputs, rows)
                add_product(
                    products, term, [curve_block(inputs.number(smoother.variable_name), _smoother_curve(smoother))]
                )
    # Dispersions and variance components follow the coefficients.
    count = column_count(products)
    coefficients = np.asarray(_unlabelled(results).params, dtype=float)[:count]

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        frame = frame.reset_index(drop=True)
        if kind.endswith("BayesMixedGLM"):
            return results.predict(_dense(linear.matrix(frame)), linear=True)
        exog = frame if by_formula or not names else _dense(linear.matrix(frame))
        arguments: dict[str, Any] = {} if kind in LINEAR else {"offset": offsets}
        if spec is not None and not by_formula:
            arguments["transform"] = False
        if kind in COUNTS:
            arguments["exposure"] = 1.0  # some would otherwise use the training rows'
        if kind == "GLMGam":
            arguments["exog_smooth"] = frame[model.smoother.variable_names].astype(float)
        return results.predict(exog if names else None, **arguments)

    source, evidence = _source(results), _evidence(results, rows, count)
    offset = "forgotten" if rows is None else (rows, _remembered_offset(model))
    fields = {"link": link, "power": power, "predict": predict, "outside_offset": offset}
    fitted = gather(products, inputs, coefficients, _covariance(results), source, evidence, **fields)
    return with_random_effects(fitted, results, rows) if "Mixed" in kind else fitted


def _refuse_other_release(model: Any) -> None:
    """A pickle leaves out the fitted formula, and a mark. Only a release that knows the mark restores the formula."""
    for mark, which in (("restore_design_info", "an older"), ("restore_model_spec", "a newer")):
        if hasattr(model.data, mark):
            raise ExportError(
                f"this fit was pickled by {which} version of statsmodels, and {statsmodels.__version__} cannot read "
                "its formula or predict from it. Export it in the environment that saved it, or refit it here"
            )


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


def _evidence(results: Any, rows: pd.DataFrame | None, count: int) -> Evidence:
    model = results.model
    kind = type(results).__name__
    shrunk = kind.startswith(("Regularized", "L1", "BayesMixed"))
    penalised = shrunk | (np.arange(count) >= getattr(model, "k_exog_linear", count))
    if rows is None:
        return Evidence(penalised, row_count=int(results.nobs))
    weights = np.ones(len(rows))
    for name in ("freq_weights", "var_weights", "n_trials", "weights"):
        # A fitted GLM's `weights` are those of its last iteration.
        if np.shape(own := getattr(model, name, 1)) == weights.shape and (name != "weights" or "GLM" not in kind):
            weights = weights * np.asarray(own)
    return Evidence(penalised, rows[weights > 0], np.asarray(model.endog, dtype=float)[weights > 0])


def _training_rows(model: Any) -> pd.DataFrame | None:
    """The rows that were fitted on, unless `remove_data` has dropped them along with the offset."""
    if model.endog is None:
        return None
    if getattr(model.data, "frame", None) is None:
        exog = model.data.orig_exog
        if isinstance(exog, pd.DataFrame) and len(exog) == len(model.endog):
            return exog
        return pd.DataFrame(index=range(len(model.endog)) if model.data.row_labels is None else model.data.row_labels)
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


def _training_matrix(model: Any, data: pd.DataFrame) -> Training | None:
    """The matrix of a fit without a formula, if the library still has it and the data has all its rows."""
    if model.exog is None or model.endog is None:
        return None
    training, own = training_of(model.exog, model.data.row_labels, data), model.data.orig_exog
    if training is None or not isinstance(own, pd.DataFrame) or len(own) != len(training.rows):
        return training
    for column in own.columns.intersection(training.rows.select_dtypes("number").columns):
        pair = np.array([own[column], training.rows[column]], dtype=float)
        if not np.array_equal(*pair) and np.array_equal(*np.sort(pair)):
            return None  # the rows were shuffled and numbered afresh
    return training


def _read_matrix(
    model: Any,
    names: list[str],
    inputs: Inputs,
    training: Training | None,
    features: Sequence[Hashable] | None,
    design: Any,
    steps: Transformer | None,
) -> Design:
    """A fit without a formula."""
    if steps:
        return checked(steps(inputs), len(names), training)
    own = model.data.orig_exog
    # The library makes up names for an array's columns, which are of use only if the data has them too.
    named = not all(re.fullmatch(r"const|x\d+", str(name)) for name in names) or {*names} <= {"const", *inputs.data}
    if features is not None:
        known: Sequence[Hashable] | None = feature_columns(inputs.data, names if named else None, len(names), features)
    else:
        known = names if named and not all(isinstance(name, int) for name in names if name != "const") else None
    if design is None and spec_of(own) is not None:
        design = spec_of(own)
    if names and known is None and design is None and training is None:
        raise ExportError(
            f"the model was fitted on {len(names)} unnamed columns, which can be told apart only on the rows of the "
            "fit; pass all of those as data, in the same order"
        )
    if training is None and isinstance(own, pd.DataFrame):
        _refuse_rescaled(own, inputs.data)
    return read_matrix(inputs, len(names), known if names else [], design, training)


def _refuse_rescaled(matrix: pd.DataFrame, sample: pd.DataFrame) -> None:
    """A sample cannot be matched with the matrix row by row, but its values should lie among the matrix's."""
    for column in matrix.columns.intersection(sample.select_dtypes("number").columns):
        if sample[column].dropna().between(matrix[column].min(), matrix[column].max()).mean() < 0.5:
            raise ExportError(
                f"the model was fitted on other values of {column!r} than those in the data; "
                "pass all the training rows as data, in the same order, so that the change can be found"
            )


def _dense(matrix: Any) -> Any:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=float)


def _unlabelled(results: Any) -> Any:
    """Labelling a fit's estimates can turn them into NaN in 0.14.0, though it predicts from them rightly."""
    return getattr(results, "_results", results)


def _covariance(results: Any) -> Any:
    """Regularized fits have none. A variational fit has only the diagonal."""
    try:
        covariance = np.asarray(_unlabelled(results).cov_params(), dtype=float)
    except (AttributeError, ValueError):
        return None
    return np.diag(covariance) if covariance.ndim == 1 else covariance


def _check_smoother(smoother: Any, inputs: Inputs, rows: pd.DataFrame | None) -> None:
    """A smoother knows its variable only by name, which `np.log(frame[["density"]])` keeps."""
    column, remedy = smoother.variable_name, "Build the smoother from the data's own columns, as a DataFrame"
    if column not in inputs.data.columns:
        raise Inexact(f"its variable {column!r} is not a column of the data", remedy)
    if rows is not None and (np.abs(rows[column].astype(float) - np.asarray(smoother.x, dtype=float)) > 0).any():
        raise Inexact(f"it was built on other values than those of column {column!r}", remedy)


def _smoother_curve(smoother: Any) -> Curve:
    kind = type(smoother).__name__
    if kind == "UnivariateBSplines":
        return Curve(fitpack_spline(np.sort(smoother.knots), smoother.degree), smoother.transform)
    if kind != "UnivariateCubicCyclicSplines":
        raise Inexact(f"statsmodels cannot predict from a {kind}", "Use BSplines or CyclicCubicSplines")
    # Its public `knots` are not the ones in use.
    design = getattr(smoother, _DESIGN)
    if hasattr(design, "factor_infos"):
        (factor,) = design.factor_infos.values()
        (knots,) = (transform._all_knots for transform in factor.state["transforms"].values())
    else:
        (knots,) = (state["knots"] for state in design.transform_state.values())
    return Curve(clamped(knots, 3, "periodic"), smoother.transform)


def _link(model: Any) -> tuple[Link, float | None]:
    """The link, and its power if it has one."""
    kind = type(model).__name__
    if kind in _OWN_LINKS:
        return _OWN_LINKS[kind], None
    if kind not in WITH_FAMILY:
        raise ExportError(
            f"statsmodels' {kind} cannot be exported, since a plan's model is one link over one linear predictor; "
            f"the models that can are {', '.join((*WITH_FAMILY, *_OWN_LINKS))}"
        )
    link = model.family.link
    # `links.log` and its like are older spellings, each a subclass of the link that it stands for.
    spelling = type(link)
    exact = spelling.__mro__[1] if spelling.__module__ == links.__name__ and spelling.__name__.islower() else spelling
    if exact in _POWER_LINKS:
        return ("identity", None) if link.power == 1 else ("power", float(link.power))
    if exact not in _LINKS:
        known = ", ".join(known.__name__ for known in (*_LINKS, *_POWER_LINKS))
        raise ExportError(f"the {type(link).__name__} link cannot be exported; refit with one of {known}")
    return _LINKS[exact], None


def _source(results: Any) -> Source:
    model = results.model
    kind = type(model).__name__
    family = type(model.family).__name__ if kind in WITH_FAMILY else _FAMILIES.get(kind, kind)
    formula = getattr(model, "formula", None) or getattr(model, "formula_linear", "")
    response, details = _response(model, family)
    return Source(
        library="statsmodels",
        version=statsmodels.__version__,
        formula=formula if isinstance(formula, str) else "",
        family=family,
        variance_power=float(model.family.var_power) if family == "Tweedie" else VARIANCE_POWERS.get(family),
        response=response,
        deviance=_statistic(results, "ssr" if kind in ("OLS", "WLS", "GLS") else "deviance"),
        aic=_statistic(results, "aic"),
        details={"model": kind, **details, **_negative_binomial(results, family), **_weighting(results.model)},
    )


def _weighting(model: Any) -> dict[str, str]:
    """A refit would otherwise take the offset for all that the fit knew of each row's size."""
    has_offset = any(getattr(model, name, None) is not None for name in ("offset", "exposure"))
    weights = (getattr(model, name, None) for name in ("var_weights", "freq_weights"))
    has_weights = any(one is not None and np.ptp(one) for one in weights)
    return {"weights": "as well as an offset"} if has_offset and has_weights else {}


def _negative_binomial(results: Any, family: str) -> dict[str, str]:
    """What a refit needs to know of the variance, which is mean + mean² / theta unless it is NB1's."""
    if family != "NegativeBinomial":
        return {}
    method = getattr(results.model, "loglike_method", None)
    if method == "nb1":
        return {"variance": "nb1"}
    alpha = {"geometric": 1, "nb2": np.asarray(results.params)[-1]}[method] if method else results.model.family.alpha
    return {"theta": repr(1 / float(alpha))} if alpha > 0 else {}


def _response(model: Any, family: str) -> tuple[str, dict[str, str]]:
    """Of two columns, a binomial models the first: for text or booleans, the class that sorts first."""
    names = model.endog_names
    first = str(names if isinstance(names, str) else names[0])
    if family == "Binomial" and (coded := re.fullmatch(r"(.+?)\[(.*)\]", first)):
        return coded[1], {"probability_of": coded[2]}
    if isinstance(names, str):
        return names, {}
    return "", {"probability_of": first} if family == "Binomial" else {}


def _statistic(results: Any, name: str) -> float | None:
    """Regularized fits have none, and some models have NaN."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = float(getattr(results, name))
    except (AttributeError, NotImplementedError, TypeError):
        return None
    return value if math.isfinite(value) else None
