"""Writes out `for coverage in coverages:`, so that a calculation for several coverages is typed once."""

import ast
import keyword
import re
from collections.abc import Iterator, Mapping

from exporter.authoring.document import EACH, LOOP, Budget, Node, mapping
from exporter.authoring.mistakes import Mistakes
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.expressions.syntax import QUOTED, ExpressionError, parse
from rating_engine.plan.limits import MAX_EXPRESSION_LENGTH

Words = Mapping[str, str]  # what stands for `coverage` and `coverage.letter`
Members = Mapping[str, Words]  # a set's members, with the details of each
Path = tuple[str, ...]  # the names on the way to an entry, without the headings

_PLACEHOLDER = re.compile(r"<(\w+(?:\.\w+)?)>")
_QUOTED_OR_PLACEHOLDER = re.compile(f"{_PLACEHOLDER.pattern}|{QUOTED.pattern}")
_GATHERING = re.compile(r"\sfor\s+(\w+)\s+in\s+(\w+)\s*\)")
_JOINERS = {"sum": " + ", "any": " or ", "all": " and ", "min": ", ", "max": ", "}


def write_out(root: Node, sets: Mapping[str, Members], mistakes: Mistakes) -> Node:
    return _Loops(sets, mistakes).node(root, {}, ())


def _filled(text: str, words: Words) -> str:
    return _PLACEHOLDER.sub(lambda found: words.get(found[1], found[0]), text)


def _filled_formula(formula: str, words: Words) -> str:
    """A detail such as `a + b` is one value, so it goes in with brackets."""
    filled, end = "", 0
    for found in _QUOTED_OR_PLACEHOLDER.finditer(formula):
        filled, end = filled + formula[end : found.start()], found.end()
        text = _filled(found[0], words)
        needs_brackets = found[1] in words and _has_operator(text) and _awaits_value(filled)
        filled += f"({text})" if needs_brackets else text
    return filled + formula[end:]


def _has_operator(text: str) -> bool:
    try:
        tree = parse(_PLACEHOLDER.sub("x", text))
    except ExpressionError:
        return False
    return isinstance(tree, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.Compare | ast.IfExp)


def _awaits_value(start: str) -> bool:
    """Whether a value must come next. If not, a detail such as `+ 5` continues the formula, without brackets."""
    last = re.split(r"[^\w.)\]\"']", start.rstrip()[-20:])[-1]
    return not last or last.rpartition(")")[2] in set(keyword.kwlist) - {"True", "False"}


def _is_formula(path: Path) -> bool:
    match path:
        case ("steps", _) | ("steps", _, "formula") | ("rules", _, "decline_if" | "refer_if"):
            return True
        case ("tables", _, "keys", _, "of") | ("models", _, "inputs", _):
            return True
    return False


def _words(variable: str, members: Members) -> Iterator[Words]:
    for member, details in members.items():
        yield {variable: member, **{f"{variable}.{name}": detail for name, detail in details.items()}}


class _Loops:
    def __init__(self, sets: Mapping[str, Members], mistakes: Mistakes) -> None:
        self.sets, self.mistakes, self.budget = sets, mistakes, Budget(mistakes)

    def node(self, node: Node, words: Words, path: Path) -> Node:
        self.budget.spend(node.line)
        if isinstance(node.value, dict):
            return Node(node.line, mapping(self._entries(node.value, words, path), self.mistakes))
        if isinstance(node.value, list):
            return Node(node.line, [item for child in node.value for item in self._items(child, words, path)])
        return node if node.value is None else Node(node.line, self._text(node.value, node.line, words, path))

    def _entries(self, entries: Mapping[str, Node], words: Words, path: Path) -> Iterator[tuple[str, Node]]:
        for key, child in entries.items():
            if not LOOP.fullmatch(key):
                name = self._text(key, child.line, words)
                yield name, self.node(child, words, path if EACH.fullmatch(name) else (*path, name))
            elif isinstance(child.value, dict):
                for turn in self._turns(key, child.line, words):
                    yield from self._entries(child.value, turn, path)
            else:
                self.mistakes.add(child.line, "this loop needs `name: ...` entries indented under it")

    def _items(self, item: Node, words: Words, path: Path) -> Iterator[Node]:
        if not (isinstance(item.value, dict) and len(item.value) == 1 and LOOP.fullmatch(next(iter(item.value)))):
            yield self.node(item, words, path)
            return
        [(heading, body)] = item.value.items()
        for turn in self._turns(heading, item.line, words):
            for child in body.value if isinstance(body.value, list) else [body]:
                yield from self._items(child, turn, path)

    def _turns(self, heading: str, line: int, words: Words) -> Iterator[Words]:
        _, variable, over, _ = LOOP.split(heading)
        over = _filled(over, words)
        members: Members = self.sets.get(over, {})
        if over.startswith("[") and over.endswith("]"):
            members = {member.strip(): {} for member in over[1:-1].split(",")}
        elif over not in self.sets:
            hint = suggestion(over, self.sets) or "; for the items of a list input, write `each` and its name"
            self.mistakes.add(line, f"{over} is not declared under sets{hint}")
        for turn in _words(variable, members):
            self.budget.spend(line)
            yield {**words, **turn}

    def _text(self, text: str, line: int, words: Words, path: Path = ()) -> str:
        text = (_filled_formula if _is_formula(path) else _filled)(self._gathered(text, line), words)
        self.budget.spend(line, size=len(text))
        for name in _PLACEHOLDER.findall(text):
            variable, _, detail = name.partition(".")
            if variable in words:
                self.mistakes.add(line, f"{words[variable]} has no {detail} under sets")
        return text

    def _gathered(self, text: str, line: int) -> str:
        """Writes out `sum(<coverage>_premium for coverage in coverages)` and its like, innermost first."""
        while found := next((found for found in _GATHERING.finditer(text) if found[2] in self.sets), None):
            start = _opening_bracket(text, found.start())
            function = text[max(start - 3, 0) : max(start, 0)]
            if len(text) > MAX_EXPRESSION_LENGTH:
                break
            if function not in _JOINERS:
                self.mistakes.add(line, f"a formula gathers {found[2]} with one of {', '.join(_JOINERS)}")
                break
            body = text[start + 1 : found.start()].strip()
            varies = found[1] in {name.partition(".")[0] for name in _PLACEHOLDER.findall(body)}
            counts = function == "sum" and body.replace(".", "").isdecimal()
            if not (varies or counts):
                self.mistakes.add(line, f"{body} is the same for all of {found[2]}: write <{found[1]}> in it")
            body = body if re.fullmatch(r"[\w.]+(?:\([^()]*\))?", _PLACEHOLDER.sub("x", body)) else f"({body})"
            self.budget.spend(line, size=len(body) * len(self.sets[found[2]]))
            parts = [_filled_formula(body, words) for words in _words(found[1], self.sets[found[2]])]
            call = function if function in ("min", "max") and len(parts) > 1 else ""
            text = f"{text[: start - 3]}{call}({_JOINERS[function].join(parts)}){text[found.end() :]}"
        return text


def _opening_bracket(text: str, end: int) -> int:
    depth = 0
    for index in range(end - 1, -1, -1):
        depth += (text[index] == ")") - (text[index] == "(")
        if depth < 0:
            return index
    return -1
