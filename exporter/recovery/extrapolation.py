"""`extrapolate=`: the actuary's own rule outside the data, in place of the library's."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, get_args

import numpy as np
from scipy import sparse

from exporter.errors import ExportError
from exporter.recovery.fitted import Extrapolate, Tail
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Probe, clamped, term_from_mapping
from rating_engine.plan.schema import Axis, Term


def with_tails(
    terms: Sequence[Term], extrapolate: Extrapolate, aliases: Mapping[str, str], inputs: Inputs
) -> tuple[Term, ...]:
    rules = _rules_by_term(terms, extrapolate, aliases)
    return tuple(_with_tail(term, rules[term.name], inputs) if term.name in rules else term for term in terms)


def _rules_by_term(terms: Sequence[Term], extrapolate: Extrapolate, aliases: Mapping[str, str]) -> dict[str, Tail]:
    if extrapolate is None:
        return {}
    for rule in extrapolate.values() if isinstance(extrapolate, Mapping) else [extrapolate]:
        if rule not in get_args(Tail):
            raise ExportError(f'extrapolate= takes "linear" or "constant", or a dict of them by term, not {rule!r}')
    ranged = [term.name for term in terms if not all(axis.levels for axis in term.axes)]
    if not isinstance(extrapolate, Mapping):
        return dict.fromkeys(ranged, extrapolate)
    known = {_squeezed(alias): name for alias, name in aliases.items()} | {_squeezed(name): name for name in ranged}
    rules: dict[str, Tail] = {}
    for given, rule in extrapolate.items():
        name = given if given in ranged else known.get(_squeezed(given))
        if name is None or name not in ranged:
            raise ExportError(f"extrapolate= names {given!r}, but the terms with a range are: {', '.join(ranged)}")
        if rules.setdefault(name, rule) != rule:
            raise ExportError(f"extrapolate= gives term {name!r} two different rules")
    return rules


def _squeezed(name: str) -> str:
    """Libraries respace and requote a formula's text."""
    return "".join(str(name).split()).replace('"', "'")


def _with_tail(term: Term, rule: Tail, inputs: Inputs) -> Term:
    axes, matrices = zip(*(_bounded(axis, rule, inputs) for axis in term.axes), strict=True)
    if all(old.basis.__class__ is new.basis.__class__ for old, new in zip(term.axes, axes, strict=True)):
        return term.replace(axes=axes)
    size = math.prod(term.shape)
    covariance = np.reshape(term.covariance, (size, size)) if term.covariance else None
    mapping = sparse.csr_array(reduce(sparse.kron, map(sparse.csr_array, matrices)))
    marks, taken = {}, np.zeros(mapping.shape[0], bool)
    for field in ("blanks", "without_claims", "without_data"):
        reached = abs(mapping) @ np.isin(np.arange(size), getattr(term, field)) > 0
        marks[field], taken = np.flatnonzero(reached & ~taken).tolist(), taken | reached
    return term_from_mapping(term.name, axes, mapping, term.coefficients, covariance).replace(**marks)


def _bounded(axis: Axis, rule: Tail, inputs: Inputs) -> tuple[Axis, Any]:
    """The axis with its new tails, and the matrix from its old coefficients to its new."""
    unchanged = sparse.eye_array(axis.size)
    if axis.bspline:
        return axis.replace(bspline=axis.bspline.replace(below=rule, above=rule)), unchanged
    if bins := axis.bins:
        # A step has no slope, so both rules extend the end bin.
        ends = {side: "constant" for side in ("below", "above") if getattr(bins, side) != "open"}
        return axis.replace(bins=bins.replace(**ends)), unchanged
    if not axis.polynomial or (degree := axis.polynomial.degree) <= (rule == "linear"):
        return axis, unchanged

    # A polynomial has no range, so it becomes the same curve as a spline over the fitted one.
    low, high = inputs.span(axis.of)
    if low == high:
        raise ExportError(f"{axis.of} takes only one value in the data, so it has no range to extrapolate from")
    probe = Probe(Axis(of=axis.of, bspline=clamped([low, high], degree, rule)))
    columns = np.vander(probe.points - axis.polynomial.center, degree + 1, increasing=True)
    matrix = sparse.block_diag([probe.coefficients(columns), *[[[1.0]]] * (axis.missing == "coefficient")])
    return probe.axis.replace(missing=axis.missing), matrix
