"""A manual as read so far: its files, the parts of its plan, and the line that each came from."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from exporter.authoring.declarations import Entry
from exporter.authoring.document import Node
from exporter.authoring.mistakes import Line, Mistakes
from exporter.errors import ExportError
from rating_engine.errors import Fault
from rating_engine.plan.expressions.formula import InputAt, inputs_at, lists_to
from rating_engine.plan.schema import Change, Input, Model, Rule, Step, Table

Part = Input | Table | Model | Step | Rule
SECTIONS = {Input: "inputs", Table: "tables", Model: "models", Step: "steps", Rule: "rules"}

_ABOUT_ROWS = ("table_rows", "gap", "never_matches", "doubt", "length")
_PART_PATH = re.compile(r"(inputs|tables|models|steps|rules)\[(\d+)\]")
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_SETTINGS = ("min", "max", "default", "reference", "length", "id", "id_of", "below", "above", "fallback", "message")
MANUAL_FILE = "plan.yaml"
INSIDE = "__"  # joins the name of an embedded plan to that of its part, since a name in a plan has no dots


class Files:
    """Finds the manual's YAML file and those that it names, and remembers which were read."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.manual = manual_in(Path(folder))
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
        self.helpers: set[str] = set()  # steps and models that the author did not name
        self.imported: set[str] = set()  # parts that come from exported models and embedded plans
        self.embedded: set[str] = set()  # the names of those plans

    def add(self, part: Part, entry: Entry) -> None:
        section = next(section for kind, section in SECTIONS.items() if isinstance(part, kind))
        self.sections[section].append(Placed(part, entry))

    def parts(self, section: str) -> tuple[Any, ...]:
        return tuple(placed.part for placed in self.sections[section])

    @property
    def inputs(self) -> dict[str, InputAt]:
        """By path, at every depth."""
        return {at.path: at for at in inputs_at(self.parts("inputs"))}

    @property
    def lists(self) -> list[str]:
        return [path for path, at in self.inputs.items() if at.input.type == "list"]

    def input_named(self, name: str, each: str | None = None) -> list[Input]:
        return [at.input for at in self.inputs_named(name, each)]

    def inputs_named(self, name: str, each: str | None = None) -> list[InputAt]:
        """What a name such as `age` or `driver.age` may mean: for each of a list, or anywhere if `each` is None."""
        inputs = self.inputs
        first, *rest = name.split(".")
        found = [at for at in inputs.values() if at.input.name == first]
        if each is not None:
            found = sorted((at for at in found if at.holder in ("", *lists_to(each))), key=lambda at: len(at.path))[-1:]
        for field in rest:
            found = [at for owner in found if (at := inputs.get(f"{owner.input.id_of or owner.path}.{field}"))]
        return [at for at in found if at.input.type != "list"]

    def list_of(self, entry: Entry) -> tuple[str, str]:
        """The path of the list that an entry's headings name, and what is wrong with them. Each narrows the last."""
        path, lists = "", self.lists if entry.each else []
        for name in entry.each.split():
            found = [one for one in lists_named(name, lists) if not path or path in lists_to(one)]
            found = [one for one in found if one == f"{path}.{name}".removeprefix(".")] or found
            if found[1:]:
                return found[0], f"each {name} could mean {' or '.join(found)}; write the one that is meant"
            if not found and path and name not in self.unusable:
                return path, f"{entry.name} stands under each {path}, which holds no list {name}"
            if not found:
                return name, ""  # the plan's checks say what it is not
            path = found[0]
        return path, ""

    def scoped(self, entry: Entry) -> Entry | None:
        path, problem = self.list_of(entry)
        if problem:
            self.mistakes.add(entry.node.line, problem)
            self.unusable.add(entry.name)
        return None if problem else entry._replace(each=path)

    def report(self, fault: Fault) -> None:
        """Lists a fault of the plan, unless it only follows from a part that had to be left out."""
        if not self._follows_from_unusable(fault):
            self.mistakes.add(*self.located(fault))

    def _follows_from_unusable(self, fault: Fault) -> bool:
        if fault.code == "unknown_name":
            return not self.unusable.isdisjoint((fault.subject, fault.subject.partition(INSIDE)[0]))
        if fault.path.endswith(".id") and (placed := self.placed(fault.path)):
            return placed.part.id in self.unusable
        return fault.path == "outputs" and bool(self.mistakes)

    def placed(self, path: str) -> Placed | None:
        found = _PART_PATH.match(path)
        return self.sections[found[1]][int(found[2])] if found else None

    def located(self, fault: Fault) -> tuple[Line, str]:
        """The line of a path in the plan, and the message in the manual's own terms."""
        message = self.as_written(fault.message)
        if fault.code == "unknown_name" and fault.subject in self.embedded:
            message = f"{fault.subject} is a plan; name one of its outputs, as in {fault.subject}.premium"
        if fault.code == "name_taken" and (first := self.placed(fault.related)) and (own := self.placed(fault.path)):
            message = f"{first.part.name} is taken by {first.entry.node.line.seen_from(own.entry.node.line)}"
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
                step = "message" if (found[1], step) == ("rules", "values") else step
                node = node.at("values" if step == "columns" else step)
                node = node.at("decline_if").at("refer_if") if step == "when" else node
                if step in _SETTINGS:
                    subject += f".{step}"
        names_its_table = found[1] == "tables" and fault.code in _ABOUT_ROWS
        return node.line, message if names_its_table else f"{subject}: {message}"

    def as_written(self, message: str) -> str:
        for name in self.embedded:
            message = message.replace(name + INSIDE, f"{name}.")
        return message


def lists_named(name: str, paths: Iterable[str]) -> list[str]:
    """The lists that `buildings` or `sites.buildings` may stand for."""
    return [path for path in paths if f".{path}".endswith(f".{name}")]


def _steps(path: str) -> list[str | int]:
    return [name or int(index) for name, index in _PATH_STEP.findall(path)]


def manual_in(folder: Path) -> Path:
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
