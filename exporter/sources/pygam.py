"""pyGAM: splines, factors, linear terms and their tensor products, over columns known only by position."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from pygam import GAM, links
from pygam.terms import FactorTerm, LinearTerm, SplineTerm, TensorTerm

from exporter.errors import ExportError, Inexact, reading_term
from exporter.expressions import build, standardized, tidy
from exporter.recovery.fitted import Evidence, Fitted
from exporter.recovery.inputs import Inputs, feature_columns
from exporter.recovery.terms import Block, Floats, Probe, first_float
from exporter.sources.formulas.products import Product, gather
from rating_engine.plan.schema import Axis, Bins, BSpline, Link, Source

LINKS: dict[type, tuple[Link, float | None]] = {
    links.IdentityLink: ("identity", None),
    links.LogLink: ("log", None),
    links.LogitLink: ("logit", None),
    links.InverseLink: ("power", -1.0),
    links.InvSquaredLink: ("power", -2.0),
}
# The library rescales a feature to run from 0 to 1, and ends its last span, and any period, just past that.
TOP = 1 + 1e-9


def read(
    fitted: Any, data: pd.DataFrame, features: Sequence[Hashable] | None = None, offset_columns: Sequence[Hashable] = ()
) -> Fitted:
    if not isinstance(fitted, GAM) or not hasattr(fitted, "coef_"):
        raise ExportError(f"this {type(fitted).__name__} is not a fitted GAM")
    if type(fitted.link) not in LINKS:
        raise ExportError(f"the link {type(fitted.link).__name__} is not one of pyGAM's own; refit with one of those")
    link, power = LINKS[type(fitted.link)]
    if link == "logit" and fitted.distribution.levels != 1:
        raise ExportError("a binomial of several trials predicts a count, not a probability; refit with levels=1")
    statistics = fitted.statistics_
    columns = feature_columns(data, None, statistics["m_features"], features, offset_columns)
    reader = _Reader(Inputs(data), columns, by_position=features is None)

    products = []
    for index, term in enumerate(fitted.terms):
        with reading_term(label := _label(term)):
            blocks = [] if term.isintercept else reader.blocks(term)
        products.append(Product(label, blocks, np.array(fitted.terms.get_coef_indices(index))))

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        # PoissonGAM.predict rounds an exposure to float32, so the offset is added here instead.
        rows = frame[columns].to_numpy()
        mean = fitted.predict_mu(rows if rows.dtype.kind == "f" else frame[columns].to_numpy(float))
        if not np.any(offsets):
            return mean
        return fitted.link.mu(fitted.link.link(mean, fitted.distribution) + offsets, fitted.distribution)

    source = Source(
        library="pygam",
        version=version("pygam"),
        formula=" + ".join(map(_label, fitted.terms)),
        family=str(fitted.distribution),
        deviance=float(statistics["deviance"]),
        aic=float(statistics["AIC"]) if np.isfinite(statistics["AIC"]) else None,
        details={"features": ", ".join(map(str, columns))},
    )
    axes = [axis for product in products for block in product.blocks for axis in block.axes]
    cyclic = any(axis.bspline and axis.bspline.above == "periodic" for axis in axes)
    evidence = Evidence(fitted.terms.build_penalties().diagonal() > 0, row_count=statistics["n_samples"])
    fields = {"link": link, "power": power, "predict": predict, "has_gaps": cyclic}
    return gather(products, reader.inputs, fitted.coef_, statistics["cov"], source, evidence, **fields)


def _label(term: Any) -> str:
    """The term as it is written in a model: `s(0)`, `te(1, 2)`."""
    if term.isintercept:
        return "intercept"
    by = "" if getattr(term, "by", None) is None else f", by={term.by}"
    return f"{term._minimal_name}({', '.join(map(str, np.ravel(term.feature)))}{by})"


@dataclass
class _Reader:
    inputs: Inputs
    columns: list[Hashable]
    by_position: bool

    def blocks(self, term: Any) -> list[Block]:
        """The blocks whose product is the term's columns."""
        if type(term) is TensorTerm:
            blocks = [block for margin in term for block in self.blocks(margin)]
        elif type(term) is LinearTerm:
            self._check_order(term)
            return [self._slope(term.feature)]
        elif type(term) in (SplineTerm, FactorTerm):
            self._check_order(term)
            blocks = [self._levels(term) if type(term) is FactorTerm else self._spline(term)]
        else:
            raise Inexact(f"{type(term).__name__} is not one of pyGAM's own", "Use s, f, l or te")
        return blocks if term.by is None else [*blocks, self._slope(term.by)]

    def _check_order(self, term: Any) -> None:
        """`predict` would agree with a plan whose columns were swapped, so the fitted range has to tell."""
        column = self.columns[term.feature]
        self.inputs.declare(column)
        values = pd.to_numeric(self.inputs.data[column], errors="coerce")
        low, high = np.sort(term.edge_knots_)
        if not values.notna().any():
            raise ExportError(f"pyGAM reads only numbers, but column {column!r} holds none; give the codes it was fed")
        if self.by_position and not low <= values.astype(float).median() <= high:
            raise ExportError(
                f"feature {term.feature} was fitted from {low:g} to {high:g}, but most of column {column!r} is outside "
                "that; name the columns in the order of the fit with features=[...]"
            )

    def _slope(self, feature: int) -> Block:
        return Block.of_value(self.inputs.number(self.columns[feature]))

    def _levels(self, term: Any) -> Block:
        """To the library a factor is equal bins over its codes, which would price a code that it never saw."""
        column = self.columns[term.feature]
        codes = sorted(self.inputs.data[column].dropna().unique().tolist())
        low, high = term.edge_knots_ + np.array([0.5, -0.5])
        if len(codes) < term.n_splines == high - low + 1 and all(code % 1 == 0 for code in [low, *codes]):
            codes = [type(codes[0])(code) for code in np.arange(low, high + 1)]
        if len(codes) != term.n_splines:
            cause = f"it was fitted on {term.n_splines} codes, and the data holds {len(codes)}"
            raise Inexact(cause, "Export with rows that hold each fitted code and no other")
        return Block((self.inputs.levels(column, codes),), _columns(term, np.array(codes, dtype=float)))

    def _spline(self, term: Any) -> Block:
        name = self.inputs.number(self.columns[term.feature])
        low, high = np.sort(term.edge_knots_).astype(float).tolist()
        width, degree, cyclic = (high - low) or 1.0, int(term.spline_order), term.basis == "cp"
        breaks = np.linspace(0, 1, 1 + term.n_splines - degree * (not cyclic))
        bounded = term.dtype == "categorical"
        if degree == 0:
            edges = [*breaks[:-1].tolist(), TOP]
            if cyclic:
                # Which bin a wrapped edge lands in depends on the rounding of the library's own arithmetic.
                bins = Bins(edges=edges, closed="left", exclude_highest=True)
                wrapped = tidy(build("%", standardized(name, low, width), TOP))
                return Block((Axis(of=wrapped, bins=bins),), np.eye(term.n_splines))
            edges = [_first_at(edge, low, width) for edge in edges]
            ends = dict.fromkeys(("below", "above"), "error" if bounded else "zero")
            bins = Bins(edges=edges, closed="left", exclude_highest=True, **ends)
            return Block((Axis(of=name, bins=bins),), np.eye(term.n_splines))

        top = high if high > low else low + width
        knots = [*[low] * (degree + 1), *(low + width * breaks[1:-1]).tolist(), *[top] * (degree + 1)]
        if cyclic:
            # The library has no answer between the top and the end of the period. The curve is flat there.
            knots[-1:] = [low + width * TOP] * (degree + 1)
        ends = dict.fromkeys(("below", "above"), "error" if bounded else "periodic" if cyclic else "linear")
        probe = Probe(Axis(of=name, bspline=BSpline(degree=degree, knots=knots, **ends)))
        return Block.recover(probe, _columns(term, np.minimum(probe.points, top)).toarray())


def _first_at(edge: float, low: float, width: float) -> float:
    """The first value that the library rescales to this edge or beyond."""
    return first_float(lambda value: (value - low) / width >= edge, low - width, low + 2 * width)


def _columns(term: Any, values: Floats) -> Any:
    """The library's own columns for one feature, without any `by` variable."""
    alone = copy.deepcopy(term)
    alone.feature, alone.by = 0, None
    return alone.build_columns(values[:, None])
