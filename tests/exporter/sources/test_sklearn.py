import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    GammaRegressor,
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    TweedieRegressor,
)
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    QuantileTransformer,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)

import exporter
import rating_engine
from examples.synthetic import motor_book
from exporter import ExportError
from tests.exporter.sources.library_parity import assert_parity, assert_same_prices, refusal, term

pytestmark = pytest.mark.filterwarnings("ignore")


def book(seed):
    frame = motor_book(600, seed)
    rng = np.random.default_rng(seed)
    return frame.assign(
        garaged=rng.random(600) < 0.4,
        years=frame.mileage.mask(rng.random(600) < 0.1),
        cover=frame.fuel.mask(rng.random(600) < 0.1),
        code=frame.vehicle_age.mask(rng.random(600) < 0.1, -1),
    )


TRAIN, NEW = book(1), book(2)
COST = np.random.default_rng(0).gamma(4, np.exp(-TRAIN.age / 50 + (TRAIN.fuel == "Diesel") + TRAIN.mileage / 30))


def fit(*parts, after=(), model=None, data=TRAIN, response=COST):
    model = model or PoissonRegressor(alpha=1e-2, solver="newton-cholesky")
    return make_pipeline(make_column_transformer(*parts), *after, model).fit(data, response)


def export(fitted, data=TRAIN, **options):
    return exporter.export(fitted, data, quiet=True, **options)


def if_it_can(step, **settings):
    """Older releases lack some settings."""
    return step.set_params(**{name: value for name, value in settings.items() if hasattr(step, name)})


def bins(count=5, **options):
    return KBinsDiscretizer(count, **{"strategy": "uniform", **options})


PIPELINES = {
    "one-hot": [(OneHotEncoder(drop="first"), ["region", "year", "garaged", "cover"])],
    "one-hot, dense and grouped": [
        (OneHotEncoder(max_categories=3, drop="if_binary", sparse_output=False), ["region", "garaged", "fuel"])
    ],
    "ordinal and target": [(OrdinalEncoder(encoded_missing_value=7), ["fuel", "cover"]), (TargetEncoder(), ["region"])],
    "bins": [(bins(), ["age", "mileage"]), (bins(encode="ordinal", strategy="quantile"), ["density"])],
    "bins of a scaled column": [(make_pipeline(StandardScaler(), bins(10)), ["age", "vehicle_age"])],
    "encoded bins": [(make_pipeline(bins(4, encode="ordinal"), TargetEncoder(), StandardScaler()), ["age"])],
    "spline of an encoding": [(make_pipeline(TargetEncoder(), SplineTransformer(3)), ["region"])],
    "scalers": [
        (StandardScaler(), ["age", "garaged"]),
        (RobustScaler(), ["mileage"]),
        (MinMaxScaler(clip=True), ["density"]),
        (if_it_can(MaxAbsScaler(), clip=True), ["vehicle_age"]),
        (MinMaxScaler(), ["year"]),
    ],
    "scaled dummies": [(make_pipeline(OneHotEncoder(sparse_output=False), StandardScaler()), ["region"])],
    "log, scale, cubic": [
        (make_pipeline(FunctionTransformer(np.log), StandardScaler(), PolynomialFeatures(3)), ["density", "age"])
    ],
    "powers, then scaled": [(make_pipeline(PolynomialFeatures(2), StandardScaler()), ["age", "mileage"])],
    "functions": [
        (FunctionTransformer(lambda x: np.log1p(np.clip(x, 20, 70) / 10) ** 2), ["age"]),
        (FunctionTransformer(np.clip, kw_args={"a_min": None, "a_max": 15}), ["mileage"]),
        (make_pipeline(FunctionTransformer(lambda x: np.minimum(x, 4)), OneHotEncoder()), ["vehicle_age"]),
    ],
    "imputed": [
        (make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()), ["years"]),
        (make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder()), ["cover"]),
        (SimpleImputer(missing_values=-1, add_indicator=True), ["code"]),
    ],
    "imputed in two ways": [
        (make_pipeline(FunctionTransformer(np.sqrt), SimpleImputer(), bins()), ["years"]),
        (SimpleImputer(strategy="median"), ["years"]),
        *(
            [(SplineTransformer(handle_missing="zeros"), ["years"])]
            if hasattr(SplineTransformer(), "handle_missing")
            else []
        ),
    ],
    "sparse splines": [(SplineTransformer(sparse_output=True, include_bias=False), ["age", "mileage"])],
    "a weighted union": [
        (FeatureUnion([("a", bins()), ("b", "passthrough")], transformer_weights={"a": 2, "b": 0.1}), ["age"])
    ],
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_gives_the_librarys_prices(name):
    fitted = fit(*PIPELINES[name])
    assert_parity(export(fitted), NEW, fitted.predict)


def test_levels_bins_splines_and_numbers_cross():
    parts = (OneHotEncoder(), ["fuel"]), (bins(3), ["mileage"]), (SplineTransformer(3, 2), ["age"])
    fitted = fit(*parts, (StandardScaler(), ["vehicle_age"]), after=[PolynomialFeatures(2), VarianceThreshold()])
    plan = export(fitted)
    assert_parity(plan, NEW, fitted.predict)
    assert term(plan, "fuel:age").shape == (3, 4)
    assert term(plan, "vehicle_age").axes[0].polynomial.degree == 2


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("mode", ["constant", "linear", "continue", "periodic", "error"])
def test_every_spline_mode(mode, degree):
    """With several columns, `linear` distorts the later ones at degrees 0 and 1."""
    fitted = fit((SplineTransformer(6, degree, extrapolation=mode), ["age", "vehicle_age", "year"]))
    plan = export(fitted)
    assert_parity(plan, NEW[NEW.age <= TRAIN.age.max()][NEW.vehicle_age <= TRAIN.vehicle_age.max()], fitted.predict)
    if mode == "error" or (mode, degree) == ("constant", 0):
        assert refusal(plan, NEW.iloc[0], age=120) == ("out_of_range", "age")
    else:
        tails = NEW.head(2).assign(age=[3, 120])
        assert_same_prices(plan, tails, fitted.predict(tails))


@pytest.mark.parametrize(
    "mode", ["constant", pytest.param("linear", marks=pytest.mark.since("scikit-learn", "1.9")), "continue"]
)
@pytest.mark.parametrize("cap", [{"upper": 45}, {"lower": 45}, {"lower": 60}])
def test_tied_quantile_knots_keep_the_librarys_jump(mode, cap):
    data = TRAIN.assign(age=TRAIN.age.clip(**cap))
    fitted = fit((SplineTransformer(6, knots="quantile", extrapolation=mode), ["age"]), data=data)
    assert_parity(export(fitted, data), NEW.assign(age=NEW.age.clip(**cap).clip(18, data.age.max())), fitted.predict)


def test_a_uniform_edge_is_compared_as_the_library_compares_it():
    data = pd.DataFrame({"share": np.arange(600) % 11 / 10})
    fitted = fit((bins(), ["share"]), data=data)
    plan = export(fitted, data)
    assert 0.6000000000000001 in term(plan, "share").axes[0].bins.edges
    assert_parity(plan, data, fitted.predict)


@pytest.mark.parametrize(
    ("model", "link", "family"),
    [
        (GammaRegressor(), "log", "gamma"),
        (TweedieRegressor(), "identity", "tweedie"),
        (TweedieRegressor(power=1.5), "log", "tweedie"),
        (TweedieRegressor(power=0, link="log", fit_intercept=False), "log", "tweedie"),
        (LinearRegression(), "identity", "gaussian"),
        (Lasso(0.01), "identity", "gaussian"),
    ],
)
def test_links_and_provenance(model, link, family):
    fitted = fit((StandardScaler(), ["age"]), (OneHotEncoder(drop="first"), ["fuel"]), model=model)
    plan = export(fitted)
    source = plan.models[0].source
    assert (plan.models[0].link, source.family, source.library) == (link, family, "scikit-learn")
    assert source.formula == "age + fuel"
    assert_parity(plan, NEW, fitted.predict)


def test_a_logistic_model_gives_the_probability_of_its_second_class():
    outcome = np.where(np.median(COST) < COST, "lapse", "renew")
    fitted = fit((SplineTransformer(), ["age"]), model=LogisticRegression(), response=outcome)
    plan = export(fitted)
    assert plan.models[0].source.details["probability_of"] == "renew"
    assert_parity(plan, NEW, lambda rows: fitted.predict_proba(rows)[:, 1])


def test_a_rate_times_the_exposure():
    fitted = fit((SplineTransformer(), ["age"]))
    assert_parity(export(fitted, exposure="exposure"), NEW, lambda rows: fitted.predict(rows) * rows.exposure)


def test_a_search_exports_its_best_model_and_pandas_output_changes_nothing():
    pipeline = fit((OneHotEncoder(sparse_output=False), ["fuel"]), (SplineTransformer(), ["age"]), model=Ridge())
    search = GridSearchCV(pipeline.set_output(transform="pandas"), {"ridge__alpha": [0.1, 100]}, cv=2).fit(TRAIN, COST)
    assert_parity(export(search), NEW, search.predict)


def test_a_model_fitted_on_an_array_needs_its_columns_in_order():
    columns = ["mileage", "age"]
    fitted = LinearRegression().fit(TRAIN[columns].to_numpy(), COST)
    with pytest.raises(ExportError, match=r"2 unnamed columns.*features="):
        export(fitted)
    assert_parity(export(fitted, features=columns), NEW, lambda rows: fitted.predict(rows[columns].to_numpy()))


def test_a_float32_fit_matches_on_float64_input():
    narrow = TRAIN[["age", "mileage"]].astype("float32")
    fitted = make_pipeline(StandardScaler(), PoissonRegressor()).fit(narrow, COST.astype("float32"))
    assert_parity(export(fitted, narrow), NEW, lambda rows: fitted.predict(rows[["age", "mileage"]].astype(float)))


@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(handle_unknown="ignore", drop="first"),
        OneHotEncoder(handle_unknown="infrequent_if_exist"),
        OneHotEncoder(handle_unknown="ignore", max_categories=3),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    ],
)
def test_a_level_with_no_learned_price_is_refused(encoder):
    plan = export(fit((encoder, ["region"])))
    assert refusal(plan, NEW.iloc[0], region="Offshore") == ("unseen_level", "region")
    assert refusal(plan, NEW.iloc[0], region=None) == ("missing", "region")


@pytest.mark.parametrize(
    "encoder",
    [
        TargetEncoder(),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3),
        pytest.param(
            OneHotEncoder(handle_unknown="warn", max_categories=3), marks=pytest.mark.since("scikit-learn", "1.6")
        ),
    ],
)
def test_a_learned_price_for_a_new_level_is_used_and_reported(encoder):
    fitted = fit((encoder, ["region"]))
    quote = rating_engine.load(export(fitted)).quote({"region": "Offshore"})
    assert quote["model"] == pytest.approx(fitted.predict(NEW.assign(region="Offshore"))[0], rel=1e-12)
    assert [note.field for note in quote.notes] == ["region"]


def test_digits_find_the_integer_level_that_the_library_would_miss():
    fitted = fit((OneHotEncoder(handle_unknown="ignore"), ["year"]))
    price = rating_engine.load(export(fitted)).quote({"year": "2024"})["model"]
    assert price == pytest.approx(fitted.predict(NEW.assign(year=2024))[0], rel=1e-12)


def test_an_imputed_value_becomes_a_default_that_is_reported():
    plan = export(fit((make_pipeline(SimpleImputer(strategy="median"), SplineTransformer()), ["years"])))
    assert float(plan.inputs[0].default) == TRAIN.years.median()
    assert [note.kind for note in rating_engine.load(plan).quote({"years": None}).notes] == ["default"]


@pytest.mark.parametrize("null", [None, np.nan])
def test_a_missing_object_is_priced_as_the_library_knew_it(null):
    data = TRAIN.assign(cover=pd.Series([null if pd.isna(cell) else cell for cell in TRAIN.cover], dtype=object))
    fitted = fit((OneHotEncoder(handle_unknown="ignore"), ["cover"]), data=data)
    assert_same_prices(export(fitted, data), data, fitted.predict(data))


def test_none_and_nan_as_two_levels_are_refused():
    data = TRAIN.assign(cover=pd.Series([None, np.nan, "Full"] * 200, dtype=object))
    with pytest.raises(ExportError, match="None from NaN in cover"):
        export(fit((OneHotEncoder(), ["cover"]), data=data), data)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (QuantileTransformer(n_quantiles=10), r"quantiletransformer \(QuantileTransformer\).* age\. Compute"),
        (FunctionTransformer(lambda x: x - x.mean()), "functiontransformer.*does more to age"),
        (FunctionTransformer(np.arctan), "does more to age"),
        (bins(dtype=np.float32), "kbinsdiscretizer.*float32"),
        (make_pipeline(SplineTransformer(), FunctionTransformer(np.sqrt)), "a spline or a cross of age"),
    ],
)
def test_a_step_that_cannot_be_exact_is_refused_by_name(step, message):
    with pytest.raises(ExportError, match=message):
        export(fit((step, ["age"])))


@pytest.mark.parametrize(
    ("model", "response", "message"),
    [
        (KNeighborsRegressor(), COST, "KNeighborsRegressor cannot be exported"),
        (LogisticRegression(), TRAIN.fuel, "3 classes"),
        (LinearRegression(), np.c_[COST, COST], "one response"),
    ],
)
def test_other_models_are_refused(model, response, message):
    with pytest.raises(ExportError, match=message):
        export(fit((StandardScaler(), ["age"]), model=model, response=response))


def test_an_unfitted_model_and_a_missing_column_are_refused():
    with pytest.raises(ExportError, match="fit it first"):
        export(PoissonRegressor())
    with pytest.raises(ExportError, match="'age', which is not in the data"):
        export(fit((StandardScaler(), ["age"])), TRAIN.drop(columns="age"))


def test_columns_that_the_pipeline_drops_need_not_be_in_the_data():
    fitted = fit((StandardScaler(), ["age"]))
    assert_parity(export(fitted, TRAIN[["age"]]), NEW, fitted.predict)
