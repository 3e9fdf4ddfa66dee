"""Seeded plans with lists in lists: the kernel against the reference evaluator, and quotes against books."""

from collections import Counter
from random import Random

import pyarrow as pa
import pytest

import rating_engine
from rating_engine.errors import PolicyError
from rating_engine.parity import Reference
from rating_engine.parity.boundary import boundary_policies
from tests.parity.agreement import answer, disagreements
from tests.parity.random_lists import nested_plan, nested_policy
from tests.parity.test_interfaces import as_row, fields, rows_of, summary


def check_plan(seed, boundaries=0):
    plan, chance = nested_plan(seed), Random(seed)
    engine, reference = rating_engine.load(plan), Reference(plan)
    policies = [nested_policy(chance, plan.inputs) for _ in range(24)]
    policies += boundary_policies(plan, boundaries) if boundaries else []
    answers = [answer(engine, policy) for policy in policies]
    for policy in policies:
        assert not disagreements(engine, reference, policy), f"seed {seed}, {policy}"
    for policy, quote in zip(policies[::4], answers[::4], strict=True):
        if not isinstance(quote, PolicyError):
            assert summary(engine.explain(policy).quote) == summary(quote), f"seed {seed}, {policy}"
    book = pa.Table.from_pylist(policies, pa.schema(fields(plan.inputs)))
    assert rows_of(engine, engine.score(book)) == [as_row(engine, quote) for quote in answers], f"seed {seed}"
    return Counter(getattr(quote, "status", "invalid") for quote in answers)


@pytest.mark.parametrize(
    "seeds", [range(12), pytest.param(range(12, 100), marks=pytest.mark.system)], ids=["few", "many"]
)
def test_the_kernel_agrees_with_the_reference_and_books_with_quotes(seeds):
    statuses = sum((check_plan(seed, boundaries=80 * (seed % 6 == 0)) for seed in seeds), Counter())
    assert statuses["priced"] + statuses["referred"] > statuses.total() / 4
    assert statuses["invalid"]
