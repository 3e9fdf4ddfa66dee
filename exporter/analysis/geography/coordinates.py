"""A point for each area, from a user's table, and the neighbours that follow from the points."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from scipy.spatial import Delaunay, KDTree

from exporter.analysis.bases import Codes, Floats
from exporter.analysis.geography.areas import AreaCodes, Areas, area_key, column_called, levels_held, no_levels
from exporter.analysis.geography.points import REMOTE, Points, middle_and_radius, on_sphere
from exporter.analysis.geography.sheets import BLANKS, AreaFile, cell
from exporter.analysis.plans import listed
from exporter.errors import ExportError, ShapingWarning
from exporter.tables.cells import read_decimal
from exporter.tables.sheets import Row, Sheet
from rating_engine.plan.strays import header_key

HEADERS = {
    "longitude": ("longitude", "long", "lon", "lng", "intptlong", "intptlon"),
    "latitude": ("latitude", "lat", "intptlat"),
    "x": ("x", "easting", "eastings"),
    "y": ("y", "northing", "northings"),
}
ONE_AREA = 50 / 6371  # of the Earth's radius: two places within 50 km may be in one area, however small the map
NEAREST_SLIP = 500 / 6371  # near Greenwich or the equator, a true point's mirror image is on the map too
ANTARCTIC = -60  # degrees of latitude
_SIGNS = {"longitude": (-1, 1), "latitude": (1, -1)}
_ANGLE = re.compile(r"([NSEW]?) ?(.*?) ?°? ?([NSEW]?)", re.I | re.S)


@dataclass(frozen=True)
class Coordinates(AreaFile):
    """A table with a point for each area: `latitude` and `longitude` in degrees, or `x` and `y` on a grid.

    A column need be named only if its header does not tell. An area on several rows lies at their mean.
    """

    _: KW_ONLY
    latitude: str | None = None
    longitude: str | None = None
    x: str | None = None
    y: str | None = None
    decimal: Literal[".", ","] | None = None

    def areas(self, variable: str, levels: Sequence[str]) -> Areas:
        points = self.points(variable, levels)
        remarks = [f"The areas lie around {points.centre()}."] * points.in_degrees
        return Areas(points.name, points.codes, *_neighbours(points.flat()), remarks, points.doubts())

    def points(self, variable: str, levels: Sequence[str]) -> Points:
        def wanted(headers: list[str]) -> list[str]:
            area = [header for header in headers if header_key(header) == header_key(self.area or variable)]
            axes = self._axes(headers)
            return list(dict.fromkeys([*area, *(headers[at] for at in axes[0])])) if area and axes else headers

        given = filter(None, (self.area, self.latitude, self.longitude, self.x, self.y))
        sheet = self._rows("the table of coordinates", [variable, *given, *sum(HEADERS.values(), ())], wanted)
        top, axes = next(((row, axes) for row in sheet.rows[:100] if (axes := self._axes(row.cells))), (None, None))
        if not top or not axes:
            names = [self.latitude or self.x or "latitude", self.longitude or self.y or "longitude"]
            raise ExportError(
                f"{sheet.name} needs one column headed {names[0]} and one headed {names[1]}: name its columns of "
                "latitude and longitude, or of x and y"
            )
        columns, in_degrees = axes
        body = [row for row in sheet.rows if row.number > top.number and row.cells != top.cells]
        area = self._area_column(sheet, top, body, columns, variable, levels)
        rows, places = [], []
        for row in body:
            texts = [cell(sheet, row, column) for column in columns]
            if cell(sheet, row, area) and not any(text.lower() in BLANKS for text in texts):
                if any(row.cells[len(top.cells) :]):
                    raise ExportError(f"{sheet.place(row.number)} has more cells than the header")
                rows.append(row)
                places.append([self._number(sheet, row, at, axis, in_degrees) for axis, at in enumerate(columns)])
        if not rows:
            raise ExportError(f"{sheet.name} gives no area its coordinates")
        points = _checked(sheet, rows, area, np.array(places), in_degrees)
        for doubt in points.doubts():
            warnings.warn(doubt, ShapingWarning, stacklevel=2)
        return points

    def _axes(self, headers: Sequence[str]) -> tuple[list[int], bool] | None:
        """The columns that run east and north, and whether they are in degrees."""
        on_grid, in_degrees = bool(self.x or self.y), bool(self.latitude or self.longitude)
        if on_grid and in_degrees:
            raise ExportError("name the columns of latitude and longitude, or those of x and y, but not both")
        for axes in [("longitude", "latitude")] * (not on_grid) + [("x", "y")] * (not in_degrees):
            east, north = (_headed(headers, getattr(self, axis), HEADERS[axis]) for axis in axes)
            if len(east) == len(north) == 1 and east != north:
                return [*east, *north], axes[0] == "longitude"
        return None

    def _area_column(
        self, sheet: Sheet, top: Row, body: list[Row], axes: list[int], variable: str, levels: Sequence[str]
    ) -> int:
        if self.area or header_key(variable) in map(header_key, top.cells):
            return column_called(sheet, top.cells, self.area or variable)
        keys = set(map(area_key, levels))
        held = {at: levels_held(body, at, keys) for at in range(len(top.cells)) if at not in axes}
        if not any(held.values()):
            raise no_levels(sheet, variable, levels)
        if len(likely := [at for at, count in held.items() if 2 * count > max(held.values())]) > 1:
            choices = " or ".join(repr(top.cells[at]) for at in likely)
            raise ExportError(f"{variable} could be {choices} in {sheet.name}: name its column of areas")
        return likely[0]

    def _number(self, sheet: Sheet, row: Row, column: int, axis: int, in_degrees: bool) -> float:
        text = row.cells[column]
        try:
            if not in_degrees:
                return float(read_decimal(text, self.decimal or sheet.decimal))
            angle = _ANGLE.fullmatch(text)
            assert angle
            side = (angle[1] + angle[3]).upper()
            if side not in ("", *("EW", "NS")[axis]):
                raise ValueError(f"is not a {('longitude', 'latitude')[axis]}")
            # No angle reaches 1,000, so its one mark is the decimal mark.
            degrees = float(read_decimal(angle[2], "," if "," in text else "."))
            return -abs(degrees) if side in ("S", "W") else degrees
        except ValueError as error:
            raise ExportError(f"{sheet.place(row.number)}: {text!r} {error}") from None


def _headed(headers: Sequence[str], name: str | None, usual: Sequence[str]) -> list[int]:
    """The columns with the name given; or else with a usual one; or else with that as a word, as in `centre_lat`."""
    keys = [header_key(name)] if name else usual
    whole = [at for at, header in enumerate(headers) if header_key(header) in keys]
    words = [set(re.findall("[a-z]+", header.lower())) for header in headers]
    return whole if whole or name else [at for at, found in enumerate(words) if found & set(usual)]


def _checked(sheet: Sheet, rows: list[Row], area: int, places: Floats, in_degrees: bool) -> Points:
    """One point for each area, unless some row's point cannot be right."""

    def fault(wrong: Any, cause: str) -> ExportError:
        first = rows[int(wrong.argmax())]
        others = f" (and {wrong.sum() - 1:,} more rows)" if wrong.sum() > 1 else ""
        return ExportError(f"{sheet.place(first.number)}{others}: {first.cells[area]} {cause}")

    if in_degrees and (wrong := (np.abs(places) > (360, 90)).any(axis=1)).any():
        if (np.abs(places[wrong]) <= (90, 360)).all():
            raise fault(wrong, "has a latitude beyond 90 degrees, so latitude and longitude may be swapped")
        raise fault(wrong, "has coordinates that are not degrees: if they are on a grid, name them as x and y")

    # Geocoders write 0, 0 for a place that they could not find.
    space, zero = on_sphere if in_degrees else np.asarray, ~places.any(axis=1)
    if zero.all():
        raise ExportError(f"every coordinate in {sheet.name} is 0")
    if in_degrees and (wrong := places[:, 1] < ANTARCTIC).sum() > (~zero).sum() / 2:
        raise fault(wrong, "is in the Antarctic, so latitude and longitude may be swapped")
    if in_degrees and len(np.unique(places[~zero])) > 2 and (places[:, 0] == places[:, 1]).all():
        raise ExportError(f"every latitude in {sheet.name} equals its longitude: one column may be a copy of the other")
    distinct = np.unique(space(places[~zero]), axis=0)
    middle, radius = middle_and_radius(distinct)
    remote = (np.linalg.norm(space(places) - middle, axis=1) > REMOTE * radius) & (radius > 0)
    missing = zero & (remote | in_degrees & (KDTree(distinct).query(space(np.zeros((1, 2))))[0] > radius))
    beyond_doubt = np.linalg.norm(space(places) - middle, axis=1) > NEAREST_SLIP * in_degrees
    if (suspect := remote & beyond_doubt & ~missing).any():
        mainland = KDTree(space(places[~remote]))
        slips = {"its two coordinates were swapped": places[:, ::-1]}
        slips |= {f"its {name} had the other sign": places * sign for name, sign in _SIGNS.items() if in_degrees}
        for slip, mended in slips.items():
            if (wrong := suspect & (mainland.query(space(mended))[0] < radius / 2)).any():
                raise fault(wrong, f"is far from the other areas, and would be among them if {slip}")

    codes = AreaCodes(sheet)
    rows, places = [row for row, gone in zip(rows, missing, strict=True) if not gone], places[~missing]
    numbers = np.array([codes.number(row.cells[area], row) for row in rows])
    first = places[np.unique(numbers, return_index=True)[1]][numbers]
    if (wrong := np.linalg.norm(space(places) - space(first), axis=1) > max(radius, ONE_AREA * in_degrees)).any():
        same = listed([str(rows[at].number) for at in np.flatnonzero(numbers == numbers[wrong.argmax()])], 5)
        raise fault(wrong, f"is given places that are far apart, in rows {same}: keep one")
    if in_degrees:
        places = places + np.round((first - places) / 360) * 360
    means = np.column_stack([np.bincount(numbers, axis) / np.bincount(numbers) for axis in places.T]).round(9)
    return Points(sheet.name, codes.spellings, means, in_degrees)


def _neighbours(flat: Floats) -> tuple[Codes, Codes, Floats]:
    """Each area's site, the sides of the sites' Delaunay triangles, and how close the two ends of each side are."""
    sites, site_of = np.unique(flat, axis=0, return_inverse=True)
    if len(sites) > 2:
        # QJ copes with grids and straight lines.
        triangles = Delaunay(sites, qhull_options="QJ").simplices if len(sites) > 3 else np.array([[0, 1, 2]])
        corners = triangles[:, [0, 1, 2, 1, 2, 0, 2, 0, 1]].reshape(-1, 3)
        one, other = (sites[corners[:, end]] - sites[corners[:, 2]] for end in (0, 1))
        cosines = (one * other).sum(axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)
        sides, side_of = np.unique(np.sort(corners[:, :2], axis=1), axis=0, return_inverse=True)
        # A side that faces an angle of over 120 degrees has another site all but between its ends.
        sides = sides[np.bincount(side_of.ravel(), cosines < -0.5) == 0]
    else:
        sides = np.column_stack(np.triu_indices(len(sites), 1))
    # A side that crosses a bay or runs along a border is long beside the usual spacing at its ends.
    spacing = KDTree(sites).query(sites, [min(5, len(sites))])[0][:, 0]
    lengths = np.linalg.norm(sites[sides[:, 0]] - sites[sides[:, 1]], axis=1)
    closeness = np.minimum(spacing[sides].prod(axis=1) / lengths**2, 1)

    return site_of.ravel().astype(np.intp), sides.astype(np.intp), closeness
