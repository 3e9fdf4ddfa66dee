"""scikit-learn's trees and networks, and the steps that mix columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree
from sklearn import preprocessing as steps
from sklearn.base import is_classifier
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import PoissonRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

import exporter
from tests.exporter.sources.conformance import held_out_rows, training_rows
from tests.exporter.sources.fits.sklearn_trees_fits import with_gaps
from tests.exporter.sources.library_parity import assert_same_prices, prices, refusal

pytestmark = pytest.mark.filterwarnings("ignore")
TRAIN, NEW = training_rows(), held_out_rows()
NUMBERS = ["age", "mileage", "density"]
SMALL = {"max_depth": 4, "random_state": 0}


def boosting(**settings):
    return ensemble.HistGradientBoostingRegressor(**{"loss": "poisson", "max_iter": 5} | SMALL | settings)


def forest():
    return ensemble.RandomForestRegressor(3, **SMALL)


def stumps():
    return boosting(max_depth=1)


def network(**settings):
    return MLPRegressor(**{"hidden_layer_sizes": (5,), "max_iter": 5, "random_state": 0} | settings)


def glm():
    return PoissonRegressor(solver="newton-cholesky", alpha=1e-3)


def answers(model, rows):
    return model.predict_proba(rows)[:, 1] if is_classifier(model) else model.predict(rows)


def checked(model, train=TRAIN, new=NEW, columns=None):
    """The plan, once it has given the library's answers for new rows."""
    columns = columns or list(train)
    model.fit(train[columns], train.claimed if is_classifier(model) else train.claim_count)
    plan = exporter.export(model, train, quiet=True)
    assert_same_prices(plan, new, answers(model, new[columns]))
    return plan


def pipeline(parts, *later):
    return make_pipeline(make_column_transformer(*parts, sparse_threshold=0), *later)


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeClassifier(**SMALL),
        tree.ExtraTreeRegressor(**SMALL),
        ensemble.ExtraTreesClassifier(3, **SMALL),
        ensemble.GradientBoostingRegressor(n_estimators=30, n_iter_no_change=2, loss="huber", **SMALL),
        ensemble.GradientBoostingClassifier(n_estimators=3, loss="exponential", **SMALL),
        ensemble.HistGradientBoostingClassifier(max_iter=3, **SMALL),
        network(hidden_layer_sizes=(64, 32)),
        network(hidden_layer_sizes=()),
        MLPClassifier((4,), activation="logistic", max_iter=5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_alone(model):
    checked(model, columns=NUMBERS)


@pytest.mark.parametrize("model", [forest, boosting, network])
def test_after_encoders_and_imputers(model):
    parts = [
        (make_pipeline(SimpleImputer(add_indicator=True), steps.StandardScaler()), ["mileage"]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), steps.OneHotEncoder(drop="first")), ["region"]),
        (steps.TargetEncoder(target_type="continuous"), ["vehicle_group"]),
        (steps.OrdinalEncoder(), ["fuel"]),
        (steps.KBinsDiscretizer(3, encode="ordinal"), ["age"]),
    ]
    plan = checked(pipeline(parts, model()), with_gaps(TRAIN), with_gaps(NEW))
    for column in ("region", "vehicle_group", "fuel"):
        assert refusal(plan, NEW.iloc[0], **{column: "Atlantis"}) == ("unseen_level", column)


def test_a_forest_takes_missing_values_only_where_the_data_has_some():
    parts = [("passthrough", ["mileage", "age"]), (steps.OrdinalEncoder(), ["region"])]
    plan = checked(pipeline(parts, forest()), with_gaps(TRAIN), with_gaps(NEW))
    assert refusal(plan, NEW.iloc[0], age=None) == ("missing", "age")


def test_categories_that_a_step_has_coded():
    parts = [("passthrough", ["age"]), (steps.OrdinalEncoder(), ["region", "fuel"])]
    checked(pipeline(parts, boosting(categorical_features=[1, 2])), with_gaps(TRAIN), with_gaps(NEW))


@pytest.mark.parametrize("model", [forest, glm])
def test_a_column_that_a_selector_drops_is_not_an_input(model):
    parts = [("passthrough", ["age"]), (steps.OneHotEncoder(), ["region"])]
    assert [one.name for one in checked(pipeline(parts, VarianceThreshold(1), model())).inputs] == ["age"]


def test_a_sparse_matrix_with_bands_and_a_logarithm():
    parts = [
        (steps.OneHotEncoder(), ["region", "postcode"]),
        (steps.KBinsDiscretizer(3), ["age"]),
        (make_pipeline(steps.FunctionTransformer(np.log), steps.StandardScaler()), ["density"]),
    ]
    checked(make_pipeline(make_column_transformer(*parts), forest()), new=NEW[NEW.postcode.isin(TRAIN.postcode)])


def test_dummies_made_before_the_fit():
    def dummies(rows):
        return pd.get_dummies(rows[["age", "mileage", "region"]])

    model = forest().fit(dummies(TRAIN), TRAIN.claim_count)
    assert_same_prices(exporter.export(model, TRAIN, quiet=True), NEW, model.predict(dummies(NEW)))


def test_a_tree_rounds_to_float32_before_it_compares():
    data = pd.DataFrame({"age": [1.0, 2.0]})
    model = tree.DecisionTreeRegressor().fit(data, [10, 20])
    rows = pd.DataFrame({"age": [1.5, 1.5 + 2**-24, np.nextafter(1.5 + 2**-24, 2)]})
    assert prices(exporter.export(model, data, quiet=True), rows).tolist() == [10, 10, 20] == list(model.predict(rows))


def test_float32_columns():
    train, new = (rows.astype({"mileage": "float32", "density": "float32"}) for rows in (TRAIN, NEW))
    checked(boosting(max_bins=16), train, new, NUMBERS)


def test_float32_arithmetic_that_moves_a_row_is_refused():
    model = make_pipeline(steps.StandardScaler(), boosting(max_bins=16))
    with pytest.raises(exporter.ExportError, match="refit with age as float64"):
        checked(model, TRAIN.astype({"age": "float32"}), columns=["age"])


@pytest.mark.parametrize(
    ("step", "levels", "model"),
    [
        (PCA(2, whiten=True), False, stumps),
        (PCA(3), True, glm),
        (PCA(2), True, lambda: tree.DecisionTreeRegressor(max_depth=2)),
        (FactorAnalysis(2, rotation="varimax"), False, glm),
        (FactorAnalysis(2), True, network),
        (KMeans(3, random_state=0), True, glm),
        (KMeans(3, random_state=0), False, stumps),
        (make_pipeline(PCA(2), KMeans(2, random_state=0)), False, network),
    ],
)
def test_steps_that_mix_columns(step, levels, model):
    parts = [(steps.StandardScaler(), NUMBERS), *[(steps.OneHotEncoder(), ["region", "year"])] * levels]
    plan = checked(pipeline(parts, step, model()))
    for column, value in [("region", "Atlantis"), ("year", 1066)] * levels:
        assert refusal(plan, NEW.iloc[0], **{column: value})[1] == column


@pytest.mark.parametrize("model", [forest, stumps])
def test_splines_before_trees(model):
    checked(pipeline([(steps.SplineTransformer(4, 2), ["age"])], model()))


def test_splines_and_crosses_before_a_network():
    parts = [(steps.SplineTransformer(3, extrapolation="linear"), ["age"]), (steps.OneHotEncoder(), ["fuel"])]
    checked(pipeline(parts, steps.PolynomialFeatures(interaction_only=True), network()))


@pytest.mark.parametrize(
    ("model", "message"),
    [(forest(), "not been fitted"), (forest().fit(TRAIN[NUMBERS], TRAIN[["age", "claimed"]]), "2 responses")],
)
def test_a_model_without_one_answer_is_refused(model, message):
    with pytest.raises(exporter.ExportError, match=message):
        exporter.export(model, TRAIN)


@pytest.mark.shared_data
def test_on_real_policies_that_it_was_not_fitted_on(shared_data):
    book = pd.read_parquet(shared_data / "policies" / "freMTPL2freq.parquet").sample(10_000, random_state=0)
    numbers, texts = (
        ["VehPower", "VehAge", "DrivAge", "BonusMalus", "Density"],
        ["Area", "VehBrand", "VehGas", "Region"],
    )
    book = book.astype(dict.fromkeys(texts, "category"))
    train, new, columns = book[:6_000], book[6_000:], numbers + texts
    plain, scaled = (
        [(step, numbers), (steps.OneHotEncoder(), texts)] for step in ("passthrough", steps.MinMaxScaler())
    )
    for model in (
        boosting(max_iter=20, categorical_features="from_dtype", early_stopping=True),
        pipeline(plain, ensemble.GradientBoostingRegressor(n_estimators=10, **SMALL)),
        pipeline(plain, ensemble.RandomForestRegressor(3, min_samples_leaf=20, random_state=0)),
        pipeline(scaled, network(hidden_layer_sizes=(20, 10))),
        pipeline([(steps.StandardScaler(), numbers)], PCA(3), stumps()),
        pipeline(scaled, KMeans(3, random_state=0), glm()),
    ):
        model.fit(train[columns], train.ClaimNb)
        assert_same_prices(exporter.export(model, train, quiet=True), new, model.predict(new[columns]))
