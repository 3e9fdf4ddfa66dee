"""Verifies a plan at all its boundaries, and keeps enough of them as the cases that every load replays."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from exporter.errors import ExportError
from exporter.recovery.verification import Verifier
from rating_engine.errors import PolicyError
from rating_engine.parity.boundary import named_boundary_policies
from rating_engine.parity.cases import case_for
from rating_engine.parity.reference import Reference
from rating_engine.plan.expressions import names
from rating_engine.plan.schema import Case, Plan, Term
from rating_engine.results import Quote

Policies = dict[str, dict[str, Any]]

MAX_PRICED_CASES = 1_000
MAX_REFUSED_CASES = 200
_UNPACKED_CASES = 300  # up to this many, each case varies one thing, which makes a failure easy to read
_MAX_BOUNDARIES = 100_000
_INEXACT_FUNCTION = re.compile(r"\b(exp|log|sin|cos|tanh)\w*\(|\*\*")


def verified_cases(verifier: Verifier, own_tails: bool = False) -> tuple[list[Case], int]:
    """The cases, and the number of policies compared. With `own_tails`, the library has no say in extrapolations."""
    plan, output = verifier.plan, verifier.model.name
    reference = Reference(plan)
    cells = sum(len(term.coefficients) for term in verifier.model.terms)
    policies = named_boundary_policies(reference, min(5_000 + 3 * cells, _MAX_BOUNDARIES))
    quotes = _quotes(verifier, policies)
    if not quotes:
        raise ExportError("no made-up policy can be priced, so the export cannot be verified")
    refused = [name for name in policies if name not in quotes]
    kept = list(quotes)
    if len(kept) > _UNPACKED_CASES:
        packed = dict(islice(_packed(plan, {name: policies[name] for name in quotes}), MAX_PRICED_CASES))
        packed_quotes = _quotes(verifier, packed)
        policies, quotes, kept = policies | packed, quotes | packed_quotes, list(packed_quotes)

    asked = [
        name
        for name, quote in quotes.items()
        if not (own_tails and any(note.kind == "extrapolation" for note in quote.notes))
    ]
    base = next(iter(policies.values()))
    expected, tolerances = verifier.check_policies(
        verifier.fitted.inputs.for_library([policies[name] for name in asked]),
        np.array([quotes[name][output] for name in asked]),
        lambda row: _place(plan, asked[row], _changes(policies[asked[row]], base)),
    )
    answers = {name: row for row, name in enumerate(asked) if not np.isnan(expected[row])}

    fragile = _fragile_part(plan)
    cases = []
    for name in [*kept, *refused[:MAX_REFUSED_CASES]]:
        if (row := answers.get(name)) is None:
            cases.append(case_for(reference, policies[name], name, portable=fragile is not None))
        elif fragile is None or _is_settled(case_for(fragile, policies[name])):
            answer, tolerance = {output: float(expected[row])}, {output: float(tolerances[row])}
            cases.append(Case(name=name, policy=policies[name], expected=answer, tolerances=tolerance, origin="source"))
    return [case for case in cases if case], len(answers)


def _quotes(verifier: Verifier, policies: Policies) -> dict[str, Quote]:
    quotes = {}
    for name, policy in policies.items():
        with suppress(PolicyError):
            quotes[name] = verifier.engine.quote(policy)
    return quotes


def _changes(policy: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    return {label: value for label, value in policy.items() if value != base.get(label)}


def _labels(plan: Plan, term: Term) -> set[str]:
    read = set().union(*(names(axis.of) for axis in term.axes))
    return {declared.label for declared in plan.inputs if declared.name in read}


def _place(plan: Plan, name: str, changes: dict[str, Any]) -> str:
    terms = [repr(term.name) for term in plan.models[0].terms if _labels(plan, term) & changes.keys()]
    return f"the made-up policy {name!r}" + (f", which tests term {' and '.join(terms[:3])}" if terms else "")


def _packed(plan: Plan, policies: Policies) -> Iterator[tuple[str, dict[str, Any]]]:
    """Inputs that share no term are varied at once, so that few cases reach every coefficient."""
    family = {declared.label: frozenset([declared.label]) for declared in plan.inputs}
    for term in plan.models[0].terms:
        joined = frozenset().union(*(family[label] for label in _labels(plan, term)))
        family.update(dict.fromkeys(joined, joined))
    base = next(iter(policies.values()))
    queues = defaultdict(list)
    for policy in policies.values():
        changes = _changes(policy, base)
        if len(families := {family[label] for label in changes}) == 1:
            queues[families.pop()].append(changes)
    yield "base", base
    for number, together in enumerate(zip_longest(*queues.values(), fillvalue={}), start=1):
        yield f"boundaries {number}", base | {label: value for changes in together for label, value in changes.items()}


def _fragile_part(plan: Plan) -> Reference | None:
    """An evaluator of just the terms in which the last bit of a logarithm could move a policy over an edge."""
    model = plan.models[0]
    fragile = [
        term
        for term in model.terms
        if any(not (axis.polynomial or axis.hinges) and _INEXACT_FUNCTION.search(axis.of) for axis in term.axes)
    ]
    reduced = model.replace(terms=fragile, link="identity", power=None, offset="")
    return Reference(plan.replace(models=(reduced,))) if fragile else None


def _is_settled(case: Case | None) -> bool:
    return case is not None and bool(case.expected)
