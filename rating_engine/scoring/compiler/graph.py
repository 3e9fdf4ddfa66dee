"""The graph of kernel operations. Equal operations are made once, and each runs in the narrowest scope it can."""

import math
import sys
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from rating_engine.errors import Fault, PlanError
from rating_engine.plan.limits import MAX_OPERATIONS, MAX_PLAN_CELLS
from rating_engine.results import Note, Reason
from rating_engine.scoring.kernel import layout as op
from rating_engine.scoring.kernel.hashing import build_table
from rating_engine.scoring.kernel.jit import Reals, Words
from rating_engine.scoring.refusals import Site

LARGEST = sys.float_info.max
FEW_EDGES = 30
_NO_TABLE = np.empty(0, np.int64)


@dataclass(eq=False)
class Scope:
    """What a row stands for: a policy, an item of one of its lists, or an item paired with each of another list."""

    number: int
    items: str = ""
    parent: "Scope | None" = None
    owner: "Node" = field(init=False)  # each row's row in the parent
    policy: "Node" = field(init=False)
    position: "Node" = field(init=False)  # within its list
    count: "Node" = field(init=False)  # in the parent's scope

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0


@dataclass(eq=False, slots=True)
class Node:
    number: int
    op: int
    scope: Scope
    args: tuple["Node", ...]
    table: Words
    size: int
    derived: bool  # its exact value is a fraction of its operands', rather than its own shortest decimal
    site: Site | None = None
    shown: "Node | None" = None
    item: "Node | None" = None
    detail: object = None  # a constant's value, a snap's boundaries, or what a note says

    def reads(self) -> Iterator[tuple["Node", bool]]:
        """The operands whose refusal is this node's too, each with whether that depends on a branch or a list."""
        if self.op == op.SELECT:
            yield from zip(self.args, (False, True, True), strict=True)
        elif self.op in (op.TAKE, op.GATHER):
            yield from ((arg, True) for arg in self.args[: 1 if self.op == op.TAKE else 2])
        elif self.op != op.NOTE:
            yield from ((arg, False) for arg in (self.args[:1] if self.op == op.SNAP else self.args))


def words(values: ArrayLike) -> Words:
    return np.ascontiguousarray(values, np.float64).ravel().view(np.int64)


def too_large(cause: str) -> PlanError:
    return PlanError([Fault("", f"the plan is too large: {cause}")])


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.policy = Scope(0)
        self.scopes = [self.policy]
        self.notes: list[Node] = []
        self.anchors: set[Node] = set()  # a note or a worksheet line hangs on these being needed, so none is bypassed
        self.remarks: dict[Note | Reason, int] = {}
        self._made: dict[Hashable, Node] = {}
        self._cells = 0

    def add(
        self,
        code: int,
        *args: Node,
        table: Words = _NO_TABLE,
        size: int = 0,
        derived: bool = False,
        site: Site | None = None,
        shown: Node | None = None,
        scope: Scope | None = None,
        tag: Hashable = None,
    ) -> Node:
        """Without `scope`, the operands are first brought to the deepest of theirs. `tag` keeps equal nodes apart."""
        if scope is None:
            scope = self.deepest(*args, *filter(None, [shown]))
            args = tuple(self.lift(arg, scope) for arg in args)
        content = table.tobytes() if len(table) <= 1024 else len(self.nodes)
        key = (code, scope.number, args, content, size, derived, tag, site and site.identity)
        if key not in self._made:
            shown = self.lift(shown or args[0], scope) if site else None
            item = self._position(site.items, scope, site.in_loop) if site else None
            self.reserve(len(table))
            self._cells += len(table)
            self._made[key] = Node(len(self.nodes), code, scope, args, table, size, derived, site, shown, item)
            self.nodes.append(self._made[key])
            if len(self.nodes) > MAX_OPERATIONS:
                raise too_large(f"it needs more than {MAX_OPERATIONS:,} operations")
        return self._made[key]

    def reserve(self, cells: float) -> None:
        """Refuses a table before it is built."""
        if self._cells + cells > MAX_PLAN_CELLS:
            raise too_large(f"its terms and tables need more than {MAX_PLAN_CELLS:,} cells")

    def constant(self, value: float) -> Node:
        node = self.add(op.CONSTANT, scope=self.policy, tag=repr(float(value)))
        node.detail = float(value)
        return node

    def deepest(self, *nodes: Node) -> Scope:
        return max((node.scope for node in nodes), key=lambda scope: scope.depth)

    def lift(self, node: Node, scope: Scope) -> Node:
        """The node's value for each row of a scope within its own."""
        if node.scope is scope or node.op == op.CONSTANT:
            return node
        assert scope.parent
        index = scope.owner if node.scope is scope.parent else scope.policy
        return self.add(op.TAKE, node, index, scope=scope, derived=node.derived)

    def open_scope(self, items: str, count: Node | None = None, parent: Scope | None = None) -> Scope:
        scope = Scope(len(self.scopes), items, parent or self.policy)
        assert scope.parent and count
        self.scopes.append(scope)
        scope.count = self.lift(count, scope.parent)
        scope.owner = self.add(op.EXPAND, scope.count, scope=scope, size=scope.parent.number)
        scope.policy = self.lift(scope.parent.policy, scope) if scope.parent.parent else scope.owner
        scope.position = self.add(op.POSITION, scope.owner)
        return scope

    def _position(self, items: str, scope: Scope, in_loop: bool) -> Node | None:
        holders = [one for one in (scope, scope.parent) if items and one and one.items == items]
        return self.lift(holders[0 if in_loop else -1].position, scope) if holders else None

    def select(self, test: Node, yes: Node, no: Node, tag: Hashable = None) -> Node:
        return self.add(op.SELECT, test, yes, no, derived=yes.derived or no.derived, tag=tag)

    def gather(self, kind: int, value: Node, passes: Node, scope: Scope, derived: bool = False) -> Node:
        args = (self.lift(value, scope), self.lift(passes, scope), scope.owner)
        return self.add(op.GATHER, *args, size=kind, scope=scope.parent, derived=derived)

    def check(self, x: Node, site: Site, low: float = -LARGEST, high: float = LARGEST, whole: bool = False) -> Node:
        return self.add(op.CHECK, x, table=words([low, high]), size=whole, site=site, derived=x.derived)

    def library(self, name: str, x: Node, y: Node | None = None, site: Site | None = None, exact: bool = False) -> Node:
        return self.add(op.LIBRARY, x, y or x, size=op.LIBRARY_FUNCTIONS.index(name), site=site, derived=exact)

    def note(self, remark: Note | Reason, x: Node, user: Node, low: float = -math.inf, high: float = math.inf) -> None:
        """Makes the remark wherever `user` is needed and x is outside the range."""
        number = self.remarks.setdefault(remark, len(self.remarks))
        self.notes.append(self.add(op.NOTE, x, user, table=words([low, high]), size=number))

    def search(self, x: Node, edges: Reals) -> Node:
        """How many of the sorted edges are at or below x."""
        if len(edges) <= FEW_EDGES:
            padded = np.append(edges, [math.nan] * (-len(edges) % 6 if len(edges) else 6))
            return self.add(op.COUNT_EDGES, x, table=words(padded), size=len(padded))
        cells = 4 * len(edges)
        # The second edge from each end sets the grid, as the outermost are often far out.
        origin = edges[1]
        with np.errstate(all="ignore"):
            scale = np.nan_to_num(cells / (edges[-2] - origin), posinf=0.0)
            home = np.nan_to_num((edges - origin) * scale).clip(0, cells - 1).astype(np.int64)
        crowds = np.bincount(home, minlength=cells)
        step = 1 << int(crowds.max()).bit_length() - 1
        header = np.append(words([origin, scale]), step)
        table = np.concatenate((header, np.cumsum(crowds) - crowds, words(edges), words([math.nan] * 2 * step)))
        return self.add(op.SEARCH, x, table=table, size=cells)

    def find(self, x: Node, numbers: Reals) -> Node:
        """The position of x among distinct numbers, or how many there are."""
        table = build_table(np.zeros(len(numbers), np.int64), words(numbers + 0.0))
        if table is None:
            raise too_large("a lookup could not be indexed")
        return self.add(op.FIND, x, table=table, size=len(numbers))

    def pick(self, index: Node, values: ArrayLike, site: Site | None = None, shown: Node | None = None) -> Node:
        """values[index]. With a site, a NaN among the values refuses the policy there."""
        table = np.append(math.nan, np.asarray(values, np.float64))
        steps = np.nan_to_num(index.table.view(np.float64), nan=-1.0).astype(np.int64) if index.op == op.PICK else None
        reached = table[1:] if steps is None else table[steps[steps >= 0] + 1]
        site = site if site and np.isnan(reached).any() else None
        shown = (shown or index) if site else None
        # Two lookups in a row become one.
        if steps is not None and index not in self.anchors and not (site and index.site):
            table, site, shown, index = table[steps + 1], site or index.site, shown or index.shown, index.args[0]
        return self.add(op.PICK, index, table=words(table), site=site, shown=shown)

    def cell(self, indices: Sequence[Node], sizes: Sequence[int]) -> Node:
        """A row-major position."""
        flat = None
        for index, size in zip(indices, sizes, strict=True):
            if flat is None:
                flat = index
            elif index.op != op.CONSTANT or size > 1:
                flat = self.add(op.ADD, self.add(op.MULTIPLY, flat, self.constant(size)), index)
        return flat or self.constant(0)
