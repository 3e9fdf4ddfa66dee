"""Manuals that extend others, and tables from several files. Each is compared with the same manual written whole."""

import pytest

import exporter
import rating_engine

BASE = """name: countrywide
sets: {covers: [fire]}
inputs:
  age: {type: number, min: 0}
  cars: {fields: {use: text, value: number}}
tables:
  age_factor:
    file: age.csv
    keys: {age: {match: range, bands: up_to_next}}
  use_factor:
    keys: [use]
    rows: [[Use, Own, Other], [Work, 2, 3], [Farm, 4, 5]]
steps:
  each cars:
    cost: value * use_factor.own * use_factor.other
  for c in covers:
    <c>_premium: round(sum(cars.cost) * age_factor * (2 if age < 18 else 1), 2)
rules:
  young: {refer_if: age < 21, message: Young.}
"""
AGES = "Age,Factor\n0-20,3\n20-30,2\n30-99,1\n"
EXTENDS = "\nextends: base\n"


@pytest.fixture(autouse=True)
def base(tmp_path):
    (folder := tmp_path / "base").mkdir()
    (folder / "plan.yaml").write_text(BASE)
    (folder / "age.csv").write_text(AGES)
    return folder


def differences(one, other):
    return [(found.kind, found.name) for found in exporter.diff(one, other) if found.kind != "plan"]


def test_exceptions_give_the_manual_written_whole(build, base):
    state = build(
        EXTENDS
        + """
remove: [young]
sets: {covers: [fire, wind]}
inputs:
  age: {min: 20}
  cars: {fields: {alarm: boolean}}
tables:
  age_factor:
    remove_rows: [0-20, 30-99]
    replace_rows: ages.csv
    add_rows: [[Age, Factor], [30-60, 1.5], [60-99, 1.7]]
  use_factor:
    replace_rows: [[Use, Other], [Farm, 6]]
steps:
  cost: value * use_factor.own * use_factor.other - alarm
""",
        ages="Age,Factor\n20-30,2.5\n",
    )
    assert differences(exporter.build(base), state) == [
        ("input", "age"),
        ("input", "cars.alarm"),
        ("table", "age_factor"),
        ("table", "use_factor"),
        ("step", "cost"),
        ("step", "wind_premium"),
        ("rule", "young"),
    ]
    whole = BASE.partition("rules:")[0].replace("[fire]", "[fire, wind]").replace("4, 5", "4, 6")
    whole = whole.replace("number}}", "number, alarm: boolean}}").replace(".other\n", ".other - alarm\n")
    (base / "plan.yaml").write_text(whole)
    (base / "age.csv").write_text("Age,Factor\n0-20,3\n20-30,2.5\n30-60,1.5\n60-99,1.7\n")
    [ages, uses] = state.tables
    assert (ages.keys[0].cells, ages.columns[0].numbers) == (("[20,30)", "[30,60)", "[60,99]"), (2.5, 1.5, 1.7))
    assert differences(exporter.build(base), state) == [("input", "age"), ("table", "age_factor")]
    assert type(uses) is type(exporter.build(base).tables[1])


def test_exceptions_to_exceptions_and_a_new_file_in_the_old_layout(build, tmp_path):
    (region := tmp_path / "region").mkdir()
    (region / "plan.yaml").write_text("name: region\nextends: ../base\ntables: {age_factor: {file: own.csv}}")
    (region / "own.csv").write_text("Age,Factor\n0-49,7\n50-99,8\n")
    plan = build("\nextends: region\ntables: {age_factor: {replace_rows: [[Age, Factor], [0-49, 9]]}}")
    engine, cars = rating_engine.load(plan), [{"use": "Work", "value": 1}]
    assert [engine.quote({"age": age, "cars": cars})["fire_premium"] for age in (49.5, 50)] == [54, 48]


@pytest.mark.parametrize(
    ("text", "mistake"),
    [
        ("remove: [use_factor]", "base/plan.yaml, line 15: cost: use_factor is not"),
        (
            "remove: [yong]",
            "plan.yaml, line 3: remove: the manual that this extends has no 'yong'; did you mean young?",
        ),
        ("steps: {age_factor: 1}", "plan.yaml, line 3: age_factor: age_factor is taken by base/plan.yaml, line 7"),
        ("steps: {fire_premum: 1}", "plan.yaml, line 3: fire_premum replaces nothing"),
        ("tables: {use_facter: {rows: [[x], [1]]}}", "plan.yaml, line 3: use_facter replaces nothing"),
        ("tables: {use_facter: {remove_rows: [Farm]}}", "plan.yaml, line 3: use_facter is not a table"),
        (
            "tables: {use_factor: {remove_rows: [Taxi]}}",
            "plan.yaml, line 3: use_factor: there is no row for use 'Taxi'",
        ),
        (
            "tables: {age_factor: {replace_rows: [[Age, Factor], [20-29, 1]]}}",
            "plan.yaml, line 3: age_factor: there is no",
        ),
        (
            "tables: {use_factor: {add_rows: [[Use, Own, Other], [farm, 1, 1]]}}",
            "plan.yaml, line 3: use_factor: there is al",
        ),
        (
            "tables: {use_factor: {add_rows: [[Use, Own], [Taxi, 1]]}}",
            "plan.yaml, line 3: use_factor: plan.yaml has the col",
        ),
        (
            "tables: {use_factor: {add_rows: [[Use, Own, Other], [Taxi, 1, x]]}}",
            "plan.yaml, line 3: 'x' is not a number",
        ),
    ],
)
def test_a_mistake_is_placed_in_its_own_file(mistakes, text, mistake):
    assert mistakes(EXTENDS + text)[0].startswith(mistake)


def test_mistakes_of_the_extended_manual(mistakes, base):
    (base / "age.csv").write_text(AGES + "99+,x\n")
    assert mistakes(EXTENDS)[0].startswith("base/age.csv, cell B5: 'x' is not a number")
    (base / "plan.yaml").write_text(BASE + "extends: ..")
    assert mistakes(EXTENDS) == ["base/plan.yaml, line 20: extends: .. leads back to this manual"]


FILES = """
inputs: {state: text, value: number}
tables:
  rate:
    keys: {state: exact, value: {match: range, low: From}}
    file: [most.csv, more.csv, {file: tx.csv, state: TX}]
steps: {y: rate}
"""
MOST = "State,From,Rate\nNY,0,1\nNY,200,3\n"


def test_a_table_from_several_files_is_that_of_one(build):
    joined = build(FILES, most=MOST, more="From,State,Rate\n100,NY,2\n", tx="From;Rate\n0;4,5\n")
    whole = build(FILES.replace("more.csv, {file: tx.csv, state: TX}", ""), most=MOST + "NY,100,2\nTX,0,4.5\n")
    assert differences(joined, whole) == []
    assert joined.tables[0].keys[1].cells == ("[0,100)", "[200,inf)", "[100,200)", "[0,inf)")


def test_a_grid_takes_exceptions_in_its_own_form(build):
    plan = build(
        """
        inputs: {zone: text, limit: integer}
        tables:
          rate:
            keys: {zone: exact, limit: across}
            rows: [[Zone, $100, $200], [A, 1, 2], [B, 3, N/A], [C, 5, 6]]
            refuse: N/A
            remove_rows: [[Zone, Limit], [A, $100], {zone: C}]
            replace_rows: [[Zone, $200], [B, 4]]
            add_rows: [[Zone, $100, $200], [D, N/A, 8]]
        steps: {y: rate if found(rate) else 0}
        """
    )
    [table] = plan.tables
    assert sorted(zip(*(key.cells for key in table.keys), table.columns[0].numbers, strict=True)) == [
        ("A", "200", 2),
        ("B", "100", 3),
        ("B", "200", 4),
        ("D", "100", 0),
        ("D", "200", 8),
    ]
    assert [[key.cells[row] for key in table.keys] for row in table.columns[0].blanks] == [["D", "100"]]


@pytest.mark.parametrize(("own", "other", "mistake"), [("20%", "15", "write % in both"), ("$5", "€5", "is in €")])
def test_parts_of_a_table_must_be_in_the_same_units(mistakes, own, other, mistake):
    files = {"most": f"State,From,Rate\nNY,0,{own}\n", "more": f"State,From,Rate\nNJ,0,{other}\n"}
    assert mistake in mistakes(FILES, **files, tx=f"From,Rate\n0,{own}\n")[0]


def test_rows_that_clash_are_named_with_their_files(mistakes):
    [found] = mistakes(FILES, most=MOST, more="State,From,Rate\nNY,200,2\n", tx="From,Rate\n0,4\n")
    assert "row 2 of more.csv" in found and "conflicts with row 3 of most.csv" in found


def test_shares_survive_exceptions_and_layers_take_none(build, mistakes):
    manual = """
        inputs: {zone: text, value: number}
        tables:
          excess:
            keys: [zone]
            percent_of: value
            rows: [[Zone, Excess], [A, $500], [B, 2%], [C, 3%]]
            remove_rows: [A]
            replace_rows: [[Zone, Excess], [B, $700]]
            add_rows: [[Zone, Excess], [D, 5%]]
          rate:
            keys: {value: layered}
            rows: [[Value, Rate], [First 100, 2], [Over 100, 1]]
        steps: {y: excess + rate}
        """
    engine = rating_engine.load(build(manual))
    assert [engine.quote({"zone": zone, "value": 1000})["y"] for zone in "BCD"] == [1800, 1130, 1150]
    [found] = mistakes(manual.replace("layered}", "layered}\n            remove_rows: [Over 100]"))
    assert "its rows build on one another" in found
