"""A checked expression: every name resolved and every type known."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rating_engine.plan.expressions.syntax import ExpressionError
from rating_engine.plan.limits import MAX_PLACES
from rating_engine.plan.schema import Input
from rating_engine.plan.values import TYPE_NAMES

NUMERIC = ("number", "integer")


class InputAt(NamedTuple):
    """An input, with the list that holds it if it is a field."""

    input: Input
    parent: Input | None = None

    @property
    def path(self) -> str:
        return f"{self.parent.name}.{self.input.name}" if self.parent else self.input.name

    @property
    def label(self) -> str:
        return f"{self.parent.label}.{self.input.label}" if self.parent else self.input.label


@dataclass(eq=False, slots=True)
class Formula:
    """One node. `op` is an operator, a function, or one of:

    literal (value), input (value: its path), named (value: a step or model), missing, if, in (value: the choices),
    same_text, lookup (value: table and column; args: the keys), found, over (value: function and list).
    """

    op: str
    type: str
    args: tuple["Formula", ...] = ()
    value: Any = None
    syntax: ast.expr | None = None
    in_loop: bool = False  # an input or name read through the loop variable
    per_item: bool = False  # reads the item that its step is worked out for
    inputs: tuple[str, ...] = ()  # every input path behind it, in the order read
    places: int | None = None  # decimal places, where they are known
    rounded: bool = False
    text_inputs: tuple[str, ...] = ()  # for text: the inputs that it may come from
    text_values: tuple[str, ...] = field(default=(), repr=False)  # and the plan's own text that it may be
    number: tuple[int] | None = None  # the same for formulas that say the same

    def __post_init__(self) -> None:
        self.per_item = self.per_item or any(arg.per_item for arg in self.args)
        self.inputs = tuple(dict.fromkeys((*(path for arg in self.args for path in arg.inputs), *self.inputs)))
        if self.type in ("integer", "boolean"):
            self.places = 0
        elif self.places is not None and self.places > MAX_PLACES:
            self.places = None

    @property
    def text(self) -> str:
        return ast.unparse(self.syntax) if self.syntax else self.op

    @property
    def names(self) -> tuple[str, ...]:
        """What this node itself reads of the plan. A list stands for its fields."""
        match self.op, self.value:
            case ("input" | "named", path) | ("over", (_, path)) | ("lookup" | "found", (path, _)):
                return (path.partition(".")[0],)
        return ()

    def parts(self, stop_at: tuple[str, ...] = ()) -> Iterator["Formula"]:
        """This node and all that it holds, each once: tables that feed one another share their keys."""
        seen, pending = {self}, [self]
        while pending:
            yield (part := pending.pop())
            fresh = [arg for arg in part.args if arg not in seen and part.op not in stop_at]
            seen.update(fresh)
            pending += reversed(fresh)

    def expect(self, *types: str) -> "Formula":
        if self.type not in types:
            raise ExpressionError(f"{self.text} is {type_name(self.type)}, where {type_name(types[0])} is needed")
        return self

    def numeric(self) -> "Formula":
        return self.expect(*NUMERIC, "boolean")


def type_name(kind: str) -> str:
    return "a date" if kind == "date" else TYPE_NAMES[kind]
