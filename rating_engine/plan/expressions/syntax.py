"""Expression text: parsing against an allow-list, and rewriting names."""

import ast
import keyword
import math
import re
import unicodedata
import warnings
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache

from rating_engine.errors import RatingError
from rating_engine.plan.limits import MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_LENGTH, MAX_INTEGER

OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_ALLOWED = {
    *OPERATORS,
    *(ast.Constant, ast.Name, ast.Attribute, ast.Call, ast.keyword, ast.List, ast.Tuple, ast.Load, ast.Store),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.GeneratorExp, ast.comprehension),
    *(ast.UAdd, ast.USub, ast.Not, ast.And, ast.Or, ast.In, ast.NotIn),
}
QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_PERCENT = re.compile(
    r"""(?<![\w.])(?P<number>[0-9]+\.?[0-9]*|\.[0-9]+)(?:%(?![0-9.])|\s+%(?!\s*[\w.(]))  # 10%, but not 10 % 3
    |%\s*(?:\+|-\s|-[^\W\d])  # load% + fee, but not x % -3""",
    re.VERBOSE,
)
_HINTS: dict[type[ast.AST], str] = {
    ast.BitXor: "^ is not an operator here; a power is **",
    ast.BitAnd: "& is not an operator here; use and",
    ast.BitOr: "| is not an operator here; use or",
    ast.Is: "is cannot be used here; use == or missing(x)",
    ast.IsNot: "is not cannot be used here; use != or not missing(x)",
    ast.Subscript: "[...] cannot pick from a table; write table(key).column",
    ast.ListComp: "write a loop without square brackets: sum(v.premium for v in vehicles)",
}


class ExpressionError(RatingError):
    """An expression cannot be read, or makes no sense in its plan. `unknown` is a name that the plan lacks."""

    def __init__(self, message: str, unknown: str = "") -> None:
        super().__init__(message)
        self.unknown = unknown


class _AsWritten(float):
    """A number such as 100.00 or 1e3, which is spelled as it was written, since `allocate` goes by its places."""

    def __init__(self, written: str) -> None:
        self.written = written

    def __repr__(self) -> str:
        return self.written


def parse(text: str) -> ast.expr:
    """The tree is shared between callers, who must not change it."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise ExpressionError(f"is longer than {MAX_EXPRESSION_LENGTH:,} characters; split it into steps")
    return _parse_once(text)


def _parse(text: str) -> ast.expr:
    if not text.strip():
        raise ExpressionError("is empty")
    if "#" in QUOTED.sub("", text):  # Python would drop the rest of the line
        raise ExpressionError("has a # in it, and a formula cannot hold comments")
    try:
        with warnings.catch_warnings(action="error"):
            # The brackets let a formula run over several lines; a stray one could then close them.
            tree = ast.parse(f"({text}\n)", mode="eval").body
            ast.parse(f"[{text}\n]", mode="eval")
    except (SyntaxError, ValueError, Warning) as error:
        cause = getattr(error, "msg", str(error))
        cause = "its brackets do not match" if re.search("parenthes|unmatched|never closed", cause) else cause
        raise ExpressionError(f"cannot read {_shorten(text)!r}: {percent_slip(text) or cause}") from None
    except (RecursionError, MemoryError):
        raise ExpressionError("is nested too deeply; split it into steps") from None
    pending: list[tuple[ast.AST, int]] = [(tree, 1)]
    lines = f"({text}".encode().splitlines()
    while pending:
        node, depth = pending.pop()
        if depth > MAX_EXPRESSION_DEPTH:
            raise ExpressionError(f"is nested more than {MAX_EXPRESSION_DEPTH} deep; split it into steps")
        if type(node) not in _ALLOWED:
            raise ExpressionError(_HINTS.get(type(node), f"{type(node).__name__} is not part of the language"))
        if isinstance(node, ast.Constant):
            _check_literal(node.value)
            if isinstance(node.value, float):
                written = lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()
                node.value = node.value if _places(written) == _places(repr(node.value)) else _AsWritten(written)
        pending.extend((child, depth + 1) for child in ast.iter_child_nodes(node))
    return tree


_parse_once = lru_cache(maxsize=4096)(_parse)


def _places(number: str) -> int:
    digits, _, power = number.replace("_", "").lower().partition("e")
    return max(0, len(digits.partition(".")[2]) - int(power or 0))


def percent_slip(text: str) -> str:
    """Why a `%` that is written as a percentage is not one, if the text has such a `%`."""
    if "%" not in text or not (found := _PERCENT.search(QUOTED.sub("x", text))):
        return ""
    advice = f"write {number}% as {Decimal(number) / 100:f}" if (number := found["number"]) else "divide by 100"
    return f"% in a formula is a remainder, not a percentage; {advice}"


def _check_literal(value: object) -> None:
    if not isinstance(value, str | int | float):
        raise ExpressionError(f"{value!r} is not a number, text, True or False")
    if isinstance(value, int) and abs(value) > MAX_INTEGER:
        raise ExpressionError("a whole number must be below 2^53; write a larger one as 1e16")
    if isinstance(value, float) and not math.isfinite(value):
        raise ExpressionError("a number is too large")


def _shorten(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:77]}..."


def _read_names(tree: ast.expr) -> list[ast.Name]:
    """Names that are read, in the order written: not functions, called tables or loop variables."""
    nodes = list(ast.walk(tree))
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    bound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    found = [node for node in nodes if isinstance(node, ast.Name) and id(node) not in called and node.id not in bound]
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def names(text: str) -> set[str]:
    return {node.id for node in _read_names(parse(text))}


def operations(text: str) -> set[str]:
    """The operators that an expression uses, and the functions and tables that it calls."""
    nodes = list(ast.walk(parse(text)))
    called = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    return called | {OPERATORS[type(node)] for node in nodes if type(node) in OPERATORS}


def rename(text: str, replacements: Mapping[str, str]) -> str:
    """Puts an expression in place of each name given."""
    if not names(text) & replacements.keys():
        return text
    tree = _parse(text)
    targets = {id(node) for node in _read_names(tree) if node.id in replacements}

    class Replace(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return _parse(replacements[node.id]) if id(node) in targets else node

    return ast.unparse(Replace().visit(tree))


def is_identifier(text: str) -> bool:
    # Python's parser normalises names, so any other spelling could not be referred to.
    return text.isidentifier() and not keyword.iskeyword(text) and unicodedata.is_normalized("NFKC", text)


def identifier(text: str) -> str:
    """A legal name for a column such as `Veh.Age` or `class`."""
    if is_identifier(text):
        return text
    letters = "".join(c if f"_{c}".isidentifier() else " " for c in unicodedata.normalize("NFKC", text))
    name = "_".join(letters.split()) or "x"
    return f"{name}_" if keyword.iskeyword(name) else name if is_identifier(name) else f"_{name}"
