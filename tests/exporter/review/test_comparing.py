"""Comparing plans, against the fitting libraries' own predictions and scikit-learn's measures."""

import json
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from sklearn.metrics import auc, d2_tweedie_score, log_loss, mean_tweedie_deviance

import exporter
from examples.synthetic import motor_book
from exporter import ExportError
from exporter.cli.main import main
from tests.exporter.analysis import test_items as fleets
from tests.exporter.shaping.plans import plan_of, term

pytestmark = pytest.mark.filterwarnings("ignore:.*never used")

TRAINING, HOLDOUT = (motor_book(4000, seed=seed) for seed in (0, 1))
FORMULAS = {"plain": "claim_count ~ region", "fuller": "claim_count ~ region + age + I(age ** 2)"}


@cache
def glm(name):
    fitted = smf.glm(FORMULAS[name], TRAINING, family=sm.families.Poisson(), exposure=TRAINING.exposure).fit()
    return fitted, exporter.export(fitted, TRAINING, name=name, exposure="exposure", quiet=True)


@cache
def booster():
    """Of a rate, and with enough leaves to overfit."""
    fitted = lightgbm.LGBMRegressor(objective="poisson", n_estimators=60, learning_rate=0.3, verbose=-1, n_jobs=1)
    fitted.fit(TRAINING[["age", "mileage"]], TRAINING.claim_count / TRAINING.exposure, sample_weight=TRAINING.exposure)
    return fitted, exporter.export(fitted, TRAINING[["age", "mileage"]], name="booster", exposure=None, quiet=True)


def rates(name, book):
    if name == "booster":
        return booster()[0].predict(book[["age", "mileage"]])
    return glm(name)[0].predict(book, exposure=np.ones(len(book))).to_numpy()


def plans():
    return [glm("plain")[1], glm("fuller")[1], booster()[1]]


def deviance(actual, exposure, rate, power=1):
    return mean_tweedie_deviance(actual / exposure, rate, sample_weight=exposure, power=power) * exposure.sum()


def test_the_scores_of_glms_and_a_booster_equal_scikit_learns():
    result = exporter.compare(plans(), TRAINING, HOLDOUT, actual="claim_count")
    assert (result.family, result.scores.height) == ("Poisson", 6)
    for score in result.scores.iter_rows(named=True):
        book = TRAINING if score["data"] == "training" else HOLDOUT
        rate, claims, exposure = rates(score["plan"], book), book.claim_count, book.exposure
        ratio = claims.sum() / (rate @ exposure)
        steps = book.groupby(rate.astype(np.float32))[["exposure", "claim_count"]].sum().cumsum()
        curve = (np.append(0, column / column.iloc[-1]) for _, column in steps.items())
        wanted = {
            "deviance": deviance(claims, exposure, rate),
            "levelled_deviance": deviance(claims, exposure, rate * ratio),
            "deviance_explained": d2_tweedie_score(claims / exposure, rate, sample_weight=exposure, power=1),
            "gini": 1 - 2 * auc(*curve),
            "actual_to_expected": ratio,
        }
        assert {name: score[name] for name in wanted} == pytest.approx(wanted, rel=1e-5)
    assert result.scores.filter(data="training", plan="fuller")["deviance"][0] == pytest.approx(
        glm("fuller")[0].deviance
    )
    assert result.best == "fuller"
    assert "booster leads on the training data only, which can be a sign of overfitting." in result.verdict


def levels_plan(relativities, name="m", **parts):
    effect = term("zone", np.log(relativities), levels={"values": list("ABCD")[: len(relativities)]})
    return plan_of({"zone": "text"}, effect, **parts).replace(name=name)


ZONES = pd.DataFrame({"zone": list("ABCD"), "years": 10.0, "claims": [4, 6, 10, 20]})
STEEP, FLAT = levels_plan([0.5, 0.5, 1, 2], "steep"), levels_plan([2, 1, 2, 3], "flat")


def test_a_double_lift_and_the_disagreements_by_hand():
    # At the actual total of 40, steep expects 5, 5, 10 and 20, and flat 10, 5, 10 and 15.
    result = exporter.compare([FLAT, STEEP], holdout=ZONES, actual="claims", exposure="years")
    lift = result.double_lift.select("exposure", "actual", "plan_expects", "against_expects").to_numpy()
    np.testing.assert_allclose(lift, [[10, 0.4, 0.5, 1], [20, 0.8, 0.75, 0.75], [10, 2, 2, 1.5]])
    largest = result.disagreements.head(2)
    assert largest.select("plan", "against", "level").rows() == [("steep", "flat", "A"), ("steep", "flat", "D")]
    np.testing.assert_allclose(largest[:, 4:].to_numpy(), [[0.25, 1, -0.5, 0.8, 0.4], [0.25, 1, 1 / 3, 1, 4 / 3]])
    assert "The actual total is 50% of what flat expects." in result.verdict


def test_the_standard_error_of_a_lead_is_its_spread_over_new_claims():
    random, rate = np.random.default_rng(0), rates("fuller", HOLDOUT) * HOLDOUT.exposure
    drawn = random.poisson(rate, (300, len(rate)))
    fuller, plain = rates("fuller", HOLDOUT), rates("plain", HOLDOUT)
    leads = [deviance(claims, HOLDOUT.exposure, plain) - deviance(claims, HOLDOUT.exposure, fuller) for claims in drawn]
    result = exporter.compare(plans()[:2], holdout=HOLDOUT.assign(claim_count=drawn[0]), actual="claim_count")
    assert result.scores["standard_error"].max() == pytest.approx(np.std(leads), rel=0.2)


def test_a_row_that_one_plan_refuses_is_left_out_for_all():
    book = pd.concat([ZONES, ZONES.assign(years=0.0).head(1)])
    result = exporter.compare([STEEP, levels_plan([1, 1, 1])], book, actual="claims", exposure="years")
    assert result.scores["rows"].to_list() == [3, 3]
    assert result.scores["deviance"][0] == pytest.approx(deviance(ZONES.claims[:3], ZONES.years[:3], [0.5, 0.5, 1]))
    assert result.left_out[0] == "training data: 1 of the rows, with no years (1 with claims)"
    assert "1 of the rows, which m refuses (the first is row 4: zone" in result.left_out[1]


def fitted_as(plan, family):
    return plan.replace(models=[plan.models[0].replace(source={"family": family})])


@pytest.mark.parametrize(
    ("families", "claims", "asked", "name", "power"),
    [
        (("Poisson", "Gaussian"), [0, 6, 10, 20], None, "Poisson", 1),
        (("Poisson", "Gaussian"), [0, 6.5, 10, 20], None, "Tweedie (1.5)", 1.5),
        (("", ""), [4.5, 6, 10, 20], None, "Gamma", 2),
        (("Gaussian", ""), [-1, 6, 10, 20], None, "Gaussian", 0),
        (("Poisson", "Poisson"), [0, 6, 10, 20], "Tweedie(1.7)", "Tweedie (1.7)", 1.7),
    ],
)
def test_every_plan_is_judged_on_one_family(families, claims, asked, name, power):
    both, book = list(map(fitted_as, (STEEP, FLAT), families)), ZONES.assign(claims=claims)
    result = exporter.compare(both, book, actual="claims", exposure="years", family=asked)
    wanted = [deviance(book.claims, book.years, rate, power) for rate in ([0.5, 0.5, 1, 2], [2, 1, 2, 3])]
    assert (result.family, result.scores["deviance"].to_list()) == (name, pytest.approx(wanted))


def test_chances_are_judged_by_their_log_loss():
    both = [levels_plan(odds, link="logit") for odds in ([0.25, 1, 1, 4], [1, 1, 1, 1])]
    result = exporter.compare(both, ZONES.assign(claims=[0, 1, 0, 1]), actual="claims")
    wanted = [2 * log_loss([0, 1, 0, 1], chances, normalize=False) for chances in ([0.2, 0.5, 0.5, 0.8], [0.5] * 4)]
    assert result.scores.select("plan", "deviance").rows() == list(
        zip(["m 1", "m 2"], map(pytest.approx, wanted), strict=True)
    )


def test_a_plan_that_predicts_below_zero_has_no_deviance_and_comes_last(tmp_path):
    line = levels_plan(np.exp([-0.1, 0.6, 1, 2]), "line", link="identity")
    book = ZONES.assign(claims=[0, 6, 10, 20])
    result = exporter.compare([line, FLAT], book, actual="claims", exposure="years", page=tmp_path / "page.html")
    assert result.best == "flat"
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["scores"][1]["deviance"] is None
    assert "line has no deviance" in (tmp_path / "page.html").read_text()


def test_a_manuals_model_for_each_car_against_the_fit_that_it_came_from(tmp_path):
    manual, fit = fleets.build(tmp_path), fleets.fitted()
    result = exporter.compare({"manual": manual, "fit": tmp_path / "f.json"}, fleets.CARS, actual="claims")
    assert result.scores["deviance"].to_list() == pytest.approx([fit.deviance] * 2)
    assert result.verdict[1].endswith("does just as well.")
    nested, plainer = pl.DataFrame(fleets.nested()), fleets.build(tmp_path, formula="claims ~ area")
    result = exporter.compare([manual, plainer], nested, actual="claims")
    assert result.scores["deviance"].to_list() == pytest.approx([fit.deviance, fleets.fitted("claims ~ area").deviance])
    assert set(result.disagreements["level"][:2]) == {"diesel", "petrol"}
    with pytest.raises(ExportError, match="do not predict the same rows"):
        exporter.compare([manual, tmp_path / "f.json"], nested.with_columns(claims=0), actual="claims")


def test_a_model_of_totals_is_not_taken_for_a_rate():
    fitted = smf.glm("claim_count ~ region", TRAINING, family=sm.families.Poisson()).fit()
    both = [exporter.export(fitted, TRAINING, name="totals", quiet=True), glm("plain")[1]]
    with pytest.raises(ExportError, match="totals has no offset, and is nearer the data's total without 'exposure'"):
        exporter.compare(both, TRAINING, actual="claim_count")
    result = exporter.compare(both, TRAINING, actual="claim_count", exposure={"totals": 1})
    assert result.scores.filter(plan="totals")["deviance"][0] == pytest.approx(fitted.deviance)


def test_two_models_of_one_plan():
    both = exporter.combine(plans()[:2], name="both")
    with pytest.raises(ExportError, match="a has several models, so name the output to compare: one of plain, fuller"):
        exporter.compare({"a": both, "b": both}, TRAINING, actual="claim_count")
    result = exporter.compare([both, glm("plain")[1]], TRAINING, actual="claim_count", output="fuller")
    assert result.scores["deviance"].to_list() == pytest.approx([glm(name)[0].deviance for name in ("fuller", "plain")])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plans": [STEEP]}, "two or more plans"),
        ({"data": None}, "give the training data, the holdout data or both"),
        ({"output": "n"}, "steep has no model or numeric step 'n'; it has m"),
        ({"exposure": {"steep": "years", "flat": "claims"}}, "one column of exposures"),
        ({"exposure": {"level": 1}}, "no plan is called 'level'"),
        ({"family": "tweedie(0.5)"}, "the family is poisson"),
        ({"data": ZONES.assign(claims=[4, -1, 3, 3])}, "training data, row 2: a Poisson deviance cannot be"),
        ({"data": ZONES.assign(claims=0)}, "has no claims to judge"),
        ({"data": ZONES.assign(zone="E")}, "no row of the training data"),
    ],
)
def test_refusals_write_nothing(tmp_path, changes, message):
    given = {"plans": [STEEP, FLAT], "data": ZONES, "actual": "claims", "exposure": "years"} | changes
    with pytest.raises(ExportError, match=message):
        exporter.compare(**given, page=tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


def test_the_command_reads_files_and_keeps_names_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in FORMULAS:
        glm(name)[1].save(f"{name}.json")
    HOLDOUT.to_csv("holdout.csv", sep=";", decimal=",", index=False)
    arguments = [
        "<b>old=plain.json",
        "fuller.json",
        "--holdout",
        "holdout.csv",
        "--actual",
        "claim_count",
        "--by",
        "year",
    ]
    run = CliRunner().invoke(main, ["compare", *arguments, "--json"])
    assert run.exit_code == 0, run.output
    found = json.loads(run.output)
    wanted = {name: deviance(HOLDOUT.claim_count, HOLDOUT.exposure, rates(name, HOLDOUT)) for name in FORMULAS}
    assert [(row["plan"], row["deviance"]) for row in found["scores"]] == [
        ("fuller", pytest.approx(wanted["fuller"])),
        ("<b>old", pytest.approx(wanted["plain"])),
    ]
    assert [found["disagreements"][0]["variable"], found["disagreements"][-1]["variable"] != "age"] == ["age", True]
    run = CliRunner().invoke(main, ["compare", *arguments, "-o", "page.html"])
    html = (tmp_path / "page.html").read_text()
    assert all(f"{wanted['plain']:,.2f}" in text for text in (run.output, html))
    assert "<b>old" not in html and "By year" in html
    assert "is also being read" in CliRunner().invoke(main, ["compare", *arguments, "-o", "holdout.csv"]).output


@pytest.mark.shared_data
def test_on_belgian_pure_premiums_a_tweedie_model_against_frequency_times_severity(shared_data):
    book = pd.read_parquet(shared_data / "policies" / "beMTPL97.parquet").sample(20_000, random_state=0)
    book = book[["ageph", "bm", "expo", "nclaims", "amount"]].astype(float)
    training, holdout, log = book[:12_000], book[12_000:], sm.families.links.Log()
    claimed = training[training.amount > 0]
    fits = {
        "frequency": smf.glm("nclaims ~ ageph + bm", training, family=sm.families.Poisson(), exposure=training.expo),
        "severity": smf.glm(
            "I(amount / nclaims) ~ ageph", claimed, family=sm.families.Gamma(log), var_weights=claimed.nclaims
        ),
        "tweedie": smf.glm(
            "I(amount / expo) ~ bm", training, family=sm.families.Tweedie(log, 1.6), var_weights=training.expo
        ),
    }
    fits = {name: model.fit() for name, model in fits.items()}
    frequency = exporter.export(fits["frequency"], training, name="frequency", exposure="expo", quiet=True)
    severity, tweedie = (exporter.export(fits[name], training, name=name, quiet=True) for name in list(fits)[1:])
    product = exporter.combine([frequency, severity], name="product", steps={"cost": "frequency * severity"})
    result = exporter.compare([product, tweedie], training, holdout, actual="amount", exposure="expo", output="cost")
    predicted = {name: fit.predict(holdout) for name, fit in fits.items()}
    predicted["product"] = predicted["frequency"] * predicted["severity"]
    for name, found in result.scores.filter(data="holdout").select("plan", "deviance").rows():
        assert found == pytest.approx(deviance(holdout.amount, holdout.expo, predicted[name], 1.6))


def test_negative_binomials_are_judged_at_one_theta():
    def fitted(name, alpha):
        family = sm.families.NegativeBinomial(alpha=alpha)
        fit = smf.glm(FORMULAS[name], TRAINING, family=family, exposure=TRAINING.exposure).fit()
        return fit, exporter.export(fit, TRAINING, name=name, exposure="exposure", quiet=True)

    (fuller, first), (plain, second), (_, other) = fitted("fuller", 0.5), fitted("plain", 0.5), fitted("plain", 2)
    for plans, family in (([first, second], None), ([first, second], "negative_binomial")):
        result = exporter.compare(plans, TRAINING, actual="claim_count", family=family)
        assert result.family == "Negative binomial (theta 2)"
        assert result.scores["deviance"].to_list() == pytest.approx([fuller.deviance, plain.deviance])
    forth, back = (exporter.compare(two, TRAINING, actual="claim_count") for two in ([first, other], [other, first]))
    assert forth.family == back.family
    assert forth.family.startswith("Negative binomial (theta")
