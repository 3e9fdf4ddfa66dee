"""Exports a saved LightGBM, XGBoost or CatBoost model, with a sample of its data or on made-up rows."""

from collections.abc import Hashable, Sequence
from functools import partial
from types import EllipsisType
from typing import Any

import numpy as np

from exporter.errors import ExportError
from exporter.recovery.finishing import finish
from exporter.recovery.inputs import as_frame
from exporter.recovery.offsets import columns_named
from exporter.sources.boosters import BoosterFile
from exporter.stacking import export_on_top
from rating_engine.plan.plans import Plan


def export_file(
    library: str,
    saved: BoosterFile,
    *,
    name: str,
    quiet: bool,
    data: Any = None,
    exposure: str | EllipsisType | None = ...,
    offset: str | None = None,
    on_top_of: Plan | None = None,
    features: Sequence[Hashable] | None = None,
) -> Plan:
    if exposure is ... and offset is None and on_top_of is None:
        raise ExportError(
            f"{library} does not remember whether the model was fitted with an offset; name it with exposure= "
            "(--exposure), offset= (--offset) or on_top_of= (--on-top-of), or state that there was none with "
            "exposure=None (--no-exposure)"
        )
    if is_made_up := data is None:
        if any(option is not None for option in (offset, on_top_of, features)):
            raise ExportError("offset=, on_top_of= and features= read the data; give a sample with data= (--data)")
        data = saved.made_up_data()
        if isinstance(exposure, str) and exposure not in data:
            data[exposure] = np.linspace(0.01, 1, len(data))
    describe = partial(saved.describe, features=features)
    if on_top_of is not None:
        return export_on_top(on_top_of, describe, data, name, exposure, offset, quiet)
    described = describe(as_frame(data), offset_columns=columns_named(exposure, offset))
    if is_made_up:
        described.inputs.made_up.update(described.inputs.data.columns)
    return finish(described, name=name, exposure=exposure, offset=offset, quiet=quiet)
