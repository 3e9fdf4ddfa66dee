import csv
import io
import random

import pytest

from rating_engine.batch.errors import BookError
from rating_engine.batch.reading import read_book, read_whole_book
from tests.batch.books import CLEAN, POLICIES, home, plan_of, policies, saved

pytestmark = pytest.mark.usefixtures("any_blocks")

SEEDS = 100
HEADER, *ROWS = CLEAN.splitlines()
QUOTED = "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines())
SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": f"{HEADER}\r\n{ROWS[0]}\r{ROWS[1]}\n{ROWS[2]}",
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace("2000.5", "2.000,5").replace("1250", "1.250"),
    "thousands commas": CLEAN.replace("1250", '"1,250"').replace("2000.5", '"$2,000.50"'),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Home book, January\n,,,,\n\n" + CLEAN,
    "title of two lines": '"Home book\nJanuary"\n' + CLEAN,
    "empty rows": f"\n{HEADER}\n\n{ROWS[0]}\n,,,,\n  \n{ROWS[1]}\n , ,,,\n{ROWS[2]}\n\n,,\n",
    "headers": CLEAN.replace(HEADER, "ID, Sum Insured ,POSTCODE,Alarm ,start"),
    "quoted": QUOTED,
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quotes": QUOTED.replace(",", ", "),
    "spaces around numbers": CLEAN.replace("1250", " 1250\u00a0"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas on rows": HEADER + "\n" + ",\n".join(ROWS) + ",",
    "trailing comma on header": CLEAN.replace("start", "start,"),
    "booleans": CLEAN.replace("true", "Yes").replace("false", "FALSE"),
    "day first": CLEAN.replace("2027-04-03", "03/04/2027").replace("2027-01-13", "13/01/2027"),
    "month first": CLEAN.replace("2027-04-03", "4/3/2027").replace("2027-01-13", "1/13/2027"),
    "month names": CLEAN.replace("2027-04-03", "3-Apr-2027").replace("2027-01-13", '"January 13, 2027"'),
    "midnight": CLEAN.replace("2027-04-03", "2027-04-03 00:00:00"),
    "inch marks": CLEAN.replace("A1", '5" pipe'),
    "line break in a cell": CLEAN.replace("A1", '"A\n\n1"'),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_clean_policies(tmp_path, content):
    assert policies(saved(tmp_path, content)) == POLICIES


def test_a_legacy_encoding_is_named_with_its_option(tmp_path):
    path = saved(tmp_path, CLEAN.encode("cp1252"))
    with pytest.raises(BookError, match=r"row 4: the text is not UTF-8.*--encoding"):
        policies(path)
    assert policies(path, encoding="cp1252") == POLICIES
    with pytest.raises(BookError, match="not a known encoding"):
        policies(path, encoding="klingon")


def test_a_bad_byte_past_the_sample_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr("rating_engine.batch.sources.text.SAMPLE_BYTES", 50)
    with pytest.raises(BookError, match="row 4: the text is not UTF-8"):
        policies(saved(tmp_path, CLEAN.encode("cp1252")))


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        ("A2,2,000.5,75001,false,2027-01-13", "row: row 3 has 6 cells where 5 are expected"),
        ("A2,75001,false,2027-01-13", "row: row 3 has 4 cells where 5 are expected"),
        ('A2,"2"0"0",75001,false,2027-01-13', "row: row 3 has a stray quotation mark"),
        ('"A2" (old),2000.5,75001,false,2027-01-13', "row: row 3 has a stray quotation mark"),
    ],
)
def test_a_row_whose_cells_may_have_moved_is_refused_alone(tmp_path, row, fault):
    path = saved(tmp_path, CLEAN.replace(ROWS[1], row))
    assert policies(path) == [POLICIES[0], fault, POLICIES[2]]
    with pytest.raises(BookError, match="row 3 has"):
        read_whole_book(path, home())


def test_a_short_row_and_a_long_one_do_not_hide_each_other(tmp_path):
    path = saved(tmp_path, "a,b,c,d\n1,2,3,4\n1,2,3\n1,2,3,4,5\n")
    assert policies(path, plan_of(a="number")) == [
        (1,),
        "row: row 3 has 3 cells where 4 are expected",
        "row: row 4 has 5 cells where 4 are expected",
    ]


def test_a_row_is_empty_only_if_its_unused_columns_are_too(tmp_path):
    path = saved(tmp_path, "a,b,c\n1,x,x\n,x, \n , , \n")
    assert policies(path, plan_of(a="number")) == [(1,), (None,)]


def test_an_unclosed_quotation_mark_stops_the_run(tmp_path):
    with pytest.raises(BookError, match="row 2: a quotation mark opens a cell"):
        policies(saved(tmp_path, CLEAN.replace("A1", '"A1')))


def test_a_header_alone_is_an_empty_book_and_an_empty_file_is_an_error(tmp_path):
    assert policies(saved(tmp_path, HEADER)) == []
    with pytest.raises(BookError, match="is empty"):
        policies(saved(tmp_path, "\n"))


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("rating_engine.batch.sources.text.MAX_LINE_BYTES", 100)
    with pytest.raises(BookError, match="longer than the limit"):
        policies(saved(tmp_path, CLEAN + "x" * 2**21))


def test_random_files_read_as_the_csv_module_reads_them(tmp_path):
    cells = ["1", "2.5", "", "", "x", " ", "x^", '"a,b"', '"a\nb"', '"a\n\nb"', '"a""b"', 'a"b', '""', "#", "\ufeff1"]
    cells += ["p\rq", '"a\rb"']
    plan = plan_of(b="number")
    for seed in range(SEEDS):
        rng = random.Random(seed)
        choices = rng.sample(cells, rng.randint(2, 6))
        widths = rng.choice([[4], [4, 4, 4, 0], [4, 4, 4, 4, 3, 5, 1]])
        lines = [",".join(rng.choices(choices, k=rng.choice(widths))) for _ in range(rng.randint(1, 6))]
        text = rng.choice(["\n", "\r\n"]).join(["a,b,c,d", "1,2,3,4", *lines, *rng.choice([[], [""]])])
        keep = rng.choice([["a"], ["a", "c", "d"]])
        rows = [row for row in csv.reader(io.StringIO(text, newline="")) if "".join(row).strip()][1:]
        expected = [
            tuple(row["abcd".index(name)] or None for name in keep) if len(row) == 4 else "fault" for row in rows
        ]
        found = [
            "fault" if position in chunk.faults else row
            for chunk in read_book(saved(tmp_path, text), plan, keep=keep, carry_faults=True)
            for position, row in enumerate(chunk.kept.rows())
        ]
        assert found == expected, text
