import rating_engine
from rating_engine.plan.files import parse_plan


def load(document, **changes):
    return rating_engine.load(parse_plan({"format_version": 1, "name": "test", **document, **changes}))


def inputs(**types):
    return [{"name": name, **(kind if isinstance(kind, dict) else {"type": kind})} for name, kind in types.items()]


def steps(**formulas):
    return [{"name": name, "formula": formula} for name, formula in formulas.items()]


def level_plan(levels, **declared):
    """Its output is the position of the level that was matched."""
    term = {"name": "x", "axes": [{"of": "x", "levels": {"values": levels}}], "coefficients": list(range(len(levels)))}
    model = {"name": "y", "link": "identity", "terms": [term]}
    return {"inputs": inputs(x={"type": "text", **declared}), "models": [model]}


MOTOR = {
    "inputs": inputs(age={"type": "number", "min": 16, "max": 110}, region="text"),
    "models": [
        {
            "name": "frequency",
            "link": "log",
            "intercept": -2.0,
            "terms": [
                {
                    "name": "age",
                    "axes": [{"of": "age", "bspline": {"degree": 1, "knots": [18, 18, 80, 80]}}],
                    "coefficients": [0.62, 0.0],
                },
                {
                    "name": "region",
                    "axes": [{"of": "region", "levels": {"values": ["North", "South"]}}],
                    "coefficients": [0.0, 0.1],
                },
            ],
        }
    ],
    "steps": steps(premium="round(frequency * 1800 + 25, 2)"),
}

FLEET = {
    "inputs": inputs(vehicles={"type": "list", "id": "id", "fields": inputs(id="text", value="number")}),
    "steps": [
        {"name": "each_premium", "formula": "round(value * 0.015, 2)", "each": "vehicles"},
        {"name": "premium", "formula": "sum(vehicles.each_premium)"},
    ],
}
