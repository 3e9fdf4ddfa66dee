"""Lowers a plan's inputs: the slots that a policy is loaded into, and the checks that each declaration asks for."""

import math

import numpy as np

from rating_engine.plan.expressions.formula import InputAt, lists_to
from rating_engine.plan.limits import MAX_INTEGER, MAX_ITEMS
from rating_engine.plan.schema import Input
from rating_engine.plan.values import EARLIEST_DAY, ZERO_DAYS, read_ordinal, spell
from rating_engine.results import Note
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.context import Context
from rating_engine.scoring.compiler.dates import LAST_DAY
from rating_engine.scoring.compiler.graph import LARGEST, Node
from rating_engine.scoring.refusals import Site, Wording, input_site

_TYPE_RANGES: dict[str, tuple[float, float]] = {
    "number": (-LARGEST, LARGEST),
    "integer": (-MAX_INTEGER, MAX_INTEGER),
    "boolean": (0, 1),
    "date": (EARLIEST_DAY, LAST_DAY),
}


class Inputs:
    def __init__(self, context: Context) -> None:
        self.context, self.graph = context, context.graph
        self.values: dict[str, Node] = {}
        self.absent: dict[str, Node] = {}
        self.checks: list[Node] = []  # NaN where an input breaks its own declaration
        self._declared: dict[str, Node] = {}  # the first of those for each input
        self.links: dict[str, Node] = {}  # by input: the row of the item that it is the id of
        inputs = context.analysis.space.inputs.values()
        for at in inputs:
            if at.input.type == "list":
                self._list(at)
            else:
                self._scalar(at)
        for at in inputs:
            if at.input.id_of:
                self._link(at)

    def _slot(self, at: InputAt, view: op.View, texts: tuple[str, ...] = ()) -> Node:
        return self.graph.add(op.Load(at, view, texts), scope=lists_to(at.holder))

    def site(self, at: InputAt, site: Site) -> Site:
        site.item = self.graph.ordinal(lists_to(at.holder)) if at.parent else None
        return site

    def _require(self, at: InputAt, slot: Node, checked: Node) -> None:
        absent = self.absent[at.path] = self.graph.add(op.IS_MISSING, slot)
        unless_absent = self.graph.select(absent, self.graph.constant(0), checked, "declaration")
        self._declared[at.path] = checked if at.input.required else unless_absent
        self.checks.append(self._declared[at.path])

    def _list(self, at: InputAt) -> None:
        length, least, most = self._slot(at, "value"), at.input.min_items, at.input.max_items or MAX_ITEMS
        self._require(at, length, self.graph.check(length, self.site(at, input_site(at, least, most)), least, most))
        self.graph.open_scope(lists_to(at.path), self._slot(at, "count"))

    def _key(self, at: InputAt) -> Node:
        """What an id is compared by."""
        return self.identity(at.path) if at.input.type == "text" else self.values[at.path]

    def _link(self, at: InputAt) -> None:
        graph, space, key = self.graph, self.context.analysis.space, self._key(at)
        target, ids = space.inputs[at.input.id_of], space.id_of(at.input.id_of)
        assert ids
        order, start, count = graph.match(graph.lift(key, lists_to(at.holder)), self._key(ids), lists_to(target.holder))
        wording = Wording("unseen_level", "", f" is not the id of any of {target.label}")
        site = self.site(at, Site(at, at.label, (wording,), at.input.type, at.path))
        # If the list or one of its ids is refused itself, that is the fault, and not this.
        sound = graph.gather(op.Gather("refusal"), self._key(ids), graph.constant(1), order.scope, order.scope[:-1])
        sound = graph.add(op.AFTER, self._declared[target.path], sound)
        count = graph.add(op.AFTER, sound, graph.add(op.AFTER, key, count))
        found = graph.add(op.Check(1, LARGEST), count, site=site, shown=self.values[at.path])
        self.links[at.path] = graph.add(
            op.AFTER, found, graph.take(order, order.scope, graph.add(op.AFTER, found, start))
        )
        is_left_out = self.absent[at.path] if at.input.optional and at.input.default is None else graph.constant(0)
        self.checks.append(graph.select(is_left_out, graph.constant(0), found, "declaration"))

    def _scalar(self, at: InputAt) -> None:
        declared, graph = at.input, self.graph
        levels = self.context.analysis.levels.get(at.path, ())
        slot = self._slot(at, "value", levels)
        low, high = _range(declared, len(levels))
        site = self.site(at, input_site(at, low, high, self.context.analysis.spellings(at.path)))
        checked = graph.check(slot, site, low, high, whole=declared.type in ("integer", "boolean"))
        if declared.values and declared.type != "text":
            checked = self._among_values(at, checked)
        elif declared.type == "date" and low <= max(ZERO_DAYS):
            checked = self._not_zero(at, checked)
        self._require(at, slot, checked)
        value = graph.add(op.Written(None if declared.type == "number" else 0), checked)
        if declared.default is not None:
            value = graph.select(self.absent[at.path], self._default(at, slot), value)
            note = Note("default", at.label, f"missing, so the default {declared.default} was used")
            graph.note(note, self.absent[at.path], value, high=0)
        self.values[at.path] = value
        if at.parent and at.parent.input.id == declared.name:
            wording = Wording("wrong_type", "", " is the id of an earlier item; each needs its own")
            site = self.site(at, Site(at, at.label, (wording,), declared.type, at.path))
            self.checks.append(graph.add(op.REPEATED, self._key(at), graph.owners[slot.scope], site=site))

    def _among_values(self, at: InputAt, checked: Node) -> Node:
        allowed = np.unique([read_ordinal(value, at.input.type) for value in at.input.values])
        wording = Wording("unseen_level", "", " is not among the values allowed")
        site = Site(at, at.label, (wording,), at.input.type, at.path, tuple(map(spell, at.input.values)))
        return self.graph.pick(
            self.graph.add(op.Find(allowed), checked), [*allowed, math.nan], self.site(at, site), checked
        )

    def _not_zero(self, at: InputAt, checked: Node) -> Node:
        graph, cause = self.graph, " is what a spreadsheet makes of an empty date or 0; send the real date, or none"
        site = Site(at, at.label, (Wording("out_of_range", "", cause, as_sent=True, added=True),), "date", at.path)
        away = graph.add(op.ABSOLUTE, graph.add(op.SUBTRACT, checked, graph.constant(sum(ZERO_DAYS) / 2)))
        return graph.add(
            op.AFTER, graph.add(op.Check(1, LARGEST), away, site=self.site(at, site), shown=checked), checked
        )

    def _default(self, at: InputAt, slot: Node) -> Node:
        if at.input.type == "text":
            assert isinstance(slot.operation, op.Load)
            return self.graph.whole(self.graph.add(op.Default(slot.operation), scope=()))
        return self.graph.constant(read_ordinal(at.input.default, at.input.type))

    def _view(self, path: str, view: op.View, texts: tuple[str, ...]) -> Node:
        """Another reading of a text input. It is refused, or takes its default, just when the input does."""
        at, graph = self.context.analysis.space.inputs[path], self.graph
        node = slot = self._slot(at, view, texts)
        if at.input.default is not None:
            node = graph.select(self.absent[path], self._default(at, slot), slot)
        return graph.add(op.AFTER, self.values[path], node)

    def identity(self, path: str) -> Node:
        return self._view(path, "identity", ())

    def unpadded(self, path: str) -> Node:
        """The identity of a number without the zeros that it was sent with. Other text gets one that no text has."""
        return self._view(path, "unpadded", ())

    def prefix(self, path: str, prefixes: tuple[str, ...]) -> Node:
        """The position of the longest of the folded prefixes that starts the input, or how many there are."""
        return self._view(path, "prefix", prefixes)


def _range(declared: Input, levels: int) -> tuple[float, float]:
    if declared.type == "text":
        return 0, levels - bool(declared.values)
    low, high = _TYPE_RANGES[declared.type]
    least, most = (low if declared.min is None else declared.min), (high if declared.max is None else declared.max)
    return max(low, least), min(high, most)
