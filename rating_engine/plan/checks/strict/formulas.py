"""Formulas that are valid, but do not say what they seem to."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from rating_engine.errors import Fault
from rating_engine.plan.checks.strict.readings import Reading, expressions
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import Formula, lists_to
from rating_engine.plan.expressions.syntax import QUOTED, percent_slip
from rating_engine.plan.schema import PlanFields

_ENDS_IN_DIGITS = re.compile(r"(?<![\w.])[0-9]+$")
_STARTS_WITH_DIGITS = re.compile(r"[0-9]+")
_DATE = re.compile(r"(?<![\w.])(?:19|20)[0-9]{2}-(?:1[0-2]|[1-9])-[1-3]?[0-9](?![\w.])")
# For each connective: the test that it cannot make of two values, what then results, and the one that can.
_EXCLUSIVE = {"and": ("==", "false", "or"), "or": ("!=", "true", "and")}


def misread_numbers(plan: PlanFields) -> Iterator[Fault]:
    """`x * 10% + fee` is a remainder, `min(x, 1,500)` is the least of x, 1 and 500, and `2027-10-15` is 2002."""
    texts = {written.path: written.text for written in expressions(plan)}
    for t, table in enumerate(plan.tables):
        texts |= {f"tables[{t}].keys[{k}].of": key.of for k, key in enumerate(table.keys)}
    for path, text in texts.items():
        if cause := percent_slip(text) or _comma_in_number(text) or _bare_date(text) or _joined_texts(text):
            yield Fault(path, cause, "formula_slip")


def _bare_date(formula: str) -> str:
    found = _DATE.search(QUOTED.sub("x", formula))
    return f'{found[0]} would be read as a subtraction: write a date as date("2027-01-31")' if found else ""


def _joined_texts(formula: str) -> str:
    """Python joins two texts that have no comma between them."""
    if re.search(r"\x00\s*\x00", QUOTED.sub("\x00", formula)):
        return "two texts stand side by side, and would be read as one: put a comma between them"
    return ""


def settled_in_advance(readings: Sequence[Reading]) -> Iterator[Fault]:
    """`x != "A" or x != "B"` is always true, and `clip(x, 500, 100)` is always 100."""
    for formula, written, *_ in readings:
        if formula.op in _EXCLUSIVE:
            test, outcome, other = _EXCLUSIVE[formula.op]
            tests = [part.args for part in _operands(formula) if part.op == test]
            seen: dict[str, object] = {}
            for value, literal in tests:
                if literal.op == "literal" and seen.setdefault(value.text, literal.value) != literal.value:
                    cause = f"{formula.text} is always {outcome}; did you mean {other}?"
                    yield Fault(written.path, cause, "formula_slip")
        match formula.syntax:
            case ast.Call(
                ast.Name("clip"), [_, ast.Constant(int() | float() as low), ast.Constant(int() | float() as high)]
            ) if low > high:
                yield Fault(
                    written.path, f"{formula.text} is always {high}; give the lower limit first", "formula_slip"
                )


def _operands(formula: Formula) -> Iterator[Formula]:
    """All that a chain of `and`, or of `or`, joins."""
    for arg in formula.args:
        yield from _operands(arg) if arg.op == formula.op else [arg]


def _comma_in_number(formula: str) -> str:
    """Why a comma between two digits is probably not meant to part two values, if it is not."""
    if not re.search(r"[0-9],[0-9]", formula):
        return ""
    source = f"({formula}\n)"
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Name("min" | "max"), items):
                gathers = True
            case ast.List(items) | ast.Tuple(items):
                gathers = False
            case _:
                continue
        pairs = list(pairwise(items))
        tight = [(a, b) for a, b in pairs if (a.end_lineno, a.end_col_offset) == (b.lineno, b.col_offset - 1)]
        for a, b in tight:
            left = _ENDS_IN_DIGITS.search(ast.get_source_segment(source, a) or "")
            right = _STARTS_WITH_DIGITS.match(ast.get_source_segment(source, b) or "")
            # Only a list that is written without spaces throughout, such as [250,500], is clearly a list.
            if left and right and (gathers or len(tight) < len(pairs) or right[0].startswith("00")):
                return (
                    f"{left[0]},{right[0]} would be read as two numbers: write a number without commas, "
                    "or put a space after a comma that parts two"
                )
    return ""


def loops_that_miss_their_item(analysis: Analysis, readings: Sequence[Reading]) -> Iterator[Fault]:
    """In a loop, a bare name and a table's own key are read outside it, even if the item has a field of that name."""
    space = analysis.space
    own_keys = set(space.checked.values())
    for loop, written in dict.fromkeys((one.formula, one.written) for one in readings if one.formula.op == "over"):
        assert loop.loop
        function, items = loop.value
        # A loop over `sites.buildings` goes through the sites too.
        lists = set(lists_to(items)) - set(lists_to(loop.loop.holder.items))
        fields = {field.name for path in lists for field in space.lists[path].fields}
        fields |= {name for name, part in space.definitions.items() if part.each in lists}
        body, condition = loop.args
        for whole in (body, *condition.args):
            inside = _written_in(whole, own_keys)
            reads_item = loop.loop.item in whole.free
            # The least or greatest of something that is the same for every item is never what was wanted.
            is_pointless = whole is body and not reads_item and function in ("min", "max", "mean", "highest", "lowest")
            causes = []
            for lookup in (part for part in inside if part.op in ("lookup", "found")):
                table = space.tables[lookup.value[0]]
                for key, value in zip(table.keys, lookup.args, strict=True):
                    if value in own_keys and ((name := _outer_name(value, fields)) or is_pointless):
                        causes.append(
                            f"in the loop over {items}, table {table.name} reads {name or value.text} from outside the "
                            f"loop; give its key at the call, as in {table.name}({key.name}=x.{name or 'field'}) "
                            f"for x in {items}, or as {table.name}({key.name}={value.text}) if that is meant"
                        )
            if not causes and not reads_item and (name := _outer_name(whole, fields, in_keys=False)):
                causes.append(
                    f"in the loop over {items}, {name} is not the item's {name}; write x.{name} for x in {items}, "
                    f"or give the other {name} a step of its own"
                )
            yield from (Fault(written.path, cause, "formula_slip") for cause in causes)


def _written_in(whole: Formula, own_keys: set[Formula]) -> list[Formula]:
    """A loop's parts, with those of the loops that are written inside it. A table's key may hold a loop of its own."""
    parts = list(whole.parts(stop_at=("over",)))
    in_keys = {part for key in parts if key in own_keys and key.op != "input" for part in key.parts()}
    inner = [part for part in parts if part.op == "over" and part not in in_keys]
    return parts + [part for loop in inner for arg in loop.args for part in _written_in(arg, own_keys)]


def _outer_name(formula: Formula, fields: set[str], in_keys: bool = True) -> str:
    """A name that is read from outside the loop, though the loop's item has one like it."""
    for part in formula.parts(stop_at=("over",) if in_keys else ("over", "lookup", "found")):
        if (
            part.op in ("input", "named")
            and not (part.in_loop or part.item.chosen_by or isinstance(part.syntax, ast.Attribute))
            and (name := part.value.rpartition(".")[2]) in fields
        ):
            return str(name)
    return ""
