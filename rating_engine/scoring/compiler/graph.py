"""The graph of operations. Equal operations are made once, and each runs in the widest scope that it can."""

import hashlib
import math
import sys
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rating_engine.errors import too_large
from rating_engine.plan.limits import MAX_OPERATIONS, MAX_PLAN_CELLS
from rating_engine.plan.packed import WORTH_PACKING
from rating_engine.results import Note, Reason
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.operations import Operation, Role
from rating_engine.scoring.numbers import Reals
from rating_engine.scoring.refusals import Site

LARGEST = sys.float_info.max

# What a row stands for, as the lists and loops that lead to it: () is the policy, ("sites", "sites.buildings") one of a
# site's buildings, and ("vehicles", "loop 3") one vehicle paired with one item of some loop.
Scope = tuple[str, ...]


@dataclass(eq=False, slots=True)
class Node:
    number: int
    operation: Operation
    scope: Scope
    args: tuple["Node", ...]
    exact: bool  # it stands for its operation's result in fractions, rather than for its own shortest decimal
    tag: Hashable
    site: Site | None = None  # how to word a refusal that starts here,
    shown: "Node | None" = None  # the value that it shows,
    item: "Node | None" = None  # and the item to blame, counted among its policy's

    @property
    def constant(self) -> float | None:
        return self.operation.value if isinstance(self.operation, op.Constant) else None


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.owners: dict[Scope, Node] = {}  # each row's row in the scope above
        self.anchors: set[Node] = set()  # a note or a worksheet line hangs on these being needed, so none is bypassed
        self._made: dict[Hashable, Node] = {}
        self._large_tables: dict[bytes, Reals] = {}  # by their digests
        self._cells = 0

    def add(
        self,
        operation: Operation,
        *args: Node,
        exact: bool = False,
        site: Site | None = None,
        shown: Node | None = None,
        scope: Scope | None = None,
        tag: Hashable = None,
    ) -> Node:
        """Without `scope`, the operands are first brought to the deepest of theirs. `tag` keeps equal nodes apart."""
        if scope is None:
            scope = max([node.scope for node in (*args, shown or args[0])], key=len)
            args = tuple(self.lift(arg, scope) for arg in args) if scope else args
        key = (operation.identity(), scope, args, exact, tag, site and site.identity)
        if (node := self._made.get(key)) is None:
            shown = self.lift(shown or args[0], scope) if site else None
            blamed = site and site.item
            item = self.lift(blamed, scope) if blamed and blamed.scope == scope[: len(blamed.scope)] else None
            self._cells = self.reserve(sum(table.size for table in operation.tables()))
            node = self._made[key] = Node(len(self.nodes), operation, scope, args, exact, tag, site, shown, item)
            self.nodes.append(node)
            if len(self.nodes) > MAX_OPERATIONS:
                raise too_large(f"it needs more than {MAX_OPERATIONS:,} operations")
        return node

    def reserve(self, cells: int) -> int:
        """Refuses a table before it is built, or gives the cells that the plan will then have."""
        if self._cells + cells > MAX_PLAN_CELLS:
            raise too_large(f"its terms and tables need more than {MAX_PLAN_CELLS:,} cells")
        return self._cells + cells

    def needs(self, verdict: Node) -> dict[Node, bool]:
        """The nodes that a policy's result can depend on, and whether every policy's does."""
        always = {verdict: True}
        for node in reversed(self.nodes[: verdict.number + 1]):
            if node in always:
                for arg, role in zip(node.args, node.operation.roles, strict=False):
                    if role is not Role.NONE and not arg.operation.structural:
                        always[arg] = always.get(arg, False) or (always[node] and role is Role.SAME)
        return always

    def surely_needed(self, results: Iterable[Node]) -> set[Node]:
        """The nodes whose every row is needed if these results are, whatever the branches and the items."""
        found = set(results)
        for node in reversed(self.nodes):
            if node in found:
                unfiltered = Role.PASSING if len(node.args) > 1 and node.args[1].constant == 1 else Role.SAME
                pairs = zip(node.args, node.operation.roles, strict=False)
                found.update(arg for arg, role in pairs if role in (Role.SAME, Role.ITEMS, unfiltered))
        return found

    def open_scope(self, scope: Scope, count: Node) -> Node:
        """Makes `count` rows for each row of the scope above."""
        self.owners[scope] = self.add(op.EXPAND, self.lift(count, scope[:-1]), scope=scope)
        self.rows_in((), scope)  # made first, since the kernel needs an undecided row's policy as soon as it meets one
        return self.owners[scope]

    def count(self, scope: Scope, above: Scope) -> Node:
        """How many of a scope's rows each row of a scope above it has."""
        if scope[:-1] == above:
            return self.owners[scope].args[0]
        return self.gather(op.Gather("sum"), self.constant(1), self.constant(1), scope, above)

    def position(self, scope: Scope) -> Node:
        return self.add(op.POSITION, self.owners[scope])

    def ordinal(self, scope: Scope) -> Node:
        """Each row's place among its policy's, from 0."""
        return self.add(op.POSITION, self.rows_in((), scope))

    def row_numbers(self, scope: Scope) -> Node:
        return self.add(op.POSITION, self.constant(0), scope=scope)

    def rows_in(self, above: Scope, scope: Scope) -> Node:
        """Each of a scope's rows' row in a scope above it."""
        return self.owners[scope] if scope[:-1] == above else self.lift(self.rows_in(above, scope[:-1]), scope)

    def lift(self, node: Node, scope: Scope) -> Node:
        """The node's value for each row of a scope within its own."""
        if node.scope == scope or node.operation.fixed:
            return node
        return self.add(op.TAKE, node, self.rows_in(node.scope, scope), scope=scope, exact=node.exact, tag="lift")

    def take(self, value: Node, scope: Scope, row: Node) -> Node:
        """The value at some row of a scope. A row that is NaN gives NaN."""
        if not value.scope:
            return value
        return self.add(op.TAKE, self.lift(value, scope), row, scope=row.scope, exact=value.exact)

    def match(self, key: Node, keys: Node, above: Scope) -> tuple[Node, Node, Node]:
        """The rows of `keys` in order, and for each `key` where its equals start in that order and how many they are.

        Only rows within the same row of `above` are equal.
        """
        group = self.rows_in(above, keys.scope)
        order = self.add(op.SORTED_ROWS, self.add(op.PLACES, keys, group), group)
        count = self.count(keys.scope, above)
        run = (self.lift(one, key.scope) for one in (self.add(op.STARTS, count), count))
        args = (key, self.take(keys, keys.scope, order), *run)
        start, stop = (self.add(op.Locate(side), *args, scope=key.scope) for side in ("below", "at_most"))
        return order, start, self.add(op.SUBTRACT, stop, start, tag="matches")

    def constant(self, value: float) -> Node:
        return self.add(op.Constant(float(value)), scope=())

    def whole(self, node: Node) -> Node:
        return self.add(op.Written(0), node)

    def select(self, test: Node, yes: Node, no: Node, tag: Hashable = None) -> Node:
        return self.add(op.SELECT, test, yes, no, exact=yes.exact or no.exact, tag=tag)

    def gather(
        self, operation: op.Gather, value: Node, passes: Node, scope: Scope, into: Scope, exact: bool = False
    ) -> Node:
        args = (self.lift(value, scope), self.lift(passes, scope), self.rows_in(into, scope))
        return self.add(operation, *args, scope=into, exact=exact)

    def check(self, x: Node, site: Site, low: float = -LARGEST, high: float = LARGEST, whole: bool = False) -> Node:
        return self.add(op.Check(low, high, whole), x, site=site, exact=x.exact)

    def library(self, name: str, x: Node, y: Node | None = None, site: Site | None = None, exact: bool = False) -> Node:
        return self.add(op.Library(name), x, *filter(None, [y]), site=site, exact=exact)

    def note(self, remark: Note | Reason, x: Node, user: Node, low: float = -math.inf, high: float = math.inf) -> None:
        """Makes the remark wherever `user` is needed and x is outside the range."""
        self.add(op.Remark(remark, low, high), x, user)

    def pick(self, index: Node, values: ArrayLike, site: Site | None = None, shown: Node | None = None) -> Node:
        """values[index]. With a site, a NaN among the values refuses the policy there."""
        table, before = np.asarray(values, np.float64), index.operation
        steps = np.nan_to_num(before.values, nan=-1.0).astype(np.int64) if isinstance(before, op.Pick) else None
        site = site if site and np.isnan(table if steps is None else table[steps[steps >= 0]]).any() else None
        shown = (shown or index) if site else None
        # Two lookups in a row become one.
        if steps is not None and index not in self.anchors and not (site and index.site):
            table, site, shown = np.append(table, math.nan)[steps], site or index.site, shown or index.shown
            index = index.args[0]
        if table.size >= WORTH_PACKING:  # the steps to a table's row are mostly alike
            table = self._large_tables.setdefault(hashlib.sha256(table.tobytes()).digest(), table)
        return self.add(op.Pick(table), index, site=site, shown=shown)

    def cell(self, indices: Sequence[Node], sizes: Sequence[int]) -> Node:
        """A row-major position."""
        flat = None
        for index, size in zip(indices, sizes, strict=True):
            if flat is None:
                flat = index
            elif index.constant is None or size > 1:
                flat = self.add(op.ADD, self.add(op.MULTIPLY, flat, self.constant(size)), index)
        return flat or self.constant(0)
