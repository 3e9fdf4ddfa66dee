"""`rating-engine breakdown`."""

import json
from typing import BinaryIO

import click

from rating_engine.cli.group import SOME_FAILED, printable, short_lived
from rating_engine.cli.quote import read_policy
from rating_engine.errors import PolicyError
from rating_engine.result_schema import PlanId


@click.command()
@click.argument("plan")
@click.argument("policy", type=click.File("rb"))
@click.option("--against", type=click.File("rb"), metavar="FILE", help="The policy to compare with.")
@click.option("--earlier", metavar="PLAN", help="The version that prices the other side, such as last year's.")
@click.option("--of", "output", metavar="OUTPUT", help="By default premium, or else the last figure for the policy.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with amounts as decimal strings.")
@short_lived()
def breakdown(
    plan: str, policy: BinaryIO, against: BinaryIO | None, earlier: str | None, output: str | None, as_json: bool
) -> None:
    """Say why a premium is what it is, or why it changed.

    POLICY is a JSON file, or - for standard input. Without --against or --earlier, it is compared with the plan's
    reference values. The exit status is 1 if either policy is invalid.
    """
    from rating_engine.scoring.engine import load

    new, old = read_policy(policy), read_policy(against) if against else None
    engine = load(plan)
    priced_by = PlanId(engine.plan.name, engine.plan.version, engine.content_hash)
    try:
        found = engine.breakdown(new, old, earlier=load(earlier) if earlier else None, output=output)
    except PolicyError as error:
        click.echo(printable("\n".join(f"Invalid policy: {refusal}" for refusal in error.refusals)), err=True)
        raise SystemExit(SOME_FAILED) from None
    if as_json:
        click.echo(json.dumps(priced_by._asdict() | found.to_dict(), indent=2))
    else:
        click.echo(printable(f"Plan {priced_by} {priced_by.content_hash}\n\n{found}"))
