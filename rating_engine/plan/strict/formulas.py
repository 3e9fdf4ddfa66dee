"""Formulas that are valid, but do not say what they seem to."""

from collections.abc import Iterator, Sequence

from rating_engine.plan.analysis import Analysis
from rating_engine.plan.expressions import percent_slip
from rating_engine.plan.formula import Formula
from rating_engine.plan.schema import Plan
from rating_engine.plan.strict.finding import Finding
from rating_engine.plan.strict.readings import Reading, expressions, parts


def percentages(plan: Plan) -> Iterator[Finding]:
    """`x * 10% + fee` is a remainder."""
    texts = {written.path: written.text for written in expressions(plan)}
    for t, table in enumerate(plan.tables):
        texts |= {f"tables[{t}].keys[{k}].of": key.of for k, key in enumerate(table.keys)}
    for path, text in texts.items():
        if cause := percent_slip(text):
            yield Finding("percent", path, cause)


def loops_that_miss_their_item(analysis: Analysis, readings: Sequence[Reading]) -> Iterator[Finding]:
    """In a loop, a bare name and a table's own key are read outside it, even if the item has a field of that name."""
    space = analysis.space
    own_keys = set(space.checked.values())
    for loop, written in dict.fromkeys((one.formula, one.written) for one in readings if one.formula.op == "over"):
        function, items = loop.value
        fields = {field.name for field in space.lists[items].fields}
        fields |= {name for name, part in space.definitions.items() if part.each == items}
        body, condition = loop.args
        for whole in (body, *condition.args):
            inside = list(parts(whole, stop_at=("over",)))  # a table's key may hold a loop of its own
            reads_item = any(part.in_loop for part in inside)
            # The least or greatest of something that is the same for every item is never what was wanted.
            is_pointless = whole is body and not reads_item and function in ("min", "max", "mean")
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
            yield from (Finding("loop", written.path, cause) for cause in causes)


def _outer_name(formula: Formula, fields: set[str], in_keys: bool = True) -> str:
    """A name that is read from outside the loop, though the loop's item has one like it."""
    for part in parts(formula, stop_at=("over",) if in_keys else ("over", "lookup", "found")):
        if part.op in ("input", "named") and not part.in_loop and (name := part.value.rpartition(".")[2]) in fields:
            return str(name)
    return ""
