"""Loops over whole vectors that stay in the processor's registers, which LLVM does not find by itself.

A vector is as long as suits the method; LLVM cuts it into whatever the processor has. These go by address.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 256  # rows that go through a tree together, one byte each
FEW = 16  # entries of a table that is picked from in registers
UNITS = 32  # of a layer, summed together
# A test is one word: four bytes, then where its column starts.
MASK, ABOVE, FIRST_LEAF, LEAVES_PASSED, COLUMN = range(5)

_BYTE, _HALF, _WORD, _REAL = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()


def _of_words(count: int, emit: Callable[..., None]) -> Callable[..., None]:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit(builder, *args)
        return context.get_dummy_value()

    typed = (types.none(*[types.int64] * count), build)
    typers = {3: lambda _, a, b, c: typed, 5: lambda _, a, b, c, d, e: typed}  # Numba counts their parameters
    return cast(Callable[..., None], intrinsic(typers[count]))


def _pointer(builder: Any, address: Any, offset: Any, kind: Any) -> Any:
    start = builder.inttoptr(address, _BYTE.as_pointer())
    return builder.bitcast(
        builder.gep(start, [_WORD(offset) if isinstance(offset, int) else offset]), kind.as_pointer()
    )


def _load(builder: Any, address: Any, offset: Any, kind: Any) -> Any:
    return builder.load(_pointer(builder, address, offset, kind), align=1)


def _repeated(builder: Any, value: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    firsts = ir.Constant(ir.VectorType(_HALF, count), None)
    return builder.shuffle_vector(builder.insert_element(empty, value, _HALF(0)), empty, firsts)


def _take_bytes(builder: Any, into: Any, words: Any, byte: Any) -> None:
    """Writes one byte, counted from the lowest, of each row's word."""
    run = 32
    shift = _repeated(builder, builder.shl(byte, _WORD(3)), run)
    with cgutils.for_range(builder, _WORD(LANES // run)) as loop:
        row = builder.mul(loop.index, _WORD(run))
        whole = _load(builder, words, builder.shl(row, _WORD(3)), ir.VectorType(_WORD, run))
        taken = builder.trunc(builder.lshr(whole, shift), ir.VectorType(_BYTE, run))
        builder.store(taken, _pointer(builder, into, row, taken.type), align=1)


def _find_leaves(symmetric: bool, builder: Any, into: Any, columns: Any, tests: Any, start: Any, stop: Any) -> None:
    """Writes each row's leaf of one tree, whose leaves are numbered from left to right and tests come parent first.

    Every row starts at leaf 0. It is at a split if it is at the split's first leaf, and if it then goes right it
    passes the leaves on the left. In a symmetric tree every row meets every test.
    """
    lanes = ir.VectorType(_BYTE, LANES)
    held = cgutils.alloca_once_value(builder, ir.Constant(lanes, None))
    with cgutils.for_range(builder, stop, start=start) as loop:
        test = builder.add(tests, builder.shl(loop.index, _WORD(3)))
        mask, above, first, passed = (_repeated(builder, _load(builder, test, at, _BYTE), LANES) for at in range(4))
        column = _load(builder, columns, builder.zext(_load(builder, test, COLUMN, _HALF), _WORD), lanes)
        leaves, right = builder.load(held), builder.icmp_unsigned(">", builder.and_(column, mask), above)
        if symmetric:
            moved = builder.or_(leaves, passed)
        else:
            moved, right = builder.add(leaves, passed), builder.and_(right, builder.icmp_unsigned("==", leaves, first))
        builder.store(builder.select(right, moved, leaves), held)
    builder.store(builder.load(held), _pointer(builder, into, 0, lanes), align=1)


def _weigh(builder: Any, sums: Any, weights: Any, inputs: Any, places: Any, count: Any) -> None:
    """Adds to some units each of `count` inputs times its weights, which are as many bytes on as its place says."""
    units = ir.VectorType(_REAL, UNITS)
    held = cgutils.alloca_once_value(builder, _load(builder, sums, 0, units))
    with cgutils.for_range(builder, count) as loop:
        offset = builder.shl(loop.index, _WORD(3))
        value = _repeated(builder, _load(builder, inputs, offset, _REAL), UNITS)
        own = _load(builder, weights, _load(builder, places, offset, _WORD), units)
        builder.store(builder.fadd(builder.load(held), builder.fmul(value, own)), held)
    builder.store(builder.load(held), _pointer(builder, sums, 0, units), align=1)


def _fill_where_clear(builder: Any, rows: Any, bits: Any, word: Any) -> None:
    """Writes the word in each of 32 rows whose bit is 0."""
    words = ir.VectorType(_WORD, 32)
    is_set = builder.bitcast(builder.trunc(bits, _HALF), ir.VectorType(ir.IntType(1), 32))
    filled = builder.select(is_set, _load(builder, rows, 0, words), _repeated(builder, word, 32))
    builder.store(filled, _pointer(builder, rows, 0, words), align=1)


def _shuffled(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    lanes = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_HALF, len(lanes)), lanes))


def _pick_from_few(builder: Any, into: Any, indices: Any, table: Any, size: Any, runs: Any) -> None:
    """Picks for runs of 8 rows from a table of `size`, which is FEW or half that. A NaN picks the first entry.

    The table stays in vector registers, and LLVM makes a permutation of the picks. AVX2 has one only for eight halves
    of a word, so the low and the high halves are picked apart, in the order of rows that is quickest to join again.
    """
    reals, halves, order = ir.VectorType(_REAL, 8), ir.VectorType(_HALF, 16), (0, 1, 4, 5, 2, 3, 6, 7)
    shift, before = ir.Constant(reals, 1.5 * 2.0**52 + 1), ir.Constant(reals, -1.0)  # the shift leaves the low bits

    def picked(entries: Any, places: Any) -> Any:
        found, places = ir.Constant(entries.type, ir.Undefined), builder.and_(places, places.type(7))
        for lane in map(_HALF, range(8)):
            entry = builder.extract_element(entries, builder.extract_element(places, lane))
            found = builder.insert_element(found, entry, lane)
        return found

    for eighths in (1, 2):
        with builder.if_then(builder.icmp_signed("==", size, _WORD(8 * eighths))):
            parts = [_load(builder, table, 64 * part, halves) for part in range(eighths)]
            sides = [[_shuffled(builder, part, part, range(side, 16, 2)) for part in parts] for side in (0, 1)]
            with cgutils.for_range(builder, runs) as loop:
                given = _load(builder, indices, offset := builder.shl(loop.index, _WORD(6)), reals)
                given = builder.select(builder.fcmp_ordered(">", given, before), given, before)
                words = builder.bitcast(builder.fadd(given, shift), halves)
                places = _shuffled(builder, words, words, (2 * row for row in order))
                is_later = builder.icmp_signed(">", places, places.type(7))
                low, high = (
                    builder.select(is_later, picked(side[-1], places), picked(side[0], places)) for side in sides
                )
                found = _shuffled(builder, low, high, (order.index(row) + side for row in range(8) for side in (0, 8)))
                builder.store(found, _pointer(builder, into, offset, halves), align=1)


pick_from_few = _of_words(5, _pick_from_few)
fill_where_clear = _of_words(3, _fill_where_clear)
take_bytes = _of_words(3, _take_bytes)
find_leaves = _of_words(5, partial(_find_leaves, False))
find_symmetric_leaves = _of_words(5, partial(_find_leaves, True))
weigh = _of_words(5, _weigh)
