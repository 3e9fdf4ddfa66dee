"""Every way in gives the same bits."""

import math
from random import Random

import polars as pl
import pyarrow as pa
import pytest

import rating_engine
from rating_engine.errors import PolicyError
from rating_engine.parity.boundary import boundary_policies
from rating_engine.parity.reference.links import inverse_link
from tests.parity.agreement import answer
from tests.parity.random_plans import random_plan, random_policy
from tests.server.running import serve

ARROW_TYPES = {"number": pa.float64(), "integer": pa.int64(), "boolean": pa.bool_()}
SEEDS = [pytest.param(range(6), id="few"), pytest.param(range(6, 46), id="many", marks=pytest.mark.system)]


def fields(inputs):
    def kind(one):
        return pa.list_(pa.struct(fields(one.fields))) if one.fields else ARROW_TYPES.get(one.type, pa.string())

    return [(one.label, kind(one)) for one in inputs]


def plan_and_policies(seed):
    plan, chance = random_plan(seed).replace(name=f"plan{seed}"), Random(seed)
    return plan, boundary_policies(plan, 30) + [random_policy(chance, plan.inputs) for _ in range(60)]


def bits(value):
    """`repr` tells apart 0.0 and -0.0, 1 and 1.0, and 1.5 and 1.50."""
    if isinstance(value, list):
        value = {item["id"]: item["value"] for item in value}
    return [(name, bits(inner)) for name, inner in value.items()] if isinstance(value, dict) else repr(value)


def summary(result):
    if isinstance(result, PolicyError):
        return result.refusals
    return result.status, {name: bits(value) for name, value in result.items()}, result.notes, result.reasons


def as_row(engine, result):
    refused = isinstance(result, PolicyError)
    values = {} if refused else dict(result)
    outputs = {output.name: bits(values.get(output.name)) for output in engine.outputs}
    return "invalid" if refused else result.status, str(result.refusals[0]) if refused else None, outputs


def rows_of(engine, frame):
    return [
        (row["status"], row["error"], {output.name: bits(row[output.name]) for output in engine.outputs})
        for row in pa.table(frame).to_pylist()
    ]


@pytest.mark.parametrize("seeds", SEEDS)
def test_books_of_every_kind_match_quotes(seeds):
    for seed in seeds:
        plan, policies = plan_and_policies(seed)
        engine = rating_engine.load(plan)
        expected = [as_row(engine, answer(engine, policy)) for policy in policies]
        table = pa.Table.from_pylist(policies, pa.schema(fields(plan.inputs)))
        chunked = pa.concat_tables([table.slice(0, 7), table.slice(7)])
        for book in (table, chunked, pl.DataFrame(table), table.to_pandas()):
            assert rows_of(engine, engine.score(book)) == expected, f"seed {seed}, {type(book)}"
        assert rows_of(engine, engine.score(table, explain=True)) == expected, f"seed {seed}"


@pytest.mark.parametrize("seeds", SEEDS)
def test_a_long_book_gives_each_row_what_it_gets_in_a_short_one(seeds):
    for seed in seeds[:: len(seeds) // 3]:
        plan, policies = plan_and_policies(seed)
        engine, short = (
            rating_engine.load(plan),
            pl.DataFrame(pa.Table.from_pylist(policies, pa.schema(fields(plan.inputs)))),
        )
        order = Random(seed).choices(range(len(policies)), k=20_000)
        unhinted = pl.col("error").str.replace("; the nearest is .*", "")  # a book with many refusals gives few hints
        long, expected = engine.score(short[order]), engine.score(short)[order]
        assert long.with_columns(unhinted).equals(expected.with_columns(unhinted)), f"seed {seed}"


@pytest.mark.parametrize("seeds", SEEDS)
def test_a_worksheet_holds_the_quote_and_adds_up_to_it(seeds):
    added = 0
    for seed in seeds:
        plan, policies = plan_and_policies(seed)
        engine, models = rating_engine.load(plan), {model.name: model for model in plan.models}
        for policy in policies[::3]:
            if isinstance(quote := answer(engine, policy), PolicyError):
                continue
            sheet = engine.explain(policy)
            assert summary(sheet.quote) == summary(quote), f"seed {seed}, {policy}"
            for total in (line for line in sheet.lines if line.kind == "model"):
                effects = [
                    line.effect
                    for line in sheet.lines
                    if (line.model, line.item) == (total.name, total.item)
                    and line.kind in ("intercept", "offset", "term")
                ]
                assert total.effect == pytest.approx(math.fsum(effects), abs=1e-14 * sum(map(abs, effects)))
                assert float(total.value) == pytest.approx(inverse_link(models[total.name], total.effect), rel=1e-12)
                if total.name in quote and not total.item:
                    assert float(total.value) == quote[total.name]
                added += 1
    assert added > len(seeds)


@pytest.mark.parametrize("seeds", [pytest.param(range(3), id="few"), SEEDS[1]])
def test_grpc_matches_quotes(seeds, tmp_path):
    books = [plan_and_policies(seed) for seed in seeds]
    for plan, _ in books:
        plan.save(tmp_path / f"{plan.name}.json")
    with serve(tmp_path) as server, server.client() as client:
        for plan, policies in books:
            engine = rating_engine.load(plan)
            answers = [answer(engine, policy) for policy in policies]
            assert list(map(summary, client.quote_batch(policies, plan.name))) == list(map(summary, answers)), plan.name
            for policy, expected in zip(policies[::6], answers[::6], strict=True):
                assert summary(answer(client, policy, plan.name)) == summary(expected), f"{plan.name}, {policy}"
            table = pa.Table.from_pylist(policies, pa.schema(fields(plan.inputs)))
            assert rows_of(engine, client.score(table, plan.name)) == rows_of(engine, engine.score(table)), plan.name
