"""What a formula may hold, under both of statsmodels' formula engines."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import exporter
import rating_engine
from rating_engine import PolicyError
from tests.exporter.sources.conformance import held_out_rows, training_rows
from tests.exporter.sources.fits.statsmodels_fits import formula_engine, with_formulaic

POLICY = held_out_rows().iloc[0].to_dict()
both_engines = pytest.mark.parametrize("engine", ["patsy", pytest.param("formulaic", marks=with_formulaic)])


def exported(terms, engine="patsy", data=None, **options):
    """Fits by least squares, exports, and compares on rows that were not fitted on."""
    rows = held_out_rows() if data is None else data
    data = training_rows() if data is None else data
    with formula_engine(engine):
        fitted = smf.ols(f"claim_amount ~ {terms}", data).fit()
        plan = exporter.export(fitted, data, name="cost", quiet=True, **options)
        loaded = rating_engine.load(plan)
        actual = loaded.score(rows)["cost"].to_numpy(dtype=float)
        priced = ~np.isnan(actual)
        assert priced.mean() > 0.8
        np.testing.assert_allclose(actual[priced], fitted.predict(rows[priced]), rtol=1e-10)
    return loaded


def terms_of(engine):
    return {term.name: term for term in engine.plan.models[0].terms}


def refusal(engine, **changes):
    with pytest.raises(PolicyError) as raised:
        engine.quote(POLICY | changes)
    return raised.value.code, raised.value.field


@both_engines
@pytest.mark.parametrize(
    "terms",
    [
        "C(region, Treatment('North')) + C(fuel, Diff) * C(year, Poly) + C(vehicle_group, Helmert)",
        "C(year.astype(str)) + region.astype('category') + mileage.pow(2) + age + age:I(age > 40)",
        "C(region.replace({'East': 'North'})) + C(vehicle_age.replace({1: 0}))",
        "0 + region:fuel + C(year, Sum):age",
        "0 + bs(age, df=5, include_intercept=True) + bs(mileage, knots=[5, 5, 9], degree=2)"
        " + bs(density, df=2, degree=0)",
        "bs(np.log(density), df=4) + cr(center(age), df=3):fuel + standardize(mileage) + center(vehicle_age):age",
        "np.clip(age, 25, 70) + mileage.clip(upper=20) + np.log1p(vehicle_age) + I(mileage / age) + np.sqrt(density)",
        "I((age < 25) & (fuel == 'Diesel')) + I(region.isin(['North', 'East'])) + I((mileage > 9).astype(int) * age)",
        "C(np.minimum(vehicle_age, 5)) + C(np.where(age < 30, 1, 2)) + np.round(mileage, 1) + I(age // 10)",
        "pd.cut(age, [18, 30, 50, 90], right=False) + C(pd.cut(mileage, [0, 5, 50], labels=False)):fuel"
        " + C(np.digitize(vehicle_age, [2, 8]))",
        "C(region.map({'North': 'a', 'East': 'a', 'South': 'b', 'West': 'b', 'Central': 'c'})) + age.between(30, 40)",
    ],
)
def test_a_formula_gives_the_librarys_answers(terms, engine):
    assert {case.origin for case in exported(terms, engine).plan.cases if case.status == "priced"} == {"source"}


@pytest.mark.parametrize("function", ["bs", "cr", "cc"])
@with_formulaic
def test_formulaics_extrapolation_modes_become_tail_rules(function):
    modes = {"age": "clip", "mileage": "zero", "density": "na", "vehicle_age": "extend"}
    formula = " + ".join(f"{function}({name}, df=4, extrapolation='{mode}')" for name, mode in modes.items())
    tails = {name: term.axes[0].bspline.above for name, term in terms_of(exported(formula, "formulaic")).items()}
    extended = {"bs": "polynomial", "cr": "linear", "cc": "periodic"}[function]
    assert tails == {"age": "constant", "mileage": "zero", "density": "error", "vehicle_age": extended}


@both_engines
def test_terms_are_named_after_their_variables_and_powers_make_one_curve(engine):
    terms = terms_of(
        exported(
            "np.log(age) + age + I(age**2) + I((age - 40)**3 / 100) + np.log(density) + C(region) * mileage", engine
        )
    )
    assert set(terms) == {"age", "np.log(age)", "density", "region", "mileage", "region:mileage"}
    assert (terms["age"].axes[0].of, terms["age"].axes[0].polynomial.degree) == ("age", 3)


def test_raw_powers_of_the_calendar_year_pass_on_the_size_of_their_contributions():
    assert list(terms_of(exported("year + I(year**2)"))) == ["year"]


@both_engines
def test_an_integer_column_is_a_number_unless_it_is_only_levels(engine):
    loaded = exported("age + C(year) + C(vehicle_age) + vehicle_age:mileage", engine)
    types = {declared.name: declared.type for declared in loaded.plan.inputs}
    assert types == {"age": "number", "year": "integer", "vehicle_age": "number", "mileage": "number"}
    assert loaded.quote(POLICY | {"year": "2024", "age": 30.5}) == loaded.quote(POLICY | {"year": 2024.0, "age": 30.5})
    assert refusal(loaded, year=2030) == ("unseen_level", "year")


@both_engines
def test_what_the_library_would_price_by_accident_is_refused(engine):
    data = training_rows().astype({"vehicle_group": pd.CategoricalDtype(list("ZEDCBA"))})
    loaded = exported("region + vehicle_group + I(fuel == 'Diesel') + I(age > 25) + np.log(density)", engine, data)
    assert refusal(loaded, region="Atlantis") == ("unseen_level", "region")
    assert refusal(loaded, vehicle_group="Z") == ("unseen_level", "vehicle_group")  # a category with no rows
    assert refusal(loaded, fuel="Deisel") == ("unseen_level", "fuel")
    assert refusal(loaded, age=None) == ("missing", "age")
    assert refusal(loaded, density=0)[0] == "undefined"


def test_cut_keeps_its_closed_side_and_refuses_what_is_outside():
    loaded = exported("pd.cut(age, [17, 30, 90])")
    cost = [loaded.quote(POLICY | {"age": age})["cost"] for age in (18, 30, np.nextafter(30, 31), 90)]
    assert cost[0] == cost[1] != cost[2] == cost[3]
    assert refusal(loaded, age=17) == refusal(loaded, age=90.5) == ("out_of_range", "age")


@both_engines
def test_a_bin_without_training_rows_is_not_priced_as_the_base_level(engine):
    loaded = exported("pd.cut(age, [0, 17, 30, 90, np.inf]) + C(np.digitize(mileage, [0, 9, 100]))", engine)
    assert loaded.quote(POLICY | {"age": 90, "mileage": 0})
    assert refusal(loaded, age=17) == refusal(loaded, age=91) == ("out_of_range", "age")
    assert refusal(loaded, mileage=-1) == refusal(loaded, mileage=100) == ("out_of_range", "mileage")


@pytest.mark.parametrize(
    ("engine", "terms"),
    [
        ("patsy", "bs(Q('Veh.Age'), df=4) + Q('class')"),
        pytest.param("formulaic", "bs(`Veh.Age`, df=4) + `class`", marks=with_formulaic),
    ],
)
def test_odd_column_names_stay_the_callers_spelling(engine, terms):
    loaded = exported(terms, engine, training_rows().rename(columns={"vehicle_age": "Veh.Age", "region": "class"}))
    assert {declared.label for declared in loaded.plan.inputs} == set(terms_of(loaded)) == {"Veh.Age", "class"}


@both_engines
def test_booleans_dates_and_ready_made_bands_are_levels(engine):
    data = training_rows()
    data = data.assign(
        young=data.age < 30,
        band=pd.cut(data.mileage, [0, 8, 50]),
        start=pd.to_datetime(data.year.astype(str), format="%Y"),
    )
    with formula_engine(engine):
        fitted = smf.ols("claim_amount ~ young + band + C(start)", data).fit()
        plan = exporter.export(fitted, data, quiet=True)
    first = data.iloc[0]
    policy = {"young": str(first.young), "band": str(first.band), "start": f"{first.year}-01-01"}
    assert rating_engine.load(plan).quote(policy)["model"] == pytest.approx(fitted.fittedvalues.iloc[0], rel=1e-12)


def test_fillna_becomes_a_default_that_each_quote_reports():
    data = training_rows()
    data.loc[::9, "mileage"] = np.nan
    quote = exported("mileage.fillna(10)", data=data).quote({"mileage": None})
    assert [(note.kind, note.field) for note in quote.notes] == [("default", "mileage")]


def test_patsy_keeps_a_python_variable_as_it_was_in_fitting():
    cap, data = 60, training_rows()
    fitted = smf.ols("claim_amount ~ np.minimum(age, cap) + bs(mileage, knots=mileage.quantile([0.5]))", data).fit()
    cap = 30
    terms = exporter.export(fitted, data, quiet=True).models[0].terms
    assert terms[0].axes[0].of == "min(age, 60)" != f"min(age, {cap})"


@pytest.mark.parametrize(
    ("engine", "terms", "cause"),
    [
        pytest.param("formulaic", "lag(age)", "rows that are priced with it", marks=with_formulaic),
        ("patsy", "region.map(region.value_counts())", "rows that are priced"),
        ("patsy", "I(age / np.std(age))", "rows that are priced with it"),
        ("patsy", "I(training_rows().age)", "neither a column"),
        ("patsy", "np.log(age, where=age > 0, out=np.ones(len(age)))", "len"),
    ],
)
def test_a_term_without_an_exact_form_is_refused_by_name(engine, terms, cause):
    with pytest.raises(exporter.ExportError, match=f"^term '{terms[:5].replace('(', '.')}.*{cause}"):
        exported(terms, engine)


def test_a_function_is_known_by_what_it_is_and_not_by_its_name():
    data, log, ln = training_rows(), np.sqrt, np.log  # noqa: F841 - the formula names them
    plan = exporter.export(smf.ols("claim_amount ~ log(age) + ln(density)", data).fit(), data, quiet=True)
    assert [term.axes[0].of for term in plan.models[0].terms] == ["sqrt(age)", "log(density)"]


def test_a_fit_on_integers_that_overflowed_is_refused():
    with pytest.raises(exporter.ExportError, match=r"does not match statsmodels at row .* 'age' is int16"):
        exported("I(age**3)", data=training_rows().astype({"age": "int16"}))


def test_a_curve_of_a_float32_column_keeps_every_digit():
    data = training_rows().astype({"density": "float32"})
    fitted = smf.ols("claim_amount ~ np.log(density)", data).fit()
    quote = rating_engine.load(exporter.export(fitted, data, quiet=True)).quote({"density": 100})
    assert quote["model"] == pytest.approx(fitted.params @ [1, np.log(100)], rel=1e-13)


@both_engines
def test_a_column_banded_before_the_fit_is_scored_from_the_same_frame(engine):
    data = training_rows().assign(band=lambda rows: pd.cut(rows.age, [17, 25, 60, 100]))
    loaded = exported("band + region", engine, data)
    assert refusal(loaded, band="(17, 26]") == ("unseen_level", "band")
