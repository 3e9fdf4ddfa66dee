"""Gathers a model's parameters, each a product of powers and indicators, into the plan's terms."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from exporter.errors import ExportError
from exporter.expressions import build, plain_literal, tidy
from exporter.recovery.terms import mapping_of, term_from_mapping
from exporter.sources.pmml.fields import Fields, reading_field
from rating_engine.plan.limits import MAX_AXES, MAX_DEGREE, MAX_TERM_CELLS
from rating_engine.plan.schema import Axis, Levels, Polynomial, Term

MAX_PARAMETERS_WITH_ERRORS = 2_000  # in one term
Covariances = Mapping[tuple[str, str], float]


@dataclass
class Parameter:
    """`coefficient` times each field of `powers` to its power, times each field of `weights` coded by its level."""

    coefficient: float
    name: str = ""
    powers: dict[str, float] = field(default_factory=dict)
    weights: dict[str, dict[str, float]] = field(default_factory=dict)

    def times_number(self, fields: Fields, name: str, power: float = 1) -> None:
        value = fields[name]
        if value.indicates and power > 0:
            self.times_levels(fields, value.indicates[0], {value.indicates[1]: 1})
        elif value.type == "text":
            raise ExportError(f"field {name!r} is text, but is used as a number")
        else:
            self.powers[name] = self.powers.get(name, 0) + power

    def times_levels(self, fields: Fields, name: str, weights: Mapping[str, float]) -> None:
        with reading_field(name):
            spelled = {fields[name].level(level): weight for level, weight in weights.items()}
        known = self.weights.get(name, dict.fromkeys(spelled, 1))
        self.weights[name] = {level: known.get(level, 0) * spelled.get(level, 0) for level in {**known, **spelled}}


def gather(parameters: Sequence[Parameter], fields: Fields, covariances: Covariances) -> Iterator[Term]:
    """One term for each set of fields. A field has the same levels in all of them."""
    groups: dict[frozenset[tuple[str, float | None]], list[Parameter]] = defaultdict(list)
    named: dict[str, dict[str, None]] = defaultdict(dict)
    for parameter in parameters:
        for name, weights in parameter.weights.items():
            named[name].update(dict.fromkeys(weights))
        if variables := _variables(parameter):
            groups[frozenset(variables)].append(parameter)
    levels = {name: _levels(name, mentioned, fields) for name, mentioned in named.items()}
    for group in groups.values():
        variables = _variables(group[0])
        title = ":".join(name if power in (None, 1) else f"{name}^{power:g}" for name, power in variables)
        axes = [levels[name] if power is None else _curve(name, power, group, fields) for name, power in variables]
        yield _term(title, axes, group, covariances)


def _variables(parameter: Parameter) -> list[tuple[str, float | None]]:
    """A field's levels are marked by None, its polynomial by 1, and any other power of it by that power."""
    curves = [(name, 1 if power in range(MAX_DEGREE + 1) else power) for name, power in parameter.powers.items()]
    return [*((name, None) for name in parameter.weights), *curves]


def _levels(name: str, mentioned: Mapping[str, None], fields: Fields) -> Axis:
    value = fields[name]
    known = ("false", "true") if value.type == "boolean" else value.levels
    is_open = value.open or (name in fields.inputs and fields.inputs[name].treatment == "asIs")
    levels = Levels(values=tuple({**dict.fromkeys(known), **mentioned}), unseen="coefficient" if is_open else "error")
    return Axis(of=tidy(fields.space.used(value, name)), levels=levels)


def _curve(name: str, power: float, group: Sequence[Parameter], fields: Fields) -> Axis:
    text = fields.space.used(fields[name], name)
    if power != 1:
        return Axis(of=tidy(build("**", text, plain_literal(power))), polynomial=Polynomial(degree=1))
    return Axis(of=tidy(text), polynomial=Polynomial(degree=int(max(one.powers[name] for one in group))))


def _term(title: str, axes: Sequence[Axis], group: Sequence[Parameter], covariances: Covariances) -> Term:
    if len(axes) > MAX_AXES or math.prod(axis.size for axis in axes) > MAX_TERM_CELLS:
        raise ExportError(f"term {title!r} has more than {MAX_AXES} fields or {MAX_TERM_CELLS:,} combinations")
    places = [{level: index for index, level in enumerate(axis.levels.values)} if axis.levels else {} for axis in axes]
    variables, entries = _variables(group[0]), []
    for index, parameter in enumerate(group):
        choices = [
            [(place[level], weight) for level, weight in parameter.weights[name].items()]
            if power is None
            else [(int(parameter.powers[name]) if power == 1 else 1, 1.0)]
            for (name, power), place in zip(variables, places, strict=True)
        ]
        for combination in product(*choices):
            cell, weights = zip(*combination, strict=True)
            entries.append((cell, index, math.prod(weights)))
    mapping = mapping_of(axes, entries, len(group))
    covariance = None
    if covariances and len(group) <= MAX_PARAMETERS_WITH_ERRORS:
        covariance = [[covariances.get((one.name, other.name), 0.0) for other in group] for one in group]
    return term_from_mapping(title, axes, mapping, [one.coefficient for one in group], covariance)
