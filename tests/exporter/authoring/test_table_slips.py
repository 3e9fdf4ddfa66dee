"""Tables whose scales, ends, order or commas could be misread, beside the sound tables that resemble them."""

import pytest

import rating_engine
from tests.exporter.authoring.test_slips import price, with_table

pytestmark = pytest.mark.filterwarnings("ignore")
LTV = "x,f\n<60%,1\n60% to <80%,2\n>=80%,3\n"
FROM = "{match: range, low: From}"


def with_percentages(name, declared, settings=""):
    return with_table(declared, f"{{match: range, column: x, {settings}}}").replace("{x:", f"{{{name}:")


@pytest.mark.parametrize(
    ("name", "declared"),
    [
        ("ltv", "{type: number, max: 100}"),
        ("ltv", "{type: number, max: 95}"),
        ("ltv", "integer"),
        ("ltv_pct", "number"),
        ("ltv", "number"),
    ],
)
def test_percentages_for_an_input_that_may_hold_points(build, mistakes, name, declared):
    found = mistakes(with_percentages(name, declared), t=LTV)
    assert f"cell A2: has a percentage, and {name} may hold 60" in "".join(found)
    assert price(build(with_percentages(name, declared, "unit: '%'"), t=LTV), **{name: 70}) == 2


@pytest.mark.parametrize(
    ("name", "declared", "settings"),
    [
        ("ltv", "{type: number, max: 1.2}", ""),
        ("ltv", "number", "unit: '%', scale: 1%"),
        ("loss_ratio", "{type: number, max: 10}", ""),
        ("ltv_pct", "{type: number, max: 1.5}", ""),
        ("ltv_pct", "{type: number, values: [0.5, 0.7, 0.9]}", ""),
        ("ltv_pct", "number", "unit: '%', scale: 1%"),
    ],
)
def test_percentages_for_an_input_that_holds_fractions(build, name, declared, settings):
    assert price(build(with_percentages(name, declared, settings), t=LTV), **{name: 0.7}) == 2


@pytest.mark.parametrize(
    ("key", "rows"),
    [
        (FROM, "From,f\n0%,1\n60%,2"),
        ("{match: interpolate, above: constant}", "x,f\n60%,1\n80%,2"),
        ("{match: range, across: true}", "<60%,>=60%\n1,2"),
        ("exact", "x,f\n2%,1\n5%,2\n*,3"),
    ],
)
def test_percentages_without_a_top_need_a_stated_scale(mistakes, key, rows):
    assert "x may hold 60 for 60%" in "".join(mistakes(with_table("number", key), t=rows))


def test_percentages_with_a_top_refuse_points_themselves(build):
    plan = build(with_table("number", "range"), t="x,f\n<60%,1\n60% to <100%,2\n")
    assert price(plan, x=0.7) == 2
    with pytest.raises(rating_engine.PolicyError):
        rating_engine.load(plan).quote({"x": 70})


@pytest.mark.parametrize(
    ("key", "rows", "cause"),
    [
        (FROM, "From,f\n0,1\n50000,2\n100000,3\n20000,4\n300000,5", "row 5: x goes from 100000 to 20000"),
        (FROM, "From,f\n0,1\n100000,2\n50000,3", "row 4: x goes from 100000 to 50000"),
        (FROM, "From,f\n0,1\n500000,2\n100000,3\n200000,4", "row 4: x goes from 500000 to 100000"),
        (FROM, "From,f\n0,1\n50000,2\n100000,3\n20000,4", "row 5: x goes from 100000 to 20000"),
        ("{match: range, high: To}", "To,f\n400,4\n30,3\n200,2\n100,1", "row 4: x goes from 30 to 200"),
        ("{match: layered, low: From}", "From,f\n0,4\n500,3\n100,2\n2000,1", "row 4: x goes from 500 to 100"),
        ("interpolate", "x,f\n100,1\n150,2\n20,3\n250,4", "row 4: x goes from 150 to 20"),
        ("{match: interpolate, across: true}", "100,150,20,250\n1,2,3,4", "row 1: x goes from 150 to 20"),
    ],
)
def test_one_row_out_of_order(mistakes, key, rows, cause):
    [mistake] = mistakes(with_table("number", key), t=rows)
    assert cause in mistake


@pytest.mark.parametrize(
    "rows",
    [
        "0,1\n100,2\n200,4\n300,5\n150,3",  # added last
        "0,1\n200,4\n150,3",
        "300,5\n200,4\n150,3\n100,2\n0,1",
        "200,1\n0,5\n300,2\n150,3\n100,9",
        "0,3\n100,3\n200,3\n150,3",
    ],
)
def test_rows_in_other_orders(build, rows):
    assert price(build(with_table("number", FROM), t=f"From,f\n{rows}"), x=160) == 3


@pytest.mark.parametrize(
    ("end", "header", "cells", "at_edge"),
    [
        *(("high", header, "100 200", 2) for header in ("Less than", "Age less than", "Under x", "<", "To (excl.)")),
        *(("high", header, "100 200", 1) for header in ("To", "Not over", "Less than or equal to", "At or below")),
        *(("low", header, "0 100", 1) for header in ("Over", "Over ($)", "more_than", "Min (>)", "In excess of")),
        *(("low", header, "0 100", 2) for header in ("From", "At or above", "Over (incl.)", "Turnover", ">=")),
        ("high", "To", "<100 <200", 2),
        ("low", "From", "0 >100", 1),
        ("low", "Amount over", ">0 >100", 1),
        ("low", "Mph over", ">=0 >=100", 2),
    ],
)
def test_the_band_of_a_threshold_itself(build, end, header, cells, at_edge):
    first, second = cells.split()
    plan = build(with_table("number", f"{{match: range, {end}: '{header}'}}"), t=f"{header},f\n{first},1\n{second},2")
    assert [price(plan, x=x) for x in (99.5, 100, 100.5)] == [1, at_edge, 2]


@pytest.mark.parametrize(("low", "high", "at_edge"), [("Over", "But not over", 1), ("At least", "But less than", 2)])
@pytest.mark.parametrize("rule", ["", "bands: up_to_next", "bands: from_previous"])
def test_headers_of_both_ends(build, low, high, at_edge, rule):
    key = f"{{match: range, low: {low}, high: {high}, {rule}}}"
    assert price(build(with_table("number", key), t=f"{low},{high},f\n0,100,1\n100,,2"), x=100) == at_edge


@pytest.mark.parametrize(
    ("header", "cell", "cause"),
    [
        ("Amount over", "0", "write > or >= before it"),
        ("Less than", "9", "cell A1: 'Less than' heads the high ends"),
        ("From", "<9", "cell A2: '<9' is not a number"),
    ],
)
def test_a_low_end_that_may_not_be_one(mistakes, header, cell, cause):
    assert cause in mistakes(with_table("number", f"{{match: range, low: {header}}}"), t=f"{header},f\n{cell},1")[0]


def test_a_header_that_only_names_its_key(build):
    manual = with_table("number", "{match: range, low: Mph over}").replace("{x:", "{mph_over:")
    assert price(build(manual, t="Mph over,f\n0,1\n10,2"), mph_over=10) == 2


def two_thresholds(end, names):
    keys = ", ".join(f"{name}: {{match: range, {end}: {name}}}" for name in names)
    return f"\ninputs: {{z: number, x: number}}\ntables:\n  t: {{file: t.csv, keys: {{{keys}}}}}\nsteps: {{p: t}}"


@pytest.mark.parametrize("names", ["zx", "xz"])
@pytest.mark.parametrize(
    ("end", "rows"),
    [("low", "0,0,1\n0,100,2\n10,0,3\n10,50,4"), ("high", "9,100,1\n9,999,2\n99,50,3\n99,999,4")],
)
def test_each_band_may_have_its_own_thresholds(build, names, end, rows):
    plan = build(two_thresholds(end, names), t=f"z,x,f\n{rows}")
    found = [price(plan, z=z, x=x) for z in (5, 15) for x in (20, 70, 170)]
    assert found == [1, 1, 2, 3, 4, 4]


def test_thresholds_whose_rows_do_not_show_which_key_comes_first(mistakes):
    rows = "z,x,f\n0,0,1\n10,0,3\n20,0,5\n10,50,4\n0,100,2"
    assert "overlaps" in mistakes(two_thresholds("low", "zx"), t=rows)[0]


@pytest.mark.parametrize(
    ("declared", "rows", "number"),
    [
        ("text", "x,f,Notes\nA,950,\nB,1,250", "1,250"),
        ("text", "x,f,Notes\nA,$1,100.50\nB,$1,250", "$1,100.50"),
        ("text", "x,f,Form\nA,950,HO-3\nB,1,250", "1,250"),
        ("text", "x,f,Notes,Source\nA,950,,\nB,1,250,", "1,250"),
        ("text", "x,f,Notes\nA,1.1,\nB,0,95", "0,95"),
        ("integer", "x,f,Notes\n500,1.0,\n1,000,0.9", "1,000"),
    ],
)
def test_a_comma_that_spills_into_a_spare_column(mistakes, declared, rows, number):
    assert f"may have '{number}' split" in mistakes(with_table(declared, settings="values: [f]"), t=rows)[0]


@pytest.mark.parametrize(
    "rows",
    [
        "x,f,Policies\nA,950,120\nB,900,250",
        "x,f,Old code\nA,950,\nB,900,250",
        "x,f,Notes\nA,950,\nB,900,2",
        "x;f;Notes\nA;950;\nB;900;250",
    ],
)
def test_numbers_that_belong_in_a_spare_column(build, rows):
    assert price(build(with_table("text", settings="values: [f]"), t=rows), x="B") == 900


def test_a_fallback_beside_a_scale(build, mistakes):
    def manual(fallback):
        return with_table("text", settings=f"values: {{f: {{scale: 1%, fallback: {fallback}}}}}")

    rows = "x,f\nA,110\nB,90"
    assert "the fallback of f, 100, may be written as the cells are" in mistakes(manual("100"), t=rows)[0]
    assert [price(build(manual(text), t=rows), x="Z") for text in ("100%", "1", "0")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("scale", "doubtful", "clear", "x"), [("1000", "10", ["10K", "10000"], 220_000), ("1%", "10", ["10%", "0.1"], 2.2)]
)
def test_an_additional_step_beside_a_scale(build, mistakes, scale, doubtful, clear, x):
    def manual(step):
        return with_table("number", f"{{match: interpolate, scale: {scale}, additional: {{More: {step}}}}}")

    rows = "x,f\n100,1\n200,2\nMore,0.25"
    assert "the step of 'More', 10, may be written as the points are" in mistakes(manual(doubtful), t=rows)[0]
    assert [price(build(manual(step), t=rows), x=x) for step in clear] == pytest.approx([2.5, 2.5])


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        *((cell, "other values would take") for cell in ("Any", "ALL", "Default", "Else", "All territories", "All xs")),
        ("3+", "larger numbers would take"),
        ("〃", "is a ditto mark"),
        ("''", "is a ditto mark"),
    ],
)
def test_a_row_for_other_values_beside_a_fallback(build, mistakes, cell, cause):
    rows = f"x,f\n1,1\n{cell},2"
    assert cause in mistakes(with_table("text", settings="fallback: 9"), t=rows)[0]
    assert price(build(with_table("text", "{literal: true}", "fallback: 9"), t=rows), x=cell) == 2
    assert (
        price(build(with_table(f'{{type: text, values: [1, "{cell}"]}}', settings="fallback: 9"), t=rows), x=cell) == 2
    )


@pytest.mark.parametrize(
    ("cell", "beside"), [("Other", "A"), ("All risks", "A"), ("Any driver", "A"), ("Default", "*"), ("3+", "1-2")]
)
def test_levels_that_only_look_like_a_row_for_other_values(build, cell, beside):
    assert price(build(with_table("text", settings="fallback: 9"), t=f"x,f\n{beside},1\n{cell},2"), x=cell) == 2


def test_other_is_no_level_of_an_input_that_does_not_list_it(build, mistakes):
    declared, rows = "{type: text, values: [A, B, C]}", "x,f\nA,1\nOther,2"
    assert "other values would take" in mistakes(with_table(declared, settings="fallback: 9"), t=rows)[0]
    assert price(build(with_table(declared, "{replace: {Other: '*'}}"), t=rows), x="C") == 2


def test_nothing_is_over_the_first_threshold_at_it(build):
    plan = build(with_table("number", "{match: range, low: Over}"), t="Over,f\n0,1\n100,2")
    with pytest.raises(rating_engine.PolicyError):
        price(plan, x=0)
