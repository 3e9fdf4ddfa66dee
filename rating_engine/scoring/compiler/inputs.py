"""Lowers a plan's inputs: the slots that a policy is loaded into, and the checks that each declaration asks for."""

import math
from dataclasses import replace

import numpy as np

from rating_engine.plan.formula import InputAt
from rating_engine.plan.limits import MAX_INTEGER, MAX_ITEMS, MAX_PAIRED_ITEMS
from rating_engine.plan.schema import Input
from rating_engine.plan.values import EARLIEST_DAY, read_ordinal, spell
from rating_engine.results import Note
from rating_engine.scoring.compiler.context import Context
from rating_engine.scoring.compiler.exact import Value, whole
from rating_engine.scoring.compiler.graph import LARGEST, Node, Scope
from rating_engine.scoring.kernel import layout as op
from rating_engine.scoring.refusals import Site, Wording, input_site
from rating_engine.scoring.slots import Slot, View

FIRST_DAY, LAST_DAY = read_ordinal("0001-01-01", "date"), read_ordinal("9999-12-31", "date")
_TYPE_RANGES: dict[str, tuple[float, float]] = {
    "number": (-LARGEST, LARGEST),
    "integer": (-MAX_INTEGER, MAX_INTEGER),
    "boolean": (0, 1),
    "date": (EARLIEST_DAY, LAST_DAY),
}


class Inputs:
    def __init__(self, context: Context) -> None:
        self.context, self.graph = context, context.graph
        self.slots: dict[Node, Slot] = {}
        self.scopes: dict[str, Scope] = {}
        self.values: dict[str, Value] = {}
        self.absent: dict[str, Node] = {}
        self.checks: list[Node] = []  # NaN where an input breaks its own declaration
        self._pairs: dict[tuple[str, str], tuple[Scope, Node]] = {}
        for at in context.analysis.space.inputs.values():
            if at.input.type == "list":
                self._list(at)
            else:
                self._scalar(at)

    def _slot(self, at: InputAt, view: View, texts: tuple[str, ...] = ()) -> Node:
        scope = self.scopes[at.parent.name] if at.parent else self.graph.policy
        node = self.graph.add(op.SLOT, scope=scope, tag=(at.path, view, texts if view == "prefix" else ()))
        if node not in self.slots:
            self.slots[node] = Slot(at, view, texts, self._most_items(at.input), self.context.analysis)
        return node

    def _most_items(self, declared: Input) -> int:
        return MAX_PAIRED_ITEMS if declared.name in self.context.analysis.space.paired else MAX_ITEMS

    def _require(self, at: InputAt, slot: Node, checked: Node) -> None:
        absent = self.absent[at.path] = self.graph.add(op.IS_MISSING, slot)
        unless_absent = self.graph.select(absent, self.graph.constant(0), checked, "declaration")
        self.checks.append(checked if at.input.required else unless_absent)

    def _list(self, at: InputAt) -> None:
        length, most = self._slot(at, "value"), self._most_items(at.input)
        self._require(at, length, self.graph.check(length, input_site(at, 0, most), 0, most))
        self.scopes[at.path] = self.graph.open_scope(at.path, self._slot(at, "count"))

    def _scalar(self, at: InputAt) -> None:
        declared, graph = at.input, self.graph
        levels = self.context.analysis.levels.get(at.path, ())
        slot = self._slot(at, "value", levels)
        low, high = _range(declared, len(levels))
        site = input_site(at, low, high, self.slots[slot].spellings)
        checked = graph.check(slot, site, low, high, whole=declared.type in ("integer", "boolean"))
        if declared.values and declared.type != "text":
            checked = self._among_values(at, checked)
        self._require(at, slot, checked)
        value = self.context.exact.written(checked) if declared.type == "number" else whole(checked)
        if declared.default is not None:
            value = self.context.exact.select(self.absent[at.path], self._default(at, slot), value)
            note = Note("default", at.label, f"missing, so the default {declared.default} was used")
            graph.note(note, self.absent[at.path], value.node, high=0)
        self.values[at.path] = replace(value, texts=levels)
        if at.parent and at.parent.id == declared.name:
            wording = Wording("wrong_type", "", " is the id of an earlier item; each needs its own")
            site = Site(at, at.label, (wording,), declared.type, at.path)
            ids = self.identity(at.path) if declared.type == "text" else checked
            self.checks.append(graph.add(op.REPEATED, ids, self.scopes[at.parent.name].position, site=site))

    def _among_values(self, at: InputAt, checked: Node) -> Node:
        allowed = np.unique([read_ordinal(value, at.input.type) for value in at.input.values])
        wording = Wording("unseen_level", "", " is not among the values allowed")
        site = Site(at, at.label, (wording,), at.input.type, at.path, tuple(map(spell, at.input.values)))
        return self.graph.pick(self.graph.find(checked, allowed), [*allowed, math.nan], site, checked)

    def _default(self, at: InputAt, slot: Node) -> Value:
        if at.input.type == "text":
            return whole(self.graph.constant(self.slots[slot].default()))
        return self.context.exact.constant(read_ordinal(at.input.default, at.input.type))

    def _view(self, path: str, view: View, texts: tuple[str, ...]) -> Node:
        """Another reading of a text input. It is refused, or takes its default, just when the input does."""
        at, graph = self.context.analysis.space.inputs[path], self.graph
        node = slot = self._slot(at, view, texts)
        if at.input.default is not None:
            node = graph.select(self.absent[path], self._default(at, slot).node, slot)
        return graph.add(op.AFTER, self.values[path].node, node)

    def identity(self, path: str) -> Node:
        return self._view(path, "identity", ())

    def prefix(self, path: str, prefixes: tuple[str, ...]) -> Node:
        """The position of the longest of the folded prefixes that starts the input, or how many there are."""
        return self._view(path, "prefix", prefixes)

    def pairs(self, each: str, items: str) -> tuple[Scope, Node]:
        """The scope of a loop over `items` for each of `each`, and each of its rows' row among the items."""
        if (each, items) not in self._pairs:
            graph, count = self.graph, self.scopes[items].count
            scope = graph.open_scope(items, count, self.scopes[each])
            self._pairs[each, items] = scope, graph.add(op.ADD, graph.add(op.STARTS, count), scope.position)
        return self._pairs[each, items]


def _range(declared: Input, levels: int) -> tuple[float, float]:
    if declared.type == "text":
        return 0, levels - bool(declared.values)
    low, high = _TYPE_RANGES[declared.type]
    return low if declared.min is None else max(declared.min, low), high if declared.max is None else min(
        declared.max, high
    )
