"""Comparisons, keys, rows and levels that can never match."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from typing import NamedTuple

from rating_engine.errors import Fault, FaultCode
from rating_engine.plan.checks.strict.matches import Comparison, Levels, Listing, Matches
from rating_engine.plan.checks.strict.readings import Reading
from rating_engine.plan.checks.strict.spelling import MAX_SEARCHED, Spellings, could_stand_for, nearest, resembles
from rating_engine.plan.values import fold
from rating_engine.plan.wording import shown

# Long lists of names that differ this much are bound to hold true neighbours, such as Green and Greene.
_MAX_DIFFERENCES = 200
_SHOWN = 6


def unmatched(matches: Matches) -> Iterator[Fault]:
    """A misspelling is reported once, though it shows from both sides."""
    pairs: set[frozenset[str]] = set()
    checks = chain(
        (_compared(matches, comparison) for comparison in matches.comparisons),
        (_listed(matches, listing) for listing in matches.listings),
    )
    for finding in chain.from_iterable(checks):
        pairs.add(frozenset((finding.subject, finding.related)))
        yield finding
    for path, at in matches.analysis.space.inputs.items():
        if at.input.type == "text" and not at.input.values:
            yield from (one for one in _two_spellings(matches, path) if {one.subject, one.related} not in pairs)


def _compared(matches: Matches, comparison: Comparison) -> Iterator[Fault]:
    value, other, reading = comparison
    path = reading.written.path
    ours, theirs = matches.values(value), matches.values(other)
    are_known = ours.complete and theirs.complete
    if reading.formula.op == "same_text":
        if are_known and set(map(fold, ours.known)).isdisjoint(map(fold, theirs.known)):
            yield Fault(path, f"{value.text} and {other.text} have no value in common", "never_matches")
        return
    spellings = Spellings(ours.known)
    # A loop over a set leaves comparisons such as "theft" == "fire", which are meant to be false.
    is_switch = not (value.inputs or other.inputs) and len(ours.known) == len(theirs.known) == 1
    never = are_known and not is_switch and ours.known.keys().isdisjoint(theirs.known)
    for index, text in enumerate(text for text in theirs.known if text not in ours.known):
        is_judged = never and index == 0 and not reading.guarded
        meant = next((level for level in spellings.misspelt(text) if level not in theirs.known), "")
        if not (meant or is_judged):
            continue
        cause = f"{value.text} is {'never' if ours.complete else 'compared with'} {shown(text)}"
        if ours.bound_by:
            cause = f"{value.text} is compared with {shown(text)}, which {ours.bound_by} does not list"
            meant = meant or _similar(text, ours.known)
            if reading.declines and not meant:  # a risk that is declined needs no rate
                yield Fault(path, f"{cause}; if it is right, list the input's values", "doubt", text)
                continue
        meant = meant or (nearest(text, ours.known) if value.type == "text" else "")
        escape = " If not, list the input's values" if ours.bound_by and meant and reading.declines else ""
        yield Fault(path, cause + _hint(meant, ours.known) + escape, "never_matches", text, meant)


def _listed(matches: Matches, listing: Listing) -> list[Fault]:
    found = list(_looked_up(listing))
    explained = {finding.related for finding in found}
    return [*found, *_unreached(matches, listing, explained), *_beyond_limits(matches, listing)]


def _beyond_limits(matches: Matches, listing: Listing) -> Iterator[Fault]:
    """A key in other units than its input, such as 250 for 250,000, sends every policy to `*` or the fallback."""
    if listing.kind == "text" or not listing.table or not listing.levels or all(use.refuses for use in listing.uses):
        return
    for use in listing.uses:
        if (source := matches.source(use.value)).op != "input":
            return
        declared = matches.declared(source.value)
        low = -math.inf if declared.min is None else declared.min
        high = math.inf if declared.max is None else declared.max
        if declared.values or any(low <= float(level) <= high for level in listing.levels):
            return
    first = next(iter(listing.levels))
    cause = f"can never match, nor can any other row, given the min and max of {declared.name}; is its scale missing?"
    yield Fault(listing.path, f"{listing.place(first)} {cause}", "never_matches", first)


def _looked_up(listing: Listing) -> Iterator[Fault]:
    """The plan's own text, on its way into a table or term."""
    if listing.kind != "text":
        return
    spellings, seen = Spellings(listing.levels), set()
    noun = "row" if listing.table else "level"
    for value, reading, refuses in listing.uses:
        if (use := (value.text_values, refuses, reading.guarded, reading.always)) in seen:
            continue
        seen.add(use)
        path, absent = reading.written.path, [text for text in value.text_values if text not in listing.levels]
        subject = "" if value.op == "literal" else f", which {value.text} can be"
        never = refuses and not reading.guarded and not value.text_inputs and len(absent) == len(value.text_values)
        find = spellings.misspelt if len(absent) <= _MAX_DIFFERENCES else spellings.restyled
        refused = []
        for index, text in enumerate(absent):
            if (misspelt := find(text)) or (never and index == 0):
                meant = misspelt[0] if misspelt else nearest(text, listing.levels)
                cause = f"{listing.name} has no {noun} for {shown(text)}{subject}{_hint(meant, listing.levels)}"
                yield Fault(path, cause, "never_matches", text, meant)
            else:
                refused.append(text)
        if refused and refuses and reading.always and not never:
            yield Fault(listing.path, f"{listing.name} has no {noun} for {_some(refused)}{subject}", "doubt")


def _unreached(matches: Matches, listing: Listing, explained: set[str]) -> Iterator[Fault]:
    """Rows and levels that no value reaches. A table that several plans share has some; a misspelt one is a mistake."""
    arriving = _arriving(matches, listing)
    if arriving is None or not (unreached := [level for level in listing.levels if level not in arriving]):
        return
    unlisted = [value for value in arriving if value not in listing.levels]
    # Otherwise a value without a row is refused, and no price is wrong.
    is_silent = bool(unlisted) and not all(use.refuses or use.reading.guarded for use in listing.uses)
    table = listing.table
    is_typed_in_place = bool(table and table.file.lower().endswith((".yaml", ".yml")))  # so no other plan shares it
    has_a_row_per_value = table is not None and len(unreached) == len(unlisted)
    is_meant_to_match = is_typed_in_place or has_a_row_per_value or len(unreached) == len(listing.levels)
    spellings, has_row = Spellings(arriving), _beside(listing)
    find = spellings.misspelt if min(len(unreached), len(arriving)) <= _MAX_DIFFERENCES else spellings.restyled
    unused = []
    for level in (level for level in unreached if level not in explained):
        meant = next((value for value in find(level) if not has_row(level, value)), "")
        if not meant and is_silent and len(unreached) * len(unlisted) <= MAX_SEARCHED:
            meant = _similar(level, unlisted)
            # A table that other plans share has more spare rows than that.
            if not meant and table and listing.kind == "text" and len(unreached) <= len(unlisted):
                meant = next((value for value in unlisted if could_stand_for(level, value)), "")
        if meant or (is_silent and is_meant_to_match and (table or level == unreached[0])):
            cause = f"{listing.place(level)} can never match"
            hint = f"; did you mean {shown(meant)}?" if meant else f", and nothing matches {_some(unlisted)}"
            yield Fault(listing.path, cause + hint, "never_matches", level, meant)
        else:
            unused.append(level)
    if unused and table:
        others = f"; the same goes for {_some(unused[1:])}" if unused[1:] else ""
        yield Fault(listing.path, f"{listing.place(unused[0])} is never used{others}", "doubt", unused[0])


def _arriving(matches: Matches, listing: Listing) -> Levels | None:
    """Every value that can be looked up, if they are all known. For prefixes, those that a value starts with."""
    arriving: Levels = {}
    for use in listing.uses:
        values = matches.values(use.value)
        if not values.complete:
            return None
        arriving |= values.known
    if not listing.by_prefix:
        return arriving
    starts = ([value[: end + 1] for end in range(len(value))] for value in map(fold, arriving))
    return dict.fromkeys(chain.from_iterable([p for p in own if p in listing.levels] or own[-1:] for own in starts))


def _beside(listing: Listing) -> Callable[[str, str], bool]:
    """Tells whether a value has a row of its own wherever a level has one, the other keys being the same."""
    others = [key.cells for key in listing.table.keys if key is not listing.key] if listing.table else []
    places: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for cell, *rest in zip(listing.cells, *others, strict=True):
        places[cell].add(tuple(rest))
    return lambda level, value: not places[level].isdisjoint(places[value])


class _Speller(NamedTuple):
    """Something that spells an input's levels."""

    path: str
    name: str
    levels: Collection[str]
    is_list: bool = False
    refuses: bool = False  # whatever it does not list


def _two_spellings(matches: Matches, path: str) -> Iterator[Fault]:
    """An input that takes any text, and is matched against two spellings of one level that nothing lists together."""
    spellers = [
        _Speller(reading.written.path, reading.written.owner, literals)
        for reading, literals in _compared_with(matches, path).items()
    ]
    lists = [listing for listing in matches.listed_in[path] if not listing.by_prefix]
    lists.sort(key=lambda listing: any(use.refuses for use in listing.uses))  # the likelier culprits first
    if (default := matches.declared(path).default) is not None:
        index = [one.name for one in matches.analysis.plan.inputs].index(path.partition(".")[0])
        spellers.append(_Speller(f"inputs[{index}]", "its default", [default]))
    spellers += [_Speller(one.path, one.name, one.levels, True, all(use.refuses for use in one.uses)) for one in lists]
    if len(spellers) < 2:
        return
    holders: dict[str, set[int]] = defaultdict(set)
    for index, speller in enumerate(spellers):
        for level in speller.levels:
            holders[level].add(index)
    spellings, seen = Spellings(holders), set()
    for speller in spellers:
        suspects = list(speller.levels)
        if speller.is_list:
            suspects = [level for level in suspects if not all(level in listing.levels for listing in lists)]
        find = spellings.misspelt if len(suspects) <= _MAX_DIFFERENCES else spellings.restyled
        for level in suspects:
            # A value is matched whatever its case, and the plan's own checks see to levels that differ only so.
            rivals = (
                one for one in find(level) if holders[one].isdisjoint(holders[level]) and fold(one) != fold(level)
            )
            if (rival := next(rivals, "")) and (rival, level) not in seen:
                seen.add((level, rival))
                other = spellers[max(holders[rival])].name
                cause = f"{path} is spelled {shown(level)} in {speller.name} but {shown(rival)} in {other}"
                advice = "use one spelling, or if both are right list both in one table or in the input's values"
                # Published tables differ in their punctuation, and here a policy is refused rather than mispriced.
                is_safe = all(spellers[index].refuses for index in holders[level] | holders[rival])
                kind: FaultCode = "doubt" if is_safe and rival in spellings.restyled(level) else "never_matches"
                yield Fault(speller.path, f"{cause}; {advice}", kind, level, rival)


def _compared_with(matches: Matches, path: str) -> dict[Reading, Levels]:
    found: dict[Reading, Levels] = defaultdict(dict)
    for value, other, reading in matches.comparisons:
        if path in value.text_inputs:
            found[reading] |= dict.fromkeys(other.text_values)
    return found


def _similar(text: str, levels: Collection[str]) -> str:
    alike = [level for level in islice(levels, MAX_SEARCHED) if resembles(text, level)]
    return nearest(text, alike) or next(iter(alike), "")


def _hint(meant: str, levels: Collection[str]) -> str:
    return f"; did you mean {shown(meant)}?" if meant else f"; the choices are {_some(levels)}"


def _some(values: Collection[str]) -> str:
    more = f" and {len(values) - _SHOWN:,} more" if len(values) > _SHOWN else ""
    return ", ".join(map(shown, islice(values, _SHOWN))) + more
