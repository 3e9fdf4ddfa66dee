"""Small plans whose prices can be worked out by hand."""

import json
import math
from decimal import Decimal

from rating_engine.plan.plans import parse_plan

POLICY = {"age": 40, "region": "South"}
HOUSEHOLD = {
    "start": "2027-03-01",
    "class": "A",
    "vehicles": [{"vin": "V2", "value": 20_000, "garaged": True}, {"vin": "V1", "value": 5_000, "garaged": False}],
}


def premium(base):
    """Of POLICY under `motor(base=base)`."""
    return Decimal(base) * 2 + Decimal("25.00")


def motor(version="1", base=100, dates=(), **more):
    """The premium is base x 1.5 if under 25, x 2 in the South, plus a fee. Over 90 is referred, over 100 declined."""
    terms = [
        {
            "name": "age",
            "axes": [{"of": "age", "bins": {"edges": [16, 25, 80], "closed": "left", "above": "constant"}}],
            "coefficients": [math.log(1.5), 0],
        },
        {
            "name": "region",
            "axes": [{"of": "region", "levels": {"values": ["North", "South", "9007199254740992"]}}],
            "coefficients": [0, math.log(2), math.log(3)],
        },
    ]
    document = {
        "format_version": 1,
        "name": "motor",
        "version": version,
        "inputs": [
            {"name": "age", "type": "number", "min": 16},
            {"name": "region", "type": "text"},
            {"name": "fee", "type": "integer", "default": "25"},
        ],
        "models": [{"name": "risk", "link": "log", "intercept": math.log(base), "terms": terms}],
        "steps": [{"name": "premium", "formula": "round(risk + fee, 2)"}],
        "rules": [
            {"name": "old", "when": "age > 90", "action": "refer", "message": "Ask for a medical"},
            {"name": "too_old", "when": "age > 100", "action": "decline", "message": "No cover over 100"},
        ],
        "cases": [{"policy": POLICY, "expected": {"premium": str(premium(base))}}],
    }
    if dates:
        document["effective"] = dict(zip(("new_business", "renewal"), dates, strict=False))
    return document | more


def household():
    """An output of every type, and one for each item of a list."""
    fields = [
        {"name": "vin", "type": "text"},
        {"name": "value", "type": "number", "min": 0},
        {"name": "garaged", "type": "boolean"},
    ]
    return {
        "format_version": 1,
        "name": "household",
        "version": "7",
        "inputs": [
            {"name": "start", "type": "date"},
            {"name": "tier", "column": "class", "type": "text", "values": ["A", "B"]},
            {"name": "vehicles", "type": "list", "id": "vin", "fields": fields},
        ],
        "steps": [
            {"name": "cover", "each": "vehicles", "formula": "round(value * (0.02 if garaged else 0.03), 2)"},
            {"name": "premium", "formula": "sum(vehicles.cover)"},
            {"name": "share", "formula": "premium / 1100"},
            {"name": "cars", "formula": "count(vehicles)"},
            {"name": "expiry", "formula": "start + 365"},
            {"name": "preferred", "formula": "tier == 'B'"},
            {"name": "desk", "formula": "'retail' if tier == 'A' else 'broker'"},
        ],
    }


def postcodes(rows):
    """One table, whose keys run from P0000000."""
    key = {"name": "postcode", "type": "text", "cells": [f"P{row:07}" for row in range(rows)]}
    return {
        "format_version": 1,
        "name": "postcodes",
        "version": "1",
        "inputs": [{"name": "postcode", "type": "text"}],
        "tables": [{"name": "area", "keys": [key], "columns": [{"name": "factor", "numbers": [1.5] * rows}]}],
        "steps": [{"name": "premium", "formula": "round(100 * area(postcode), 2)"}],
    }


def wide(outputs):
    """A short request has a long reply: output n is n times `x`, which is 1 unless it is given."""
    return {
        "format_version": 1,
        "name": "wide",
        "version": "1",
        "inputs": [{"name": "x", "type": "number", "default": "1"}],
        "steps": [{"name": f"times_{n}", "formula": f"x * {n}"} for n in range(outputs)],
    }


def write(path, document):
    """Writes a sound plan atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    parse_plan(document).save(path)
    return path


def failing_its_case(version):
    return json.dumps(motor(version, 100) | {"cases": motor(version, 101)["cases"]})
