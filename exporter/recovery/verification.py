"""Compares a plan with the library's own `predict`, and keeps the boundary cases that every load replays."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import rating_engine
from exporter.errors import ExportError
from exporter.recovery.fitted import Fitted
from exporter.recovery.terms import Floats, read_by
from rating_engine.errors import PolicyError
from rating_engine.parity.boundary import named_boundary_policies
from rating_engine.parity.cases import case_for, reference_cases
from rating_engine.parity.reference import Reference
from rating_engine.parity.tolerance import PARITY, response_tolerance, source_precision
from rating_engine.plan.expressions.functions import MATHS
from rating_engine.plan.expressions.syntax import operations
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Case, Forest, Term
from rating_engine.plan.wording import counted
from rating_engine.results import Quote

# Libraries hold a probability this far from 0 and 1, or find a small one by subtracting from 1.
_PROBABILITY_SLACK = 2e-14
_ROWS_EXPLAINED_AT_ONCE = 50_000
_MAX_FAILED_CALLS = 200
Policy = dict[str, Any]
Policies = dict[str, Policy]

MAX_PRICED_CASES = 1_000
MAX_REFUSED_CASES = 200
_UNPACKED_CASES = 300  # up to this many, each case varies one thing, which makes a failure easy to read
_ALWAYS_COMPARED = 5_000
_MAX_BOUNDARIES = 100_000
_PLATFORM_DEPENDENT = {*MATHS, "**"} - {"sqrt"}


class Mismatch(ExportError):
    """The plan and the library give different answers."""


class Compared(NamedTuple):
    expected: Floats  # the library's answers; NaN where it has none
    tolerances: Floats


class Verifier:
    """Holds a plan of one model against the library. `offset` is the part that `predict` must be handed."""

    precision = PARITY

    def __init__(self, plan: Plan, fitted: Fitted, offset: str) -> None:
        self.plan, self.model, self.fitted, self.offset = plan, plan.models[0], fitted, offset
        self._library_error = ""
        self.engine = rating_engine.load(plan, verify=False)
        linear = self.model.replace(link="identity", power=None)
        self._linear = rating_engine.load(plan.replace(models=(linear,)), verify=False)

    def check_data(self) -> str:
        """Compares every row that the plan prices, and says how that went."""
        data = self._data()
        book = self._book(data)
        scored = self.engine.score(book)
        actual = np.asarray(scored[self.model.name], dtype=float)
        priced = ~np.isnan(actual)
        report = f"{counted(int(priced.sum()), 'row')} of the data"
        if not priced.all():
            first = int(priced.argmin())
            count, cause = counted(int((~priced).sum()), "row"), scored["error"].iloc[first]
            refused = f"{count}, the first at index {data.index[first]}: {cause}"
            if not priced.any():
                raise ExportError(f"there is nothing to verify the export on, since the plan refuses all {refused}")
            data, book, actual, report = data[priced], book[priced], actual[priced], f"{report} (it refuses {refused})"

        expected = self._predict(data)
        # Most rows are so close that their contributions need not be worked out.
        closeness = self.precision if self.model.link in ("log", "identity") else 0.0
        tolerances = closeness * np.abs(actual)
        doubtful = np.flatnonzero(~(np.abs(actual - expected) <= tolerances))
        for start in range(0, len(doubtful), _ROWS_EXPLAINED_AT_ONCE):
            rows = doubtful[start : start + _ROWS_EXPLAINED_AT_ONCE]
            tolerances[rows] = self._tolerances(book.iloc[rows])
        self._require_match(actual, Compared(expected, tolerances), lambda row: f"row {data.index[row]} of the data")
        return report

    def check_policies(self, frame: pd.DataFrame, actual: Floats, place: Callable[[int], str]) -> Compared:
        """Compares made-up policies, which the plan prices at `actual`."""
        compared = Compared(self._predict(frame), self._tolerances(self._book(frame)))
        self._require_match(actual, compared, place)
        return compared

    def _data(self) -> pd.DataFrame:
        return self.fitted.inputs.widened()

    def _book(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self.fitted.inputs.for_engine(frame)

    def _tolerances(self, book: pd.DataFrame) -> Floats:
        model = self.model
        explained = self._linear.score(book, explain=True)
        effects = explained[[f"{model.name}.{name}" for name in model.term_names]].to_numpy(dtype=float)
        offsets = np.asarray(explained[model.name], dtype=float) - model.intercept - effects.sum(axis=1)
        contributions = np.column_stack([np.full(len(book), model.intercept), offsets, effects])
        slack = 0.0 if model.link in ("log", "identity", "power") else _PROBABILITY_SLACK
        precision = source_precision(model)
        if self.fitted.rounding:  # as two more contributions, which cancel as the library's did
            cancelled = self.fitted.rounding(book) / precision / 2
            contributions = np.column_stack([contributions, cancelled, -cancelled])
        return np.asarray(response_tolerance(model, contributions, precision) + slack)

    def _predict(self, frame: pd.DataFrame, gaps: bool = False) -> Floats:
        """One call, unless it raises: then the rows are halved to find those that the library has no answer for."""
        offsets = self.fitted.inputs.evaluate(self.offset, frame) if self.offset else np.zeros(len(frame))
        answers, pending, failures = np.full(len(frame), np.nan), [slice(0, len(frame))], 0
        while pending and failures < _MAX_FAILED_CALLS:
            rows = pending.pop()
            try:
                with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                    answers[rows] = np.ravel(self.fitted.predict(frame.iloc[rows], offsets[rows]))
            except ExportError:
                raise
            except Exception as error:  # each library has its own, and some are bare
                failures, self._library_error = failures + 1, f" ({type(error).__name__}: {str(error)[:400]})"
                if (middle := (rows.start + rows.stop) // 2) > rows.start:
                    pending += [slice(middle, rows.stop), slice(rows.start, middle)]
                elif not (gaps or self.fitted.has_gaps):
                    break
        return answers

    def _require_match(self, actual: Floats, compared: Compared, place: Callable[[int], str]) -> None:
        expected, library = compared.expected, self.fitted.source.library
        unanswered = np.isnan(expected)
        wrong = ~(np.abs(actual - expected) <= compared.tolerances)
        if self.fitted.has_gaps and unanswered.mean() < 0.5:
            wrong &= ~unanswered
        if not wrong.any():
            return
        row = int(wrong.argmax())
        answer = f"has no answer{self._library_error}" if unanswered[row] else f"gives {float(expected[row])!r}"
        raise Mismatch(
            f"the export does not match {library} at {place(row)}: the plan gives {float(actual[row])!r} and "
            f"{library} {answer}.{self._likely_cause()}"
        )

    def _likely_cause(self) -> str:
        inputs = self.fitted.inputs
        for declared in self.plan.inputs:
            dtype = inputs.data[inputs.column(declared.name)].dtype
            if declared.type == "number" and dtype.kind in "iu" and dtype.itemsize < 8:
                return (
                    f" Column {declared.label!r} is {dtype}, in which powers overflow and logarithms lose digits;"
                    " refit with it as float64."
                )
        return ""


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
    if verifier.fitted.in_doubt:
        doubtful = verifier.fitted.in_doubt(verifier.fitted.inputs.for_library([policies[name] for name in quotes]))
        quotes = dict(itertools.compress(quotes.items(), ~doubtful))
    sensitive = _edge_sensitive_terms(plan)
    unportable = _unportable(plan, sensitive, {name: policies[name] for name in quotes}) if sensitive else set()
    # NumPy's logarithm is not always the engine's. That matters only for a value short enough for a policy to have.
    moot = {name for name in unportable if not _is_short(_changes(policies[name], policies["base"]))}
    unportable -= moot
    singles = asked = [name for name in quotes if name not in moot]
    kept = [name for name in singles if name not in unportable]
    if len(kept) > _UNPACKED_CASES:
        packed = dict(_packed(plan, policies["base"], [policies[name] for name in kept]))
        packed_quotes = _quotes(verifier, packed)
        policies, quotes, kept = policies | packed, quotes | packed_quotes, list(packed_quotes)[:MAX_PRICED_CASES]
        # The packed policies hold every single change between them, unless some of them overflow.
        covered = len(packed_quotes) == len(packed) < len(singles) / 2
        asked = [*singles[:_ALWAYS_COMPARED], *sorted(unportable), *packed_quotes] if covered else [*singles, *kept]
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
            cases.append(case_for(reference, policies[name], name, portable=bool(sensitive)))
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


def _is_short(policy: Policy) -> bool:
    return all(float(f"{value:.13g}") == value for value in policy.values() if isinstance(value, float))


def _labels(plan: Plan, term: Term | Forest) -> set[str]:
    read = read_by(term)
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


def _edge_sensitive_terms(plan: Plan) -> list[Term | Forest]:
    """Those in which the last bit of a logarithm could move a policy over an edge."""
    model = plan.models[0]
    terms = [
        term
        for term in model.terms
        if any(not (axis.polynomial or axis.hinges) and operations(axis.of) & _PLATFORM_DEPENDENT for axis in term.axes)
    ]
    forests = [one for one in model.forests if any(operations(part.of) & _PLATFORM_DEPENDENT for part in one.features)]
    return [*terms, *forests]


def _unportable(plan: Plan, sensitive: list[Term | Forest], policies: Policies) -> set[str]:
    """Policies that another platform might answer differently. They are compared here, but make no cases."""
    terms = [term for term in sensitive if isinstance(term, Term)]
    reduced = plan.models[0].replace(terms=terms, link="identity", power=None, offset="")
    reference = Reference(plan.replace(models=(reduced,)))
    labels = set().union(*(_labels(plan, term) for term in sensitive))
    verdicts: dict[tuple[Any, ...], Case | None] = {}
    unportable = set()
    for name, policy in policies.items():
        if (values := tuple(map(policy.get, labels))) not in verdicts:
            verdicts[values] = case_for(reference, policy)
        if not (case := verdicts[values]) or not case.expected:
            unportable.add(name)
    return unportable
