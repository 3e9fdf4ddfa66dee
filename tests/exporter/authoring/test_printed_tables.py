"""Prices from tables as manuals print them, against sums worked by hand or in fractions."""

import csv
import io
import math
import random
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

import pytest

import rating_engine

pytestmark = pytest.mark.filterwarnings("error::exporter.authoring.mistakes.ManualWarning")


def manual(inputs, table, formula="round(t, 2)"):
    return f"\ninputs: {{{inputs}}}\ntables:\n  t: {{file: t.csv, {table}}}\nsteps:\n  p: {formula}"


def prices(plan, *policies):
    engine = rating_engine.load(plan)

    def price(policy):
        try:
            return str(engine.quote(policy)["p"])
        except rating_engine.PolicyError:
            return None

    return list(map(price, policies))


def test_layers_by_another_key_and_across_a_grid(build):
    rows = 'Size,A,B\n"First $10,000",0.0%,1%\n"Next $190,000",9.1%,5.1%\n"Over $200,000",11.3%,6.5%'
    plan = build(manual("size: integer, kind: text", "keys: {size: layered, kind: across}"), t=rows)
    policies = [{"size": 250_000, "kind": "A"}, {"size": 10_001, "kind": "B"}, {"size": -1, "kind": "B"}]
    assert prices(plan, *policies) == ["22940.00", "100.05", None]
    rows = "Kind,First 5,Next 5,Next 5\nA,$10,$8,$8"
    plan = build(
        manual("size: integer, kind: text", "keys: {kind: exact, size: {match: layered, across: yes}}"), t=rows
    )
    assert prices(plan, {"size": 12, "kind": "A"}, {"size": 16, "kind": "A"}) == ["106.00", None]


@pytest.mark.parametrize("setting", ["percent_of: home", "values: {deductible: {share_of: home}}"])
def test_a_column_of_amounts_and_percentages(build, setting):
    plan = build(manual("zone: text, home: number", f"keys: [zone], {setting}"), t="Zone,Deductible\nA,$500\nB,2%")
    assert prices(plan, *({"zone": zone, "home": 250_004} for zone in "AB")) == ["500.00", "5000.08"]


@pytest.mark.parametrize(
    ("rows", "settings", "cause"),
    [
        ("A,$500\nB,2%", "", "name that with percent_of"),
        ("A,0.02\nB,2%", "percent_of: home", "could be an amount or a share"),
        ("A,1\nB,2", "percent_of: home", "no cell is written with %"),
        ("A,$500\nB,2%", "percent_of: home, fallback: 1%", "must be an amount"),
        ("A,$500\nB,2%", "percent_of: hmoe", "hmoe"),
        ("A,1\nAll other,2", "fallback: 1", "replace: {'All other': \"*\"}"),
        ("A,1\nNote: see page 4,", "", "name it under skip"),
    ],
)
def test_what_is_unclear_is_named(mistakes, rows, settings, cause):
    assert cause in mistakes(manual("zone: text, home: number", f"keys: [zone], {settings}"), t=f"Zone,Rate\n{rows}")[0]


def test_a_class_without_a_rate_is_never_sent_to_the_fallback(build, mistakes):
    rows, table = "Class,Rate\n8810,1\nClerical office employees,\n", "keys: {kind: {column: Class}}, fallback: 9"
    [mistake] = mistakes(manual("kind: text", table), t=rows)
    assert "skip" not in mistake
    assert 'refuse: [""]' in mistake
    plan = build(manual("kind: text", f'{table}, refuse: [""]'), t=rows)
    assert prices(plan, {"kind": "Clerical office employees"}, {"kind": "8810"}) == [None, "1.00"]


def test_only_a_gap_that_the_manual_has_not_declared_is_a_warning(build):
    rows = "Age,Rate\n0-9,1\n20-29,N/A"
    build(manual("age: integer", "keys: {age: range}, refuse: N/A, fallback: 2"), t=rows)
    with pytest.warns(UserWarning, match="has no row for age") as caught:
        build(manual("age: integer", "keys: {age: range}, refuse: N/A"), t=rows)
    assert len(caught) == 1


def test_stars_and_cells_without_a_rate_beside_points(build):
    rows = "Zone,Miles,Rate\nA,0,2\nA,10,1\nA,*,0.5\nB,N/A,3\nC,0,4\nC,5,6\nC,10,N/A\n*,*,7"
    plan = build(manual("zone: text, miles: number", "keys: {zone: exact, miles: interpolate}, refuse: N/A"), t=rows)
    asked = [("A", 5), ("A", 10), ("A", 11), ("A", -1), ("B", 99), ("C", 2.5), ("C", 5), ("C", 6), ("C", 11), ("D", 1)]
    expected = ["1.50", "1.00", "0.50", "0.50", "3.00", "5.00", "6.00", None, None, "7.00"]
    assert prices(plan, *({"zone": zone, "miles": miles} for zone, miles in asked)) == expected
    assert plan.format_version == 2
    assert not rating_engine.load(plan).quote({"zone": "A", "miles": 11}).notes


def test_a_key_with_no_points_and_an_additional_row_with_no_rate(build, mistakes):
    assert prices(build(manual("x: number", "keys: {x: interpolate}"), t="x,f\n*,3"), {"x": 1}) == ["3.00"]
    table = "keys: {x: {match: interpolate, additional: {More: 5}}, c: across}, refuse: N/A"
    plan = build(manual("x: number, c: text", table), t="x,A,B\n0,1,1\n10,2,2\nMore,1,N/A")
    assert prices(plan, {"x": 20, "c": "A"}, {"x": 10, "c": "B"}, {"x": 11, "c": "B"}) == ["4.00", "2.00", None]
    table = "keys: {x: {match: interpolate, below: constant, above: linear}}"
    assert "is unreachable" in mistakes(manual("x: number", table), t="x,f\n0,1\n1,2\n*,3")[0]


def amount(chance, number):
    spellings = [str(number), f"${number:,}", f"{number:,}"]
    spellings += [f"{number // 1000}K"] * (number % 1000 == 0 < number)
    spellings += [f"{Decimal(number) / 10**6}{word}" for word in ("M", " million") if number % 10**5 == 0 < number]
    return chance.choice(spellings)


def label(chance, forms, *numbers):
    # `10-20K` is ambiguous, so both ends have a suffix or neither has.
    while True:
        ends = [amount(chance, number) for number in numbers]
        if len({end[-1].isdigit() for end in ends}) == 1:
            return chance.choice([str, str.upper, str])(chance.choice(forms).format(*ends))


def printed_bands(chance, edges):
    """Labels, and a function from a whole amount to the position of its band."""
    style = chance.choice(["from", "over", "whole", "downward"])
    if style == "from":
        first, last = ["Under {}", "< {}", "Less than {}"], ["{}+", "{} and over", ">= {}", "{} or more"]
        middle = ["{} to < {}", "{}-<{}", "At least {} but less than {}", "{} <= x < {}", "[{}; {})", "{} to under {}"]
    else:
        first, last = ["Up to {}", "{} or less", "<={}", "Not over {}"], ["Over {}", "> {}", "In excess of {}"]
        middle = ["Over {} to {}", ">{} - {}", "More than {} but not more than {}", "({}; {}]"]
    ends = list(pairwise(edges))
    if style in ("whole", "downward"):
        middle, ends = ["{}-{}", "{} – {}", "{} to {}", "{} through {}"], [(low + 1, high) for low, high in ends]
    ends = [pair[::-1] for pair in ends] if style == "downward" else ends
    labels = [
        label(chance, first, edges[0]),
        *(label(chance, middle, *pair) for pair in ends),
        label(chance, last, edges[-1]),
    ]
    return labels, lambda x: sum(x >= edge if style == "from" else x > edge for edge in edges)


def printed_layers(chance, edges):
    labels = [label(chance, ["First {}", "1st {}", "Up to {}", "0 - {}"], edges[0])]
    for low, high in pairwise(edges):
        sized, ranged = (
            label(chance, ["Next {}", "On the next {}"], high - low),
            label(chance, ["{} - {}"], low + 1, high),
        )
        labels.append(chance.choice([sized, sized, ranged, label(chance, ["Over {} to {}"], low, high)]))
    return [*labels, label(chance, ["Over {}", "Excess of {}", "All over {}", "Balance"], edges[-1])]


def as_csv(chance, labels, rates):
    text, is_percent = io.StringIO(), chance.random() < 0.5
    cells = [f"{Decimal(rate) / 100}%" if is_percent else Decimal(rate) / 10_000 for rate in rates]
    csv.writer(text, lineterminator="\n").writerows(
        [*[["Table 7"]] * chance.randint(0, 1), ["X", "Rate"], *zip(labels, cells, strict=True)]
    )
    return text.getvalue()


@pytest.mark.parametrize("seed", range(8))
def test_random_bands_and_layers_in_random_spellings(build, seed):
    chance, files, tables, expected, amounts = random.Random(seed), {}, "", {}, {0, 10**9}
    for number in range(6):
        unit = chance.choice([10, 1000, 100_000])
        edges = [unit * edge for edge in sorted(chance.sample(range(1, 40), chance.randint(1, 5)))]
        rates = [chance.choice([50, chance.randrange(1, 3000)]) for _ in range(len(edges) + 1)]
        amounts |= {edge + step for edge in edges for step in (-1, 0, 1)}
        labels, band_of = printed_bands(chance, edges)
        files[f"b{number}"] = as_csv(chance, labels, rates)
        files[f"l{number}"] = as_csv(chance, printed_layers(chance, edges), rates)
        for name, match in ((f"b{number}", "range"), (f"l{number}", "layered")):
            tables += f"\n  {name}: {{file: {name}.csv, decimal: ., keys: {{x: {match}}}}}"
        expected[f"x * b{number}"] = lambda x, rates=rates, band_of=band_of: x * rates[band_of(x)]
        expected[f"l{number}"] = lambda x, rates=rates, edges=edges: sum(
            rate * max(min(x, high) - low, 0) for rate, (low, high) in zip(rates, pairwise([0, *edges, x]), strict=True)
        )
    steps = "".join(f"\n  p{index}: round({formula}, 2)" for index, formula in enumerate(expected))
    engine = rating_engine.load(
        build(f"\ninputs: {{x: {{type: integer, min: 0}}}}\ntables:{tables}\nsteps:{steps}", **files)
    )
    for x in amounts:
        quote = engine.quote({"x": x})
        for index, basis_points in enumerate(expected.values()):
            cents = math.floor(Fraction(basis_points(x), 100) + Fraction(1, 2))
            assert Fraction(quote[f"p{index}"]) == Fraction(cents, 100)
