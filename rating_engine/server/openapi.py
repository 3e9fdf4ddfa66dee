"""The OpenAPI document, with each plan's real inputs and outputs."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, Literal, get_args, get_origin, get_type_hints
from urllib.parse import quote

from rating_engine.plan.expressions.formula import lists_to
from rating_engine.plan.limits import MAX_ITEMS
from rating_engine.plan.values import READERS
from rating_engine.result_schema import RESULT_FIELDS, PlanId
from rating_engine.worksheet import Line

ARROW = "application/vnd.apache.arrow.stream"

Schema = dict[str, Any]
Description = Mapping[str, Any]

_TEXT: Schema = {"type": "string"}
_BOOLEAN: Schema = {"type": "boolean"}
_ANY_OBJECT: Schema = {"type": "object"}
_TYPES: dict[str, Schema] = {
    "number": {"type": "number", "format": "double"},
    "integer": {"type": "integer", "format": "int64"},
    "text": _TEXT,
    "boolean": _BOOLEAN,
    "date": {"type": "string", "format": "date"},
    "amount": {"type": "string", "format": "decimal", "pattern": r"^-?[0-9]+(\.[0-9]+)?$"},
}
_CHOICE: dict[str, Schema] = {
    "version": _TEXT | {"description": "Pins a version by its label."},
    "content_hash": _TEXT | {"description": "Pins a version by its content."},
    "effective_date": _TYPES["date"] | {"description": "A dated plan with no term_start needs this or a pin."},
    "renewal": _BOOLEAN | {"description": "Chooses by renewal dates, not new-business dates."},
}
_OPTIONS = _CHOICE | {"explain": _BOOLEAN | {"description": "Asks for the working."}}
_PLAN_ID = dict.fromkeys(PlanId._fields, _TEXT)
_QUOTE_ID = {"quote_id": _TEXT | {"description": "Finds the answer in the journal, if the server keeps one."}}
_SCALARS = {str: _TEXT, bool: _BOOLEAN, int: _TYPES["integer"], float: _TYPES["number"]}


def _object(properties: Mapping[str, Schema], *required: str) -> Schema:
    return {"type": "object", "properties": dict(properties), **({"required": required} if required else {})}


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _schema(kind: Any, records: dict[str, Schema]) -> Schema:
    """The JSON Schema of a type in a result. Each record that it holds is added to `records`, and referred to."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in _SCALARS:
        return _SCALARS[kind]
    if origin is Literal:
        return _TEXT | {"enum": arguments}
    if origin is tuple:
        return _array(_schema(arguments[0], records))
    if origin is dict:
        return _ANY_OBJECT | {"additionalProperties": _schema(arguments[1], records)}
    if type(None) in arguments:
        return _SCALARS[arguments[0]] | {"type": [_SCALARS[arguments[0]]["type"], "null"]}
    fields = {name: _schema(each, records) for name, each in get_type_hints(kind).items()}
    name = "WorksheetLine" if kind is Line else kind.__name__
    records[name] = _object(fields, *fields)
    return _ref(name)


_RECORDS: dict[str, Schema] = {}
_RESULT = {name: _schema(kind, _RECORDS) for name, kind in RESULT_FIELDS.items()}
_STATE = {"withdrawn": _BOOLEAN, "candidate": _BOOLEAN}
_VERSION = _PLAN_ID | _STATE | {"effective": _object({"new_business": _TEXT, "renewal": _TEXT}), "term_start": _TEXT}
_PART = {"path": _TEXT, "amount": _TYPES["amount"], "change": _TEXT}
_BREAKDOWN = {
    "output": _TEXT,
    "premium": _TYPES["amount"],
    "against": _TYPES["amount"],
    "error": _TYPES["amount"] | {"description": "How far a part may be out. Absent if the parts are exact."},
    "parts": _array(_object(_PART, *_PART)) | {"description": "Largest first. They add up to premium less against."},
}
_COMPARISON = {
    "against": _ANY_OBJECT | {"description": "The policy to compare with. By default, the plan's reference values."},
    "against_version": _TEXT | {"description": "Pins the version that prices `against`, or else the same policy."},
    "against_content_hash": _TEXT | {"description": "Pins it by its content."},
    "against_renewal": _BOOLEAN | {"description": "Whether `against` was a renewal. By default, `renewal`."},
    "output": _TEXT | {"description": "By default `premium`, or else the last figure for the whole policy."},
}
_ERROR = {"code": _TEXT, "message": _TEXT, "field": _TEXT, "refusals": _RESULT["refusals"]} | {
    "particulars": _array(_ANY_OBJECT) | {"description": "For each refusal, what its message says, as data."}
}
_SCHEMAS = _RECORDS | {
    "Failure": _object(
        _PLAN_ID | _QUOTE_ID | {"error": _object(_ERROR)},
        "error",
    ),
    "Breakdown": _object(_PLAN_ID | _STATE | _BREAKDOWN, *_PLAN_ID, "output", "premium", "against", "parts"),
    "PlanVersion": _object(_VERSION, *_PLAN_ID),
    "PlanDescription": _object(
        _VERSION
        | dict.fromkeys(("inputs", "outputs", "levels"), _array(_ANY_OBJECT))
        | {"description": _TEXT, "limits": _ANY_OBJECT, "sample": _ANY_OBJECT, "has_reference_values": _BOOLEAN},
        *_PLAN_ID,
    ),
}


def openapi(descriptions: Sequence[Description], bearer: bool) -> Schema:
    """`descriptions` are the active versions, earliest first. Each plan's paths describe its latest."""
    latest = {each["plan"]: each for each in descriptions}
    paths = {"/v1/plans": _get("listPlans", "List every version", _object({"plans": _array(_ref("PlanVersion"))}))}
    paths |= _pricing_paths("/v1", "", {"plan": _TEXT} | _OPTIONS, _ANY_OBJECT, _ANY_OBJECT)
    schemas = dict(_SCHEMAS)
    for name, description in latest.items():
        key, path = quote(name).replace("%", "."), f"/v1/plans/{quote(name)}"
        levels = {each["input"]: each["values"] for each in description["levels"]}
        about = {"description": f"As of version {description['version']!r}. {description['description']}".strip()}
        schemas[f"{key}.Policy"] = _record(description["inputs"], levels, "") | about
        schemas[f"{key}.Outputs"] = _object({each["name"]: _output(each) for each in description["outputs"]})
        paths[path] = _get(f"describePlan_{key}", "Describe the plan", _ref("PlanDescription"), _CHOICE)
        paths |= _pricing_paths(path, f"_{key}", _OPTIONS, _ref(f"{key}.Policy"), _ref(f"{key}.Outputs"))
    return {
        "openapi": "3.1.0",
        "info": {"title": "Rating engine", "version": version("rating-engine")},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
        "security": [{"bearer": []}] if bearer else [],
    }


def _pricing_paths(path: str, suffix: str, options: dict[str, Schema], policy: Schema, outputs: Schema) -> Schema:
    result = _RESULT | _QUOTE_ID | {"outputs": outputs}
    batch = _object(_PLAN_ID | _STATE | {"results": _array(_object(result, "status"))}, *_PLAN_ID, "results")
    single = _object(_PLAN_ID | _STATE | result, *_PLAN_ID, "status")
    closed = {"additionalProperties": False}
    choice = {name: schema for name, schema in options.items() if name != "explain"}
    arrow = {ARROW: {"schema": {"type": "string", "format": "binary"}}}
    return {
        f"{path}/quote": _post(
            _operation(f"quote{suffix}", "Price one policy", _json(single)),
            _json(_object(options | {"policy": policy}, "policy") | closed),
        ),
        f"{path}/quote-batch": _post(
            _operation(f"quoteBatch{suffix}", "Price many policies", _json(batch)),
            _json(_object(options | {"policies": _array(policy)}, "policies") | closed),
        ),
        f"{path}/score": _post(_operation(f"score{suffix}", "Score an Arrow IPC stream", arrow, options), arrow),
        f"{path}/breakdown": _post(
            _operation(f"breakdown{suffix}", "Split a change in premium among its causes", _json(_ref("Breakdown"))),
            _json(_object(choice | {"policy": policy} | _COMPARISON, "policy") | closed),
        ),
    }


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


def _operation(name: str, summary: str, content: Schema, query: Mapping[str, Schema] | None = None) -> Schema:
    return {
        "operationId": name,
        "summary": summary,
        "parameters": [{"name": option, "in": "query", "schema": schema} for option, schema in (query or {}).items()],
        "responses": {
            "200": {"description": "The answer.", "content": content},
            "default": {"description": "Why there is none.", "content": _json(_ref("Failure"))},
        },
    }


def _get(name: str, summary: str, reply: Schema, query: Mapping[str, Schema] | None = None) -> Schema:
    return {"get": _operation(name, summary, _json(reply), query)}


def _post(operation: Schema, content: Schema) -> Schema:
    return {"post": operation | {"requestBody": {"required": True, "content": content}}}


def _record(inputs: Sequence[Description], levels: Mapping[str, list[str]], prefix: str) -> Schema:
    by_label = {each.get("column") or each["name"]: each for each in inputs}
    properties = {label: _input(each, levels, prefix) for label, each in by_label.items()}
    return _object(properties, *(label for label, each in by_label.items() if _is_required(each)))


def _is_required(declared: Description) -> bool:
    return not declared.get("optional") and "default" not in declared


def _input(declared: Description, levels: Mapping[str, list[str]], prefix: str) -> Schema:
    kind, path = declared["type"], prefix + declared["name"]
    schema = _array(_record(declared["fields"], levels, f"{path}.")) if kind == "list" else dict(_TYPES[kind])
    link = f"The id of one of {declared['id_of']}." if "id_of" in declared else ""
    if about := " ".join(filter(None, (declared.get("description"), link))):
        schema["description"] = about
    if kind == "list":
        schema |= {"minItems": declared.get("min_items", 0), "maxItems": declared.get("max_items", MAX_ITEMS)}
    if kind in ("number", "integer"):
        schema |= {key: declared[end] for key, end in (("minimum", "min"), ("maximum", "max")) if end in declared}
    if "length" in declared:
        schema |= dict.fromkeys(("minLength", "maxLength"), declared["length"])
    if "default" in declared:
        schema["default"] = READERS[kind](declared["default"])
    if "values" in declared:
        schema["enum"] = [READERS[kind](value) for value in declared["values"]] + [None] * (not _is_required(declared))
    elif path in levels:
        schema["examples"] = levels[path]  # not an enum, since the plan may have a rule for other text
    if not _is_required(declared):
        schema["type"] = [schema["type"], "null"]
    return schema


def _output(output: Description) -> Schema:
    schema = _TYPES[output["type"]]
    for items in reversed(lists_to(output["each"])):
        schema = _ANY_OBJECT | {"description": f"By the id of each of {items}.", "additionalProperties": schema}
    return schema
