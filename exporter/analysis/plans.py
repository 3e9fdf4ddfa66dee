"""A plan as a whole: opening it, finding its parts and its price, and trimming it to what some outputs need."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

import rating_engine
from exporter.analysis.bases import Floats
from exporter.errors import ExportError
from rating_engine.errors import PlanError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis, behind
from rating_engine.plan.expressions.formula import Formula, inputs_at
from rating_engine.plan.plans import SUFFIXES, Plan, read_plan
from rating_engine.plan.schema import Input, Model, Step, Table

PlanOrPath = Plan | str | PathLike[str]
Named = Input | Table | Model | Step
SECTIONS = {"inputs": Input, "tables": Table, "models": Model, "steps": Step}


def as_plan(plan: PlanOrPath) -> Plan:
    if not isinstance(plan, Plan | str | PathLike):
        raise ExportError(f"expected a plan or the path of one, not a {type(plan).__name__}")
    return plan if isinstance(plan, Plan) else read_plan(plan)


def plan_if_path(value: Any) -> Any:
    """For an argument that is a plan or something else: text is a path only if it ends as a plan's name does."""
    is_path = isinstance(value, PathLike) or (isinstance(value, str) and value.lower().endswith(SUFFIXES))
    return read_plan(value) if is_path else value


def parts_by_name(plan: Plan) -> dict[str, Named]:
    return {part.name: part for section in SECTIONS for part in getattr(plan, section)}


def with_parts(plan: Plan, parts: Iterable[Named]) -> Plan:
    """The plan with these parts in place of those of the same names, or else after them."""
    return plan.replace(**_sections((parts_by_name(plan) | {part.name: part for part in parts}).values()))


def _sections(parts: Collection[Named]) -> dict[str, Any]:
    return {name: [part for part in parts if isinstance(part, kind)] for name, kind in SECTIONS.items()}


def unused_prefix(plan: Plan) -> str:
    """A start that no name in the plan has."""
    taken = {*parts_by_name(plan), *(at.input.name for at in inputs_at(plan.inputs))}
    prefix = "value"
    while any(name.startswith(prefix) for name in taken):
        prefix += "_"
    return prefix


def trimmed_plan(parts: Iterable[Named], outputs: Sequence[str]) -> Plan:
    """A plan of the outputs and only the parts that they read, so that a book need hold no other columns."""

    def plan_of(kept: list[Named]) -> Plan:
        return Plan(format_version=1, name="trimmed", outputs=tuple(outputs), **_sections(kept))

    analysis = Analysis(plan_of(parts := list(parts)))
    links: dict[str, set[str]] = {}  # a link is checked against its list, whether or not a formula reads it
    for path, at in analysis.space.inputs.items():
        links.setdefault(path.partition(".")[0], set()).add(at.input.id_of.partition(".")[0])
    needed = behind(analysis.parts_behind(*outputs), links)
    return plan_of([part for part in parts if part.name in needed])


def constant_value(analysis: Analysis, formula: Formula) -> Any:
    """Of a formula that reads no input. One that is for each item has no single value to read, so it is inlined."""
    if formula.op == "named" and (inner := analysis.space.results[formula.value]) and inner.op != "model":
        return constant_value(analysis, inner)
    step = Step(name=unused_prefix(analysis.plan), formula=formula.text)
    parts = [part.replace(each="") if hasattr(part, "each") else part for part in parts_by_name(analysis.plan).values()]
    value = rating_engine.load(trimmed_plan([*parts, step], [step.name])).quote({})[step.name]
    return float(value) if isinstance(value, Decimal) else value


def main_models(plan: Plan) -> list[Model]:
    """All but those that feed trees or a network, such as a principal component or the GLM under a booster."""
    analysis = check_plan(plan)
    feeding = {name for m in plan.models if m.feature_terms for name in analysis.parts_behind(m.name) - {m.name}}
    return [model for model in plan.models if model.name not in feeding]


def predictions_of(analysis: Analysis) -> dict[str, Model | Step]:
    """The models and numeric steps, any of which can be set against experience."""
    steps = [step for step in analysis.plan.steps if analysis.type_of(step.name, step.each) in ("number", "integer")]
    return {model.name: model for model in analysis.plan.models} | {step.name: step for step in steps}


def find_model(plan: Plan, name: str | None) -> Model:
    found = main_models(plan) if name is None else [model for model in plan.models if model.name == name]
    if len(found) != 1:
        if not plan.models:
            raise ExportError(f"the plan has no model{rounding_advice(plan)}")
        problem = f"the plan has no model {name!r}" if name else "name the model to use"
        names = listed([model.name for model in plan.models])
        raise ExportError(f"{problem}; its models are {names}{rounding_advice(plan)}")
    return found[0]


def rounding_advice(plan: Plan) -> str:
    """For the end of a message that a model or term was not found."""
    was_rounded = any(change.operation == "round" for change in plan.history)
    return ". Rounding put tables in place of its terms, so use the model from before that" * was_rounded


def price_output(plan: Plan, name: str | None) -> str:
    """The output named; or else `premium`, or the only numeric output that no other is built from."""
    analysis = check_plan(plan)
    numeric = [output.name for output in analysis.outputs if output.type in ("number", "amount", "integer")]
    final = set(numeric).difference(*(analysis.parts_behind(each) - {each} for each in numeric))
    chosen = name or ("premium" if "premium" in numeric else final.pop() if len(final) == 1 else None)
    if chosen not in numeric:
        problem = f"plan {plan.name!r} has no numeric output {name!r}" if name else "name the output to use"
        raise ExportError(f"{problem}; the choices are {listed(numeric)}")
    return chosen


def prices(scored: pl.DataFrame, output: str) -> Floats:
    """NaN for a policy without a price. An output per item is summed over the policy's items."""
    return scored.select(_total(pl.col(output), scored.schema[output])).to_series().cast(pl.Float64).to_numpy()


class Pricer:
    """Prices one output of a plan that was altered to answer a question. If it no longer holds together, as when a
    term loses the optional input that it has a rule for, it prices nothing."""

    def __init__(self, plan: Plan, output: str) -> None:
        self.output, self.engine = output, None
        with suppress(PlanError):
            self.engine = rating_engine.load(plan.replace(cases=(), rules=(), outputs=(output,)))

    def __call__(self, policies: pa.Table) -> Floats:
        if self.engine is None:
            return np.full(policies.num_rows, np.nan)
        return prices(self.engine.score_book(policies).frame, self.output)


def _total(values: pl.Expr, dtype: Any) -> pl.Expr:
    if not isinstance(dtype, pl.List):
        return values
    inner: Any = dtype.inner
    return values.list.eval(_total(pl.element().struct["value"], inner.to_schema()["value"])).list.sum()


def listed(names: list[str], limit: int = 12) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return (", ".join(names[:limit]) or "none") + more
