"""From what a source has read to a verified plan."""

from types import EllipsisType

import rating_engine
from exporter.errors import ExportError
from exporter.expressions import total
from exporter.recovery.extrapolation import with_tails
from exporter.recovery.fitted import PROBABILITY_LINKS, Extrapolate, Fitted
from exporter.recovery.leaves import prove_leaves
from exporter.recovery.narrow_floats import narrow_inputs, with_library_edges
from exporter.recovery.numpy_edges import with_engine_edges
from exporter.recovery.offsets import outside_offset
from exporter.recovery.split_ranges import refuse_other_columns
from exporter.recovery.terms import named_apart
from exporter.recovery.thin_cells import with_thin_cells
from exporter.recovery.typical_values import with_reference_values
from exporter.recovery.verification import Verifier, carried_cases, verified_cases
from rating_engine.errors import PlanError
from rating_engine.plan.checks.strict.checks import refuse_mistakes
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Model, Source
from rating_engine.plan.summary import show, summary_text


def finish(
    fitted: Fitted,
    *,
    name: str,
    exposure: str | EllipsisType | None = ...,
    offset: str | None = None,
    extrapolate: Extrapolate = None,
    response: str | None = None,
    quiet: bool = False,
) -> Plan:
    """Takes the arguments of `exporter.export`."""
    outside = outside_offset(fitted, exposure, offset)
    model = Model(
        name=name,
        link=fitted.link,
        power=fitted.power,
        intercept=float(fitted.intercept),
        offset=total(fitted.offset, outside),
        terms=named_apart(with_engine_edges(fitted.terms, fitted.inputs)),
        forests=tuple(one.forest for one in fitted.forests),
        networks=tuple(fitted.networks),
        source=_with_class(fitted),
    )
    overridden = model.replace(terms=with_tails(model.terms, extrapolate, fitted.aliases, fitted.inputs))
    plan = Plan(format_version=1, name=name, inputs=fitted.inputs.build(), tables=tuple(fitted.tables), models=(model,))
    try:
        verifier = Verifier(plan, fitted, outside)
        for one in fitted.forests:
            refuse_other_columns(one.forest, fitted.inputs)
        leaves = [prove_leaves(plan, one, fitted.inputs, fitted.source.library) for one in fitted.forests]
        cases, boundaries = verified_cases(verifier)
        rows = verifier.check_data()
        verified = plan.replace(models=(overridden,))
        if overridden != model:
            cases, _ = verified_cases(Verifier(verified, fitted, outside), own_tails=True)
        if narrow_inputs(fitted.inputs) and model.terms:
            plan, rows = with_library_edges(plan, fitted, outside)
        terms = with_tails(with_thin_cells(plan, fitted, response), extrapolate, fitted.aliases, fitted.inputs)
        plan = plan.replace(models=(model.replace(terms=terms),))
        plan = plan.replace(cases=cases if plan == verified else carried_cases(plan, cases))
        plan = with_reference_values(plan, verifier, exposure if isinstance(exposure, str) else None)
        refuse_mistakes(plan)
        rating_engine.load(plan)
    except PlanError as error:
        raise ExportError(f"the model does not make a valid plan called {name!r}:\n{error}") from None
    if not quiet:
        library = f"{fitted.source.library} {fitted.source.version}".rstrip()
        show(f"{summary_text(plan)}\n\nMatches {library} on {boundaries:,} boundary policies and {rows}.")
        for compared in leaves:
            show(f"Reaches the same leaves on {compared}.")
    return plan


def _with_class(fitted: Fitted) -> Source:
    """A binary model whose source names no class was fitted on 0 and 1, or on the share of 1s."""
    source = fitted.source
    if fitted.link not in PROBABILITY_LINKS and source.family.lower() not in ("binomial", "quasibinomial"):
        return source
    return source.replace(details={"probability_of": "1", **source.details})
