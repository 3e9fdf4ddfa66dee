"""Runs the committed suite, and proves that it uses the whole format."""

import ast
import json
from decimal import Decimal
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest

import rating_engine
from rating_engine.errors import PolicyError, RefusalCode
from rating_engine.parity import Reference
from rating_engine.parity.reference.outline import expressions_of
from rating_engine.plan import schema
from rating_engine.plan.expressions.analysis import Analysis, OutputType
from rating_engine.plan.expressions.functions import FUNCTIONS, ROUNDING_MODES
from rating_engine.plan.expressions.syntax import OPERATORS, parse
from rating_engine.plan.plans import read_plan
from rating_engine.results import STATUSES
from tests.parity.agreement import answer

FOLDERS = {folder.name: folder for folder in sorted(Path(__file__).parent.glob("v[0-9]/*"))}


def recorded(name):
    return json.loads((FOLDERS[name] / "results.json").read_text(encoding="utf-8"))


def same(actual, expected, tolerance):
    if isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(same(actual[id], expected[id], tolerance) for id in expected)
    if isinstance(expected, str):
        return (f"{actual:f}" if isinstance(actual, Decimal) else str(actual)) == expected
    return isinstance(actual, bool) == isinstance(expected, bool) and abs(actual - expected) <= tolerance


def check(evaluator, entry):
    result = answer(evaluator, entry["policy"])
    if isinstance(result, PolicyError):
        assert entry["status"] == "invalid", (entry, result)
        assert any([code, field] in entry["refusals"] for code, field, _ in result.refusals), (entry, result)
        return
    assert result.status == entry["status"], entry
    for output, expected in entry["outputs"].items():
        assert same(result[output], expected, entry["tolerances"].get(output, 0)), (entry, output, result[output])
    assert {note[:2] for note in result.notes} == set(map(tuple, entry["notes"])), entry
    assert [reason.rule for reason in result.reasons] == entry["rules"], entry


@pytest.mark.parametrize("file", ["plan.json", "plan.pb"])
@pytest.mark.parametrize("name", FOLDERS)
def test_the_engine_conforms(name, file):
    engine, suite = rating_engine.load(FOLDERS[name] / file), recorded(name)
    assert engine.content_hash == suite["content_hash"]
    for entry in suite["results"]:
        check(engine, entry)


@pytest.mark.parametrize("name", FOLDERS)
def test_the_reference_conforms_and_gives_the_answers_in_each_plans_own_cases(name):
    plan = read_plan(FOLDERS[name] / "plan.json")
    reference = Reference(plan)
    for entry in recorded(name)["results"]:
        check(reference, entry)
    for case in plan.cases:
        result = answer(reference, case.policy)
        assert getattr(result, "status", "invalid") == case.status, case.name
        for output, expected in case.expected.items():
            assert same(result[output], expected, case.tolerances.get(output, 1e-12)), (case.name, output)


@pytest.fixture(scope="module")
def plans():
    return [read_plan(folder / "plan.json") for folder in FOLDERS.values()]


def uses(part):
    """Each field that is set to something, and each string that a field holds."""
    kind = schema.PlanFields if isinstance(part, schema.PlanFields) else type(part)
    for name, value in part:
        if value != kind.model_fields[name].default:
            yield kind, name
        if isinstance(value, str):
            yield kind, name, value
        for inner in value if isinstance(value, tuple) else [value]:
            if isinstance(inner, schema.Part):
                yield from uses(inner)


def test_the_suite_uses_every_field_and_every_choice(plans):
    features = set()
    for kind in schema.Part.__subclasses__():
        kind.model_rebuild()
        for name, field in kind.model_fields.items():
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            features |= {(kind, name), *((kind, name, choice) for choice in choices)}
    assert len(features) > 150
    assert features - {use for plan in plans for use in uses(plan)} == set()


def test_the_suite_uses_the_whole_expression_language(plans):
    texts = [
        text for plan in plans for part in (*plan.models, *plan.steps, *plan.rules) for text in expressions_of(part)
    ]
    nodes = [node for text in texts for node in ast.walk(parse(text))]
    syntax = {*OPERATORS, ast.UAdd, ast.USub, ast.Not, ast.And, ast.Or, ast.In, ast.NotIn, ast.IfExp, ast.keyword}
    assert {type(node) for node in nodes} >= syntax | {ast.Attribute, ast.GeneratorExp}
    assert {node.func.id for node in nodes if isinstance(node, ast.Call)} >= FUNCTIONS
    assert {node.value for node in nodes if isinstance(node, ast.Constant)} >= set(ROUNDING_MODES)


def test_the_suite_shows_every_kind_of_result(plans):
    results = [entry for name in FOLDERS for entry in recorded(name)["results"]]
    assert {entry["status"] for entry in results} == set(STATUSES)
    codes = set(get_args(RefusalCode)) - {"wrong_version"}  # only a server gives that
    assert {code for entry in results for code, _ in entry.get("refusals", ())} == codes
    assert {kind for entry in results for kind, _ in entry.get("notes", ())} == {"default", "fallback", "extrapolation"}
    assert {output.type for plan in plans for output in Analysis(plan).outputs} == set(get_args(OutputType))
