"""Files of coordinates and of neighbours, as people have them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from exporter import Coordinates, ExportError, Neighbours
from exporter.analysis.geography.areas import find_areas
from exporter.errors import ShapingWarning
from tests.exporter.shaping.plans import grid_areas

LEVELS = ["01001", "01002", "01003", "01004"]
AREAS = grid_areas(5).drop(columns="truth")


def saved(tmp_path, text):
    (tmp_path / "areas.csv").write_text(text, "utf-8")
    return tmp_path / "areas.csv"


def pairs_of(source, levels=LEVELS, **columns):
    areas = Neighbours(source, **columns).areas("zip", levels)
    return sorted(tuple(sorted(int(areas.codes[at]) % 1000 for at in pair)) for pair in areas.pairs)


@pytest.mark.parametrize(
    "text",
    [
        "zip,neighbour\n01001,01002\n01002,01001\n01001,01003\n01003,01001\n01002,01003\n01003,01002\n",
        "from,to\n01001,01002\n01003,01001\n01002,01003\n01002,01002\n",
        "1001,1002\n1001,1003\n1002,1003\n",
        "1001,1002,1003\n1002,1003\n1004\n",
        'zip,neighbours\n1001,"01002, 01003"\n1002,1003.0\n1004,\n',
        "Area;Count of neighbours;Neighbours\n01001;2;01002 01003\n01002;1;01003\n01004;0;NA\n",
        "zip,neighbours\n01001,01002,01003\n01002,01003\n",
        "zip,n1,n2\n01001,01002,01003\n01002,01003,\n",
        "zip,neighbours\n01001,\"['01002', '01003']\"\n01002,['01003']\n01004,[]\n",
        "Borders, 2027\n\nName|Code|Neighbor Name|Neighbor Code\nA|01001|B|01002\n||C|01003\nB|01002|C|01003\n",
        ",area,touches\n0,01001,01002\n1,01001,01003\n2,01002,01003\n",
        ",01001,01002,01003,01004\n01001,0,1,1,0\n01002,1,0,1,0\n01003,1,1,0,0\n01004,0,0,0,0\n",
        "zip,01001,01002,01003\n01001,,1,1\n01002,,,1\n01003,,,\n",
    ],
)
def test_layouts_of_neighbours(tmp_path, text):
    assert pairs_of(saved(tmp_path, text)) == [(1, 2), (1, 3), (2, 3)]


def test_neighbours_in_python_and_in_other_formats(tmp_path):
    listed = {1001: {1002, 1003}, "01002": ["01003"], "01004": []}
    frame = pl.DataFrame({"zip": LEVELS[:2], "next_to": [LEVELS[1:3], LEVELS[2:3]]})
    frame.write_parquet(tmp_path / "areas.parquet")
    frame.explode("next_to").to_pandas().astype(int).to_excel(tmp_path / "areas.xlsx", index=False)
    for source in (listed, frame, frame.to_pandas().set_index("zip"), *tmp_path.iterdir()):
        assert pairs_of(source) == [(1, 2), (1, 3), (2, 3)]


def test_a_code_with_a_thousands_mark_is_its_whole_number():
    assert find_areas(["1,000", "1.001", "1", "2.0"], ["1", "2", "1000", "1001"]).tolist() == [2, 3, 0, 1]


def test_small_numbers_are_not_taken_for_areas(tmp_path):
    levels = list("1234")
    assert pairs_of(saved(tmp_path, "zip,count,neighbours\n1,2,3 4\n3,1,1\n"), levels) == [(1, 3), (1, 4)]
    assert pairs_of(saved(tmp_path, ",area,next\n1,1,2\n2,1,3\n3,3,4\n"), levels) == [(1, 2), (1, 3), (3, 4)]
    path = saved(tmp_path, "zip,region,beside\n1,2,3\n3,2,4\n")
    with pytest.raises(ExportError, match="could be 'region' or 'beside'"):
        pairs_of(path, levels)
    assert pairs_of(path, levels, neighbour="beside") == [(1, 3), (3, 4)]


def test_one_sided_pairs_are_counted():
    areas = Neighbours({"a": ["b", "c"], "b": ["a"], "c": []}).areas("zip", ["a"])
    assert areas.remarks == ["Pairs listed from one side only, which count for both: 1."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("zip,neighbour\nAB1,AB2\n", "no column of areas.csv holds the levels of zip"),
        ("", "no column of areas.csv holds"),
        ("zip,neighbour\n1001,1002\n1001,1003\n,1004\n", "row 4 has neighbours but no area"),
        ("zip\n01001\n01002\n", "gives no area a neighbour"),
        ("zip,neighbours\n1001,1002.1003\n1002,1001\n", "row 2: 1002.1003 is not an area"),
        (",01001,01002\n01001,0,3.5\n01002,3.5,0\n", "square table"),
    ],
)
def test_neighbours_that_are_refused(tmp_path, text, message):
    with pytest.raises(ExportError, match=message):
        pairs_of(saved(tmp_path, text))


@pytest.mark.parametrize(
    "text",
    [
        "zip,lat,lon\n01001,42.125,-72.5\n01002,42.375,-72.25\n",
        "Longitude;Latitude;Town;Postal code\n-72,5;42,125;Agawam;1001\n-72,25;42,375;Amherst;1002\n",
        "Centroids\n\nGEOID\tALAND\tINTPTLAT\tINTPTLONG  \n01001\t5\t42.125\t-72.5\n01002\t6\t42.375\t-72.25\n\n",
        "zip;centre_lat;centre_lng\n1001.0;42.125° N;72.5° W\n1002.0;42.375 N;72.25 W\n",
        "zip,lat,lon\n01001,42.125,-72.5\n01002,42.375,-72.25\n01003,,\n01004,NA,-72\n01005,0,0\n",
        "zip,lat,lon\n01001,42.12,-72.5\n01001,42.13,-72.5\n01002,42.375,-72.25\n01002,42.375,-72.25\n",
    ],
)
def test_layouts_of_coordinates(tmp_path, text):
    points = Coordinates(saved(tmp_path, text)).points("zip", LEVELS)
    assert list(map(int, points.codes)) == [1001, 1002]
    np.testing.assert_allclose(points.places, [[-72.5, 42.125], [-72.25, 42.375]])


def with_row(lat, lon, code="02000"):
    return pd.concat([AREAS, pd.DataFrame({"zip": [code], "lat": lat, "lon": lon})])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (with_row(-72.5, 42.5), "row 26: 02000 is far from the other areas.*swapped"),
        (with_row(42.5, 72.5), "row 26: 02000 .* its longitude had the other sign"),
        (with_row(-118.2, 34.1), "row 26: 02000 has a latitude beyond 90 degrees"),
        (AREAS.rename(columns={"lat": "lon", "lon": "lat"}), "row 1 .*: 01001 is in the Antarctic"),
        (AREAS.assign(lon=AREAS["lat"]), "every latitude .* equals its longitude"),
        (with_row(4_650_000, 230_000), "not degrees"),
        (with_row(42.8, -72, "01001"), "01001 is given places that are far apart, in rows 1, 26"),
        (AREAS.assign(lat="north"), "row 1: 'north' is not a number"),
        (AREAS.assign(lat="72.5 W"), "is not a latitude"),
        (AREAS.assign(lat=np.nan), "gives no area its coordinates"),
        (AREAS.rename(columns={"lat": "phi"}), "one column headed latitude"),
        (AREAS.rename(columns={"zip": "old"}).assign(new=AREAS["zip"]), "could be 'old' or 'new'"),
    ],
)
def test_coordinates_that_are_refused(frame, message):
    with pytest.raises(ExportError, match=message):
        Coordinates(frame).points("zip", LEVELS)


def towns():
    """About 7 km apart in every direction, in Belgium."""
    north, east = np.mgrid[:20, :20].reshape(2, -1) * 7 + np.random.default_rng(0).normal(0, 1.5, (2, 400))
    return pd.DataFrame({"zip": range(1001, 1401), "lat": 50 + north / 111, "lon": 3.5 + east / 70.5})


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (towns().rename(columns={"lat": "lon", "lon": "lat"}), r"around 4\.\d° N, 50\.\d° E.*were swapped"),
        (with_row(4.25, -72.5), "Far from the other areas in .*: 02000"),
        (towns().round(), "At one and the same point"),
    ],
)
def test_coordinates_that_are_warned_of(frame, message):
    with pytest.warns(ShapingWarning, match=message):
        Coordinates(frame).points("zip", LEVELS)


@pytest.mark.parametrize("frame", [towns(), towns().round(1), AREAS])
def test_sound_coordinates_and_grids_of_degrees_raise_no_doubt(frame):
    assert Coordinates(frame).points("zip", LEVELS).doubts() == []


def test_a_file_that_is_not_there(tmp_path):
    for name in ("none.csv", "none.xlsx", "none.parquet"):
        with pytest.raises(ExportError, match=name):
            Coordinates(tmp_path / name).points("zip", LEVELS)


def test_an_overseas_area_is_kept_and_has_little_pull():
    with pytest.warns(ShapingWarning, match="Far from"):
        areas = Coordinates(with_row(21.3, -157.8)).areas("zip", LEVELS)
    overseas = (areas.pairs == areas.sites[-1]).any(axis=1)
    assert areas.closeness[overseas].max() < 0.02 < areas.closeness[~overseas].min()


def test_a_town_across_the_meridian_from_a_city_is_no_slip():
    city = AREAS.assign(lat=47.25 + AREAS["lat"] / 10, lon=6.9 + AREAS["lon"] / 10)
    town = pd.DataFrame({"zip": ["02000"], "lat": 51.5, "lon": 0.35})
    assert len(Coordinates(pd.concat([city, town])).points("zip", LEVELS).codes) == 26


def test_the_date_line_parts_no_neighbours():
    def near(frame):
        areas = Coordinates(frame).areas("zip", LEVELS)
        return {frozenset(pair) for pair in np.argsort(areas.sites)[areas.pairs].tolist()}

    scattered = AREAS.assign(lon=np.random.default_rng(0).uniform(-1, 1, 25))
    assert near(scattered.assign(lon=(scattered["lon"] + 360) % 360 - 180)) == near(scattered)
