"""Reads a variable and its level out of a coefficient's name, such as `town_Bree` or `C(town)[T.Bree]`."""

import re
from collections.abc import Collection

_CROSS = re.compile(r":(?![^\[(]*[\])])")
_BRACKETED = re.compile(r"(?:C\((\w+)[^\[]*\)|(\w+))\[(?:T\.)?(.+)\]")
_FACTOR_CALL = re.compile(r"(?:as\.)?factor\(([\w.]+)\)(.+)")
_STATED = re.compile(r"([\w. ]+?) ?= ?(.+)")
_DUMMY = re.compile(r"([^\W_]+)_([^_]+)")
# Sum, Helmert and polynomial coding give coefficients that are no level's own effect.
_CONTRAST = re.compile(
    r".*(?:\[[SHD]\..*\]|\.[LQC]|\^[0-9]+|\.(?:Linear|Quadratic|Cubic))|C\(.*, *(?:Sum|Poly|Helmert|Diff).*"
)
_PIPELINE_STEP = re.compile(r"^[a-z0-9]+(?:-[0-9]+)?__")


def read_name(name: str, numeric: Collection[str], categorical: Collection[str]) -> list[tuple[str, str]]:
    """Each variable with its level, which is "" for a slope. An error completes a sentence about the name."""
    if not name:
        raise ValueError("is blank")
    parts = [name] if name in numeric else _CROSS.split(_PIPELINE_STEP.sub("", name))
    return [_read_part(part.strip(), numeric, categorical) for part in parts]


def _read_part(name: str, numeric: Collection[str], categorical: Collection[str]) -> tuple[str, str]:
    if name in numeric:
        return name, ""
    if _CONTRAST.fullmatch(name):
        raise ValueError("is a contrast or a power, not a level's effect; export the fitted model instead")
    if found := _BRACKETED.fullmatch(name):
        return found[1] or found[2], found[3]
    if found := _FACTOR_CALL.fullmatch(name):
        return found[1], found[2]
    starts = [variable for variable in categorical if name.startswith(variable) and name != variable]
    if variable := max(starts, key=len, default=""):
        return variable, re.sub("^(?:_| ?= ?| )", "", name[len(variable) :])
    if found := _STATED.fullmatch(name):
        return found[1], found[2]
    # `town_Bree` is a level, but `vehicle_age` may be a number.
    if (found := _DUMMY.fullmatch(name)) and not found[2].islower() and found[1] not in numeric:
        return found[1], found[2]
    raise ValueError(
        "could be a slope or a level: if it multiplies a number, name it in numeric; "
        "if it is a variable and a level, give that variable's base level in levels"
    )
