"""The working behind one quote, as data."""

from dataclasses import dataclass, field
from typing import Any, Literal

from rating_engine.results import Quote, as_data

LineKind = Literal["input", "lookup", "intercept", "offset", "term", "model", "rounding", "step", "rule"]

_LINES_ON_A_SCREEN = 30


@dataclass
class Line:
    """One line of working. A model's intercept, offset and terms come before it; their effects add up to its own."""

    kind: LineKind
    name: str
    model: str = ""  # the model that an intercept, offset or term belongs to
    item: str = ""  # such as "vehicles[V1]", for work done per item
    formula: str = ""
    inputs: dict[str, str] = field(default_factory=dict)  # each expression read, with its value
    matched: str = ""  # the bin, level, spline piece or table row
    effect: float | None = None  # on the link scale
    relativity: float | None = None  # exp(effect), under a log link
    value: str = ""  # the result, as text so that amounts keep their digits
    note: str = ""
    label: str = ""  # the manual's description of the step, the table or the term's variable
    base: str = ""  # what a term is compared with, such as "age = 45"
    base_effect: float | None = None  # the term's effect there
    labels: dict[str, str] = field(default_factory=dict)  # on a line of inputs, the manual's descriptions of them


@dataclass(frozen=True)
class Worksheet:
    """A quote and its lines, in the order of the calculation. Branches that were not taken have no lines."""

    quote: Quote
    lines: tuple[Line, ...]

    def result_fields(self) -> dict[str, Any]:
        return self.quote.result_fields() | {"worksheet": self.lines}

    def to_dict(self) -> dict[str, Any]:
        return dict(as_data(self.result_fields()))

    @property
    def is_short(self) -> bool:
        """Whether the working fits a screen, and so is printed without being asked for."""
        return len(self.lines) <= _LINES_ON_A_SCREEN

    def summary(self) -> str:
        """The status and the outputs, by item, cut to fit a screen."""
        from rating_engine.worksheet_text import summary

        return summary(self.quote, self.lines)

    def detail(self) -> str:
        """The summary, and beneath it all the working."""
        from rating_engine.worksheet_text import working

        return f"{self.summary()}\n\n{working(self.lines)}"

    def __str__(self) -> str:
        if self.is_short:
            return self.detail()
        return f"{self.summary()}\n\nFor the {len(self.lines):,} lines of working, print detail()."
