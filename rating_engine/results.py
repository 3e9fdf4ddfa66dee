"""What a quote holds, whichever door it came through."""

from typing import Any, Literal, NamedTuple, NoReturn

from rating_engine.errors import DeclinedError

Status = Literal["priced", "referred", "declined", "invalid"]
STATUSES: tuple[Status, ...] = ("priced", "referred", "declined", "invalid")


class Note(NamedTuple):
    """A default, fallback or extrapolation that a price leaned on. It never holds a policy's value."""

    kind: Literal["default", "fallback", "extrapolation"]
    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


class Reason(NamedTuple):
    """An eligibility rule that applied, with the plan's own message."""

    action: Literal["decline", "refer"]
    rule: str
    message: str

    def __str__(self) -> str:
        return self.message


class Quote(dict[str, Any]):
    """A policy's outputs by name. An output worked out per item is a dict keyed by the caller's ids."""

    # Class-level defaults keep the usual quote as cheap to make as a dict.
    status: Status = "priced"
    notes: tuple[Note, ...] = ()
    reasons: tuple[Reason, ...] = ()

    def __repr__(self) -> str:
        remarks = "".join(f", {name}={value!r}" for name, value in vars(self).items() if value and name != "status")
        return f"Quote({dict.__repr__(self)}, status={self.status!r}{remarks})"


class DeclinedQuote(Quote):
    """A quote with reasons and no outputs."""

    status: Status = "declined"

    def __missing__(self, name: str) -> NoReturn:
        raise DeclinedError(f"the policy was declined, so it has no {name}: {'; '.join(map(str, self.reasons))}")

    def get(self, name: str, default: Any = None, /) -> NoReturn:
        self.__missing__(name)
