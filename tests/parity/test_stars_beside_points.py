"""The kernel against the reference evaluator, on tables whose interpolated keys have a `*`."""

from itertools import product
from random import Random

import pytest

import rating_engine
from rating_engine.parity import Reference
from rating_engine.plan.plans import parse_plan
from tests.parity.agreement import disagreements


def line(chance):
    points = [str(point) for point in chance.sample([0, 2, 4], chance.choice([0, 2, 2, 3]))]
    return points + ["*"] * (not points or chance.random() < 0.6)


@pytest.mark.parametrize("seed", range(8))
def test_a_star_takes_what_the_points_do_not(seed):
    chance = Random(seed)
    rows = [
        (zone, x, y) for zone in ["A", "B", "*"][: chance.randint(2, 3)] for x in line(chance) for y in line(chance)
    ]
    chance.shuffle(rows)
    zones, *points = map(list, zip(*rows, strict=True))
    keys = [{"name": "zone", "type": "text", "cells": zones}]
    for name, cells in zip("xy", points, strict=True):
        tail = {chance.choice(["below", "above"]): chance.choice(["error", "constant", "linear"])}
        keys.append({"name": name, "type": "number", "match": "interpolate", "cells": cells, **tail})
    column = {"name": "f", "numbers": [chance.randint(1, 999) / 100 for _ in rows], "blanks": [0]}
    plan = parse_plan(
        {
            "format_version": 2,
            "name": "stars",
            "inputs": [{"name": key["name"], "type": key["type"]} for key in keys],
            "tables": [{"name": "t", "keys": keys, "columns": [column | ({"fallback": "1"} if seed % 2 else {})]}],
            "steps": [{"name": "premium", "formula": "round(t, 2)"}],
        }
    )
    engine, reference = rating_engine.load(plan), Reference(plan)
    for zone, x, y in product("ABC", [-1, 0, 1.5, 4, 5], [-1, 2, 3, 5]):
        assert not disagreements(engine, reference, {"zone": zone, "x": x, "y": y})
