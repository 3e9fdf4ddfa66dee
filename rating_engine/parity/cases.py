"""Verification cases whose answers are the reference evaluator's."""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from rating_engine.errors import PolicyError
from rating_engine.parity.boundary import named_boundary_policies
from rating_engine.parity.reference import Reference, Working
from rating_engine.parity.tolerance import PARITY, link_tolerance, response_tolerance
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import REFERENCE_CASE, Case, Model
from rating_engine.plan.values import spell
from rating_engine.results import Quote

DEFAULT_LIMIT = 300
JUMP = 1e6  # a change of this many tolerances is a step in the price, which no tolerance should cover


def reference_cases(plan: Plan, limit: int = DEFAULT_LIMIT) -> tuple[Case, ...]:
    """Cases at the plan's boundaries. Every load replays them, which is why the default limit is modest."""
    reference = Reference(plan)
    cases = (case_for(reference, policy, name) for name, policy in named_boundary_policies(reference, limit).items())
    return tuple(case for case in cases if case)


def typical_values(plan: Plan) -> dict[str, Any]:
    """The policy of the case that holds a plan's reference values, if it has one."""
    return next((dict(case.policy) for case in plan.cases if case.name == REFERENCE_CASE), {})


def typical_case(plan: Plan, typical: Mapping[str, Any]) -> Case | None:
    """The case that holds these reference values. One that leaves no price gives way to that of a priced case.

    An input without a typical value is left out, so that a breakdown leaves it alone. The case may then be `invalid`.
    """
    reference = Reference(plan)
    wanted = {one.label: typical[one.label] for one in plan.inputs if one.label in typical and one.type != "list"}

    def is_priced(policy: Mapping[str, Any]) -> bool:
        return _attempt(lambda: reference.quote(policy)).status in ("priced", "referred")

    priced = next((dict(case.policy) for case in plan.cases if case.status == "priced"), None)
    if wanted and priced and not is_priced(wanted):
        if not is_priced(moved := priced | wanted):
            moved = priced
            for label, value in 2 * list(wanted.items()):  # one value may be priced only after a later one
                if moved.get(label) != value and is_priced(moved | {label: value}):
                    moved[label] = value
        wanted = {label: moved[label] for label in wanted if label in moved}
    return case_for(reference, wanted, REFERENCE_CASE) if wanted else None


def with_typical_case(plan: Plan, typical: Mapping[str, Any]) -> Plan:
    """For a plan made from others, which hands on their reference values."""
    if not typical or typical_values(plan) or not (case := typical_case(plan, typical)):
        return plan
    return plan.replace(cases=(*plan.cases, case))


def case_for(reference: Reference, policy: Mapping[str, Any], name: str = "", *, portable: bool = True) -> Case | None:
    """`expectation` as a whole case, for a policy of JSON values."""
    case = expectation(reference, policy, portable=portable)
    return case and case.replace(name=name, policy=dict(policy))


def expectation(reference: Reference, policy: Mapping[str, Any], *, portable: bool) -> Case | None:
    """What any engine whose models obey the parity rule must answer, as a case without its policy.

    An output that such engines could disagree on, like a premium rounded from a model's result on the very half
    cent, is left out. If they could disagree on the status, reasons or notes, there is no case.
    A `portable` case also holds on a platform whose `exp` and `log` differ in their last bit.
    """
    try:
        working = reference.work(policy)
    except PolicyError:
        return Case(status="invalid", origin="reference")
    quote = _attempt(working.quote)
    expected = dict(quote)
    tolerances = {}
    for output, value in quote.items():
        part = reference.outline.definitions[output]
        if isinstance(part, Model):
            sizes = [response_tolerance(part, working.contributions[output, one]) for one in working.records(part.each)]
            tolerances[output] = float(max(sizes, default=0.0))
        elif floats := [abs(one) for one in _values(value) if isinstance(one, float)]:
            tolerances[output] = PARITY * max(1.0, working.scale(output), *floats)
    alternatives = list(_other_answers(reference, working))
    if portable:
        alternatives.append(("", [_attempt(reference.work(policy, skew).quote) for skew in (-1, 1)]))
    for model, others in alternatives:
        if any(_verdict(other) != _verdict(quote) for other in others):
            return None
        for output in [output for output in expected if output != model]:
            pairs = [
                pair for other in others for pair in zip(_values(quote[output]), _values(other[output]), strict=True)
            ]
            drift = max((abs(one - other) for one, other in pairs), default=0.0) if output in tolerances else None
            if drift is not None and drift <= JUMP * tolerances[output]:
                tolerances[output] += drift
            elif any(one != other for one, other in pairs):
                del expected[output]
    return Case(
        status=quote.status,
        expected={output: as_json(value) for output, value in expected.items()},
        tolerances={output: size for output, size in tolerances.items() if output in expected},
        origin="reference",
    )


def as_json(value: Any) -> Any:
    """An output as a case holds it: amounts and dates as text."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value if isinstance(value, int | float) else spell(value)


def _attempt(quote: Callable[[], Quote]) -> Quote:
    try:
        return quote()
    except PolicyError:
        refused = Quote()
        refused.status = "invalid"
        return refused


def _verdict(quote: Quote) -> tuple[object, ...]:
    return quote.status, quote.reasons, {note[:2] for note in quote.notes}


def _values(value: Any) -> list[Any]:
    return [one for inner in value.values() for one in _values(inner)] if isinstance(value, dict) else [value]


def _other_answers(reference: Reference, working: Working) -> Iterator[tuple[str, list[Quote]]]:
    """For each model, the quotes with its linear predictor at either end of its tolerance."""
    for model in reference.plan.models:
        records = [one for one in working.records(model.each) if (model.name, one) in working.contributions]
        slack = {one: float(link_tolerance(working.contributions[model.name, one])) for one in records}
        shifted = (working.shifted(model.name, {one: sign * size for one, size in slack.items()}) for sign in (-1, 1))
        yield model.name, [_attempt(other.quote) for other in shifted]
