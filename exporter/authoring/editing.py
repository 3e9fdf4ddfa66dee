"""Changes values in a manual's YAML text, and leaves its comments, order and layout as they were typed."""

import codecs
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

Span = tuple[int, int]
_PLAIN = re.compile(r"-?\w(?:[\w.+ -]*\w)?")
_NEWLINE = re.compile(r"\r\n?|\n")


class _AsTyped(yaml.BaseLoader):
    """Reads an alias as an empty value where it stands, so that an edit there never lands on its anchor."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.check_event(yaml.AliasEvent):
            return super().compose_node(parent, index)
        alias = self.get_event()  # type: ignore[no-untyped-call]
        return yaml.ScalarNode("alias", "", alias.start_mark, alias.end_mark)


def encoding_of(data: bytes) -> str:
    """As PyYAML chooses it. A byte-order mark stays in the text, where PyYAML counts it too."""
    return {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "utf-8")


def span_of(node: yaml.ScalarNode) -> Span:
    """Where a value on one line stands, without its anchor or quotes."""
    end = node.end_mark.index - (node.style in ("'", '"'))
    return end - len(node.value), end


def has_anchor(text: str, span: Span) -> bool:
    """Whether a value has a name, by which other places may use it."""
    return bool(re.search(r"&\S+\s+['\"]?$", text[: span[0]]))


def with_spans(text: str, changes: Iterable[tuple[Span, str]]) -> str:
    for (start, end), new in sorted(dict(changes).items(), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def with_setting(text: str, path: tuple[str, ...], value: Any) -> str:
    """Sets text or a list at a path. A mapping's entries are set one by one, among any that are there."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            text = with_setting(text, (*path, name), inner)
        return text
    node, key = yaml.compose(text, _AsTyped), None
    while path and isinstance(node, yaml.MappingNode):
        found = next((pair for pair in node.value if pair[0].value == path[0]), None)
        if found is None:
            return _with_entry(text, node, path, value)
        (key, node), path = found, path[1:]
    assert key and node
    for name in reversed(path):
        value = {name: value}
    if isinstance(node, yaml.SequenceNode) and isinstance(value, list):
        kept, added = value[: len(node.value)], value[len(node.value) :]
        if kept == [item.value for item in node.value] and not (added and node.flow_style):  # it may have comments
            lines = [f"{' ' * node.start_mark.column}- {_flow(item)}" for item in added]
            return _with_lines(text, _end(text, node), lines)
    if isinstance(node, yaml.ScalarNode) and isinstance(value, str) and node.value and _PLAIN.fullmatch(value):
        start, end = span_of(node)
        if text[start:end] == node.value:
            return with_spans(text, [((start, end), value)])
    after_colon = text.index(":", key.end_mark.index) + 1
    return with_spans(text, [((after_colon, max(_end(text, node), after_colon)), f" {_flow(value)}")])


def _with_entry(text: str, mapping: yaml.MappingNode, path: tuple[str, ...], value: Any) -> str:
    """A new entry follows the short ones that a mapping starts with, such as a manual's name and dates."""
    if mapping.flow_style:
        for name in reversed(path):
            value = {name: value}
        at = _end(text, mapping.value[-1][1]) if mapping.value else mapping.end_mark.index - 1
        return with_spans(text, [((at, at), ", " * bool(mapping.value) + _flow(value)[1:-1])])
    column = mapping.value[0][0].start_mark.column
    lines = [f"{' ' * (column + 2 * depth)}{_flow(name)}:" for depth, name in enumerate(path)]
    lines[-1] += f" {_flow(value)}"
    last = None
    for key, node in mapping.value:
        if key.value in ("sets", "inputs", "tables", "models", "plans", "steps", "rules", "outputs", "tests") and last:
            break
        last = max(_end(text, node), key.end_mark.index)
    assert last
    return _with_lines(text, last, lines)


def _with_lines(text: str, after: int, lines: list[str]) -> str:
    """Adds lines below the one that holds a place."""
    newline = first[0] if (first := _NEWLINE.search(text)) else "\n"
    at = end.start() if (end := _NEWLINE.search(text, after)) else len(text)
    return with_spans(text, [((at, at), "".join(newline + line for line in lines))])


def _end(text: str, node: yaml.Node) -> int:
    """A block's own end mark lies past the comments and blank lines that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return max(_end(text, one) for one in (last if isinstance(last, tuple) else [last]))
    return len(text[: node.end_mark.index].rstrip())


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(name)}: {_flow(inner)}" for name, inner in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    return value if _PLAIN.fullmatch(value) else json.dumps(value, ensure_ascii=False)
