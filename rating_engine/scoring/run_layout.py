"""Lays out a program's four schedules, in the order of kernel/instructions.py.

Instructions *for ties* work out denominators, and are left out until some row is near a boundary.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.numbers import Words

_KIND = [at.OP, at.SCOPE, at.FROM]
_REGISTERS = slice(0, 5)  # of a step: the one that it writes, and its operands


class Steps:
    def __init__(self, table: Words, first: int, for_ties: set[int], unknown: int) -> None:
        """`unknown` is a register of NaN, which stands for a denominator that was left out."""
        self._kinds, self._all = table[:, _KIND], range(first, len(table))
        self._steps = np.zeros((len(table), at.STEP_WIDTH), np.int64)
        self._steps[:, 0], self._steps[:, 1 : at.IS_LAST] = np.arange(len(table)), table[:, at.A : at.SIZE + 1]
        self._without_ties = [number for number in self._all if number not in for_ties]
        self._quick_steps = self._steps.copy()
        operands = self._quick_steps[:, _REGISTERS]
        operands[np.isin(operands, list(for_ties))] = unknown

    def for_quotes(self, columns: Mapping[int, Sequence[int]], owners: Sequence[int]) -> list[Words]:
        """Like instructions that do not read one another make one run, whose steps the processor overlaps.

        `columns` are each instruction's further operands, and `owners` the instruction that counts each scope's rows.
        """
        kinds, operands = list(map(tuple, self._kinds.tolist())), self._steps[:, _REGISTERS].tolist()
        before = {i: {*operands[i], *columns[i], owners[kinds[i][1]], owners[kinds[i][2]]} for i in self._all}
        quick = _runs({number: before[number] for number in self._without_ties}, kinds)
        full = _runs(before, kinds) if len(self._without_ties) < len(before) else quick
        unused = self._written(self._steps, [])  # a quote reuses no register, so it can always be traced
        every_step = self._in_turn(self._steps, self._all)
        return [self._written(self._quick_steps, quick), self._written(self._steps, full), unused, every_step]

    def for_books(self, kept: set[int]) -> list[Words]:
        """Unless it must be traced, a block reuses the registers that are not `kept`, and so stays in the cache."""
        choices = (self._quick_steps, self._without_ties), (self._steps, self._all)
        reusing = [self._in_turn(_reusing(steps, numbers, kept), numbers) for steps, numbers in choices]
        return [*reusing, *(self._in_turn(steps, numbers) for steps, numbers in choices)]

    def _in_turn(self, steps: Words, numbers: Sequence[int]) -> Words:
        return self._written(steps, [[number] for number in numbers])

    def _written(self, steps: Words, runs: list[list[int]]) -> Words:
        numbers, counts = np.fromiter(chain.from_iterable(runs), np.int64), np.fromiter(map(len, runs), np.int64)
        halves, starts = steps[numbers].astype(np.int32), np.cumsum(counts) - counts
        halves[starts + counts - 1, at.IS_LAST] = 1
        heads = np.zeros((len(runs) + 1, at.STEP_WIDTH), np.int32)
        heads[:-1, [at.RUN_OP, at.RUN_SCOPE, at.RUN_FROM]] = self._kinds[numbers[starts]]
        heads[:-1, at.RUN_STEPS] = counts
        return np.insert(halves, np.append(starts, len(halves)), heads, axis=0).ravel().view(np.int64)


def _reusing(steps: Words, numbers: Sequence[int], kept: set[int]) -> Words:
    """Each of those steps writes over the latest register that no step has yet to read."""
    rows, places, spare = steps[numbers, _REGISTERS].tolist(), list(range(len(steps))), list[int]()
    last_reader = {operand: written for written, *operands in rows for operand in operands}
    movable = {written for written, *_ in rows} - kept
    for written, *operands in rows:
        if spare and written in movable:
            places[written] = spare.pop()
        spare += [places[one] for one in dict.fromkeys(operands) if one in movable and last_reader[one] == written]
    moved = steps.copy()
    moved[:, _REGISTERS] = np.array(places)[steps[:, _REGISTERS]]
    return moved


def _runs(before: Mapping[int, set[int]], kinds: Sequence[tuple[int, ...]]) -> list[list[int]]:
    """The earliest instruction that is left, with every other of its kind that is ready, and so on."""
    waiting: dict[int, int] = {}
    readers, ready = defaultdict[int, list[int]](list), defaultdict[tuple[int, ...], list[int]](list)
    for number, earlier in before.items():
        read = [one for one in earlier if one in waiting]
        waiting[number] = len(read)
        for one in read:
            readers[one].append(number)
        if not read:
            ready[kinds[number]].append(number)
    runs = []
    for earliest in before:
        if earliest in waiting:
            runs.append(ready.pop(kinds[earliest]))
            for number in runs[-1]:
                del waiting[number]
                for reader in readers[number]:
                    waiting[reader] -= 1
                    if not waiting[reader]:
                        ready[kinds[reader]].append(reader)
    return runs
