"""CatBoost's models, and the binary and JSON files that it saves."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import pandas as pd
from scipy.special import expit

from exporter.errors import ExportError
from exporter.recovery.fitted import Fitted
from exporter.recovery.inputs import Inputs, level_type
from exporter.recovery.trees import Numbers, fitted_forest
from exporter.sources.boosters import BoosterFile, as_float32, made_up_rows, named_columns, spanning
from exporter.sources.catboost.columns import Columns
from exporter.sources.catboost.saved import SavedModel, signed
from rating_engine.plan.schema import Link, Source

# Each loss function's link and family.
_LOSSES: dict[str, tuple[Link, str]] = {
    "RMSE": ("identity", "gaussian"),
    **{name: ("identity", name.lower()) for name in ("MAE", "MAPE", "Quantile", "Expectile", "Huber", "LogCosh", "Lq")},
    "Poisson": ("log", "poisson"),
    "Tweedie": ("log", "tweedie"),
    "Logloss": ("logit", "binomial"),
    "CrossEntropy": ("logit", "binomial"),
}
_CONVERT = "import sys, catboost; catboost.CatBoost().load_model(sys.argv[1]).save_model(sys.argv[2], 'json')"
_SECONDS_TO_CONVERT = 300


def read(
    fitted: Any,
    data: pd.DataFrame,
    *,
    name: str = "model",
    features: Sequence[Hashable] | None = None,
    offset_columns: Sequence[Hashable] = (),
) -> Fitted:
    if not isinstance(fitted, catboost.CatBoost) or not fitted.is_fitted():
        raise ExportError(f"the {type(fitted).__name__} is not a fitted CatBoost model")
    saved = SavedModel(_as_json(fitted))
    if saved.loss not in _LOSSES:
        raise ExportError(f"the loss {saved.loss[:100]!r} has no known link; refit with one of {', '.join(_LOSSES)}")
    link, family = _LOSSES[saved.loss]
    inputs, names = Inputs(data), named_columns(_names(saved), len(saved.columns), data, features, offset_columns)
    read_columns = _read_columns(saved)
    categorical = [index for index, column in enumerate(saved.columns) if column.categorical]

    def pool(values: dict[int, Any], rows: int) -> catboost.Pool:
        blank = {index: np.zeros(rows, int) for index in range(len(names))}
        labels = [column.name or str(index) for index, column in enumerate(saved.columns)]
        return catboost.Pool(pd.DataFrame(blank | values).set_axis(labels, axis=1), cat_features=categorical)

    def rows(frame: pd.DataFrame) -> catboost.Pool:
        own = {index: frame[names[index]] for index in read_columns}
        values = {index: one.to_numpy(object) if index in levels else as_float32(one) for index, one in own.items()}
        return pool(values, len(frame))

    levels = {index: _levels(data[names[index]]) for index in categorical if index in read_columns}
    longest = max(map(len, levels.values()), default=0)
    every_level = {index: np.resize(np.array(own, object), longest) for index, own in levels.items()}
    listed = json.loads(_as_json(fitted, pool(every_level, longest)))["features_info"] if levels else {}
    by_text = {one["value"]: signed(one["hash"]) for one in listed.get("cat_features_hash", ())}
    hashes = {index: {level: by_text[_text(level)] for level in own} for index, own in levels.items()}
    columns, nodes = Columns(saved, inputs, names, hashes, name), _leaf_nodes(fitted, saved)

    def reached(frame: pd.DataFrame, some: range) -> Any:
        leaves = fitted.calc_leaf_indexes(rows(frame), some.start, some.stop)
        return np.column_stack([nodes[tree][own] for tree, own in zip(some, leaves.T, strict=True)])

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        sums = fitted.predict(rows(frame), prediction_type="RawFormulaVal") + offsets
        return np.exp(sums) if link == "log" else expit(sums) if link == "logit" else sums

    classes: Any = fitted.classes_ if link == "logit" else ()
    source = Source(
        library="catboost",
        version=catboost.__version__,
        family=family,
        variance_power=saved.variance_power,
        details={"probability_of": str(classes[-1])} if len(classes) else {},
    )
    return Fitted(
        inputs=inputs,
        link=link,
        intercept=saved.bias,
        terms=(),
        forests=(fitted_forest(list(map(columns.tree, saved.trees)), columns.used, reached),),
        tables=columns.tables,
        predict=predict,
        source=source,
    )


def read_file(path: Path, *, name: str = "model") -> BoosterFile:
    content = path.read_bytes()
    binary = content.startswith(b"CBM1")
    with tempfile.TemporaryDirectory() as folder:
        copy, converted = Path(folder) / "model", Path(folder) / "model.json"
        if binary:
            copy.write_bytes(content)
            _convert_apart(copy, converted)
        saved = SavedModel(converted.read_bytes() if binary else content)
        if not binary:
            copy.write_text(json.dumps(saved.document, ensure_ascii=False), "utf-8")
        try:
            model = catboost.CatBoost().load_model(str(copy), "cbm" if binary else "json")
        except catboost.CatBoostError as error:
            raise ExportError(f"CatBoost cannot read the model: {str(error)[:300]}") from None
    return BoosterFile(partial(_made_up_data, saved), partial(read, model, name=name))


def _convert_apart(binary: Path, converted: Path) -> None:
    """Only the library reads its binary form, and a damaged one can end the process that tries."""
    command = [sys.executable, "-P", "-c", _CONVERT, str(binary), str(converted)]
    try:
        subprocess.run(command, capture_output=True, check=True, timeout=_SECONDS_TO_CONVERT)
    except subprocess.SubprocessError as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip().rpartition("\n")[2]
        raise ExportError(f"CatBoost cannot read the model, which may be damaged or cut off. {said[:300]}") from None


def _as_json(model: catboost.CatBoost, pool: catboost.Pool | None = None) -> bytes:
    """With a pool, it lists the hash of each level there."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            model.save_model(str(path := Path(folder) / "model.json"), "json", pool=pool)
        except catboost.CatBoostError as error:
            raise ExportError(f"CatBoost cannot describe the model: {str(error)[:300]}") from None
        return path.read_bytes()


def _names(saved: SavedModel) -> list[str]:
    """None for a matrix, whose columns CatBoost numbers."""
    names = [column.name for column in saved.columns]
    return [] if all(name in ("", str(index)) for index, name in enumerate(names)) else names


def _read_columns(saved: SavedModel) -> set[int]:
    parts = {part.column for statistic in saved.statistics for part in statistic.parts}
    return parts | {split.on for split in saved.splits if split.on < len(saved.columns)}


def _levels(values: pd.Series) -> list[Any]:
    levels = sorted(values.dropna().unique().tolist(), key=str)
    if not levels or level_type(levels) in ("number", "date"):
        raise ExportError(f"column {values.name!r} was fitted as text or whole numbers, but is {values.dtype} here")
    return levels


def _text(level: Any) -> str:
    """What CatBoost hashes for a level."""
    return str(int(level) if isinstance(level, bool) else level)


def _leaf_nodes(model: catboost.CatBoost, saved: SavedModel) -> list[Numbers]:
    """For each tree, the node of each leaf in CatBoost's numbering, which its JSON shows only for symmetric trees."""
    leaves = [np.flatnonzero(tree.left < 0) for tree in saved.trees]
    if saved.symmetric:
        return leaves
    with tempfile.TemporaryDirectory() as folder:  # the leaves of `model.copy()` cannot be set
        model.save_model(path := str(Path(folder) / "model.cbm"))
        numbered = catboost.CatBoost().load_model(path)
    numbered.set_leaf_values(np.arange(len(model.get_leaf_values()), dtype=float))
    trees = SavedModel(_as_json(numbered)).trees
    return [own[np.argsort(tree.values[own])] for tree, own in zip(trees, leaves, strict=True)]


def _made_up_data(saved: SavedModel) -> pd.DataFrame:
    """Rows that span what a file says of its columns, for when there is no data."""
    if any(saved.columns[index].categorical for index in _read_columns(saved)):
        raise ExportError("CatBoost keeps only hashes of its levels; give the training rows with data= (--data)")
    if not (names := _names(saved)):
        raise ExportError("the file does not name its columns; give a sample with data= (--data)")
    borders = [[split.border for split in saved.splits if split.on == index] for index in range(len(names))]
    return made_up_rows({name: spanning(np.array(own)) for name, own in zip(names, borders, strict=True)})
