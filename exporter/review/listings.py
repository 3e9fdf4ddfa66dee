"""A plan's parts as rows and columns, for the report, the manual and the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, is_dataclass
from decimal import Decimal
from typing import Any

from exporter.analysis.plans import listed
from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Column, Input, Table
from rating_engine.plan.values import spell, spell_ordinal
from rating_engine.results import record_fields


@dataclass(frozen=True)
class Listing:
    """`formats` holds a format specification for each column of numbers, by its heading."""

    headings: list[str]
    rows: Sequence[Sequence[Any]]
    formats: dict[str, str] = field(default_factory=dict)
    note: str = ""

    def texts(self) -> list[list[str]]:
        return [[self._text(*pair) for pair in zip(self.headings, row, strict=True)] for row in self.rows]

    def _text(self, heading: str, cell: Any) -> str:
        if cell is None or cell != cell:
            return ""
        spec = self.formats.get(heading)
        return format(cell, spec) if spec and not isinstance(cell, str) else spell(cell)

    def without_empty_columns(self) -> "Listing":
        used = [i for i in range(len(self.headings)) if any(row[i] not in ("", None) for row in self.rows)]
        rows = [[row[index] for index in used] for row in self.rows]
        return Listing([self.headings[index] for index in used], rows, self.formats, self.note)

    def __str__(self) -> str:
        lines = [self.headings, *self.texts()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligns = [">" if heading in self.formats else "<" for heading in self.headings]
        padded = ("  ".join(f"{c:{a}{w}}" for c, a, w in zip(line, aligns, widths, strict=True)) for line in lines)
        return "\n".join(f"  {line}".rstrip() for line in (*padded, *[self.note] * bool(self.note)))


def input_listing(plan: Plan, most_values: int = 12) -> Listing:
    def ends(low: float | None, high: float | None, kind: str) -> str:
        spelled = [spell_ordinal(end, kind) for end in (low, high) if end is not None]
        return f"{'up to' if low is None else 'from'} {spelled[0]}" if len(spelled) == 1 else " to ".join(spelled)

    def row(label: str, each: Input) -> list[str]:
        absent = "refused" if each.required else "allowed" if each.default is None else f"taken as {each.default}"
        items = ends(each.min_items or None, each.max_items or None, "integer")
        allowed = [
            listed(list(each.values), most_values) if each.values else ends(each.min, each.max, each.type),
            items and f"{items} items",
            each.id and f"each with its own {each.id}",
            each.id_of and f"an id of {each.id_of}",
        ]
        fitted = ends(each.fitted_min, each.fitted_max, each.type)
        return [label, each.type, ", ".join(filter(None, allowed)), fitted, absent, each.description]

    rows = [row(at.label, at.input) for at in inputs_at(plan.inputs)]
    return Listing(["Input", "Type", "Allowed", "Fitted on", "If missing", "Description"], rows).without_empty_columns()


def step_listing(plan: Plan) -> Listing:
    rows = [[s.name, s.formula, s.each, "yes" * (s.name in plan.output_names), s.description] for s in plan.steps]
    return Listing(["Step", "Formula", "For each of", "Output", "Description"], rows).without_empty_columns()


def rule_listing(plan: Plan) -> Listing:
    rows = [[rule.name, rule.when, rule.each, rule.action, rule.message] for rule in plan.rules]
    return Listing(["Rule", "When", "For each of", "Action", "Message"], rows).without_empty_columns()


def history_listing(plan: Plan) -> Listing:
    rows = [[change.operation, change.description, change.parent_hash[:19]] for change in plan.history]
    return Listing(["Operation", "What was done", "Applied to"], rows).without_empty_columns()


def column_cells(column: Column) -> list[float | str | None]:
    """A share is text, such as `2% of value`, so that it cannot pass for an amount."""
    cells: list[float | str | None] = [*column.numbers, *column.texts]
    for row in column.shares:
        cells[row] = f"{Decimal(repr(column.numbers[row])).scaleb(2).normalize():f}% of {column.share_of}"
    for row in column.blanks:
        cells[row] = None
    return cells


def table_listing(table: Table, most: int | None = None) -> Listing:
    columns = [*(key.cells[:most] for key in table.keys), *(column_cells(column)[:most] for column in table.columns)]
    headings = [*(key.name for key in table.keys), *(column.name for column in table.columns)]
    note = (
        f"The first {most} of {table.size:,} rows. The rate manual has them all." if most and table.size > most else ""
    )
    formats = {column.name: "" for column in table.columns if column.numbers}
    return Listing(headings, list(zip(*columns, strict=True)), formats, note)


def describe_table(table: Table) -> str:
    """How a row is chosen, and what happens when none matches."""
    ways = {"exact": "exactly", "range": "by range", "prefix": "by longest prefix", "interpolate": "by interpolation"}
    keys = [
        f"{key.of or key.name} {'in layers' if key.layered else ways[key.match]}"
        + (f" (below: {key.below}, above: {key.above})" if key.match == "interpolate" else "")
        for key in table.keys
    ]
    fallbacks = [f"{column.name} is {column.fallback}" for column in table.columns if column.fallback is not None]
    matching = f"Matches {', '.join(keys)}. Without a match, {', '.join(fallbacks) or 'the policy is refused'}."
    layers = [
        f"Each rate applies to the part of {key.of or key.name} in its layer, and the results are added."
        for key in table.keys
        if key.layered
    ]
    return " ".join(filter(None, (table.description, matching if keys else "", *layers)))


def share_text(share: float) -> str:
    """A percentage that is never rounded to none or to all."""
    if 0 < share < 0.001:
        return f"{share:.2%}" if share >= 0.0001 else "<0.01%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def plain(value: Any) -> Any:
    """Records as dicts, for JSON. One that works out a `change` has that too."""
    if is_dataclass(value) or hasattr(value, "_asdict"):
        value = record_fields(value) | ({"change": value.change} if hasattr(value, "change") else {})
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def plan_title(plan: Plan) -> str:
    return " ".join(filter(None, (plan.name, plan.version, f"({plan.content_hash[:12]})")))


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the case of any names in the text."""
    return text[0].upper() + text[1:]


def counted(policies: int) -> str:
    return f"{policies:,} {'policy' if policies == 1 else 'policies'}"
