"""Counting one variable's values in bounded memory, and comparing two books' counts."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl
from scipy.special import chdtri

from exporter.analysis.terms import MISSING
from exporter.review.drift.results import Count, Mix
from exporter.review.drift.variables import OTHER
from exporter.review.ranges import floored, into_ranges
from rating_engine.plan.values import READERS, fold, spell

FEW_NUMBERS = 12  # up to this many are levels, and more are put in ranges
MOST_LEVELS = 16
MOST_UNLISTED = 50_000
NAMED_FROM = 10  # a value that the plan does not list could identify a policy, unless this many share it
MODERATE, LARGE = 0.1, 0.25  # the customary thresholds of the population stability index
CHANCE = 0.001


class Numbers:
    """Values are cut to a few significant digits, which bounds how many there can be."""

    def __init__(self) -> None:
        self.counts, self.missing, self.is_exact = Counter[float](), 0, True

    def add(self, values: pl.Series) -> None:
        distinct = values.filter(values.is_finite()).rename("value").value_counts()
        given, counts = distinct["value"].to_numpy(), distinct["count"].to_numpy()
        kept, index = np.unique(cut := floored(given), return_inverse=True)
        self.counts.update(dict(zip(kept.tolist(), np.bincount(index, counts).astype(int).tolist(), strict=True)))
        self.missing += len(values) - int(counts.sum())
        self.is_exact &= bool((cut == given).all())

    def beside(self, later: "Numbers") -> list[Count]:
        values = sorted(self.counts.keys() | later.counts.keys())
        counts = np.array([[tally.counts[value] for value in values] for tally in (self, later)])
        names = list(map(spell, values))
        if len(values) > FEW_NUMBERS or not (self.is_exact and later.is_exact):
            shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
            names, index = into_ranges(np.array(values), shares.sum(axis=0))
            counts = np.array([np.bincount(index, own, len(names)) for own in counts], int)
        return [*map(Count, names, *counts.tolist()), Count(MISSING, self.missing, later.missing)]


class Texts:
    """Spellings that differ in case or outer spaces are one level. Unless `guarded`, any value may be named."""

    def __init__(self, kind: str, levels: Sequence[str] = (), *, guarded: bool = True) -> None:
        self.kind, self.guarded, self.counts = kind, guarded, Counter[str]()
        self.listed = {*levels, MISSING, OTHER, *(("true", "false") if kind == "boolean" else ())}
        self.spellings = {fold(level): level for level in self.listed}

    def add(self, values: pl.Series) -> None:
        for value, count in values.rename("value").value_counts().sort("count", "value", descending=True).iter_rows():
            text = "" if value is None else spell(value).strip()
            with suppress(ValueError):
                text = spell(READERS[self.kind](text))
            if text and text not in self.listed:
                if len(self.spellings) < len(self.listed) + MOST_UNLISTED:
                    self.spellings.setdefault(fold(text), text)
                text = self.spellings.get(fold(text), OTHER)
            self.counts[text or MISSING] += count

    def beside(self, later: "Texts") -> list[Count]:
        own = Counter[str]()
        for text, count in later.counts.items():
            own[text if text in self.listed else self.spellings.get(fold(text), text)] += count
        totals = max(self.counts.total(), 1), max(own.total(), 1)
        found = [Count(name, self.counts[name], own[name]) for name in sorted(self.counts.keys() | own.keys())]
        named = [
            level
            for level in found
            if level.name != OTHER
            and (level.name in self.listed or not self.guarded or level.earlier + level.later >= NAMED_FROM)
        ]
        if len(named) > MOST_LEVELS:  # the commonest, and those that moved most
            named.sort(key=lambda level: -max(level.earlier / totals[0], level.later / totals[1]))
            named[MOST_LEVELS // 2 :] = sorted(
                named[MOST_LEVELS // 2 :], key=lambda level: -abs(level.earlier / totals[0] - level.later / totals[1])
            )
            named = sorted(named[:MOST_LEVELS])
        rest = self.counts.total() - sum(x.earlier for x in named), own.total() - sum(x.later for x in named)
        return [*sorted(named, key=lambda level: level.name == MISSING), Count(OTHER, *rest)]


def mix_of(name: str, items: str, levels: list[Count]) -> Mix:
    levels = [level for level in levels if level.earlier or level.later]
    counts = np.array([level[1:] for level in levels], float).reshape(-1, 2)
    totals = counts.sum(axis=0)
    if not totals.all():
        return Mix(name, items, levels, None, "no values to compare")
    earlier, later = (np.where(counts, counts, 0.5) / totals).T  # an empty level would make the index infinite
    index = float((later - earlier) @ np.log(later / earlier))
    # Between two samples of one population, the index is about chi-squared times this sum.
    by_chance = chdtri(max(len(levels) - 1, 1), CHANCE) * (1 / totals).sum()
    if MODERATE <= index < by_chance:
        return Mix(name, items, levels, index, "within chance")
    return Mix(name, items, levels, index, "small" if index < MODERATE else "moderate" if index < LARGE else "large")
