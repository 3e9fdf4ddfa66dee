from decimal import Decimal

import pytest

from exporter.tables.bands import to_intervals
from exporter.tables.labels import read_band


def intervals(labels, rule="as_written", **options):
    kind = options.get("kind", "number")
    return [interval.spell(kind) for interval in to_intervals([read_band(x, **options) for x in labels], rule)]


@pytest.mark.parametrize(
    ("label", "interval"),
    [
        ("18-24", "[18,24]"),
        ("0 – 48", "[0,48]"),
        ("18 to 24", "[18,24]"),
        ("75+", "[75,inf)"),
        ("75 and over", "[75,inf)"),
        ("Over 75", "(75,inf)"),
        (">= 75", "[75,inf)"),
        ("<=5", "(-inf,5]"),
        ("≤ 5", "(-inf,5]"),
        ("Less than 3", "(-inf,3)"),
        ("(0,5]", "(0,5]"),
        ("[1,000, 2,000)", "[1000,2000)"),
        ("]0;5]", "(0,5]"),
        ("(-inf, 5)", "(-inf,5)"),
        ("(1,500)", "(1,500)"),
        ("$1,000 - $2,499.99", "[1000,2499.99]"),
        ("100K+", "[100000,inf)"),
        ("-5% - 0%", "[-0.05,0]"),
        ("-10--5", "[-10,-5]"),
        ("+/-10%", "[-0.1,0.1]"),
        ("1e-3-1e-2", "[0.001,0.01]"),
        ("7", "[7,7]"),
        ("-7", "[-7,-7]"),
    ],
)
def test_a_label_means_what_it_says(label, interval):
    assert intervals([label]) == [interval]


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        ("24-18", "ends before it starts"),
        ("young", "is not a band"),
        ("4-Jan", "is not a band"),
        ("2027-01-04", "is not a band"),
        ("18-", "is not a band"),
        ("1-2-3", "is not a band"),
        ("(1,000,200]", "is not a band|before it starts"),
        ("(1,200,300]", "more than one band"),
        ("10-20K", "only one end"),
        ("5%-10", "only one end"),
        ("1" * 500, "too long"),
    ],
)
def test_an_unclear_label_is_refused(label, cause):
    with pytest.raises(ValueError, match=cause):
        read_band(label)


@pytest.mark.parametrize(
    ("labels", "rule", "expected"),
    [
        (["18-24", "25-29", "30+"], "up_to_next", ["[18,25)", "[25,30)", "[30,inf)"]),
        (["18-24", "25-29", "30+"], "from_previous", ["(17,24]", "(24,29]", "(29,inf)"]),
        (["18-24", "25-29"], "as_written", ["[18,24]", "[25,29]"]),
        (["0-5", "5-10", "10-20"], "up_to_next", ["[0,5)", "[5,10)", "[10,20]"]),
        (["0-5", "5-10", "10+"], "from_previous", ["[0,5]", "(5,10]", "(10,inf)"]),
        (["0", "1", "2-3"], "up_to_next", ["[0,1)", "[1,2)", "[2,4)"]),
        (["0-9.99", "10-19.99"], "up_to_next", ["[0,10)", "[10,20)"]),
        (["0-5", "5.1-10", ">10"], "up_to_next", ["[0,5.1)", "[5.1,10]", "(10,inf)"]),
        (["<=5", "6-10"], "up_to_next", ["(-inf,5]", "[6,11)"]),
        (["0%-9%", "10%-19%"], "up_to_next", ["[0,0.1)", "[0.1,0.2)"]),
    ],
)
def test_the_rule_says_where_a_value_between_bands_belongs(labels, rule, expected):
    assert intervals(labels, rule) == expected


def test_a_missing_band_stays_a_gap():
    assert intervals(["18-24", "30-39"], "up_to_next") == ["[18,25)", "[30,40)"]


def test_bands_in_thousands_grow_by_a_thousand():
    assert intervals(["$80-$99", "$100+"], "up_to_next", scale=Decimal(1000)) == ["[80000,100000)", "[100000,inf)"]


def test_bands_of_dates():
    labels = ["before 2027-01-01", "2027-01-01 - 2027-06-30", "1 July 2027 and later"]
    assert intervals(labels, kind="date") == ["(-inf,2027-01-01)", "[2027-01-01,2027-06-30]", "[2027-07-01,inf)"]
    with pytest.raises(ValueError, match="could be 2027-01-02 or 2027-02-01"):
        read_band("01/02/2027+", "date")
