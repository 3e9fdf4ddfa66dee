"""Text that is compared with another input's, so that the plan lists none of it."""

from itertools import pairwise
from random import Random

import pytest

from rating_engine import PolicyError
from rating_engine.plan.checks.strict.checks import strict_findings
from tests.scoring.doors import everywhere
from tests.scoring.plans import POINTS, code_plan, inputs, load, steps

PAIR = {
    "inputs": inputs(a="text", b={"type": "text", "optional": True}),
    "steps": steps(premium="round(1 if not missing(b) and a == b else 2, 0)"),
}
JOINED = POINTS | {
    "steps": [
        {"name": "own", "each": "drivers", "formula": "sum(i.points for i in incidents if i.driver == id)"},
        *steps(premium="round(sum(drivers.own), 0)"),
    ]
}


def policy(ids, driver):
    return {"drivers": [{"id": one} for one in ids], "incidents": [{"driver": driver, "points": 3}]}


def test_a_damaged_spelling_is_not_merely_unequal():
    expected = {
        ("01", "1"): "wrong_type b", ("7", "0007"): "wrong_type a", ("42", "042"): "wrong_type a",
        ("1001", "01001"): "wrong_type a", ("00123456789012345", "123456789012345"): "wrong_type b", ("042", "7"): "2",
        ("1.0", "1"): "wrong_type a", ("D1", "D1\u200b"): "wrong_type b", ("D1\0", "D1"): "wrong_type a",
        ("01", " 01"): "1", ("01", "10"): "2", ("01", "0"): "2", ("00", "1"): "2", ("012ABC", "7XYZ"): "2",
        ("1.5", "1"): "2", ("O\u2019Neil", "o\u2019neil"): "1", ("01001", "10012"): "2", ("1", None): "2",
    }  # fmt: skip
    assert everywhere(load(PAIR), [{"a": a, "b": b} for a, b in expected]) == list(expected.values())


def test_verbatim_text_is_compared_as_it_stands():
    engine = load(
        PAIR,
        format_version=2,
        inputs=inputs(a={"type": "text", "verbatim": True}, b={"type": "text", "optional": True}),
    )
    assert everywhere(engine, [{"a": "01", "b": "1"}, {"a": "1.0", "b": "1.0"}]) == ["2", "1"]


def test_an_item_is_not_dropped_for_the_spelling_of_its_id():
    sent = [(["01", "02"], "2"), (["1", "2"], "02"), (["1"], "1.0"), (["01", "10"], "10"), (["1"], "none")]
    refused = ["wrong_type incidents[0].driver", "wrong_type drivers[1].id", "wrong_type incidents[0].driver"]
    assert everywhere(load(JOINED), [policy(*one) for one in sent]) == [*refused, "3", "0"]


def test_every_interface_agrees_on_random_ids():
    chance = Random(0)
    texts = ["".join(chance.choices("000119.a é", k=chance.randint(1, 4))) for _ in range(200)]
    pairs = [chance.sample([one, chance.choice([other, f"0{one}"])], 2) for one, other in pairwise(texts)]
    found = everywhere(load(PAIR), [{"a": a, "b": b} for a, b in pairs])
    assert {"2", "wrong_type a", "wrong_type b"} <= set(found)


@pytest.mark.parametrize(("declared", "codes"), [({}, ["length"]), ({"length": 5}, [])])
def test_text_compared_with_zero_led_codes_needs_its_length(declared, codes):
    document = code_plan(["01001", "*"]) | {"format_version": 2, "steps": steps(premium="rate * (x == mail)")}
    plan = load(document, inputs=inputs(x="text", mail={"type": "text", **declared})).plan
    assert [found.code for found in strict_findings(plan)] == codes


def test_a_list_that_is_too_long_is_the_only_fault():
    drivers = {"type": "list", "id": "id", "max_items": 1, "fields": inputs(id="text")}
    document = {
        "inputs": inputs(drivers=drivers, main={"type": "text", "id_of": "drivers"}),
        "steps": steps(premium="1"),
    }
    with pytest.raises(PolicyError) as caught:
        load(document, format_version=2).quote({"drivers": [{"id": "A"}, {"id": "B"}], "main": "A"})
    assert [one.field for one in caught.value.refusals] == ["drivers"]
