"""A DataField and its MiningField as a plan input, with their rules for missing, invalid and outlying values."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

from exporter.errors import ExportError
from exporter.expressions import build, choose, clip, plain_literal, within
from exporter.recovery.inputs import column_input
from exporter.sources.pmml.document import choice, label, number, text
from exporter.sources.pmml.floats import Rounding, as_printed, single
from exporter.sources.pmml.values import TYPES, Value, Workspace, interval, is_among
from rating_engine.plan.schema import Input
from rating_engine.plan.values import Interval

_INVALID = ("returnInvalid", "asIs", "asMissing", "asValue")
_OUTLIERS = ("asIs", "asMissingValues", "asExtremeValues")


class Field:
    """One input. `omissible` says that a derived field has a rule for its absence, so that it may be left out."""

    def __init__(
        self, data: Element, mining: Element, space: Workspace, omissible: bool, levels: Sequence[str]
    ) -> None:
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
        self.optional = omissible and not must_be_given and self.default is None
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
        verbatim = self.type == "text" and self.column in self.space.verbatim
        rules = {"optional": self.optional, "default": self.default, "verbatim": verbatim, **self.bounds}
        return column_input(self.name, self.column, self.type, **rules)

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
        allowed: list[str] = [within(self.name, band) for band in self.bands]
        allowed += [is_among(self.raw, self.valid)] if self.valid else []
        conditions = [build("or", *allowed)] if allowed else []
        conditions += [build("not", is_among(self.raw, self.invalid))] if self.invalid else []
        return build("and", *conditions) if conditions else ""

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
            low, stop = self.bands[0].span("number")
            high = stop if math.isinf(stop) else math.nextafter(stop, -math.inf)  # the last number inside
            if self.default is None or low <= float(self.default) <= high:
                self.bounds = {end: bound for end, bound in (("min", low), ("max", high)) if math.isfinite(bound)}
                return
        if validity := self._validity():
            self.space.checks[build("or", *self._missing(), validity)] = self.column

    def _missing(self) -> tuple[str, ...]:
        left_out = (build("missing", self.name),) if self.optional or self.default is not None else ()
        return (*left_out, is_among(self.raw, self.sentinels)) if self.sentinels else left_out

    def _where_given(self, value: Value) -> Value:
        return replace(value, absent=self._missing(), silent=bool(self.sentinels))

    def _treated(self) -> Value:
        value = replace(self.raw, open=self.treatment == "asIs" and bool(self.valid))
        if self.default is not None and self.valid:
            value = replace(value, levels=tuple(dict.fromkeys((*self.valid, self.default))))
        outliers = choice(self.mining, "outliers", _OUTLIERS, "asIs")
        if self.substitute is not None and self.valid and not self.bands and outliers == "asIs":
            return self._substituted()
        value = self._where_given(value)
        validity = self._validity() if self.treatment in ("asMissing", "asValue") else ""
        if validity and self.treatment == "asMissing":
            value = value.also_absent(build("not", validity))
        if outliers != "asIs":
            value = self._with_outliers(value, outliers, validity if self.treatment == "asValue" else "")
        if validity and self.treatment == "asValue":
            value = replace(value, text=choose(validity, value.text, value.literal(str(self.substitute))))
        if self.default is None:
            return value
        if value.text == self.name and not value.silent:
            return replace(value, absent=())  # the input's default does it all
        return self.space.or_else(value, replace(value, sources=frozenset()), self.default)

    def _substituted(self) -> Value:
        """Replaces an invalid value through a table, which holds any number of levels and notes its fallback."""
        rows = {level: level for level in self.valid}
        if self.default is not None:
            if self.default not in rows and self.default != self.substitute:
                cause = "has different replacements for missing and invalid values, and the first is not a valid value"
                raise ExportError(f"{label(self.mining)} {cause}; list it in the DataField")
            rows |= dict.fromkeys(self.sentinels, self.default)
        key = self.raw if self.default is not None else self._where_given(self.raw)
        keys = [(key, {"cells": list(rows)})]
        return self.space.lookup(f"{self.column}_valid", keys, list(rows.values()), self.type, self.substitute)

    def _with_outliers(self, value: Value, outliers: str, validity: str) -> Value:
        if self.type not in ("number", "integer"):
            raise ExportError(f"{label(self.mining)} has a rule for outliers, but is not a number")
        low, high = number(self.mining, "lowValue", -math.inf), number(self.mining, "highValue", math.inf)
        if outliers == "asMissingValues":
            outside = build("not", within(self.name, self._as_sent(Interval(low, high, True, True))))
            return value.also_absent(build("and", validity, outside) if validity else outside)
        clipped = clip(self.name, *(plain_literal(end) if math.isfinite(end) else None for end in (low, high)))
        whole = all(math.isinf(end) or end.is_integer() for end in (low, high))
        return replace(value, text=clipped, type=self.type if whole else "number")
