"""One value's relativity against another's."""

from collections.abc import Mapping
from math import exp
from typing import Any

import rating_engine
from exporter.analysis.plans import PlanOrPath, listed, parts_by_name, trimmed_plan, unused_prefix
from exporter.analysis.terms import PlacedTerm, find_term, require_log_link
from exporter.errors import ExportError
from rating_engine.plan.expressions.formula import lists_to
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.schema import Input, Model, Table


def relativity(plan: PlanOrPath, term: str, a: Any, b: Any) -> float:
    """What a term charges at `a` for each 1 that it charges at `b`.

    Each is a value of the variable that the term reads: a density for a term over `log(density)`. A term that reads
    several takes a tuple in the order of its axes, or a dict by name.
    """
    placed = find_term(plan, term)
    require_log_link(placed.model, "a relativity")
    plan, variables = placed.analysis.plan, _variables(placed)
    alone = Model(name=unused_prefix(plan), link="identity", terms=(placed.term,))
    lists = [each for each in plan.inputs if each.type == "list"]
    engine = rating_engine.load(trimmed_plan([*lists, *variables, *plan.tables, alone], [alone.name]))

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
        return float(engine.quote(policy)[alone.name])

    return exp(effect(a) - effect(b))


def _variables(placed: PlacedTerm) -> list[Input]:
    """An input for each name that the term reads. A step, or a list item's field, is given directly."""
    parts = parts_by_name(placed.analysis.plan)
    for items in lists_to(placed.model.each):
        parts |= {field.name: field for field in placed.analysis.space.lists[items].fields}
    read: list[str] = []
    for axis in placed.term.axes:
        for name in sorted(names(axis.of), key=axis.of.find):
            part = parts[name]
            keys = [key.of or key.name for key in part.keys] if isinstance(part, Table) else [name]
            keys += [column.share_of for column in part.columns if column.share_of] if isinstance(part, Table) else []
            read += sorted({each for key in keys for each in names(key)} & parts.keys())
    variables = []
    for name in dict.fromkeys(read):
        part = parts[name]
        if not isinstance(part, Input | Table):
            kind: Any = placed.analysis.type_of(name, placed.model.each)
            variables.append(Input(name=name, type=kind))
        elif isinstance(part, Input) and part.type != "list":
            variables.append(part)
    return variables
