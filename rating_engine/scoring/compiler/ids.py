"""Refuses `1` where it is compared with another input's `01`, since the two would quietly differ."""

from rating_engine.plan.expressions.formula import lists_to
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.compiler.inputs import Inputs
from rating_engine.scoring.refusals import Site, Wording


def padding_checks(inputs: Inputs) -> list[Node]:
    """Each is NaN for a number that the other input of a comparison has with zeros in front."""
    graph, analysis = inputs.graph, inputs.context.analysis
    checks = []
    for path, other_path in analysis.open_comparisons:
        at, other = analysis.space.inputs[path], analysis.space.inputs[other_path]
        if at.input.length or at.input.values or (analysis.levels[path] and analysis.levels[other_path]):
            continue  # it is checked against its own declaration or levels
        # No text's identity is negative.
        own = graph.select(inputs.absent[path], graph.constant(-1), inputs.identity(path))
        others = graph.select(inputs.absent[other_path], graph.constant(-2), inputs.unpadded(other_path))
        alike = graph.match(own, others, ())[2] if other.parent else graph.add(op.EQUAL, own, others)
        cause = f" may have lost leading zeros, since {other.label} has them; spell both alike"
        site = Site(at, at.label, (Wording("wrong_type", "", cause, as_sent=True, added=True),), "text", at.path)
        checks.append(graph.check(graph.lift(alike, lists_to(at.holder)), inputs.site(at, site), 0, 0))
    return checks
