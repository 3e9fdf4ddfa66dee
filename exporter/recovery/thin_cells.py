"""Marks the coefficients that the data could not support: empty cells, and levels that had no claims."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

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
from exporter.recovery.inputs import has_many_values
from exporter.recovery.narrow_floats import as_decimals
from exporter.recovery.term_design import Mask, TermDesign, margins, one_everywhere, recast, unseen_cells, with_margins
from exporter.recovery.terms import Floats, is_discrete, read_by, truth_axis
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Levels, Model, Term
from rating_engine.plan.values import spell

_NEVER_ZERO = ("gamma", "gaussian", "normal", "rmse")  # in the names of families whose response is not claims or none
_FEW_ROWS = 10  # a level with more rows than this is never refused outright for lacking values along a curve
# A level without claims has an estimate that runs towards minus infinity until the solver stops, and solvers stop at
# very different depths. Below these relativities to the term's average, it is taken to have run away.
_RAN_AWAY, _RAN_FAR_AWAY = 0.02, 1e-3
_GAP = math.log(1e4)  # between neighbouring levels, where there are only the coefficients to go by
_SAMPLE = 20_000  # rows, which are mostly enough to show that no columns are collinear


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
    marked = (np.flatnonzero(_outlying(model, term, ~unseen_cells(term))).tolist() for term in model.terms)
    terms = [term.replace(without_claims=own) if own else term for term, own in zip(model.terms, marked, strict=True)]
    return model.replace(terms=terms)


class _Survey:
    def __init__(self, plan: Plan, fitted: Fitted, response: str | None) -> None:
        self.plan, self.model, self.inputs, self.evidence = plan, plan.models[0], fitted.inputs, fitted.evidence
        self.data = as_decimals(self.inputs.data)
        self.responses = _responses(self.data, response, fitted.source.response)
        self.family = fitted.source.family.lower()
        self.designs: dict[int, TermDesign] = {}
        self.on_training_rows: set[int] = set()
        training = None if self.evidence.rows is None else as_decimals(self.evidence.rows)
        for position, term in enumerate(self.model.terms):
            # A hinge is only ever placed where there are rows.
            if (len(term.axes) > 1 or is_discrete(term.axes[0])) and not any(axis.hinges for axis in term.axes):
                known = training is not None and all(self.inputs.column(name) in training for name in read_by(term))
                self.designs[position] = TermDesign(term, plan, self.inputs, training if known else self.data)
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
            else TermDesign(mapped[at], self.plan, self.inputs, rows.iloc[::step])
            for at in chosen
        }
        kept = np.logical_and.reduce([design.kept for design in designs.values()])
        for at, design in designs.items() if kept.sum() > _FEW_ROWS else ():
            axis, (units,) = design.term.axes[0], design.units
            freedom = sparse.csc_array(recast(axis, axis, units) @ self._mapping(at))[:, np.flatnonzero(shares == 1)]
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
        within = margins(design.term, self.model.terms[: len(self.evidence.mappings)], design.units)
        total: Any = sum(matrix @ self._mapping(other) for other, matrix in within)
        columns = np.unique(total.nonzero()[1])
        intercept = np.reshape(math.prod(np.ix_(*map(one_everywhere, design.term.axes))), (-1, 1)) * bool(
            self.model.intercept
        )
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
        return thin & ~unseen_cells(design.term)

    def _without_claims(self, position: int, thin: Mask) -> Mask:
        design, exact = self.designs[position], position in self.on_training_rows
        term, model = design.term, self.model
        found = np.zeros(len(term.coefficients), bool)
        if not (model.link == "log" or model.link in PROBABILITY_LINKS) or not any(map(is_discrete, term.axes)):
            return found
        if not exact:
            found = _outlying(model, term, ~thin & ~unseen_cells(term)) & (design.rows_meeting == 0)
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
            effects = sign * (design.matrix @ with_margins(design.term, self.model.terms, design.units))
            relativities = np.exp(effects - special.logsumexp(effects)) * len(effects)
            limit = _RAN_FAR_AWAY if penalised or not self._data_is_whole else _RAN_AWAY
            limit = 1.0 if limit == _RAN_AWAY and responses is not None else limit
            claimless &= np.bincount(cells, relativities, count) < limit * rows
        return np.asarray(claimless)

    @cached_property
    def _expected(self) -> Floats:
        scored = rating_engine.load(self.plan, verify=False).score(self.inputs.for_engine(self.data))
        return np.asarray(scored[self.model.name], dtype=float)


def _guards(design: TermDesign, thin: Mask) -> Iterator[tuple[Term, Mask]]:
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


def _outlying(model: Model, term: Term, among: Mask) -> Mask:
    """The cells whose effect lies far from all the rest, on the side where a response of none would take it."""
    found = np.zeros(len(among), bool)
    if not (model.link == "log" or model.link in PROBABILITY_LINKS) or not all(map(is_discrete, term.axes)):
        return found
    effects = with_margins(term, model.terms)
    ordered = np.sort(effects[among])
    if not (gaps := np.flatnonzero(np.diff(ordered) > _GAP)).size:
        return found
    # Another term of the same variables, such as a slope for each level, may make up the difference.
    within = {other for other, _ in margins(term, model.terms)}
    others = (other for position, other in enumerate(model.terms) if position not in within and any(other.coefficients))
    if any(read_by(other) & read_by(term) for other in others):
        return found
    if model.link == "log":
        return np.asarray(among & (effects <= ordered[gaps[-1]]))
    groups = np.searchsorted(ordered[gaps], effects)
    return np.asarray(among & (groups != groups[among][np.abs(effects[among] + model.intercept).argmin()]))
