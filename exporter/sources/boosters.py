"""What the readers of LightGBM, XGBoost and CatBoost share."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from exporter.recovery.fitted import Fitted
from exporter.recovery.inputs import feature_columns
from exporter.recovery.terms import Floats

_MADE_UP_ROWS = 200
_LARGEST = float(np.finfo(np.float32).max)


class BoosterFile(NamedTuple):
    """A saved model that has been checked."""

    made_up_data: Callable[[], pd.DataFrame]
    describe: Callable[..., Fitted]  # takes the data, and `features` and `offset_columns` by name


@contextmanager
def reading_part(library: str, place: str) -> Iterator[None]:
    """Whatever goes wrong in taking a model's fields apart is damage at that place."""
    try:
        yield
    except KeyError as error:
        raise ExportError(f"the {library} model is damaged in {place}: it lacks {str(error.args[0])[:100]}") from None
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError, RecursionError) as error:
        raise ExportError(f"the {library} model is damaged in {place}: {str(error)[:200]}") from None


def named_columns(
    names: Sequence[str],
    count: int,
    data: pd.DataFrame,
    features: Sequence[Hashable] | None,
    offset_columns: Sequence[Hashable],
) -> list[Hashable]:
    """The data's column for each of the model's, which keeps names as text, or keeps none."""
    labels = {str(column): column for column in data.columns}
    columns = feature_columns(data, [labels.get(one, one) for one in names] or None, count, features, offset_columns)
    if absent := [column for column in columns if column not in data.columns]:
        raise ExportError(f"the model reads column {absent[0]!r}, which is not in the data")
    return columns


def as_float32(values: pd.Series) -> Any:
    """A number too large for the type becomes its largest, which takes the same side of every split."""
    return values.to_numpy(float, na_value=np.nan).clip(-_LARGEST, _LARGEST).astype(np.float32)


def spanning(thresholds: Floats) -> Floats:
    """Values from below the first threshold to above the last."""
    usual = thresholds[np.abs(thresholds) < 1e38]
    return np.linspace(usual.min() - 1, usual.max() + 1, _MADE_UP_ROWS) if len(usual) else np.zeros(1)


def made_up_rows(values: Mapping[str, Any]) -> pd.DataFrame:
    """Rows in which each column takes each of its values."""
    chance, rows = np.random.default_rng(0), max([_MADE_UP_ROWS, *map(len, values.values())])
    return pd.DataFrame({name: own[chance.permutation(rows) % len(own)] for name, own in values.items()})
