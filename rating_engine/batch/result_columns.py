"""The columns that go beside the engine's own: those kept from the book, and the one that names the plan."""

from collections.abc import Iterable, Sequence

from rating_engine.batch.errors import BookError
from rating_engine.plan.plans import Plan

PLAN_COLUMN = "priced_by"
_HASH_DIGITS = 12


def priced_by(plan: Plan, content_hash: str) -> str:
    return " ".join(filter(None, (plan.name, plan.version, content_hash[:_HASH_DIGITS])))


def refuse_clashes(keep: Iterable[str], results: Sequence[str], remedy: str) -> None:
    """Letter case is no difference to Excel, Spark or most databases. `remedy` is a template for the column's name."""
    if PLAN_COLUMN in results:
        raise BookError(f"the plan's output {PLAN_COLUMN!r} clashes with the column that names the plan")
    taken = {name.casefold(): name for name in (*results, PLAN_COLUMN)}
    for name in keep:
        if clash := taken.get(name.casefold()):
            raise BookError(f"the kept column {name!r} clashes with the result {clash!r}; {remedy.format(name)}")
