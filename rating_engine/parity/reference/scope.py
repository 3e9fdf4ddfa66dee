"""The value of an expression, by walking its syntax tree."""

import ast
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import permutations
from operator import call
from typing import Any, NamedTuple, TypeVar

from rating_engine.errors import PolicyError, Refusal, RefusalCode
from rating_engine.parity.reference.arithmetic import (
    AGGREGATES,
    CANCELLING,
    CHOOSERS,
    COMPARISONS,
    FUNCTIONS,
    OPERATORS,
    PLATFORM_DEPENDENT,
    allocate,
    exact,
    inexact,
    ranks,
)
from rating_engine.parity.reference.outline import (
    AMONG_SIBLINGS,
    Lookup,
    Loop,
    Name,
    Outline,
    Route,
    arguments_of,
    called,
    is_over_a_list,
    source_of,
    variable_of,
)
from rating_engine.parity.reference.records import InputText, Record
from rating_engine.parity.reference.tables import Selection, TableIndex
from rating_engine.plan.values import fold, read_number
from rating_engine.results import Note

T = TypeVar("T")
Found = list[tuple[Record, Any]]  # items of a list, each with its value
LONG_LIST = 20  # a loop over fewer items tests its filter on them all


class Outcome(NamedTuple):
    """A model, step or rule for one record. Its notes and refusals count only where it is read."""

    value: Any = None
    notes: tuple[Note, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    scale: float = 0.0  # the largest number that was added or subtracted on the way


def every(work: Callable[[T], Any], items: Iterable[T]) -> list[Any]:
    """Works out each item, going on past a refusal so that all of them are reported."""
    results = []
    refusals: list[Refusal] = []
    for item in items:
        try:
            results.append(work(item))
        except PolicyError as error:
            refusals += error.refusals
    if refusals:
        raise PolicyError(dict.fromkeys(refusals))
    return results


def _gathered(work: Callable[[T], Found], items: Iterable[T]) -> Found:
    return [one for found in every(work, items) for one in found]


@dataclass
class Scope:
    """Where an expression is read: in which definition, for which record, and in which arithmetic.

    A number is a fraction, an int, or a float that stands for its shortest decimal text.
    """

    outline: Outline
    indexes: Mapping[str, TableIndex]
    outcomes: Mapping[tuple[str, Record], Outcome]
    each: str
    record: Record
    owner: str
    in_model: bool = False
    skew: int = 0
    loop: Mapping[str, Record] = field(default_factory=dict)
    notes: dict[Note, None] = field(default_factory=dict)
    summands: list[float] = field(default_factory=list)
    shared: dict[Hashable, Outcome] = field(default_factory=dict)  # what the items of one step have in common

    def value(self, node: ast.expr) -> Any:
        if lookup := self._lookup(node):
            return self._look_up(lookup, node)
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name(id=name) if name in self.loop:
                return self.loop[name]
            case ast.Name() | ast.Attribute():
                return self.read(*self._place(self._route(node)))
            case ast.List(elts=options) | ast.Tuple(elts=options):
                return every(self.value, options)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return not self.value(operand)
            case ast.UnaryOp(op=operator, operand=operand):
                return self._apply(OPERATORS[type(operator)], [self.value(operand)], node)
            case ast.BinOp(left=left, op=operator, right=right):
                return self._apply(OPERATORS[type(operator)], every(self.value, (left, right)), node)
            case ast.BoolOp(op=operator, values=operands):
                return (all if isinstance(operator, ast.And) else any)(self.value(operand) for operand in operands)
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return self.value(body if self.value(test) else otherwise)
            case ast.Compare():
                return self._compare(node)
            case ast.Call(func=ast.Name(id=function)):
                return self._call(function, node)
        raise AssertionError(f"{ast.unparse(node)} is not in the language")

    def outcome(self, work: Callable[["Scope"], Any]) -> Outcome:
        """Does some work apart, so that its notes and refusals count only if it is taken up."""
        apart = replace(self, notes={}, summands=[])
        try:
            return Outcome(work(apart), tuple(apart.notes), (), max(apart.summands, default=0.0))
        except PolicyError as error:
            return Outcome(refusals=error.refusals)

    def _take(self, outcome: Outcome) -> Any:
        if outcome.refusals:
            raise PolicyError(outcome.refusals)
        self.notes.update(dict.fromkeys(outcome.notes))
        self.summands.append(outcome.scale)
        return outcome.value

    def _once(self, key: Hashable, work: Callable[["Scope"], Any]) -> Any:
        if (key, self.in_model) not in self.shared:
            self.shared[key, self.in_model] = self.outcome(work)
        return self._take(self.shared[key, self.in_model])

    def read(self, record: Record, name: str) -> Any:
        """An input, model or step of one record."""
        declared = self.outline.inputs.get(Name(record.each, name))
        if declared is None:
            return self._take(self.outcomes[name, record])
        if name not in record.values:
            raise PolicyError([Refusal("missing", record.place + declared.label, "is missing")])
        if name in record.missing and declared.default is not None:
            self.note_input("default", "took its default", Name(record.each, name))
        return record.values[name]

    def absent(self, routes: Iterable[Route]) -> list[Name]:
        """The optional inputs without a default that are missing, at the end of some routes or on their way."""
        found: list[Name] = []
        for route in routes:
            for length, name in enumerate(route.names, start=1):
                try:
                    record, _ = self._place(route._replace(names=route.names[:length]))
                except PolicyError:  # no item could be chosen, which matters only if the value is still wanted
                    if found:
                        break
                    raise
                if name in self.outline.inputs and name.name not in record.values:
                    found.append(name)
                    break
        return found

    def refuse(self, code: RefusalCode, message: str, *nodes: ast.expr) -> PolicyError:
        name = self._first_input(nodes)
        if name is None:
            return PolicyError([Refusal(code, self.owner, message)])
        routes = [route for node in nodes for route in self.outline.routes(node, self.each, self._lists())]
        items = (self.record.within(max(route.own for route in routes)), *self._first_read(routes))
        indexes = {one.each: one.index for item in items for one in item.lineage()}
        return PolicyError([Refusal(code, self.outline.label(name, indexes), message)])

    def note(self, kind: Any, message: str, node: ast.expr) -> None:
        self.note_input(kind, message, self._first_input([node]))

    def note_input(self, kind: Any, message: str, name: Name | None) -> None:
        self.notes[Note(kind, self.outline.label(name) if name else self.owner, message)] = None

    def _first_input(self, nodes: Iterable[ast.expr]) -> Name | None:
        names = [name for node in nodes for name in self.outline.reads(node, self.each, self._lists())]
        return next(iter(self.outline.inputs_behind(names)), None)

    def _first_read(self, routes: list[Route]) -> list[Record]:
        """The item that the first input is read from, if that is one item and it can be reached."""
        route = next(route for route in routes if self.outline.inputs_behind(list(route.names)))
        if route.in_loop or any(name.path in self.outline.lists for name in route.names):
            return []
        place = self.outcome(lambda apart: apart._place(route)).value
        return [place[0]] if place else []

    def _lists(self) -> Loop:
        return {variable: item.each for variable, item in self.loop.items()}

    def _route(self, node: ast.expr, *, gathers: bool = False) -> Route:
        return self.outline.route(node, self.each, self._lists(), gathers=gathers)

    def _start(self, route: Route) -> Record:
        if route.chooser:
            chosen: Record = self._over_a_list(route.chooser)
            return chosen
        return self.loop[route.variable] if route.variable else self.record.within(route.own)

    def _through(self, record: Record, link: Name) -> Record:
        holder = record.within(link.each)
        self.read(holder, link.name)
        return holder.linked(self.outline.inputs[link])

    def _place(self, route: Route) -> tuple[Record, str]:
        record, (*links, last) = self._start(route), route.names
        for link in links:
            record = self._through(record, link)
        return record.within(last.each), last.name

    def _apply(self, function: Callable[..., Any], arguments: list[Any], node: ast.expr) -> Any:
        try:
            result = function(*map(inexact if self.in_model and isinstance(node, ast.BinOp) else exact, arguments))
            if self.skew and function in PLATFORM_DEPENDENT and isinstance(result, float) and result % 1:
                result += self.skew * math.ulp(result)
            if isinstance(rough := inexact(result), float) and not math.isfinite(rough):
                raise OverflowError
        except (ArithmeticError, ValueError):
            raise self.refuse("undefined", f"{ast.unparse(node)} has no finite value", node) from None
        if function in CANCELLING:
            parts = arguments[0] if len(arguments) == 1 else arguments
            self.summands += [abs(float(part)) for part in parts if not isinstance(part, date)]
        return result

    def _compare(self, node: ast.Compare) -> bool:
        left, right = every(self.value, (node.left, node.comparators[0]))
        for position, operator in enumerate(node.ops):
            if position:
                left, right = right, self.value(node.comparators[position])
            both_sent = isinstance(left, InputText) and isinstance(right, InputText)
            if not COMPARISONS[type(operator)](
                *((fold(left), fold(right)) if both_sent else map(exact, (left, right)))
            ):
                return False
        return True

    def _call(self, function: str, node: ast.Call) -> Any:
        arguments = arguments_of(node)
        if function == "missing":
            record, name = self._place(self._route(arguments[0]))
            return name in record.missing
        if function == "found":
            lookup = self._lookup(arguments[0])
            assert lookup
            return bool(self.indexes[lookup.table.name].select(self._keys(lookup)).weights)
        if function == "position":
            return self.record.index + 1
        if function in AMONG_SIBLINGS:
            return self._once((node, self.record.holder), lambda scope: scope._for_siblings(node))[self.record.index]
        if is_over_a_list(node):
            return self._over_a_list(node)
        return self._apply(FUNCTIONS[function], every(self.value, arguments), node)

    def _for_siblings(self, node: ast.Call) -> Any:
        """The rank or the share of each item of this one's list."""
        assert self.record.holder
        siblings = [replace(self, record=item) for item in self.record.holder.items(self.each)]
        if called(node) == "rank":
            return ranks(exact(every(lambda sibling: sibling.value(arguments_of(node)[0]), siblings)))
        total, weight = arguments_of(node)

        def weight_of(sibling: Scope) -> Any:
            if (value := sibling.value(weight)) < 0:
                raise sibling.refuse("out_of_range", f"{ast.unparse(weight)} is negative", weight)
            return value

        parts: list[Callable[[], Any]] = [lambda: self.value(total), lambda: every(weight_of, siblings)]
        amount, weights = every(call, parts)
        if amount and not any(weights):
            cause = f"{ast.unparse(node)} has weights that add to zero"
            raise PolicyError(sibling.refuse("undefined", cause, node).refusals[0] for sibling in siblings)
        return self._apply(allocate, [amount, weights, self.outline.typed(ast.unparse(node), self.each).places], node)

    def _over_a_list(self, node: ast.Call) -> Any:
        """An aggregate, or the item that is chosen. It is worked out once for the records that it depends on."""
        own, variables = self.outline.starts(node, self.each, self._lists())
        record, loop = self.record.within(own), {name: item for name, item in self.loop.items() if name in variables}

        def work(scope: Scope) -> Any:
            found, function = scope._gather(node.args[0]), called(node)
            values = [value for _, value in found]
            if not found and function in (*CHOOSERS, "min", "max", "mean"):
                raise scope._no_items(node)
            if function in CHOOSERS:
                return found[scope._apply(CHOOSERS[function], [values], node)][0]
            return scope._apply(AGGREGATES[function], [values], node)

        return replace(self, record=record, loop=loop)._once((node, record, *loop.values()), work)

    def _no_items(self, node: ast.Call) -> PolicyError:
        """A list inside a list is blamed in the item that holds it."""
        message, route = f"{ast.unparse(node)} has no item", self._route(source_of(node), gathers=True)
        length = next(length for length, name in enumerate(route.names, start=1) if name.path in self.outline.lists)
        holder, _ = self._place(route._replace(names=route.names[:length]))
        if not holder.each:
            return self.refuse("undefined", message, node)
        return PolicyError(
            [Refusal("undefined", holder.place + self.outline.inputs[route.names[length - 1]].label, message)]
        )

    def _gather(self, node: ast.expr) -> Found:
        if isinstance(node, ast.GeneratorExp):
            return self._loop(node.elt, node.generators)
        route = self._route(node, gathers=True)
        start = self._start(route)
        return self._along(route.names, start, start)

    def _along(self, names: Sequence[Name], record: Record, item: Record) -> Found:
        """The values at the end of a route from `record`, each with the item of the last list on its way."""
        if not names:
            return [(item, item)]
        name, rest = names[0], names[1:]
        if name.path in self.outline.lists:
            return _gathered(lambda one: self._along(rest, one, one), record.within(name.each).items(name.path))
        if rest:
            return self._along(rest, self._through(record, name), item)
        return [(item, self.read(record.within(name.each), name.name))]

    def _loop(self, element: ast.expr, clauses: Sequence[ast.comprehension]) -> Found:
        def passing(item: Record) -> Found:
            inner = self._at(clauses[0], item)
            if not all(inner.value(test) for test in clauses[0].ifs):
                return []
            return inner._loop(element, clauses[1:]) if clauses[1:] else [(item, inner.value(element))]

        return _gathered(passing, self._candidates(clauses[0]))

    def _at(self, clause: ast.comprehension, item: Record) -> "Scope":
        return replace(self, loop={**self.loop, variable_of(clause): item})

    def _candidates(self, clause: ast.comprehension) -> list[Record]:
        """A loop's items. Of a long list, not those that are sure to fail a filter that starts as `v.driver == id`."""
        start = self._start(self._route(clause.iter, gathers=True))
        items: list[Record] = self._once((clause, start), lambda scope: [one for one, _ in scope._gather(clause.iter)])
        if len(items) < LONG_LIST or not (sides := _matched_sides(clause)):
            return items

        def key_of(scope: Scope, side: ast.expr) -> Any:
            """None if reading it has any effect but its value."""
            value, notes, *_ = scope.outcome(lambda apart: apart.value(side))
            return None if notes else fold(value) if isinstance(value, str) else exact(value)

        def by_key(scope: Scope) -> dict[Any, list[int]]:
            groups = defaultdict(list)
            for index, item in enumerate(items):
                groups[key_of(scope._at(clause, item), sides[0])].append(index)
            return groups

        if (wanted := key_of(self, sides[1])) is None:
            return items
        groups = self._once((sides[0], start), by_key)
        return [items[index] for index in sorted((*groups[wanted], *groups[None]))]

    def _lookup(self, node: ast.expr) -> Lookup | None:
        return self.outline.lookup(node, self.each, self.loop)

    def _keyed_by(self, lookup: Lookup) -> Name | None:
        """The first input behind a lookup's keys. What its percentages are of has no say in its row."""
        keys = self.outline.key_expressions(lookup)
        return next(filter(None, (self._key_scope(sees_loop)._first_input([key]) for key, sees_loop in keys)), None)

    def _key_scope(self, sees_loop: bool) -> "Scope":
        return replace(self, in_model=False, loop=self.loop if sees_loop else {})

    def _keys(self, lookup: Lookup) -> Any:
        return exact(every(lambda key: self._key_scope(key[1]).value(key[0]), self.outline.key_expressions(lookup)))

    def _look_up(self, lookup: Lookup, node: ast.expr) -> Any:
        index = self.indexes[lookup.table.name]
        layers = index.layers(values := self._keys(lookup))
        for key, value, (expression, sees_loop) in zip(
            lookup.table.keys, values, self.outline.key_expressions(lookup), strict=True
        ):
            is_below = key.fitted_min is not None and value < exact(key.fitted_min)
            if is_below or (key.fitted_max is not None and value > exact(key.fitted_max)):
                self._key_scope(sees_loop).note("extrapolation", f"is past the data of {lookup.table.name}", expression)
        cells = every(lambda layer: self._cell(lookup, index.select(layer[0]), node), layers)
        if lookup.column.texts:
            return cells[0]
        return self._apply(sum, [[exact(cell) * part for cell, (_, part) in zip(cells, layers, strict=True)]], node)

    def _cell(self, lookup: Lookup, selection: Selection, node: ast.expr) -> Any:
        table, column = lookup.table, lookup.column
        if not selection.weights:
            if column.fallback is None:
                message, keys = f"matches no row of {table.name}", self.outline.key_expressions(lookup)
                errors = [self._key_scope(sees_loop).refuse("no_row", message, key) for key, sees_loop in keys]
                raise PolicyError(error.refusals[0] for error in (self.refuse("no_row", message, node), *errors))
            self.note_input("fallback", f"took the fallback of {table.name}", self._keyed_by(lookup))
            return column.fallback if column.texts else read_number(column.fallback)
        if any(row in column.blanks for row in selection.weights):
            raise self.refuse("no_row", f"lands on a blank cell of {table.name}", node)
        for note in table.notes:
            if any(row in note.rows for row in selection.weights):
                self.note_input(note.kind, note.message, self._keyed_by(lookup))
        for position in sorted(selection.extrapolated):
            expression, sees_loop = self.outline.key_expressions(lookup)[position]
            self._key_scope(sees_loop).note("extrapolation", f"is past the end of {table.name}", expression)
        if column.texts:
            return column.texts[next(iter(selection.weights))]
        parts = [weight * exact(column.numbers[row]) for row, weight in selection.weights.items()]
        if any(row in column.shares for row in selection.weights):
            parts = [parts[0] * exact(self._key_scope(False).value(self.outline.parse(column.share_of)))]
        return self._apply(sum, [parts], node)


def _matched_sides(clause: ast.comprehension) -> tuple[ast.expr, ast.expr] | None:
    """If a filter starts by comparing a field of its item with something that is not that item's: those two."""
    test = clause.ifs[0] if clause.ifs else None
    while isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        test = test.values[0]
    if isinstance(test, ast.Compare) and [type(operator) for operator in test.ops] == [ast.Eq]:
        for own, other in permutations((test.left, test.comparators[0])):
            names = {node.id for node in ast.walk(other) if isinstance(node, ast.Name)}
            if isinstance(own, ast.Attribute) and ast.unparse(own.value) == variable_of(clause) not in names:
                return own, other
    return None
