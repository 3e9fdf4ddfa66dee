"""The promises that every source keeps. conformance.py says how a source joins."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import exporter
import rating_engine
from exporter.exporting import SOURCES
from rating_engine.errors import PlanError, PolicyError
from tests.exporter.sources.conformance import fit_makers, made, modules

PAGE = Path(__file__).parents[3] / "docs" / "sources.md"


def param(module, *values, name=""):
    marks = [*getattr(module, "MARKS", ()), *getattr(values[0], "pytestmark", ())]
    return pytest.param(*values, id=f"{module.SOURCE} {name}".strip(), marks=marks)


every_source = pytest.mark.parametrize("module", [param(module, module) for module in modules()])
every_fit = pytest.mark.parametrize(
    "maker", [param(module, maker, name=maker.__name__) for module in modules() for maker in fit_makers(module)]
)


@cache
def engine_of(maker):
    return rating_engine.load(made(maker).plan)


def scored(maker, rows):
    return engine_of(maker).score(rows)[made(maker).plan.models[0].name].to_numpy(dtype=float)


def answers(fit, rows):
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(fit.predict(rows), dtype=float).ravel()


def priced_rows(maker):
    rows = made(maker).rows
    return rows[~np.isnan(scored(maker, rows))]


def first_policy(maker):
    return priced_rows(maker).head(1).to_dict("records")[0]


@every_fit
def test_rows_it_was_not_fitted_on_get_the_sources_answers(maker):
    fit, rows = made(maker), priced_rows(maker)
    assert len(rows) > 0.9 * len(fit.rows)
    np.testing.assert_allclose(scored(maker, rows), answers(fit, rows), rtol=fit.tolerance)


@every_fit
def test_both_tails_do_what_the_source_does(maker):
    fit, row = made(maker), priced_rows(maker).head(1)
    tails = pd.concat(
        [row]
        + [
            row.assign(**{declared.label: end + side * 0.3 * (declared.fitted_max - declared.fitted_min)})
            for declared in fit.plan.inputs
            if declared.fitted_min is not None
            for side, end in ((-1, declared.fitted_min), (1, declared.fitted_max))
        ],
        ignore_index=True,
    )
    actual = scored(maker, tails)
    priced = ~np.isnan(actual)
    np.testing.assert_allclose(actual[priced], answers(fit, tails[priced]), rtol=fit.tolerance)
    for place in np.flatnonzero(~priced):
        with pytest.raises(PolicyError) as refusal:
            engine_of(maker).quote(tails.iloc[[place]].to_dict("records")[0])
        if refusal.value.code == "out_of_range":
            with pytest.raises(Exception):  # noqa: B017 - each library has its own
                np.testing.assert_(np.isfinite(answers(fit, tails.iloc[[place]])).all())


@every_fit
def test_nothing_unseen_or_missing_is_priced_silently(maker):
    policy = first_policy(maker)
    for declared in made(maker).plan.inputs:
        for value in [None, *["Atlantis"] * (declared.type == "text")]:
            try:
                remarks = engine_of(maker).quote(policy | {declared.label: value}).notes
            except PolicyError as error:
                remarks = error.refusals
            assert declared.label in {remark.field for remark in remarks}, f"{declared.label} = {value}"


@every_fit
def test_a_saved_plan_is_the_same_plan_and_says_where_it_came_from(maker, tmp_path):
    plan = made(maker).plan
    plan.save(tmp_path / "plan.pb")
    assert exporter.read(tmp_path / "plan.pb") == plan
    assert plan.models[0].source.library


@every_fit
def test_the_embedded_cases_catch_a_nudged_coefficient(maker):
    plan = made(maker).plan
    (model,) = plan.models
    nudged = nudged_leaves if model.forests else nudged_term if model.terms else nudged_network
    with pytest.raises(PlanError, match="case"):
        rating_engine.load(plan.replace(models=[nudged(model)]))


def nudged_term(model):
    chance = np.random.default_rng(0)
    place = chance.integers(len(model.terms))
    term = model.terms[place]
    coefficients = np.array(term.coefficients)
    nudged = np.abs(coefficients).argmax()
    coefficients[nudged] += 1e-6 * max(1, abs(coefficients[nudged]))
    terms = [*model.terms[:place], term.replace(coefficients=coefficients.tolist()), *model.terms[place + 1 :]]
    return model.replace(terms=terms)


def nudged_network(model):
    (network,) = model.networks
    *hidden, last = network.layers
    last = last.replace(weights=[weight + 1e-6 for weight in last.weights])
    return model.replace(networks=[network.replace(layers=[*hidden, last])])


def nudged_leaves(model):
    (forest,) = model.forests
    first, *others = forest.trees
    size = max(1e-6, 100 * forest.tolerance) * max(1, abs(model.intercept), *map(abs, first.leaves))
    first = first.replace(leaves=[leaf + size for leaf in first.leaves])
    return model.replace(forests=[forest.replace(trees=[first, *others])])


@pytest.mark.parametrize(
    ("attempt", "named"),
    [param(module, *refusal, name=what) for module in modules() for what, refusal in module.REFUSED.items()],
)
def test_what_cannot_be_exported_exactly_is_refused_by_name(attempt, named):
    with warnings.catch_warnings(action="ignore"), pytest.raises(exporter.ExportError) as refusal:
        attempt()
    assert named in str(refusal.value)


def kinds_in(model):
    """The columns of the docs table that a model is evidence for."""
    axes = [axis for term in model.terms for axis in term.axes]
    splines = [sum(bool(axis.bspline) for axis in term.axes) for term in model.terms]
    evidence = {
        "Levels": any(axis.levels for axis in axes) or any(feature.levels for _, _, feature in model.features),
        "Bins": any(axis.bins for axis in axes),
        "Lines, polynomials": any(axis.polynomial or axis.hinges for axis in axes),
        "Splines": any(splines),
        "Cyclic splines": any(axis.bspline and axis.bspline.above == "periodic" for axis in axes),
        "Interactions": any(len(term.axes) > 1 for term in model.terms),
        "Tensor smooths": max(splines, default=0) > 1,
        "Trees": model.forests,
        "Offset": model.offset,
        "Standard errors": any(term.standard_errors for term in model.terms),
    }
    return {kind for kind, found in evidence.items() if found}


def table_under(heading):
    section = PAGE.read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    header, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")] for line in section.splitlines() if line.startswith("|")
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


@every_source
@pytest.mark.since("statsmodels", "0.15")  # the table is for the newest releases
def test_the_docs_table_claims_exactly_what_is_tested(module):
    (row,) = (row for row in table_under("What is exported") if row["Source"] == module.SOURCE)
    tested = set().union(*(kinds_in(made(maker).plan.models[0]) for maker in fit_makers(module)))
    assert {kind for kind, cell in row.items() if cell == "yes"} == tested
    assert {row["Refused"] for row in table_under("What is refused") if row["Source"] == module.SOURCE} == set(
        module.REFUSED
    )


def test_every_source_is_in_the_suite_and_in_the_docs():
    tested = {module.SOURCE for module in modules()}
    assert {row["Source"] for row in table_under("What is exported")} == tested
    assert {row["Source"] for row in table_under("What is refused")} <= tested
    assert {module.__name__.rpartition(".")[2].removesuffix("_fits") for module in modules()} >= set(SOURCES)
