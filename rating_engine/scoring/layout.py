"""Lays a compiled plan out as the flat program that the kernel runs. Only the layouts know both."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rating_engine.errors import too_large
from rating_engine.plan.limits import MAX_PAIRS
from rating_engine.results import Note, Reason
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.graph import Node, Scope
from rating_engine.scoring.compiler.plans import CompiledPlan
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.hashing import build_table
from rating_engine.scoring.kernel.interpreter import OPCODES
from rating_engine.scoring.kernel.routines import CHOICES
from rating_engine.scoring.need_layout import needed_rows
from rating_engine.scoring.numbers import Bytes, Reals, Words
from rating_engine.scoring.run_layout import Steps
from rating_engine.scoring.slots import Slot
from rating_engine.scoring.tree_layout import encode

MAX_REFUSALS = 50  # of one quote
FEW_EDGES = 30  # up to here, comparing with every edge is quicker than a search


class Instruction(NamedTuple):
    routine: str
    args: tuple[Node, ...]
    size: int = 0
    tables: tuple[Words, ...] = ()
    columns: tuple[Node, ...] = ()  # any number of further operands, whose registers are listed before the tables
    scratch: int = 0  # words of working memory, which end where the registers start


class Layout:
    """What all of a plan's programs share: the slots that inputs are loaded into, and the encoded operations."""

    def __init__(self, plan: CompiledPlan) -> None:
        self.plan, graph = plan, plan.graph
        self.unknown = graph.constant(math.nan)
        self.scopes: dict[Scope, int] = {scope: number for number, scope in enumerate([(), *graph.owners])}
        self.policies = {scope: graph.rows_in((), scope) for scope in graph.owners}
        # Each row's item, counted among its policy's.
        self.items = {scope: plan.node_of(loop.item) for scope, loop in plan.loops.items()}
        self.items |= {scope: graph.ordinal(scope) for scope in graph.owners if scope not in plan.loops}
        self.shown = {node: plan.node_of(node) for one in plan.workings for node in (one.anchor, *one.reads)}
        self.in_messages = {node: plan.node_of(node) for one in plan.messages.values() for node in one.nodes}
        loads = sorted(
            ((node, node.operation) for node in graph.nodes if isinstance(node.operation, op.Load)),
            key=lambda pair: self.scopes[pair[0].scope],
        )
        self.slots = {node: Slot(load.at, load.view, load.texts, plan.analysis) for node, load in loads}
        self._slot_of = {load.identity(): self.slots[node] for node, load in loads}
        self.always = graph.needs(plan.verdict)
        remarks = [(node, node.operation) for node in graph.nodes if isinstance(node.operation, op.Remark)]
        self.remarks = {remark: bit for bit, remark in enumerate(dict.fromkeys(one.remark for _, one in remarks))}
        self.remarking = [node for node, _ in remarks if node.args[1] in self.always]
        # A policy that is declined or refused shows no notes, so these need not be traced.
        sure = graph.surely_needed([plan.verdict, *(result.node for result in plan.outputs)])
        self.always |= {node: True for node in self.remarking if node.args[1] in sure}
        self._encoded: dict[Node, Instruction] = {}

    def most_rows(self, items: Mapping[str, int]) -> int:
        """The most rows that a policy can have in any scope, from its items in each list."""
        rows: dict[Scope, int] = {(): 1}
        for scope in self.plan.graph.owners:
            if (loop := self.plan.loops.get(scope)) is None:
                rows[scope] = items[scope[-1]]
            else:
                outer, inner = rows[scope[:-1]], items[loop.items]
                rows[scope] = outer + inner if loop.matched else min(outer * inner, MAX_PAIRS)
        return max(rows.values())

    def behind(self, results: set[Node], for_ties: bool) -> set[Node]:
        """The nodes that these need, with or without the denominators that only prove a tie."""
        kept = set(results)
        for node in reversed(self.plan.graph.nodes):
            if node in kept:
                own = self.instruction(node)
                args = own.args[:3] if isinstance(node.operation, op.Snap) and not for_ties else own.args
                kept.update(args, own.columns, filter(None, (node.shown, node.item)))
        return kept

    def fixed_value(self, node: Node) -> float:
        if isinstance(node.operation, op.Default):
            return self._slot_of[node.operation.load.identity()].default()
        return 0.0 if node.constant is None else node.constant

    def instruction(self, node: Node) -> Instruction:
        if node not in self._encoded:
            self._encoded[node] = self._encode(node)
        return self._encoded[node]

    def _encode(self, node: Node) -> Instruction:
        match node.operation:
            case op.Constant() | op.Default() | op.Load():
                return Instruction("copy", ())  # never run
            case op.Search(edges):
                return _search(node.args, edges)
            case op.Find(numbers):
                if (table := build_table(np.zeros(len(numbers), np.int64), _words(numbers + 0.0))) is None:
                    raise too_large("a lookup could not be indexed")
                return Instruction("find", node.args, len(numbers), (table,))
            case op.Pick(values):  # a refused row reads the NaN that comes first
                padding = [math.nan] * (-(1 + len(values)) % 8)  # to whole vectors
                size = 1 + len(values) + len(padding)
                return Instruction("pick", node.args, size, (_words(math.nan), _words(values), _words(padding)))
            case op.Curve(pieces):
                (x, piece), width = node.args, pieces.shape[1]
                if width == 5 and (search := self.instruction(piece))[:2] == ("count_edges", (x,)):
                    return Instruction("cubic", (x,), search.size, (*search.tables, _words(pieces)))
                return Instruction("curve", node.args, width, (_words([math.nan] * width), _words(pieces)))
            case op.Trees() | op.Dense():
                routine, tables, scratch = encode(node.operation)
                return Instruction(routine, node.args[:1], len(node.args) - 1, tables, node.args[1:], scratch)
            case op.Remark(remark, low, high):
                return Instruction("remark", node.args, self.remarks[remark], (_words([low, high]),))
        # Any other operation's numbers make its table, in order. Its text, if it has any, picks a routine's choice.
        name = node.operation.name
        settings = () if isinstance(node.operation, op.Plain) else vars(node.operation).values()
        choice = next((CHOICES[name].index(one) for one in settings if isinstance(one, str)), 0)
        return Instruction(
            name, node.args, choice, (_words([one for one in settings if isinstance(one, int | float)]),)
        )


def _words(values: ArrayLike) -> Words:
    return np.ascontiguousarray(values, np.float64).ravel().view(np.int64)


def _search(args: tuple[Node, ...], edges: Reals) -> Instruction:
    if len(edges) <= FEW_EDGES:
        padded = np.append(edges, [math.nan] * (-len(edges) % 6 if len(edges) else 6))
        return Instruction("count_edges", args, len(padded), (_words(padded),))
    # The second edge from each end sets the grid, as the outermost are often far out.
    cells, origin = 4 * len(edges), edges[1]
    with np.errstate(all="ignore"):
        scale = np.nan_to_num(cells / (edges[-2] - origin), posinf=0.0)
        home = np.nan_to_num((edges - origin) * scale).clip(0, cells - 1).astype(np.int64)
    crowds = np.bincount(home, minlength=cells)
    step = 1 << int(crowds.max()).bit_length() - 1
    header, starts = np.append(_words([origin, scale]), step), np.cumsum(crowds) - crowds
    return Instruction("search", args, cells, (header, starts, _words(edges), _words([math.nan] * 2 * step)))


class Program:
    """The instructions that a plan's verdict and some wanted nodes need. The slots take the registers from 1 on."""

    def __init__(self, layout: Layout, wanted: Iterable[Node], for_quotes: bool = False) -> None:
        self.layout, plan = layout, layout.plan
        results = {plan.verdict, *wanted, *layout.remarking, *layout.in_messages.values(), *layout.policies.values()}
        kept = layout.behind({*results, layout.unknown}, for_ties=True)
        self._for_ties = {node for node in kept - layout.behind(results, for_ties=False) if node.args}
        ordered = [node for node in plan.graph.nodes if node in kept and not isinstance(node.operation, op.Remark)]
        given = [*layout.slots, *(node for node in ordered if node.operation.fixed)]
        worked = [node for node in ordered if node.args]
        self.nodes = [plan.graph.constant(0), *given, *worked, *layout.remarking]
        self.register = {node: number for number, node in enumerate(self.nodes) if number}
        self.first, self.work = 1 + len(given), sum(node.operation.work for node in self.nodes)
        scratch = max((layout.instruction(node).scratch for node in worked), default=0)
        self.base = -(-(at.ROWS + len(layout.scopes) + scratch) // 8) * 8
        self.mark_words = len(layout.remarks) // at.NOTE_BITS + 1
        self.fixed = np.array([layout.fixed_value(node) for node in self.nodes[: self.first]])
        needs = {None: at.NEVER, False: at.SOMETIMES, True: at.ALWAYS}
        self.needs = [at.NEVER, *(needs[layout.always.get(node)] for node in self.nodes[1:])]
        self.needed_as, edges, deciding = needed_rows(self.register, layout.always, plan.verdict)
        self.words = self._assemble(edges, for_quotes, results | deciding)

    def _assemble(self, edges: Words, for_quotes: bool, read_after: set[Node]) -> Words:
        layout, register = self.layout, self.register
        header = np.zeros(at.HEADER, np.int64)
        header[[at.FIRST, at.COUNT, at.REGISTERS]] = self.first, len(self.nodes), self.base
        header[at.VERDICT] = register[layout.plan.verdict]
        header[[at.REMARKS, at.MARK_WORDS]] = len(self.nodes) - len(layout.remarking), self.mark_words
        rows, tables, end = [], list[Words](), at.HEADER + len(self.nodes) * at.WIDTH
        for node, need in zip(self.nodes, self.needs, strict=True):
            routine, args, size, own, columns, _ = layout.instruction(node)
            own = (np.array([register[column] for column in columns]), *own) if columns else own
            operands = [*(register[arg] for arg in args), 0, 0, 0, 0][:4]
            scopes = layout.scopes[node.scope], layout.scopes[args[-1].scope if args else ()]
            shown, item = register[node.shown] if node.shown else -1, register[node.item] if node.item else 0
            policy = register[layout.policies[node.scope]] if node.scope else 0
            need_of = self.needed_as.get(node, 0), need
            rows.append([OPCODES[routine], *scopes, *operands, end, size, *need_of, shown, item, policy])
            tables += own
            end += sum(map(len, own))
        table = np.array(rows, np.int64)
        header[[at.EDGES, at.EDGES_END]] = end, end + len(edges)
        tables.append(edges)
        schedules = self._schedules(table, for_quotes, read_after)
        header[at.SCHEDULES : at.HEADER] = np.cumsum([end + len(edges), *map(len, schedules[:-1])])
        return np.concatenate((header, table.ravel(), *tables, *schedules))

    def _schedules(self, table: Words, for_quotes: bool, read_after: set[Node]) -> list[Words]:
        layout, register, worked = self.layout, self.register, self.nodes[self.first :]
        steps = Steps(table, self.first, {register[node] for node in self._for_ties}, register[layout.unknown])
        columns = {register[node]: [register[one] for one in layout.instruction(node).columns] for node in worked}
        if for_quotes:
            return steps.for_quotes(
                columns, [0, *(register.get(node, 0) for node in layout.plan.graph.owners.values())]
            )
        remarked = (node.args[0] for node in layout.remarking)
        return steps.for_books({register[node] for node in (*read_after, *remarked)}.union(*columns.values()))

    def remarks_in(self, marks: Sequence[int]) -> tuple[tuple[Note, ...], tuple[Reason, ...]]:
        """The notes and reasons whose bits are set."""
        bits = sum(word << index * at.NOTE_BITS for index, word in enumerate(marks))
        made = [remark for remark, bit in self.layout.remarks.items() if bits >> bit & 1]
        notes = tuple(one for one in made if isinstance(one, Note))
        return notes, tuple(one for one in made if isinstance(one, Reason))


class Registers:
    """One thread's working memory for a program: `stride` rows for each node, and which of them a result needed."""

    def __init__(self, program: Program, stride: int) -> None:
        self.program, self.stride = program, stride
        size = program.base + len(program.nodes) * stride
        memory = np.zeros(size + 8)
        self.values: Reals = memory[-memory.ctypes.data % 64 // 8 :][:size]  # on a cache line
        self.values[[at.STRIDE, at.REFUSED, at.ROWS]] = stride, math.nan, 1
        self.grid = self.values[program.base :].reshape(-1, stride)
        self.grid[: program.first] = program.fixed[:, None]
        self.needed: Bytes = np.zeros(size, np.uint8)
        self.needed[program.base :].reshape(-1, stride)[:] = np.equal(program.needs, at.ALWAYS)[:, None]
        self.cells: Any = self.values.data  # a memoryview reads one number faster than an array does

    def start(self, node: Node) -> int:
        return self.program.base + self.program.register[node] * self.stride

    def read(self, node: Node, row: int) -> float:
        return float(self.cells[self.start(node) + row])

    def rows(self, scope: Scope) -> int:
        return int(self.cells[at.ROWS + self.program.layout.scopes[scope]])
