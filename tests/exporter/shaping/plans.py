"""Small plans written by hand, and a book for them."""

import math
from functools import cache

import numpy as np
import pandas as pd

import rating_engine
from examples.synthetic import motor_book
from rating_engine.plan.plans import parse_plan

AGE_EDGES = [18, 21, 25, 30, 40, 50, 60, 70, 86]
AGE_EFFECTS = [0.9, 0.55, 0.2, 0.05, 0.0, -0.05, 0.0, 0.15]
REGIONS = ["Central", "East", "North", "South", "West"]
REGION_EFFECTS = [0.0, -0.08, -0.15, 0.12, 0.05]
MILEAGE_KNOTS = [0.5, 0.5, 0.5, 8, 15, 40, 40, 40]
MILEAGE_EFFECTS = [-0.8, -0.2, 0.05, 0.35, 0.4]


def term(name, coefficients, of=None, missing="error", extra=None, **basis):
    axis = {"of": of or name, "missing": missing, **basis}
    return {"name": name, "axes": [axis], "coefficients": list(map(float, coefficients)), **(extra or {})}


def plan_of(inputs, *terms, link="log", intercept=0.0, offset="", **parts):
    """One model, `m`. An input is its type, or a mapping of its fields."""
    declared = [{"name": name, **({"type": x} if isinstance(x, str) else x)} for name, x in inputs.items()]
    model = {"name": "m", "link": link, "intercept": intercept, "offset": offset, "terms": list(terms)}
    return parse_plan({"format_version": 1, "name": "test", "inputs": declared, "models": [model], **parts})


def motor_plan(**parts):
    return plan_of(
        {
            "age": {"type": "integer", "fitted_min": 18, "fitted_max": 85},
            "region": "text",
            "mileage": {"type": "number", "fitted_min": 0.5, "fitted_max": 40},
            "exposure": "number",
        },
        term("age", AGE_EFFECTS, bins={"edges": AGE_EDGES, "closed": "left"}),
        term(
            "region", REGION_EFFECTS, levels={"values": REGIONS}, extra={"standard_errors": [0, 0.04, 0.05, 0.04, 0.04]}
        ),
        term("mileage", MILEAGE_EFFECTS, bspline={"degree": 2, "knots": MILEAGE_KNOTS}),
        intercept=-2.2,
        offset="log(exposure)",
        **parts,
    )


def priced_plan(formula="round(max(m * 2500, 120) + 25, 2)", **parts):
    return motor_plan(steps=[{"name": "premium", "formula": formula}], **parts)


def fleet_plan():
    """A model per vehicle, a table, a fee and a rule."""
    fields = [{"name": "id", "type": "text"}, {"name": "years", "type": "integer", "fitted_min": 0, "fitted_max": 5}]
    by_years = term("years", [0, -0.1, -0.15, -0.3, -0.32, -0.4], levels={"values": list("012345")})
    return parse_plan(
        {
            "format_version": 1,
            "name": "fleet",
            "inputs": [
                {"name": "zone", "type": "text"},
                {"name": "cars", "type": "list", "id": "id", "fields": fields},
            ],
            "tables": [
                {
                    "name": "rate",
                    "keys": [{"name": "zone", "type": "text", "cells": ["A", "B"]}],
                    "columns": [{"name": "rate", "numbers": [400, 500]}],
                }
            ],
            "models": [{"name": "wear", "link": "log", "each": "cars", "terms": [by_years]}],
            "steps": [
                {"name": "car_premium", "each": "cars", "formula": "round(rate * wear, 2)"},
                {"name": "premium", "formula": "sum(cars.car_premium) + 30"},
            ],
            "rules": [{"name": "large", "when": "count(cars) > 2", "action": "decline", "message": "Too many cars."}],
            "outputs": ["car_premium", "premium"],
        }
    )


def fleet_book():
    import polars as pl

    fleets = [[0], [1, 2], [3, 4], [5], [0, 1, 2], [2, 2]]
    cars = [[{"id": f"V{index}", "years": years} for index, years in enumerate(fleet)] for fleet in fleets]
    return pl.DataFrame({"zone": list("ABABAB"), "cars": cars})


@cache
def book():
    return motor_book(6000, seed=1)


def predict(plan, frame, output="m"):
    return np.array(rating_engine.load(plan).score(frame)[output], dtype=float)


def term_of(plan, name):
    return next(each for model in plan.models for each in model.terms if each.name == name)


def flat_plan(rate=0.1):
    return plan_of({"exposure": "number"}, intercept=math.log(rate), offset="log(exposure)")


def relativities(plan, name):
    found = term_of(plan, name)
    return dict(zip([*found.axes[0].levels.values, "unseen"], np.exp(found.coefficients), strict=True))


def grid_areas(side):
    """Areas on a square grid in Massachusetts, whose true relativity is a smooth hill in the north-east."""
    east, north = (each.ravel() for each in np.meshgrid(np.arange(side), np.arange(side)))
    hill = np.exp(-((east / side - 0.7) ** 2 + (north / side - 0.7) ** 2) / 0.1)
    return pd.DataFrame(
        {
            "zip": [f"{1001 + index:05d}" for index in range(side * side)],
            "lat": (42 + north / side).round(5),
            "lon": (-73 + 1.35 * east / side).round(5),
            "truth": 0.6 + 1.4 * hill,
        }
    )


def grid_neighbours(areas):
    """The pairs that share a side, from one side each."""
    side, codes = math.isqrt(len(areas)), areas["zip"].tolist()
    pairs = [(at, at + 1) for at in range(len(codes)) if (at + 1) % side]
    pairs += [(at, at + side) for at in range(len(codes) - side)]
    return pd.DataFrame([(codes[one], codes[other]) for one, other in pairs], columns=["zip", "neighbour"])


def area_book(areas, rows, seed=0, rate=0.2):
    random = np.random.default_rng(seed)
    data = areas.iloc[random.integers(len(areas), size=rows)].reset_index(drop=True)
    data["exposure"] = random.uniform(0.5, 1, rows)
    return data.assign(n=random.poisson(rate * data["exposure"] * data["truth"]))
