"""Checks what a plan's expressions mean: names, types, order of working, levels and outputs."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from rating_engine.errors import Fault
from rating_engine.plan.damage import Spellings
from rating_engine.plan.expressions.checker import Checker
from rating_engine.plan.expressions.formula import Formula, InputAt, type_name
from rating_engine.plan.expressions.functions import FUNCTIONS_OF_1
from rating_engine.plan.expressions.namespace import AlreadyReported, Definition, Namespace, NotYetChecked, suggestion
from rating_engine.plan.expressions.syntax import ExpressionError, is_identifier
from rating_engine.plan.schema import Axis, Check, Feature, Model, PlanFields, Rule, Step
from rating_engine.plan.values import fold, plain_numbers, read_ordinal

if TYPE_CHECKING:
    from rating_engine.plan.plans import Plan

RESERVED_OUTPUTS = ("status", "error", "notes", "reasons")
_ZERO_LED = re.compile("0[0-9]+")
OutputType = Literal["number", "amount", "integer", "boolean", "text", "date"]


class Output(NamedTuple):
    name: str
    type: OutputType
    places: int = 0  # of an amount
    each: str = ""


class Analysis:
    def __init__(self, plan: PlanFields) -> None:
        self.plan = cast("Plan", plan)  # only a plan that failed to read is ever less than that
        self.space = Namespace(plan)
        self.faults: list[Fault] = []
        self._paths: dict[str, str] = {}
        self._spellings: dict[str, Spellings] = {}
        self._check_names()
        self._check_definitions()
        self.levels = {path: self._levels(path) for path, at in self.space.inputs.items() if at.input.type == "text"}
        self.outputs = tuple(self._outputs())

    def formula(self, expression: str, each: str = "") -> Formula:
        return Checker(self.space, each).expression(expression)

    def inputs_of(self, expression: str, each: str = "") -> tuple[str, ...]:
        return self.formula(expression, each).inputs

    def type_of(self, expression: str, each: str = "") -> str:
        return self.formula(expression, each).type

    def spellings(self, path: str) -> Spellings:
        """For telling a damaged code from an unlisted one. An input that lists its values refuses both alike."""
        if path not in self._spellings:
            declared, prefixes = self.space.inputs[path].input, chain(*self.space.prefixed.get(path, {}).values())
            is_compared = any(path in pair for pair in self.open_comparisons)
            found = Spellings(self.levels.get(path, ()), prefixes, declared.length, is_compared)
            self._spellings[path] = Spellings(()) if declared.values else found
        return self._spellings[path]

    @cached_property
    def open_comparisons(self) -> list[tuple[str, str]]:
        """The pairs of text inputs, both ways round, that a damaged spelling would quietly make unequal."""

        def is_open(*pair: InputAt) -> bool:
            lists = {at.input.id_of or (at.parent and self.space.id_of(at.holder) is at and at.holder) for at in pair}
            is_linked = len(lists) == 1 and all(lists) and any(at.input.id_of for at in pair)
            return not (is_linked or all(at.input.values for at in pair) or any(at.input.verbatim for at in pair))

        return [(a, b) for a, b in self.space.compared if is_open(self.space.inputs[a], self.space.inputs[b])]

    @cached_property
    def reads(self) -> dict[str, set[str]]:
        """The inputs, tables, models and steps that each model, step or rule names, through tables' keys too."""
        reads = {name: {part.each.partition(".")[0]} - {""} for name, part in self.space.definitions.items()}
        for name, whole in self.space.results.items():
            part = self.space.definitions[name]
            shown = [self.formula(text, part.each) for text in part.values] if isinstance(part, Rule) else []
            for formula in (one for own in filter(None, (whole, *shown)) for one in own.parts()):
                reads[name].update(formula.names)
        return reads

    @cached_property
    def tested_for_absence(self) -> set[str]:
        """The paths of the inputs that the plan asks `missing` of."""
        formulas = (one for whole in self.space.results.values() if whole for one in whole.parts())
        return {one.args[0].value for one in formulas if one.op == "missing"}

    def parts_behind(self, *names: str) -> set[str]:
        """Some models, steps or rules, with everything that they read, directly or not."""
        return behind(names, self.reads)

    def has_leading_zeros(self, path: str) -> bool:
        """Whether a number sent for a text input may be a code that has lost its zeros."""
        prefixes = chain(*self.space.prefixed.get(path, {}).values())
        return any(map(_ZERO_LED.fullmatch, chain(self.levels.get(path, ()), (f"{fold(one)}0" for one in prefixes))))

    def output_of(self, name: str) -> Output:
        """How a model or step would leave the engine."""
        result, each = self.space.results[name], self.space.definitions[name].each
        assert result
        if result.rounded and result.places is not None:
            return Output(name, "amount", result.places, each)
        return Output(name, cast(OutputType, result.type), 0, each)

    def optional_inputs(self, formula: Formula, in_table: bool = False) -> Iterator[Formula]:
        """The inputs whose absence an axis's missing rule, or an optional check, covers."""
        if chooser := (formula.loop.holder if formula.loop else formula.item).chosen_by:
            yield from self.optional_inputs(chooser)
        if formula.op == "input":
            declared = self.space.inputs[formula.value].input
            if declared.optional and declared.default is None:
                yield formula
        elif formula.op not in ("over", "rank", "allocate"):
            # A table's own keys are not named by the axis, but those given at the call are.
            in_table |= formula.of_table or formula.op in ("lookup", "found")
            own = self.space.checked.values() if in_table else ()
            for arg in formula.args:
                if arg not in own:
                    yield from self.optional_inputs(arg, in_table)

    def _check_names(self) -> None:
        for section in ("inputs", "tables", "models", "steps", "rules"):
            for index, part in enumerate(getattr(self.plan, section)):
                path = f"{section}[{index}]"
                self._check_identifier(part.name, path)
                if part.name in self._paths:
                    first = self._paths[part.name]
                    self.faults.append(
                        Fault(f"{path}.name", f"{part.name} is taken by {first}", "name_taken", part.name, first)
                    )
                self._paths[part.name] = path
                self._check_inner_names(part, path)
                if section == "tables" and part.name in FUNCTIONS_OF_1:
                    self.faults.append(Fault(f"{path}.name", f"{part.name} is the name of a function"))
                if getattr(part, "each", "") and f"{part.each}.{part.name}" in self.space.inputs:
                    self.faults.append(Fault(f"{path}.name", f"{part.name} is already a field of {part.each}"))

    def _check_inner_names(self, part: object, path: str) -> None:
        for inner in ("fields", "keys", "columns"):
            for number, item in enumerate(getattr(part, inner, ())):
                self._check_identifier(item.name, f"{path}.{inner}[{number}]")
                self._check_inner_names(item, f"{path}.{inner}[{number}]")

    def _check_identifier(self, name: str, path: str) -> None:
        if not is_identifier(name):
            cause = "use letters, digits and _, with no digit first and no Python keyword"
            self.faults.append(Fault(f"{path}.name", f"{name!r} cannot be used in a formula: {cause}"))

    def _check_definitions(self) -> None:
        """Works through each definition after those it reads, with a stack of its own: chains can be long."""
        results = self.space.results
        for first in self.space.definitions:
            waiting = {} if first in results else {first: None}
            while waiting:
                name = next(reversed(waiting))
                known = len(self.faults)
                try:
                    results[name] = self._check(self.space.definitions[name], self._paths[name])
                except NotYetChecked as signal:
                    del self.faults[known:]
                    if (needed := signal.args[0]) not in waiting:
                        waiting[needed] = None
                        continue
                    circle = [*waiting][[*waiting].index(needed) :]
                    cause = f"depends on itself: {' -> '.join(circle)} -> {needed}"
                    self.faults.append(Fault(self._paths[needed], cause, "circle", needed))
                    results[name] = None
                del waiting[name]

    def _check(self, part: Definition, path: str) -> Formula | None:
        if part.each and part.each not in self.space.lists:
            hint = suggestion(part.each, self.space.lists)
            self.faults.append(
                Fault(f"{path}.each", f"{part.each} is not a list input{hint}", "unknown_name", part.each)
            )
            return None
        if isinstance(part, Step):
            return self._attempt(f"{path}.formula", lambda: self.formula(part.formula, part.each))
        if isinstance(part, Rule):
            for index, text in enumerate(part.values):
                self._attempt(f"{path}.values[{index}]", partial(self._check_shown, text, part.each))
            return self._attempt(f"{path}.when", lambda: self.formula(part.when, part.each).expect("boolean"))
        return self._check_model(part, path)

    def _check_shown(self, text: str, each: str) -> Formula:
        """Text that the plan does not list can be shown only from the input that it was sent in."""
        value = self.formula(text, each)
        if value.op != "input" and (free := [p for p in value.text_inputs if not self.space.inputs[p].input.values]):
            raise ExpressionError(f"{text} gives the text of {free[0]}; show that input itself, or list its values")
        return value

    def _attempt(self, path: str, check: Callable[[], Formula]) -> Formula | None:
        try:
            return check()
        except ExpressionError as error:
            self.faults.append(
                Fault(path, str(error), "unknown_name" if error.unknown else "expression", error.unknown)
            )
        except RecursionError:
            self.faults.append(Fault(path, "is nested too deeply, counting its tables' keys; split it into steps"))
        except AlreadyReported:
            pass
        return None

    def _check_model(self, model: Model, path: str) -> Formula:
        read = []
        for t, term in enumerate(model.terms):
            for a, axis in enumerate(term.axes):
                place = f"{path}.terms[{t}].axes[{a}]"
                read.append(self._attempt(f"{place}.of", partial(self._check_axis, model, term.name, axis, place)))
        for within, name, feature in model.features:
            place = f"{path}.{within}"
            read.append(self._attempt(f"{place}.of", partial(self._check_feature, model, name, feature, place)))
        if model.offset:
            read.append(self._attempt(f"{path}.offset", lambda: self.formula(model.offset, model.each).numeric()))
        for c, check in enumerate(model.checks):
            place = f"{path}.checks[{c}]"
            read.append(self._attempt(f"{place}.of", partial(self._check_limits, model, check, place)))
        return Formula("model", "number", tuple(filter(None, read)))

    def _check_axis(self, model: Model, term: str, axis: Axis, path: str) -> Formula:
        value = self.formula(axis.of, model.each)
        if axis.missing == "coefficient" and not any(self.optional_inputs(value)):
            self.faults.append(Fault(f"{path}.missing", f"{axis.of} names no optional input without a default"))
        if not axis.levels:
            return value.numeric()
        return self._check_levels(value, axis.levels.values, f"term {term} of {model.name}", f"{path}.levels")

    def _check_feature(self, model: Model, term: str, feature: Feature, path: str) -> Formula:
        value = self.formula(feature.of, model.each)
        if feature.optional and not any(self.optional_inputs(value)):
            self.faults.append(Fault(f"{path}.optional", f"{feature.of} names no optional input without a default"))
        if not feature.levels:
            return value.numeric()
        return self._check_levels(value, feature.levels, f"term {term} of {model.name}", path, "levels")

    def _check_limits(self, model: Model, check: Check, path: str) -> Formula:
        value = self.formula(check.of, model.each)
        if check.optional and not any(self.optional_inputs(value)):
            self.faults.append(Fault(f"{path}.optional", f"{check.of} names no optional input without a default"))
        if check.ends:
            value.expect("number", "integer", "date")
        if check.values:
            self._check_levels(value, check.values, f"check {check.name} of {model.name}", path)
        return value

    def _check_levels(
        self, value: Formula, levels: tuple[str, ...], user: str, path: str, field: str = "values"
    ) -> Formula:
        if value.type == "text":
            self.space.match(value, user, levels)
            return value
        plain = plain_numbers(levels, value.type)
        if plain and len(set(plain)) == len(plain):
            return value
        spellings: dict[float, str] = {}
        for index, level in enumerate(levels):
            try:
                if (first := spellings.setdefault(read_ordinal(level, value.type), level)) != level:
                    self.faults.append(Fault(f"{path}.{field}[{index}]", f"{level!r} repeats the level {first!r}"))
            except ValueError:
                cause = f"{level!r} is not {type_name(value.type)}, as {value.text} is"
                self.faults.append(Fault(f"{path}.{field}[{index}]", cause))
                break
        return value

    def _levels(self, path: str) -> tuple[str, ...]:
        at = self.space.inputs[path]
        users = dict(self.space.matched.get(path, {}))
        if at.input.values:
            users["its values"] = at.input.values
        if len(users) < 2:
            return tuple(next(iter(users.values()), ()))
        levels = tuple(dict.fromkeys(chain(*users.values())))
        place = self._paths[path.partition(".")[0]]
        if any(len(own) < len(levels) for own in users.values()):
            # Either spelling would quietly miss the other's row, level or comparison.
            folds = Counter(map(fold, levels))
            twins = [level for level in levels if folds[fold(level)] > 1] if len(folds) < len(levels) else []
            holders = {user: set(own) for user, own in users.items()} if twins else {}
            for user, own in holders.items():
                folded = {fold(level): level for level in twins if level in own}
                for level in (level for level in twins if level not in own and fold(level) in folded):
                    if not any({level, folded[fold(level)]} <= both for both in holders.values()):
                        other = next(name for name, theirs in holders.items() if level in theirs)
                        cause = f"{path} is spelled {folded[fold(level)]!r} in {user} but {level!r} in {other}"
                        self.faults.append(Fault(place, f"{cause}; use one spelling"))
                        return levels
        for user, listed in users.items():
            if at.input.values and (path, user) in self.space.literals and (odd := set(listed) - set(at.input.values)):
                cause = f"{path} is compared with {min(odd)!r}, which is not among its values"
                self.faults.append(Fault(place, cause + suggestion(min(odd), at.input.values)))
        return at.input.values or levels

    def _outputs(self) -> Iterator[Output]:
        seen = set()
        for index, name in enumerate(self.plan.output_names):
            path = f"outputs[{index}]" if self.plan.outputs else f"{self._paths[name]}.name"
            part, result = self.space.definitions.get(name), self.space.results.get(name)
            if not isinstance(part, Model | Step):
                hint = suggestion(name, self.space.definitions) if name not in self._paths else ""
                self.faults.append(Fault(path, f"{name} is not a model or step{hint}", "unknown_name", name))
            elif name in RESERVED_OUTPUTS:
                self.faults.append(Fault(path, f"an output cannot be called {name}: results have that column already"))
            elif name in seen and self.plan.outputs:
                self.faults.append(Fault(path, f"{name} is listed twice"))
            elif result and (free := [p for p in result.text_inputs if not self.space.inputs[p].input.values]):
                self.faults.append(Fault(path, f"{name} gives back the text of {free[0]}, which must list its values"))
            elif result:
                yield self.output_of(name)
            seen.add(name)


def behind(names: Iterable[str], reads: Mapping[str, set[str]]) -> set[str]:
    pending = list(found := set(names))
    while pending:
        pending += (fresh := reads.get(pending.pop(), set()) - found)
        found |= fresh
    return found
