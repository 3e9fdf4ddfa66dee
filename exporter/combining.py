"""`exporter.combine`: several plans as one, such as a frequency and a severity model."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import rating_engine
from exporter.errors import ExportError
from rating_engine.errors import PlanError, PolicyError
from rating_engine.parity.boundary import boundary_policies
from rating_engine.parity.cases import case_for, reference_cases, typical_values, with_typical_case
from rating_engine.parity.reference import Reference
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.checks.strict.checks import refuse_mistakes
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Case, Effective, Input, Step
from rating_engine.plan.values import fold

_OWN_CASES = 150


def combine(
    plans: Sequence[Plan],
    *,
    name: str,
    version: str = "",
    steps: Mapping[str, str] | Sequence[Step] = (),
    outputs: Sequence[str] = (),
    effective: Effective | date | str | None = None,
    term_start: str = "",
    _supplied: str = "",  # an input of one plan that is now the result of another
) -> Plan:
    """Joins plans into one that reads each shared input once, and that still carries their verification cases.

    `steps` are further formulas by name, such as `{"pure_premium": "frequency * severity"}`. The outputs are those
    of the plans and the new steps, unless `outputs` lists them. Raises `ExportError` where the plans conflict.
    """
    if not plans:
        raise ExportError("there are no plans to combine")
    if not all(isinstance(plan, Plan) for plan in plans):
        raise ExportError("combine takes a list of plans; open a saved one with exporter.read")
    if not isinstance(version, str):
        raise ExportError('version= takes text in quotes, such as "2027.10", which a number would shorten')
    outputs = [outputs] if isinstance(outputs, str) else outputs
    if isinstance(effective, date | str):
        effective = Effective(new_business=str(effective))
    added = [Step(name=key, formula=text) for key, text in steps.items()] if isinstance(steps, Mapping) else list(steps)
    try:
        for plan in plans:
            rating_engine.load(plan)
        _refuse_shared_names(plans)
        _refuse_clashing_levels(plans)
        if not outputs and any(plan.outputs for plan in plans):
            outputs = [*(output for plan in plans for output in plan.output_names), *(step.name for step in added)]
        dates = {plan.effective for plan in plans} - {None}
        if len(dates) > 1 and not effective:
            raise ExportError("the plans take effect on different dates; state the new plan's with effective=")
        starts = {plan.term_start for plan in plans} - {""}
        if len(starts) > 1 and not term_start:
            raise ExportError("the plans disagree on term_start; state the new plan's with term_start=")
        inputs = tuple(declared for declared in _joined_inputs(plans) if declared.name != _supplied)
        ignored = {name for plan in plans for name in plan.ignores} - {each.label for each in inputs}
        joined = Plan(
            format_version=1,
            name=name,
            version=version,
            effective=effective or next(iter(dates), None),
            term_start=term_start or next(iter(starts), ""),
            ignores=tuple(sorted(ignored)),
            inputs=inputs,
            tables=tuple(dict.fromkeys(table for plan in plans for table in plan.tables)),
            models=tuple(model for plan in plans for model in plan.models),
            steps=(*(step for plan in plans for step in plan.steps), *added),
            rules=tuple(rule for plan in plans for rule in plan.rules),
            outputs=tuple(outputs),
            history=tuple(change for plan in plans for change in plan.history),
        )
        refuse_mistakes(joined)
        joined = joined.replace(cases=(*_inherited_cases(plans, joined), *reference_cases(joined, _OWN_CASES)))
        typical = {label: value for plan in reversed(plans) for label, value in typical_values(plan).items()}
        joined = with_typical_case(joined, typical)
        rating_engine.load(joined)
    except PlanError as error:
        raise ExportError(f"the plans cannot be combined:\n{error}") from None
    return joined


def _refuse_shared_names(plans: Sequence[Plan]) -> None:
    seen = set()
    for name in (part.name for plan in plans for parts in (plan.models, plan.steps, plan.rules) for part in parts):
        if name in seen:
            raise ExportError(f"two of the plans define {name!r}; export each with its own name=")
        seen.add(name)


def _refuse_clashing_levels(plans: Sequence[Plan]) -> None:
    spellings: dict[tuple[str, str], tuple[set[str], str]] = {}
    for plan in plans:
        for path, levels in check_plan(plan).levels.items():
            own: dict[str, set[str]] = {}
            for level in levels:
                own.setdefault(fold(level), set()).add(level)
            for folded, spelled in own.items():
                earlier, owner = spellings.setdefault((path, folded), (spelled, plan.name))
                if not earlier & spelled:
                    raise ExportError(
                        f"input {path!r} has the level {min(earlier)!r} in {owner} but {min(spelled)!r} in "
                        f"{plan.name}; refit with one spelling"
                    )


def _joined_inputs(plans: Sequence[Plan]) -> tuple[Input, ...]:
    inputs: dict[str, Input] = {}
    owners: dict[str, str] = {}
    numbers = {declared.name for plan in plans for declared in plan.inputs if declared.type == "number"}
    for plan in plans:
        for declared in plan.inputs:
            if declared.type == "integer" and declared.name in numbers and _only_has_levels(plan, declared.name):
                declared = declared.replace(type="number")
            owner = owners.setdefault(declared.name, plan.name)
            inputs[declared.name] = _join(inputs.get(declared.name, declared), owner, declared, plan.name)
    # A forest needs these to stay optional. A plan that requires one still refuses a policy on reading it.
    spared = {name for plan in plans for name in _optional_in_features(plan)}
    return tuple(one.replace(optional=True) if one.name in spared else one for one in inputs.values())


def _optional_in_features(plan: Plan) -> set[str]:
    features = [feature for model in plan.models for _, _, feature in model.features]
    read = {name for feature in features for name in check_plan(plan).inputs_of(feature.of)}
    return {declared.name for declared in plan.inputs if declared.optional and declared.name in read}


def _only_has_levels(plan: Plan, name: str) -> bool:
    """Then the plan refuses a fraction whichever type the input has."""
    axes = [axis for model in plan.models for term in model.terms for axis in term.axes if name in names(axis.of)]
    closed = [axis.of for axis in axes if axis.levels and axis.levels.unseen == "error"]
    closed += [feature.of for model in plan.models for _, _, feature in model.features if feature.levels]
    listed = any(declared.name == name and declared.values for declared in plan.inputs)
    keyed = any(key.type == "integer" and name == (key.of or key.name) for one in plan.tables for key in one.keys)
    return (listed or name in closed) and not keyed


def _join(first: Input, first_plan: str, second: Input, second_plan: str) -> Input:
    """Accepts only what both accept."""
    for field in ("label", "type", "default", "fields", "id"):
        if (one := getattr(first, field)) != (other := getattr(second, field)):
            raise ExportError(
                f"input {first.name!r} conflicts: its {field.replace('label', 'column')} is {one!r} in {first_plan} "
                f"but {other!r} in {second_plan}"
            )
    if first.length and second.length and first.length != second.length:
        raise ExportError(
            f"input {first.name!r} conflicts: its length is {first.length} in {first_plan} "
            f"but {second.length} in {second_plan}"
        )
    values = first.values or second.values
    if second.values and not (values := tuple(filter(set(second.values).__contains__, values))):
        raise ExportError(f"input {first.name!r} conflicts: {first_plan} and {second_plan} accept no value in common")
    ends = {
        field: pick((end for one in (first, second) if (end := getattr(one, field)) is not None), default=None)
        for field, pick in (("min", max), ("max", min), ("fitted_min", min), ("fitted_max", max))
    }
    optional, description = first.optional and second.optional, first.description or second.description
    first = first.replace(verbatim=first.verbatim or second.verbatim, reference=first.reference or second.reference)
    length = first.length or second.length
    return first.replace(values=values, length=length, optional=optional, description=description, **ends)


def _inherited_cases(plans: Sequence[Plan], joined: Plan) -> Iterator[Case]:
    """Each plan's cases, with the other plans' inputs filled in from a policy that they all price."""
    engine, reference = rating_engine.load(joined, verify=False), Reference(joined)
    (base,) = boundary_policies(joined, 1)

    def outcome(policy: Mapping[str, Any]) -> tuple[str, set[str]]:
        try:
            return engine.quote(policy).status, set()
        except PolicyError as error:
            return "invalid", {refusal.field for refusal in error.refusals}

    if outcome(base)[0] == "invalid":
        fields = ", ".join(sorted(outcome(base)[1]))
        raise ExportError(f"the plans conflict: no policy was found that they all accept; look at {fields}")
    for plan in plans:
        own, mended = {declared.label for declared in plan.inputs}, [base]
        supplied = own - {declared.label for declared in joined.inputs}
        for case in plan.cases:
            policy = {label: value for label, value in base.items() if label not in own} | case.policy
            name = f"{plan.name}: {case.name}".removesuffix(": ")
            policy = {label: value for label, value in policy.items() if label not in supplied}
            status, refused = outcome(policy)
            if status == case.status and not supplied:
                expected = {key: value for key, value in case.expected.items() if key in joined.output_names}
                tolerances = {key: value for key, value in case.tolerances.items() if key in expected}
                if expected or not case.expected:
                    yield case.replace(name=name, policy=policy, expected=expected, tolerances=tolerances)
                    continue
            # Another plan refuses or supplies part of this policy, or the output is now hidden. The rest is still
            # worth testing.
            policy |= {label: base[label] for label in refused & base.keys()}
            if policy not in mended and (remade := case_for(reference, policy, name)):
                mended.append(policy)
                yield remade
