"""A PMML file as a plan."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from xml.etree.ElementTree import Element

from exporter.errors import ExportError
from exporter.sources.pmml.document import choice, number, only_model, optional_number, read_xml, text
from exporter.sources.pmml.fields import Fields
from exporter.sources.pmml.models import Regression, read_model
from exporter.sources.pmml.records import Answer, check_records
from exporter.sources.pmml.terms import checks, gather, plain
from exporter.sources.pmml.values import Value, numeral
from rating_engine.plan.analysis import RESERVED_OUTPUTS
from rating_engine.plan.schema import Input, Model, Plan, Source, Step

_CASTS = {"round": "floor({} + 0.5)", "ceiling": "ceil({})", "floor": "floor({})"}


def read_pmml(path: Path, name: str, *, levels: Mapping[str, Sequence[str]] = {}) -> Plan:
    """`levels` adds valid values to fields, such as a base level that the file never names."""
    root = read_xml(path)
    try:
        export = _Export(root, name, (), levels)
        if export.fields.space.tested:  # only now is it known which inputs may be left out
            export = _Export(root, name, export.fields.space.tested, levels)
    except RecursionError:
        raise ExportError("its derived fields are nested too deeply, or a function calls itself") from None
    if unknown := set(levels) - set(export.fields.inputs):
        raise ExportError(f"levels names {min(unknown)!r}, which is not an input of the model")
    plan = export.plan({})
    if (verification := export.model.find("ModelVerification")) is None:
        return plan
    return export.plan({"verification records": check_records(plan, verification, export.answers)})


class _Export:
    def __init__(self, root: Element, name: str, lenient: Collection[str], levels: Mapping[str, Sequence[str]]) -> None:
        self.root, self.name, self.model = root, name, only_model(root)
        self.fields = Fields(root, self.model, name, lenient, levels)
        self.regression = read_model(self.model, self.fields)
        self.terms = list(gather(self.regression.parameters, self.fields, self.regression.covariances))
        self.model_name, self.steps, self.outputs = name, [], [name]
        self.answers: dict[str, Answer] = {}
        if (formula := self._rescaled(self.regression.then)) != "{}":
            self.model_name = self.fields.space.name(f"{name}_model")
            self.steps.append(Step(name=name, formula=plain(formula.format(self.model_name))))
        self._read_outputs()

    def plan(self, details: dict[str, str]) -> Plan:
        regression = self.regression
        model = Model(
            name=self.model_name,
            link=regression.link,
            power=regression.power,
            intercept=sum(one.coefficient for one in regression.parameters if not (one.powers or one.weights)),
            offset=regression.offset and plain(regression.offset),
            terms=(*self.terms, *checks(self.fields)),
            source=self._source(regression, details),
        )
        return Plan(
            format_version=1,
            name=self.name,
            description=f"The probability of {regression.classes[0]!r}." if regression.classes else "",
            inputs=tuple(self._inputs()),
            tables=tuple(self.fields.space.tables),
            models=(model,),
            steps=tuple(self.steps),
            outputs=tuple(self.outputs) if self.steps else (),
        )

    def _rescaled(self, formula: str) -> str:
        targets = [] if self.regression.classes else self.model.findall("Targets/Target")
        if len(targets) > 1:
            raise ExportError("a model of several Targets cannot be exported")
        for target in targets:
            for attribute, neutral, template in (
                ("min", None, "max({}, {})"),
                ("max", None, "min({}, {})"),
                ("rescaleFactor", 1, "({}) * {}"),
                ("rescaleConstant", 0, "({}) + {}"),
            ):
                if (value := optional_number(target, attribute)) is not None and value != neutral:
                    formula = template.format(formula, numeral(value))
            if "castInteger" in target.attrib:
                formula = _CASTS[choice(target, "castInteger", _CASTS)].format(formula)
        return formula

    def _read_outputs(self) -> None:
        """A result that the file works out from the prediction becomes a step, since it may be the real answer."""
        classes, fields, name = self.regression.classes, self.fields, self.name
        predicted: Answer = (lambda quote: classes[quote[name] < 0.5]) if classes else itemgetter(name)
        self.answers |= dict.fromkeys(fields.targets, predicted)
        results: dict[str, Value] = {}
        for output in self.model.findall("Output/OutputField"):
            field, feature = text(output, "name"), output.get("feature", "predictedValue")
            if feature == "predictedValue":
                self.answers[field] = predicted
                results |= {} if classes else {field: Value(name, "number")}
            elif feature == "probability" and output.get("value") in classes:
                modelled = output.get("value") == classes[0]
                self.answers[field] = itemgetter(name) if modelled else lambda quote: 1 - quote[name]
                results[field] = Value(name if modelled else f"(1 - {name})", "number")
            elif feature in ("transformedValue", "decision"):
                results[field] = value = fields.define(output, results)
                if output.get("isFinalResult") not in ("false", "0"):
                    formula = plain(fields.space.used(value, field))
                    self.steps.append(step := Step(name=fields.space.name(field, RESERVED_OUTPUTS), formula=formula))
                    self.outputs.append(step.name)
                    self.answers[field] = itemgetter(step.name)

    def _inputs(self) -> Iterator[Input]:
        statistics = {
            one.get("field"): found
            for one in self.model.findall("ModelStats/UnivariateStats")
            if (found := one.find("NumericInfo")) is not None
        }
        for column in self.fields.data:
            if field := self.fields.inputs.get(column):
                numbers = statistics.get(column, Element("NumericInfo"))
                low, high = optional_number(numbers, "minimum"), optional_number(numbers, "maximum")
                yield field.declaration().replace(fitted_min=low, fitted_max=high)

    def _source(self, regression: Regression, details: dict[str, str]) -> Source:
        model, writer = self.model, self.root.find("Header/Application")
        quality = model.find("ModelExplanation/PredictiveModelQuality")
        written_by = "" if writer is None else f"{writer.get('name', '')} {writer.get('version', '')}".strip()
        facts = {"written by": written_by, "model": model.tag, "algorithm": model.get("algorithmName", ""), **details}
        if regression.classes or (model.get("distribution") == "binomial" and regression.then == "{}"):
            facts["probability_of"] = regression.classes[0] if regression.classes else "1"
        constants = [one.name for one in regression.parameters if not (one.powers or one.weights)]
        variance = sum(regression.covariances.get((one, other), 0.0) for one in constants for other in constants)
        is_tweedie = model.get("distribution") == "tweedie" and "distParameter" in model.attrib
        return Source(
            library="PMML",
            version=self.root.get("version", ""),
            formula=" + ".join(term.name for term in self.terms),
            family=model.get("distribution", "binomial" if regression.classes else ""),
            variance_power=number(model, "distParameter") if is_tweedie else None,
            response=", ".join(self.fields.targets),
            aic=None if quality is None else optional_number(quality, "AIC"),
            intercept_standard_error=variance**0.5 if variance > 0 else None,
            details={fact: value for fact, value in facts.items() if value},
        )
