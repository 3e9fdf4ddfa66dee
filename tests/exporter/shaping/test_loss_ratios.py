import numpy as np
import pandas as pd
import polars as pl
import pytest

import exporter
from exporter import ExportError
from rating_engine.plan.plans import parse_plan
from tests.exporter.shaping.plans import book, fleet_book, fleet_plan, motor_plan, plan_of, predict, term, term_of

# Loss ratios of 60%, 75% and 45%, and 60% in all.
DATA = pd.DataFrame(
    {
        "use": list("abc"),
        "years": [20, 8, 5],
        "earned": [2000, 1000, 1000],
        "paid": [1200, 750, 450],
        "n": [400, 100, 25],
    }
)
MODEL = plan_of(
    {"use": "text"}, term("use", np.log([1, 1.25, 2, 3]), levels={"values": list("abcd")}), intercept=np.log(100)
)


def manual(formula="round(100 * use_factor, 2)", numbers=(1, 1.25, 2, 3), **key):
    keys = [{"name": "use", "type": "text", "cells": list("abcd"), **key}]
    return parse_plan(
        {
            "format_version": 1,
            "name": "manual",
            "inputs": [{"name": "use", "type": "text"}],
            "tables": [{"name": "use_factor", "keys": keys, "columns": [{"name": "factor", "numbers": list(numbers)}]}],
            "steps": [{"name": "premium", "formula": formula}],
        }
    )


@pytest.mark.parametrize("premium", [{"premium": "earned"}, {"exposure": "years"}], ids=["column", "plan"])
@pytest.mark.parametrize(("plan", "name", "price"), [(MODEL, "use", "m"), (manual(), "use_factor", "premium")])
def test_a_case_worked_by_hand(plan, name, price, premium):
    shaped = exporter.loss_ratio_relativities(plan, name, DATA, actual="paid", k=0, **premium)
    assert predict(shaped, pd.DataFrame({"use": list("abcd")}), price) == pytest.approx([100, 156.25, 150, 300])
    assert shaped.history[-1].operation == "loss ratio"
    assert "60.0%. Rates change by -25.00% (c) to +25.00% (b)" in shaped.history[-1].description


def test_the_square_root_rule_with_no_change_as_the_complement():
    options = {"actual": "paid", "premium": "earned", "claims": "n", "full_credibility": 400}
    working = exporter.loss_ratios(MODEL, "use", DATA, **options)
    assert working["loss_ratio"].to_list() == pytest.approx([0.6, 0.75, 0.45, None])
    assert working["z"].to_list() == [1, 0.5, 0.25, 0]
    assert working["proposed"].to_list() == pytest.approx([1, 1.25 * 1.125, 2 * 0.9375, 3])
    shaped = exporter.loss_ratio_relativities(MODEL, "use", DATA, **options)
    assert np.exp(term_of(shaped, "use").coefficients) == pytest.approx(working["proposed"].to_list())
    assert predict(shaped, DATA) @ DATA["years"] == pytest.approx(4000)


def test_with_full_credibility_every_level_ends_at_one_loss_ratio():
    shaped = exporter.loss_ratio_relativities(motor_plan(), "age", book(), actual="claim_count", k=0)
    bands = pd.cut(book()["age"], term_of(shaped, "age").axes[0].bins.edges, right=False)
    totals = (
        book().assign(premium=predict(shaped, book())).groupby(bands, observed=True)[["claim_count", "premium"]].sum()
    )
    overall = book()["claim_count"].sum() / predict(motor_plan(), book()).sum()
    np.testing.assert_allclose(totals["claim_count"] / totals["premium"], overall)


def test_a_table_of_the_policy_that_each_item_is_priced_from():
    data = fleet_book().with_columns(earned=100, paid=pl.Series([90, 30] * 3))
    shaped = exporter.loss_ratio_relativities(fleet_plan(), "rate", data, actual="paid", premium="earned", k=0)
    assert shaped.tables[0].columns[0].numbers == (600, 250)


def test_by_default_noise_moves_nothing():
    data = pd.DataFrame({"use": list("aabb"), "earned": 100, "paid": [0, 120, 10, 120]})
    assert exporter.loss_ratios(MODEL, "use", data, actual="paid", premium="earned")["z"].to_list() == [0] * 4


def test_grouped_levels_stay_together():
    grouped = exporter.group_levels(MODEL, "use", [["b", "c"]], DATA, exposure="years")
    working = exporter.loss_ratios(grouped, "use", DATA, actual="paid", premium="earned", k=0)
    assert working["rate_change"].to_list() == pytest.approx([0] * 4)


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [
        (manual("100 * (1 - use_factor)", (0.1, 0.2, 0.3, 0.4)), {}, "is a discount, surcharge or divisor"),
        (manual("100 * (1 + use_factor / 100)"), {}, "is a discount, surcharge or divisor"),
        (manual("use_factor * use_factor('a')"), {}, "looks it up in 2 ways"),
        (manual(), {"claims": "n"}, "both the column of claim counts and"),
        (manual(), {"premium": "earned", "exposure": "years"}, "takes no output or exposure"),
        (manual(), {"premium": "none", "k": 1}, "row 1 has losses but no premium"),
        (manual(), {"premium": "earned"}, "give k"),
        (manual(), {"actual": "some", "k": 0}, "c has no losses"),
    ],
)
def test_refusals(plan, options, message):
    with pytest.raises(ExportError, match=message):
        exporter.loss_ratios(plan, "use_factor", DATA.assign(none=0, some=[1, 1, 0]), **{"actual": "paid", **options})


def test_rows_outside_the_bins_move_with_the_base_and_the_premium_is_kept():
    bins = {"edges": [18, 25, 30], "closed": "left", "above": "zero"}
    plan = plan_of({"age": "number"}, term("age", np.log([2, 1]), bins=bins), intercept=np.log(100))
    rows = pd.DataFrame({"age": [20, 27, 50], "earned": [200, 100, 100], "paid": [60, 90, 50]})
    shaped = exporter.loss_ratio_relativities(plan, "age", rows, actual="paid", premium="earned", k=0)
    # Loss ratios of 30% and 90% leave the young at two thirds of the base, and 400 is shared as 2 : 3 : 3.
    assert predict(shaped, rows) == pytest.approx([100, 150, 150])


def test_a_large_k_is_written_out():
    shaped = exporter.loss_ratio_relativities(MODEL, "use", DATA, actual="paid", premium="earned", k=2e6)
    assert "K = 2,000,000 of premium" in shaped.history[-1].description
