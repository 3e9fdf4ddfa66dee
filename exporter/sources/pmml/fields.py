"""Every field that a PMML model can read: its inputs, and the fields derived from them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from xml.etree.ElementTree import Element

from exporter.errors import ExportError
from exporter.expressions import build, clip, standardized, within
from exporter.sources.pmml import functions
from exporter.sources.pmml.document import allow_only, choice, column, inline_rows, label, number, text
from exporter.sources.pmml.floats import Rounding
from exporter.sources.pmml.inputs import Field
from exporter.sources.pmml.values import TYPES, Value, Workspace, canonical, derived, interval, typed_literal
from rating_engine.plan.limits import MAX_OPERATIONS
from rating_engine.plan.schema import ScalarType
from rating_engine.plan.values import Interval, read_number, spell
from rating_engine.plan.wording import shown

_TAILS = {"asIs": "linear", "asExtremeValues": "constant", "asMissingValues": "error"}
_TARGETS = ("predicted", "target")
Scope = Mapping[str, Value]


class FieldError(ExportError):
    """One whose message already names the field at fault."""


@contextmanager
def reading_field(name: str) -> Iterator[None]:
    """Names the field in whatever is refused, unless one that it is derived from is named already."""
    try:
        yield
    except FieldError:
        raise
    except ExportError as error:
        raise FieldError(f"field {shown(name)}: {error}") from None


def by_name(elements: Sequence[Element]) -> dict[str, Element]:
    named: dict[str, Element] = {}
    for element in elements:
        if named.setdefault(text(element, "name"), element) is not element:
            raise ExportError(f"{label(element)} is defined twice")
    return named


class Fields:
    """Translates a field when it is first read, so that one which the model ignores cannot stop the export."""

    def __init__(
        self, root: Element, model: Element, name: str, earlier: Workspace | None, levels: Mapping[str, Sequence[str]]
    ) -> None:
        """`earlier` is what a first reading of the file found."""
        self.space = Workspace(name, earlier.matched if earlier else {})
        self.data = by_name(root.findall("DataDictionary/DataField"))
        self.mining = by_name(model.findall("MiningSchema/MiningField"))
        shared, local = "TransformationDictionary/DerivedField", "LocalTransformations/DerivedField"
        self.derived = by_name([*root.findall(shared), *model.findall(local)])
        self.defined = by_name(root.findall("TransformationDictionary/DefineFunction"))
        self.targets = [field for field, element in self.mining.items() if element.get("usageType") in _TARGETS]
        self.inputs: dict[str, Field] = {}
        self.values: dict[str, Value] = {}
        self._omissible, self._levels = earlier.tested if earlier else (), levels
        self._open: set[str] = set()
        self._operations = 0

    def __getitem__(self, name: str) -> Value:
        if name not in self.values:
            if name in self._open:
                raise FieldError(f"field {shown(name)} is derived from itself")
            self._open.add(name)
            with reading_field(name):
                self.values[name] = self.define(self.derived[name], {}) if name in self.derived else self._input(name)
            self._open.remove(name)
        return self.values[name]

    def _input(self, name: str) -> Value:
        if name not in self.data or name not in self.mining or name in self.targets:
            raise ExportError("it is neither an input in the MiningSchema nor a derived field")
        levels = [spell(level) for level in self._levels.get(name, ())]
        self.inputs[name] = Field(self.data[name], self.mining[name], self.space, name in self._omissible, levels)
        return self.inputs[name].value

    def define(self, element: Element, scope: Scope) -> Value:
        """The value of a DerivedField, OutputField or DefineFunction."""
        parts = [child for child in element if child.tag not in ("Value", "Interval", "ParameterField", "Decisions")]
        if len(parts) != 1:
            raise ExportError(f"{label(element)} must hold one expression, not {len(parts)}")
        kind = _declared_type(element)
        value = self._expression(parts[0], text(element, "name"), kind, scope)
        return self._converted(value, kind, text(element, "name")).as_declared(element)

    def _converted(self, value: Value, kind: ScalarType | None, name: str) -> Value:
        if kind is None or kind == value.type:
            return value
        if "text" in (kind, value.type) or kind == "boolean":
            if kind == "text" and value.type == "integer":
                return value  # its levels are then read as the integers that they spell
            raise ExportError(f"turning a {value.type} into a {kind} cannot be exported")
        if value.type == "boolean":
            return derived(build("indicator", value.text), kind, value)
        if kind == "integer":
            whole = build("floor", value.text)
            self.space.checks[build("or", value.is_absent, build("==", value.text, whole))] = name
            return replace(value, text=whole, type=kind)
        return replace(value, type=kind)

    def _expression(self, element: Element, name: str, kind: ScalarType | None, scope: Scope) -> Value:
        self._operations += 1
        if self._operations > MAX_OPERATIONS:
            raise ExportError(f"the derived fields take more than {MAX_OPERATIONS:,} operations")
        if element.tag == "Constant":
            return _constant(element, kind)
        if element.tag == "Apply":
            return self._apply(element, name, scope)
        if element.tag == "MapValues":
            return self._map_values(element, name, _declared_type(element) or kind or "text", scope)
        if element.tag not in ("FieldRef", "NormDiscrete", "NormContinuous", "Discretize"):
            raise ExportError(f"a {element.tag} cannot be exported; work it out beforehand and pass it as an input")
        source = self._field(element, scope)
        if element.tag == "NormContinuous":
            return replace(self._normalized(element, name, source), rounding=source.rounding and Rounding())
        if element.tag == "Discretize":
            value = self._discretized(element, name, _declared_type(element) or kind or "text", source)
        elif element.tag == "NormDiscrete":
            value = _dummy(element, source, by_level=not scope)
        else:
            value = source
        return self.space.or_else(value, source, element.get("mapMissingTo"))

    def _field(self, element: Element, scope: Scope) -> Value:
        name = text(element, "field")
        return scope[name] if name in scope else self[name]

    def _apply(self, element: Element, name: str, scope: Scope) -> Value:
        function = text(element, "function")
        arguments = [self._expression(child, name, None, scope) for child in element]
        if function == "substring":
            # SAS writes the parameter that holds the width as a Constant.
            arguments[1:] = [scope.get(one.constant or "", one) for one in arguments[1:]]
        if function in self.defined:
            parameters = self.defined[function].findall("ParameterField")
            if len(parameters) != len(arguments):
                raise ExportError(f"function {shown(function)} is given {len(arguments)} arguments")
            bound = {text(one, "name"): _passed(value, one) for one, value in zip(parameters, arguments, strict=True)}
            value = self.define(self.defined[function], bound)
        else:
            value = functions.apply(function.removeprefix("x-"), arguments, self.space)
        if "mapMissingTo" in element.attrib:
            if function in ("if", "isMissing", "isNotMissing"):
                raise ExportError(f"mapMissingTo on function {function} differs between PMML engines")
            value = self.space.or_else(value, derived("", value.type, *arguments), element.get("mapMissingTo"))
        return self.space.or_else(value, value, element.get("defaultValue"))

    def _normalized(self, element: Element, name: str, source: Value) -> Value:
        allow_only(element, ["LinearNorm"])
        points = [(number(point, "orig"), number(point, "norm")) for point in element]
        if len(points) < 2 or any(one[0] >= other[0] for one, other in pairwise(points)):
            raise ExportError("NormContinuous needs two or more LinearNorm points in increasing order")
        tail = _TAILS[choice(element, "outliers", _TAILS, "asIs")]
        (low, start), (high, end) = points[0], points[-1]
        if len(points) == 2:
            x = clip(source.text, low, high) if tail == "constant" else source.text
            line: str = build("+", start, build("*", standardized(x, low, high - low), end - start))
        else:
            key = {"type": "number", "match": "interpolate", "below": tail, "above": tail}
            key_cells = {**key, "cells": [spell(x) for x, _ in points]}
            line = self.space.lookup(name, [(source, key_cells)], [spell(y) for _, y in points], "number").text
        value = self.space.or_else(derived(line, "number", source), source, element.get("mapMissingTo"))
        if tail != "error":
            return value
        inside = within(source.text, Interval(low, high, True, True))
        return value.also_absent(build("not", build("or", source.is_absent, inside)))

    def _discretized(self, element: Element, name: str, kind: ScalarType, source: Value) -> Value:
        allow_only(element, ["DiscretizeBin"])
        bands = [interval(band) for band in element.findall("DiscretizeBin/Interval")]
        if len(bands) != len(element):
            raise ExportError("each DiscretizeBin needs one Interval")
        bins = [(band, text(part, "binValue")) for band, part in zip(bands, element, strict=True)]
        if rounding := source.rounding:
            bins = [(sent, result) for band, result in bins if (sent := rounding.band(band))]
            source = replace(source, text=rounding.start, type="number")
        cells, results = [band.spell() for band, _ in bins], [result for _, result in bins]
        keys = [(source, {"type": "number", "match": "range", "cells": cells})]
        return self.space.lookup(name, keys, results, kind, element.get("defaultValue"))

    def _map_values(self, element: Element, name: str, kind: ScalarType, scope: Scope) -> Value:
        pairs = [
            (self._field(pair, scope), column(text(pair, "column"))) for pair in element.findall("FieldColumnPair")
        ]
        output = column(text(element, "outputColumn"))
        try:
            rows = dict.fromkeys(
                (*(value.level(row[key]) for value, key in pairs), row[output]) for row in inline_rows(element)
            )
        except KeyError as error:
            raise ExportError(f"a row of its MapValues has no {error.args[0]}") from None
        if "defaultValue" in element.attrib:
            self.space.verbatim.update(source for value, _ in pairs if not value.levels for source in value.sources)
        keys = [(value, {"cells": [row[index] for row in rows]}) for index, (value, _) in enumerate(pairs)]
        value = self.space.lookup(name, keys, [row[-1] for row in rows], kind, element.get("defaultValue"))
        return self.space.or_else(value, derived("", kind, *(key for key, _ in pairs)), element.get("mapMissingTo"))


def _declared_type(element: Element) -> ScalarType | None:
    return TYPES[choice(element, "dataType", TYPES)] if "dataType" in element.attrib else None


def _passed(value: Value, parameter: Element) -> Value:
    widened = value.type == "integer" and _declared_type(parameter) == "number"
    return (replace(value, type="number") if widened else value).as_declared(parameter)


def _constant(element: Element, kind: ScalarType | None) -> Value:
    written = element.text or ""
    kind = _declared_type(element) or kind
    if element.get("missing") in ("true", "1") or (not written and kind != "text"):
        return Value("''" if kind == "text" else "0", kind or "number", ("True",), silent=True)
    if kind is None:
        try:
            read_number(written)
            kind = "integer" if written.strip().lstrip("+-").isdigit() else "number"
        except ValueError:
            kind = "text"
    value = Value(typed_literal(written, kind), kind, levels=(canonical(written, kind),) if written else ())
    return value.as_declared(element)


def _dummy(element: Element, source: Value, by_level: bool) -> Value:
    """Dummies of one field are gathered back into its table of levels, which refuses a level that it does not know."""
    level = source.level(text(element, "value"))
    value = derived(build("indicator", build("==", source.text, source.literal(level))), "number", source)
    if by_level and (source.levels or source.type == "text"):
        return replace(value, indicates=(text(element, "field"), level))
    return value
