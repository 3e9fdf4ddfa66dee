"""What the parts of the compiler share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from rating_engine.errors import RefusalCode
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import Formula, Item, lists_to
from rating_engine.plan.limits import MAX_AMOUNT_DIGITS
from rating_engine.plan.schema import Step
from rating_engine.scoring.compiler.graph import Graph, Node, Scope
from rating_engine.scoring.refusals import SHOWN_LENGTH, Site, Wording
from rating_engine.worksheet import Line

Read = Callable[[Node], float]


@dataclass(eq=False, slots=True)
class Shown:
    """A value that is written out for people. Text that the plan does not know is found by its `item`, as sent."""

    formula: Formula
    node: Node
    texts: tuple[str, ...]
    item: Node | None
    is_sent_text: bool

    @property
    def is_computed(self) -> bool:
        return self.formula.op != "input"

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.node, self.item) if self.item else (self.node,)


Show = Callable[[Shown], str]


class LoopScope(NamedTuple):
    """A scope of pairs. If they are `matched` by id, there are no more of them than of items on both sides."""

    items: str
    matched: bool
    item: Node  # the loop's own, counted among its policy's


class Working(NamedTuple):
    """A line of the worksheet, written for each row that needed `anchor` from that node and those in `reads`."""

    anchor: Node
    reads: tuple[Node, ...]
    write: Callable[[Read, Show], Line]


@dataclass
class Context:
    analysis: Analysis
    graph: Graph = field(default_factory=Graph)
    results: dict[str, Node] = field(default_factory=dict)
    workings: dict[tuple[Node, str], Working] = field(default_factory=dict)
    subject: str = ""  # the step, model or rule being compiled,
    each: str = ""  # and its list
    rows: dict[Item, Node] = field(default_factory=dict)  # of the items that are not the row being worked out
    loops: dict[Scope, LoopScope] = field(default_factory=dict)
    loop_scopes: dict[Hashable, Scope] = field(default_factory=dict)  # loops that make the same pairs share one
    _texts: dict[Formula, tuple[str, ...]] = field(default_factory=dict)

    def texts(self, formula: Formula) -> tuple[str, ...]:
        """A text formula's value is its position here, or the length for text that the plan does not know."""
        if formula not in self._texts:
            sources = [*(self.analysis.levels[path] for path in formula.text_inputs), formula.text_values]
            held = [texts for texts in sources if texts]
            self._texts[formula] = held[0] if len(held) == 1 else tuple(dict.fromkeys(chain(*held)))
        return self._texts[formula]

    def label(self, formula: Formula) -> str:
        """The manual's description of an input or a step, if the formula is only that."""
        if formula.op == "input":
            return self.analysis.space.inputs[formula.value].input.description
        part = self.analysis.space.definitions.get(formula.value) if formula.op == "named" else None
        return part.description if isinstance(part, Step) else ""

    def model_input(self, formula: Formula) -> Formula:
        """A manual works out a model's input in a step named after the model. For such a step, its formula."""
        step = self.analysis.space.definitions.get(formula.value) if formula.op == "named" else None
        if isinstance(step, Step) and step.each == self.each and step.name.startswith(f"{self.subject}_"):
            return self.analysis.formula(step.formula, step.each)
        return formula

    def as_written(self, formula: Formula) -> Formula:
        """The same, but spelt as its `model_input` if that is short enough to read."""
        written = self.model_input(formula)
        return (
            formula
            if written is formula or len(written.text) > SHOWN_LENGTH
            else replace(formula, syntax=written.syntax)
        )

    def field_of(self, formula: Formula) -> str:
        """The input to blame: the first that the formula depends on."""
        return self.analysis.space.inputs[formula.inputs[0]].label if formula.inputs else self.subject

    def site(self, formula: Formula, code: RefusalCode, cause: str, known: tuple[str, ...] = ()) -> Site:
        """A refusal that shows the formula's value. `known` are the levels to find the nearest of."""
        direct = formula.op == "input"
        site = self._site(formula, Wording(code, "" if direct else f"{formula.text} = ", f" {cause}"))
        site.type, site.path, site.known = formula.type, formula.value if direct else "", known
        site.texts, site.of = self.texts(formula), () if direct else (self.as_written(formula),)
        return site

    def plain_site(self, formula: Formula, code: RefusalCode, message: str, shared: bool = False) -> Site:
        """A refusal that shows no value. Equal operations with `shared` sites are made only once."""
        site = self._site(formula, Wording(code, message, None), shared)
        site.of = formula.args if code in ("no_row", "unseen_level") else ()
        return site

    def undefined(self, formula: Formula, cause: str = "has no finite value", shared: bool = True) -> Site:
        message = f" {cause}, in {self.subject}"
        site = self.plain_site(formula, "undefined", message if shared else formula.text + message, shared)
        site.about = formula if shared else None
        return site

    def no_items(self, formula: Formula, cause: str, is_own_scope: bool) -> Site:
        """The refusal of a loop that needs an item. A list inside a list is blamed in the item that holds it."""
        assert formula.loop
        site, (item, holder) = self.undefined(formula, cause, shared=False), formula.loop
        if above := lists_to(holder.items):
            site.at = self.analysis.space.inputs[lists_to(item.items)[len(above)]]
            ordinal, row = self.graph.ordinal(above), None if is_own_scope else self.rows.get(holder)
            site.item = self.graph.take(ordinal, above, row) if row else ordinal
        return site

    def too_large(self, formula: Formula) -> Site:
        return self.undefined(formula, f"has more than {MAX_AMOUNT_DIGITS} digits")

    def _site(self, formula: Formula, wording: Wording, shared: bool = False) -> Site:
        at = self.analysis.space.inputs[formula.inputs[0]] if formula.inputs else None
        return Site(at, self.field_of(formula), (wording,), item=self.blamed_item(formula), shared=shared)

    def blamed_item(self, formula: Formula) -> Node | None:
        """The item that holds the formula's first input, counted among its policy's, if it is one item."""
        graph, holder = self.graph, formula.inputs and self.analysis.space.inputs[formula.inputs[0]].holder
        if not holder:
            return None
        first = formula.inputs[0]
        while formula.op != "over" and (inner := [arg for arg in formula.args if arg.inputs[:1] == (first,)]):
            formula = inner[0]
        if holder not in lists_to(formula.item.items):
            return graph.ordinal(lists_to(holder)) if holder in lists_to(self.each) else None
        ordinal, row = graph.ordinal(lists_to(holder)), self.rows.get(formula.item)
        return graph.take(ordinal, lists_to(formula.item.items), row) if row else ordinal

    def record(self, name: str, anchor: Node, reads: tuple[Node, ...], write: Callable[[Read, Show], Line]) -> None:
        self.workings.setdefault((anchor, name), Working(anchor, reads, write))

    def shown(self, formula: Formula, node: Node) -> Shown:
        is_sent = formula.op == "input" and formula.type == "text"
        return Shown(formula, node, self.texts(formula), self.blamed_item(formula) if is_sent else None, is_sent)
