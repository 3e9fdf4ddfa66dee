"""Writes a worksheet by reading a quote's registers back."""

from collections.abc import Callable
from contextlib import suppress

from rating_engine.errors import PolicyError
from rating_engine.plan.expressions.formula import InputAt
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import REFERENCE_CASE
from rating_engine.plan.values import is_missing
from rating_engine.scoring.breakdowns.references import References
from rating_engine.scoring.compiler.context import Read, Show, Shown
from rating_engine.scoring.compiler.graph import Node, Scope
from rating_engine.scoring.layout import Layout, Registers
from rating_engine.scoring.quoting import Policy, Quoter
from rating_engine.scoring.records import SentPolicy
from rating_engine.scoring.refusals import SHOWN_LENGTH, sent_text, speller
from rating_engine.worksheet import Line, Worksheet

_CASES_TRIED = 10

Bases = dict[tuple[str, str], tuple[str, float | None]]  # by model and term: the base in words, and the effect there


class Explainer:
    """Runs the same operations as a quote, and a few more whose results only a worksheet shows."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._plan, self._space = layout, layout.plan, layout.plan.analysis.space
        self._quoter = Quoter(layout, [*layout.shown.values(), *layout.items.values()])
        register = self._quoter.program.register
        # For the lines of each scope: the nodes that they read, with their registers and the depth of their own rows.
        self._reads: dict[Scope, dict[Node, tuple[int, int]]] = {}
        self._writers = []
        rules = {rule.name for rule in self._plan.analysis.plan.rules}
        for working in self._plan.workings:
            anchor = layout.shown[working.anchor]
            reads = self._reads.setdefault(anchor.scope, {})
            for node in (working.anchor, *working.reads):
                reads[node] = register[layout.shown[node]], len(layout.shown[node].scope)
            # A referral is a reason even beside a decline, which has no need of it.
            is_rule, marks = working.anchor.tag in rules, self._quoter.program.needed_as[anchor]
            self._writers.append((layout.scopes[anchor.scope], marks, working.anchor, working.write, is_rule))
        self._spellers = _Spellers(layout)
        self._inputs: dict[str, list[tuple[str, InputAt]]] = {}  # by list
        for at in self._space.inputs.values():
            if at.input.type != "list":
                self._inputs.setdefault(at.holder, []).append((at.input.label, at))
        self._descriptions = {
            items: {label: at.input.description for label, at in inputs if at.input.description}
            for items, inputs in self._inputs.items()
        }
        plan = self._plan.analysis.plan
        self._references = References(plan)
        self._baseless = {(model.name, term.name) for model in plan.models for term in model.feature_terms.values()}
        self._bases = self._fixed_bases(plan) if plan.models else {}
        self._baseless -= self._bases.keys()

    def _fixed_bases(self, plan: Plan) -> Bases:
        """Each term at the reference values. The author's first priced case gives the inputs that have none.

        Trees and networks have no base of their own to fall back on, so they take that of the first case to reach them.
        """
        priced = [case for case in plan.cases if case.status == "priced"]
        sample = next((case.policy for case in priced if case.origin == "author" or case.name == REFERENCE_CASE), {})
        bases = self._bases_at(self._references.apply(sample)) if self._references else {}
        for case in priced[:_CASES_TRIED]:
            if case.origin != "source" and (wanted := self._baseless - bases.keys()):  # a source's may be a real policy
                bases |= {term: base for term, base in self._bases_at(case.policy).items() if term in wanted}
        return bases

    def _bases_at(self, policy: Policy) -> Bases:
        bases: Bases = {}
        with suppress(PolicyError):
            for line in self._worksheet(policy, {}).lines:
                if line.kind == "term":
                    base = ", ".join(f"{name} = {value}" for name, value in line.inputs.items())
                    bases.setdefault((line.model, line.name), (base, line.effect))
        return bases

    def warm(self) -> None:
        with suppress(PolicyError):
            self.explain({})

    def explain(self, given: Policy) -> Worksheet:
        worksheet = self._worksheet(given, self._bases)
        if self._baseless and self._references:  # no case gave a whole policy, so this one fills the gaps
            bases = self._bases_at(self._references.apply(given))
            for line in worksheet.lines:
                if line.kind == "term" and not line.base:
                    line.base, line.base_effect = bases.get((line.model, line.name), ("", None))
        return worksheet

    def _worksheet(self, given: Policy, bases: Bases) -> Worksheet:
        sent, registers, ended = self._quoter.begin(given)
        try:
            quote = self._quoter.conclude(sent, registers, ended, trace=True)
            return Worksheet(quote, self._lines(sent, registers, bases))
        finally:
            self._quoter.give_back(registers)

    def _lines(self, sent: SentPolicy, registers: Registers, bases: Bases) -> tuple[Line, ...]:
        labels = self._labels(sent)
        rows: list[list[tuple[int, str, Read, Show]]] = [[] for _ in self._layout.scopes]
        for scope in self._reads:
            rows[self._layout.scopes[scope]] = [
                self._row(sent, registers, labels, scope, row) for row in range(registers.rows(scope))
            ]
        lines = self._input_lines(sent, labels)
        needed, stride = registers.needed[registers.program.base :].data, registers.stride
        for number, marks, anchor, write, is_rule in self._writers:
            for row, item, read, show in rows[number]:
                value = read(anchor)  # NaN in work that a decline by another rule made moot
                if (needed[marks * stride + row] and (value == value or is_rule)) or (is_rule and value == 1):
                    lines.append(line := write(read, show))
                    line.item = item
                    if line.kind == "term" and (base := bases.get((line.model, line.name))):
                        line.base, line.base_effect = base
        return tuple(lines)

    def _input_lines(self, sent: SentPolicy, labels: dict[str, list[str]]) -> list[Line]:
        """A line for the policy and for each item, with its inputs as they were sent."""
        lines = []
        for items, inputs in self._inputs.items():
            for item, record in zip(labels[items] if items else [""], sent.records[items], strict=True):
                given = {}
                for label, at in inputs:
                    value = record.get(label)
                    # The commonest types first, for speed.
                    if type(value) is str and value.strip():
                        given[label] = value[:SHOWN_LENGTH] if value.isascii() else sent_text(value)
                    elif type(value) is int and -1e15 < value < 1e15:
                        given[label] = str(value)
                    elif is_missing(value):
                        given[label] = "missing" if at.input.default is None else f"{at.input.default} (default)"
                    else:
                        given[label] = sent_text(value)
                lines.append(Line("input", "inputs", item=item, inputs=given, labels=self._descriptions[items].copy()))
        return lines

    def _row(
        self, sent: SentPolicy, registers: Registers, labels: dict[str, list[str]], scope: Scope, row: int
    ) -> tuple[int, str, Read, Show]:
        rows, spellers = self._rows_above(registers, scope, row), self._spellers
        cells, stride, at = registers.cells, registers.stride, [registers.program.base + one for one in rows.values()]
        values = {node: cells[register * stride + at[depth]] for node, (register, depth) in self._reads[scope].items()}

        def show(shown: Shown) -> str:
            number = values[shown.node]
            if shown.is_sent_text and number == len(shown.texts):
                return sent.show(shown, number, values[shown.item] if shown.item else 0)
            return spellers[shown](number)

        return row, self._item(registers, labels, rows) if scope else "", values.__getitem__, show

    def _rows_above(self, registers: Registers, scope: Scope, row: int) -> dict[Scope, int]:
        """The row in its own scope and in each above it, from the policy down."""
        if not scope:
            return {(): 0}
        owner = int(registers.read(self._plan.graph.owners[scope], row))
        return {**self._rows_above(registers, scope[:-1], owner), scope: row}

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


class _Spellers(dict[Shown, Callable[[float], str]]):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def __missing__(self, shown: Shown) -> Callable[[float], str]:
        self[shown] = speller(shown.formula, shown.texts, self._layout.shown[shown.node].exact)
        return self[shown]
