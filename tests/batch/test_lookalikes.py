"""Files whose damage leaves something that looks like a sound book."""

import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rating_engine import PolicyError
from rating_engine.batch.errors import BookError
from tests.batch.books import CLEAN, plan_of, policies, saved
from tests.batch.workbooks import Styled, save
from tests.scoring.plans import FLEET, code_plan, inputs, load, steps

pytestmark = pytest.mark.usefixtures("any_blocks")

AMOUNT = plan_of(amount="number")
REGIONS = load(code_plan(["North", "North East", "South", "*"])).plan


@pytest.mark.parametrize(
    "rows",
    [
        'A1,",100\nA2,x,200\nA3,",300\n',
        'A1,"big shed,100\r\nA2,pipe 6",200\r\n',
        'A1,"shed,100\nA2,"",200\n\nA3,x,300"\n',
        'A1,"shed,100\rA2,pipe 6",200\n',
    ],
)
def test_stray_quotation_marks_do_not_swallow_rows(tmp_path, rows):
    with pytest.raises(BookError, match=r"row 3: a quotation mark opens a cell that runs over \d lines"):
        policies(saved(tmp_path, f"id,note,amount\nA0,x,50\n{rows}A4,x,400\n"), AMOUNT)


def test_an_address_of_several_lines_is_one_cell(tmp_path):
    text = 'id,amount,address\nA1,100,"1 High St\nLeeds, Yorkshire, UK"\nA2,200,"Flat 2, ""Elms""\n3 Low Rd"\n'
    assert policies(saved(tmp_path, text), AMOUNT) == [(100,), (200,)]


def test_a_file_cut_inside_its_last_level_refuses_that_row(tmp_path):
    *_, last = policies(saved(tmp_path, "id,x\n1,Sou\n2,Sou"), REGIONS)
    assert "x: 'Sou' is only the start of a level" in last
    for whole in ("Sou\n", '"Sou"', "North", "West"):
        assert policies(saved(tmp_path, f"id,x\n1,Sou\n2,{whole}"), REGIONS) == [("Sou",), (whole.strip('"\n'),)]


def test_a_cut_archive_is_named(tmp_path):
    with pytest.raises(BookError, match=r"book\.csv\.gz cannot be read to its end"):
        policies(saved(tmp_path, gzip.compress(CLEAN.encode())[:-20], "book.csv.gz"))


@pytest.mark.parametrize(
    ("cells", "in_thousands"),
    [("950 200.000", [950, 200_000]), ("12.500", [12_500]), ("7 " * 400 + "€200.000", [7] * 400 + [200_000])],
    ids=["amounts", "alone", "late"],
)
def test_round_thousands_with_points_need_the_decimal_mark(tmp_path, cells, in_thousands):
    path = saved(tmp_path, "id,amount\n" + "".join(f"A,{cell}\n" for cell in cells.split()))
    with pytest.raises(BookError, match=r"could be .* Give --decimal"):
        policies(path, AMOUNT)
    assert policies(path, AMOUNT, decimal=",") == [(one,) for one in in_thousands]
    assert policies(path, AMOUNT, decimal=".")[-1] == (in_thousands[-1] / 1000,)


@pytest.mark.parametrize("cells", ["200.000 0.500", "200.000 1500.000", "1.000 1.250", "12.345 8.001", "200.0000"])
def test_three_decimals_are_otherwise_a_fraction(tmp_path, cells):
    path = saved(tmp_path, "id,amount\n" + "".join(f"A,{cell}\n" for cell in cells.split()))
    assert policies(path, AMOUNT) == [(float(cell),) for cell in cells.split()]


def test_round_thousands_at_the_very_end_of_a_file_are_seen(tmp_path):
    with pytest.raises(BookError, match="could be"):
        policies(saved(tmp_path, "id,amount\n1,200.000"), AMOUNT)


def test_a_limit_can_rule_out_thousands(tmp_path):
    share = {"inputs": inputs(share={"type": "number", "max": 100}), "steps": steps(one="1")}
    assert policies(saved(tmp_path, "id,share\nA,12.500\n"), load(share).plan) == [(12.5,)]
    assert policies(saved(tmp_path, "id,share\nA,$12.500\n"), load(share).plan) == [(12.5,)]


@pytest.mark.parametrize(
    ("signs", "differ"),
    [
        (["[$$-409]", "[$$-1009]"], True),
        (['"$"', "[$$-en-AU]", "[$$-1009]"], True),
        (['"US$"', '"C$"'], True),
        (['"$"', '"A$"'], True),
        (["[$USD] ", "[$CA$-409]"], True),
        (["[$¥-411]", "[$¥-804]"], True),
        (['"$"', "[$$-409]", "[$USD] ", '"US$"'], False),
        (['"$"', "[$$-1009]", "[$$-C0C]"], False),
        (['"C$"', "[$CAD] ", "[$$-1009]", '"CA$"'], False),
        (["[$€-407]", "[$€-40C]"], False),
    ],
    ids=str,
)
def test_each_country_has_its_own_dollar(tmp_path, signs, differ):
    save(path := tmp_path / "book.xlsx", {"Book": [["amount"], *([Styled(100, f"{sign}#,##0")] for sign in signs)]})
    if differ:
        with pytest.raises(BookError, match="Convert the amounts"):
            policies(path, AMOUNT)
    else:
        assert policies(path, AMOUNT) == [(100,)] * len(signs)


def test_a_period_is_not_the_number_that_stores_it(tmp_path):
    frame = pd.DataFrame({"amount": pd.period_range("2027-01", periods=1, freq="M"), "other": 5.0})
    frame.to_parquet(path := tmp_path / "book.parquet")
    with pytest.raises(BookError, match=r"column amount holds pandas\.period"):
        policies(path, AMOUNT)
    assert policies(path, plan_of(other="number")) == [(5,)]
    engine = load({"inputs": inputs(amount="number"), "steps": steps(premium="amount")})
    for score in (engine.score, engine.score_book):
        with pytest.raises(PolicyError, match=r"amount: holds pandas\.period"):
            score(pa.table(frame))


def test_a_type_whose_library_is_not_loaded_is_refused_in_a_list_too(tmp_path):
    value = pa.field("value", pa.int64(), metadata={"ARROW:extension:name": "acme.cents"})
    vehicles = pa.array([[{"id": "V", "value": 5}]], pa.list_(pa.struct([("id", pa.string()), value])))
    pq.write_table(table := pa.table({"vehicles": vehicles}), path := tmp_path / "book.parquet")
    with pytest.raises(BookError, match=r"column vehicles\.value holds acme\.cents"):
        policies(path, load(FLEET).plan)
    with pytest.raises(PolicyError, match=r"vehicles\.value: holds acme\.cents"):
        load(FLEET).score(table)


def listing(**levels):
    formula = " + ".join(f"({name} in {own})" for name, own in levels.items())
    return load({"inputs": inputs(**dict.fromkeys(levels, "text")), "steps": steps(premium=formula)}).plan


@pytest.mark.parametrize(
    ("plan", "text"),
    [
        (AMOUNT, "id,amount,year\nA,100,1990\nPolice,Baujahr,Summe\nB,1985,200\n"),
        (AMOUNT, "id,amount\n1,100\nSumme,Police\n200,2\n"),
        (listing(region=["North"], use=["Taxi"]), "region,use\nNorth,Taxi\nNutzung,Gebiet\nTaxi,North\n"),
    ],
    ids=["an unused number", "the id", "only text"],
)
def test_a_second_header_with_other_names_is_found_with_few_numbers(tmp_path, monkeypatch, plan, text):
    if len(plan.inputs) > 1:  # the row below it must be in the same block
        monkeypatch.setattr("rating_engine.batch.sources.text.BLOCK_BYTES", 100)
    with pytest.raises(BookError, match="row 3 is a second header"):
        policies(saved(tmp_path, text), plan)


def test_a_policy_of_unlisted_words_is_no_header(tmp_path):
    assert policies(saved(tmp_path, "name,amount,year\nAl,100,1990\nBo,unknown,1985\n"), AMOUNT) == [
        (100,),
        ("unknown",),
    ]
    path = saved(tmp_path, "region,use\nNorth,Taxi\nWest,Hire\nEast,Taxi\n")
    assert policies(path, listing(region=["North"], use=["Taxi"]))[1] == ("West", "Hire")


def test_a_stored_plan_without_a_length_takes_it_from_the_column(tmp_path, monkeypatch):
    monkeypatch.setattr("rating_engine.batch.sources.text.BLOCK_BYTES", 100)
    plan = load(code_plan(["010", "100", "*"], "prefix")).plan
    first, *rest = policies(saved(tmp_path, "x\n1001\n10012\n9999\n01001\n", "book.csv"), plan)
    assert "'1001' is shorter than the code in row 3, and may be '01001'" in first
    assert rest == [("10012",), ("9999",), ("01001",)]
    assert policies(saved(tmp_path, "x\n1001\n2000\n"), plan) == [("1001",), ("2000",)]


def test_one_code_with_a_digit_too_many_does_not_refuse_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr("rating_engine.batch.sources.text.BLOCK_BYTES", 100)
    plan, codes = load(code_plan(["010", "075", "750", "*"], "prefix")).plan, ["01001", "75001", "750011"]
    assert policies(saved(tmp_path, "\n".join(["x", *codes, ""])), plan) == [(code,) for code in codes]


def test_inputs_that_share_their_values_have_not_changed_places(tmp_path, monkeypatch):
    monkeypatch.setattr("rating_engine.batch.sources.text.BLOCK_BYTES", 100)
    rows = [("WA", "WA"), ("WA", "OR"), ("NY", "FL"), ("CA", "TX")]
    path = saved(tmp_path, "garaged,licensed\n" + "".join(f"{a},{b}\n" for a, b in rows))
    assert policies(path, listing(garaged=["CA"], licensed=["NY", "TX"])) == rows


def test_numbers_all_written_to_three_places_are_shown_by_an_unread_column(tmp_path):
    pd.DataFrame({"exposure": [0.1, 1], "amount": [45.0, 18]}).to_csv(path := tmp_path / "a.csv", float_format="%.3f")
    assert policies(path, AMOUNT) == [(45,), (18,)]


def test_a_null_marker_at_the_very_end_is_not_a_cut_level(tmp_path):
    plan = load(code_plan(["Nantes", "*"], default="Nantes")).plan
    assert policies(saved(tmp_path, "id,x\n1,Nantes\n2,NA"), plan) == [("Nantes",), (None,)]


BY_REGION = load({"inputs": inputs(amount="number", x="text"), "steps": steps(premium="amount * (x == 'North')")}).plan


@pytest.mark.parametrize(
    ("plan", "text"),
    [
        (AMOUNT, "id,amount,\nA,500,\nB,250,000\n"),
        (AMOUNT, "id,amount,\nA,500,\nB,250,75\n"),
        (AMOUNT, "id,amount,,\nA,500,,\nB,250,500,\n"),
        (AMOUNT, "id,amount,\nA,1,500\nB,250,000\n"),
        (AMOUNT, "id,amount,name,\nA,500,Al,\nB,250,000,Bo\n"),
        (BY_REGION, "amount,x,\n500,North,\n250,000,North\n"),
        (BY_REGION, "amount,x,\n500,North,\n250,000,West\n"),
    ],
)
def test_a_blank_last_header_does_not_hide_a_split_value(tmp_path, plan, text):
    assert "row 3 has a cell under a blank header" in policies(saved(tmp_path, text), plan)[1]


@pytest.mark.parametrize(
    ("plan", "text"),
    [
        (AMOUNT, "id,amount,\nA,500,\nB,250,ask Jo\n"),
        (AMOUNT, "id,amount,\nA,500,12.5\nB,250,600\n"),
        (AMOUNT, "id,amount,paid,\nA,500,120,\nB,250,100,ask Jo\n"),
        (AMOUNT, "id,amount,name,\nA,500,Al,\nB,250,Bo,100\n"),
        (BY_REGION, "amount,x,\n500,North,\n250,North,ask Jo\n"),
    ],
)
def test_notes_and_columns_without_a_header_move_nothing(tmp_path, plan, text):
    assert [row[0] for row in policies(saved(tmp_path, text), plan)] == [500, 250]


def test_a_row_with_a_note_in_the_margin_still_shows_the_decimal_mark(tmp_path):
    path = saved(tmp_path, "amount;paid;x;\n500;1;North;\n2,5;1;North;ask Jo\n")
    assert policies(path, BY_REGION) == [(500, "North"), (2.5, "North")]
