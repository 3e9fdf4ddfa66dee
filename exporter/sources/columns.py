"""Which of the data's columns a model read, when it was fitted on a table rather than a formula."""

from collections.abc import Hashable, Sequence

import pandas as pd

from exporter.errors import ExportError


def feature_columns(
    data: pd.DataFrame,
    names: Sequence[str] | None,
    count: int,
    features: Sequence[Hashable] | None,
    beside: Sequence[Hashable] = (),
) -> list[Hashable]:
    """The columns in the model's order: by the `names` it remembers, the caller's `features`, or else by position.

    `beside` are columns, such as the exposure, that may be in the data without being features.
    """
    if names is not None:
        if features is not None and list(features) != list(names):
            raise ExportError(f"features= differs from the columns that the model remembers: {list(names)}")
        features = names
    elif features is None:
        features = [column for column in data.columns if len(data.columns) == count or column not in beside]
    if len(features) != count:
        raise ExportError(
            f"the model was fitted on {count} unnamed columns, but was given {len(features)}; "
            "name them in the order of the fit with features=[...]"
        )
    return list(features)
