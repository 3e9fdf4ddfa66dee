import math

import numpy as np
import pandas as pd
import pytest

import exporter
from exporter import ExportError
from rating_engine.plan.plans import parse_plan
from tests.exporter.shaping.plans import book, motor_plan, predict, term_of

BETWEEN = np.array([[4.0, 1.2, -0.6], [1.2, 1.0, 0.0], [-0.6, 0.0, 0.5]])
WITHIN = np.array([[30.0, 6.0, 0.0], [6.0, 20.0, -4.0], [0.0, -4.0, 10.0]])


def simulated(levels, periods, seed, *, own_weights=False):
    random = np.random.default_rng(seed)
    level = np.repeat(np.arange(levels), periods)
    weights = random.gamma(2, 3, (len(level), 3 if own_weights else 1))
    weights *= random.random(weights.shape) > 0.15 * own_weights
    means = random.multivariate_normal([10, 5, 2], BETWEEN, levels) + 20 * (np.arange(levels) % 4)[:, None]
    with np.errstate(divide="ignore"):
        ratios = means[level] + random.multivariate_normal([0, 0, 0], WITHIN, len(level)) / np.sqrt(weights)
    return ratios, weights, level, level % 4


@pytest.mark.parametrize("seed", range(10))
def test_one_outcome_is_buhlmann_straub(seed):
    ratios, weights, level, _ = simulated(12, 4, seed)
    ratios, weights = ratios[:, 0] - 20 * (level % 4), weights[:, 0]
    joint, single = exporter.couret_venter(ratios, weights, level), exporter.buhlmann_straub(ratios, weights, level)
    assert joint.process_covariance.item() == pytest.approx(single.process_variance, rel=1e-12)
    assert joint.covariance_of_means.item() == pytest.approx(single.variance_of_means, rel=1e-12)
    volume = np.bincount(level, weights)
    blended = exporter.credibility_weight(
        np.bincount(level, weights * ratios) / volume, volume, single.k, single.grand_mean
    )
    np.testing.assert_allclose(joint.estimates[:, 0], blended, rtol=1e-12)


@pytest.mark.parametrize("complement", [None, "region"])
def test_one_model_gets_the_plan_that_credibility_gives(complement):
    data = book().assign(claim_count=book()["claim_count"] * (1 + 2 * (book()["density"] > 500)))
    joint = exporter.joint_credibility(
        motor_plan(), "postcode", data, actual={"m": "claim_count"}, complement=complement
    )
    single = exporter.credibility(motor_plan(), "postcode", data, actual="claim_count", complement=complement)
    assert max(term_of(single, "postcode").credibility) > 0
    np.testing.assert_allclose(predict(joint, data), predict(single, data), rtol=1e-12)
    np.testing.assert_allclose(term_of(joint, "postcode").credibility, term_of(single, "postcode").credibility)


@pytest.mark.parametrize("own_weights", [False, True])
def test_it_recovers_known_covariances(own_weights):
    found = exporter.couret_venter(*simulated(20_000, 5, 0, own_weights=own_weights))
    for estimate, truth in ((found.covariance_of_means, BETWEEN), (found.process_covariance, WITHIN)):
        misses = np.abs(estimate - truth) / np.sqrt(np.outer(np.diag(truth), np.diag(truth)))
        print("largest miss, as a share of the two standard deviations:", misses.max())
        assert misses.max() < 0.04


def test_the_estimates_have_no_bias_in_small_samples():
    found = [exporter.couret_venter(*simulated(40, 3, seed, own_weights=True)) for seed in range(400)]
    np.testing.assert_allclose(np.mean([each.process_covariance for each in found], axis=0), WITHIN, atol=0.7)
    assert np.mean([each.covariance_of_means[0, :2] for each in found], axis=0) == pytest.approx([4, 1.2], abs=0.2)


def test_z_is_the_published_formula_whatever_the_units():
    ratios, weights, level, group = simulated(200, 5, 1)
    found = exporter.couret_venter(ratios, weights, level, group)
    between, within = found.covariance_of_means, found.process_covariance
    z = between @ np.linalg.inv(between + within / weights[level == 7].sum())
    own, mean = (np.average(ratios[rows], 0, weights[rows, 0]) for rows in (level == 7, group == 3))
    np.testing.assert_allclose(found.z[7], z, atol=1e-12)
    np.testing.assert_allclose(found.estimates[7], mean + z @ (own - mean))
    units = np.array([1e7, 1, 1e-6])
    np.testing.assert_allclose(
        exporter.couret_venter(ratios * units, weights, level, group).estimates, found.estimates * units
    )


def injuries():
    random = np.random.default_rng(0)
    hazard = np.exp(random.normal(0, 0.4, 300))
    data = pd.DataFrame({"class": np.tile(np.arange(300), 5), "payroll": random.uniform(5, 15, 1500)})
    for name, rate in (("minor", 1), ("fatal", 0.02)):
        data[f"{name}_claims"] = random.poisson(rate * data["payroll"] * hazard[data["class"]])
    models = [
        {"name": name, "link": "log", "intercept": math.log(rate), "offset": "log(payroll)"}
        for name, rate in (("minor", 1), ("fatal", 0.02))
    ]
    inputs = [{"name": "payroll", "type": "number"}]
    return parse_plan({"format_version": 1, "name": "injuries", "inputs": inputs, "models": models}), data, hazard


def test_a_rare_outcome_borrows_from_a_common_one():
    plan, data, hazard = injuries()
    joint = exporter.joint_credibility(plan, "class", data, actual={"minor": "minor_claims", "fatal": "fatal_claims"})
    alone = exporter.credibility(plan, "class", data, actual="fatal_claims", model="fatal")
    classes = pd.DataFrame({"class": range(300), "payroll": 1.0})
    together, apart = (np.log(predict(each, classes, "fatal") / hazard).std() for each in (joint, alone))
    assert together < apart / 2
    assert joint.history[-1].operation == "joint credibility"
    assert "minor and fatal" in joint.history[-1].description


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actual": "minor_claims"}, "each model's column"),
        ({"actual": {"major": "minor_claims"}}, "no model 'major'"),
        ({"actual": {"minor": "minor_claims"}, "exposure": {"fatal": "payroll"}}, "exposure for fatal, but no actual"),
        ({"actual": {"minor": "minor_claims"}, "complement": exporter.Neighbours({})}, "grand mean or a parent"),
    ],
)
def test_refusals(options, message):
    plan, data, _ = injuries()
    with pytest.raises(ExportError, match=message):
        exporter.joint_credibility(plan, "class", data, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2], [3, 4]], [1, 1], ["a", "b"]), "more than one row"),
        (([[1, 2], [3, 4]], [1, -1], ["a", "b"]), "weight of 0 or more"),
        (([1, 2, 3, 4], [1, 1], ["a", "b"]), "a finite ratio"),
        (([1, 2, 3], [1, 1, 1], ["a", "a", "b"], [1, 2, 2]), "level a is in more than one group"),
    ],
)
def test_the_arithmetic_refuses_what_it_cannot_weigh(arguments, message):
    with pytest.raises(ExportError, match=message):
        exporter.couret_venter(*arguments)
