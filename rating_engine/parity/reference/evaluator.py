"""The reference evaluator's entry point."""

from collections.abc import Mapping
from typing import Any

from rating_engine.errors import PlanError
from rating_engine.parity.reference.models import ModelReader
from rating_engine.parity.reference.outline import Outline
from rating_engine.parity.reference.records import PolicyReader
from rating_engine.parity.reference.tables import TableIndex
from rating_engine.parity.reference.working import Prepared, Working
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.plans import Plan
from rating_engine.results import Quote


class Reference:
    """Quotes as an Engine does, with SciPy and fractions. Codes and fields match; messages may differ."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.analysis = plan, Analysis(plan)
        if self.analysis.faults:
            raise PlanError(self.analysis.faults)
        self.outline = Outline(self.analysis)
        self._reader = PolicyReader(plan, self.outline, self.analysis.levels)
        self._prepared = Prepared(
            self.outline,
            {table.name: TableIndex(table) for table in plan.tables},
            {model.name: ModelReader(model, self.outline, self.analysis.type_of) for model in plan.models},
            plan.rules,
            tuple(self.analysis.outputs),
        )

    def quote(self, policy: Mapping[str, Any]) -> Quote:
        """Raises PolicyError with every cause for which the policy could be refused."""
        return self.work(policy).quote()

    def work(self, policy: Mapping[str, Any], skew: int = 0) -> Working:
        """Raises PolicyError only for values that break their declarations.

        `skew` moves the results of `exp`, `log` and their like by that many floats, as another platform might.
        """
        return Working(self._prepared, self._reader.read(policy), skew)

    def contributions(self, policy: Mapping[str, Any], model: str, item: int = 0) -> list[float]:
        """A model's intercept, offset and terms on the link scale. `item` counts from 0, for a model with `each`."""
        working = self.work(policy)
        record = working.records(self.outline.definitions[model].each)[item]
        return self._prepared.models[model].contributions(working.scope(model, record, in_model=True))
