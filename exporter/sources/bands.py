"""Bins from a library's edges."""

import math
from collections.abc import Iterable
from typing import Any, Literal

from rating_engine.plan.schema import Bins


def open_bins(edges: Iterable[float], closed: Literal["left", "right"], **fields: Any) -> Bins:
    """A plan's edges are finite, so an infinite outer edge becomes an open end with a nominal edge."""
    given = [float(edge) + 0.0 for edge in edges]
    finite = [edge for edge in given if math.isfinite(edge)] or [0.0]
    step = max(1.0, *(abs(edge) * 1e-6 for edge in finite))
    if given[0] == -math.inf:
        given[0] = finite[0] - step
        fields |= {"below": "open", "exclude_lowest": False}
    if given[-1] == math.inf:
        given[-1] = finite[-1] + step
        fields |= {"above": "open", "exclude_highest": False}
    return Bins(edges=tuple(given), closed=closed, **fields)
