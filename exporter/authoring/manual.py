"""A manual as read so far: the parts of its plan, and the line that each came from."""

import re
from typing import Any, NamedTuple

from exporter.authoring.declarations import Entry
from exporter.authoring.document import Node
from exporter.authoring.mistakes import Mistakes
from rating_engine.errors import Fault
from rating_engine.plan.schema import Change, Input, Model, Rule, Step, Table

Part = Input | Table | Model | Step | Rule
SECTIONS = {Input: "inputs", Table: "tables", Model: "models", Step: "steps", Rule: "rules"}

_ABOUT_ROWS = ("table_rows", "gap", "never_matches", "doubt", "length")
_PART_PATH = re.compile(r"(inputs|tables|models|steps|rules)\[(\d+)\]")
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")


class Placed(NamedTuple):
    part: Any
    entry: Entry


class Manual:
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
        if fault.code == "unknown_name":
            return fault.subject in self.unusable
        if fault.path.endswith(".id") and (placed := self.placed(fault.path)):
            return placed.part.id in self.unusable
        return fault.path == "outputs" and bool(self.mistakes)

    def placed(self, path: str) -> Placed | None:
        found = _PART_PATH.match(path)
        return self._placed(found) if found else None

    def located(self, fault: Fault) -> tuple[int, str]:
        """The line of a path in the plan, and the message in the manual's own terms."""
        message = fault.message
        if fault.code == "name_taken" and (first := self.placed(fault.related)):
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
        names_its_table = found[1] == "tables" and fault.code in _ABOUT_ROWS
        return node.line, message if names_its_table else f"{subject}: {message}"

    def _placed(self, path: re.Match[str]) -> Placed:
        return self.sections[path[1]][int(path[2])]


def _steps(path: str) -> list[str | int]:
    return [name or int(index) for name, index in _PATH_STEP.findall(path)]
