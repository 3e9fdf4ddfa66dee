"""Bands, layers and headers as filed manuals print them."""

import csv

import pytest

from tests.batch.workbooks import save
from tests.exporter.tables.reader import read_file, rows_of

BANDS = "type: number, match: range, bands: as_written"
LAYERS = "type: number, match: layered"


def outcome(path, settings):
    """The table's rows, or else its faults as one text."""
    table, faults, _ = read_file(path, settings)
    return "\n".join(map(str, faults)) or rows_of(table)


@pytest.fixture
def check(tmp_path):
    def check(labels, key, expected):
        with (tmp_path / "t.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["k", "v"], *([label, 1] for label in labels.split("|"))])
        found = outcome(tmp_path / "t.csv", f"keys: {{k: {{{key}}}}}")
        if expected.startswith("!"):
            assert expected[1:] in found
        else:
            assert found == [(cell, 1) for cell in expected.split()]

    return check


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("64 and Older|20 or younger", "[64,inf) (-inf,20]"),
        ("2020 and newer|1995 & Older", "[2020,inf) (-inf,1995]"),
        ("3 or newer|Older than 10", "(-inf,3] (10,inf)"),
        ("Older than 1950|Newer than 2019", "(-inf,1950) (2019,inf)"),
        ("Prior to 1990|1990-99|2000 and subsequent", "(-inf,1990) [1990,1999] [2000,inf)"),
        ("Pre-1945|Post 2000", "(-inf,1945) (2000,inf)"),
        ("0-0.5%|0.6-1%|10-20%", "[0,0.005] [0.006,0.01] [0.1,0.2]"),
        ("1 to < 2|2-<3|3 to under 4|4 but less than 5|5 and under 6", "[1,2) [2,3) [3,4) [4,5) [5,6)"),
        ("At least 1 but less than 2|>= 2 and < 3|3 <= age < 4|≥4, <5", "[1,2) [2,3) [3,4) [4,5)"),
        ("Over 10 to 20|>20-30|More than 30 but not more than 40|>40 <=50", "(10,20] (20,30] (30,40] (40,50]"),
        ("Over $1,000 up to and including $2,000|In excess of $2,000", "(1000,2000] (2000,inf)"),
        ("Between 1 and 5|From 6 to 9|10 thru 12|13..15|16 or 17", "[1,5] [6,9] [10,12] [13,15] [16,17]"),
        ("850-800|799-750|749 and below", "[800,850] [750,799] (-inf,749]"),
        ("-1% to -5%|1% to 5%", "[-0.05,-0.01] [0.01,0.05]"),
        ("500K-1M|$1.5 million - $2M|£3m+", "!is in £"),
        ("500-1M|$1.5 million - $2M|Over 2M", "[500,1000000] [1500000,2000000] (2000000,inf)"),
        ("0-10K|11-20K|21-30K", "[0,10000] [11000,20000] [21000,30000]"),
        ("1-25K|26K+", "!a K or M on only one end"),
        ("18-24|29-25", "!cell A3: '29-25' ends before it starts, unlike"),
        ("Over 20 to 10", "!ends before it starts"),
        ("1995-04", "!year of two digits"),
        ("05 and newer", "!from an age or from a year"),
        ("1 or 5", "!is not a band"),
        ("1 and over 5", "!is not a band"),
        ("Over 5 to over 9", "!is not a band"),
        ("0-500M|501M-1MM", "!may mean thousands"),
        ("1,000M+", "!may mean thousands"),
        ("0-50m", "!unit: m"),
        ("$0-$500|1%-2%", "!is a percentage among amounts"),
        ("3 years or more", "!give it unit: years"),
        ("First $10,000", "!match: layered"),
    ],
)
def test_bands(check, labels, expected):
    check(labels, BANDS, expected)


def test_bands_that_say_where_they_meet_need_no_rule(check):
    check("0 to 10|Over 10 to 20|Over 20", "type: number, match: range", "[0,10] (10,20] (20,inf)")
    check("0 to 9|10 to < 20", "type: number, match: range", "!just above 9")


def test_a_million_does_not_stretch_over_a_missing_band(check):
    key = "type: number, match: range, bands: up_to_next"
    check("0-1M|1,500,001+", key, "[0,1000001) [1500001,inf)")


def test_a_date_and_older_is_earlier(check):
    check("2020-01-01 and older|2020-01-02 or newer", "type: date, match: range", "(-inf,2020-01-01] [2020-01-02,inf)")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("First $10,000|Next $190,000|Over $200,000", "[0,10000] (10000,200000] (200000,inf)"),
        ("1st 5|Next 5|Next 5|Each additional", "[0,5] (5,10] (10,15] (15,inf)"),
        ("Over 1M|1 - 10,000|10,001 - 1M", "(1000000,inf) [0,10000] (10000,1000000]"),
        ("Up to 5|Over 5 to 9|All over 9", "[0,5] (5,9] (9,inf)"),
        ("1|2|3+", "[0,1] (1,2] (2,inf)"),
        ("First 10|Next 190|Over 190", "!row 4: starts at 190, but the layers before it end at 200"),
        ("First 10|Over 11", "!starts at 11"),
        ("0-10|21-30", "!starts at 21"),
        ("5-10|11+", "!the first layer must start at 0"),
        ("Next 5|Balance", "!has no first layer"),
        ("First 5|Balance|Next 5", "!row 4: comes after"),
        ("First 5|Next 0", "!covers no part"),
        ("First 5|Next five", "!has a size that is not a number"),
        ("First 5|*", "!is not a band"),
    ],
)
def test_layers(check, labels, expected):
    check(labels, LAYERS, expected)


@pytest.mark.parametrize(
    ("labels", "key", "expected"),
    [
        ("100 or less|200|1M and over", "below: constant, above: constant", "100 200 1000000"),
        ("100|200+", "below: constant", "!needs above: constant"),
        ("100|200-300", "", "!has points"),
        ("100|200|N/A", "", "!row 4: has N/A beside points"),
        ("100|200|N/A", "replace: {N/A: '*'}", "100 200 *"),
        ("n/a", "", "*"),
    ],
)
def test_points(check, labels, key, expected):
    check(labels, f"type: number, match: interpolate, {key}", expected)


@pytest.mark.parametrize(
    ("labels", "key", "expected"),
    [
        ("06001-06003|07000|*", "match: range", "06001 06002 06003 07000 *"),
        ("6001-6002", "match: range, digits: 5", "06001 06002"),
        ("90000+", "match: range", "!is not a code or a run of codes"),
        ("010-012|1", "match: prefix, code_ranges: true", "010 011 012 1"),
        ("A|All other|*", "", "!cell A3: 'All other' would match only that very text"),
        ("A|Remainder of State|*", "", "!would match only that very text"),
        ("A|Other|*", "", "A Other *"),
        ("10|100-149", "match: prefix, code_ranges: true, digits: 6", "!has prefixes of 3 digits"),
        ("10|27|100|750", "match: prefix", "!the prefix '10' may be '010'"),
        ("10|27|100|750", "match: prefix, digits: 3", "010 027 100 750"),
        ("10|27|100|750", "match: prefix, digits: 5", "!would add zeros to them all"),
        ("10|100|27|750", "match: prefix", "10 100 27 750"),
    ],
)
def test_codes(check, labels, key, expected):
    check(labels, key, expected)


def test_a_prefix_that_a_workbook_holds_as_a_number(tmp_path):
    path = save(tmp_path / "t.xlsx", [["k", "v"], [100, 1], [10, 2]])
    assert "the prefix '10' may be '010'" in outcome(path, "keys: {k: prefix}")
    assert outcome(path, "keys: {k: {match: prefix, digits: 3}}") == [("100", 1), ("010", 2)]
    assert outcome(path, "keys: {k: {match: prefix, digits: 0}}") == [("100", 1), ("10", 2)]
    assert outcome(save(path, [["k", "v"], ["100", 1], ["10", 2]]), "keys: {k: prefix}") == [("100", 1), ("10", 2)]


ZONE = "keys: [zone]"
COVERS = {"zone": "A", "building_fire": 1, "building_theft": 2, "contents_fire": 3, "contents_theft": 4}
TWO_ACROSS = "keys: {zone: exact, wall: across, ded: {across: true, type: integer}}"
CROSSED = {"zone": "A", "wall": "Brick", "ded": "500", "value": 4}


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("Zone,Building,,Contents,\n,Fire,Theft,Fire,Theft\nA,1,2,3,4", ZONE, COVERS),
        ("Rates\n,Building,,Contents,\nZone,Fire,Theft,Fire,Theft\nA,1,2,3,4", ZONE, COVERS),
        ("Zone,Building,Building,Contents,Contents\nZone,Fire,Theft,Fire,Theft\nA,1,2,3,4", ZONE, COVERS),
        (",,Building,,Contents\nZone,Fire,Theft,Fire,Theft\nA,1,2,3,4", ZONE, "cell B1: is blank, so it is not clear"),
        (
            ",Building,,Contents,\nZone,Fire,Theft,Fire,Theft\nA,1,2,3,4",
            f"{ZONE}\nvalues: [contents_fire]",
            {"zone": "A", "contents_fire": 3},
        ),
        (
            "Title\nRating,Base\nZone,Rate\nA,1",
            "keys: [rating_zone]\nvalues: [base_rate]",
            {"rating_zone": "A", "base_rate": 1},
        ),
        ("Zone,Base\n,Rate\nA,1", ZONE, {"zone": "A", "base_rate": 1}),
        ("Rating,Base\nZone,Rate\nA,1", ZONE, {"zone": "A", "rate": 1}),
        ("Rating,Base\nZone,Rate\nA,1", f"{ZONE}\nheader_rows: 2", {"zone": "A", "base_rate": 1}),
        ("Rating,Base\nZone,Rate\nB,2\nA,1", f"{ZONE}\nheader_rows: 2", {"zone": "A", "base_rate": 1}),
        ("Zone,BI,\n,25,50\nA,1,2", ZONE, {"zone": "A", "bi_25": 1, "bi_50": 2}),
        (
            "Amount,,Factor\nFrom,To,\n0,9,2",
            "keys: {x: {type: integer, match: range, low: From, high: To}}",
            {"x": "[0,9]", "factor": 2},
        ),
        ("Zone,Frame,,Brick,\n,250,500,250,500\nA,1,2,3,4", TWO_ACROSS, CROSSED),
        ("Table 4\n,Frame,,Brick,\nZone,250,500,250,500\nA,1,2,3,4", TWO_ACROSS, CROSSED),
        ("Zone,Frame,Brick\nA,1,2\nB,3,4", TWO_ACROSS, "is not part of a header of two rows"),
        (
            ",Deductible,\n,250,500\nA,1,2",
            "keys: {zone: {column: ''}, ded: across}",
            {"zone": "A", "ded": "500", "value": 2},
        ),
        ("Building,,Contents,\nFire,Theft,Fire,Theft\n1,2,3,4", "{}", {k: v for k, v in COVERS.items() if k != "zone"}),
        ("Zone,Rate\n,1\nA,2", ZONE, "cell A2: is blank"),
        ("Zone,Rate\n,Included\nA,2", f"{ZONE}\nreplace: {{Included: 0}}", "cell A2: is blank"),
        ("Zone,Fire,Fire\nA,1,2\nB,3,4", ZONE, "needs a header of its own"),
        ("Zone,Fire,\n,1,2\nB,3,4", "keys: {zone: {replace: {'': '*'}}}", "the header has 2"),
        (
            "From,To,Rate\n1001,1002,2",
            "keys: {zip: {match: range, low: From, high: To, digits: 5}}",
            {"zip": "01002", "rate": 2},
        ),
        ("From,To,Rate\n999,1002,2", "keys: {zip: {match: range, low: From, high: To}}", "of one length"),
        ("From,Rate\n0,1\n100,2", f"keys: {{x: {{{LAYERS}, low: From}}}}", {"x": "(100,inf)", "rate": 2}),
        ("To,Rate\n100,1\n,2", f"keys: {{x: {{{LAYERS}, high: To}}}}", {"x": "(100,inf)", "rate": 2}),
        ("x;Rate\nFirst $10,000;1,25", f"keys: {{x: {{{LAYERS}}}}}", "could be 10000 or 10.000"),
        ("From,Rate\n0,1\n101,2", f"keys: {{x: {{{LAYERS}, low: From}}}}", "at 100 or at 101"),
    ],
)
def test_headers_and_columns_of_ends(tmp_path, text, settings, expected):
    """`expected` is the last row, by name."""
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    table, faults, _ = read_file(tmp_path / "t.csv", settings)
    if isinstance(expected, str):
        assert expected in "\n".join(map(str, faults))
    else:
        assert faults == []
        assert (
            dict(zip((part.name for part in (*table.keys, *table.columns)), rows_of(table)[-1], strict=True))
            == expected
        )
