"""Signs that the data's columns are not those that some trees were fitted on. The training rows show none.

A segment or a later year may lie past every split of a column, so that alone is no sign.
"""

from collections.abc import Collection, Hashable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from exporter.recovery.inputs import ENOUGH_ROWS, Inputs
from exporter.recovery.leaves import thresholds_of
from exporter.recovery.terms import Floats
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.schema import Forest

_MANY_SPLITS = 10  # enough to show the size of a column, where a few may all lie at one end of it
_TIMES, _TIMES_FOR_FEW = 5, 50
_COMMON = 5  # rows of a level, more than a library leaves unlisted
_OR_MORE_ROWS = "If the rows are only an unusual part of the book, give the training rows"


class _Unsplit(NamedTuple):
    """A column whose splits hardly separate its values. Both are distinct and in order."""

    column: Hashable
    values: Floats
    splits: Floats
    is_bare: bool  # the trees read it as it stands

    def __str__(self) -> str:
        return (
            f"column {self.column!r} runs from {self.values[0]:.4g} to {self.values[-1]:.4g} in the data, but the "
            f"trees split it between {self.splits[0]:.4g} and {self.splits[-1]:.4g}"
            + ("" if self.is_bare else " (both as the trees read it)")
        )

    def has_another_size(self) -> bool:
        values, splits = np.abs(self.values), np.abs(self.splits)
        if np.median(values) > splits.max() * (_TIMES if len(splits) >= _MANY_SPLITS else _TIMES_FOR_FEW):
            return True
        # Much of a book may be near zero, as may all of a spline's column.
        return self.is_bare and bool(values.max() * _TIMES_FOR_FEW < splits.min())

    def would_split(self, other: "_Unsplit") -> bool:
        return bool(self.splits[0] <= np.median(other.values) <= self.splits[-1])


def refuse_other_columns(forest: Forest, inputs: Inputs) -> None:
    if len(inputs.data) < ENOUGH_ROWS:
        return
    whole = {one.name for one in inputs.build() if one.type == "integer"}
    for feature in forest.features:
        if feature.levels and feature.of in whole and inputs.is_numeric(column := inputs.column(feature.of)):
            refuse_other_codes(inputs.data[column], list(map(int, feature.levels)))
    unsplit = list(_unsplit(forest, inputs))
    for first, second in combinations(unsplit, 2):
        if first.is_bare and second.is_bare and first.would_split(second) and second.would_split(first):
            raise ExportError(
                f"{first}, which suits column {second.column!r}, and the reverse. If the model was fitted on an "
                f"array, name its columns in the order of the fit with features=[...]. {_OR_MORE_ROWS}"
            )
    for one in unsplit:
        if one.has_another_size():
            raise ExportError(
                f"{one}. If it was changed before the fit, pass the changed column as data; if the model was fitted "
                f"on an array, name its columns in the order of the fit with features=[...]. {_OR_MORE_ROWS}"
            )


def _unsplit(forest: Forest, inputs: Inputs) -> Iterator[_Unsplit]:
    numbers = {one.name for one in inputs.build() if one.type == "number"}
    for feature, splits in zip(forest.features, thresholds_of(forest), strict=True):
        splits = splits[np.abs(splits) < 1e38]  # any other only parts the missing values from the rest
        if feature.levels or len(splits) < 2 or len(read := names(feature.of)) != 1 or not read <= numbers:
            continue
        if (column := inputs.column(min(read))) in inputs.made_up:
            continue
        rows, is_bare = inputs.data[[column]].dropna().drop_duplicates(), feature.of in numbers
        if len(rows) <= 2:
            continue
        values = np.unique(rows.to_numpy(float) if is_bare else inputs.evaluate(feature.of, rows))
        values = values[np.abs(values) < 1e38]
        # The training rows fill the gaps between the splits, even if those are all at one end of the column.
        gaps = np.bincount(np.searchsorted(splits, values), minlength=len(splits) + 1)
        if max(gaps[0], gaps[-1]) > 0.9 * len(values) and 2 * np.count_nonzero(gaps) <= len(splits):
            yield _Unsplit(column, values, splits, is_bare)


def refuse_other_codes(values: pd.Series, codes: Collection[int]) -> None:
    """For a fit on levels numbered from 0, and data that has as many levels under other numbers."""
    counts = values.astype(object).value_counts()
    if counts.sum() < ENOUGH_ROWS or 0 not in codes or len(counts) <= max(codes) or {*codes} <= {*counts.index}:
        return
    unknown = counts[~counts.index.isin(codes)]
    # One level may have gone since the fit and another come, but seldom the first, or for most of the book.
    if unknown.sum() >= _COMMON and (0 not in {*counts.index} or unknown.sum() > counts.sum() / 2):
        raise ExportError(
            f"column {values.name!r} was fitted as the codes 0 to {max(codes)}, but the data has {unknown.index[0]} "
            f"and no {min({*codes} - {*counts.index})}. If its levels were numbered before the fit, as by cat.codes, "
            f"pass those codes as data, or refit on the levels themselves. {_OR_MORE_ROWS}"
        )
