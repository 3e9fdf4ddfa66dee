"""XGBoost's traps, each against the library's own `predict`."""

import json
from functools import reduce

import numpy as np
import pandas as pd
import pytest
import xgboost
from click.testing import CliRunner

import exporter
from exporter.cli.convert import convert
from tests.exporter.sources.conformance import held_out_rows, training_rows
from tests.exporter.sources.fits.lightgbm_fits import FEATURES, features, with_gaps
from tests.exporter.sources.fits.xgboost_fits import FLOAT32, QUICK
from tests.exporter.sources.library_parity import assert_same_prices, refusal


def fitted(columns, response=None, fit=None, **settings):
    response = training_rows().claim_amount if response is None else response
    return xgboost.XGBRegressor(**QUICK | settings).fit(columns, response, **fit or {})


def exported(model, data, **options):
    return exporter.export(model, data, **{"exposure": None, "quiet": True} | options)


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "reg:tweedie", "tweedie_variance_power": 1.3, "max_cat_to_onehot": 10},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 7, "n_estimators": 16, "subsample": 0.6, "max_depth": 2},
        {"missing": 0, "grow_policy": "lossguide", "max_leaves": 8, "max_depth": 0, "n_estimators": 4},
    ],
    ids=str,
)
def test_each_way_of_fitting(settings):
    data, rows = (features(with_gaps(x)).assign(age=x.age // 10 - 4.0) for x in (training_rows(), held_out_rows()))
    model = fitted(data, **settings)
    assert_same_prices(exported(model, data), rows, model.predict(rows), FLOAT32)


def test_pruned_trees_on_a_matrix_of_large_residuals():
    data, rows = training_rows(), held_out_rows()
    residuals = 1000 * (data.claim_amount - data.claim_amount.mean())
    model = fitted(data[FEATURES[:3]].to_numpy(), residuals, tree_method="exact", gamma=5e10, enable_categorical=False)
    with pytest.raises(exporter.ExportError, match="features="):
        exported(model, data)
    plan = exported(model, data, features=FEATURES[:3])
    assert_same_prices(plan, rows, model.predict(rows[FEATURES[:3]].to_numpy()), 1e-3)


def test_early_stopping_follows_each_objects_predict_and_a_boosters_file_must_be_told(tmp_path):
    data, rows = features(training_rows()), features(held_out_rows())
    watched = {"eval_set": [(rows, held_out_rows().claim_amount)], "verbose": False}
    model = fitted(data, fit=watched, n_estimators=100, early_stopping_rounds=3)
    booster, best = model.get_booster(), model.predict(rows)
    every = booster.predict(xgboost.DMatrix(rows, enable_categorical=True))
    assert not np.allclose(best, every)
    assert_same_prices(exported(model, data), rows, best, FLOAT32)
    assert_same_prices(exported(booster, data), rows, every, FLOAT32)
    booster.save_model(tmp_path / "model.json")
    command = [str(tmp_path / "model.json"), "-o", str(tmp_path / "plan.pb"), "--no-exposure"]
    assert "--iterations" in str(CliRunner().invoke(convert, command).exception)
    assert CliRunner().invoke(convert, [*command, "--iterations", "best"]).exit_code == 0
    assert_same_prices(exporter.read(tmp_path / "plan.pb"), rows, best, FLOAT32)


def test_categories_keep_their_codes_in_any_order_script_or_type():
    def columns(rows):
        regions = rows.region.replace({"North": "Île-de-France", "East": "Rhône"})
        groups = pd.Categorical(rows.vehicle_group, ["Atlantis", *sorted(set(rows.vehicle_group), reverse=True)])
        return pd.DataFrame({"the region": regions, "group": groups, "year": rows.year}).astype("category")

    data, rows = columns(training_rows()), columns(held_out_rows())
    model = fitted(data)
    plan = exported(model, data.astype({"the region": str, "group": str, "year": int}))
    assert_same_prices(plan, rows, model.predict(rows), FLOAT32)
    for change in ({"group": "Atlantis"}, {"year": 1}):
        assert refusal(plan, rows.iloc[0], **change) == ("unseen_level", *change)
    with pytest.raises(exporter.ExportError, match="not ASCII"):
        exported(model, data.astype({"the region": str}).query("`the region` != 'Rhône'"))


def test_an_offset_is_never_guessed_nor_put_in_place_of_a_fitted_base_score():
    data = training_rows()
    rates = {"response": data.claim_count / data.exposure / 20, "fit": {"sample_weight": data.exposure}}
    model = fitted(features(data), **rates, objective="count:poisson")
    with pytest.raises(exporter.ExportError, match="does not remember"):
        exporter.export(model, data)
    with pytest.raises(exporter.ExportError, match="not fitted with this offset"):
        exported(model, data, exposure="exposure")


@pytest.fixture(scope="module")
def saved():
    return fitted(features(training_rows()), objective="reg:gamma").get_booster()


def test_a_file_that_was_indented_on_windows(saved, tmp_path):
    text = json.dumps(dict(reversed(json.loads(saved.save_raw("json")).items())), indent=2).replace("\n", "\r\n")
    (tmp_path / "model.json").write_bytes(text.encode("utf-8-sig"))
    rows = features(held_out_rows())
    plan = exporter.read(tmp_path / "model.json", exposure=None, quiet=True)
    assert_same_prices(plan, rows, saved.inplace_predict(rows), FLOAT32)


@pytest.mark.parametrize(
    ("place", "value", "named"),
    [
        (("trees", 1, "left_children", 1), 0, "tree 1: it has a cycle"),
        (("trees", 1, "right_children", 0), 10**6, "tree 1: a split has a child"),
        (("trees", 1, "parents", 2), 10**6, "tree 1: a node has a parent"),
        (("trees", 1, "split_indices", 0), 77, "tree 1: split_indices"),
        (("trees", 1, "tree_param", "num_nodes"), "2000000000", "tree 1: left_children has"),
        (("trees", 1, "split_conditions", -1), float("nan"), "tree 1 cannot be exported: a leaf"),
        (("trees", 1, "id"), 500, "tree 1: its id"),
        (("tree_info", 0), 9, "tree_info"),
        (("cats", "sorted_idx", 0), 10**6, "its categories"),
        (("trees",), [], "0 trees"),
    ],
)
def test_a_damaged_file_is_refused_before_the_library_reads_it(saved, tmp_path, place, value, named):
    document = json.loads(saved.save_raw("json"))
    reduce(lambda part, key: part[key], place[:-1], document["learner"]["gradient_booster"]["model"])[place[-1]] = value
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(exporter.ExportError, match=f"model.json: .*{named}"):
        exporter.read(tmp_path / "model.json", exposure=None)


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_a_file_cut_off_anywhere_is_refused(saved, tmp_path, form):
    content = saved.save_raw(form)
    for end in np.random.default_rng(0).integers(20, len(content), 20):
        (tmp_path / "model").write_bytes(content[:end])
        with pytest.raises(exporter.ExportError, match="damaged in its encoding"):
            exporter.read(tmp_path / "model", exposure=None)


@pytest.mark.shared_data
def test_on_real_policies_that_it_was_not_fitted_on(shared_data):
    book = pd.read_parquet(shared_data / "policies" / "freMTPL2freq.parquet").sample(40_000, random_state=0)
    columns = ["VehPower", "VehAge", "DrivAge", "BonusMalus", "Density", "Area", "VehBrand", "VehGas", "Region"]
    book = book.astype(dict.fromkeys(columns[5:], "category"))
    train, new = book[:30_000], book[30_000:]
    settings = {"objective": "count:poisson", "n_estimators": 100, "max_depth": 5}
    model = fitted(train[columns], train.ClaimNb, {"base_margin": np.log(train.Exposure)}, **settings)
    plan = exported(model, train, exposure="Exposure")
    assert_same_prices(plan, new, model.predict(new[columns], base_margin=np.log(new.Exposure)), 2e-5)


def test_a_file_is_asked_for_the_number_that_stood_for_a_missing_value(tmp_path):
    data = training_rows()[["age"]].astype(float)
    data = data.assign(age=data.age.mask(training_rows().claim_amount.rank(method="first") % 5 < 1, -999))
    model = fitted(data, missing=-999)
    model.save_model(path := tmp_path / "model.json")
    with pytest.raises(exporter.ExportError, match=r"met missing values in column 'age'.*--missing"):
        exporter.read(path, exposure=None, data=data, quiet=True)
    plan = exporter.read(path, exposure=None, data=data, missing=-999, quiet=True)
    assert_same_prices(plan, data, model.predict(data), FLOAT32)


@pytest.mark.parametrize(
    "settings",
    [
        {"subsample": 0.5},
        {"base_score": 0.1},
        {"objective": "reg:tweedie", "subsample": 0.7},
        {"objective": "reg:tweedie", "max_delta_step": 0.2, "n_estimators": 80},
    ],
    ids=str,
)
def test_an_exposure_is_taken_only_if_the_trees_began_from_it(settings):
    chance = np.random.default_rng(0)
    data = pd.DataFrame({"age": chance.uniform(18, 80, 4000), "years": chance.uniform(0.2, 1, 4000)})
    claims, settings = chance.poisson(0.1 * data.years), {"objective": "count:poisson"} | settings
    rates = fitted(data[["age"]], claims / data.years, {"sample_weight": data.years}, **settings)
    with pytest.raises(exporter.ExportError, match="was not fitted with this offset"):
        exported(rates, data, exposure="years")
    margins = {"base_margin": np.log(data.years)}
    counts = fitted(data[["age"]], claims, margins, **settings)
    assert_same_prices(
        exported(counts, data, exposure="years"), data, counts.predict(data[["age"]], **margins), FLOAT32
    )


def test_a_stray_split_is_no_sign_of_missing_values(tmp_path):
    """Rounding turns about one split in 10,000 of a deep fit, which is too rare to wait for here."""
    chance = np.random.default_rng(0)
    data = pd.DataFrame({"age": chance.uniform(18, 80, 2000)})
    model = fitted(data, chance.poisson(2, 2000), n_estimators=60, max_depth=8)
    document = json.loads(model.get_booster().save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0]["default_left"][0] ^= 1
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    assert_same_prices(exporter.read(path, exposure=None, data=data, quiet=True), data, model.predict(data), FLOAT32)
