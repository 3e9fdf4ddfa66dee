"""Decides, in fractions, the few rows that the kernel's error bounds cannot."""

import math
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import groupby

import numpy as np

from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.compiler.operations import MAX_FRACTION_BITS, Role, Snap
from rating_engine.scoring.layout import Registers
from rating_engine.scoring.numbers import Reals

Cell = tuple[Node, int]


def finish_exactly(registers: Registers, paused: int, resume: Callable[[int], int]) -> int:
    """Runs one policy to its end. `resume` goes on from an instruction, and is positive where it pauses again."""
    exact: dict[Cell, Fraction] = {}
    while paused > 0:
        node = registers.program.nodes[paused]
        unsure = [
            row
            for row in range(registers.rows(node.scope))
            if math.isnan(registers.read(node, row)) and not math.isnan(registers.read(node.args[0], row))
        ]
        values = {}
        for row in unsure:
            with suppress(OverflowError):  # a row whose fractions grow past all reason stays refused
                values[row] = _exact_value(registers, (node.args[0], row), exact)
        if isinstance(node.operation, Snap):
            for row, value in values.items():
                with suppress(OverflowError):  # as does one whose value no double holds
                    registers.grid[paused, row] = _same_side(value, node.operation.boundaries)
        elif len(values) == len(unsure):  # a rank, which is unsure of whole groups
            for _, group in groupby(unsure, partial(registers.read, node.args[1])):
                in_order = sorted(group, key=values.__getitem__, reverse=True)
                registers.grid[paused, in_order] = range(1, len(in_order) + 1)
        paused = resume(paused + 1)
    return paused


def _exact_value(registers: Registers, wanted: Cell, exact: dict[Cell, Fraction]) -> Fraction:
    pending = [wanted]  # a stack of its own, since a chain of steps can be long
    while pending:
        node, row = pending[-1]
        roles = list(zip(node.args, node.operation.roles, strict=False)) if node.exact else []
        if (node, row) in exact:
            pending.pop()
            continue
        cells = [[(arg, own) for own in _rows(registers, node, role, row)] for arg, role in roles]
        if unknown := [cell for own in cells for cell in own if cell not in exact]:
            pending += unknown
            continue
        operands: list[object] = []
        for (_, role), own in zip(roles, cells, strict=True):
            values = [exact[cell] for cell in own]
            operands += [values] if role in (Role.ITEMS, Role.PASSING) else values
        value = node.operation.in_fractions(*operands) if node.exact else None
        value = exact[pending.pop()] = Fraction(repr(registers.read(node, row))) if value is None else value
        if value.denominator.bit_length() > MAX_FRACTION_BITS:
            raise OverflowError
    return exact[wanted]


def _rows(registers: Registers, node: Node, role: Role, row: int) -> list[int]:
    """The rows of an operand that a row of the node depends on."""
    match role:
        case Role.SAME:
            return [row]
        case Role.IF_TRUE | Role.IF_FALSE:
            return [row] if registers.read(node.args[0], row) == (role is Role.IF_TRUE) else []
        case Role.INDEXED:
            return [int(registers.read(node.args[1], row))]
        case Role.ITEMS | Role.PASSING:
            _, passes, owner = node.args
            owners = registers.values[registers.start(owner) :][: registers.rows(owner.scope)]
            items = range(*np.searchsorted(owners, [row, row + 1]))
            return [item for item in items if role is Role.ITEMS or registers.read(passes, item) == 1]
    return []


def _same_side(exact: Fraction, boundaries: Reals | None) -> float:
    """The nearest double, moved off a boundary that the exact value is not on."""
    nearest = float(exact)
    on_boundary = nearest.is_integer() if boundaries is None else nearest in boundaries
    written = Fraction(repr(nearest))
    if not on_boundary or written == exact:
        return nearest
    return math.nextafter(nearest, math.inf if exact > written else -math.inf)
