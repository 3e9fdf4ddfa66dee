"""LightGBM's traps, each against the library's own `predict`."""

import dataclasses
import math
import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import exporter
from exporter.cli.convert import convert
from exporter.recovery.finishing import finish
from exporter.sources.lightgbm import read
from tests.exporter.sources.conformance import held_out_rows, training_rows
from tests.exporter.sources.fits.lightgbm_fits import FEATURES, QUICK, features, with_gaps
from tests.exporter.sources.library_parity import assert_same_prices, refusal


def fitted(columns, response=None, fit=None, **settings):
    response = training_rows().claim_amount if response is None else response
    return lightgbm.LGBMRegressor(**QUICK | settings).fit(columns, response, **fit or {})


def exported(model, data, **options):
    return exporter.export(model, data, **{"exposure": None, "quiet": True} | options)


def signed(rows):
    """With zeros, negative numbers and missing values."""
    return features(with_gaps(rows)).assign(age=rows.age // 10 - 4.0)


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "tweedie", "tweedie_variance_power": 1.3},
        {"objective": "quantile"},
        {"boosting_type": "dart", "drop_rate": 0.5},
        {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1, "objective": "gamma"},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"num_leaves": 300, "min_child_samples": 1, "max_bin": 1000, "n_estimators": 3},
    ],
    ids=str,
)
def test_each_way_of_fitting(settings):
    data, rows = signed(training_rows()), signed(held_out_rows())
    model = fitted(data, **settings)
    rows = pd.concat([rows, *(rows.assign(age=x) for x in (1e-36, -1e-36, -float(np.float32(1e-35)), 2e-35))])
    assert_same_prices(exported(model, data), rows, model.predict(rows))


def test_early_stopping_keeps_the_trees_that_predict_uses():
    data, rows = training_rows(), held_out_rows()
    train = lightgbm.Dataset(features(data), data.claim_amount)
    booster = lightgbm.train(
        {"objective": "gamma", "learning_rate": 0.3, "verbose": -1, "num_threads": 1},
        train,
        valid_sets=[lightgbm.Dataset(features(rows), rows.claim_amount, reference=train)],
        callbacks=[lightgbm.early_stopping(5, verbose=False)],
        keep_training_booster=True,
    )
    plan = exported(booster, data)
    assert len(plan.models[0].forests[0].trees) == booster.best_iteration < booster.num_trees()
    assert_same_prices(plan, rows, booster.predict(features(rows)))


def test_a_binary_model_names_its_class_and_takes_an_offset_or_a_sigmoid():
    data, rows = training_rows(), held_out_rows()
    labels = data.claimed.map({0: "no", 1: "yes"})
    model = lightgbm.LGBMClassifier(sigmoid=0.7, **QUICK).fit(features(data), labels)
    plan = exported(model, data)
    assert plan.models[0].source.details["probability_of"] == "yes"
    assert_same_prices(plan, rows, model.predict_proba(features(rows))[:, 1])
    with pytest.raises(exporter.ExportError, match="sigmoid"):
        exported(model, data, offset="exposure")
    model = lightgbm.LGBMClassifier(**QUICK).fit(features(data), labels, init_score=data.exposure)
    odds = np.exp(model.predict(features(rows), raw_score=True) + rows.exposure)
    assert_same_prices(exported(model, data, offset="exposure"), rows, odds / (1 + odds))


def test_ordered_categories_numbers_as_categories_codes_and_spaces_in_names():
    def columns(rows):
        return pd.DataFrame(
            {
                "driver age": rows.age,
                "group": pd.Categorical(rows.vehicle_group, sorted(set(rows.vehicle_group), reverse=True), True),
                "year": rows.year.astype("category"),
                "zone": rows.age % 6 * 10,
                "north": rows.region == "North",
            }
        )

    data, rows = columns(training_rows()), columns(held_out_rows())
    model = fitted(data, fit={"categorical_feature": ["year", "zone"]}, n_estimators=60)
    for given in (data, data.astype({"group": str, "year": int})):
        plan = exported(model, given)
        assert len(plan.inputs) == 5
        assert_same_prices(plan, rows, model.predict(rows))
    for change in ({"zone": 15}, {"year": 1}, {"group": "Z"}):
        assert refusal(plan, rows.iloc[0], **change) == ("unseen_level", *change)


def test_a_category_without_rows_and_a_gap_that_the_fit_never_met_are_refused():
    data = features(training_rows())
    data = data.assign(region=data.region.cat.add_categories("Atlantis"))
    plan = exported(fitted(data), data)
    assert refusal(plan, data.iloc[0], region="Atlantis") == ("unseen_level", "region")
    assert refusal(plan, data.iloc[0], age=None) == ("missing", "age")


def test_float32_columns_reach_the_same_leaves_as_themselves_and_as_their_decimals():
    data = (training_rows()[["age", "mileage"]] // 2 * 0.2).astype("float32")
    model = fitted(data)
    halfway = pd.DataFrame({"age": np.arange(18, 82) / 10, "mileage": np.arange(18, 82) / 30}).round(1)
    plan = exported(model, data)
    for rows in (halfway, halfway.astype("float32")):
        assert_same_prices(plan, rows, model.predict(halfway.astype("float32")))


def test_a_matrix_needs_its_columns_named_and_an_offset_is_never_guessed():
    data, rows = training_rows(), held_out_rows()
    model = fitted(data[FEATURES[:3]].to_numpy())
    with pytest.raises(exporter.ExportError, match="features="):
        exported(model, data)
    with pytest.raises(exporter.ExportError, match="does not remember"):
        exporter.export(model, data, features=FEATURES[:3])
    assert_same_prices(exported(model, data, features=FEATURES[:3]), rows, model.booster_.predict(rows[FEATURES[:3]]))


@pytest.mark.parametrize("direction", [-math.inf, math.inf])
def test_the_proof_fails_when_any_one_threshold_moves_by_one_float(direction):
    data = features(with_gaps(training_rows()))
    described = read(fitted(data, n_estimators=3), data)
    (own,) = described.forests
    tried = 0
    for number, tree in enumerate(own.forest.trees):
        for split, threshold in enumerate(tree.thresholds):
            if own.forest.features[tree.features[split]].levels or threshold > 1e38:
                continue
            thresholds = [*tree.thresholds]
            thresholds[split] = math.nextafter(threshold, direction)
            trees = [tree.replace(thresholds=thresholds) if one is tree else one for one in own.forest.trees]
            moved = dataclasses.replace(described, forests=[own._replace(forest=own.forest.replace(trees=trees))])
            with pytest.raises(exporter.ExportError, match=f"reaches another leaf in tree {number}"):
                finish(moved, name="model", exposure=None)
            tried += 1
    assert tried > 10


@pytest.fixture(scope="module")
def saved():
    model = fitted(features(training_rows()), objective="gamma")
    return model, model.booster_.model_to_string()


def read_text(folder, text, **options):
    (folder / "model.lgb").write_bytes(text.encode())
    return exporter.read(folder / "model.lgb", **{"exposure": None, "quiet": True} | options)


def test_a_file_that_went_through_windows_is_read_with_or_without_data(saved, tmp_path):
    (model, text), rows = saved, held_out_rows()
    for options in ({}, {"data": training_rows()}):
        plan = read_text(tmp_path, "\ufeff" + text.replace("\n", "\r\n"), exposure="exposure", **options)
        assert_same_prices(plan, rows, model.predict(features(rows)) * rows.exposure)


def test_the_command_line_must_be_told_of_the_exposure(saved, tmp_path):
    (tmp_path / "model.txt").write_text(saved[1])
    command = [str(tmp_path / "model.txt"), "-o", str(tmp_path / "plan.pb")]
    assert "--no-exposure" in str(CliRunner().invoke(convert, command).exception)
    assert CliRunner().invoke(convert, [*command, "--no-exposure"]).exit_code == 0
    rows = held_out_rows()
    assert_same_prices(exporter.read(tmp_path / "plan.pb"), rows, saved[0].predict(features(rows)))


@pytest.mark.parametrize(
    ("pattern", "damage", "named"),
    [
        (r"left_child=-?\d+", "left_child=0", "tree 0: its children do not make a tree"),
        (r"right_child=-?\d+", "right_child=999999", "tree 0: its children do not make a tree"),
        (r"split_feature=\d+", "split_feature=77", "tree 0: split_feature"),
        (r"num_leaves=\d+", "num_leaves=2000000000", "tree 0: split_feature has 7 values"),
        (r"leaf_value=\S+", "leaf_value=nan", "tree 0 cannot be exported: a leaf"),
        (r"\nthreshold=\S+", "\nthreshold=high", "tree 0"),
        (r"cat_boundaries=0", "cat_boundaries=-5", "cat_boundaries"),
        (r"(?s)Tree=3\n.*?(?=Tree=4)", "", "not as many as tree_sizes"),
        (r"(?s)Tree=12\n.*", "", "cut off"),
        (r"(?s)(?<=pandas_categorical:\[\[).*", "", "pandas_categorical"),
    ],
)
def test_a_damaged_file_is_refused_before_the_library_reads_it(saved, tmp_path, pattern, damage, named):
    with pytest.raises(exporter.ExportError, match=f"model.lgb: .*{named}"):
        read_text(tmp_path, re.sub(pattern, damage, saved[1], count=1))


@pytest.mark.shared_data
def test_on_real_policies_that_it_was_not_fitted_on(shared_data):
    book = pd.read_parquet(shared_data / "policies" / "freMTPL2freq.parquet").sample(60_000, random_state=0)
    train, new = book[:40_000], book[40_000:]
    columns = ["VehPower", "VehAge", "DrivAge", "BonusMalus", "Density", "Area", "VehBrand", "VehGas", "Region"]

    def as_fitted(rows):
        return rows[columns].astype(dict.fromkeys(columns[5:], "category"))

    settings = {"objective": "poisson", "n_estimators": 100, "num_leaves": 31}
    model = fitted(as_fitted(train), train.ClaimNb, {"init_score": np.log(train.Exposure)}, **settings)
    plan = exported(model, train, exposure="Exposure")
    assert_same_prices(plan, new, model.predict(as_fitted(new)) * new.Exposure, rtol=1e-12)
