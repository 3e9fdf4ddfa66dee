"""Embeds a built plan in a manual, so that it prices and refuses there as it does alone."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from exporter.authoring.declarations import Entry, PlanSettings, declared, is_formula, is_message
from exporter.authoring.document import Node
from exporter.authoring.manual import INSIDE, Manual, Part, Placed, lists_named
from exporter.authoring.messages import with_expressions
from exporter.authoring.mistakes import Line
from exporter.authoring.models import Binding, input_checks, with_typical_value
from exporter.authoring.rebinding import rebound
from exporter.authoring.translation import Bound, Translation
from exporter.errors import ExportError
from rating_engine import load
from rating_engine.errors import PlanError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.formula import InputAt
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.expressions.syntax import QUOTED, is_identifier
from rating_engine.plan.plans import SUFFIXES, Plan
from rating_engine.plan.schema import Change, Check, Input, Model, Rule, Step
from rating_engine.plan.values import read_boolean

_DOTTED = re.compile(rf"{QUOTED.pattern}|\b[^\W\d]\w*(?:\.\w+)+")


class Calls:
    """Finds `last_year.premium` in a manual's formulas, and gives it the name that it has in the finished plan."""

    def __init__(self, plans: list[Entry]) -> None:
        self.read: dict[str, dict[str, Line]] = {entry.name: {} for entry in plans}  # by plan, the names read from it

    def renamed(self, title: str, entry: Entry) -> Entry:
        return entry._replace(node=self._node(entry.node, (title, entry.name))) if self.read else entry

    def _node(self, node: Node, path: tuple[str, ...]) -> Node:
        if isinstance(node.value, dict):
            return Node(node.line, {name: self._node(child, (*path, name)) for name, child in node.value.items()})
        if isinstance(node.value, str) and is_message(path):
            return Node(node.line, with_expressions(node.value, partial(self.formula, line=node.line)))
        if isinstance(node.value, str) and is_formula(path):
            return Node(node.line, self.formula(node.value, node.line))
        return node

    def formula(self, text: str, line: Line) -> str:
        def renamed(found: re.Match[str]) -> str:
            *owners, name = found[0].split(".")
            plans = [] if found[0][0] in "\"'" else [owner for owner in owners if owner in self.read]
            if not plans:
                return found[0]
            self.read[plans[0]].setdefault(name, line)
            owners.remove(plans[0])
            return ".".join((*owners, plans[0] + INSIDE + name))

        return _DOTTED.sub(renamed, text)


def embed_plans(entries: list[Entry], others: list[Entry], calls: Calls, manual: Manual) -> list[Binding]:
    """`others` are the manual's tables, models and steps, which an input of the same name may be bound to."""
    manual.embedded |= calls.read.keys()
    adopted: dict[str, Input] = {}
    plans = []
    for entry in filter(None, map(manual.scoped, entries)):
        known = len(manual.mistakes)
        if (settings := declared(PlanSettings, entry, manual.mistakes)) and (plan := _load(entry, settings, manual)):
            (embedded := _Embedded(entry, settings, plan, manual, adopted)).bind(others)
            if len(manual.mistakes) == known:
                plans.append(embedded)
                continue
        manual.unusable.add(entry.name)
    # Only now are all the manual's inputs known.
    for embedded in plans:
        embedded.add_parts(calls.read[embedded.name])
    return [binding for embedded in plans for binding in embedded.bindings]


def _load(entry: Entry, settings: PlanSettings, manual: Manual) -> Plan | None:
    """Loading replays the plan's own verification cases, which the manual's plan does not keep."""
    file, line = settings.file, entry.node.at("file").line
    try:
        if not is_identifier(entry.name):
            raise ExportError("a plan's name must be letters, digits and _, with no digit first")
        if not file.lower().endswith(SUFFIXES):
            raise ExportError(f"{file} is not a built plan; make one with rating-export build, and name that file")
        engine = load(manual.files.find(file))
    except (ExportError, PlanError) as error:
        for cause in [f"{file}: {fault}" for fault in error.faults] if isinstance(error, PlanError) else [error]:
            manual.mistakes.add(line, f"{entry.name}: {cause}")
        return None
    plan = engine.plan
    description = f"{entry.name} is {f'{plan.name} {plan.version}'.strip()}, from {manual.files.label(file)}"
    manual.history += [
        *plan.history,
        Change(operation="build", description=description, parent_hash=engine.content_hash),
    ]
    return plan


class _Embedded:
    def __init__(self, entry: Entry, settings: PlanSettings, plan: Plan, manual: Manual, adopted: dict[str, Input]):
        """`adopted` holds the inputs that the manual has taken over from its plans, as those declared them."""
        self.entry, self.name, self.settings, self.manual, self.adopted = entry, entry.name, settings, manual, adopted
        self.analysis = check_plan(plan)
        self.lists = {"": entry.each}  # the manual's list for each of the plan's
        self.bound: dict[str, Bound] = {}
        self.bindings: list[Binding] = []
        self.checks: dict[str, list[Check]] = defaultdict(list)  # by the manual's list
        self._new_lists: set[str] = set()

    def bind(self, others: list[Entry]) -> None:
        inputs, stated = self.analysis.space.inputs, dict(self._stated())
        if self.entry.each not in ("", *self.manual.lists):
            self._mistake(self.entry.node.line, f"{self.entry.each} is not a list input")
            return
        for path in self.analysis.space.lists:
            at = inputs[path]
            name = str(stated[path].value).rpartition(".")[2] if path in stated else at.input.name
            self.lists[path] = f"{self.lists[at.holder]}.{name}".removeprefix(".")
        scopes = {entry.name: self.manual.list_of(entry)[0] for entry in others}
        known = len(self.manual.mistakes)
        for path, at in inputs.items():
            if at.parent and at.holder not in self.bound:
                continue
            if at.input.type == "list":
                self._bind_list(at, stated.get(path))
            else:
                self._bind(at, stated.get(path), scopes)
        if len(self.manual.mistakes) == known:
            for binding in self.bindings:
                self.checks[binding.each] += input_checks([binding])

    def _stated(self) -> Iterator[tuple[str, Node]]:
        """The manual's `inputs`, by the path of the plan's input."""
        inputs, seen = self.analysis.space.inputs, set()
        for spelling, expression in self.settings.inputs.items():
            line = self.entry.node.at("inputs", spelling).line
            found = [path for path, at in inputs.items() if spelling in (path, at.label)] or lists_named(
                spelling, inputs
            )
            if not found:
                self._mistake(line, f"the plan has no input {spelling}{suggestion(spelling, inputs)}")
            elif found[1:] or found[0] in seen:
                self._mistake(
                    line, f"{spelling} " + (f"could mean {' or '.join(found)}" if found[1:] else "is given twice")
                )
            else:
                seen.add(found[0])
                yield found[0], Node(line, expression)

    def _bind_list(self, at: InputAt, stated: Node | None) -> None:
        path, source = self.lists[at.path], at.input
        holder, _, name = path.rpartition(".")
        if path not in self.manual.inputs and not stated and self._adopt(at, source.replace(fields=())):
            self._new_lists.add(at.path)
        if (own := self.manual.inputs.get(path)) is None or own.input.type != "list":
            if stated or own:
                line = (stated or self.entry.node).line
                self._mistake(line, f"{at.path} is a list, but {path} is not a list input of the manual")
            return
        self.bound[at.path] = Bound(name, own)
        check = Check(
            name=f"{self.name}.{at.path}",
            of=f"count({name})",
            min=float(source.min_items) if source.min_items > own.input.min_items else None,
            max=float(source.max_items) if 0 < source.max_items < (own.input.max_items or float("inf")) else None,
        )
        self.checks[holder] += [check] if check.ends else []
        if source.required and not own.input.required:
            self.checks[holder].append(Check(name=f"{check.name} is missing", of=f"missing({name})", values=("false",)))

    def _bind(self, at: InputAt, stated: Node | None, scopes: Mapping[str, str]) -> None:
        source, each, manual = at.input, self.lists[at.holder], self.manual
        line, expression = (stated or self.entry.node).line, str(stated.value) if stated else source.name
        own = next(iter(manual.inputs_named(expression, each)), None)
        # A field is read from each item, as in `v.value`, so only a name of that very list can stand in its place.
        is_member = own.holder == each if own else scopes.get(expression) == each
        is_direct = is_identifier(expression) and (is_member or not at.parent)
        if not stated and not (is_member if at.parent else own or expression in scopes):
            if not self._adopt(at, source.replace(id_of=source.id_of and self.lists[source.id_of])):
                return
            own, is_direct = manual.inputs[f"{each}.{expression}".removeprefix(".")], True
        elif own and not stated and (first := self.adopted.get(own.path)) and _differ(first, source):
            self._mistake(line, f"{at.path} is declared otherwise by another plan; declare it under inputs")
        if source.id_of and not (is_direct and own and own.input.id_of == self.lists[source.id_of]):
            self._mistake(line, f"{at.path} is a link, so it needs a field with id_of: {self.lists[source.id_of]}")
        alias, missing = self._inside(f"input{INSIDE}{at.path.replace('.', INSIDE)}"), ""
        may_be_missing = bool(own and not own.input.required and not source.required)
        keeps_default = may_be_missing and own is not None and source.default not in (None, own.input.default)
        texts = own.input.values if own and own.input.type == "text" else ()
        if is_direct and not keeps_default:
            self.bound[at.path] = Bound(expression, own, texts=texts)
        else:
            entry = Entry(f"{self.name}.{at.path}", Node(line, None))
            if may_be_missing:
                self._add(
                    Step(name=(missing := f"{alias}{INSIDE}missing"), formula=f"missing({expression})", each=each),
                    entry,
                )
            formula = f"{_literal(source)} if {missing} else {expression}" if keeps_default else expression
            self._add(Step(name=alias, formula=formula, each=each), entry)
            self.bound[at.path] = Bound(alias, None, missing, (*texts, source.default or "") if texts else ())
            if keeps_default or not own:
                expression, own = alias, None
        source = source if at.parent else with_typical_value(source, self.analysis.plan)
        self.bindings.append(Binding(self.name, source, expression, own, each, line, stated is not None))

    def _adopt(self, at: InputAt, source: Input) -> bool:
        """Makes an input of the plan one of the manual's, which has nothing of that name."""
        holder = self.lists[at.holder]
        if self.entry.each and not at.parent:
            advice = f"declare it, or say what stands for it with inputs: {{{at.path}: ...}}"
            self._mistake(self.entry.node.line, f"the manual has no {at.path} for each of {holder}; {advice}")
            return False
        self.adopted[f"{holder}.{source.name}".removeprefix(".")] = source
        if self.settings.when and at.holder not in self._new_lists:  # other policies need not send it
            source = source.replace(optional=source.optional or source.required, min_items=0)
        placed = self.manual.sections["inputs"]
        if not holder:
            placed.append(Placed(source, Entry(f"{self.name}.{source.name}", Node(self.entry.node.line, None))))
        else:
            placed[:] = [Placed(_with_field(part, part.name, holder, source), entry) for part, entry in placed]
        return True

    def add_parts(self, read: Mapping[str, Line]) -> None:
        """Adds what the manual reads from the plan, its rules, and all that those need."""
        plan, space = self.analysis.plan, self.analysis.space
        values = {name: part for name, part in space.definitions.items() if not isinstance(part, Rule)}
        for name in read.keys() - values.keys():
            hint = suggestion(name, values) or f"; it has {', '.join(plan.output_names)}"
            self._mistake(read[name], f"the plan has no output {name}{hint}")
            self.manual.unusable.add(self._inside(name))
        wanted, rules = [name for name in values if name in read], plan.rules if self.settings.rules else ()
        when = self._inside("input" + INSIDE + "when") if self.settings.when else ""
        if when:
            entry = Entry(f"{self.name}.when", self.entry.node.at("when"))
            self.manual.add(
                Step(name=when, formula=f"True if ({self.settings.when}) else False", each=self.lists[""]), entry
            )
            self.manual.helpers.add(when)
            self.checks[self.lists[""]].append(Check(name=f"{self.name}.when", of=when, values=("true",)))
        guard = self._add_checks()
        names = {name: self._inside(name) for name in (*space.tables, *space.definitions)}
        for name in wanted if guard else ():
            names[name] += INSIDE + "unchecked"
            formula = f"{names[name]} if {guard} == 0 else {names[name]}"  # the test makes the checks needed
            self._add(Step(name=self._inside(name), formula=formula, each=self.lists[values[name].each]))
        translation = Translation(self.analysis, names, self.bound, self.lists, self.manual.inputs)
        needed = self.analysis.parts_behind(*wanted, *(rule.name for rule in rules))
        for part in (part for name, part in space.definitions.items() if name in needed):
            self._add(
                self._translated(part, translation, when).replace(name=names[part.name], each=self.lists[part.each])
            )
        for table in translation.tables():
            self._add(table)

    def _translated(self, part: Model | Step | Rule, translation: Translation, when: str) -> Model | Step | Rule:
        text = partial(translation.text, each=part.each)
        if isinstance(part, Step):
            return part.replace(formula=text(part.formula))
        if isinstance(part, Model):
            return rebound(part, text, partial(self._may_be_missing, each=part.each))
        values = {f"{{{value}}}": text(value) for value in part.values}
        pieces = re.split(f"({'|'.join(map(re.escape, values))})", part.message) if values else [part.message]
        return part.replace(
            when=f"{when} and ({text(part.when)})" if when else text(part.when),
            message="".join(f"{{{values[piece]}}}" if piece in values else piece for piece in pieces),
            values=tuple(dict.fromkeys(values.values())),
        )

    def _may_be_missing(self, expression: str, each: str) -> bool:
        optional = self.analysis.optional_inputs(self.analysis.formula(expression, each))
        return any((at := self.bound[one.value].at) and not at.input.required for one in optional)

    def _add_checks(self) -> str:
        """Holds the manual's values to the plan's own limits. Returns a step that is 0 unless one of those refuses."""
        terms, scope = [], self.lists[""]
        for each, checks in self.checks.items():
            if checks:
                name = self._inside(INSIDE.join(filter(None, ("limits", "of", *(each or "policy").split(".")))))
                self._add(Model(name=name, link="identity", checks=tuple(checks), each=each))
                terms.append(name if each == scope else f"sum({each.removeprefix(f'{scope}.')}.{name})")
        if terms:
            self._add(Step(name=self._inside("limits" + INSIDE + "passed"), formula=" + ".join(terms), each=scope))
        return self._inside("limits" + INSIDE + "passed") if terms else ""

    def _inside(self, name: str) -> str:
        return self.name + INSIDE + name

    def _add(self, part: Part, entry: Entry | None = None) -> None:
        self.manual.add(part, entry or Entry(self.name, Node(self.entry.node.line, None)))
        self.manual.helpers.add(part.name)
        if entry is None:
            self.manual.imported.add(part.name)

    def _mistake(self, line: Line, message: str) -> None:
        self.manual.mistakes.add(line, f"{self.name}: {message}")


def _differ(one: Input, other: Input) -> bool:
    """Whether one plan's declaration would give the other a value that it would not have alone."""
    return (one.label, one.default) != (other.label, other.default) or (one.required and not other.required)


def _with_field(items: Input, path: str, holder: str, field: Input) -> Input:
    if path == holder:
        return items.replace(fields=(*items.fields, field))
    if not holder.startswith(f"{path}."):
        return items
    return items.replace(fields=[_with_field(one, f"{path}.{one.name}", holder, field) for one in items.fields])


def _literal(source: Input) -> str:
    """An input's default, as a formula writes it."""
    text = source.default or ""
    if source.type == "boolean":
        return str(read_boolean(text))
    return {"text": repr(text), "date": f"date({text!r})"}.get(source.type, text)
