"""Which of the data's columns a LightGBM model read, and which of them were pandas' categories."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from exporter.recovery.inputs import feature_columns
from exporter.sources.lightgbm.text import SavedModel

_MADE_UP_ROWS = 200


def data_columns(
    saved: SavedModel, data: pd.DataFrame, features: Sequence[Hashable] | None, offset_columns: Sequence[Hashable]
) -> list[Hashable]:
    """LightGBM writes a space in a name as `_`, and numbers the columns of a matrix."""
    names = [column.name for column in saved.columns]
    if names == [f"Column_{index}" for index in range(len(names))] and names[0] not in data.columns:
        return feature_columns(data, None, len(names), features, offset_columns)
    columns: list[Any] = []
    for name in names:
        alike = [column for column in features or data.columns if str(column).replace(" ", "_") == name]
        if not alike:
            raise ExportError(f"the model reads column {name!r}, which is not in the data")
        if len(alike) > 1:
            raise ExportError(f"LightGBM calls both {alike[0]!r} and {alike[1]!r} {name}; say which with features=")
        columns.append(alike[0])
    return feature_columns(data, columns, len(names), features)


def categories_in(saved: SavedModel, data: pd.DataFrame, columns: Sequence[Hashable]) -> dict[int, list[Any]]:
    """The categories of each column that had them, by its position."""
    values = [pd.Series(np.asarray(data[column].dropna().unique())) for column in columns]
    needs = [data[column].dtype == "category" or not pd.api.types.is_numeric_dtype(data[column]) for column in columns]

    def fits(index: int, categories: list[Any]) -> bool:
        if needs[index]:
            return bool(values[index].isin(categories).any()) or not len(values[index])
        return bool(saved.columns[index].codes and values[index].isin(categories).all())

    if (found := _only_match(saved, fits, needs)) is None:
        texts = [str(column) for column, need in zip(columns, needs, strict=True) if need]
        raise ExportError(
            f"the model was fitted on {len(saved.categories)} columns of pandas' category type, which cannot be "
            f"matched with the data's columns of text or categories ({', '.join(texts) or 'none'}); give the data as "
            "it was fitted, with the same codes or categories"
        )
    return found


def made_up_data(saved: SavedModel) -> pd.DataFrame:
    """Rows that span what a file says of its columns, for when there is no data."""

    def fits(index: int, categories: list[Any]) -> bool:
        _, span, codes = saved.columns[index]
        return codes[-1] < len(categories) if codes else span in ((), (0, len(categories) - 1))

    if (found := _only_match(saved, fits, [False] * len(saved.columns))) is None:
        raise ExportError("the file does not say which columns its categories belong to; give a sample with data=")
    rows = max([_MADE_UP_ROWS, *map(len, saved.categories), *(len(column.codes) for column in saved.columns)])
    chance, columns = np.random.default_rng(0), dict[str, Any]()
    for index, (name, span, codes) in enumerate(saved.columns):
        if index in found:
            columns[name] = pd.Categorical.from_codes(chance.permutation(rows) % len(found[index]), found[index])
        else:
            low, high = span or (0.0, 0.0)
            columns[name] = chance.permutation(np.resize(codes, rows) if codes else np.linspace(low, high, rows))
    return pd.DataFrame(columns)


def _only_match(
    saved: SavedModel, fits: Callable[[int, list[Any]], bool], needs: Sequence[bool]
) -> dict[int, list[Any]] | None:
    """The model lists categories in the order of their columns, but does not say which columns those are."""
    lists = saved.categories
    ways: list[list[tuple[int, ...]]] = [[()], *([] for _ in lists)]  # to place the first few lists; two are enough
    for index, need in enumerate(needs):
        for count in reversed(range(len(ways))):
            earlier = ways[count - 1] if count and ways[count - 1] and fits(index, lists[count - 1]) else []
            ways[count] = [*(() if need else ways[count]), *((*way, index) for way in earlier)][:2]
    return dict(zip(ways[-1][0], lists, strict=True)) if len(ways[-1]) == 1 else None
