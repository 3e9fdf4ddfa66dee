"""Relativities by minimum bias and by sequential analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from exporter.analysis.bases import Codes, Floats, bin_indices, rising
from exporter.analysis.books import Book, Data, whole_book
from exporter.analysis.levels import input_for, split_levels
from exporter.analysis.plans import listed
from exporter.analysis.rates import are_rates, rates_refusal
from exporter.analysis.terms import intervals
from exporter.errors import ExportError
from exporter.shaping.revision import revise
from rating_engine.plan.expressions.syntax import identifier
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Bins, Input, Levels, Model, Source, Term

Form = Literal["multiplicative", "additive"]
Edges = Mapping[str, Sequence[float]]
MOST_PASSES = 20_000
BALANCED = 1e-13


def minimum_bias(
    data: Data,
    variables: Sequence[str],
    *,
    actual: str,
    exposure: str,
    name: str = "model",
    bins: Edges | None = None,
    form: Form = "multiplicative",
) -> Plan:
    """Updates each variable's relativities in turn until actual and fitted totals balance in every level.

    `actual` is a column of each row's total claims or losses. `bins` gives the edges of the variables to be banded.
    """
    cells = _Cells(data, variables, actual, exposure, name, bins or {}, form)
    passes = next((count for count in range(1, MOST_PASSES + 1) if cells.sweep() < BALANCED), None)
    if passes is None:
        raise ExportError(
            f"minimum bias did not settle in {MOST_PASSES:,} passes: some of {listed(list(variables))} nearly "
            "duplicate each other, or a combination of levels has no claims"
        )
    return cells.plan("minimum bias", f"balanced in {passes:,} passes")


def sequential_analysis(
    data: Data,
    variables: Sequence[str],
    *,
    actual: str,
    exposure: str,
    name: str = "model",
    bins: Edges | None = None,
    form: Form = "multiplicative",
) -> Plan:
    """One pass, in the order given: each variable's pure premiums are net of the relativities chosen before it."""
    cells = _Cells(data, variables, actual, exposure, name, bins or {}, form)
    cells.sweep()
    return cells.plan("sequential analysis", "in that order")


@dataclass
class _Factor:
    source: Input
    axis: Axis
    labels: list[str]
    codes: Codes


class _Cells:
    """Totals for each combination of levels, and the effects chosen so far."""

    def __init__(
        self, data: Data, variables: Sequence[str], actual: str, exposure: str, name: str, bins: Edges, form: Form
    ) -> None:
        if form not in ("multiplicative", "additive"):
            raise ExportError(f"the form is multiplicative or additive, not {form!r}")
        columns = [*variables, actual, exposure]
        if isinstance(variables, str) or not variables or len(set(columns)) < len(columns):
            raise ExportError("list one or more variables, each once, and apart from the actual and exposure columns")
        if strangers := [column for column in bins if column not in variables]:
            raise ExportError(f"there are bins for {listed(strangers)}, which is not among the variables")
        book = whole_book(data, (), [actual, exposure, *bins], variables)
        self.name, self.form, self.response = name, form, actual
        self.multiplicative = form == "multiplicative"
        self.factors: list[_Factor] = []
        for column in variables:
            self.factors.append(_factor(book, self._new_input(book.columns[column]), bins.get(column)))
        self.exposure_input = self._new_input(book.columns[exposure].cast(pl.Float64, strict=False))

        totals, weights = book.numbers(actual, signed=True), book.weights(exposure)
        book.refuse_unexposed_claims(actual, exposure)
        if are_rates(totals, weights):
            raise rates_refusal(f"column {actual!r}", exposure)
        cell = np.zeros(len(book), np.intp)
        for factor in self.factors:
            _, first, cell = np.unique(cell * len(factor.labels) + factor.codes, return_index=True, return_inverse=True)
        self.codes = [factor.codes[first] for factor in self.factors]
        self.exposure, totals = (np.bincount(cell, values).astype(float) for values in (weights, totals))
        self.actuals = [self._by_level(index, totals) for index in range(len(self.factors))]
        self.volumes = [self._by_level(index, self.exposure) for index in range(len(self.factors))]
        self._require_experience()
        self.effects = [np.zeros(len(factor.labels)) for factor in self.factors]
        self.fitted = self.exposure * float(self.multiplicative)

    def _new_input(self, column: pl.Series) -> Input:
        return input_for(column, [identifier(self.name), *(factor.source.name for factor in self.factors)])

    def _by_level(self, index: int, values: Floats) -> Floats:
        return np.bincount(self.codes[index], values, len(self.factors[index].labels)).astype(float)

    def _require_experience(self) -> None:
        for factor, actual, volume in zip(self.factors, self.actuals, self.volumes, strict=True):
            for lacks, cause in ((volume == 0, "exposure"), ((actual <= 0) & self.multiplicative, "claims")):
                if lacks.any():
                    raise ExportError(
                        f"{factor.source.label} = {listed([factor.labels[i] for i in np.flatnonzero(lacks)])} has no "
                        f"{cause}, and so no relativity: merge it with another, or add the variable by credibility"
                    )

    def sweep(self) -> float:
        """Balances each variable in turn, and gives the largest relative correction."""
        largest = 0.0
        for index, (codes, actual, volume) in enumerate(zip(self.codes, self.actuals, self.volumes, strict=True)):
            fitted = self._by_level(index, self.fitted)
            if self.multiplicative:
                step, unit = np.log(actual / fitted), 1.0
                self.fitted *= (actual / fitted)[codes]
            else:
                step, unit = (actual - fitted) / volume, float(np.abs(actual / volume).max()) or 1.0
                self.fitted += step[codes] * self.exposure
            self.effects[index] += step
            largest = max(largest, float(np.abs(step).max()) / unit)
        return largest

    def plan(self, method: str, remark: str) -> Plan:
        """Each variable's base is its level with the most exposure."""
        bases = [float(effects[volume.argmax()]) for effects, volume in zip(self.effects, self.volumes, strict=True)]
        terms = [
            Term(name=factor.source.label, axes=(factor.axis,), coefficients=tuple((effects - base).tolist()))
            for factor, effects, base in zip(self.factors, self.effects, bases, strict=True)
        ]
        variables = [term.name for term in terms]
        model = Model(
            name=identifier(self.name),
            link="log" if self.multiplicative else "identity",
            intercept=sum(bases),
            offset=f"log({self.exposure_input.name})" if self.multiplicative else "",
            terms=tuple(terms),
            source=Source(library=method, formula=" + ".join(variables), response=self.response),
        )
        inputs = (*(factor.source for factor in self.factors), *[self.exposure_input] * self.multiplicative)
        draft = Plan(format_version=1, name=self.name, inputs=inputs, models=(model,))
        description = f"{self.form.capitalize()} {method} of {self.response} by {', '.join(variables)}, {remark}."
        return revise(None, draft, method, description)


def _factor(book: Book, source: Input, edges: Sequence[float] | None) -> _Factor:
    if edges is None:
        levels, codes = split_levels(book.columns[source.label], source.type)
        return _Factor(source, Axis(of=source.name, levels=Levels(values=tuple(levels))), levels, codes)
    bands = Bins(edges=tuple(rising(edges, f"the edges of {source.label}")), closed="left")
    axis = Axis(of=source.name, bins=bands)
    values = book.numbers(source.label, signed=True)
    found = bin_indices(axis, values)
    if (outside := np.isnan(found)).any():
        row = int(outside.argmax())
        raise ExportError(f"column {source.label!r}, row {row + 1}: {values[row]:g} is outside the bins")
    labels = [interval.spell() for interval in intervals(bands)]
    return _Factor(source.replace(type="number"), axis, labels, found.astype(np.intp))
