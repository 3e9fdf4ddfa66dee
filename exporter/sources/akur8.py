"""Akur8's fitted-model JSON. No schema is published, so whatever is not recognised is refused."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

from exporter.errors import ExportError, refused_term
from exporter.recovery.terms import make_term
from exporter.sources.effect_tables import Variables, link_scale, table_term
from exporter.tables.cells import read_decimal
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import AbsentRule, Axis, Bins, BSpline, Link, Source, Term
from rating_engine.plan.values import is_missing, read_number
from rating_engine.plan.wording import shown

_LINKS: dict[str, Link] = {"LOG": "log", "LOGIT": "logit"}
_EFFECT_KEYS = ("linkType", "intercept", "coefficients", "interactionsCoefficients")
_NOTED_KEYS = ("name", "projectName", "projectType", "exposure", "targetDividedByExposure")
_OTHER_KEYS = ("lossType", "target", "date", "stratification", "stratificationLevelUsage", "metrics")
_SOUNDS_LIKE_AN_EFFECT = re.compile("spline|knot|coef|offset|effect|continuous|factor|interact", re.I)


def read_akur8(
    document: Mapping[str, Any],
    name: str,
    *,
    numeric: Collection[str] = (),
    splines: Mapping[str, Any] = {},
    ignore: Collection[str] = (),
) -> Plan:
    """`numeric` variables take their nearest level; `splines` replace tables; `ignore` vouches for unknown keys."""
    numeric, ignore = ({names} if isinstance(names, str) else set(names) for names in (numeric, ignore))
    _refuse_unknown_keys(document, ignore)
    if not isinstance(link := document.get("linkType"), str) or link not in _LINKS:
        raise ExportError(f"linkType is {shown(link)}; only {' and '.join(_LINKS)} are known")
    tables = dict(_tables(document, link == "LOG"))
    known = {variable for variables in tables for variable in variables}
    if unknown := sorted((numeric - known) | {variable for variable in splines if (variable,) not in tables}):
        raise ExportError(f"{shown(unknown[0])} is not one of its variables: {', '.join(map(shown, sorted(known)))}")
    variables = Variables(name)

    def axis_for(variable: str, labels: Sequence[str]) -> tuple[Axis, Sequence[str]]:
        levels, blanks = [label for label in labels if not is_missing(label)], list(filter(is_missing, labels))
        if len(blanks) > 1 or not levels:
            raise ExportError(f"{shown(variable)} must have at most one blank level, and at least one other")
        missing: AbsentRule = "coefficient" if blanks else "error"
        if variable not in numeric and variable not in splines:
            return variables.text_axis(variable, levels, missing), [*levels, *blanks]
        points = _points(variable, levels)
        of = variables.declare(variable, "number", optional=bool(blanks))
        return Axis(of=of, bins=_nearest(list(points)), missing=missing), [*points.values(), *blanks]

    terms = []
    for names, effects in tables.items():
        if len(names) == 1 and names[0] in splines:
            if any(is_missing(label) for (label,) in effects):
                raise refused_term(names[0], "it has a missing level, which a spline has not", "Keep its table")
            terms.append(_spline_term(names[0], variables.declare(names[0], "number"), splines[names[0]]))
        else:
            terms.append(table_term(names, effects, axis_for))
    intercept = _effect(document.get("intercept"), "intercept", link == "LOG")
    return variables.plan(_LINKS[link], intercept, terms, _source(document))


def _refuse_unknown_keys(document: Mapping[str, Any], ignore: Collection[str]) -> None:
    for key, value in document.items():
        if key in (*_EFFECT_KEYS, *_NOTED_KEYS, *_OTHER_KEYS, *ignore) or value in (None, "", [], {}):
            continue
        is_remark = isinstance(value, bool) or (isinstance(value, str) and not re.match(r"\s*[\[{]", value))
        if not is_remark or (value and _SOUNDS_LIKE_AN_EFFECT.search(key)):
            raise ExportError(
                f"the key {shown(key)} is not known, and could hold an effect on the price. If it is a spline, give it "
                f"with splines. Once you are sure that nothing is lost, name the key under ignore"
            )


def _tables(document: Mapping[str, Any], multiplies: bool) -> Iterator[tuple[tuple[str, ...], dict[Any, float]]]:
    def items(node: Any, path: str) -> Iterator[tuple[str, Any, str]]:
        if not isinstance(node, dict):
            raise ExportError(f"{path} must be an object, not {shown(node)}")
        return ((key, value, f"{path}.{key[:60]}") for key, value in node.items())

    for variable, table, path in items(document.get("coefficients"), "coefficients"):
        yield (variable,), {(level,): _effect(value, at, multiplies) for level, value, at in items(table, path)}
    for first, partners, path in items(document.get("interactionsCoefficients") or {}, "interactionsCoefficients"):
        for second, grid, grid_path in items(partners, path):
            effects = {
                (row, column): _effect(value, at, multiplies)
                for row, cells, row_path in items(grid, grid_path)
                for column, value, at in items(cells, row_path)
            }
            yield (first, second), effects


def _effect(value: Any, path: str, multiplies: bool) -> float:
    try:
        if not math.isfinite(number := read_number(value)):
            raise ValueError("is not a finite number")
        return link_scale(number, multiplies)
    except ValueError as error:
        raise ExportError(f"{path}: {shown(value)} {error}") from None


def _points(variable: str, labels: Sequence[str]) -> dict[Decimal, str]:
    """Labels by their numbers, in order. Some exports write them with a decimal comma."""
    points: dict[Decimal, str] = {}
    for label in labels:
        try:
            if points.setdefault(point := read_decimal(label.strip(), "" if "," in label else "."), label) != label:
                raise ValueError(f"is the same number as {shown(points[point])}")
        except ValueError as error:
            raise ExportError(f"{shown(variable)} is named as numeric, but its level {shown(label)} {error}") from None
    return dict(sorted(points.items()))


def _nearest(points: Sequence[Decimal]) -> Bins:
    """Each level takes the values nearer to it than to any other. A tie goes to the lower."""
    middles = [float((low + high) / 2) for low, high in pairwise(points)]
    top = float(points[-1]) if middles else math.nextafter(float(points[0]), math.inf)
    return Bins(edges=(float(points[0]), *middles, top), closed="right", below="constant", above="constant")


def _spline_term(variable: str, of: str, given: Any) -> Term:
    """From a mapping of knots, coefficients and degree, those three in order, or a SciPy BSpline."""
    try:
        parts = getattr(given, "tck", given)
        if isinstance(parts, Mapping):
            if set(parts) != {"knots", "coefficients", "degree"}:
                raise ValueError
            parts = parts["knots"], parts["coefficients"], parts["degree"]
        knots, coefficients, degree = [*map(float, parts[0])], [*map(float, parts[1])], parts[2]
        if degree not in (1, 2, 3) or not all(map(math.isfinite, knots)):
            raise ValueError
    except (TypeError, ValueError, LookupError):
        cause = "its spline needs finite knots, coefficients, and a degree of 1, 2 or 3"
        raise refused_term(variable, cause, "Give exactly those three") from None
    spline = BSpline(degree=int(degree), knots=tuple(knots))
    if len(coefficients) == len(knots) and not any(coefficients[spline.size :]):
        del coefficients[spline.size :]  # the zeros with which SciPy's splrep pads them
    if len(coefficients) != spline.size or spline.size <= degree:
        cause = f"{len(knots)} knots of degree {degree} do not go with {len(coefficients)} coefficients"
        raise refused_term(variable, cause, "Give the full knot vector, with each end knot degree + 1 times")
    if degree > 1 and spline.domain != (knots[0], knots[-1]):
        cause = (
            "its knots are not clamped, so Akur8's tangents at the first and last knot lie outside the spline's domain"
        )
        raise refused_term(variable, cause, f"Give a spline whose end knots each appear {degree + 1} times")
    return make_term(variable, [Axis(of=of, bspline=spline)], coefficients)


def _source(document: Mapping[str, Any]) -> Source:
    def text(key: str) -> str:
        return str(value) if isinstance(value := document.get(key), str | bool) else ""

    return Source(
        library="Akur8",
        family=text("lossType").lower(),
        response=text("target"),
        details={key: text(key) for key in _NOTED_KEYS if text(key)},
    )
