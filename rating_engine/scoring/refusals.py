"""The places where a program can refuse a policy, and the words for each."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rating_engine.errors import AddedRefusal, PolicyError, Refusal, RefusalCode, ValueRefusal
from rating_engine.plan.damage import Spellings
from rating_engine.plan.expressions.formula import Formula, InputAt
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.expressions.units import Units
from rating_engine.plan.garbling import Garbling
from rating_engine.plan.limits import MAX_INNER_ITEMS, MAX_INTEGER
from rating_engine.plan.schema import Input
from rating_engine.plan.strays import twin_refusals
from rating_engine.plan.values import EARLIEST_DAY, TYPE_NAMES, fold, spell, spell_ordinal
from rating_engine.scoring.nearest import SEARCHED_WHOLE, NearestNumber, NearestText
from rating_engine.scoring.numbers import MARKS, Reals, Words

SHOWN_LENGTH = 60
UNEXPLAINED = Refusal("undefined", "policy", "a step has no finite value, or none that can be worked out exactly")
# An input's own check has a wording for each of the slots' marks, and then for these.
_NOT_FINITE, _BELOW, _ABOVE, _FRACTION = range(len(MARKS), len(MARKS) + 4)


class Wording(NamedTuple):
    """The value stands between `before` and `after`; without `after` it is not shown."""

    code: RefusalCode
    before: str
    after: str | None
    as_sent: bool = False  # show what the caller sent, since it has no number
    added: bool = False  # the first release priced this


_DAMAGED = Wording(
    "wrong_type", "", " looks like a listed code that was changed by being read as a number or a date", True, True
)
_GARBLED = Wording(
    "wrong_type", "", " differs from listed text only in spacing, quotes, accents or unseen characters", True, True
)
_PRINTED_NULL = Wording(
    "wrong_type", "", " may stand for a missing value; leave it empty, or list it as a level", True, True
)
_ERROR_TEXT = Wording("wrong_type", "", " is a spreadsheet's error, not a value", as_sent=True, added=True)


@dataclass
class Site:
    at: InputAt | None  # the input to blame
    field: str
    wordings: tuple[Wording, ...]
    type: str = "number"  # of the value shown
    path: str = ""  # the input that the value is, if it is one
    known: tuple[str, ...] = ()  # the levels to find the nearest of
    texts: tuple[str, ...] = ()  # what the positions of computed text stand for
    item: Any = None  # the node that says which item holds `at`
    shared: bool = False  # equal operations elsewhere may use this site
    bounds: tuple[float, float] | None = None  # of an input's own check, which has a wording for each cause
    spellings: Spellings | None = None  # of a text input's own check
    about: Formula | None = None  # whose text starts the message; it is slow to spell, and seldom needed
    of: tuple[Formula, ...] = ()  # what has no rate, unless that is just the input
    limits: dict[str, float] | None = None  # the `min` and `max` that have rates
    units: Units | None = None  # in which people know the value and its limits

    @property
    def identity(self) -> Hashable:
        return None if self.shared else (self.field, self.wordings, self.item)

    def causes(self, values: Reals) -> Words:
        """Which wording fits each value."""
        if self.bounds is None:
            return np.zeros(len(values), np.int64)
        bits = values.view(np.int64)
        causes = np.full(len(values), _FRACTION)
        causes[values > self.bounds[1]] = _ABOVE
        causes[values < self.bounds[0]] = _BELOW
        causes[~np.isfinite(values)] = _NOT_FINITE
        for cause, mark in enumerate(MARKS):
            causes[bits == mark] = cause
        return causes

    def wording(self, cause: int) -> Wording:
        wording = self.wordings[cause]
        return wording._replace(before=self.about.text + wording.before) if self.about else wording

    def shows_sent(self, wording: Wording) -> bool:
        return wording.as_sent or (self.type == "text" and bool(self.path))

    def refusal(self, value: float, place: str, sent: Any) -> Refusal:
        """`place` is the item to blame, such as `drivers[1].`, if it is known."""
        wording = self.wording(int(self.causes(np.array([value]))[0]) if self.bounds else 0)
        field = place + self.at.input.label if place and self.at else self.field
        particulars = {"of": "\n".join(formula.text for formula in self.of)}
        if wording.after is None:
            return ValueRefusal(wording.code, field, wording.before).about(particulars)
        shown = sent_text(sent) if self.shows_sent(wording) else spell_value(value, self.type, self.texts)
        quoted = f"'{shown}'" if self.shows_sent(wording) or self.type == "text" else shown
        nearest = self._likeliest(wording, shown)
        particulars |= {"value": shown, "nearest": nearest}
        for name, number in {"value": value, **self.limits}.items() if self.limits else ():
            particulars[name] = spell_value(self.units.of_variable(number) if self.units else number, self.type)
        message = f"{wording.before}{quoted}{wording.after}{self._hint(wording, nearest)}"
        return (AddedRefusal if wording.added else ValueRefusal)(wording.code, field, message).about(particulars)

    @cached_property
    def _nearest(self) -> NearestText | NearestNumber:
        return (NearestText if self.type == "text" else NearestNumber)(self.known)

    def warm(self) -> None:
        """Indexes a long list of levels, which would hold up the first refusal and every call behind it."""
        if len(self.known) > SEARCHED_WHOLE and self.type not in ("boolean", "date"):
            self._nearest.to(self.known[0] if self.type == "text" else "0")

    @cached_property
    def _garbling(self) -> Garbling:
        assert self.at and self.spellings
        return Garbling(self.at.input, self.spellings)

    def has_hint(self, wording: Wording) -> bool:
        if wording is _DAMAGED or wording is _GARBLED:
            return True
        return bool(self.known) and wording.code in ("unseen_level", "no_row") and self.type not in ("boolean", "date")

    def hint(self, wording: Wording, shown: str) -> str:
        return self._hint(wording, self._likeliest(wording, shown))

    def _likeliest(self, wording: Wording, shown: str) -> str:
        """The listed value that was probably meant."""
        if not self.has_hint(wording):
            return ""
        if wording is _DAMAGED or wording is _GARBLED:
            assert self.spellings
            return self.spellings.original(fold(shown)) or self._garbling.original(shown) or ""
        return self._nearest.to(shown)

    def _hint(self, wording: Wording, likeliest: str) -> str:
        if not likeliest:
            return ""
        if wording is _DAMAGED or wording is _GARBLED:
            return f"; the plan lists '{likeliest}'"
        return f"; the nearest is '{likeliest}'" if self.type == "text" else f"; the nearest is {likeliest}"


def sent_text(sent: Any) -> str:
    if isinstance(sent, bool | float) or (isinstance(sent, int) and abs(sent) < 10**SHOWN_LENGTH):
        sent = spell(sent)
    elif isinstance(sent, int | list | tuple | dict):
        sent = type(sent).__name__  # it may be vast
    return str(sent)[:SHOWN_LENGTH].encode(errors="replace").decode()


def spell_value(number: float, kind: str, texts: tuple[str, ...] = ()) -> str:
    if number != number:
        return "missing"
    if kind == "text":
        return texts[int(number)] if number < len(texts) else "unlisted text"
    return spell_ordinal(number, kind)


def speller(formula: Formula, texts: tuple[str, ...], is_computed: bool = False) -> Callable[[float], str]:
    """How a worksheet or a rule's message shows a formula's values."""
    kind, places = formula.type, f".{formula.places}f"
    if formula.rounded and formula.places is not None:
        return lambda number: format(number, places) if number == number else "missing"
    if kind in ("number", "integer"):
        return _spell_computed if is_computed and kind == "number" else _spell_number
    return lambda number: spell_value(number, kind, texts)


def _spell_number(number: float) -> str:
    return spell(number) if number == number else "missing"


def _spell_computed(number: float) -> str:
    text = f"{number + 0.0:.14g}"  # the digits beyond are the double's, not the amount's
    return _spell_number(float(text)) if "e" in text or number != number else text


def input_site(at: InputAt, low: float, high: float, spellings: Spellings | None = None) -> Site:
    """The site of an input's own declaration."""
    kind = at.input.type
    unreadable = Wording("wrong_type", "", f" is not {TYPE_NAMES[kind]}", as_sent=True)
    too_large = Wording("wrong_type", "", " is too large for a whole number")
    below = too_large if low == -MAX_INTEGER else Wording("out_of_range", "", f" is below the minimum, {spell(low)}")
    above = too_large if high == MAX_INTEGER else Wording("out_of_range", "", f" is above the maximum, {spell(high)}")
    not_finite = Wording("not_finite", "is not a finite number", None)
    fraction = Wording("wrong_type", "", " is not a whole number")
    if kind == "text":
        above = Wording("unseen_level", "", " is not among the values allowed")
    elif kind == "list":
        unreadable = Wording("wrong_type", f"is not {TYPE_NAMES[kind]}", None)
        below = Wording("out_of_range", "has ", f" items, and needs at least {spell(low)}")
        above = Wording("out_of_range", "has ", f" items, and the limit is {spell(high)}")
    elif kind == "boolean":
        below = above = not_finite = fraction = unreadable
    elif kind == "date":
        below = Wording("out_of_range", "", f" is before {spell_ordinal(low, kind)}", as_sent=True)
        if low == EARLIEST_DAY:
            below = below._replace(after=" is before the year 1000; write the year in full", added=True)
        above = Wording("out_of_range", "", f" is after {spell_ordinal(high, kind)}", as_sent=True)
    zeros = " was sent as a number, which loses the leading zeros that some levels have; send it as text"
    missing, lost_zeros = Wording("missing", "is missing", None), Wording("wrong_type", "", zeros, as_sent=True)
    length = Wording("wrong_type", "", f" does not have the length {at.input.length}", as_sent=True)
    marked = (missing, unreadable, lost_zeros, _DAMAGED, _ERROR_TEXT, length, _GARBLED, _PRINTED_NULL)
    wordings = (*marked, not_finite, below, above, fraction)
    shown = "number" if kind == "list" else kind
    return Site(at, at.label, wordings, shown, at.path, at.input.values, bounds=(low, high), spellings=spellings)


def too_many_items(at: InputAt) -> Refusal:
    return Refusal("out_of_range", at.label, f"has more than {MAX_INNER_ITEMS:,} items in all, which is the limit")


def misspelling(stray: str, absent: list[str], record: str = "") -> Refusal:
    """An undeclared field beside optional inputs that are absent."""
    advice = f"is not an input, while the optional {', '.join(absent)} is absent: correct it, or send that as null"
    return ValueRefusal("unknown_field", f"{record}{sent_text(stray)}", advice).about({"absent": "\n".join(absent)})


def likeliest_stray(strays: list[Any], absent: list[str]) -> str:
    from rapidfuzz import fuzz

    names = [sent_text(stray) for stray in strays[:100]]
    return max(names, key=lambda name: max(fuzz.ratio(fold(name), fold(label)) for label in absent))


def check_labels(names: Sequence[Any], inputs: Sequence[Input], ignores: Sequence[str], record: str = "") -> None:
    """Refuses a whole book whose columns, or whose list's fields, do not fit the inputs."""
    labels = [declared.label for declared in inputs]
    held = set(names)
    if len(held) == len(names) == len(labels) and held.issuperset(labels):
        return
    strays = [str(name) for name in names if name not in labels and name not in ignores]
    twice = [name for name, count in Counter(names).items() if count > 1 and name in labels]
    refusals = [Refusal("wrong_type", f"{record}{name}", "is the name of more than one column") for name in twice]
    refusals += twin_refusals(names, labels, record)
    for declared in inputs:
        if declared.required and declared.label not in held:
            cause = f"there is no such column{suggestion(declared.label, strays)}"
            refusals.append(Refusal("missing", f"{record}{declared.label}", cause))
    absent = [declared.label for declared in inputs if not declared.required and declared.label not in held]
    if absent and strays:
        refusals.append(misspelling(likeliest_stray(strays, absent), absent, record))
    if refusals:
        raise PolicyError(refusals)
