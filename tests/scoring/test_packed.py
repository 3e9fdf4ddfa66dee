"""Packing a large table's indexes changes no answer."""

import random

import polars as pl
import pytest

import rating_engine
from rating_engine.plan import packed
from rating_engine.plan.plans import parse_plan
from rating_engine.scoring import slots
from rating_engine.scoring.compiler import graph
from tests.server.plans import postcodes


def test_a_packed_dict_reads_as_the_dict_does_even_if_hashes_collide(monkeypatch):
    draw = random.Random(1)
    texts = ["".join(draw.choices("aé😀 ", k=draw.randrange(6))) for _ in range(600)]
    plain = {text: number for number, text in enumerate(texts[:300])}
    for hasher in (hash, len):
        monkeypatch.setattr(packed, "hash", hasher, raising=False)
        small = packed.PackedDict(tuple(plain), tuple(plain.values()))
        assert list(small.items()) == list(plain.items())
        assert list(map(small.get, texts)) == list(map(plain.get, texts))
    assert "a" not in packed.PackedDict((), ())


@pytest.mark.parametrize("last", ["P0000299", "p0000007"])  # the second differs from another level only in case
def test_a_warmed_engine_reads_text_as_any_other_does(monkeypatch, last):
    monkeypatch.setattr(slots, "WORTH_PACKING", 10)
    document = postcodes(300)
    document["tables"][0]["columns"][0] |= {"numbers": [float(row) for row in range(300)], "fallback": "0.5"}
    document["tables"][0]["keys"][0]["cells"][-1] = last
    plain, warmed = (rating_engine.load(parse_plan(document)) for _ in range(2))
    warmed.warm()
    sent = ["P0000007", " p0000123 ", "'P0000009'", "P 0000011", "Q1", "nan", last, "", None]

    def answer(engine, text):
        try:
            return engine.quote({"postcode": text})["premium"]
        except rating_engine.PolicyError as error:
            return error.refusals[0].code

    expected = [700, 12300, "wrong_type", "wrong_type", 50, "wrong_type", 29900, "missing", "missing"]
    assert [answer(warmed, text) for text in sent] == [answer(plain, text) for text in sent] == expected
    book = pl.DataFrame({"postcode": sent})
    assert warmed.score(book, explain=True).equals(plain.score(book, explain=True))


def test_sharing_a_long_tables_repeats_changes_no_hash_or_price(monkeypatch):
    draw, document = random.Random(2), postcodes(300)
    numbers = [float(draw.choice(["0.0", "-0.0", "1.25", "2.5"])) for _ in range(300)]
    document["tables"][0]["columns"][0]["numbers"] = numbers
    plain = parse_plan(document)
    for module in (packed, graph):
        monkeypatch.setattr(module, "WORTH_PACKING", 10)
    shared = parse_plan(document)
    assert shared.content_hash == plain.content_hash
    assert len({id(number) for number in shared.tables[0].columns[0].numbers if number}) == 2
    book = pl.DataFrame({"postcode": [*document["tables"][0]["keys"][0]["cells"], "Q1"]})
    assert rating_engine.load(shared).score(book)["premium"].to_list() == [*(100 * one for one in numbers), None]
