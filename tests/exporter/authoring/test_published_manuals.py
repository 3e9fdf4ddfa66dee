"""Third-party manuals, read from their unedited table files, against their published premiums."""

import csv
import json
import shutil
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import rating_engine
from exporter.authoring.building import build_manual
from rating_engine.scoring import exact_rows

pytestmark = pytest.mark.shared_data


def built(name, data, tmp_path):
    (tmp_path / "data").symlink_to(data)
    return build_manual(shutil.copy(Path(__file__).parent / "manuals" / f"{name}.yaml", tmp_path))


@pytest.fixture
def textbook(shared_data):
    return shared_data / "manuals" / "cas_basic_ratemaking"


def example(textbook, name):
    return json.loads((textbook / "examples.json").read_text())[name]


def test_homeowners_gives_its_published_premium(textbook, tmp_path):
    worked = example(textbook, "homeowners")
    manual = built("homeowners", textbook, tmp_path)
    quote = rating_engine.load(manual.plan).quote(worked["inputs"])
    assert quote["premium"] == worked["published_premium"] == 501
    assert quote["total"] == Decimal(worked["recomputed_before_final_rounding"])
    assert manual.warnings == ()


@pytest.mark.parametrize(("amount", "relativity"), [(207_500, 1.02), (500_000, 1.69), (515_000, 1.72), (650_000, 1.99)])
def test_the_additional_row_continues_the_amount_of_insurance(textbook, tmp_path, amount, relativity):
    engine = rating_engine.load(built("homeowners", textbook, tmp_path).plan)
    policy = example(textbook, "homeowners")["inputs"] | {"amount_of_insurance": amount}
    assert engine.quote(policy)["amount_relativity"] == pytest.approx(relativity, abs=1e-12)


def test_workers_compensation_gives_its_published_premium(textbook, tmp_path):
    worked = example(textbook, "workers_compensation")
    policy = dict(worked["inputs"])
    policy |= policy.pop("schedule")
    policy["classes"] = [{"class": code, "payroll": payroll} for code, payroll in policy.pop("payroll").items()]
    engine = rating_engine.load(built("workers_compensation", textbook, tmp_path).plan)
    quote = engine.quote(policy)
    assert quote["premium"] == worked["published_premium"] == 5782
    assert quote["manual_premium"] == Decimal(worked["published_manual_premium"])
    assert quote["total"] == Decimal(worked["recomputed_before_final_rounding"])
    assert [reason.rule for reason in engine.quote(policy | {"safety_devices": 0.01}).reasons] == [
        "safety_devices_too_large"
    ]


def flood_cases(folder):
    """Each house as a policy, with the premiums that the cases' author worked out."""
    with (folder / "validate_60.csv").open() as file:
        houses = {row["structure_id"]: row for row in csv.DictReader(file)}
    with next(folder.glob("*_prem.csv")).open() as file:
        for row in csv.DictReader(file):
            house = houses[row["structure_id"]]
            policy = {
                "state": "LA",
                "state_name": "Louisiana",
                "county": f"{row['County']} Parish",
                "huc12": row["HUC12"],
                "type_of_use": "Single-Family Home - Frame",
                "single_family": True,
                "condo_owner": False,
                "floors": house["imputed_num_stories"],
                "foundation": "Slab",
                "foundation_design": "Closed, Wall No Flood Vents",
                "first_floor_height": house["imputed_foundation_ht"],
                "river_class_index": row["RiverClass"],
                "distance_to_river": row["DTR"],
                "distance_to_coast": row["DTC"],
                "drainage_area": row["DrainageArea"],
                "elevation_metres": row["Elevation"],
                "river_elevation_metres": row["ERR"],
                "structure_elevation_metres": row["StructRelElev"],
                "building_cost": house["structure_value"],
                "building_limit": 250_000,
                "building_deductible": 5_000,
                "contents_cost": house["contents_value"],
                "contents_limit": 100_000,
                "contents_deductible": 5_000,
                "levees": [{"levee_id": levee} for levee in json.loads(row["LeveeSystemId"])],
                "communities": [{"crs_class": grade} for grade in json.loads(row["CRS"])],
            }
            yield policy, Decimal(row["Full-Risk Premium"])


def test_flood_manual_gives_its_sixty_premiums_within_a_cent(shared_data, tmp_path, monkeypatch):
    monkeypatch.delattr(exact_rows, "_exact_value")  # fractions would take a hundred times as long
    folder = shared_data / "manuals" / "nfip_rr2"
    manual = built("flood", folder, tmp_path)
    assert {Path(table.file).name for table in manual.plan.tables} > {path.name for path in folder.glob("tables/*")}
    assert max(table.size for table in manual.plan.tables) == 101_975
    # Four tables have rows for states that the manual never reaches, two are unread, two spell a use differently, and
    # one has no row for a single-family condominium.
    assert len(manual.warnings) == 7
    manual.plan.save(tmp_path / "flood.pb")
    engine = rating_engine.load(tmp_path / "flood.pb")

    policies, published = zip(*flood_cases(folder / "batch_rr2_cases"), strict=True)
    quotes = [engine.quote(policy) for policy in policies]
    assert len(quotes) == 60
    assert {quote["leveed"] for quote in quotes} == {True, False}
    assert max(abs(quote["premium"] - premium) for quote, premium in zip(quotes, published, strict=True)) < 0.01
    assert engine.score(pl.DataFrame(policies))["premium"].to_list() == [quote["premium"] for quote in quotes]
