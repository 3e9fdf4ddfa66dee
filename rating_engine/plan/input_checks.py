"""Faults in the declarations of a plan's inputs."""

from collections.abc import Iterator, Sequence

from rating_engine.errors import Fault
from rating_engine.plan.faults import repeats, shown
from rating_engine.plan.schema import Input
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import TYPE_NAMES, is_missing, read_ordinal, spell, text_length

_NOT_FOR_TYPE = {
    "list": ("min", "max", "values", "default", "fitted_min", "fitted_max", "length"),
    "text": ("min", "max", "fields", "id", "ignores"),
    "boolean": ("min", "max", "fields", "id", "length", "ignores"),
}


def input_faults(inputs: Sequence[Input], path: str) -> Iterator[Fault]:
    """`inputs` are the fields of one record: the policy, or an item of a list."""
    for index, first in repeats([declared.label for declared in inputs]):
        if inputs[index].name != inputs[first].name:  # a repeated name is a fault of the namespace
            message = f"{shown(inputs[index].label)} is already the column of {shown(inputs[first].name)}"
            yield Fault(f"{path}[{index}].column", message)
    for index, declared in enumerate(inputs):
        place = f"{path}[{index}]"
        for field in _NOT_FOR_TYPE.get(declared.type, ("fields", "id", "length", "ignores")):
            if getattr(declared, field) != Input.model_fields[field].default:
                yield Fault(f"{place}.{field}", f"does not apply to an input of type {declared.type}")
        if declared.type != "list":
            yield from _scalar_faults(declared, place)
        elif path == "inputs":
            yield from _list_faults(declared, place)
        else:
            yield Fault(f"{place}.type", "a list cannot hold another list")


def ignored_faults(ignores: Sequence[str], inputs: Sequence[Input], path: str) -> Iterator[Fault]:
    labels = {header_key(declared.label): declared.label for declared in inputs}
    for index, name in enumerate(ignores):
        if label := labels.get(header_key(name)):
            yield Fault(f"{path}[{index}]", f"{shown(name)} cannot be ignored, since {label} is an input")


def _list_faults(declared: Input, path: str) -> Iterator[Fault]:
    if not declared.fields:
        yield Fault(f"{path}.fields", "a list needs at least one field")
    yield from input_faults(declared.fields, f"{path}.fields")
    yield from ignored_faults(declared.ignores, declared.fields, f"{path}.ignores")
    if declared.id:
        field = next((field for field in declared.fields if field.name == declared.id), None)
        if field is None:
            yield Fault(f"{path}.id", f"{shown(declared.id)} is not a field of the list")
        elif not field.required:
            yield Fault(
                f"{path}.id", f"{shown(declared.id)} keys the results, so it cannot be optional or have a default"
            )


def _scalar_faults(declared: Input, path: str) -> Iterator[Fault]:
    for prefix, low, high in (("", declared.min, declared.max), ("fitted_", declared.fitted_min, declared.fitted_max)):
        if low is not None and high is not None and low > high:
            yield Fault(f"{path}.{prefix}min", f"{spell(low)} is above {prefix}max, {spell(high)}")
    values: list[str | float] = []
    for index, text in enumerate(declared.values):
        try:
            values.append(_accepted(declared, text))
        except ValueError as error:
            values.append(text)
            yield Fault(f"{path}.values[{index}]", f"{shown(text)} {error}")
    for index, first in repeats(values):
        yield Fault(f"{path}.values[{index}]", f"repeats the value {shown(declared.values[first])}")
    if declared.default is not None:
        try:
            if _accepted(declared, declared.default) not in values and values:
                raise ValueError("is not among the input's values")
        except ValueError as error:
            yield Fault(f"{path}.default", f"{shown(declared.default)} {error}")


def _accepted(declared: Input, text: str) -> str | float:
    value = read_cell(text, declared.type)
    if isinstance(value, float):
        if declared.min is not None and value < declared.min:
            raise ValueError(f"is below the input's min, {spell(declared.min)}")
        if declared.max is not None and value > declared.max:
            raise ValueError(f"is above the input's max, {spell(declared.max)}")
    elif declared.length and text_length(value) != declared.length:
        raise ValueError(f"does not have the input's length, {declared.length}")
    return value


def read_cell(text: str, kind: str) -> str | float:
    """A canonical string as something that compares as its value does."""
    if is_missing(text):
        raise ValueError("is blank, and a blank value counts as missing")
    try:
        return text if kind == "text" else read_ordinal(text, kind)
    except ValueError:
        raise ValueError(f"is not {TYPE_NAMES[kind]}") from None
