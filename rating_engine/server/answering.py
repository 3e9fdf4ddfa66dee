"""What lies between the service and either protocol: each answer goes into the journal before its reply is made."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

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
    answer = service.quote(call, choice, policy, explain)
    if service.journal:
        line = _entry(call, choice, policy, answer)
        if call.unwritten is None or isinstance(answer, PolicyError):
            service.journal.quotes.write(line)
        else:
            call.unwritten.append(line)
    if isinstance(answer, PolicyError):
        call.status = "invalid"
        raise answer
    call.status = (answer.quote if isinstance(answer, Worksheet) else answer).status
    return answer


def quote_batch(
    service: Service, call: Call, choice: Choice, policies: Iterable[Policy], count: int, explain: bool
) -> Iterator[tuple[list[Answer], list[str]]]:
    """A few answers at a time, and their ids. The journal is written after the last, or not at all."""
    lines = []
    for sent, answers in service.quote_batch(call, choice, policies, count, explain):
        ids = [""] * len(answers)
        if service.journal:
            for index, policy in enumerate(sent):
                lines.append(_entry(call, choice, policy, answers[index]))
                ids[index] = call.quote_id
        yield answers, ids
        call.give_way()
    if service.journal and lines:
        service.journal.batches.write(b"".join(lines))


def _entry(call: Call, choice: Choice, policy: Policy, answer: Answer) -> bytes:
    result = result_fields(answer.quote if isinstance(answer, Worksheet) else answer)
    return new_entry(call, choice, {"policy": policy}, result)


def score(service: Service, call: Call, choice: Choice, chosen: Chosen, arrow: bytes, explain: bool) -> pa.Table:
    """Scores one Arrow IPC stream."""
    plan, checks = chosen
    results, wrong_version = plan.score(call, arrow, explain, checks)
    if service.journal:
        kept = results.select([*(output.name for output in plan.engine.outputs), "status"])
        service.journal.batches.write(new_book_entry(call, choice, arrow, kept, wrong_version))
    return results
