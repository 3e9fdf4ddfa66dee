"""Decides, in fractions, the few rows that the kernel's error bounds cannot."""

import math
from collections.abc import Callable
from fractions import Fraction
from operator import add, mul, sub, truediv

from rating_engine.scoring.compiler.exact import MAX_EXACT_POWER
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.compiler.program import Program
from rating_engine.scoring.kernel import layout as op
from rating_engine.scoring.kernel.jit import Reals

Cell = tuple[Node, int]
MAX_BITS = 200_000
_BINARY: dict[int, Callable[[Fraction, Fraction], Fraction]] = {
    op.ADD: add,
    op.SUBTRACT: sub,
    op.MULTIPLY: mul,
    op.DIVIDE: truediv,
    op.MINIMUM: min,
    op.MAXIMUM: max,
}


class Fractions:
    """The exact values behind one policy's registers."""

    def __init__(self, program: Program, registers: Reals) -> None:
        self._program, self._registers = program, registers
        self._grid = registers[program.base :].reshape(len(program.nodes), -1)
        self._exact: dict[Cell, Fraction] = {}

    def decide(self, instruction: int) -> None:
        """Fills in the rows that a SNAP left undecided. One whose fractions grow past all reason stays refused."""
        snap = self._program.nodes[instruction]
        for row in range(self._rows(snap)):
            if math.isnan(self._read(snap, row)) and not math.isnan(self._read(snap.args[0], row)):
                try:
                    self._grid[instruction, row] = _same_side(self._value((snap, row)), snap.detail)
                except OverflowError:
                    continue

    def _rows(self, node: Node) -> int:
        return int(self._registers[op.ROWS + node.scope.number])

    def _read(self, node: Node, row: int) -> float:
        return float(self._grid[self._program.register[node], row])

    def _value(self, wanted: Cell) -> Fraction:
        pending = [wanted]  # a stack of its own, since a chain of steps can be long
        while pending:
            cell = pending[-1]
            operands = self._operands(*cell)
            if unknown := [operand for operand in operands if operand not in self._exact]:
                pending += unknown
                continue
            value = self._exact[pending.pop()] = self._combine(cell, [self._exact[operand] for operand in operands])
            if value.denominator.bit_length() > MAX_BITS:
                raise OverflowError
        return self._exact[wanted]

    def _operands(self, node: Node, row: int) -> list[Cell]:
        if not node.derived:
            return []
        first = node.args[0]
        if node.op == op.SELECT:
            return [(node.args[1 if self._read(first, row) == 1 else 2], row)]
        if node.op == op.TAKE:
            return [(first, int(self._read(node.args[1], row)))]
        if node.op == op.GATHER:
            _, passes, owner = node.args
            items = self._grid[self._program.register[owner], : self._rows(owner)] == row
            return [(first, int(item)) for item in items.nonzero()[0] if self._read(passes, item) == 1]
        if node.op == op.AFTER:
            return [(node.args[1], row)]
        return [(arg, row) for arg in (node.args[:1] if node.op == op.SNAP else node.args)]

    def _combine(self, cell: Cell, values: list[Fraction]) -> Fraction:
        node = cell[0]
        if node.derived and node.op == op.GATHER:
            return sum(values, Fraction()) if node.size == op.SUM else (min if node.size == op.LEAST else max)(values)
        if node.op == op.LIBRARY and values and values[1].denominator == 1 and abs(values[1]) <= MAX_EXACT_POWER:
            if values[0].denominator.bit_length() * abs(values[1]) > MAX_BITS:
                raise OverflowError
            return values[0] ** values[1].numerator
        if node.op == op.LIBRARY or not values:
            return Fraction(repr(self._read(*cell)))
        if node.op in _BINARY:
            return _BINARY[node.op](*values)
        return abs(values[0]) if node.op == op.ABSOLUTE else values[0]


def _same_side(exact: Fraction, boundaries: object) -> float:
    """The nearest double, moved off a boundary that the exact value is not on."""
    nearest = float(exact)
    on_boundary = nearest.is_integer() if isinstance(boundaries, str) else nearest in boundaries  # type: ignore[operator]
    written = Fraction(repr(nearest))
    if not on_boundary or written == exact:
        return nearest
    return math.nextafter(nearest, math.inf if exact > written else -math.inf)
