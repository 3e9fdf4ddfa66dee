"""Coefficients marked as blank, without data or without claims, through shaping and review."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import exporter
import rating_engine
from exporter import ExportError
from tests.exporter.shaping.plans import plan_of, term, term_of

PLACEHOLDER = np.log(7.7777)
MARKS = {"blanks": [2], "without_data": [3], "without_claims": [4]}
ROWS = pd.DataFrame({"x": [1, 1, 2, 2, 5], "claims": [1, 0, 2, 1, 0]})


def levels(marks=MARKS, effects=(0, 0.2, PLACEHOLDER, 0.1, -27)):
    effect = term("x", effects, levels={"values": list("12345")}, extra={**marks, "standard_errors": [0.1] * 5})
    return plan_of({"x": "integer"}, effect, format_version=2)


def curve():
    spline = {"degree": 2, "knots": [0, 0, 0, 2, 4.5, 6, 8, 10, 10, 10]}
    effect = term(
        "x", [0, 0.1, 0.3, 0.2, 0.1, 0.3, PLACEHOLDER], bspline=spline, extra={"blanks": [6], "without_data": [1]}
    )
    return plan_of({"x": "number"}, effect, format_version=2)


def marks(plan):
    return {mark: list(cells) for mark in MARKS if (cells := getattr(term_of(plan, "x"), mark))}


def test_a_selection_clears_only_its_own_levels():
    overridden = exporter.override(levels(), "x", {3: 1.1})
    assert marks(overridden) == {"without_data": [3], "without_claims": [4]}
    assert "3 from no estimate to 1.1" in overridden.history[-1].description
    assert exporter.override(overridden, "x", {4: 1, 5: 0.5}).format_version == 1
    grouped = exporter.group_levels(levels(), "x", [[1, 3, 5]], pd.DataFrame({"x": [1, 1, 1, 3, 5]}))
    assert marks(grouped) == {"without_data": [3]}
    assert exporter.relativity(grouped, "x", 3, 2) == pytest.approx(0.75 / np.exp(0.2))


def test_credibility_replaces_the_marked_term():
    rows = pd.DataFrame({"x": [1, 2, 3], "claims": [1, 1, 1]})
    plan = exporter.credibility(levels(), "x", rows, actual="claims", k=1)
    assert marks(plan) == {}
    assert rating_engine.load(plan).quote({"x": 3})["m"] == pytest.approx((1 + np.exp(0.2)) / 2)


def test_other_operations_keep_the_marks():
    capped = exporter.cap(levels(), "x", low=0.5, high=2)
    assert "moving 1 of 5" in capped.history[-1].description
    for plan in (capped, exporter.rebase(levels(), "x", 2), exporter.rebalance(levels(), ROWS, 10)):
        assert marks(plan) == MARKS


def test_smoothing_names_the_levels_that_it_starts_to_price():
    smoothed = exporter.smooth(levels({"blanks": [2], "without_data": [3]}, [0, 0.2, 9, 0.1, 0.4]), "x", ROWS, 1, 2)
    assert marks(smoothed) == {}
    assert "now prices 3, 4" in smoothed.history[-1].description


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda: exporter.smooth(levels(), "x", ROWS), "5 had no claims"),
        (lambda: exporter.rebase(levels(), "x", 3), "cannot be the base"),
        (lambda: exporter.rebase(levels(), "x", 5), "cannot be the base"),
        (lambda: exporter.rebase(curve(), "x", 9), "cannot be the base"),
        (lambda: exporter.group_levels(levels(), "x", [[4, 5]], ROWS), "no level of the group 4, 5 has claims"),
        (lambda: exporter.override(levels({"without_claims": [0]}, [0, 27, 27, 27, 27]), "x", {1: 0.8}), "rebase it"),
    ],
)
def test_nothing_builds_on_a_placeholder_or_a_runaway(operation, message):
    with pytest.raises(ExportError, match=message):
        operation()


def test_bands_refuse_and_note_the_same_values_as_their_curve():
    rows = pd.DataFrame({"x": [*np.random.default_rng(0).uniform(0, 10, 500), 4.5, 8, np.nextafter(8, 0), 10]})
    before, after = (rating_engine.load(plan).score(rows) for plan in (curve(), exporter.band(curve(), "x")))
    assert list(after["m"].isna()) == list(rows.x >= 8)
    assert list(after["notes"].notna()) == list(rows.x < 4.5)
    np.testing.assert_allclose(after["m"], before["m"], rtol=0.01)


def many_levels():
    effects = np.append(PLACEHOLDER, np.linspace(-0.1, 0.1, 199))
    effect = term("x", effects, levels={"values": [f"L{n}" for n in range(200)]}, extra={"blanks": [0]})
    return plan_of({"x": "text"}, effect, format_version=2)


def crossed():
    axes = [{"of": "x", "levels": {"values": ["a", "b"]}}, {"of": "y", "polynomial": {"degree": 1}}]
    cross = {"name": "x", "axes": axes, "coefficients": [0, 0.1, PLACEHOLDER, 0], "blanks": [2]}
    return plan_of({"x": "text", "y": "number"}, cross, format_version=2)


@pytest.mark.parametrize("make", [levels, curve, many_levels, crossed])
def test_review_never_shows_a_placeholder(tmp_path, make):
    plan = make()
    flags = exporter.report(plan, tmp_path / "report.html")
    assert any(flag.kind == "Unsupported" and "refused" in flag.message for flag in flags)
    html = (tmp_path / "report.html").read_text()
    assert not any(f">{text}<" in html for text in ("7.7777", "7.78", "nan"))

    exporter.manual(plan, tmp_path / "manual.xlsx")
    cells = [cell for sheet in openpyxl.load_workbook(tmp_path / "manual.xlsx") for row in sheet.values for cell in row]
    assert "not estimated, so refused" in cells
    assert not [x for x in cells if isinstance(x, float) and np.isclose(x, [7.7777, PLACEHOLDER]).any()]

    bare = plan.replace(models=[plan.models[0].replace(terms=())])
    assert "7.7777" not in str(exporter.diff(bare, plan))


def test_a_diff_shows_a_blank_as_not_priced():
    (change,) = exporter.diff(levels(), exporter.override(levels(), "x", {3: 1.1}))
    assert change.values == [("3", None, pytest.approx(1.1), None)]
    assert "no longer marked as not estimated, so refused: 3" in change.summary
