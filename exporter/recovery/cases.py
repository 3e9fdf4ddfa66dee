"""Verifies a plan at all its boundaries, and keeps enough of them as the cases that every load replays."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

import rating_engine
from exporter.errors import ExportError
from exporter.recovery.verification import Compared, Verifier
from rating_engine.errors import PolicyError
from rating_engine.parity.boundary import named_boundary_policies
from rating_engine.parity.cases import case_for, reference_cases
from rating_engine.parity.reference import Reference
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Case, Forest, Term
from rating_engine.results import Quote

Policy = dict[str, Any]
Policies = dict[str, Policy]

MAX_PRICED_CASES = 1_000
MAX_REFUSED_CASES = 200
_UNPACKED_CASES = 300  # up to this many, each case varies one thing, which makes a failure easy to read
_ALWAYS_COMPARED = 5_000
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
    fragile = _fragile_terms(plan)
    unsettled = _unsettled(plan, fragile, {name: policies[name] for name in quotes}) if fragile else set()
    singles = asked = list(quotes)
    kept = [name for name in singles if name not in unsettled]
    if len(kept) > _UNPACKED_CASES:
        packed = dict(_packed(plan, policies["base"], [policies[name] for name in kept]))
        packed_quotes = _quotes(verifier, packed)
        policies, quotes, kept = policies | packed, quotes | packed_quotes, list(packed_quotes)[:MAX_PRICED_CASES]
        # The packed policies hold every single change between them, unless some of them overflow.
        covered = len(packed_quotes) == len(packed) < len(singles) / 2
        asked = [*singles[:_ALWAYS_COMPARED], *sorted(unsettled), *packed_quotes] if covered else [*singles, *kept]
    asked = list(dict.fromkeys(asked))
    if own_tails:
        asked = [name for name in asked if not any(note.kind == "extrapolation" for note in quotes[name].notes)]

    def compare(chosen: list[str]) -> Compared:
        return verifier.check_policies(
            verifier.fitted.inputs.for_library([policies[name] for name in chosen]),
            np.array([quotes[name][output] for name in chosen]),
            lambda row: _place(plan, chosen[row], _changes(policies[chosen[row]], policies["base"])),
        )

    try:
        expected, tolerances = compare(asked)
    except ExportError:
        if len(singles) > _ALWAYS_COMPARED and not own_tails:
            compare(singles)  # to name the one change at fault
        raise
    answers = {name: row for row, name in enumerate(asked) if not np.isnan(expected[row])}

    cases = []
    for name in [*kept, *refused[:MAX_REFUSED_CASES]]:
        if (row := answers.get(name)) is None:
            cases.append(case_for(reference, policies[name], name, portable=bool(fragile)))
        else:
            answer, tolerance = {output: float(expected[row])}, {output: float(tolerances[row])}
            cases.append(Case(name=name, policy=policies[name], expected=answer, tolerances=tolerance, origin="source"))
    return [case for case in cases if case], len(answers)


def carried_cases(plan: Plan, cases: list[Case]) -> list[Case]:
    """For a plan that was changed after it was verified: the cases that still hold, and new ones if any do not."""
    engine = rating_engine.load(plan, verify=False)

    def holds(case: Case) -> bool:
        try:
            quote = engine.quote(case.policy)
        except PolicyError:
            return case.status == "invalid"
        close = (abs(quote[name] - value) <= case.tolerances[name] for name, value in case.expected.items())
        return case.status != "invalid" and all(close)

    kept = {case.name: case for case in cases if holds(case)}
    if len(kept) == len(cases):
        return cases
    fresh = {case.name: case for case in reference_cases(plan.replace(cases=tuple(kept.values())))}
    both = (fresh | kept).values()
    priced, refused = ([case for case in both if (case.status == "invalid") == invalid] for invalid in (False, True))
    return priced[:MAX_PRICED_CASES] + refused[:MAX_REFUSED_CASES]


def _quotes(verifier: Verifier, policies: Policies) -> dict[str, Quote]:
    quotes = {}
    for name, policy in policies.items():
        with suppress(PolicyError):
            quotes[name] = verifier.engine.quote(policy)
    return quotes


def _changes(policy: Policy, base: Policy) -> Policy:
    return dict(itertools.filterfalse(base.items().__contains__, policy.items()))


def _labels(plan: Plan, term: Term | Forest) -> set[str]:
    read = set().union(*(names(part.of) for part in (term.axes if isinstance(term, Term) else term.features)))
    return {declared.label for declared in plan.inputs if declared.name in read}


def _place(plan: Plan, name: str, changes: Policy) -> str:
    terms = [repr(term.name) for term in plan.models[0].terms if _labels(plan, term) & changes.keys()]
    return f"the made-up policy {name!r}" + (f", which tests term {' and '.join(terms[:3])}" if terms else "")


def _packed(plan: Plan, base: Policy, policies: list[Policy]) -> Iterator[tuple[str, Policy]]:
    """Inputs that share no term are varied at once, so that few cases reach every coefficient."""
    family = {declared.label: frozenset([declared.label]) for declared in plan.inputs}
    for term in plan.models[0].terms:
        joined = frozenset().union(*(family[label] for label in _labels(plan, term)))
        family.update(dict.fromkeys(joined, joined))
    queues = defaultdict(list)
    for policy in policies:
        changes = _changes(policy, base)
        if len(families := {family[label] for label in changes}) == 1:
            queues[families.pop()].append(changes)
    yield "base", base
    for number, together in enumerate(itertools.zip_longest(*queues.values(), fillvalue={}), start=1):
        yield f"boundaries {number}", base | {label: value for changes in together for label, value in changes.items()}


def _fragile_terms(plan: Plan) -> list[Term | Forest]:
    """Those in which the last bit of a logarithm could move a policy over an edge."""
    terms = [
        term
        for term in plan.models[0].terms
        if any(not (axis.polynomial or axis.hinges) and _INEXACT_FUNCTION.search(axis.of) for axis in term.axes)
    ]
    forests = plan.models[0].forests
    return [*terms, *(one for one in forests if any(_INEXACT_FUNCTION.search(feature.of) for feature in one.features))]


def _unsettled(plan: Plan, fragile: list[Term | Forest], policies: Policies) -> set[str]:
    """Policies that another platform might answer differently. They are compared here, but make no cases."""
    terms = [term for term in fragile if isinstance(term, Term)]
    reduced = plan.models[0].replace(terms=terms, link="identity", power=None, offset="")
    reference = Reference(plan.replace(models=(reduced,)))
    labels = set().union(*(_labels(plan, term) for term in fragile))
    verdicts: dict[tuple[Any, ...], Case | None] = {}
    unsettled = set()
    for name, policy in policies.items():
        if (values := tuple(map(policy.get, labels))) not in verdicts:
            verdicts[values] = case_for(reference, policy)
        if not (case := verdicts[values]) or not case.expected:
            unsettled.add(name)
    return unsettled
