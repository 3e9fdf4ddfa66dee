"""Writes out `for coverage in coverages:`, so that a calculation for several coverages is typed once."""

import ast
import keyword
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from exporter.authoring.declarations import is_formula, is_message
from exporter.authoring.document import EACH, LOOP, Budget, Node, mapping
from exporter.authoring.filters import settled
from exporter.authoring.messages import with_expressions
from exporter.authoring.mistakes import Line, Mistakes
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.expressions.syntax import QUOTED, ExpressionError, parse
from rating_engine.plan.limits import MAX_EXPRESSION_LENGTH

Words = Mapping[str, str]  # what stands for `coverage` and `coverage.letter`
Members = Mapping[str, Words]  # a set's members, with the details of each
Path = tuple[str, ...]  # the names on the way to an entry, without the headings

_PLACEHOLDER = re.compile(r"<(\w+(?:\.\w+)?)>")
_QUOTED_OR_PLACEHOLDER = re.compile(f"{_PLACEHOLDER.pattern}|{QUOTED.pattern}")
_GATHERING = re.compile(r"\sfor\s+(\w+)\s+in\s+(\w+\b(?!\.)|\[[^\]]*\])")
_COUNT = re.compile(r"(?<![\w.])count\(\s*(\w+)\s*\)")
_ONE_VALUE = re.compile(r"[\w.]+(?:\([^()]*\))?")
_JOINERS = {"sum": " + ", "product": " * ", "any": " or ", "all": " and "}
_OF_NOTHING = {"sum": "0", "product": "1", "any": "False", "all": "True"}
_FUNCTIONS = (*_JOINERS, "count", "min", "max", "mean")


class Turn(NamedTuple):
    """One member of a loop. `condition` is the part of the filter that only a policy can settle."""

    words: Words
    condition: str


def write_out(root: Node, sets: Mapping[str, Members], own_sets: Mapping[str, Members], mistakes: Mistakes) -> Node:
    """`own_sets` are the sets as this file knew them, before another manual changed them."""
    return _Loops(sets, own_sets, mistakes).node(root, {}, ())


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


def _words(variable: str, members: Members) -> Iterator[Words]:
    for member, details in members.items():
        yield {variable: member, **{f"{variable}.{name}": detail for name, detail in details.items()}}


class _Loops:
    def __init__(self, sets: Mapping[str, Members], own_sets: Mapping[str, Members], mistakes: Mistakes) -> None:
        self.sets, self.own_sets, self.mistakes, self.budget = sets, own_sets, mistakes, Budget(mistakes)
        self.choices: dict[str, set[str]] = defaultdict(set)  # all that each word can be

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
                for turn in self._heading(key, child.line, words, are_rules=path == ("rules",)):
                    for name, node in self._entries(child.value, turn.words, path):
                        yield name, _only_if(turn.condition, node) if turn.condition else node
            else:
                self.mistakes.add(child.line, "this loop needs `name: ...` entries indented under it")

    def _items(self, item: Node, words: Words, path: Path) -> Iterator[Node]:
        if not (isinstance(item.value, dict) and len(item.value) == 1 and LOOP.fullmatch(next(iter(item.value)))):
            yield self.node(item, words, path)
            return
        [(heading, body)] = item.value.items()
        for turn in self._heading(heading, item.line, words):
            for child in body.value if isinstance(body.value, list) else [body]:
                yield from self._items(child, turn.words, path)

    def _heading(self, heading: str, line: Line, words: Words, are_rules: bool = False) -> Iterator[Turn]:
        found = LOOP.fullmatch(heading)
        assert found
        variable, over, condition = found.groups()
        for turn in self._turns(variable, over, condition, line, words):
            if turn.condition and not are_rules:
                cause = "is not settled by the set, so it belongs in a formula, as in `... if condition else 0`"
                self.mistakes.add(line, f"{condition} {cause}")
            yield turn

    def _turns(self, variable: str, over: str, condition: str | None, line: Line, words: Words) -> Iterator[Turn]:
        over = _filled(over, words)
        members: Members = self.sets.get(over, {})
        if over.startswith("[") and over.endswith("]"):
            members = {member.strip(): {} for member in over[1:-1].split(",")}
        elif over not in self.sets:
            hint = suggestion(over, self.sets) or "; for the items of a list input, write `each` and its name"
            self.mistakes.add(line, f"{over} is not declared under sets{hint}")
        for own in (*_words(variable, members), *_words(variable, self.own_sets.get(over, {}))):
            for word, text in own.items():
                self.choices[word].add(text)
        for own in _words(variable, members):
            self.budget.spend(line)
            turn = {**words, **own}
            if passes := self._passes(condition, line, turn) if condition else True:
                yield Turn(turn, passes if isinstance(passes, str) else "")

    def _passes(self, condition: str, line: Line, words: Words) -> bool | str:
        try:
            return settled(condition, words, self.choices, lambda text: self._formula(text, line, words))
        except ExpressionError as error:
            self.mistakes.add(line, f"if {condition}: {error}")
            return True

    def _text(self, text: str, line: Line, words: Words, path: Path = ()) -> str:
        if is_formula(path):
            text = self._formula(text, line, words)
        elif is_message(path):
            text = _filled(with_expressions(text, lambda shown: self._formula(shown, line, words)), words)
        else:
            text = _filled(text, words)
        self.budget.spend(line, size=len(text))
        self._check_details(text, line, words)
        return text

    def _check_details(self, text: str, line: Line, words: Words) -> None:
        for name in _PLACEHOLDER.findall(text):
            variable, _, detail = name.partition(".")
            if variable in words:
                self.mistakes.add(line, f"{words[variable]} has no {detail} under sets")

    def _formula(self, text: str, line: Line, words: Words) -> str:
        return _filled_formula(self._gathered(text, line, words), words)

    def _gathered(self, text: str, line: Line, words: Words, depth: int = 0) -> str:
        """Writes out `sum(<coverage>_premium for coverage in coverages)` and its like, outermost first."""
        self.budget.spend(line, depth)
        for found in reversed(list(_COUNT.finditer(_without_quotes(text)))):
            if found[1] in self.sets:
                text = f"{text[: found.start()]}{len(self.sets[found[1]])}{text[found.end() :]}"
        while len(text) <= MAX_EXPRESSION_LENGTH:
            bare = _without_quotes(text)
            loops = [found for found in _GATHERING.finditer(bare) if found[2] in self.sets or found[2][0] == "["]
            if not loops:
                break
            (start, end), found = min(((_brackets(bare, one.start()), one) for one in loops), key=lambda one: one[0])
            function = re.split(r"\W", text[: max(start, 0)])[-1]
            if function not in _FUNCTIONS or end < 0:
                self.mistakes.add(line, f"a formula gathers {found[2]} with one of {', '.join(_FUNCTIONS)}")
                break
            call = self._call(function, text[start + 1 : end], found.start() - start - 1, line, words, depth)
            text = f"{text[: start - len(function)]}{call}{text[end + 1 :]}"
        return text

    def _call(self, function: str, inside: str, at: int, line: Line, words: Words, depth: int) -> str:
        """`inside` stands between a function's brackets, and has its loop over a set `at` this place."""
        first = _top_level(inside, "for")
        second = first + 3 + _top_level(inside[first + 3 :], "for")
        body, clause, later = inside[:first].strip(), inside[first:second], inside[second:]
        if function == "count" and (body.isidentifier() or _PLACEHOLDER.fullmatch(body)):
            function, body = "sum", "1"
        if function == "count" or (later and function == "mean"):
            cause = "one for" if function == "mean" else "the members themselves, as in count(c for c in coverages)"
            self.mistakes.add(line, f"{function} takes {cause}")
            return "0"
        if later:  # the first loop holds the others
            return f"{function}({function}({body} {later}) {clause})"
        found = _GATHERING.match(inside, at)
        assert found
        variable, over = found.groups()
        condition = re.sub(r"^if\b", "", inside[found.end() :].strip()).strip()
        is_number = function == "sum" and body.replace(".", "").isdecimal()
        if not (condition or is_number or re.search(rf"<{variable}[.>]|\sif\s.*\b{variable}\b|\(1 for ", body, re.S)):
            self.mistakes.add(line, f"{body} is the same for all of {over}: write <{variable}> in it")
        body = body if _ONE_VALUE.fullmatch(_PLACEHOLDER.sub("x", body)) else f"({body})"
        parts = []
        for turn in self._turns(variable, over, condition, line, words):
            self.budget.spend(line, size=len(body))
            part = _filled_formula(self._gathered(body, line, turn.words, depth + 1), turn.words)
            self._check_details(part, line, turn.words)
            parts.append((part, turn.condition and f"({turn.condition})"))
        if not parts and function not in _JOINERS:
            self.mistakes.add(line, f"none of {over} passes the filter, so there is no {function}")
            return "0"
        return _together(function, parts)


def _together(function: str, parts: Sequence[tuple[str, str]]) -> str:
    """One formula for some values, each with the condition on which it counts, or with none."""
    if function in _JOINERS:
        nothing = _OF_NOTHING[function]
        terms = [f"({value} if {test} else {nothing})" if test else value for value, test in parts]
        return f"({_JOINERS[function].join(terms) or nothing})"
    if function == "mean":
        return f"({_together('sum', parts)} / {_together('sum', [('1', test) for _, test in parts])})"
    # A value that does not count gives way to one that does. If none does, the division refuses the policy.
    last, last_test = parts[-1]
    earlier = "".join(f"{value} if {test} else " for value, test in parts[:-1])
    stand_in = next((value for value, test in parts if not test), f"{earlier}{last} if 1 / {last_test} > 0 else {last}")
    terms = [f"({value} if {test} else {stand_in})" if test else value for value, test in parts]
    return f"{function if parts[1:] else ''}({', '.join(terms)})"


def _only_if(condition: str, node: Node) -> Node:
    """A rule, or a heading over rules, that applies only where a condition holds."""
    settings = {}
    for name, child in node.settings.items():
        is_test = name in ("decline_if", "refer_if") and isinstance(child.value, str)
        settings[name] = (
            Node(child.line, f"({condition}) and ({child.value})") if is_test else _only_if(condition, child)
        )
    return Node(node.line, settings) if settings else node


def _without_quotes(text: str) -> str:
    return QUOTED.sub(lambda found: "'" * len(found[0]), text)


def _depths(text: str) -> list[int]:
    """How many brackets are open after each character."""
    return list(accumulate((character == "(") - (character == ")") for character in text))


def _brackets(text: str, at: int) -> tuple[int, int]:
    """Where the brackets around a place open and close, or -1."""
    depths = _depths(text)
    start = next((index for index in range(at, -1, -1) if text[index] == "(" and depths[index] == depths[at]), -1)
    return start, next((index for index in range(at, len(text)) if depths[index] < depths[at]), -1)


def _top_level(text: str, word: str) -> int:
    """Where a word first stands outside brackets and quotes, or else the text's length."""
    depths = _depths(bare := _without_quotes(text))
    return next((found.start() for found in re.finditer(rf"\b{word}\b", bare) if not depths[found.start()]), len(text))
