"""A forest or network as a function of the variables that its reader knows, so that each can be changed alone.

Features are often not those variables: one column may be scaled, or be behind many target statistics or components.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

import rating_engine
from exporter.analysis.bases import Floats
from exporter.analysis.plans import Named, parts_by_name, trimmed_plan, unused_prefix
from exporter.analysis.terms import UNSEEN
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.expressions.syntax import names, parse
from rating_engine.plan.schema import Axis, Forest, Input, Key, Levels, Model, Network, Step, Table, Term

DTYPES: dict[str, Any] = {"number": pl.Float64, "integer": pl.Int64, "boolean": pl.Boolean}


@dataclass
class Variable:
    """`input` stands for `expression`, which has no value where the formula `missing` is true."""

    label: str
    expression: str
    input: Input
    missing: str
    has_levels: bool
    levels: dict[str, None] = field(default_factory=dict)  # those that the term names, in order

    @property
    def texts(self) -> list[str]:
        return list(self.input.values or self.levels)


class LoneTerm:
    """The term in a plan of its own, with a row for each policy or item and an input for each variable."""

    def __init__(self, analysis: Analysis, model: Model, term: Forest | Network) -> None:
        self.term, self._analysis, self._each = term, analysis, model.each
        self._parts, self._prefix = parts_by_name(analysis.plan), unused_prefix(analysis.plan)
        self._lists = {at.input.name for at in inputs_at(analysis.plan.inputs) if at.input.type == "list"}
        self._variables: dict[str, Variable] = {}
        self._encodings: dict[str, Named] = {}
        features = [f.replace(of=self._flattened(f.of, f.levels, f.optional)) for f in term.features]
        kind = "forests" if isinstance(term, Forest) else "networks"
        alone = Model(name=self._prefix, link="identity").replace(**{kind: (term.replace(features=features),)})
        self.variables = list(self._variables.values())
        self._plan = trimmed_plan([*(v.input for v in self.variables), *self._encodings.values(), alone], [alone.name])
        self._engine = rating_engine.load(self._plan, verify=False)
        own = Analysis(self._plan)
        self.inputs_of_features = [own.inputs_of(feature.of) for feature in features]

    def readings(self) -> list[Model | Step]:
        """For each variable in turn, parts for the whole plan that give its value and whether it is missing."""
        parts: list[Model | Step] = []
        for each in self.variables:
            if each.input.type == "text":  # a plan cannot give back open text, so a model gives the level's number
                levels = Levels(values=tuple(each.texts), unseen="coefficient")
                has_gaps = each.missing and each.input.default is None
                axis = Axis(of=each.expression, levels=levels, missing="coefficient" if has_gaps else "error")
                term = Term(name="level", axes=(axis,), coefficients=tuple(map(float, range(axis.size))))
                parts.append(Model(name="value", link="identity", each=self._each, terms=(term,)))
            else:
                guard = f"{False if each.input.type == 'boolean' else 0} if {each.missing} else " * bool(each.missing)
                parts.append(Step(name="value", formula=f"{guard}({each.expression})", each=self._each))
            parts.append(Step(name="missing", formula=each.missing or "False", each=self._each))
        return parts

    def rows(self, results: Iterator[Floats]) -> pl.DataFrame:
        """The variables as columns. Takes the results of its own `readings` from `results`."""
        columns = {}
        for each, values, missing in zip(self.variables, results, results, strict=False):
            if each.input.type == "text":
                column = pl.Series([*each.texts, UNSEEN, UNSEEN]).gather(values.astype(np.intp))
            else:
                column = pl.Series(values).cast(DTYPES[each.input.type])
            columns[each.input.name] = column.scatter(np.flatnonzero(missing), None)
        return pl.DataFrame(columns)

    def effects(self, rows: pl.DataFrame) -> Floats:
        """On the link scale; NaN for a row that is refused."""
        return self._engine.score_book(rows.to_arrow()).frame[self._prefix].cast(pl.Float64).to_numpy()

    def _flattened(self, expression: str, levels: Sequence[str], optional: bool) -> str:
        """The expression over the variables. One that cannot be taken apart is a variable itself."""
        read = sorted(names(expression), key=expression.find)
        if not read or not self._comes_apart(expression, bool(levels)):
            name = f"{self._prefix}{len(self._variables)}"
            return self._add(expression, name, read if optional else [], levels)
        for name in read:
            part = self._parts.get(name)
            if name in self._encodings:
                continue
            if isinstance(part, Table):
                self._encodings[name] = part.replace(keys=list(map(self._flat_key, part.keys)))
            elif isinstance(part, Model) and _is_component(part):
                terms = [term.replace(axes=list(map(self._flat_axis, term.axes))) for term in part.terms]
                self._encodings[name] = part.replace(terms=terms, each="", checks=())
            else:
                self._add(name, name, [name], levels if name == expression else self._compared(name, expression))
        return expression

    def _flat_key(self, key: Key) -> Key:
        return key.replace(of=self._flattened(key.of or key.name, [c for c in key.cells if c != "*"], False))

    def _flat_axis(self, axis: Axis) -> Axis:
        levels = axis.levels.values if axis.levels else ()
        return axis.replace(of=self._flattened(axis.of, levels, axis.missing != "error"))

    def _compared(self, name: str, expression: str) -> list[str]:
        """The texts that an expression such as an indicator may compare a text variable with."""
        if self._analysis.type_of(name, self._each) != "text":
            return []
        constants = [node.value for node in ast.walk(parse(expression)) if isinstance(node, ast.Constant)]
        return [each for each in constants if isinstance(each, str) and each.strip()] or [UNSEEN]

    def _comes_apart(self, expression: str, has_levels: bool) -> bool:
        """Dates, lists and a manual's lookups do not: an age says more than the two dates behind it."""
        tables = {name: part for name in names(expression) if isinstance(part := self._parts.get(name), Table)}
        for node in ast.walk(parse(expression)):
            if isinstance(node, ast.keyword) or (
                isinstance(node, ast.Attribute) and ast.unparse(node.value) not in tables
            ):
                return False
        others = names(expression) - tables.keys()
        return all(_is_statistic(table) and not has_levels for table in tables.values()) and not any(
            name in self._lists or self._analysis.type_of(name, self._each) == "date" for name in others
        )

    def _add(self, expression: str, name: str, may_be_missing: list[str], levels: Sequence[str]) -> str:
        if expression not in self._variables:
            optional = [x for x in may_be_missing if (i := self._input(x)) and i.optional and i.default is None]
            kind: Any = self._analysis.type_of(expression, self._each)
            if (source := self._input(name)) and not source.required:
                optional = [name]  # even with a default, since a feature may ask whether it was given
            declared = Input(name=name, type=kind if kind in (*DTYPES, "text") else "number", optional=bool(optional))
            self._variables[expression] = Variable(
                source.label if source else expression,
                expression,
                source.replace(column="", id_of="", length=0) if source else declared,
                " or ".join(f"missing({each})" for each in optional),
                kind in ("text", "boolean"),
            )
        variable = self._variables[expression]
        variable.has_levels |= bool(levels)
        variable.levels |= dict.fromkeys(levels)
        return variable.input.name

    def _input(self, name: str) -> Input | None:
        """The input or field of this name, if there is one."""
        if name in self._lists or all(at.input.name != name for at in self._analysis.space.inputs.values()):
            return None
        formula = self._analysis.formula(name, self._each)
        return self._analysis.space.inputs[formula.value].input if formula.op == "input" else None


def _is_statistic(table: Table) -> bool:
    """Whether the table only encodes levels as numbers, as one that came with a fit does."""
    exact = all(key.match == "exact" and key.type != "date" for key in table.keys)
    return exact and not table.file and not any(column.share_of for column in table.columns)


def _is_component(model: Model) -> bool:
    """Whether the model only combines columns, as a principal component does, and predicts nothing."""
    fitted = model.source and model.source.family
    return model.link == "identity" and not (fitted or model.offset or model.feature_terms)
