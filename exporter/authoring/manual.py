"""A manual as read so far: its files, the parts of its plan, and the line that each came from."""

import os
import re
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from exporter.authoring.declarations import Entry
from exporter.authoring.document import Node
from exporter.authoring.mistakes import Mistakes
from exporter.errors import ExportError
from rating_engine.errors import Fault
from rating_engine.plan.schema import Change, Input, Model, Rule, Step, Table

Part = Input | Table | Model | Step | Rule
SECTIONS = {Input: "inputs", Table: "tables", Model: "models", Step: "steps", Rule: "rules"}

_ABOUT_ROWS = ("table_rows", "gap", "never_matches", "doubt", "length")
_PART_PATH = re.compile(r"(inputs|tables|models|steps|rules)\[(\d+)\]")
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
MANUAL_FILE = "plan.yaml"


class Files:
    """Finds the manual's YAML file and those that it names, and remembers which were read."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.manual = _manual_in(Path(folder))
        self.folder = self.manual.parent
        self.read = {self.manual.resolve()}

    def find(self, name: str) -> Path:
        """A name is relative to the manual's folder, with either kind of slash."""
        path = self.folder / name.replace("\\", "/")
        if not os.path.isfile(path):
            near = get_close_matches(path.name, os.listdir(path.parent) if os.path.isdir(path.parent) else (), 1, 0.8)
            hint = f"; did you mean {near[0]!r}?" if near and near[0] != path.name else ""
            raise ExportError(f"there is no file {name!r}{hint}")
        self.read.add(path.resolve())
        return path

    @staticmethod
    def label(name: str) -> str:
        """What the plan records. An absolute path would make it differ from one machine to the next."""
        path = PurePosixPath(name.replace("\\", "/"))
        return path.name if Path(name).is_absolute() else str(path)


class Placed(NamedTuple):
    part: Any
    entry: Entry


class Manual:
    def __init__(self, root: Node, files: Files, mistakes: Mistakes) -> None:
        self.root, self.files, self.mistakes = root, files, mistakes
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
        return self.sections[found[1]][int(found[2])] if found else None

    def located(self, fault: Fault) -> tuple[int, str]:
        """The line of a path in the plan, and the message in the manual's own terms."""
        message = fault.message
        if fault.code == "name_taken" and (first := self.placed(fault.related)):
            message = f"{first.part.name} is taken by line {first.entry.node.line}"
        if not (found := _PART_PATH.match(fault.path)):
            steps = _steps(f".{fault.path}")
            return self.root.at(*steps).line, f"{'.'.join(step for step in steps if isinstance(step, str))}: {message}"
        part, entry = self.sections[found[1]][int(found[2])]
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


def _steps(path: str) -> list[str | int]:
    return [name or int(index) for name, index in _PATH_STEP.findall(path)]


def _manual_in(folder: Path) -> Path:
    if folder.is_file():
        return folder
    if not folder.is_dir():
        raise ExportError(f"{folder}: there is no such folder")
    if (folder / MANUAL_FILE).is_file():
        return folder / MANUAL_FILE
    found = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml"))
    if len(found) != 1:
        others = f"; name one of {', '.join(path.name for path in found)}" if found else ""
        raise ExportError(f"{folder} has no {MANUAL_FILE}{others}")
    return found[0]
