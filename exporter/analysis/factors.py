"""A model as a base rate and a factor for each variable, whether it still has terms or was rounded into tables.

The engine gives a factor's values, so tails, missing values and blanks are treated just as they are in a price.
"""

import ast
import copy
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import rating_engine
from exporter.analysis.bases import Floats
from exporter.analysis.plans import main_models
from exporter.analysis.terms import PlacedTerm, placed_terms
from exporter.analysis.variables import Route, Variable, short_name, variable_read_by
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import NUMERIC
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Key, Model, Step, Table
from rating_engine.plan.values import READERS, WILDCARD, Interval
from rating_engine.results import Note
from rating_engine.scoring.books.results import ScoredBook
from rating_engine.scoring.engine import Engine

BASE_RATE, BY = "_base_rate", "_by_"  # a rounded model `m` reads the tables `m_base_rate`, `m_by_age` and so on
LIMITS = "_limits"  # and `m_limits`, a model with a value of 1 that refuses what `m` refused
_ARROW = {"number": pa.float64(), "integer": pa.float64(), "text": pa.string(), "boolean": pa.bool_()}
_CHOICES = ("group", "cluster", "override", "cap", "rebase")


class Margin(NamedTuple):
    """A factor with some variables `held` at a value, which another factor gains (1) or loses (-1)."""

    factor: "Factor"
    held: Mapping[str, Any]
    sign: int
    added: bool

    def applied(self, values: Floats, samples: Mapping[str, Sequence[Any]]) -> Floats:
        """Where it has no value it counts for nothing, whether it is gained or lost."""
        read = [[self.held[v.name]] if v.name in self.held else samples[v.name] for v in self.factor.variables]
        free = {variable.name for variable in self.factor.variables} - self.held.keys()
        own = self.factor.at(read).reshape([len(each) if name in free else 1 for name, each in samples.items()])
        own = np.where(np.isnan(own), float(not self.added), own)
        return values + self.sign * own if self.added else values * own**self.sign


@dataclass(frozen=True)
class Factor:
    """`plan` works it out as `value`, from the variables as the inputs `x0`, `x1` and so on."""

    name: str
    variables: tuple[Variable, ...]
    plan: Plan
    terms: tuple[PlacedTerm, ...] = ()  # none if it is a table
    margins: tuple[Margin, ...] = ()

    @cached_property
    def _engine(self) -> Engine:
        return rating_engine.load(self.plan, verify=False)

    @property
    def is_chosen(self) -> bool:
        """Whether the actuary selected its relativities or its base, or credibility centred them on the whole book."""
        return any(placed.term.credibility for placed in self.terms) or any(
            change.operation in _CHOICES and re.search(rf"\.{re.escape(placed.term.name)}[: ]", change.description)
            for placed in self.terms
            for change in placed.analysis.plan.history
        )

    def at(self, samples: Sequence[Sequence[Any]]) -> Floats:
        """Its value for each combination of the variables' values, where None is missing; NaN if that is refused."""
        values = np.asarray(self._scored(samples).frame["value"].to_numpy(), float).reshape(tuple(map(len, samples)))
        for margin in self.margins:
            values = margin.applied(values, {v.name: own for v, own in zip(self.variables, samples, strict=True)})
        return values

    def notes_at(self, samples: Sequence[Sequence[Any]]) -> dict[Note, NDArray[np.bool_]]:
        """Each note that a quote would have, and at which combinations of the variables' values."""
        scored, shape = self._scored(samples), tuple(map(len, samples))
        texts = scored.frame["notes"].fill_null("")
        found = sorted(scored.notes)
        return {note: texts.str.contains(str(note), literal=True).to_numpy().reshape(shape) for note in found}

    def _scored(self, samples: Sequence[Sequence[Any]]) -> ScoredBook:
        places = np.indices(tuple(map(len, samples))).reshape(len(samples), -1)
        columns = {
            f"x{index}": pa.array(values, _ARROW.get(variable.kind)).take(places[index])
            for index, (variable, values) in enumerate(zip(self.variables, samples, strict=True))
        }
        return self._engine.score_book(pa.table(columns))

    def numbered(self) -> "Factor":
        """A factor of one term, with each coefficient's number from 1 in place of its value."""
        (model,), (term,) = self.plan.models, self.plan.models[0].terms
        term = term.replace(coefficients=list(map(float, range(1, len(term.coefficients) + 1))), blanks=())
        return replace(self, plan=self.plan.replace(models=[model.replace(link="identity", terms=[term])]), margins=())


class Rated(NamedTuple):
    """The factors multiply the base, unless they are `added` to it. Any offset and inverse link come after."""

    name: str
    base: float
    added: bool
    factors: list[Factor]


def rated_models(analysis: Analysis) -> dict[str, Rated]:
    plan = analysis.plan
    found = [rated(analysis, model) for model in plan.models if not only_checks(model) and not model.feature_terms]
    for step in rounded_models(analysis):
        base = next(table for table in plan.tables if table.name == step.name + BASE_RATE).columns[0].numbers[0]
        found.append(Rated(step.name, base, is_sum(step), list(map(_table_factor, _factor_tables(analysis, step)))))
    return {each.name: each for each in found}


def predicting_models(analysis: Analysis) -> list[Model | Step]:
    """The main models, whether they still have terms or were rounded."""
    return [*(model for model in main_models(analysis.plan) if not only_checks(model)), *rounded_models(analysis)]


def is_sum(step: Step) -> bool:
    """Whether a rounded model adds its tables."""
    return step.formula.lstrip("(").startswith(f"{step.name}{BASE_RATE} +")


def only_checks(model: Model) -> bool:
    return model.link == "identity" and bool(model.checks) and not (model.term_names or model.offset)


def rounded_models(analysis: Analysis) -> list[Step]:
    """The steps that rounding has put in place of models."""
    bases = {table.name for table in analysis.plan.tables if not table.keys and table.columns[0].name == "base_rate"}
    return [step for step in analysis.plan.steps if step.name + BASE_RATE in bases & analysis.reads[step.name]]


def offset_parts(analysis: Analysis, name: str) -> list[str]:
    """What a model is multiplied by beside its factors, or has added to it, whether or not it was rounded."""
    part = analysis.space.definitions[name]
    if isinstance(part, Step):
        tables = {name + BASE_RATE, *(table.name for table in _factor_tables(analysis, part))}
        tree = parse(part.formula.removesuffix(f" * {name}{LIMITS}"))
        parts = map(ast.unparse, _operands(tree, ast.Add if is_sum(part) else ast.Mult))
        return [text for text in parts if text not in tables]
    assert isinstance(part, Model)
    found, is_log = [], part.link == "log"
    for addend in _operands(parse(part.offset), ast.Add) if part.offset else ():
        match addend:
            case ast.Call(ast.Name("log"), [exposure]) if is_log:
                found.append(ast.unparse(exposure))
            case _:
                found.append(f"exp({ast.unparse(addend)})" if is_log else ast.unparse(addend))
    return [text for text in found if not (is_log and text == "1")]


def _operands(tree: ast.expr, sign: type[ast.operator]) -> list[ast.expr]:
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, sign):
        return [*_operands(tree.left, sign), *_operands(tree.right, sign)]
    return [tree]


def rounded_keys(analysis: Analysis) -> Iterator[tuple[str, str, Key]]:
    """Each variable of a rounded model, between the list whose items the model is for and the key that reads it."""
    for step in rounded_models(analysis):
        for table in _factor_tables(analysis, step):
            yield from ((step.each, name, key) for key, name, _ in _variables_of(table) if name)


def _factor_tables(analysis: Analysis, step: Step) -> list[Table]:
    tables = (table for table in analysis.plan.tables if table.name in analysis.reads[step.name])
    return [table for table in tables if table.name.startswith(step.name + BY)]


def rated(analysis: Analysis, model: Model, typical: Mapping[str, Any] | None = None) -> Rated:
    """Terms over the same variables, such as `age` and `log(age)`, are one factor. `typical` is by expression."""
    groups: dict[frozenset[tuple[str, bool]], list[tuple[PlacedTerm, list[tuple[Route, Variable]]]]] = {}
    for placed in placed_terms(analysis, model):
        read = [variable_read_by(placed, axis, typical or {}) for axis in placed.term.axes]
        groups.setdefault(frozenset(map(_identity, _varying(read))), []).append((placed, read))
    factors: dict[str, Factor] = {}
    for group in groups.values():
        variables: dict[tuple[str, bool], Variable] = {}
        for variable in (one for _, read in group for one in _varying(read)):
            variables[_identity(variable)] = variables.get(_identity(variable), variable).joined(variable)
        inputs, terms, steps = {key: f"x{index}" for index, key in enumerate(variables)}, [], dict[str, Step]()
        for placed, read in group:
            axes = []
            for axis, (route, variable) in zip(placed.term.axes, read, strict=True):
                own = {} if variable.pinned else {variable.name: inputs[_identity(variable)]}
                axes.append(axis.replace(of=variable.name if variable.pinned else replaced(axis.of, own)))
                steps |= {step.name: Step(name=step.name, formula=replaced(step.formula, own)) for step in route.steps}
            terms.append(placed.term.replace(axes=axes, standard_errors=(), covariance=()))
        alone = Model(name="value", link="log" if model.link == "log" else "identity", terms=tuple(terms))
        plan = _plan_over(list(variables.values()), models=[alone], steps=list(steps.values()))
        stem = model.name + BY + "_and_".join(map(short_name, variables.values()))
        name = next(name for n in count(1) if (name := stem + f"_{n}" * (n > 1)) not in factors)
        factors[name] = Factor(name, tuple(variables.values()), plan, tuple(placed for placed, _ in group))
    base, added = math.exp(model.intercept) if model.link == "log" else model.intercept, model.link != "log"
    for name, factor in list(factors.items()):
        if (value := _pinned_value(factor)) is not None:
            base = base + value if added else base * value
            del factors[name]
    return Rated(model.name, base, added, list(factors.values()))


def _varying(read: Sequence[tuple[Route, Variable]]) -> list[Variable]:
    """A term's variables without those that are pinned, unless all are."""
    return [variable for _, variable in read if not variable.pinned] or [read[0][1]]


def _pinned_value(factor: Factor) -> float | None:
    """Of a factor that is the same for every policy. One that notes or refuses a quote has none, and stays a table."""
    if not (variable := factor.variables[0]).pinned:
        return None
    samples = [[READERS[variable.kind](variable.levels[0])]]
    value = float(factor.at(samples).item())
    return None if math.isnan(value) or factor.notes_at(samples) else value


def is_alike(one: Factor, other: Factor) -> bool:
    def read(factor: Factor) -> list[tuple[str, str]]:
        return sorted((each.name, "number" if each.kind in NUMERIC else each.kind) for each in factor.variables)

    return read(one) == read(other) and len(set(read(one))) == len(one.variables)


def replaced(expression: str, parts: Mapping[str, str]) -> str:
    """Puts text in place of some parts of an expression, but not within a loop, where a name may mean another thing."""

    class Replace(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if isinstance(node, ast.expr) and (text := ast.unparse(node)) in parts:
                return ast.Name(parts[text])
            if isinstance(node, ast.Call):  # a table's name is not its value
                node.args = list(map(self.visit, node.args))
                return node
            return node if isinstance(node, ast.GeneratorExp | ast.Attribute) else self.generic_visit(node)

    return ast.unparse(Replace().visit(copy.deepcopy(parse(expression))))


def _identity(variable: Variable) -> tuple[str, bool]:
    return variable.name, bool(variable.levels)


def _plan_over(variables: Sequence[Variable], **parts: Any) -> Plan:
    inputs = (
        Input(name=f"x{index}", type="number" if each.floored else each.kind, optional=bool(each.missing))
        for index, each in enumerate(variables)
    )
    return Plan(format_version=1, name="factor", inputs=tuple(inputs), outputs=("value",), **parts)


def _table_factor(table: Table) -> Factor:
    variables, keys = list[Variable](), []
    for key, name, missing in _variables_of(table):
        own = f"x{len(variables)}"
        if not name:
            keys.append(key.replace(of=f"missing({own})"))
            continue
        keys.append(key.replace(of=replaced(key.of, {missing: f"missing({own})", name: own}) if key.of else own))
        cells = [cell for cell in dict.fromkeys(key.cells) if cell != WILDCARD]
        if key.match == "range" and key.type in NUMERIC:
            ends = {end for cell in cells for end in Interval.read(cell, key.type)[:2] if math.isfinite(end)}
            floored = f"floor({name})" in key.of
            ends |= {end + 1 for end in ends if floored}  # a band runs on to just under the next whole number
            variables.append(Variable(name, key.type, missing=missing, breaks=tuple(sorted(ends)), floored=floored))
        else:
            unseen = table.columns[0].fallback is not None or WILDCARD in key.cells
            variables.append(Variable(name, key.type, tuple(cells), unseen, missing))
    step = Step(name="value", formula=f"{table.name}.{table.columns[0].name}")
    return Factor(table.name, tuple(variables), _plan_over(variables, tables=[table.replace(keys=keys)], steps=[step]))


def _variables_of(table: Table) -> Iterator[tuple[Key, str, str]]:
    """Each key with its variable and the condition that this is missing. A key that is such a condition has neither."""
    for key, following in zip(table.keys, (*table.keys[1:], None), strict=True):
        tree = parse(key.of or key.name)
        if following and key.name == f"{following.name}_is_missing":
            yield key, "", ""
        elif isinstance(tree, ast.IfExp) and any(other.name == f"{key.name}_is_missing" for other in table.keys):
            yield key, _without_floor(tree.orelse), ast.unparse(tree.test)
        else:
            yield key, _without_floor(tree), ""


def _without_floor(tree: ast.expr) -> str:
    match tree:
        case ast.Call(ast.Name("floor"), [inner]):
            return ast.unparse(inner)
    return ast.unparse(tree)
