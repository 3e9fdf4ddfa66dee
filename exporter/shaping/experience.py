"""What a model expects of each policy, beside what happened, and the variables that experience is split by."""

import ast
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from exporter.errors import ExportError
from exporter.shaping.books import Book
from exporter.shaping.cover import ALWAYS, cover_condition
from exporter.shaping.excerpts import needed_by, parts_by_name
from exporter.shaping.probes import Probes, Readings
from exporter.shaping.terms import Floats
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.syntax import identifier, parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Model, Source, Step
from rating_engine.plan.values import READERS, fold, is_missing, spell

MOST_CLAIMS = 10  # on average, for a row that has any: a column of larger numbers holds amounts
POWERS = {"gaussian": 0.0, "normal": 0.0, "poisson": 1.0, "gamma": 2.0, "inversegaussian": 3.0}


def exposure_column(plan: Plan, model: Model | Step) -> str | None:
    """The column whose logarithm is the model's offset, if there is one."""
    match = re.fullmatch(r"log\((\w+)\)", model.offset if isinstance(model, Model) else "")
    return next((each.label for each in plan.inputs if match and each.name == match[1]), None)


def predicts_rate(plan: Plan, analysis: Analysis, model: Model | Step, exposure: str | None) -> bool:
    """Whether a prediction must be multiplied by the exposure to be compared with a policy's total."""
    read = {each.label for each in plan.inputs if each.name in analysis.inputs_of(model.name, model.each)}
    if exposure is None or exposure in read:
        return False
    if own := exposure_column(plan, model):
        raise ExportError(f"model {model.name!r} takes its exposure from column {own!r}, not {exposure!r}")
    return True


def variance_power(model: Model) -> float | None:
    """The Tweedie power of the family that the model was fitted with, where the plan says."""
    source = model.source or Source()
    family = "".join(filter(str.isalpha, source.family.lower()))
    return POWERS.get(family) if source.variance_power is None else source.variance_power


class Experience:
    """How a model's or step's predictions are set against each row's actual total: on which rows, and what exposure.

    A manual quotes a model for a fixed term, such as one year. `plan` and `part` are without that stand-in for the
    exposure, so that each row's own can take its place. An `exposure` of 1 says that every row is one unit.
    """

    def __init__(self, plan: Plan, analysis: Analysis, part: Model | Step, exposure: str | int | None) -> None:
        if part.each:
            raise ExportError(f"{part.name!r} is per item of {part.each}, but experience is per row of the data")
        self.plan, self.part, name = plan, part, part.name
        behind = needed_by(parts_by_name(plan), [name])
        offsets = {m.name: _without_stand_in(plan, analysis, m) for m in plan.models if m.name in behind}
        fixed = [m for m in plan.models if offsets.get(m.name, m.offset) != m.offset]
        fitted_on = part.source.details.get("exposure") if isinstance(part, Model) and part.source else None
        named = exposure or exposure_column(plan, part) or (fitted_on if fixed else None)
        power = variance_power(part) if isinstance(part, Model) and not part.offset else 1.0
        self.severity, self.any_family = (power or 0) >= 2, not power
        if not named and fixed:
            raise ExportError(
                f"the plan works out {fixed[0].name!r} with the offset {fixed[0].offset}, not with each policy's "
                f"exposure: name the column of exposures for {name!r}, or give 1 if every row is one whole unit"
            )
        if not named and self.severity:
            raise self._needs_counts()
        self.column = None if named in (None, 1, "1") else str(named)
        self.per_unit = predicts_rate(plan, analysis, part, named and str(named))
        if isinstance(part, Model) and fixed == [part] and not analysis.inputs_of(part.offset):
            self.per_unit = True  # even if a term reads the exposure
        if self.per_unit and fixed:
            models = {m.name: m.replace(offset=offsets.get(m.name, m.offset)) for m in plan.models}
            self.plan, self.part = plan.replace(models=tuple(models.values())), models.get(name, part)
        with_conditions, condition = cover_condition(plan, analysis, name)
        self.cover = None if condition == ALWAYS else Probes(with_conditions, [Step(name="cover", formula=condition)])

    @property
    def cover_plans(self) -> list[Plan]:
        return [self.cover.plan] if self.cover else []

    def covered(self, book: Book) -> tuple[NDArray[np.bool_], Readings | None]:
        """The rows that have the cover, and the readings that decided it."""
        if self.cover is None:
            return np.ones(len(book), bool), None
        read = self.cover.read(book.policies)
        return np.isin(np.arange(len(book)), read.rows[read[0] > 0]), read

    def expected(self, predicted: Floats, exposure: Floats, actual: Floats) -> Floats:
        """Each row's expected total. A severity is refused unless the exposures can be its claim counts."""
        expected = predicted * (exposure if self.per_unit else 1.0)
        claims = actual != 0
        if claims.sum() < np.count_nonzero(exposure) / 2:
            # Where the family does not tell, a severity is what predicts the size of a claim for rows that have none.
            per_claim = MOST_CLAIMS * claims.sum() < actual.sum() < 2 * predicted[claims].sum()
            per_claim &= actual.sum() < expected.sum() / 2
            if self.severity or (
                self.any_family and per_claim and getattr(self.part, "link", "") in ("log", "identity")
            ):
                raise self._needs_counts()
        return expected

    def _needs_counts(self) -> ExportError:
        return ExportError(
            f"{self.part.name!r} predicts the size of a claim, so its exposure is each row's number of claims: name "
            "that column as its exposure, or give 1 if every row is one claim"
        )


def _without_stand_in(plan: Plan, analysis: Analysis, model: Model) -> str:
    """The model's offset less any exposure that is not a column: a part that is constant, or a step's logarithm."""
    if not model.offset:
        return ""
    addends = [parse(model.offset)]
    while isinstance(first := addends[0], ast.BinOp) and isinstance(first.op, ast.Add):
        addends[:1] = first.left, first.right
    texts = [ast.unparse(addend) for addend in addends]
    formulas = [analysis.formula(text, model.each) for text in texts]
    if len(texts) == 1 and formulas[0].op == "log" and formulas[0].args[0].op in ("named", "lookup"):
        return ""
    fixed = next((index for index, formula in enumerate(formulas) if not formula.inputs), None)
    if fixed is None or (
        fixed
        and formulas[0].op == "log"
        and formulas[0].args[0].op == "input"
        and not (model.source and "exposure" in model.source.details)
    ):
        return model.offset
    return " + ".join(f"({text})" for index, text in enumerate(texts) if index != fixed)


def input_for(column: pl.Series, taken: Sequence[str] = ()) -> Input:
    """An input that reads a column of the data, under a name that is not taken."""
    name = identifier(column.name)
    while name in taken:
        name += "_"
    dtype = column.dtype
    kind: Any = "integer" if dtype.is_integer() else "number" if dtype.is_numeric() else "text"
    kind = "boolean" if dtype == pl.Boolean else "date" if dtype.is_temporal() else kind
    return Input(name=name, type=kind, column="" if name == column.name else column.name)


def split_levels(
    column: pl.Series, kind: str, known: Sequence[str] = (), rows: NDArray[np.intp] | None = None
) -> tuple[list[str], NDArray[np.intp]]:
    """A column's levels in order, `known` ones first, and the index of each row's, or of each of `rows`.

    Spellings that differ only in case or outer spaces are one level, as they are to the engine: the known spelling, or
    else the commonest.
    """
    rows = np.arange(len(column)) if rows is None else rows
    column = column.gather(rows)
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    counts = column.rename("value").value_counts(name="rows").sort(["rows", "value"], descending=[True, False])
    exact = set(known)
    spellings = {fold(level): level for level in known}
    found = {}
    for value in counts["value"]:
        try:
            if is_missing(value) or value != value:
                raise ValueError("is missing")
            text = spell(READERS[kind](value))
        except ValueError as error:
            row = column.to_list().index(value) if value == value else int(column.is_nan().arg_max() or 0)
            raise ExportError(f"column {column.name!r}, row {rows[row] + 1}: the value {error}") from None
        found[value] = text if text in exact else spellings.setdefault(fold(text), text.strip())
    new = sorted(set(found.values()) - exact, key=READERS[kind])
    padded = {level.lstrip("0"): level for level in known if level.isdecimal() and level.startswith("0")}
    if lost := [level for level in new if level in padded]:
        raise ExportError(f"column {column.name!r} has {lost[0]} where the plan has {padded[lost[0]]}: read it as text")
    index = {level: place for place, level in enumerate([*known, *new])}
    codes = column.replace_strict(counts["value"], [index[level] for level in found.values()], return_dtype=pl.Int64)
    return list(index), codes.to_numpy().astype(np.intp)
