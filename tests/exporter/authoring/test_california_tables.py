"""Hand-made spreadsheet exports of auto rates: the sound ones are read, and the broken ones reported by row."""

import csv
import re
import warnings

import pytest

import rating_engine

pytestmark = pytest.mark.shared_data

# The start of each file's name, with what a manual has to declare about it.
SOUND = {
    "CA_zip": "keys: [zip]",
    "base_rates": "keys: [coverage]",
    "annual_mileage": "keys: {annual_mileage: {match: range, bands: up_to_next}}",
    "auto_usage": "keys: [automobile_use]",
    "fallback_vehicle": (
        "keys: {msrp_range: {match: range, bands: from_previous}}, values: {grg: {}, vsd: {type: text}}"
    ),
    "model_year": "keys: {year: {type: integer, match: range, low: min_year}}",
    "single_auto": "keys: [coverage]",
    "bi_limits": "keys: [bi_limits]",
    "drg_deductible": "keys: {drg: {type: integer}, deductible: across}",
    "federal": "keys: {eligible: {type: boolean}}",
    "grg_deductible": "keys: {grg: {type: integer}, deductible: across}",
    "lrg_code": "keys: {lrg: {type: integer}}",
    "mpc_coverage": "keys: {limit: {type: integer}}",
    "pd_limits": "keys: {limit: {type: integer, scale: 1000}}",
    "transporation": "keys: [coverage]",
    "transportation": "keys: {eligible: {type: boolean, column: eligbile}}",
    "um_limits": "keys: [limits]",
    "car_safety": "keys: [safety_code]",
    "good_driver": "keys: {eligible: {type: boolean}}",
    "inexperienced": "keys: [coverage]",
    "loyalty": "keys: {tenure_years: {type: integer, match: range, unit: years}}",
    "mature": "keys: {eligible: {type: boolean}}",
    "mulitple": "keys: [additional_policies]",
    "student_away": "keys: [coverage]",
    "base_driver": (
        "keys: {coverage: exact, assigned_driver: {type: boolean}, "
        "marital_status: {replace: &others {All Not Specifically Listed: '*'}}, "
        "years_driving: {type: integer, match: range, replace: *others}}, values: factor"
    ),
    "driving_safety": "keys: {rate_level: {type: integer}}",
    "safety_driver": "keys: [violation_type]",
    "years_liscensed": (
        "keys: {coverage: exact, assigned_driver: {type: boolean}, "
        "years_licensed: {type: integer, match: range, replace: {All Not Listed: '*'}}}, values: factor"
    ),
}
VEHICLES = (
    "keys: {year: exact, make: exact, model: &blank {replace: {'': none}}, series: *blank, package: *blank, "
    "style: *blank, engine: *blank}, values: {grg: {}, drg: {}, lrg: {}, vsd: {type: text}}"
)
BROKEN = {
    "rental_car": ("keys: [limits]", ["row 4: has 3 cells", "row 6: has 3 cells", "row 7: has 3 cells"]),
    "percentage_use": ("keys: [key]", ["row 2: has 7 cells", "row 3: has 7 cells", "row 4: has 7 cells"]),
    "good_student": ("keys: {eligible: {type: boolean}}", ["cell A3: 'ne' is not true or false"]),
}


@pytest.fixture
def files(shared_data):
    return sorted((shared_data / "rate_tables" / "california_auto").glob("*/*.csv"))


@pytest.fixture
def manual(files):
    def manual(start, settings, formula="1"):
        [path] = [path for path in files if path.name.startswith(start)]
        return f"\ntables:\n  t: {{file: '{path}', {settings}}}\nsteps:\n  factor: {formula}"

    with warnings.catch_warnings(action="ignore"):
        yield manual


def test_no_file_is_left_out(files):
    assert len(files) == len(SOUND) + len(BROKEN) + 1


@pytest.mark.parametrize("start", SOUND)
def test_a_sound_table_is_read_whole(build, manual, files, start):
    [table] = build(manual(start, SOUND[start])).tables
    with next(path for path in files if path.name == table.file).open(encoding="utf-8", newline="") as file:
        assert set(table.file_rows) == {number for number, row in enumerate(csv.reader(file), 1) if any(row)} - {1}


@pytest.mark.parametrize(
    ("start", "lookup", "factor"),
    [
        ("annual_mileage", "t(1449.5).bipd", 0.617),
        ("annual_mileage", "t(99000).coll", 1.322),
        ("fallback_vehicle", "t(2200.5).grg", 2),
        ("model_year", "t(2027).coll_factor", 1.22),
        ("drg_deductible", 't(4, "1000W/20%")', 0.07),
        ("pd_limits", "t(15000)", -0.03),
        ("loyalty", "t(2).bipd_factor + t(4).bipd_factor", 0.15),
        ("base_driver", 't("BIPD", False, "M", 7)', 1.123),
        ("base_driver", 't("U", True, "M", 90)', 1.147),
        ("years_liscensed", 't("BIPD", True, 49)', 0.873),
    ],
)
def test_a_lookup_gives_the_printed_factor(build, manual, start, lookup, factor):
    assert rating_engine.load(build(manual(start, SOUND[start], lookup))).quote({})["factor"] == factor


@pytest.mark.parametrize("start", BROKEN)
def test_a_broken_table_is_reported_by_row(mistakes, manual, start):
    settings, expected = BROKEN[start]
    found = mistakes(manual(start, settings))
    assert len(found) == len(expected)
    assert all(mistake.startswith(start) and cause in mistake for mistake, cause in zip(found, expected, strict=True))


def test_vehicle_rows_that_conflict_are_reported_and_those_that_repeat_are_not(mistakes, manual, files):
    with next(path for path in files if path.name.startswith("vehicle_ratings")).open(newline="") as file:
        rows = {number: [cell.strip() for cell in row] for number, row in enumerate(csv.reader(file), 1)}
    found = mistakes(manual("vehicle_ratings", VEHICLES))
    pairs = [re.search(r"row (\d+) .* conflicts with row (\d+)", mistake).groups() for mistake in found[:-1]]
    assert len(pairs) == 100
    assert "there are more" in found[-1]
    for one, other in ((rows[int(one)], rows[int(other)]) for one, other in pairs):
        assert one[:7] == other[:7]
        assert one[8:] != other[8:]
