"""What the parts of the compiler share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from rating_engine.errors import RefusalCode
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import Formula
from rating_engine.scoring.compiler.graph import Graph, Node
from rating_engine.scoring.refusals import Site, Wording
from rating_engine.worksheet import Line

Read = Callable[[Node], float]
Show = Callable[[Formula, Node], str]


class Working(NamedTuple):
    """A line of the worksheet, written for each row that needed `anchor` from the nodes in `reads`."""

    anchor: Node
    reads: tuple[Node, ...]
    write: Callable[[Read, Show], Line]


@dataclass
class Context:
    analysis: Analysis
    graph: Graph = field(default_factory=Graph)
    results: dict[str, Node] = field(default_factory=dict)
    workings: dict[tuple[Node, str], Working] = field(default_factory=dict)
    subject: str = ""  # the step, model or rule being compiled
    _texts: dict[Formula, tuple[str, ...]] = field(default_factory=dict)

    def texts(self, formula: Formula) -> tuple[str, ...]:
        """A text formula's value is its position here, or the length for text that the plan does not know."""
        if formula not in self._texts:
            sources = [*(self.analysis.levels[path] for path in formula.text_inputs), formula.text_values]
            held = [texts for texts in sources if texts]
            self._texts[formula] = held[0] if len(held) == 1 else tuple(dict.fromkeys(chain(*held)))
        return self._texts[formula]

    def field_of(self, formula: Formula) -> str:
        """The input to blame: the first that the formula depends on."""
        return self.analysis.space.inputs[formula.inputs[0]].label if formula.inputs else self.subject

    def site(self, formula: Formula, code: RefusalCode, cause: str, known: tuple[str, ...] = ()) -> Site:
        """A refusal that shows the formula's value. `known` are the levels to find the nearest of."""
        direct = formula.op == "input"
        site = self._site(formula, Wording(code, "" if direct else f"{formula.text} = ", f" {cause}"))
        site.type, site.path, site.known = formula.type, formula.value if direct else "", known
        site.texts = self.texts(formula)
        return site

    def plain_site(self, formula: Formula, code: RefusalCode, message: str, shared: bool = False) -> Site:
        """A refusal that shows no value. Equal operations with `shared` sites are made only once."""
        return self._site(formula, Wording(code, message, None), shared)

    def _site(self, formula: Formula, wording: Wording, shared: bool = False) -> Site:
        at = self.analysis.space.inputs[formula.inputs[0]] if formula.inputs else None
        return Site(at, self.field_of(formula), (wording,), in_loop=_reads_loop(formula), shared=shared)

    def record(self, name: str, anchor: Node, reads: tuple[Node, ...], write: Callable[[Read, Show], Line]) -> None:
        self.workings.setdefault((anchor, name), Working(anchor, reads, write))


def _reads_loop(formula: Formula) -> bool:
    while formula.args and formula.inputs and "." in formula.inputs[0]:
        formula = next((arg for arg in formula.args if arg.inputs), formula.args[0])
    return formula.in_loop
