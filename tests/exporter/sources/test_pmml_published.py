"""PMML files that other programs wrote, against the outputs published with them."""

import math
from decimal import Decimal

import polars as pl
import pytest

import exporter
import rating_engine
from rating_engine.parity.reference import Reference

pytestmark = pytest.mark.shared_data

RATTLE = {
    "RegressionAuto": "Auto",
    "RegressionXformAuto": "Auto",
    "GeneralRegressionAuto": "Auto",
    "GeneralRegressionXformAuto": "Auto",
    "GeneralRegressionAudit": "Audit",
    "LogisticRegressionAudit": "Audit",
    "GeneralRegressionVersicolor": "Versicolor",
}
REFUSED = {
    "dmg_general_cox": "Cox",
    "dmg_general_cox_strata": "Cox",
    "dmg_general_multinomial_logistic": "7 classes",
    "dmg_general_ordinal_multinomial": "7 classes",
    "dmg_regression_multi_classes": "4 classes",
    "iris.multinom": "3 classes",
    "LogisticRegressionIris": "3 classes",
    "17_Generalized_Linear_Regression_Multinomial_Logistic_Iris": "3 classes",
}


def texts(path, separator=","):
    return pl.read_csv(path, infer_schema=False, separator=separator)


def assert_as_printed(path, book, printed):
    """Within the rounding of what was printed: the answer's last digit, and the 15th digit of each coefficient."""
    engine = rating_engine.load(exporter.read(path, quiet=True))
    reference = Reference(engine.plan)
    scored = engine.score(book)
    assert scored["status"].unique().to_list() == ["priced"]
    for policy, actual, text in zip(book.iter_rows(named=True), scored["model"], printed, strict=True):
        last_digit = 10.0 ** Decimal(text).as_tuple().exponent
        slope = 1 if engine.plan.models[0].link == "identity" else 0.4
        coefficients = slope * 5e-15 * sum(map(abs, reference.contributions(policy, "model")))
        assert abs(actual - float(text)) <= last_digit / 2 + coefficients, policy


@pytest.mark.parametrize("name", RATTLE)
def test_models_from_r_give_their_printed_outputs(shared_data, name):
    folder = shared_data / "pmml/jpmml_rattle"
    expected = texts(folder / f"{name}.csv")
    printed = expected["Probability_1" if "Probability_1" in expected.columns else "Predicted_mpg"]
    assert_as_printed(folder / f"{name}.pmml", texts(folder / f"{RATTLE[name]}.csv"), printed)


@pytest.mark.parametrize("name", ["iris.glm", "iris.lm_p"])
def test_models_from_an_older_writer_give_their_printed_outputs(shared_data, name):
    book = texts(shared_data / f"pmml/cascading_pattern/{name}.tsv", "\t")
    assert_as_printed(shared_data / f"pmml/cascading_pattern/{name}.pmml", book, book["predict"])


@pytest.mark.parametrize("number", [14, 15, 16, 18])
def test_statistica_models_give_the_training_error_that_their_files_state(shared_data, number):
    [path] = (shared_data / "pmml/statistica").glob(f"{number}_*.pmml")
    plan, book = exporter.read(path, quiet=True), texts(path.with_name(f"{path.stem[-4:]}.csv"))
    errors = rating_engine.load(plan).score(book)["model"] - book[plan.models[0].source.response].cast(float)
    stated = float(path.read_text("cp1252").split('meanSquaredError="')[1].split('"')[0])
    assert math.isclose((errors**2).mean(), stated, rel_tol=1e-9)


def test_every_file_is_exported_or_refused_by_name(shared_data):
    paths = sorted((shared_data / "pmml").glob("*/*.*ml"))
    assert len(paths) == 29
    for path in paths:
        if path.stem in REFUSED:
            with pytest.raises(exporter.ExportError, match=REFUSED[path.stem]):
                exporter.read(path, quiet=True)
        else:
            assert any(case.status == "priced" for case in exporter.read(path, quiet=True).cases), path
