"""The working behind one quote, as data and as a table."""

from dataclasses import dataclass, field
from typing import Any, Literal

from rating_engine.results import Quote, as_data

LineKind = Literal["lookup", "intercept", "offset", "term", "model", "rounding", "step", "rule"]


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


@dataclass(frozen=True)
class Worksheet:
    """A quote and its lines, in the order of the calculation. Branches that were not taken have no lines."""

    quote: Quote
    lines: tuple[Line, ...]

    def result_fields(self) -> dict[str, Any]:
        return self.quote.result_fields() | {"worksheet": self.lines}

    def to_dict(self) -> dict[str, Any]:
        return dict(as_data(self.result_fields()))

    def __str__(self) -> str:
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table("", "Name", "Working", "Matched", "Effect", "Relativity", "Value", box=None, pad_edge=False)
        for index, column in enumerate(table.columns):
            column.overflow = "fold"
            column.justify = "right" if index > 3 else "left"
        for line in self.lines:
            cells = (
                line.kind,
                " ".join(filter(None, (line.item, f"{line.model}.{line.name}" if line.model else line.name))),
                ", ".join(f"{name} = {value}" for name, value in line.inputs.items()) or line.formula,
                "; ".join(filter(None, (line.matched, line.note))),
                "" if line.effect is None else f"{line.effect:+.6f}",
                "" if line.relativity is None else f"{line.relativity:.4f}",
                line.value,
            )
            table.add_row(*(Text(_printable(cell)) for cell in cells))
        console = Console(color_system=None)
        if not console.is_terminal:
            console.width = 160
        with console.capture() as capture:
            console.print(table)
        return "\n".join(row.rstrip() for row in capture.get().splitlines())


def _printable(text: str) -> str:
    """Keeps a policy's text from steering the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
