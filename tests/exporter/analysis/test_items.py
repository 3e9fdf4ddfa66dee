"""Experience of a model for each item, from a book of policies with lists and from a book with a row for each item."""

import io
import json
import re
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
from exporter import ExportError
from exporter.analysis.books import BookFile
from exporter.analysis.cover import cover_reader
from exporter.review.report.observations import observe
from rating_engine.batch.options import BookOptions
from rating_engine.plan.checks.plans import check_plan
from tests.schedules import random_policies, schedule_plan

pytestmark = pytest.mark.filterwarnings("ignore:.*never used")

random = np.random.default_rng(3)
POLICIES = pd.DataFrame({"area": random.choice(list("ABC"), 900), "years": random.uniform(0.1, 1, 900)})
POLICIES["fleet"] = random.integers(0, 4, 900)
CARS = POLICIES.loc[POLICIES.index.repeat(POLICIES.fleet)].reset_index(names="policy")
CARS["fuel"] = random.choice(["diesel", "petrol"], len(CARS))
CARS["insured"] = random.random(len(CARS)) < 0.7
CARS["claims"] = random.poisson(CARS.years * np.where(CARS.fuel == "diesel", 0.6, 0.3)) * CARS.insured
INSURED = CARS[CARS.insured]
BY_CAR = "each cars: {cost: f * 1000 * insured}, premium: sum(cars.cost) + 20"


@cache
def fitted(formula="claims ~ area + fuel"):
    return smf.glm(formula, INSURED, family=sm.families.Poisson(), exposure=INSURED.years).fit()


def build(folder, steps=BY_CAR, formula="claims ~ area + fuel", bound="years: 1", fields=""):
    exporter.export(fitted(formula), INSURED, name="f", exposure="years", quiet=True).save(folder / "f.json")
    (folder / "plan.yaml").write_text(
        f"name: m\ninputs: {{area: text, cars: {{fields: {{fuel: text, insured: boolean{fields}}}}}}}\n"
        f"models: {{each cars: {{f: {{file: f.json, inputs: {{{bound}}}}}}}}}\nsteps: {{{steps}}}\n"
    )
    return exporter.build(folder / "plan.yaml")


@cache
def nested(fields=("fuel", "insured", "claims")):
    cars = {policy: rows[list(fields)].to_dict("records") for policy, rows in CARS.groupby("policy")}
    return [row | {"cars": cars.get(at, [])} for at, row in enumerate(POLICIES[["area", "years"]].to_dict("records"))]


def outcomes(plan, data, actual="claims", exposure=None):
    return observe(check_plan(plan), data, {"f": actual}, exposure, None)["f"].outcomes


def assert_is_the_fit(found, formula="claims ~ area + fuel"):
    assert found.actual.tolist() == INSURED.claims.tolist()
    assert found.expected == pytest.approx(fitted(formula).fittedvalues.to_numpy())
    assert found.deviance() == pytest.approx(fitted(formula).deviance)


def test_every_form_of_book_gives_the_fit(tmp_path, monkeypatch):
    plan, lines = build(tmp_path), "".join(json.dumps(one) + "\n" for one in nested())
    (tmp_path / "nested.jsonl").write_text(lines)
    pl.DataFrame(nested()).write_parquet(tmp_path / "nested.parquet")
    CARS.to_parquet(tmp_path / "flat.parquet")
    CARS.rename(columns={"fuel": "Engine"}).to_csv(tmp_path / "flat.csv", sep=";", decimal=",", index=False)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
    for data in (
        *(make(nested()) for make in (pd.DataFrame, pl.DataFrame, pa.Table.from_pylist)),
        *(tmp_path / name for name in ("nested.jsonl", "nested.parquet", "flat.parquet")),
        BookFile(tmp_path / "flat.csv", BookOptions(renames={"Engine": "fuel"})),
        BookFile("-", BookOptions(format="jsonl")),
        CARS,
    ):
        assert_is_the_fit(outcomes(plan, data))


@pytest.mark.parametrize(
    "steps",
    [
        "premium: sum(car.f for car in cars if car.insured)",
        "premium: sum(c.f * 100 if c.insured else 0 for c in cars)",
        "each cars: {cost: f if insured else 0}, net: sum(c.cost for c in cars), premium: 'max(net, 1)'",
        "each cars: {cost: f * insured}",
    ],
)
def test_each_item_has_its_own_cover(tmp_path, steps):
    plan = build(tmp_path, steps)
    for data in (pl.DataFrame(nested()), CARS):
        assert_is_the_fit(outcomes(plan, data))


def test_the_cover_of_an_inner_item_reads_the_item_that_holds_it():
    def rewrite(document):
        document["models"] = [{"name": "f", "link": "log", "intercept": 1, "each": "sites.buildings"}]
        own = "sum(b.f for b in buildings if b.id != 'B1') if id != 'S1' else 0"
        steps = [{"name": "own", "each": "sites", "formula": own}, {"name": "premium", "formula": "sum(sites.own)"}]
        document.update(steps=steps, outputs=["premium"])

    policies = random_policies(30)
    covered = [s["id"] != "S1" and b["id"] != "B1" for one in policies for s in one["sites"] for b in s["buildings"]]
    reader = cover_reader(check_plan(schedule_plan(rewrite)), "f")
    assert 0 < sum(covered) < len(covered)
    assert reader.read(pa.Table.from_pylist(policies)).complete().results[0].tolist() == covered


def test_an_items_own_exposure_goes_before_the_policys(tmp_path):
    policies = [one | {"years": 1.0} for one in nested(("fuel", "insured", "claims", "years"))]
    (tmp_path / "book.jsonl").write_text("".join(json.dumps(one) + "\n" for one in policies))
    for data in (pl.DataFrame(policies), tmp_path / "book.jsonl"):
        assert_is_the_fit(outcomes(build(tmp_path), data))


def test_a_refused_policy_does_not_move_the_claims_of_those_after_it(tmp_path):
    first = CARS.policy[0]
    policies = [one | {"area": "?"} if at == first else one for at, one in enumerate(nested())]
    found, rest = outcomes(build(tmp_path), pl.DataFrame(policies)), INSURED.policy != first
    assert found.actual.tolist() == INSURED.claims[rest].tolist()
    assert found.expected == pytest.approx(fitted().fittedvalues[rest].to_numpy())


def test_a_flat_book_gives_a_step_over_the_other_items_as_a_column(tmp_path):
    formula = "claims ~ fuel + fleet"
    plan = build(tmp_path, f"fleet: count(cars), {BY_CAR}", formula)
    for data in (pl.DataFrame(nested()), CARS):
        assert_is_the_fit(outcomes(plan, data), formula)
    with pytest.raises(ExportError, match="each row is read as one of cars, but the data has no column 'fleet'"):
        outcomes(plan, CARS.drop(columns="fleet"))
    with pytest.raises(ExportError, match=r"count\(cars\).* needs a policy's other items"):
        outcomes(build(tmp_path, "each cars: {cost: f if count(cars) > 1 else 0}"), CARS)


def test_a_flat_book_gives_a_formula_over_the_other_items_under_its_fitted_name(tmp_path):
    formula = "claims ~ fuel + np.log(fleet)"
    plan = build(tmp_path, formula=formula, bound="years: 1, fleet: count(cars)")
    CARS.to_csv(tmp_path / "cars.csv", index=False)
    for data in (pl.DataFrame(nested()), CARS, tmp_path / "cars.csv"):
        assert_is_the_fit(outcomes(plan, data), formula)


def test_a_policys_claims_are_not_counted_for_each_of_its_items(tmp_path):
    plan, book = build(tmp_path), pl.DataFrame(nested(("fuel", "insured")))
    with pytest.raises(ExportError, match="'claims' is not a field of cars"):
        outcomes(plan, book.with_columns(claims=1))
    with pytest.raises(ExportError, match="no column 'claims', and no such field in cars"):
        outcomes(plan, book)
    policies = json.loads(json.dumps(nested()))
    at = int(POLICIES.fleet.argmax())
    policies[at]["cars"][2]["claims"] = None
    with pytest.raises(ExportError, match=rf"'claims', row {at + 1}, cars\[2\]: None is not a number"):
        outcomes(plan, pl.DataFrame(policies))


def test_the_report_counts_the_items_that_it_leaves_out(tmp_path):
    exporter.report(build(tmp_path), tmp_path / "report.html", pl.DataFrame(nested()), actual="claims")
    text = re.sub("<[^>]+>", " ", (tmp_path / "report.html").read_text())
    assert re.search(r"Actual / expected\s+([\d.]+)", text)[1] == "1.000"
    assert f"{len(CARS) - len(INSURED)} cars do not have the cover" in text
