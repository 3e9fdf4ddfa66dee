"""An operation on a model for each vehicle gives what it gives on the same model for a book of single vehicles."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest

import exporter
import rating_engine
from examples.synthetic import postcodes
from exporter import Coordinates, ExportError
from rating_engine.plan.schema import Input, Source, Step
from tests.exporter.shaping.plans import book, motor_plan, plan_of, term

FIELDS = ["age", "mileage", "exposure", "postcode", "density", "claim_count"]
POINTS = Coordinates(postcodes().assign(x=np.arange(200) % 20, y=np.arange(200) // 20))
DENSITY = plan_of({"density": "number"}, term("density", [0, 0.1], "log(density)", polynomial={"degree": 1}))

pytestmark = pytest.mark.filterwarnings("ignore:The levels of postcode")

ACTUAL = {"actual": "claim_count"}
OPERATIONS = {
    "smooth": lambda plan, data: exporter.smooth(plan, "age", data, exposure="exposure"),
    "band": lambda plan, data: exporter.band(plan, "mileage", 0.05),
    "group": lambda plan, data: exporter.group_levels(plan, "age", [[18, 21]], data),
    "override": lambda plan, data: exporter.override(plan, "region", {"East": 1.1}),
    "cap": lambda plan, data: exporter.cap(plan, "age", high=1.5),
    "rebase": lambda plan, data: exporter.rebase(plan, "age", data=data),
    "credibility": lambda plan, data: exporter.credibility(plan, "postcode", data, **ACTUAL),
    "replacing": lambda plan, data: exporter.credibility(plan, "region", data, k=500, **ACTUAL),
    "parent": lambda plan, data: exporter.credibility(plan, "postcode", data, complement="region", k=90, **ACTUAL),
    "characteristics": lambda plan, data: exporter.credibility(plan, "postcode", data, complement=DENSITY, **ACTUAL),
    "spatial": lambda plan, data: exporter.credibility(plan, "postcode", data, complement=POINTS, **ACTUAL),
    "joint": lambda plan, data: exporter.joint_credibility(plan, "postcode", data, actual={"m": "claim_count"}),
    "iterate": lambda plan, data: exporter.iterate_territory(plan, "postcode", data, k=100, **ACTUAL),
    "cluster": lambda plan, data: exporter.cluster_levels(plan, "age", [2, 3], data, holdout=data[:], **ACTUAL),
    "loss ratio": lambda plan, data: exporter.loss_ratio_relativities(plan, "age", data, output="m", k=20, **ACTUAL),
}


@cache
def plans_and_books():
    single = motor_plan()
    single = single.replace(models=(single.models[0].replace(source=Source(family="poisson")),))
    cars = Input(name="cars", type="list", fields=tuple(each for each in single.inputs if each.name != "region"))
    fleet = single.replace(
        inputs=(Input(name="region", type="text"), cars),
        models=(single.models[0].replace(each="cars"),),
        steps=(Step(name="premium", formula="sum(cars.m)"),),
    )
    flat = pl.from_pandas(book()).with_columns(fleet=pl.int_range(pl.len()) // 12).sort("fleet", "region")
    nested = flat.group_by("fleet", "region", maintain_order=True).agg(cars=pl.struct(FIELDS))
    return single, fleet, flat, nested


def per_car(plan, nested):
    return rating_engine.load(plan).score(nested)["m"].explode().struct["value"].to_numpy()


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation(name):
    single, fleet, flat, nested = plans_and_books()
    expected = OPERATIONS[name](single, flat)
    prices = rating_engine.load(expected).score(flat)["m"].to_numpy()
    for data in (nested, flat):
        shaped = OPERATIONS[name](fleet, data)
        np.testing.assert_allclose(per_car(shaped, nested), prices, rtol=1e-7)
        assert shaped.history[-1].operation == expected.history[-1].operation


def test_a_new_variable_is_read_from_where_the_book_has_it(tmp_path):
    _, fleet, _, nested = plans_and_books()
    nested = nested.with_columns(broker=(pl.col("fleet") % 7).cast(pl.String))
    nested.write_ndjson(tmp_path / "book.jsonl")
    for data in (nested, tmp_path / "book.jsonl"):
        by_broker, by_car = (exporter.credibility(fleet, each, data, k=9, **ACTUAL) for each in ("broker", "postcode"))
        assert [each.name for each in by_broker.inputs] == ["region", "cars", "broker"]
        assert by_car.inputs[1].fields[-1].name == "postcode"


def test_a_policys_claims_are_not_counted_for_each_of_its_items():
    _, fleet, _, nested = plans_and_books()
    with pytest.raises(ExportError, match="'total' is not a field of cars"):
        exporter.credibility(fleet, "postcode", nested.with_columns(total=1), actual="total")
    with pytest.raises(ExportError, match=r"premium is not a price that m\.age is part of, for each of cars"):
        exporter.loss_ratios(fleet, "age", pd.DataFrame(), **ACTUAL)
