"""The policy chooses its version: by the day on which its term starts, which the plan names as `term_start`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from rating_engine.client.errors import ServiceError, bad_request
from rating_engine.client.policies import VERSION_OPTIONS
from rating_engine.errors import Refusal
from rating_engine.plan.plans import Plan
from rating_engine.plan.values import TYPE_NAMES, is_missing, read_date
from rating_engine.scoring.books.columns import python_values
from rating_engine.server.catalogue import Catalogue, Choice, Version

Sent = Callable[[str], Iterable[Any]]  # the values that a request's policies hold under a label
Checks = Mapping[str, Callable[[Any], str]]  # by label: why a value rules the chosen version out, if it does

_DATE_LENGTH = 10
_MISPLACED = (
    "chooses the version, so it goes beside the policy and not inside it; or list it under the plan's `ignores`"
)


class Against(NamedTuple):
    """How a breakdown's request chooses the version of its other side."""

    version: str
    content_hash: str
    renewal: bool | None

    @property
    def is_pinned(self) -> bool:
        return bool(self.version or self.content_hash)


class _Choice(NamedTuple):
    """A request's choice, without the policy that it came with."""

    plan: str
    version: str
    content_hash: str
    effective_date: str
    renewal: bool


_choice_fields = attrgetter(*_Choice._fields)


def choose_alone(catalogue: Catalogue, choice: Choice, policy: Mapping[str, Any]) -> tuple[Version, Checks]:
    """For a single quote. A catalogue never changes, so the answer for one day can be kept."""
    fields, labels = _choice_fields(choice), catalogue.term_starts(choice.plan)
    starts = tuple(map(policy.get, labels))
    if not all(map(_is_short, (*starts, choice.effective_date))):
        return _choose_alone.__wrapped__(catalogue, fields, starts)
    return _choose_alone(catalogue, fields, starts)


def choose_against(
    catalogue: Catalogue, choice: Choice, chosen: Version, other: Against, against: Mapping[str, Any] | None
) -> tuple[Version, Checks]:
    """For the other side of a breakdown: the pinned version, or else that of its own term start, or else `chosen`."""
    renewal = choice.renewal if other.renewal is None else other.renewal
    own = _Choice(chosen.id.plan, other.version, other.content_hash, "", renewal)
    if other.is_pinned:
        return catalogue.choose(own), {}
    label = catalogue.term_start_of(chosen)
    if against is None or choice.version or choice.content_hash or not label or is_missing(against.get(label)):
        return chosen, {}
    return choose_alone(catalogue, own, against)


@lru_cache(4096)
def _choose_alone(catalogue: Catalogue, fields: tuple[Any, ...], starts: tuple[Any, ...]) -> tuple[Version, Checks]:
    choice = _Choice(*fields)
    sent = dict(zip(catalogue.term_starts(choice.plan), starts, strict=True))
    version = choose(catalogue, choice, lambda label: (sent[label],))
    return version, term_start_checks(catalogue, choice, version, alone=True)


def _is_short(value: Any) -> bool:
    return value is None or (type(value) is str and len(value) <= _DATE_LENGTH)


def choose(catalogue: Catalogue, choice: Choice, sent: Sent) -> Version:
    """Without a date or a pin, the first policy that some version covers chooses."""
    labels = catalogue.term_starts(choice.plan)
    if not labels or choice.effective_date or choice.version or choice.content_hash:
        return catalogue.choose(choice)
    uncovered = None
    for label in labels:
        for day in filter(None, map(_day, sent(label))):
            try:
                version = catalogue.choose(choice, day=day)
            except ServiceError as error:
                if error.status != "NOT_FOUND":
                    raise
                uncovered = uncovered or error
            else:
                if catalogue.term_start_of(version) == label:
                    return version
    if uncovered:
        raise uncovered
    latest = catalogue.choose(choice, pricing=False)  # its checks will refuse each policy by name
    return latest if catalogue.term_start_of(latest) else catalogue.choose(choice)


def misplaced_options(plan: Plan) -> Checks:
    known = {*plan.ignores, *(each.label for each in plan.inputs)}
    return {name: _misplaced for name in VERSION_OPTIONS if name not in known}


def term_start_checks(catalogue: Catalogue, choice: Choice, version: Version, alone: bool) -> Checks:
    """A pin without a date is not checked, so that any policy can be tried or replayed on any version."""
    label = catalogue.term_start_of(version)
    if not label or (not choice.effective_date and (choice.version or choice.content_hash)):
        return {}
    check = partial(_check_term_start, catalogue, choice, version, label, alone)
    remembered = lru_cache(1 if alone else 4096)(check)
    return {label: lambda value: remembered(value) if _is_short(value) else check(value)}


def _misplaced(value: Any) -> str:
    return "" if is_missing(value) else _MISPLACED


def _check_term_start(
    catalogue: Catalogue, choice: Choice, version: Version, label: str, alone: bool, value: Any
) -> str:
    stated = _day(choice.effective_date)
    if not (day := _day(value)):
        return "" if stated and is_missing(value) else f"must be {TYPE_NAMES['date']}, since it chooses the version"
    if alone and stated and day != stated:
        raise bad_request("effective_date", f"is {stated}, but the term starts on {day}, the policy's {label}; omit it")
    name = version.id.plan
    own = catalogue.on_day(name, day, choice.renewal)
    if own is (catalogue.on_day(name, stated, choice.renewal) if stated else version):
        return ""
    return f"{day} falls under {own.id if own else 'no version'}, and this call is priced by {version.id}"


def _day(value: Any) -> str:
    with suppress(ValueError):
        return read_date(value).isoformat()
    return ""


def policy_refusals(checks: Checks, policy: Mapping[str, Any]) -> list[Refusal]:
    return [
        Refusal("wrong_version", label, why) for label, check in checks.items() if (why := check(policy.get(label)))
    ]


def book_refusals(checks: Checks, book: pa.Table) -> Iterator[pl.Series]:
    """For each check that some row fails, a column of its label with each row's message or null."""
    for label, check in checks.items():
        if label not in book.column_names:
            if why := check(None):
                yield pl.Series(label, [f"{label}: {why}"]).new_from_index(0, book.num_rows)
            continue
        parts = []
        for values, rows in map(_distinct, book[label].chunks):
            messages = [f"{label}: {why}" if (why := check(value)) else None for value in values]
            parts.append(pl.Series(label, messages, pl.String).gather(rows))
        if any(part.count() for part in parts):
            yield pl.concat(parts)


def book_values(book: pa.Table, label: str) -> Iterator[Any]:
    """A column's distinct values, in the order of its rows."""
    for values, rows in map(_distinct, book[label].chunks if label in book.column_names else ()):
        yield from (values[index] for index in pl.Series(rows).unique(maintain_order=True))


def _distinct(array: pa.Array) -> tuple[list[Any], np.ndarray]:
    """Values, and the index among them of each row's."""
    try:
        encoded = array.dictionary_encode()
    except pa.ArrowNotImplementedError:  # such as a column of mixed types
        return python_values(array), np.arange(len(array))
    values = [*python_values(encoded.dictionary), None]
    return values, encoded.indices.cast(pa.int64()).fill_null(len(values) - 1).to_numpy()


def refusing_rows(frame: pl.DataFrame, refusals: list[pl.Series]) -> tuple[pl.DataFrame, pl.Series]:
    """A book's results with those rows made invalid, and which rows they are."""
    refused = pl.DataFrame(refusals).select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    error = pl.concat_str([*map(pl.lit, refusals), pl.col("error")], separator="; ", ignore_nulls=True)
    changed = frame.with_columns(
        pl.when(~refused).then(pl.exclude("status", "error")).name.keep(),
        status=pl.when(refused).then(pl.lit("invalid", frame["status"].dtype)).otherwise("status"),
        error=pl.when(refused).then(error).otherwise("error"),
    )
    return changed, refused
