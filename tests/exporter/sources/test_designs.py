"""Models fitted on a matrix that was made beforehand. The plan takes the raw columns."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, PowerTransformer, SplineTransformer, StandardScaler

import exporter
from exporter import ExportError
from tests.exporter.sources.conformance import held_out_rows, training_rows
from tests.exporter.sources.library_parity import assert_same_prices, prices, refusal

pytestmark = pytest.mark.filterwarnings("ignore")

TRAIN = training_rows().iloc[:600]
NEW = held_out_rows().query(f"{TRAIN.age.min()} <= age <= {TRAIN.age.max()}")
BOTH = pd.concat([TRAIN, NEW])
COLUMNS = ["age", "region", "fuel", "year"]
LIBRARIES = {
    "statsmodels": lambda matrix: sm.GLM(TRAIN.claim_count, matrix, family=sm.families.Poisson()).fit(),
    "glum": lambda matrix: glum().fit(matrix, TRAIN.claim_count),
    "sklearn": lambda matrix: poisson().fit(matrix, TRAIN.claim_count),
}
every_library = pytest.mark.parametrize("library", LIBRARIES)


def glum():
    return GeneralizedLinearRegressor(family="poisson", alpha=0.01)


def poisson():
    return PoissonRegressor(alpha=0.01, solver="newton-cholesky")


def export(fitted, data=TRAIN, **options):
    return exporter.export(fitted, data, **{"quiet": True, "exposure": None, **options})


def halves(matrix):
    """Of a matrix made from both sets of rows."""
    return matrix[: len(TRAIN)], matrix[len(TRAIN) :]


def dummies(**options):
    return pd.get_dummies(BOTH[COLUMNS], columns=COLUMNS[1:], **options)


def encoder():
    curve = make_pipeline(SimpleImputer(), SplineTransformer(n_knots=3, include_bias=False), StandardScaler())
    parts = (curve, ["age"]), (OneHotEncoder(drop="first"), ["region"]), (StandardScaler(), ["mileage"])
    return make_column_transformer(*parts, sparse_threshold=0)


def assert_raw_inputs(plan, expected, columns):
    assert {declared.label for declared in plan.inputs} == set(columns)
    assert_same_prices(plan, NEW, expected)
    assert refusal(plan, NEW.iloc[0], region="Atlantis") == ("unseen_level", "region")
    assert refusal(plan, NEW.iloc[0], region=None) == ("missing", "region")


@every_library
@pytest.mark.parametrize("drop_first", [True, False])
def test_get_dummies(library, drop_first):
    matrix = dummies(drop_first=drop_first, dtype=float if library == "statsmodels" else bool)
    old, new = halves(sm.add_constant(matrix) if drop_first else matrix)
    fitted = LIBRARIES[library](old)
    assert_raw_inputs(export(fitted), fitted.predict(new), COLUMNS)


def test_dummies_may_go_on_through_a_pipeline():
    old, new = halves(dummies(drop_first=True))
    fitted = make_pipeline(StandardScaler(), PolynomialFeatures(interaction_only=True), Ridge(50))
    fitted.fit(old, TRAIN.claim_amount)
    assert_same_prices(export(fitted), NEW, fitted.predict(new), rtol=1e-10)


@every_library
def test_a_missing_value_is_priced_if_it_has_a_dummy(library):
    rows = TRAIN.assign(region=TRAIN.region.mask(TRAIN.age % 5 == 0))
    matrix = pd.get_dummies(rows[["region"]], dummy_na=True, dtype=float)
    fitted = LIBRARIES[library](matrix)
    assert_same_prices(export(fitted, rows), rows, fitted.predict(matrix))


def test_a_category_that_no_training_row_held_is_refused():
    rows = TRAIN.astype({"region": pd.CategoricalDtype([*sorted(set(TRAIN.region)), "Offshore"])})
    plan = export(LIBRARIES["statsmodels"](pd.get_dummies(rows[["region"]], dtype=float)), rows)
    assert refusal(plan, NEW.iloc[0], region="Offshore") == ("unseen_level", "region")


@every_library
def test_a_patsy_matrix_is_read_from_its_names(library):
    formula = "C(region, Sum) * np.log(age) + fuel + I(mileage ** 2)"
    old, new = halves(patsy.dmatrix(formula, BOTH, return_type="dataframe").rename(columns=str))
    fitted = LIBRARIES[library](old)
    assert_raw_inputs(export(fitted), fitted.predict(new), ["region", "age", "fuel", "mileage"])


@every_library
@pytest.mark.parametrize("kind", ["dataframe", "matrix"])
def test_a_patsy_spline_needs_the_matrix_unless_the_library_kept_it(library, kind):
    old = patsy.dmatrix("region + bs(age, df=4)", TRAIN, return_type=kind)
    new = patsy.dmatrix(old.design_info, NEW, return_type=kind)
    fitted, options = LIBRARIES[library](old), {}
    if library != "statsmodels":
        with pytest.raises(ExportError, match="as design="):
            export(fitted)
        options = {"design": old}
    assert_raw_inputs(export(fitted, **options), fitted.predict(new), ["region", "age"])


def test_a_patsy_matrix_may_lose_columns_gain_a_constant_and_be_pickled():
    whole = patsy.dmatrix("region + cr(age, df=3)", TRAIN, return_type="dataframe")
    old, new = (
        sm.add_constant(matrix.drop(columns=["Intercept", "region[T.North]", "cr(age, df=3)[0]"]))
        for matrix in (whole, patsy.dmatrix(whole.design_info, NEW, return_type="dataframe"))
    )
    fitted = pickle.loads(pickle.dumps(LIBRARIES["statsmodels"](old)))
    assert_raw_inputs(export(fitted), fitted.predict(new), ["region", "age"])


def test_a_formulaic_matrix():
    old = formulaic.model_matrix("region + C(fuel, contr.sum) + bs(age, df=4)", TRAIN)
    fitted = LIBRARIES["sklearn"](np.asarray(old))
    expected = fitted.predict(np.asarray(old.model_spec.get_model_matrix(NEW)))
    assert_raw_inputs(export(fitted, design=old), expected, ["region", "fuel", "age"])


def test_a_columns_name_is_never_run_as_code(tmp_path):
    name = f"region[T.East]:np.save({str(tmp_path / 'ran')!r}, 1)"
    with pytest.raises(ExportError, match="not in the data"):
        export(LIBRARIES["sklearn"](pd.DataFrame({name: TRAIN.age})))
    assert not list(tmp_path.iterdir())


@every_library
def test_a_transformer_kept_apart(library):
    columns = encoder().fit(TRAIN)
    old, new = halves(columns.transform(BOTH))
    if library == "statsmodels":
        old, new = sm.add_constant(old), sm.add_constant(new)
    fitted = LIBRARIES[library](old)
    with pytest.raises(ExportError, match="as transformer="):
        export(fitted)
    assert_raw_inputs(export(fitted, transformer=columns), fitted.predict(new), ["age", "region", "mileage"])


def test_another_transformer_than_the_fits_is_refused():
    fitted = LIBRARIES["statsmodels"](encoder().fit_transform(TRAIN))
    with pytest.raises(ExportError, match="column 1 of the matrix"):
        export(fitted, transformer=encoder().fit(NEW))


def test_the_order_of_unnamed_columns_is_not_guessed():
    rows = TRAIN[["age", "fuel"]].assign(fuel=np.where(TRAIN.fuel == "Diesel", "Diesel", "Other"))
    matrix = np.c_[rows.fuel == "Other", rows.age]
    fitted = LIBRARIES["sklearn"](matrix)
    with pytest.raises(ExportError, match="as design="):
        export(fitted, rows)
    assert_same_prices(export(fitted, rows, design=matrix), rows, fitted.predict(matrix))


@pytest.mark.parametrize("seed", range(4))
def test_a_hand_built_array_is_matched_by_its_values(seed):
    chance, library = np.random.default_rng(seed), ["statsmodels", "sklearn", "glum", "statsmodels"][seed]
    regions = chance.permutation(sorted(set(TRAIN.region)))[1:]
    columns = [np.ones(len(BOTH)), *(BOTH.region == level for level in regions), BOTH.vehicle_group.isin(["A", "C"])]
    columns += [np.log(BOTH.density), (BOTH.age - 40) / 7, BOTH.age**2, BOTH.mileage, BOTH.mileage * columns[1]]
    old, new = halves(np.column_stack(columns).astype(float)[:, chance.permutation(len(columns))])
    old = sparse.csr_matrix(old) if library == "sklearn" else old
    fitted = LIBRARIES[library](old)
    plan = export(fitted, **({} if library == "statsmodels" else {"design": old}))
    assert_raw_inputs(plan, fitted.predict(new), ["region", "vehicle_group", "density", "age", "mileage"])


def test_a_column_that_kept_its_name_when_it_was_changed_is_not_taken_for_the_raw_one():
    codes = BOTH.region.astype("category").cat.codes
    old, new = halves(pd.DataFrame({"age": BOTH.age / 10 - 4, "density": np.log1p(BOTH.density), "region": codes}))
    fitted = LIBRARIES["statsmodels"](old)
    with pytest.raises(ExportError, match=r"other values of 'age'.* all the training rows"):
        export(fitted, TRAIN[:50])
    assert_raw_inputs(export(fitted), fitted.predict(new), ["age", "density", "region"])


def test_the_training_rows_are_found_in_a_larger_book_by_their_labels():
    old, new = halves(dummies(drop_first=True, dtype=float))
    fitted = LIBRARIES["statsmodels"](old)
    offshore = NEW.head(3).assign(region="Offshore").set_axis([-1, -2, -3])
    plan = export(fitted, pd.concat([BOTH.iloc[::-1], offshore]))
    assert_same_prices(plan, NEW, fitted.predict(new))
    assert np.isnan(prices(plan, offshore)).all()


def test_rows_that_were_shuffled_and_numbered_afresh_are_read_by_name():
    old, new = halves(dummies(drop_first=True, dtype=float))
    fitted = LIBRARIES["statsmodels"](old)
    assert_raw_inputs(export(fitted, TRAIN.iloc[::-1].reset_index(drop=True)), fitted.predict(new), COLUMNS)


def mended_by(message, fitted, first, then, matrix):
    """The export is refused, and works after the one change that the message gives."""
    with pytest.raises(ExportError, match=message):
        export(fitted, **first)
    assert_same_prices(export(fitted, **first | then), then.get("data", TRAIN), fitted.predict(matrix))


def test_advice_for_an_unexplained_column():
    matrix = np.c_[TRAIN.age, TRAIN.age / TRAIN.mileage]
    then = {"data": TRAIN.assign(crossed=matrix[:, 1])}
    mended_by("column 2 of .* in the data as a column", LIBRARIES["statsmodels"](matrix), {}, then, matrix)


def test_advice_for_two_columns_that_would_both_do():
    matrix = TRAIN[["age"]].to_numpy(float)
    first = {"data": TRAIN.assign(licence=TRAIN.age)}
    mended_by("either 'age' or 'licence'; leave", LIBRARIES["statsmodels"](matrix), first, {"data": TRAIN}, matrix)


def test_advice_for_a_sample_of_an_array():
    matrix = TRAIN[["age"]].to_numpy(float)
    mended_by("pass all of those", LIBRARIES["statsmodels"](matrix), {"data": TRAIN[:50]}, {"data": TRAIN}, matrix)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda matrix: matrix.drop(columns="region_North"), "2 levels of 'region' have no column"),
        (lambda matrix: matrix.rename(columns={"region_North": "r_north"}), "'r_north', which is not in the data"),
        (lambda matrix: matrix.rename(columns={"year_2024": "year-2024"}), "one value of 'year' or a range"),
    ],
)
def test_advice_for_dummies_that_their_names_do_not_settle(change, message):
    matrix = change(halves(dummies(drop_first=True))[0])
    mended_by(f"{message}.* as design=", LIBRARIES["sklearn"](matrix), {}, {"design": matrix}, matrix)


def test_features_may_name_the_dummies_of_an_array():
    old, new = halves(dummies(dtype=float))
    fitted = LIBRARIES["glum"](old.to_numpy())
    assert_raw_inputs(export(fitted, features=list(old)), fitted.predict(new.to_numpy()), COLUMNS)


def test_glum_in_a_pipeline_in_a_search_keeps_its_offset():
    search = GridSearchCV(make_pipeline(encoder(), glum()), {"generalizedlinearregressor__alpha": [0.01, 1]}, cv=2)
    search.fit(TRAIN, TRAIN.claim_count, generalizedlinearregressor__offset=np.log(TRAIN.exposure))
    with pytest.raises(ExportError, match="does not remember"):
        export(search, exposure=...)
    assert_same_prices(export(search, exposure="exposure"), NEW, search.predict(NEW) * NEW.exposure)


def test_glum_encodes_the_categories_that_a_pipeline_passes_it():
    old, new = halves(BOTH.astype({"region": "category"}))
    columns = make_column_transformer(("passthrough", ["region"]), (StandardScaler(), ["age"]))
    fitted = make_pipeline(columns.set_output(transform="pandas"), glum()).fit(old, old.claim_count)
    assert_raw_inputs(export(fitted, old), fitted.predict(new), ["region", "age"])


@pytest.mark.parametrize(
    ("target", "link"),
    [
        ({"func": np.log, "inverse_func": np.exp}, "log"),
        ({"func": np.log1p, "inverse_func": np.expm1}, "identity"),
        ({"func": np.log10, "inverse_func": lambda value: 10**value}, "identity"),
        ({"transformer": StandardScaler()}, "identity"),
    ],
)
def test_a_transformed_target(target, link):
    fitted = TransformedTargetRegressor(make_pipeline(encoder(), Ridge()), **target).fit(TRAIN, TRAIN.claim_amount)
    plan = export(fitted, name="cost")
    assert plan.models[0].link == link
    assert_raw_inputs(plan, fitted.predict(NEW), ["age", "region", "mileage"])


def test_a_target_that_cannot_be_undone_is_refused():
    fitted = TransformedTargetRegressor(Ridge(), transformer=PowerTransformer()).fit(TRAIN[["age"]], TRAIN.claim_amount)
    with pytest.raises(ExportError, match=r"PowerTransformer.*func=np\.log"):
        export(fitted)
