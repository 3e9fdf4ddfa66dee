"""What credibility does to a plan: the terms that go, the experience net of the rest, and the terms that come."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.books import Book, Data, whole_book
from exporter.analysis.experience import Experience
from exporter.analysis.geography.areas import Areas
from exporter.analysis.geography.coordinates import Coordinates
from exporter.analysis.geography.neighbours import Neighbours
from exporter.analysis.levels import input_for, split_levels
from exporter.analysis.plans import PlanOrPath, find_model, listed, parts_by_name, plan_if_path
from exporter.analysis.terms import placed_terms, require_coefficients, require_log_link
from exporter.analysis.values import ValueReader
from exporter.errors import ExportError, ShapingWarning
from exporter.shaping.blending import Alone, Method, Spatially, Totals
from exporter.shaping.buhlmann import NO_WEIGHT, warn_of_no_weight
from exporter.shaping.revision import selected_terms, with_model, with_selections
from rating_engine.parity.cases import as_json
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.formula import InputAt, inputs_at, lists_to
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, Input, Levels, Model, Term
from rating_engine.plan.values import READERS

Complement = Mapping[Any, Any] | PlanOrPath | Coordinates | Neighbours | None


class Wanted(NamedTuple):
    """A model, and the columns of its experience."""

    model: str | None
    actual: str
    exposure: str | int | None


class Weighted(NamedTuple):
    terms: list[list[Term]]  # the new ones of each outcome
    relativities: Floats  # their product, for each row and outcome
    remarks: list[str]
    weightless: list[str]  # the variables whose own experience was found to be worth nothing
    doubts: list[str]


@dataclass(frozen=True)
class _Variable:
    """`codes` gives each row's group. A term lists `levels`, each with the relativity of the group in `group_of`."""

    name: str
    source: Input
    groups: list[str]
    codes: Codes
    levels: list[str]
    group_of: Codes
    is_parent: bool = False


class Outcome:
    """One model's part: which of its terms are replaced, and how to read what the others expect."""

    def __init__(self, plan: Plan, wanted: Wanted, variable: str, complement: Any, replace_selections: bool) -> None:
        analysis, self.actual = check_plan(plan), wanted.actual
        self.model = model = find_model(plan, wanted.model)
        require_log_link(model, "credibility")
        self.experience = experience = Experience(analysis, model, wanted.exposure)
        self.selected = selected_terms(plan, model)
        own_terms = _terms_listing(plan, model, variable)
        parent_terms = _terms_listing(plan, model, complement) if isinstance(complement, str) else set()
        if (at_stake := self.selected & own_terms) and not replace_selections:
            raise ExportError(
                f"credibility would replace {model.name}.{min(at_stake)}, which was selected by hand: make the "
                "selections after it, or discard them with replace_selections"
            )
        self.kept = set() if replace_selections else self.selected & parent_terms
        self.redone = (own_terms | parent_terms) - self.kept
        others = tuple(term for term in model.terms if term.name not in self.redone)
        self.draft, self.borrowed = plan, tuple[Term, ...]()
        self.checks = model.checks
        if isinstance(complement, Plan):
            self.draft, self.borrowed = _borrow(plan, complement, others, model.each)
            self.checks += complement.models[0].checks
        self.terms = (*others, *self.borrowed)
        # A replaced term's blanks get relativities here, but their rows say nothing of the plan's present level.
        self._replaced = [placed for placed in placed_terms(analysis, model) if placed.term.name in self.redone]
        present = (*others, *(placed.term.replace(blanks=()) for placed in self._replaced))
        self.reader = ValueReader(
            self.draft.replace(models=experience.plan.models),
            [experience.part.replace(terms=terms) for terms in (present, self.terms)],
            (placed.term.axes[0] for placed in self._replaced),
            cover=experience.cover,
        )

    def read(self, book: Book) -> tuple[Codes, Floats]:
        """The rows with exposure and the cover; and every row's actual, exposure and expected, or 0 if left out."""
        experience = self.experience
        book.refuse_unexposed_claims(self.actual, experience.column)
        read = self.reader.read_exposed(book, experience.column).complete()
        weights, totals = book.weights(experience.column)[read.rows], book.actuals(self.actual, read.rows)
        before = experience.expected(read.results[0], weights, totals)
        net = read.results[1] * (weights if experience.per_unit else 1.0)
        if totals.sum() <= 0:
            raise ExportError(f"the actual claims or losses in {self.actual!r} must add up to more than 0")
        priced = np.isfinite(sum((p.effects_at(read.positions) for p in self._replaced), np.zeros(len(read.rows))))
        # The intercept makes up for the terms that went or came, so that the plan keeps its overall level.
        self.shift = math.log(before[priced].sum() / net[priced].sum())
        self.uncovered, self.unexposed = read.uncovered, read.unexposed
        columns = np.zeros((3, len(book)))
        columns[:, read.rows] = totals, weights, net
        return read.rows, columns

    def without_variable(self) -> Model:
        """The model that the new terms are added to."""
        model = self.model.replace(terms=self.terms, checks=self.checks, intercept=self.model.intercept + self.shift)
        return with_selections(model, self.selected - self.redone) if self.selected & self.redone else model

    def remarks(self) -> list[str]:
        discarded = self.selected & self.redone
        remarks = {
            f"{self.uncovered:,} rows without the cover are left out.": self.uncovered,
            f"{self.unexposed:,} rows with no {self.experience.column} are left out.": self.unexposed,
            f"{listed(sorted(self.kept))} stays as it was selected.": self.kept,
            f"The selections in {listed(sorted(discarded))} are discarded.": discarded,
        }
        return [remark for remark, applies in remarks.items() if applies]


class Weighting:
    """The data, read once, for weighting one variable in one or more models."""

    def __init__(
        self,
        plan: Plan,
        variable: str,
        data: Data,
        wanted: Sequence[Wanted],
        complement: Complement,
        replace_selections: bool,
    ) -> None:
        self.complement = complement = plan_if_path(complement)
        if not isinstance(complement, str | Mapping | Plan | Coordinates | Neighbours | None):
            raise ExportError(
                "a complement is a column, a mapping from level to group, a plan, exporter.Coordinates(...) or "
                f"exporter.Neighbours(...), not a {type(complement).__name__}"
            )
        parent = complement if isinstance(complement, str) else None
        if parent and parent.lower().endswith((".csv", ".xlsx", ".parquet")):
            raise ExportError(f"give a file of areas as exporter.Coordinates({parent!r}) or exporter.Neighbours(...)")
        if parent == variable:
            raise ExportError(f"{variable!r} cannot be its own parent group")
        self.outcomes = [Outcome(plan, each, variable, complement, replace_selections) for each in wanted]
        self.draft, self._each = self.outcomes[0].draft, self.outcomes[0].model.each
        if any(outcome.model.each != self._each for outcome in self.outcomes):
            raise ExportError("models that are weighted together must all be per policy, or per item of one list")
        names = filter(None, (variable, parent))
        columns = [at.input.label if (at := _declared(self.draft, name, self._each)) else name for name in names]
        numbers = [name for outcome in self.outcomes for name in (outcome.actual, outcome.experience.column)]
        plans = [each for outcome in self.outcomes for each in outcome.reader.plans]
        book = whole_book(data, plans, numbers, columns, self._each)
        covered, totals = zip(*(outcome.read(book) for outcome in self.outcomes), strict=True)
        self.rows = np.unique(np.concatenate(covered))
        self.totals = Totals(*np.stack(totals, axis=-1)[:, self.rows])

        self.areas: Areas | None = None
        self.typical: dict[str, Any] = {}  # of each new input, the level with the most exposure
        self._known = check_plan(plan).levels
        own = self._variable(book, columns[0], complement if isinstance(complement, Coordinates | Neighbours) else None)
        self._variables = [own]
        if parent and not all(outcome.kept for outcome in self.outcomes):
            self._variables.insert(0, self._variable(book, columns[1], is_parent=True))
        elif isinstance(complement, Mapping):
            self._variables.insert(0, self._mapped_parent(own, complement))

    @property
    def against(self) -> str:
        if self.areas:
            return f"its neighbours in {self.areas.name}"
        if isinstance(self.complement, Plan):
            return f"model {self.complement.name}"
        return "its parent group" if isinstance(self.complement, Mapping) else str(self.complement or "the grand mean")

    def method(self, k: float | None, smoothing: float | None) -> Method:
        if smoothing is not None and not self.areas:
            raise ExportError("smoothing needs coordinates or neighbours as the complement")
        return Spatially(self.areas, k, smoothing) if self.areas else Alone(k)

    def weigh(self, method: Method, expected: Floats | None = None) -> Weighted:
        """Blends the parent group, and then the variable net of it. `expected` stands in for the other terms'."""
        expected = self.totals.expected if expected is None else expected
        expected = expected * (self.totals.actual.sum(axis=0) / expected.sum(axis=0))
        weighted = Weighted([[] for _ in self.outcomes], np.ones(expected.shape), [], [], [])
        for variable in self._variables:
            rows = self.totals._replace(expected=expected * weighted.relativities)
            relativities, z, remark = method.blend(rows, variable.codes, variable.groups)
            for at, (outcome, terms) in enumerate(zip(self.outcomes, weighted.terms, strict=True)):
                if not (variable.is_parent and outcome.kept):
                    terms.append(_term(variable, relativities[:, at], z[:, at], [*outcome.terms, *terms], method))
                    weighted.relativities[:, at] *= relativities[variable.codes, at]
            if method.k is None and z.max() < NO_WEIGHT:
                weighted.weightless.append(variable.name)
            weighted.remarks.append(
                f"{variable.name}: {len(variable.groups):,} levels, {remark}, Z up to {z.max():.3f}."
            )
        if isinstance(method, Spatially):
            weighted.remarks.extend([*method.areas.remarks, *method.areas.doubts])
            if method.is_unrelated:
                weighted.doubts.append(
                    f"The areas differ, but neighbours in {method.areas.name} are no more alike than any two. Check "
                    "that each code is on its own row, and that no column was sorted by itself."
                )
        return weighted

    def with_terms(self, weighted: Weighted, models: Sequence[Model] | None = None) -> Plan:
        draft = self.draft
        for model, terms in zip(models or [o.without_variable() for o in self.outcomes], weighted.terms, strict=True):
            draft = with_model(draft, model.replace(terms=(*model.terms, *terms)))
        return draft

    def remarks(self, weighted: Weighted) -> list[str]:
        """For the history. Doubts, and variables that get no weight, are also warned of."""
        for doubt in weighted.doubts:
            warnings.warn(doubt, ShapingWarning, stacklevel=3)
        warned = [warn_of_no_weight(" and ".join(weighted.weightless))] if weighted.weightless else []
        return [*weighted.remarks, *weighted.doubts, *warned]

    def off_balance(self, weighted: Weighted) -> Floats:
        expected = self.totals.expected
        return np.asarray((expected * weighted.relativities).sum(axis=0) / expected.sum(axis=0) - 1)

    def _variable(
        self, book: Book, column: str, geography: Coordinates | Neighbours | None = None, *, is_parent: bool = False
    ) -> _Variable:
        """The column's levels in the rows, and those of a map. The draft gains an input for it, if it has none."""
        values, declared = book.columns[column], _declared(self.draft, column, self._each)
        source = declared.input if declared else input_for(values, _names_in(self.draft))
        if source.type == "list":
            raise ExportError(f"{column!r} is a list, not a variable with levels")
        if source.default is not None:
            values = values.cast(pl.String).fill_null(source.default)
        known = self._known.get(declared.path, ()) if declared else ()
        levels, codes = split_levels(values, source.type, known, self.rows)
        if geography:
            self.areas = geography.areas(column, levels)
            if not declared and self.areas.has_leading_zeros and all(map(_is_plain_number, levels)):
                source = source.replace(type="integer")  # which reads 1001 and 01001 alike
            if others := self.areas.other_levels(source, levels):  # each in its place, where a reader will look
                places = {level: at for at, level in enumerate(sorted([*levels, *others], key=READERS[source.type]))}
                levels, codes = list(places), np.array([places[level] for level in levels], np.intp)[codes]
        if not declared:
            self.draft = _with_input(self.draft, source, _holder(book, column, self._each))
            commonest = levels[np.bincount(codes, self.totals.exposure.sum(axis=1)).argmax()]
            self.typical[source.label] = as_json(READERS[source.type](commonest))
        return _Variable(source.name, source, levels, codes, levels, np.arange(len(levels) + 1), is_parent)

    def _mapped_parent(self, own: _Variable, groups: Mapping[Any, Any]) -> _Variable:
        """Groups are listed by level, so that a mapped level without experience still has its group's relativity."""
        label = own.source.label
        keys = pl.Series(f"the levels of {label}", list(groups), strict=False)
        levels, mapped = split_levels(keys, own.source.type, own.levels)
        if any(isinstance(group, list | set) for group in groups.values()):
            raise ExportError("each level has one parent group; for a list of neighbours, use exporter.Neighbours(...)")
        names, group_codes = split_levels(
            pl.Series("the groups", ["" if g is None else str(g) for g in groups.values()]), "text"
        )
        group_of = np.full(len(levels) + 1, len(names))
        group_of[mapped] = group_codes
        if (unmapped := group_of[own.codes] == len(names)).any():
            raise ExportError(f"{label} = {levels[own.codes[unmapped.argmax()]]} has no parent group")
        return _Variable(f"{own.name} group", own.source, names, group_of[own.codes], levels, group_of)


def _term(variable: _Variable, relativities: Floats, z: Floats, existing: list[Term], method: Method) -> Term:
    name = variable.name
    if relativities.min() <= 0:
        level = variable.groups[relativities.argmin()]
        remedy = "give a larger k" if isinstance(method, Alone | Spatially) else "weight its rarest outcome by itself"
        raise ExportError(f"{name} = {level} would have a relativity of {relativities.min():g}: {remedy}")
    while any(term.name == name for term in existing):
        name += " credibility"
    axis = Axis(of=variable.source.name, levels=Levels(values=tuple(variable.levels), unseen="coefficient"))
    effects, weights = (tuple(x[variable.group_of].tolist()) for x in (np.log(relativities), z))
    return Term(name=name, axes=(axis,), coefficients=effects, credibility=weights)


def _is_plain_number(level: str) -> bool:
    return level.isascii() and level.isdigit() and not level.startswith("0") and len(level) < 16


def _terms_listing(plan: Plan, model: Model, column: str) -> set[str]:
    """The names of the terms that list the column's levels and nothing else."""
    name = at.input.name if (at := _declared(plan, column, model.each)) else None
    return {t.name for t in model.terms if len(t.axes) == 1 and t.axes[0].levels and t.axes[0].of == name}


def _declared(plan: Plan, column: str, each: str) -> InputAt | None:
    """The input that a model for each item of a list would read by that name: the innermost."""
    found = [at for at in inputs_at(plan.inputs) if column in (at.input.label, at.input.name)]
    return max((at for at in found if at.holder in ("", *lists_to(each))), key=lambda at: len(at.holder), default=None)


def _names_in(plan: Plan) -> list[str]:
    return [*parts_by_name(plan), *(rule.name for rule in plan.rules)]


def _holder(book: Book, column: str, each: str) -> str:
    """The list whose items have the column, or nothing if the policy has it."""
    if column not in book.shared:
        return each
    outer = zip(lists_to(each)[:-1], book.nesting, strict=False)
    held = [path for path, items in outer if (c := items.fields.get(column)) is not None and c.null_count < len(c)]
    return held[-1] if held else ""


def _with_input(plan: Plan, new: Input, holder: str) -> Plan:
    def added(inputs: tuple[Input, ...], path: list[str]) -> tuple[Input, ...]:
        if not path:
            return (*inputs, new)
        return tuple(
            each.replace(fields=added(each.fields, path[1:])) if each.name == path[0] else each for each in inputs
        )

    return plan.replace(inputs=added(plan.inputs, holder.split(".") if holder else []))


def _borrow(plan: Plan, complement: Plan, existing: tuple[Term, ...], each: str) -> tuple[Plan, tuple[Term, ...]]:
    """The terms of a model of characteristics, and the plan with what they read."""
    check_plan(complement)
    if len(complement.models) != 1 or complement.models[0].each:
        raise ExportError("a complement is a plan with one model, worked out per policy")
    source: Model = complement.models[0]
    require_log_link(source, "a complement")
    require_coefficients(source, "a complement", "fit a GLM of the levels' characteristics")
    needs = ValueReader(complement, [source.replace(offset="")]).plan
    if needs.steps or needs.tables:
        raise ExportError("the terms of a complement may read only inputs, not steps or tables")
    for read in needs.inputs:
        at = _declared(plan, read.name, each)
        own = at.input if at else parts_by_name(plan).get(read.name)
        if own is None:
            plan = _with_input(plan, read, each)
        elif not isinstance(own, Input) or (own.name, own.label, own.type) != (read.name, read.label, read.type):
            raise ExportError(f"{read.name!r} means one thing in the plan and another in the complement")
    taken = {term.name for term in existing}
    return plan, tuple(t.replace(name=f"{t.name} complement") if t.name in taken else t for t in source.terms)
