"""What can go wrong with a plan or a policy."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Self

RefusalCode = Literal[
    "missing",
    "wrong_type",
    "not_finite",
    "out_of_range",
    "unseen_level",
    "no_row",
    "unknown_field",
    "undefined",
    "wrong_version",
]
FaultCode = Literal[
    "unreadable_file", "newer_format", "missing_field", "unknown_field", "wrong_type", "bad_value", "repeated",
    "expression", "unknown_name", "name_taken", "circle", "table_rows", "too_large", "failed_case",
    # A rate table's file has a hidden row or column, or a second header.
    "hidden", "second_header", "note_row", "blank_row",
    # These stop a plan being made, but not being loaded.
    "never_matches", "length", "formula_slip", "never_true", "without_claims", "term_start",
    # These are only warnings.
    "gap", "doubt", "unused",
]  # fmt: skip


class RatingError(Exception):
    """The root of every error that is the user's to fix. Commands print these without a traceback."""


class Fault(NamedTuple):
    """One mistake in a plan, at a path such as `models[0].terms[2].coefficients`. The message is for people."""

    path: str
    message: str
    code: FaultCode = "bad_value"
    subject: str = ""  # the name or text at fault, where there is one
    related: str = ""  # what was probably meant, or the path that has the name already

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class PlanError(RatingError):
    """A plan cannot be used. `faults` holds every mistake found."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(faults)
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


def too_large(cause: str) -> PlanError:
    return PlanError([Fault("", f"the plan is too large: {cause}", "too_large")])


class Refusal(NamedTuple):
    """Why a policy has no price. `field` is spelled as the caller spells it, such as `drivers[1].age`."""

    code: RefusalCode
    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"

    @property
    def particulars(self) -> dict[str, str]:
        """What the message says, as data, for a form that has words of its own. See docs/api.md."""
        return dict(getattr(self, "_particulars", {}))


class ValueRefusal(Refusal):
    """A refusal with particulars. They are no part of the tuple, so it equals the same refusal without them."""

    def about(self, particulars: dict[str, str]) -> Self:
        self._particulars = {name: text for name, text in particulars.items() if text}
        return self

    def _replace(self, **changes: Any) -> Self:
        return super()._replace(**changes).about(self.particulars)


class AddedRefusal(ValueRefusal):
    """A refusal of what the first release priced, and so of what a stored plan's own cases may hold."""


class PolicyError(RatingError):
    """A policy is invalid. `code` and `field` are those of the first of its `refusals`."""

    def __init__(self, refusals: Iterable[Refusal]) -> None:
        self.refusals = tuple(refusals)
        self.code, self.field, _ = self.refusals[0]
        super().__init__(self.refusals)

    def __str__(self) -> str:
        return "; ".join(map(str, self.refusals))

    def within(self, name: str) -> "PolicyError":
        """The same refusals, each saying which of two policies it concerns."""
        return PolicyError(one._replace(message=f"{one.message}, in {name}") for one in self.refusals)


class DeclinedError(RatingError):
    """An output was read from a quote that the plan's rules declined."""
