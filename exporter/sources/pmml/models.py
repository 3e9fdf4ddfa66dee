"""The linear predictor and link of each kind of PMML regression."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

from exporter.errors import ExportError
from exporter.expressions import Operand, plain_literal
from exporter.recovery.fitted import PROBABILITY_LINKS
from exporter.sources.pmml.document import allow_only, choice, finite, label, number, text
from exporter.sources.pmml.fields import Fields, by_name
from exporter.sources.pmml.terms import Parameter
from rating_engine.plan.schema import Link
from rating_engine.plan.wording import shown

_SHARED_PARTS = (
    *("MiningSchema", "Output", "ModelStats", "ModelExplanation", "Targets", "LocalTransformations"),
    "ModelVerification",
)
_GENERAL_PARTS = ("ParameterList", "FactorList", "CovariateList", "PPMatrix", "PCovMatrix", "ParamMatrix")
_DISTRIBUTIONS: dict[str, Link] = {link: link for link in PROBABILITY_LINKS}
_NORMALIZATIONS: dict[str, Link] = {**_DISTRIBUTIONS, "none": "identity", "softmax": "logit", "exp": "log"}
_LINKS: dict[str, Link] = {**_DISTRIBUTIONS, "identity": "identity", "log": "log"}
_MODEL_TYPES = ("regression", "generalLinear", "generalizedLinear", "multinomialLogistic", "ordinalMultinomial")


@dataclass
class Regression:
    """The answer is the inverse link of the linear predictor, put through each of `then` in turn."""

    parameters: list[Parameter]
    link: Link
    power: float | None = None
    then: list[tuple[str, *tuple[Operand, ...]]] = field(default_factory=list)  # operations, with further operands
    offset: str = ""
    classes: Sequence[str] = ()  # the one whose probability is the answer, then the other
    covariances: dict[tuple[str, str], float] = field(default_factory=dict)


def read_model(model: Element, fields: Fields) -> Regression:
    if model.get("modelType") == "CoxRegression":
        raise ExportError("a Cox regression cannot be exported: its answer is a hazard over time, not a price")
    classifies = choice(model, "functionName", ("regression", "classification")) == "classification"
    if len(fields.targets) > 1:
        raise ExportError(f"a model of several targets ({', '.join(fields.targets)}) cannot be exported")
    if model.tag == "RegressionModel":
        allow_only(model, (*_SHARED_PARTS, "RegressionTable"))
        return _regression(model, fields, classifies)
    allow_only(model, (*_SHARED_PARTS, *_GENERAL_PARTS))
    return _general_regression(model, fields, classifies)


def _two(classes: Sequence[str]) -> Sequence[str]:
    if len(classes) != 2:
        found = f"{len(classes)} classes ({', '.join(map(shown, classes[:5]))})"
        raise ExportError(f"a model of {found} cannot be exported; only one of two classes can")
    return classes


def _regression(model: Element, fields: Fields, classifies: bool) -> Regression:
    tables = model.findall("RegressionTable")
    method = choice(model, "normalizationMethod", _NORMALIZATIONS, "none")
    if not classifies:
        if len(tables) != 1:
            raise ExportError(f"a regression needs one RegressionTable, not {len(tables)}")
        return Regression(list(_table(tables[0], fields)), _NORMALIZATIONS[method])
    classes = _two([text(table, "targetCategory") for table in tables])
    first, second = (list(_table(table, fields)) for table in tables)
    first_is_empty, second_is_empty = (not any(one.coefficient for one in table) for table in (first, second))
    if method == "softmax":
        if first_is_empty:
            first, second, classes = second, first, classes[::-1]
        negated = (replace(parameter, coefficient=-parameter.coefficient) for parameter in second)
        return Regression([*first, *negated], "logit", classes=classes)
    if method == "exp" or not second_is_empty:
        raise ExportError(f"under normalizationMethod {method}, versions of PMML differ on this model's probabilities")
    return Regression(
        first, _NORMALIZATIONS[method], then=[("max", 0), ("min", 1)] if method == "none" else [], classes=classes
    )


def _table(table: Element, fields: Fields) -> Iterator[Parameter]:
    allow_only(table, ("NumericPredictor", "CategoricalPredictor", "PredictorTerm"))
    yield Parameter(number(table, "intercept"))
    for predictor in table:
        parameter = Parameter(number(predictor, "coefficient"))
        if predictor.tag == "NumericPredictor":
            parameter.times_number(fields, text(predictor, "name"), number(predictor, "exponent", 1))
        elif predictor.tag == "CategoricalPredictor":
            parameter.times_levels(fields, text(predictor, "name"), {text(predictor, "value"): 1})
        allow_only(predictor, ["FieldRef"] if predictor.tag == "PredictorTerm" else [])
        for reference in predictor:
            if "mapMissingTo" in reference.attrib:
                raise ExportError(
                    f"{label(reference)} has a mapMissingTo inside a PredictorTerm; derive a field for it"
                )
            parameter.times_number(fields, text(reference, "field"))
        yield parameter


def _general_regression(model: Element, fields: Fields, classifies: bool) -> Regression:
    kind = choice(model, "modelType", _MODEL_TYPES)
    if classifies != (kind in ("multinomialLogistic", "ordinalMultinomial")) and kind != "generalizedLinear":
        raise ExportError(f"modelType {kind} does not go with functionName {model.get('functionName')}")
    classes = _classes(model, fields, kind) if classifies else ()
    parameters = list(_parameters(model, fields, classes[0] if classes else None))
    if classes and any(one.coefficient for one in _parameters(model, fields, classes[1], shared=False)):
        raise ExportError("both classes have coefficients, though one of them must be the reference")
    regression = Regression(parameters, "identity", classes=classes)
    for cell in model.findall("PCovMatrix/PCovCell"):
        row, column = text(cell, "pRow"), text(cell, "pCol")
        regression.covariances[row, column] = regression.covariances[column, row] = number(cell, "value")
    if kind == "generalizedLinear":
        _set_link(regression, model)
        if trials := _variable_or_value(model, "trials", fields):
            if classifies:
                raise ExportError("a classification with a number of trials cannot be exported")
            regression.then.append(("*", trials))
    elif classifies:
        ordinal = kind == "ordinalMultinomial"
        regression.link = _DISTRIBUTIONS[choice(model, "cumulativeLink", _DISTRIBUTIONS)] if ordinal else "logit"
    regression.offset = _variable_or_value(model, "offset", fields)
    if kind in ("regression", "generalLinear") and model.get("linkFunction", "identity") != "identity":
        raise ExportError(f"modelType {kind} takes no linkFunction; if the link applies, make it generalizedLinear")
    if kind in ("regression", "generalLinear", "multinomialLogistic") and regression.offset not in ("", "0"):
        raise ExportError(
            f"PMML engines differ on whether modelType {kind} applies its offset; make it generalizedLinear"
        )
    return regression


def _variable_or_value(model: Element, what: str, fields: Fields) -> str:
    if name := model.get(f"{what}Variable"):
        return fields.space.used(fields[name], name)
    return plain_literal(number(model, f"{what}Value")) if f"{what}Value" in model.attrib else ""


def _set_link(regression: Regression, model: Element) -> None:
    link = choice(model, "linkFunction", (*_LINKS, "power", "logc", "negbin", "oddspower"))
    power = number(model, "linkParameter") if link in ("power", "oddspower") else None
    if link in _LINKS:
        regression.link = _LINKS[link]
    elif link == "power":
        regression.link, regression.power = ("power", power) if power else ("log", None)
    elif link == "logc":
        regression.then = [("expm1",), ("negative",)]
    elif link == "negbin":
        regression.then = [("negative",), ("expm1",), ("*", number(model, "distParameter")), ("reciprocal",)]
    elif power:
        regression.then = [("*", power), ("+", 1), ("**", -1 / power), ("+", 1), ("reciprocal",)]
    else:
        regression.link = "logit"


def _classes(model: Element, fields: Fields, kind: str) -> Sequence[str]:
    target = fields.data.get(fields.targets[0] if fields.targets else model.get("targetVariableName", ""), Element(""))
    listed = [text(value, "value") for value in target.findall("Value") if value.get("property", "valid") == "valid"]
    cells = [cell for cell in model.findall("ParamMatrix/PCell") if "targetCategory" in cell.attrib]
    reference = model.get("targetReferenceCategory")
    named = [*listed, *(text(cell, "targetCategory") for cell in cells), *([] if reference is None else [reference])]
    classes = _two(list(dict.fromkeys(named)))
    modelled = {text(cell, "targetCategory") for cell in cells if number(cell, "beta")}
    reverse = classes[0] == reference if reference is not None else modelled == {classes[1]}
    return classes[::-1] if reverse and kind != "ordinalMultinomial" else classes


def _parameters(model: Element, fields: Fields, category: str | None, shared: bool = True) -> Iterator[Parameter]:
    """Those of one class, with the cells that name no class if `shared`."""
    declared = by_name(model.findall("ParameterList/Parameter"))
    factors, covariates = (by_name(model.findall(f"{kind}List/Predictor")) for kind in ("Factor", "Covariate"))
    cells: dict[str, list[Element]] = {name: [] for name in declared}
    for cell in (*model.findall("PPMatrix/PPCell"), *model.findall("ParamMatrix/PCell")):
        if text(cell, "parameterName") not in declared:
            raise ExportError(f"{label(cell)} is not in the ParameterList")
        if category is None and cell.get("targetCategory"):
            raise ExportError(f"{label(cell)} has a targetCategory, but the model is a regression")
        if category is None or cell.get("targetCategory", category if shared else None) == category:
            cells[text(cell, "parameterName")].append(cell)
    for name, factor in factors.items():
        if listed := _categories(factor):  # a base level may be named nowhere else
            base = Parameter(0.0)
            base.times_levels(fields, name, dict.fromkeys(listed, 0))
            yield base
    for name, own in cells.items():
        betas = [number(cell, "beta") for cell in own if cell.tag == "PCell"]
        if len(betas) > 1:
            raise ExportError(f"parameter {shown(name)} has {len(betas)} coefficients")
        parameter = Parameter(sum(betas), name)
        for cell in own:
            if cell.tag == "PPCell":
                predictor = text(cell, "predictorName")
                if predictor in factors:
                    parameter.times_levels(fields, predictor, _coding(factors[predictor], text(cell, "value"), fields))
                elif predictor in covariates:
                    parameter.times_number(fields, predictor, number(cell, "value"))
                else:
                    raise ExportError(
                        f"predictor {shown(predictor)} is in neither the FactorList nor the CovariateList"
                    )
        yield parameter


def _categories(factor: Element) -> list[str]:
    return [text(category, "value") for category in factor.findall("Categories/Category")]


def _coding(factor: Element, level: str, fields: Fields) -> dict[str, float]:
    """A parameter's column of the contrast matrix, or without one its own level's indicator."""
    if (matrix := factor.find("Matrix")) is None:
        return {level: 1}
    listed = _categories(factor)
    value = fields[text(factor, "name")]
    levels = list(map(value.level, listed)) or list(value.levels)
    choice(matrix, "kind", ["any"], "any")
    allow_only(matrix, ["Array"])
    rows = [(row.text or "").split() for row in matrix]
    column = levels.index(spelled) if (spelled := value.level(level)) in levels else len(levels)
    if len(rows) != len(levels) or any(len(row) <= column for row in rows) or not rows:
        raise ExportError(f"the contrast matrix of {label(factor)} needs a row per category and a column for {level!r}")
    return {one: finite(row[column], f"a contrast of {label(factor)}") for one, row in zip(levels, rows, strict=True)}
