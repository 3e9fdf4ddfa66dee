import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
import rating_engine
from examples.synthetic import motor_book
from exporter.analysis.refitting import Design
from exporter.analysis.samples import read_sample

FORMULA = "claim_count ~ cr(age, df=4, constraints='center') + C(region) + np.log(density)"


def poisson(formula, book, **more):
    return smf.glm(formula, book, family=sm.families.Poisson(), exposure=book.exposure, **more).fit(tol=1e-12)


@pytest.fixture(scope="module")
def plan():
    book = motor_book(3000)
    return exporter.export(poisson(FORMULA, book), book, name="frequency", exposure="exposure")


def test_a_refit_on_other_data_with_an_offset_is_the_librarys_own_fit(plan):
    book = motor_book(3000, seed=5)
    offset = np.random.default_rng(0).normal(0, 0.2, len(book))
    design = Design(read_sample(plan, book, "claim_count"), offset=offset)
    fit = design.fit(without=["age"])
    expected = poisson("claim_count ~ C(region) + np.log(density)", book, offset=offset)
    assert (fit.deviance, fit.rank) == (pytest.approx(expected.deviance, rel=1e-10), len(expected.params))
    refitted = plan.replace(models=(fit.model(),), cases=())
    priced = rating_engine.load(refitted).score_book(pa.table(book)).frame["frequency"].to_numpy()
    assert priced * np.exp(offset) == pytest.approx(expected.fittedvalues.to_numpy(), rel=1e-8)


def test_terms_that_are_not_chosen_keep_their_coefficients(plan):
    fit = Design(read_sample(plan, motor_book(3000, seed=5), "claim_count"), ["region"]).fit()
    pairs = zip(plan.models[0].terms, fit.model().terms, strict=True)
    assert [old.name for old, new in pairs if old != new] == ["region"]


def test_only_a_refit_imports_glum():
    modules = "exporter.review.compare, exporter.review.map, exporter.shaping.clustering, exporter.shaping.credibility"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'glum' not in sys.modules"], check=True)
