"""Reviewing plans with lists in lists, links, layers and shares."""

import json
import math

import openpyxl
import polars as pl
import pyarrow as pa
import pytest

import exporter
from exporter.analysis.cover import cover_reader
from exporter.analysis.values import ValueReader
from rating_engine.plan.checks.plans import check_plan
from tests.schedules import MISPLACED, building, expected, policy, random_policies, schedule_plan, site

POLICIES = random_policies(60)
BOOK = pa.Table.from_pylist(POLICIES)


def leaves(value):
    return [leaf for item in value.values() for leaf in leaves(item)] if isinstance(value, dict) else [float(value)]


def total(output, policies=POLICIES):
    return sum(sum(leaves(expected(one)[output])) for one in policies)


def with_buildings(change):
    policies = json.loads(json.dumps(POLICIES))
    for one in (one for each in policies for place in each["sites"] for one in place["buildings"]):
        change(one)
    return policies


def sprinklers_by_default(document):
    document["inputs"][2]["fields"][3]["fields"][3]["default"] = "true"


@pytest.mark.parametrize("output", ["premium", "site_cost", "cost", "saving"])
def test_impact_sums_an_output_at_any_depth(output, tmp_path):
    (tmp_path / "book.jsonl").write_text("".join(json.dumps(one) + "\n" for one in POLICIES))
    meant = with_buildings(lambda one: one.update(sprinklers=one["sprinklers"] is not False))
    for book in (BOOK, tmp_path / "book.jsonl"):
        found = exporter.impact(schedule_plan(), schedule_plan(sprinklers_by_default), book, output=output)
        assert (found.overall.old, found.overall.new) == pytest.approx((total(output), total(output, meant)))
        assert found.overall.policies == 60


def test_impact_tells_layers_from_shares_where_a_link_goes_unread():
    def change(document):
        document["tables"][0]["columns"][0]["numbers"][2] = 0.002
        document["tables"][1]["columns"][0]["numbers"][1] = 0.003

    def plain(document):
        document["steps"][1]["formula"] = "rate + charge"
        document["outputs"] = ["cost"]

    old, new = schedule_plan(plain), schedule_plan(lambda document: (plain(document), change(document)))
    buildings = [one for each in POLICIES for place in each["sites"] for one in place["buildings"]]
    assert {driver.name: driver.change for driver in exporter.impact(old, new, BOOK).drivers} == pytest.approx(
        {
            "table rate": sum(max(one["sum insured"] - 200_000, 0) * 0.00075 for one in buildings),
            "table charge": sum(one["sum insured"] * 0.002 for one in buildings if one["walls"] == "Timber"),
        }
    )


def test_impact_does_not_price_a_frame_with_an_input_at_the_wrong_depth():
    book = pl.DataFrame([MISPLACED["sprinklers"], policy() | {"sprinklers": None}])
    found = exporter.impact(schedule_plan(), schedule_plan(sprinklers_by_default), book)
    assert (found.invalid, found.overall.policies) == (1, 1)


def test_diff_names_inner_fields_links_layers_and_shares():
    def change(document):
        fields = document["inputs"][2]["fields"]
        del fields[2]["id_of"], fields[3]["fields"][4]["max_items"]
        fields[3]["fields"][4]["fields"][0]["min"] = 0.5
        document["tables"][0]["keys"][0]["layered"] = False
        document["tables"][1]["columns"][0] |= {"numbers": [5, 0.07], "shares": [0, 1]}

    found = {one.name: one for one in exporter.diff(schedule_plan(), schedule_plan(change))}
    assert {name: one.summary for name, one in found.items()} == {
        "sites.main": "id_of sites.buildings → none",
        "sites.buildings.credits": "max_items 5 → none",
        "sites.buildings.credits.factor": "min 0 → 0.5",
        "rate": "value: layered true → false",
        "charge": "values change: 2",
    }
    assert found["charge"].values == [
        ("Brick", 5, "500% of value", None),
        ("Timber", "0.1% of value", "7% of value", None),
    ]


def test_the_same_shares_in_another_order_do_not_differ():
    def reorder(document):
        document["tables"][1]["keys"][0]["cells"] = ["Timber", "Brick"]
        document["tables"][1]["columns"][0] |= {"numbers": [0.001, 5], "shares": [0]}

    assert exporter.diff(schedule_plan(), schedule_plan(reorder)) == []


def test_the_manual_has_every_input_and_says_what_layers_and_shares_mean(tmp_path):
    exporter.manual(schedule_plan(), tmp_path / "manual.xlsx")
    sheets = {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(tmp_path / "manual.xlsx")}
    allowed = {row[0]: row[2] for row in sheets["Inputs"]}
    assert allowed["sites"] == "from 1 items, each with its own id"
    assert allowed["sites.manager"] == "an id of managers"
    assert (allowed["sites.buildings.credits"], allowed["sites.buildings.credits.factor"]) == (
        "up to 5 items",
        "from 0",
    )
    assert [row[:2] for row in sheets["charge"][-2:]] == [("Brick", 5), ("Timber", "0.1% of value")]
    assert "Each rate applies to the part of value in its layer" in str(sheets["rate"])


def test_a_model_for_each_building_is_read_and_reported(tmp_path):
    plan = schedule_plan(lambda document: document["models"][0].update(link="log"))
    [model] = plan.models
    read = ValueReader(plan, [model], model.terms[0].axes, model.each).read(BOOK).complete()
    walls = [(row, b["walls"]) for row, one in enumerate(POLICIES) for s in one["sites"] for b in s["buildings"]]
    assert read.rows.tolist() == list(range(len(walls)))
    assert read.results[0] == pytest.approx([math.exp(1.5 if own == "Timber" else 1) for _, own in walls])
    assert exporter.relativity(plan, "hazard.walls", "Timber", "Brick") == pytest.approx(math.exp(0.5))
    exporter.report(plan, tmp_path / "report.html", BOOK)
    assert "sites.buildings.credits.factor" in (tmp_path / "report.html").read_text()


COVER_BOOK = [
    policy() | {"sites": [site("S1", "Bo"), site("S2", manager, building("B1", 900), building("B2", *second))]}
    for manager, second in [
        ("Ann", (100, "Brick")),
        ("Bo", (5000, "Brick", 0.5)),
        ("Bo", (100, "Timber")),
        ("Ann", (5000, "Timber", 0.5)),
    ]
]
IF_TIMBER = {"sites.buildings.part": "f if walls == 'Timber' else 0"}
TIMBER, LARGE, ANN = [False, False, True, True], [False, True, False, True], [True, False, False, True]


@pytest.mark.parametrize(
    ("steps", "covered"),
    [
        (IF_TIMBER | {"premium": "sum(sites.buildings.part)"}, TIMBER),
        (IF_TIMBER | {"sites.own": "sum(buildings.part)", "premium": "sum(sites.own)"}, TIMBER),
        (IF_TIMBER | {"sites.buildings.premium": "part + 1"}, TIMBER),
        (IF_TIMBER | {"premium": "sum(b.part for s in sites if s.id == 'S2' for b in s.buildings)"}, TIMBER),
        (IF_TIMBER | {"premium": "highest(sites.buildings.value).part"}, [False, False, False, True]),
        (IF_TIMBER | {"premium": "highest(sites.buildings.part).value"}, TIMBER),
        ({"premium": "sum(f for s in sites for b in s.buildings if count(b.credits) > 0)"}, LARGE),
        ({"managers.own": "f if experience > 5 else 0", "premium": "sum(sites.manager.own)"}, ANN),
        ({"sites.buildings.premium": "f * rate(value=value if value > 1000 else 0)"}, LARGE),
        ({"sites.buildings.premium": "rate(value=f if value > 1000 else 1)"}, LARGE),
        ({"sites.buildings.premium": "f * charge if value > 1000 else 0"}, LARGE),
        ({"sites.buildings.premium": "loading"}, TIMBER),
        ({"premium": "sum(loading(b.walls).amount for b in sites.buildings)"}, TIMBER),
    ],
)
def test_who_has_the_cover(steps, covered):
    def rewrite(document):
        loading = json.loads(json.dumps(document["tables"][1])) | {"name": "loading"}
        loading["columns"][0]["share_of"] = "f"
        document["tables"].append(loading)
        document["models"] = [{"name": "f", "link": "log", "intercept": 1}]
        parts = [{"name": k.rpartition(".")[2], "each": k.rpartition(".")[0], "formula": v} for k, v in steps.items()]
        document.update(steps=parts, outputs=["premium"])

    reader = cover_reader(check_plan(schedule_plan(rewrite)), "f")
    assert reader.read(pa.Table.from_pylist(COVER_BOOK)).complete().results[0].tolist() == covered
