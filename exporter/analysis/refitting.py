"""Refits a plan's model by maximum likelihood, on the plan's own basis, whatever tool first fitted it.

    sample = read_sample(plan, data, "claims")
    fit = Design(sample, ["age", "region"], offset=territory_effects).fit()
    fit.model(), fit.predictor(), fit.deviance

Terms that are not chosen keep the plan's coefficients, and the intercept is always refitted. glum does the solving.
It is given rows merged where the terms cannot tell them apart, no aliased columns, and a start close to the answer.
"""

import warnings
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import glum
import numpy as np
from threadpoolctl import ThreadpoolController

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.designs import (
    Block,
    Mask,
    constant_block,
    distinct,
    factor_block,
    independent,
    inverse,
    matrix_of,
    solve,
    split,
    term_block,
)
from exporter.analysis.glum_forms import distribution_of
from exporter.analysis.parameters import is_marker
from exporter.analysis.plans import listed
from exporter.analysis.samples import Sample
from exporter.errors import ExportError
from rating_engine.plan.schema import Model

MOST_PARAMETERS = 8_000  # glum holds several square matrices of this size
FEW_PARAMETERS, FEW_CELLS = 1_000, 50_000
MOST_ITERATIONS = 100
RIDGE = 1e-12  # on the step from the start, relative to the information: enough to keep glum's Hessian invertible
FARTHEST_START = 7.0  # from the usual effect, on a logarithmic link's scale


_THREADS = ThreadpoolController()


class Cells(NamedTuple):
    """Rows that some terms cannot tell apart, merged. Their deviance differs from the rows' by a constant."""

    blocks: list[Block]
    response: Floats
    weights: Floats
    offset: Floats


class Design:
    """The chosen terms of a sample's model, ready to fit. `offset` is added to each row's linear predictor."""

    def __init__(self, sample: Sample, terms: Sequence[str] | None = None, offset: Floats | None = None) -> None:
        own = {placed.term.name: placed for placed in sample.terms}
        if unknown := [name for name in terms or () if name not in own]:
            raise ExportError(f"model {sample.model.name!r} has no term {unknown[0]!r}; it has {listed(list(own))}")
        self.sample, self.link, self.family = sample, sample.link, sample.family
        chosen = own.values() if terms is None else (placed for name, placed in own.items() if name in terms)
        self.terms = [placed for placed in chosen if not is_marker(placed.term)]
        self.blocks = [constant_block(len(sample.rows)), *(term_block(each, sample.positions) for each in self.terms)]
        self.names = ["", *(placed.term.name for placed in self.terms)]  # of the blocks
        effects = sample.model.intercept + _effects(self.blocks)
        self.offset = sample.predictor - effects + (0 if offset is None else offset)
        self._prepare(effects)

    def _prepare(self, start: Floats) -> None:
        sizes = [block.size for block in self.blocks]
        if sum(sizes) > MOST_PARAMETERS:
            raise ExportError(
                f"a refit can have {MOST_PARAMETERS:,} parameters, and {self.names[np.argmax(sizes)]} alone has "
                f"{max(sizes):,}: hold it at the plan's relativities, or group its levels"
            )
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        self.ranks = np.concatenate([block.rank for block in self.blocks])
        rows = Cells(self.blocks, self.sample.response, self.sample.weights, self.offset)
        self.cells, merged = self._merged(rows)
        of_cells = np.empty(len(self.cells.response))
        of_cells[merged] = start
        self._start = self._sane(of_cells)
        self._weights = self.working_weights(self.cells.weights, self.cells.offset + self._start)
        self._within = self._deviance(rows, self._start[merged]) - self._deviance(self.cells, self._start)
        self._limits_of = list(map(self._limits, self.cells.blocks))
        self._products: dict[bytes, tuple[Floats, Floats]] = {}

    def with_factors(self, factors: Mapping[str, Codes], start: "Fit") -> "Design":
        """With more factors, each given as its rows' codes from 0. Fits start from one of this design's."""
        wider = copy(self)
        wider.blocks, wider.names = [*self.blocks, *map(factor_block, factors.values())], [*self.names, *factors]
        wider._prepare(start.predictor() - self.offset)
        return wider

    def on_rows(self, rows: Mask) -> "Design":
        """The same columns over some of the sample's rows."""
        part = copy(self)
        part.sample, part.offset = self.sample.take(rows), self.offset[rows]
        part.blocks = [block.take(rows) for block in self.blocks]
        if not part.sample.response.any():
            raise ExportError("it has no claims")
        part._prepare(self.sample.model.intercept + _effects(part.blocks))
        return part

    def fit(self, without: Collection[str] = (), precision: float = 1e-10) -> "Fit":
        """Fits the chosen terms, less some that are taken out of the model. `precision` is about that of an effect."""
        if len(self.cells.response) < FEW_CELLS:  # digits are cheap here, and thin levels need them
            precision = min(precision, 1e-7)
        # Idle BLAS threads spin, and take the cores from tabmat's own. Only a large Hessian repays them.
        with _THREADS.limit(limits=1 if len(self.owners) < FEW_PARAMETERS else None, user_api="blas"):
            return self._fit(without, precision)

    def _fit(self, without: Collection[str], precision: float) -> "Fit":
        kept = [index for index, name in enumerate(self.names) if name not in without]
        blocks, columns = [self.cells.blocks[index] for index in kept], np.isin(self.owners, kept)
        limits = [self._limits_of[index] for index in kept]
        live = _bounds(blocks, limits) == 0
        chosen = self._independent(live, columns)
        everywhere = chosen if live.all() else self._independent(np.ones_like(live), columns)
        if not chosen.any():
            raise ExportError(f"{self.sample.model.name!r} cannot be refitted: its terms fit every row exactly")

        # The start is the plan's own predictions, as nearly as the terms that are left can give them.
        gram, target = self.products(live)
        plain = np.zeros(len(chosen))
        plain[0] = self.sample.model.intercept
        gap = target[:, 0] - target[:, [1 + index for index in kept]].sum(axis=1) - gram @ plain
        changes = plain.copy()
        changes[chosen] += solve(gram[np.ix_(chosen, chosen)], gap[chosen])

        cells = Cells(blocks, *self.cells[1:])
        cells = cells if live.all() else _taken(cells, live)
        start = _effects(cells.blocks, changes[columns])
        step, effects = self._solved(cells, start, chosen[columns], gram.diagonal()[chosen], precision)
        changes[chosen] += step
        deviance = self._within + self._deviance(cells, effects)
        return Fit(self, kept, changes, chosen, everywhere, limits, deviance)

    def working_weights(self, weights: Floats, predictor: Floats) -> Floats:
        slope, mean = self.link.inverse_derivative(predictor), self.link.inverse(predictor)
        return np.asarray(weights * np.square(slope) / self.family.variance(mean))

    def products(self, live: Mask) -> tuple[Floats, Floats]:
        """Over some cells, the weighted products of the columns: with each other, and with the start and each term."""
        key = np.packbits(live).tobytes()
        if key not in self._products:
            blocks, weights = self.cells.blocks, self._weights * live
            matrix = matrix_of(blocks, np.ones(len(self.owners), bool))
            effects = (self._start, *(block.effects[block.codes] for block in blocks))
            target = np.column_stack([matrix.transpose_matvec(weights * each) for each in effects])
            # The first two are for the whole model. Others are used once, and may be large.
            self._products = dict(list(self._products.items())[:2]) | {key: (matrix.sandwich(weights), target)}
        return self._products[key]

    def _independent(self, live: Mask, columns: Mask) -> Mask:
        gram, chosen = self.products(live)[0], columns.copy()
        # The levels of the largest main effect come first, but for the heaviest, whose place the intercept takes.
        mains = [i for i, placed in enumerate(self.terms, 1) if placed.is_table and len(placed.term.axes) == 1]
        apart = self.owners == max(mains, key=lambda index: self.blocks[index].size, default=-1)
        apart[(gram.diagonal() * apart).argmax()] = False
        chosen[columns] = independent(gram[np.ix_(columns, columns)], self.ranks[columns], apart[columns])
        return chosen

    def _merged(self, cells: Cells) -> tuple[Cells, Codes]:
        """Under a log link, a Tweedie model's offset can be moved into its response and weights. Others must match."""
        blocks, response, weights, offset = cells
        keys = [block.codes for block in blocks]
        if self.sample.model.link == "log" and (power := self.family.power) is not None:
            response, weights = response * np.exp(-offset), weights * np.exp((2 - power) * offset)
            offset = np.zeros(len(offset))
        else:
            unit = 1e-13 * (np.abs(self.sample.predictor).max() or 1)
            keys.append(np.unique((offset / unit).round(), return_inverse=True)[1])
        merged, examples = distinct(keys)
        total = np.bincount(merged, weights).astype(float)
        means = np.bincount(merged, weights * response) / total
        return Cells([block.take(examples) for block in blocks], means, total, offset[examples]), merged

    def _sane(self, effects: Floats) -> Floats:
        """Brings back effects that ran away in the plan's own fit, and that other data may not bear out."""
        if self.sample.model.link in ("identity", "power"):
            return effects
        if self.sample.model.link != "log":
            ends = self.link.link(np.array([1e-5, 1 - 1e-5]))
            return np.asarray(np.clip(effects + self.cells.offset, *ends) - self.cells.offset)
        usual = np.median(effects[self.cells.response != 0][:10_000])
        return np.where(np.abs(effects - usual) > FARTHEST_START, usual, effects)

    def _limits(self, block: Block) -> Floats:
        """For each of a table's columns: -1 if its rows have no claims, 1 if all are successes, and otherwise 0.

        Such a level's estimate is infinite and its deviance 0, so its rows are left out of the solving.
        """
        limits, response = np.zeros(block.size), self.cells.response
        if block.is_table and self.sample.model.link not in ("identity", "power") and self.family.power != 0:
            for sign, others in ((-1, response > 0), (1, response < 1))[: 1 + (self.family.kind == "binomial")]:
                limits[block.basis.T @ np.bincount(block.codes[others], minlength=len(block.effects)) == 0] = sign
        return limits

    def _deviance(self, cells: Cells, effects: Floats) -> float:
        mean = self.link.inverse(cells.offset + effects)
        return float((cells.weights * self.family.unit_deviance(cells.response, mean)).sum())

    def _solved(
        self, cells: Cells, start: Floats, chosen: Mask, information: Floats, precision: float
    ) -> tuple[Floats, Floats]:
        """The step from the start in the chosen columns, and each cell's effect after it."""
        matrix, total, predictor = matrix_of(cells.blocks, chosen), cells.weights.sum(), cells.offset + start
        scale = np.abs(predictor).mean() if self.sample.model.link in ("identity", "power") else 1.0
        unit = scale * information[0] / total  # the gradient of an intercept that is out by `scale`
        solver = glum.GeneralizedLinearRegressor(
            family=distribution_of(self.family),
            link=self.link,
            solver="irls-ls",
            fit_intercept=False,
            alpha=RIDGE,
            l1_ratio=0,
            P2=information / total,
            gradient_tol=precision * unit,
            step_size_tol=precision * scale,
            max_iter=MOST_ITERATIONS,
        )
        failure = ExportError(
            f"the refit of {self.sample.model.name!r} does not converge: the data is too thin for some term, or the "
            f"{self.sample.model.link} link gives means that a {self.family.name} model cannot have"
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                solver.fit(matrix, cells.response, sample_weight=cells.weights, offset=predictor)
        except (np.linalg.LinAlgError, ValueError) as error:
            raise failure from error
        # glum also stops when its line search fails, so the gradient that it ended with is what counts.
        if not solver.diagnostics_[-1]["convergence"] <= max(10 * precision, 1e-6) * unit:
            raise failure
        return solver.coef_, start + matrix.matvec(solver.coef_)


def _taken(cells: Cells, rows: Mask) -> Cells:
    return Cells([block.take(rows) for block in cells.blocks], *(values[rows] for values in cells[1:]))


def _effects(blocks: Sequence[Block], changes: Floats | None = None) -> Floats:
    """Each row's total effect in the plan, or after some changes to the parameters."""
    total = np.zeros(len(blocks[0].codes))
    for index, block in enumerate(blocks):
        moved = 0 if changes is None else block.basis @ split(changes, blocks)[index]
        total += (block.effects + moved)[block.codes]
    return total


def _bounds(blocks: Sequence[Block], limits: Sequence[Floats]) -> Floats:
    """Negative for each row whose fitted mean is 0, and positive where it is a probability of 1."""
    total = np.zeros(len(blocks[0].codes))
    for block, own in zip(blocks, limits, strict=True):
        if own.any():
            total += (block.basis @ own)[block.codes]
    return total


@dataclass(frozen=True)
class Fit:
    """A design's estimates, and what follows from them for each of its rows."""

    design: Design
    kept: list[int]  # the design's blocks that are in the model
    changes: Floats  # for each of the design's columns, from the plan; the first is the intercept itself
    chosen: Mask  # the columns that were solved for
    estimable: Mask  # as many columns as the data can tell apart, counting the rows of levels without claims
    limits: list[Floats]
    deviance: float

    @property
    def rank(self) -> int:
        """The number of parameters, with the intercept."""
        return int(self.estimable.sum())

    @property
    def blocks(self) -> list[Block]:
        return [self.design.blocks[index] for index in self.kept]

    @cached_property
    def bounds(self) -> Floats:
        """For each row: -1 in a level without claims, 1 in a level of successes alone, and otherwise 0."""
        return np.sign(_bounds(self.blocks, self.limits))

    def predictor(self) -> Floats:
        """Each row's, with its offset. A level without claims keeps about the plan's effect."""
        return self.design.offset + _effects(self.blocks, self.changes[np.isin(self.design.owners, self.kept)])

    @cached_property
    def mean(self) -> Floats:
        """Each row's fitted response, which is 0 in a level without claims."""
        return np.where(self.bounds == 0, self.design.link.inverse(self.predictor()), self.bounds > 0)

    @cached_property
    def pearson(self) -> Floats:
        """Each row's Pearson residual, before the dispersion is allowed for."""
        sample = self.design.sample
        variance = np.where(self.bounds == 0, sample.family.variance(self.mean), 1.0)
        return np.asarray((sample.response - self.mean) * np.sqrt(sample.weights / variance))

    @cached_property
    def working_weights(self) -> Floats:
        """Each row's weight in the least squares that the fit ends with."""
        weights = self.design.working_weights(self.design.sample.weights, self.predictor())
        return np.where(self.bounds == 0, weights, 0.0)

    @cached_property
    def information(self) -> Floats:
        """Fisher's, at a dispersion of 1, for all the design's columns."""
        matrix = matrix_of(self.design.blocks, np.ones(len(self.chosen), bool))
        return np.asarray(matrix.sandwich(self.working_weights))

    @cached_property
    def covariance(self) -> Floats:
        """Of the chosen columns, at a dispersion of 1."""
        return inverse(self.information[np.ix_(self.chosen, self.chosen)])

    @property
    def residual_df(self) -> int:
        return len(self.design.sample.rows) - self.rank

    @cached_property
    def pearson_chi_square(self) -> float:
        return float(np.square(self.pearson).sum())

    @property
    def dispersion(self) -> float:
        """Pearson's estimate, or 1 for a family that has none."""
        if not self.design.family.has_dispersion:
            return 1.0
        if self.residual_df < 1:
            raise ExportError(
                f"the dispersion cannot be estimated: there are no more rows than the {self.rank} parameters"
            )
        return self.pearson_chi_square / self.residual_df

    def model(self) -> Model:
        """The plan's model with the refitted coefficients, and without any terms that were taken out.

        A coefficient that the data cannot estimate, for want of rows or of claims, stays as it is in the plan.
        """
        design, model = self.design, self.design.sample.model
        terms, intercept = {term.name: term for term in model.terms}, self.changes[0]
        parts = zip(design.terms, design.blocks[1:], split(self.changes, design.blocks)[1:], strict=True)
        for index, (placed, block, changes) in enumerate(parts, 1):
            if index in self.kept:
                terms[placed.term.name] = placed.with_coefficients(
                    placed.coefficients.ravel() + block.directions @ changes
                )
                intercept -= block.means @ changes
            else:
                del terms[placed.term.name]
        return model.replace(intercept=float(intercept), terms=tuple(terms.values()))
