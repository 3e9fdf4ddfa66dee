"""A manual's inputs."""

from typing import Any

from exporter.authoring.declarations import Entry, InputSettings, declared, entries
from exporter.authoring.manual import Manual
from exporter.tables.cells import read_decimal
from rating_engine.plan.schema import Input
from rating_engine.plan.values import READERS, TYPE_NAMES, read_ordinal, spell
from rating_engine.plan.wording import shown


def read_input(entry: Entry, manual: Manual) -> Input | None:
    if (settings := declared(InputSettings, entry, manual.mistakes)) is None:
        manual.unusable.add(entry.name)
        written = entry.node.at("fields").value
        manual.unusable.update(written if isinstance(written, dict) else ())
        return None
    kind = settings.type or "list"

    def canonical(text: str | None, *path: str | int) -> str | None:
        try:
            return text if text is None or kind == "list" else spell(typed_value(text, kind))
        except ValueError:
            message = f"{entry.name}.{path[0]}: {shown(text)} is not {TYPE_NAMES[kind]}"
            manual.mistakes.add(entry.node.at(*path).line, message)
            return None

    def limit(text: str | None, setting: str) -> float | None:
        if text is not None and kind not in ("number", "integer", "date"):
            manual.mistakes.add(entry.node.at(setting).line, f"{entry.name} is {TYPE_NAMES[kind]}, so has no {setting}")
            return None
        return None if (text := canonical(text, setting)) is None else read_ordinal(text, kind)

    section = None if settings.fields is None else entry.node.at("fields")
    fields = (read_input(field, manual) for field in entries(section, "fields", manual.mistakes))
    values = (canonical(text, "values", index) for index, text in enumerate(settings.values))
    return Input(
        name=entry.name,
        type=kind,
        column=settings.column,
        description=settings.description.strip(),
        min=limit(settings.min, "min"),
        max=limit(settings.max, "max"),
        values=tuple(value for value in values if value is not None),
        length=settings.length,
        optional=settings.optional,
        default=canonical(settings.default, "default"),
        fields=tuple(field for field in fields if field),
        id=settings.id,
        ignores=settings.ignores,
    )


def typed_value(text: str, kind: str) -> Any:
    """A scalar of the YAML, in which a number may be typed as `$1,000` or `20%`."""
    return READERS[kind](read_decimal(text) if kind in ("number", "integer") else text)
