"""Holds plan.proto and the typed plan together."""

import re
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import pytest
from google.protobuf.descriptor import FieldDescriptor

from rating_engine.generated import plan_pb2
from rating_engine.plan.plans import parse_plan, to_message
from rating_engine.plan.schema import Part
from tests.plan.documents import full_document, newest_document

PARTS = {part.__name__.removesuffix("Fields"): part for part in Part.__subclasses__()}
PROTO = (Path(__file__).parents[2] / "proto/rating/v1/plan.proto").read_text("utf-8")
SCALARS = {
    FieldDescriptor.TYPE_STRING: "str",
    FieldDescriptor.TYPE_DOUBLE: "float",
    FieldDescriptor.TYPE_UINT32: "int",
    FieldDescriptor.TYPE_BOOL: "bool",
}


def python_shape(annotation):
    origin, arguments = get_origin(annotation), [one for one in get_args(annotation) if one is not NoneType]
    if origin in (Annotated, Union, UnionType):
        return python_shape(arguments[0])
    if origin is tuple:
        return f"list of {python_shape(arguments[0])}"
    if origin is dict:
        return "Struct" if (held := python_shape(arguments[1])) == "Any" else f"map of {held}"
    return "str" if origin is Literal else annotation.__name__


def is_repeated(field):
    return field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED


def proto_shape(field):
    message = field.message_type
    if message and message.GetOptions().map_entry:
        return f"map of {proto_shape(message.fields_by_name['value'])}"
    shape = message.name if message else SCALARS[field.type]
    return f"list of {shape}" if is_repeated(field) else shape


def test_they_define_the_same_messages():
    assert set(plan_pb2.DESCRIPTOR.message_types_by_name) == {*PARTS, "PlanEnds"}
    assert plan_pb2.DESCRIPTOR.name == "rating/v1/plan.proto"


@pytest.mark.parametrize("name", PARTS)
def test_each_field_has_the_same_type_and_presence(name):
    PARTS[name].model_rebuild()
    typed, fields = PARTS[name].model_fields, getattr(plan_pb2, name).DESCRIPTOR.fields
    assert {field.name: proto_shape(field) for field in fields} == {
        field: python_shape(about.annotation) for field, about in typed.items()
    }
    for field in fields:
        about = typed[field.name]
        if proto_shape(field) in SCALARS.values():
            zero_matters = about.default is None or (about.is_required() and proto_shape(field) != "str")
            assert field.has_presence == zero_matters, field.name


@pytest.mark.parametrize("name", PARTS)
def test_the_comments_name_every_choice_and_default(name):
    block = re.search(rf"^message {name} {{.*?^}}", PROTO, re.M | re.S)[0]
    for field, about in PARTS[name].model_fields.items():
        if get_origin(about.annotation) is Literal:
            comment = re.search(rf"((?: *//.*\n)+)(?: *string .*\n)*? *string {field} =", block)[1]
            assert all(f"`{choice}`" in comment for choice in get_args(about.annotation) if choice), field
            assert about.is_required() or not about.default or f"`{about.default}` (default)" in comment, field


def test_the_version_is_the_last_field_on_the_wire():
    plan, ends = plan_pb2.Plan.DESCRIPTOR, plan_pb2.PlanEnds.DESCRIPTOR
    ordered = sorted((field.number, field.name) for field in plan.fields)
    assert [(field.number, field.name) for field in ends.fields] == [ordered[0], ordered[-1]]


def test_the_plan_that_the_round_trip_tests_use_sets_every_field():
    def fields_set(message):
        for field, value in message.ListFields():
            yield field.full_name
            if field.message_type and field.message_type.name in PARTS:
                for part in value if is_repeated(field) else [value]:
                    yield from fields_set(part)

    every = {field.full_name for name in PARTS for field in getattr(plan_pb2, name).DESCRIPTOR.fields}
    used = (fields_set(to_message(parse_plan(document))) for document in (full_document(), newest_document()))
    assert set().union(*used) == every
