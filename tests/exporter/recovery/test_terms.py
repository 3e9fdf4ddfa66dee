import math

import numpy as np
import pytest
from scipy import interpolate

from exporter import ExportError
from exporter.recovery.terms import UNSEEN, Block, Probe, first_float, make_term, on_axes, term_from_mapping
from rating_engine.plan.schema import Axis, Bins, BSpline, Levels, Polynomial


def spline_probe(knots, degree):
    return Probe(Axis(of="x", bspline=BSpline(degree=degree, knots=tuple(map(float, knots)))))


@pytest.mark.parametrize("seed", range(20))
def test_a_splines_coefficients_come_back_from_its_values(seed):
    chance = np.random.default_rng(seed)
    degree, breaks = seed % 5, np.cumsum(10 ** chance.uniform(-2, 2, 12))
    knots = breaks if seed % 2 else np.repeat(breaks, [degree + 1, *chance.integers(1, degree + 2, 10), degree + 1])
    coefficients = chance.normal(size=len(knots) - degree - 1)
    probe, spline = spline_probe(knots, degree), interpolate.BSpline(knots, coefficients, degree)
    found = interpolate.BSpline(knots, probe.coefficients(spline(probe.points)), degree)
    points = np.linspace(*probe.axis.bspline.domain, 200)
    np.testing.assert_allclose(found(points), spline(points), atol=1e-13)


def test_a_basis_that_is_the_plans_own_is_copied_exactly():
    knots = [0, 0, 0, 0, 0.3, 0.999, 1, 1, 1, 1]
    probe = spline_probe(knots, 3)
    columns = interpolate.BSpline.design_matrix(probe.points, knots, 3).toarray()[:, 1:]
    assert np.array_equal(Block.recover(probe, columns).matrix, np.eye(6)[:, 1:])


def test_a_term_over_several_axes_with_unseen_and_missing_cells():
    region = Axis(of="region", levels=Levels(values=("N",), unseen="coefficient"), missing="coefficient")
    probes = [
        Probe(region),
        Probe(Axis(of="b", bins=Bins(edges=(0.0, 1.0, math.nextafter(1, 2), 2.0), closed="left"))),
        Probe(Axis(of="x", polynomial=Polynomial(degree=1, center=10.0)), span=(0, 50)),
    ]
    regions, band, x = (each.ravel() for each in np.meshgrid(*(probe.points for probe in probes), indexing="ij"))
    effect = np.array([{"N": 1, UNSEEN: 2, None: 3}[level] for level in regions]) * (band == 1) * (x - 7)
    expected = np.einsum("i,j,k->ijk", [1, 2, 3], [0, 1, 0], [3, 1])
    assert on_axes(probes, effect) == pytest.approx(expected.ravel().tolist())


def test_a_design_carries_its_covariance_into_the_plans_basis():
    probe = Probe(Axis(of="x", polynomial=Polynomial(degree=1)))
    design = np.column_stack([1 - probe.points, probe.points])  # the line's heights at 0 and 1
    term = term_from_mapping("x", [probe.axis], on_axes([probe], design), [2, 3], np.diag([9, 16]))
    assert term.coefficients == pytest.approx([2, 1])
    assert term.standard_errors == pytest.approx([3, 5])
    assert term.covariance == pytest.approx([9, -9, -9, 25])


def test_the_first_float_at_which_a_scaled_value_reaches_an_edge():
    found = first_float(lambda x: (x - 43.7) / 12.1 >= 0.3, -100, 100)
    assert (math.nextafter(found, 0) - 43.7) / 12.1 < 0.3 <= (found - 43.7) / 12.1


def test_a_coefficient_that_is_not_finite_is_refused():
    with pytest.raises(ExportError, match=r"term 'x'.*converged"):
        make_term("x", [Axis(of="x", polynomial=Polynomial(degree=0))], [math.nan])
