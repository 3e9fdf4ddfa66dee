"""The policy that a price is explained against, when the caller gives none."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rating_engine.errors import RatingError
from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import NO_ITEMS, REFERENCE_CASE, Input
from rating_engine.plan.values import is_missing

if TYPE_CHECKING:
    from rating_engine.scoring.breakdowns.differences import Record


class References:
    """A plan's reference values. It is false if there are none."""

    def __init__(self, plan: Plan) -> None:
        typical = next((case.policy for case in plan.cases if case.name == REFERENCE_CASE), {})
        self._plan, self._typical = plan, {label: one for label, one in typical.items() if not isinstance(one, list)}
        self._exist = bool(typical) or any(at.input.reference is not None for at in inputs_at(plan.inputs))

    def __bool__(self) -> bool:
        return self._exist

    def apply(self, policy: "Record") -> dict[str, Any]:
        """The policy, with each input that has a reference value set to it."""
        if not self._exist:
            raise RatingError(
                f"{self._plan.name} has no reference values, so give a policy to compare with; or state `reference` "
                "for the manual's inputs, or export the model again"
            )
        return _record(self._plan.inputs, {**policy, **self._typical})


def _record(inputs: Sequence[Input], sent: "Record") -> dict[str, Any]:
    record = {declared.label: sent.get(declared.label) for declared in inputs}
    for declared in inputs:
        if declared.type != "list" and declared.reference is not None:
            record[declared.label] = declared.reference
        elif declared.type == "list" and not is_missing(items := record[declared.label]):
            kept: Any = () if declared.reference == NO_ITEMS else items
            record[declared.label] = [_record(declared.fields, item) for item in kept]
    return record
