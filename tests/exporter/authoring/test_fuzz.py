"""Seeded damage to a whole manual's YAML. RATING_FUZZ_ROUNDS sets a longer run."""

import os
import random
import re
import shutil
from pathlib import Path

from exporter.authoring.building import build_manual
from exporter.authoring.mistakes import BuildError

ROUNDS = int(os.environ.get("RATING_FUZZ_ROUNDS", 25))
MOTOR = Path(__file__).parents[3] / "examples" / "motor"
VALUES = [
    "",
    "[]",
    "{}",
    "[[a]]",
    "{a: {b: c}}",
    "0",
    "-1",
    "1e999",
    "x",
    '""',
    '"\\0"',
    '"\\ud800"',
    "a b",
    "null",
    "yes",
]
SETTINGS = [
    *("type", "match", "of", "column", "scale", "digits", "across", "low", "header", "cells", "skip", "sheet", "rows"),
    *("delimiter", "encoding", "fallback", "each", "output", "min", "default", "fields", "for a in [b]", "each a"),
]


def damaged(lines, chance):
    lines = list(lines)
    for _ in range(chance.randint(1, 2)):
        index = chance.randrange(len(lines))
        line, words = lines[index], re.findall(r"\w+", chance.choice(lines)) or ["a"]
        indent = line[: len(line) - len(line.lstrip())]
        lines[index] = chance.choice(
            [
                "",
                f"{line.partition(':')[0]}: {chance.choice(VALUES + words)}",
                f"{indent}{chance.choice(SETTINGS)}: {chance.choice(VALUES + words)}\n{line}",
                line.replace(chance.choice(re.findall(r"\w+", line) or ["a"]), chance.choice(VALUES + words), 1),
            ]
        )
    return "\n".join(lines)


def test_a_damaged_manual_is_built_or_its_mistakes_are_placed(tmp_path):
    folder = shutil.copytree(MOTOR, tmp_path / "motor")
    lines, chance, refused = (folder / "plan.yaml").read_text("utf-8").splitlines(), random.Random(1), 0
    for _ in range(ROUNDS):
        (folder / "plan.yaml").write_text(damaged(lines, chance), "utf-8")
        try:
            build_manual(folder)
        except BuildError as error:
            assert error.faults
            assert all(re.match(r"plan\.yaml|tables/\w+\.csv", fault.path) for fault in error.faults)
            refused += 1
    assert refused > ROUNDS / 2
