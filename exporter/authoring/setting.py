"""A manual's `rounding` and `rate_level`, which are applied to its plan once that is sound."""

import math
from collections.abc import Mapping
from typing import Any

from exporter.authoring.declarations import Heading
from exporter.authoring.manual import Manual
from exporter.errors import ExportError
from exporter.shaping.rebalancing import added_levers, levers, shifted
from exporter.shaping.rounding import rounded
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Change


def with_rates_set(plan: Plan, heading: Heading, manual: Manual, typical: Mapping[str, Any]) -> Plan:
    history = list(plan.history)
    if heading.rounding:
        try:
            plan, description = rounded(plan, heading.rounding, typical)
        except ExportError as error:
            manual.mistakes.add(manual.root.at("rounding").line, f"rounding: {error}")
            raise manual.mistakes.error() from None
        history.append(Change(operation="round", description=description))
    if heading.rate_level:
        usable, added, moved, shifts = levers(plan), added_levers(plan), set(), {}
        for name, level in heading.rate_level.items():
            line = manual.root.at("rate_level", name).line
            if name not in usable:
                cause = f"{name} is no model, table of numbers or step that is a number{suggestion(name, usable)}"
                manual.mistakes.add(line, f"rate_level: {cause}")
            elif usable[name] in moved:
                manual.mistakes.add(line, f"rate_level: {name} is given twice, under two names")
            elif usable[name] in added and level.add is not None and level.factor is None:
                shifts[name] = float(level.add)
                history.append(Change(operation="rebalance", description=f"Added {level.add} to the base of {name}."))
            elif usable[name] not in added and level.factor is not None and level.add is None:
                shifts[name], description = math.log(level.factor), f"Multiplied the base of {name} by {level.factor}."
                history.append(Change(operation="rebalance", description=description))
            else:
                wanted = "has no log link, so it takes an amount, as {add: 12.5}"
                cause = wanted if usable[name] in added else "takes a factor, such as 1.03"
                manual.mistakes.add(line, f"rate_level: {name} {cause}")
            moved.add(usable.get(name))
        if manual.mistakes:
            raise manual.mistakes.error()
        plan = shifted(plan, shifts)
    return plan.replace(history=history) if history[len(plan.history) :] else plan
