"""A DataField and its MiningField as a plan input, with their rules for missing, invalid and outlying values."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

from exporter.errors import ExportError
from exporter.sources.pmml.document import choice, label, number, text
from exporter.sources.pmml.floats import Rounding, as_printed, single
from exporter.sources.pmml.values import TYPES, Value, Workspace, interval, is_among, is_within, numeral
from rating_engine.plan.schema import Input
from rating_engine.plan.values import Interval

_INVALID = ("returnInvalid", "asIs", "asMissing", "asValue")
_OUTLIERS = ("asIs", "asMissingValues", "asExtremeValues")


class Field:
    """One input. `lenient` says that a derived field has a rule for its absence, so that it may be left out."""

    def __init__(self, data: Element, mining: Element, space: Workspace, lenient: bool, levels: Sequence[str]) -> None:
        self.mining, self.space = mining, space
        self.column = text(data, "name")
        self.type = TYPES[choice(data, "dataType", TYPES)]
        self.name = space.name(self.column)
        rounding = Rounding(self.name, single, True) if data.get("dataType") == "float" else None
        self.raw = Value(self.name, self.type, sources=frozenset([self.column]), rounding=rounding)
        self.valid = tuple(dict.fromkeys((*self._listed(data, "valid"), *map(self.raw.level, levels))))
        self.invalid, self.sentinels = self._listed(data, "invalid"), self._listed(data, "missing")
        self.bands = [self._as_sent(interval(element)) for element in data.findall("Interval")]
        self.raw = replace(self.raw, levels=self.valid)

        must_be_given = mining.get("missingValueTreatment") == "returnInvalid"
        self.default = None if must_be_given else self._replacement("missingValueReplacement")
        self.optional = lenient and not must_be_given and self.default is None
        self.treatment = choice(mining, "invalidValueTreatment", _INVALID, "returnInvalid")
        self.substitute = self.default if self.treatment == "asMissing" else None
        if self.treatment == "asValue" or (self.treatment == "asIs" and "invalidValueReplacement" in mining.attrib):
            self.treatment = "asValue"
            self.substitute = self.raw.level(text(mining, "invalidValueReplacement"))
        if self.treatment == "asMissing" and self.default is None and not self.optional:
            self.treatment = "returnInvalid"

        self.bounds: dict[str, Any] = {}
        if self.treatment == "returnInvalid":
            self._refuse_invalid()
        else:
            space.verbatim.add(self.column)
        value = self._treated()
        ordinal = mining.get("optype", data.get("optype")) == "ordinal"
        order = self._listed(data, "valid") if ordinal else ()
        self.value = replace(value, order=order, rounding=rounding and rounding._replace(start=value.text))

    def declaration(self) -> Input:
        column = "" if self.name == self.column else self.column
        return Input(
            name=self.name,
            type=self.type,
            column=column,
            optional=self.optional,
            default=self.default,
            verbatim=self.type == "text" and self.column in self.space.verbatim,
            **self.bounds,
        )

    def _as_sent(self, band: Interval) -> Interval:
        """A float's limits are often written out in full, which would leave the limit itself outside."""
        if not self.raw.rounding:
            return band
        return Interval(as_printed(band.low), as_printed(band.high), band.low_closed, band.high_closed)

    def _listed(self, data: Element, kind: str) -> tuple[str, ...]:
        levels = []
        for element in data.findall("Value"):
            if choice(element, "property", ("valid", "invalid", "missing"), "valid") == kind:
                with suppress(ExportError):  # a blank is missing anyway, and an "NA" is refused as no number
                    levels.append(self.raw.level(element.get("value", "")))
        return tuple(dict.fromkeys(levels))

    def _replacement(self, attribute: str) -> str | None:
        written = self.mining.get(attribute)
        return None if written is None else self.raw.level(written)

    def _validity(self) -> str:
        """The condition that a given value is valid, or "" if all are."""
        allowed = [is_within(self.name, band) for band in self.bands]
        allowed += [is_among(self.raw, self.valid)] if self.valid else []
        conditions = [f"({' or '.join(allowed)})"] if allowed else []
        conditions += [f"not {is_among(self.raw, self.invalid)}"] if self.invalid else []
        return f"({' and '.join(conditions)})" if conditions else ""

    def _refuse_invalid(self) -> None:
        """By the input's own declaration where that can say it, because its messages are the clearest."""
        may_be_missing = self.optional or self.default is not None
        if self.valid and not self.bands:
            extra = (*self.sentinels, *filter(None, [self.default])) if may_be_missing else ()
            self.bounds = {"values": tuple(dict.fromkeys((*self.valid, *extra)))}
            if not may_be_missing:
                self.sentinels = ()
            return
        if len(self.bands) == 1 and not (self.valid or self.invalid or self.sentinels):
            low, high = _ends(self.bands[0])
            if self.default is None or low <= float(self.default) <= high:
                self.bounds = {end: bound for end, bound in (("min", low), ("max", high)) if math.isfinite(bound)}
                return
        if validity := self._validity():
            self.space.checks[" or ".join((*self._missing(), validity))] = self.column

    def _missing(self) -> tuple[str, ...]:
        left_out = (f"missing({self.name})",) if self.optional or self.default is not None else ()
        return (*left_out, is_among(self.raw, self.sentinels)) if self.sentinels else left_out

    def _treated(self) -> Value:
        value = replace(self.raw, open=self.treatment == "asIs" and bool(self.valid))
        if self.default is not None and self.valid:
            value = replace(value, levels=tuple(dict.fromkeys((*self.valid, self.default))))
        outliers = choice(self.mining, "outliers", _OUTLIERS, "asIs")
        if self.substitute is not None and self.valid and not self.bands and outliers == "asIs":
            return self._substituted()
        value = replace(value, absent=self._missing(), silent=bool(self.sentinels))
        validity = self._validity() if self.treatment in ("asMissing", "asValue") else ""
        if validity and self.treatment == "asMissing":
            value = value.also_absent(f"not {validity}")
        if outliers != "asIs":
            value = self._with_outliers(value, outliers, validity if self.treatment == "asValue" else "")
        if validity and self.treatment == "asValue":
            value = replace(value, text=f"({value.text} if {validity} else {value.literal(str(self.substitute))})")
        if self.default is None:
            return value
        if value.text == self.name and not value.silent:
            return replace(value, absent=())  # the input's default does it all
        return self.space.or_else(value, replace(value, sources=frozenset()), self.default)

    def _substituted(self) -> Value:
        """A table holds any number of levels, and a result notes its fallback."""
        rows = {level: level for level in self.valid}
        if self.default is not None:
            if self.default not in rows and self.default != self.substitute:
                cause = "has different replacements for missing and invalid values, and the first is not a valid value"
                raise ExportError(f"{label(self.mining)} {cause}; list it in the DataField")
            rows |= dict.fromkeys(self.sentinels, self.default)
        key = (
            self.raw
            if self.default is not None
            else replace(self.raw, absent=self._missing(), silent=bool(self.sentinels))
        )
        keys = [(key, {"cells": list(rows)})]
        return self.space.lookup(f"{self.column}_valid", keys, list(rows.values()), self.type, self.substitute)

    def _with_outliers(self, value: Value, outliers: str, validity: str) -> Value:
        if self.type not in ("number", "integer"):
            raise ExportError(f"{label(self.mining)} has a rule for outliers, but is not a number")
        low, high = number(self.mining, "lowValue", -math.inf), number(self.mining, "highValue", math.inf)
        if outliers == "asMissingValues":
            outside = f"not {is_within(self.name, self._as_sent(Interval(low, high, True, True)))}"
            return value.also_absent(f"({validity} and {outside})" if validity else outside)
        clipped = f"max({self.name}, {numeral(low)})" if math.isfinite(low) else self.name
        clipped = f"min({clipped}, {numeral(high)})" if math.isfinite(high) else clipped
        whole = all(math.isinf(end) or end.is_integer() for end in (low, high))
        return replace(value, text=clipped, type=self.type if whole else "number")


def _ends(band: Interval) -> tuple[float, float]:
    """The first and last numbers inside."""
    start, stop = band.span("number")
    return start, stop if math.isinf(stop) else math.nextafter(stop, -math.inf)
