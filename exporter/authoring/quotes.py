"""Runs a manual's test quotes, and turns them into the plan's verification cases."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from exporter.authoring.declarations import Entry, QuoteSettings, declared
from exporter.authoring.inputs import typed_value
from exporter.authoring.manual import INSIDE, Files
from exporter.authoring.mistakes import Mistakes
from exporter.errors import ExportError
from exporter.tables.cells import read_decimal
from rating_engine.errors import PolicyError
from rating_engine.plan.expressions.analysis import Output
from rating_engine.plan.expressions.formula import lists_to
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.files.json_form import read_json
from rating_engine.plan.schema import Case, Input
from rating_engine.plan.values import TYPE_NAMES, spell
from rating_engine.plan.wording import shown
from rating_engine.results import Quote
from rating_engine.scoring.cases import Mismatch, mismatches
from rating_engine.scoring.engine import Engine

Path = tuple[str | int, ...]
NEW_PRICES = "If the rates were meant to change, `rating-export build --update-tests` writes the new prices in."


class QuoteTest:
    """One test. Its settings are read with the rest of the manual, but it runs only once the plan is sound."""

    def __init__(self, entry: Entry, mistakes: Mistakes) -> None:
        self.entry, self.mistakes = entry, mistakes
        self.settings = declared(QuoteSettings, entry, mistakes)
        self.has_other_prices = False

    def run(self, engine: Engine, files: Files, is_stale: bool = False) -> Case | None:
        """A test that `is_stale` is about to be given new prices, so only its status must hold."""
        if (settings := self.settings) is None:
            return None
        known = len(self.mistakes)
        case = self._case(settings, engine, files)
        if case is None or len(self.mistakes) > known:
            return None
        try:
            quote = engine.quote(case.policy)
        except PolicyError as error:
            if settings.status != "invalid":
                self._add(("policy",), f"the policy is invalid: {error}")
            elif settings.refused not in ("", *(refusal.field for refusal in error.refusals)):
                self._add(("refused",), f"the policy is refused for {error}, not for {settings.refused}")
            return case
        if self._has_status(quote, settings):
            if quote and not case.expected:
                self._add((), f"expects nothing; the quote has {_listed(quote)}")
            for mismatch in () if is_stale else mismatches(case, quote):
                path = ("expect", mismatch.output)
                found = f"{mismatch.output} is {_listed(mismatch.actual)}, not {_listed(mismatch.expected)}"
                hint = "; it is not rounded, so allow for that with within" if _is_close(mismatch, settings) else ""
                self._add(path, found + hint)
                self.has_other_prices |= not hint
        return case

    def _add(self, path: Path, message: str) -> None:
        self.mistakes.add(self.entry.node.at(*path).line, f"test {shown(self.entry.name)}: {message}")

    def _has_status(self, quote: Quote, settings: QuoteSettings) -> bool:
        rules = sorted({reason.rule for reason in quote.reasons})
        if quote.status != settings.status:
            by = f" by {', '.join(rules)}" if rules else ""
            self._add(("status",), f"the policy is {quote.status}{by}, not {settings.status}")
        elif settings.reasons is not None and rules != sorted(name.replace(".", INSIDE) for name in settings.reasons):
            self._add(("reasons",), f"the rules that apply are [{', '.join(rules)}]")
        return quote.status == settings.status

    def _case(self, settings: QuoteSettings, engine: Engine, files: Files) -> Case | None:
        if settings.expect and settings.status in ("declined", "invalid"):
            self._add(("expect",), f"a policy that is {settings.status} has no outputs to expect")
        if settings.refused and settings.status != "invalid":
            self._add(("refused",), "refused needs status: invalid")
        outputs = {output.name: output for output in engine.outputs}
        expected = dict(self._expected(settings.expect, outputs))
        floats = [name for name in expected if outputs[name].type == "number"]
        if settings.within is not None and not floats:
            self._add(("within",), "within is for outputs that are not rounded; an amount must match exactly")
        try:
            return Case(
                name=self.entry.name,
                policy=self._policy(settings.policy, engine.plan.inputs, files),
                status=settings.status,
                expected=expected,
                tolerances={} if settings.within is None else dict.fromkeys(floats, float(settings.within)),
            )
        except (ExportError, OSError) as error:
            self._add(("policy",), str(error))
        except ValidationError:
            self._add(("policy",), "the policy must be its fields with their values, or a JSON file of them")
        return None

    def _policy(self, policy: Any, inputs: Sequence[Input], files: Files) -> Any:
        if not isinstance(policy, str):
            return self._record(policy, inputs, ("policy",))
        try:
            return read_json(files.find(policy).read_bytes())
        except ValueError as error:
            raise ExportError(f"{policy} {error}") from None

    def _record(self, record: Any, inputs: Sequence[Input], path: Path) -> Any:
        """Gives each value its input's type. What does not fit stays text, for the engine to refuse."""
        if not isinstance(record, dict):
            return record
        declarations = {item.label: item for item in inputs}
        typed = dict(record)
        for label, value in record.items():
            if (item := declarations.get(label)) is None:
                self._add((*path, label), f"{label} is not an input{suggestion(label, declarations)}")
            elif value in ("null", "~"):
                typed[label] = None
            elif item.type == "list" and isinstance(value, list):
                typed[label] = [self._record(one, item.fields, (*path, label, at)) for at, one in enumerate(value)]
            elif item.type in ("number", "integer", "boolean") and isinstance(value, str):
                with suppress(ValueError):
                    typed[label] = typed_value(value, item.type)
        return typed

    def _expected(self, expect: Mapping[str, Any], outputs: Mapping[str, Output]) -> Iterator[tuple[str, Any]]:
        for name, value in expect.items():
            if (output := outputs.get(name.replace(".", "_"))) is None:
                self._add(("expect", name), f"{name} is not an output{suggestion(name, outputs)}")
            else:
                yield output.name, self._by_id(value, output, lists_to(output.each), ("expect", name))

    def _by_id(self, value: Any, output: Output, lists: Sequence[str], path: Path) -> Any:
        """One level of ids for each list on the way to an output. A list without ids is keyed by position."""
        if lists and isinstance(value, list):
            value = {str(position): one for position, one in enumerate(value, 1)}
        if bool(lists) != isinstance(value, dict):
            form = f"a value for each of {lists[0]}, by id" if lists else "one value"
            self._add(path, f"{'.'.join(map(str, path[1:]))} has {form}")
            return None
        if lists:
            return {item: self._by_id(one, output, lists[1:], (*path, item)) for item, one in value.items()}
        return self._value(value, output, path)

    def _value(self, text: Any, output: Output, path: Path) -> Any:
        kind = "number" if output.type == "amount" else output.type
        try:
            if not isinstance(text, str):
                raise ValueError
            if output.type == "amount":
                amount = read_decimal(text)
                padded = f"{amount:.{max(output.places, 0)}f}"
                return padded if Decimal(padded) == amount else f"{amount:f}"
            value = typed_value(text, kind)
        except ValueError:
            self._add(path, f"{output.name} is {TYPE_NAMES[kind]}, not {shown(text)}")
            return None
        return spell(value) if kind == "date" else value


def _listed(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_listed(item)}" for name, item in value.items()) + "}"
    return spell(value) if isinstance(value, float | bool) else str(value)


def _is_close(mismatch: Mismatch, settings: QuoteSettings) -> bool:
    actual, expected = mismatch.actual, mismatch.expected
    floats = isinstance(actual, float) and isinstance(expected, float)
    return floats and settings.within is None and abs(actual - expected) <= 0.01 * abs(expected)
