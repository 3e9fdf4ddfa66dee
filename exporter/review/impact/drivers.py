"""Which changes drove an impact: the old plan becomes the new one a part at a time, and is scored after each."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import rating_engine
from exporter.analysis.bases import Floats
from exporter.analysis.plans import Named, parts_by_name, prices, trimmed_plan
from exporter.review.impact.restating import restated
from rating_engine.errors import PlanError, PolicyError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Model, Term


class Driver(NamedTuple):
    """`change` is what a part added to the total, and `moved` the same with decreases counted as increases."""

    name: str
    change: float
    moved: float


def drivers_of(
    old: Plan, new: Plan, output: str, policies: list[pa.Table], before: Floats, after: Floats, weights: Floats
) -> list[Driver]:
    """The changes add up to the whole. Parts that cannot be scored apart are named together."""

    def level(parts: dict[str, Named], model: Model) -> Floats:
        """The model's results, by which to keep its level while a term is changed."""
        try:
            return _score(trimmed_plan((parts | {model.name: model}).values(), [model.name]), policies) * weights
        except (PlanError, PolicyError):
            return np.full(len(weights), np.nan)

    stages = list(_stages(*restated(old, new), output, level))
    drivers, names, current = [], [], before
    for number, (name, parts) in enumerate(stages, 1):
        names.append(name)
        try:
            following = after if number == len(stages) else _score(trimmed_plan(parts.values(), [output]), policies)
        except (PlanError, PolicyError):
            continue
        # A policy that a half-changed plan refuses keeps its price until a later stage prices it again.
        following = np.where(np.isnan(following), current, following)
        moves = (following - current) * weights
        if (np.abs(following - current) > 1e-12 * np.abs(current)).any():
            drivers.append(Driver(", ".join(names), float(moves.sum()), float(np.abs(moves).sum())))
        names, current = [], following
    return sorted(drivers, key=lambda driver: -driver.moved)


def _score(plan: Plan, policies: list[pa.Table]) -> Floats:
    engine, labels = rating_engine.load(plan), [each.label for each in plan.inputs]
    return np.concatenate([prices(engine.score_book(part.select(labels)).frame, plan.outputs[0]) for part in policies])


def _stages(
    old: Plan, new: Plan, labels: dict[str, str], output: str, level: Callable[[dict[str, Named], Model], Floats]
) -> Iterator[tuple[str, dict[str, Named]]]:
    """Each change's name, with all the parts once it is made.

    A part that the old price does not read is there in its new form throughout, unread until needed.
    """
    olds, news = parts_by_name(old), parts_by_name(new)
    read = check_plan(old).parts_behind(output)
    shared = read & check_plan(new).parts_behind(output)
    parts = olds | {name: part for name, part in news.items() if name not in read}
    for name, target in news.items():
        start = olds.get(name)
        if name not in shared or start == target:
            continue
        if (
            isinstance(start, Model)
            and isinstance(target, Model)
            and (start.link, start.each) == (target.link, target.each)
        ):
            for label, model in _model_stages(start, target, partial(level, parts)):
                parts = parts | {name: model}
                yield label, parts
        else:
            parts = parts | {name: target}
            kind = "input" if isinstance(target, Input) else type(target).__name__.lower()
            yield labels.get(name, f"{kind} {name}"), parts


def sets_level(term: Term | None) -> bool:
    """A line or polynomial has no base level, so a refit trades it off with the intercept."""
    return bool(term and any(axis.polynomial or axis.hinges for axis in term.axes))


def _model_stages(model: Model, target: Model, level: Callable[[Model], Floats]) -> Iterator[tuple[str, Model]]:
    is_refit = model.link == "log" and model.intercept != target.intercept
    terms, wanted = ({term.name: term for term in each.terms} for each in (model, target))
    for name in terms | wanted:
        a, b = terms.get(name), wanted.get(name)
        if a and b and (a.axes, a.coefficients, a.blanks) == (b.axes, b.coefficients, b.blanks):
            continue
        terms = terms | {name: b} if b else {other: term for other, term in terms.items() if other != name}
        earlier, model = model, model.replace(terms=tuple(terms.values()))
        if is_refit and (sets_level(a) or sets_level(b)):
            results = np.array([level(earlier), level(model)])
            was, now = results[:, ~np.isnan(results).any(axis=0)].sum(axis=1)
            if was > 0 and now > 0:
                model = model.replace(intercept=model.intercept + float(np.log(was / now)))
        yield f"term {model.name}.{name}", model
    labels = {"forests": "trees", "networks": "networks", "offset": "offset", "power": "power"}
    for field, label in (labels | {"intercept": "base rate", "checks": "checks"}).items():
        if getattr(model, field) != getattr(target, field):
            model = model.replace(**{field: getattr(target, field)})
            yield f"{label} of {model.name}", model
