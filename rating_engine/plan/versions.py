"""Finds what a plan uses that format version 1 cannot hold."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from rating_engine.plan.expressions.functions import AGGREGATES, FUNCTIONS, FUNCTIONS_OF_1
from rating_engine.plan.expressions.syntax import QUOTED, ExpressionError, parse
from rating_engine.plan.schema import SINCE_2, Part, PlanFields
from rating_engine.plan.values import WILDCARD

_FORMULAS = ("formula", "when", "of", "offset")
_DATE_OF_PARTS = re.compile(r"\bdate\s*\((?![\s(]*(?:x\s*=\s*)?\))")  # once quoted text is taken out
_CALL = re.compile(r"(\w+)\s*\(")


def needs_version_2(plan: PlanFields) -> Iterator[str]:
    """The paths of the fields and formulas in question."""
    return _newer(plan, FUNCTIONS - FUNCTIONS_OF_1 - {table.name for table in plan.tables})


def _newer(part: Part, functions: set[str]) -> Iterator[str]:
    for name, value in vars(part).items():
        if name in _fields_since_2(type(part)):
            yield from [name] if value != type(part).model_fields[name].default else ()
        elif name in _FORMULAS:
            yield from [name] if _is_newer_formula(value, functions) else ()
        elif (name == "fields" and any(field.type == "list" for field in value)) or (
            name == "cells" and vars(part).get("match") == "interpolate" and WILDCARD in value
        ):
            yield name
        elif isinstance(value, Part):
            yield from (f"{name}.{path}" for path in _newer(value, functions))
        elif isinstance(value, tuple) and value and isinstance(value[0], Part):
            yield from (f"{name}[{i}].{path}" for i, one in enumerate(value) for path in _newer(one, functions))


def _is_newer_formula(formula: str, functions: set[str]) -> bool:
    bare = QUOTED.sub("", formula)
    if functions.intersection(_CALL.findall(bare)) or _DATE_OF_PARTS.search(bare):
        return True
    with suppress(ExpressionError):
        loops = (
            [node for node in ast.walk(parse(formula)) if isinstance(node, ast.GeneratorExp)] if "for" in bare else []
        )
        return any(len(loop.generators) > 1 or any(map(_is_loop, ast.walk(loop))) for loop in loops)
    return False


def _is_loop(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name(name), [_]):
            return name in AGGREGATES and name in FUNCTIONS_OF_1
    return False


@cache
def _fields_since_2(part: type[Part]) -> frozenset[str]:
    return frozenset(name for name, field in part.model_fields.items() if SINCE_2 in field.metadata)
