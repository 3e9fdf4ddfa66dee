"""The kernel against the reference evaluator on seeded forests and networks, and a book against its quotes."""

from random import Random

import polars as pl
import pytest

import rating_engine
from rating_engine.errors import PolicyError
from rating_engine.parity import Reference
from rating_engine.parity.boundary import boundary_policies
from rating_engine.plan.schema import Feature, Forest, Layer, Network
from tests.parity.agreement import answer, disagreements
from tests.parity.random_forests import SHAPES, plan_of, random_policies, random_tree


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


def test_a_forest_of_the_most_features_walks_a_book_a_few_rows_at_a_time():
    chance = Random(0)
    features = [Feature(of=f"value + {index}") for index in range(2_000)]
    trees = [random_tree(chance, leaves) for leaves in (300, 2, 40)]
    for number, tree in enumerate(trees):
        on = chance.choices(range(2_000), k=len(tree.features))
        thresholds = [index + chance.uniform(0, 10) for index in on]
        trees[number] = tree.replace(features=on, thresholds=thresholds, level_counts=(), levels=())
    plan = plan_of(forests=[Forest(name="trees", features=features, trees=trees)])
    usual = {"age": 1, "miles": 1.0, "garage": True, "region": "any", "postcode": "any", "doors": 2}
    policies = [usual | {"value": chance.uniform(0, 10)} for _ in range(40)]
    expected = [quote["score"] for quote in map(Reference(plan).quote, policies)]
    assert rating_engine.load(plan).score(pl.DataFrame(policies))["score"].to_list() == pytest.approx(expected)


def test_a_network_that_overflows_refuses_the_policy_whatever_follows():
    for activation in ("identity", "relu", "tanh", "logistic"):
        layers = [Layer(weights=[-1e300], biases=[0], activation=activation), Layer(weights=[1e-300], biases=[0])]
        plan = plan_of(networks=[Network(name="network", features=[Feature(of="value")], layers=layers)])
        policy = {"age": 1, "value": 1e300, "garage": True, "region": "any"}
        for evaluator in (rating_engine.load(plan), Reference(plan)):
            assert answer(evaluator, policy).refusals[0][:2] == ("undefined", "value")
