"""Seeded forests and networks, of every shape that the kernel treats differently, with policies to try on them."""

import math
from itertools import pairwise

from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Feature, Forest, Input, Layer, Model, Network, Step, Tree

REGIONS = tuple(f"region {number}" for number in range(21))
POSTCODES = tuple(f"P{number}" for number in range(300))
INPUTS = (
    Input(name="age", type="integer"),
    Input(name="value", type="number"),
    Input(name="miles", type="number", optional=True),
    Input(name="garage", type="boolean"),
    Input(name="region", type="text"),
    Input(name="postcode", type="text", optional=True),
    Input(name="doors", type="integer", optional=True),
)
FEATURES = (
    Feature(of="age"),
    Feature(of="value"),
    Feature(of="miles", optional=True),
    Feature(of="garage"),
    Feature(of="region", levels=REGIONS),
    Feature(of="postcode", levels=POSTCODES, optional=True),
    Feature(of="doors", levels=("2", "3", "4", "5"), optional=True),
    Feature(of="value / (age + miles)", optional=True),
    Feature(of="third"),
)


def random_split(chance):
    """A feature, a threshold, the levels that go left, and whether a missing value does."""
    index = chance.randrange(len(FEATURES))
    count = len(FEATURES[index].levels)
    levels = chance.sample(range(count), chance.randint(0, count))
    threshold = {0: chance.randint(0, 20) / 2, 3: 0.5, 8: chance.randint(0, 30) / 10}.get(index, chance.uniform(0, 10))
    return index, 0.0 if count else threshold, levels, chance.random() < 0.5


def tree_of(chance, splits, children):
    return Tree(
        features=[split[0] for split in splits],
        thresholds=[split[1] for split in splits],
        left=children[::2],
        right=children[1::2],
        missing_left=[number for number, split in enumerate(splits) if split[3]],
        level_counts=[len(split[2]) for split in splits] if any(split[2] for split in splits) else (),
        levels=[level for split in splits for level in split[2]],
        leaves=[chance.gauss(0, 0.1) for _ in range(len(splits) + 1)],
    )


def random_tree(chance, leaves):
    count = leaves - 1
    children, free = [None] * 2 * count, [0, 1] if count else []
    for split in range(1, count):
        children[free.pop(chance.randrange(len(free)))] = split
        free += [2 * split, 2 * split + 1]
    for leaf, place in enumerate(chance.sample(free, len(free))):
        children[place] = count + leaf
    return tree_of(chance, [random_split(chance) for _ in range(count)], children)


def symmetric_tree(chance, depth):
    splits = [split for level in range(depth) for split in [random_split(chance)] * 2**level]
    return tree_of(chance, splits, list(range(1, 2 * len(splits) + 1)))


def random_network(chance, *units):
    sizes = [sum(feature.size for feature in FEATURES), *units, 1]
    layers = [
        Layer(
            weights=[chance.gauss(0, min(inputs, 40) ** -0.5) for _ in range(inputs * outputs)],
            biases=[chance.gauss(0, 1) for _ in range(outputs)],
            activation=chance.choice(("identity", "relu", "tanh", "logistic", "x_log_x")),
        )
        for inputs, outputs in pairwise(sizes)
    ]
    return Network(name="network", features=FEATURES, layers=layers)


def _forest(trees):
    return {"forests": [Forest(name="trees", features=FEATURES, trees=list(trees))]}


SHAPES = {
    "small trees": lambda chance: _forest(random_tree(chance, chance.randint(1, 31)) for _ in range(45)),
    "many thresholds": lambda chance: _forest(random_tree(chance, chance.choice((200, 256))) for _ in range(17)),
    "deep trees": lambda chance: _forest(random_tree(chance, chance.choice((1, 257, 1500))) for _ in range(5)),
    "many stumps": lambda chance: _forest(random_tree(chance, 2) for _ in range(1100)),
    "only leaves": lambda chance: _forest(random_tree(chance, 1) for _ in range(3)),
    "symmetric trees": lambda chance: _forest(symmetric_tree(chance, chance.randint(1, 8)) for _ in range(12)),
    "one layer": lambda chance: {"networks": [random_network(chance)]},
    "layers": lambda chance: {"networks": [random_network(chance, 70, 32, 5)]},
    "both": lambda chance: {**_forest([random_tree(chance, 9)]), "networks": [random_network(chance, 8)]},
}


def plan_of(**terms):
    model = Model(name="score", link="identity", intercept=0.25, **terms)
    steps = [Step(name="third", formula="age * 0.1 * 3")]  # exact, and often just on a threshold
    return Plan(format_version=1, name="random", inputs=INPUTS, models=[model], steps=steps, outputs=["score"])


def random_policies(chance, plan, count):
    """Most numbers are on a threshold or one float from it. A few policies are refused."""
    trees = [tree for forest in plan.models[0].forests for tree in forest.trees]
    splits = [split for tree in trees for split in zip(tree.features, tree.thresholds, strict=True)]
    edges = {index: [at for feature, at in splits if feature == index] or [chance.uniform(0, 10)] for index in (1, 2)}

    def number(index):
        edge = chance.choice(edges[index])
        return chance.choice((edge, math.nextafter(edge, 99), math.nextafter(edge, -99), chance.uniform(-1, 11)))

    return [
        {
            "age": chance.randint(0, 11),
            "value": number(1) if chance.random() < 0.98 else None,
            "miles": number(2) if chance.random() < 0.8 else None,
            "garage": chance.random() < 0.5,
            "region": chance.choice((*REGIONS, "nowhere")),
            "postcode": chance.choice(POSTCODES) if chance.random() < 0.8 else None,
            "doors": chance.choice((2, 3, 4, 5, None) * 8 + (6,)),
        }
        for _ in range(count)
    ]
