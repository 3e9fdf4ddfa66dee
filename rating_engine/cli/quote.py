"""`rating-engine quote`."""

import json
from decimal import Decimal
from typing import Any, BinaryIO

import click

from rating_engine.cli.group import SOME_FAILED, CouldNotRun, printable, short_lived
from rating_engine.errors import PolicyError
from rating_engine.result_schema import Answer, PlanId, json_value, result_fields
from rating_engine.results import Quote, as_data
from rating_engine.worksheet import Worksheet

MAX_POLICY_BYTES = 16 * 2**20


@click.command()
@click.argument("plan")
@click.argument("policy", type=click.File("rb"))
@click.option("--explain", is_flag=True, help="Print the worksheet's summary, and its working if that is short.")
@click.option("--detail", is_flag=True, help="Print the worksheet with all its working.")
@click.option("--json", "as_json", is_flag=True, help="With --explain, add the worksheet to the JSON instead.")
@short_lived()
def quote(plan: str, policy: BinaryIO, explain: bool, detail: bool, as_json: bool) -> None:
    """Price one policy.

    POLICY is a JSON file, or - for standard input. The answer is JSON, with amounts as decimal strings. The exit
    status is 1 if the policy is invalid.
    """
    from rating_engine.scoring.engine import load

    fields, explain = read_policy(policy), explain or detail
    engine = load(plan)
    priced_by = PlanId(engine.plan.name, engine.plan.version, engine.content_hash)
    try:
        answer: Answer = engine.explain(fields) if explain else engine.quote(fields)
    except PolicyError as error:
        answer = error
    if as_json or not explain:
        click.echo(json.dumps(as_data(result_fields(answer)) | priced_by._asdict(), indent=2, default=json_value))
    elif isinstance(answer, Worksheet):
        if detail or answer.is_short:
            text = in_full(answer)
        else:
            text = f"{answer.summary()}\n\nFor the {len(answer.lines):,} lines of working, add --detail."
        click.echo(printable(f"Plan {priced_by} {priced_by.content_hash}\n\n{text}"))
    if isinstance(answer, PolicyError):
        click.echo(printable("\n".join(f"Invalid policy: {refusal}" for refusal in answer.refusals)), err=True)
        raise SystemExit(SOME_FAILED)


def read_policy(file: BinaryIO) -> dict[str, Any]:
    from rating_engine.plan.files.json_form import read_json

    data = file.read(MAX_POLICY_BYTES + 1)
    try:
        if len(data) > MAX_POLICY_BYTES:
            raise ValueError(f"is larger than the limit of {MAX_POLICY_BYTES // 2**20} MiB for a policy")
        return read_json(data)
    except ValueError as error:
        raise CouldNotRun(printable(f"{getattr(file, 'name', 'the policy')} {error}")) from None


def in_full(worksheet: Worksheet) -> str:
    return f"{worksheet.detail()}\n\n{_outcome(worksheet.quote)}"


def _outcome(answer: Quote) -> str:
    lines = [f"Status: {answer.status}"]
    for name, value in answer.items():
        lines += _output_lines(name, value)
    lines += [f"Reason: {reason}" for reason in answer.reasons]
    return "\n".join(lines + [f"Note: {note}" for note in answer.notes])


def _output_lines(name: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        return [line for key, item in value.items() for line in _output_lines(f"{name}[{key}]", item)]
    return [f"{name} = {json_value(value) if isinstance(value, Decimal) else value}"]
