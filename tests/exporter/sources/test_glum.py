import glum
import numpy as np
import pandas as pd
import polars as pl
import pytest

import exporter
import rating_engine
from rating_engine import PolicyError
from tests.exporter.sources.conformance import held_out_rows, training_rows
from tests.exporter.sources.fits.glum_fits import COLUMNS, categories, frequency

pytestmark = pytest.mark.filterwarnings("ignore")
DATA, ROWS = categories(training_rows()), categories(held_out_rows())


def regressor(**settings):
    return glum.GeneralizedLinearRegressor(**{"family": "poisson", "alpha": 0.01} | settings)


def engine_of(model, data=DATA, **options):
    return rating_engine.load(exporter.export(model, data, quiet=True, **{"exposure": None} | options))


def assert_same(engine, rows, expected):
    np.testing.assert_allclose(engine.score(rows)["model"].to_numpy(dtype=float), expected, rtol=1e-12)


def test_the_offset_that_glum_forgets_must_be_stated():
    model = regressor().fit(DATA[COLUMNS], DATA.claim_count, offset=np.log(DATA.exposure))
    with pytest.raises(exporter.ExportError, match=r"glum does not remember.*exposure=None"):
        exporter.export(model, DATA)
    expected = model.predict(ROWS[COLUMNS], offset=np.log(ROWS.exposure))
    assert_same(engine_of(model, exposure="exposure"), ROWS, expected)
    assert_same(rating_engine.load(exporter.export(model, DATA, offset="log(exposure)", quiet=True)), ROWS, expected)


def test_columns_are_matched_by_name_although_glum_reads_them_by_position():
    model = regressor().fit(DATA[COLUMNS], DATA.claim_count)
    reordered = training_rows()[COLUMNS[::-1]]
    assert_same(engine_of(model, reordered), ROWS, model.predict(ROWS[COLUMNS]))


def test_a_text_column_that_glum_left_out_is_no_input():
    model = regressor().fit(DATA[["age", "postcode", "region"]], DATA.claim_count)
    assert [declared.name for declared in engine_of(model).plan.inputs] == ["age", "region"]


def test_a_fit_on_a_matrix_needs_its_columns_named():
    model = regressor().fit(DATA[["mileage", "age"]].to_numpy(), DATA.claim_count)
    with pytest.raises(exporter.ExportError, match="features="):
        engine_of(model)
    assert_same(engine_of(model, features=["mileage", "age"]), ROWS, model.predict(ROWS[["mileage", "age"]].to_numpy()))


def test_the_data_may_be_polars():
    model = regressor().fit(DATA[COLUMNS], DATA.claim_count)
    assert_same(engine_of(model, pl.from_pandas(training_rows())), ROWS, model.predict(ROWS[COLUMNS]))


@pytest.mark.parametrize("formula", [None, "age * region + fuel"])
@pytest.mark.parametrize("method", ["zero", "convert"])
def test_missing_categories_get_glums_own_rule(formula, method):
    data = DATA[COLUMNS].assign(region=DATA.region.mask(DATA.index % 7 == 0))
    model = regressor(formula=formula, cat_missing_method=method, drop_first=True).fit(data, DATA.claim_count)
    engine = engine_of(model, data)
    assert_same(engine, data, model.predict(data))
    optional = {declared.name for declared in engine.plan.inputs if declared.optional}
    assert optional == ({"region", "fuel"} if method == "zero" else {"region"})


@pytest.mark.parametrize("dtype", ["int64", "float64", "category"])
def test_numeric_levels_are_numbers_however_glum_stores_them(dtype):
    data = DATA.astype({"year": dtype})
    model = regressor(formula="claim_count ~ C(year)").fit(data)
    before = repr(model.X_model_spec_.encoder_state)
    engine = engine_of(model, data)
    assert repr(model.X_model_spec_.encoder_state) == before
    assert_same(engine, DATA, model.predict(data))


def test_levels_that_an_earlier_predict_rewrote_as_text():
    data = DATA.astype({"year": "category"})
    model = regressor(formula="claim_count ~ C(year)").fit(data)
    expected = model.predict(DATA)
    assert_same(engine_of(model, data), DATA, expected)


def test_a_category_without_training_rows_keeps_its_price_but_says_so():
    data = DATA.astype({"region": pd.CategoricalDtype([*DATA.region.cat.categories, "Islands"])})[COLUMNS]
    model = regressor().fit(data, DATA.claim_count)
    engine, row = engine_of(model, data), data.head(1).copy()
    row.loc[:, "region"] = "Islands"
    quote = engine.quote(row.iloc[0].to_dict())
    assert quote["model"] == pytest.approx(model.predict(row)[0], rel=1e-12)
    assert [(note.kind, note.field) for note in quote.notes] == [("fallback", "region")]
    with pytest.raises(PolicyError, match="region"):
        engine.quote(row.iloc[0].to_dict() | {"region": "Atlantis"})


@pytest.mark.parametrize(
    ("response", "model"),
    [
        ("claim_count", regressor(alpha=[1, 0.1, 0.001], alpha_search=True, l1_ratio=0.5)),
        ("claim_count", glum.GeneralizedLinearRegressorCV(family="poisson", alphas=[1, 0.01], cv=2)),
        ("claim_count", regressor(family="negative.binomial", fit_intercept=False)),
        ("claim_amount", regressor(family="normal")),
        ("claim_amount", regressor(family=glum.TweedieDistribution(1.3), link=glum.TweedieLink(1.3))),
        ("claimed", regressor(family="binomial")),
        ("claimed", regressor(family="binomial", link="cloglog")),
    ],
)
def test_paths_families_and_links(response, model):
    model.fit(DATA[COLUMNS], DATA[response])
    assert_same(engine_of(model), ROWS, model.predict(ROWS[COLUMNS]))


def test_python_names_in_a_formula_come_from_the_context():
    fit = frequency("np.minimum(age, cap) + C(vehicle_age.clip(0, 4)) + I(fuel == 'Diesel')", context={"cap": 60})
    actual = rating_engine.load(fit.plan).score(fit.rows)["frequency"]
    np.testing.assert_allclose(actual, fit.predict(fit.rows), rtol=1e-12)
    model = regressor(formula="claim_count ~ np.minimum(age, cap)").fit(DATA, context={"cap": 60})
    with pytest.raises(exporter.ExportError, match=r"'cap' is neither a column.*context="):
        engine_of(model)


def test_stored_standard_errors_are_kept():
    model = regressor(alpha=0, drop_first=True).fit(DATA[COLUMNS], DATA.claim_count, store_covariance_matrix=True)
    (exported,) = engine_of(model).plan.models
    errors = [error for term in exported.terms for error in term.standard_errors[1:]]
    assert [exported.source.intercept_standard_error, *errors] == pytest.approx(model.std_errors())
