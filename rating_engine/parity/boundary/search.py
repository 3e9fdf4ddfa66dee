"""Finds the input values at which an expression takes a value, such as the density where log(density) reaches 5."""

import struct
from collections.abc import Callable, Sequence
from datetime import date
from functools import cache
from itertools import islice, pairwise
from typing import Any

from rating_engine.errors import PolicyError
from rating_engine.parity.boundary.changes import ORDINAL_RANGES, Change, Policy, around, as_sent
from rating_engine.parity.boundary.scenarios import Goal, spread
from rating_engine.parity.boundary.sites import Site
from rating_engine.parity.reference import Reference
from rating_engine.parity.reference.arithmetic import exact
from rating_engine.parity.reference.outline import Name
from rating_engine.parity.reference.working import Working
from rating_engine.plan.values import READERS, read_ordinal

INPUTS_TRIED = 4
LEVELS_TRIED = 200
_SIZES = [0.0, 1e-300, 1e-9, 1e-3, 0.1, 0.5, 1, 2, 5, 10, 20, 50, 100, 300, 1e3, 1e4, 1e5, 1e6, 1e9, 1e15]


def _rank(x: float) -> int:
    """Floats in order, numbered so that neighbours differ by one."""
    rank: int = struct.unpack("q", struct.pack("d", abs(x)))[0]
    return rank if x > 0 else -rank


def _unrank(rank: int) -> float:
    size: float = struct.unpack("d", struct.pack("q", abs(rank)))[0]
    return size if rank >= 0 else -size


def _switch(holds: Callable[[float], bool], near: float, far: float, kind: str) -> list[float]:
    """The two neighbouring values between which `holds` changes, with the one where it holds first."""
    rank, unrank = (_rank, _unrank) if kind == "number" else (int, float)
    yes, no = (rank(near), rank(far)) if holds(near) else (rank(far), rank(near))
    while abs(yes - no) > 1:
        middle = (yes + no) // 2
        yes, no = (middle, no) if holds(unrank(middle)) else (yes, middle)
    return [unrank(yes), unrank(no)]


class _Curve:
    """An expression as a function of one input, with the rest of the policy held still."""

    def __init__(self, reference: Reference, working: Working, held: Any, site: Site, name: Name) -> None:
        self.site, self.name, self.declared = site, name, reference.outline.inputs[name]
        self._working = working
        self._affected = reference.outline.upstream(site.reads(reference.outline))
        kind = self.declared.type
        if kind == "text":
            points: list[Any] = list(islice(spread(reference.analysis.levels[name.path]), LEVELS_TRIED))
        elif self.declared.values:
            points = sorted(read_ordinal(value, kind) for value in self.declared.values)
        else:
            start = 0.0 if held is None else read_ordinal(held, kind)
            low = ORDINAL_RANGES[kind][0] if self.declared.min is None else self.declared.min
            high = ORDINAL_RANGES[kind][1] if self.declared.max is None else self.declared.max
            near = {origin + sign * size for origin in (0, start) for sign in (-1, 1) for size in _SIZES}
            points = sorted({read_ordinal(as_sent(min(max(x, low), high), kind), kind) for x in near})
        self.samples = [(x, y) for x in points if (y := self.at(x)) is not None]
        self.continuous = kind != "text" and not self.declared.values
        # Nearest first: a switch close to the base policy is the least likely to be refused for another cause.
        self.brackets = sorted(pairwise(self.samples), key=lambda b: abs(b[0][0] - start)) if self.continuous else []

    def at(self, x: Any) -> Any:
        """Text, an ordinal, or None where the expression has no value."""
        working, site, kind = self._working, self.site, self.declared.type
        working.put(self.name, READERS[kind](as_sent(x, kind)), self._affected)
        scope = working.scope("", working.records(site.each)[0], in_model=site.in_model)
        scope.loop = {variable: working.records(items)[0] for variable, items in site.loop.items()}
        try:
            value = scope.value(site.node)
        except (PolicyError, TypeError):  # TypeError: two texts were compared, and cannot be subtracted
            return None
        return exact(read_ordinal(value, "date") if isinstance(value, date) else value)

    def solve(self, goal: Goal) -> list[Any]:
        target = exact(goal.value)
        found = []
        if not isinstance(target, str):
            tests = [lambda y: y >= target, lambda y: y > target]
            found = [x for test in tests[: 1 + goal.edge] for x in self._crossing(test)]
        if goal.edge and found:
            return found
        return [*(x for x, y in self.samples if y == target), *found][:1]

    def _crossing(self, test: Callable[[Any], bool]) -> list[float]:
        for (left, left_value), (right, right_value) in self.brackets:
            if test(left_value) != test(right_value):
                return _switch(lambda x: (y := self.at(x)) is not None and test(y), left, right, self.declared.type)
        return []


class Search:
    """Turns goals into changes to one policy, whose lists are not empty."""

    def __init__(self, reference: Reference, policy: Policy) -> None:
        self._outline = outline = reference.outline
        self._bare = cache(lambda site: site.bare_input(outline))

        @cache
        def varying(name: Name) -> tuple[Working, Any]:
            """The curves of one input share the policy's working, which is slow to make for a plan of many tables."""
            working = reference.work(policy)
            return working, working.records(name.each)[0].values.get(name.name)

        self._curve = cache(lambda site, name: _Curve(reference, *varying(name), site, name))
        self._reach = cache(self._search)

    def changes(self, scenario: Sequence[Goal]) -> list[Change]:
        """One change for each way to reach the last goal, with the others reached as far as they can be."""
        shared: Change = {}
        for goal in scenario[:-1]:
            shared |= next(iter(self._reach(goal)), {})
        return [shared | change for change in self._reach(scenario[-1]) or [{}]] if scenario else []

    def _search(self, goal: Goal) -> list[Change]:
        inputs = self._outline.inputs
        if name := self._bare(goal.site):
            kind = inputs[name].type
            return [{name: as_sent(x, kind)} for x in (around(goal.value, kind) if goal.edge else [goal.value])]
        behind = self._outline.inputs_behind(goal.site.reads(self._outline))
        scalars = sorted(
            (one for one in behind if inputs[one].type != "list" and not inputs[one].id_of),
            key=lambda n: inputs[n].type == "text",
        )
        for name in scalars[:INPUTS_TRIED]:
            try:
                if found := self._curve(goal.site, name).solve(goal):
                    return [{name: as_sent(x, inputs[name].type)} for x in found]
            except PolicyError:  # the policy breaks a declaration, so nothing can be worked out for it
                break
        return []
