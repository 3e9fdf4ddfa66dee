"""Wording shared by the checks on a plan."""

import reprlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Self

from rating_engine.errors import Fault

MAX_FAULTS = 1_000


class NameFault(Fault):
    """A fault that a manual words in its own terms: about a name that is `unknown`, or `taken_by` another path."""

    unknown: str
    taken_by: str

    def __new__(cls, path: str, message: str, unknown: str = "", taken_by: str = "") -> Self:
        fault = super().__new__(cls, path, message)
        fault.unknown, fault.taken_by = unknown, taken_by
        return fault


def shown(value: Any) -> str:
    """A value from a file, short enough for a message and with no control characters."""
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    if isinstance(value, dict | list | tuple):
        return "an object" if isinstance(value, dict) else "a list"
    return repr(value if len(value) <= 60 else value[:57] + "...") if isinstance(value, str) else reprlib.repr(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capped(faults: Iterable[Fault], path: str = "", limit: int = MAX_FAULTS) -> list[Fault]:
    """The first faults, so that a hopeless file is refused as quickly as any other."""
    first = list(islice(faults, limit + 1))
    if len(first) > limit:
        first[limit] = Fault(path, f"there are more; only the first {limit:,} are listed")
    return first


def repeats(values: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """The index of each value that came before, with the index of its first appearance."""
    if len(set(values)) < len(values):
        first: dict[Hashable, int] = {}
        for index, value in enumerate(values):
            if first.setdefault(value, index) != index:
                yield index, first[value]


def repeated(path: str, values: Sequence[str], what: str) -> Iterator[Fault]:
    """`path` has a `{}` for the index."""
    for index, first in repeats(values):
        yield Fault(path.format(index), f"repeats the {what} {shown(values[index])}, first given at index {first}")
