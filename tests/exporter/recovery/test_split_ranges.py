"""Trees are given data that they were not fitted on, and sound rows that look like it."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import exporter
from tests.exporter.sources.library_parity import assert_same_prices

CHANCE, ROWS = np.random.default_rng(0), 2000
BOOK = pd.DataFrame(
    {
        "age": CHANCE.integers(18, 80, ROWS),
        "value": CHANCE.lognormal(9.5, 0.6, ROWS).round(),
        "density": np.ceil(CHANCE.lognormal(6, 2, ROWS)),
        "group": CHANCE.integers(1, 6, ROWS),
        "day": CHANCE.integers(0, 365, ROWS),
    }
)
COSTS = (BOOK.value / 13_000) ** 0.7 * BOOK.density**0.2 * np.exp(0.3 * BOOK.group - 0.02 * BOOK.age + BOOK.day / 365)
COSTS += 2  # clear of zero, where XGBoost's float32 has no relative accuracy
MODELS = {
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=12, num_leaves=12, learning_rate=0.4, verbose=-1, n_jobs=1),
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=12, max_depth=4, n_jobs=1),
    "catboost": lambda: catboost.CatBoostRegressor(30, depth=4, verbose=0, allow_writing_files=False, thread_count=1),
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=12, max_leaf_nodes=12, learning_rate=0.4),
    "pipeline": lambda: make_pipeline(StandardScaler(), DecisionTreeRegressor(max_depth=7, random_state=0)),
}


def exported(model, data, **options):
    return exporter.export(model, data, **{"exposure": None, "quiet": True} | options)


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


@pytest.mark.parametrize("column", ["value", "density", "age"])
def test_a_column_that_was_logged_under_its_own_name_is_refused(model, column):
    model.fit(logged := BOOK.assign(**{column: np.log(BOOK[column])}), COSTS)
    with pytest.raises(exporter.ExportError, match=f"column '{column}'.*pass the changed column"):
        exported(model, BOOK)
    assert_same_prices(exported(model, logged), logged, model.predict(logged), rtol=1e-5)


def test_whole_numbers_that_reach_down_among_the_splits_of_their_logarithm_are_refused():
    model = DecisionTreeRegressor(max_leaf_nodes=6).fit(np.log(BOOK[["density"]]), np.log(BOOK.density))
    with pytest.raises(exporter.ExportError, match="column 'density'"):
        exported(model, BOOK)


def test_a_column_that_is_in_thousands_only_in_the_data_is_refused():
    with pytest.raises(exporter.ExportError, match="column 'value'"):
        exported(MODELS["lightgbm"]().fit(BOOK, COSTS), BOOK.assign(value=BOOK.value / 1000))


@pytest.mark.parametrize("columns", [["value", "age"], ["group", "age"], ["day", "age"]], ids=str)
@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "catboost", "histogram"])
def test_an_array_in_another_order_is_refused(name, columns):
    model = MODELS[name]().fit(matrix := BOOK[columns].to_numpy(float), COSTS)
    with pytest.raises(exporter.ExportError, match="features="):
        exported(model, BOOK[columns[::-1]])
    assert_same_prices(exported(model, BOOK[columns[::-1]], features=columns), BOOK, model.predict(matrix), rtol=1e-5)


def test_samples_segments_and_later_years_are_accepted(model):
    model.fit(BOOK, COSTS)
    later = BOOK.assign(day=BOOK.day + 730, age=BOOK.age + 2, value=BOOK.value * 1.2)
    ends = [pick(30, column) for pick in (BOOK.nlargest, BOOK.nsmallest) for column in ("age", "value", "density")]
    for rows in (BOOK.head(3), BOOK.head(30), later, BOOK[BOOK.group == 5], *ends):
        assert_same_prices(exported(model, rows), BOOK, model.predict(BOOK), rtol=1e-5)


@pytest.mark.parametrize("step", [0.05, 1])
def test_splits_that_are_all_at_one_end_of_a_column_are_accepted(step):
    rows = pd.DataFrame({"to_river": np.arange(ROWS) * step})
    model = DecisionTreeRegressor().fit(rows, np.maximum(16 * step - rows.to_river, 0))
    assert_same_prices(exported(model, rows), rows, model.predict(rows))


def on_codes(name, rows):
    if name == "lightgbm":
        return MODELS[name]().fit(rows, COSTS, categorical_feature=["group"])
    return MODELS[name]().set_params(categorical_features=["group"]).fit(rows, COSTS)


CODED = BOOK[["age", "group"]].assign(group=BOOK.group - 1)


@pytest.mark.filterwarnings("ignore:.*categorical_feature")
@pytest.mark.parametrize("name", ["lightgbm", "histogram"])
def test_levels_that_were_numbered_before_the_fit_are_refused(name):
    model = on_codes(name, CODED)
    for levels in (BOOK.group, CODED.group * 250):
        with pytest.raises(exporter.ExportError, match="column 'group' was fitted as the codes 0 to 4"):
            exported(model, CODED.assign(group=levels))
    replaced, added = CODED.replace({"group": {2: 5}}), pd.concat([CODED, CODED.assign(group=5)], ignore_index=True)
    for rows in (CODED, CODED[CODED.group > 0], replaced, added):
        assert_same_prices(exported(model, rows), CODED, model.predict(CODED))


@pytest.mark.parametrize("make", [MODELS["lightgbm"], PoissonRegressor], ids=["trees", "linear"])
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_the_exposure_is_a_feature_only_if_it_is_named_as_one(make):
    rows = pd.DataFrame({"age": BOOK.age / 50, "years": (BOOK.day + 1) / 365})
    model = make() if make is PoissonRegressor else make().set_params(objective="poisson")
    model.fit(rows.to_numpy(), COSTS)
    with pytest.raises(exporter.ExportError, match=r"only with 'years'.*features="):
        exported(model, rows, exposure="years")
    plan = exported(model, rows, exposure="years", features=["age", "years"])
    assert_same_prices(plan, rows, model.predict(rows.to_numpy()) * rows.years)
