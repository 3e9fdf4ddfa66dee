from datetime import date

import pytest

from rating_engine.batch.errors import BookError
from tests.batch.books import plan_of, policies, saved

pytestmark = pytest.mark.usefixtures("any_blocks")

NUMBERS = plan_of(a="number", b="number")
DATES = plan_of(a="date", b="date")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("1,250;1\n2,5;1", [(1.25, 1), (2.5, 1)]),
        ("1,250;1\n2.5;1", [(1250, 1), (2.5, 1)]),
        ("1.250;1\n2,5;1", [(1250, 1), (2.5, 1)]),
        ("1.250;1\n2.5;1", [(1.25, 1), (2.5, 1)]),
        ("1,250;1\n2;0,125", [(1.25, 1), (2, 0.125)]),
        ("1,250;1\n1,000,000;1", [(1250, 1), (1e6, 1)]),
        ("1,250;1,250\n2,5;2.5", [(1.25, 1250), (2.5, 2.5)]),
        ("1 250;(5)\n1'250;−3 €", [(1250, -5), (1250, -3)]),
        ("1,2,3;20%\nNA;NULL", [("1,2,3", "20%"), (None, None)]),
    ],
)
def test_any_row_or_number_column_can_settle_the_decimal_mark(tmp_path, rows, expected):
    assert policies(saved(tmp_path, f"a;b\n{rows}\n"), NUMBERS) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n7,1\n"1,250",1\n', "column a: '1,250' in row 3 could be 1250 or 1.250. Give --decimal . or --decimal ,"),
        ("a;b\n7;1\n\n1.250;1\n", "column a: '1.250' in row 4 could be 1.250 or 1250"),
        ("a;b\n1.5;1\n2,5;1\n", "'1.5' in row 2 has a decimal point, but '2,5' in row 3 has a decimal comma"),
    ],
)
def test_an_ambiguous_number_is_named_with_its_option(tmp_path, text, message):
    with pytest.raises(BookError) as caught:
        policies(saved(tmp_path, text), NUMBERS)
    assert message in str(caught.value)


def test_the_option_settles_it_and_the_other_mark_is_refused(tmp_path):
    path = saved(tmp_path, "a;b\n1,250;1.250\n1.5;1\n2,5;1\n")
    assert policies(path, NUMBERS, decimal=".") == [(1250, 1.25), (1.5, 1), ("2,5", 1)]
    assert policies(path, NUMBERS, decimal=",") == [
        (1.25, 1250),
        "a: '1.5' has a decimal point, but the book has decimal commas",
        (2.5, 1),
    ]


def test_a_point_is_decimal_in_a_plain_comma_separated_file(tmp_path):
    assert policies(saved(tmp_path, "a,b\n1.250,2\n"), NUMBERS) == [(1.25, 2)]


@pytest.mark.parametrize("late", ['"2,5",1', '1,"2,5"'])
def test_rows_already_read_with_a_decimal_point_are_never_left_wrong(tmp_path, late):
    """The outcome is the right numbers or a message, whichever block the comma falls in."""
    try:
        first, second, _ = policies(saved(tmp_path, f"a,b\n7,1\n1.250,1\n{late}\n"), NUMBERS)
    except BookError as error:
        assert "'1.250' in row 3 could be" in str(error)
    else:
        assert (first, second) == ((7, 1), (1250, 1))


def test_a_row_whose_cells_have_moved_is_no_evidence(tmp_path):
    with pytest.raises(BookError, match="could be"):
        policies(saved(tmp_path, "a;b\n1,250;1\n2,5;1;1\n"), NUMBERS)


def test_any_row_or_date_column_can_settle_the_order(tmp_path):
    path = saved(tmp_path, "a,b\n03/04/2027,2027-01-01\n05/05/2027,01/13/2027\n03/04/27,31/31/2027\n")
    assert policies(path, DATES) == [
        (date(2027, 3, 4), date(2027, 1, 1)),
        (date(2027, 5, 5), date(2027, 1, 13)),
        ("03/04/27", "31/31/2027"),
    ]


def test_an_ambiguous_date_is_named_with_its_option(tmp_path):
    path = saved(tmp_path, "a,b\n01/01/2027,2027-01-01\n03/04/2027,2027-01-01\n")
    with pytest.raises(BookError, match=r"'03/04/2027' in row 3 could be 2027-04-03 or 2027-03-04. Give --date-order"):
        policies(path, DATES)
    assert policies(path, DATES, date_order="dmy")[1][0] == date(2027, 4, 3)
    assert policies(path, DATES, date_order="mdy")[1][0] == date(2027, 3, 4)


def test_a_column_with_both_orders_stops_the_run(tmp_path):
    with pytest.raises(BookError, match=r"has the day first, but .* has the month first"):
        policies(saved(tmp_path, "a,b\n13/01/2027,\n01/13/2027,\n"), DATES)


def test_text_is_left_alone(tmp_path):
    path = saved(tmp_path, "a;b\nN/A;1,250\n03/04/2027;007\n")
    assert policies(path, plan_of(a="text", b="text")) == [("N/A", "1,250"), ("03/04/2027", "007")]


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n7,0.95\n€250.000,1\n",
        "a,b\n7,0.950\n123.456 €,1\n",
        "a;b\n7;0.95\n€250.000;1\n",
        "a;b\n7;0,95\n$250,000;1\n",
    ],
)
def test_another_column_does_not_give_money_three_decimals(tmp_path, text):
    with pytest.raises(BookError, match=r"column a: .* in row 3 could be .* money seldom has three decimals"):
        policies(saved(tmp_path, text), NUMBERS)


@pytest.mark.parametrize(
    ("rows", "decimal", "expected"),
    [
        ("€250.000;0,95", None, 250_000),
        ("$250,000;0.95", None, 250_000),
        ("$1.250;1\n$0.125;1", None, 1.25),
        ("$1.250;0.95", ".", 1.25),
        ("250.000;0.95", None, 250),
    ],
)
def test_money_is_otherwise_settled_as_any_number_is(tmp_path, rows, decimal, expected):
    assert policies(saved(tmp_path, f"a;b\n{rows}\n"), NUMBERS, decimal=decimal)[0][0] == expected


def test_three_decimals_in_json_text_are_doubted_only_in_money(tmp_path):
    assert policies(saved(tmp_path, '{"a": "250.000", "b": 1}', "book.jsonl"), NUMBERS) == [(250, 1)]
    with pytest.raises(BookError, match=r"could be 250\.000 or 250000"):
        policies(saved(tmp_path, '{"a": "€250.000", "b": 1}', "book.jsonl"), NUMBERS)
