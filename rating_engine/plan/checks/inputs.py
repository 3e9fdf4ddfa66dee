"""Faults in the declarations of a plan's inputs."""

from collections.abc import Iterator, Mapping, Sequence

from rating_engine.errors import Fault
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.limits import MAX_ITEMS, MAX_LIST_DEPTH
from rating_engine.plan.schema import NO_ITEMS, Input
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import TYPE_NAMES, is_missing, read_ordinal, spell, text_length
from rating_engine.plan.wording import repeats, shown

_OF_LISTS = ("fields", "id", "min_items", "max_items", "ignores")
_NOT_FOR_TYPE = {
    "list": ("min", "max", "values", "default", "fitted_min", "fitted_max", "length", "id_of"),
    "text": ("min", "max", *_OF_LISTS),
    "boolean": ("min", "max", "length", "id_of", *_OF_LISTS),
}


def input_faults(
    inputs: Sequence[Input], path: str, holder: str = "", above: Mapping[str, Input] = {}
) -> Iterator[Fault]:
    """`inputs` are the fields of the policy, or of the list `holder`. `above` are the lists of the records above."""
    for index, first in repeats([declared.label for declared in inputs]):
        if inputs[index].name != inputs[first].name:  # a repeated name is a fault of the namespace
            message = f"{shown(inputs[index].label)} is already the column of {shown(inputs[first].name)}"
            yield Fault(f"{path}[{index}].column", message)
    paths = [f"{holder}.{declared.name}".removeprefix(".") for declared in inputs]
    lists = {**above, **{own: one for own, one in zip(paths, inputs, strict=True) if one.type == "list"}}
    for index, declared in enumerate(inputs):
        place = f"{path}[{index}]"
        for field in _NOT_FOR_TYPE.get(declared.type, ("length", *_OF_LISTS)):
            if getattr(declared, field) != Input.model_fields[field].default:
                yield Fault(f"{place}.{field}", f"does not apply to an input of type {declared.type}")
        if declared.type != "list":
            yield from _scalar_faults(declared, place)
            yield from _link_faults(declared, f"{place}.id_of", lists) if declared.id_of else ()
        elif paths[index].count(".") < MAX_LIST_DEPTH:
            yield from _list_faults(declared, place)
            yield from input_faults(declared.fields, f"{place}.fields", paths[index], lists)
        else:
            yield Fault(f"{place}.type", f"lists go only {MAX_LIST_DEPTH} deep", "too_large")


def _id_field(items: Input) -> Input | None:
    return next((field for field in items.fields if field.name == items.id), None)


def ignored_faults(ignores: Sequence[str], inputs: Sequence[Input], path: str) -> Iterator[Fault]:
    labels = {header_key(declared.label): declared.label for declared in inputs}
    for index, name in enumerate(ignores):
        if label := labels.get(header_key(name)):
            yield Fault(f"{path}[{index}]", f"{shown(name)} cannot be ignored, since {label} is an input")


def _list_faults(declared: Input, path: str) -> Iterator[Fault]:
    if not declared.fields:
        yield Fault(f"{path}.fields", "a list needs at least one field")
    yield from ignored_faults(declared.ignores, declared.fields, f"{path}.ignores")
    if max(declared.min_items, declared.max_items) > MAX_ITEMS:
        yield Fault(path, f"a list holds at most {MAX_ITEMS:,} items", "too_large")
    if 0 < declared.max_items < declared.min_items:
        yield Fault(f"{path}.min_items", f"{declared.min_items} is above max_items, {declared.max_items}")
    if declared.reference not in (None, NO_ITEMS):
        yield Fault(f"{path}.reference", f"of a list can only be {NO_ITEMS}; its fields may have their own")
    if declared.id:
        if (field := _id_field(declared)) is None:
            yield Fault(f"{path}.id", f"{shown(declared.id)} is not a field of the list", "unknown_name", declared.id)
        elif not field.required or field.type == "list" or field.reference is not None:
            cause = "have a reference" if field.required else "be optional or have a default"
            cause = "be a list" if field.type == "list" else cause
            yield Fault(f"{path}.id", f"{shown(declared.id)} keys the results, so it cannot {cause}")


def _link_faults(declared: Input, path: str, lists: Mapping[str, Input]) -> Iterator[Fault]:
    if (target := lists.get(declared.id_of)) is None:
        cause = f"{declared.id_of} is not a list of the policy, or of an item that holds this field"
        yield Fault(path, cause + suggestion(declared.id_of, lists), "unknown_name", declared.id_of)
    elif not target.id:
        yield Fault(path, f"{declared.id_of} needs an id, to name the field that this one must match")
    elif (key := _id_field(target)) and key.type != declared.type:
        yield Fault(
            path, f"the ids of {declared.id_of} are of type {key.type}, but this is {declared.type}", "wrong_type"
        )


def _scalar_faults(declared: Input, path: str) -> Iterator[Fault]:
    for prefix, low, high in (("", declared.min, declared.max), ("fitted_", declared.fitted_min, declared.fitted_max)):
        if low is not None and high is not None and low > high:
            cause = "is after" if declared.type == "date" else f"{spell(low)} is above"
            limit = "" if declared.type == "date" else f", {spell(high)}"
            yield Fault(f"{path}.{prefix}min", f"{cause} {prefix}max{limit}")
    values: list[str | float] = []
    for index, text in enumerate(declared.values):
        try:
            values.append(_accepted(declared, text))
        except ValueError as error:
            values.append(text)
            yield Fault(f"{path}.values[{index}]", f"{shown(text)} {error}")
    for index, first in repeats(values):
        yield Fault(f"{path}.values[{index}]", f"repeats the value {shown(declared.values[first])}")
    for name, stated in (("default", declared.default), ("reference", declared.reference)):
        try:
            if stated is not None and _accepted(declared, stated) not in values and values:
                raise ValueError("is not among the input's values")
        except ValueError as error:
            yield Fault(f"{path}.{name}", f"{shown(stated)} {error}")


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
