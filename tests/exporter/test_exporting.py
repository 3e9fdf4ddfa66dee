"""What `export` does for every source: offsets, tails, verification, cases and the summary."""

import dataclasses

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
import rating_engine
from exporter import ExportError
from exporter.recovery import verification
from exporter.recovery.finishing import finish
from exporter.sources.statsmodels import read
from rating_engine import PlanError, PolicyError
from tests.exporter.sources.conformance import training_rows
from tests.exporter.sources.fits.statsmodels_fits import poisson

DATA = training_rows()
POLICY = DATA.iloc[0].to_dict()
TERMS = "region + bs(age, df=5) + mileage + I(mileage**2) + np.log(density) + pd.cut(vehicle_age, [-1, 5, 25])"


def export(fitted, data=DATA, **options):
    return exporter.export(fitted, data, quiet=True, **options)


@pytest.fixture(scope="module")
def fitted():
    return poisson(TERMS, DATA)


@pytest.fixture(scope="module")
def plan(fitted):
    return export(fitted, exposure="exposure")


def with_term(terms, name, change):
    return [change(term) if term.name == name else term for term in terms]


def with_basis(field, **changes):
    return lambda term: term.replace(
        axes=[axis.replace(**{field: axis.basis.replace(**changes)}) for axis in term.axes]
    )


def nudged(place):
    return lambda term: term.replace(coefficients=[c + 1e-9 * (at == place) for at, c in enumerate(term.coefficients)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "fitted with an exposure or offset; column 'exposure' matches it, so pass exposure='exposure'"),
        ({"exposure": None}, "fitted with an exposure or offset"),
        ({"exposure": "mileage"}, r"log\(mileage\) is not the one that the model was fitted with"),
        ({"offset": "exposure"}, "is not the one that the model was fitted with"),
        ({"exposure": "Exposure"}, "column 'Exposure', which is not in the data"),
        ({"exposure": DATA.exposure}, "takes the name of a column"),
        ({"offset": "np.log(exposure)"}, r"no prefix: write 'log\(exposure\)'"),
        ({"exposures": "exposure"}, "takes no exposures= for a model from statsmodels.*'exposure'"),
    ],
)
def test_a_remembered_exposure_is_never_dropped_or_swapped(fitted, options, message):
    with pytest.raises(ExportError, match=message):
        export(fitted, **options)


def test_an_exposure_is_not_added_to_a_model_fitted_without_one():
    with pytest.raises(ExportError, match="fitted without an exposure"):
        export(smf.glm("claim_count ~ age", DATA, family=sm.families.Poisson()).fit(), exposure="exposure")


def test_an_exposure_and_an_offset_together_on_rows_with_gaps_and_repeated_labels():
    data = DATA.assign(age=DATA.age.mask(DATA.index % 11 == 0), load=0.1 * (DATA.fuel == "Diesel"))
    data.index = data.index // 2
    fitted = smf.glm(
        "claim_count ~ age", data, family=sm.families.Poisson(), exposure=data.exposure, offset=data.load
    ).fit()
    engine = rating_engine.load(
        export(fitted, data.tail(50), exposure="exposure", offset='0.1 if fuel == "Diesel" else 0')
    )
    np.testing.assert_allclose(engine.score(data.dropna())["model"], fitted.fittedvalues, rtol=1e-12)


def test_an_exposure_kept_outside_the_fitted_frame_is_checked_on_a_sample():
    fitted = smf.poisson("claim_count ~ age", DATA[["claim_count", "age"]], exposure=DATA.exposure).fit(disp=0)
    sample = DATA.sample(40, random_state=0)
    (age, _) = export(fitted, sample, exposure="exposure").inputs
    assert (age.fitted_min, age.fitted_max) == (DATA.age.min(), DATA.age.max())
    with pytest.raises(ExportError, match="is not the one"):
        export(fitted, sample, exposure="mileage")


def test_after_remove_data_the_exposure_must_be_stated():
    fitted = poisson("age", DATA)
    fitted.remove_data()
    with pytest.raises(ExportError, match="does not remember"):
        export(fitted)
    assert export(fitted, exposure="exposure").models[0].offset == "log(exposure)"


def test_by_default_a_spline_refuses_where_the_library_raises(plan):
    with pytest.raises(PolicyError, match="age"):
        rating_engine.load(plan).quote(POLICY | {"age": 99})


@pytest.mark.parametrize("rule", ["linear", "constant"])
@pytest.mark.parametrize("column", ["age", "mileage"])
def test_extrapolate_continues_each_curve_from_the_ends_of_the_data(fitted, rule, column):
    engine = rating_engine.load(export(fitted, exposure="exposure", extrapolate=rule))
    for end, outwards in ((DATA[column].min(), -1), (DATA[column].max(), 1)):
        near = DATA.iloc[[0, 0, 0]].assign(**{column: end - outwards * 1e-4 * np.arange(3)})
        at, one, two = np.log(fitted.predict(near, exposure=near.exposure))
        slope = (3 * at - 4 * one + two) / 2e-4 * (rule == "linear")
        quote = engine.quote(POLICY | {column: end + outwards * 5})
        assert np.log(quote["model"]) == pytest.approx(at + 5 * slope, abs=1e-8)
        assert [(note.kind, note.field) for note in quote.notes] == [("extrapolation", column)]
    origins = {(bool(engine.quote(case.policy).notes), case.origin) for case in engine.plan.cases if case.expected}
    assert origins == {(False, "source"), (True, "reference")}


def test_extrapolate_by_term_takes_either_name_and_leaves_the_rest(fitted):
    rules = {"bs(age,df=5)": "linear", "density": "constant"}
    engine = rating_engine.load(export(fitted, exposure="exposure", extrapolate=rules))
    top = DATA.density.max()
    prices = [engine.quote(POLICY | {"age": 99, "density": density})["model"] for density in (top, 9 * top)]
    assert prices[0] == pytest.approx(prices[1], rel=1e-14)
    with pytest.raises(PolicyError, match="vehicle_age"):
        engine.quote(POLICY | {"vehicle_age": 30})


@pytest.mark.parametrize(
    ("extrapolate", "message"),
    [("clip", "not 'clip'"), ({"agee": "linear"}, "names 'agee'.*age, mileage"), ({"region": "linear"}, "'region'")],
)
def test_a_mistaken_extrapolate_is_refused(fitted, extrapolate, message):
    with pytest.raises(ExportError, match=message):
        export(fitted, exposure="exposure", extrapolate=extrapolate)


@pytest.mark.parametrize(
    ("term", "change"),
    [
        ("region", nudged(4)),
        ("age", nudged(5)),
        ("vehicle_age", with_basis("bins", closed="left")),
        ("age", with_basis("bspline", above="linear")),
    ],
)
def test_a_wrong_reading_fails_the_export_and_a_changed_plan_fails_its_cases(fitted, plan, term, change):
    honest = read(fitted, DATA)
    with pytest.raises(ExportError, match="does not match statsmodels at the made-up policy"):
        finish(
            dataclasses.replace(honest, terms=with_term(honest.terms, term, change)), name="model", exposure="exposure"
        )
    (model,) = plan.models
    with pytest.raises(PlanError, match="case"):
        rating_engine.load(plan.replace(models=[model.replace(terms=with_term(model.terms, term, change))]))


def test_a_mismatch_on_one_row_of_the_data_is_found(fitted):
    honest, odd = read(fitted, DATA), DATA.density[777] + DATA.mileage[777]

    def predict(frame, offsets):
        return np.asarray(honest.predict(frame, offsets)) * np.where(frame.density + frame.mileage == odd, 1 + 1e-10, 1)

    with pytest.raises(ExportError, match="at row 777 of the data"):
        finish(dataclasses.replace(honest, predict=predict), name="model", exposure="exposure")


def test_a_large_models_cases_are_packed_and_still_reach_every_coefficient(monkeypatch):
    monkeypatch.setattr(verification, "_UNPACKED_CASES", 10)
    plan = export(poisson("region * fuel + bs(np.log(age), df=5) + C(year)", DATA), exposure="exposure")
    (model,) = plan.models
    assert any(case.name.startswith("boundaries") for case in plan.cases)
    for term in model.terms:
        for place in range(len(term.coefficients)):
            with pytest.raises(PlanError):
                rating_engine.load(
                    plan.replace(models=[model.replace(terms=with_term(model.terms, term.name, nudged(place)))])
                )


def test_a_mismatch_that_only_a_packed_policy_meets_is_traced_to_its_term(fitted, monkeypatch):
    monkeypatch.setattr(verification, "_UNPACKED_CASES", 10)
    monkeypatch.setattr(verification, "_ALWAYS_COMPARED", 1)
    honest = read(fitted, DATA)
    wrong = dataclasses.replace(honest, terms=with_term(honest.terms, "region", nudged(4)))
    with pytest.raises(ExportError, match="policy 'region = West', which tests term 'region':"):
        finish(wrong, name="model", exposure="exposure")


def test_no_case_is_a_row_of_the_data(plan):
    labels = [declared.label for declared in plan.inputs]
    rows = set(DATA[labels].itertuples(index=False, name=None))
    assert not rows & {tuple(map(case.policy.get, labels)) for case in plan.cases}


def test_the_summary_gives_ranges_tails_and_what_was_compared(fitted, capsys):
    exporter.export(fitted, DATA.assign(age=DATA.age.mask(DATA.index == 3)), exposure="exposure")
    printed = capsys.readouterr().out
    assert f"{DATA.age.min()} to {DATA.age.max()}" in printed
    assert "refused" in next(line for line in printed.splitlines() if "spline of degree 3" in line)
    assert "1,499 rows of the data" in printed and "index 3: age" in printed


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.drop(columns="age"), {}, "'age' is neither a column"),
        (DATA.head(0), {}, "no rows"),
        ("book.csv", {}, "not a str"),
        (DATA.astype({"mileage": str}), {}, "'mileage' as a number"),
        (DATA, {"name": "age"}, "valid plan called 'age'"),
    ],
)
def test_unusable_data_or_names_are_explained(fitted, data, options, message):
    with pytest.raises(ExportError, match=message):
        export(fitted, data, exposure="exposure", **options)


def test_an_unknown_kind_of_model_is_refused():
    with pytest.raises(ExportError, match=r"a dict cannot be exported.*statsmodels"):
        export({})
