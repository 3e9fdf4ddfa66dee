"""A refused fit exports once the change that its message gives is made."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from pygam import LinearGAM, f
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, SplineTransformer, TargetEncoder

import exporter
from tests.exporter.sources.conformance import training_rows
from tests.exporter.sources.library_parity import assert_same_prices

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = training_rows().iloc[:400].assign(code=np.arange(400) % 3 * 4)
ROWS["cover"] = pd.Series([None, np.nan, "Full", "Part"] * 100, dtype=object)


def formula(terms):
    return lambda: (smf.ols(f"claim_amount ~ {terms}", ROWS).fit(), ROWS)


def glum(terms):
    model = GeneralizedLinearRegressor(alpha=0.1, formula=terms)
    return lambda: (model.fit(ROWS, ROWS.claim_amount, context={"pd": pd}), ROWS)


def pipeline(*steps, column="age", rows=ROWS):
    columns = make_column_transformer((make_pipeline(*steps), [column]))
    return lambda: (make_pipeline(columns, Ridge()).fit(rows, rows.claim_count), rows)


@pytest.mark.parametrize(
    ("refused", "advice", "mended"),
    [
        (formula("I(age / age.max())"), "Write in a fixed number", formula("I(age / 90)")),
        (formula("pd.cut(age, [0, 30, 30.5, 99])"), "Merge it with the next", formula("pd.cut(age, [0, 30, 99])")),
        (
            formula("bs(np.minimum(age, 40), df=6)"),
            "knots that lie below the largest",
            formula("bs(np.minimum(age, 40), knots=[30])"),
        ),
        (
            formula("np.where(age % 2, mileage, 0)"),
            "Write a comparison",
            formula("np.where(age % 2 == 1, mileage, 0)"),
        ),
        (glum("I(age - age.mean())"), "Write in a fixed number", glum("I(age - 45.0)")),
        (pipeline(KBinsDiscretizer(dtype=np.float32)), "without dtype=", pipeline(KBinsDiscretizer())),
        (
            pipeline(TargetEncoder(), column="region"),
            "target_type='continuous'",
            pipeline(TargetEncoder(target_type="continuous"), column="region"),
        ),
        (
            pipeline(OneHotEncoder(), column="cover"),
            "every missing value NaN",
            pipeline(OneHotEncoder(), column="cover", rows=ROWS.assign(cover=ROWS.cover.mask(ROWS.cover.isna()))),
        ),
        (
            pipeline(SplineTransformer(), FunctionTransformer(np.sqrt)),
            "before the pipeline",
            pipeline(FunctionTransformer(np.sqrt), column="made", rows=ROWS.assign(made=ROWS.age / 90)),
        ),
    ],
)
def test_following_the_advice_works(refused, advice, mended):
    with pytest.raises(exporter.ExportError, match=advice):
        exporter.export(*refused(), exposure=None)
    fitted, rows = mended()
    assert_same_prices(exporter.export(fitted, rows, exposure=None, quiet=True), rows, fitted.predict(rows))


def test_following_pygams_advice_works():
    fitted = LinearGAM(f(0)).fit(ROWS[["code"]].to_numpy(), ROWS.claim_amount.to_numpy())
    with pytest.raises(exporter.ExportError, match="features="):
        exporter.export(fitted, ROWS, exposure=None)
    with pytest.raises(exporter.ExportError, match="rows that hold each fitted code"):
        exporter.export(fitted, ROWS[:2], features=["code"], exposure=None)
    plan = exporter.export(fitted, ROWS[:3], features=["code"], exposure=None, quiet=True)
    assert_same_prices(plan, ROWS, fitted.predict(ROWS[["code"]].to_numpy()))
