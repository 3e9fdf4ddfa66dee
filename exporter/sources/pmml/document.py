"""A PMML file as XML elements, and their attributes as checked values."""

import math
from collections.abc import Collection
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from exporter.errors import ExportError
from rating_engine.plan.values import read_number
from rating_engine.plan.wording import shown

MODELS = ("RegressionModel", "GeneralRegressionModel")
_NOT_MODELS = ("Header", "MiningBuildTask", "DataDictionary", "TransformationDictionary")


def read_xml(path: Path) -> Element:
    """Without namespaces, which change with each version, or Extensions, which by definition change no score."""
    try:
        root: Element = ElementTree.fromstring(path.read_bytes())
    except DefusedXmlException:
        raise ExportError("it declares XML entities, which are not read because they can be unsafe") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise ExportError(f"it is not well-formed XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        # Attributes that were extensions before PMML 4.4 adopted them carry an x-.
        element.attrib = {name.removeprefix("x-"): value for name, value in element.attrib.items()}
        element[:] = [child for child in element if child.tag.rpartition("}")[2] != "Extension"]
    if root.tag != "PMML":
        raise ExportError(f"it is not PMML: its root element is {shown(root.tag)}")
    return root


def only_model(root: Element) -> Element:
    models = [element for element in root if element.tag not in _NOT_MODELS]
    if len(models) != 1:
        raise ExportError(f"it holds {len(models)} models; save exactly one in each file")
    if models[0].tag not in MODELS:
        raise ExportError(f"a {models[0].tag} cannot be exported; only a {' or a '.join(MODELS)} can")
    if models[0].get("isScorable") in ("false", "0"):
        raise ExportError("its model is marked isScorable=false, as one that must not be used for scoring")
    return models[0]


def label(element: Element) -> str:
    name = element.get("name") or element.get("field") or element.get("function") or element.get("parameterName")
    return f"{element.tag} {shown(name)}" if name else element.tag


def text(element: Element, attribute: str) -> str:
    if (value := element.get(attribute)) is None:
        raise ExportError(f"{label(element)} has no {attribute}")
    return value


def number(element: Element, attribute: str, default: float | None = None) -> float:
    if default is not None and attribute not in element.attrib:
        return default
    return finite(text(element, attribute), f"the {attribute} of {label(element)}")


def optional_number(element: Element, attribute: str) -> float | None:
    return number(element, attribute) if attribute in element.attrib else None


def finite(written: str, what: str) -> float:
    try:
        if math.isfinite(value := read_number(written)):
            return value
    except ValueError:
        pass
    raise ExportError(f"{what} is {shown(written)}, which is not a finite number")


def choice(element: Element, attribute: str, choices: Collection[str], default: str | None = None) -> str:
    value = text(element, attribute) if default is None else element.get(attribute, default)
    if value not in choices:
        raise ExportError(f"{label(element)} has {attribute} {shown(value)}; only {', '.join(choices)} can be exported")
    return value


def allow_only(element: Element, tags: Collection[str]) -> None:
    """An element that is not understood could hold an effect, so it is never skipped."""
    for child in element:
        if child.tag not in tags:
            raise ExportError(f"{label(element)} holds a {child.tag}, which cannot be exported")


def inline_rows(element: Element) -> list[dict[str, str]]:
    if (table := element.find("InlineTable")) is None:
        raise ExportError(f"{label(element)} has no InlineTable; a table kept outside the file is not read")
    return [{cell.tag: cell.text or "" for cell in row} for row in table]


def column(name: str) -> str:
    """An InlineTable's column, without the prefix that it is referred to by."""
    return name.rpartition(":")[2]
