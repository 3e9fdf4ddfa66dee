"""Arguments that may be given once for all, or several times."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

Value = TypeVar("Value")
Columns = str | Mapping[str, str] | None
Exposures = str | int | Mapping[str, str | int] | None


def as_list(names: str | Iterable[str]) -> list[str]:
    """One name or several, each once."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def by_name(given: Mapping[str, Value] | Value, names: Iterable[str]) -> dict[str, Value]:
    """A mapping as it is, or else the one value for each of the names."""
    return dict(given) if isinstance(given, Mapping) else dict.fromkeys(names, given)
