"""Reads a manual's YAML, with that of each manual that it extends, and lays the exceptions over them."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from exporter.authoring.declarations import Entry, Sets, declared, entries
from exporter.authoring.document import Node, read_document
from exporter.authoring.loops import Members, write_out
from exporter.authoring.manual import Files, manual_in
from exporter.authoring.mistakes import Mistakes
from exporter.authoring.rows import FILE_SETTINGS, ROW_SETTINGS
from exporter.errors import ExportError
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.wording import shown

SECTIONS = ("inputs", "tables", "models", "plans", "steps", "rules")
# An exception that gives one of these stands alone. Any other keeps the settings that it does not give.
_STANDS_ALONE = {
    "inputs": ("type", "id_of"),
    "tables": ("keys",),
    "models": ("inputs",),
    "plans": ("inputs",),
    "steps": ("formula",),
    "rules": ("decline_if", "refer_if"),
}


@dataclass
class Written:
    """A manual as it is written, with its loops written out and its exceptions made."""

    heading: Node
    sections: dict[str, list[Entry]]
    sets: Mapping[str, Members]
    inherited: set[str] = field(default_factory=set)  # the names that come from the manuals that it extends
    added: list[Entry] = field(default_factory=list)  # its own entries that take the place of none of those


def read_manual(files: Files, mistakes: Mistakes, text: bytes | None = None) -> Written:
    roots = list(_documents(files, mistakes, text))[::-1]
    sets: dict[str, Members] = {}
    sets_so_far = []
    for root in roots:
        declaration = Node(root.line, {title: node for title, node in root.settings.items() if title == "sets"})
        if (own := declared(Sets, Entry("", declaration), mistakes)) is None:
            raise mistakes.error()
        sets_so_far.append(sets := sets | own.sets)
    written = None
    for root, own_sets in zip(roots, sets_so_far, strict=True):
        root = write_out(root, sets, own_sets, mistakes)
        sections = {title: list(_section(root, title, mistakes)) for title in (*SECTIONS, "tests")}
        if written:
            written = _extended(written, root, sections, mistakes)
        else:
            written = Written(root, sections, sets)
            if "remove" in root.settings:
                mistakes.add(root.at("remove").line, "remove needs extends, to name the manual that it removes from")
    assert written
    return written


def _documents(files: Files, mistakes: Mistakes, text: bytes | None) -> Iterator[Node]:
    """The manual, then the one that it extends, and so on."""
    path, seen = files.manual, {files.manual.resolve()}
    while True:
        root, text = read_document(path, mistakes, text), None
        if not isinstance(root.value, dict):
            mistakes.add(root.line, "a manual is made of `name: ...` entries, such as name, inputs and steps")
            raise mistakes.error()
        yield root
        if (extends := root.value.get("extends")) is None:
            return
        try:
            path = _extended_file(extends, path.parent, seen)
        except ExportError as error:
            mistakes.add(extends.line, f"extends: {error}")
            raise mistakes.error() from None
        seen.add(path)
        files.read.add(path)
        mistakes = mistakes.in_file(Path(os.path.relpath(path, files.folder.resolve())).as_posix())


def _extended_file(extends: Node, folder: Path, seen: set[Path]) -> Path:
    if not isinstance(name := extends.value, str):
        raise ExportError("must name one manual, by its folder or its YAML file")
    if not os.path.exists(path := folder / name.replace("\\", "/")):
        raise ExportError(f"there is no folder or file {shown(name)}")
    if path.suffix.lower() in (".json", ".pb"):
        raise ExportError(f"{name} is a built plan; name its manual here, or call it under plans")
    if (path := manual_in(path).resolve()) in seen:
        raise ExportError(f"{name} leads back to this manual")
    return path


def _section(root: Node, title: str, mistakes: Mistakes) -> Iterator[Entry]:
    for entry in entries(root.settings.get(title), title, mistakes):
        node = entry.node
        if title in ("models", "plans") and isinstance(node.value, str):
            node = Node(node.line, {"file": node})
        if title in ("tables", "models", "plans"):
            node = _with_paths(node)
        if title == "tables" and (rows := {name: one for name, one in node.settings.items() if name in ROW_SETTINGS}):
            entry = entry._replace(exceptions=(Node(node.line, rows),))
            node = Node(node.line, {name: one for name, one in node.settings.items() if name not in rows})
        yield entry._replace(node=node)


def _with_paths(node: Node, setting: str = "") -> Node:
    """Names each file from the folder of the manual that is being built, and not from that of its own YAML file."""
    if not (folder := posixpath.dirname(node.line.file)) or setting not in ("", "file", "files", *ROW_SETTINGS):
        return node
    if isinstance(node.value, dict):
        return Node(node.line, {name: _with_paths(child, name) for name, child in node.value.items()})
    if isinstance(node.value, list) and setting not in ROW_SETTINGS:
        return Node(node.line, [_with_paths(child, setting) for child in node.value])
    if isinstance(node.value, str) and setting not in ("", "remove_rows"):
        return Node(node.line, posixpath.join(folder, node.value))
    return node


def _extended(base: Written, root: Node, own: Mapping[str, list[Entry]], mistakes: Mistakes) -> Written:
    inherited = {entry.name for title in SECTIONS for entry in base.sections[title]}
    removed = _remove(base.sections, root.settings.get("remove"), mistakes)
    added = []
    for title in SECTIONS:
        places = {entry.name: index for index, entry in enumerate(base.sections[title])}
        for entry in own[title]:
            if (index := places.pop(entry.name, None)) is not None:
                base.sections[title][index] = _replaced(title, base.sections[title][index], entry)
            elif title == "tables" and entry.exceptions and not entry.node.value:
                hint = suggestion(entry.name, places)
                mistakes.add(entry.node.line, f"{entry.name} is not a table of the manual that this extends{hint}")
            else:
                base.sections[title].append(entry)
                added.append(entry)
    # A name is one manual's own, and so are the premiums that its tests expect.
    heading = {name: node for name, node in base.heading.settings.items() if name != "name"}
    if (outputs := heading.get("outputs")) and isinstance(outputs.value, list):
        gone = removed - {entry.name for entry in added}
        heading["outputs"] = Node(outputs.line, [one for one in outputs.value if str(one.value) not in gone])
    sections, heading = base.sections | {"tests": own["tests"]}, heading | root.settings
    if levels := base.heading.settings.get("rate_level"):
        replaced = {entry.name for title in ("tables", "models", "steps") for entry in own[title]}
        heading["rate_level"] = _rate_level(levels, root, replaced, removed, mistakes)
    return Written(Node(root.line, heading), sections, base.sets, inherited, [*base.added, *added])


def _rate_level(inherited: Node, root: Node, replaced: set[str], removed: set[str], mistakes: Mistakes) -> Node:
    """A factor that was solved for one manual's rates must not quietly multiply those that replace them."""
    own = root.settings.get("rate_level", Node(root.line, {}))
    kept = {name: node for name, node in inherited.settings.items() if name.partition(".")[0] not in removed}
    for name, node in kept.items():
        if name.partition(".")[0] in replaced and name not in own.settings:
            cause = f"{node.line.place} moves its base; give its own under rate_level, or 1 or {{add: 0}} for none"
            mistakes.add(own.line, f"{name} is replaced here, but {cause}")
    return own if own.value and not own.settings else Node(own.line, kept | own.settings)


def _remove(sections: dict[str, list[Entry]], removals: Node | None, mistakes: Mistakes) -> set[str]:
    """Takes `remove: [name, ...]`, or such lists by section."""
    removed: set[str] = set()
    if removals is None or removals.value is None:
        return removed
    for title, names in (removals.settings or {"": removals}).items():
        if title not in ("", *SECTIONS):
            mistakes.add(names.line, f"remove has no section {shown(title)}; it takes {', '.join(SECTIONS)}")
            continue
        titles = [title] if title else SECTIONS
        for node in names.value if isinstance(names.value, list) else [names]:
            name = node.value if isinstance(node.value, str) else ""
            if not any(_removed_from(sections[one], name) for one in titles):
                hint = suggestion(name, (entry.name for one in titles for entry in sections[one]))
                mistakes.add(node.line, f"remove: the manual that this extends has no {shown(node.plain())}{hint}")
            removed.add(name)
    return removed


def _removed_from(section: list[Entry], name: str) -> bool:
    first, *fields = name.split(".")
    for index, entry in enumerate(section):
        if entry.name == first and not fields:
            del section[index]
            return True
        if entry.name == first and (node := _without_field(entry.node, fields)):
            section[index] = entry._replace(node=node)
            return True
    return False


def _without_field(items: Node, path: list[str]) -> Node | None:
    fields = dict(items.settings["fields"].settings) if "fields" in items.settings else {}
    if path[0] not in fields:
        return None
    if not path[1:]:
        del fields[path[0]]
    elif inner := _without_field(fields[path[0]], path[1:]):
        fields[path[0]] = inner
    else:
        return None
    return Node(items.line, items.settings | {"fields": Node(items.at("fields").line, fields)})


def _replaced(title: str, old: Entry, new: Entry) -> Entry:
    keeps_rows = new.node.settings.keys().isdisjoint(("file", "files", "rows", "keys"))
    exceptions = (*old.exceptions, *new.exceptions) if keeps_rows else new.exceptions
    return Entry(new.name, _laid_over(title, old.node, new.node), new.each or old.each, exceptions)


def _laid_over(title: str, old: Node, new: Node) -> Node:
    if not isinstance(new.value, dict):
        return new
    if not new.value:
        return old
    kept, given = dict(old.settings), dict(new.value)
    if isinstance(old.value, str):
        kept = {"type" if title == "inputs" else "formula": old}
    if "fields" in kept and given.get("fields") and (fields := given["fields"].settings):
        before = kept["fields"].settings
        merged = {name: _laid_over(title, before[name], one) if name in before else one for name, one in fields.items()}
        given["fields"] = Node(given["fields"].line, before | merged)
    elif not given.keys().isdisjoint(_STANDS_ALONE[title]) and (title not in ("models", "plans") or "file" in given):
        return new
    if title == "tables" and not given.keys().isdisjoint(("file", "files", "rows")):
        kept = {name: one for name, one in kept.items() if name not in (*FILE_SETTINGS, "files")}
    if "inputs" in kept and "inputs" in given:
        given["inputs"] = Node(given["inputs"].line, kept["inputs"].settings | given["inputs"].settings)
    return Node(new.line, kept | given)
