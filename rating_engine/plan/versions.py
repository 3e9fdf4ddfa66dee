"""Finds what a plan uses that format version 1 cannot hold."""

import re
from collections.abc import Iterator
from functools import cache

from rating_engine.plan.expressions.functions import FUNCTIONS, FUNCTIONS_OF_1
from rating_engine.plan.expressions.syntax import QUOTED
from rating_engine.plan.schema import SINCE_2, Part, PlanFields

_FORMULAS = ("formula", "when", "of", "offset")
_CALL = re.compile(r"(\w+)\s*\(")


def needs_version_2(plan: PlanFields) -> Iterator[str]:
    """The paths of the fields and formulas in question."""
    return _newer(plan, FUNCTIONS - FUNCTIONS_OF_1 - {table.name for table in plan.tables})


def _newer(part: Part, functions: set[str]) -> Iterator[str]:
    for name, value in vars(part).items():
        if (name in _fields_since_2(type(part)) and value != type(part).model_fields[name].default) or (
            name in _FORMULAS and functions.intersection(_CALL.findall(QUOTED.sub("", value)))
        ):
            yield name
        elif isinstance(value, Part):
            yield from (f"{name}.{path}" for path in _newer(value, functions))
        elif isinstance(value, tuple) and value and isinstance(value[0], Part):
            yield from (f"{name}[{i}].{path}" for i, one in enumerate(value) for path in _newer(one, functions))


@cache
def _fields_since_2(part: type[Part]) -> frozenset[str]:
    return frozenset(name for name, field in part.model_fields.items() if SINCE_2 in field.metadata)
