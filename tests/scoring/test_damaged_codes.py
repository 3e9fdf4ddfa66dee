from datetime import date, datetime
from random import Random

import pyarrow as pa
import pytest

from rating_engine import PlanError, PolicyError
from rating_engine.parity.boundary import boundary_policies
from rating_engine.plan.summary import summary_text
from rating_engine.scoring.books import columns
from tests.scoring.doors import everywhere, premiums
from tests.scoring.plans import code_plan, inputs, load, steps

REFUSED = "wrong_type x"


def prices(engine, values):
    return everywhere(engine, [{"x": value} for value in values])


def test_a_zip_code_without_its_zero_or_with_a_point_takes_no_star_or_fallback():
    for plan in (code_plan(["01001", "75001", "*"]), code_plan(["01001", "75001"], fallback="3")):
        engine = load(plan)
        assert prices(engine, ["01001", "1001", "75001.0", "75002", "1002"]) == ["1", REFUSED, REFUSED, "3", "3"]
    with pytest.raises(PolicyError, match=r"'1001' looks like a listed code that was changed .* lists '01001'"):
        engine.quote({"x": "1001"})


@pytest.mark.parametrize(
    ("level", "damaged", "other"),
    [
        ("00501", ["501", "0501", " 501 ", "501.0", "501,00", "000501", "5.01E+02", "'00501", '="00501"'], ["5010"]),
        (
            "1001",
            ["01001", "1,001", "1 001", "1\u00a0001", "+1001", "1001.", "$1,001.00"],
            ["1001-1", "1001A", "-1001"],
        ),
        ("000", ["0", "0.0", "00"], ["1", "0.1"]),
        ("1.10", ["1.1", "1,1", "1.100", "01. Okt"], ["1.11", "11"]),
        ("12E3", ["12000", "1.20E+04", "12000.0"], ["12E4", "123"]),
        ("5%", ["0.05", "5.00%"], ["0.5", "50%"]),
        ("123456789012", ["1.23457E+11", "1,23457E+11", "1.23456789012e11"], ["1.23458E+11", "1E11"]),
        ("12345678901234567", ["12345678901234500", "1.2345678901234568e+16"], ["12345678901234568"]),
        ("1-2", ["2-Jan", "01-Feb", "2027-01-02", "2027-02-01 00:00:00", "1/2/2027", "02.01.27", "46389"], ["2-1"]),
        ("1-2", ["2027-01-02T00:00:00", "1/2/27 0:00", "Jan 2, 2027"], ["1-3", "1-2-3", "3-Jan", "2027-01-03", "12"]),
        ("10-14", ["Oct-14", "14-Oct", "2014-10-01", "10/14/2026"], ["15-19", "2014-10-02"]),
        ("25/50", [], ["25/51", "2050-01-25"]),
        ("MARCH1", ["1-Mar", "2027-03-01"], ["MARCH2", "MARKET1"]),
        ("2027-01-31", ["31/01/2027", "1/31/27", "2027-01-31 00:00:00"], ["2028-01-31"]),
        ("North", ["#N/A", " #n/a", "#REF!", "#DIV/0!", "#NAME?", "#NV", "#¡VALOR!", "#####"], ["#1", "#", "N/A"]),
    ],
)
def test_damaged_spellings_are_refused_and_other_text_takes_the_star(level, damaged, other):
    found = prices(load(code_plan([level, "*"])), [level, *damaged, *other])
    assert dict(zip([level, *damaged, *other], found, strict=True)) == (
        {level: "1"} | dict.fromkeys(damaged, REFUSED) | dict.fromkeys(other, "2")
    )


def test_a_spelling_that_the_plan_lists_is_a_level_of_its_own():
    assert prices(load(code_plan(["01", "1", "1.0", "#N/A", "*"])), ["01", "1", "1.0", "#n/a"]) == ["1", "2", "3", "4"]


def test_a_date_is_not_the_level_that_it_was_made_from():
    engine = load(code_plan(["1-2", "true", "*"]))
    for value in (date(2027, 1, 2), datetime(2027, 2, 1), 46389):
        assert prices(engine, [value]) == [REFUSED]


def test_damage_takes_no_unseen_coefficient_and_no_side_of_a_comparison():
    axis = {"of": "x", "levels": {"values": ["007"], "unseen": "coefficient"}}
    model = {"name": "m", "link": "identity", "terms": [{"name": "x", "axes": [axis], "coefficients": [1, 2]}]}
    for formula, models in (("m", [model]), ("1 if x == '007' else 2", []), ("2 if x not in ['007'] else 1", [])):
        engine = load({"inputs": inputs(x="text"), "models": models, "steps": steps(premium=f"round({formula}, 0)")})
        assert prices(engine, ["007", "7", "7.0", "8", "#N/A"]) == ["1", REFUSED, REFUSED, "2", REFUSED]


def test_damage_takes_no_prefix():
    engine = load(code_plan(["010", "100", "750", "02134", "*"], "prefix"))
    damaged = ["2134", "1001.0", "7.5001E+04", "75,001", "#N/A"]
    assert prices(engine, ["01001", "75001-1234", "750E1", *damaged]) == ["1", "3", "3", *[REFUSED] * 5]
    assert prices(load(code_plan(["250", "250.1", "*"], "prefix")), ["250.0", "250.10", "251.0"]) == ["1", "2", "3"]


def test_text_of_another_length_is_refused():
    engine = load(code_plan(["010", "100", "750", "é"], "prefix", length=5))
    values = ["01001", " 10001 ", "e\u0301abcd", "1001", "750011", "100.0", "010"]
    assert prices(engine, values) == ["1", "2", "4", *[REFUSED] * 4]
    assert premiums(engine, pa.table({"x": ["1001"]})) == ["x: '1001' does not have the length 5"]
    assert "5 characters" in summary_text(engine.plan)
    assert engine.quote(boundary_policies(engine.plan)[0]).status == "priced"
    assert prices(load(code_plan(["AB", "ABC", "*"], length=2)), ["ab", "ABC", "abc", "ZZ"]) == [
        "1",
        *[REFUSED] * 2,
        "3",
    ]


def test_a_row_that_no_code_of_the_declared_length_can_match_does_not_shift_the_rows_after_it():
    engine = load(code_plan(["A", "BBB", "CCCC", "DDD", "*"], length=3))
    assert prices(engine, ["BBB", "DDD", "ddd", "EEE", "A"]) == ["2", "4", "4", "5", REFUSED]


@pytest.mark.parametrize(
    ("declared", "fault"),
    [
        ({"type": "integer"}, r"length: does not apply to an input of type integer"),
        ({"type": "text", "values": ["01001", "1002"]}, r"values\[1\]: '1002' does not have the input's length, 5"),
        ({"type": "text", "default": "0"}, r"default: '0' does not have the input's length"),
    ],
)
def test_a_length_must_fit_its_declaration(declared, fault):
    with pytest.raises(PlanError, match=fault):
        load({"inputs": inputs(x=declared | {"length": 5}), "steps": steps(y="1")}, format_version=2)


def test_a_stored_plan_loads_though_its_cases_or_default_look_damaged():
    case = {"policy": {"x": "1"}, "expected": {"premium": "2"}}
    engine = load(code_plan(["01", "*"], default="1"), cases=[case])
    assert prices(engine, [None, "1"]) == ["2", REFUSED]
    with pytest.raises(PlanError, match="premium should be 2"):
        load(code_plan(["01", "*"]), cases=[case | {"policy": {"x": "01"}}])


@pytest.mark.parametrize("levels", [["01", "10", "1.5", "1e1"], ["1-2", "0", "5%"], ["a", "1/1"]])
def test_the_kernel_lets_by_nothing_that_a_quote_refuses(levels):
    chance = Random(1)
    values = ["".join(chance.choices("00011125.,-+/e%$ #'", k=chance.randint(1, 6))) for _ in range(400)]
    assert REFUSED in prices(load(code_plan([*levels, "*"])), [*values, "#REF!"])


def test_unlisted_codes_that_are_sound_stay_in_the_kernel(monkeypatch):
    engine = load(code_plan([*(f"{code:05}" for code in range(0, 99_999, 7)), "*"]))
    monkeypatch.delattr(columns, "read_in_python")
    assert set(premiums(engine, pa.table({"x": ["00008", "8", "70001", "70000-1234", "Z7", "other"]}))) == {"14287"}
