"""Slips in formulas and cells that would each leave a plausible price, beside the ordinary work that resembles them."""

import openpyxl
import pytest
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Font

import rating_engine
from exporter import builder
from rating_engine.plan.schema import Input
from tests.batch.workbooks import Styled, save

pytestmark = pytest.mark.filterwarnings("ignore")
STATES = "{type: text, values: [NY, NJ, CT, PA]}"


def with_table(declared, key="exact", settings=""):
    return (
        f"\ninputs: {{x: {declared}}}\ntables:\n  t: {{file: t.csv, keys: {{x: {key}}}, {settings}}}\nsteps: {{p: t}}"
    )


def with_formula(formula):
    steps = f"\nsteps:\n  a_p: x\n  b_p: 2\n  p: {formula}"
    return "\nsets: {covers: [a, b]}\ninputs: {x: number, s: text, d: date}" + steps


def price(plan, **policy):
    return rating_engine.load(plan).quote(policy)["p"]


@pytest.mark.parametrize(
    ("declared", "cell", "cause"),
    [
        (STATES, "NK", "did you mean 'NJ'?"),
        (STATES, "NJ (1)", "did you mean 'NJ'?"),
        ("{type: text, values: [North, South, East]}", '"North, South"', "did you mean 'North'?"),
        ("text", "NJ*", "footnote mark"),
        ("text", "NJ/CT", "is a list"),
        ("text", "021xx", "needs match: prefix"),
        ("text", "021*", "needs match: prefix"),
        ("text", "1.23457E+11", "scientific notation"),
    ],
)
def test_a_row_whose_policies_would_take_the_star(mistakes, declared, cell, cause):
    other = "East" if "East" in declared else "NY"
    assert cause in mistakes(with_table(declared), t=f"x,f\n{other},1\n{cell},2\n*,3\n")[0]


@pytest.mark.parametrize("cell", ["N/A", "5*", "A*", "100/300", "4x4", "TPFT/COMP"])
def test_levels_that_only_look_like_slips(build, cell):
    assert price(build(with_table("text"), t=f"x,f\nNY,1\n{cell},2\n*,3\n"), x=cell) == 2


def test_a_shared_table_may_list_codes_like_one_that_takes_the_star(build):
    assert price(build(with_table(STATES), t="x,f\nNY,1\nCT,1\nPA,1\nNH,2\nNC,2\n*,3\n"), x="NJ") == 3


def test_a_key_in_other_units_than_its_input(build, mistakes):
    declared, rows = "{type: integer, min: 1000}", "x,f\n100,1\n250,2\n*,3\n"
    assert "is its scale missing?" in mistakes(with_table(declared), t=rows)[0]
    assert price(build(with_table(declared, "{scale: 1000}"), t=rows), x=250_000) == 2


def test_a_refused_number_is_refused_however_it_is_spelled(build):
    plan = build(with_table("text", settings="refuse: [0]"), t="x,f\nA,1.10\nB,0.00\n")
    assert price(plan, x="A") == 1.1
    with pytest.raises(rating_engine.PolicyError):
        price(plan, x="B")


@pytest.mark.parametrize("code", ['0"+"', r"0\+", '[>=5]0"+";0', '">"0', '0" or more"'])
def test_a_band_that_is_only_a_format(mistakes, tmp_path, code):
    save(tmp_path / "t.xlsx", [["x", "f"], [4, 1], [Styled(5, code), 2], ["*", 3]])
    assert "cell A3: holds the number 5" in mistakes(with_table("integer", "range").replace("csv", "xlsx"))[0]


@pytest.mark.parametrize("code", ["+0;-0", "[>=5]0.0;0", '0" years"', "0.00E+00"])
def test_formats_that_make_no_band(build, tmp_path, code):
    save(tmp_path / "t.xlsx", [["x", "f"], [4, 1], [Styled(5, code), 2], ["*", 3]])
    assert price(build(with_table("integer", "range").replace("csv", "xlsx")), x=5) == 2


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ('1 if s in ["NY" "NJ"] else 0', "put a comma between them"),
        ('1 if s != "NY" or s != "NJ" else 0', "is always true; did you mean and?"),
        ("1 if x == 1 and s == 'A' and x == 2 else 0", "is always false; did you mean or?"),
        ("clip(x, 500, 100)", "is always 100"),
        ("d - 2027-10-15", "would be read as a subtraction"),
        ("sum(a_p for c in covers)", "write <c> in it"),
    ],
)
def test_a_formula_that_does_not_say_what_it_seems_to(mistakes, formula, cause):
    assert cause in mistakes(with_formula(formula))[0]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ('1 if s != "NY" and s != "NJ" else 0', 0),
        ('1 if (s == "NY" or x == 1) and (s == "NJ" or x == 7) else 0', 1),
        ('1 if d < date("2027-10-15") else 0', 1),
        ("sum(<c>_p for c in covers) / sum(1 for c in covers)", 4.5),
    ],
)
def test_formulas_that_do(build, formula, expected):
    assert price(build(with_formula(formula)), x=7, s="NY", d="2027-01-01") == expected


def test_a_rate_that_a_conditional_format_may_strike_out(build, mistakes, tmp_path):
    def save_with_rule(area, font):
        workbook = openpyxl.Workbook()
        for row in [["x", "f", "state"], ["A", 1, "current"], ["B", 2, "withdrawn"]]:
            workbook.active.append(row)
        workbook.active.conditional_formatting.add(area, FormulaRule(formula=['$C2="withdrawn"'], font=font))
        workbook.save(tmp_path / "t.xlsx")

    manual = with_table("text", settings="values: [f]").replace("csv", "xlsx")
    save_with_rule("A2:C3", Font(strike=True))
    assert "cell B3: '2' may be struck out by a conditional format" in "".join(mistakes(manual))
    for area, font in [("A2:C3", Font(bold=True)), ("C2:C3", Font(strike=True))]:
        save_with_rule(area, font)
        assert price(build(manual), x="B") == 2


def test_a_model_keeps_its_rules_for_text(build, tmp_path):
    text = Input(name="x", type="text", verbatim=True, length=5)
    term = builder.levels("x", {"North": 1, "South": 2})
    builder.plan("p", [term], link="identity", intercept=0, inputs=[text]).save(tmp_path / "p.json")
    manual = "\ninputs: {x: text}\nmodels: {p: p.json}"
    assert build(manual).inputs == (text,)
    own_table = "\ntables:\n  t: {keys: [x], rows: [[x, f], [North, 10], ['*', 20]]}\nsteps: {q: p * t}"
    assert rating_engine.load(build(manual + own_table)).quote({"x": "north"})["q"] == 10
