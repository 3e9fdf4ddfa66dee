"""A small plan that uses every part of the format, and a way to spoil it."""

import copy
import re

import pytest

from rating_engine.errors import PlanError
from rating_engine.plan.plans import parse_plan

GONE = object()
POLICY = {"age": 30, "Region": "North", "density": 120.5, "start": "2027-03-01", "drivers": [{"id": "a", "points": 3}]}


def term(name, coefficients, *axes, **fields):
    return {"name": name, "axes": list(axes), "coefficients": coefficients, **fields}


def full_document():
    region = {"of": "region", "levels": {"values": ["North", "South"], "unseen": "coefficient"}}
    bins = {"edges": [16, 25, 110], "closed": "left", "exclude_lowest": True, "exclude_highest": True}
    spline = {"degree": 2, "knots": [18, 18, 18, 40, 80, 80, 80], "below": "constant", "above": "polynomial"}
    review = {"standard_errors": [0.1, 0], "covariance": [0.01, 0, 0, 0], "credibility": [1, 0.5]}
    terms = [
        term("band", [0.4, 0], {"of": "age", "bins": bins | {"below": "constant", "above": "zero"}}, **review),
        term("region", [0, 0.1, 0.05], region, direction="increasing"),
        term("density", [0, 0.04, -0.002], {"of": "log(density)", "polynomial": {"degree": 2, "center": 5}}),
        term(
            "mileage", [0.02, 0.03, 0.09, 0.2], {"of": "mileage", "hinges": {"knots": [5, 7]}, "missing": "coefficient"}
        ),
        term("age by region", [0.01 * n for n in range(12)], {"of": "age", "bspline": spline}, copy.deepcopy(region)),
    ]
    source = dict.fromkeys(("library", "version", "formula", "family", "response"), "x") | {"details": {"a": ""}}
    source |= {"variance_power": 0.0, "deviance": 1.5, "aic": 2.5, "intercept_standard_error": 0.0}
    points = {"name": "density", "type": "number", "match": "interpolate", "cells": ["0", "500"]}
    return {
        "format_version": 1,
        "name": "motor",
        "version": "2027.01",
        "description": "Tarif été",
        "effective": {"new_business": "2027-01-01", "renewal": "2027-02-01"},
        "inputs": [
            {"name": "age", "type": "integer", "min": 0, "max": 110, "fitted_min": 18, "fitted_max": 80},
            {"name": "region", "type": "text", "column": "Region", "description": "Of the garage"},
            {"name": "density", "type": "number"},
            {"name": "mileage", "type": "number", "optional": True},
            {"name": "cover", "type": "text", "values": ["basic", "full"], "default": "basic"},
            {"name": "start", "type": "date"},
            {
                "name": "drivers",
                "type": "list",
                "id": "id",
                "fields": [{"name": "id", "type": "text"}, {"name": "points", "type": "integer"}],
            },
        ],
        "tables": [
            {
                "name": "loads",
                "description": "By cover and age",
                "keys": [
                    {"name": "cover", "type": "text", "cells": ["basic", "full", "full"]},
                    {
                        "name": "years",
                        "type": "integer",
                        "match": "range",
                        "of": "age",
                        "cells": ["*", "[0,24]", "[25,inf)"],
                    },
                ],
                "columns": [
                    {"name": "load", "numbers": [1, 0, 1.25], "blanks": [1], "fallback": "2"},
                    {"name": "group", "texts": ["A", "", "B"]},
                ],
                "file": "loads.csv",
                "file_rows": [2, 3, 5],
            },
            {
                "name": "urban",
                "keys": [points | {"below": "constant", "above": "linear"}],
                "columns": [{"name": "load", "numbers": [1, 1.1]}],
            },
        ],
        "models": [
            {
                "name": "frequency",
                "link": "log",
                "intercept": -2.1,
                "offset": "log(urban)",
                "terms": terms,
                "source": source,
            },
            {"name": "risk", "link": "power", "power": 0.5, "intercept": 1, "offset": "points / 10", "each": "drivers"},
        ],
        "steps": [
            {"name": "share", "formula": "round(points * 2.5, 2)", "each": "drivers", "description": "A surcharge"},
            {"name": "premium", "formula": "round(frequency * 1800 * loads.load * max(drivers.risk), 2)"},
        ],
        "rules": [
            {"name": "record", "when": "points > 9", "action": "decline", "message": "Too many", "each": "drivers"}
        ],
        "outputs": ["frequency", "share", "premium"],
        "cases": [
            {
                "name": "share",
                "policy": copy.deepcopy(POLICY),
                "expected": {"share": {"a": "7.50"}},
                "tolerances": {"frequency": 0.0},
            },
            {"policy": {"age": None, "extra": [True, {}]}, "status": "invalid", "origin": "reference"},
        ],
        "history": [{"operation": "smooth", "description": "age", "parent_hash": "0" * 64}],
    }


def newest_document():
    """The full document, with every field of format version 2 as well."""
    return changed(
        {
            "format_version": 2,
            "inputs[1].length": 5,
            "inputs[4]": {"name": "cover", "type": "text", "optional": True, "id_of": "drivers"},
            "inputs[6].min_items": 1,
            "inputs[6].max_items": 9,
            "inputs[6].reference": "none",
            "tables[0].columns[0].shares": [2],
            "tables[0].columns[0].share_of": "density",
            "tables[0].keys[1].fitted_min": 0,
            "tables[0].keys[1].fitted_max": 90,
            "tables[0].notes": [{"kind": "fallback", "message": "Too little data", "rows": [2]}],
            "tables[1].keys[0]": {
                "name": "density",
                "type": "number",
                "match": "range",
                "layered": True,
                "cells": ["[0,500]", "(500,inf)"],
            },
            "rules[0].message": "{points} is too many",
            "rules[0].values": ["points"],
            "inputs[1].verbatim": True,
            "inputs[6].ignores": ["colour"],
            "ignores": ["quote_id"],
            "term_start": "none",
            "models[0].terms[4].blanks": [1],
            "models[0].checks": [
                {"name": "mileage", "of": "mileage", "min": 0, "max": 500, "optional": True},
                {"name": "region", "of": "region", "values": ["North", "South"]},
            ],
            "models[0].forests": [
                {
                    "name": "trees",
                    "features": [{"of": "mileage", "optional": True}, {"of": "region", "levels": ["North", "South"]}],
                    "trees": [
                        {
                            "features": [0, 1],
                            "thresholds": [10.5, 0],
                            "left": [1, 2],
                            "right": [4, 3],
                            "missing_left": [0],
                            "level_counts": [0, 1],
                            "levels": [1],
                            "leaves": [0.1, -0.2, 0.3],
                        }
                    ],
                    "tolerance": 3e-7,
                }
            ],
            "models[0].networks": [
                {
                    "name": "network",
                    "features": [{"of": "region", "levels": ["North", "South"]}],
                    "layers": [
                        {"weights": [1, -1, 0.5, 2], "biases": [0, 0.1], "activation": "relu"},
                        {"weights": [0.2, -0.1], "biases": [0]},
                    ],
                }
            ],
            "models[0].terms[1].without_data": [1],
            "models[0].terms[0].without_claims": [0],
        }
    )


def changed(changes):
    """The full document with a new value, or GONE, at each path."""
    document = full_document()
    for path, value in changes.items():
        *steps, last = (int(step) if step.isdigit() else step for step in re.findall(r"\w+", path))
        node = document
        for step in steps:
            node = node[step]
        if value is GONE:
            del node[last]
        else:
            node[last] = value
    return document


def faults_of(document):
    with pytest.raises(PlanError) as caught:
        parse_plan(document)
    return list(caught.value.faults)
