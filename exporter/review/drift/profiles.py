"""What one book is like under a plan, counted a part at a time, and two such profiles side by side."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from exporter.analysis.books import Book, Data, chunks
from exporter.analysis.outcomes import refusal_causes, rule_causes
from exporter.analysis.plans import prices
from exporter.errors import ExportError
from exporter.review.drift.mix import Numbers, Texts, mix_of
from exporter.review.drift.results import Count, Drift
from exporter.review.drift.variables import ANY_VALUE, Variable, variables_of
from rating_engine.plan.expressions.formula import NUMERIC
from rating_engine.plan.plans import Plan
from rating_engine.results import STATUSES
from rating_engine.scoring.books.results import ScoredBook
from rating_engine.scoring.engine import Engine

ROUNDING = 1e-9  # a value this close to the end of a fitted range is on it


class Profile:
    def __init__(self, plan: Plan, output: str, columns: Sequence[str] = ()) -> None:
        self.plan, self.output, self.variables = plan, output, variables_of(plan)
        self.columns = [name for name in columns if name not in {v.name for v in self.variables if not v.items}]
        self.tallies: dict[tuple[str, str], Any] = {
            (each.name, each.items): Numbers() if each.type in NUMERIC else Texts(each.type, each.levels)
            for each in self.variables
            if each.in_mix
        }
        self.tallies |= {(name, ""): Texts("text", guarded=False) for name in self.columns}
        self.statuses, self.refusals, self.rules = Counter[str](), Counter[str](), Counter[str]()
        self.extrapolations, self.fallbacks = Counter[str](), Counter[str]()
        self.total, self.extrapolated = 0.0, 0
        self.remarks: list[str] = []

    def read(self, engine: Engine, data: Data) -> Self:
        for part in chunks(data, [self.plan], labels=self.columns):
            self.add(part, engine.score_book(part.policies))
        return self

    def add(self, part: Book, scored: ScoredBook) -> None:
        self.remarks += part.remarks
        self.statuses.update(scored.statuses)
        self.refusals += refusal_causes(scored)
        for code, count in part.malformed.items():
            self.statuses["invalid"] += count
            self.refusals[f"malformed when quoted ({code})"] += count
        for action, word in (("decline", "declined"), ("refer", "referred")):
            self.rules.update({f"{word} by {rule}": count for rule, count in rule_causes(scored, action).items()})
        priced = prices(scored.frame, self.output)
        self.total += float(np.nansum(priced))
        extrapolated = np.zeros(len(priced), bool)
        for note, count in scored.notes.items():
            (self.extrapolations if note.kind == "extrapolation" else self.fallbacks)[str(note)] += count
        if texts := [str(note) for note in scored.notes if note.kind == "extrapolation"]:
            extrapolated |= scored.frame["notes"].str.contains_any(texts).fill_null(False).to_numpy()
        for variable in self.variables:
            if not variable.in_mix and variable.fitted == ANY_VALUE:
                continue
            values, policies = variable.read(part.policies, scored.book)
            if variable.in_mix:
                self.tallies[variable.name, variable.items].add(values)
            if variable.type in NUMERIC and variable.fitted != ANY_VALUE:
                (low, high), numbers = variable.fitted, values.to_numpy()
                outside = (numbers < low - ROUNDING * abs(low)) | (numbers > high + ROUNDING * abs(high))
                rows = np.unique(policies[outside & ~np.isnan(priced[policies])])
                self.extrapolations[_beyond_data(variable)] += len(rows)
                extrapolated[rows] = True
        self.extrapolated += int(extrapolated.sum())
        for name in self.columns:
            self.tallies[name, ""].add(part.columns[name])

    @property
    def average(self) -> float | None:
        count = self.statuses["priced"] + self.statuses["referred"]
        return self.total / count if count else None


def _beyond_data(variable: Variable) -> str:
    low, high = (f"{end:.6g}" if abs(end) < 10_000 else f"{end:,.0f}" for end in variable.fitted)
    return f"{variable.name}: outside the data that was fitted, {low} to {high}"


def drift_between(earlier: Profile, later: Profile) -> Drift:
    for name, profile in (("earlier", earlier), ("later", later)):
        if not profile.statuses.total():
            raise ExportError(f"the {name} book has no policies, so there is no drift to show")

    def paired(first: Counter[str], second: Counter[str]) -> list[Count]:
        counts = (Count(name, first[name], second[name]) for name in first + second)
        return sorted(counts, key=lambda count: (-count.later, -count.earlier, count.name))

    mix = [mix_of(*key, tally.beside(later.tallies[key])) for key, tally in earlier.tallies.items()]
    return Drift(
        output=earlier.output,
        policies=Count("policies", earlier.statuses.total(), later.statuses.total()),
        averages=(earlier.average, later.average),
        statuses=[Count(status, earlier.statuses[status], later.statuses[status]) for status in STATUSES],
        extrapolated=Count("extrapolated", earlier.extrapolated, later.extrapolated),
        mix=sorted(
            (each for each in mix if each.levels), key=lambda each: (not each.has_moved, -(each.stability or 0))
        ),
        refusals=paired(earlier.refusals, later.refusals),
        rules=paired(earlier.rules, later.rules),
        extrapolations=paired(earlier.extrapolations, later.extrapolations),
        fallbacks=paired(earlier.fallbacks, later.fallbacks),
        remarks=[*earlier.remarks, *later.remarks],
    )
