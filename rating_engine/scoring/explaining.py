"""Writes a worksheet by reading a quote's registers back."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from rating_engine.errors import PolicyError
from rating_engine.scoring.compiler.context import Read, Shown
from rating_engine.scoring.compiler.graph import Node, Scope
from rating_engine.scoring.layout import Layout, Registers
from rating_engine.scoring.quoting import Policy, Quoter
from rating_engine.scoring.records import SentPolicy
from rating_engine.worksheet import Worksheet


class Explainer:
    """Runs the same operations as a quote, and a few more whose results only a worksheet shows."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._plan, self._space = layout, layout.plan, layout.plan.analysis.space
        self._quoter = Quoter(layout, [*layout.shown.values(), *layout.items.values()])

    def warm(self) -> None:
        with suppress(PolicyError):
            self.explain({})

    def explain(self, given: Policy) -> Worksheet:
        quoter, layout = self._quoter, self._layout
        sent, registers, ended = quoter.begin(given)
        quote = quoter.conclude(sent, registers, ended, trace=True)
        labels = self._labels(sent)
        lines = []
        for working in self._plan.workings:
            anchor = layout.shown[working.anchor]
            scope, first = anchor.scope, registers.start(anchor)
            for row in range(registers.rows(scope)):
                if registers.needed[first + row]:
                    rows = self._rows_above(registers, scope, row)
                    read = partial(self._read, registers, rows)
                    line = working.write(read, partial(self._show, sent, read))
                    if scope:
                        line = replace(line, item=self._item(registers, labels, rows))
                    lines.append(line)
        return Worksheet(quote, tuple(lines))

    def _rows_above(self, registers: Registers, scope: Scope, row: int) -> dict[Scope, int]:
        """The row in its own scope and in each above it, from the policy down."""
        if not scope:
            return {(): 0}
        owner = int(registers.read(self._plan.graph.owners[scope], row))
        return {**self._rows_above(registers, scope[:-1], owner), scope: row}

    def _read(self, registers: Registers, rows: dict[Scope, int], node: Node) -> float:
        shown = self._layout.shown[node]
        return registers.read(shown, rows.get(shown.scope, 0))

    def _labels(self, sent: SentPolicy) -> dict[str, list[str]]:
        """Each item's name, such as `sites[S1].buildings[B2]`."""
        labels: dict[str, list[str]] = {}
        for items in self._space.lists:
            at = self._space.inputs[items]
            holders = [f"{label}." for label in labels.get(at.holder, ())] if at.parent else [""]
            names = enumerate(sent.ids(items))
            labels[items] = [f"{holders[sent.holder_of(items, row)]}{at.input.label}[{name}]" for row, name in names]
        return labels

    def _item(self, registers: Registers, labels: dict[str, list[str]], rows: dict[Scope, int]) -> str:
        """The step's own item, and then each loop's."""
        loops = self._plan.loops
        own = max((scope for scope in rows if scope not in loops), key=len)
        return " ".join(
            labels[loops[scope].items if scope in loops else scope[-1]][
                int(registers.read(self._layout.items[scope], row))
            ]
            for scope, row in rows.items()
            if scope and len(scope) >= len(own)
        )

    def _show(self, sent: SentPolicy, read: Read, shown: Shown) -> str:
        is_computed = self._layout.shown[shown.node].exact
        return sent.show(shown, read(shown.node), read(shown.item) if shown.item else 0, is_computed)
