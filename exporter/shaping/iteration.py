"""A territory and a class plan, each fitted with the other as its offset until neither moves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.books import Data, rereadable
from exporter.analysis.options import as_list
from exporter.analysis.parameters import is_marker
from exporter.analysis.plans import PlanOrPath, as_plan, listed
from exporter.analysis.refitting import Design, Fit
from exporter.analysis.samples import read_sample
from exporter.errors import ExportError
from exporter.shaping.blending import Spatially
from exporter.shaping.revision import revise, with_model
from exporter.shaping.weighting import Complement, Wanted, Weighted, Weighting
from rating_engine.plan.plans import Plan

SETTLED = 1e-6  # the largest change in the logarithm of a policy's territory relativity
MOST_ROUNDS = 200
REMEMBERED = 10  # rounds from which the next is extrapolated
State = TypeVar("State")


def iterate_territory(
    plan: PlanOrPath,
    variable: str,
    data: Data,
    *,
    actual: str,
    exposure: str | int | None = None,
    k: float | None = None,
    complement: Complement = None,
    smoothing: float | None = None,
    model: str | None = None,
    hold: str | Sequence[str] = (),
    family: str | None = None,
    replace_selections: bool = False,
) -> Plan:
    """Takes turns at `credibility` for the variable, and a refit of the model's other terms by maximum likelihood.

    Terms in `hold` are not refitted, and nor are those that were selected by hand or credibility-weighted. `family` is
    needed only if the plan does not record it.
    """
    plan = as_plan(plan)
    with rereadable(data) as data:
        weighting = Weighting(plan, variable, data, [Wanted(model, actual, exposure)], complement, replace_selections)
        (outcome,), method = weighting.outcomes, weighting.method(k, smoothing)
        start = outcome.without_variable()
        draft = with_model(weighting.draft, start, same_fit=True)
        sample = read_sample(draft, data, actual, model=start.name, exposure=exposure, family=family)
    held = {name.removeprefix(f"{start.name}.") for name in as_list(hold)}
    if unknown := sorted(held - set(names := [term.name for term in start.terms if not is_marker(term)])):
        raise ExportError(f"there is no term {unknown[0]!r} to hold; the class plan has {listed(names)}")
    held |= outcome.selected | {term.name for term in start.terms if term.credibility or term in outcome.borrowed}
    if not (refitted := [name for name in names if name not in held]):
        raise ExportError(f"{start.name!r} has no other term to refit, so credibility alone gives its territory")
    sampled = np.searchsorted(weighting.rows, sample.rows)

    def turn(territory: Floats) -> tuple[Floats, tuple[Fit, Weighted]]:
        fit, expected = Design(sample, refitted, territory).fit(), weighting.totals.expected.copy()
        expected[sampled, 0] *= np.exp(fit.predictor() - territory - sample.predictor)
        weighted = weighting.weigh(method, expected)
        return np.log(weighted.relativities[sampled, 0]), (fit, weighted)

    territory, (fit, weighted), rounds = _settle(turn, np.zeros(len(sampled)), variable)
    if isinstance(method, Spatially):  # its strengths were chosen beside a class plan that knew no territory
        method.strengths = None
        territory, (fit, weighted), more = _settle(turn, territory, variable)
        rounds += more

    revised = fit.model()
    moves = {
        new.name: np.ptp(replace(placed, term=new).effects_at(sample.positions) - placed.effects_at(sample.positions))
        for placed, new in zip(sample.terms, revised.terms, strict=True)
    }
    largest = max(refitted, key=moves.__getitem__)
    kept = [name for name in names if name in held]
    remarks = [*weighting.remarks(weighted), *outcome.remarks(), *[f"Held as they were: {listed(kept)}."] * bool(kept)]
    description = (
        f"Iterated {start.name} on {actual} until it settled, in {rounds} rounds: {variable} by credibility against "
        f"{weighting.against}, and {listed(refitted)} by a {sample.family.name} refit. {' '.join(remarks)} The class "
        f"plan moved most in {largest}, by up to {np.expm1(moves[largest]):.2%} between two policies."
    )
    return revise(plan, weighting.with_terms(weighted, [revised]), "iterate territory", description, weighting.typical)


def _settle(turn: Callable[[Floats], tuple[Floats, State]], start: Floats, name: str) -> tuple[Floats, State, int]:
    """A point that `turn` leaves where it is, by Anderson's acceleration.

    Plain turns can take hundreds of rounds where a class term, such as a region, shares its effect with the territory.
    """
    results: list[Floats] = []
    steps: list[Floats] = []
    for rounds in range(1, MOST_ROUNDS + 1):
        result, state = turn(start)
        if np.abs(result - start).max() < SETTLED:
            return result, state, rounds
        results, steps = [*results[-REMEMBERED:], result], [*steps[-REMEMBERED:], result - start]
        mixture = np.linalg.lstsq(np.diff(steps, axis=0).T, steps[-1], rcond=1e-8)[0]
        start = result - (mixture @ np.diff(results, axis=0)).clip(-0.5, 0.5)
    raise ExportError(
        f"{name} and the class plan did not settle in {MOST_ROUNDS} rounds: hold any term that all but repeats {name}"
    )
