import decimal
import math
import pickle
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest

from rating_engine import DeclinedError, PlanError, PolicyError
from tests.scoring.plans import FLEET, MOTOR, inputs, level_plan, load, steps


def refusal(engine, policy):
    with pytest.raises(PolicyError) as caught:
        engine.quote(policy)
    return caught.value


@pytest.mark.parametrize("age", [49, 49.0, "49", " 49 ", "4.9e1", Decimal(49), np.int16(49), np.float32(49)])
def test_a_number_is_read_however_it_is_sent(age):
    quote = load(MOTOR).quote({"age": age, "region": "South"})
    assert quote["frequency"] == pytest.approx(math.exp(-2 + 0.31 + 0.1), rel=1e-14)
    assert str(quote["premium"]) == "392.07"


@pytest.mark.parametrize(
    ("age", "code"),
    [
        *((value, "wrong_type") for value in (True, np.True_, "4 9", "1_0", "٤٩", [49], {}, b"49", 1j)),
        *((value, "not_finite") for value in (math.nan, math.inf, "nan", 10**400)),
        *((value, "missing") for value in (None, "", "  ")),
        *((value, "out_of_range") for value in (15.99, 111)),
    ],
)
def test_a_bad_number_is_refused_with_its_cause(age, code):
    engine = load(MOTOR)
    engine.quote({"age": 40, "region": "South"})
    error = refusal(engine, {"age": age, "region": "South"})
    assert (error.code, error.field) == (code, "age")


def test_every_fault_is_named_with_the_nearest_level():
    assert str(refusal(load(MOTOR), {"age": 130, "region": "Nrth"})) == (
        "age: 130 is above the maximum, 110; region: 'Nrth' is not a level of term region; the nearest is 'North'"
    )


def test_a_defaultdict_does_not_invent_a_value():
    engine = load({"inputs": inputs(x="number"), "steps": steps(y="x + 1")})
    engine.quote({"x": 1})
    assert refusal(engine, defaultdict(float)).code == "missing"


def test_a_number_stands_for_text_unless_zeros_could_be_lost():
    assert load(level_plan(["1001", "2"])).quote({"x": 2.0})["y"] == 1
    assert refusal(load(level_plan(["01001", "1001"])), {"x": 1001}).code == "wrong_type"


def test_folding_must_leave_exactly_one_level():
    engine = load(level_plan(["ab", "AB", "Straße", "Île de Ré"]))
    assert [engine.quote({"x": text})["y"] for text in ("ab", "AB", " STRASSE ", "I\u0302le\u00a0de Re\u0301")] == [
        0,
        1,
        2,
        3,
    ]
    assert refusal(engine, {"x": "Ab"}).code == "unseen_level"


def test_a_stray_field_beside_a_default_is_taken_for_a_misspelling():
    engine = load(
        {"inputs": inputs(x="number", claims={"type": "integer", "default": "0"}), "steps": steps(y="x + claims")}
    )
    error = refusal(engine, {"x": 1, "id": 7, "clams": 3})
    assert (error.code, error.field) == ("unknown_field", "clams")
    assert engine.quote({"x": 1, "id": 7, "claims": 2})["y"] == 3
    for policy in ({"x": 1}, {"x": 1, "id": 7, "claims": None}):
        assert [(note.kind, note.field) for note in engine.quote(policy).notes] == [("default", "claims")]


def test_an_overflow_cannot_hide_behind_a_cap():
    engine = load({"inputs": inputs(x="number"), "steps": steps(y="min(x * x, 5)")})
    assert refusal(engine, {"x": 1e200}).code == "undefined"


def test_a_declined_quote_has_reasons_and_no_amounts():
    rule = {"name": "old", "when": "age > 90", "action": "decline", "message": "Too old"}
    quote = load(MOTOR, rules=[rule]).quote({"age": 95, "region": "Atlantis"})
    assert (quote.status, [reason.message for reason in quote.reasons]) == ("declined", ["Too old"])
    for read in (quote.__getitem__, quote.get):
        with pytest.raises(DeclinedError, match="Too old"):
            read("premium")


def test_the_callers_decimal_context_does_not_round_an_amount():
    with decimal.localcontext(prec=2):
        assert str(load(MOTOR).quote({"age": 49, "region": "South"})["premium"]) == "392.07"


def test_items_are_keyed_by_id_and_refused_by_position():
    engine, vehicles = load(FLEET), [{"id": "V9", "value": 10_001}, {"id": 7, "value": 333}]
    each = {"V9": Decimal("150.02"), "7": Decimal("5.00")}
    assert engine.quote({"vehicles": vehicles}) == {"each_premium": each, "premium": Decimal("155.02")}
    assert refusal(engine, {"vehicles": [*vehicles, {"id": "x"}]}).field == "vehicles[2].value"
    assert refusal(engine, {"vehicles": [*vehicles, {"id": "v9", "value": 1}]}).field == "vehicles[2].id"
    assert refusal(engine, {"vehicles": vehicles * 5001}).code == "out_of_range"


def test_a_plan_that_fails_its_cases_does_not_load():
    case = {"name": "mid", "policy": {"age": 49, "region": "South"}, "expected": {"premium": "392.08"}}
    with pytest.raises(PlanError, match=r"cases\[0\]: mid: premium should be 392.08, but is 392.07"):
        load(MOTOR, cases=[case])


def test_threads_sharing_an_engine_get_their_own_answers():
    engine, interval = pickle.loads(pickle.dumps(load(MOTOR))), sys.getswitchinterval()

    def worst(age):
        expected = math.exp(-2 + (80 - age) / 100)
        return max(abs(engine.quote({"age": age, "region": "North"})["frequency"] - expected) for _ in range(10_000))

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert max(pool.map(worst, (20, 40, 60, 90))) < 1e-15
    finally:
        sys.setswitchinterval(interval)


def test_python_reads_the_policy_where_objects_are_not_laid_out_as_assumed():
    script = """
import sys
sys._is_gil_enabled = lambda: False
import pandas as pd
from rating_engine.scoring.kernel.cpython import READS_OBJECTS
from tests.scoring.plans import inputs, load, steps
engine = load({"inputs": inputs(x="number", zone="text"), "steps": steps(y="x * (2 if zone == 'A' else 3)")})
book = pd.DataFrame({"x": [1.5, 1.5], "zone": pd.Series(["A", "B"], dtype=object)})
print(READS_OBJECTS, engine.quote({"x": 1.5, "zone": "A"})["y"], engine.score(book)["y"].tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False 3.0 [3.0, 4.5]\n"
