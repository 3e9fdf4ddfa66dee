import glum
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.ensemble import HistGradientBoostingRegressor

import exporter
from exporter import ExportError
from tests.exporter.review.diagnostics.fits import (
    FAMILIES,
    LINKS,
    book,
    deviance_test,
    export,
    figures,
    glm,
    hat_values,
)

TERMS = {"age": "age + I(age ** 2)", "region": "region", "vehicle_age": "vehicle_age"}
GAMMA, TWEEDIE = FAMILIES.Gamma(LINKS.Log()), FAMILIES.Tweedie(var_power=1.5)
BY_TRIALS = {"var_weights": "trials"}, {"actual": "wins", "exposure": "trials"}
# The response, the family, what statsmodels is given, and what we are.
FITS = {
    "Poisson, offset": ("claims", FAMILIES.Poisson(), {"exposure": "exposure"}, {"actual": "claims"}),
    "Poisson, weight": (
        "frequency",
        FAMILIES.Poisson(),
        {"var_weights": "exposure"},
        {"actual": "claims", "exposure": "exposure"},
    ),
    "Gamma": ("average", GAMMA, {"var_weights": "claims"}, {"actual": "paid", "exposure": "claims"}),
    "Gamma of averages": ("average", GAMMA, {"var_weights": "claims"}, {"actual": "average", "weights": "claims"}),
    "Gamma, inverse link": (
        "average",
        FAMILIES.Gamma(),
        {"var_weights": "claims"},
        {"actual": "paid", "exposure": "claims"},
    ),
    "inverse Gaussian": (
        "average",
        FAMILIES.InverseGaussian(LINKS.Log()),
        {"var_weights": "claims"},
        {"actual": "paid", "exposure": "claims"},
    ),
    "Tweedie, offset": ("paid", TWEEDIE, {"exposure": "exposure"}, {"actual": "paid"}),
    "Tweedie, weight": ("loss_cost", TWEEDIE, {"var_weights": "exposure"}, {"actual": "paid", "exposure": "exposure"}),
    "logit": ("claimed", FAMILIES.Binomial(), {}, {"actual": "claimed"}),
    "probit of trials": ("share", FAMILIES.Binomial(LINKS.Probit()), *BY_TRIALS),
    "cloglog of trials": ("share", FAMILIES.Binomial(LINKS.CLogLog()), *BY_TRIALS),
    "negative binomial": (
        "claims",
        FAMILIES.NegativeBinomial(alpha=0.4),
        {"exposure": "exposure"},
        {"actual": "claims"},
    ),
    "Gaussian": ("mileage", FAMILIES.Gaussian(), {}, {"actual": "mileage"}),
}


def formula(response, terms, *without):
    return f"{response} ~ {' + '.join(['1', *(text for name, text in terms.items() if name not in without)])}"


@pytest.mark.parametrize("name", FITS)
def test_tests_and_influence_are_those_of_statsmodels_in_every_family(name):
    response, family, columns, settings = FITS[name]
    rows = book().dropna(subset=response)
    full = glm(formula(response, TERMS), rows, family, **columns)
    plan = export(full, rows)
    tests = exporter.term_tests(plan, book(), **settings)
    for term in TERMS:
        assert figures(tests, term) == deviance_test(full, glm(formula(response, TERMS, term), rows, family, **columns))
    assert tests["dispersion"][0] == pytest.approx(full.scale, rel=1e-7)
    if response not in ("frequency", "share"):  # statsmodels takes a rate for a count, where R is the reference
        assert (tests["aic"] - tests["aic_change"]).to_list() == pytest.approx([full.aic] * 3, rel=1e-7)

    found = exporter.influence(plan, book(), **settings).to_pandas()
    assert found.dropna().index.equals(rows.index) and len(found) == len(book())
    found, hat = found.dropna(), hat_values(full)
    standardized = full.resid_pearson.to_numpy() / np.sqrt(full.scale * (1 - hat))
    assert found.leverage.to_numpy() == pytest.approx(hat, rel=1e-5)
    assert found.standardized_pearson_residual.to_numpy() == pytest.approx(standardized, abs=1e-5)
    assert found.deviance_residual.to_numpy() == pytest.approx(full.resid_deviance.to_numpy(), abs=1e-5)


def test_cooks_distance_aic_and_bic_are_those_of_statsmodels():
    full, less = (glm(formula("claims", TERMS, *without), book()) for without in ([], ["region"]))
    plan = export(full, book())
    region = exporter.term_tests(plan, book(), actual="claims", terms="m.region").row(0, named=True)
    assert (region["aic"], region["bic"], region["deviance"]) == pytest.approx((less.aic, less.bic_llf, less.deviance))
    distance = exporter.influence(plan, book(), actual="claims")["cooks_distance"].to_numpy()
    assert distance == pytest.approx(np.asarray(full.get_influence().cooks_distance[0]), rel=1e-6)


SHAPES = [
    "bs(age, df=5)",
    "cr(age, df=4, constraints='center')",
    "cc(age, df=4, constraints='center')",
    "I(age ** 2)",
    "I((age - 40) ** 2)",
    "I(age ** 3) + age",
    "np.log(age)",
    "np.maximum(age - 30, 0)",
    "pd.cut(age, [17, 25, 40, 60, 90])",
    "I(age < 25)",
    "I(year - 2024) + I((year - 2024) ** 2)",
    "C(vehicle_group.isin(['A', 'B']))",
    "C(vehicle_group.map({'A': 1, 'B': 1, 'C': 2, 'D': 2, 'E': 3}))",
    "age:fuel",
]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_term_has_the_degrees_of_freedom_that_it_was_fitted_with(shape):
    full = glm(f"claims ~ region + {shape}", book())
    tests = exporter.term_tests(export(full, book()), book(), actual="claims")
    (term,) = set(tests["term"]) - {"region"}
    assert figures(tests, term) == deviance_test(full, glm("claims ~ region", book()))


@pytest.mark.parametrize(
    "shape", ["bs(age, df=5)", pytest.param(SHAPES[1], marks=pytest.mark.since("formulaic", "1.1")), "I(age ** 2)"]
)
def test_a_penalised_fit_in_glum_is_tested_without_its_penalty(shape):
    text, rows = f"claims ~ C(region) + C(fuel) + {shape}", book()
    fitted = glum.GeneralizedLinearRegressor(
        family="poisson", formula=text, alpha=0.002, l1_ratio=0.1, drop_first=False
    )
    fitted.fit(rows, offset=np.log(rows.exposure))
    tests = exporter.term_tests(exporter.export(fitted, rows, exposure="exposure", quiet=True), rows, actual="claims")
    full = glm(text, rows)
    assert figures(tests, "age") == deviance_test(full, glm("claims ~ region + fuel", rows))
    assert figures(tests, "region") == deviance_test(full, glm(f"claims ~ fuel + {shape}", rows))


@pytest.mark.parametrize("other", ["fuel", "age", "bs(age, df=4)"])
def test_a_main_effect_is_tested_without_its_interaction(other):
    full, mains = glm(f"claims ~ region * {other}", book()), glm(f"claims ~ region + {other}", book())
    tests = exporter.term_tests(export(full, book()), book(), actual="claims")
    (interaction,) = (term for term in tests["term"] if ":" in term)
    assert figures(tests, interaction) == deviance_test(full, mains)
    assert figures(tests, "region") == deviance_test(mains, glm(f"claims ~ {other}", book()))
    assert f"without {interaction}" in tests.filter(term="region")["note"][0]


def test_a_term_inside_another_has_no_test_and_levels_without_claims_count():
    rows = book().head(700)
    rows = rows[rows.postcode.isin(rows.postcode.unique()[:80])].reset_index(drop=True)
    assert (rows.groupby("postcode").claims.sum() == 0).any()
    full = glm("claims ~ region + postcode + age", rows, tol=1e-6)
    plan = export(full, rows)
    tests = exporter.term_tests(plan, rows, actual="claims")
    assert figures(tests, "region") == (0, 0, None)
    assert "cannot tell it" in tests.filter(term="region")["note"][0]
    plain = glm("claims ~ postcode + age", rows, tol=1e-7)
    assert figures(tests, "postcode") == deviance_test(plain, glm("claims ~ region + age", rows))
    assert figures(tests, "age") == deviance_test(plain, glm("claims ~ postcode", rows, tol=1e-7))
    found = exporter.influence(plan, rows, actual="claims")
    assert found["leverage"].to_numpy() == pytest.approx(hat_values(plain), abs=1e-4)
    assert found["cooks_distance"].null_count() == (rows.postcode.value_counts() == 1).sum()


@pytest.mark.parametrize("seed", range(6))
def test_on_other_and_thinner_data_the_figures_are_those_of_a_fresh_fit(seed):
    terms = {"age": "age", "region": "region", "vehicle_group": "vehicle_group", "region:fuel": "region:fuel"}
    plan, rows = export(glm(formula("claims", terms), book()), book()), book().sample(60 + 40 * seed, random_state=seed)
    tests = exporter.term_tests(plan, rows, actual="claims")
    cells = rows.assign(cell=rows.region + rows.fuel)
    full = glm("claims ~ age + vehicle_group + cell", cells)
    assert figures(tests, "age") == deviance_test(full, glm("claims ~ vehicle_group + cell", cells))
    assert figures(tests, "region:fuel") == deviance_test(full, glm("claims ~ age + vehicle_group + region", cells))
    assert exporter.influence(plan, rows, actual="claims")["leverage"].sum() == pytest.approx(full.df_model + 1)


def test_a_territory_of_thousands_of_levels():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"zip": random.integers(2000, size=12_000), "x": random.integers(2, size=12_000), "exposure": 1.0}
    )
    rows = rows.assign(zip="z" + rows.zip.astype(str), claims=random.poisson(0.1, len(rows)))
    plan = exporter.minimum_bias(rows, ["x"], actual="claims", exposure="exposure", name="m")
    plan = exporter.credibility(plan, "zip", rows, actual="claims", k=50)
    tests = exporter.term_tests(plan, rows, actual="claims", hold="x")

    # With the other term held, each territory's estimate is its actual over its expected.
    rate = rows.groupby("x").claims.transform("mean")
    own = rate * rows.groupby("zip").claims.transform("sum") / rate.groupby(rows.zip).transform("sum")
    change = FAMILIES.Poisson().deviance(rows.claims, rate) - FAMILIES.Poisson().deviance(rows.claims, own.clip(1e-12))
    assert figures(tests, "zip")[:2] == pytest.approx((rows.zip.nunique() - 1, change))
    assert "rough guide" in tests["note"][0]


def test_grouped_levels_count_once_and_capped_levels_stay_apart():
    full = glm("claims ~ region + age", book())
    plan, less = export(full, book()), glm("claims ~ age", book())
    grouped = exporter.group_levels(plan, "region", [["East", "West"]], book())
    merged = glm("claims ~ region + age", book().replace({"region": {"East": "West"}}))
    assert figures(exporter.term_tests(grouped, book(), actual="claims"), "region") == deviance_test(merged, less)
    capped = exporter.cap(plan, "region", low=0.99, high=1.01)
    assert figures(exporter.term_tests(capped, book(), actual="claims"), "region") == deviance_test(full, less)


def test_a_pmml_file_is_tested_in_its_own_family(tmp_path):
    (tmp_path / "m.pmml").write_text(
        """<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/>
<DataDictionary><DataField name="age" optype="continuous" dataType="double"/>
<DataField name="claims" optype="continuous" dataType="double"/></DataDictionary>
<GeneralRegressionModel modelType="generalizedLinear" functionName="regression" distribution="negbin"
 distParameter="0.4" linkFunction="log">
<MiningSchema><MiningField name="age"/><MiningField name="claims" usageType="target"/></MiningSchema>
<ParameterList><Parameter name="p0"/><Parameter name="p1"/></ParameterList>
<CovariateList><Predictor name="age"/></CovariateList>
<PPMatrix><PPCell value="2" predictorName="age" parameterName="p1"/></PPMatrix>
<ParamMatrix><PCell parameterName="p0" beta="-0.5"/><PCell parameterName="p1" beta="-0.0001"/></ParamMatrix>
</GeneralRegressionModel></PMML>"""
    )
    plan, family = exporter.read(tmp_path / "m.pmml"), FAMILIES.NegativeBinomial(alpha=0.4)
    tests = exporter.term_tests(plan, book(), actual="claims", exposure="exposure")
    fits = (glm(f"claims ~ {terms}", book(), family, exposure="exposure") for terms in ("I(age ** 2)", "1"))
    assert figures(tests, tests["term"][0]) == deviance_test(*fits)


def test_a_negative_binomial_keeps_the_theta_that_was_estimated():
    rows = book()
    model = smf.negativebinomial("claims ~ region + age", rows, exposure=rows.exposure)
    fitted = model.fit(model.fit(disp=0, maxiter=200).params, disp=0, method="newton")
    family = FAMILIES.NegativeBinomial(alpha=fitted.params["alpha"])
    expected = deviance_test(
        *(glm(f"claims ~ {x}", rows, family, exposure="exposure") for x in ("region + age", "age"))
    )
    plan = export(fitted, rows)
    assert figures(exporter.term_tests(plan, rows, actual="claims"), "region") == expected
    model = plan.models[0]
    forgetful = plan.replace(models=(model.replace(source=model.source.replace(details={})),))
    assert figures(exporter.term_tests(forgetful, rows, actual="claims"), "region") == expected


def test_a_fit_with_an_offset_and_weights_is_refused_without_them():
    rows = book()
    fits = [glm(f"claims ~ {x}", rows, exposure="exposure", var_weights="trials") for x in ("region + age", "age")]
    plan = export(fits[0], rows)
    with pytest.raises(exporter.ExportError, match="weights as well as an offset"):
        exporter.term_tests(plan, rows, actual="claims")
    assert figures(exporter.term_tests(plan, rows, actual="claims", weights="trials"), "region") == deviance_test(*fits)


def test_a_model_of_rates_that_was_exported_with_an_offset_is_refitted_with_weights():
    rows = book()
    fitted = glum.GeneralizedLinearRegressor(
        family="tweedie(1.5)", formula="loss_cost ~ C(region) + age", drop_first=True
    )
    fitted.fit(rows, sample_weight=rows.exposure)
    plan = exporter.export(fitted, rows, exposure="exposure", quiet=True)
    weighted = (glm(f"loss_cost ~ {x}", rows, TWEEDIE, var_weights="exposure") for x in ("region + age", "age"))
    assert figures(exporter.term_tests(plan, rows, actual="paid"), "region") == deviance_test(*weighted)
    offset = (glm(f"paid ~ {x}", rows, TWEEDIE, exposure="exposure") for x in ("region + age", "age"))
    assert figures(exporter.term_tests(plan, rows, actual="paid", exposure_as="offset"), "region") == deviance_test(
        *offset
    )


@pytest.mark.filterwarnings("ignore:.*never used")
def test_the_models_of_a_manual_are_tested_by_item_on_the_rows_with_their_cover(tmp_path):
    cars = book().assign(covered=book().vehicle_age < 12)
    rows = cars[cars.covered]
    full = glm("paid ~ region + age", rows, TWEEDIE, exposure="exposure")
    export(full, rows).save(tmp_path / "loss.json")
    export(glm("claims ~ age", rows), rows).save(tmp_path / "count.json")
    (tmp_path / "plan.yaml").write_text(
        """
name: fleet
inputs: {cars: {fields: {region: text, age: integer, covered: boolean}}}
models:
  loss: {file: loss.json, each: cars, inputs: {exposure: 1}}
  often: {file: count.json, each: cars, inputs: {exposure: 1}}
steps:
  each cars: {cost: loss + 50 * often if covered else 0}
  premium: round(sum(cars.cost), 2)
"""
    )
    plan = exporter.build(tmp_path / "plan.yaml")
    records = cars[["region", "age", "covered", "exposure", "paid"]].to_dict("records")
    fleets = pd.DataFrame({"cars": [records[start : start + 4] for start in range(0, len(records), 4)]})
    expected = deviance_test(full, glm("paid ~ age", rows, TWEEDIE, exposure="exposure"))
    for data in (fleets, cars):
        assert figures(exporter.term_tests(plan, data, actual="paid", model="loss"), "region") == expected
        hat = exporter.influence(plan, data, actual="paid", model="loss")["leverage"]
        assert hat.is_not_null().to_list() == cars.covered.to_list()
        assert hat.drop_nulls().to_numpy() == pytest.approx(hat_values(full), rel=1e-5)
    with pytest.raises(ExportError, match="name the model"):
        exporter.term_tests(plan, cars, actual="paid")


@pytest.mark.parametrize("seed", [0, 1], ids=["fitted", "held out"])
@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("Poisson, offset", {"actual": "frequency"}, "holds rates"),
        ("Poisson, offset", {"actual": "paid"}, "not what it predicts"),
        ("Poisson, weight", {"actual": "frequency", "exposure": "exposure"}, "holds rates"),
        ("Poisson, weight", {"actual": "claims", "weights": "exposure"}, "holds totals"),
        ("Poisson, weight", {"actual": "claims"}, "name the column of exposures"),
        ("Poisson, weight", {"actual": "frequency"}, "name the column of exposures|holds rates"),
        ("Tweedie, offset", {"actual": "loss_cost"}, "holds rates"),
        ("Tweedie, weight", {"actual": "loss_cost", "exposure": "exposure"}, "holds rates"),
        ("Tweedie, weight", {"actual": "loss_cost"}, "name the column of exposures|holds rates"),
        ("Gamma", {"actual": "average", "exposure": "claims"}, "holds rates"),
        ("Gamma", {"actual": "paid", "weights": "claims"}, "holds totals"),
        ("Gamma", {"actual": "paid"}, "claim"),
        ("probit of trials", {"actual": "share", "exposure": "trials"}, "holds rates"),
        ("probit of trials", {"actual": "wins"}, "number of trials"),
        ("Poisson, offset", {"actual": "claims", "family": "weibull"}, "family 'weibull'"),
        ("Poisson, offset", {"actual": "claims", "terms": ["colour"]}, "no term 'colour'"),
    ],
)
def test_the_wrong_column_is_refused(name, settings, message, seed):
    response, family, columns, _ = FITS[name]
    rows = book().dropna(subset=response)
    plan = export(glm(f"{response} ~ vehicle_age", rows, family, **columns), rows)
    with pytest.raises(ExportError, match=message):
        exporter.term_tests(plan, book(seed=seed), **settings)


def test_a_severity_of_single_claims_needs_no_exposure():
    rows = book()[book().claims == 1]
    full, less = (glm(f"paid ~ {terms}", rows, GAMMA) for terms in ("fuel + vehicle_age", "fuel"))
    assert figures(exporter.term_tests(export(full, rows), rows, actual="paid"), "vehicle_age") == deviance_test(
        full, less
    )


def test_rows_without_exposure_are_left_out_and_a_refused_row_is_named():
    plan, rows = export(glm("claims ~ region", book()), book()), book().copy()
    rows.loc[:9, "exposure"] = 0
    expected = deviance_test(glm("claims ~ region", rows[10:]), glm("claims ~ 1", rows[10:]))
    assert figures(exporter.term_tests(plan, rows, actual="claims"), "region") == expected
    rows.loc[20, "region"] = "Atlantis"
    with pytest.raises(ExportError, match=r"refuses 1 rows.*row 21: region"):
        exporter.term_tests(plan, rows, actual="claims")


def test_trees_are_refused_by_name():
    features = book()[["age", "vehicle_age"]]
    trees = HistGradientBoostingRegressor(loss="poisson", max_iter=2).fit(features, book().claims)
    plan = exporter.export(trees, features, name="boosted", exposure=None, quiet=True)
    with pytest.raises(ExportError, match=r"needs terms with coefficients, and boosted\."):
        exporter.term_tests(plan, book(), actual="claims")
    assert (
        exporter.actual_against_expected(plan, book(), "fuel", actual="claims")["actual"].sum() == book().claims.sum()
    )


def test_zones_and_parent_groups_are_tested_as_groups():
    rows = book()
    plan = export(glm("claims ~ age", rows), rows)
    zoned = exporter.cluster_levels(
        exporter.credibility(plan, "postcode", rows, actual="claims", k=20), "postcode", 4, rows
    )
    zones = dict(exporter.zones(zoned, "postcode").select("level", "zone").rows())
    rows = rows.assign(
        zone=rows.postcode.map(zones), district=rows.postcode.map(dict(zip(zones, "ABC" * len(zones), strict=False)))
    )
    wanted = deviance_test(glm("claims ~ age + C(zone)", rows), glm("claims ~ age", rows))
    assert figures(exporter.term_tests(zoned, rows, actual="claims"), "postcode") == wanted

    districts = dict(zip(rows.postcode, rows.district, strict=True))
    nested = exporter.credibility(plan, "postcode", rows, actual="claims", k=20, complement=districts)
    assert figures(exporter.term_tests(nested, rows, actual="claims"), "postcode")[0] == len(districts) - 3


def test_a_note_of_collinear_columns_is_not_a_term_to_test():
    rows = book().assign(northern=(book().region == "North").astype(int))
    plan = export(glm("claims ~ region + northern", rows), rows)
    assert len(plan.models[0].terms) == 3
    assert exporter.term_tests(plan, rows, actual="claims")["term"].to_list() == ["region", "northern"]


def test_a_model_of_logarithms_is_not_tested_on_amounts():
    rows = book()[book().claims > 0].assign(log_paid=lambda rows: np.log(rows.paid))
    plan = export(glm("log_paid ~ vehicle_age", rows, FAMILIES.Gaussian()), rows)
    with pytest.raises(ExportError, match="that is not what it predicts"):
        exporter.term_tests(plan, rows.assign(paid=[1e9, *rows.paid[1:]]), actual="paid")


def test_a_model_that_predicts_what_its_family_cannot_is_refused():
    rows = book()[book().claims > 0]
    plan = export(glm("average ~ vehicle_age", rows, FAMILIES.Gamma(LINKS.Identity()), var_weights="claims"), rows)
    with pytest.raises(ExportError, match=r"predicts -[\d.]+ for row 1, which no Gamma model can"):
        exporter.term_tests(
            plan, rows.assign(vehicle_age=[200, *rows.vehicle_age[1:]]), actual="paid", exposure="claims"
        )


def test_an_outcome_may_be_true_or_false_in_a_file(tmp_path):
    rows = book()
    full, fewer = (glm(f"claimed ~ {terms}", rows, FAMILIES.Binomial()) for terms in ("age", "1"))
    flagged = rows.assign(claimed=rows.claimed > 0)
    flagged.to_csv(tmp_path / "book.csv", index=False)
    flagged.to_parquet(tmp_path / "book.parquet")
    for name in ("book.csv", "book.parquet"):
        tests = exporter.term_tests(export(full, rows), tmp_path / name, actual="claimed")
        assert figures(tests, "age") == deviance_test(full, fewer)
