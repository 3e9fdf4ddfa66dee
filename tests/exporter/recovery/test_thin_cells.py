"""Each book is made with a cell that has no rows, or a level that has no claims."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from pygam import LogisticGAM, PoissonGAM, f, te
from sklearn import preprocessing as steps
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline

import exporter
import rating_engine
from tests.exporter.sources.pmml_files import level, pmml, table
from tests.exporter.sources.rscript import save_fits

REGIONS, FUELS = ["East", "North", "South"], ["Diesel", "Electric", "Petrol"]
CELLS = list(itertools.product(REGIONS, FUELS))
FACTORS = ["region", "fuel"]
POISSON = sm.families.Poisson()
pytestmark = pytest.mark.filterwarnings("ignore")


def book(empty=None, claimless=None, rows=3000):
    chance = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "region": chance.choice(REGIONS, rows),
            "fuel": chance.choice(FUELS, rows),
            "age": chance.uniform(18, 80, rows),
        }
    )
    data["n"] = chance.poisson(0.4, rows)
    if claimless:
        data.loc[data.eval(claimless), "n"] = 0
    return data[(data.region != empty[0]) | (data.fuel != empty[1])].reset_index(drop=True) if empty else data


def treatment(engine, **policy):
    try:
        notes = " ".join(map(str, engine.quote({"age": 40, "year": 2020} | policy).notes))
    except rating_engine.PolicyError as error:
        assert error.code == "unseen_level"
        assert "could not estimate" in str(error)
        return "refused"
    return "no claims" if "no claims" in notes else "no data" if "little data" in notes else None


def flagged(plan, spelled=lambda region, fuel: {"region": region, "fuel": fuel}):
    engine = rating_engine.load(plan)
    return {cell: found for cell in CELLS if (found := treatment(engine, **spelled(*cell)))}


def export(fitted, data, **options):
    return exporter.export(fitted, data, quiet=True, exposure=None, **options)


def glm(terms, data, **options):
    return smf.glm(f"n ~ {terms}", data, family=POISSON, **options).fit()


def glum(terms, data, **options):
    return GeneralizedLinearRegressor(family="poisson", formula=f"n ~ {terms}", drop_first=True, **options).fit(data)


def pipeline(data, alpha, crossed=True, **options):
    crossing = [steps.PolynomialFeatures(2, interaction_only=True, include_bias=False)] * crossed
    model = PoissonRegressor(alpha=alpha, **options)
    return make_pipeline(steps.OneHotEncoder(drop="first"), *crossing, model).fit(data[FACTORS], data.n)


def codes(region, fuel):
    return {"region": REGIONS.index(region), "fuel": FUELS.index(fuel)}


def coded(data):
    return data.assign(region=data.region.map(REGIONS.index), fuel=data.fuel.map(FUELS.index))


@pytest.mark.parametrize("empty", [CELLS[0], CELLS[1], CELLS[8]], ids=str)
def test_an_empty_cell_is_refused_whichever_level_is_the_base(empty):
    data = book(empty)
    for terms in ("region * fuel + age", "C(region, Sum) * C(fuel, Helmert)", "0 + region:fuel", "region * fuel * age"):
        assert flagged(export(glm(terms, data), data.head(20))) == {empty: "refused"}, terms
    assert flagged(export(glum("region * fuel", data, solver="lbfgs"), data)) == {empty: "refused"}
    assert flagged(export(pipeline(data, alpha=0), data)) == {empty: "refused"}


@pytest.mark.parametrize("empty", [CELLS[0], CELLS[8]], ids=str)
def test_an_empty_cell_that_a_penalty_prices_is_noted(empty):
    data = book(empty)
    shrunk = smf.glm("n ~ region * fuel", data, family=POISSON).fit_regularized(alpha=1e-3, L1_wt=0)
    boosted = ExplainableBoostingRegressor(interactions=[(0, 1)], max_rounds=20, outer_bags=1, n_jobs=1)
    for fitted in (
        shrunk,
        glum("region * fuel", data, alpha=1e-3),
        pipeline(data, 1e-3),
        boosted.fit(data[FACTORS], data.n),
    ):
        assert flagged(export(fitted, data)) == {empty: "no data"}, fitted
    gam = PoissonGAM(te(f(0), f(1))).fit(coded(data)[FACTORS], data.n.to_numpy())
    assert flagged(export(gam, coded(data), features=FACTORS), codes) == {empty: "no data"}


@pytest.mark.parametrize("terms", ["region + fuel", "region + fuel + region:I(fuel == 'Diesel')"])
def test_an_empty_cell_that_other_cells_determine_is_priced(terms):
    data = book(("South", "Petrol"))
    plan = export(glm(terms, data), data)
    assert (flagged(plan), plan.format_version) == ({}, 1)


@pytest.mark.parametrize("lacking", [pytest.param(CELLS[0], marks=pytest.mark.since("glum", "3.1")), CELLS[8]], ids=str)
def test_a_cell_that_only_the_sample_lacks_is_priced(lacking):
    data = book()
    for fitted in (glm("region * fuel", data), glum("region * fuel", data)):
        assert flagged(export(fitted, book(lacking))) == {}
    assert flagged(export(pipeline(data, 0), data.head(6))) == {}


def test_rows_that_were_not_fitted_do_not_fill_a_cell():
    data, empty = book(), ("South", "Petrol")
    weights = 1.0 - data.eval("region == 'South' and fuel == 'Petrol'")
    assert flagged(export(glm("region * fuel", data, var_weights=weights), data)) == {empty: "refused"}
    for fitted in (glum("region * fuel", book(empty), alpha=1e-3), pipeline(book(empty), 1e-3)):
        assert flagged(export(fitted, data)) == {empty: "no data"}


def test_a_curve_by_level_is_refused_where_that_level_has_no_rows():
    data = book().query("region != 'East' or age < 40")
    engine = rating_engine.load(export(glm("region * bs(age, knots=[30, 45, 60])", data), data))
    assert [treatment(engine, region="East", age=age) for age in (25, 39, 50, 75)] == [None, None, "refused", "refused"]
    assert treatment(engine, region="North", age=75) is None


def test_a_slope_needs_more_than_one_value():
    data = book()
    lone = pd.concat([data[data.region != "East"], data.query("region == 'East' and n > 0").head(1)])
    plan = export(glm("region * age", lone), lone, extrapolate="constant")
    assert flagged(plan) == {("East", fuel): "refused" for fuel in FUELS}
    fixed = data.assign(age=data.age.where(data.region != "East", 0))
    engine = rating_engine.load(export(glm("region * age", fixed), fixed))
    policies = [("East", 0), ("East", 1e-20), ("North", 30)]
    assert [treatment(engine, region=region, age=age) for region, age in policies] == [None, "refused", None]


def test_raw_powers_of_a_year_are_not_taken_for_thin_data():
    data = book().assign(year=lambda rows: 2015 + rows.index % 8)
    assert export(glm("region * (year + I(year ** 2))", data), data).format_version == 1


@pytest.mark.parametrize("region", ["East", "South"])
def test_a_level_without_claims_is_noted_in_each_library(region):
    data = book(claimless=f"region == '{region}'")
    expected = {(region, fuel): "no claims" for fuel in FUELS}
    categories = data[FACTORS].astype("category")
    for fitted, given in (
        (glm("region + fuel + age", data), data.head(20)),
        (glm("region * age + fuel", data), data),
        (smf.poisson("n ~ region + fuel", data).fit(disp=0, method="bfgs"), data),
        (glum("region + fuel", data), data),
        (GeneralizedLinearRegressor(family="poisson", drop_first=True).fit(categories, data.n), categories),
        (pipeline(data, 0, crossed=False), data),
        (pipeline(data, 1e-12, crossed=False, solver="newton-cholesky"), data),
    ):
        assert flagged(export(fitted, given)) == expected, fitted
    gam = PoissonGAM(f(0, lam=1e-9) + f(1)).fit(coded(data)[FACTORS], data.n.to_numpy())
    assert flagged(export(gam, coded(data), features=FACTORS), codes) == expected


def test_a_small_level_without_claims_is_found_from_the_response():
    data = book(claimless="region == 'South'").query("region != 'South' or index < 12")
    plan = export(pipeline(data, 0, crossed=False), data, response="n")
    assert flagged(plan) == {("South", fuel): "no claims" for fuel in FUELS}
    with pytest.raises(exporter.ExportError, match="response= takes the name of a numeric column"):
        export(pipeline(data, 0), data, response="claims")


def test_a_cell_without_claims_is_named_at_export(capsys):
    data = book(claimless="region == 'East' and fuel == 'Diesel'")
    assert flagged(exporter.export(glm("region * fuel", data), data)) == {("East", "Diesel"): "no claims"}
    assert "region = East, fuel = Diesel  noted: no claims" in capsys.readouterr().out


def test_a_level_without_claims_that_cannot_run_away_is_not_marked():
    data = book(claimless="region == 'South'").query("region != 'South' or index < 30")
    grouped = glm("region.map({'East': 'a', 'North': 'b', 'South': 'b'}) + fuel", data)
    for fitted in (grouped, glum("region + fuel", data, alpha=0.01), pipeline(data, 0.01, crossed=False)):
        assert flagged(export(fitted, data)) == {}


def test_a_probability_can_run_away_upwards():
    data = book().assign(n=lambda rows: ((rows.n > 0) | (rows.region == "North")).astype(int))
    fitted = smf.glm("n ~ region + fuel", data, family=sm.families.Binomial()).fit()
    assert flagged(export(fitted, data)) == {("North", fuel): "no claims" for fuel in FUELS}


@pytest.mark.parametrize(
    ("south", "west", "intercept", "found"), [(0.1, -25, -2, "W"), (23, 23.2, -25, "N"), (1, -3, -2, "")]
)
def test_a_file_shows_a_runaway_level_by_its_coefficient(tmp_path, south, west, intercept, found):
    body = table(level("region", "S", south), level("region", "W", west), intercept=intercept)
    (path := tmp_path / "model.pmml").write_text(pmml(body, attributes='normalizationMethod="exp"'))
    engine = rating_engine.load(exporter.read(path, quiet=True))
    assert "".join(region for region in "NSW" if engine.quote({"region": region}).notes) == found


def predicted_class(plan):
    """The class that the plan names, and its probability."""
    return plan.models[0].source.details["probability_of"], rating_engine.load(plan).quote({"age": 49})["model"]


def lapses():
    data = book().assign(lapsed=lambda rows: rows.n > 1)
    return data.assign(outcome=np.where(data.lapsed, "yes", "no"), flag=data.lapsed.astype(int), kept=1 - data.lapsed)


def test_a_binary_model_names_the_class_that_it_predicts(capsys):
    data = lapses()
    rate, ages = data.lapsed.mean(), data[["age"]]
    responses = {"outcome": "no", "lapsed": "False", "flag": "1", "kept + flag": "kept"}
    fits = [(smf.glm(f"{y} ~ age", data, family=sm.families.Binomial()).fit(), name) for y, name in responses.items()]
    fits += [
        (smf.probit("flag ~ age", data).fit(disp=0), "1"),
        (LogisticRegression().fit(ages, data.outcome), "yes"),
        (GeneralizedLinearRegressor(family="binomial").fit(ages, data.flag), "1"),
        (LogisticGAM().fit(ages, data.flag.to_numpy()), "1"),
        (
            ExplainableBoostingClassifier(
                max_rounds=300, learning_rate=0.2, max_bins=4, validation_size=0, outer_bags=1, n_jobs=1
            ).fit(ages, data.outcome),
            "yes",
        ),
    ]
    for fitted, name in fits:
        share = rate if name in ("yes", "1") else 1 - rate
        assert predicted_class(export(fitted, ages)) == (name, pytest.approx(share, abs=0.03))
    assert exporter.export(fits[0][0], data).format_version == 1
    assert "the probability that outcome is 'no'" in capsys.readouterr().out


@pytest.mark.system
def test_r_fits(tmp_path):
    data = lapses().assign(years=lambda rows: 0.5 + rows.age / 200)
    before = """first <- subset(d, region != 'East' | fuel != 'Diesel')
    last <- subset(d, region != 'South' | fuel != 'Petrol')
    none <- transform(d, n = n * (region != 'East'))"""
    east = {("East", fuel): "no claims" for fuel in FUELS}
    thin = {
        "glm(n ~ region * fuel, poisson, first)": {CELLS[0]: "refused"},
        "lm(n ~ region * fuel + age, last)": {CELLS[8]: "refused"},
        "gam(n ~ region * fuel + s(age) + offset(log(years)), poisson, first)": {CELLS[0]: "refused"},
        "gam(n ~ s(region, fuel, bs = 're'), poisson, last)": {CELLS[8]: "no data"},
        "gam(n ~ region + s(age, by = region) + fuel, poisson, d)": {},
        "glm(n ~ region + fuel, poisson, none)": east,
        "gam(n ~ region + fuel + s(age) + offset(log(years)), poisson, none)": east,
    }
    binary = {"outcome": "yes", "lapsed": "TRUE", "flag": "1", "cbind(kept, flag)": "kept"}
    calls = {call: call for call in thin} | {y: f"glm({y} ~ age, binomial, d)" for y in binary}
    paths = save_fits(tmp_path, calls, data, before)
    for call, expected in thin.items():
        plan = exporter.read(paths[call], quiet=True)
        assert flagged(plan, lambda region, fuel: {"region": region, "fuel": fuel, "years": 1}) == expected, call
    for response, name in binary.items():
        share = data.kept.mean() if name == "kept" else data.flag.mean()
        assert predicted_class(exporter.read(paths[response], quiet=True)) == (name, pytest.approx(share, abs=0.03))


@pytest.mark.parametrize("claimless", [0, 1])
@pytest.mark.parametrize("library", ["statsmodels", "scikit-learn"])
def test_a_flag_without_claims_is_marked_and_can_be_mended(library, claimless):
    data = book().assign(flag=lambda rows: (rows.region == "North") * 1)
    data.loc[data.flag == claimless, "n"] = 0
    if library == "statsmodels":
        plan = exporter.export(smf.glm("n ~ flag", data, family=POISSON).fit(), data, name="f", quiet=True)
    else:
        fitted = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(data[["flag"]], data.n)
        plan = exporter.export(fitted, data, name="f", response="n", quiet=True)
    assert plan.models[0].terms[0].without_claims == (claimless,)
    grouped = rating_engine.load(exporter.group_levels(plan, "flag", [[0, 1]], data))
    assert grouped.quote({"flag": claimless})["f"] == pytest.approx(data.n.mean(), rel=1e-2)


@pytest.mark.parametrize(
    ("formula", "claimless"),
    [("np.maximum(np.floor(age) - 75, 0)", "age >= 76"), ("north + south", "region == 'East'")],
)
def test_a_runaway_that_no_mark_can_name_stops_the_export(formula, claimless):
    data = book(claimless=claimless)
    data = data.assign(north=(data.region == "North") * 1, south=(data.region == "South") * 1)
    with pytest.raises(exporter.ExportError, match=f"{data.eval(claimless).sum():,} rows had no claims"):
        exporter.export(smf.glm(f"n ~ {formula}", data, family=POISSON).fit(), data, name="f", quiet=True)


def test_a_fit_that_diverged_is_refused_but_not_one_that_stopped_early():
    data = book()
    diverged = smf.poisson("n ~ age", data).fit(disp=0, maxiter=5, start_params=[90, 0])
    with pytest.raises(exporter.ExportError, match="did not converge"):
        exporter.export(diverged, data, name="f", quiet=True)
    early = smf.glm("n ~ age", data, family=POISSON).fit(maxiter=2)
    assert not early.converged
    engine = rating_engine.load(exporter.export(early, data, name="f", quiet=True))
    assert engine.quote({"age": 50})["f"] == pytest.approx(0.4, rel=0.1)


@pytest.mark.system
def test_an_r_gam_finds_an_empty_base_cell_of_a_column_that_it_made_a_factor(tmp_path):
    data = book(empty=("East", "Petrol")).assign(zone=lambda rows: rows.region.map(REGIONS.index))
    terms = ["factor(zone)", "relevel(as.factor(zone), ref = '0')", "factor(zone, levels = 0:2)"]
    calls = [f"mgcv::gam(n ~ {term} * fuel + s(age, k = 4), family = poisson, data = d)" for term in terms]
    for path in save_fits(tmp_path, dict(zip(terms, calls, strict=True)), data).values():
        engine = rating_engine.load(exporter.read(path, quiet=True))
        assert treatment(engine, zone=0, fuel="Petrol") == "refused"
        assert engine.quote({"zone": 1, "fuel": "Petrol", "age": 40}).notes == ()
