"""Collects a manual's mistakes, each with its file and its line, row or cell."""

import copy
from collections import Counter
from collections.abc import Iterable
from typing import Self

from exporter.errors import ExportError
from rating_engine.errors import Fault
from rating_engine.plan.wording import counted

SHOWN_PER_FILE = 50


class BuildError(ExportError):
    """A manual cannot be built. Each of `faults` has a `path` such as `age.csv, cell B7`, and the file as `subject`."""

    def __init__(self, faults: Iterable[Fault], advice: str = "") -> None:
        self.faults, self.advice = tuple(faults), advice
        super().__init__(self.faults, advice)

    def __str__(self) -> str:
        lines = [f"the manual has {counted(len(self.faults), 'mistake')}"]
        seen: Counter[str] = Counter()
        for fault in self.faults:
            seen[fault.subject] += 1
            if seen[fault.subject] <= SHOWN_PER_FILE:
                lines.append(str(fault))
        lines += [f"{file}: and {n - SHOWN_PER_FILE:,} more" for file, n in seen.items() if n > SHOWN_PER_FILE]
        return "\n".join([*lines, self.advice] if self.advice else lines)


class ManualWarning(UserWarning):
    """A manual was built, but a table has a gap or part of the manual is never used."""


class Line(int):
    """A line's number. It knows its YAML file, since a manual may extend another."""

    file: str
    span = (0, 0)  # where in that file's text the value stands, if it is a scalar

    def __new__(cls, number: int, file: str = "") -> Self:
        line = super().__new__(cls, number)
        line.file = file
        return line

    @property
    def place(self) -> str:
        return f"{self.file}, line {self}"

    @property
    def order(self) -> tuple[str, int]:
        return self.file, int(self)

    def seen_from(self, other: "Line") -> str:
        return f"line {self}" if self.file == other.file else self.place


class Mistakes:
    """Keeps the mistakes in the order of the YAML files' lines, those of a table's file at the table's line."""

    def __init__(self, file: str) -> None:
        self.file = file
        self._found: dict[Fault, tuple[str, int]] = {}

    def __len__(self) -> int:
        return len(self._found)

    def in_file(self, file: str) -> Self:
        """The same list, for a reader of another YAML file."""
        view = copy.copy(self)
        view.file = file
        return view

    def line(self, number: int) -> Line:
        return Line(number, self.file)

    def add(self, line: Line, message: str, place: str = "", file: str = "") -> None:
        self._found.setdefault(Fault(place or line.place, message, subject=file or line.file), line.order)

    def error(self, advice: str = "") -> BuildError:
        return BuildError(sorted(self._found, key=self._found.__getitem__), advice)
