"""Writes a worksheet by reading a quote's registers back."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from rating_engine.errors import PolicyError
from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.values import is_missing
from rating_engine.scoring.compiler.context import Read
from rating_engine.scoring.compiler.graph import Node, Scope
from rating_engine.scoring.layout import Layout, Registers
from rating_engine.scoring.quoting import Policy, Quoter, sent_value
from rating_engine.scoring.refusals import sent_text, spell_value
from rating_engine.worksheet import Worksheet


class Explainer:
    """Runs the same operations as a quote, and a few more whose results only a worksheet shows."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._plan, self._inputs = layout, layout.plan, layout.plan.analysis.space.inputs
        self._quoter = Quoter(layout, [*layout.shown.values(), *layout.positions.values()])

    def warm(self) -> None:
        with suppress(PolicyError):
            self.explain({})

    def explain(self, given: Policy) -> Worksheet:
        quoter, layout = self._quoter, self._layout
        policy, registers, ended, refusals = quoter.begin(given)
        quote = quoter.conclude(policy, registers, ended, refusals, trace=True)
        ids = {name: quoter.ids(policy, registers, name) for name in self._plan.analysis.space.lists}
        lines = []
        for working in self._plan.workings:
            anchor = layout.shown[working.anchor]
            scope, first = anchor.scope, registers.start(anchor)
            for row in range(registers.rows(scope)):
                if registers.needed[first + row]:
                    rows = self._rows_above(registers, scope, row)
                    read = partial(self._read, registers, rows)
                    items = [(one[-1], int(registers.read(layout.positions[one], rows[one]))) for one in rows if one]
                    line = working.write(read, partial(self._show, policy, read, items))
                    label = " ".join(f"{self._inputs[name].label}[{ids[name][index]}]" for name, index in items)
                    lines.append(replace(line, item=label) if label else line)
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

    def _show(
        self, policy: dict[str, Any], read: Read, items: list[tuple[str, int]], formula: Formula, node: Node
    ) -> str:
        number, texts = read(node), self._plan.texts(formula) if formula.type == "text" else ()
        if formula.op == "input" and formula.type == "text" and number == len(texts):
            item = items[-1 if formula.in_loop else 0][1] if items else None
            sent = sent_value(policy, self._inputs[formula.value], item)
            return "missing" if is_missing(sent) else sent_text(sent)
        if formula.rounded and formula.places is not None and number == number:
            return f"{number:.{formula.places}f}"
        if self._layout.shown[node].exact and formula.type == "number" and number == number:
            number = float(f"{number:.14g}")  # the digits beyond are the double's, not the amount's
        return spell_value(number, formula.type, texts)
