import math

import numpy as np
import pandas as pd
import pytest

import exporter
import rating_engine
from exporter import ExportError
from tests.exporter.shaping.plans import book, flat_plan, motor_plan, plan_of, predict, relativities, term, term_of
from tests.exporter.sources.rscript import run_r


def test_the_worked_example():
    np.testing.assert_allclose(exporter.credibility_weight([1.36, 1.36], [500, 18_000], k=2000), [1.072, 1.324])
    np.testing.assert_allclose(exporter.credibility_weight([np.nan, 2], [0, 5], k=0, complement=[0.9, 1]), [0.9, 2])


@pytest.mark.parametrize("arguments", [([1], [-1], 5), ([1], [1], -5), ([np.nan], [1], 5), ([1, 2], [1, 2, 3], 5)])
def test_the_blend_refuses_what_it_cannot_weigh(arguments):
    with pytest.raises(ExportError):
        exporter.credibility_weight(*arguments)


@pytest.mark.system
def test_buhlmann_straub_equals_actuars(tmp_path):
    """On Hachemeister's data as actuar ships it, and on a ragged book of 40 levels."""
    random = np.random.default_rng(3)
    ragged = pd.DataFrame([(level, period) for level in range(1, 41) for period in range(1, 7)], columns=["state", "t"])
    ragged["claims"] = random.gamma(1, 50, len(ragged))
    ragged["ratio"] = random.gamma(ragged["claims"], random.gamma(20, 5, 41)[ragged["state"]] / ragged["claims"])
    code = """
    library(actuar)
    long <- function(wide, n) data.frame(state = wide[, 1], ratio = c(as.matrix(wide[, 1 + 1:n])),
                                         claims = c(as.matrix(wide[, 1 + n + 1:n])))
    report <- function(name, wide, fit, n) {
      write.csv(na.omit(long(wide, n)), paste0(name, '.csv'), row.names = FALSE)
      writeLines(sprintf('%.17g', c(fit$unbiased, fit$cred, predict(fit))), paste0(name, '.txt'))
    }
    fit <- cm(~state, hachemeister, ratios = ratio.1:ratio.12, weights = weight.1:weight.12)
    report('hachemeister', hachemeister, fit, 12)
    spread <- function(column) tapply(column, list(d$state, d$t), sum)
    wide <- data.frame(state = 1:40, ratio = spread(d$ratio), weight = spread(d$claims))
    report('ragged', wide, cm(~state, wide, ratios = ratio.1:ratio.6, weights = weight.1:weight.6), 6)
    """
    run_r(tmp_path, code, ragged[(ragged["t"] == 1) | (random.random(len(ragged)) < 0.7)])
    for name in ("hachemeister", "ragged"):
        data, printed = pd.read_csv(tmp_path / f"{name}.csv"), np.loadtxt(tmp_path / f"{name}.txt")
        (between, within), (z, premiums) = printed[:2], printed[2:].reshape(2, -1)
        print(name, "in actuar: between", between, "within", within)
        structure = exporter.buhlmann_straub(data["ratio"], data["claims"], data["state"])
        assert (structure.variance_of_means, structure.process_variance) == pytest.approx((between, within), rel=1e-10)
        data["paid"] = data["ratio"] * data["claims"]
        plan = exporter.credibility(plan_of({}, intercept=7.0), "state", data, actual="paid", exposure="claims")
        np.testing.assert_allclose(term_of(plan, "state").credibility, [*z, 0], rtol=1e-10)
        # actuar's complement is the mean of the levels weighted by Z.
        totals = data.groupby("state")[["paid", "claims"]].sum()
        own = totals["paid"] / totals["claims"]
        blended = exporter.credibility_weight(own, totals["claims"], structure.k, np.average(own, weights=z))
        np.testing.assert_allclose(blended, premiums, rtol=1e-10)


def test_k_on_a_case_worked_by_hand():
    # Means 2 and 6. Within: (1 + 1 + 1 + 1) / 2 = 2. Between: (2 * 4 + 2 * 4 - 2) / (4 - 8 / 4) = 7.
    assert exporter.buhlmann_straub([1, 3, 5, 7], 1, list("aabb")) == pytest.approx((2 / 7, 2, 7, 4))


def test_the_worked_example_as_a_plan_and_its_worksheet():
    data = pd.DataFrame({"Zone Id": ["01", "02", "03"], "exposure": [500, 18_000, 18_500], "n": [68, 2448, 1184]})
    plan = exporter.credibility(flat_plan(), "Zone Id", data, actual="n", k=2000)
    engine = rating_engine.load(plan)
    for zone, rate in [("01", 0.1072), ("02", 0.1324), ("new", 0.1)]:
        assert engine.quote({"Zone Id": zone, "exposure": 1})["m"] == pytest.approx(rate)
    assert "Z = 0.2" in str(engine.explain({"Zone Id": "01", "exposure": 1}))
    assert "complement" in str(engine.explain({"Zone Id": "new", "exposure": 1}))


def test_experience_is_net_of_the_other_terms():
    young = plan_of({"young": "boolean"}, term("young", [0, math.log(2)], levels={"values": ["false", "true"]}))
    data = pd.DataFrame({"zone": list("aabb"), "young": [True, True, False, True], "n": [2, 2, 1, 2]})
    plan = exporter.credibility(young, "zone", data, actual="n", k=1)
    assert relativities(plan, "zone") == pytest.approx({"a": 1, "b": 1, "unseen": 1})


def test_levels_that_differ_only_by_chance_get_no_credibility():
    data = pd.DataFrame({"zone": list("aabb"), "exposure": 1.0, "n": [0, 4, 1, 4]})
    with pytest.warns(UserWarning, match="levels of zone differ no more than chance") as warned:
        plan = exporter.credibility(flat_plan(), "zone", data, actual="n")
    assert term_of(plan, "zone").credibility == (0, 0, 0)
    assert str(warned[0].message) in plan.history[-1].description


def test_an_existing_term_is_replaced_and_the_plan_keeps_its_level():
    plan = exporter.credibility(motor_plan(), "region", book(), actual="claim_count", k=0)
    assert [each.name for each in plan.models[0].terms] == ["age", "mileage", "region"]
    expected = pd.Series(predict(plan, book()))
    assert expected.sum() == pytest.approx(predict(motor_plan(), book()).sum())
    ratios = book().groupby("region")["claim_count"].sum() / expected.groupby(book()["region"]).sum()
    np.testing.assert_allclose(ratios, ratios.iloc[0])


ZONES = pd.DataFrame({"zone": list("abcd"), "area": list("NNSS"), "exposure": 100.0, "n": [16, 12, 8, 4]})


def test_a_parent_group_is_the_complement():
    north = 2 / 3 * 1.4 + 1 / 3
    by_column = rating_engine.load(
        exporter.credibility(flat_plan(), "zone", ZONES, actual="n", k=100, complement="area")
    )
    groups = dict(zip("abcde", "NNSSN", strict=True))
    by_map = rating_engine.load(exporter.credibility(flat_plan(), "zone", ZONES, actual="n", k=100, complement=groups))
    for engine in (by_column, by_map):
        assert engine.quote({"zone": "a", "area": "N", "exposure": 10})["m"] == pytest.approx(0.5 * 1.6 + 0.5 * north)
        assert engine.quote({"zone": "e", "area": "N", "exposure": 10})["m"] == pytest.approx(north)


def test_a_model_of_characteristics_prices_a_level_that_the_data_never_held():
    data = ZONES.assign(density=[3.0, 3.0, 1.0, 1.0])
    density = plan_of({"density": "number"}, term("density", [0, 1], "log(density)", polynomial={"degree": 1}))
    engine = rating_engine.load(exporter.credibility(flat_plan(), "zone", data, actual="n", k=100, complement=density))
    assert engine.quote({"zone": "a", "density": 3, "exposure": 10})["m"] == pytest.approx(0.5 * 1.6 + 0.5 * 1.5)
    assert engine.quote({"zone": "z", "density": 5, "exposure": 10})["m"] == pytest.approx(2.5)


def test_spellings_of_one_level_are_pooled():
    data = pd.DataFrame({"zone": ["North", "North", " north", "South"], "exposure": 1.0, "n": [1, 0, 1, 1]})
    assert list(relativities(exporter.credibility(flat_plan(), "zone", data, actual="n", k=1), "zone")) == [
        "North",
        "South",
        "unseen",
    ]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"zone": ["a", None, "c", "d"]}, {"k": 1}, "'zone', row 2: the value is missing"),
        ({"n": [1, 2, np.nan, 1]}, {"k": 1}, "'n', row 3"),
        ({"n": [1, 2, 0, 1]}, {"k": 0}, "zone = c would have a relativity of 0"),
        ({"n": 0}, {"k": 1}, "more than 0"),
        ({}, {}, "give k"),
        ({"years": 1.0}, {"exposure": "years"}, "takes its exposure from column 'exposure'"),
        ({}, {"k": 1, "complement": {"a": "N"}}, "zone = b has no parent group"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(ExportError, match=message):
        exporter.credibility(flat_plan(), "zone", ZONES.assign(**changes), actual="n", **options)


@pytest.mark.shared_data
def test_on_belgian_postcodes_it_beats_no_territory_and_raw_territory(shared_data):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from sklearn.metrics import mean_poisson_deviance

    data = pd.read_parquet(shared_data / "policies" / "beMTPL97.parquet")
    held_out = np.random.default_rng(0).random(len(data)) < 0.25
    train, test = data[~held_out], data[held_out]
    formula = "nclaims ~ coverage + fuel + bm + ageph + I(ageph ** 2) + power"
    fitted = smf.glm(formula, train, family=sm.families.Poisson(), exposure=train["expo"]).fit()
    plan = exporter.export(fitted, train, name="m", exposure="expo")
    none = predict(plan, test)
    blended = predict(exporter.credibility(plan, "postcode", train, actual="nclaims"), test)
    # A raw relativity of 0 would lose by an infinite margin, so a postcode without claims is spared it.
    totals = train.assign(expected=fitted.fittedvalues).groupby("postcode")[["nclaims", "expected"]].sum()
    raw = none * test["postcode"].map((totals["nclaims"] / totals["expected"]).replace(0, 1)).fillna(1).to_numpy()
    deviances = [mean_poisson_deviance(test["nclaims"], each) for each in (blended, none, raw)]
    print("held-out deviance with credibility, no territory and raw territory:", deviances)
    assert deviances[0] < min(deviances[1:])


def test_series_in_different_orders_are_not_paired_by_position():
    indicated, exposure = pd.Series({"a": 1.36, "b": 0.5}), pd.Series({"b": 2000, "a": 500})
    with pytest.raises(ExportError, match="indicated and exposure differ in their labels or their order"):
        exporter.credibility_weight(indicated, exposure, k=2000)
    assert exporter.credibility_weight(indicated, exposure.sort_index(), k=2000) == pytest.approx([1.072, 0.75])
