"""A term's design matrix and a trimmed plan, against the reference evaluator and SciPy."""

from random import Random

import numpy as np
import pyarrow as pa
import pytest
from scipy.interpolate import BSpline

import rating_engine
from exporter.analysis.bases import basis_matrix, design_matrix
from exporter.analysis.plans import parts_by_name, trimmed_plan
from exporter.analysis.terms import find_term, placed_terms
from exporter.analysis.values import ValueReader
from rating_engine.parity import Reference
from rating_engine.plan.checks.plans import check_plan
from tests.exporter.shaping.plans import MILEAGE_KNOTS, fleet_book, fleet_plan, motor_plan
from tests.parity.agreement import answer
from tests.parity.random_plans import random_plan, random_policy
from tests.parity.test_interfaces import fields


def test_a_splines_basis_is_scipys():
    points = np.linspace(0.5, 40, 50)
    expected = BSpline.design_matrix(points, MILEAGE_KNOTS, 2).toarray()
    basis = basis_matrix(find_term(motor_plan(), "mileage").term.axes[0], points)
    np.testing.assert_allclose(basis, expected, atol=1e-14)


def test_the_design_matrix_gives_the_reference_evaluators_effects():
    compared = 0
    for seed in range(20):
        plan, chance = random_plan(seed, ("model",)), Random(seed)
        policies = [random_policy(chance, plan.inputs) for _ in range(40)]
        engine, reference = rating_engine.load(plan), Reference(plan)
        policies = [policy for policy in policies if not isinstance(answer(engine, policy), rating_engine.PolicyError)]
        table = pa.Table.from_pylist(policies, pa.schema(fields(plan.inputs)))
        for model in (model for model in plan.models if not model.each):
            read = ValueReader(plan, [model], [axis for term in model.terms for axis in term.axes]).read(table)
            expected = np.array([reference.contributions(policies[row], model.name)[2:] for row in read.rows])
            for placed, effects in zip(placed_terms(check_plan(plan), model), expected.T, strict=False):
                np.testing.assert_allclose(placed.effects_at(read.positions), effects, rtol=1e-7, atol=1e-9)
                compared += len(effects)
    assert compared > 100


def test_a_model_per_item_has_a_row_for_each_item():
    placed = find_term(fleet_plan(), "years")
    read = ValueReader(fleet_plan(), axes=placed.term.axes, each="cars").read(fleet_book().to_arrow())
    assert read.rows.tolist() == list(range(11))
    assert design_matrix(placed.term, read.positions).sum(axis=0).tolist() == [2, 2, 4, 1, 1, 1]
    assert placed.base_level(read.positions, np.ones(11)) == ("2",)
    assert placed.base_level(read.positions, (read.rows == 5) * 1.0) == ("5",)


@pytest.mark.parametrize("seed", range(8))
def test_a_trimmed_plan_keeps_all_that_its_output_reads(seed):
    plan = random_plan(seed)
    for output in plan.output_names:
        assert rating_engine.load(trimmed_plan(parts_by_name(plan).values(), [output])).plan.outputs == (output,)


def test_a_trimmed_plan_keeps_nothing_else():
    assert set(parts_by_name(trimmed_plan(parts_by_name(fleet_plan()).values(), ["wear"]))) == {"cars", "wear"}
