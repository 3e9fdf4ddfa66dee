"""The order of calculation, and one policy worked through it."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import rating_engine
from exporter.analysis.factors import only_checks, replaced, rounded_models
from exporter.analysis.plans import listed
from exporter.errors import ExportError
from exporter.review.listings import Listing
from exporter.review.manual.models import Shown
from exporter.review.manual.rate_pages import column_values
from exporter.review.manual.sheets import Sheet, as_printed, figures
from rating_engine.errors import PolicyError
from rating_engine.parity.boundary import boundary_policies
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.syntax import parse
from rating_engine.plan.schema import REFERENCE_CASE, Model, Step
from rating_engine.scoring.engine import Engine
from rating_engine.worksheet import Line

_NOTATION = {
    "round": (
        "round(x, 2)",
        'To two places, with a half going away from zero; or "up", "down" or "half_even" if it says so',
    ),
    "whole": ("round(x)", "To a whole number, with a half going away from zero"),
    "boolean": ("alarm × 0.1", "In arithmetic, yes or true counts as 1, and no or false as 0"),
    "clip": ("clip(x, low, high)", "x, but no less than low and no more than high"),
    "if": ("a if test else b", "a where the test holds, and otherwise b. == is equal to, and != is not equal to"),
    "for": ("sum(d.points for d in drivers)", "Over each item d of a list, or those that pass the test after if"),
    "count": ("count(drivers)", "The number of items"),
    "first": ("first(…).age", "The age of the first item that passes the test"),
    "highest": ("highest(drivers.points).age", "The age of the item with the greatest value, the first if several tie"),
    "lowest": ("lowest(drivers.points).age", "The age of the item with the least value, the first if several tie"),
    "rank": ("rank(x)", "The item's place by x, from 1 for the greatest, with ties in the order listed"),
    "position": ("position()", "The item's place in its list, from 1"),
    "allocate": ("allocate(total, weight)", "The item's share, rounded down; the largest remainders take what is left"),
    "missing": ("missing(x)", "Whether the policy leaves x out"),
    "found": ("found(table)", "Whether the table lists a row for the policy"),
    "years": ("years(start, end)", "Completed years between two dates"),
    "months": ("months(start, end)", "Completed months between two dates"),
    "add_months": ("add_months(date, n)", "The same day n months later, or that month's last"),
    "floor": ("floor(x)", "x rounded down to a whole number"),
    "log": ("log(x)", "The natural logarithm"),
}


def notation_sheet(analysis: Analysis) -> Sheet:
    plan = analysis.plan
    keys = (key.of for table in plan.tables for key in table.keys)
    formulas = " ".join((*(step.formula for step in plan.steps), *(rule.when for rule in plan.rules), *keys))
    used = set(re.findall(r"\w+(?=\()|\bif\b|\bfor\b", formulas))
    trees = (node for step in plan.steps for node in ast.walk(parse(step.formula)) if isinstance(node, ast.Call))
    used |= {"whole" for call in trees if ast.unparse(call.func) == "round" and not call.args[1:]}
    used |= {at.input.type for at in analysis.space.inputs.values()} & {"boolean"}
    rows = [row for word, row in _NOTATION.items() if word in used]
    return Sheet("Notation", "How to read the formulas.", Listing(["Written", "Means"], rows))


def calculation_sheet(analysis: Analysis, shown: Mapping[str, Shown]) -> Sheet:
    plan, rows = analysis.plan, list[list[Any]]()
    for name in _in_order(analysis):
        part = analysis.space.definitions[name]
        formula = as_printed(part.formula) if isinstance(part, Step) else _model_formula(part, shown)
        is_output = "yes" * (name in plan.output_names)
        rows.append([len(rows) + 1, name, part.each, formula, is_output, getattr(part, "description", "")])
    note = (
        "The order of calculation, from the top down. A name is an input, an earlier step, or the policy's entry in "
        "the table of that name; table.column is one of its columns, and table(value) looks up that value. Carry "
        "every digit, and round only where a step says so."
    )
    listing = Listing(["No.", "Step", "For each of", "Formula", "Output", "Description"], rows)
    return Sheet("Calculation", note, listing.without_empty_columns())


def _in_order(analysis: Analysis) -> list[str]:
    """As the author wrote them, but each after all that it reads, and a model just before it is needed."""
    plan, done = analysis.plan, dict[str, None]()
    models = {model.name for model in plan.models} | {step.name for step in rounded_models(analysis)}
    written = sorted([*(step.name for step in plan.steps), *(m.name for m in plan.models)], key=models.__contains__)
    places = {name: place for place, name in enumerate(written)}
    waiting = written[::-1]
    while waiting:
        needed = sorted(analysis.reads[waiting[-1]] & places.keys() - done.keys(), key=places.__getitem__)
        if needed:
            waiting.append(needed[0])
        else:
            done[waiting.pop()] = None
    return list(done)


def _model_formula(model: Any, shown: Mapping[str, Shown]) -> str:
    assert isinstance(model, Model)
    if only_checks(model):
        return f"{model.intercept:g}, if the policy is within the limits on the Checks sheet"
    parts = ["its base rate on the Models sheet", *(table.factor.name for table in shown[model.name].tables)]
    if model.link == "log":
        return " × ".join([*parts, *[f"exp({as_printed(model.offset)})"] * bool(model.offset)])
    total = " + ".join(filter(None, (*parts, as_printed(model.offset))))
    return total if model.link == "identity" else f"the inverse {model.link} link of ({total})"


def example_sheets(analysis: Analysis, shown: Mapping[str, Shown], policy: Mapping[str, Any] | None) -> Iterator[Sheet]:
    """The engine's own worksheet, so the example is the real calculation."""
    plan, engine = analysis.plan, rating_engine.load(analysis.plan)
    if policy is None:
        cases = sorted(plan.cases, key=lambda case: (case.origin != "author", case.name != REFERENCE_CASE))
        policy = next((case.policy for case in cases if case.status == "priced"), None)
    if policy is None:
        policy = next((each for each in boundary_policies(plan, 50) if _is_priced(engine, each)), None)
    if policy is None:
        return
    try:
        worksheet = engine.explain(dict(policy))
    except PolicyError as error:
        raise ExportError(f"the example has no price: {error}") from None
    if worksheet.quote.status == "declined":
        raise ExportError(f"the example is declined: {listed(list(map(str, worksheet.quote.reasons)))}")
    rows = _Working(analysis, shown).rows(_by_item(worksheet.lines))
    outputs = frozenset(index for index, row in enumerate(rows) if row[1] in plan.output_names)
    note = (
        "One policy: its inputs, then each lookup and step in turn. A value that is not rounded is carried in full, "
        "but a long one is shown to ten digits, with dots after it."
    )
    listing = Listing(["For", "Item", "Working", "Value"], rows).without_empty_columns()
    yield Sheet("Example", note, listing, stressed=outputs)


def _by_item(lines: Sequence[Line]) -> list[Line]:
    """The engine works each step for all vehicles at once, but a reader follows one vehicle at a time."""
    places, stage, items, last = [], 0, dict[str, int](), ""
    for line in lines:
        kind = re.sub(r"\[.*?\]", "", line.item) + " inputs" * (line.kind == "input")
        if kind != last and (kind or line.kind != "lookup"):
            stage, last = stage + 1, kind
        places.append((stage, items.setdefault(line.item, len(items)) if line.item else -1))
    return [lines[index] for index in sorted(range(len(lines)), key=places.__getitem__)]


def _is_priced(engine: Engine, policy: Any) -> bool:
    try:
        return engine.quote(policy).status == "priced"
    except PolicyError:
        return False


class _Working:
    def __init__(self, analysis: Analysis, shown: Mapping[str, Shown]) -> None:
        self.analysis, self.shown = analysis, shown
        self.known: dict[str, dict[str, str]] = {}  # by item, the value of each name and lookup so far
        self.effects: dict[tuple[str, str, str], Line] = {}  # by item, model and term

    def rows(self, lines: list[Line]) -> list[list[Any]]:
        rows = []
        for line in lines:
            known = self.known.setdefault(line.item, {})
            if line.kind == "input":
                rows += [[line.item, name, "input", value] for name, value in line.inputs.items()]
                known |= {name: value for name, value in line.inputs.items() if _number(value) is not None}
            elif line.kind == "lookup":
                value = self._looked_up(line)
                keys = ", ".join(f"{name} = {key}" for name, key in line.inputs.items())
                how = "; ".join(filter(None, (f"the table at {keys}" if keys else "the table", line.note)))
                name = line.formula if line.formula.isidentifier() else line.name
                rows.append([line.item, name, how, value])
                known[line.formula] = _text(value)
            elif line.kind == "term":
                self.effects[line.item, line.model, line.name] = line
            elif line.kind == "model" and line.name in self.shown:
                rows += self._model_rows(line)
                known[line.name] = _text(rows[-1][-1])
            elif line.kind in ("step", "model"):
                rows.append([line.item, line.name, self._filled(line), value := self._result(line)])
                known[line.name] = _text(value)
        return rows

    def _result(self, line: Line) -> Any:
        return Decimal(line.value) if self.analysis.output_of(line.name).type == "amount" else _shortened(line.value)

    def _looked_up(self, line: Line) -> Any:
        """With the places that its table prints."""
        table, _, name = line.name.partition(".")
        column = next((each for each in self.analysis.space.tables[table].columns if each.name == name), None)
        if column is None or column.texts or (number := _number(line.value)) is None:
            return line.value
        return next((cell for cell in column_values(column) if cell == number), _shortened(line.value))

    def _filled(self, line: Line) -> str:
        """The step's formula, and the same with the values that it read."""
        part = self.analysis.space.definitions[line.name]
        if not isinstance(part, Step):
            return "within its limits"
        known: dict[str, str] = {}
        for item in sorted((item for item in self.known if line.item.startswith(item)), key=len):
            known |= self.known[item]
        filled = replaced(part.formula, known)
        is_new = filled != ast.unparse(parse(part.formula)) and part.formula not in known
        return as_printed(f"{part.formula}\n= {filled}" if is_new else part.formula)

    def _model_rows(self, line: Line) -> Iterator[list[Any]]:
        own = self.shown[line.name]
        yield [line.item, f"{line.name} base rate", "the Models sheet", _shortened(repr(own.base))]
        for table, moved in zip(own.tables, own.moved, strict=True):
            terms = [self.effects[line.item, line.name, placed.term.name] for placed in table.factor.terms]
            effect = sum(term.effect or 0.0 for term in terms)
            value = effect - moved if own.model.added else float(Decimal(effect).exp()) / moved
            keys = ", ".join(dict.fromkeys(f"{name} = {key}" for term in terms for name, key in term.inputs.items()))
            yield [line.item, table.factor.name, f"at {keys}", _shortened(repr(value))]
        formula = _model_formula(self.analysis.space.definitions[line.name], self.shown)
        yield [line.item, line.name, formula, _shortened(line.value)]


def _number(text: str) -> Decimal | None:
    try:
        return Decimal(text) if text[-1:].isdigit() and not (text[:1] == "0" and text[1:2].isdigit()) else None
    except ArithmeticError:
        return None


def _shortened(text: str) -> Any:
    if (number := _number(text)) is None or len(number.as_tuple().digits) <= 12 or number == int(number):
        return text if number is None else number
    return f"{figures([float(f'{number:.10g}')])[0]:f}…"


def _text(value: Any) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
