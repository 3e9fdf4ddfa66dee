"""Lists in lists from the command line, and in every kind of book."""

import csv
import io
import json
from decimal import Decimal
from itertools import takewhile

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import rating_engine
from rating_engine.cli.main import main
from tests.schedules import BAD_VALUES, MISPLACED, changed, expected, outputs_of, policy, random_policies, schedule_plan

POLICIES = random_policies(30)
FORMATS = ["jsonl", "parquet", "arrow"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schedule_plan().save("plan.json")


def run(command, *arguments, **options):
    return CliRunner().invoke(main, [command, "plan.json", *arguments], catch_exceptions=False, **options)


def as_table(policies):
    return pa.Table.from_struct_array(pa.array(policies))


def book(policies, format):
    if format == "jsonl":
        with open("book.jsonl", "w") as file:
            file.writelines(json.dumps(one) + "\n" for one in policies)
    else:
        (pq.write_table if format == "parquet" else pyarrow.feather.write_feather)(as_table(policies), f"book.{format}")
    return f"book.{format}"


def score(policies, format, *options):
    result = run("score", book(policies, format), "--output-format", "jsonl", *options)
    assert result.exit_code < 2, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def blamed(rows):
    return [row["error"] and row["error"].partition(": ")[0] for row in rows]


def buildings_of(policies):
    return [building for one in policies for site in one["sites"] for building in site["buildings"]]


def test_quote_as_json_and_as_a_worksheet():
    sent = json.dumps(policy())
    assert outputs_of(json.loads(run("quote", "-", input=sent).stdout)["outputs"]) == expected(policy())
    lines = run("quote", "-", "--detail", input=sent).stdout.splitlines()
    assert {"saving[S1][B1][2] = 15.50", f"premium = {expected(policy())['premium']}"} <= set(lines)
    credit = takewhile(bool, lines[lines.index("sites[S1].buildings[B1].credits[2]") :])
    assert ["step", "saving"] in [line.split()[:2] for line in credit]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("output", ["csv", "jsonl", "parquet"])
def test_every_format_in_and_out(format, output):
    result = run("score", book([*POLICIES, *BAD_VALUES.values()], format), "-o", f"out.{output}", "--explain")
    assert (result.exit_code, "sites.buildings.credits.factor: out of range" in result.stderr) == (1, True)
    with open(f"out.{output}", "rb") as file:
        if output == "csv":
            cells = csv.DictReader(io.TextIOWrapper(file))
            rows = [{k: json.loads(v) if v.startswith("[") else v for k, v in row.items()} for row in cells]
        else:
            rows = pq.read_table(file).to_pylist() if output == "parquet" else list(map(json.loads, file))
    assert list(map(outputs_of, rows[:30])) == list(map(expected, POLICIES))
    assert (rows[0]["reasons"], rows[0]["notes"].partition(": ")[0]) == ("B2 is large", "sites.buildings.sprinklers")
    assert blamed(rows[30:]) == list(BAD_VALUES)
    assert not any(row["saving"] for row in rows[30:])


@pytest.mark.parametrize("format", FORMATS)
def test_an_input_at_the_wrong_depth_refuses_its_policy(format):
    for field, misplaced in MISPLACED.items():
        sound, refused = score([policy(), misplaced], format)
        assert (outputs_of(sound), blamed([refused])) == (expected(policy()), [field])


def test_json_lines_sees_a_misplaced_item_late_in_a_plan_without_optional_inputs():
    def require_all(document):
        document["inputs"] = json.loads(json.dumps(document["inputs"]), object_hook=lambda one: {
            key: value for key, value in one.items() if key not in ("optional", "default")
        })  # fmt: skip
        del document["inputs"][2]["fields"][2], document["inputs"][2]["fields"][2]["fields"][4]["fields"][1]

    schedule_plan(require_all).save("plan.json")
    building = {"id": "B", "sum insured": 1, "walls": "Brick", "sprinklers": True, "credits": []}
    site = {"id": "S", "manager": "Ann", "buildings": []}
    policies = [policy() | {"sites": [own]} for own in (site | {"buildings": [building]}, site | building)]
    assert blamed(score(policies, "jsonl")) == [None, "sites[0].sum insured"]


def test_json_lines_that_arrow_cannot_read_at_once():
    credits = ("sites", 0, "buildings", 0, "credits")
    odd = {
        "sites[0].buildings[0].credits": changed(credits, "none"),
        "sites[0].buildings[0].credits[1].factor": changed((*credits, 1, "factor"), True),
        "sites[0].buildings[0].credits[0].caped": changed((*credits, 0), {"factor": 1, "caped": True}),
        "sites[0].buildings[0].credits[0].Factor": changed((*credits, 0, "Factor"), 2),
        "sites[1].buildings": changed(("sites", 1, "buildings"), [None]),
    }
    rows = score([*POLICIES, changed((*credits, 0, "factor"), "0.85"), *odd.values()], "jsonl")
    assert list(map(outputs_of, rows[:31])) == list(map(expected, [*POLICIES, policy()]))
    assert blamed(rows[31:]) == list(odd)


@pytest.mark.parametrize("format", FORMATS)
def test_set_gives_every_item_a_value(format):
    sent, meant = json.loads(json.dumps([POLICIES, POLICIES]))
    for building in buildings_of(sent):
        del building["sprinklers"]
        building["street"] = "High Street"
    for building in buildings_of(meant):
        building.update(sprinklers=True, credits=[{"factor": 0.7}] * len(building["credits"]))
    options = ["--set", "sites.buildings.sprinklers=yes", "--set", "sites.buildings.credits.factor=0.7"]
    assert list(map(outputs_of, score(sent, format, *options))) == list(map(expected, meant))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "sprinklers=yes"], "did you mean 'sites.buildings.sprinklers'?"),
        (["--set", "sites.buildings.credits.factor=half"], "credits.factor=half: 'half' is not a number"),
        (["-o", "out.xlsx"], "end the name in .csv, .tsv, .parquet or .jsonl"),
    ],
)
def test_what_cannot_be_done_is_said(arguments, message):
    result = run("score", book(POLICIES, "jsonl"), *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output


@pytest.mark.parametrize("format", FORMATS)
def test_a_printed_null_is_missing_at_any_depth(format):
    [row] = score([changed(("sites", 2, "buildings", 0, "walls"), "NULL")], format)
    assert row["error"] == "sites[2].buildings[0].walls: is missing"


def test_parity_with_a_book_and_with_the_reference_evaluator():
    charged = [one | {"charged": str(expected(one)["premium"])} for one in POLICIES]
    assert run("parity", book(charged, "jsonl"), "--expected", "charged").exit_code == 0
    charged[3]["charged"] = str(Decimal(charged[3]["charged"]) + Decimal("0.01"))
    result = run("parity", book(charged, "parquet"), "--expected", "charged")
    assert (result.exit_code, "policy 4" in result.stdout) == (1, True)
    assert (result := run("parity")).exit_code == 0, result.output


def arrow_in_pandas(policies):
    """Not by `to_pandas`, whose cast in PyArrow 17 damages an inner list's field of nulls."""
    table = as_table(policies)
    return pd.DataFrame({name: pd.arrays.ArrowExtensionArray(table[name]) for name in table.column_names})


@pytest.mark.parametrize(
    "frame",
    [
        as_table,
        pd.DataFrame,
        lambda policies: as_table(policies).to_pandas(),
        arrow_in_pandas,
        lambda policies: pl.DataFrame(as_table(policies)),
        lambda policies: pl.LazyFrame(as_table(policies)),
    ],
    ids=["arrow", "dicts", "arrays", "arrow in pandas", "polars", "lazy"],
)
def test_frames_in_and_out(frame):
    engine = rating_engine.load("plan.json")

    def rows(policies):
        scored = engine.score(frame(policies))
        return pa.table(scored.collect() if isinstance(scored, pl.LazyFrame) else scored).to_pylist()

    found = rows([*POLICIES, *BAD_VALUES.values()])
    assert list(map(outputs_of, found[:30])) == list(map(expected, POLICIES))
    assert blamed(found[30:]) == list(BAD_VALUES)
    for field, misplaced in MISPLACED.items():
        assert blamed(rows([policy(), misplaced])) == [None, field]
