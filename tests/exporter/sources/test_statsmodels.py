import pickle
import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.gam.api import BSplines, CyclicCubicSplines, GLMGam
from statsmodels.genmod.bayes_mixed_glm import PoissonBayesMixedGLM

import exporter
import rating_engine
from tests.exporter.sources.conformance import held_out_rows, training_rows
from tests.exporter.sources.fits.statsmodels_fits import formula_engine, poisson

pytestmark = pytest.mark.filterwarnings("ignore")
DATA, ROWS = training_rows(), held_out_rows()
families, links = sm.families, sm.families.links


def export(fitted, data=DATA, **options):
    return exporter.export(fitted, data, quiet=True, **options)


def scores(plan, rows=ROWS):
    return rating_engine.load(plan).score(rows)["model"].to_numpy(dtype=float)


@pytest.mark.parametrize(
    ("response", "family", "link", "power"),
    [
        ("claim_amount", families.Gamma(), "power", -1),  # the default is not the log
        ("claim_amount", families.InverseGaussian(), "power", -2),
        ("claim_amount", families.Tweedie(links.Power(0.3), var_power=1.5), "power", 0.3),
        ("claim_count", families.Poisson(links.Sqrt()), "power", 0.5),
        ("claim_amount", families.Gaussian(), "identity", None),
        ("claimed", families.Binomial(), "logit", None),
        ("claimed", families.Binomial(links.Probit()), "probit", None),
        ("claimed", families.Binomial(links.CLogLog()), "cloglog", None),
        ("claimed", families.Binomial(links.LogLog()), "loglog", None),
        ("claimed", families.Binomial(links.Cauchy()), "cauchit", None),
    ],
)
def test_each_link_is_told_from_the_class_that_it_extends(response, family, link, power):
    fitted = smf.glm(f"{response} ~ fuel + mileage", DATA, family=family).fit()
    plan = export(fitted)
    assert (plan.models[0].link, plan.models[0].power) == (link, power)
    np.testing.assert_allclose(scores(plan), fitted.predict(ROWS), rtol=1e-11)


COUNTS, CLAIMED, AMOUNTS = (f"{response} ~ fuel + mileage" for response in ("claim_count", "claimed", "claim_amount"))
EXPOSURE = {"exposure": DATA.exposure}


@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.poisson(COUNTS, DATA, **EXPOSURE).fit(disp=0),
        lambda: smf.poisson(COUNTS, DATA, **EXPOSURE).fit_regularized(alpha=20, disp=0),
        lambda: sm.NegativeBinomialP.from_formula(COUNTS, DATA, **EXPOSURE).fit(disp=0),
        lambda: sm.GeneralizedPoisson.from_formula(COUNTS, DATA, **EXPOSURE).fit(disp=0),
        lambda: smf.glm(COUNTS, DATA, family=families.Poisson(), **EXPOSURE).fit_regularized(alpha=0.01, maxiter=3),
        lambda: smf.glm(COUNTS, DATA, family=families.Poisson(), **EXPOSURE).fit_constrained("mileage = 0.01"),
        lambda: smf.gee(COUNTS, "region", DATA, family=families.Poisson(), **EXPOSURE).fit(),
    ],
)
def test_count_models_keep_their_exposure(fit):
    fitted = fit()
    linear = fitted.params[:1].sum() + np.column_stack(
        [ROWS.fuel == "Electric", ROWS.fuel == "Petrol", ROWS.mileage]
    ) @ np.asarray(fitted.params[1:4])
    np.testing.assert_allclose(scores(export(fitted, exposure="exposure")), np.exp(linear) * ROWS.exposure, rtol=1e-12)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: smf.logit(CLAIMED, DATA).fit(disp=0),
        lambda: smf.probit(CLAIMED, DATA).fit(disp=0),
        lambda: smf.wls(AMOUNTS, DATA, weights=DATA.exposure).fit(),
        lambda: smf.gls(AMOUNTS, DATA).fit(),
        lambda: smf.rlm(AMOUNTS, DATA).fit(),
        lambda: smf.quantreg(AMOUNTS, DATA).fit(),
        lambda: smf.ols(AMOUNTS, DATA).fit_regularized(alpha=1, L1_wt=0),
        lambda: smf.ols("claim_amount ~ 1", DATA).fit(),
    ],
)
def test_binary_linear_and_regularized_fits(fit):
    fitted = fit()
    np.testing.assert_allclose(scores(export(fitted)), fitted.predict(ROWS), rtol=1e-12)


def test_a_fit_on_columns_without_a_formula():
    columns = ["mileage", "age"]
    fitted = sm.GLM(DATA.claim_count, sm.add_constant(DATA[columns]), families.Poisson(), **EXPOSURE).fit()
    expected = fitted.predict(sm.add_constant(ROWS[columns]), exposure=ROWS.exposure)
    np.testing.assert_allclose(scores(export(fitted, exposure="exposure")), expected, rtol=1e-12)


def test_the_older_spelling_of_a_link():
    link = getattr(families.links, "log", families.links.Log)
    with warnings.catch_warnings(action="ignore"):
        fitted = smf.glm("claim_count ~ age", DATA, family=families.Poisson(link()), **EXPOSURE).fit()
    assert export(fitted, exposure="exposure").models[0].link == "log"


def test_a_pickled_fit_exports_unless_another_release_wrote_it():
    fitted = poisson("region + age", DATA)
    saved = pickle.dumps(fitted, protocol=0)
    expected = fitted.predict(ROWS, exposure=ROWS.exposure)
    np.testing.assert_allclose(scores(export(pickle.loads(saved), exposure="exposure")), expected, rtol=1e-12)
    # This mark is all that differs between the pickles of 0.14 and 0.15.
    marks = (b"restore_design_info", b"restore_model_spec")
    foreign, which = (
        (saved.replace(*marks), "a newer") if marks[0] in saved else (saved.replace(*marks[::-1]), "an older")
    )
    with pytest.raises(exporter.ExportError, match=f"pickled by {which} version of statsmodels"):
        export(pickle.loads(foreign), exposure="exposure")


def test_the_export_records_its_source_and_standard_errors():
    fitted = poisson("region + cr(age, df=4, constraints='center')", DATA)
    (model,) = export(fitted, exposure="exposure").models
    source, (region, age) = model.source, model.terms
    assert (source.library, source.version, source.family) == ("statsmodels", sm.__version__, "Poisson")
    assert (source.formula, source.response) == (fitted.model.formula, "claim_count")
    assert (source.deviance, source.aic, source.variance_power) == (fitted.deviance, fitted.aic, 1)
    assert source.intercept_standard_error == pytest.approx(fitted.bse["Intercept"])
    assert region.standard_errors == pytest.approx([0, *fitted.bse.iloc[1:5]])

    # A clamped spline's ends are its first and last coefficients, so their covariance gives this contrast's error.
    ends = pd.DataFrame({"region": "North", "age": [DATA.age.min(), DATA.age.max()]})
    design = np.asarray(patsy.dmatrix(patsy.dmatrix(fitted.model.formula.partition("~")[2], DATA).design_info, ends))
    covariance = np.reshape(age.covariance, age.shape * 2)
    error = np.sqrt(covariance[0, 0] + covariance[-1, -1] - 2 * covariance[0, -1])
    assert error == pytest.approx(fitted.t_test(design[1] - design[0]).sd.item(), rel=1e-9)


def test_a_model_that_is_not_fitted_is_refused():
    with pytest.raises(exporter.ExportError, match="not fitted"):
        export(smf.ols(AMOUNTS, DATA))


def test_a_smoother_built_on_a_transformed_column_is_refused():
    smoother = BSplines(np.log(DATA[["density"]]), df=[5], degree=[3])
    fitted = GLMGam.from_formula("claim_amount ~ fuel", DATA, smoother=smoother, alpha=[1]).fit()
    with pytest.raises(exporter.ExportError, match=r"term 's\(density\)'.*other values"):
        export(fitted)


def test_a_cyclic_smoother_under_formulaic_uses_the_knots_that_predict_uses():
    with formula_engine("formulaic"):
        smoother = CyclicCubicSplines(DATA[["mileage"]], df=[5], constraints="center")
        fitted = GLMGam.from_formula("claim_amount ~ fuel", DATA, smoother=smoother, alpha=[1]).fit()
        np.testing.assert_allclose(scores(export(fitted)), fitted.predict(ROWS, ROWS[["mileage"]]), rtol=1e-11)


@pytest.mark.parametrize(
    "structure",
    [
        {"groups": DATA.region},
        {"groups": "region", "re_formula": "~ mileage"},
        {"groups": "region", "re_formula": "1", "vc_formula": {"fuel": "0 + C(fuel)"}},
    ],
)
def test_random_effects_are_priced_and_a_new_level_gets_the_population_value(structure):
    fitted = smf.mixedlm("claim_amount ~ age", DATA, **structure).fit(maxiter=5, method="bfgs")
    plan = export(fitted)
    np.testing.assert_allclose(scores(plan, DATA), fitted.fittedvalues, rtol=1e-11)
    quote = rating_engine.load(plan).quote(ROWS.iloc[0].to_dict() | {"region": "Atlantis"})
    assert quote["model"] == pytest.approx(fitted.predict(ROWS).iloc[0], rel=1e-12)
    assert {note.kind for note in quote.notes} == {"fallback"}


def test_a_bayesian_mixed_poisson_model_keeps_its_random_effects():
    data = DATA.head(300)
    model = PoissonBayesMixedGLM.from_formula("claim_count ~ fuel", {"region": "0 + C(region)"}, data)
    fitted = model.fit_vb(mean=np.zeros(9), sd=np.full(9, 0.5))
    expected = np.exp(model.exog @ fitted.fe_mean + model.exog_vc @ fitted.vc_mean)
    np.testing.assert_allclose(scores(export(fitted), data), expected, rtol=1e-12)
