"""A checked expression: every name resolved and every type known."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from rating_engine.plan.expressions.syntax import ExpressionError
from rating_engine.plan.limits import MAX_PLACES
from rating_engine.plan.schema import Input
from rating_engine.plan.values import TYPE_NAMES

NUMERIC = ("number", "integer")


@dataclass(frozen=True, eq=False)
class InputAt:
    """An input, with the list that holds it if it is a field."""

    input: Input
    parent: "InputAt | None" = None

    @cached_property
    def path(self) -> str:
        return f"{self.parent.path}.{self.input.name}" if self.parent else self.input.name

    @cached_property
    def label(self) -> str:
        return f"{self.parent.label}.{self.input.label}" if self.parent else self.input.label

    @property
    def holder(self) -> str:
        """The path of its list, or "" for an input of the policy."""
        return self.parent.path if self.parent else ""


def inputs_at(inputs: Sequence[Input], parent: InputAt | None = None) -> Iterator[InputAt]:
    """Every input, each list before its fields."""
    for declared in inputs:
        yield (at := InputAt(declared, parent))
        yield from inputs_at(declared.fields, at)


def lists_to(path: str) -> tuple[str, ...]:
    """The lists that lead to a list, and then that list: `a.b` gives `a` and `a.b`."""
    return (*lists_to(path.rpartition(".")[0]), path) if path else ()


class Item(NamedTuple):
    """The item of a list that a value is read from. Without either of these, the step's own or one that holds it."""

    items: str = ""  # the list's path; "" stands for the policy
    variable: ast.AST | None = None  # the loop that it is the variable of
    chosen_by: "Formula | None" = None  # a link, or a loop that picks one item

    @property
    def free(self) -> frozenset["Item"]:
        return self.chosen_by.free if self.chosen_by else frozenset([self] if self.items else [])


class Loop(NamedTuple):
    """`item` runs over those items of a list that are within `holder`."""

    item: Item
    holder: Item


@dataclass(eq=False, slots=True)
class Formula:
    """One node. `op` is an operator, a function, or one of:

    literal (value), input (value: its path), named (value: a step or model), missing, if, in (value: the choices),
    same_text, lookup (value: table and column; args: the keys), is_share and found (the same),
    over (value: function and list; args: the body and the filter).
    """

    op: str
    type: str
    args: tuple["Formula", ...] = ()
    value: Any = None
    syntax: ast.expr | None = None
    item: Item = field(default=Item())  # that an input or name is read from, or that is ranked or given a share
    loop: Loop | None = None
    free: frozenset[Item] = frozenset()  # the step's own items, and the outer loops' items, that it depends on
    inputs: tuple[str, ...] = ()  # every input path behind it, in the order read
    places: int | None = None  # decimal places, where they are known
    rounded: bool = False
    of_table: bool = False  # it is what a lookup gives, which for layers and shares takes arithmetic
    text_inputs: tuple[str, ...] = ()  # for text: the inputs that it may come from
    text_values: tuple[str, ...] = field(default=(), repr=False)  # and the plan's own text that it may be
    number: tuple[int] | None = None  # the same for formulas that say the same
    _written: tuple[ast.expr | None, str] = field(default=(None, ""), init=False, repr=False)

    def __post_init__(self) -> None:
        self.free = self.item.free.union(*(arg.free for arg in self.args))
        if self.loop:
            self.free = self.free - {self.loop.item} | self.loop.holder.free
        chooser = self.item.chosen_by.inputs if self.item.chosen_by else ()
        self.inputs = tuple(
            dict.fromkeys((*(path for arg in self.args for path in arg.inputs), *self.inputs, *chooser))
        )
        if self.type in ("integer", "boolean"):
            self.places = 0
        elif self.places is not None and self.places > MAX_PLACES:
            self.places = None

    @property
    def text(self) -> str:
        if self.syntax and self._written[0] is not self.syntax:
            self._written = self.syntax, ast.unparse(self.syntax)
        return self._written[1] or self.op

    @property
    def in_loop(self) -> bool:
        """Whether it is an input or name that is read through a loop's variable."""
        return self.op in ("input", "named") and any(item.variable for item in self.free)

    @property
    def names(self) -> tuple[str, ...]:
        """What this node itself reads of the plan. A list of the policy stands for all that it holds."""
        match self.op, self.value:
            case ("input" | "named", path) | ("over", (_, path)) | ("lookup" | "found", (path, _)):
                return tuple({path.partition(".")[0], self.item.items.partition(".")[0]} - {""})
        return ()

    def parts(self, stop_at: tuple[str, ...] = ()) -> Iterator["Formula"]:
        """This node and all that it holds, each once: tables that feed one another share their keys."""
        seen, pending = {self}, [self]
        while pending:
            yield (part := pending.pop())
            fresh = [one for one in part.held if one not in seen and part.op not in stop_at]
            seen.update(fresh)
            pending += reversed(fresh)

    @property
    def held(self) -> tuple["Formula", ...]:
        """The arguments, and whatever chooses the item that this is read from."""
        chooser = (self.loop.holder if self.loop else self.item).chosen_by
        return (*self.args, chooser) if chooser else self.args

    def expect(self, *types: str) -> "Formula":
        if self.type not in types:
            raise ExpressionError(f"{self.text} is {type_name(self.type)}, where {type_name(types[0])} is needed")
        return self

    def numeric(self) -> "Formula":
        return self.expect(*NUMERIC, "boolean")


def type_name(kind: str) -> str:
    return "a date" if kind == "date" else TYPE_NAMES[kind]
