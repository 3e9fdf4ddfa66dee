"""Seeded fuzzing of the table reader. RATING_FUZZ_ROUNDS sets a longer run."""

import csv
import io
import os
import random
from decimal import Decimal

import openpyxl
import pytest

from exporter.errors import ExportError
from rating_engine.errors import PlanError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Step
from tests.exporter.tables.reader import read_file, rows_of

ROUNDS = int(os.environ.get("RATING_FUZZ_ROUNDS", 300))
SAMPLES = [
    (
        b'Title,,\nAge,A,B\n<18,1.5,20%\n18-24,"$1,000",5%\n25+,0.9,0\n',
        "keys: {age: {type: number, match: range, bands: up_to_next}}",
    ),
    (
        b"Zone;(0,5];(5,9]\n01001;1,5;2\n*;3;4,25\n",
        "keys: {zone: {digits: 5, split: /}, age: {across: true, type: number, match: range}}",
    ),
    (
        b"Sum,A\n$80,0.5\n$95,0.6\nMore,0.03\n",
        "keys: {sum: {type: number, match: interpolate, scale: 1000, additional: {More: 15K}}}",
    ),
    (
        b"Lo,Hi,On,A\n2027-01-01,2027-06-30,yes,x\n2027-07-01,,no,y\n",
        "keys: {day: {type: date, match: range, low: Lo, high: Hi, bands: from_previous}, on: {type: boolean}}\n"
        "values: {a: {type: text}}",
    ),
]
PIECES = [
    *(bytes([byte]) for byte in b',;"\n\r\t -+*%$()[]<>.0179eK\x00\xff'),
    *(text.encode() for text in ("1e308", "1e-400", "9" * 40, "nan", "inf", "–", "²", "٣", "9999-12-31", "More")),
]


def mutated(data, chance):
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(data) + 1)
        stop = start + chance.choice([0, 0, 1, 1, 3, 12])
        data = data[:start] + chance.choice([b"", data[start:stop] * 2, *PIECES]) + data[stop:]
    return data


def read_or_refuse(path, settings):
    """Whatever the file holds, the outcome is a list of mistakes or a table that a plan can check."""
    try:
        table, faults, _ = read_file(path, settings)
    except ExportError as error:
        assert path.name in str(error)
        return False
    assert table or faults
    assert all(fault.path.startswith(path.name) for fault in faults)
    if faults:
        return False
    inputs = tuple(Input(name=key.name, type=key.type) for key in table.keys)
    steps = (Step(name="listed", formula="found(rates)"),)
    try:
        check_plan(Plan(format_version=1, name="fuzz", inputs=inputs, tables=(table,), steps=steps))
    except PlanError:
        return False
    return True


@pytest.mark.parametrize(("data", "settings"), SAMPLES, ids=["bands", "grid", "points", "dates"])
def test_a_damaged_file_is_read_or_refused(tmp_path, data, settings):
    path, chance, outcomes = tmp_path / "t.csv", random.Random(1), set()
    for _ in range(ROUNDS):
        path.write_bytes(mutated(data, chance))
        outcomes.add(read_or_refuse(path, settings))
    assert outcomes == {True, False}


def test_a_damaged_workbook_is_read_or_refused(tmp_path):
    book, saved, chance = openpyxl.Workbook(), io.BytesIO(), random.Random(2)
    for row in (["Age", "A"], ["18-24", 1.5], ["25+", 1]):
        book.active.append(row)
    book.save(saved)
    outcomes = set()
    for _ in range(ROUNDS // 3):
        (tmp_path / "t.xlsx").write_bytes(mutated(saved.getvalue(), chance))
        outcomes.add(read_or_refuse(tmp_path / "t.xlsx", SAMPLES[0][1]))
    assert False in outcomes


def test_a_table_typed_in_any_style_is_read_rightly_or_refused(tmp_path):
    chance, read = random.Random(3), 0
    for _ in range(ROUNDS):
        mark, delimiter = chance.choice([".,", ".;", ",;", ",,", ".\t", ",\t"])
        grouper = chance.choice(["", " ", "," if mark == "." else "."])
        currency, dash = chance.choice(["", "", "$", "€ "]), chance.choice(["-", " - ", " – ", " to "])

        def typed(number, mark=mark, grouper=grouper, currency=currency):
            return currency + f"{number:,}".translate({ord(","): grouper, ord("."): mark})

        edges = sorted(chance.sample(range(10 ** chance.randint(1, 6)), chance.randint(2, 4)))
        values = [Decimal(chance.randrange(10 ** chance.randint(1, 7))).scaleb(-chance.randint(0, 4)) for _ in edges]
        bands = list(zip(edges, edges[1:], values, strict=False))
        with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=delimiter, quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
            writer.writerows([*[["Rates, 2027"], []][: chance.randrange(3)], ["Sum insured", "Rate"]])
            writer.writerows([typed(low) + dash + typed(high - 1), typed(value)] for low, high, value in bands)
        table, faults, _ = read_file(tmp_path / "t.csv", "keys: {sum_insured: {type: integer, match: range}}")
        # As documented, a comma-separated file's 1.250 is a fraction and its $1,250 is not.
        if not faults and not (delimiter == mark == "," and (grouper == "." or currency == "$")):
            assert rows_of(table) == [(f"[{low},{high - 1}]", float(value)) for low, high, value in bands]
            read += 1
    assert read > ROUNDS / 2
