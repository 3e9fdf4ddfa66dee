from datetime import date

import pytest

from rating_engine.batch.errors import BookError
from rating_engine.batch.reading import read_book, read_whole_book
from rating_engine.plan.plans import parse_plan
from tests.batch.books import CLEAN, FLEET, POLICIES, home, plan_of, policies, saved


def test_every_missing_column_is_named_with_its_nearest_match(tmp_path):
    with pytest.raises(BookError) as caught:
        policies(saved(tmp_path, CLEAN.replace("postcode", "post_cd").replace("alarm", "alarms")))
    assert "has no column 'postcode' (the nearest is 'post_cd')" in str(caught.value)
    assert "has no column 'alarm' (the nearest is 'alarms')" in str(caught.value)


def test_even_an_optional_input_needs_its_column(tmp_path):
    path = saved(tmp_path, '{"discont": 1, "vans": []}', "book.jsonl")
    with pytest.raises(BookError, match=r"(?s)no column 'discount' \(the nearest is 'discont'\).*--set INPUT="):
        policies(path, parse_plan(FLEET))
    assert policies(path, parse_plan(FLEET), constants={"discount": ""}) == [(None, [])]


@pytest.mark.parametrize("renames", [{"zip": "postcode"}, {"postcode": "zip"}])
def test_a_column_can_be_renamed(tmp_path, renames):
    assert policies(saved(tmp_path, CLEAN.replace("postcode", "ZIP")), renames=renames) == POLICIES


def test_two_columns_can_be_swapped(tmp_path):
    path = saved(tmp_path, "a,b\n1,2\n")
    assert policies(path, plan_of(a="number", b="number"), renames={"a": "b", "b": "a"}) == [(2, 1)]


def test_a_constant_takes_the_place_of_a_column(tmp_path):
    constants = {"sum_insured": "10", "alarm": "no", "postcode": "01001", "start": "2027-02-01"}
    assert policies(saved(tmp_path, CLEAN), constants=constants) == [(10, "01001", False, date(2027, 2, 1))] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constants": {"alarms": "no"}}, "there is no input 'alarms' (the nearest is 'alarm')"),
        ({"constants": {"sum_insured": "1,250"}}, "'1,250' is not a number"),
        ({"renames": {"id": "post"}}, "there is no input 'post' (the nearest is 'postcode')"),
        ({"renames": {"id": "postcode", "start": "postcode"}}, "gives both 'id' and 'start' to 'postcode'"),
    ],
)
def test_a_mistaken_option_is_named(tmp_path, options, message):
    with pytest.raises(BookError) as caught:
        policies(saved(tmp_path, CLEAN), **options)
    assert message in str(caught.value)


@pytest.mark.parametrize("header", ["age,age", "Age,AGE"])
def test_a_repeated_header_stops_the_run_only_if_it_is_needed(tmp_path, header):
    path = saved(tmp_path, f"{header},b\n1,2,3\n")
    with pytest.raises(BookError, match=r"\(column 1\) and .* \(column 2\)"):
        policies(path, plan_of(age="number"))
    assert policies(path, plan_of(b="number")) == [(3,)]


def test_a_column_that_one_input_has_exactly_is_not_lent_to_another(tmp_path):
    with pytest.raises(BookError, match="no column 'Age'"):
        policies(saved(tmp_path, "age,b\n1,2\n"), plan_of(age="number", Age="number"))


def test_extra_columns_are_typed_and_kept_ones_untouched(tmp_path, any_blocks):
    path = saved(tmp_path, "a;paid;count;on;flag;group\n1,50;1.200,5;2;13/01/2027;yes;007\n2;;3,0;;N; \n")
    extra = {"paid": "number", "count": "integer", "on": "date", "flag": "boolean", "group": "text", "a": "text"}
    chunk = read_whole_book(path, plan_of(a="number"), extra=extra, keep=["a", "paid"])
    assert chunk.policies.to_pydict() == {"a": [1.5, 2]}
    assert chunk.extra.rows() == [
        (1200.5, 2, date(2027, 1, 13), True, "007", "1,50"),
        (None, 3, None, False, None, "2"),
    ]
    assert chunk.kept.rows() == [("1,50", "1.200,5"), ("2", None)]


def test_an_unreadable_extra_cell_is_named_with_its_row(tmp_path):
    with pytest.raises(BookError, match="row 4, paid: 'soon' is not a number"):
        read_whole_book(saved(tmp_path, "a,paid\n1,2\n\n1,soon\n"), plan_of(a="number"), extra={"paid": "number"})


def test_two_plans_can_read_one_column_as_different_types(tmp_path):
    chunk = read_whole_book(saved(tmp_path, "a,b\n01,2\n"), [plan_of(a="integer"), plan_of(a="text", b="number")])
    assert chunk.policies.to_pydict() == {"a": ["01"], "b": [2]}


def test_a_whole_book_keeps_every_digit_when_one_block_has_a_bad_cell(tmp_path, any_blocks):
    chunk = read_whole_book(saved(tmp_path, "a,b\n0.30000000000000004,1\nsoon,1\n"), plan_of(a="number"))
    assert chunk.policies.to_pydict() == {"a": ["0.30000000000000004", "soon"]}


def test_chunks_count_their_rows_and_their_progress(tmp_path, monkeypatch):
    monkeypatch.setattr("rating_engine.batch.sources.text.BLOCK_BYTES", 1)
    chunks = list(read_book(saved(tmp_path, CLEAN), home()))
    assert [chunk.first_row for chunk in chunks] == [0, 1, 2]
    assert 0 < chunks[0].progress < chunks[1].progress < chunks[2].progress == 1
