"""A model that a file gives as tables of effects by level, as Akur8 and factor tables do."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product

from exporter.errors import ExportError
from exporter.expressions import free_name
from exporter.recovery.inputs import column_input
from exporter.recovery.terms import make_term
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import AbsentRule, Axis, Input, Levels, Link, Model, ScalarType, Source, Term
from rating_engine.plan.wording import shown

# From a variable and its labels: the axis, and the labels in the order of its coefficients.
AxisFor = Callable[[str, Sequence[str]], tuple[Axis, Sequence[str]]]


class Variables:
    """The inputs, in the order in which they are first used."""

    def __init__(self, model_name: str, others: Collection[str] = ()) -> None:
        """`others` are the names of further models in the plan."""
        self._inputs: dict[str, Input] = {}
        self._model_name, self._names = model_name, {model_name, *others}

    def declare(self, variable: str, kind: ScalarType, optional: bool = False) -> str:
        """The variable's name in expressions."""
        if variable not in self._inputs:
            self._names.add(name := free_name(variable, self._names))
            self._inputs[variable] = column_input(name, variable, kind)
        if optional:
            self._inputs[variable] = self._inputs[variable].replace(optional=True)
        return self._inputs[variable].name

    def text_axis(self, variable: str, levels: Sequence[str], missing: AbsentRule = "error") -> Axis:
        name = self.declare(variable, "text", optional=missing == "coefficient")
        return Axis(of=name, levels=Levels(values=tuple(levels)), missing=missing)

    def plan(self, link: Link, intercept: float, terms: Sequence[Term], source: Source) -> Plan:
        return self.plan_of([table_model(self._model_name, link, intercept, terms, source)])

    def plan_of(self, models: Sequence[Model]) -> Plan:
        return Plan(format_version=1, name=self._model_name, inputs=tuple(self._inputs.values()), models=tuple(models))


def table_model(name: str, link: Link, intercept: float, terms: Sequence[Term], source: Source) -> Model:
    source = source.replace(formula=" + ".join(term.name for term in terms))
    return Model(name=name, link=link, intercept=intercept, terms=tuple(terms), source=source)


def table_term(variables: Sequence[str], effects: Mapping[tuple[str, ...], float], axis_for: AxisFor) -> Term:
    """`effects` are on the link scale, and must hold every combination of the labels."""
    name = ":".join(variables)
    if not effects:
        raise ExportError(f"{shown(name)} has no levels")
    if len(set(variables)) < len(variables):
        raise ExportError(f"{shown(name)} crosses a variable with itself")
    labels = (list(dict.fromkeys(column)) for column in zip(*effects, strict=True))
    axes, orders = zip(*map(axis_for, variables, labels), strict=True)
    try:
        return make_term(name, axes, [effects[cell] for cell in product(*orders)])
    except KeyError as error:
        cell = ", ".join(f"{variable} {shown(label)}" for variable, label in zip(variables, error.args[0], strict=True))
        raise ExportError(f"{shown(name)} has no value for {cell}; give every combination one") from None


def link_scale(value: float, is_multiplier: bool) -> float:
    """Its error completes a sentence that starts with the value's place."""
    if is_multiplier and value <= 0:
        raise ValueError("is not above zero, as a multiplier must be")
    return math.log(value) if is_multiplier else value
