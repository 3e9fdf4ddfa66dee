"""Why a model or a rate manual cannot become a plan."""

from collections.abc import Iterator
from contextlib import contextmanager

from rating_engine.errors import RatingError


class ExportError(RatingError):
    """An export, build or shaping operation was refused. The message names the term, file or cell."""


class FileError(ExportError):
    """One whose message already names the file at fault."""


class ShapingWarning(UserWarning):
    """An operation worked, but is unlikely to have done what was hoped. The plan's history says the same."""


class Inexact(Exception):
    """Part of a model has no exact form in a plan. `reading_term` turns this into an `ExportError`."""

    def __init__(self, cause: str, remedy: str = "Work it out as a column of the data, and refit on that") -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy


def refused_term(term: str, cause: str, remedy: str) -> ExportError:
    """The error for a term that cannot be represented exactly."""
    return ExportError(f"term {term!r} cannot be exported exactly: {cause}. {remedy}.")


@contextmanager
def reading_term(term: str) -> Iterator[None]:
    """Names the term in whatever is refused."""
    try:
        yield
    except Inexact as error:
        raise refused_term(term, error.cause, error.remedy) from None
    except ExportError as error:
        raise ExportError(f"term {term!r} cannot be exported: {error}") from None
