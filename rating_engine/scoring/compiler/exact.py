"""The exactness pass: rewrites exact arithmetic as doubles whose roundings and comparisons come out as in fractions.

Each value becomes a double with a bound on its error and, where one is known, a denominator. Before anything that
jumps at a boundary, a `Snap` uses them to put the double on the exact value's side, or else leaves that row to be
redone in fractions. Bounds that nothing uses cost nothing, since only what a result needs is laid out.

In the derivations, a* is the exact value of a, ra its `roundings` and sa its `size`, so that |a - a*| <= ra UNIT sa.
One operation on doubles errs by at most UNIT / 2 of its result. Each is charged a whole UNIT, and the spare half
covers the products of errors and the rounding of the bounds themselves, for as long as ra UNIT is below 1e-3.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from rating_engine.plan.limits import MAX_AMOUNT_DIGITS
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.graph import Graph, Node, Scope
from rating_engine.scoring.compiler.operations import MAX_EXACT_POWER, Operation
from rating_engine.scoring.numbers import Reals
from rating_engine.scoring.refusals import Site

UNIT = 2.0**-52
SETTLED = 2.0**12  # the roundings that a value may be off by, where it leaves exact arithmetic
DIVISOR_MARGIN = 2.0**20  # the errors that a divisor must be from zero
SMALL_DENOMINATOR = 1e5
_ZERO = np.zeros(1)
_COMPARISONS = {"<": op.LESS, "<=": op.AT_MOST, "==": op.EQUAL}


@dataclass(frozen=True)
class Bounded:
    """A node within `roundings * UNIT * size` of its exact value, which is a multiple of 1 / `denominator`.

    The defaults describe any double, which stands for its shortest decimal and is within half a unit of it.
    """

    node: Node
    denominator: Node | float = math.nan  # NaN where none is known
    roundings: float = 1
    size: Node | None = None  # at least its magnitude; None where it is that, as nothing has cancelled


def _whole(node: Node) -> Bounded:
    return Bounded(node, 1.0, 0)


def _is_as_written(x: Bounded) -> bool:
    """Whether it has no error in a row where its denominator is 1. Of a table of factors, it is not worth asking."""
    parts = x.node.operation.values % 1 if isinstance(x.node.operation, op.Pick) else _ZERO
    if x.roundings and (parts > 0).sum() > (parts == 0).sum():
        return False
    return not x.roundings or (
        isinstance(x.denominator, Node)
        and x.denominator.operation is op.DENOMINATOR
        and x.denominator.args == (x.node,)
    )


class ExactnessPass:
    def __init__(self, source: Graph) -> None:
        self.graph = Graph()
        self._done: dict[Node, Bounded] = {}
        self._coarse: dict[Node | float, float] = {}  # a fixed multiple of a denominator that varies by row
        for node in source.nodes:
            self._done[node] = self._rewrite(node, *(self._done[arg] for arg in node.args))

    def of(self, source: Node) -> Node:
        """What a node of the source became."""
        return self.graph.lift(self._done[source].node, source.scope)

    def _rewrite(self, node: Node, *args: Bounded) -> Bounded:
        site = self._site(node)
        match node.operation:
            case op.Constant(value):
                return self._constant(value)
            case op.Written(places):
                return self._written(args[0].node, places)
            case op.Exactly(sign):
                return self._exactly(sign, site, *args)
            case op.Round(places, mode, in_units):
                units = self._units(args[0], places, mode, site)
                return _whole(units) if in_units else self._from_units(units, places)
            case op.AsDouble(shown_only):
                return Bounded(self._nearest(args[0]).node if shown_only else self._as_double(args[0]))
            case op.Beside(edges):
                return Bounded(self._beside(args[0], edges))
            case op.SELECT:
                return self._select(args[0].node, args[1], args[2], node.tag)
            case op.TAKE:
                return args[0] if node.tag == "lift" else self._take(args[0], node.args[0].scope, self.of(node.args[1]))
            case op.Gather() as gather:
                return self._gather(gather, args[0], args[1].node, node.args[2].scope, node.scope)
            case op.Rank():
                return _whole(self._rank(args[0], self.of(node.args[1])))
            case op.EXPAND:
                return _whole(self.graph.open_scope(node.scope, args[0].node))
            case op.COPY | op.AFTER | op.Check():  # these hand on their last operand, with its bounds
                return replace(args[-1], node=self._as_it_is(node, args[-1].node.exact))
        return Bounded(self._as_it_is(node))

    def _site(self, node: Node) -> Site | None:
        return replace(node.site, item=node.item and self.of(node.item)) if node.site and node.site.item else node.site

    def _as_it_is(self, node: Node, exact: bool = False) -> Node:
        args, shown = map(self.of, node.args), node.shown and self.of(node.shown)
        return self.graph.add(
            node.operation, *args, exact=exact, site=self._site(node), shown=shown, scope=node.scope, tag=node.tag
        )

    def _exactly(self, sign: str, site: Site | None, a: Bounded, *others: Bounded) -> Bounded:
        graph, b = self.graph, others[0] if others else a
        match sign:
            case "+" | "-":
                return self._add(op.ADD if sign == "+" else op.SUBTRACT, a, b, site)
            case "*":
                return self._multiply(a, b, site)
            case "/":
                return self._divide(a, b, site)
            case "**":
                return self._power(a, b, site)
            case "min" | "max":
                return self._extreme(op.MINIMUM if sign == "min" else op.MAXIMUM, a, b)
            case "abs":  # a change of sign changes no error
                return replace(a, node=graph.add(op.ABSOLUTE, a.node, exact=a.node.exact))
            case "negative":
                return replace(a, node=graph.add(op.SUBTRACT, graph.constant(0), a.node, exact=a.node.exact))
            case "floor":
                most, floor = 10.0**MAX_AMOUNT_DIGITS - 1, graph.add(op.FLOOR, self._snap_whole(a).node)
                return _whole(graph.add(op.Check(-most, most), floor, site=site))
        return _whole(self._compare(_COMPARISONS[sign], a, b, site))

    def _constant(self, number: float) -> Bounded:
        denominator = Fraction(repr(number)).denominator if math.isfinite(number) else math.inf
        known = float(denominator) if denominator < 1e15 else math.nan
        return Bounded(self.graph.constant(number), known, int(denominator > 1 or abs(number) > 2**53))

    def _written(self, node: Node, places: int | None = None) -> Bounded:
        if places == 0:
            return _whole(node)
        denominator = self.graph.add(op.DENOMINATOR, node)
        if places is not None:
            self._coarse[denominator] = 10.0**places
        return Bounded(node, denominator)

    def _fixed(self, denominator: Node | float) -> float:
        return self._coarse.get(denominator, math.nan) if isinstance(denominator, Node) else denominator

    def _node(self, denominator: Node | float) -> Node:
        return denominator if isinstance(denominator, Node) else self.graph.constant(denominator)

    def _size(self, x: Bounded) -> Node:
        if x.size is None and x.node.constant is not None:
            return self.graph.constant(abs(x.node.constant))
        if x.size is None and isinstance(x.node.operation, op.Pick) and not (x.node.operation.values < 0).any():
            return x.node
        return x.size or self.graph.add(op.ABSOLUTE, x.node)

    def _bound(self, operation: Operation, a: Node, b: Node) -> Node:
        """Arithmetic on bounds, kept apart from an equal step of the plan's own, which can refuse a policy."""
        return self.graph.add(operation, a, b, tag="bound")

    def _join(self, operation: Operation, a: Node | float, b: Node | float) -> Node | float:
        """The product or a common multiple of two denominators."""
        if a != a or b != b:
            return math.nan
        if a == 1 or b == 1:
            return b if a == 1 else a
        if isinstance(a, Node) or isinstance(b, Node):
            node = self.graph.add(operation, self._node(a), self._node(b))
            self._coarse[node] = self._fixed(self._join(operation, self._fixed(a), self._fixed(b)))
            return node
        joined = a * b if operation is op.MULTIPLY else float(math.lcm(int(a), int(b)))
        return joined if joined < 1e15 else math.nan

    def _add(self, operation: Operation, a: Bounded, b: Bounded, site: Site | None) -> Bounded:
        """The error is at most (ra sa + rb sb + |a + b|) UNIT <= (max(ra, rb) + 1) (sa + sb) UNIT.

        The size stays large when the sum cancels. If neither operand has an error, only the sum's own is left.
        """
        node = self.graph.add(operation, a.node, b.node, exact=True, site=site)
        denominator = self._join(op.COMMON_MULTIPLE, a.denominator, b.denominator)
        if a.roundings == b.roundings == 0:
            return Bounded(node, denominator)
        size = self._bound(op.ADD, self._size(a), self._size(b))
        if operation is op.SUBTRACT and isinstance(denominator, Node) and all(map(_is_as_written, (a, b))):
            are_whole = self.graph.add(op.IS_TRUE, denominator)  # and so have no error
            size = self.graph.select(are_whole, self.graph.add(op.ABSOLUTE, node), size, "bound")
        return Bounded(node, denominator, max(a.roundings, b.roundings) + 1, size)

    def _multiply(self, a: Bounded, b: Bounded, site: Site | None) -> Bounded:
        """The error is at most (ra sa |b| + rb sb |a*| + |a b|) UNIT <= (ra + rb + 1) max(sa |b|, sb |a*|) UNIT.

        The simpler size sa sb would grow with every factor that had cancelled, as each interpolated one has.
        """
        node, size = self.graph.add(op.MULTIPLY, a.node, b.node, exact=True, site=site), None
        if a.size and b.size:
            size = self.graph.add(op.ProductSize(a.roundings * UNIT), a.node, a.size, b.node, b.size)
        elif a.size or b.size:
            size = self._bound(op.MULTIPLY, self._size(a), self._size(b))
        return Bounded(node, self._join(op.MULTIPLY, a.denominator, b.denominator), a.roundings + b.roundings + 1, size)

    def _divide(self, a: Bounded, b: Bounded, site: Site | None) -> Bounded:
        """The quotient q errs by at most ((ra sa + rb sb |q|) / |b*| + |q|) UNIT. A snap keeps b* very near to b.

        With a* = m / p and b* = n / d, the quotient m d / (p n) has the denominator p |n|.
        """
        graph, size, roundings = self.graph, a.size, a.roundings + b.roundings + 1
        if b.size:
            b = replace(b, node=self._snap(b, graph.constant(0), b.denominator, _ZERO, DIVISOR_MARGIN))
        node = graph.add(op.DIVIDE, a.node, b.node, exact=True, site=site)
        if b.size:
            size = self._bound(op.MAXIMUM, self._size(a), self._bound(op.MULTIPLY, self._size(Bounded(node)), b.size))
            roundings *= 1 + 2 / DIVISOR_MARGIN
        size = size and self._bound(op.DIVIDE, size, self._size(Bounded(b.node)))
        return Bounded(node, self._join(op.MULTIPLY, a.denominator, self._numerator(b)), roundings, size)

    def _numerator(self, x: Bounded) -> Node | float:
        """|x| times its denominator d errs by (rx + 1) sx d UNIT. While that is under 1/4, rounding recovers it."""
        if x.denominator != x.denominator:
            return math.nan
        if x.node.constant is not None:
            numerator = abs(Fraction(repr(x.node.constant)).numerator)
            return float(numerator) if 0 < numerator < 1e15 else math.nan
        graph, denominator = self.graph, self._node(x.denominator)
        in_reach = op.Check(1, 0.25 / ((x.roundings + 1) * UNIT))
        units = graph.add(op.NEAREST, self._bound(op.MULTIPLY, self._size(Bounded(x.node)), denominator))
        if x.size:
            reach = graph.add(replace(in_reach, low=0), self._bound(op.MULTIPLY, x.size, denominator))
            units = graph.add(op.AFTER, reach, units)
        return graph.add(in_reach, units)

    def _power(self, base: Bounded, exponent: Bounded, site: Site | None) -> Bounded:
        """A whole power n multiplies a settled base's relative error by |n|, and `pow` adds less than two more."""
        graph, count = self.graph, exponent.node.constant
        if count is not None and count in range(1, 9):
            result = base
            for _ in range(int(count) - 1):
                result = self._multiply(result, base, site)
            return result
        rough = graph.library("**", self._as_double(base), self._as_double(exponent), site)
        if count is not None and not count.is_integer():
            return Bounded(rough)
        base, times = self._settle(base), self._snap_whole(exponent).node
        node = graph.library("**", base.node, times, site, exact=True)
        natural = graph.add(op.Check(0, MAX_EXACT_POWER, whole=True), times)
        denominator = graph.library("**", self._node(base.denominator), natural)
        if exponent.denominator != 1:
            node = graph.select(graph.add(op.EQUAL, graph.add(op.FLOOR, times), times), node, rough)
        return Bounded(node, denominator, MAX_EXACT_POWER * base.roundings + 2)

    def _extreme(self, operation: Operation, a: Bounded, b: Bounded) -> Bounded:
        """Moving both operands by at most e moves their least or greatest by at most e, and nothing is rounded."""
        graph = self.graph
        node = graph.add(operation, a.node, b.node, exact=a.node.exact or b.node.exact)
        roundings = max(a.roundings, b.roundings)
        widest = self._bound(op.MAXIMUM, self._size(a), self._size(b))
        denominator = self._join(op.COMMON_MULTIPLE, a.denominator, b.denominator)
        for known, other in () if self._fixed(denominator) == self._fixed(denominator) else ((a, b), (b, a)):
            if known.denominator == known.denominator:
                # A minimum premium or a cap on a model's result. Where it leads by more than both errors and that of
                # the subtraction, it is surely the one chosen, and its denominator holds.
                lead = (known.node, other.node) if operation is op.MAXIMUM else (other.node, known.node)
                doubt = self._bound(op.MULTIPLY, widest, graph.constant(3 * roundings * UNIT))
                clear = graph.add(op.LESS, doubt, self._bound(op.SUBTRACT, *lead))
                denominator = graph.select(clear, self._node(known.denominator), self._node(denominator))
        return Bounded(node, denominator, roundings, widest if a.size or b.size else None)

    def _select(self, test: Node, a: Bounded, b: Bounded, tag: object) -> Bounded:
        graph, both = self.graph, (a.denominator, b.denominator)
        same = both[0] is both[1] or both[0] == both[1]
        denominator = both[0] if same else graph.select(test, *map(self._node, both))
        size = graph.select(test, self._size(a), self._size(b), "bound") if a.size or b.size else None
        return Bounded(graph.select(test, a.node, b.node, tag), denominator, max(a.roundings, b.roundings), size)

    def _take(self, x: Bounded, scope: Scope, index: Node) -> Bounded:
        def taken(node: Node) -> Node:
            return self.graph.take(node, scope, index)

        denominator = taken(x.denominator) if isinstance(x.denominator, Node) else x.denominator
        return replace(x, node=taken(x.node), denominator=denominator, size=x.size and taken(x.size))

    def _gather(self, gather: op.Gather, x: Bounded, passes: Node, scope: Scope, into: Scope) -> Bounded:
        """A sum of n items whose sizes add to s errs by at most (rx + n) s UNIT <= (rx + 1) (n s) UNIT.

        In a product, each item's error is multiplied by the other items, and each of those is at most some m. So it
        errs by at most (rx + 1) UNIT times the product of the m, times the sum of size / m, each taken as at least 1.
        """

        def over(kind: op.GatherKind, value: Node, exact: bool = False) -> Node:
            return self.graph.gather(op.Gather(kind), value, passes, scope, into, exact)

        kind, denominator = gather.kind, x.denominator
        if kind == "refusal" or (kind == "sum" and x.node.constant == 1):
            return _whole(over(kind, x.node))
        node = over(kind, x.node, exact=x.node.exact or kind in ("sum", "product"))
        if kind == "product" and denominator == denominator and denominator != 1:
            denominator = over(kind, self._node(denominator))
        elif isinstance(denominator, Node):
            denominator = over("common_multiple", denominator)
        if kind in ("min", "max"):
            return Bounded(node, denominator, x.roundings, x.size and over("max", x.size))
        sizes, count, one = self._size(x), self.graph.count(scope, into), self.graph.constant(1)
        if kind == "product" and x.size:
            error = self._bound(op.MULTIPLY, x.size, self.graph.constant(x.roundings * UNIT))
            sizes = self._bound(op.ADD, self._size(Bounded(x.node)), error)
            excess = self._bound(op.DIVIDE, x.size, self._bound(op.MAXIMUM, sizes, self.graph.constant(math.ulp(0))))
            count = over("sum", self._bound(op.MAXIMUM, excess, one))
        # A product of no items is 1, and a size of 0 would claim that nothing it is multiplied by has an error.
        count = self._bound(op.MAXIMUM, count, one) if kind == "product" else count
        return Bounded(node, denominator, x.roundings + 1, self._bound(op.MULTIPLY, over(kind, sizes), count))

    def _rank(self, x: Bounded, group: Node) -> Node:
        """Keys that are surely equal first become the same double, which adds one rounding at most."""
        relative = (x.roundings + 2) * UNIT if x.node.exact else 0.0
        bounds = (x.size or x.node, self._node(x.denominator)) if x.node.exact else ()
        return self.graph.add(op.Rank(relative if relative < 1e-3 else math.nan), self._nearest(x).node, group, *bounds)

    def _snap(
        self, x: Bounded, boundary: Node, denominator: Node | float, among: Reals | None, margin: float = 1
    ) -> Node:
        """Two more roundings cover the boundary's distance from its own decimal, and the subtraction from it."""
        relative = (x.roundings + 2) * UNIT
        snap = op.Snap(relative if relative < 1e-3 else math.nan, margin, among)  # NaN leaves every row to fractions
        return self.graph.add(snap, x.node, boundary, x.size or x.node, self._node(denominator), exact=True)

    def _settle(self, x: Bounded) -> Bounded:
        """Makes a value's error small beside the value itself, so that it is zero only if it is exactly zero.

        It stands where |x| > error / (SETTLED UNIT), which says that it is within SETTLED roundings of itself.
        """
        if x.size is None:
            return x
        node = self._snap(x, self.graph.constant(0), x.denominator, _ZERO, 1 / (SETTLED * UNIT))
        return Bounded(node, x.denominator, SETTLED + 1)

    def _nearest(self, x: Bounded) -> Bounded:
        """The double nearest to the exact value, wherever the denominator d shows which that is: 0.1 * 3 gives 0.3.

        x d errs by at most (rx + 1) sx d UNIT. While that is under 0.4, the whole number nearest to it is x* d.
        """
        if not x.node.exact or x.denominator != x.denominator:
            return x
        graph, denominator = self.graph, self._node(x.denominator)
        reach = self._bound(op.MULTIPLY, self._size(x), denominator)
        sure = graph.add(op.IS_TRUE, graph.add(op.LESS, reach, graph.constant(0.4 / ((x.roundings + 1) * UNIT))))
        units = graph.add(op.NEAREST, self._bound(op.MULTIPLY, x.node, denominator))
        node = graph.select(sure, graph.add(op.DIVIDE, units, denominator, exact=True, tag="bound"), x.node)
        return replace(x, node=node, size=x.size and graph.select(sure, graph.constant(0), x.size))

    def _as_double(self, x: Bounded) -> Node:
        return self.graph.add(op.COPY, self._settle(self._nearest(x)).node) if x.node.exact else x.node

    def _snap_whole(self, x: Bounded) -> Bounded:
        if not x.node.exact:
            return x
        return replace(x, node=self._snap(x, self.graph.add(op.NEAREST, x.node), x.denominator, None))

    def _beside(self, x: Bounded, edges: Reals) -> Node:
        """Doubles are in the same order as their shortest decimals, so only a computed value needs a snap."""
        if not x.node.exact or not len(edges := np.unique(edges[np.isfinite(edges)])):
            return x.node
        nearest = self.graph.pick(self.graph.add(op.Search(edges[:-1] / 2 + edges[1:] / 2), x.node), edges)
        places = None if (edges % 1).any() or abs(edges).max() >= 1e15 else 0
        denominator = self._join(op.COMMON_MULTIPLE, x.denominator, self._written(nearest, places).denominator)
        return self._snap(x, nearest, denominator, edges)

    def _compare(self, operation: Operation, a: Bounded, b: Bounded, site: Site | None) -> Node:
        if not (a.node.exact or b.node.exact):
            return self.graph.add(operation, a.node, b.node)
        zero, gap = self.graph.constant(0), self._add(op.SUBTRACT, a, b, site)
        return self.graph.add(operation, self._snap(gap, zero, gap.denominator, _ZERO), zero)

    def _units(self, x: Bounded, places: int, mode: str, site: Site | None) -> Node:
        """Counted in halves of the last place, every mode's boundaries are whole numbers."""
        halves = self._multiply(x, self._constant(float(f"2e{places}")), site)
        if places > 0:  # the power of ten cancels part of the denominator
            scale, fixed = 10.0**places, self._fixed(x.denominator)
            # A small fixed denominator proves ties as well as the row's own, which need not then be worked out.
            own = fixed if fixed <= SMALL_DENOMINATOR * scale else x.denominator
            shared = self._join(op.COMMON_MULTIPLE, own, scale)
            reduced = self._bound(op.DIVIDE, shared, self._node(scale)) if isinstance(shared, Node) else shared / scale
            halves = replace(halves, denominator=reduced)
        return self.graph.add(op.RoundHalves(mode), self._snap_whole(halves).node, site=site)

    def _from_units(self, units: Node, places: int) -> Bounded:
        """Both operands are exact, so this is the double nearest to the amount, and that is its shortest decimal."""
        scale = 10.0 ** abs(places)
        node = self.graph.add(op.DIVIDE if places >= 0 else op.MULTIPLY, units, self.graph.constant(scale))
        return Bounded(node, scale if places > 0 else 1.0)
