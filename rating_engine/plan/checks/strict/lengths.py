"""Codes that need a declared length, and levels that contradict one."""

import re
from collections.abc import Iterator

from rating_engine.errors import Fault
from rating_engine.plan.checks.strict.matches import Listing, Matches
from rating_engine.plan.values import SPACES
from rating_engine.plan.wording import counted, shown

_ZERO_LED = re.compile("0[0-9]*")


def length_findings(matches: Matches) -> Iterator[Fault]:
    for listing in matches.listings:
        if listing.kind == "text":
            yield from _listed(matches, listing)
    for value, other, reading in matches.comparisons:
        if reading.formula.op == "same_text":
            for code, loose in ((value.value, other.value), (other.value, value.value)):
                if _needs_length(matches, code, loose):
                    cause = (
                        f"{loose} is compared with {code}, which has leading zeros, so a code that has lost its own "
                        f"would not equal it; give the input {loose} its length, as in length: 5, or its values"
                    )
                    yield Fault(reading.written.path, cause, "length")
        if other.op == "literal" and other.type == "text":
            for path in value.text_inputs:
                length = matches.declared(path).length
                if length and _size(other.value) != length and other.value not in value.text_values:
                    cause = f"{value.text} is never {shown(other.value)}: {_has(path, length)}"
                    yield Fault(reading.written.path, cause, "length", other.value)


def _needs_length(matches: Matches, code: str, loose: str) -> bool:
    """Whether only one of two compared inputs can tell that it has lost its zeros."""
    analysis, declared = matches.analysis, matches.declared(loose)
    if (code, loose) not in analysis.open_comparisons or declared.length or declared.values:
        return False
    return analysis.has_leading_zeros(code) and not analysis.has_leading_zeros(loose)


def _listed(matches: Matches, listing: Listing) -> Iterator[Fault]:
    inputs = {path: matches.declared(path) for use in listing.uses for path in use.value.text_inputs}
    if listing.by_prefix and (zero_led := next(filter(_ZERO_LED.fullmatch, listing.levels), "")):
        for path, declared in inputs.items():
            if not (declared.length or declared.values):
                cause = (
                    f"{listing.place(zero_led)} starts with a zero, so a code that has lost its zeros would match "
                    f"another row; give the input {path} its length, as in length: 5"
                )
                yield Fault(listing.path, cause, "length")
    lengths = {declared.length for declared in inputs.values()}
    if not lengths or 0 in lengths:
        return
    own = {text for use in listing.uses for text in use.value.text_values}
    path = next(iter(inputs))
    for level in listing.levels:
        fits = _size(level) <= max(lengths) if listing.by_prefix else _size(level) in lengths
        # A fitted model may know levels that this plan has no use for, such as Unknown.
        if not fits and level not in own and (listing.table or level.replace(".", "").isdigit()):
            is_short = listing.table and level.isdigit() and _size(level) < min(lengths)
            advice = f"; if it has lost its zeros, give the key digits: {inputs[path].length}" if is_short else ""
            cause = f"{listing.place(level)} can never match: {_has(path, inputs[path].length)}{advice}"
            yield Fault(listing.path, cause, "length", level)


def _size(text: str) -> int:
    return len(text.strip(SPACES))


def _has(path: str, length: int) -> str:
    return f"{path} has {counted(length, 'character')}"
