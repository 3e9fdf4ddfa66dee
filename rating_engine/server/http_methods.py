"""The service's calls over HTTP: their paths, and their requests and replies as JSON."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, get_type_hints
from urllib.parse import parse_qsl

import orjson

from rating_engine.client.books import to_ipc
from rating_engine.client.errors import ServiceError, bad_request, status_name
from rating_engine.client.policies import MAX_DEPTH, too_deep
from rating_engine.errors import PolicyError
from rating_engine.plan.files.json_form import read_json
from rating_engine.result_schema import json_value, result_fields
from rating_engine.server import answering
from rating_engine.server.calls import Call, collect_reply, id_field
from rating_engine.server.metrics import exposition
from rating_engine.server.openapi import ARROW, openapi
from rating_engine.server.service import Service

JSON = "application/json"
_KINDS = {str: "a string", bool: "true or false", dict: "an object", list: "an array"}


@dataclass(slots=True)
class Options:
    plan: str = ""
    version: str = ""
    content_hash: str = ""
    effective_date: str = ""
    renewal: bool = False
    explain: bool = False


@dataclass(slots=True)
class BreakdownOptions(Options):
    against_version: str = ""
    against_content_hash: str = ""
    against_renewal: bool | None = None
    output: str = ""


_OPTIONS = {kind: get_type_hints(kind) for kind in (Options, BreakdownOptions)}
_OPTIONS[BreakdownOptions]["against_renewal"] = bool  # null is taken as absent before a type is checked
T = TypeVar("T", bound=Options)


def _read_options(kind: type[T], plan: str, query: bytes, body: Mapping[str, Any]) -> T:
    """From the path, query and body. A misspelt or repeated one is refused, since it could change the price."""
    known = _OPTIONS[kind]
    given: list[tuple[str, Any]] = [("plan", plan)] if plan else []
    if query:
        for name, text in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
            given.append((name, {"true": True, "false": False}.get(text, text) if known.get(name) is bool else text))
    options: dict[str, Any] = {}
    for name, value in (*given, *body.items()):
        if name not in known:
            raise bad_request(name[:100], f"is not a field of the request; its options are {', '.join(known)}")
        if value is not None and options.setdefault(name, _typed(name, value, known[name])) != value:
            raise bad_request(name, "is given twice, with different values")
    return kind(**options)


def _read_quote_request(plan: str, query: bytes, data: bytes) -> tuple[Options, dict[str, Any]]:
    body = _read_body(data)
    policy = _typed("policy", body.pop("policy", None), dict)
    if data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        _check_depth(policy)
    return _read_options(Options, plan, query, body), policy


def _read_batch_request(call: Call, plan: str, query: bytes, data: bytes) -> tuple[Options, list[dict[str, Any]]]:
    body = _read_body(data, call.give_way)
    policies = _typed("policies", body.pop("policies", None), list)
    for index, policy in enumerate(policies):
        _check_depth(_typed(f"policies[{index}]", policy, dict))
        call.give_way()
    return _read_options(Options, plan, query, body), policies


def _read_body(data: bytes, pause: Callable[[], None] | None = None) -> dict[str, Any]:
    """Whole numbers keep all their digits, and NaN reaches the engine, which refuses it by field."""
    try:
        return read_json(data, pause)
    except ValueError as error:
        raise bad_request("", f"the request {error}") from None


def _typed(field: str, value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise bad_request(field, "is missing" if value is None else f"must be {_KINDS[kind]}")
    return value


def _check_depth(value: dict[str, Any] | list[Any], depth: int = 1) -> None:
    if depth > MAX_DEPTH:
        raise too_deep()
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            _check_depth(item, depth + 1)


def error_fields(error: PolicyError | ServiceError) -> dict[str, Any]:
    fields: dict[str, Any] = {"code": status_name(error), "message": str(error)}
    if isinstance(error, PolicyError):
        fields["refusals"] = error.refusals
        if any(particulars := [refusal.particulars for refusal in error.refusals]):
            fields["particulars"] = particulars
    elif error.field:
        fields["field"] = error.field
    return {"error": fields}


def encode(reply: Mapping[str, Any]) -> bytes:
    return orjson.dumps(reply, json_value)


class Request(NamedTuple):
    plan: str  # from the path
    query: bytes
    body: bytes


def _quote(service: Service, call: Call, request: Request) -> bytes:
    options, policy = _read_quote_request(*request)
    answer = answering.quote(service, call, options, policy, options.explain)
    return encode(call.reply_fields | id_field(call.quote_id) | result_fields(answer))


def _quote_batch(service: Service, call: Call, request: Request) -> bytes:
    options, policies = _read_batch_request(call, *request)
    stints = answering.quote_batch(service, call, options, policies, len(policies), options.explain)
    results = collect_reply(
        encode(id_field(quote_id) | result_fields(answer))
        for stint in stints
        for answer, quote_id in zip(*stint, strict=True)
    )
    return encode(call.reply_fields | {"results": [orjson.Fragment(result) for result in results]})


def _breakdown(service: Service, call: Call, request: Request) -> bytes:
    body = _read_body(request.body, call.give_way)
    _check_depth(policy := _typed("policy", body.pop("policy", None), dict))
    if (against := body.pop("against", None)) is not None:
        _check_depth(_typed("against", against, dict))
    options = _read_options(BreakdownOptions, request.plan, request.query, body)
    breakdown = service.breakdown(call, options, policy, against, options.against_renewal)
    return encode(call.reply_fields | breakdown.to_dict())


def _score(service: Service, call: Call, request: Request) -> bytes:
    options = _read_options(Options, request.plan, request.query, {})
    chosen = service.choose_for_book(call, options, request.body)
    return to_ipc(answering.score(service, call, options, chosen, request.body, options.explain))


def _describe(service: Service, call: Call, request: Request) -> bytes:
    options = _read_options(Options, request.plan, request.query, {})
    return encode(service.describe(call, options, with_sample=True))


def _list_plans(service: Service, call: Call, request: Request) -> bytes:
    return encode(service.list_plans())


def _openapi(service: Service, call: Call, request: Request) -> bytes:
    descriptions = service.latest_descriptions()
    return encode(openapi(descriptions, bearer=bool(service.settings.token or service.settings.token_file)))


def _metrics(service: Service, call: Call, request: Request) -> bytes:
    return exposition(service.state)


class Method(NamedTuple):
    name: str
    verb: str
    answer: Callable[[Service, Call, Request], bytes]
    content_type: str = JSON


_PRICING = {
    "quote": Method("Quote", "POST", _quote),
    "quote-batch": Method("QuoteBatch", "POST", _quote_batch),
    "score": Method("Score", "POST", _score, ARROW),
    "breakdown": Method("Breakdown", "POST", _breakdown),
}
_OF_A_PLAN = {"": Method("DescribePlan", "GET", _describe), **_PRICING}
_PATHS = {
    **{f"/v1/{action}": method for action, method in _PRICING.items()},
    "/v1/plans": Method("ListPlans", "GET", _list_plans),
    "/openapi.json": Method("OpenApi", "GET", _openapi),
    "/metrics": Method("Metrics", "GET", _metrics, "text/plain; version=0.0.4; charset=utf-8"),
}


def route(path: str) -> tuple[Method | None, str]:
    """The method at a path, and the plan that the path names."""
    if not path.startswith("/v1/plans/"):
        return _PATHS.get(path), ""
    plan, _, action = path.removeprefix("/v1/plans/").partition("/")
    return _OF_A_PLAN.get(action), plan
