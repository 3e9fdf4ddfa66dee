import numpy as np
import pytest
from sklearn.metrics import d2_tweedie_score, log_loss, mean_tweedie_deviance, roc_auc_score

from exporter.analysis.families import Family
from exporter.review.performance import Performance

RANDOM = np.random.default_rng(0)
EXPOSURE = RANDOM.uniform(0.2, 1, 5000)
RATE = RANDOM.choice(np.linspace(0.1, 0.8, 400), 5000)


@pytest.mark.parametrize("power", [0.0, 1.0, 1.5, 2.0, 3.0])
def test_deviance_equals_scikit_learns(power):
    observed = np.random.default_rng(1).gamma(2, RATE / 2)
    fit = Performance(EXPOSURE, observed * EXPOSURE, RATE * EXPOSURE, Family("tweedie", power), per_unit=True)
    options = {"sample_weight": EXPOSURE, "power": power}
    assert fit.deviance() / EXPOSURE.sum() == pytest.approx(mean_tweedie_deviance(observed, RATE, **options))
    assert fit.deviance_explained() == pytest.approx(d2_tweedie_score(observed, RATE, **options))


def test_for_yes_or_no_outcomes_gini_follows_from_the_area_under_the_roc_curve():
    claimed = (np.random.default_rng(2).random(5000) < RATE) * 1.0
    fit = Performance(np.ones(5000), claimed, RATE, Family("binomial"), per_unit=False)
    assert fit.gini() == pytest.approx((2 * roc_auc_score(claimed, RATE) - 1) * (1 - claimed.mean()))
    assert fit.deviance() == pytest.approx(2 * log_loss(claimed, RATE, normalize=False))


def test_a_true_model_has_even_lift_groups_and_standard_residuals():
    counts = np.random.default_rng(3).poisson(RATE * EXPOSURE) * 1.0
    fit = Performance(EXPOSURE, counts, RATE * EXPOSURE, Family.named("poisson"), per_unit=False)
    lift = fit.lift()
    np.testing.assert_allclose(lift.exposure, EXPOSURE.sum() / 10, rtol=0.05)
    assert (np.diff(lift.expected / lift.exposure) > 0).all()
    assert np.std(fit.residuals()[1]) == pytest.approx(1, abs=0.15)


def test_one_rate_for_all_has_no_gini_however_the_rows_are_ordered():
    fit = Performance(EXPOSURE, np.arange(5000.0), 0.3 * EXPOSURE, Family.named("poisson"), per_unit=False)
    assert fit.gini() == pytest.approx(0)
