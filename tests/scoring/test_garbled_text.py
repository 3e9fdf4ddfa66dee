from random import Random

import pyarrow as pa
import pytest

from rating_engine import PolicyError
from rating_engine.scoring.books import columns
from tests.scoring.doors import everywhere, premiums
from tests.scoring.plans import code_plan, inputs, load, steps

REFUSED = "wrong_type x"


def prices(engine, values):
    return dict(zip(values, everywhere(engine, [{"x": value} for value in values]), strict=True))


@pytest.mark.parametrize(
    ("level", "garbled", "other"),
    [
        ("North", ["North\0", "North\x1a", "North\u200b", "\ufeffNorth", "No\xadrth", "North_x000D_"], ["Nort"]),
        ("North", ['"North"', "'North", "'north'", "\u201cNorth\u201d", "b'North'", "\uff2eorth"], ['"South"']),
        ("North", ["NorthÂ\xa0", "ï»¿North", "North\u3000"], ["North East", "North_xy", "North?"]),
        ("New York", ["New  York", "New\nYork", "NewYork", "new_york", "New-York"], ["New", "York New"]),
        ("Zürich", ["ZÃ¼rich", "Z\ufffdrich", "Z?rich", "Zurich"], ["Zrich", "Zug"]),
        ("St John's", ["St John\u2019s", "St Johnâ€™s", "St John&#39;s"], ["St John"]),
        ("A & B", ["A&B", "A &amp; B"], ["AB", "A + B"]),
        ("A", ["'A'"], ["A+", "A-", "A1", "(A)"]),
        ("E11", ["E 11"], ["E1 1", "E1-1", "E1.1"]),
        ("18-25", ["18\u201325", "18 - 25"], ["1825", "18.25"]),
        ("がん", ["がん\u200b"], ["かん"]),
    ],
)
def test_a_garbled_level_is_refused_and_other_text_takes_the_star(level, garbled, other):
    found = prices(load(code_plan([level, "*"])), [level, *garbled, *other])
    assert found == {level: "1"} | dict.fromkeys(garbled, REFUSED) | dict.fromkeys(other, "2")


def test_the_refusal_names_the_level_and_a_listed_spelling_is_its_own():
    with pytest.raises(PolicyError, match=r"'Zurich' differs from listed text only .* lists 'Zürich'"):
        load(code_plan(["Zürich", "*"])).quote({"x": "Zurich"})
    expected = {"Münster": "1", "munster": "2", "nan": "3"}
    assert prices(load(code_plan(["Münster", "Munster", "Nan", "*"])), list(expected)) == expected


def test_garbled_text_takes_no_shorter_prefix():
    expected = {"SW1 2AB\0": "1", "SW9": "2", "'N1": "4"}
    expected |= dict.fromkeys(['"SW1 2AB"', "\u200bSW1 2AB", "SW\xad1 2AB", "E1  1AA"], REFUSED)
    assert prices(load(code_plan(["SW1", "SW", "E1 1", "*"], "prefix")), list(expected)) == expected


def test_a_printed_null_is_no_value():
    printed, words = ["nan", "NaN", "<NA>", "NaT", "null", "NA", "NULL", "\\N", "\u200b", "\0", '""'], ["None", "N/A"]
    prior = {"inputs": inputs(x={"type": "text", "optional": True})}
    engine = load(prior | {"steps": steps(premium="round(100 if missing(x) else 85, 0)")})
    expected = {None: "100", "Nan": "85", "Na": "85", "N": "85", "NAT": "85"} | dict.fromkeys(printed + words, REFUSED)
    assert prices(engine, list(expected)) == expected
    expected = dict.fromkeys(printed, REFUSED) | dict.fromkeys(words, "2")
    assert prices(load(code_plan(["Siren", "*"])), list(expected)) == expected
    assert prices(load(code_plan(["Siren", "*"], default="None")), words) == {"None": "2", "N/A": REFUSED}


@pytest.mark.parametrize(
    ("cells", "match"), [(["ab", "a b1", "á-x", "B&a", "1 1"], "exact"), (["a b", "b", "ab", "x1"], "prefix")]
)
def test_the_kernel_lets_by_nothing_that_a_quote_refuses(cells, match):
    chance = Random(2)
    values = {"".join(chance.choices("aaabbbx11  -_&?'\"\0\t=", k=chance.randint(1, 5))) for _ in range(500)}
    assert REFUSED in prices(load(code_plan([*cells, "*"], match)), sorted(values)).values()


def test_sound_unlisted_text_stays_in_the_kernel(monkeypatch):
    engine = load(code_plan(["New York", "St John's", "*"]))
    monkeypatch.delattr(columns, "read_in_python")
    assert set(premiums(engine, pa.table({"x": ["New Jersey", "O'Fallon", "None", "Stoke-on-Trent", "-"]}))) == {"3"}


@pytest.mark.parametrize("blank", [None, "", " "])
def test_a_book_names_the_default_that_has_no_row(blank):
    scored = load(code_plan(["North"], default="South")).score(pa.table({"x": [blank, "North"]}))
    assert scored["error"][0].as_py().startswith("x: 'South' has no row")
