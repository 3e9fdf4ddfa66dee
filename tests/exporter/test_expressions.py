"""The formulas that sources build mean what was asked, whatever the operands look like."""

import math
import operator
import random

import pytest

from exporter.expressions import among, build, choose, clip, free_name, literal, standardized, tidy, total, within
from rating_engine.plan.values import Interval

MEANINGS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "<": operator.lt, "min": min}


def draw(chance, depth):
    """A formula or number, and its value where x is 3."""
    if not depth:
        return chance.choice([("x", 3), (-2, -2), (0.5, 0.5), ("x - 1", 2), ("-x", -3), ("1 if x > 5 else 4", 4)])
    (left, a), (right, b) = draw(chance, depth - 1), draw(chance, chance.randrange(depth))
    name = chance.choice([*MEANINGS, "square", "negative", "choose"])
    if name in MEANINGS:
        return build(name, left, right), MEANINGS[name](a, b)
    if name == "choose":
        return choose(build(">", left, 0), right, left), b if a > 0 else a
    return build(name, left), a**2 if name == "square" else -a


def test_precedence_never_changes_a_formulas_meaning():
    chance = random.Random(1)
    for _ in range(300):
        formula, expected = draw(chance, 4)
        assert eval(tidy(formula), {"x": 3}) == expected, formula


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        (build("or"), "False"),
        (build("and", "a"), "a"),
        (clip("x", -math.inf, 60), "min(x, 60)"),
        (standardized("x", 0.0, 2.5), "x / 2.5"),
        (within("x", Interval(-1.0, math.inf, False, False)), "-1 < x"),
        (among("region", map(literal, ["N", "it's"])), """region in ['N', "it's"]"""),
        (total("log(exposure)", "", "age > 30"), "log(exposure) + (age > 30)"),
    ],
)
def test_a_formula_is_written_as_a_person_would(formula, text):
    assert tidy(formula) == text


def test_a_name_is_legal_and_not_taken():
    assert free_name("Veh.Age", {"Veh_Age"}, ["Veh_Age_"]) == "Veh_Age__"
