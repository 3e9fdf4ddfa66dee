"""The expressions of a plan whose values matter: axes, table keys and comparisons."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from rating_engine.parity.reference.outline import Name, Outline, arguments_of, expressions_of
from rating_engine.plan.schema import Model, Table


@dataclass(frozen=True, eq=False)
class Site:
    """An expression and where it is read. `loop` gives each loop variable's list."""

    node: ast.expr
    each: str = ""
    in_model: bool = False
    loop: Mapping[str, str] = field(default_factory=dict)

    def reads(self, outline: Outline) -> list[Name]:
        return list(outline.reads(self.node, self.each, self.loop))

    def bare_input(self, outline: Outline) -> Name | None:
        if not isinstance(self.node, ast.Name | ast.Attribute) or outline.lookup(self.node, self.each, self.loop):
            return None
        names = outline.route(self.node, self.each, self.loop).names
        return names[-1] if names and names[-1] in outline.inputs else None


class TableUse(NamedTuple):
    table: Table
    keys: list[Site]


class Threshold(NamedTuple):
    """A comparison, `min`, `max` or `clip`, which switches where `difference` crosses zero."""

    difference: Site


def switches(outline: Outline) -> Iterator[TableUse | Threshold]:
    """Each distinct one in the plan."""
    seen = set()
    for part in outline.definitions.values():
        for text in expressions_of(part):
            for switch in _switches(outline, Site(outline.parse(text), part.each, isinstance(part, Model))):
                name, sites = (switch.table.name, switch.keys) if isinstance(switch, TableUse) else ("", [*switch])
                identity = (name, part.each, *(ast.dump(site.node) for site in sites))
                if identity not in seen:
                    seen.add(identity)
                    yield switch


def _switches(outline: Outline, site: Site) -> Iterator[TableUse | Threshold]:
    if lookup := outline.lookup(site.node, site.each, site.loop):
        keys = [
            Site(expression, site.each, loop=site.loop if sees_loop else {})
            for expression, sees_loop in outline.key_expressions(lookup)
        ]
        yield TableUse(lookup.table, keys)
        shares = [Site(outline.parse(lookup.column.share_of), site.each)] if lookup.column.shares else []
        for key in (*keys, *shares):
            yield from _switches(outline, key)
        return
    children = [child for child in ast.iter_child_nodes(site.node) if isinstance(child, ast.expr)]
    pairs: list[tuple[ast.expr, ast.expr]] = []
    match site.node:
        case ast.GeneratorExp(element, clauses):
            site = replace(site, loop=outline.inside(clauses, site.each, site.loop))
            children = [element, *(test for clause in clauses for test in clause.ifs)]
        case ast.Compare(left, _, [ast.List(options) | ast.Tuple(options)]):
            pairs = [(left, option) for option in options]
        case ast.Compare(left, _, others):
            pairs = list(pairwise([left, *others]))
        case ast.Call(ast.Name(function)) as call:
            children = arguments_of(call)
            pairs = [(children[0], other) for other in children[1:] if function in ("min", "max", "clip")]
    for left, right in pairs:
        yield Threshold(replace(site, node=ast.BinOp(left, ast.Sub(), right)))
    for child in children:
        yield from _switches(outline, replace(site, node=child))
