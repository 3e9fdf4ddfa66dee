"""Seeded nonsense, as expressions and as policy values. RATING_FUZZ_ROUNDS multiplies the length of the run."""

import math
import os
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from random import Random

import numpy as np
import pytest

import rating_engine
from rating_engine.errors import PlanError
from rating_engine.parity import Reference
from rating_engine.plan.expressions.functions import FUNCTIONS
from rating_engine.plan.expressions.syntax import ExpressionError, names, parse, rename
from rating_engine.plan.plans import parse_plan
from tests.parity.agreement import disagreements
from tests.parity.random_plans import Draft, random_plan, random_policy, random_table

ROUNDS = range(int(os.environ.get("RATING_FUZZ_ROUNDS", "1")))
WORDS = r"""
    + - * / // % ** < <= == != ( ) ( ) [ ] { } , . : = ; @ ~ ^ & | << := ... \ # ' " if else and or not in is for it
    lambda await yield async None True __import__ __class__ f'{x}' b'x' 1j 0x1f 1_000 1e999 1e308 5e-324 0 1 -1 1000
    x n flag region start drivers vehicles age rates rates.factor 9007199254740991 'North' '' '*'
"""
TOKENS = [*sorted(FUNCTIONS), *WORDS.split(), "\n", "\0", "\t", "\ud800", "\uff58", "é"]
TOKENS += ["9" * 5000, "(" * 300, "-" * 300, " if True else 1" * 200]
ODD_VALUES = [None, "", " ", "\u00a0", "\0", "\ud800", "*", "nan", "-inf", "1e999", "1_0", "0x10", "\u0663", "1,5"]
ODD_VALUES += [" 2 ", "+.5", "2.0", "007", "TRUE", "n", "x" * 99_999]
ODD_VALUES += ["2027-02-30", "20270101", "2027-01-01T00:00", "0001-01-01", "9999-12-31"]
ODD_VALUES += [
    math.nan,
    math.inf,
    -math.inf,
    -0.0,
    5e-324,
    1e-300,
    1e15,
    1e150,
    1.7976931348623157e308,
    -1e308,
    2.5,
    1001,
]
ODD_VALUES += [True, False, 0, 1, 2**53 - 1, 2**53, -(2**63), 10**400, 10**5000, 1j, b"North", Fraction(1, 3), object()]
ODD_VALUES += [Decimal("2.50"), Decimal("NaN"), Decimal("sNaN"), Decimal("1e400"), date(2027, 1, 1), date.max, date.min]
ODD_VALUES += [datetime(2027, 1, 1), datetime(2027, 1, 1, 12), datetime(2027, 1, 1, tzinfo=UTC)]
ODD_VALUES += [np.float32(0.1), np.float64(2), np.int8(3), np.uint64(2**64 - 1), np.bool_(True), np.str_("North")]
ODD_VALUES += [np.datetime64("2027-01-01"), np.datetime64("NaT", "s"), np.array([1.0]), np.array([1, 2])]
ODD_VALUES += [[], [1], [None], [{}], [[]], {}, {"id": 1}, ("a",), {1}]


def mutated(chance, text):
    tokens = re.findall(r"\"[^\"]*\"|[\w.]+|\*\*|//|[<>=!]=|\S", text)
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        at = chance.randrange(len(tokens) + 1)
        new = chance.choice([[], [chance.choice(TOKENS)], [chance.choice(TOKENS)], chance.choices(tokens or TOKENS)])
        tokens[at : at + chance.choice([0, 1, 1, 1])] = new
    return " ".join(tokens)


@pytest.mark.parametrize("seed", ROUNDS)
def test_any_text_is_parsed_or_refused(seed):
    chance, parsed = Random(seed), 0
    for _ in range(4_000):
        text = chance.choice(["", " "]).join(chance.choices(TOKENS, k=chance.randint(0, 6)))
        try:
            parse(text)
        except ExpressionError:
            continue
        parsed += 1
        assert "x" not in names(rename(text, {"x": "y + 1"})), text
    assert parsed > 100


@pytest.mark.parametrize("seed", ROUNDS)
def test_a_mangled_formula_is_a_fault_or_means_the_same_to_both_evaluators(seed):
    chance, accepted = Random(seed), 0
    draft = Draft(chance, lists=True)
    draft.add("tables", random_table(chance, "rates", draft.formulas()))
    for _ in range(700):
        each = chance.choice(["", "", "vehicles"])
        text = mutated(chance, draft.formulas(each).of(chance.choice(["number", "integer", "boolean", "date"]), 2))
        try:
            plan = parse_plan(draft.document | {"steps": [{"name": "one", "formula": text, "each": each}]})
            engine = rating_engine.load(plan)
        except PlanError:
            continue
        accepted += 1
        reference = Reference(plan)
        for policy in (random_policy(chance, plan.inputs) for _ in range(4)):
            assert not disagreements(engine, reference, policy), f"{text}, {policy}"
    assert accepted > 30


@pytest.mark.parametrize("seed", ROUNDS)
def test_an_odd_value_is_priced_or_refused_as_the_reference_would(seed):
    chance = Random(seed)
    for plan in map(random_plan, range(seed * 6, seed * 6 + 6)):
        engine, reference = rating_engine.load(plan), Reference(plan)
        for _ in range(200):
            policy = random_policy(chance, plan.inputs)
            record = chance.choice([policy, policy, *(policy.get("drivers") or ()), *(policy.get("Cars") or ())])
            name, index = chance.choice([*record, "stranger"]), chance.randrange(len(ODD_VALUES))
            record[name] = ODD_VALUES[index]
            if chance.random() < 0.2:
                del record[chance.choice(list(record))]
            assert not disagreements(engine, reference, policy), f"{name} = ODD_VALUES[{index}]"
