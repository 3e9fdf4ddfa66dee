"""Small plans written in a line, and the two evaluators that should agree on them."""

import rating_engine
from rating_engine.parity import Reference
from rating_engine.plan.plans import parse_plan

EVALUATORS = {"reference": Reference, "engine": lambda plan: rating_engine.load(plan, verify=False)}


def plan_of(inputs, **parts):
    """`inputs` maps each name to its type, or to the rest of its declaration. `steps` maps names to formulas."""
    declared = [{"name": name, **({"type": kind} if isinstance(kind, str) else kind)} for name, kind in inputs.items()]
    if isinstance(parts.get("steps"), dict):
        parts["steps"] = [{"name": name, "formula": formula} for name, formula in parts["steps"].items()]
    return parse_plan({"format_version": 1, "name": "test", "inputs": declared, **parts})


def curve_plan(coefficients, of="x", link="log", **basis):
    """A model `m` with one term, on a number `x`."""
    term = {"name": "x", "axes": [{"of": of, **basis}], "coefficients": coefficients}
    return plan_of({"x": "number"}, models=[{"name": "m", "link": link, "terms": [term]}])
