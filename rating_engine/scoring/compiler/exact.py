"""Arithmetic whose roundings and comparisons come out as they would in fractions.

Each value is a double with a bound on its error and, where one is known, a denominator. Before anything that jumps
at a boundary, SNAP uses them to put the double on the exact value's side. Bounds that nothing uses cost nothing:
the assembler drops them.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from rating_engine.plan.functions import ROUNDING_MODES
from rating_engine.plan.limits import MAX_AMOUNT_DIGITS
from rating_engine.scoring.compiler.graph import Graph, Node, Scope, words
from rating_engine.scoring.kernel import layout as op
from rating_engine.scoring.kernel.jit import Reals
from rating_engine.scoring.refusals import Site

UNIT = 2.0**-52  # twice a double's rounding error, which leaves room for the errors of the bounds themselves
SETTLED = 2.0**12  # the roundings that a divisor may be off by
MAX_EXACT_POWER = 1_000
SMALL_DENOMINATOR = 1e5
WHOLE_NUMBERS = "whole numbers"


@dataclass(frozen=True)
class Value:
    """A node within `roundings * UNIT * size` of its exact value, which is a multiple of 1 / `denominator`."""

    node: Node
    denominator: Node | float = math.nan  # NaN where none is known
    roundings: float = 1
    size: Node | None = None  # at least its magnitude; None where it is that, as nothing has cancelled
    texts: tuple[str, ...] = ()  # text is its position here, or the length for text that the plan does not know


def whole(node: Node) -> Value:
    return Value(node, 1.0, 0)


class Exact:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._coarse: dict[Node | float, float] = {}  # a fixed multiple of a denominator that varies by row

    def constant(self, number: float) -> Value:
        denominator = Fraction(repr(float(number))).denominator
        known = float(denominator) if denominator < 1e15 else math.nan
        return Value(self.graph.constant(number), known, int(denominator > 1 or abs(number) > 2**53))

    def written(self, node: Node, places: int | None = None) -> Value:
        """A number that someone typed, and so likely to be a short decimal."""
        denominator = self.graph.add(op.DENOMINATOR, node)
        if places is not None:
            self._coarse[denominator] = 10.0**places
        return Value(node, denominator)

    def _fixed(self, denominator: Node | float) -> float:
        return self._coarse.get(denominator, math.nan) if isinstance(denominator, Node) else denominator

    def _node(self, denominator: Node | float) -> Node:
        return denominator if isinstance(denominator, Node) else self.graph.constant(denominator)

    def _size(self, x: Value) -> Node:
        if x.size is None and isinstance(x.node.detail, float):
            return self.graph.constant(abs(x.node.detail))
        return x.size or self.graph.add(op.ABSOLUTE, x.node)

    def _join(self, code: int, a: Node | float, b: Node | float) -> Node | float:
        """The product or a common multiple of two denominators."""
        if a != a or b != b:
            return math.nan
        if a == 1 or b == 1:
            return b if a == 1 else a
        if isinstance(a, Node) or isinstance(b, Node):
            node = self.graph.add(code, self._node(a), self._node(b))
            self._coarse[node] = self._fixed(self._join(code, self._fixed(a), self._fixed(b)))
            return node
        joined = a * b if code == op.MULTIPLY else float(math.lcm(int(a), int(b)))
        return joined if joined < 1e15 else math.nan

    def add(self, code: int, a: Value, b: Value, site: Site | None) -> Value:
        node = self.graph.add(code, a.node, b.node, derived=True, site=site)
        denominator = self._join(op.COMMON, a.denominator, b.denominator)
        if a.roundings == b.roundings == 0:
            return Value(node, denominator)
        size = self._bound(op.ADD, self._size(a), self._size(b))
        return Value(node, denominator, max(a.roundings, b.roundings) + 1, size)

    def _bound(self, code: int, a: Node, b: Node) -> Node:
        return self.graph.add(code, a, b, tag="bound")

    def multiply(self, a: Value, b: Value, site: Site | None) -> Value:
        node = self.graph.add(op.MULTIPLY, a.node, b.node, derived=True, site=site)
        size = self._bound(op.MULTIPLY, self._size(a), self._size(b)) if a.size or b.size else None
        return Value(node, self._join(op.MULTIPLY, a.denominator, b.denominator), a.roundings + b.roundings + 1, size)

    def divide(self, a: Value, b: Value, site: Site | None) -> Value:
        b = self.settle(b)
        node = self.graph.add(op.DIVIDE, a.node, b.node, derived=True, site=site)
        size = self._bound(op.DIVIDE, a.size, self._size(b)) if a.size else None
        return Value(
            node, self._join(op.MULTIPLY, a.denominator, self._numerator(b)), a.roundings + b.roundings + 1, size
        )

    def _numerator(self, x: Value) -> Node | float:
        if x.denominator != x.denominator:
            return math.nan
        if isinstance(x.node.detail, float):
            numerator = abs(Fraction(repr(x.node.detail)).numerator)
            return float(numerator) if 0 < numerator < 1e15 else math.nan
        units = self.graph.add(op.NEAREST, self._bound(op.MULTIPLY, self._size(x), self._node(x.denominator)))
        return self.graph.add(op.CHECK, units, table=words([1, 0.25 / ((x.roundings + 1) * UNIT)]))

    def power(self, base: Value, exponent: Value, site: Site) -> Value:
        graph, count = self.graph, exponent.node.detail
        if isinstance(count, float) and count in range(1, 9):
            result = base
            for _ in range(int(count) - 1):
                result = self.multiply(result, base, site)
            return result
        rough = graph.library("**", self.as_double(base), self.as_double(exponent), site)
        if isinstance(count, float) and not count.is_integer():
            return Value(rough)
        base, times = self.settle(base), self.snap_whole(exponent).node
        node = graph.library("**", base.node, times, site, exact=True)
        natural = graph.add(op.CHECK, times, table=words([0, MAX_EXACT_POWER]), size=True)
        denominator = graph.library("**", self._node(base.denominator), natural)
        if exponent.denominator != 1:
            node = graph.select(graph.add(op.EQUAL, graph.add(op.FLOOR, times), times), node, rough)
        return Value(node, denominator, MAX_EXACT_POWER * base.roundings + 2)

    def absolute(self, x: Value) -> Value:
        return replace(x, node=self.graph.add(op.ABSOLUTE, x.node, derived=x.node.derived))

    def negative(self, x: Value) -> Value:
        return replace(x, node=self.graph.add(op.SUBTRACT, self.graph.constant(0), x.node, derived=x.node.derived))

    def extreme(self, code: int, a: Value, b: Value) -> Value:
        graph = self.graph
        node = graph.add(code, a.node, b.node, derived=a.node.derived or b.node.derived)
        roundings = max(a.roundings, b.roundings)
        widest = self._bound(op.MAXIMUM, self._size(a), self._size(b))
        denominator = self._join(op.COMMON, a.denominator, b.denominator)
        if denominator != denominator and (a.denominator == a.denominator or b.denominator == b.denominator):
            # A minimum premium over a model's result: where the minimum clearly binds, its denominator holds.
            known, other = (a, b) if a.denominator == a.denominator else (b, a)
            lead = (known.node, other.node) if code == op.MAXIMUM else (other.node, known.node)
            doubt = self._bound(op.MULTIPLY, widest, graph.constant(3 * roundings * UNIT))
            clear = graph.add(op.LESS, doubt, self._bound(op.SUBTRACT, *lead))
            denominator = graph.select(clear, self._node(known.denominator), graph.constant(math.nan))
        return Value(node, denominator, roundings, widest if a.size or b.size else None)

    def select(self, test: Node, a: Value, b: Value) -> Value:
        graph, both = self.graph, (a.denominator, b.denominator)
        denominator = (
            both[0] if both[0] is both[1] or both[0] == both[1] else graph.select(test, *map(self._node, both))
        )
        size = graph.select(test, self._size(a), self._size(b), "bound") if a.size or b.size else None
        return Value(graph.select(test, a.node, b.node), denominator, max(a.roundings, b.roundings), size)

    def take(self, x: Value, index: Node) -> Value:
        def taken(node: Node) -> Node:
            if node.op == op.CONSTANT or node.scope is self.graph.policy:
                return node
            return self.graph.add(op.TAKE, node, index, scope=index.scope, derived=node.derived)

        denominator = taken(x.denominator) if isinstance(x.denominator, Node) else x.denominator
        return replace(x, node=taken(x.node), denominator=denominator, size=x.size and taken(x.size))

    def gather(self, kind: int, x: Value, passes: Node, scope: Scope) -> Value:
        graph = self.graph
        node = graph.gather(kind, x.node, passes, scope, derived=x.node.derived or kind == op.SUM)
        denominator = x.denominator
        if isinstance(denominator, Node):
            denominator = graph.gather(op.COMMON_OF_ALL, denominator, passes, scope)
        if kind != op.SUM:
            return Value(node, denominator, x.roundings, x.size and graph.gather(op.MOST, x.size, passes, scope))
        size = self._bound(op.MULTIPLY, graph.gather(op.SUM, self._size(x), passes, scope), scope.count)
        return Value(node, denominator, x.roundings + 1, size)

    def _snap(self, x: Value, boundary: Node, denominator: Node | float, at: object, margin: float = 1) -> Node:
        relative = (x.roundings + 2) * UNIT
        limits = words([relative if relative < 1e-3 else math.nan, margin])
        args = (x.node, boundary, x.size or x.node, self._node(denominator))
        node = self.graph.add(op.SNAP, *args, table=limits, derived=True)
        node.detail = at
        return node

    def settle(self, x: Value) -> Value:
        """Makes a value's error small beside the value itself, so that it is zero only if it is exactly zero."""
        if x.size is None:
            return x
        node = self._snap(x, self.graph.constant(0), x.denominator, np.zeros(1), 1 / (SETTLED * UNIT))
        return Value(node, x.denominator, SETTLED + 1)

    def nearest(self, x: Value) -> Value:
        """The double nearest to the exact value, wherever the denominator shows which that is: 0.1 * 3 gives 0.3."""
        if not x.node.derived or x.denominator != x.denominator:
            return x
        graph, denominator = self.graph, self._node(x.denominator)
        reach = self._bound(op.MULTIPLY, self._size(x), denominator)
        sure = graph.add(op.IS_TRUE, graph.add(op.LESS, reach, graph.constant(0.4 / ((x.roundings + 1) * UNIT))))
        units = graph.add(op.NEAREST, self._bound(op.MULTIPLY, x.node, denominator))
        node = graph.select(sure, self._bound(op.DIVIDE, units, denominator), x.node)
        size = x.size and graph.select(sure, graph.constant(0), x.size)
        return replace(x, node=node, size=size)

    def as_double(self, x: Value) -> Node:
        """What float64 arithmetic, or a function such as `log`, starts from."""
        return self.graph.add(op.COPY, self.settle(self.nearest(x)).node) if x.node.derived else x.node

    def snap_whole(self, x: Value) -> Value:
        if not x.node.derived:
            return x
        return replace(x, node=self._snap(x, self.graph.add(op.NEAREST, x.node), x.denominator, WHOLE_NUMBERS))

    def snap_to(self, x: Value, edges: Reals) -> Node:
        """A double that is on the same side of each edge as the exact value."""
        edges = np.unique(edges[np.isfinite(edges)])
        if not x.node.derived or not len(edges):
            return x.node
        nearest = self.graph.pick(self.graph.search(x.node, edges[:-1] / 2 + edges[1:] / 2), edges)
        denominator = self._join(op.COMMON, x.denominator, self.written(nearest).denominator)
        return self._snap(x, nearest, denominator, edges)

    def compare(self, code: int, a: Value, b: Value, site: Site) -> Node:
        if not (a.node.derived or b.node.derived):
            return self.graph.add(code, a.node, b.node)
        zero, gap = self.graph.constant(0), self.add(op.SUBTRACT, a, b, site)
        return self.graph.add(code, self._snap(gap, zero, gap.denominator, np.zeros(1)), zero)

    def floor(self, x: Value, site: Site) -> Value:
        most = 10.0**MAX_AMOUNT_DIGITS - 1
        return whole(self.graph.check(self.graph.add(op.FLOOR, self.snap_whole(x).node), site, -most, most))

    def units(self, x: Value, places: int, mode: str, site: Site) -> Node:
        """The rounded value, counted in its last place."""
        halves = self.multiply(x, self.constant(float(f"2e{places}")), site)
        if places > 0:  # the power of ten cancels part of the denominator
            scale = 10.0**places
            # A small fixed denominator proves ties as well as the row's own, which need not then be worked out.
            fixed = self._fixed(x.denominator)
            shared = self._join(op.COMMON, fixed if fixed <= SMALL_DENOMINATOR * scale else x.denominator, scale)
            reduced = self._bound(op.DIVIDE, shared, self._node(scale)) if isinstance(shared, Node) else shared / scale
            halves = replace(halves, denominator=reduced)
        return self.graph.add(op.ROUND, self.snap_whole(halves).node, size=ROUNDING_MODES.index(mode), site=site)

    def round(self, x: Value, places: int, mode: str, site: Site) -> Value:
        units, scale = self.units(x, places, mode, site), 10.0 ** abs(places)
        node = self.graph.add(op.DIVIDE if places >= 0 else op.MULTIPLY, units, self.graph.constant(scale))
        return Value(node, scale if places > 0 else 1.0)
