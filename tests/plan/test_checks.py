import copy
import math

import pytest

from rating_engine.errors import PlanError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import parse_plan
from tests.plan.documents import GONE, changed, faults_of, full_document, term

BAND, REGION, DENSITY, MILEAGE, CROSS = (f"models[0].terms[{index}]" for index in range(5))
BINS, LEVELS, HINGES, SPLINE = (
    f"{BAND}.axes[0].bins",
    f"{REGION}.axes[0].levels",
    f"{MILEAGE}.axes[0].hinges",
    f"{CROSS}.axes[0].bspline",
)

# A path, the value put there, words of the one fault that follows, and its path if that is another.
MISTAKES = [
    ("format_version", GONE, "is required"),
    ("format_version", 0, "at least 1"),
    ("format_version", "1", "must be a whole number, not '1'"),
    ("name", GONE, "is required"),
    ("name", "../motor", "letters, digits"),
    ("name", "motor\n", r"not 'motor\n'"),
    ("name", "m" * 101, "1 to 100"),
    ("version", "1\r\nSet-Cookie: x", "letters, digits"),
    ("version", 2027.1, "must be text, in quotes, not 2027.1"),
    ("effective.new_business", "01/02/2027", "YYYY-MM-DD"),
    ("effective.renewal", "2027-02-30", "YYYY-MM-DD"),
    ("history[0].operation", "", "is required"),
    ("inputs[0].type", "float", "must be 'number', 'integer'"),
    ("inputs[0].min", 120, "120 is above max, 110"),
    ("inputs[0].min", math.nan, "must be a finite number"),
    ("inputs[0].min", True, "must be a number, not true"),
    ("inputs[0].fitted_min", 90, "above fitted_max"),
    ("inputs[0].default", "old", "'old' is not a whole number"),
    ("inputs[0].default", "111", "is above the input's max, 110"),
    ("inputs[0].values", ["1", "01"], "repeats the value '1'", "inputs[0].values[1]"),
    ("inputs[0].values", ["-1"], "is below the input's min", "inputs[0].values[0]"),
    ("inputs[1].max", 0, "does not apply to an input of type text"),
    ("inputs[1].default", " ", "is blank"),
    ("inputs[2].column", "Region", "'Region' is already the column of 'region'"),
    ("inputs[2].id", "x", "does not apply"),
    ("inputs[4].default", "Basic", "is not among the input's values"),
    ("inputs[6].default", "x", "does not apply to an input of type list"),
    ("inputs[6].id", "licence", "'licence' is not a field of the list"),
    ("inputs[6].fields[0].optional", True, "cannot be optional", "inputs[6].id"),
    ("models[0].ofset", "1", "is an unknown field; did you mean 'offset'?"),
    ("models[0].link", "Log", "must be 'log', 'identity'"),
    ("models[0].power", 2, "does not apply to the log link"),
    ("models[1].power", GONE, "needs a power other than 0"),
    ("models[1].power", 0, "for 0, use the log link"),
    (f"{BAND}.name", "", "is required"),
    (f"{REGION}.name", "band", "repeats the term name 'band'"),
    (f"{BAND}.axes", [], "1 to 8 axes"),
    (f"{BAND}.coefficients", [1, 2, 3], "has 3 coefficients, but its axis needs 2"),
    (f"{CROSS}.coefficients", [1], "has 1 coefficient, but its axes (4 × 3) need 12"),
    (f"{BAND}.coefficients[1]", "0.1", "must be a number, not '0.1'"),
    (f"{BAND}.coefficients[1]", math.inf, "must be a finite number"),
    (f"{BAND}.standard_errors", [1], "has 1 value, but needs 2 or none"),
    (f"{BAND}.standard_errors", [1, -1], "cannot be negative"),
    (f"{BAND}.covariance", [1, 1], "needs 4 or none"),
    (f"{BAND}.credibility", [1, 1.1], "between 0 and 1"),
    (BINS, GONE, "exactly one of levels, bins", f"{BAND}.axes[0]"),
    (f"{BAND}.axes[0].hinges", {}, "not 2", f"{BAND}.axes[0]"),
    (f"{BINS}.closed", GONE, "is required"),
    (f"{BINS}.edges", [16], "at least two edges"),
    (f"{BINS}.edges", [16, 16, 110], "strictly increasing order, but 16 at index 1 follows 16"),
    (f"{BINS}.edges[1]", None, "must be a number, not null"),
    (f"{LEVELS}.values[1]", "North", "repeats the level 'North', first given at index 0"),
    (f"{LEVELS}.values[1]", 2, "must be text, in quotes"),
    (f"{LEVELS}.unseen", "base", "must be 'error' or 'coefficient', not 'base'"),
    (f"{HINGES}.knots", [7, 5], "5 at index 1 follows 7"),
    (f"{SPLINE}.knots", [18, 18, 18, 90, 80, 80, 80], "80 at index 4 follows 90"),
    (f"{SPLINE}.knots", [18, 40, 80], "needs at least 6 knots, not 3"),
    (f"{SPLINE}.knots", [1, 2, 3, 3, 3, 4, 5], "no domain"),
    (f"{SPLINE}.knots", [-1e308] * 3 + [0] + [1e308] * 3, "too far apart"),
    (f"{SPLINE}.degree", -1, "greater than or equal to 0"),
    ("tables[0].file_rows", [2], "needs 3 or none"),
    ("tables[0].columns[0].blanks", [3], "past the last row"),
    ("tables[0].columns[0].fallback", "n/a", "'n/a' is not a finite number"),
    ("tables[0].columns[1].texts", ["A"], "has 1 row, but the first column has 3", "tables[0].columns[1]"),
    ("tables[0].columns[1].numbers", [1, 2, 3], "either numbers or texts", "tables[0].columns[1]"),
    ("tables[0].keys[0].cells", ["basic"], "has 1 cell, but the table has 3 rows"),
    ("tables[0].keys[0].above", "linear", "only to an interpolated key"),
    ("tables[1].keys", [], "a table without keys has one row, not 2"),
    ("tables[1].columns", [], "at least one column"),
    ("rules[0].message", " ", "is required"),
    ("steps[1].formula", 5, "must be text"),
    ("cases[0].expected", {"price": 1}, "'price' is not an output"),
    ("cases[1].expected", {"premium": "1.00"}, "a policy that is invalid has no outputs"),
    ("cases[0].tolerances.frequency", -1, "greater than or equal to 0"),
    ("cases[0].policy", {"a": [[[[[[[[[1]]]]]]]]]}, "nested more than 8 deep"),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake[0])
def test_one_mistake_gives_one_fault_with_its_path(mistake):
    path, value, words, *elsewhere = mistake
    [fault] = faults_of(changed({path: value}))
    assert fault.path == (elsewhere or [path])[0]
    assert words in fault.message


@pytest.mark.parametrize(
    ("marks", "place", "words"),
    [
        ({"blanks": [0, 99]}, "blanks[1]", "is 99, but the last coefficient is"),
        ({"without_data": [1, 1]}, "without_data[1]", "without_data has it already"),
        ({"blanks": [0], "without_claims": [0]}, "without_claims[0]", "blanks has it already"),
    ],
)
def test_a_coefficient_is_marked_once_and_must_exist(marks, place, words):
    [fault] = faults_of(changed({"format_version": 2} | {f"{REGION}.{field}": own for field, own in marks.items()}))
    assert fault.path == f"{REGION}.{place}"
    assert words in fault.message


def test_faults_of_every_kind_are_reported_together():
    changes = {
        "colour": "red",
        f"{BINS}.closed": "both",
        f"{BAND}.coefficients": [1],
        f"{LEVELS}.values[1]": "North",
        f"{DENSITY}.coefficients[0]": "x",
        f"{HINGES}.knots": [7, 5],
        "tables[0].keys[1].cells[1]": "18-24",
        "steps[1].formula": "frequncy * 2",
    }
    document = changed(changes)
    untouched = copy.deepcopy(document)
    assert sorted(fault.path for fault in faults_of(document)) == sorted(changes)
    assert document == untouched


def test_a_newer_format_is_the_only_fault_reported():
    [fault] = faults_of(changed({"format_version": 3, "novelty": 1, "inputs": 5}))
    assert str(fault).startswith("format_version: is 3, but this release reads up to format version 2; upgrade")


def test_a_plan_needs_something_to_output():
    [fault] = faults_of({"format_version": 1, "name": "empty"})
    assert "nothing to output" in fault.message


def test_lists_go_three_deep():
    inner = {"name": "x", "type": "text"}
    for _ in range(3):
        inner = {"name": "x", "type": "list", "fields": [inner]}
    [fault] = faults_of(changed({"format_version": 2, "inputs[6].fields[0]": inner, "inputs[6].id": GONE}))
    assert str(fault) == "inputs[6].fields[0].fields[0].fields[0].type: lists go only 3 deep"


def curve(degree, pieces=1):
    return {"of": "age", "bspline": {"degree": degree, "knots": list(range(pieces + 2 * degree + 1))}}


@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ([curve(11)], "degree: is 11; the limit is 10"),
        ([{"of": "age", "hinges": {"knots": list(range(1001))}}], "the limit is 1,000"),
        ([curve(0)] * 9, "1 to 8 axes, not 9"),
        ([curve(10)] * 3, "is 1,331; the limit is 1,024"),
        ([curve(3, 100)] * 3, "the limit for a term is 20,000,000"),
    ],
)
def test_a_term_past_a_limit_is_refused(axes, words):
    assert any(words in str(fault) for fault in faults_of(changed({BAND: term("large", [0], *axes)})))


def test_terms_within_their_limit_can_pass_the_plans():
    terms = [term(str(index), [0], *[curve(3, 60)] * 3) for index in range(4)]
    assert "the limit is 50,000,000" in faults_of(changed({"models[0].terms": terms}))[-1].message


def test_a_hopeless_plan_lists_only_its_first_faults():
    faults = faults_of(changed({"steps": ["x" * 500] * 5000}))
    assert len(faults) == 1001 and "there are more" in faults[-1].message
    assert max(len(fault.message) for fault in faults) < 100


def test_a_plan_is_checked_once_and_a_changed_copy_again():
    plan = parse_plan(full_document())
    assert check_plan(plan) is check_plan(plan)
    with pytest.raises(PlanError, match="name"):
        check_plan(plan.model_copy(update={"name": ""}))


@pytest.mark.parametrize("name", ["motor 2027-01+b", "fre\u0301quence", "बीमा"])
def test_a_plans_name_may_be_in_any_script(name):
    assert parse_plan(changed({"name": name})).name == name


@pytest.mark.parametrize(
    ("check", "path", "message"),
    [
        ({"of": "age"}, "", "needs a min, a max or values"),
        ({"of": "age", "min": 2, "max": 1}, ".min", "2 is above max, 1"),
        ({"of": "region", "min": 1}, ".of", "region is text"),
        ({"of": "age", "values": ["old"]}, ".values[0]", "'old' is not a whole number"),
        ({"of": "age", "min": 1, "optional": True}, ".optional", "names no optional input"),
    ],
)
def test_a_models_check_is_itself_checked(check, path, message):
    (fault,) = faults_of(changed({"format_version": 2, "models[0].checks": [{"name": "limit", **check}]}))
    assert fault.path == f"models[0].checks[0]{path}"
    assert message in fault.message
