"""A plan in the making: its parts, and where in the manual each came from."""

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from exporter.authoring.declarations import Entry
from exporter.authoring.document import Node
from exporter.authoring.mistakes import Mistakes
from rating_engine.errors import Fault
from rating_engine.plan.expressions import ExpressionError, parse
from rating_engine.plan.faults import NameFault
from rating_engine.plan.schema import Change, Input, Model, Rule, Step, Table

Part = Input | Table | Model | Step | Rule
SECTIONS = {Input: "inputs", Table: "tables", Model: "models", Step: "steps", Rule: "rules"}

_PART_PATH = re.compile(r"(inputs|tables|models|steps|rules)\[(\d+)\]")
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")


class Placed(NamedTuple):
    part: Any
    entry: Entry


class Draft:
    def __init__(self, root: Node, mistakes: Mistakes) -> None:
        self.root, self.mistakes = root, mistakes
        self.sections: dict[str, list[Placed]] = {section: [] for section in SECTIONS.values()}
        self.history: list[Change] = []
        self.unusable: set[str] = set()  # names whose own mistakes are already listed

    def add(self, part: Part, entry: Entry) -> None:
        self.sections[SECTIONS[type(part)]].append(Placed(part, entry))

    def parts(self, section: str) -> tuple[Any, ...]:
        return tuple(placed.part for placed in self.sections[section])

    def input_named(self, name: str, each: str | None = None) -> list[Input]:
        """The inputs and fields that a bare name may mean: in the list `each`, or in any if that is None."""
        inputs: tuple[Input, ...] = self.parts("inputs")
        fields = [field for item in inputs if each in (None, item.name) for field in item.fields]
        return [found for found in (*inputs, *fields) if found.name == name and found.type != "list"]

    def report(self, fault: Fault) -> None:
        """Lists a fault of the plan, unless it only follows from a part that had to be left out."""
        if not self._follows_from_unusable(fault):
            self.mistakes.add(*self.located(fault))

    def _follows_from_unusable(self, fault: Fault) -> bool:
        if isinstance(fault, NameFault):
            return fault.unknown in self.unusable
        if fault.path.endswith(".id") and (placed := self.placed(fault.path)):
            return placed.part.id in self.unusable
        return fault.path == "outputs" and bool(self.mistakes)

    def placed(self, path: str) -> Placed | None:
        found = _PART_PATH.match(path)
        return self._placed(found) if found else None

    def located(self, fault: Fault) -> tuple[int, str]:
        """The line of a path in the plan, and the message in the manual's own terms."""
        message = fault.message
        if isinstance(fault, NameFault) and (first := self.placed(fault.taken_by)):
            message = f"{first.part.name} is taken by line {first.entry.node.line}"
        if not (found := _PART_PATH.match(fault.path)):
            steps = _steps(f".{fault.path}")
            return self.root.at(*steps).line, f"{'.'.join(step for step in steps if isinstance(step, str))}: {message}"
        part, entry = self._placed(found)
        node, subject = entry.node, entry.name
        for step in _steps(fault.path[found.end() :]):
            if isinstance(step, int) and isinstance(part, tuple):
                part = part[step]
                node = node.at(getattr(part, "name", step))
                subject += f".{part.name}" if hasattr(part, "name") else ""
            elif isinstance(step, str):
                part = getattr(part, step, None)
                node = node.at("values" if step == "columns" else step)
                node = node.at("decline_if").at("refer_if") if step == "when" else node
                if step in ("min", "max", "default", "length", "id", "below", "above", "fallback", "message"):
                    subject += f".{step}"
        return node.line, message if message.startswith(f"table {subject} ") else f"{subject}: {message}"

    def _placed(self, path: re.Match[str]) -> Placed:
        return self.sections[path[1]][int(path[2])]


def _steps(path: str) -> list[str | int]:
    return [name or int(index) for name, index in _PATH_STEP.findall(path)]


def expressions_of(part: Part) -> list[str]:
    if isinstance(part, Model):
        return [*(axis.of for term in part.terms for axis in term.axes), *filter(None, [part.offset])]
    if isinstance(part, Table):
        return [key.of or key.name for key in part.keys]
    return [part.formula] if isinstance(part, Step) else [part.when] if isinstance(part, Rule) else []


def words_in(part: Part) -> Iterator[str]:
    """Every name that a part's expressions mention, called tables and items' steps included."""
    for expression in dict.fromkeys(expressions_of(part)):
        try:
            nodes = list(ast.walk(parse(expression)))
        except ExpressionError:
            continue
        yield from (node.id for node in nodes if isinstance(node, ast.Name))
        yield from (node.attr for node in nodes if isinstance(node, ast.Attribute))
