"""A manual's inputs."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args

from exporter.authoring.declarations import Entry, InputSettings, declared, entries
from exporter.authoring.document import Node
from exporter.authoring.manual import Manual, lists_named
from exporter.tables.cells import read_decimal
from rating_engine.plan.expressions.formula import lists_to
from rating_engine.plan.limits import MAX_ITEMS
from rating_engine.plan.schema import Input, ScalarType
from rating_engine.plan.values import READERS, TYPE_NAMES, read_ordinal, spell
from rating_engine.plan.wording import shown


def read_input(entry: Entry, beside: Mapping[str, Node], manual: Manual) -> Input | None:
    """`beside` are all the inputs of the policy as written, since a link may come before its list."""
    return _read(entry, "", _written_lists(beside), manual)


def _written_lists(inputs: Mapping[str, Node], holder: str = "") -> dict[str, Node]:
    lists: dict[str, Node] = {}
    for name, node in inputs.items():
        if fields := node.settings.get("fields"):
            lists |= {f"{holder}{name}": node, **_written_lists(fields.settings, f"{holder}{name}.")}
    return lists


def _linked_list(name: str, holder: str, lists: Mapping[str, Node]) -> str:
    """The nearest list of that name in the field's own record or one that holds it. The plan's checks refuse others."""
    found = lists_named(name, lists)
    above = [path for path in found if path.rpartition(".")[0] in ("", *lists_to(holder))]
    return max(above or found, key=len, default=name)


def _id_type(path: str, lists: Mapping[str, Node]) -> Any:
    """The type of a list's ids, which may be links themselves."""
    for _ in lists:
        if path not in lists:
            break
        field = lists[path].at("fields").settings.get(str(lists[path].at("id").value))
        if field is None:
            break
        if "type" in field.settings or "id_of" not in field.settings:
            return kind if (kind := field.at("type").value) in get_args(ScalarType) else "text"
        path = _linked_list(str(field.at("id_of").value), path, lists)
    return "text"


def _read(entry: Entry, holder: str, lists: Mapping[str, Node], manual: Manual) -> Input | None:
    if (settings := declared(InputSettings, entry, manual.mistakes)) is None:
        manual.unusable.add(entry.name)
        for node in _written_lists({entry.name: entry.node}).values():
            manual.unusable.update(node.at("fields").settings)
        return None
    id_of = settings.id_of and _linked_list(settings.id_of, holder, lists)
    kind = settings.type or ("list" if settings.fields is not None else _id_type(id_of, lists))

    def canonical(text: str | None, *path: str | int) -> str | None:
        try:
            return text if text is None or kind == "list" else spell(typed_value(text, kind))
        except ValueError:
            message = f"{entry.name}.{path[0]}: {shown(text)} is not {TYPE_NAMES[kind]}"
            manual.mistakes.add(entry.node.at(*path).line, message)
            return None

    def limit(setting: str) -> float | None:
        if (text := getattr(settings, setting)) is None or kind == "list":
            return None
        if kind not in ("number", "integer", "date"):
            manual.mistakes.add(entry.node.at(setting).line, f"{entry.name} is {TYPE_NAMES[kind]}, so has no {setting}")
            return None
        return None if (text := canonical(text, setting)) is None else read_ordinal(text, kind)

    def length(end: str, least: int) -> int:
        """On a list, `min` is short for `min_items`."""
        spellings = (f"{end}_items", end) if kind == "list" else (f"{end}_items",)
        if not (given := [setting for setting in spellings if getattr(settings, setting) is not None]):
            return 0
        cause = f"must be a number of items, from {least} to {MAX_ITEMS:,}"
        with suppress(ValueError):
            if given[1:]:
                cause = f"says the same as {given[1]}; give only one"
            elif least <= (count := int(typed_value(getattr(settings, given[0]), "integer"))) <= MAX_ITEMS:
                return count
        manual.mistakes.add(entry.node.at(given[0]).line, f"{entry.name}.{given[0]} {cause}")
        return 0

    section = None if settings.fields is None else entry.node.at("fields")
    path = f"{holder}.{entry.name}".removeprefix(".")
    fields = (_read(field, path, lists, manual) for field in entries(section, "fields", manual.mistakes))
    values = (canonical(text, "values", index) for index, text in enumerate(settings.values))
    return Input(
        name=entry.name,
        type=kind,
        column=settings.column,
        description=settings.description.strip(),
        min=limit("min"),
        max=limit("max"),
        min_items=length("min", 0),
        max_items=length("max", 1),
        values=tuple(value for value in values if value is not None),
        length=settings.length,
        optional=settings.optional,
        default=canonical(settings.default, "default"),
        reference=canonical(settings.reference, "reference"),
        fields=tuple(field for field in fields if field),
        id=settings.id,
        id_of=id_of,
        ignores=settings.ignores,
    )


def typed_value(text: str, kind: str) -> Any:
    """A scalar of the YAML, in which a number may be typed as `$1,000` or `20%`."""
    return READERS[kind](read_decimal(text) if kind in ("number", "integer") else text)
