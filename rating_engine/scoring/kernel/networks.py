"""The routine for a network. It takes one row at a time, and many units together."""

import math

from rating_engine.scoring.kernel.elementary import exp, finite, log
from rating_engine.scoring.kernel.instructions import REGISTERS
from rating_engine.scoring.kernel.jit import U, inline, inner, signed
from rating_engine.scoring.kernel.machine import as_real
from rating_engine.scoring.kernel.routines import routine
from rating_engine.scoring.kernel.trees import code_at, column_start
from rating_engine.scoring.kernel.vectors import UNITS, weigh
from rating_engine.scoring.numbers import Reals, Words

# The table lists the columns' registers, then their sizes. These words follow, and then the layers. The working
# memory is BUFFERS runs of WIDEST words.
LAYERS, WIDEST, HEADER = range(3)
BUFFERS = 4
# A layer is these words, then a row of weights for each input and a row of biases. WIDTH, a multiple of UNITS, is the
# length of a row, of which the first USED are real.
INPUTS, WIDTH, USED, ACTIVATION, LAYER_HEADER = range(5)
ACTIVATIONS = ("identity", "relu", "tanh", "logistic", "x_log_x")
IDENTITY, RELU, TANH, LOGISTIC, X_LOG_X = range(5)


@inline
def _activate(r: Reals, n: int, out: int, a: int, spare: int, activation: int) -> None:
    """A sum that has overflowed gives NaN."""
    if activation <= RELU:
        lowest = 0.0 if activation == RELU else -math.inf
        for i in range(n):
            x = finite(r[U(a + i)])
            r[U(out + i)] = lowest if x < lowest else x
        return
    if activation == X_LOG_X:
        for i in range(n):
            x = finite(r[U(a + i)])
            r[U(out + i)] = finite(x * log(1.0 if x <= 0 else x))
        return
    scale = -2.0 if activation == TANH else -1.0
    for i in range(n):
        r[U(spare + i)] = scale * abs(finite(r[U(a + i)]))
    exp(r, n, out, spare)
    for i in range(n):
        x, small = r[U(a + i)], r[U(out + i)]
        above = math.copysign(1.0 - small, x) if activation == TANH else small if x < 0 else 1.0
        r[U(out + i)] = above / (1.0 + small)


@inner
def _network(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    head, cells, words = at + 2 * size, signed(r.ctypes.data), signed(program.ctypes.data)
    widest = program[U(head + WIDEST)]
    inputs = program[REGISTERS] - BUFFERS * widest
    places, sums, spare = inputs + widest, inputs + 2 * widest, inputs + 3 * widest
    for row in range(n):
        layer, count, first = head + HEADER, size, 0
        for column in range(size):  # of a level's indicators, only the one that is 1 is weighed
            cell, levels = column_start(r, program, at, column) + row, program[U(at + size + column)]
            r[U(inputs + column)] = 1.0 if levels else r[U(cell)]
            place = first + (code_at(r, cell) if levels else 0)
            r[U(places + column)] = as_real(8 * place * program[U(layer + WIDTH)])
            first += max(levels, 1)
        for number in range(program[U(head + LAYERS)]):
            width, weights = program[U(layer + WIDTH)], layer + LAYER_HEADER
            biases = weights + program[U(layer + INPUTS)] * width
            for index in range(count if number else 0):
                r[U(places + index)] = as_real(8 * index * width)
            for unit in range(width):
                r[U(sums + unit)] = as_real(program[U(biases + unit)])
            for unit in range(0, width, UNITS):
                own = words + 8 * (weights + unit)
                weigh(cells + 8 * (sums + unit), own, cells + 8 * inputs, cells + 8 * places, count)
            _activate(r, width, inputs, sums, spare, program[U(layer + ACTIVATION)])
            count, layer = program[U(layer + USED)], biases + width
        r[U(out + row)] = r[U(inputs)] + (r[U(a + row)] - r[U(a + row)])


@routine()
def network(r: Reals, n: int, out: int, a: int, program: Words, at: int, size: int) -> None:
    _network(r, n, out, a, program, at, size)
