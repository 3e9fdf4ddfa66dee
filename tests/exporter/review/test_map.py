import re
import shutil
from functools import cache

import pandas as pd
import pytest
from click.testing import CliRunner

import exporter
from exporter import Coordinates, ExportError
from exporter.cli.main import main
from rating_engine.plan.plans import read_plan
from tests.exporter.shaping.plans import area_book, flat_plan, grid_areas, grid_neighbours, motor_plan, plan_of, term

AREAS = grid_areas(8)


@cache
def territory():
    return exporter.credibility(
        flat_plan(0.2), "zip", area_book(AREAS, 4000), actual="n", complement=Coordinates(AREAS)
    )


def test_each_area_is_a_point_in_its_place_and_colour(tmp_path):
    plan = plan_of({"zip": "text"}, term("zip", [-0.5, 0, 0.5, 0], levels={"values": ["a", "b", "c", "<b>lost"]}))
    points = pd.DataFrame({"zip": list("cab"), "lat": [52, 50, 51], "lon": [6, 4, 4.5]})
    exporter.territory_map(plan, "zip", points, tmp_path / "map.html")
    page = (tmp_path / "map.html").read_text("utf-8")
    dots = re.findall(r'<path d="M ([\d.]+) ([\d.]+) \nC[^>]*?fill: #(..)..(..)', page)
    (_, south, *low), _, (_, north, *high) = sorted((float(x), float(y), red, blue) for x, y, red, blue in dots)
    assert north < south and low[0] < low[1] and high[0] > high[1]
    assert "are not drawn: &lt;b&gt;lost" in page and "<b>lost" not in page


def test_zones_are_listed_with_their_relativities(tmp_path):
    zoned = exporter.cluster_levels(territory(), "zip", 4, area_book(AREAS, 4000))
    exporter.territory_map(zoned, "zip", AREAS, tmp_path / "map.html")
    page = (tmp_path / "map.html").read_text("utf-8")
    for zone, relativity in exporter.zones(zoned, "zip").select("zone", "relativity").unique().rows():
        assert f"{zone}:  {relativity:.3f}" in page
    assert "Credibility Z" in page and "Clustered m.zip into 4 groups" in page


@pytest.mark.parametrize(("name", "message"), [("age", "has bins"), ("region", "holds the levels of region")])
def test_refusals(tmp_path, name, message):
    with pytest.raises(ExportError, match=message):
        exporter.territory_map(motor_plan(), name, AREAS, tmp_path / "map.html")


def test_the_commands_from_a_class_plan_to_a_map(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    use = term("use", [0, 0.1], levels={"values": ["a", "b"]})
    plan_of({"use": "text", "exposure": "number"}, use, intercept=-1.6, offset="log(exposure)").save("plan.json")
    for seed, name in enumerate(["book.csv", "holdout.csv"]):
        area_book(AREAS, 3000, seed).assign(use=["a", "b"] * 1500).to_csv(name, index=False)
    AREAS.rename(columns={"lat": "phi"}).to_csv("points.csv", index=False)
    grid_neighbours(AREAS).to_csv("pairs.csv", index=False)

    def run(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    points = "--coordinates points.csv --areas latitude=phi"
    assert "neighbours in points.csv" in run(f"credibility plan.json zip book.csv --actual n {points} -o a.json")
    run("joint-credibility a.json zip book.csv --actual m=n -o b.json")
    run("iterate-territory b.json zip book.csv --actual n --neighbours pairs.csv --family poisson -o c.json")
    run(f"cluster c.json zip book.csv 3 4 --holdout holdout.csv --actual n {points} --table zones.csv -o d.json")
    run("loss-ratio d.json use book.csv --actual n -k 50 --table working.csv -o e.json")
    run("map e.json zip points.csv --areas latitude=phi -o map.html")
    operations = ["credibility", "joint credibility", "iterate territory", "cluster", "loss ratio"]
    assert [change.operation for change in read_plan("e.json").history] == operations
    assert pd.read_csv("zones.csv", dtype=str)["level"].tolist() == [*AREAS["zip"], "(unseen)"]
    assert pd.read_csv("working.csv")["level"].tolist() == ["a", "b"]
    AREAS.assign(lat=[4.2, *AREAS["lat"][1:]]).to_csv("slip.csv", index=False)
    assert "Warning: Far from the other areas in slip.csv: 01001." in run("map e.json zip slip.csv -o map.html")
    assert "Far from the other areas" in (tmp_path / "map.html").read_text("utf-8")
    assert "is also being read" in run(f"cluster c.json zip book.csv 3 {points} --table points.csv -o d.json", 2)
    assert "and not 'lat'" in run("map e.json zip points.csv --areas lat=phi -o map.html", 2)
    assert "only one of" in run(f"credibility plan.json zip book.csv --actual n {points} --parent use -o a.json", 2)


@pytest.mark.system
def test_in_chromium_the_maps_print_on_the_first_page(tmp_path):
    from playwright.sync_api import sync_playwright

    tall = AREAS.assign(lat=AREAS["lat"] * 2 - 42)
    exporter.territory_map(territory(), "zip", tall, tmp_path / "map.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 980, "height": 700})
        page.goto((tmp_path / "map.html").as_uri())
        page.emulate_media(media="print")
        box = page.locator(".charts").bounding_box()
        browser.close()
    assert box["y"] + box["height"] < (210 - 20) / 25.4 * 96  # A4 on its side, less the margins
