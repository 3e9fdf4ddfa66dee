"""What a server answers, and its protobuf form both ways."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple, Self, cast

from google.protobuf.json_format import MessageToDict

from rating_engine.errors import PolicyError, Refusal
from rating_engine.generated import service_pb2 as pb
from rating_engine.plan.analysis import Output
from rating_engine.plan.schema import Effective, Input
from rating_engine.results import DeclinedQuote, Note, Quote, Reason
from rating_engine.worksheet import Line, Worksheet

Answer = Quote | Worksheet | PolicyError


class PlanId(NamedTuple):
    """Which plan gave an answer."""

    plan: str
    version: str
    content_hash: str

    @classmethod
    def of(cls, reply: Any) -> Self:
        return cls(reply.plan, reply.version, reply.content_hash)

    def __str__(self) -> str:
        return f"{self.plan} {self.version}".rstrip()


class ServedQuote(Quote):
    """A quote from a server. Keep `priced_by.content_hash` to replay it later."""

    priced_by: PlanId


class _DeclinedServedQuote(DeclinedQuote, ServedQuote):
    pass


@dataclass(frozen=True)
class PlanVersion:
    plan: str
    version: str
    content_hash: str
    effective: Effective | None
    withdrawn: bool


@dataclass(frozen=True)
class PlanDescription(PlanVersion):
    description: str
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    levels: dict[str, tuple[str, ...]]


def write_answer(answer: Answer, reply: pb.QuoteResponse) -> None:
    if isinstance(answer, PolicyError):
        reply.status = "invalid"
        for refusal in answer.refusals:
            reply.refusals.add(**refusal._asdict())
        return
    if isinstance(answer, Worksheet):
        for line in answer.lines:
            inputs = [{"name": name, "value": value} for name, value in line.inputs.items()]
            reply.worksheet.add(**(vars(line) | {"inputs": inputs}))
        answer = answer.quote
    reply.status = answer.status
    outputs = reply.outputs
    for name, value in answer.items():
        _write_output(value, outputs[name])
    for note in answer.notes:
        reply.notes.add(**note._asdict())
    for reason in answer.reasons:
        reply.reasons.add(**reason._asdict())


def _write_output(value: Any, output: pb.OutputValue) -> None:
    if isinstance(value, float):
        output.number = value
    elif isinstance(value, Decimal):
        output.amount = f"{value:f}"
    elif isinstance(value, bool):
        output.boolean = value
    elif isinstance(value, int):
        output.integer = value
    elif isinstance(value, str):
        output.text = value
    elif isinstance(value, date):
        output.date = value.isoformat()
    else:
        output.each.SetInParent()
        for item_id, item in value.items():
            _write_output(item, output.each.items.add(id=item_id).value)


def _read_output(output: pb.OutputValue) -> Any:
    match output.WhichOneof("kind"):
        case "amount":
            return Decimal(output.amount)
        case "date":
            return date.fromisoformat(output.date)
        case "each":
            return {item.id: _read_output(item.value) for item in output.each.items}
        case kind:
            return getattr(output, kind or "")


def read_quote(reply: pb.QuoteResponse, priced_by: PlanId) -> ServedQuote:
    kind = _DeclinedServedQuote if reply.status == "declined" else ServedQuote
    quote = kind({name: _read_output(reply.outputs[name]) for name in sorted(reply.outputs)})
    quote.status = cast(Any, reply.status)
    quote.notes = tuple(Note(cast(Any, note.kind), note.field, note.message) for note in reply.notes)
    quote.reasons = tuple(Reason(cast(Any, reason.action), reason.rule, reason.message) for reason in reply.reasons)
    quote.priced_by = priced_by
    return quote


def read_result(reply: pb.QuoteResponse, priced_by: PlanId) -> ServedQuote | PolicyError:
    if reply.refusals:
        return PolicyError(Refusal(cast(Any, each.code), each.field, each.message) for each in reply.refusals)
    return read_quote(reply, priced_by)


def read_worksheet(reply: pb.QuoteResponse) -> Worksheet:
    lines = []
    for line in reply.worksheet:
        fields = {"name": ""} | {field.name: value for field, value in line.ListFields()}
        lines.append(Line(**cast(Any, fields | {"inputs": {each.name: each.value for each in line.inputs}})))
    return Worksheet(read_quote(reply, PlanId.of(reply)), tuple(lines))


def read_version(reply: pb.PlanVersion | pb.DescribePlanResponse) -> PlanVersion:
    effective = Effective(**_fields(reply.effective)) if reply.HasField("effective") else None
    return PlanVersion(*PlanId.of(reply), effective, reply.withdrawn)


def read_description(reply: pb.DescribePlanResponse) -> PlanDescription:
    return PlanDescription(
        **vars(read_version(reply)),
        description=reply.description,
        inputs=tuple(Input(**_fields(each)) for each in reply.inputs),
        outputs=tuple(Output(**_fields(each)) for each in reply.outputs),
        levels={each.input: tuple(each.values) for each in reply.levels},
    )


def _fields(message: Any) -> dict[str, Any]:
    return MessageToDict(message, preserving_proto_field_name=True)
