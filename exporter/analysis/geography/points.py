"""Where each area lies, and what in the whole pattern suggests a slip that no single row proves."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from exporter.analysis.bases import Floats
from exporter.analysis.plans import listed

REMOTE = 6  # times the distance from the middle of the map within which half of the areas lie
CROWD, CROWDED_SHARE = 5, 0.03  # more areas than both of these at one point are not just a town's post boxes
# Of the towns of 125 countries, none as they truly lie leant further than this beyond their swapped map.
LEAST_LEAN, LEAN_BY_CHANCE = 0.1, 4


class Points(NamedTuple):
    name: str
    codes: list[str]
    places: Floats  # a row for each area: its longitude and latitude, or its x and y
    in_degrees: bool

    def flat(self) -> Floats:
        """The places on a plane. The stereographic projection keeps neighbours, even across the date line."""
        if not self.in_degrees:
            return np.asarray(self.places - self.places.min(axis=0))
        sphere = on_sphere(self.places)
        middle = np.median(sphere, axis=0)
        middle /= np.linalg.norm(middle)
        across = np.linalg.svd(middle[None])[2][1:]
        return np.asarray(sphere @ across.T / (1 + sphere @ middle)[:, None])

    def centre(self) -> str:
        """The median place in degrees, for a reader who knows where the country is."""
        east, north = np.median(self.places, axis=0)
        east = (east + 180) % 360 - 180
        return f"{abs(north):.1f}° {'NS'[int(north < 0)]}, {abs(east):.1f}° {'EW'[int(east < 0)]}"

    def doubts(self) -> list[str]:
        sites, site_of, counts = np.unique(self.places, axis=0, return_inverse=True, return_counts=True)
        space, found = on_sphere if self.in_degrees else np.asarray, []
        middle, radius = middle_and_radius(space(sites))
        if radius > 0 and (remote := np.linalg.norm(space(self.places) - middle, axis=1) > REMOTE * radius).any():
            found.append(f"Far from the other areas in {self.name}: {self._named(remote)}. Check their coordinates.")
        if counts.max() > max(CROWD, CROWDED_SHARE * len(self.codes)):
            found.append(
                f"At one and the same point in {self.name}: {self._named(site_of.ravel() == counts.argmax())}. Check "
                "that it is not rounded, or a stand-in for places that were not found."
            )
        if self.in_degrees and _looks_swapped(sites):
            found.append(
                f"The areas in {self.name} lie around {self.centre()}, and are spaced as if latitude and longitude "
                "were swapped. Check the two headers."
            )
        return found

    def _named(self, chosen: Any) -> str:
        return listed([self.codes[at] for at in np.flatnonzero(chosen)], 5)


def on_sphere(places: Floats) -> Floats:
    east, north = np.radians(places).T
    return np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])


def middle_and_radius(distinct: Floats) -> tuple[Floats, float]:
    """Half of the points lie within the radius of the middle."""
    middle = np.median(distinct, axis=0)
    return middle, float(np.median(np.linalg.norm(distinct - middle, axis=1)))


def _looks_swapped(sites: Floats) -> bool:
    """On the ground, an area's nearest neighbour lies in any direction. At the wrong latitude the map is stretched."""
    is_grid = 2 * min(len(np.unique(axis)) for axis in sites.T) < len(sites)  # of degrees, and so stretched anyway
    if is_grid or len(sites) < 2 or np.abs(sites).max() > 90:
        return False
    return _lean(sites) - _lean(sites[:, ::-1]) > max(LEAST_LEAN, LEAN_BY_CHANCE / len(sites) ** 0.5)


def _lean(sites: Floats) -> float:
    """From 0 if nearest neighbours lie in every direction, to 1 if all lie east and west, or all north and south."""
    sphere = on_sphere(sites)
    east, north = (sites[KDTree(sphere).query(sphere, [2])[1][:, 0]] - sites).T
    return float(abs(np.cos(2 * np.arctan2(north, east * np.cos(np.radians(sites[:, 1])))).mean()))
