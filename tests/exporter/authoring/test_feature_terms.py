"""Forests and networks go through a manual and `combine` whole, and what needs coefficients refuses them."""

from random import Random

import polars as pl
import pytest

import exporter
import rating_engine
from rating_engine.errors import PolicyError
from rating_engine.parity import Reference
from rating_engine.plan.schema import Axis, Levels, Term
from tests.parity.agreement import answer
from tests.parity.random_forests import SHAPES, plan_of, random_policies


@pytest.fixture(scope="module")
def plan():
    garage = Term(name="garage", axes=[Axis(of="garage", levels=Levels(values=("false", "true")))], coefficients=[0, 1])
    plan = plan_of(terms=[garage], **SHAPES["both"](Random(1)))
    return plan.replace(models=[plan.models[0].replace(link="log")])


def priced(plan):
    """Policies with their miles, and the reference evaluator's answers."""
    reference = Reference(plan)
    policies = [policy for policy in random_policies(Random(2), plan, 60) if policy["miles"] is not None]
    answers = [(policy, answer(reference, policy)) for policy in policies]
    return [(policy, quote["score"]) for policy, quote in answers if not isinstance(quote, PolicyError)]


def test_a_manual_renames_their_inputs_and_works_them_out_for_each_item(plan, build, tmp_path):
    plan.save(tmp_path / "model.json")
    manual = build("""
        inputs:
          age: integer
          region: text
          postcode: {type: text, optional: yes}
          cars: {fields: {price: number, miles: number, garage: boolean, doors: {type: integer, optional: yes}}}
        models:
          risk: {file: model.json, each: cars, inputs: {value: price}}
        outputs: [risk]
    """)
    engine = rating_engine.load(manual)
    for policy, expected in priced(plan):
        car = {"price": policy.pop("value"), **{name: policy.pop(name) for name in ("miles", "garage", "doors")}}
        assert list(engine.quote(policy | {"cars": [car] * 20})["risk"].values()) == [pytest.approx(expected)] * 20


def test_combine_carries_them(plan):
    other = plan.replace(
        name="other",
        inputs=plan.inputs[3:4],
        models=[plan.models[0].replace(name="other", forests=(), networks=())],
        steps=(),
        outputs=(),
    )
    engine = rating_engine.load(exporter.combine([plan, other], name="both"))
    assert [engine.quote(policy)["score"] for policy, _ in priced(plan)] == pytest.approx([x for _, x in priced(plan)])


def test_shaping_keeps_them_beside_its_own_term_and_refuses_them_as_its_subject(plan):
    shaped = exporter.override(plan, "garage", {"true": 2.0})
    assert shaped.models[0].feature_terms == plan.models[0].feature_terms
    with pytest.raises(exporter.ExportError, match="1 tree of up to 9 leaves, and has no coefficients"):
        exporter.override(plan, "trees", {"true": 2.0})


def test_a_listing_that_would_leave_them_out_is_refused(plan, tmp_path):
    with pytest.raises(exporter.ExportError, match=r"score\.trees is 1 tree"):
        exporter.manual(plan, tmp_path / "manual.xlsx")


def test_the_worksheet_and_the_columns_of_working_account_for_them(plan):
    engine, policy = rating_engine.load(plan), priced(plan)[0][0] | {"postcode": None}
    lines = [line for line in engine.explain(policy).lines if line.kind == "term"]
    assert [line.effect for line in lines] == pytest.approx(Reference(plan).contributions(policy, "score")[2:])
    assert (lines[1].inputs["postcode"], lines[1].inputs["region"]) == ("missing", policy["region"])
    assert "missing values of term trees" in lines[1].note
    working = engine.score(pl.DataFrame([policy]), explain=True)
    assert [working[f"score.{line.name}"][0] for line in lines] == [line.relativity for line in lines]
