"""The kernel against the reference evaluator, on seeded plans, at their boundaries and on random policies."""

from collections import Counter
from random import Random

import pytest

import rating_engine
from rating_engine.parity import Reference
from rating_engine.parity.boundary import boundary_policies
from tests.parity.agreement import answer, disagreements
from tests.parity.random_plans import random_plan, random_policy

MIXES = {
    "models": ("model",),
    "tables": ("table", "step"),
    "formulas": ("step", "step", "step", "rule"),
    "everything": ("table", "model", "step", "step", "rule"),
}


def check_plans(mix, seeds, policies):
    statuses = Counter()
    for seed in seeds:
        plan, chance = random_plan(seed, MIXES[mix]), Random(seed)
        engine, reference = rating_engine.load(plan), Reference(plan)
        randoms = [random_policy(chance, plan.inputs) for _ in range(policies // 3)]
        for policy in boundary_policies(plan, policies) + randoms:
            assert not disagreements(engine, reference, policy), f"seed {seed}, {policy}"
            statuses[getattr(answer(engine, policy), "status", "invalid")] += 1
    assert statuses["priced"] > statuses.total() / 3
    assert statuses["invalid"]


@pytest.mark.parametrize("mix", MIXES)
def test_the_kernel_agrees_with_the_reference(mix):
    check_plans(mix, range(5), policies=60)


@pytest.mark.system
@pytest.mark.parametrize("mix", MIXES)
def test_the_kernel_agrees_with_the_reference_on_many_plans(mix):
    check_plans(mix, range(5, 30), policies=120)
