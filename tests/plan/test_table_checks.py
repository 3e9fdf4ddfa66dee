import itertools
import random
import re
import time
import timeit

import pytest

from rating_engine.errors import PlanError
from rating_engine.plan.checks.table_cells import read_cells
from rating_engine.plan.checks.table_gaps import table_gaps
from rating_engine.plan.plans import parse_plan
from rating_engine.plan.schema import Key

TEXT, PREFIX, FLAG = ("text", "exact"), ("text", "prefix"), ("boolean", "exact")
WHOLE, AGES, SUMS, DAYS = ("integer", "exact"), ("integer", "range"), ("number", "range"), ("date", "range")
POINTS = ("number", "interpolate")


def table_plan(kinds, rows, numbers=None, declared=None, tails=None, column=None, **table):
    """Keys are called a, b, c, and read inputs of the same names."""
    keys = [
        {"name": name, "type": kind, "match": match, "cells": cells, **(tails or {} if match == "interpolate" else {})}
        for name, (kind, match), cells in zip("abcd", kinds, zip(*rows, strict=True), strict=False)
    ]
    columns = [{"name": "factor", "numbers": numbers or list(range(len(rows))), **(column or {})}]
    return {
        "format_version": 1,
        "name": "manual",
        "inputs": [{"name": key["name"], "type": key["type"], **(declared or {}).get(key["name"], {})} for key in keys],
        "tables": [{"name": "rates", "keys": keys, "columns": columns, **table}],
        "steps": [{"name": "rate", "formula": "rates"}],
    }


def faults(*args, **options):
    try:
        parse_plan(table_plan(*args, **options))
    except PlanError as error:
        return [fault.message for fault in error.faults]
    return []


def gaps(*args, **options):
    return [gap.message.removeprefix("table rates ") for gap in table_gaps(parse_plan(table_plan(*args, **options)))]


def single(*cells):
    return [(cell,) for cell in cells]


def test_a_fault_names_the_file_and_its_rows():
    assert faults([AGES], single("[18,25]", "[25,40]"), file="age.csv", file_rows=[4, 9]) == [
        "table rates (age.csv), row 9 (a '[25,40]') overlaps row 4 (a '[18,25]')"
    ]


def test_a_repeated_row_is_a_duplicate_or_a_conflict():
    assert faults([TEXT], single("N", "S", "N", "S"), numbers=[1, 2, 1, 3]) == [
        "table rates, row 3 (a 'N') is a duplicate of row 1",
        "table rates, row 4 (a 'S') conflicts with row 2: same keys, different values",
    ]


@pytest.mark.parametrize(
    ("kinds", "rows", "words"),
    [
        ([WHOLE], single("2", "02"), "conflicts with row 1"),
        ([WHOLE], single("2", "2.0"), "conflicts with row 1"),
        ([FLAG], single("true", "Yes"), "conflicts with row 1"),
        ([PREFIX], single("AB", " ab"), "conflicts with row 1"),
        ([TEXT], single("*", "*"), "conflicts with row 1"),
        ([AGES], single("[1,5]", "(0,6)"), "conflicts with row 1"),
        ([POINTS], single("1", "1.0"), "conflicts with row 1"),
        ([SUMS], single("[0,5]", "[5,9)"), "overlaps row 1"),
        ([DAYS], single("[2027-01-01,2027-06-30]", "[2027-06-30,inf)"), "overlaps row 1"),
        ([AGES, POINTS], [("[0,9]", "1"), ("[5,9]", "2")], "overlaps row 1"),
        ([FLAG], single("true", "false", "*"), "row 3 (a '*') is unreachable"),
        ([AGES], single("*", "(-inf,24]", "[25,inf)"), "row 1 (a '*') is unreachable"),
        ([FLAG, TEXT], [("true", "*"), ("false", "*"), ("*", "N")], "row 3 (a '*', b 'N') is unreachable"),
        ([AGES], single("(1,2)"), "row 1: a '(1,2)' holds no integer, so the row can never match"),
        ([SUMS], single("[9,5]"), "holds no number"),
        ([SUMS], single("18-24"), "'18-24' is not a range such as [18,25)"),
        ([SUMS], single(""), "is not a range"),
        ([WHOLE], single("2.5"), "'2.5' is not a whole number"),
        ([TEXT], single(" "), "is blank"),
        ([PREFIX], single(""), "is blank"),
        ([POINTS], single("nan"), "is not a number"),
        ([("text", "range")], single("[1,2]"), "range needs a key of type number or integer or date"),
    ],
)
def test_each_mistake_in_the_rows_is_named(kinds, rows, words):
    [fault] = faults(kinds, rows)
    assert words in fault


@pytest.mark.parametrize(
    ("kinds", "rows"),
    [
        ([TEXT], single("north", "North", "*")),
        ([PREFIX], single("SW1", "SW", "S", "*")),
        ([SUMS], single("(-inf,24]", "[25,inf)", "*")),
        ([AGES], single("[0,1.5]", "[1.2,3]")),
        ([TEXT, TEXT], [("N", "*"), ("*", "car"), ("*", "*")]),
        ([TEXT, FLAG], [("*", "true"), ("*", "false"), ("N", "*")]),
        ([AGES, AGES], [("[0,9]", "[0,4]"), ("[0,4]", "[5,9]"), ("[5,9]", "[5,9]")]),
        ([AGES, POINTS], [("[0,9]", "1"), ("[0,9]", "2")]),
    ],
)
def test_sound_tables_pass(kinds, rows):
    assert faults(kinds, rows) == []


def test_a_linear_tail_needs_two_points():
    [fault] = faults([TEXT, POINTS], [("N", "1"), ("N", "2"), ("S", "1")], tails={"above": "linear"})
    assert "row 3 (a 'S', b '1') is the only point of its line" in fault


CHOICES = {
    TEXT: (["*", "N", "S"], ["N", "S", "other"]),
    PREFIX: (["*", "a", "ab", "b"], ["a", "ab", "b", "z"]),
    FLAG: (["*", "true", "false"], ["true", "false"]),
    AGES: (["*", "(-inf,1)", "(-inf,2)", "[1,2)", "[1,3)", "[2,inf)", "[3,inf)"], [0, 1, 2, 3]),
}


def specificity(kind, cell, value):
    """None if the cell does not match."""
    if cell == "*":
        return 0
    if kind == PREFIX:
        return len(cell) if value.startswith(cell) else None
    if kind == AGES:
        low, high = map(float, cell[1:-1].split(","))
        return 1 if low <= value < high else None
    return 1 if cell == value else None


@pytest.mark.parametrize("seed", range(4))
def test_row_faults_agree_with_trying_every_value(seed):
    draw, verdicts = random.Random(seed), set()
    for _ in range(300):
        kinds = draw.choices(list(CHOICES), weights=[1, 1, 2, 3], k=draw.randint(1, 3))
        rows = list({tuple(draw.choice(CHOICES[kind][0]) for kind in kinds): 0 for _ in range(draw.randint(1, 9))})
        tied, chosen = set(), set()
        for values in itertools.product(*(CHOICES[kind][1] for kind in kinds)):
            ranks = {n: tuple(map(specificity, kinds, row, values)) for n, row in enumerate(rows, 1)}
            ranks = {n: rank for n, rank in ranks.items() if None not in rank}
            tied |= {(n, m) for n in ranks for m in ranks if n > m and ranks[n] == ranks[m]}
            chosen |= {n for n in ranks if ranks[n] == max(ranks.values())}
        found = [(fault, tuple(map(int, re.findall(r"row (\d+)", fault)))) for fault in faults(kinds, rows)]
        overlaps = {pair for fault, pair in found if "overlaps" in fault}
        unreachable = {named[0] for fault, named in found if "unreachable" in fault}
        assert overlaps <= tied and bool(overlaps) == bool(tied), rows
        assert unreachable == set(range(1, len(rows) + 1)) - chosen, rows
        verdicts.add((bool(overlaps), bool(unreachable)))
    assert len(verdicts) == 4


def herringbone(side):
    """Tiles with no clean break along either key."""
    tiles = [(x, y, 2, 1) for x in range(side) for y in range(side) if (x - y) % 4 == 0]
    tiles += [(x, y, 1, 2) for x in range(side) for y in range(side) if (x - y) % 4 == 3]
    return [(f"[{x},{x + width})", f"[{y},{y + height})") for x, y, width, height in tiles]


def test_one_overlap_is_found_among_interlocking_ranges():
    rows = herringbone(30)
    assert faults([AGES, AGES], rows) == []
    [fault] = faults([AGES, AGES], [*rows, ("[12,13)", "[12,13)")])
    assert "overlaps" in fault and "(a '[12,14)', b '[12,13)')" in fault


def band(index):
    return f"[{index},{index + 1})"


LARGE = {
    "bands": ([SUMS], lambda n: [(band(i),) for i in range(n)] + [("*",)]),
    "grid": ([TEXT, AGES, AGES], lambda n: [(f"t{i // 100}", band(i // 10 % 10), band(i % 10)) for i in range(n)]),
    "staggered": ([AGES, AGES], lambda n: [(f"[{i},{i + n})", band(i)) for i in range(n)]),
    "wildcards": ([AGES, AGES], lambda n: [(band(i), "*") if i % 2 else ("*", band(i)) for i in range(n)]),
    "herringbone": ([AGES, AGES], lambda n: herringbone(int((2 * n) ** 0.5))),
}


@pytest.mark.system
@pytest.mark.parametrize("shape", LARGE)
def test_checking_time_grows_in_proportion_to_the_rows(shape):
    kinds, rows = LARGE[shape]
    seconds = []
    for size in (10_000, 100_000):
        document = table_plan(kinds, rows(size))
        # timeit holds off the garbage collector, whose pauses depend on what other tests left in memory.
        timer = timeit.Timer(lambda document=document: table_gaps(parse_plan(document)), timer=time.process_time)
        seconds.append(min(timer.repeat(2, 1)))
    assert seconds[1] < 30 * seconds[0]


def test_a_hopeless_table_lists_only_its_first_faults():
    found = faults([AGES], [(f"[{low},inf)",) for low in range(5000)])
    assert len(found) == 101 and "there are more" in found[-1]


@pytest.mark.parametrize(
    ("kinds", "rows", "options", "expected"),
    [
        ([AGES], single("[18,24]", "[25,40]"), {}, []),
        ([SUMS], single("[18,24]", "[25,40]"), {}, ["a (24,25)"]),
        ([SUMS], single("[0,5)", "(5,9]"), {}, ["a 5"]),
        ([AGES], single("[18,24]", "[26,40]", "[45,inf)"), {}, ["a 25", "a [41,44]"]),
        ([AGES], single("[18,24]", "[26,40]", "*"), {}, []),
        ([AGES], single("[18,80]"), {"declared": {"a": {"min": 16, "max": 99}}}, ["a [16,17]", "a [81,99]"]),
        ([DAYS], single("(-inf,2027-01-30]", "[2027-02-01,inf)"), {}, ["a 2027-01-31"]),
        ([TEXT], single("N"), {"declared": {"a": {"values": ["N", "S"]}}}, ["a 'S'"]),
        ([FLAG], single("true"), {}, ["a false"]),
        ([TEXT, WHOLE], [("N", "1"), ("N", "2"), ("S", "1")], {}, ["a 'S', b 2"]),
        ([TEXT, WHOLE], [("N", "1"), ("N", "2"), ("S", "1"), ("*", "2")], {}, []),
        ([TEXT, TEXT], [("Ford", "Ka"), ("Ford", "Puma"), ("Fiat", "Uno"), ("Kia", "Rio")], {}, []),
        ([AGES, TEXT], [("[0,9]", "N"), ("[0,4]", "S")], {}, ["b 'S', a [5,9]"]),
        ([PREFIX, AGES], [("S", "[0,9]"), ("SW", "[0,4]")], {}, []),
        ([POINTS], single("1", "5"), {"declared": {"a": {"min": 0, "max": 9}}}, ["a [0,1)", "a (5,9]"]),
        ([POINTS], single("1", "5"), {"declared": {"a": {"min": 0}}, "tails": {"below": "constant"}}, []),
    ],
)
def test_gaps_are_reported_and_are_no_fault(kinds, rows, options, expected):
    assert gaps(kinds, rows, **options) == [f"has no row for {place}" for place in expected]


def test_gaps_mention_the_fallback_and_blank_cells():
    assert gaps([AGES], single("[0,1]", "[3,4]"), column={"fallback": "1", "blanks": [1]}) == [
        "has no row for a 2; the fallback applies",
        "has no factor in row 2 (a '[3,4]')",
    ]


@pytest.mark.parametrize("kind", ["number", "integer"])
@pytest.mark.parametrize(
    ("match", "cells"), [("range", ["(-inf,-2.5]", "(-0,1.5)", "[2,2]", "(7,inf]", "*"]), ("exact", ["-3", "007", "*"])]
)
def test_cells_read_all_at_once_equal_cells_read_one_by_one(kind, match, cells):
    unusual = "[1e3,2e3]" if match == "range" else "1e3"
    at_once, _ = read_cells(Key(name="a", type=kind, match=match, cells=cells))
    one_by_one, causes = read_cells(Key(name="a", type=kind, match=match, cells=[*cells, unusual]))
    assert at_once == one_by_one[:-1] and not causes


@pytest.mark.parametrize(
    ("key", "rows", "message"),
    [
        ({}, [2], "2 is past the last row"),
        ({"fitted_min": 9, "fitted_max": 1}, [], "is above fitted_max"),
        ({"match": "exact", "cells": ["1", "2"], "fitted_max": 1}, [], "applies only to a range key"),
        ({"match": "interpolate", "cells": ["1", "2"]}, [0], "apply only in a table with no interpolated"),
    ],
)
def test_notes_and_fitted_ranges_must_suit_their_table(key, rows, message):
    noted = {
        "name": "t",
        "keys": [{"name": "x", "type": "number", "match": "range", "cells": ["[0,5)", "[5,9]"]} | key],
        "columns": [{"name": "value", "numbers": [1, 2]}],
        "notes": [{"kind": "fallback", "message": "thin", "rows": rows}],
    }
    parts = {"inputs": [{"name": "x", "type": "number"}], "tables": [noted], "steps": [{"name": "y", "formula": "t"}]}
    with pytest.raises(PlanError, match=message):
        parse_plan({"format_version": 2, "name": "noted", **parts})
