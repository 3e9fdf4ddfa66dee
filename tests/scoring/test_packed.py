"""Packing a large table's indexes changes no answer."""

import random

import polars as pl

import rating_engine
from rating_engine.plan import packed
from rating_engine.plan.plans import parse_plan
from rating_engine.scoring import slots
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


def test_a_warmed_engine_reads_unlisted_text_as_any_other_does(monkeypatch):
    monkeypatch.setattr(slots, "WORTH_PACKING", 10)
    document = postcodes(300)
    document["tables"][0]["columns"][0] |= {"numbers": [float(row) for row in range(300)], "fallback": "0.5"}
    plain, warmed = (rating_engine.load(parse_plan(document)) for _ in range(2))
    warmed.warm()
    sent = ["P0000007", " p0000123 ", "'P0000009'", "P 0000011", "Q1", "nan", "p0000299"]

    def answer(engine, text):
        try:
            return engine.quote({"postcode": text})["premium"]
        except rating_engine.PolicyError as error:
            return error.refusals[0].code

    expected = [700, 12300, "wrong_type", "wrong_type", 50, "wrong_type", 29900]
    assert [answer(warmed, text) for text in sent] == [answer(plain, text) for text in sent] == expected
    book = pl.DataFrame({"postcode": sent})
    assert warmed.score(book, explain=True).equals(plain.score(book, explain=True))
