"""Writes a worksheet by reading a quote's registers back."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from rating_engine.errors import PolicyError
from rating_engine.plan.formula import Formula, InputAt
from rating_engine.plan.values import is_missing
from rating_engine.scoring.compiler.exact import Value
from rating_engine.scoring.compiler.graph import Node, Scope
from rating_engine.scoring.compiler.plans import Lowered
from rating_engine.scoring.kernel import layout as at
from rating_engine.scoring.quoting import Desk, Policy, Quoter, sent_value
from rating_engine.scoring.refusals import sent_text, spell_value
from rating_engine.worksheet import Worksheet


class Explainer:
    """Runs the same operations as a quote, and a few more whose results only a worksheet shows."""

    def __init__(self, lowered: Lowered, inputs: dict[str, InputAt]) -> None:
        self._lowered, self._inputs = lowered, inputs
        shown = [node for working in lowered.workings for node in working.reads]
        self._quoter = Quoter(lowered, [*shown, *(scope.position for scope in lowered.graph.scopes[1:])])

    def warm(self) -> None:
        with suppress(PolicyError):
            self.explain({})

    def explain(self, given: Policy) -> Worksheet:
        quoter, program = self._quoter, self._quoter.program
        policy, desk, ended, refusals = quoter.begin(given)
        quote = quoter.conclude(policy, desk, ended, refusals, trace=True)
        ids = {name: quoter.ids(policy, desk, name) for name in self._lowered.ids}
        lines = []
        for working in self._lowered.workings:
            scope, first = working.anchor.scope, program.base + program.register[working.anchor] * desk.stride
            for row in range(int(desk.cells[at.ROWS + scope.number])):
                if desk.needed[first + row]:
                    read = partial(self._read, desk, scope, row)
                    items = [(one.items, int(read(one.position))) for one in (scope.parent, scope) if one and one.items]
                    line = working.write(read, partial(self._show, policy, read, items))
                    label = " ".join(f"{self._inputs[name].label}[{ids[name][index]}]" for name, index in items)
                    lines.append(replace(line, item=label) if label else line)
        return Worksheet(quote, tuple(lines))

    def _read(self, desk: Desk, scope: Scope, row: int, node: Node) -> float:
        while scope is not node.scope and scope.parent:
            scope, row = scope.parent, int(self._read(desk, scope, row, scope.owner))
        program = self._quoter.program
        return float(desk.cells[program.base + program.register[node] * desk.stride + row])

    def _show(
        self, policy: dict[str, Any], read: Any, items: list[tuple[str, int]], formula: Formula, value: Value
    ) -> str:
        number = read(value.node)
        if formula.op == "input" and formula.type == "text" and number == len(value.texts):
            item = items[-1 if formula.in_loop else 0][1] if items else None
            sent = sent_value(policy, self._inputs[formula.value], item)
            return "missing" if is_missing(sent) else sent_text(sent)
        if formula.rounded and formula.places is not None and number == number:
            return f"{number:.{formula.places}f}"
        if value.node.derived and formula.type == "number" and number == number:
            number = float(f"{number:.14g}")  # the digits beyond are the double's, not the amount's
        return spell_value(number, formula.type, value.texts)
