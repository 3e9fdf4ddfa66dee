"""Revises a manual in its own YAML file, which is replaced only once the new text builds and passes its tests."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from exporter.authoring.building import build_manual
from exporter.authoring.declarations import Level
from exporter.authoring.document import Node
from exporter.authoring.editing import Span, encoding_of, has_anchor, with_setting, with_spans
from exporter.authoring.manual import Files
from exporter.authoring.mistakes import BuildError
from exporter.errors import ExportError
from exporter.shaping.rebalancing import added_levers, constant_of, levers, shifted
from exporter.shaping.reissuing import Reissued, Release, Repriced, at_new_prices
from rating_engine.atomic import atomic_path
from rating_engine.plan.plans import Plan
from rating_engine.plan.values import spell


class Revision:
    """The manual must build as it stands, so that no failing test quote is overwritten unless `stale_tests` asks."""

    def __init__(self, folder: str | os.PathLike[str], stale_tests: bool = False) -> None:
        self.path = Files(folder).manual
        self._data = self.path.read_bytes()
        self._encoding = encoding_of(self._data)
        self.built = build_manual(self.path, text=self._data, stale_tests=stale_tests)
        self.text = self._data.decode(self._encoding)

    def move(self, names: list[str], shift: float) -> None:
        """A step that is a number of its own is retyped where it stands. Anything else is moved under `rate_level`."""
        plan, written = self.built.plan, self.built.written
        parts = levers(plan)
        stated = {parts[name]: (name, level) for name, level in self.built.heading.rate_level.items()}
        constants = {step.name: step.formula for step in shifted(plan, dict.fromkeys(names, shift)).steps}
        steps = [entry for entry in written.sections["steps"] if entry.name in names and entry.name not in stated]
        retyped = {}
        for entry in steps:
            span = self._span(entry.node.at("formula"))
            is_constant = any(step.name == entry.name and constant_of(step) for step in plan.steps)
            others = (other for other in written.sections["steps"] if other is not entry)
            is_shared = any(self._span(other.node.at("formula")) == span for other in others)
            if span and is_constant and not is_shared and not has_anchor(self.text, span):
                retyped[entry.name] = span
        self.text = with_spans(self.text, [(span, constants[name]) for name, span in retyped.items()])
        for name in (name for name in names if name not in retyped):
            name, before = stated.get(part := parts[name], (name, Level()))
            if part in added_levers(plan):
                self.set("rate_level", {name: {"add": _digits(float(before.add or 0) + shift)}})
            else:
                factor = _digits(float(before.factor or 1) * math.exp(shift))
                is_named = "factor" in written.heading.at("rate_level", name).settings
                self.set("rate_level", {name: {"factor": factor} if is_named else factor})

    def set(self, name: str, value: Any) -> None:
        self.text = with_setting(self.text, (name,), value)

    def finish(self, release: Release, describe: Callable[[Plan], str], save: Callable[[Plan], None]) -> Reissued:
        """`describe` may refuse the new plan. `save` is called with it before the manual is replaced."""
        if release.version is not None:
            self.set("version", release.version)
        if (dates := release.dates(self.built.plan)) and dates != self.built.plan.effective:
            is_short = not dates.renewal and "renewal" not in self.built.written.heading.at("effective").settings
            both = {"new_business": dates.new_business, "renewal": dates.renewal or dates.new_business}
            self.set("effective", dates.new_business if is_short else both)
        try:
            draft = build_manual(self.path, text=self.text.encode(self._encoding), stale_tests=True)
            description = describe(draft.plan)
            _, repriced = at_new_prices(draft.plan, list(draft.plan.cases))
            tests = {entry.name: entry.node for entry in draft.written.sections["tests"]}
            self.text = with_spans(self.text, list(self._expectations(tests, repriced)))
            plan = build_manual(self.path, text=self.text.encode(self._encoding)).plan if repriced else draft.plan
        except BuildError as error:
            raise ExportError(f"{self.path.name} was left as it is, because once revised {error}") from None
        if _without_expectations(plan) != _without_expectations(draft.plan):
            raise ExportError(
                f"{self.path.name} was left as it is: a test quote expects a value that it uses elsewhere"
            )
        with atomic_path(self.path) as temporary:
            temporary.write_bytes(self.text.encode(self._encoding))
            if self.path.read_bytes() != self._data:
                raise ExportError(f"{self.path.name} was changed by something else meanwhile, and was left as it is")
            save(plan)
        return Reissued(plan, description, repriced)

    def _expectations(self, tests: Mapping[str, Node], repriced: list[Repriced]) -> Iterator[tuple[Span, str]]:
        for each in repriced:
            expected = {name.replace(".", "_"): node for name, node in tests[each.test].at("expect").settings.items()}
            node = expected[each.path[0]]
            for item in each.path[1:]:
                node = node.at(int(item) - 1 if isinstance(node.value, list) else item)
            if (span := self._span(node)) is None:
                raise ExportError(
                    f"{self.path.name} was left as it is: test quote {each}, but {node.line.place} does not hold that "
                    "value in plain text"
                )
            places = 1 - math.floor(math.log10(each.tolerance)) if each.tolerance else None
            yield span, spell(each.new if places is None else round(each.new, places))

    def _span(self, node: Node) -> Span | None:
        """None for a value that comes from another file or from a set, or is a block of lines."""
        start, end = node.line.span
        is_here = node.line.file == self.path.name and self.text[start:end] == node.value
        return (start, end) if is_here and "\n" not in self.text[start:end] else None


def _digits(number: float) -> str:
    """Six decimal places, or six significant digits if that is more."""
    return f"{number:.{6 - min(math.floor(math.log10(abs(number) or 1)) + 1, 0)}f}"


def _without_expectations(plan: Plan) -> Plan:
    return plan.replace(cases=[case.replace(expected={}) for case in plan.cases])
