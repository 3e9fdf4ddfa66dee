"""Parity must pass on a sound plan and, above all, fail on a wrong one."""

import math

import polars as pl
import pytest
from click.testing import CliRunner

import rating_engine
from rating_engine.cli.main import main
from rating_engine.parity import assert_parity, check_parity
from rating_engine.parity.cases import reference_cases
from tests.parity.plans import plan_of
from tests.server.running import serve


def motor(coefficient=0.12, closed="left", above="linear", density_closed="left"):
    mileage = {"of": "mileage", "bins": {"edges": [0, 5, 10, 15], "closed": closed}}
    age = {"of": "age", "bspline": {"degree": 2, "knots": [18, 18, 18, 40, 80, 80, 80], "above": above}}
    density = {"of": "log(density)", "bins": {"edges": [0, 5, 11], "closed": density_closed}}
    terms = [
        {"name": "mileage", "axes": [mileage], "coefficients": [0, coefficient, 0.28]},
        {"name": "age", "axes": [age], "coefficients": [0.6, 0.1, -0.1, 0.2]},
        {"name": "density", "axes": [density], "coefficients": [0, 0.2]},
    ]
    return plan_of(
        {"mileage": "number", "age": "number", "density": "number"},
        models=[{"name": "frequency", "link": "log", "intercept": -2.1, "terms": terms}],
        steps={"premium": "round(frequency * 1800, 2)"},
    )


TAMPERINGS = {
    "nudged coefficient": {"coefficient": 0.12 + 1e-10},
    "flipped closure": {"closed": "right"},
    "changed tail": {"above": "constant"},
}


def run(*arguments, **settings):
    result = CliRunner().invoke(main, ["parity", *map(str, arguments)], catch_exceptions=False, **settings)
    return result.exit_code, result.output


def saved(plan, path):
    plan.save(path)
    return path


@pytest.fixture
def plan(tmp_path):
    return saved(motor().replace(cases=reference_cases(motor())), tmp_path / "motor.json")


def book_of(tmp_path, suffix="csv", **changes):
    """Drivers aged 18, for whom the spline is its first coefficient. The last policy is out of range."""
    frequencies = [math.exp(-2.1 + 0.6 + effect) for effect in (0, 0.12, 0.28)]
    columns = {"mileage": [3.6, 7.2, 12, 40], "age": 18, "density": 10, "frequency": [*frequencies, None]}
    frame = pl.DataFrame(columns | {"charged": [401.63, 452.84, 531.41, None]} | changes, strict=False)
    getattr(frame, f"write_{suffix}")(path := tmp_path / f"book.{suffix}")
    return path


def test_a_sound_plan_passes(plan):
    status, output = run(plan)
    assert (status, output.count("all agree")) == (0, 2)
    assert_parity(plan)


@pytest.mark.parametrize("tampering", TAMPERINGS)
def test_a_tampered_plan_fails_its_cases(tampering, tmp_path):
    tampered = motor(**TAMPERINGS[tampering]).replace(cases=reference_cases(motor()))
    status, output = run(saved(tampered, tmp_path / "motor.pb"))
    assert status == 1
    assert "frequency is" in output
    with pytest.raises(AssertionError, match="Parity FAILED"):
        assert_parity(tampered)


@pytest.mark.parametrize("changes", [*TAMPERINGS.values(), {"density_closed": "right"}], ids=str)
def test_a_tampered_engine_fails_at_the_boundaries(changes):
    report = check_parity(motor(), target=rating_engine.load(motor(**changes)))
    assert report.mismatched
    assert not report


def test_a_flipped_closure_is_reported_at_its_edges():
    report = check_parity(motor(), target=rating_engine.load(motor(closed="right")), only="boundaries")
    assert {one.policy for one in report.comparisons[0].worst} >= {"mileage = 5", "mileage = 10"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_book_with_the_right_answers_passes(plan, tmp_path, suffix):
    status, output = run(plan, book_of(tmp_path, suffix), "--expected", "charged", "--expected", "frequency")
    assert status == 0
    assert "4 policies, 6 values, all agree" in output


def test_the_worst_rows_come_first(plan, tmp_path):
    book = book_of(tmp_path, charged=[401.64, 400, 531.41, None])
    status, output = run(plan, book, "--expected", "premium=charged")
    assert status == 1
    assert output.splitlines()[1:3] == [
        "  policy 2: premium is 452.84, expected 400.0",
        "  policy 1: premium is 401.63, expected 401.64",
    ]
    assert "1 differ" in run(plan, book, "--expected", "charged", "--tolerance", "0.01")[1]
    assert run(plan, book, "--expected", "charged", "--relative-tolerance", "0.2")[0] == 0


@pytest.mark.parametrize(
    "charged",
    [
        [401.63, 452.84, 531.41, 600.0],
        [401.63, None, 531.41, None],
        [401.63, math.nan, 531.41, None],
        [401.63, math.inf, 531.41, None],
    ],
    ids=["price for an invalid policy", "blank for a priced one", "nan", "infinity"],
)
def test_no_tolerance_covers_a_missing_number(plan, tmp_path, charged):
    book = book_of(tmp_path, "parquet", charged=charged)
    assert check_parity(plan, book, expected="charged", relative_tolerance=1.0).mismatched == 1


@pytest.mark.parametrize(("error", "holds"), [(5e-11, True), (5e-10, False)])
def test_large_contributions_widen_the_tolerance_in_proportion(tmp_path, error, holds):
    term = {"name": "x", "axes": [{"of": "x", "hinges": {}}], "coefficients": [1]}
    plan = plan_of({"x": "number"}, models=[{"name": "m", "link": "log", "intercept": -100, "terms": [term]}])
    pl.DataFrame({"x": [100.0], "m": [1 + error]}).write_csv(tmp_path / "book.csv")
    assert bool(check_parity(plan, tmp_path / "book.csv", expected="m")) == holds


def test_outputs_that_are_not_numbers_must_be_equal(tmp_path):
    steps = {"size": '"big" if x > 1 else "small"', "big": "x > 1", "day": 'date("2027-01-01") + floor(x)'}
    plan, book = plan_of({"x": "number"}, steps=steps), tmp_path / "book.csv"
    book.write_text("x,size,big,day\n2,big,yes,2027-01-03\n0,big,no,2027-01-01\n0,small,no,2027-01-02\n")
    report = check_parity(plan, book, expected=list(steps))
    assert {(one.policy, one.output) for one in report.comparisons[0].worst} == {
        ("policy 2", "size"),
        ("policy 3", "day"),
    }


def test_a_comparison_of_nothing_does_not_pass(plan, tmp_path):
    (tmp_path / "empty.csv").write_text("mileage,age,density,charged\n")
    (tmp_path / "refused.csv").write_text("mileage,age,density,charged\n99,18,10,\n")
    for arguments in (
        (plan, tmp_path / "empty.csv", "--expected", "charged"),
        (plan, tmp_path / "refused.csv", "--expected", "charged"),
        (saved(motor(), tmp_path / "bare.json"), "--only", "cases"),
        (saved(plan_of({"x": "number"}, steps={"y": "x / 0"}), tmp_path / "never.json"),),
    ):
        status, output = run(*arguments)
        assert (status, "no policy had a price" in output) == (1, True), arguments


def test_a_request_that_makes_no_sense_is_not_run(plan, tmp_path):
    book = book_of(tmp_path)
    for arguments, cause in [
        ((book,), "--expected"),
        (("--expected", "charged"), "none was given"),
        ((book, "--expected", "chraged"), "charged"),
        ((book, "--expected", "price=charged"), "frequency, premium"),
        ((book, "--expected", "charged", "--expected", "age"), "two columns"),
        ((book, "--expected", "charged", "--tolerance", "nan"), "finite"),
        (("--served-as", "motor"), "--target"),
    ]:
        status, output = run(plan, *arguments)
        assert (status, cause in output) == (2, True), output


def test_a_live_server(plan, tmp_path):
    (served := tmp_path / "served").mkdir()
    motor().save(served / "same.json")
    for number, changes in enumerate(TAMPERINGS.values()):
        motor(**changes).replace(name=f"other{number}").save(served / f"other{number}.json")
    (token := tmp_path / "token").write_text("a-long-enough-secret-for-this-test\n")
    with serve(served, "--token-file", str(token)) as server:
        target = ("--target", server.target, "--token-file", token)
        assert run(plan, *target)[0] == 0
        assert run(plan, book_of(tmp_path), "--expected", "charged", *target)[0] == 0
        for number in range(len(TAMPERINGS)):
            status, output = run(plan, *target, "--served-as", f"other{number}")
            assert (status, "different content" in output) == (1, True)
        assert run(plan, book_of(tmp_path), "--expected", "frequency", *target, "--served-as", "other0")[0] == 1
        assert run(plan, *target, "--served-as", "absent")[0] == 2
        assert run(plan, "--target", server.target, env={"RATING_TOKEN": None})[0] == 2
