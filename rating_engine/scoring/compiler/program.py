"""Assembles the part of a graph that some results need into the flat program that the kernel runs."""

from collections.abc import Iterable, Sequence

import numpy as np

from rating_engine.results import Note, Reason
from rating_engine.scoring.compiler.graph import Graph, Node
from rating_engine.scoring.kernel import layout as at
from rating_engine.scoring.kernel.jit import Bytes, Reals


def needs_of(graph: Graph, verdict: Node) -> dict[Node, int]:
    """The nodes that a policy's result depends on, each ALWAYS or SOMETIMES."""
    needs = {verdict: at.ALWAYS}
    for node in reversed(graph.nodes[: verdict.number + 1]):
        if node in needs:
            for source, conditional in node.reads():
                if source.op not in (at.CONSTANT, at.SLOT, at.EXPAND, at.POSITION):
                    needs[source] = max(needs.get(source, at.NEVER), at.SOMETIMES if conditional else needs[node])
    return needs


class Program:
    def __init__(self, graph: Graph, verdict: Node, slots: Iterable[Node], wanted: Iterable[Node]) -> None:
        """The slots take the registers from 1 on, in the order given."""
        needs = needs_of(graph, verdict)
        notes = [note for note in dict.fromkeys(graph.notes) if note.args[1] in needs]
        kept = {verdict, *wanted, *notes, *(scope.policy for scope in graph.scopes[1:])}
        for node in reversed(graph.nodes):
            if node in kept:
                kept.update(node.args, filter(None, (node.shown, node.item)))
        ordered = [node for node in graph.nodes if node in kept]
        given = [*slots, *(node for node in ordered if node.op == at.CONSTANT)]
        worked = [node for node in ordered if node.op not in (at.SLOT, at.CONSTANT, at.NOTE)]
        self.nodes = [graph.constant(0), *given, *worked, *notes]
        self.register = {node: number for number, node in enumerate(self.nodes) if number}
        self.first = 1 + len(given)
        self.base = -(-(at.ROWS + len(graph.scopes)) // 8) * 8
        self.remarks = tuple(graph.remarks)
        self.mark_words = len(self.remarks) // at.NOTE_BITS + 1
        self._needs = [at.NEVER, *(needs.get(node, at.NEVER) for node in self.nodes[1:])]
        self.words = self._assemble(verdict)

    def _assemble(self, verdict: Node) -> np.ndarray:
        header = np.zeros(at.HEADER, np.int64)
        header[[at.FIRST, at.COUNT, at.REGISTERS]] = self.first, len(self.nodes), self.base
        header[[at.VERDICT, at.BRANCHES]] = self.register[verdict], at.SOMETIMES in self._needs
        table, rows = at.HEADER + len(self.nodes) * at.WIDTH, []
        for node, need in zip(self.nodes, self._needs, strict=True):
            operands = [*(self.register[arg] for arg in node.args), 0, 0, 0, 0][:4]
            shown, item = self.register[node.shown] if node.shown else -1, self.register[node.item] if node.item else 0
            policy = self.register[node.scope.policy] if node.scope.parent else 0
            rows.append([node.op, node.scope.number, *operands, table, node.size, need, shown, item, policy])
            table += len(node.table)
        return np.concatenate((header, np.array(rows, np.int64).ravel(), *(node.table for node in self.nodes)))

    def remarks_in(self, marks: Sequence[int]) -> tuple[tuple[Note, ...], tuple[Reason, ...]]:
        """The notes and reasons whose bits are set."""
        bits = sum(word << index * at.NOTE_BITS for index, word in enumerate(marks))
        made = [remark for index, remark in enumerate(self.remarks) if bits >> index & 1]
        return tuple(one for one in made if isinstance(one, Note)), tuple(
            one for one in made if isinstance(one, Reason)
        )

    def scratch(self, stride: int) -> tuple[Reals, Bytes]:
        """Registers of `stride` rows with the constants in place, and the flags of which rows are needed."""
        size = self.base + len(self.nodes) * stride
        memory = np.zeros(size + 8)
        registers = memory[-memory.ctypes.data % 64 // 8 :][:size]  # on a cache line
        registers[at.STRIDE], registers[at.ROWS] = stride, 1
        constants = [node.detail if node.op == at.CONSTANT else 0.0 for node in self.nodes[: self.first]]
        registers[self.base :].reshape(-1, stride)[: self.first] = np.array(constants)[:, None]
        needed = np.zeros(size, np.uint8)
        needed[self.base :].reshape(-1, stride)[:] = np.equal(self._needs, at.ALWAYS)[:, None]
        return registers, needed
