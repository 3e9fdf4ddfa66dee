"""Marks the coefficients that the data could not support: empty cells, and levels that had no claims."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial import polynomial
from numpy.typing import NDArray
from scipy import interpolate, linalg, sparse, special

import rating_engine
from exporter.errors import ExportError
from exporter.expressions import build, plain_literal, tidy
from exporter.recovery.collinearity import (
    MAX_CELLS,
    MainEffect,
    can_be_written,
    collinearity_note,
    rules_out_collinearity,
)
from exporter.recovery.fitted import PROBABILITY_LINKS, Fitted
from exporter.recovery.inputs import Inputs, has_many_values
from exporter.recovery.narrow_floats import as_decimals
from exporter.recovery.terms import Floats, is_discrete, read_by, truth_axis
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Levels, Model, Polynomial, Term
from rating_engine.plan.values import spell

_NEVER_ZERO = ("gamma", "gaussian", "normal", "rmse")  # in the names of families whose response is not claims or none
_FEW_ROWS = 10  # a level with more rows than this is never refused outright for lacking values along a curve
# A level without claims has an estimate that runs towards minus infinity until the solver stops, and solvers stop at
# very different depths. Below these relativities to the term's average, it is taken to have run away.
_RAN_AWAY, _RAN_FAR_AWAY = 0.02, 1e-3
_GAP = math.log(1e4)  # between neighbouring levels, where there are only the coefficients to go by
Mask = NDArray[np.bool_]

_ABSENT = 1e300  # stands for a missing value among a curve's values
_SAMPLE = 20_000  # rows, which are mostly enough to show that no columns are collinear
_MAX_WORK = 1e9  # of one singular value decomposition


def with_thin_cells(plan: Plan, fitted: Fitted, response: str | None) -> tuple[Term, ...]:
    """The model's terms with their marks. `response` is the data's column of what was modelled, if it is known."""
    survey = _Survey(plan, fitted, response)
    terms = list(survey.marked_terms())
    if flags := survey.steep_flags():
        # A line through two values has a coefficient for neither, so one that ran away is written as two levels.
        model, mappings = plan.models[0], list(fitted.evidence.mappings)
        levelled = list(model.terms)
        for position, values in flags.items():
            levelled[position], basis = _as_levels(model.terms[position], values)
            if position < len(mappings):
                mappings[position] = basis @ mappings[position]
        refitted = replace(fitted, evidence=replace(fitted.evidence, mappings=mappings))
        marked = _Survey(plan.replace(models=(model.replace(terms=levelled),)), refitted, response).marked_terms()
        for position in flags:
            terms[position] = marked[position] if marked[position].without_claims else terms[position]
    survey.refuse_unmarked_runaways(terms)
    step = len(survey.known_rows[0]) // _SAMPLE
    is_ruled_out = step > 1 and rules_out_collinearity(survey.main_effects(step))
    if not is_ruled_out and (note := collinearity_note(survey.main_effects())):
        terms.append(note)
    return tuple(terms)


def _as_levels(line: Term, values: Floats) -> tuple[Term, Any]:
    """The same effects at those values, and the matrix from the line's coefficients to the levels'."""
    axis = line.axes[0]
    assert axis.polynomial
    basis = np.vander(values - axis.polynomial.center, 2, increasing=True)
    levels = Axis(of=axis.of, levels=Levels(values=tuple(map(spell, values.tolist()))))
    term = Term(name=line.name, axes=(levels,), coefficients=(basis @ line.coefficients).tolist())
    return term, sparse.csr_array(basis)


def with_runaway_levels(model: Model) -> Model:
    """For a model that comes without its data."""
    marked = (np.flatnonzero(_outlying(model, term, ~_unseen_cells(term))).tolist() for term in model.terms)
    terms = [term.replace(without_claims=own) if own else term for term, own in zip(model.terms, marked, strict=True)]
    return model.replace(terms=terms)


class _TermDesign:
    """One term on the rows that it prices. Polynomials are in standard units, since raw powers are nearly collinear."""

    def __init__(self, term: Term, plan: Plan, inputs: Inputs, frame: pd.DataFrame) -> None:
        self.term = term
        places = _places(term, plan, inputs.for_engine(frame, read_by(term)))
        # A tail of zero, like a refusal, uses no coefficient.
        self.kept = np.isfinite(places).all(axis=1) & (places[:, list(map(is_discrete, term.axes))] >= 0).all(axis=1)
        self.places = places[self.kept]
        self.units = [
            _units(values) if axis.polynomial else None for axis, values in zip(term.axes, self.places.T, strict=True)
        ]
        indices, values = np.zeros((len(self.places), 1), int), np.ones((len(self.places), 1))
        for axis, x, units in zip(term.axes, self.places.T, self.units, strict=True):
            own_indices, own_values = _basis_rows(axis, x, units)
            shape = len(x), indices.shape[1] * own_indices.shape[1]
            indices = (indices[:, :, None] * axis.size + own_indices[:, None, :]).reshape(shape)
            values = (values[:, :, None] * own_values[:, None, :]).reshape(shape)
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        self.matrix = sparse.csr_array((values.ravel(), indices.ravel(), starts), (len(indices), math.prod(term.shape)))
        self.rows_meeting = np.bincount(indices.ravel(), minlength=math.prod(term.shape))

    def inestimable(self, freedom: Any, rows: Mask | None = None) -> tuple[Mask, Floats | None]:
        """The coefficients that can move, along `freedom`'s columns, without changing any row; and those moves."""
        matrix = self.matrix if rows is None else self.matrix[np.flatnonzero(rows)]
        lengths = np.sqrt(matrix.power(2).sum(axis=0))
        listed = ~_unseen_cells(self.term)
        empty = (lengths == 0) & listed
        if all(map(is_discrete, self.term.axes)) and not empty.any():
            return empty, None
        cells, columns = freedom.shape
        if cells * columns * min(cells, columns) > _MAX_WORK:
            return empty & (2 * columns >= cells), None  # with that many columns, each cell has its own
        lengths[lengths == 0] = 1
        scaled = freedom.toarray() * (lengths * listed)[:, None]
        span = linalg.orth(scaled / np.maximum(np.linalg.norm(scaled, axis=0), 1e-300), rcond=1e-10) / lengths[:, None]
        strengths, directions = np.linalg.eigh(span.T @ ((matrix.T @ matrix) @ span))
        moves = span @ directions[:, strengths < 1e-13]
        return np.linalg.norm(moves, axis=1) * lengths > 1e-5, moves


class _Survey:
    def __init__(self, plan: Plan, fitted: Fitted, response: str | None) -> None:
        self.plan, self.model, self.inputs, self.evidence = plan, plan.models[0], fitted.inputs, fitted.evidence
        self.data = as_decimals(self.inputs.data)
        self.responses = _responses(self.data, response, fitted.source.response)
        self.family = fitted.source.family.lower()
        self.designs: dict[int, _TermDesign] = {}
        self.on_training_rows: set[int] = set()
        training = None if self.evidence.rows is None else as_decimals(self.evidence.rows)
        for position, term in enumerate(self.model.terms):
            # A hinge is only ever placed where there are rows.
            if (len(term.axes) > 1 or is_discrete(term.axes[0])) and not any(axis.hinges for axis in term.axes):
                known = training is not None and all(self.inputs.column(name) in training for name in read_by(term))
                self.designs[position] = _TermDesign(term, plan, self.inputs, training if known else self.data)
                self.on_training_rows |= {position} if known else set()

    def marked_terms(self) -> tuple[Term, ...]:
        terms = list(self.model.terms)
        for position, design in self.designs.items():
            term = design.term
            thin = self._without_estimate(position)
            if not (penalised := self._is_penalised(position)):
                for guard, covered in _guards(design, thin):
                    terms.append(guard)
                    thin = thin & ~covered
            noted = thin & (penalised | (design.rows_meeting > _FEW_ROWS))
            noted[list(term.without_data)] = True
            claimless = self._without_claims(position, thin | noted) & ~(thin & ~noted)
            marks = {"blanks": thin & ~noted, "without_data": noted & ~claimless, "without_claims": claimless}
            terms[position] = term.replace(**{field: np.flatnonzero(own).tolist() for field, own in marks.items()})
        return tuple(terms)

    @cached_property
    def known_rows(self) -> tuple[pd.DataFrame, Floats | None]:
        """The training rows if they have every column that a term reads, or else the data; and each one's response."""
        rows = self.evidence.rows
        if rows is not None and all(self.inputs.column(n) in rows for term in self.model.terms for n in read_by(term)):
            return as_decimals(rows), self.evidence.responses
        return self.data, self.responses

    def main_effects(self, step: int = 1) -> list[MainEffect]:
        """Those whose columns are known on all the rows of the fit. It takes one row in every `step`."""
        rows, found = self.known_rows[0], []
        if rows is self.data and not self._data_is_whole:
            return []
        mapped = self.model.terms[: len(self.evidence.mappings)]
        chosen = [at for at, term in enumerate(mapped) if len(term.axes) == 1 and can_be_written(term.axes[0])]
        chosen.sort(key=lambda at: mapped[at].shape)
        chosen = [
            at
            for at, cells in zip(chosen, accumulate(mapped[at].shape[0] for at in chosen), strict=True)
            if cells <= MAX_CELLS
        ]
        if len({frozenset(read_by(mapped[at])) for at in chosen}) < 2:
            return []
        # A column that is a sum over several terms, as a component is, cannot vary one of them alone.
        shares = sum(np.asarray(abs(mapping).sum(axis=0)).ravel() > 0 for mapping in self.evidence.mappings)
        analysis = check_plan(self.plan)
        designs = {
            at: self.designs[at]
            if step == 1 and at in self.designs and (at in self.on_training_rows) == (rows is not self.data)
            else _TermDesign(mapped[at], self.plan, self.inputs, rows.iloc[::step])
            for at in chosen
        }
        kept = np.logical_and.reduce([design.kept for design in designs.values()])
        for at, design in designs.items() if kept.sum() > _FEW_ROWS else ():
            axis, (units,) = design.term.axes[0], design.units
            freedom = sparse.csc_array(_recast(axis, axis, units) @ self._mapping(at))[:, np.flatnonzero(shares == 1)]
            matrix = design.matrix[np.flatnonzero(kept[design.kept])]
            found.append(MainEffect(design.term, analysis.type_of(axis.of), matrix, freedom.toarray(), units))
        return found

    def steep_flags(self) -> dict[int, Floats]:
        """The lines in a column of two values, such as 0 and 1, whose effects are far enough apart to have run away."""
        found: dict[int, Floats] = {}
        if not (self.model.link == "log" or self.model.link in PROBABILITY_LINKS):
            return found
        numbers = {each.name for each in self.plan.inputs if each.type in ("number", "integer")}
        for position, term in enumerate(self.model.terms):
            axis = term.axes[0]
            if term.shape == (2,) and axis.polynomial and axis.missing == "error" and axis.of in numbers:
                column = self.known_rows[0][self.inputs.column(axis.of)]
                if not has_many_values(column) and len(values := np.unique(column.dropna().astype(float))) == 2:
                    is_steep = abs(term.coefficients[1]) * np.ptp(values) > -math.log(_RAN_AWAY)
                    found |= {position: values} if is_steep else {}
        return found

    def refuse_unmarked_runaways(self, terms: Sequence[Term]) -> None:
        """Rows without claims can also run away along a curve, or where several flags are 0, which no mark can name."""
        rows, responses = self.known_rows
        if self.model.link != "log" or responses is None or len(self.designs) == len(self.model.terms):
            return
        if any(term.without_claims for term in terms):
            return  # the model must be mended as it is
        read = set().union(*map(read_by, self.model.terms))
        inputs = [each for each in self.plan.inputs if each.name in read]
        rates = self.plan.replace(inputs=inputs, models=(self.model.replace(offset="", link="identity"),), cases=())
        scored = rating_engine.load(rates).score(self.inputs.for_engine(rows, read))
        effects = np.asarray(scored[self.model.name], dtype=float)
        if not (with_claims := np.isfinite(effects) & (responses > 0)).any():
            return
        lowest = effects[with_claims].min()
        far = np.count_nonzero(effects < lowest - _GAP)
        # A steep curve passes through the rates between. One that ran away leaps them.
        if far > _FEW_ROWS and not ((effects < lowest - _GAP / 2) & (effects >= lowest - _GAP)).any():
            raise ExportError(
                f"{far:,} rows had no claims and the estimate for them ran away, to under 1/10,000 of any rate that "
                "had claims. Refit with those rows as a level of a factor, merged into a neighbour, or with a penalty"
            )

    def _mapping(self, position: int) -> Any:
        return self.evidence.mappings[position] if position < len(self.evidence.mappings) else None

    def _is_penalised(self, position: int) -> bool:
        if (mapping := self._mapping(position)) is None:
            return True
        return bool(np.broadcast_to(self.evidence.penalised, mapping.shape[1])[mapping.nonzero()[1]].any())

    def _freedom(self, position: int) -> tuple[Any, Any]:
        """What the intercept and each of the library's columns add to the term's cells; and which columns those are."""
        design = self.designs[position]
        if self._mapping(position) is None:
            return sparse.eye_array(len(design.term.coefficients), format="csr"), []
        within = _margins(design.term, self.model.terms[: len(self.evidence.mappings)], design.units)
        total: Any = sum(matrix @ self._mapping(other) for other, matrix in within)
        columns = np.unique(total.nonzero()[1])
        intercept = np.reshape(math.prod(np.ix_(*map(_one, design.term.axes))), (-1, 1)) * bool(self.model.intercept)
        return sparse.hstack([sparse.csr_array(intercept), sparse.csc_array(total)[:, columns]]), columns

    @cached_property
    def _data_is_whole(self) -> bool:
        """Whether a cell that is empty in the data was empty in the fit, as far as the fitted model can tell."""
        evidence = self.evidence
        if evidence.row_count is not None:
            return len(self.data) >= evidence.row_count
        if evidence.used is None:
            return False
        surveyed, reached = np.zeros((2, len(evidence.used)), bool)
        for position, mapping in enumerate(evidence.mappings):
            design = self.designs.get(position)
            surveyed[mapping.nonzero()[1]] = True
            reached |= abs(mapping).T @ (design.rows_meeting if design else np.ones(mapping.shape[0])) > 0
        return not (evidence.used & surveyed & ~reached).any()

    def _without_estimate(self, position: int) -> Mask:
        design, evidence = self.designs[position], self.evidence
        if position in self.on_training_rows:
            return design.inestimable(self._freedom(position)[0])[0]
        thin = np.zeros(len(design.term.coefficients), bool)
        if self._data_is_whole:
            freedom, columns = self._freedom(position)
            thin, moves = design.inestimable(freedom)
            thin &= design.rows_meeting == 0
            if thin.any() and moves is not None and evidence.means is not None and self.model.intercept:
                # A move that changes no training row leaves the columns' means as they were.
                shares = np.linalg.lstsq(freedom.toarray().T, np.append(1, evidence.means[columns]))[0]
                thin &= not all(map(is_discrete, design.term.axes)) or np.abs(shares @ moves).max() < 1e-9
        if evidence.unused is not None and (mapping := self._mapping(position)) is not None:
            # A column that is the same on every row also goes unused.
            thin |= (abs(mapping) @ evidence.unused > 0) & (2 * design.rows_meeting <= len(design.places))
        return thin & ~_unseen_cells(design.term)

    def _without_claims(self, position: int, thin: Mask) -> Mask:
        design, exact = self.designs[position], position in self.on_training_rows
        term, model = design.term, self.model
        found = np.zeros(len(term.coefficients), bool)
        if not (model.link == "log" or model.link in PROBABILITY_LINKS) or not any(map(is_discrete, term.axes)):
            return found
        if not exact:
            found = _outlying(model, term, ~thin & ~_unseen_cells(term)) & (design.rows_meeting == 0)
        if not len(design.places):
            return found
        discrete = [place for place, axis in enumerate(term.axes) if is_discrete(axis)]
        shape = [term.shape[place] for place in discrete]
        cells = np.ravel_multi_index(tuple(design.places[:, discrete].astype(int).T), shape)
        suspects = self._claimless(position, cells, math.prod(shape), 1)
        if model.link in PROBABILITY_LINKS:  # where every row is a success, the estimate runs the other way
            suspects |= self._claimless(position, cells, math.prod(shape), -1)
        if not suspects.any():
            return found
        # A level that only follows a trend, or shares its coefficient, cannot run away.
        free, _ = design.inestimable(self._freedom(position)[0], ~suspects[cells])
        spread = [size if place in discrete else 1 for place, size in enumerate(term.shape)]
        return np.asarray(found | (free & np.broadcast_to(suspects.reshape(spread), term.shape).ravel()))

    def _claimless(self, position: int, cells: Any, count: int, sign: int) -> Mask:
        """For each combination of the term's levels and bins, whether it has rows, no claims and a rate to match."""
        design, exact = self.designs[position], position in self.on_training_rows
        rows, penalised = np.bincount(cells, minlength=count), self._is_penalised(position)
        responses = self.evidence.responses if exact else self.responses
        if responses is not None:
            claimless = np.bincount(cells, responses[design.kept] != (sign < 0), count) == 0
        elif any(word in self.family for word in _NEVER_ZERO) or exact:
            claimless = np.zeros(count, bool)
        else:
            # A fit gives each level about as many claims as it had.
            expected = np.nan_to_num(self._expected if sign > 0 else 1 - self._expected)[design.kept]
            claimless = np.bincount(cells, expected, count) < max(0.5, expected.mean())
        if (claimless := claimless & (rows > 0)).any() and (penalised or not exact):
            effects = sign * (design.matrix @ _with_margins(design.term, self.model.terms, design.units))
            relativities = np.exp(effects - special.logsumexp(effects)) * len(effects)
            limit = _RAN_FAR_AWAY if penalised or not self._data_is_whole else _RAN_AWAY
            limit = 1.0 if limit == _RAN_AWAY and responses is not None else limit
            claimless &= np.bincount(cells, relativities, count) < limit * rows
        return np.asarray(claimless)

    @cached_property
    def _expected(self) -> Floats:
        scored = rating_engine.load(self.plan, verify=False).score(self.inputs.for_engine(self.data))
        return np.asarray(scored[self.model.name], dtype=float)


def _guards(design: _TermDesign, thin: Mask) -> Iterator[tuple[Term, Mask]]:
    """In `garage:size`, the level "none" always has size 0, so the fit says nothing of it at any other size.

    For each such value: a term of no effect that refuses any other, and the coefficients that it guards.
    """
    term = design.term
    curves = [place for place, axis in enumerate(term.axes) if not is_discrete(axis)]
    if len(curves) != 1 or not thin.any():
        return
    curve, others = term.axes[curves[0]], [place for place in range(len(term.axes)) if place not in curves]
    if not (curve.polynomial and curve.of.isidentifier() and curve.missing == "error"):
        return
    shape = [term.shape[place] for place in others]
    cells = np.ravel_multi_index(tuple(design.places[:, others].astype(int).T), shape)
    held = pd.Series(design.places[:, curves[0]]).groupby(cells).agg(["min", "max", "size"])
    lacking = np.moveaxis(thin.reshape(term.shape), curves[0], -1).any(axis=-1).ravel()[held.index]
    for value, own in held[lacking & (held["min"] == held["max"]) & (held["size"] > _FEW_ROWS)].groupby("min"):
        at_value = truth_axis(tidy(build("==", curve.of, plain_literal(value))))
        guard = Term(
            name=f"{term.name} (only at {spell(value)})",
            axes=(*(term.axes[place] for place in others), at_value),
            coefficients=(0.0,) * (2 * math.prod(shape)),
            blanks=(2 * own.index).tolist(),
        )
        covered = np.isin(np.arange(math.prod(shape)), own.index).reshape(shape)
        yield guard, np.broadcast_to(np.expand_dims(covered, curves[0]), term.shape).ravel()


def _responses(data: pd.DataFrame, named: str | None, remembered: str) -> Floats | None:
    column = remembered if named is None else named
    if isinstance(column, str) and column in data and pd.api.types.is_numeric_dtype(data[column]):
        return np.asarray(data[column].to_numpy(float, na_value=0.0))
    if named is not None:
        raise ExportError("response= takes the name of a numeric column of the data")
    return None


def _with_margins(term: Term, terms: Sequence[Term], units: Any = None) -> Floats:
    """A term's coefficients with those of the terms within it, which no choice of base level changes."""
    return np.asarray(
        sum(matrix @ np.array(terms[other].coefficients) for other, matrix in _margins(term, terms, units))
    )


def _outlying(model: Model, term: Term, among: Mask) -> Mask:
    """The cells whose effect lies far from all the rest, on the side where a response of none would take it."""
    found = np.zeros(len(among), bool)
    if not (model.link == "log" or model.link in PROBABILITY_LINKS) or not all(map(is_discrete, term.axes)):
        return found
    effects = _with_margins(term, model.terms)
    ordered = np.sort(effects[among])
    if not (gaps := np.flatnonzero(np.diff(ordered) > _GAP)).size:
        return found
    # Another term of the same variables, such as a slope for each level, may make up the difference.
    within = {other for other, _ in _margins(term, model.terms)}
    others = (other for position, other in enumerate(model.terms) if position not in within and any(other.coefficients))
    if any(read_by(other) & read_by(term) for other in others):
        return found
    if model.link == "log":
        return np.asarray(among & (effects <= ordered[gaps[-1]]))
    groups = np.searchsorted(ordered[gaps], effects)
    return np.asarray(among & (groups != groups[among][np.abs(effects[among] + model.intercept).argmin()]))


def _unseen_cells(term: Term) -> Mask:
    """The coefficients for a level that is not listed, which has no data by its nature."""
    unseen = np.zeros(term.shape, bool)
    for place, axis in enumerate(term.axes):
        if axis.levels and axis.levels.unseen == "coefficient":
            np.moveaxis(unseen, place, 0)[len(axis.levels.values)] = True
    return unseen.ravel()


def _margins(
    term: Term, terms: Sequence[Term], units: Sequence[tuple[float, float] | None] | None = None
) -> Iterator[tuple[int, Any]]:
    """The term itself and those that lie within it, each with the matrix from its coefficients to the term's."""
    own = [axis.of for axis in term.axes]
    for position, other in enumerate(terms):
        read = [axis.of for axis in other.axes]
        if other is not term and not (len(set(own)) == len(own) and len(set(read) & set(own)) == len(read)):
            continue
        order = list(range(len(own))) if other is term else [read.index(of) for of in own if of in read]
        inner = iter(other.axes[place] for place in order)
        factors = [
            _recast(next(inner), axis, unit) if axis.of in read else _one(axis)[:, None]
            for axis, unit in zip(term.axes, units or [None] * len(own), strict=True)
        ]
        if all(factor is not None for factor in factors):
            matrix = sparse.csc_array(reduce(sparse.kron, map(sparse.csr_array, factors)))
            places = np.arange(len(other.coefficients)).reshape(other.shape).transpose(order).ravel()
            yield position, matrix[:, np.argsort(places)]


def _one(axis: Axis) -> Floats:
    """The coefficients with which an axis is 1 everywhere."""
    one = np.ones(axis.size)
    one[1 : axis.polynomial.size if axis.polynomial else 1] = 0
    return one


def _recast(inner: Axis, outer: Axis, units: tuple[float, float] | None) -> Any:
    """The matrix from one axis's coefficients to another's over the same expression, or None if there is none."""
    if inner.polynomial and outer.polynomial and inner.size <= outer.size and inner.missing == outer.missing:
        centre, spread = units or (outer.polynomial.center, 1.0)
        matrix = np.zeros((outer.size, inner.size))
        matrix[-1, -1] = inner.missing == "coefficient"
        for power in range(inner.polynomial.size):
            matrix[: power + 1, power] = polynomial.polypow([centre - inner.polynomial.center, spread], power)
        return matrix
    if inner == outer:
        return sparse.eye_array(outer.size)
    if inner.levels and outer.levels and inner.missing == outer.missing:
        known = {level: place for place, level in enumerate(inner.levels.values)}
        places = [known.get(level, len(known)) for level in outer.levels.values]
        places += [len(known)] * (outer.levels.unseen == "coefficient")
        if max(places) < inner.levels.size:
            return sparse.eye_array(inner.size, format="csr")[places + [inner.size - 1] * (inner.missing != "error")]
    return None


def _places(term: Term, plan: Plan, book: pd.DataFrame) -> Floats:
    """For each row and axis, the level's or bin's index, or the curve's value. NaN where the row is refused."""
    readers = []
    for number, axis in enumerate(term.axes):
        if is_discrete(axis):
            readers.append(Term(name=str(number), axes=(axis,), coefficients=np.arange(1.0, axis.size + 1).tolist()))
        else:
            line = Axis(of=axis.of, polynomial=Polynomial(degree=1), missing=axis.missing)
            readers.append(Term(name=str(number), axes=(line,), coefficients=(0.0, 1.0, _ABSENT)[: line.size]))
    model = Model(name=plan.name, link="identity", terms=tuple(readers))
    read = [declared for declared in plan.inputs if declared.name in read_by(term)]
    scored = rating_engine.load(plan.replace(inputs=read, models=(model,), cases=())).score(book, explain=True)
    places = scored[[f"{model.name}.{reader.name}" for reader in readers]].to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(places - list(map(is_discrete, term.axes)))


def _units(values: Floats) -> tuple[float, float]:
    present = values[values != _ABSENT]
    return (float(present.mean()), float(present.std()) or 1.0) if present.size else (0.0, 1.0)


def _basis_rows(axis: Axis, x: Floats, units: tuple[float, float] | None) -> tuple[Any, Floats]:
    """For each row, the indices and values of the basis functions that may be other than zero."""
    absent = x == _ABSENT
    if axis.bspline and x.size:
        spline, (low, high) = axis.bspline, axis.bspline.domain
        inside = np.clip(x, low, math.nextafter(high, low))
        rows = interpolate.BSpline.design_matrix(inside, np.array(spline.knots), spline.degree)
        indices, values = rows.indices.reshape(len(x), -1), rows.data.reshape(len(x), -1)
    elif units:
        values = np.vander(np.where(absent, 0, x - units[0]) / units[1], axis.basis.size, increasing=True)
        indices = np.tile(np.arange(axis.basis.size), (len(x), 1))
    else:
        return x.astype(int)[:, None], np.ones((len(x), 1))
    indices[absent], values[absent] = axis.size - 1, np.eye(1, values.shape[1])
    return indices, values
