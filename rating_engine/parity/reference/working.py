"""Every model, step and rule of a plan, worked out for one policy."""

import ast
from collections.abc import Iterable, Mapping
from copy import copy
from decimal import Decimal
from typing import Any, NamedTuple

from rating_engine.errors import PolicyError
from rating_engine.parity.reference.arithmetic import exact
from rating_engine.parity.reference.models import ModelReader
from rating_engine.parity.reference.outline import Name, Outline, expressions_of
from rating_engine.parity.reference.records import Record
from rating_engine.parity.reference.scope import Outcome, Scope, every
from rating_engine.parity.reference.tables import TableIndex
from rating_engine.plan.expressions.analysis import Output
from rating_engine.plan.limits import MAX_AMOUNT_DIGITS
from rating_engine.plan.schema import Rule
from rating_engine.results import DeclinedQuote, Note, Quote, Reason


class Prepared(NamedTuple):
    """What all the policies of a plan share."""

    outline: Outline
    indexes: Mapping[str, TableIndex]
    models: Mapping[str, ModelReader]
    rules: tuple[Rule, ...]
    outputs: tuple[Output, ...]


class Working:
    """Works everything out up front; only what the outputs and rules read can refuse the policy or add a note."""

    def __init__(self, prepared: Prepared, policy: Record, skew: int = 0) -> None:
        self._prepared, self._policy, self._skew = prepared, policy, skew
        self._outcomes: dict[tuple[str, Record], Outcome] = {}
        self.contributions: dict[tuple[str, Record], list[float]] = {}
        for name in prepared.outline.order:
            self._work_out(name)

    def quote(self) -> Quote:
        rules = [(rule, record) for rule in self._prepared.rules for record in self.records(rule.each)]
        applied = [rule for rule, record in rules if self._outcomes[rule.name, record].value]
        reasons = tuple(dict.fromkeys(Reason(rule.action, rule.name, rule.message) for rule in applied))
        if any(reason.action == "decline" for reason in reasons):
            declined = DeclinedQuote()
            declined.reasons = reasons
            return declined
        notes: dict[Note, None] = {}
        quote = Quote()

        def read(part: Rule | Output) -> None:
            values = every(lambda record: self._read(part, record, notes), self.records(part.each))
            if not isinstance(part, Rule):
                ids = [record.id for record in self.records(part.each)]
                quote[part.name] = dict(zip(ids, values, strict=True)) if part.each else values[0]

        parts: list[Rule | Output] = [*self._prepared.rules, *self._prepared.outputs]
        every(read, parts)
        quote.status, quote.notes, quote.reasons = "referred" if reasons else "priced", tuple(notes), reasons
        return quote

    def records(self, each: str) -> list[Record]:
        return list(self._policy.values[each]) if each else [self._policy]

    def scale(self, step: str) -> float:
        """The largest number that was added or subtracted on the way to a step."""
        records = self.records(self._prepared.outline.definitions[step].each)
        return max((self._outcomes[step, record].scale for record in records), default=0.0)

    def scope(self, owner: str, record: Record, *, in_model: bool = False) -> Scope:
        outline, indexes = self._prepared[:2]
        return Scope(outline, indexes, self._outcomes, self._policy, record, owner, in_model, self._skew)

    def shifted(self, model: str, shifts: Mapping[Record, float]) -> "Working":
        """The same policy with one model's linear predictor moved, and what follows from it worked out again."""
        other = copy(self)
        other._outcomes, other.contributions = dict(self._outcomes), dict(self.contributions)
        for record, shift in shifts.items():
            try:
                scope = self.scope(model, record)
                value = self._prepared.models[model].response(scope, [*self.contributions[model, record], shift])
                other._outcomes[model, record] = self._outcomes[model, record]._replace(value=value)
            except PolicyError as error:
                other._outcomes[model, record] = Outcome(refusals=error.refusals)
        for name in self._prepared.outline.downstream(model)[1:]:
            other._work_out(name)
        return other

    def put(self, name: Name, value: Any, affected: Iterable[str]) -> None:
        """Changes an input, of the first item if it is a list's, and works out again just the definitions given."""
        self.records(name.each)[0].values[name.name] = value
        for part in affected:
            self._work_out(part)

    def _work_out(self, name: str) -> None:
        outline, model = self._prepared.outline, self._prepared.models.get(name)
        for record in self.records(outline.definitions[name].each):
            scope = self.scope(name, record, in_model=model is not None)
            try:
                if model:
                    self.contributions[name, record] = model.contributions(scope)
                    value = model.response(scope, self.contributions[name, record])
                else:
                    value = scope.value(outline.parse(expressions_of(outline.definitions[name])[0]))
                scale = 0.0 if model else max(scope.summands, default=0.0)
                self._outcomes[name, record] = Outcome(value, tuple(scope.notes), (), scale)
            except PolicyError as error:
                self._outcomes[name, record] = Outcome(refusals=error.refusals)

    def _read(self, part: Rule | Output, record: Record, notes: dict[Note, None]) -> Any:
        scope = self.scope(part.name, record)
        value = scope.read(record, part.name)
        notes |= scope.notes
        if isinstance(part, Rule):
            return value
        if part.type not in ("amount", "integer"):
            return {"number": float, "boolean": bool, "text": str}.get(part.type, lambda day: day)(value)
        units = exact(value) * 10**part.places
        assert units == int(units), f"{part.name} has more decimal places than its type allows"
        if abs(units) >= 10**MAX_AMOUNT_DIGITS:
            raise scope.refuse("undefined", f"{part.name} has too many digits", ast.Name(part.name))
        return Decimal(f"{int(units)}e-{part.places}") if part.type == "amount" else int(units)
