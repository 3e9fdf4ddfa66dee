"""Brings exported models into a manual, rewritten in its names and keeping every refusal that they had on their own."""

import ast
import copy
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from exporter.analysis.ranges import range_detail
from exporter.authoring.declarations import Entry, ModelSettings, declared
from exporter.authoring.manual import Manual
from exporter.authoring.mistakes import Line
from exporter.authoring.rebinding import rebound
from exporter.errors import ExportError
from rating_engine import load
from rating_engine.errors import PlanError
from rating_engine.parity.cases import typical_values
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.checks.strict.readings import expressions, readings
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import InputAt, type_name
from rating_engine.plan.expressions.namespace import AlreadyReported, NotYetChecked, suggestion
from rating_engine.plan.expressions.syntax import ExpressionError, names, parse, rename
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Change, Check, Input, Model, Source, Step, Table
from rating_engine.plan.values import is_missing, spell


class Binding(NamedTuple):
    """One input of an exported model or an embedded plan, and the expression that the manual gives it."""

    model: str
    source: Input
    expression: str
    at: InputAt | None  # the manual's input or field, where the expression is just its name
    each: str
    line: Line
    stated: bool
    takes_integer: bool = False  # it is text, but a whole number picks the same level

    @property
    def target(self) -> Input | None:
        return self.at.input if self.at else None

    @property
    def may_be_missing(self) -> bool:
        """A default in the manual comes before the model's own treatment of a missing value."""
        target = self.target
        return bool(target and not target.required and (target.default is None or self.source.default is not None))


Bindings = Mapping[str, Binding]


class Models:
    def __init__(self, manual: Manual, fits: Mapping[str, Plan]) -> None:
        """`fits` stand in for the files that hold models of their names."""
        self.manual, self.fits = manual, fits
        self.typical: dict[str, Any] = {}  # each bound expression's usual value in the data that was fitted
        self.bindings: list[Binding] = []
        self._exported: dict[Path, tuple[Plan, str]] = {}

    def add(self, entry: Entry) -> None:
        self.manual.unusable.add(entry.name)
        if (settings := declared(ModelSettings, entry, self.manual.mistakes)) is None:
            return
        try:
            source, content_hash = self._verified(settings.file)
            source = self.fits.get(_chosen_output(source, entry.name, settings.output), source)
            used = check_plan(source).parts_behind(output := _chosen_output(source, entry.name, settings.output))
            parts = _parts_named(source, output, used)
        except (ExportError, PlanError) as error:
            causes = (
                [f"{settings.file}: {fault}" for fault in error.faults] if isinstance(error, PlanError) else [error]
            )
            for cause in causes:
                self.manual.mistakes.add(entry.node.at("file").line, f"{entry.name}: {cause}")
            return
        self.manual.unusable.discard(entry.name)
        renamed = {part.name: f"{entry.name}_{part.name}" for part in parts} | {parts[0].name: entry.name}
        self.manual.helpers |= set(renamed.values()) - {entry.name}
        bindings = {binding.source.name: binding for binding in self._bindings(entry, settings, source, used)}
        self.manual.imported |= set(renamed.values())
        self.bindings += bindings.values()
        usual = typical_values(source)
        for binding in (binding for binding in bindings.values() if binding.source.label in usual):
            self.typical.setdefault(binding.expression, usual[binding.source.label])
        limits = tuple(input_checks(bindings.values()))
        for part in parts:
            if isinstance(part, Model):
                part, limits = _bound_model(part, renamed, bindings, settings.each, limits), ()
            elif isinstance(part, Step):
                part = part.replace(formula=_rewritten(part.formula, renamed, bindings), each=settings.each)
            else:
                keys = [key.replace(of=_rewritten(key.of or key.name, renamed, bindings)) for key in part.keys]
                part = part.replace(keys=tuple(keys))
            self.manual.add(part.replace(name=renamed[part.name]), entry)
        description = f"The model {parts[0].name} comes from {self.manual.files.label(settings.file)}"
        description += "." if entry.name == parts[0].name else f", and is named {entry.name} here."
        self.manual.history.append(Change(operation="build", description=description, parent_hash=content_hash))

    def _verified(self, file: str) -> tuple[Plan, str]:
        """Loading replays the file's own verification cases, which the manual's plan does not keep."""
        if (path := self.manual.files.find(file)) not in self._exported:
            if path.suffix.lower() not in (".json", ".pb"):
                raise ExportError(f"{file} is not an exported plan; make one of it with rating-export convert")
            engine = load(path)
            if engine.plan.rules or any(item.type == "list" for item in engine.plan.inputs):
                raise ExportError(f"{file} has rules or lists, so it is a whole rate plan; name it under plans")
            self._exported[path] = engine.plan, engine.content_hash
            self.manual.history += engine.plan.history
        return self._exported[path]

    def _bindings(self, entry: Entry, settings: ModelSettings, source: Plan, used: set[str]) -> Iterator[Binding]:
        spellings = {spelling: item.name for item in source.inputs for spelling in (item.label, item.name)}
        stated: dict[str, str] = {}
        for spelling in settings.inputs:
            if spelling not in spellings or stated.setdefault(spellings[spelling], spelling) != spelling:
                hint = suggestion(spelling, spellings) or f"; it has {', '.join(item.name for item in source.inputs)}"
                cause = f"gives {spelling} twice" if spelling in spellings else f"has no input {spelling}{hint}"
                self.manual.mistakes.add(entry.node.at("inputs", spelling).line, f"{entry.name} {cause}")
        for item in (with_typical_value(item, source) for item in source.inputs if item.name in used):
            is_stated = item.name in stated
            node = entry.node.at("inputs", stated[item.name]) if is_stated else entry.node
            expression = settings.inputs[stated[item.name]] if is_stated else item.name
            if not _is_plain(expression):
                # Arithmetic inside a model is float64. In a step it is exact, and has its line on the worksheet.
                step = Step(name=f"{entry.name}_{item.name}", formula=expression, each=settings.each)
                self.manual.add(step, Entry(f"{entry.name}.{item.name}", node))
                self.manual.helpers.add(expression := step.name)
            target = next(iter(self.manual.inputs_named(expression, settings.each)), None)
            is_code = _has_numbered_levels(item, source)
            yield Binding(entry.name, item, expression, target, settings.each, node.line, is_stated, is_code)

    def with_fitted_range(self, item: Input, holder: str = "") -> Input:
        """An input of the manual, with the range of the data behind the models that read it directly."""
        path = holder + item.name
        fitted = [binding.source for binding in self.bindings if binding.at and binding.at.path == path]
        ends = [end for one in fitted for end in (one.fitted_min, one.fitted_max) if end is not None]
        if ends and item.type in ("number", "integer"):
            return item.replace(fitted_min=min(ends), fitted_max=max(ends))
        return item.replace(fields=[self.with_fitted_range(field, f"{path}.") for field in item.fields])

    def with_text_rules(self, plan: Plan, analysis: Analysis) -> Plan:
        """Gives text inputs the `length` of the models that read them, and `verbatim` if nothing else would fold them.

        A manual's own table must not send `north` to `*` because a model tells it from `North`.
        """
        if not any(binding.source.verbatim or binding.source.length for binding in self.bindings):
            return plan
        read = (one.formula for one in readings(analysis) if one.written.owner not in self.manual.imported)
        own = {formula.value for formula in read if formula.op == "input"}
        exported = defaultdict(list)
        for binding in self.bindings:
            if (formula := analysis.formula(binding.expression, binding.each)).op == "input":
                exported[formula.value].append(binding.source)

        def revised(item: Input, path: str) -> Input:
            if item.type != "text" or item.values or not (wanted := exported[path]):
                return item.replace(fields=[revised(field, f"{path}.{field.name}") for field in item.fields])
            length = item.length or next((one.length for one in wanted if one.length), item.length)
            return item.replace(length=length, verbatim=path not in own and all(one.verbatim for one in wanted))

        return plan.replace(inputs=[revised(item, item.name) for item in plan.inputs])

    def check_bindings(self, analysis: Analysis) -> set[str]:
        """Reports each input that is bound to nothing or to the wrong type, and returns those models' names."""
        faulty = set()
        for model, item, expression, _, each, line, stated, takes_integer in self.bindings:
            try:
                kind = analysis.type_of(expression, each)
            except (AlreadyReported, NotYetChecked):
                continue
            except ExpressionError as error:
                hint = "" if stated else f" (say what stands for it with inputs: {{{item.name}: ...}})"
                problem = "" if error.unknown in self.manual.unusable else f"{error}{hint}"
            else:
                if kind == item.type or (kind == "integer" and (item.type == "number" or takes_integer)):
                    continue
                problem = f"the model takes {type_name(item.type)}, but {expression} is {type_name(kind)}"
                if (kind, item.type) == ("integer", "text"):
                    problem += "; declare it as text, which takes whole numbers too"
            faulty.add(model)
            if problem:
                self.manual.mistakes.add(line, f"{model}.{item.name}: {self.manual.as_written(problem)}")
        return faulty


def with_typical_value(item: Input, plan: Plan) -> Input:
    """An input of the policy, stating the reference value that an export keeps in a case."""
    value = typical_values(plan).get(item.label)
    return item if item.reference is not None or is_missing(value) else item.replace(reference=spell(value))


def _has_numbered_levels(item: Input, plan: Plan) -> bool:
    """Whether a text input only picks levels of terms, each a whole number in plain digits: 1001, but not 01001."""
    if item.type != "text" or item.length or item.values or item.default is not None:
        return False
    axes = (axis for model in plan.models for term in model.terms for axis in term.axes)
    listings = [axis.levels.values for axis in axes if axis.levels and axis.of == item.name]
    keys = (key.of or key.name for table in plan.tables for key in table.keys)
    uses = sum(item.name in names(text) for text in (*keys, *(each.text for each in expressions(plan))))
    return uses == len(listings) and all(re.fullmatch("0|[1-9][0-9]{0,14}", level) for own in listings for level in own)


def _is_plain(expression: str) -> bool:
    try:
        return isinstance(parse(expression), ast.Name | ast.Attribute | ast.Constant)
    except ExpressionError:
        return False


def _chosen_output(source: Plan, name: str, stated: str) -> str:
    outputs = source.output_names
    choices = [model.name for model in source.models] + [step.name for step in source.steps]
    if stated in choices:
        return stated
    if not stated and (len(outputs) == 1 or name in outputs):
        return outputs[0] if len(outputs) == 1 else name
    raise ExportError(f"say which of {', '.join(choices)} to take from the file with output")


def _parts_named(source: Plan, output: str, used: set[str]) -> list[Model | Step | Table]:
    """The output, then whatever else of the file it is worked out from."""
    parts: list[Model | Step | Table] = [*source.models, *source.steps, *source.tables]
    needed = sorted((part for part in parts if part.name in used), key=lambda part: part.name != output)
    if not any(isinstance(part, Model) for part in needed):
        raise ExportError(f"{output} does not come from a model")
    return needed


def _bound_model(
    model: Model, parts: Mapping[str, str], bindings: Bindings, each: str, extra: Iterable[Check]
) -> Model:
    """`parts` gives the new names of the exported file's models, steps and tables."""
    exposures = [b.source.label for name, b in bindings.items() if model.offset.split(" + ")[0] == f"log({name})"]
    details = {"exposure": exposures[0]} if exposures else {}  # for a report, where the manual quotes a fixed term
    for name in sorted({name for term in model.terms for axis in term.axes for name in names(axis.of)} & set(bindings)):
        binding = bindings[name]
        low, high = binding.source.fitted_min, binding.source.fitted_max
        if not binding.target and binding.source.type != "date" and low is not None and high is not None:
            details |= range_detail(binding.expression, low, high)
    if details:
        source = model.source or Source()
        model = model.replace(source=source.replace(details={**source.details, **details}))
    model = rebound(model, lambda of: _rewritten(of, parts, bindings), lambda of: _may_be_missing(of, bindings))
    return model.replace(checks=(*model.checks, *extra), each=each)


def input_checks(bindings: Iterable[Binding]) -> Iterator[Check]:
    """The exported inputs' `min`, `max` and `values`, where the manual's own inputs do not already hold to them."""
    for model, source, of, at, *_ in bindings:
        own = at.input if at else Input(name=of, type=source.type)
        check = Check(
            name=f"{model}.{source.name}",
            of=of,
            min=None if own.min is not None and source.min is not None and own.min >= source.min else source.min,
            max=None if own.max is not None and source.max is not None and own.max <= source.max else source.max,
            values=() if own.values and set(own.values) <= set(source.values) else source.values,
            optional=own.optional and own.default is None,
        )
        if check.ends or check.values:
            yield check


def _may_be_missing(expression: str, bindings: Bindings) -> bool:
    return any(bindings[name].may_be_missing for name in names(expression) & bindings.keys())


def _rewritten(expression: str, parts: Mapping[str, str], bindings: Bindings) -> str:
    class Calls(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            match node:
                case ast.Call(ast.Name("missing"), [ast.Name(name)]) if not bindings[name].may_be_missing:
                    return ast.Constant(False)
                case ast.Call(ast.Name(name)) if name in parts:
                    node.func = ast.Name(parts[name])
            return self.generic_visit(node)

    tree = parse(expression)
    if ast.dump(changed := Calls().visit(copy.deepcopy(tree))) != ast.dump(tree):
        expression = ast.unparse(changed)
    return rename(expression, {**parts, **{name: binding.expression for name, binding in bindings.items()}})
