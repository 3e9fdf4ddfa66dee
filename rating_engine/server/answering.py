"""What lies between the service and either protocol: each answer goes into the journal before its reply is made."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import tee
from typing import Any

from rating_engine.client.books import to_ipc
from rating_engine.errors import PolicyError
from rating_engine.result_schema import Answer, result_fields
from rating_engine.results import Quote
from rating_engine.server.calls import Call
from rating_engine.server.catalogue import Choice
from rating_engine.server.journal import new_book_entry, new_entry
from rating_engine.server.service import Chosen, Service
from rating_engine.worksheet import Worksheet

Policy = Mapping[str, Any]


def quote(service: Service, call: Call, choice: Choice, policy: Policy, explain: bool) -> Quote | Worksheet:
    try:
        answer = service.quote(call, choice, policy, explain)
    except PolicyError as error:
        _record(service, call, choice, policy, error)
        raise
    _record(service, call, choice, policy, answer.quote if isinstance(answer, Worksheet) else answer)
    return answer


def _record(service: Service, call: Call, choice: Choice, policy: Policy, answer: Quote | PolicyError) -> None:
    if service.journal:
        service.journal.quotes.write(new_entry(call, choice, {"policy": policy}, result_fields(answer)))
    call.status = "invalid" if isinstance(answer, PolicyError) else answer.status


def quote_batch(
    service: Service, call: Call, choice: Choice, policies: Iterable[Policy], count: int, explain: bool
) -> Iterator[Answer]:
    """Each answer's id is in the call until the next is taken. The journal is written after the last, or not at all."""
    lines = []
    priced, sent = tee(policies)
    for answer, policy in zip(service.quote_batch(call, choice, priced, count, explain), sent, strict=True):
        if service.journal:
            result = result_fields(answer.quote if isinstance(answer, Worksheet) else answer)
            lines.append(new_entry(call, choice, {"policy": policy}, result))
        yield answer
        call.give_way()
    if service.journal and lines:
        service.journal.batches.write(b"".join(lines))


def score(service: Service, call: Call, choice: Choice, chosen: Chosen, arrow: bytes, explain: bool) -> bytes:
    """Scores one Arrow IPC stream into another."""
    plan, checks = chosen
    results, wrong_version = plan.score(call, arrow, explain, checks)
    if service.journal:
        kept = results.select([*(output.name for output in plan.engine.outputs), "status"])
        service.journal.batches.write(new_book_entry(call, choice, arrow, kept, wrong_version))
    return to_ipc(results)
