"""PMML's RegressionModel and GeneralRegressionModel as a plan, checked against the file's verification records."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import rating_engine
from exporter.errors import ExportError
from exporter.expressions import Operand, build, plain_literal, tidy, total
from exporter.recovery.terms import named_apart
from exporter.sources.pmml import document
from exporter.sources.pmml.document import choice, column, finite, number, optional_number, text
from exporter.sources.pmml.fields import Fields
from exporter.sources.pmml.models import Regression, read_model
from exporter.sources.pmml.terms import gather
from exporter.sources.pmml.values import Value, Workspace
from rating_engine.errors import PolicyError
from rating_engine.plan.expressions.analysis import RESERVED_OUTPUTS
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Check, Input, Model, Source, Step, Table
from rating_engine.plan.values import is_missing, spell
from rating_engine.plan.wording import shown

# A Target's attributes in the order applied, each with its operation and the value that changes nothing.
_RESCALING = {"min": ("max", None), "max": ("min", None), "rescaleFactor": ("*", 1), "rescaleConstant": ("+", 0)}
_CASTS = {"round": "round_half_ceiling", "ceiling": "ceil", "floor": "floor"}
Answer = Callable[[Mapping[str, Any]], Any]


def read_pmml(path: Path, name: str, *, levels: Mapping[str, Sequence[str]] = {}) -> Plan:
    """`levels` adds valid values to fields, such as a base level that the file never names."""
    root = document.read_xml(path)
    try:
        export = _Export(root, name, None, levels)
        # Only now is it known which inputs may be left out, and what tidied text is held against.
        if (space := export.fields.space).tested or space.matched:
            export = _Export(root, name, space, levels)
    except RecursionError:
        raise ExportError("its derived fields are nested too deeply, or a function calls itself") from None
    if unknown := set(levels) - set(export.fields.inputs):
        raise ExportError(f"levels names {min(unknown)!r}, which is not an input of the model")
    plan = export.plan({})
    if (verification := export.model.find("ModelVerification")) is None:
        return plan
    return export.plan({"verification records": _check_records(plan, verification, export.answers)})


class _Export:
    def __init__(
        self, root: Element, name: str, earlier: Workspace | None, levels: Mapping[str, Sequence[str]]
    ) -> None:
        self.root, self.name, self.model = root, name, document.only_model(root)
        self.fields = Fields(root, self.model, name, earlier, levels)
        self.regression = read_model(self.model, self.fields)
        self.terms = named_apart(gather(self.regression.parameters, self.fields, self.regression.covariances))
        self.model_name, self.steps, self.outputs = name, [], [name]
        self.answers: dict[str, Answer] = {}
        if then := [*self.regression.then, *self._rescaling()]:
            formula = self.model_name = self.fields.space.name(f"{name}_model")
            for operation, *operands in then:
                formula = build(operation, formula, *operands)
            self.steps.append(Step(name=name, formula=tidy(formula)))
        self._read_outputs()

    def plan(self, details: dict[str, str]) -> Plan:
        regression = self.regression
        model = Model(
            name=self.model_name,
            link=regression.link,
            power=regression.power,
            intercept=sum(one.coefficient for one in regression.parameters if not (one.powers or one.weights)),
            offset=total(regression.offset),
            terms=self.terms,
            checks=tuple(
                Check(name=f"the test that {about} is valid", of=tidy(condition), values=("true",))
                for condition, about in self.fields.space.checks.items()
            ),
            source=self._source(regression, details),
        )
        return Plan(
            format_version=1,
            name=self.name,
            description=f"The probability of {regression.classes[0]!r}." if regression.classes else "",
            inputs=tuple(self._inputs()),
            tables=self._tables_read(model),
            models=(model,),
            steps=tuple(self.steps),
            outputs=tuple(self.outputs) if self.steps else (),
        )

    def _tables_read(self, model: Model) -> tuple[Table, ...]:
        """Text that is tidied in stages leaves a table for each stage, and usually only the last is read."""
        formulas = [model.offset or "0", *(axis.of for term in model.terms for axis in term.axes)]
        formulas += [*(check.of for check in model.checks), *(step.formula for step in self.steps)]
        read, kept = {name for formula in formulas for name in names(formula)}, []
        for table in reversed(self.fields.space.tables):
            if table.name in read:
                kept.append(table)
                read.update(*(names(key.of) for key in table.keys))
        return tuple(reversed(kept))

    def _rescaling(self) -> Iterator[tuple[str, *tuple[Operand, ...]]]:
        targets = [] if self.regression.classes else self.model.findall("Targets/Target")
        if len(targets) > 1:
            raise ExportError("a model of several Targets cannot be exported")
        for target in targets:
            for attribute, (operation, neutral) in _RESCALING.items():
                if (value := optional_number(target, attribute)) not in (None, neutral):
                    yield operation, plain_literal(value)
            if "castInteger" in target.attrib:
                yield (_CASTS[choice(target, "castInteger", _CASTS)],)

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
                results[field] = Value(name if modelled else build("-", 1, name), "number")
            elif feature in ("transformedValue", "decision"):
                results[field] = value = fields.define(output, results)
                if output.get("isFinalResult") not in ("false", "0"):
                    formula = tidy(fields.space.used(value, field))
                    self.steps.append(step := Step(name=fields.space.name(field, RESERVED_OUTPUTS), formula=formula))
                    self.outputs.append(step.name)
                    self.answers[field] = itemgetter(step.name)

    def _inputs(self) -> Iterator[Input]:
        statistics = {
            one.get("field"): found
            for one in self.model.findall("ModelStats/UnivariateStats")
            if (found := one.find("NumericInfo")) is not None
        }
        for name in self.fields.data:
            if field := self.fields.inputs.get(name):
                numbers = statistics.get(name, Element("NumericInfo"))
                low, high = optional_number(numbers, "minimum"), optional_number(numbers, "maximum")
                yield field.declaration().replace(fitted_min=low, fitted_max=high)

    def _source(self, regression: Regression, details: dict[str, str]) -> Source:
        model, writer = self.model, self.root.find("Header/Application")
        quality = model.find("ModelExplanation/PredictiveModelQuality")
        written_by = "" if writer is None else f"{writer.get('name', '')} {writer.get('version', '')}".strip()
        facts = {"written by": written_by, "model": model.tag, "algorithm": model.get("algorithmName", ""), **details}
        if regression.classes or (model.get("distribution") == "binomial" and not regression.then):
            facts["probability_of"] = regression.classes[0] if regression.classes else "1"
        if model.get("distribution") == "negbin" and (spread := optional_number(model, "distParameter")):
            facts["theta"] = repr(1 / spread)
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


def _check_records(plan: Plan, verification: Element, answers: Mapping[str, Answer]) -> str:
    """Says what was checked. `answers` give each of the file's result fields from a quote.

    The records are usually rows of the training data, so they are never copied into the plan.
    """
    fields = {text(field, "field"): field for field in verification.findall("VerificationFields/VerificationField")}
    columns = {name: column(field.get("column", name)) for name, field in fields.items()}
    engine, agreed, refused = rating_engine.load(plan, verify=False), 0, 0
    for index, row in enumerate(document.inline_rows(verification), 1):
        cells = {name: row[cell] for name, cell in columns.items() if not is_missing(row.get(cell))}
        expected = {name: cell for name, cell in cells.items() if name in answers}
        try:
            quote = engine.quote({declared.label: cells.get(declared.label) for declared in plan.inputs})
        except PolicyError as error:
            # PMML scores a missing or unknown category as the base level, which a plan does not.
            if expected and error.code not in ("missing", "unseen_level"):
                raise ExportError(f"verification record {index} has an answer, but is refused: {error}") from None
            refused += bool(expected)
            continue
        for name, cell in expected.items():
            if not _agrees(fields[name], cell, actual := answers[name](quote)):
                cause = f"expects {shown(name)} to be {shown(cell)}, but the plan gives {spell(actual)}"
                raise ExportError(f"verification record {index} {cause}")
        agreed += bool(expected)
    if refused and not agreed:
        raise ExportError("the plan refuses every verification record, for a missing value or an unknown level")
    return f"{agreed} agree" + (f"; {refused} refused for a missing value or an unknown level" if refused else "")


def _agrees(field: Element, cell: str, actual: Any) -> bool:
    if isinstance(actual, str | bool):
        return spell(actual) == cell.strip()
    expected, zero = finite(cell, "an expected result"), number(field, "zeroThreshold", 1e-16)
    if abs(expected) <= zero:
        return abs(float(actual)) <= zero
    # A plan is held to the parity rule, which is coarser than the precision that some writers claim.
    return abs(float(actual) - expected) <= max(number(field, "precision", 1e-6), 1e-12) * abs(expected)
