"""Relativities by the loss ratio method: the current ones, times each level's loss ratio over the book's."""

import math
from typing import NamedTuple, TypedDict, Unpack

import numpy as np
import polars as pl

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.books import Book, Data
from exporter.analysis.cover import cover_reader
from exporter.analysis.experience import Experience
from exporter.analysis.plans import PlanOrPath, as_plan, listed, parts_by_name, price_output
from exporter.analysis.terms import PlacedTerm
from exporter.analysis.values import ValueReader
from exporter.errors import ExportError
from exporter.shaping.buhlmann import buhlmann_straub, k_text, warn_of_no_weight, weight_of
from exporter.shaping.revision import revise, selected_terms, with_model, with_term
from exporter.shaping.selections import find_table_term
from exporter.shaping.table_factors import TableFactor
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Model, Step


class Options(TypedDict, total=False):
    premium: str | None  # a column of earned premium at the plan's rates; without it, the plan prices each row
    output: str | None  # the price, where the plan works it out
    exposure: str | int | None  # what that price is earned over
    k: float | None  # in units of premium
    claims: str | None  # a column of claim counts, for the square root rule
    full_credibility: float | None  # the number of claims at which Z is 1


class _Indication(NamedTuple):
    exhibit: pl.DataFrame
    changes: Floats
    base_change: float
    basis: str


def loss_ratios(plan: PlanOrPath, term: str, data: Data, *, actual: str, **options: Unpack[Options]) -> pl.DataFrame:
    """The working of `loss_ratio_relativities`, with a row for each level."""
    plan = as_plan(plan)
    return _indicate(plan, _find_factor(plan, term), data, actual, options).exhibit


def loss_ratio_relativities(
    plan: PlanOrPath, term: str, data: Data, *, actual: str, **options: Unpack[Options]
) -> Plan:
    """Moves each relativity of a term, or of a table's column, towards what its level's loss ratio indicates.

    The complement is no change, and the changes leave the data's premium as it is.
    """
    return with_loss_ratios(plan, term, data, actual, options)[0]


def with_loss_ratios(
    plan: PlanOrPath, term: str, data: Data, actual: str, options: Options
) -> tuple[Plan, pl.DataFrame]:
    plan = as_plan(plan)
    factor = _find_factor(plan, term)
    exhibit, changes, base_change, basis = _indicate(plan, factor, data, actual, options)
    proposed = exhibit["proposed"].to_numpy()
    if isinstance(factor, TableFactor):
        draft = factor.with_numbers(proposed)
    else:
        intercept = factor.model.intercept + math.log(base_change)
        effects = np.where(np.isnan(proposed), factor.coefficients.ravel(), np.log(proposed))
        term_now = factor.with_coefficients(effects, credibility=exhibit["z"].to_list())
        draft = with_model(plan, with_term(factor.model, term_now).replace(intercept=intercept))
    levels, overall = exhibit["level"], exhibit["losses"].to_numpy().sum() / exhibit["premium"].to_numpy().sum()
    description = (
        f"Set {factor.name} by the loss ratio of {actual} to {basis}, Z up to {exhibit['z'].to_numpy().max():.3f}. "
        f"The book's loss ratio is {overall:.1%}. Rates change by "
        f"{changes.min() - 1:+z.2%} ({levels[int(changes.argmin())]}) to "
        f"{changes.max() - 1:+z.2%} ({levels[int(changes.argmax())]})."
    )
    if not exhibit["z"].max() and not options.get("claims") and options.get("k") is None:
        description += f" {warn_of_no_weight(factor.name)}"
    return revise(plan, draft, "loss ratio", description), exhibit


def _find_factor(plan: Plan, name: str) -> PlacedTerm | TableFactor:
    table_name, _, column_name = name.partition(".")
    if not (table := next((each for each in plan.tables if each.name == table_name), None)):
        return find_table_term(plan, name, "the loss ratio method")
    if owners := [model.name for model in plan.models if name in model.term_names]:
        raise ExportError(f"{name!r} is a table and a term: say {name}.{table.columns[0].name} or {owners[0]}.{name}")
    columns = [column for column in table.columns if column.numbers and column_name in ("", column.name)]
    if len(columns) != 1:
        choices = [f"{table.name}.{column.name}" for column in table.columns if column.numbers]
        raise ExportError(f"name one column of numbers in table {table.name!r}; it has {listed(choices)}")
    return TableFactor(plan, table, columns[0])


def _indicate(plan: Plan, factor: PlacedTerm | TableFactor, data: Data, actual: str, options: Options) -> _Indication:
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    k, claims, standard = options.get("k"), options.get("claims"), options.get("full_credibility")
    if (claims is None) != (standard is None) or (claims and k is not None):
        raise ExportError("give k, or else both the column of claim counts and the number for full credibility")
    if standard is not None and not 0 < standard < math.inf:
        raise ExportError(f"full credibility takes a number of claims above 0, not {standard!r}")
    book, rows, cells, premiums, source = _read(plan, factor, data, actual, options)
    losses = book.actuals(actual, rows)
    if len(unearned := rows[(premiums <= 0) & ((losses != 0) | (premiums < 0))]):
        raise ExportError(f"{book.place(int(unearned[0]))} has losses but no premium, or a premium below 0")
    if not (losses.sum() > 0 and premiums.sum() > 0):
        raise ExportError("the losses and the premium must each add up to more than 0")

    if isinstance(factor, TableFactor):
        current, labels = factor.numbers, factor.labels
    else:
        current, labels = np.exp(factor.effects.ravel()), factor.cell_names(range(len(factor.term.coefficients)))
    # Levels that were grouped by hand or clustered stay together. The last pool is for rows that meet no level.
    grouped = isinstance(factor, PlacedTerm) and factor.term.name in selected_terms(plan, factor.model)
    pool = np.unique(current, return_inverse=True)[1] if grouped else np.arange(len(current))
    pools = np.append(pool, len(pool))[cells]

    def pooled(values: Floats) -> Floats:
        return np.asarray(np.bincount(pools, values, len(pool) + 1)[pool], float)

    with np.errstate(all="ignore"):
        ratios = pooled(losses) / pooled(premiums)
        if claims and standard:
            z = np.sqrt(pooled(book.actuals(claims, rows)).clip(0) / standard).clip(0, 1)
            rule = f"full credibility at {standard:,g} claims"
        else:
            how = "given" if k is not None else "Bühlmann-Straub"
            k = buhlmann_straub(losses / premiums, premiums, pools).k if k is None else k
            z, rule = weight_of(pooled(premiums), k), f"{k_text(k, ' of premium')} ({how})"
    indicated = ratios / (losses.sum() / premiums.sum())
    changes = 1 + z * np.nan_to_num(indicated - 1)
    if changes.min() <= 0:
        raise ExportError(
            f"{labels[changes.argmin()]} has no losses, so with a Z of 1 it would be free: give a larger k"
        )
    premium, lost = (np.bincount(cells[cells >= 0], x[cells >= 0], len(pool)).astype(float) for x in (premiums, losses))
    at_base = _base_level(factor, premium)
    moving = premium.copy()
    if at_base is not None:  # rows that meet no level move with the intercept, as the base level does
        moving[at_base] += premiums[cells < 0].sum()
    changes /= np.average(changes, weights=moving)
    base = 1.0 if at_base is None else float(changes[at_base])
    proposed = current * changes / base
    columns = {
        "level": labels,
        "premium": premium,
        "losses": lost,
        "loss_ratio": ratios,
        "current": current,
        "indicated": current * indicated / base,
        "z": z,
        "proposed": factor.rounded(proposed) if isinstance(factor, TableFactor) else proposed,
        "rate_change": changes - 1,
    }
    return _Indication(pl.DataFrame(columns).fill_nan(None), changes, base, f"{source}; {rule}")


def _base_level(factor: PlacedTerm | TableFactor, premium: Floats) -> int | None:
    """The level that keeps its relativity of 1 while the intercept moves. A manual's table has none."""
    if isinstance(factor, TableFactor):
        return None
    at_one = np.where(factor.effects.ravel() == 0, premium, 0)
    return int(at_one.argmax()) if at_one.any() else None


def _read(
    plan: Plan, factor: PlacedTerm | TableFactor, data: Data, actual: str, options: Options
) -> tuple[Book, Codes, Codes, Floats, str]:
    """The book and the rows used; each one's cell, or -1, and its premium; and where that came from."""
    analysis, column = check_plan(plan), options.get("premium")
    each = factor.model.each if isinstance(factor, PlacedTerm) else factor.each
    parts: list[Model | Step] = []
    experience = None
    if column and (options.get("output") or options.get("exposure")):
        raise ExportError(f"column {column!r} is each row's earned premium, so it takes no output or exposure")
    if not column:
        named = options.get("output")
        price = parts_by_name(plan).get(named or price_output(plan, None))
        if not isinstance(price, Model | Step):
            raise ExportError(f"the plan has no model or step {named!r}")
        if price.each != each or factor.name.partition(".")[0] not in analysis.parts_behind(price.name):
            scope = f"for each of {each}" if each else "per policy"
            raise ExportError(
                f"{price.name} is not a price that {factor.name} is part of, {scope}: name one as the output, or a "
                "column of premiums"
            )
        experience = Experience(analysis, price, options.get("exposure"))
        plan, parts = experience.plan, [experience.part]
    if isinstance(factor, TableFactor):
        reader = ValueReader(
            plan.replace(tables=(*plan.tables, factor.row_table)), [*parts, factor.row_step], each=each
        )
    else:
        reader = ValueReader(plan, parts, factor.term.axes, each, cover_reader(analysis, factor.model.name))
    exposure = experience.column if experience else None
    book = reader.book(data, [actual, options.get("claims"), column, exposure])
    book.refuse_unexposed_claims(actual, exposure)
    read = reader.read_exposed(book, exposure).complete()
    cells = factor.cells(read.positions) if isinstance(factor, PlacedTerm) else read.results[-1].astype(np.intp)
    if experience:
        earned = experience.expected(
            read.results[0], book.weights(exposure)[read.rows], book.actuals(actual, read.rows)
        )
        return book, read.rows, cells, earned, f"the plan's {experience.part.name}"
    assert column
    return book, read.rows, cells, book.actuals(column, read.rows), column
