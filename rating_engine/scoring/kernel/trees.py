"""The routine that adds up a forest's leaves. Both of its methods add them in the trees' order, for the same bits.

The sweep takes a block of rows through every split of small trees, in bytes. The walk follows only the splits that
each row meets, so it suits a few rows and trees of any size.
"""

from rating_engine.scoring.kernel.instructions import REGISTERS, STRIDE
from rating_engine.scoring.kernel.jit import U, inline, inner, signed
from rating_engine.scoring.kernel.machine import as_real, as_word, read_f64, read_u8
from rating_engine.scoring.kernel.routines import routine
from rating_engine.scoring.kernel.vectors import LANES, find_leaves, find_symmetric_leaves, take_bytes
from rating_engine.scoring.numbers import Reals, Words

# The table lists the columns' registers. These words follow; those from ROOTS on say how far on an array starts.
TREES, SCRATCH, WALK_ROWS, FEWEST_SWEPT, RECODING_COUNT, SYMMETRIC = range(6)
ROOTS, NODES, BITS, RECODINGS, RECODED, TESTS, TEST_STARTS, LEAF_STARTS, LEAVES, HEADER = range(6, 16)

# A leaf's word is its value. A split's holds its column, then these from the bits given: whether each child is a
# leaf, how far on its left child is (the right is next), and where its bits start. A code goes right if its bit is 1.
IS_LEAF, CHILD, FIRST_BIT = 12, 14, 35
WALKERS = 1024  # pairs of a row and a tree that walk together
# A walker's word holds its node, then these from the bits given: its number, and where its row's codes start.
_NUMBER, _CODES = 32, 44

# A recoding holds a code from LOWEST to HIGHEST, and reads the word RECODED[START + code - LOWEST]. So many of that
# word's BYTES each make a column.
SOURCE, LOWEST, HIGHEST, START, BYTES, RECODING_WIDTH = range(6)
GROUP = 8  # trees whose leaves are added in one pass. Trees of one leaf, 0, fill the last group


@inline
def column_start(r: Reals, program: Words, at: int, column: int) -> int:
    return int(program[REGISTERS]) + int(program[U(at + column)]) * int(r[STRIDE])


@inline
def code_at(r: Reals, cell: int) -> int:
    """A refused row goes on as code 0."""
    return int(r[U(cell)] if r[U(cell)] > 0 else 0.0)


@inline
def _array(program: Words, head: int, name: int) -> int:
    return head + int(program[U(head + name)])


@inline
def _step(r: Reals, program: Words, head: int, walkers: int, count: int) -> int:
    """Moves every walker down one split, and keeps those that are not yet at a leaf.

    No branch depends on the data, and no walker waits for another's memory.
    """
    nodes, bits, kept = _array(program, head, NODES), _array(program, head, BITS), 0
    reached, codes = walkers + WALKERS, walkers + 2 * WALKERS
    for index in range(count):
        walker = as_word(r[U(walkers + index)])
        split = program[U(nodes + (walker & (1 << _NUMBER) - 1))]
        code = as_word(r[U(codes + (walker >> _CODES) + (split & (1 << IS_LEAF) - 1))])
        bit = signed(U(split) >> U(FIRST_BIT)) + code
        right = program[U(bits + (bit >> 6))] >> (bit & 63) & 1
        walker += (split >> CHILD & (1 << FIRST_BIT - CHILD) - 1) + right
        r[U(reached + (walker >> _NUMBER & WALKERS - 1))] = r[U(walkers + kept)] = as_real(walker)
        kept += ~split >> IS_LEAF + right & 1
    return kept


@inner
def _walk(r: Reals, program: Words, at: int, columns: int, out: int, first: int, rows: int) -> None:
    head = at + columns
    trees, roots, nodes = program[U(head + TREES)], _array(program, head, ROOTS), _array(program, head, NODES)
    walkers = program[REGISTERS] - program[U(head + SCRATCH)]
    for cell in range(rows * columns):
        row, column = U(cell) // U(columns), U(cell) % U(columns)
        code = code_at(r, column_start(r, program, at, signed(column)) + first + signed(row))
        r[U(walkers + 2 * WALKERS + cell)] = as_real(code)
    together = WALKERS // rows
    for start in range(0, trees, together):
        group = min(together, trees - start)
        for row in range(rows):
            for tree in range(group):
                number = row * group + tree
                walker = program[U(roots + start + tree)] + (number << _NUMBER) + (row * columns << _CODES)
                r[U(walkers + number)] = as_real(walker)
        count = rows * group
        while count:
            count = _step(r, program, head, walkers, count)
        for row in range(rows):
            total = r[U(out + first + row)]
            for tree in range(group):
                walker = as_word(r[U(walkers + WALKERS + row * group + tree)])
                total += as_real(program[U(nodes + (walker & (1 << _NUMBER) - 1))])
            r[U(out + first + row)] = total


@inline
def _four_leaves(total: float, found: int, a: int, b: int, c: int, d: int) -> float:
    total += read_f64(a, 8 * signed(read_u8(found, 0)))
    total += read_f64(b, 8 * signed(read_u8(found, LANES)))
    total += read_f64(c, 8 * signed(read_u8(found, 2 * LANES)))
    return float(total + read_f64(d, 8 * signed(read_u8(found, 3 * LANES))))


@inner
def _sweep(r: Reals, program: Words, at: int, columns: int, out: int, first: int, rows: int) -> None:
    head, words = at + columns, signed(program.ctypes.data)
    scratch = program[REGISTERS] - program[U(head + SCRATCH)]
    found = signed(r.ctypes.data) + 8 * scratch  # it holds a word for each row, and later a group's leaves
    recoded = into = found + GROUP * LANES
    for recoding in range(program[U(head + RECODING_COUNT)]):
        own = _array(program, head, RECODINGS) + RECODING_WIDTH * recoding
        source = column_start(r, program, at, program[U(own + SOURCE)]) + first
        lowest, highest = program[U(own + LOWEST)], program[U(own + HIGHEST)]
        table = _array(program, head, RECODED) + program[U(own + START)] - lowest
        for row in range(rows):
            r[U(scratch + row)] = as_real(program[U(table + min(max(code_at(r, source + row), lowest), highest))])
        for byte in range(program[U(own + BYTES)]):
            take_bytes(into, found, byte)
            into += LANES
    tests, leaves = words + 8 * _array(program, head, TESTS), words + 8 * _array(program, head, LEAVES)
    for group in range(0, program[U(head + TREES)], GROUP):
        for tree in range(GROUP):
            own = _array(program, head, TEST_STARTS) + group + tree
            if program[U(head + SYMMETRIC)]:
                find_symmetric_leaves(found + tree * LANES, recoded, tests, program[U(own)], program[U(own + 1)])
            else:
                find_leaves(found + tree * LANES, recoded, tests, program[U(own)], program[U(own + 1)])
        own = _array(program, head, LEAF_STARTS) + group
        a, b = leaves + 8 * program[U(own)], leaves + 8 * program[U(own + 1)]
        c, d = leaves + 8 * program[U(own + 2)], leaves + 8 * program[U(own + 3)]
        e, f = leaves + 8 * program[U(own + 4)], leaves + 8 * program[U(own + 5)]
        g, h = leaves + 8 * program[U(own + 6)], leaves + 8 * program[U(own + 7)]
        for row in range(rows):
            total = _four_leaves(r[U(out + first + row)], found + row, a, b, c, d)
            r[U(out + first + row)] = _four_leaves(total, found + row + 4 * LANES, e, f, g, h)


@inner
def _forest(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    for i in range(n):
        r[U(out + i)] = r[U(a + i)] - r[U(a + i)]
    first = signed(0)
    while first < n:
        if n - first >= program[U(at + size + FEWEST_SWEPT)]:
            rows = min(n - first, LANES)
            _sweep(r, program, at, size, out, first, rows)
        else:
            rows = min(n - first, program[U(at + size + WALK_ROWS)])
            _walk(r, program, at, size, out, first, rows)
        first += rows


@routine()
def forest(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    _forest(r, n, out, a, program, at, size)
