"""Lowers the calendar functions, from a date's digits yyyymmdd."""

from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.graph import Graph, Node

FUNCTIONS = ("year", "month", "day", "years", "months")


def lower(graph: Graph, name: str, dates: list[Node]) -> Node:
    def hundreds(x: Node, times: int = 1) -> Node:
        return graph.add(op.FLOOR, graph.add(op.DIVIDE, x, graph.constant(100**times)))

    def less(x: Node, y: Node, times: int) -> Node:
        return graph.add(op.SUBTRACT, x, graph.add(op.MULTIPLY, y, graph.constant(times)))

    digits = [graph.library("civil", date) for date in dates]
    if name == "year":
        return hundreds(digits[0], 2)
    if name in ("month", "day"):
        ending = hundreds(digits[0]) if name == "month" else digits[0]
        return less(ending, hundreds(ending), 100)
    if name == "months":  # so that a year counts 1,200 rather than 10,000
        digits = [less(each, hundreds(each, 2), 8_800) for each in digits]
    return hundreds(graph.add(op.SUBTRACT, digits[1], digits[0]), 2 if name == "years" else 1)
