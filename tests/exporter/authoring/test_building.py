import shutil
import sys
from decimal import Decimal

import pytest
from click.testing import CliRunner

import exporter
import rating_engine
from exporter.authoring.mistakes import ManualWarning
from exporter.cli.main import main

RATED = """
inputs:
  age: integer
tables:
  factor:
    file: age.csv
    keys: {age: range}
steps:
  premium: round(100 * factor, 2)
"""
AGES = "age,factor\n18-24,1.5\n25+,1\n"


def test_scalars_stay_as_typed(build):
    plan = build(
        """
        version: 2027.10
        effective: 2027-10-01
        inputs:
          country: {type: text, values: [NO, on, 1e3], default: NO}
          zip: text
        tables:
          zone:
            keys: [zip]
            rows: [[zip, factor], [01001, 1.10], [0o17, 2]]
        steps:
          premium: round(zone * (2 if country == "NO" else 1), 2)
        tests:
          2027.10: {policy: {zip: 01001, country: NO}, expect: {premium: 2.2}}
        """
    )
    assert (plan.version, plan.effective.new_business) == ("2027.10", "2027-10-01")
    assert plan.inputs[0].values == ("NO", "on", "1e3")
    assert plan.tables[0].keys[0].cells == ("01001", "0o17")
    [case] = plan.cases
    assert (case.name, case.policy, case.expected) == (
        "2027.10",
        {"zip": "01001", "country": "NO"},
        {"premium": "2.20"},
    )


def test_a_calculation_for_several_coverages_is_written_once(build):
    plan = build(
        """
        sets:
          coverages:
            fire: {rate: 0.5}
            theft: {rate: 0.25}
        inputs:
          for coverage in coverages:
            <coverage>_bought: boolean
          sites:
            id: id
            fields: {id: text, value: number}
        steps:
          for coverage in coverages:
            each sites:
              <coverage>_premium: round(value * <coverage.rate>, 2) if <coverage>_bought else 0
          for size in [small, large]:
            <size>_sites: count(sites)
          total: 2 * sum(sum(sites.<coverage>_premium) - 1 for coverage in coverages)
          highest: max(<c.rate> for c in coverages)
          both: all(<c>_bought for c in coverages)
        outputs:
          - for coverage in coverages: <coverage>_premium
          - for size in [small, large]: <size>_sites
          - total
          - highest
          - both
        """
    )
    policy = {"fire_bought": True, "theft_bought": False, "sites": [{"id": "A", "value": 10}, {"id": "B", "value": 3}]}
    assert rating_engine.load(plan).quote(policy) == {
        "fire_premium": {"A": Decimal("5"), "B": Decimal("1.5")},
        "theft_premium": {"A": 0, "B": 0},
        "small_sites": 2,
        "large_sites": 2,
        "total": 9,
        "highest": 0.5,
        "both": False,
    }


def test_every_mistake_is_listed_at_once_with_its_place(mistakes):
    assert mistakes(
        """
        inputs:
          age: integer
          age: number
          limit: {type: integer, default: lots}
          zone: {type: text, defualt: A}
        tables:
          factor:
            file: age.csv
            keys: {age: range}
          lost: {file: lost.csv}
        steps:
          base: 100 * factor * lost
          loaded: base * agee
          zoned: 1 if zone == "A" else 2
          limit: 5
        rules:
          young:
            message: Too young.
            decline_if: age + 1
        outputs: [premium]
        """,
        age="Ages\nage,factor\n18-24,1.5\n24-30,1.2\n31+,1.o\n",
    ) == [
        "plan.yaml, line 4: 'age' was already given on line 3",
        "plan.yaml, line 5: limit.default: 'lots' is not a whole number",
        "plan.yaml, line 6: zone has no setting 'defualt'; did you mean default?",
        "age.csv, cell B5: '1.o' is not a number",
        "plan.yaml, line 8: table factor (age.csv), row 4 (age '[24,30]') overlaps row 3 (age '[18,24]')",
        "plan.yaml, line 11: lost: there is no file 'lost.csv'",
        "plan.yaml, line 16: limit: limit is taken by line 5",
        "plan.yaml, line 20: young: age + 1 is a whole number, where true or false is needed",
        "plan.yaml, line 21: outputs: premium is not a model or step",
    ]


@pytest.mark.parametrize(
    ("text", "mistake"),
    [
        ("\nstep:\n  a: 1", "line 2: the manual has no setting 'step'; did you mean steps?"),
        ("\nsteps:\n  a: 1\n  b: a * c", "line 4: b: c is not an input, table, model or step"),
        ("\nsteps:\n  a: b\n  b: a", "line 3: a: depends on itself"),
        ("\nsteps:\n  a: >\n    2 # base\n    * 3", "line 3: a.formula has a # inside its formula"),
        ("\nsteps:\n  a:", "line 3: a has no value"),
        ("\nsteps:\n  - a: 1", "line 2: steps must be `name: ...` entries"),
        ('\nsteps:\n  a: "x" if b else "y"', "line 3: expected <block end>"),
        ("\nsteps:\n\ta: 1", "indent with spaces"),
        ("\nsteps: {a: max(1, 2)}", "line 2: '2)' has no value; between braces, text with a comma needs quotes"),
        ("\nsteps:\n  a: !!python/name:os.sep 1", "is a YAML tag"),
        ("\nsteps:\n  for c in covers:\n    <c>: 1", "line 3: covers is not declared under sets"),
        ("\nsteps:\n  for c in [a, b]:\n    x: 1", "line 4: 'x' is given twice"),
        ("\nsteps:\n  for c in [a]:\n    x: <c.rate>", "line 4: a has no rate under sets"),
        ("\nsteps:\n  each cars:\n    x: 1", "line 4: x: cars is not a list input"),
        ("\neffective: 1/2/2027\nsteps: {a: 1}", "line 2: effective.new_business: must be a date"),
        ("\ninputs: {a: float}\nsteps: {b: a}", "line 2: a.type must be 'number', "),
        ("\ninputs:\n  a:\n    type: number\n    min: 5\n    max: 1\nsteps: {b: a}", "line 5: a.min: 5 is above max"),
        ("\ntables:\n  t:\n    rows:\n      - [v]\n      - [x]\nsteps: {b: t}", "line 6: 'x' is not a number"),
        ("\ntables: {t: {file: a, keys: {k: {bands: up_to_next}}}}", "t.keys.k has bands, which needs match: range"),
        ("\nrules: {r: {message: No.}}\nsteps: {a: 1}", "line 2: r needs either decline_if or refer_if"),
        ("\nsteps: &a\n  b: *a", "is nested more than 30 deep"),
        ("\nsteps: " + "[" * 2000, "is nested more than 30 deep"),
    ],
    ids=lambda value: value[:40],
)
def test_one_mistake(mistakes, text, mistake):
    assert mistake in mistakes(text)[0]


def test_aliases_cannot_multiply_without_limit(mistakes):
    levels = "".join(f"\nk{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(12))
    assert "has over 200,000 entries" in mistakes("\nk0: &a0 x" + levels)[0]


@pytest.mark.parametrize(
    ("test", "mistake"),
    [
        ("{policy: {age: 20}, expect: {premium: 150.01}}", "premium is 150.00, not 150.01"),
        ("{policy: {age: 20}, expect: {premium: 150.004}}", "premium is 150.00, not 150.004"),
        ("{policy: {age: 20}}", "expects nothing; the quote has {premium: 150.00}"),
        ("{policy: {age: 20}, expect: {premum: 150}}", "premum is not an output; did you mean premium?"),
        ("{policy: {age: 20, agee: 3}, expect: {premium: 150}}", "agee is not an input"),
        ("{policy: {age: 2}, expect: {premium: 150}}", "the policy is invalid: age"),
        ("{policy: {age: 20}, status: declined}", "the policy is priced, not declined"),
        ("{policy: {age: 2}, status: invalid, refused: zone}", "not for zone"),
        ("{policy: {age: 20}, expect: {premium: 150}, reasons: [young]}", "the rules that apply are []"),
        ("{policy: {age: 20}, expect: {premium: 150}, within: 1}", "an amount must match exactly"),
        ("{policy: none.json, expect: {premium: 150}}", "there is no file 'none.json'"),
        ("{policy: age.csv, expect: {premium: 150}}", "age.csv"),
        ("{policy: [1], expect: {premium: 150}}", "policy must be"),
    ],
)
def test_a_failing_test_quote_stops_the_build(mistakes, test, mistake):
    [found] = mistakes(f"{RATED}tests:\n  mine: {test}", age=AGES)
    assert found.startswith("plan.yaml, line 11: ")
    assert mistake in found


def test_embedded_test_quotes_catch_a_later_edit(build):
    plan = build(RATED + "tests:\n  young: {policy: {age: 20}, expect: {premium: $150}}", age=AGES)
    edited = plan.replace(steps=(plan.steps[0].replace(formula="round(101 * factor, 2)"),))
    with pytest.raises(rating_engine.PlanError, match="young"):
        rating_engine.load(edited)


def test_an_unrounded_output_is_expected_within_a_tolerance(build, mistakes):
    manual = "\nsteps: {third: 1 / 3}\ntests:\n  t:\n    policy: {}\n    expect: {third: 0.333}\n"
    assert "allow for that with within" in mistakes(manual)[0]
    assert build(manual + "    within: 0.001").cases[0].tolerances == {"third": 0.001}


def test_gaps_and_unused_parts_are_reported(build):
    with pytest.warns(ManualWarning) as caught:
        build(RATED + "  discount: 0.9\noutputs: premium", age="age,factor\n18-24,1.5\n30+,1\n")
    gap, unused = (str(warning.message) for warning in caught)
    assert gap.startswith("plan.yaml, line 5: table factor (age.csv) has no row for age [25,")
    assert unused == "plan.yaml, line 10: discount: is never used"


def run(*arguments):
    return CliRunner().invoke(main, ["build", *map(str, arguments)])


def test_builds_are_reproducible_from_any_folder(build, tmp_path, tmp_path_factory):
    build(RATED, age=AGES + "25+,1\n")
    elsewhere = shutil.copytree(tmp_path, tmp_path_factory.mktemp("other") / "manual")
    assert "factor: left out 1 row" in run(tmp_path).output
    assert run(elsewhere / "plan.yaml", "-o", elsewhere / "again.json").exit_code == 0
    assert (tmp_path / "build" / "test.json").read_bytes() == (elsewhere / "again.json").read_bytes()
    assert rating_engine.load(elsewhere / "again.json").quote({"age": 24})["premium"] == 150


def test_the_command_writes_nothing_after_a_mistake_or_a_strict_warning(build, tmp_path):
    build(RATED, age=AGES)
    (tmp_path / "age.csv").write_text("age,factor\n18-24,1.5\n30+,1\n")
    strict = run(tmp_path, "--strict")
    (tmp_path / "age.csv").write_text("age,factor\n18-24,x\n")
    broken = run(tmp_path)
    assert (strict.exit_code, broken.exit_code) == (2, 2)
    assert "has no row for age" in strict.output
    assert "age.csv, cell B2" in broken.output
    assert not (tmp_path / "build").exists()


def test_the_command_never_overwrites_a_file_of_the_manual(build, tmp_path):
    (tmp_path / "policy.json").write_text('{"age": 30}')
    build(RATED + "tests:\n  t: {policy: policy.json, expect: {premium: 100}}", age=AGES)
    assert run(tmp_path, "-o", tmp_path / "policy.json").exit_code == 2
    assert (tmp_path / "policy.json").read_text() == '{"age": 30}'


def test_a_folder_without_a_manual_is_refused(tmp_path):
    with pytest.raises(exporter.ExportError, match=r"has no plan\.yaml"):
        exporter.build(tmp_path)


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    for name in [name for name in sys.modules if name.startswith("exporter.authoring.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "yaml", None)
    result = run(tmp_path)
    assert result.exit_code == 2
    assert "pip install 'rating-engine[export]'" in result.output


@pytest.mark.parametrize(
    ("formula", "number"),
    [
        ("min(age * 90, 1,500)", "1,500"),
        ("max(age,0,85)", "0,85"),
        ("min(age * 1,250, age + 9)", "1,250"),
        ("2 if age in [1,500, 2,500] else 1", "1,500"),
        ("2 if age in [1,000] else 1", "1,000"),
    ],
)
def test_a_comma_inside_a_number_does_not_make_two_arguments(mistakes, formula, number):
    [mistake] = mistakes(f"\ninputs: {{age: integer}}\nsteps:\n  premium: {formula}")
    assert f"line 4: premium: {number} would be read as two numbers" in mistake


def test_commas_without_spaces_may_still_part_arguments(build):
    plan = build("\ninputs: {x1: integer}\nsteps:\n  y: round(clip(x1,1,500)*2,2) + max(x1,700) + (x1 in [250,600])")
    assert rating_engine.load(plan).quote({"x1": 600})["y"] == 1701
