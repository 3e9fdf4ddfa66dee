"""What a model expects of each policy, to set beside what happened."""

import ast
import re
from collections.abc import Sequence

import numpy as np

from exporter.analysis.bases import Floats
from exporter.analysis.cover import cover_reader
from exporter.analysis.factors import rounded_models
from exporter.analysis.families import Family
from exporter.analysis.plans import parts_by_name
from exporter.analysis.rates import CHANCE, are_averages, are_rates, rates_refusal
from exporter.errors import ExportError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import inputs_at, lists_to
from rating_engine.plan.expressions.syntax import names, parse
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Model, Step

MOST_CLAIMS = 10  # on average, for a row that has any: a column of larger numbers holds amounts


def exposure_column(plan: Plan, model: Model | Step) -> str | None:
    """The column whose logarithm is the model's offset, or is in that of the model that it is on top of."""
    addends = (model.offset if isinstance(model, Model) else "").split(" + ")
    logged = [match[1] for addend in addends if (match := re.fullmatch(r"log\((\w+)\)", addend))]
    below = [each for each in plan.models if each.name in logged and each.link == "log"]
    in_reach = (at.input for at in inputs_at(plan.inputs) if at.holder in ("", *lists_to(model.each)))
    columns = list({each.name: each.label for each in in_reach if each.name in logged}.values())
    columns += filter(None, (exposure_column(plan, each) for each in below))
    return columns[0] if len(columns) == 1 and len(addends) <= len(below) + 1 else None


def _fitted_exposure(plan: Plan, model: Model) -> str | None:
    """The column that a manual recorded for the model, or for the one that it is on top of."""
    own = model.source.details.get("exposure") if model.source else None
    below = (_fitted_exposure(plan, each) for each in plan.models if model.offset == f"log({each.name})")
    return own or next(below, None)


def _has_offset(plan: Plan, model: Model) -> bool:
    """The result of another model is not counted, unless that model has an offset."""
    read = names(model.offset) if model.offset else set()
    below = [each for each in plan.models if each.name in read]
    return bool(model.offset) and (not below or len(below) < len(read) or any(_has_offset(plan, m) for m in below))


def column_named(exposure: str | int | None) -> str | None:
    """An exposure of 1 names no column: it says that every row is one unit."""
    return None if exposure in (None, 1, "1") else str(exposure)


def predicts_rate(analysis: Analysis, model: Model | Step, exposure: str | None) -> bool:
    """Whether a prediction must be multiplied by the exposure to be compared with a policy's total."""
    if exposure is None or _reads(analysis, model, exposure):
        return False
    if own := exposure_column(analysis.plan, model):
        raise ExportError(f"model {model.name!r} takes its exposure from column {own!r}, not {exposure!r}")
    return True


def weight_column(plans: Sequence[Plan], output: str, exposure: str | None) -> str | None:
    """The column by which to weight an output's total. A model with that exposure as its offset holds it already."""
    parts = [(plan, part) for plan in plans if isinstance(part := parts_by_name(plan).get(output), Model | Step)]
    if exposure is None or all(exposure_column(plan, part) == exposure for plan, part in parts):
        return None
    if any(_reads(check_plan(plan), part, exposure) for plan, part in parts):
        raise ExportError(
            f"{output} is worked out from {exposure!r}, so weighting by it would count it twice: leave the exposure "
            "out, or if that is meant, give the column a second name and weight by that"
        )
    return exposure


def _reads(analysis: Analysis, part: Model | Step, column: str) -> bool:
    read = analysis.inputs_of(part.name, part.each)
    return any(analysis.space.inputs[path].input.label == column for path in read)


class Experience:
    """How a model's or step's predictions are set against each row's actual total: on which rows, and what exposure.

    A manual quotes a model for a fixed term, such as one year. `plan` and `part` are without that stand-in for the
    exposure, so that each row's own can take its place. For a part that is per item, a row is an item: read the book
    with `ValueReader.book`, and its totals with `Book.actuals`.
    """

    def __init__(self, analysis: Analysis, part: Model | Step, exposure: str | int | None) -> None:
        plan, name, behind = analysis.plan, part.name, analysis.parts_behind(part.name)
        self.plan, self.part = plan, part
        offsets = {m.name: _without_stand_in(analysis, m) for m in plan.models if m.name in behind}
        fixed = [m for m in plan.models if offsets.get(m.name, m.offset) != m.offset]
        fitted_on = _fitted_exposure(plan, part) if isinstance(part, Model) else None
        named = exposure or exposure_column(plan, part) or (fitted_on if fixed else None)
        family = Family.fitted(part)
        power = 1.0 if not isinstance(part, Model) or _has_offset(plan, part) else family.power if family else None
        self.severity = (power or 0) >= 2
        self.may_be_severity = not power and isinstance(part, Model) and part.link in ("log", "identity")
        if not named and fixed:
            raise ExportError(
                f"the plan works out {fixed[0].name!r} with the offset {fixed[0].offset}, not with each policy's "
                f"exposure: name the column of exposures for {name!r}, or give 1 if every row is one whole unit"
            )
        models_behind = [m for m in plan.models if m.name in behind]
        self.is_stated = bool(named)
        # Only a fitted model can be expected to balance with the data.
        fitted = [m for m in models_behind if m.source and m.source.family]
        self.may_be_rate = any(m.link in ("log", "identity", "power") for m in fitted)
        self.may_be_rate &= not any(_has_offset(plan, m) for m in models_behind)
        self.may_be_rate |= part in rounded_models(analysis)  # its tables do not say what exposure it was fitted on
        self.column = column_named(named)
        self.per_unit = predicts_rate(analysis, part, named and str(named))
        if isinstance(part, Model) and fixed == [part] and not analysis.inputs_of(part.offset, part.each):
            self.per_unit = True  # even if a term reads the exposure
        if self.per_unit and fixed:
            models = {m.name: m.replace(offset=offsets.get(m.name, m.offset)) for m in plan.models}
            self.plan, self.part = plan.replace(models=tuple(models.values())), models.get(name, part)
        self.cover = cover_reader(analysis, name)

    def expected(self, predicted: Floats, exposure: Floats, actual: Floats) -> Floats:
        """Each row's expected total. A severity is refused unless the exposures can be its claim counts.

        Rows count as one unit each, without the user having said so, only where the book's total bears that out.
        """
        expected = predicted * (exposure if self.per_unit else 1.0)
        claims = actual != 0
        if self.severity and (not self.is_stated or np.count_nonzero(exposure[claims] < 1) > claims.sum() / 2):
            raise self._needs_counts()
        if claims.sum() < np.count_nonzero(exposure) / 2:
            # Where the family does not tell, a severity is what predicts the size of a claim for rows that have none.
            per_claim = MOST_CLAIMS * claims.sum() < actual.sum() < 2 * predicted[claims].sum()
            per_claim &= actual.sum() < expected.sum() / 2
            if self.severity or (self.may_be_severity and per_claim):
                raise self._needs_counts()
        if are_rates(actual, exposure, expected) or (self.severity and are_averages(actual, exposure, expected)):
            raise rates_refusal(f"the actual column for {self.part.name!r}", self.column)
        residuals = actual - expected
        if self.may_be_rate and not self.is_stated and abs(residuals.sum()) > CHANCE * np.linalg.norm(residuals):
            raise ExportError(
                f"{self.part.name!r} has no offset, and expects {expected.sum():,.0f} where the data has "
                f"{actual.sum():,.0f}, so it may predict a rate: name the column of exposures, or give 1 if every row "
                "is one whole unit"
            )
        return expected

    def _needs_counts(self) -> ExportError:
        return ExportError(
            f"{self.part.name!r} predicts the size of a claim, so its exposure is each row's number of claims: name "
            "that column as its exposure, or give 1 if every row is one claim"
        )


def _without_stand_in(analysis: Analysis, model: Model) -> str:
    """The model's offset less any exposure that is not a column: a part that is constant, or a step's logarithm."""
    if not model.offset:
        return ""
    addends = [parse(model.offset)]
    while isinstance(first := addends[0], ast.BinOp) and isinstance(first.op, ast.Add):
        addends[:1] = first.left, first.right
    texts = [ast.unparse(addend) for addend in addends]
    formulas = [analysis.formula(text, model.each) for text in texts]
    if len(texts) == 1 and formulas[0].op == "log" and formulas[0].args[0].op in ("named", "lookup"):
        is_on_top = any(texts[0] == f"log({each.name})" for each in analysis.plan.models)
        return model.offset if is_on_top else ""
    fixed = next((index for index, formula in enumerate(formulas) if not formula.inputs), None)
    # After a column's logarithm, a constant is a loading, unless the manual is known to have replaced the exposure.
    after_column = formulas[0].op == "log" and formulas[0].args[0].op == "input"
    if fixed is None or (after_column and not (model.source and "exposure" in model.source.details)):
        return model.offset
    return " + ".join(f"({text})" for index, text in enumerate(texts) if index != fixed)
