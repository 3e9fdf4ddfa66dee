import numpy as np
import polars as pl
import pytest

import exporter
from exporter import ExportError
from tests.exporter.shaping.plans import book, fleet_book, fleet_plan, motor_plan, plan_of, predict, priced_plan


def test_a_bare_model_is_scaled_by_the_ratio_of_totals():
    before = predict(motor_plan(), book())
    np.testing.assert_allclose(
        predict(exporter.rebalance(motor_plan(), book(), 900), book()), before * 900 / before.sum()
    )


def test_the_target_is_met_after_minimums_fees_and_rounding():
    plan = exporter.rebalance(priced_plan(), book(), 2_500_000)
    assert predict(plan, book(), "premium").sum() == pytest.approx(2_500_000, abs=0.05)


@pytest.mark.system
def test_another_plans_total_is_a_target():
    capped = exporter.cap(priced_plan(), "age", high=1.3)
    total = predict(exporter.rebalance(capped, book(), priced_plan()), book(), "premium").sum()
    assert total == pytest.approx(predict(priced_plan(), book(), "premium").sum(), abs=0.05)


def test_a_table_of_rates_is_scaled_and_declined_policies_count_for_nothing():
    plan = exporter.rebalance(fleet_plan(), fleet_book(), 4000, adjust="rate")
    assert np.nansum(predict(plan, fleet_book(), "premium")) == pytest.approx(4000, abs=0.1)
    a, b = plan.tables[0].columns[0].numbers
    assert (round(a, 2), b / a, plan.models) == (a, pytest.approx(1.25, abs=1e-4), fleet_plan().models)


def test_a_share_moves_as_far_as_the_amounts_beside_it():
    rates = {"name": "rate", "numbers": [500, 0.02], "shares": [1], "share_of": "value", "fallback": "0.125"}
    table = {"name": "rate", "keys": [{"name": "kind", "type": "text", "cells": ["flat", "share"]}], "columns": [rates]}
    parts = {"tables": [table], "steps": [{"name": "premium", "formula": "rate"}], "format_version": 2}
    policies = pl.DataFrame({"kind": ["flat", "share", "other"], "value": 1000})
    plan = exporter.rebalance(plan_of({"kind": "text", "value": "number"}, **parts), policies[:1], 700, adjust="rate")
    assert predict(plan, policies, "premium").tolist() == [700, 28, 0.175]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (1000, {}, "no change to m brings the total"),
        (-5, {}, "above 0"),
        (1e6, {"adjust": "premium"}, "name what to adjust with .*--adjust"),
        (1e6, {"output": "cost"}, "no numeric output 'cost'"),
    ],
)
def test_refusals(target, options, message):
    with pytest.raises(ExportError, match=message):
        exporter.rebalance(priced_plan(), book(), target, **options)


def test_a_book_with_a_refused_policy_has_no_total():
    with pytest.raises(ExportError, match="refuses 1 rows of the book; the first is row 2"):
        exporter.rebalance(priced_plan(), book().head(2).assign(age=[30, 5]), 1000)
