"""Signs that the data's columns are not those that some trees were fitted on. The training rows show none.

A segment or a later year may lie past every split of a column, so that alone is no sign.
"""

from collections.abc import Collection, Hashable, Iterator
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


class _Column(NamedTuple):
    """A number's values in the data, and the trees' splits on it. Both are distinct and in order."""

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

    def share_within(self, other: "_Column") -> float:
        """Of its splits, those that lie in the range of a column's values. On its training rows that is all."""
        return float(np.mean((other.values[0] <= self.splits) & (self.splits <= other.values[-1])))

    def has_another_size(self) -> bool:
        gaps = np.bincount(np.searchsorted(self.splits, self.values), minlength=len(self.splits) + 1)
        if max(gaps[0], gaps[-1]) <= 0.9 * len(self.values):
            return False
        # Sound splits may all be at one end of a column. Then its values lie between them, and if those are whole
        # numbers the splits are on them or halfway.
        off_grid = (self.values % 1 == 0).all() and np.mean(
            abs(2 * self.splits - np.rint(2 * self.splits)) > 0.01
        ) > 0.5
        if 2 * np.count_nonzero(gaps) > len(self.splits) and not off_grid:
            return False
        values, splits = np.abs(self.values), np.abs(self.splits)
        if np.median(values) > splits.max() * (_TIMES if len(splits) >= _MANY_SPLITS else _TIMES_FOR_FEW):
            return True
        # Much of a book may be near zero, as may all of a spline's column.
        return self.is_bare and bool(values.max() * _TIMES_FOR_FEW < splits.min())

    def suits(self, other: "_Column") -> bool:
        """Whether each one's splits suit the other's values. A few may do so by chance, unless they miss their own."""
        is_telling = len(other.splits) >= _MANY_SPLITS or other.share_within(other) < 0.5
        return is_telling and other.is_bare and min(self.share_within(other), other.share_within(self)) >= 0.9


def refuse_other_columns(forest: Forest, inputs: Inputs) -> None:
    if len(inputs.data) < ENOUGH_ROWS:
        return
    whole = {one.name for one in inputs.build() if one.type == "integer"}
    for feature in forest.features:
        if feature.levels and feature.of in whole and inputs.is_numeric(column := inputs.column(feature.of)):
            refuse_other_codes(inputs.data[column], list(map(int, feature.levels)))
    columns = list(_columns(forest, inputs))
    for one in columns:
        if one.is_bare and one.share_within(one) < 0.5 and (other := next(filter(one.suits, columns), None)):
            raise ExportError(
                f"{one}, which suits column {other.column!r}, and the reverse. If the model was fitted on an "
                f"array, name its columns in the order of the fit with features=[...]. {_OR_MORE_ROWS}"
            )
        if one.has_another_size():
            raise ExportError(
                f"{one}. If it was changed before the fit, pass the changed column as data; if the model was fitted "
                f"on an array, name its columns in the order of the fit with features=[...]. {_OR_MORE_ROWS}"
            )


def _columns(forest: Forest, inputs: Inputs) -> Iterator[_Column]:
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
        if len(values := values[np.abs(values) < 1e38]):
            yield _Column(column, values, splits, is_bare)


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
