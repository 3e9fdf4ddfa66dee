"""A manual's warnings: one for each entry, and none about what the manual itself declares."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from exporter.authoring.manual import Manual
from exporter.authoring.mistakes import Line
from rating_engine.errors import Fault
from rating_engine.plan.checks.strict.readings import readings
from rating_engine.plan.checks.table_cells import title
from rating_engine.plan.checks.table_gaps import missing_rows
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.schema import Input
from rating_engine.plan.values import read_ordinal

_SHOWN = 3
_MAX_COUNTED = 1_000


def warnings_of(
    analysis: Analysis, findings: Iterable[Fault], unused: Sequence[tuple[Line, str]], manual: Manual
) -> tuple[Fault, ...]:
    grouped: dict[tuple[str, int], list[str]] = defaultdict(list)
    for line, message in map(manual.located, (*_gaps(analysis, manual), *findings)):
        grouped[line.order].append(message)
    if unused:
        (line, first), *rest = sorted(unused, key=lambda one: one[0].order)
        others = ", ".join(f"{name} ({at.seen_from(line)})" for at, name in rest)
        grouped[line.order].append(f"{first}: is never used" + (f"; the same goes for {others}" if rest else ""))
    return tuple(
        Fault(Line(number, file).place, _first_of(list(dict.fromkeys(messages)), ". Also, "))
        for (file, number), messages in sorted(grouped.items())
    )


def unused_parts(analysis: Analysis, manual: Manual) -> Iterator[tuple[Line, str]]:
    """A factor that no formula applies is most likely one that was forgotten."""
    used = set(analysis.plan.output_names).union(*analysis.reads.values())
    for section in ("tables", "models", "steps"):
        for part, entry in manual.sections[section]:
            if part.name not in used and part.name not in manual.helpers:
                yield entry.node.line, part.name


def _first_of(texts: Sequence[str], joiner: str) -> str:
    left = len(texts) - _SHOWN
    more = f"{'over ' * (len(texts) >= _MAX_COUNTED)}{left:,} more like that"
    return joiner.join([*texts[:_SHOWN], more] if left > 1 else texts)


def _gaps(analysis: Analysis, manual: Manual) -> Iterator[Fault]:
    """A fallback, a test with `found`, a refused cell and a rule that declines each say that a gap is meant."""
    lookups: dict[str, list[Formula]] = defaultdict(list)
    for formula in dict.fromkeys(reading.formula for reading in readings(analysis)):
        if formula.op in ("lookup", "found"):
            lookups[formula.value[0]].append(formula)
    accepted = _not_declined(analysis)
    for index, table in enumerate(analysis.plan.tables):
        uses = lookups[table.name]
        refusing = {column.name for column in table.columns if column.fallback is None}
        if table.name in manual.imported or any(use.op == "found" for use in uses):
            continue
        if not any(use.value[1] in refusing for use in uses):
            continue
        declared = {}
        for position, key in enumerate(table.keys):
            paths = {use.args[position].value if use.args[position].op == "input" else "" for use in uses}
            if len(paths) == 1 and (path := paths.pop()):
                declared[key.of or key.name] = accepted[path]
        if places := list(islice(missing_rows(table, declared), _MAX_COUNTED)):
            yield Fault(f"tables[{index}]", f"{title(table)} has no row for {_first_of(places, '; nor for ')}", "gap")


def _not_declined(analysis: Analysis) -> Mapping[str, Input]:
    """Each input, less the values that a rule declines whatever else the policy says."""
    inputs = {path: at.input for path, at in analysis.space.inputs.items()}
    tests = [analysis.formula(rule.when, rule.each) for rule in analysis.plan.rules if rule.action == "decline"]
    while tests:
        test = tests.pop()
        if test.op == "or":
            tests += test.args
        elif test.args and test.args[0].op == "input" and not test.args[0].item.chosen_by:
            inputs[test.args[0].value] = _less(inputs[test.args[0].value], test)
    return inputs


def _less(declared: Input, test: Formula) -> Input:
    if test.op != "in" and (len(test.args) != 2 or test.args[1].op != "literal"):
        return declared
    declined = test.value if test.op == "in" else [test.args[1].value]
    if test.op in ("in", "=="):
        values = {
            text: text if declared.type == "text" else read_ordinal(text, declared.type) for text in declared.values
        }
        return declared.replace(values=[text for text, value in values.items() if value not in declined])
    if test.op in ("<", "<="):
        low = declined[0] if test.op == "<" else math.nextafter(declined[0], math.inf)
        return declared.replace(min=low if declared.min is None else max(low, declared.min))
    if test.op in (">", ">="):
        high = declined[0] if test.op == ">" else math.nextafter(declined[0], -math.inf)
        return declared.replace(max=high if declared.max is None else min(high, declared.max))
    return declared
