"""The bounds that let doubles stand for exact arithmetic must hold, and be tight enough to be of use."""

from fractions import Fraction
from random import Random

import polars as pl
import pytest

from rating_engine import PolicyError
from rating_engine.parity import Reference
from rating_engine.scoring import exact_rows
from rating_engine.scoring.compiler.operations import Snap
from rating_engine.scoring.quoting import Quoter
from tests.scoring.plans import inputs, load, steps

ITEMS = {"type": "list", "fields": inputs(p="number", q="number")}
NEAR = [0, 0.1, 0.2, 0.3, 0.30000000000000004, 0.7, 1, 1.0000001, 1.1, 3, 1e6 + 0.1, 1e6 + 0.3, -0.1, 1e-9]


def formula(chance, depth, names):
    if not depth:
        return chance.choice(names)
    if "a" in names and chance.random() < 0.15:
        return f"{chance.choice(['sum', 'product'])}({formula(chance, 2, ['i.p', 'i.q', '0.3'])} for i in items)"
    return f"({formula(chance, depth - 1, names)} {chance.choice('+--**/')} {formula(chance, depth - 1, names)})"


@pytest.mark.parametrize("seed", range(40))
def test_a_double_is_within_its_bound_of_the_exact_value_however_much_cancels(seed):
    chance, checked = Random(seed), 0
    declared = inputs(a="number", b="number", c="number", d="number", items=ITEMS)
    premium = f"round(min(max({formula(chance, 3, list('abcd'))}, -1e9), 1e9), 2)"
    quoter = Quoter(load({"inputs": declared, "steps": steps(premium=premium)}, format_version=2)._layout)
    for _ in range(150):
        items = [{name: chance.choice(NEAR) for name in "pq"} for _ in range(chance.randrange(4))]
        sent, registers, ended = quoter.begin({name: chance.choice(NEAR) for name in "abcd"} | {"items": items})
        try:
            quoter.conclude(sent, registers, ended)
        except PolicyError:
            continue
        for snap in (node for node in quoter.program.nodes if isinstance(node.operation, Snap)):
            for row in range(registers.rows(snap.scope)):
                value, size = (registers.read(snap.args[at], row) for at in (0, 2))
                exact = exact_rows._exact_value(registers, (snap.args[0], row), {})
                assert abs(Fraction(value) - exact) <= snap.operation.relative * abs(size), (premium, sent.records)
                checked += 1
    assert checked or " / " in premium


def test_a_manual_of_many_interpolated_factors_seldom_needs_fractions(monkeypatch):
    chance, names = Random(1), [f"x{number}" for number in range(8)]

    def table(name):
        key = {"name": name, "type": "number", "match": "interpolate", "cells": [f"{100 + n}.5" for n in range(9)]}
        numbers = [chance.randrange(500, 1500) / 1000 for _ in range(9)]
        return {"name": f"by_{name}", "keys": [key], "columns": [{"name": "v", "numbers": numbers}]}

    formulas = {
        "rate": " * ".join(f"by_{name}" for name in names),
        "credit": "product(by_x0(i.p) for i in items)",
        "mean": "(rate * by_x1 + credit * by_x2) / (rate + credit)",
        "premium": "round(1000 * rate * credit / mean, 2)",
    }
    declared = inputs(**dict.fromkeys(names, "number"), items=ITEMS)
    engine = load({"inputs": declared, "tables": list(map(table, names)), "steps": steps(**formulas)}, format_version=2)
    redone, redo, reference = [], exact_rows._exact_value, Reference(engine.plan)
    monkeypatch.setattr(exact_rows, "_exact_value", lambda *given: redone.append(given) or redo(*given))
    for _ in range(200):
        items = [{"p": chance.uniform(101, 108), "q": 0} for _ in range(chance.randrange(7))]
        policy = {name: chance.uniform(101, 108) for name in names} | {"items": items}
        assert engine.quote(policy)["premium"] == reference.quote(policy)["premium"]
    assert len(redone) <= 1


@pytest.mark.parametrize("limited", ["clip({}, 260, 900.5)", "max(min({}, 900.5), 260)", "min(900.5, max(260, {}))"])
def test_a_premium_at_its_minimum_or_its_cap_needs_no_fractions(limited, monkeypatch):
    engine = load({"inputs": inputs(x="number"), "steps": steps(premium=f"round({limited.format('exp(x) * 1.1')}, 2)")})
    monkeypatch.delattr(exact_rows, "_exact_value")
    assert [str(engine.quote({"x": x})["premium"]) for x in (1, 6, 9)] == ["260.00", "443.77", "900.50"]


def test_an_exact_value_that_no_double_holds_refuses_only_its_own_policy():
    formula = "round((a + b - a) * c * c, 2)"  # b is lost in doubles, which give 0
    engine = load({"inputs": inputs(a="number", b="number", c="number"), "steps": steps(premium=formula)})
    scored = engine.score(pl.DataFrame({"a": [1e30, 1], "b": [1.0, 1], "c": [1e200, 2]}))
    assert scored["status"].to_list() == ["invalid", "priced"]
