"""Every model, step and rule of a plan, worked out for one policy."""

import ast
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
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
from rating_engine.plan.values import spell
from rating_engine.results import DeclinedQuote, Note, Quote, Reason

_PYTHON_TYPES: dict[str, Callable[[Any], Any]] = {
    "number": float,
    "integer": int,
    "boolean": bool,
    "text": str,
    "date": copy,
}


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
        applied = [(rule, record) for rule, record in rules if self._outcomes[rule.name, record].value]
        reasons = tuple(
            dict.fromkeys(Reason(rule.action, rule.name, self._message(rule, one)) for rule, one in applied)
        )
        if any(reason.action == "decline" for reason in reasons):
            declined = DeclinedQuote()
            declined.reasons = reasons
            return declined
        notes = dict.fromkeys(self._defaulted_links())
        quote = Quote()

        def read(part: Rule | Output) -> None:
            records = self.records(part.each)
            values = every(lambda record: self._read(part, record, notes), records)
            if not isinstance(part, Rule):
                quote[part.name] = _by_id(self._policy, part.each.split("."), dict(zip(records, values, strict=True)))

        parts: list[Rule | Output] = [*self._prepared.rules, *self._prepared.outputs]
        every(read, parts)
        quote.status, quote.notes, quote.reasons = "referred" if reasons else "priced", tuple(notes), reasons
        return quote

    def records(self, each: str) -> list[Record]:
        return self._policy.items(each)

    def scale(self, step: str) -> float:
        """The largest number that was added or subtracted on the way to a step."""
        records = self.records(self._prepared.outline.definitions[step].each)
        return max((self._outcomes[step, record].scale for record in records), default=0.0)

    def scope(self, owner: str, record: Record, *, in_model: bool = False) -> Scope:
        outline, indexes = self._prepared[:2]
        return Scope(outline, indexes, self._outcomes, record.each, record, owner, in_model, self._skew)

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
        shared: dict[Hashable, Outcome] = {}

        def work(scope: Scope) -> Any:
            if not model:
                return scope.value(outline.parse(expressions_of(outline.definitions[name])[0]))
            self.contributions[name, scope.record] = model.contributions(scope)
            scope.summands.clear()
            return model.response(scope, self.contributions[name, scope.record])

        for record in self.records(outline.definitions[name].each):
            scope = self.scope(name, record, in_model=model is not None)
            scope.shared = shared
            self._outcomes[name, record] = scope.outcome(work)

    def _defaulted_links(self) -> Iterator[Note]:
        """A link is checked whether or not a formula reads it, so its default is always used."""
        outline = self._prepared.outline
        for name, link in outline.inputs.items():
            if link.id_of and link.default is not None and any(name.name in x.missing for x in self.records(name.each)):
                yield Note("default", outline.label(name), "took its default")

    def _message(self, rule: Rule, record: Record) -> str:
        outline, scope = self._prepared.outline, self.scope(rule.name, record)

        def shown(found: re.Match[str]) -> str:
            text = found[0][1:-1]
            try:
                value, typed = scope.value(outline.parse(text)), outline.typed(text, rule.each)
            except PolicyError:
                return "missing"
            if typed.rounded and typed.places is not None:
                return f"{_amount(value, typed.places):f}"
            if typed.type == "number" and typed.op != "input":
                value = f"{float(value):.14g}"
            return spell(_PYTHON_TYPES[typed.type](value))

        braced = "|".join(re.escape(f"{{{text}}}") for text in rule.values)
        return re.sub(braced, shown, rule.message) if braced else rule.message

    def _read(self, part: Rule | Output, record: Record, notes: dict[Note, None]) -> Any:
        scope = self.scope(part.name, record)
        value = scope.read(record, part.name)
        notes |= scope.notes
        if isinstance(part, Rule):
            return value
        if part.type not in ("amount", "integer"):
            return _PYTHON_TYPES[part.type](value)
        units = exact(value) * 10**part.places
        assert units == int(units), f"{part.name} has more decimal places than its type allows"
        if abs(units) >= 10**MAX_AMOUNT_DIGITS:
            raise scope.refuse("undefined", f"{part.name} has too many digits", ast.Name(part.name))
        return _amount(value, part.places) if part.type == "amount" else int(units)


def _amount(value: Any, places: int) -> Decimal:
    return Decimal(f"{int(exact(value) * 10**places)}e-{places}")


def _by_id(record: Record, lists: list[str], values: Mapping[Record, Any]) -> Any:
    """A record's value or, for each of the lists that lead to the values, a dict by id."""
    if record in values:
        return values[record]
    return {item.id: _by_id(item, lists[1:], values) for item in record.values[lists[0]].values()}
