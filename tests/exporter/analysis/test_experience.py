"""Telling a column of rates from one of totals."""

import numpy as np
import pytest

from exporter import ExportError
from exporter.analysis.experience import Experience
from rating_engine.plan.checks.plans import check_plan
from tests.exporter.shaping.plans import plan_of

PLAN = plan_of({"volume": "number"}, offset="log(volume)")


def expected(mean, exposure, actual):
    return Experience(check_plan(PLAN), PLAN.models[0], None).expected(mean, exposure, actual)


def books(seed):
    """Each is what is expected, the exposure and the actual totals."""
    random = np.random.default_rng(seed)
    years, cells = np.minimum(random.uniform(0.02, 1.3, 4000), 1), random.uniform(50, 5000, 60)
    counts = random.poisson(0.1 * years).astype(float)
    yield 0.1 * years, years, counts
    yield 0.1 * years, (years * 12).round().clip(1) / 12, counts
    yield 100 * years, years, random.gamma(2 * counts + 1e-9, 500) * (counts > 0)
    yield 0.1 * cells, cells, random.poisson(0.1 * cells).astype(float)
    yield 100 * cells, cells.round(-2) + 100, random.gamma(cells / 10, 1000).round(2)


@pytest.mark.parametrize("seed", range(10))
def test_rates_are_refused_and_totals_never_are(seed):
    for mean, exposure, totals in books(seed):
        for rates in (totals / exposure, (totals / exposure).round(4)):
            with pytest.raises(ExportError, match="holds rates, not totals: it has been divided by 'volume'"):
                expected(mean, exposure, rates)
        for development in (1, 1.25, 1 / exposure.mean(), 0.01):
            assert expected(mean, exposure, totals * development).tolist() == mean.tolist()
