"""A statsmodels fit, written out as PMML."""

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf

from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows
from tests.exporter.sources.imported import imported
from tests.exporter.sources.pmml_files import NUMBER, TEXT, apply, derived, general, pmml, slope, table, values

SOURCE = "PMML"
CELLS = {
    "Intercept": {},
    "fuel[T.Electric]": {"fuel": "Electric"},
    "fuel[T.Petrol]": {"fuel": "Petrol"},
    "age": {"age": 1},
    "I(age ** 2)": {"age": 2},
    "np.log(density)": {"urban": 1},
    "age:fuel[T.Electric]": {"age": 1, "fuel": "Electric"},
    "age:fuel[T.Petrol]": {"age": 1, "fuel": "Petrol"},
}


def fit_general_regression():
    data, formula = training_rows(), "claim_count ~ age * fuel + I(age ** 2) + np.log(density)"
    fit = smf.glm(formula, data, family=sm.families.Poisson(), exposure=data.exposure).fit()
    parts = {
        "ParameterList": [f'<Parameter name="{name}"/>' for name in CELLS],
        "FactorList": ['<Predictor name="fuel"/>'],
        "CovariateList": ['<Predictor name="age"/><Predictor name="urban"/>'],
        "PPMatrix": [
            f'<PPCell parameterName="{name}" predictorName="{field}" value="{value}"/>'
            for name, cells in CELLS.items()
            for field, value in cells.items()
        ],
        "PCovMatrix": [
            f'<PCovCell pRow="{a}" pCol="{b}" value="{v}"/>' for (a, b), v in fit.cov_params().stack().items()
        ],
        "ParamMatrix": [f'<PCell parameterName="{name}" beta="{beta}"/>' for name, beta in fit.params.items()],
    }
    text = pmml(
        "".join(f"<{tag}>{''.join(held)}</{tag}>" for tag, held in parts.items()),
        model="GeneralRegressionModel",
        attributes='modelType="generalizedLinear" linkFunction="log" offsetVariable="years"',
        data=dict.fromkeys(("age", "density", "exposure"), (NUMBER, ""))
        | {"fuel": (TEXT, values(*sorted(set(data.fuel))))},
        local=derived("urban", apply("ln", "density")) + derived("years", apply("ln", "exposure")),
    )
    return Fit(
        imported("glm.pmml", text), lambda rows: fit.predict(rows, offset=np.log(rows.exposure)), held_out_rows()
    )


def attempt(text):
    return lambda: imported("model.pmml", text)


REFUSED = {
    "Cox models": (attempt(general('modelType="CoxRegression"')), "Cox"),
    "Models of more than two classes": (
        attempt(general('modelType="multinomialLogistic"', classes="abc")),
        "3 classes",
    ),
    "Any model but a regression": (attempt(pmml("", model="TreeModel")), "TreeModel"),
    "Date and distribution functions, and other text functions than SAS's tidying": (
        attempt(pmml(table(slope("size")), local=derived("size", apply("stringLength", "region")))),
        "field 'size': function 'stringLength'",
    ),
}
