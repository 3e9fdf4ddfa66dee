"""Finds a number such as 1,500 in a formula, where `min(x, 1,500)` would be the least of x, 1 and 500."""

import ast
import re
from itertools import pairwise

from rating_engine.plan.expressions import ExpressionError, parse

_ENDS_IN_DIGITS = re.compile(r"(?<![\w.])[0-9]+$")
_STARTS_WITH_DIGITS = re.compile(r"[0-9]+")


def comma_in_number(formula: str) -> str:
    """Why a comma between two digits is probably not meant to part two values, if it is not."""
    if not re.search(r"[0-9],[0-9]", formula):
        return ""
    try:
        parse(formula)
    except ExpressionError:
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
