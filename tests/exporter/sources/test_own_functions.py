"""Choices, missing values, quantiles and a user's own functions, in formulas and in a FunctionTransformer."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import exporter
from tests.exporter.sources.conformance import held_out_rows, training_rows
from tests.exporter.sources.fits.statsmodels_fits import formula_engine, with_formulaic
from tests.exporter.sources.library_parity import assert_same_prices, refusal

pytestmark = pytest.mark.filterwarnings("ignore")


def with_gaps(rows):
    return rows.assign(years=rows.mileage.mask(rows.age % 7 == 0), cover=rows.fuel.mask(rows.age % 5 == 0))


TRAIN, NEW = with_gaps(training_rows().iloc[:600]), with_gaps(held_out_rows())


def shifted_log(values, by=1):
    return np.log(np.asarray(values, dtype=float) + by)


def per_year(miles, age):
    return shifted_log(miles) / np.maximum(age - 17, 1)


def age_band(age):
    if age < 25:
        return "young"
    return "middle" if age <= 60 else "old"


def capped_root(value):
    return math.sqrt(min(value, 70))


def parity(years):
    return years.map({year: "odd" if year % 2 else "even" for year in range(2000, 2030)})


def coast(regions):
    return regions.str.lower().str[0].isin(["e", "w"]).map({True: "coast", False: "inland"})


def loading(regions):
    return regions.map({"North": 1.5, "South": 0.5, "East": 1, "West": 1, "Central": 2})


def engineered(frame):
    frame = frame.copy()
    frame["young_diesel"] = ((frame["age"] < 30) & (frame.fuel == "Diesel")).astype(int)
    frame["unknown"] = pd.isna(frame.years)
    frame = frame.assign(years=frame.years.fillna(9), load=lambda own: loading(own.region) * own.age)
    return frame.drop(columns=["fuel", "region"])


@pytest.mark.parametrize(
    "terms",
    [
        "np.where(age < 25, 'young', 'old') + np.where(fuel == 'Diesel', mileage, 0)",
        "C(np.select([age < 25, (age < 60) & (fuel == 'Diesel')], ['a', 'b'], default='c'))",
        "np.where(region.isin(['East', 'West']), 'coast', region) + np.select([age < 30, age > 60], [age, 2])",
        "I(np.digitize(age, [25, 60], right=True) * mileage) + I(np.digitize(mileage, [12, 6]) ** 2)",
        "years.isna() + years.fillna(0) + cover.fillna('Unknown')",
        "np.where(pd.isna(years), 3, years) + cover.isna() + np.isnan(years):age",
        "shifted_log(density, by=2) + per_year(mileage, age) + age.apply(age_band)",
        "coast(region) * age + I(loading(region) * mileage) + fuel.str.len()",
        "parity(year) + pd.cut(age, [0, 30, 120]).astype(str)",
        "age.map(capped_root) + cover.fillna('Petrol').str[0]",
    ],
)
def test_a_formula(terms):
    fitted = smf.ols(f"claim_amount ~ {terms}", TRAIN).fit()
    assert_same_prices(exporter.export(fitted, TRAIN, quiet=True), NEW, fitted.predict(NEW), rtol=1e-10)


def as_pandas(values):
    """glum hands a formula its columns as pandas' or, in later releases, as narwhals'."""
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def test_a_glum_formula():
    context = {"per_year": per_year, "loading": lambda regions: loading(as_pandas(regions)).to_numpy()}
    formula = "per_year(mileage, age) + loading(region) + np.where(age < 35, 1, 0)"
    fitted = GeneralizedLinearRegressor(family="poisson", alpha=0.01, formula=formula)
    fitted.fit(TRAIN, TRAIN.claim_count, context=context)
    with pytest.raises(exporter.ExportError, match="context="):
        exporter.export(fitted, TRAIN, exposure=None)
    plan = exporter.export(fitted, TRAIN, exposure=None, context=context, quiet=True)
    assert_same_prices(plan, NEW, fitted.predict(NEW, context=context))
    assert refusal(plan, NEW.dropna().iloc[0], region="Eastern") == ("unseen_level", "region")


@pytest.mark.parametrize("engine", ["patsy", pytest.param("formulaic", marks=with_formulaic)])
@pytest.mark.parametrize(
    "term", ["pd.qcut(mileage, 4)", "C(pd.qcut(np.log(mileage), 3, labels=False))", "pd.cut(mileage, 3)"]
)
def test_bands_found_from_the_data_keep_the_edges_of_the_fit(term, engine):
    rows = TRAIN.assign(age=TRAIN.age.mask(TRAIN.index % 9 == 0))  # pandas bands these rows too
    with formula_engine(engine):
        fitted = smf.ols(f"claim_amount ~ {term} + age", rows).fit()
        plan = exporter.export(fitted, rows.iloc[:40], quiet=True)
    assert_same_prices(plan, rows.dropna(subset="age"), fitted.fittedvalues)
    assert refusal(plan, rows.iloc[1], mileage=1e4) == ("out_of_range", "mileage")


def encoded(function):
    return make_pipeline(FunctionTransformer(function), OneHotEncoder(sparse_output=False))


@pytest.mark.parametrize(
    ("step", "columns"),
    [
        (encoded(lambda x: np.digitize(x, [25, 60])), ["age", "density"]),
        (encoded(lambda x: pd.cut(x.age, [17, 30, 50, np.inf], right=False).to_frame()), ["age"]),
        (encoded(lambda x: parity(x).to_frame()), "year"),
        (encoded(lambda x: x > 40), ["age"]),
        (encoded(lambda x: np.select([x < 25, x < 60], ["young", "middle"], "old")), ["age"]),
        (encoded(lambda x: np.where(x == "Diesel", "D", "other")), ["fuel"]),
        (encoded(lambda x: x.fillna("Unknown")), ["cover", "region"]),
        (encoded(lambda x: x.apply(coast)), ["region"]),
        (encoded(lambda x: x.apply(lambda own: own.str[0])), ["region", "fuel"]),
        (FunctionTransformer(lambda x: ((x.region == "North") & (x.fuel == "Diesel")).to_frame()), ["region", "fuel"]),
        (FunctionTransformer(pd.isna), ["years"]),
        (FunctionTransformer(shifted_log, kw_args={"by": 3}), ["age", "density"]),
        (
            FunctionTransformer(lambda x: np.column_stack([x[:, 0] / x[:, 1], x[:, 1]]), validate=True),
            ["mileage", "age"],
        ),
        (FunctionTransformer(engineered), ["age", "fuel", "years", "region"]),
    ],
)
def test_a_function_transformer(step, columns):
    fitted = make_pipeline(make_column_transformer((step, columns)), Ridge()).fit(TRAIN, TRAIN.claim_amount)
    plan = exporter.export(fitted, TRAIN, quiet=True)
    assert_same_prices(plan, NEW, fitted.predict(NEW), rtol=1e-10)
    for column in {"region", "fuel", "cover"} & {declared.label for declared in plan.inputs}:
        assert refusal(plan, NEW.dropna().iloc[0], **{column: "Other"}) == ("unseen_level", column)


@pytest.mark.parametrize(
    ("function", "column"),
    [
        (lambda x: x.region.map(x.region.value_counts()).to_frame(), "region"),
        (lambda x: x.region.astype("category").cat.codes.to_frame(), "region"),
        (lambda x: pd.qcut(x.age, 3, labels=False).to_frame(), "age"),
        (lambda x: x.fillna(x.median()), "years"),
    ],
)
def test_a_function_of_the_other_rows_is_refused_and_its_column_will_do(function, column):
    columns = make_column_transformer((FunctionTransformer(function), [column]))
    with pytest.raises(exporter.ExportError, match="Compute the column before the pipeline"):
        exporter.export(make_pipeline(columns, Ridge()).fit(TRAIN, TRAIN.claim_amount), TRAIN)
    rows = pd.DataFrame(columns.transform(TRAIN), columns=["made"])
    fitted = Ridge().fit(rows, TRAIN.claim_amount)
    assert_same_prices(exporter.export(fitted, rows, quiet=True), rows, fitted.predict(rows))


def in_tens(value):
    try:
        return float(value) / 10
    except Exception:
        return 0


def in_tens_if_a_number(value):
    return value / 10 if isinstance(value, int | float | np.number) else 0


@pytest.mark.parametrize("function", ["in_tens", "in_tens_if_a_number"])
def test_a_guard_that_hides_the_value_is_refused_unless_the_column_has_few_values(function):
    with pytest.raises(exporter.ExportError, match=rf"mileage.apply\({function}\).*Leave that guard out"):
        exporter.export(smf.ols(f"claim_amount ~ mileage.apply({function})", TRAIN).fit(), TRAIN)
    fitted = smf.ols(f"claim_amount ~ year.apply({function})", TRAIN).fit()
    assert_same_prices(exporter.export(fitted, TRAIN, quiet=True), NEW, fitted.predict(NEW), rtol=1e-10)
