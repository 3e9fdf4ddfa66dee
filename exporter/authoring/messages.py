"""The expressions that a rule's message shows between braces."""

import re
from collections.abc import Callable

from rating_engine.plan.expressions.syntax import ExpressionError, parse

_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
_ONLY_WORDS = re.compile(r"[\w\s,']*")


def _expression(found: re.Match[str]) -> str:
    """Empty for a doubled brace, and for a remark such as `{see note 4}`."""
    text = " ".join((found[1] or "").split("\n")).strip()
    try:
        parse(text)
    except ExpressionError:
        return "" if _ONLY_WORDS.fullmatch(text) else text
    return text


def with_expressions(message: str, rewritten: Callable[[str], str]) -> str:
    return _BRACES.sub(lambda found: f"{{{rewritten(text)}}}" if (text := _expression(found)) else found[0], message)


def read_message(message: str) -> tuple[str, tuple[str, ...]]:
    """A rule's `message` and `values`."""
    values: dict[str, None] = {}

    def shown(found: re.Match[str]) -> str:
        if text := _expression(found):
            values[text] = None
            return f"{{{text}}}"
        return found[0][0] if found[1] is None else found[0]

    return _BRACES.sub(shown, message.strip()), tuple(values)
