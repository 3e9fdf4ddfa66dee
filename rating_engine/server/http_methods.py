"""The service's calls over HTTP, each from a request's parts to a reply."""

from collections.abc import Callable
from typing import NamedTuple

from rating_engine.result_schema import result_fields
from rating_engine.server import json_forms
from rating_engine.server.calls import Call
from rating_engine.server.json_forms import encode
from rating_engine.server.metrics import exposition
from rating_engine.server.openapi import ARROW, openapi
from rating_engine.server.service import Service

JSON = "application/json"


class Request(NamedTuple):
    plan: str  # from the path
    query: bytes
    body: bytes


def _quote(service: Service, call: Call, request: Request) -> bytes:
    options, policy = json_forms.read_quote_request(*request)
    answer = service.quote(call, options, policy, options.explain)
    return encode(call.plan_fields | result_fields(answer))


def _quote_batch(service: Service, call: Call, request: Request) -> bytes:
    options, policies = json_forms.read_batch_request(*request)
    answers = service.quote_batch(call, options, policies, len(policies), options.explain)
    return encode(call.plan_fields | {"results": [result_fields(answer) for answer in answers]})


def _score(service: Service, call: Call, request: Request) -> bytes:
    options = json_forms.read_options(request.plan, request.query, {})
    return service.choose(call, options).score(call, request.body, options.explain)


def _describe(service: Service, call: Call, request: Request) -> bytes:
    return encode(service.describe(call, json_forms.read_options(request.plan, request.query, {})))


def _list_plans(service: Service, call: Call, request: Request) -> bytes:
    return encode(service.list_plans())


def _openapi(service: Service, call: Call, request: Request) -> bytes:
    descriptions = [service.description(each) for each in service.catalogue.versions if each.state == "active"]
    return encode(openapi(descriptions, bearer=bool(service.settings.token or service.settings.token_file)))


def _metrics(service: Service, call: Call, request: Request) -> bytes:
    return exposition(service.overview)


class Method(NamedTuple):
    name: str
    verb: str
    answer: Callable[[Service, Call, Request], bytes]
    content_type: str = JSON


_PRICING = {
    "quote": Method("Quote", "POST", _quote),
    "quote-batch": Method("QuoteBatch", "POST", _quote_batch),
    "score": Method("Score", "POST", _score, ARROW),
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
