"""A model fitted with another's prediction as its offset, such as a booster on top of a GLM, as one plan with it.

The model is first exported and proved with that prediction as a column of the data. The other plan then supplies it.
"""

from collections.abc import Callable
from types import EllipsisType
from typing import Any

import numpy as np
import pandas as pd

import rating_engine
from exporter.combining import combine
from exporter.errors import ExportError
from exporter.recovery.finishing import finish
from exporter.recovery.fitted import Fitted
from exporter.recovery.inputs import as_frame
from exporter.recovery.offsets import columns_named
from rating_engine.parity.tolerance import PARITY
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.summary import summary_text

_ON_LINK_SCALE = {"identity": "{0}", "log": "log({0})", "logit": "log({0} / (1 - {0}))"}


def export_on_top(
    on_top_of: Plan,
    describe: Callable[..., Fitted],
    data: Any,
    name: str,
    exposure: str | EllipsisType | None,
    offset: str | None,
    quiet: bool,
    **options: Any,
) -> Plan:
    """`describe` takes the data and `offset_columns`. The other arguments are those of `exporter.export`."""
    data, offset_columns = as_frame(data), columns_named(exposure, offset)
    below = _only_output(on_top_of, name)
    given, data = data.get(below), data.assign(**{below: _predictions(on_top_of, data)})
    fitted = describe(data, offset_columns=[*offset_columns, below])
    if any(one.label == below for one in fitted.inputs.build()) and not (
        given is not None and given.dtype.kind == "f" and np.allclose(given, data[below], 1e-6, 0)
    ):
        raise ExportError(
            f"the model reads a column {below!r}, which in the data is not the result of the plan in on_top_of=; "
            "export that plan under another name="
        )
    if offset is None:
        offset = _usual_offset(on_top_of, below, fitted, exposure)
    elif below not in offset_columns:
        raise ExportError(f"offset={offset!r} does not read {below}, the result of the plan in on_top_of=")
    top = finish(fitted, name=name, exposure=exposure, offset=offset, quiet=True, **options)
    plan = combine([top, on_top_of], name=name, outputs=(name, below), _supplied=below)
    rows = _compare(plan, top, data, fitted)
    if not quiet:
        print(
            f"{summary_text(plan)}\n\nMatches {fitted.source.library} on top of {below} on {rows:,} rows of the data."
        )
    return plan


def _only_output(base: Plan, name: str) -> str:
    if not isinstance(base, Plan):
        raise ExportError(f"on_top_of= takes a plan, not a {type(base).__name__}; export or read that model first")
    if len(base.output_names) != 1:
        raise ExportError(f"the plan in on_top_of= must have one output, but has {', '.join(base.output_names)}")
    if name in base.output_names:
        raise ExportError(f"both models are called {name!r}; export each with its own name=")
    return base.output_names[0]


def _predictions(plan: Plan, data: pd.DataFrame) -> Any:
    """Of its first output, with NaN for a row that it refuses."""
    if absent := [one.label for one in plan.inputs if one.label not in data and one.default is None]:
        raise ExportError(f"{plan.name} reads column {absent[0]!r}, which is not in the data")
    scored = rating_engine.load(plan).score(data[[one.label for one in plan.inputs if one.label in data]])
    if np.isnan(values := np.asarray(scored[plan.output_names[0]], float)).all():
        raise ExportError(f"{plan.name} refuses every row of the data: {scored['error'].iloc[0]}")
    return values


def _usual_offset(base: Plan, below: str, fitted: Fitted, exposure: str | EllipsisType | None) -> str:
    """The linear predictor of the model below, which has one meaning only where both have the same link."""
    model = next((model for model in base.models if model.name == below), None)
    if not model or model.link != fitted.link or model.link not in _ON_LINK_SCALE:
        raise ExportError(
            f"{below} is not a model with this one's {fitted.link} link, so say how it made the offset, as in "
            f'offset="{below}" or offset="log({below})"'
        )
    analysis = check_plan(base)
    if model.offset and any(
        analysis.space.inputs[one].input.label == exposure for one in analysis.inputs_of(model.offset)
    ):
        raise ExportError(f"{below} has {model.offset} in its offset, so the exposure would count twice; leave it out")
    return _ON_LINK_SCALE[model.link].format(below)


def _compare(plan: Plan, top: Plan, data: pd.DataFrame, fitted: Fitted) -> int:
    """Counts the rows on which the joined plan gives what was proved."""
    actual, proved = _predictions(plan, data), _predictions(top, data)
    priced = ~np.isnan(actual)
    if len(wrong := np.flatnonzero(priced & ~np.isclose(actual, proved, PARITY, 0))):
        raise ExportError(f"the joined plan does not match {fitted.source.library} at row {data.index[wrong[0]]}")
    return int(priced.sum())
