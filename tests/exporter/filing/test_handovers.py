"""Each step of a revision takes what the one before it gave."""

import re

import polars as pl
import pytest
from click.testing import CliRunner

import exporter
import rating_engine
from examples.motor.book import household_policies
from examples.synthetic import motor_book
from exporter.cli.main import main
from rating_engine.plan.plans import read_plan
from rating_engine.server.publishing import publish
from tests.exporter.filing.by_hand import printed
from tests.exporter.filing.revision import copy_of_motor, revise
from tests.exporter.shaping.plans import plan_of, term

pytestmark = pytest.mark.filterwarnings("ignore::exporter.authoring.mistakes.ManualWarning")  # an unread postcode

MANUAL = """\
name: motor
version: "1"
effective: 2027-01-01
inputs: {age: {type: integer, min: 18, max: 99}, vehicle_group: text, postcode: {type: text, length: 5}}
models:
  frequency: {file: frequency.json, inputs: {exposure: 1}}
steps:
  premium: max(round(frequency * 3000, 2), 350) + 25
outputs: [premium]
"""
POLICY = {"age": 23, "vehicle_group": "D", "postcode": "01292"}
BOOK = motor_book(8000)
COLUMNS = {"actual": "claim_count", "exposure": "exposure"}


@pytest.fixture(scope="module")
def classes():
    bins = {"age": [18, 25, 35, 60, 100]}
    return exporter.minimum_bias(BOOK, ["age", "vehicle_group"], bins=bins, name="frequency", **COLUMNS)


@pytest.fixture(scope="module")
def zoned(classes):
    territory = exporter.credibility(classes, "postcode", BOOK, k=100, **COLUMNS)
    return exporter.cluster_levels(territory, "postcode", 4, BOOK)


def built(folder, model):
    (folder / "plan.yaml").write_text(MANUAL)
    model.save(folder / "frequency.json")
    return exporter.build(folder)


def shares(impact):
    return {driver.name: driver.change / impact.overall.old for driver in impact.drivers}


class TestImpactOfARoundedPlan:
    def test_the_base_move_is_the_one_that_was_solved_for(self, classes, tmp_path):
        live = built(tmp_path, classes)
        exporter.round_relativities(tmp_path, 3, base={"age": 20, "vehicle_group": "E"})
        proposed = exporter.rebalance(tmp_path, BOOK, live, change=0.03)
        solved = float(re.search(r"frequency: (1\.\d+)", (tmp_path / "plan.yaml").read_text())[1]) - 1
        assert solved > 0.045  # the minimum holds much of the book

        impact = exporter.impact(live, proposed, BOOK, limits=True)
        (move,) = impact.limits.base_move.moves
        assert move == ("base rate of frequency", pytest.approx(solved, abs=1e-4))
        assert shares(impact)["base rate of frequency"] == pytest.approx(0.03, abs=1e-3)
        assert "The main reason is caps and minimums" in str(impact)

    @pytest.mark.parametrize("old_base, new_base", [(None, "A"), ("A", None), ("A", "E")])
    def test_a_selection_is_the_only_driver_whatever_the_bases(self, classes, tmp_path, old_base, new_base):
        def filed(model, base):
            plan = built(tmp_path, model)
            return exporter.round_relativities(plan, 6, base={"vehicle_group": base}) if base else plan

        selected = exporter.override(classes, "vehicle_group", {"D": 1.6})
        impact = exporter.impact(filed(classes, old_base), filed(selected, new_base), BOOK)
        found = shares(impact)
        assert found.pop("frequency by vehicle_group") == pytest.approx(impact.overall.change, abs=1e-4)
        assert impact.overall.change > 0.02
        assert all(abs(share) < 1e-4 for share in found.values())

    def test_a_new_variable_is_named(self, classes, zoned, tmp_path):
        old, new = (exporter.round_relativities(built(tmp_path, model)) for model in (classes, zoned))
        assert exporter.impact(old, new, BOOK).drivers[0].name == "frequency by postcode"

    def test_the_rounded_plan_follows_the_live_one_and_explains_itself(self, classes, zoned, tmp_path):
        (manual := tmp_path / "manual").mkdir()
        built(manual, classes).save(tmp_path / "live.json")
        built(manual, zoned)
        exporter.round_relativities(manual, data=BOOK)
        proposed = exporter.rebalance(manual, BOOK, change=0.03, version="2", effective="2027-07-01")
        proposed.save(tmp_path / "proposed.json")
        for name in ("live", "proposed"):
            publish(tmp_path / f"{name}.json", tmp_path / "plans")

        engine = rating_engine.load(proposed)
        assert "frequency_by_postcode" in engine.explain(POLICY).detail()
        busiest = BOOK.groupby("postcode")["exposure"].sum().idxmax()
        assert engine.breakdown(POLICY).against == engine.quote(POLICY | {"postcode": busiest})["premium"]


def test_refitted_models_per_item_have_a_driver_for_each_variable(tmp_path):
    proposed = revise(tmp_path)
    impact = exporter.impact(tmp_path / "current.json", proposed, household_policies(600, seed=2), limits=True)
    found = shares(impact)
    assert {"base rate of frequency", "frequency by region", "frequency by annual_mileage"} <= found.keys()
    assert "frequency by driver_age and fuel" in found
    assert sum(found.values()) == pytest.approx(impact.overall.change)
    assert "base rate of frequency" in dict(impact.limits.base_move.moves)


class TestJudgingARoundedModel:
    def test_it_is_compared_as_a_model_and_not_by_its_premium(self, classes, tmp_path):
        live = built(tmp_path, classes)
        result = exporter.compare([live, exporter.round_relativities(live, 6)], BOOK, actual="claim_count")
        assert result.scores["actual_to_expected"].to_list() == pytest.approx([1, 1], abs=1e-4)

    def test_its_exposure_is_asked_for_and_not_taken_as_a_year(self, classes, tmp_path):
        filed = exporter.round_relativities(built(tmp_path, classes))
        with pytest.raises(exporter.ExportError, match="exposure"):
            exporter.compare([filed, filed], BOOK, actual="claim_count")
        exporter.report(filed, tmp_path / "report.html", BOOK, **COLUMNS)
        assert "Gini" in (tmp_path / "report.html").read_text("utf-8")

    def test_what_needs_terms_says_where_they_went(self, classes, tmp_path):
        filed = exporter.round_relativities(classes)
        with pytest.raises(exporter.ExportError, match="use the model from before"):
            exporter.cap(filed, "age", high=2)
        with pytest.raises(exporter.ExportError, match="use the model from before"):
            exporter.term_tests(exporter.round_relativities(built(tmp_path, classes)), BOOK, **COLUMNS)


def test_zones_are_filed_as_they_were_mapped(zoned, tmp_path):
    filed = exporter.round_relativities(built(tmp_path, zoned), 3, data=BOOK)
    table = next(table for table in filed.tables if table.name == "frequency_by_postcode")
    zones = dict(exporter.zones(zoned, "postcode").select(pl.first(), "relativity").rows())
    assert table.columns[0].numbers == pytest.approx([zones[code] for code in table.keys[0].cells], abs=5e-4)


def test_a_segment_of_many_numbers_is_printed_in_ranges_that_hold_every_policy(classes, zoned):
    text = exporter.impact(classes, zoned, BOOK, by="age").text()
    rows = text.partition("By age\n")[2].partition("\n\n")[0].splitlines()[1:]
    assert len(rows) <= 25
    assert sum(int(re.split(r"\s{2,}", row.strip())[1].replace(",", "")) for row in rows) == len(BOOK)


class TestUpdatingTestQuotes:
    @pytest.fixture
    def manual(self, tmp_path):
        folder = copy_of_motor(tmp_path)
        path = folder / "plan.yaml"
        path.write_text(path.read_text("utf-8").replace("[annual, $15]", "[annual, $115]"), "utf-8")
        return folder

    def test_only_the_prices_change_and_only_when_asked(self, manual):
        before = (manual / "plan.yaml").read_text("utf-8")
        refused = CliRunner().invoke(main, ["build", str(manual)])
        assert refused.exit_code == 2
        assert "--update-tests" in refused.output
        assert (manual / "plan.yaml").read_text("utf-8") == before

        updated = CliRunner().invoke(main, ["build", str(manual), "--update-tests"])
        assert updated.exit_code == 0, updated.output
        assert "the minimum premium: premium from 203.78 to 308.28" in updated.output  # 100 more, and 4.5% tax
        after = (manual / "plan.yaml").read_text("utf-8")
        assert re.sub(r"\d+\.\d\d", "", after) == re.sub(r"\d+\.\d\d", "", before)
        assert read_plan(manual / "build" / "motor.json").content_hash == exporter.build(manual).content_hash

    def test_a_change_of_status_is_left_to_the_author(self, manual):
        path = manual / "plan.yaml"
        path.write_text(before := path.read_text("utf-8").replace("value > 80000", "value > 99000"), "utf-8")
        result = CliRunner().invoke(main, ["build", str(manual), "--update-tests"])
        assert result.exit_code == 2
        assert "is priced, not referred" in result.output
        assert path.read_text("utf-8") == before
        assert not (manual / "build").exists()


def test_the_manual_gives_each_postcode_a_zone_and_compares_by_zone(classes, zoned, tmp_path):
    current, filed = (exporter.round_relativities(built(tmp_path, model)) for model in (classes, zoned))
    fitted = exporter.credibility(classes, "postcode", BOOK, k=100, **COLUMNS)
    exporter.manual(filed, tmp_path / "manual.xlsx", current=current, indicated=fitted)
    sheets = printed(tmp_path / "manual.xlsx")
    zone_of = {row["postcode"]: row["Zone"] for row in sheets["frequency_by_postcode zones"]}
    rates = {row["Zone"]: row["relativity"] for row in sheets["frequency_by_postcode"]}
    mapped = exporter.zones(zoned, "postcode").rows()
    assert list(zone_of.values()) == [str(zone) for _, zone, _ in mapped]
    assert rates == {str(zone): f"{relativity:.3f}" for _, zone, relativity in mapped}
    rows = [row for row in sheets["Comparison"] if row["Table"] == "frequency_by_postcode"]
    assert [(row["Level"], row["Selected"]) for row in rows] == [
        (f"Zone {zone}: {list(zone_of.values()).count(zone)} levels", rate) for zone, rate in rates.items()
    ]
    for row in rows:
        low, high = map(float, row["Indicated"].split(" to "))
        assert low < float(row["Selected"]) < high


@pytest.mark.parametrize("codes", [["1001", "9000"], ["01001", "9000"]])
def test_codes_in_plain_digits_may_be_declared_as_whole_numbers(codes, tmp_path):
    levels = {"values": codes, "unseen": "coefficient"}
    plan_of({"zip": "text"}, term("zip", [2, 3, 5], levels=levels), link="identity").save(tmp_path / "m.json")
    (tmp_path / "plan.yaml").write_text("name: p\ninputs: {zip: integer}\nmodels: {m: m.json}\noutputs: [m]\n")
    if codes[0] == "01001":
        with pytest.raises(exporter.ExportError, match="declare it as text"):
            exporter.build(tmp_path)
        return
    plan = exporter.build(tmp_path)
    assert plan.history[-1].description == "The model m comes from m.json."
    for each in (plan, exporter.round_relativities(plan)):
        assert [rating_engine.load(each).quote({"zip": code})["m"] for code in (1001, "9000", 7)] == [2, 3, 5]
