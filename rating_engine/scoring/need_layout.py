"""Lays out how the kernel traces which rows of each register a policy's result needed.

Most nodes are needed just when the one that reads them is, so they share its marks, and the trace visits only the
places where a plan branches or changes scope.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping

import numpy as np

from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.compiler.operations import Role
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.numbers import Words

# The operands that decide which rows a role reads.
_DECIDING = {
    Role.SAME: slice(0),
    Role.IF_TRUE: slice(0, 1),
    Role.IF_FALSE: slice(0, 1),
    Role.INDEXED: slice(1, 2),
    Role.ITEMS: slice(2, 3),
    Role.PASSING: slice(1, 3),
}


def needed_rows(
    register: Mapping[Node, int], always: Mapping[Node, bool], verdict: Node
) -> tuple[dict[Node, int], Words, set[Node]]:
    """The register with each node's marks, the edges that set those marks, and the nodes that the edges read."""
    needed_as: dict[Node, int] = {}
    edges: list[tuple[int, int, int]] = []
    readers = defaultdict[Node, dict[Hashable, tuple[Role, Node]]](dict)  # one for each distinct way of being needed
    marked: dict[Hashable, int] = {}
    deciding: set[Node] = set()
    for node in reversed([node for node in register if node in always and not isinstance(node.operation, op.Remark)]):
        ways = readers.pop(node, {})
        if always[node]:
            needed_as[node] = register[verdict]
        elif (key := (node.scope, frozenset(ways))) in marked:
            needed_as[node] = marked[key]
        else:
            needed_as[node] = marked[key] = own = register[node]
            edges.append((at.NONE, own, own))
            edges += [(getattr(at, role.name), own, register[reader]) for role, reader in ways.values()]
            deciding.update(*(reader.args[_DECIDING[role]] for role, reader in ways.values()))
        if not always[node]:
            marked[node.scope, frozenset([(needed_as[node], Role.SAME, ())])] = needed_as[node]
        for arg, role in zip(node.args, node.operation.roles, strict=False):
            if role is not Role.NONE:
                readers[arg][needed_as[node], role, node.args[_DECIDING[role]]] = role, node
    return needed_as, np.array(edges, np.int64).ravel(), deciding
