"""A manual's YAML as a tree that knows its lines. Every scalar stays the text that was typed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from exporter.authoring.editing import span_of
from exporter.authoring.mistakes import Line, Mistakes
from rating_engine.plan.wording import shown

MAX_BYTES = 2**20
MAX_NODES = 200_000
MAX_DEPTH = 30
LOOP = re.compile(r"for +(\w+) +in +(\w+|\[.*?\])(?: +if +(.+?))?(?: #\d+)?")
EACH = re.compile(r"each +([\w.]+)(?: #\d+)?")
_QUOTING = "text that starts with a quote, *, %, [ or {, or holds ': ', needs quotes around all of it"


@dataclass(frozen=True)
class Node:
    """`value` is None where nothing was typed. A mapping's entry has the line of its key."""

    line: Line
    value: "str | list[Node] | dict[str, Node] | None"

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value

    @property
    def settings(self) -> "dict[str, Node]":
        """A mapping's entries. Anything else has none."""
        return self.value if isinstance(self.value, dict) else {}

    def at(self, *path: str | int) -> "Node":
        """The node at a path, or the last one on the way to it."""
        node = self
        for step in path:
            if isinstance(node.value, dict) and step in node.value:
                node = node.value[str(step)]
            elif isinstance(node.value, list) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
            else:
                break
        return node


class Budget:
    """Aliases and loops multiply, so a short file could otherwise fill the memory."""

    def __init__(self, mistakes: Mistakes) -> None:
        self.mistakes, self.left = mistakes, MAX_NODES

    def spend(self, line: Line, depth: int = 0, size: int = 0) -> None:
        self.left -= 1 + size // 100
        if self.left < 0 or depth > MAX_DEPTH:
            excess = f"is nested more than {MAX_DEPTH} deep" if self.left >= 0 else f"has over {MAX_NODES:,} entries"
            self.mistakes.add(line, f"the manual {excess}, counting its aliases and loops")
            raise self.mistakes.error()


def mapping(entries: Iterable[tuple[str, Node]], mistakes: Mistakes) -> dict[str, Node]:
    """Refuses a repeated name. A heading may come again, and is then kept apart by a number at its end."""
    found: dict[str, Node] = {}
    for key, node in entries:
        if key in found and (LOOP.fullmatch(key) or EACH.fullmatch(key)):
            key = f"{key.partition(' #')[0]} #{len(found)}"
        if key not in found:
            found[key] = node
        elif found[key].line == node.line:
            mistakes.add(node.line, f"{shown(key)} is given twice; in a loop, put the loop's <name> in it")
        else:
            mistakes.add(node.line, f"{shown(key)} was already given on line {found[key].line}")
    return found


def read_document(path: Path, mistakes: Mistakes, data: bytes | None = None) -> Node:
    """`data` stands in for what the file holds."""
    if data is None:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    top = mistakes.line(1)
    try:
        if len(data) > MAX_BYTES:
            mistakes.add(top, f"is larger than {MAX_BYTES // 2**20} MiB; keep long tables in files", mistakes.file)
        elif (root := yaml.compose(data, yaml.BaseLoader)) is None:
            mistakes.add(top, "is empty", mistakes.file)
        else:
            return _convert(root, mistakes.line(root.start_mark.line + 1), 0, Budget(mistakes))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        opened = error.context_mark
        context = f" {error.context} from line {opened.line + 1}" if opened and error.context else ""
        hint = "indent with spaces" if r"'\t'" in str(error.problem) else f"check the indentation; {_QUOTING}"
        mistakes.add(mistakes.line(mark.line + 1) if mark else top, f"{error.problem}{context} ({hint})")
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mistakes.add(top, f"is not YAML in UTF-8: {str(error).splitlines()[0]}", mistakes.file)
    except RecursionError:
        mistakes.add(top, f"is nested more than {MAX_DEPTH} deep", mistakes.file)
    raise mistakes.error()


def _convert(node: yaml.Node, line: Line, depth: int, budget: Budget) -> Node:
    budget.spend(line, depth, len(node.value))
    mistakes = budget.mistakes
    if node.tag.removeprefix("tag:yaml.org,2002:") not in ("str", "seq", "map"):
        mistakes.add(line, f"{shown(node.tag)} is a YAML tag, which a manual does not use; put the text in quotes")
    if isinstance(node, yaml.ScalarNode):
        node.value.encode()  # refuses an escape that is half of a character
        line.span = span_of(node)
        return Node(line, node.value if node.value or node.style else None)
    if isinstance(node, yaml.SequenceNode):
        items = (_convert(item, mistakes.line(item.start_mark.line + 1), depth + 1, budget) for item in node.value)
        return Node(line, list(items))
    entries = []
    for key, value in node.value:
        child = _convert(value, mistakes.line(key.start_mark.line + 1), depth + 1, budget)
        if not isinstance(key, yaml.ScalarNode):
            mistakes.add(child.line, f"a name must be plain text ({_QUOTING})")
        elif child.value is None and isinstance(node, yaml.MappingNode) and node.flow_style:
            mistakes.add(child.line, f"{shown(key.value)} has no value; between braces, text with a comma needs quotes")
        else:
            entries.append((str(_convert(key, mistakes.line(child.line), depth, budget).value or ""), child))
    own = mapping(entries, mistakes)
    if merged := own.pop("<<", None):
        if isinstance(merged.value, dict):
            return Node(line, merged.value | own)
        mistakes.add(merged.line, "<< takes one alias of a mapping, as in <<: *usual")
    return Node(line, own)
