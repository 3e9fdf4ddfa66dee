"""The least of a plan that some of its parts need, so that a book need hold no other columns."""

import ast
from collections.abc import Iterable, Sequence

from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Model, Step, Table

Named = Input | Table | Model | Step


def parts_by_name(plan: Plan) -> dict[str, Named]:
    parts: tuple[Named, ...] = (*plan.inputs, *plan.tables, *plan.models, *plan.steps)
    return {part.name: part for part in parts}


def words_read(part: Named) -> set[str]:
    """Every name and attribute in a part's expressions: all the parts that it reads, and perhaps more."""
    if isinstance(part, Input):
        return set()
    if isinstance(part, Table):
        texts = [key.of or key.name for key in part.keys]
    elif isinstance(part, Step):
        texts = [part.formula, part.each]
    else:
        texts = [
            part.offset,
            part.each,
            *(axis.of for term in part.terms for axis in term.axes),
            *(c.of for c in part.checks),
        ]
    nodes = (node for text in texts if text for node in ast.walk(parse(text)))
    return {node.id if isinstance(node, ast.Name) else getattr(node, "attr", "") for node in nodes}


def needed_by(parts: dict[str, Named], names: Iterable[str]) -> set[str]:
    """The named parts and all that they read, directly or not."""
    needed: set[str] = set()
    waiting = set(names)
    while waiting := (waiting & parts.keys()) - needed:
        needed |= waiting
        waiting = set().union(*(words_read(parts[name]) for name in waiting))
    return needed


def assemble(parts: dict[str, Named], outputs: Sequence[str]) -> Plan:
    """A plan of the outputs and the parts that they need, without rules or cases."""
    needed = needed_by(parts, outputs)
    kept = [part for name, part in parts.items() if name in needed]
    return Plan(
        format_version=1,
        name="excerpt",
        inputs=tuple(part for part in kept if isinstance(part, Input)),
        tables=tuple(part for part in kept if isinstance(part, Table)),
        models=tuple(part for part in kept if isinstance(part, Model)),
        steps=tuple(part for part in kept if isinstance(part, Step)),
        outputs=tuple(outputs),
    )


def unused_prefix(plan: Plan) -> str:
    """A start that no name in the plan has."""
    taken = {*parts_by_name(plan), *(field.name for each in plan.inputs for field in each.fields)}
    prefix = "probe"
    while any(name.startswith(prefix) for name in taken):
        prefix += "_"
    return prefix


def excerpt(plan: Plan, probes: Sequence[Model | Step]) -> Plan:
    """A plan whose outputs are the probes, in order and under names of their own, reading the parts of `plan`."""
    parts, prefix = parts_by_name(plan), unused_prefix(plan)
    named = {f"{prefix}{index}": probe.replace(name=f"{prefix}{index}") for index, probe in enumerate(probes)}
    return assemble({**parts, **named}, list(named))
