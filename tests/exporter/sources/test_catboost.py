"""CatBoost's traps, each against the library's own `predict`."""

import json
from functools import reduce

import catboost
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import exporter
from exporter.cli.convert import convert
from tests.exporter.sources.conformance import held_out_rows, training_rows
from tests.exporter.sources.fits.catboost_fits import FEATURES, LEVELS, QUICK, sums, with_gaps
from tests.exporter.sources.library_parity import assert_same_prices, refusal


def fitted(data, fit=None, **settings):
    """The response rewards combinations of columns."""
    pattern = (data.region < "O") ^ (data.vehicle_group > "B") ^ (data.mileage > 7) & (data.fuel == "Petrol")
    model = catboost.CatBoostRegressor(**QUICK | LEVELS | settings)
    return model.fit(data[FEATURES], data.claim_amount / 300 + 2 * pattern, **fit or {})


def exported(model, data, **options):
    return exporter.export(model, data, **{"exposure": None, "quiet": True} | options)


@pytest.mark.parametrize(
    "settings",
    [
        {"grow_policy": "Lossguide", "max_leaves": 9, "depth": 6},
        {"grow_policy": "Depthwise", "nan_mode": "Max", "min_data_in_leaf": 300},
        {"simple_ctr": ["Buckets:TargetBorderCount=3", "BinarizedTargetMeanValue", "Borders:TargetBorderCount=2"]},
    ],
    ids=str,
)
def test_each_way_of_fitting(settings):
    data, rows = with_gaps(training_rows()), with_gaps(held_out_rows())
    model = fitted(data, **settings)
    assert_same_prices(exported(model, data), rows, model.predict(rows[FEATURES]))


def test_statistics_of_combinations_are_tables_that_price_new_combinations_but_not_new_levels():
    data, rows = with_gaps(training_rows()), with_gaps(held_out_rows())
    data = data[(data.region != "North") | (data.vehicle_group != "A")]
    model = fitted(data, max_ctr_complexity=4, depth=6, iterations=20, model_size_reg=0, nan_mode="Max")
    plan = exported(model, pd.concat([data, data.head(1).assign(region="Atlantis")]))
    keys = [key for table in plan.tables for key in table.keys]
    assert all(any(sign in key.of for key in keys) for sign in ("missing(", "=="))
    assert any("*" in key.cells for key in keys)
    rows = pd.concat([rows, rows.assign(region="North", vehicle_group="A")])
    assert_same_prices(plan, rows, model.predict(rows[FEATURES]))
    assert refusal(plan, rows.dropna().iloc[0], region="Atlantis") == ("unseen_level", "region")


def test_whole_numbers_and_booleans_as_levels_with_early_stopping_and_a_scale():
    def columns(rows):
        return pd.DataFrame({"age band": rows.age // 10, "north": rows.region == "North", "density": rows.density})

    data, rows = columns(training_rows()), columns(held_out_rows())
    settings = {"iterations": 200, "loss_function": "Tweedie:variance_power=1.5", "one_hot_max_size": 1}
    model = catboost.CatBoostRegressor(**QUICK | settings, cat_features=["age band", "north"], early_stopping_rounds=3)
    model.fit(data, training_rows().claim_count, eval_set=(rows, held_out_rows().claim_count))
    model.set_scale_and_bias(0.9, 0.1)
    plan = exported(model, data)
    assert len(plan.models[0].forests[0].trees) == model.best_iteration_ + 1 < 200
    assert_same_prices(plan, rows, model.predict(rows))
    assert refusal(plan, rows.iloc[0], **{"age band": 77}) == ("unseen_level", "age band")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, folder = fitted(training_rows()), tmp_path_factory.mktemp("catboost")
    for form in ("cbm", "json"):
        model.save_model(str(folder / f"model.{form}"), form)
    return model, folder


def test_the_command_line_reads_a_binary_file_with_its_training_rows(saved, tmp_path):
    (model, folder), rows = saved, held_out_rows()
    training_rows().to_csv(tmp_path / "rows.csv", index=False)
    options = ["-o", str(tmp_path / "plan.pb"), "--no-exposure", "--data", str(tmp_path / "rows.csv")]
    assert CliRunner().invoke(convert, [str(folder / "model.cbm"), *options], catch_exceptions=False).exit_code == 0
    assert_same_prices(exporter.read(tmp_path / "plan.pb"), rows, model.predict(rows[FEATURES]))


def test_a_file_needs_the_levels_as_they_were_fitted(saved):
    (model, folder), data, rows = saved, training_rows(), held_out_rows()
    with pytest.raises(exporter.ExportError, match="only hashes of its levels"):
        exporter.read(folder / "model.json", exposure=None)
    with pytest.raises(exporter.ExportError, match="'fuel' lacks levels"):
        exporter.read(folder / "model.json", exposure=None, data=data.assign(fuel=data.fuel.str.upper()))
    plan = exporter.read(folder / "model.json", exposure=None, data=data, quiet=True)
    assert_same_prices(plan, rows, model.predict(rows[FEATURES]))


def test_a_binary_file_that_is_cut_off_is_refused(saved, tmp_path):
    (tmp_path / "model.cbm").write_bytes((saved[1] / "model.cbm").read_bytes()[:2_000])
    with pytest.raises(exporter.ExportError, match="damaged or cut off"):
        exporter.read(tmp_path / "model.cbm", exposure=None)


@pytest.mark.parametrize(
    ("place", "value", "named"),
    [
        (("oblivious_trees", 1, "splits", 0, "split_index"), 10**6, "tree 1: split_index"),
        (("oblivious_trees", 1, "splits"), [{"split_index": 0}] * 60, "tree 1: it has 8 leaves for a depth of 60"),
        (("oblivious_trees", 1, "leaf_values", 0), "much", "tree 1"),
        (("features_info", "float_features", 0, "flat_feature_index"), 10**9, "its features"),
        (("features_info", "ctrs", 0, "elements", 0, "cat_feature_index"), -1, "its features"),
        (("ctr_data",), {}, "its features"),
    ],
)
def test_a_damaged_file_is_refused_before_the_library_reads_it(saved, tmp_path, place, value, named):
    document = json.loads((saved[1] / "model.json").read_text())
    reduce(lambda part, key: part[key], place[:-1], document)[place[-1]] = value
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(exporter.ExportError, match=f"model.json: .*damaged in {named}"):
        exporter.read(tmp_path / "model.json", exposure=None, data=training_rows())


@pytest.mark.shared_data
def test_on_real_policies_that_it_was_not_fitted_on(shared_data):
    book = pd.read_parquet(shared_data / "policies" / "freMTPL2freq.parquet").sample(30_000, random_state=0)
    train, new = book[:20_000], book[20_000:]
    columns = ["VehAge", "DrivAge", "BonusMalus", "Density", "Area", "VehBrand", "VehGas", "Region"]
    settings = {"iterations": 200, "depth": 6, "learning_rate": 0.1, "loss_function": "Poisson"}
    model = catboost.CatBoostRegressor(**QUICK | settings, cat_features=columns[4:])
    model.fit(train[columns], train.ClaimNb, baseline=np.log(train.Exposure))
    plan = exported(model, train, exposure="Exposure")
    assert max(len(table.keys) for table in plan.tables) > 2
    assert_same_prices(plan, new, np.exp(sums(model, new)) * new.Exposure, rtol=1e-12)
