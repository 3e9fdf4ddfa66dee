"""Relativities by another factor, variables that are left out, and missing interactions."""

import numpy as np
import pandas as pd
import patsy
import polars as pl
import pytest

import exporter
from exporter import ExportError
from tests.exporter.review.diagnostics.fits import FAMILIES, LINKS, book, deviance_test, export, figures, glm


def against_base(fitted, rows, column, values, base):
    """Relativities and their 95% limits, from the library's own design matrix."""
    policies = pd.concat([rows.head(1)] * (len(values) + 1), ignore_index=True).assign(**{column: [base, *values]})
    predicted = np.asarray(patsy.dmatrix(fitted.model.formula.split("~")[1], pd.concat([policies, book()])))[
        : len(policies)
    ]
    contrasts = predicted[1:] - predicted[0]
    effects = contrasts @ fitted.params.to_numpy()
    errors = np.sqrt(((contrasts @ fitted.cov_params().to_numpy()) * contrasts).sum(axis=1))
    return np.exp(np.column_stack([effects, effects - 1.959964 * errors, effects + 1.959964 * errors]))


@pytest.mark.parametrize("severity", [False, True])
def test_each_years_relativities_are_those_of_a_fit_to_that_year(severity):
    rows = book()[book().claims > 0] if severity else book()
    text = f"{'average' if severity else 'claims'} ~ region + age + I(age ** 2)"
    more = {"family": FAMILIES.Gamma(LINKS.Log()), "var_weights": "claims"} if severity else {}
    settings = {"actual": "paid", "exposure": "claims"} if severity else {"actual": "claims"}
    found = exporter.relativities_by(export(glm(text, rows, **more), rows), book(), "year", **settings)
    assert found["group"].unique().sort().to_list() == ["2022", "2023", "2024", "2025", "2026"]
    for (term, year), part in found.partition_by("term", "group", as_dict=True).items():
        own, column = rows[rows.year == int(year)], "value" if term == "age" else "level"
        expected = against_base(glm(text, own, **more), own, term, part[column], part.filter("is_base")[column][0])
        assert part.select("relativity", "lower", "upper").to_numpy() == pytest.approx(expected, rel=1e-5)
        assert part["exposure"].sum() == pytest.approx(own["claims" if severity else "exposure"].sum())


def test_a_main_effect_under_an_interaction_is_that_of_the_base_level():
    text, own = "claims ~ region * fuel", book()[book().year == 2024]
    found = exporter.relativities_by(export(glm(text, book()), book()), book(), "year", actual="claims")
    part = found.filter(term="region", group="2024")
    base = part.filter("is_base")["level"][0]
    expected = against_base(glm(text, own), own.assign(fuel="Diesel"), "region", part["level"], base)
    assert part.select("relativity", "lower", "upper").to_numpy() == pytest.approx(expected, rel=1e-4)


def test_what_a_group_cannot_estimate_is_left_empty():
    plan = export(glm("claims ~ region + fuel", book()), book())
    rows = book()[(book().year != 2022) | (book().fuel != "Electric")]
    rows = rows.assign(
        claims=rows.claims.mask((rows.year == 2026) | ((rows.year == 2023) & (rows.fuel == "Diesel")), 0)
    )
    found = exporter.relativities_by(plan, rows, "year", actual="claims").filter(term="fuel")
    empty = found.filter(pl.col("relativity").is_null(), pl.col("group") != "2026").select("group", "level").rows()
    assert empty == [("2022", "Electric"), ("2023", "Diesel")]
    assert found.filter(group="2026")["note"].to_list() == ["Not refitted: it has no claims."] * 3
    assert (
        exporter.relativities_by(plan, rows, "region", actual="claims").filter(term="region")["relativity"].count() == 0
    )
    with pytest.raises(ExportError, match="'policy_id' has a value of its own"):
        exporter.relativities_by(plan, rows, "policy_id", actual="claims")


def test_actual_against_expected_by_a_variable_that_is_left_out(tmp_path):
    rows = book().assign(fuel=book().fuel.mask(book().index < 50))
    fitted = glm("claims ~ age", rows)
    plan = export(fitted, rows)
    found = exporter.actual_against_expected(plan, rows, ["region", "fuel", "mileage", "postcode"], actual="claims")
    totals = rows.assign(expected=fitted.fittedvalues).groupby("region")[["exposure", "claims", "expected"]].sum()
    region = found.filter(variable="region")
    assert region.select("exposure", "actual", "expected").to_numpy() == pytest.approx(totals.to_numpy())
    assert region["upper"].to_numpy() == pytest.approx(1 + 1.959964 / np.sqrt(totals.expected.to_numpy()))
    test = figures(found.rename({"variable": "term"}), "region")
    assert test == deviance_test(glm("claims ~ age + region", rows), fitted)
    assert found.filter(variable="fuel")["level"].to_list() == ["Diesel", "Electric", "Petrol", "(missing)"]
    assert found.filter(variable="mileage")["exposure"].to_numpy() == pytest.approx(rows.exposure.sum() / 10, rel=0.1)
    assert found.filter(variable="postcode")["level"][39] == "(others)"

    rows.to_csv(tmp_path / "book.csv", index=False, sep=";", decimal=",")
    read = exporter.actual_against_expected(plan, tmp_path / "book.csv", list(found["variable"]), actual="claims")
    assert read.select("level", "actual").equals(found.select("level", "actual"))


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_interaction_is_ranked_first_and_a_poor_curve_is_not_taken_for_one(seed):
    rows = book(seed=seed)
    risk = np.exp(1.5 * (rows.age < 28) + 0.9 * ((rows.fuel == "Diesel") & rows.region.isin(["North", "East"])))
    rows = rows.assign(claims=np.random.default_rng(seed).poisson(0.4 * risk * rows.exposure))
    text = "claims ~ age + region + fuel + vehicle_group * vehicle_age + mileage"
    fitted = glm(text, rows)
    ranked = exporter.missing_interactions(export(fitted, rows), rows, actual="claims", top=3)
    assert ranked["term"][0] == "region:fuel" and len(ranked) == 3
    assert figures(ranked, "region:fuel") == deviance_test(glm(f"{text} + region:fuel", rows), fitted)
    assert ranked["adjusted_p_value"][0] == pytest.approx(14 * ranked["p_value"][0])
    assert ranked["p_value"][1] > 1e-4
