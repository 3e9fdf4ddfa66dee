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


def code_plan(cells, match="exact", fallback=None, **declared):
    """The premium is the place of the row that `x` matches, from 1."""
    key = {"name": "x", "type": "text", "match": match, "cells": cells}
    column = {"name": "v", "numbers": list(range(1, len(cells) + 1)), **({"fallback": fallback} if fallback else {})}
    return {
        "format_version": 2 if "length" in declared else 1,
        "inputs": inputs(x={"type": "text", **declared}),
        "tables": [{"name": "rate", "keys": [key], "columns": [column]}],
        "steps": steps(premium="round(rate, 0)"),
    }


BANDS = {
    "inputs": inputs(ratio="number", amount="number"),
    "tables": [
        {
            "name": "rate",
            "keys": [
                {"name": "ratio", "type": "number", "match": "range", "cells": ["[0,0.1]", "(0.1,0.7)", "[0.7,1]"]}
            ],
            "columns": [{"name": "v", "numbers": [1, 2, 3]}],
        }
    ],
    "steps": steps(premium="round(amount * rate, 2)"),
}

ALARM = {
    "inputs": inputs(sum_insured="number", alarm={"type": "boolean", "default": "false"}),
    "steps": steps(premium="round(sum_insured * (0.8 if alarm else 1), 0)"),
}

POINTS = {
    "inputs": inputs(
        discount={"type": "number", "default": "0"},
        drivers={"type": "list", "id": "id", "fields": inputs(id="text", load={"type": "number", "default": "0"})},
        incidents={"type": "list", "optional": True, "fields": inputs(driver="text", points="integer")},
    ),
    "steps": steps(premium="round(100 + sum(incidents.points) + sum(drivers.load) - discount, 0)"),
}
