import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import exporter
from exporter import ExportError
from exporter.analysis import books
from exporter.review.impact import totals
from rating_engine.plan.schema import Rule
from tests.exporter.shaping.plans import book, fleet_book, fleet_plan, plan_of, predict, priced_plan, term


@pytest.fixture(scope="module")
def new():
    plan = exporter.override(priced_plan("round(max(m * 2500, 120) + 30, 2)"), "region", {"South": 1.4, "East": 0.8})
    return exporter.cap(plan, "age", high=1.5)


@pytest.fixture(scope="module")
def both(new):
    rows = book().assign(old=predict(priced_plan(), book(), "premium"), new=predict(new, book(), "premium"))
    return rows.assign(change=rows["new"] / rows["old"] - 1)


def test_totals_bands_segments_and_movers_agree_with_pandas_in_any_chunking(new, both, monkeypatch):
    monkeypatch.setattr(books, "CHUNK_ROWS", 700)
    result = exporter.impact(priced_plan(), new, book(), by=["region", "year"], id="policy_id", bands=[0.1], top=5)
    assert result.overall[1:] == pytest.approx((6000, both["old"].sum(), both["new"].sum()))
    bands = both.groupby(pd.cut(both["change"], [-1, -0.1, -1e-9, 1e-9, 0.1, 9]), observed=False)
    assert [band.policies for band in result.bands] == bands.size().tolist()
    assert [band.new for band in result.bands] == pytest.approx(bands["new"].sum().tolist())
    for name, groups in result.segments.items():
        expected = both.groupby(both[name].astype(str))["new"].sum().to_dict()
        assert {group.name: group.new for group in groups} == pytest.approx(expected)
    assert [mover.id for mover in result.increases] == both.nlargest(5, "change")["policy_id"].tolist()
    assert [mover.row - 1 for mover in result.decreases] == both.nsmallest(5, "change").index.tolist()
    assert json.loads(json.dumps(result.to_dict()))["overall"]["change"] == result.overall.change


def test_drivers_add_up_to_the_change(new, both):
    drivers = {driver.name: driver.change for driver in exporter.impact(priced_plan(), new, book()).drivers}
    capped = predict(exporter.cap(priced_plan(), "age", high=1.5), book(), "premium").sum()
    assert drivers == pytest.approx(
        {
            "term m.age": capped - both["old"].sum(),
            "term m.region": both["new"].sum() - 5 * 6000 - capped,
            "step premium": 5 * 6000,
        }
    )


def test_drivers_of_a_large_book_come_from_a_fair_sample_and_say_so(new, both, monkeypatch):
    exact = {driver.name: driver.change for driver in exporter.impact(priced_plan(), new, book()).drivers}
    monkeypatch.setattr(books, "CHUNK_ROWS", 500)
    monkeypatch.setattr(totals, "SAMPLE_ROWS", 2000)
    result = exporter.impact(priced_plan(), new, book().sort_values("region"))
    estimated = {driver.name: driver.change for driver in result.drivers}
    assert 1800 < result.sampled < 2200
    assert estimated["term m.region"] == pytest.approx(exact["term m.region"], rel=0.25)
    assert sum(estimated.values()) == pytest.approx(sum(exact.values()))
    assert f"sample of {result.sampled:,}" in str(result)


def test_a_change_exactly_on_an_edge_is_in_the_milder_band():
    old, new = (plan_of({"x": "number"}, steps=[{"name": "premium", "formula": text}]) for text in ("x", "x + 10"))
    result = exporter.impact(old, new, pl.DataFrame({"x": [100.0, 99.0, 0.0]}))
    assert {band.name: band.policies for band in result.bands if band.policies} == {
        "up 5% to 10%": 1,
        "up 10% to 20%": 1,
        "up over 20%": 1,
    }
    assert result.increases[0] == (3, "", 0, 10, None)


def test_policies_that_one_plan_prices_are_kept_out_of_the_comparison():
    old = fleet_plan()
    table = old.tables[0]
    rates = table.replace(keys=(table.keys[0].replace(cells=("A", "C")),))
    single = Rule(name="single", when="sum(cars.years) == 0", action="decline", message="Too new.")
    rows = pl.concat([fleet_book(), fleet_book().head(1).with_columns(zone=pl.lit("Z"))])
    result = exporter.impact(old, old.replace(tables=(rates,), rules=(single,)), rows)
    assert (result.overall.policies, result.only_old.policies, result.only_new.policies, result.neither) == (1, 4, 1, 1)
    assert (result.only_old.declined, result.invalid) == (1, 4)
    assert result.only_old.examples[0] == (1, "", 430, "declined: Too new.")
    assert "declines 1 and refuses 3" in str(result)


def test_an_output_per_item_is_summed_and_a_table_is_a_driver():
    old = fleet_plan()
    rates = old.tables[0].replace(columns=(old.tables[0].columns[0].replace(numbers=(400.0, 1000.0)),))
    result = exporter.impact(old, old.replace(tables=(rates,)), fleet_book(), output="car_premium", by="zone")
    assert [group.change for group in result.segments["zone"]] == pytest.approx([0, 1], abs=1e-4)
    assert [driver.name for driver in result.drivers] == ["table rate"]


def test_a_new_input_and_term_with_weights():
    old = plan_of({"x": "number"}, intercept=1.0)
    new = plan_of(
        {"x": "integer", "y": "text"}, term("y", [0, np.log(2)], levels={"values": ["a", "b"]}), intercept=1.0
    )
    result = exporter.impact(old, new, pd.DataFrame({"x": 1, "y": ["a", "b"], "w": [3, 1]}), exposure="w")
    assert result.overall.change == pytest.approx(0.25)
    assert result.drivers == [("term m.y", pytest.approx(np.e), pytest.approx(np.e))]


def test_an_input_that_was_unread_may_change_its_type_without_joining_the_drivers():
    doubled = {"name": "premium", "formula": "m * 2"}
    old = plan_of({"y": "integer"}, steps=[doubled | {"formula": "m"}])
    new = plan_of({"y": "text"}, term("y", [0, np.log(3)], levels={"values": ["1", "2"]}), steps=[doubled])
    drivers = exporter.impact(old, new, pd.DataFrame({"y": [1, 2]})).drivers
    assert {driver.name: driver.change for driver in drivers} == pytest.approx({"term m.y": 2, "step premium": 4})


def test_an_empty_book_has_no_change():
    assert exporter.impact(priced_plan(), priced_plan(), book().head(0), by="region").text().startswith("premium: 0.00")


def test_the_output_is_never_guessed():
    plan = plan_of({"x": "number"}, steps=[{"name": "fee", "formula": "x"}])
    with pytest.raises(ExportError, match="name the output to use; the choices are m, fee"):
        exporter.impact(plan, plan, pl.DataFrame({"x": [1.0]}))
