"""Text is a position in a list of texts that is known when the plan is compiled."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from rating_engine.plan.values import plain_numbers, read_ordinal
from rating_engine.scoring.compiler.graph import Graph, Node
from rating_engine.scoring.numbers import Reals, Words


def positions(texts: Sequence[str], among: Sequence[str]) -> Words:
    """Where each text is in another list; its length stands for none."""
    if texts == among:
        return np.arange(len(among))
    known = dict(zip(among, range(len(among)), strict=True))
    return np.fromiter(map(known.get, texts, repeat(len(among))), np.int64, len(texts))


def ordinals(texts: Sequence[str], kind: str) -> Reals:
    """The numbers that some canonical strings stand for."""
    return np.array(plain_numbers(texts, kind) or [read_ordinal(text, kind) for text in texts], np.float64) + 0.0


def recode(graph: Graph, position: Node, texts: Sequence[str], among: Sequence[str]) -> Node:
    """From a position in one list of texts to the same text's in another, or its length."""
    return position if texts == among else graph.pick(position, np.append(positions(texts, among), len(among)))
