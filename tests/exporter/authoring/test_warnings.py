"""What a build warns of, and the strict checks on limits, links and nested loops."""

import warnings

import pytest


@pytest.fixture
def warned(build):
    def warned(text, **tables):
        with warnings.catch_warnings(record=True, action="always") as caught:
            build(text, **tables)
        return [str(warning.message) for warning in caught]

    return warned


AGES = "\ninputs: {age: {type: integer, min: 0}}\ntables:\n  t: {file: t.csv, keys: {age: range}%s}\nsteps: {y: %s}\n%s"


def test_a_tables_gaps_are_one_warning(warned):
    assert warned(AGES % ("", "t", ""), t="age,f\n" + "".join(f"{age},1\n" for age in range(0, 100, 2))) == [
        "plan.yaml, line 4: table t (t.csv) has no row for age 1; "
        "nor for age 3; nor for age 5; nor for 46 more like that"
    ]


@pytest.mark.parametrize(
    ("declared", "rows"),
    [
        ((", fallback: 1", "t", ""), "18+,1"),
        ((", refuse: N/A", "t", ""), "0-17,N/A\n18+,1"),
        (("", "t if found(t) else 2", ""), "18+,1"),
        (("", "t", "rules: {r: {decline_if: age <= 17 or age > 99, message: No.}}"), "18-99,1"),
    ],
)
def test_what_the_manual_declares_is_no_warning(warned, declared, rows):
    assert warned(AGES % declared, t=f"age,f\n{rows}\n") == []


def test_unused_parts_are_one_warning(warned):
    assert warned("\nsteps:\n  a: 1\n  b: 2\n  c: 3\noutputs: c") == [
        "plan.yaml, line 3: a: is never used; the same goes for b (line 4)"
    ]


LIMITED = """
inputs:
  discount: {type: number, min: 0, max: 1}
  age: {type: integer, min: 16, max: 100}
  doors: integer
  start: date
"""


@pytest.mark.parametrize(
    ("test", "mistake"),
    [
        ("discount > 50", "discount is never above 50: its max is 1"),
        ("5 <= discount", "discount is never at least 5: its max is 1"),
        ("doors == 2.5", "doors is never 2.5: it is a whole number"),
        ("doors in [2, 4.5]", "doors is never 4.5"),
        ("age < 0.25", "age is never below 0.25: its min is 16"),
        ('start > date("0027-01-31")', "is before the year 1000"),
        ("start > date(27, 1, 31)", "is before the year 1000"),
        ("age * 10%doors > 1", "write 10% as 0.1"),
    ],
)
def test_a_slip_is_a_mistake_in_a_step_and_in_a_rule(mistakes, test, mistake):
    found = mistakes(f"{LIMITED}steps:\n  y: {test}\nrules:\n  r:\n    refer_if: {test}\n    message: No.")
    assert [mistake in one for one in found] == [True, True]


def test_a_careful_rule_is_no_mistake(build):
    tests = "age < 0 or age < 16 or age <= 14 or age > 120 or discount > 1 or discount < 0 or doors > 2.5"
    assert build(
        f"{LIMITED}steps:\n  y: 0 if age < 0 else age\nrules:\n  r: {{decline_if: {tests}, message: No.}}"
    ).rules


NESTED = """
inputs:
  boss: {id_of: staff}
  staff: {id: id, fields: {id: text, role: text}}
  sites: {fields: {load: integer, rooms: {fields: {load_factor: number}}}}
tables:
  by_role: {keys: [role], rows: [[role, f], [Manager, 1], [Owner, 2]]}
  by_load: {keys: [load], rows: [[load, f], [1, 1]]}
steps:
"""


@pytest.mark.parametrize(
    "step",
    [
        "sum(by_load * r.load_factor for r in sites.rooms)",
        "sum(sum(by_load * r.load_factor for r in s.rooms) for s in sites)",
    ],
)
def test_a_table_in_a_nested_loop_must_not_read_the_outer_site(mistakes, step):
    assert "table by_load reads load from outside" in mistakes(f"{NESTED}  each sites:\n    y: {step}")[0]


def test_a_table_read_through_a_link_does_not_limit_the_other_items(warned):
    steps = """
  each staff: {own: by_role}
  each sites:
    y: sum(by_load * r.load_factor for r in rooms)
  z: by_role(boss.role) + boss.own + count(s for s in staff if s.role == "Cleaner")
outputs: [y, z]
"""
    assert warned(NESTED + steps) == []
