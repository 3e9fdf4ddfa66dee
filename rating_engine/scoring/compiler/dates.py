"""Lowers the calendar functions, from a date's digits yyyymmdd."""

from rating_engine.plan.values import read_ordinal
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.graph import Graph, Node
from rating_engine.scoring.refusals import Site

FUNCTIONS = ("year", "month", "day", "years", "months")
FIRST_DAY, LAST_DAY = read_ordinal("0001-01-01", "date"), read_ordinal("9999-12-31", "date")


def made(graph: Graph, args: list[Node], site: Site) -> Node:
    """`add_months(start, months)` or `date(year, month, day)`."""
    if len(args) == 2:
        day = graph.add(op.ADD_MONTHS, args[0], graph.check(args[1], site, -120_000, 120_000))
        return graph.check(day, site, FIRST_DAY, LAST_DAY)
    year, month, day = (graph.check(part, site, 1, most) for part, most in zip(args, (9999, 12, 31), strict=True))
    months = graph.add(op.SUBTRACT, graph.cell([year, month], [0, 12]), graph.constant(1))
    return graph.add(op.DAY_OF_MONTH, months, day, site=site)


def lower(graph: Graph, name: str, dates: list[Node]) -> Node:
    def hundreds(x: Node, times: int = 1) -> Node:
        return graph.add(op.FLOOR, graph.add(op.DIVIDE, x, graph.constant(100**times)))

    def less(x: Node, y: Node, times: int) -> Node:
        return graph.add(op.SUBTRACT, x, graph.add(op.MULTIPLY, y, graph.constant(times)))

    digits = [graph.add(op.DATE_DIGITS, date) for date in dates]
    if name == "year":
        return hundreds(digits[0], 2)
    if name in ("month", "day"):
        ending = hundreds(digits[0]) if name == "month" else digits[0]
        return less(ending, hundreds(ending), 100)
    if name == "months":  # so that a year counts 1,200 rather than 10,000
        digits = [less(each, hundreds(each, 2), 8_800) for each in digits]
    return hundreds(graph.add(op.SUBTRACT, digits[1], digits[0]), 2 if name == "years" else 1)
