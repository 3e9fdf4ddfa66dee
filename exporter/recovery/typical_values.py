"""The data's typical values, kept as the case that a breakdown compares a policy with."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Floats
from exporter.recovery.verification import MAX_PRICED_CASES, MAX_REFUSED_CASES, Verifier
from rating_engine.parity.cases import as_json, typical_case
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Case, Input
from rating_engine.plan.values import READERS, is_missing

_DIGITS = 6  # of a median that is not a whole number


def with_reference_values(plan: Plan, verifier: Verifier, exposure: str | None) -> Plan:
    inputs = verifier.fitted.inputs
    book, weights = inputs.for_engine(inputs.data), _weights(plan, inputs, exposure)
    known = (one for one in plan.inputs if inputs.column(one.name) not in inputs.made_up)
    typical = {one.label: value for one in known if (value := _typical(one, book[one.label], weights)) is not None}
    if not (case := typical_case(plan, typical)):
        return plan
    others = plan.cases[: MAX_PRICED_CASES + MAX_REFUSED_CASES - 1]
    return plan.replace(cases=(*others, _from_library(case, others, verifier)))


def _weights(plan: Plan, inputs: Inputs, exposure: str | None) -> Floats:
    """Each row's exposure, which a formula may hold as its own offset; or else 1."""
    logged = re.fullmatch(r"log\((\w+)\)", plan.models[0].offset)
    if (column := exposure or (inputs.column(logged[1]) if logged and logged[1].isidentifier() else None)) is not None:
        values = inputs.data[column].astype(float).to_numpy()
        if (weights := np.where(np.isfinite(values) & (values > 0), values, 0.0)).any():
            return weights
    return np.ones(len(inputs.data))


def _typical(declared: Input, values: pd.Series, weights: Floats) -> Any:
    """The median of a number that the model does arithmetic on, or else the commonest level."""
    if declared.fitted_min is not None and declared.fitted_max is not None:
        numbers = values.astype(float).to_numpy()
        if not weights[kept := np.isfinite(numbers)].any():
            return None
        order = np.argsort(numbers := numbers[kept])
        reached = np.cumsum(weights[kept][order])
        median = float(numbers[order[np.searchsorted(reached, reached[-1] / 2)]])
        short = median if median.is_integer() else float(f"{median:.{_DIGITS}g}")
        return short if declared.fitted_min <= short <= declared.fitted_max else median
    codes, levels = pd.factorize(values)
    totals = np.bincount(codes[codes >= 0], weights[codes >= 0], len(levels))
    for level in (levels[at] for at in np.argsort(-totals, kind="stable")):
        with suppress(ValueError):
            if not is_missing(level):
                return as_json(READERS[declared.type](level.item() if isinstance(level, np.generic) else level))
    return None


def _from_library(case: Case, others: tuple[Case, ...], verifier: Verifier) -> Case:
    """The case with the library's own answer, unless the plan departs from it there, as it may for a thin cell."""
    output = verifier.model.name
    if output in case.expected:
        # A formula that makes its own categories can predict only a frame that holds every level.
        asked = [case, *(one for one in others if one.origin == "source")]
        with suppress(ExportError):
            frame = verifier.fitted.inputs.for_library([one.policy for one in asked])
            actual = np.array([one.expected[output] for one in asked])
            expected, tolerances = verifier.check_policies(frame, actual, str)
            answer, tolerance = {output: float(expected[0])}, {output: float(tolerances[0])}
            return case.replace(expected=answer, tolerances=tolerance, origin="source")
    return case
