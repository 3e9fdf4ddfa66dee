"""Brings exported models into a manual, with their inputs bound to the manual's own names."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from exporter.authoring.binding import Binding, bound_model, bound_step, bound_table, limit_terms
from exporter.authoring.declarations import Entry, ModelSettings, declared
from exporter.authoring.draft import Draft, words_in
from exporter.authoring.files import Files
from exporter.errors import ExportError
from rating_engine import load
from rating_engine.errors import PlanError
from rating_engine.plan.analysis import Analysis
from rating_engine.plan.expressions import ExpressionError, parse
from rating_engine.plan.formula import type_name
from rating_engine.plan.namespace import AlreadyReported, NotYetChecked, suggestion
from rating_engine.plan.schema import Change, Input, Model, Plan, Step, Table


class Bound(NamedTuple):
    """One input of an exported model, and the expression that the manual gives it."""

    model: str
    line: int
    input: Input
    expression: str
    each: str
    stated: bool


class Models:
    def __init__(self, draft: Draft, files: Files) -> None:
        self.draft, self.files = draft, files
        self.bound: list[Bound] = []
        self.helpers: set[str] = set()  # steps and models that the author did not name
        self._exported: dict[Path, tuple[Plan, str]] = {}

    def add(self, entry: Entry) -> None:
        self.draft.unusable.add(entry.name)
        if (settings := declared(ModelSettings, entry, self.draft.mistakes)) is None:
            return
        try:
            source, content_hash = self._verified(settings.file)
            parts = _parts_behind(source, _chosen_output(source, entry.name, settings.output))
        except (ExportError, PlanError) as error:
            causes = (
                [f"{settings.file}: {fault}" for fault in error.faults] if isinstance(error, PlanError) else [error]
            )
            for cause in causes:
                self.draft.mistakes.add(entry.node.at("file").line, f"{entry.name}: {cause}")
            return
        self.draft.unusable.discard(entry.name)
        names = {part.name: f"{entry.name}_{part.name}" for part in parts} | {parts[0].name: entry.name}
        self.helpers |= set(names.values()) - {entry.name}
        bindings = dict(self._bindings(entry, settings, source, {word for part in parts for word in words_in(part)}))
        limits = tuple(limit_terms(bindings.values()))
        for part in parts:
            if isinstance(part, Model):
                self.draft.add(bound_model(part, names, bindings, settings.each, limits), entry)
                limits = ()
            elif isinstance(part, Step):
                self.draft.add(bound_step(part, names, bindings, settings.each), entry)
            else:
                self.draft.add(bound_table(part, names, bindings), entry)
        description = f"{entry.name} is {parts[0].name} of {self.files.label(settings.file)}"
        self.draft.history.append(Change(operation="build", description=description, parent_hash=content_hash))

    def _verified(self, file: str) -> tuple[Plan, str]:
        """Loading replays the file's own verification cases, which cannot follow it into the manual."""
        if (path := self.files.find(file)) not in self._exported:
            if path.suffix.lower() not in (".json", ".pb"):
                raise ExportError(f"{file} is not an exported plan; make one of it with rating-export convert")
            engine = load(path)
            if engine.plan.rules or any(item.type == "list" for item in engine.plan.inputs):
                raise ExportError(f"{file} has rules or lists, so it is a whole rate plan and not an exported model")
            self._exported[path] = engine.plan, engine.content_hash
            self.draft.history += engine.plan.history
        return self._exported[path]

    def _bindings(
        self, entry: Entry, settings: ModelSettings, source: Plan, used: set[str]
    ) -> Iterator[tuple[str, Binding]]:
        spellings = {spelling: item.name for item in source.inputs for spelling in (item.label, item.name)}
        stated: dict[str, str] = {}
        for spelling in settings.inputs:
            if spelling not in spellings or stated.setdefault(spellings[spelling], spelling) != spelling:
                hint = suggestion(spelling, spellings) or f"; it has {', '.join(item.name for item in source.inputs)}"
                cause = f"gives {spelling} twice" if spelling in spellings else f"has no input {spelling}{hint}"
                self.draft.mistakes.add(entry.node.at("inputs", spelling).line, f"{entry.name} {cause}")
        for item in (item for item in source.inputs if item.name in used):
            is_stated = item.name in stated
            node = entry.node.at("inputs", stated[item.name]) if is_stated else entry.node
            expression = settings.inputs[stated[item.name]] if is_stated else item.name
            if not _is_plain(expression):
                # Arithmetic inside a model is float64. In a step it is exact, and has its line on the worksheet.
                step = Step(name=f"{entry.name}_{item.name}", formula=expression, each=settings.each)
                self.draft.add(step, Entry(f"{entry.name}.{item.name}", node))
                self.helpers.add(expression := step.name)
            self.bound.append(Bound(entry.name, node.line, item, expression, settings.each, is_stated))
            targets = self.draft.input_named(expression, settings.each)
            yield item.name, Binding(item, expression, targets[0] if targets else None)

    def with_fitted_range(self, item: Input, each: str = "") -> Input:
        """An input of the manual, with the range of the data behind the models that read it directly."""
        fitted = [b.input for b in self.bound if b.expression == item.name and each in ("", b.each)]
        ends = [end for one in fitted for end in (one.fitted_min, one.fitted_max) if end is not None]
        if ends and item.type in ("number", "integer"):
            return item.replace(fitted_min=min(ends), fitted_max=max(ends))
        return item.replace(fields=[self.with_fitted_range(field, item.name) for field in item.fields])

    def check_bindings(self, analysis: Analysis) -> set[str]:
        """Reports each input that is bound to nothing or to the wrong type, and returns those models' names."""
        faulty = set()
        for model, line, item, expression, each, stated in self.bound:
            try:
                kind = analysis.type_of(expression, each)
            except (AlreadyReported, NotYetChecked):
                continue
            except ExpressionError as error:
                hint = "" if stated else f" (say what stands for it with inputs: {{{item.name}: ...}})"
                problem = "" if error.unknown in self.draft.unusable else f"{error}{hint}"
            else:
                if kind == item.type or (kind, item.type) == ("integer", "number"):
                    continue
                problem = f"the model takes {type_name(item.type)}, but {expression} is {type_name(kind)}"
            faulty.add(model)
            if problem:
                self.draft.mistakes.add(line, f"{model}.{item.name}: {problem}")
        return faulty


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


def _parts_behind(source: Plan, output: str) -> list[Model | Step | Table]:
    """The output, then whatever else of the file it is worked out from."""
    parts: list[Model | Step | Table] = [*source.models, *source.steps, *source.tables]
    others = {part.name: part for part in parts}
    needed = [others.pop(output)]
    for part in needed:
        needed += [others.pop(word) for word in dict.fromkeys(words_in(part)) if word in others]
    if not any(isinstance(part, Model) for part in needed):
        raise ExportError(f"{output} does not come from a model")
    return needed
