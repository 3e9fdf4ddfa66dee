"""Where a plan multiplies models, as it does frequency and severity: each coverage's base, and the joint factors."""

import math
from collections.abc import Iterator, Mapping
from decimal import Decimal, localcontext
from typing import Any

import numpy as np

from exporter.analysis.factors import BY, is_alike
from exporter.analysis.plans import constant_value
from exporter.review.listings import Listing
from exporter.review.manual.comparison import side_by_side
from exporter.review.manual.models import Shown
from exporter.review.manual.rate_pages import NO_RATE
from exporter.review.manual.sheets import Sheet, as_printed, figures
from exporter.review.manual.zones import Zones, by_zone, zone_label
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import Formula


def coverage_sheets(analysis: Analysis, shown: Mapping[str, Shown]) -> Iterator[Sheet]:
    rows, pairs = list[list[Any]](), dict[tuple[str, ...], None]()
    for step in analysis.plan.steps:
        whole = analysis.space.results[step.name]
        for formula in whole.parts() if whole and step.name not in shown else ():
            parts = _multiplied(formula)
            names = [p.value for p in parts if p.op == "named" and p.value in shown and not shown[p.value].model.added]
            if len(names) == 2:
                fixed = [part for part in parts if not part.inputs and part.value not in names]
                numbers = [
                    shown[names[0]].base,
                    shown[names[1]].base,
                    *(constant_value(analysis, part) for part in fixed),
                ]
                first, second, *others = (figures([number])[0] for number in numbers)
                share = _product(others) if others else None
                written = as_printed(" * ".join([*names, *(part.text for part in fixed)]))
                rows.append([step.name, written, first, second, share, _product([first, second, *others]).normalize()])
                pairs[tuple(names)] = None
                break
    headings = ["Step", "Product", "First base rate", "Second base rate", "Fixed factors", "Base loss cost"]
    if len({tuple("freq" in name.lower() for name in pair) for pair in pairs} | {(True, False)}) == 1:
        headings[2:4] = "Base frequency", "Base severity"
    note = "Each coverage's loss cost for one unit of exposure where every relativity is 1, before the later steps."
    yield Sheet("Coverages", note, Listing(headings, rows).without_empty_columns())
    for pair in pairs:
        note = (
            "The two models' relativities and their product. A model that does not use a variable counts as 1. An "
            "interaction that only one model has is in its own table."
        )
        rows = list(_joint_rows({name: shown[name] for name in pair}))
        firsts = frozenset(i for i, row in enumerate(rows) if not i or row[0] != rows[i - 1][0])
        yield Sheet(" × ".join(pair), note, Listing(["Variable", "Level", *pair, "Product"], rows), stressed=firsts)


def _multiplied(formula: Formula) -> list[Formula]:
    if formula.op in ("*", "/") and not formula.of_table:
        return [part for arg in formula.args[: 2 if formula.op == "*" else 1] for part in _multiplied(arg)]
    return [formula]


def _product(numbers: list[Any]) -> Decimal:
    """With every digit, unless a model was not rounded."""
    with localcontext(prec=200):
        exact = math.prod(numbers, start=Decimal(1))
    with localcontext(prec=15):
        return +exact


def _joint_rows(models: Mapping[str, Shown]) -> Iterator[list[Any]]:
    left = {name: list(zip(own.tables, own.moved, strict=True)) for name, own in models.items()}
    for name, tables in left.items():
        while tables:
            found = {name: tables.pop(0)}
            for other in left.keys() - {name}:
                alike = (i for i, (table, _) in enumerate(left[other]) if is_alike(table.factor, found[name][0].factor))
                if (index := next(alike, None)) is not None:
                    found[other] = left[other].pop(index)
            if len(found) == 1 and found[name][0].factor.variables[1:]:
                continue
            common, values = side_by_side({model: table.factor for model, (table, _) in found.items()})
            columns = {model: figures((values[model] / found[model][1]).ravel().tolist()) for model in found}
            rows = []
            for index, place in enumerate(np.ndindex(*common.values.shape)):
                cells = {model: column[index] for model, column in columns.items()}
                if any(cell is not None for cell in cells.values()):
                    joint = NO_RATE if None in cells.values() else _product(list(cells.values()))
                    own = [NO_RATE if (cell := cells.get(model, "")) is None else cell for model in models]
                    rows.append([common.factor.name.removeprefix(name + BY), common.label(place), *own, joint])
            zones = {model: models[model].zones[table.factor.name] for model, (table, _) in found.items()}
            yield from _zone_rows(rows, list(models), zones) if all(zones.values()) else rows


def _zone_rows(rows: list[list[Any]], models: list[str], zones: Mapping[str, Zones]) -> Iterator[list[Any]]:
    """Where both models have zones, a row is for a pair of them."""

    def zone_of(row: list[Any]) -> str:
        return " × ".join(zone_label(zones[model], row[at]) for at, model in enumerate(models, 2) if model in zones)

    for label, (first, *_) in by_zone((zone_of(row), None, row[1], row) for row in rows):
        yield [first[0], label, *first[2:]]
