"""What a quote holds, whichever interface gave it."""

from dataclasses import is_dataclass
from typing import Any, Literal, NamedTuple, NoReturn, get_args, get_type_hints

from rating_engine.errors import DeclinedError

Status = Literal["priced", "referred", "declined", "invalid"]
STATUSES: tuple[Status, ...] = get_args(Status)


class Note(NamedTuple):
    """A default, fallback or extrapolation that a price depends on. It never holds a policy's value."""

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

    def result_fields(self) -> dict[str, Any]:
        fields = {"status": self.status, "outputs": dict(self)}
        for name in QUOTE_FIELDS:
            fields[name] = getattr(self, name)
        return fields

    def __repr__(self) -> str:
        remarks = "".join(f", {name}={value!r}" for name, value in vars(self).items() if value and name != "status")
        return f"Quote({dict.__repr__(self)}, status={self.status!r}{remarks})"


QUOTE_FIELDS = get_type_hints(Quote)


class DeclinedQuote(Quote):
    """A quote with reasons and no outputs."""

    status: Status = "declined"

    def __missing__(self, name: str) -> NoReturn:
        raise DeclinedError(f"the policy was declined, so it has no {name}: {'; '.join(map(str, self.reasons))}")

    def get(self, name: str, default: Any = None, /) -> NoReturn:
        self.__missing__(name)


def record_fields(record: Any) -> Any:
    """The fields of a named tuple or a dataclass, as a dict."""
    return record._asdict() if hasattr(record, "_asdict") else vars(record)


def as_data(value: Any) -> Any:
    """A copy made of dicts and lists, with amounts and dates left as they are."""
    if type(value) is tuple:
        return [as_data(item) for item in value]
    if isinstance(value, tuple) or is_dataclass(value):
        value = record_fields(value)
    return {name: as_data(item) for name, item in value.items()} if isinstance(value, dict) else value
