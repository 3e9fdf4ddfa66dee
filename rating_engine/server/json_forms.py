"""Requests and replies as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints
from urllib.parse import parse_qsl

import orjson

from rating_engine.client.errors import ServiceError, bad_request, status_name
from rating_engine.client.policies import MAX_DEPTH, too_deep
from rating_engine.errors import PolicyError
from rating_engine.plan.json_form import read_json
from rating_engine.result_schema import json_value

_KINDS = {str: "a string", bool: "true or false", dict: "an object", list: "an array"}


@dataclass(slots=True)
class Options:
    plan: str = ""
    version: str = ""
    content_hash: str = ""
    effective_date: str = ""
    renewal: bool = False
    explain: bool = False


OPTIONS = get_type_hints(Options)


def read_options(plan: str, query: bytes, body: Mapping[str, Any]) -> Options:
    """From the path, query and body. A misspelt or repeated one is refused, since it could change the price."""
    given: list[tuple[str, Any]] = [("plan", plan)] if plan else []
    if query:
        for name, text in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
            given.append((name, {"true": True, "false": False}.get(text, text) if OPTIONS.get(name) is bool else text))
    options: dict[str, Any] = {}
    for name, value in (*given, *body.items()):
        if name not in OPTIONS:
            raise bad_request(name[:100], f"is not a field of the request; its options are {', '.join(OPTIONS)}")
        if value is not None and options.setdefault(name, _typed(name, value, OPTIONS[name])) != value:
            raise bad_request(name, "is given twice, with different values")
    return Options(**options)


def read_quote_request(plan: str, query: bytes, data: bytes) -> tuple[Options, dict[str, Any]]:
    body = _read_body(data)
    policy = _typed("policy", body.pop("policy", None), dict)
    if data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        _check_depth(policy)
    return read_options(plan, query, body), policy


def read_batch_request(plan: str, query: bytes, data: bytes) -> tuple[Options, list[dict[str, Any]]]:
    body = _read_body(data)
    policies = _typed("policies", body.pop("policies", None), list)
    for index, policy in enumerate(policies):
        _check_depth(_typed(f"policies[{index}]", policy, dict))
    return read_options(plan, query, body), policies


def _read_body(data: bytes) -> dict[str, Any]:
    """Whole numbers keep all their digits, and NaN reaches the engine, which refuses it by field."""
    try:
        return read_json(data)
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
    elif error.field:
        fields["field"] = error.field
    return {"error": fields}


def encode(reply: Mapping[str, Any]) -> bytes:
    return orjson.dumps(reply, json_value)
