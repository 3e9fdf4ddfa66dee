"""One value's relativity against another's."""

from collections.abc import Mapping
from math import exp
from typing import Any

import rating_engine
from exporter.errors import ExportError
from exporter.shaping.excerpts import excerpt, parts_by_name, words_read
from exporter.shaping.probes import effect_probe
from exporter.shaping.terms import PlacedTerm, PlanOrPath, as_plan, find_term, listed, require_log_link
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Table


def relativity(plan: PlanOrPath, term: str, a: Any, b: Any) -> float:
    """What a term charges at `a` for each 1 that it charges at `b`.

    Each is a value of the variable that the term reads: a density for a term over `log(density)`. A term that reads
    several takes a tuple in the order of its axes, or a dict by name.
    """
    analysis = check_plan(plan := as_plan(plan))
    placed = find_term(plan, analysis, term)
    require_log_link(placed.model, "a relativity")
    variables = _variables(plan, analysis, placed)
    lists = [each for each in plan.inputs if each.type == "list"]
    own = plan.replace(inputs=(*lists, *variables), models=(), steps=())
    probe = excerpt(own, [effect_probe(placed.model.replace(each=""), placed.term)])
    engine = rating_engine.load(probe)

    def effect(value: Any) -> float:
        if isinstance(value, Mapping):
            labels = {each.name: each.label for each in variables}
            policy = {labels.get(name, str(name)): given for name, given in value.items()}
        else:
            values = value if isinstance(value, tuple | list) else (value,)
            if len(values) != len(variables):
                wanted = listed([each.label for each in variables])
                raise ExportError(f"{value!r} does not give one value for each of {wanted} in term {placed.name!r}")
            policy = {each.label: given for each, given in zip(variables, values, strict=True)}
        return float(engine.quote(policy)[probe.outputs[0]])

    return exp(effect(a) - effect(b))


def _variables(plan: Plan, analysis: Analysis, placed: PlacedTerm) -> list[Input]:
    """An input for each name that the term reads. A step, or a list item's field, is given directly."""
    parts = parts_by_name(plan)
    if isinstance(items := parts.get(placed.model.each), Input):
        parts |= {field.name: field for field in items.fields}
    read: list[str] = []
    for axis in placed.term.axes:
        for name in sorted(names(axis.of), key=axis.of.find):
            part = parts[name]
            read += sorted(words_read(part) & parts.keys()) if isinstance(part, Table) else [name]
    variables = []
    for name in dict.fromkeys(read):
        part = parts[name]
        if not isinstance(part, Input | Table):
            kind: Any = analysis.type_of(name, placed.model.each)
            variables.append(Input(name=name, type=kind))
        elif isinstance(part, Input) and part.type != "list":
            variables.append(part)
    return variables
