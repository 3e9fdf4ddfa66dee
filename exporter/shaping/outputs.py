"""The one output that stands for a plan's price, and its value for each policy."""

import polars as pl

from exporter.errors import ExportError
from exporter.shaping.excerpts import needed_by, parts_by_name
from exporter.shaping.terms import Floats, listed
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.plans import Plan


def price_output(plan: Plan, analysis: Analysis, name: str | None) -> str:
    """The output named; or else `premium`, or the only numeric output that no other is built from."""
    numeric = [output.name for output in analysis.outputs if output.type in ("number", "amount", "integer")]
    parts = parts_by_name(plan)
    final = set(numeric).difference(*(needed_by(parts, [each]) - {each} for each in numeric))
    chosen = name or ("premium" if "premium" in numeric else final.pop() if len(final) == 1 else None)
    if chosen not in numeric:
        problem = f"plan {plan.name!r} has no numeric output {name!r}" if name else "name the output to use"
        raise ExportError(f"{problem}; the choices are {listed(numeric)}")
    return chosen


def prices(scored: pl.DataFrame, output: str) -> Floats:
    """NaN for a policy without a price. An output per item is summed over the policy's items."""
    column = scored[output]
    if isinstance(column.dtype, pl.List):
        column = column.list.eval(pl.element().struct["value"]).list.sum()
    return column.cast(pl.Float64).to_numpy()
