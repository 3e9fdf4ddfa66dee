"""The columns of a CatBoost model as a plan's features, and its target statistics as tables.

The model keeps only hashes of levels and of their combinations, so they are found again from the data's levels.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from exporter.errors import ExportError
from exporter.expressions import free_name
from exporter.recovery.inputs import Inputs
from exporter.recovery.trees import Column, FittedTree, Numbers, highest_on_the_left
from exporter.sources.catboost.saved import Part, SavedModel, SavedTree, Statistic
from rating_engine.plan import schema
from rating_engine.plan.schema import Feature, Key, Table

_MULTIPLIER = 0x4906BA494954CB65  # CatBoost's hash of parts is h = M * (h + M * part) for each, in 64 bits
_MAX_TRIES = 30_000_000


class Columns:
    """`hashes` has CatBoost's hash of each level in the data, by column. `name` starts the names of the tables."""

    def __init__(
        self,
        saved: SavedModel,
        inputs: Inputs,
        names: Sequence[Hashable],
        hashes: Mapping[int, dict[Any, int]],
        name: str,
    ) -> None:
        self._saved, self._inputs, self._names, self._name = saved, inputs, names, name
        self._on = np.array([split.on for split in saved.splits] + [0])
        self._borders = np.array([split.border for split in saved.splits] + [0])
        missing_left = [column.missing_left for column in saved.columns] + [False] * len(saved.statistics)
        self._missing_left = np.array(missing_left)[self._on]
        self._levels = {index: self._fitted_levels(index, own) for index, own in hashes.items()}
        used = sorted({on for tree in saved.trees for on in self._on[tree.splits[tree.left >= 0]].tolist()})
        self.used = {on: self._column(on) for on in used if on < len(names)}
        alike: dict[tuple[Part, ...], dict[int, Statistic]] = defaultdict(dict)
        for on in used[len(self.used) :]:
            statistic = saved.statistics[on - len(names)]
            alike[statistic.parts][on] = statistic
        self.tables: list[Table] = []
        for parts, statistics in alike.items():
            self.tables.append(table := self._table(parts, list(statistics.values())))
            for on, column in zip(statistics, table.columns, strict=True):
                self.used[on] = Column(Feature(of=f"{table.name}.{column.name}"))

    def tree(self, tree: SavedTree) -> FittedTree:
        splits, codes_left = np.where(tree.left >= 0, tree.splits, -1), {}
        for node in np.flatnonzero(tree.left >= 0).tolist():
            on, _, level = self._saved.splits[splits[node]]
            if level is not None:
                codes_left[node] = set(self._levels[on].values()) - {level}
        on, borders, missing_left = self._on[splits], self._borders[splits], self._missing_left[splits]
        return FittedTree(tree.left, tree.right, on, borders, tree.values * self._saved.scale, missing_left, codes_left)

    def _fitted_levels(self, index: int, hashes: dict[Any, int]) -> dict[Any, int]:
        """Less any that the column's own statistic shows were never fitted."""
        own = [one.hashes for one in self._saved.statistics if one.parts == (Part(index),)]
        if own:
            met = np.isin(_shares([list(hashes.values())])[0], np.concatenate(own))
            hashes = {level: code for (level, code), known in zip(hashes.items(), met, strict=True) if known}
        named = {split.level for split in self._saved.splits if split.on == index}
        if not hashes or named - set(hashes.values()):
            raise ExportError(
                f"column {self._names[index]!r} lacks levels that the model was fitted on, of which CatBoost keeps "
                "only hashes; give the training rows, with the levels spelled as they were"
            )
        return hashes

    def _column(self, index: int) -> Column:
        inputs, name = self._inputs, self._names[index]
        if index in self._levels:
            axis = inputs.levels(name, self._levels[index])
            assert axis.levels
            return Column(Feature(of=axis.of, levels=axis.levels.values), list(self._levels[index].values()))
        if optional := self._saved.columns[index].had_missing or bool(inputs.data[name].isna().any()):
            inputs.declare(name, optional=True)
        return Column(Feature(of=inputs.number(name), optional=optional), narrowed_to=np.float32)

    def _table(self, parts: tuple[Part, ...], statistics: list[Statistic]) -> Table:
        """A row for each combination that was met in fitting, and one of `*` for the others."""
        choices = [list(self._levels[one.column].values()) if one == Part(one.column) else [0, 1] for one in parts]
        labels = [str(self._names[part.column]) for part in parts]
        shares = _shares(choices)
        rows = _combinations(shares, np.unique(np.concatenate([one.hashes for one in statistics])), labels)
        hashes: Any = np.sum(
            [share[picked] for share, picked in zip(shares, rows, strict=True)], axis=0, dtype=np.uint64
        )
        others = len(hashes) < math.prod(map(len, choices))
        keys, columns = list[Key](), list[schema.Column]()
        for part, label, picked in zip(parts, labels, rows, strict=True):
            of, kind, cells = self._key(part)
            cells = [*(cells[index] for index in picked.tolist()), *["*"] * others]
            keys.append(Key(name=free_name(label, {key.name for key in keys}), type=kind, of=of, cells=tuple(cells)))
        for number, one in enumerate(statistics, 1):
            places = np.where(np.isin(hashes, one.hashes), np.searchsorted(one.hashes, hashes), -1)
            values = one.values[np.append(places, np.full(int(others), -1))]
            columns.append(schema.Column(name=f"{one.name}_{number}", numbers=tuple(values.tolist())))
        return Table(
            name=f"{self._name}_statistics_{len(self.tables) + 1}",
            description=f"CatBoost's target statistics by {', '.join(labels)}",
            keys=tuple(keys),
            columns=tuple(columns),
        )

    def _key(self, part: Part) -> tuple[str, Any, Sequence[str]]:
        """The key's expression and type, and its cell for each choice."""
        feature, codes, _ = self._column(part.column)
        of, name = feature.of, self._names[part.column]
        if part.border is not None:
            border = highest_on_the_left(np.array([part.border]), np.float32, True).item()
            above = f"1 if {of} > {border!r} else 0"
            if feature.optional:
                above = f"{int(not self._saved.columns[part.column].missing_left)} if missing({of}) else ({above})"
            return above, "integer", "01"
        kind = self._inputs.type_of(name)
        if kind != "boolean":
            self._inputs.declare(name, values=feature.levels)
        levels = list(self._levels[part.column])
        if part.level is not None:
            level = levels[list(codes).index(part.level)]
            literal = repr(str(level)) if kind == "text" else str(level)
            return f"1 if {of} == {literal} else 0", "integer", "01"
        if kind == "boolean":
            return f"1 if {of} else 0", "integer", [str(int(level)) for level in levels]
        if "*" in feature.levels:
            raise ExportError(f"column {name!r} has the level '*', which in a table means any level; rename it")
        return of, "text" if kind == "text" else "number", feature.levels


def _shares(choices: Sequence[Sequence[int]]) -> list[Any]:
    """What each choice of each part adds to the hash of a combination."""
    return [
        np.array(own, np.int64).view(np.uint64) * np.uint64(pow(_MULTIPLIER, len(choices) - place + 1, 2**64))
        for place, own in enumerate(choices)
    ]


def _combinations(shares: list[Any], hashes: Any, labels: list[str]) -> list[Numbers]:
    """Each part's choice in every combination that has one of the hashes.

    There may be too many to try them all. So the sums of the first parts are matched against what is left of each hash
    when the other parts are taken away.
    """
    sizes = [len(share) for share in shares]
    tries, cut = min((math.prod(sizes[:at]) + len(hashes) * math.prod(sizes[at:]), at) for at in range(len(sizes) + 1))
    if tries > _MAX_TRIES:
        raise ExportError(
            f"the target statistic by {', '.join(labels)} has too many combinations; refit with a lower "
            "max_ctr_complexity"
        )
    first, rest = np.zeros(1, np.uint64), np.zeros(1, np.uint64)
    for share in shares[:cut]:
        first = np.add.outer(first, share).ravel()
    for share in shares[cut:]:
        rest = np.add.outer(rest, share).ravel()
    wanted = pd.DataFrame({"sum": np.subtract.outer(hashes, rest).ravel()}).reset_index(names="rest")
    found = wanted.merge(pd.DataFrame({"sum": first}).reset_index(names="first"))
    places = found["first"].to_numpy() * len(rest) + found["rest"].to_numpy() % len(rest)
    return list(np.unravel_index(np.sort(places), sizes))
