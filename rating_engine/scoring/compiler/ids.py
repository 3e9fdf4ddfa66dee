"""Refuses `1` where it is compared with another input's `01`, since the two would quietly differ."""

from functools import cache

import numpy as np

from rating_engine.plan.expressions.formula import lists_to
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.graph import LARGEST, Node
from rating_engine.scoring.compiler.inputs import Inputs
from rating_engine.scoring.numbers import Reals
from rating_engine.scoring.refusals import Site, Wording

_LONG = 3  # digits; the table of prefixes grows tenfold with each


@cache
def _starts() -> tuple[tuple[str, ...], Reals, Reals]:
    """The prefixes by which an id is measured, and two widths for each and then for any other text.

    The first is that to which zeros pad it, or else 0. The second is its own, if it is a short number and nothing more.
    """
    widths = {f"{number:03}": (_LONG, _LONG) for number in range(100)}
    widths |= {f"{number:02}": (2, _LONG) for number in range(1, 10)}
    endings = sorted({chr(code).lower() for code in range(ord(" "), ord("~") + 1)})
    for number in map(str, range(1, 100)):
        widths |= {number + ending: (0, _LONG) for ending in endings} | {number: (0, len(number))}
    padded, bare = np.array([*widths.values(), (0, _LONG)], np.float64).T
    return tuple(widths), padded, bare


def padding_checks(inputs: Inputs) -> list[Node]:
    """Each is NaN for a number below 100 that is shorter than a zero-padded id which the policy compares it with."""
    graph, analysis = inputs.graph, inputs.context.analysis
    checks = []

    def width(path: str, widths: Reals) -> Node:
        found = graph.pick(inputs.prefix(path, _starts()[0]), widths)
        return graph.select(inputs.absent[path], graph.constant(widths[-1]), found)

    for path, other_path in analysis.open_comparisons:
        at, other = analysis.space.inputs[path], analysis.space.inputs[other_path]
        if at.input.length or at.input.values or (analysis.levels[path] and analysis.levels[other_path]):
            continue  # it is checked against its own declaration or levels
        _, padded, bare = _starts()
        widest = width(other_path, padded)
        if other.parent:
            widest = graph.gather(op.Gather("max"), widest, graph.constant(1), lists_to(other.holder), ())
        spare = graph.add(op.SUBTRACT, width(path, bare), graph.add(op.MAXIMUM, widest, graph.constant(0)))
        cause = f" may have lost leading zeros, since {other.label} has them; spell both alike"
        site = Site(at, at.label, (Wording("wrong_type", "", cause, as_sent=True, added=True),), "text", at.path)
        checks.append(graph.check(graph.lift(spare, lists_to(at.holder)), inputs.site(at, site), 0, LARGEST))
    return checks
