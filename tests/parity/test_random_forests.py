"""The kernel against the reference evaluator on seeded forests and networks, and a book against its quotes."""

from random import Random

import polars as pl
import pytest

import rating_engine
from rating_engine.errors import PolicyError
from rating_engine.parity import Reference
from rating_engine.parity.boundary import boundary_policies
from tests.parity.agreement import answer, disagreements
from tests.parity.random_forests import SHAPES, plan_of, random_policies


def check(shape, seed):
    chance = Random(seed)
    plan = plan_of(**SHAPES[shape](chance))
    engine, reference = rating_engine.load(plan), Reference(plan)
    policies = random_policies(chance, plan, 1300)
    for policy in [*boundary_policies(plan, 80), *policies[:80]]:
        assert not disagreements(engine, reference, policy), (seed, policy)
    quotes = [answer(engine, policy) for policy in policies]
    expected = [None if isinstance(quote, PolicyError) else quote["score"] for quote in quotes]
    assert 0 < expected.count(None) < 300
    book = pl.DataFrame(policies, infer_schema_length=None)
    for rows in (1300, 259, 37, 3):
        assert engine.score(book[:rows])["score"].to_list() == expected[:rows], (seed, rows)


@pytest.mark.parametrize("shape", SHAPES)
def test_quotes_books_and_the_reference_agree(shape):
    check(shape, 0)


@pytest.mark.system
@pytest.mark.parametrize("shape", SHAPES)
def test_they_agree_on_many_plans(shape):
    for seed in range(1, 7):
        check(shape, seed)
