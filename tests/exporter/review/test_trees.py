"""Review and shaping of boosters and networks, against LightGBM's own predictions."""

import re
from functools import cache
from random import Random

import lightgbm
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
import rating_engine
from examples.synthetic import motor_book
from exporter import ExportError
from exporter.review.pages import drawing
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Feature, Forest, Layer, Network, Tree
from tests.exporter.review.test_reporting import cells, written
from tests.parity.random_forests import SHAPES, plan_of

COLUMNS = ["age", "mileage", "region"]


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    """Laying out and writing the charts takes most of a report's time, and these tests read its figures."""
    monkeypatch.setattr(drawing.Figure, "savefig", lambda _, text, **__: text.write("<svg/>"))


@cache
def book():
    data = motor_book(2_000).astype({"region": "category"})
    claims = data.claim_count + (data.region == "South") * (data.index % 4 == 0)
    return data.assign(mileage=data.mileage.mask(data.index % 9 == 0), claim_count=claims)


@cache
def boosted(trees=8):
    booster = lightgbm.LGBMRegressor(objective="poisson", n_estimators=trees, num_leaves=8, verbose=-1, n_jobs=1)
    booster.fit(book()[COLUMNS], book().claim_count, init_score=np.log(book().exposure))
    return booster, exporter.export(booster, book(), name="frequency", exposure="exposure", quiet=True)


@cache
def stacked():
    """The booster's trees over a GLM, with what each expects."""
    glm = smf.glm("claim_count ~ region", book(), family=sm.families.Poisson(), exposure=book().exposure).fit()
    below, booster = exporter.export(glm, book(), name="glm", exposure="exposure", quiet=True), boosted()[0]
    plan = exporter.export(booster, book(), name="frequency", on_top_of=below, quiet=True)
    return plan, glm.fittedvalues * booster.predict(book()[COLUMNS])


def article(html, name):
    return html.split(f"<h3>{name}</h3>")[1].split("</article>")[0]


def prices(plan):
    return rating_engine.load(plan).score(book()[[each.label for each in plan.inputs]])["frequency"]


def test_partial_dependence_and_experience_are_those_of_lightgbm(tmp_path):
    (booster, _), (plan, expected), data = boosted(), stacked(), book()
    html = written(tmp_path, plan, data, actual="claim_count")
    raw = booster.predict(data[COLUMNS], raw_score=True)
    for column, label, value in (("age", "30", 30), ("region", "South", "South"), ("mileage", "(missing)", np.nan)):
        changed = data[COLUMNS].assign(**{column: value}).astype(data[COLUMNS].dtypes)
        change = np.average(booster.predict(changed, raw_score=True) - raw, weights=data.exposure)
        assert cells(article(html, f"trees: {column}"), label)[1] == f"{np.exp(change):.4f}"
    rows = data.mileage.isna()
    totals = [f"{each[rows].sum():,.1f}" for each in (data.exposure, data.claim_count, expected)]
    assert cells(article(html, "trees: mileage"), "(missing)")[2:5] == totals
    splits = [cells(article(html, "trees"), column)[2] for column in COLUMNS]
    assert splits == [str(count) for count in booster.feature_importances_]
    assert "Lift" in html
    assert "on top of the offset log(glm)" in html


def test_variables_are_found_behind_scaling_statistics_and_components_for_each_item(tmp_path):
    features = [Feature(of="(x - 1) / 2"), Feature(of="statistic"), Feature(of="component")]
    network = Network(name="net", features=features, layers=[Layer(weights=[2, 1, 1], biases=[0])])
    line = {"name": "x", "axes": [{"of": "x", "polynomial": {"degree": 1}}], "coefficients": [0, 2]}
    fields = [{"name": "x", "type": "number"}, {"name": "kind", "type": "text"}]
    keys, columns = [{"name": "kind", "type": "text", "cells": ["a", "b"]}], [{"name": "mean", "numbers": [0, 1]}]
    plan = Plan(
        format_version=2,
        name="fleet",
        inputs=[{"name": "cars", "type": "list", "fields": fields}],
        tables=[{"name": "statistic", "keys": keys, "columns": columns}],
        models=[
            {"name": "component", "link": "identity", "each": "cars", "terms": [line]},
            {"name": "cost", "link": "identity", "each": "cars", "networks": [network]},
        ],
    )
    cars = [{"x": float(x), "kind": kind} for x in (0, 1) for kind in "ab"]
    html = written(tmp_path, plan, pl.DataFrame({"cars": [cars] * 500}))
    assert cells(article(html, "net: x"), "1")[1:] == ["1.5000", "1,000.0"]
    assert cells(article(html, "net: kind"), "a")[1] == "-0.5000"
    assert float(cells(article(html, "net"), "x")[1][:-1]) == pytest.approx(90, abs=2)  # 3² against 1²


def test_a_value_that_was_filled_in_is_still_missing_to_the_network(tmp_path):
    features = [Feature(of="x"), Feature(of="1 if missing(x) else 0"), Feature(of="kind", levels=["a", "b"])]
    network = Network(name="net", features=features, layers=[Layer(weights=[1, 10, 0, 4], biases=[0])])
    inputs = [{"name": "x", "type": "number", "default": "2"}, {"name": "kind", "type": "text", "default": "b"}]
    model = {"name": "cost", "link": "identity", "networks": [network]}
    plan = Plan(format_version=2, name="cost", inputs=inputs, models=[model])
    html = written(tmp_path, plan, pl.DataFrame({"x": [2.0, None], "kind": ["a", None]}))
    assert [cells(article(html, f"net: {name}"), "(missing)")[1] for name in ("x", "kind")] == ["5.0000", "2.0000"]


def test_without_a_book_the_report_lists_what_they_read(tmp_path):
    html = written(tmp_path, plan_of(**SHAPES["both"](Random(1))))
    assert html.count("need a book of policies") == 2


def test_diff_and_impact_tell_of_more_trees():
    (few, old), (many, new) = boosted(), boosted(12)
    (found,) = exporter.diff(old, new)
    assert "was 8 trees of up to 8 leaves, now 12 trees of up to 8 leaves; 4 trees added at the end" in found.summary
    assert ("splits on age", few.feature_importances_[0], many.feature_importances_[0]) in [v[:3] for v in found.values]
    change = (many.predict(book()[COLUMNS]) - few.predict(book()[COLUMNS])) @ book().exposure
    (driver,) = exporter.impact(old, new, book()).drivers
    assert (driver.name, driver.change) == ("trees of frequency", pytest.approx(change))


def test_diff_goes_by_names_and_tells_leaves_from_splits():
    def plan(levels, leaf, weight):
        tree = Tree(
            features=[0],
            thresholds=[0],
            left=[1],
            right=[2],
            level_counts=[1],
            levels=[levels.index("a")],
            leaves=[0, leaf],
        )
        forest = Forest(name="trees", features=[Feature(of="kind", levels=list(levels))], trees=[tree])
        network = Network(name="net", features=[Feature(of="x")], layers=[Layer(weights=[weight], biases=[0])])
        model = {"name": "cost", "link": "log", "forests": [forest], "networks": [network] * bool(weight)}
        inputs = [{"name": "kind", "type": "text"}, {"name": "x", "type": "number"}]
        return Plan(format_version=2, name="cost", inputs=inputs, models=[model])

    assert str(exporter.diff(plan("ab", 1, 1), plan("bca", 1.25, 3))).splitlines() == [
        "forest cost.trees: kind gains the levels c; trees that differ: 1 of 1, starting at tree 1; "
        "their splits are the same, and a leaf moves by up to 0.25 on the link scale",
        "network cost.net: weights and biases that differ: 1 of 2, by up to 2",
    ]
    assert str(exporter.diff(plan("ab", 1, 1), plan("ab", 1, 0))).startswith("network cost.net: removed")


def test_shaping_works_around_the_trees(tmp_path):
    (plan, expected), data = stacked(), book()
    balanced = exporter.rebalance(plan, data, 500.0)
    assert prices(balanced).to_numpy() == pytest.approx((expected * 500 / expected.sum()).to_numpy())
    weighted = exporter.credibility(plan, "region", data, actual="claim_count", k=1e-9)
    ratios = (
        data.claim_count.groupby(data.region, observed=True).sum()
        / prices(weighted).groupby(data.region, observed=True).sum()
    )
    assert np.ptp(ratios.to_numpy()) < 1e-6
    html = written(tmp_path, weighted, data)
    assert "on top of region, the offset log(glm)" in html


def test_a_manual_that_quotes_a_whole_year_is_compared_on_each_exposure_with_the_glm_kept(tmp_path):
    plan, expected = stacked()
    plan.save(tmp_path / "model.json")
    (tmp_path / "manual.yaml").write_text(
        "name: motor\ninputs: {age: integer, mileage: {type: number, optional: yes}, region: text}\n"
        "models:\n  frequency: {file: model.json, inputs: {exposure: 1}}\noutputs: [frequency]\n"
    )
    html = written(tmp_path, exporter.build(tmp_path / "manual.yaml"), book(), actual="claim_count")
    assert cells(article(html, "trees: region"), "South")[4] == f"{expected[book().region == 'South'].sum():,.1f}"


def test_a_booster_on_top_of_a_severity_is_a_severity(tmp_path):
    plan = stacked()[0]
    models = [
        model.replace(offset=model.offset * (model.name != "glm"), source=model.source.replace(family="gamma"))
        for model in plan.models
    ]
    plan = plan.replace(models=models, cases=())
    with pytest.raises(ExportError, match="'frequency' predicts the size of a claim"):
        written(tmp_path, plan, book(), actual="claim_count")


def test_what_makes_no_sense_for_trees_says_so():
    plan = boosted()[1]
    with pytest.raises(ExportError, match=re.escape("'age' is not a term: it is read by frequency.trees (8 trees")):
        exporter.smooth(plan, "age", book())
    with pytest.raises(ExportError, match="a complement needs terms with coefficients"):
        exporter.credibility(plan, "region", book(), actual="claim_count", complement=plan)
