"""Checks an exported plan against its library, apart from the checks that the exporter makes itself."""

import numpy as np
import pandas as pd

import rating_engine


def prices(plan, frame):
    return np.asarray(rating_engine.load(plan).score(frame)[plan.name], dtype=float)


def assert_same_prices(plan, frame, expected, rtol=5e-12):
    """Every row must be priced."""
    assert len(frame)
    np.testing.assert_allclose(prices(plan, frame), np.ravel(expected), rtol=rtol, atol=1e-14, equal_nan=False)


def boundary_rows(plan, frame, reach=0.3):
    """Rows of the frame moved to every level, edge and knot, the floats beside them, and both tails."""
    axes = [axis for term in plan.models[0].terms for axis in term.axes]
    parts = []
    for declared in plan.inputs:
        own = [axis for axis in axes if axis.of == declared.name]
        if declared.type == "text":
            values = sorted({level for axis in own if axis.levels for level in axis.levels.values})
        elif declared.fitted_min is not None and not any(axis.levels for axis in own):
            low, high = declared.fitted_min, declared.fitted_max
            marks = [low, high, low - reach * (high - low), high + reach * (high - low)]
            for axis in own:
                marks += axis.bins.edges if axis.bins else axis.bspline.knots if axis.bspline else ()
            values = np.unique([marks, np.nextafter(marks, np.inf), np.nextafter(marks, -np.inf)])
            values = values[(values == 0) | (np.abs(values) > 1e-300)]
        else:
            values = frame[declared.label].dropna().unique()
        parts.append(frame.iloc[np.arange(len(values)) % len(frame)].assign(**{declared.label: values}))
    return pd.concat([part for part in parts if len(part)], ignore_index=True)


def assert_parity(plan, unseen_rows, predict, rtol=5e-12):
    """On rows that were not fitted, and at each boundary and tail that the plan prices."""
    assert_same_prices(plan, unseen_rows, predict(unseen_rows), rtol)
    rows = boundary_rows(plan, unseen_rows)
    priced = ~np.isnan(prices(plan, rows))
    assert priced.mean() > 0.3
    assert_same_prices(plan, rows[priced], predict(rows[priced]), rtol)


def refusal(plan, row, **changes):
    """The code and field with which the plan refuses a changed row."""
    labels = [declared.label for declared in plan.inputs]
    try:
        quote = rating_engine.load(plan).quote({**row[labels].to_dict(), **changes})
    except rating_engine.PolicyError as error:
        return error.code, error.field
    raise AssertionError(f"priced at {quote[plan.name]}")


def term(plan, name):
    return next(term for term in plan.models[0].terms if term.name == name)
