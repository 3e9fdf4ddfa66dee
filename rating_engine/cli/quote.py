"""`rating-engine quote`."""

import json
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from rating_engine.cli.group import SOME_FAILED, CouldNotRun, printable, short_lived
from rating_engine.errors import PolicyError

if TYPE_CHECKING:
    from rating_engine.results import Quote

MAX_POLICY_BYTES = 16 * 2**20


@click.command()
@click.argument("plan")
@click.argument("policy", type=click.File("rb"))
@click.option("--explain", is_flag=True, help="Print the worksheet, as a table.")
@click.option("--json", "as_json", is_flag=True, help="With --explain, add the worksheet to the JSON instead.")
@short_lived()
def quote(plan: str, policy: BinaryIO, explain: bool, as_json: bool) -> None:
    """Price one policy.

    POLICY is a JSON file, or - for standard input. The answer is JSON, with amounts as decimal strings. The exit
    status is 1 if the policy is invalid.
    """
    from rating_engine.scoring.engine import load

    fields = _read_policy(policy)
    engine = load(plan)
    priced_by = {"plan": engine.plan.name, "version": engine.plan.version, "content_hash": engine.content_hash}
    try:
        worksheet = engine.explain(fields) if explain else None
        answer = worksheet.quote if worksheet else engine.quote(fields)
    except PolicyError as error:
        if as_json or not explain:
            _echo_json({"status": "invalid", "errors": [refusal._asdict() for refusal in error.refusals]} | priced_by)
        click.echo(printable("\n".join(f"Invalid policy: {refusal}" for refusal in error.refusals)), err=True)
        raise SystemExit(SOME_FAILED) from None
    if worksheet is None:
        _echo_json(_as_dict(answer) | priced_by)
    elif as_json:
        _echo_json(worksheet.to_dict() | priced_by)
    else:
        heading = " ".join(filter(None, priced_by.values()))
        click.echo(printable(f"Plan {heading}\n\n{worksheet}\n\n{_outcome(answer)}"))


def _read_policy(file: BinaryIO) -> dict[str, Any]:
    from rating_engine.plan.json_form import read_json

    data = file.read(MAX_POLICY_BYTES + 1)
    try:
        if len(data) > MAX_POLICY_BYTES:
            raise ValueError(f"is larger than the limit of {MAX_POLICY_BYTES // 2**20} MiB for a policy")
        return read_json(data)
    except ValueError as error:
        raise CouldNotRun(printable(f"{getattr(file, 'name', 'the policy')} {error}")) from None


def _as_dict(answer: "Quote") -> dict[str, Any]:
    from rating_engine.worksheet import Worksheet

    return {key: value for key, value in Worksheet(answer, ()).to_dict().items() if key != "lines"}


def _spell(value: Any) -> str:
    """An amount with all of its places and no exponent, or a date."""
    from decimal import Decimal

    return format(value, "f") if isinstance(value, Decimal) else str(value)


def _echo_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, indent=2, default=_spell))


def _outcome(answer: "Quote") -> str:
    lines = [f"Status: {answer.status}"]
    for name, value in answer.items():
        items = {f"{name}[{key}]": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
        lines += [f"{label} = {_spell(item)}" for label, item in items.items()]
    lines += [f"Reason: {reason}" for reason in answer.reasons]
    return "\n".join(lines + [f"Note: {note}" for note in answer.notes])
