"""What can go wrong with a book."""

from collections.abc import Iterable

from rapidfuzz import fuzz, process, utils

from rating_engine.errors import RatingError


class BookError(RatingError):
    """A file cannot be read or written as asked. The message names the place, the cause and any option that helps."""


def nearest(name: str, known: Iterable[str], cutoff: float = 0) -> str | None:
    """The known name most like `name`, if its likeness out of 100 reaches `cutoff`."""
    choices = [choice for choice in known if choice]
    match = process.extractOne(name, choices, scorer=fuzz.ratio, processor=utils.default_process, score_cutoff=cutoff)
    return match[0] if match else None


def nearest_hint(name: str, known: Iterable[str]) -> str:
    match = nearest(name, known)
    return "" if match is None else f" (the nearest is {match!r})"
