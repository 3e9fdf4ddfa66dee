"""XGBoost's boosters, its scikit-learn estimators, and the JSON and UBJSON files that it saves."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xgboost
from scipy.special import logit

from exporter.errors import ExportError
from exporter.recovery.fitted import Fitted
from exporter.recovery.inputs import Inputs
from exporter.recovery.trees import fitted_forest
from exporter.sources.boosters import BoosterFile, named_columns
from exporter.sources.xgboost.columns import MADE_UP, Columns, made_up_data
from exporter.sources.xgboost.saved import SavedModel
from rating_engine.plan.schema import Link, Source

Iterations = Literal["best", "all"]
# Each objective's link and family.
_OBJECTIVES: dict[str, tuple[Link, str]] = {
    "reg:squarederror": ("identity", "gaussian"),
    **{f"reg:{name}error": ("identity", name) for name in ("absolute", "pseudohuber", "quantile", "squaredlog")},
    "count:poisson": ("log", "poisson"),
    "reg:gamma": ("log", "gamma"),
    "reg:tweedie": ("log", "tweedie"),
    "binary:logistic": ("logit", "binomial"),
    "reg:logistic": ("logit", "binomial"),
}
_LINKS: dict[Link, Callable[[float], float]] = {"identity": float, "log": np.log, "logit": logit}


def read(
    fitted: Any,
    data: pd.DataFrame,
    *,
    features: Sequence[Hashable] | None = None,
    iterations: Iterations | None = None,
    missing: float | None = None,
    offset_columns: Sequence[Hashable] = (),
) -> Fitted:
    """Follows the object's own `predict`: an estimator's stops at the best iteration, and a Booster's does not."""
    booster, details = fitted, {}
    if isinstance(fitted, xgboost.XGBModel):
        if not fitted.__sklearn_is_fitted__():
            raise ExportError(f"the {type(fitted).__name__} has not been fitted")
        if callable(fitted.objective):
            raise ExportError("an objective of your own has no known link; refit with one of XGBoost's")
        booster, iterations = fitted.get_booster(), iterations or "best"
        # A sparse matrix, whose zeros are missing whatever the estimator says, leaves it without names.
        if missing is None and (booster.feature_names or not pd.isna(fitted.missing)):
            missing = math.nan if fitted.missing is None else fitted.missing
        details = {"probability_of": str(fitted.classes_[-1])} if hasattr(fitted, "classes_") else {}
    if not isinstance(booster, xgboost.Booster):
        raise ExportError(f"a {type(fitted).__name__} cannot be exported: give one Booster or fitted estimator")
    saved = SavedModel(bytes(booster.save_raw("ubj")))
    rounds = _rounds(saved, iterations or "all")
    return _describe(saved, lambda: booster, rounds, missing, details, data, features, offset_columns)


def read_file(path: Path, *, iterations: Iterations | None = None, missing: float | None = None) -> BoosterFile:
    saved = SavedModel(path.read_bytes())
    if not (iterations or saved.from_estimator or saved.best_rounds == saved.rounds):
        raise ExportError(
            f"the model's best iteration is round {saved.best_rounds:,} of {saved.rounds:,}, at which an estimator "
            'would stop and a Booster would not; choose iterations="best" or "all" (--iterations)'
        )

    @cache
    def booster() -> xgboost.Booster:
        try:
            return xgboost.Booster(model_file=bytearray(saved.content))
        except ValueError as error:
            raise ExportError(f"XGBoost cannot read the model: {str(error).splitlines()[0][:300]}") from None

    rounds = _rounds(saved, iterations or "best")
    return BoosterFile(partial(made_up_data, saved), partial(_describe, saved, booster, rounds, missing, {}))


def _rounds(saved: SavedModel, iterations: str) -> int:
    if iterations not in ("best", "all"):
        raise ExportError(f'iterations= takes "best" or "all", not {iterations!r}')
    return saved.best_rounds if iterations == "best" else saved.rounds


def _describe(
    saved: SavedModel,
    booster: Callable[[], xgboost.Booster],
    rounds: int,
    missing: float | None,
    details: dict[str, str],
    data: pd.DataFrame,
    features: Sequence[Hashable] | None,
    offset_columns: Sequence[Hashable],
) -> Fitted:
    if saved.objective not in _OBJECTIVES:
        known = ", ".join(_OBJECTIVES)
        raise ExportError(f"the objective {saved.objective[:100]!r} has no known link; refit with one of {known}")
    link, family = _OBJECTIVES[saved.objective]
    with np.errstate(all="ignore"):
        intercept = 0.0 if offset_columns else float(_LINKS[link](saved.base_score))  # an offset replaces it
    if not math.isfinite(intercept):
        raise ExportError(f"the base_score {saved.base_score:g} is not a possible mean under the {link} link")
    inputs, marker, each = Inputs(data), math.nan if missing is None else float(missing), saved.trees_a_round
    names = named_columns(saved.names, saved.width, data, features, offset_columns)
    if missing is None and not data.attrs.get(MADE_UP):
        _refuse_forgotten_marker(data, [names[index] for index in saved.met_missing()])
    columns = Columns(saved, inputs, names, marker)
    trees = [
        columns.tree(tree, weight) for tree, weight in zip(saved.trees[: rounds * each], saved.weights, strict=False)
    ]

    def rows(frame: pd.DataFrame, margins: Any = None) -> xgboost.DMatrix:
        return xgboost.DMatrix(columns.matrix(frame), missing=marker, base_margin=margins)

    def reached(frame: pd.DataFrame, some: range) -> Any:
        first, end = some.start // each, math.ceil(some.stop / each)
        leaves = booster()[first:end].predict(rows(frame), pred_leaf=True, validate_features=False)
        return np.reshape(leaves, (len(frame), -1))[:, some.start - first * each :][:, : len(some)]

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        given = rows(frame, offsets if offset_columns else None)
        return booster().predict(given, iteration_range=(0, rounds), validate_features=False)

    fitted = fitted_forest(trees, dict(sorted(columns.used.items())), reached, ties_go_left=False, adds_in_float32=True)
    if link == "identity" and not offset_columns:
        # Large leaves can cancel, as in a fit to residuals, and leave a rounding error larger than their sum suggests.
        largest = max(abs(leaf) for tree in fitted.forest.trees for leaf in tree.leaves)
        tolerance = fitted.forest.tolerance * max(1, largest / max(1, abs(intercept)))
        fitted = fitted._replace(forest=fitted.forest.replace(tolerance=tolerance))
    source = Source(
        library="xgboost",
        version=xgboost.__version__,
        family=family,
        variance_power=saved.variance_power,
        details=details,
    )
    return Fitted(
        inputs=inputs,
        link=link,
        intercept=intercept,
        terms=(),
        forests=(fitted,),
        predict=predict,
        source=source,
        check_offset=partial(_refuse_unfitted_offset, saved) if link == "log" else None,
    )


def _refuse_forgotten_marker(data: pd.DataFrame, with_gaps: Sequence[Hashable]) -> None:
    if with_gaps and not data[list(with_gaps)].isna().any(axis=None):
        raise ExportError(
            f"the trees met missing values in column {with_gaps[0]!r}, but the data has none there, and XGBoost "
            "does not remember which number stood for one. Give it, as in missing=-999 (--missing -999): it is 0 for "
            "a sparse matrix, and otherwise nan unless the fit named another"
        )


def _refuse_unfitted_offset(saved: SavedModel, offsets: Any, is_exposure: bool) -> None:
    """An offset replaces the base score, so one that was not in the fit would put every price out by that factor.

    The base score holds the mean response. Trees that began from an offset far from that would have taken a long
    first step towards it, where those that began from the base score take none but the noise of `subsample`.
    """
    # A base score of the user's own may lie unused beside another model's prediction, which needs no step either.
    if not (saved.base_score_is_mean or (saved.base_score_is_chosen and is_exposure)):
        return
    ratio = saved.base_score / np.nanmean(np.exp(offsets))
    # Newton's step is at least this long for each of these objectives, unless max_delta_step cuts it short.
    step = min(abs(ratio - 1) / max(ratio, 1) / math.exp(saved.damping), saved.damping or math.inf)
    taken = abs(saved.trees[0].root_weight)
    is_cut_short = taken == saved.trees[0].longest_step > 1e-3  # only a Poisson model records that setting
    if not 0.5 < ratio < 2 and taken < step / 3 and not is_cut_short:
        raise ExportError(
            f"the trees start from the base_score {saved.base_score:g}, so the model was not fitted with this offset "
            "as its base_margin; for a model of rates, pass exposure=None and multiply by the exposure in a step"
        )
