"""statsmodels and glum on real policies, from the fit to every interface of the engine."""

import subprocess
import sys
from pathlib import Path

import glum
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
import rating_engine
from tests.server.running import serve

pytestmark = pytest.mark.shared_data

# GLM1 of Noll, Salzmann and Wüthrich, "Case Study: French Motor Third-Party Liability Claims".
GLM1 = (
    "ClaimNb ~ C(np.minimum(VehPower, 9)) + pd.cut(VehAge, [-1, 0, 10, np.inf])"
    " + pd.cut(DrivAge, [18, 21, 26, 31, 41, 51, 71, np.inf], right=False) + np.minimum(BonusMalus, 150)"
    " + VehBrand + VehGas + np.log(Density) + Region + AreaRank"
)


@pytest.fixture(scope="module")
def policies(shared_data):
    book = pd.read_parquet(shared_data / "policies" / "freMTPL2freq.parquet")
    book = book.astype(
        {"IDpol": int, "ClaimNb": int, "VehPower": int, "VehAge": int, "DrivAge": int, "BonusMalus": int}
    )
    return book.assign(
        ClaimNb=book.ClaimNb.clip(upper=4),
        Exposure=book.Exposure.clip(upper=1),
        AreaRank=book.Area.astype(str).map("ABCDEF".index) + 1,
        Density=book.Density.astype(float),
    )


def poisson(formula, book):
    return smf.glm(formula, book, family=sm.families.Poisson(), exposure=book.Exposure).fit()


def command(*arguments):
    program = Path(sys.executable).with_name("rating-engine")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_glm1_gives_the_papers_out_of_sample_deviance(shared_data, policies):
    refit = pd.read_csv(shared_data / "published" / "nsw_glm1_refit_test_predictions.csv").set_index("IDpol")
    held_out = policies.IDpol.isin(refit.index)
    learning, test = policies[~held_out], policies[held_out]
    fitted = poisson(GLM1, learning)
    plan = exporter.export(fitted, learning, name="claims", exposure="Exposure", quiet=True)

    expected = rating_engine.load(plan).score(test)["claims"].to_numpy()
    claims = test.ClaimNb.to_numpy()
    deviance = 2 * np.mean(expected - claims + claims * np.log(np.maximum(claims, 1) / expected))
    assert round(100 * deviance, 5) == 32.17123
    assert round(plan.models[0].source.aic) == 253062
    np.testing.assert_allclose(expected, fitted.predict(test, exposure=test.Exposure), rtol=1e-12)
    np.testing.assert_allclose(expected, refit.expected_claims[test.IDpol], rtol=1e-6)


def test_frequency_and_severity_give_the_same_answers_through_every_interface(shared_data, policies, tmp_path):
    claims = pd.read_parquet(shared_data / "policies" / "freMTPL2sev.parquet").astype({"IDpol": int})
    claims = claims.merge(policies, on="IDpol")
    frequency = poisson(
        "ClaimNb ~ bs(DrivAge, df=6) + cr(np.log(Density), df=3, constraints='center') + VehGas + Area"
        " + pd.cut(VehAge, [-1, 0, 10, np.inf]) + BonusMalus + I(BonusMalus**2)",
        policies,
    )
    severity = glum.GeneralizedLinearRegressor(
        family="gamma", alpha=1e-3, formula="ClaimAmount ~ cr(DrivAge, df=4) + Region + VehBrand + np.log(BonusMalus)"
    ).fit(claims)
    plans = [
        exporter.export(frequency, policies, name="frequency", exposure="Exposure", quiet=True),
        exporter.export(severity, claims, name="severity", exposure=None, quiet=True),
    ]
    plan, book, out = tmp_path / "motor.json", tmp_path / "book.parquet", tmp_path / "scored.parquet"
    exporter.combine(plans, name="motor", version="2027.01", steps={"cost": "frequency * severity"}).save(plan)

    outputs, engine = ["frequency", "severity", "cost"], rating_engine.load(plan)
    scored = engine.score(policies)[outputs].to_numpy()
    library = np.column_stack([frequency.predict(policies, exposure=policies.Exposure), severity.predict(policies)])
    assert len(scored) == 678_013
    np.testing.assert_allclose(scored, np.column_stack([library, library.prod(axis=1)]), rtol=1e-12)

    policies.assign(expected=library[:, 0]).to_parquet(book)
    command("score", plan, book, "-o", out)
    assert np.array_equal(pd.read_parquet(out)[outputs], scored)
    command("parity", plan)
    command("parity", plan, book, "--expected", "frequency=expected")

    sample = policies[[declared.label for declared in engine.plan.inputs]].iloc[::500].to_dict("records")
    with serve(plan) as server, server.client() as client:
        for price in (engine.quote, client.quote):
            assert np.array_equal([[quote[name] for name in outputs] for quote in map(price, sample)], scored[::500])
        assert np.array_equal(client.score(policies)[outputs], scored)
        command("parity", plan, "--target", server.target)


def boundary_rows(plan, row):
    """Each knot and edge, its neighbouring floats and both tails, found without the exporter's own probes."""
    rows = []
    for axis in (axis for term in plan.models[0].terms for axis in term.axes if axis.of in row.columns):
        marks = np.unique(axis.bspline.knots if axis.bspline else axis.bins.edges if axis.bins else [])
        if marks.size:
            tails = marks[[0, -1]] + np.ptp(marks) * np.array([-0.3, 0.3])
            values = [*marks, *np.nextafter(marks, np.inf), *np.nextafter(marks, -np.inf), *tails]
            rows += [row.assign(**{axis.of: value}) for value in values]
    return pd.concat(rows, ignore_index=True)


@pytest.mark.parametrize("library", ["statsmodels", "glum"])
def test_held_out_rows_boundaries_and_tails_of_a_belgian_book(shared_data, library):
    book = pd.read_parquet(shared_data / "policies" / "beMTPL97.parquet").astype({"ageph": float, "power": float})
    learning, test = book.iloc[::3], book.iloc[1::3]
    shared = "nclaims ~ coverage * fuel + cr(ageph, df=5, constraints='center'):sex + "
    if library == "statsmodels":
        formula = (
            shared
            + "te(cr(long, df=3), cr(lat, df=3), constraints='center') + pd.cut(power, [-np.inf, 50, 80, np.inf])"
        )
        fitted = smf.glm(formula, learning, family=sm.families.Poisson(), exposure=learning.expo).fit()
    else:
        formula = (
            shared + "bs(power, df=5, extrapolation='clip') + bs(lat, df=4, extrapolation='extend') + poly(long, 2)"
        )
        fitted = glum.GeneralizedLinearRegressor(family="poisson", alpha=1e-4, formula=formula)
        fitted.fit(learning, offset=np.log(learning.expo))
    plan = exporter.export(fitted, learning, name="claims", exposure="expo", quiet=True)
    for rows in (test, boundary_rows(plan, test.head(1))):
        expected = fitted.predict(rows, offset=np.log(rows.expo))
        np.testing.assert_allclose(rating_engine.load(plan).score(rows)["claims"], expected, rtol=1e-11)


@pytest.mark.parametrize("formula", [None, "pol_insee_code + pol_coverage + bs(drv_age1, df=5, extrapolation='clip')"])
def test_a_territory_of_over_ten_thousand_levels(shared_data, formula):
    book = pd.read_parquet(shared_data / "policies" / "pg17trainpol.parquet")
    claimants = pd.read_parquet(shared_data / "policies" / "pg17trainclaim.parquet").id_client
    claimed = book.id_client.astype(str).isin(claimants.astype(str)).astype(float)
    book = book[["pol_insee_code", "pol_coverage", "drv_age1"]].astype(
        {"pol_insee_code": "category", "pol_coverage": "category"}
    )
    learning, test = book.iloc[:80_000], book.iloc[80_000:]
    fitted = glum.GeneralizedLinearRegressor(family="poisson", alpha=1e-3, solver="lbfgs", formula=formula)
    fitted.fit(learning, claimed[:80_000])
    plan = exporter.export(fitted, learning, name="claims", exposure=None, quiet=True)

    assert max(len(term.coefficients) for term in plan.models[0].terms) > 10_000
    assert len(plan.cases) <= 1_200
    # A formula fit forgets the categories that it met no row of, and a data-frame fit keeps them.
    known = test.pol_insee_code.isin(learning.pol_insee_code) | (formula is None)
    scored = rating_engine.load(plan).score(test)
    assert np.array_equal(scored.status == "priced", known)
    np.testing.assert_allclose(scored.claims[known.to_numpy()], fitted.predict(test[known]), rtol=1e-12)
