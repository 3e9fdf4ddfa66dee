"""Spoiled plan files give a PlanError, or else a plan that works. FUZZ_ROUNDS makes the run longer."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import pytest

import rating_engine
from rating_engine.plan.checks.table_gaps import table_gaps
from rating_engine.plan.plans import parse_plan, read_plan, to_message
from rating_engine.plan.summary import summary_text
from tests.plan.documents import POLICY, changed, full_document, term

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
ODD = {
    "numbers": [0, -0.0, 1, -1, 2, 11, 0.5, 2**31 - 1, 2**53, 10**400, 1e308, -1e308, 5e-324, float("nan")],
    "texts": [
        "",
        " ",
        "*",
        "0",
        "1e999",
        "\0",
        "\ud800",
        "é",
        "{}",
        "(",
        "[5,1]",
        "(-inf,inf)",
        "9999-12-31",
        "x" * 300,
    ],
    "others": [None, True, [], {}, [[]], [{}], [None], {"name": "x"}],
}


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def spoiled_document(draw):
    document = full_document()
    if draw.random() < 0.7:
        del document["cases"]  # so that more of the changed plans are compiled and scored
    for _ in range(draw.choice([1, 1, 1, 2, 4])):
        everywhere = list(places(document))
        node, key = draw.choice(everywhere)
        value, way = node[key], draw.randrange(6)
        alike = [other[at] for other, at in everywhere if type(other[at]) is type(value)]
        if way == 0:
            del node[key]
        elif way == 1 and isinstance(node, list):
            node.insert(key, json.loads(json.dumps(value)))
        else:
            own = ODD["texts" if isinstance(value, str) else "numbers"]
            choices = alike if way < 3 else own if way < 5 else draw.choice(list(ODD.values()))
            node[key] = json.loads(json.dumps(draw.choice(choices)))
    return json.dumps(document).encode()


def spoiled_bytes(data):
    def spoil(draw):
        spoiled = bytearray(data)
        for _ in range(draw.choice([1, 1, 2, 5])):
            at, other, length = draw.randrange(len(spoiled)), draw.randrange(len(spoiled)), draw.choice([1, 1, 2, 9])
            choices = [draw.randbytes(length), spoiled[other : other + length], b"", bytes([spoiled[at] ^ 1])]
            spoiled[at : at + length] = draw.choice(choices)
        return bytes(spoiled)

    return spoil


@pytest.mark.parametrize("kind", ["fields", "text", "binary"])
def test_a_spoiled_file_is_refused_or_works(tmp_path, kind):
    document = full_document() | {"cases": []}
    spoil = {
        "fields": spoiled_document,
        "text": spoiled_bytes(json.dumps(full_document()).encode()),
        "binary": spoiled_bytes(to_message(parse_plan(document)).SerializeToString()),
    }[kind]
    path, copy = (tmp_path / name for name in ("a.pb", "b.json")[:: 1 if kind == "binary" else -1])
    outcomes = Counter()
    for seed in range(ROUNDS):
        path.write_bytes(spoil(random.Random(seed)))
        try:
            engine = rating_engine.load(path)
        except rating_engine.PlanError as error:
            assert error.faults and str(error).encode(), seed
            outcomes["refused"] += 1
            continue
        outcomes["loaded"] += 1
        with suppress(rating_engine.PolicyError):
            assert all(value - value == 0 for value in engine.quote(POLICY).values() if isinstance(value, float)), seed
        summary_text(engine.plan), table_gaps(engine.plan)
        engine.plan.save(copy)
        assert read_plan(copy).content_hash == engine.content_hash, seed
    assert min(outcomes["loaded"], outcomes["refused"]) > ROUNDS / 50


UNDER_A_CAP = """
import resource, sys, time
import rating_engine
from rating_engine.scoring import engine

with open("/proc/self/statm") as file:
    cap = int(file.read().split()[0]) * resource.getpagesize() + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    start = time.process_time()
    try:
        rating_engine.load(path)
    except rating_engine.PlanError as error:
        print(time.process_time() - start, repr(str(error)))
"""


@pytest.mark.system
def test_plans_past_the_limits_are_refused_quickly_in_200_mb(tmp_path):
    def with_term(*axes, count=1):
        return json.dumps(changed({"models[0].terms[0]": term("large", [0] * count, *axes)}))

    wide = {"of": "age", "levels": {"values": [str(index) for index in range(10_000)]}}
    cubic = {"of": "age", "bspline": {"degree": 3, "knots": list(range(74))}}
    files = {
        "limit for a term": with_term(*[wide] * 8),
        "make 21,024,576 cells": with_term(cubic, cubic, cubic, count=70**3),
        "the limit is 10": with_term({"of": "age", "polynomial": {"degree": 2**31 - 1}}),
        "nested too deeply": "[" * 10_000_000,
        "longer than 20,000": json.dumps(changed({"steps[1].formula": "1+" * 5_000_000 + "1"})),
        "nested": json.dumps(changed({"steps[1].formula": "-" * 19_000 + "1"})),
        "must be a number": with_term(wide).replace(
            '"coefficients": [0]', f'"coefficients": {json.dumps([""] * 2_000_000)}'
        ),
        "256 MiB": "",
    }
    paths = [tmp_path / f"{index}.json" for index in range(len(files))]
    for path, text in zip(paths, files.values(), strict=True):
        path.write_text(text)
    os.truncate(paths[-1], 10 * 2**30)
    lines = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True, text=True, check=True
    ).stdout
    for words, line in zip(files, lines.splitlines(), strict=True):
        assert words in line and float(line.split()[0]) < 2
