"""Completes a new folder of the suite from its plan.json: `python -m tests.conformance.record FOLDER...`."""

import json
import sys
from pathlib import Path

from rating_engine.errors import PolicyError
from rating_engine.parity import Reference
from rating_engine.parity.boundary import named_boundary_policies
from rating_engine.parity.cases import case_for
from rating_engine.plan.plans import read_plan

BOUNDARY_POLICIES = 90


def result(reference, name, policy):
    case = case_for(reference, policy)
    if case is None:
        return None
    entry = {"name": name, "policy": policy, "status": case.status}
    try:
        quote = reference.quote(policy)
    except PolicyError as error:
        return entry | {"refusals": sorted({refusal[:2] for refusal in error.refusals})}
    return entry | {
        "outputs": case.expected,
        "tolerances": {output: float(f"{size:.2g}") for output, size in case.tolerances.items()},
        "notes": sorted({note[:2] for note in quote.notes}),
        "rules": [reason.rule for reason in quote.reasons],
    }


def record(folder):
    plan = read_plan(folder / "plan.json")
    reference = Reference(plan)
    policies = {case.name: case.policy for case in plan.cases} | named_boundary_policies(reference, BOUNDARY_POLICIES)
    results = filter(None, (result(reference, name, policy) for name, policy in policies.items()))
    lines = ",\n".join(json.dumps(entry) for entry in results)
    # Exclusive creation: results that were once published are never written again.
    with (folder / "results.json").open("x", encoding="utf-8") as file:
        file.write(f'{{"content_hash": "{plan.content_hash}", "results": [\n{lines}\n]}}\n')
    plan.save(folder / "plan.pb")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        record(Path(argument))
