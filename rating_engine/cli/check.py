"""`rating-engine check`."""

import click

from rating_engine.cli.group import printable, short_lived


@click.command()
@click.argument("plan")
@short_lived()
def check(plan: str) -> None:
    """Check a plan and replay its verification cases.

    Prints every fault, with exit status 2, or else the plan's summary, any gaps in its tables and its content hash.
    """
    from rating_engine.plan.summary import summary_text
    from rating_engine.plan.table_checks import table_gaps
    from rating_engine.scoring.engine import load

    engine = load(plan)
    lines = [summary_text(engine.plan), ""]
    if gaps := table_gaps(engine.plan):
        lines += ["Gaps", *(f"  {gap}" for gap in gaps), ""]
    count = len(engine.plan.cases)
    replayed = f"{count:,} verification {'case passes' if count == 1 else 'cases pass'}"
    lines.append(
        f"No faults, and {replayed}." if count else "No faults, but there are no verification cases to replay."
    )
    lines.append(f"Content hash: {engine.content_hash}")
    click.echo(printable("\n".join(lines)))
