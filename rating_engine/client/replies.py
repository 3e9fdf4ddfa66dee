"""What a server answers, and its protobuf form both ways."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from operator import attrgetter
from typing import Any, get_args, get_origin, get_type_hints

from google.protobuf.json_format import MessageToDict

from rating_engine.breakdown import Breakdown
from rating_engine.client.errors import ServedPolicyError
from rating_engine.errors import PolicyError
from rating_engine.generated import service_pb2 as pb
from rating_engine.plan.expressions.analysis import Output
from rating_engine.plan.schema import Effective, Input
from rating_engine.result_schema import RESULT_FIELDS, PlanId
from rating_engine.results import QUOTE_FIELDS, DeclinedQuote, Quote, record_fields
from rating_engine.worksheet import Worksheet


class ServedQuote(Quote):
    """A quote from a server. Keep `priced_by.content_hash` to replay it later."""

    priced_by: PlanId
    withdrawn: bool  # either is true only for a pinned version
    candidate: bool
    quote_id: str = ""  # in the server's journal, if it keeps one


class _DeclinedServedQuote(DeclinedQuote, ServedQuote):
    pass


@dataclass(frozen=True, kw_only=True)
class ServedBreakdown(Breakdown):
    """A breakdown from a server. `priced_by` is the version that gave `premium`."""

    priced_by: PlanId


@dataclass(frozen=True)
class PlanVersion:
    plan: str
    version: str
    content_hash: str
    effective: Effective | None
    withdrawn: bool
    candidate: bool
    term_start: str


@dataclass(frozen=True)
class PlanDescription(PlanVersion):
    description: str
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    levels: dict[str, tuple[str, ...]]


def write_fields(fields: dict[str, Any], message: Any) -> None:
    """A tuple holds records. A dict goes as pairs, since a protobuf map would lose its order."""
    for name, value in fields.items():
        if type(value) is tuple:
            for record in value:
                write_fields(record_fields(record), getattr(message, name).add())
        elif type(value) is dict:
            for key, item in value.items():
                getattr(message, name).add(name=key, value=item)
        elif value is not None:
            setattr(message, name, value)


def _field_reader(name: str, kind: Any) -> Callable[[Any], Any]:
    """The reverse of `write_fields`, for one field of this type."""
    get = attrgetter(name)
    if get_origin(kind) is tuple:
        record = get_args(kind)[0]
        readers = [_field_reader(*field) for field in get_type_hints(record).items()]
        return lambda message: tuple([record(*[read(each) for read in readers]) for each in get(message)])
    if get_origin(kind) is dict:
        return lambda message: {pair.name: pair.value for pair in get(message)}
    if type(None) in get_args(kind):
        return lambda message: get(message) if message.HasField(name) else None
    return get


_READERS = {name: _field_reader(name, kind) for name, kind in RESULT_FIELDS.items()}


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


def read_quote(reply: pb.QuoteResponse, heading: pb.QuoteResponse | pb.QuoteBatchResponse) -> ServedQuote:
    """`heading` is the message that names the version: the reply itself, or its batch."""
    kind = _DeclinedServedQuote if reply.status == "declined" else ServedQuote
    quote = kind({name: _read_output(reply.outputs[name]) for name in sorted(reply.outputs)})
    for name in QUOTE_FIELDS:
        setattr(quote, name, _READERS[name](reply))
    quote.priced_by, quote.withdrawn, quote.candidate = PlanId.of(heading), heading.withdrawn, heading.candidate
    quote.quote_id = reply.quote_id
    return quote


def read_result(reply: pb.QuoteResponse, heading: Any, explain: bool) -> ServedQuote | Worksheet | PolicyError:
    if reply.refusals:
        return ServedPolicyError(_READERS["refusals"](reply), reply.quote_id)
    return (read_worksheet if explain else read_quote)(reply, heading)


def read_worksheet(reply: pb.QuoteResponse, heading: Any) -> Worksheet:
    return Worksheet(read_quote(reply, heading), _READERS["worksheet"](reply))


def read_breakdown(reply: pb.BreakdownResponse) -> ServedBreakdown:
    return ServedBreakdown(
        reply.output,
        Decimal(reply.premium),
        Decimal(reply.against),
        {part.path: Decimal(part.amount) for part in reply.parts},
        {part.path: part.change for part in reply.parts},
        Decimal(reply.error) if reply.HasField("error") else None,
        priced_by=PlanId.of(reply),
    )


def read_version(reply: pb.PlanVersion | pb.DescribePlanResponse) -> PlanVersion:
    effective = Effective(**_fields(reply.effective)) if reply.HasField("effective") else None
    return PlanVersion(*PlanId.of(reply), effective, reply.withdrawn, reply.candidate, reply.term_start)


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
