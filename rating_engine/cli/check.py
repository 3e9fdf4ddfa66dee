"""`rating-engine check`."""

import click

from rating_engine.cli.group import CouldNotRun, printable, short_lived
from rating_engine.errors import Fault


@click.command()
@click.argument("plan")
@click.option("--strict", is_flag=True, help="Exit with status 2 if the plan has a mistake that would stop a build.")
@short_lived()
def check(plan: str, strict: bool) -> None:
    """Check a plan and replay its verification cases.

    Prints every fault, with exit status 2, or else the plan's summary, any gaps in its tables, any mistakes that
    would stop a build but do not stop the plan loading, and its content hash.
    """
    from rating_engine.plan.faults import counted
    from rating_engine.plan.strict.checks import strict_findings
    from rating_engine.plan.summary import summary_text
    from rating_engine.plan.table_checks import table_gaps
    from rating_engine.scoring.cases import replay
    from rating_engine.scoring.engine import load

    engine = load(plan)
    lines = [summary_text(engine.plan), ""]
    findings = strict_findings(engine.plan)
    mistakes = [finding.fault for finding in findings if finding.is_mistake]
    outdated = replay(engine, engine.plan.cases)  # `load` passes over those that only a newer rule refuses
    mistakes += [Fault("cases", f"{one.case.name or 'a case'}: {one}") for one in outdated]
    warnings = [finding.fault for finding in findings if not finding.is_mistake]
    for heading, faults in (("Gaps", table_gaps(engine.plan)), ("Warnings", warnings), ("Mistakes", mistakes)):
        if faults:
            lines += [heading, *(f"  {fault}" for fault in faults), ""]
    count = len(engine.plan.cases) - len(outdated)
    replayed = f"{count:,} verification {'case passes' if count == 1 else 'cases pass'}"
    stopped = f"{counted(len(mistakes), 'mistake')} that would stop a build"
    if mistakes:
        lines.append(f"The plan loads{f' and {replayed}' if count else ''}, but it has {stopped}.")
    elif count:
        lines.append(f"No faults, and {replayed}.")
    else:
        lines.append("No faults, but there are no verification cases to replay.")
    lines.append(f"Content hash: {engine.content_hash}")
    click.echo(printable("\n".join(lines)))
    if strict and mistakes:
        raise CouldNotRun(f"the plan has {stopped}")
