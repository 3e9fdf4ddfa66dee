"""Score a rating plan: `load` it, then `quote`, `explain` or `score`."""

from typing import TYPE_CHECKING

from rating_engine.errors import DeclinedError, PlanError, PolicyError, RatingError
from rating_engine.lazy import lazy_names

if TYPE_CHECKING:
    from rating_engine.breakdown import Breakdown
    from rating_engine.plan.plans import Plan
    from rating_engine.results import Quote
    from rating_engine.scoring.engine import Engine, load
    from rating_engine.worksheet import Worksheet

__all__ = [
    "Breakdown",
    "DeclinedError",
    "Engine",
    "Plan",
    "PlanError",
    "PolicyError",
    "Quote",
    "RatingError",
    "Worksheet",
    "load",
]

__getattr__ = lazy_names(
    __name__,
    {
        "Breakdown": "breakdown",
        "Engine": "scoring.engine",
        "Plan": "plan.plans",
        "Quote": "results",
        "Worksheet": "worksheet",
        "load": "scoring.engine",
    },
)
