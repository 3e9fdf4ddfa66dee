"""The functions with which SAS tidies text before it matches a level, as a table from the text that is sent."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from exporter.errors import ExportError
from exporter.expressions import literal
from exporter.sources.pmml.values import Value, Workspace
from rating_engine.plan.values import is_missing

_BLANKS = "".join(map(chr, range(33)))  # as Java trims them
FUNCTIONS: dict[str, Callable[..., str]] = {
    "uppercase": str.upper,
    "lowercase": str.lower,
    "trimBlanks": lambda text: text.strip(_BLANKS),
    "substring": lambda text, start, length: text[start - 1 : start - 1 + length],
}


def apply(name: str, arguments: Sequence[Value], space: Workspace) -> Value:
    """Text that the file neither lists nor holds the result against is refused, since it might tidy to any level."""
    if len(arguments) != (3 if name == "substring" else 1):
        raise ExportError(f"function {name} is given {len(arguments)} arguments")
    subject, numbers = arguments[0], [_whole(one, least) for one, least in zip(arguments[1:], (1, 0), strict=False)]
    if subject.type != "text":
        raise ExportError(f"function {name} of a {subject.type} cannot be exported; pass the field as text")
    sent, earlier = subject.tidied or (subject, str)

    def tidy(text: str) -> str:
        return FUNCTIONS[name](earlier(text), *numbers)

    if sent.constant is not None:
        return Value(literal(tidy(sent.constant)), "text", levels=(tidy(sent.constant),))
    matched = space.matched.setdefault(sent.text, set())
    if not sent.levels and sent.text not in space.spellings:
        return replace(sent, tidied=(sent, tidy), matched=matched)  # the first reading only gathers the levels
    # The middle of a code tells nothing of the text that is sent.
    spellings = sent.levels or sorted(space.spellings[sent.text] | sent.matched) * (numbers[:1] in ([], [1]))
    rows = {text: tidy(text) for text in spellings if not is_missing(tidy(text))}
    if not rows:
        raise ExportError("the file lists no values for the text that it tidies; list them with levels=")
    table = space.lookup(
        f"{'_'.join(sorted(sent.sources))}_tidied", [(sent, {"cells": list(rows)})], [*rows.values()], "text"
    )
    # Without a row the table refuses the policy, where the file's rule for a missing value would price it.
    return replace(table, absent=sent.absent, tidied=(sent, tidy), matched=matched)


def _whole(value: Value, least: int) -> int:
    if value.constant is None or value.type == "text" or float(value.constant) % 1 or float(value.constant) < least:
        raise ExportError("function substring can be exported only with a fixed start, from 1, and a fixed length")
    return int(float(value.constant))
