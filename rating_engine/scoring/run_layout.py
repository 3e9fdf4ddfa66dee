"""Orders a program for quotes, as runs of instructions that share a routine and do not read one another.

A run is dispatched once, and the processor overlaps its steps. kernel/instructions.py gives the layout.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from rating_engine.scoring.compiler.graph import Node, Scope
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.numbers import Words

_KIND = [at.OP, at.SCOPE, at.FROM]


def quote_runs(
    table: Words, register: Mapping[Node, int], reads: Mapping[Node, Sequence[Node]], owners: Mapping[Scope, Node]
) -> list[Words]:
    """The quick runs, the full runs and every step. `reads` has the operands of each node that is worked out."""
    before = {}
    for node, operands in reads.items():  # a scope's rows are counted as its owners are found
        counted = [owners[scope] for scope in (node.scope, node.args[-1].scope) if scope]
        before[register[node]] = {register[one] for one in (*operands, *counted) if one is not node}
    kinds, for_ties = list(map(tuple, table[:, _KIND].tolist())), table[:, at.FOR_TIES].tolist()
    quick = _runs({number: own for number, own in before.items() if not for_ties[number]}, kinds)
    full = _runs(before, kinds) if any(for_ties) else quick
    singly = [[number] for number in before]
    return [_written(table, quick, at.QUICK_D), _written(table, full, at.D), _written(table, singly, at.D)]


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


def _written(table: Words, runs: list[list[int]], last_operand: int) -> Words:
    numbers, counts = np.fromiter(chain.from_iterable(runs), np.int64), np.fromiter(map(len, runs), np.int64)
    steps, starts = np.zeros((len(numbers), at.STEP_WIDTH), np.int32), np.cumsum(counts) - counts
    steps[:, 0], steps[:, 1 : at.IS_LAST] = numbers, table[numbers][:, [at.A, at.B, at.C, last_operand, at.AT, at.SIZE]]
    steps[starts + counts - 1, at.IS_LAST] = 1
    heads = np.zeros((len(runs) + 1, at.STEP_WIDTH), np.int32)
    heads[:-1, [at.RUN_OP, at.RUN_SCOPE, at.RUN_FROM]] = table[numbers[starts]][:, _KIND]
    heads[:-1, at.RUN_STEPS] = counts
    return np.insert(steps, np.append(starts, len(steps)), heads, axis=0).ravel().view(np.int64)
