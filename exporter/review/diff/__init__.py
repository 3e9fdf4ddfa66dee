"""What changed between two plans, in relativities and steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from exporter.analysis.plans import PlanOrPath, as_plan, listed
from exporter.analysis.terms import MARKS, PlacedTerm, change_text, placed_terms, scale_name, shown
from exporter.review.diff.feature_terms import remarks_on, splits_by_input
from exporter.review.diff.terms import comparable, compare
from exporter.review.grids import describe_term, extents_of
from exporter.review.listings import Listing, column_cells
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Model, Part, Rule, Step, Table
from rating_engine.plan.summary import describe_feature_term
from rating_engine.plan.values import spell
from rating_engine.plan.wording import counted

NOISE = 1e-12
Named = TypeVar("Named", Input, Table, Model, Step, Rule, PlacedTerm)


class Value(NamedTuple):
    """A relativity or table cell in both plans; None where a plan has none. `change` is a share of the old."""

    level: str
    old: float | str | None
    new: float | str | None
    change: float | None


@dataclass(frozen=True)
class Difference:
    kind: str
    name: str
    summary: str
    values: list[Value] = field(default_factory=list)
    curve: bool = False

    def text(self, most: int) -> str:
        """The largest changes, in their own order; of a curve, an even spread and the largest."""
        sizes = [np.inf if value.change is None else abs(value.change) for value in self.values]
        kept = np.argsort(np.negative(sizes), kind="stable")[:most]
        if self.curve and len(sizes) > most:
            kept = np.union1d(np.arange(0, len(sizes), -(-len(sizes) // max(most - 1, 1))), kept[:1])
        rows = [self.values[index] for index in np.sort(kept)]
        spec = ".4f" if self.kind == "term" else ""
        note = f"and {len(sizes) - len(rows):,} more" if len(sizes) > len(rows) and not self.curve else ""
        cells = [
            (level, "none" if old is None else old, "none" if new is None else new, x) for level, old, new, x in rows
        ]
        listing = Listing(["", "Old", "New", "Change"], cells, {"Old": spec, "New": spec, "Change": "+.2%"}, note)
        return f"{self.kind} {self.name}: {self.summary}" + (f"\n{listing}" if rows else "")


class Diff(list[Difference]):
    """Every difference between two plans. It is empty if they differ at most in their cases and history."""

    def text(self, most: int = 12) -> str:
        return "\n".join(each.text(most) for each in self) or "The plans do not differ, cases and history apart."

    def __str__(self) -> str:
        return self.text()


def diff(old: PlanOrPath, new: PlanOrPath) -> Diff:
    check_plan(old := as_plan(old))
    check_plan(new := as_plan(new))
    found = Diff()
    settings = _fields(old, new, "inputs", "tables", "models", "steps", "rules", "cases", "history", "outputs")
    if old.output_names != new.output_names:
        settings.append(f"outputs {_shown(old.output_names)} → {_shown(new.output_names)}")
    if settings:
        found.append(Difference("plan", new.name, "; ".join(settings)))
    found += _inputs(old.inputs, new.inputs)
    for name, before, after in _pairs(old.models, new.models):
        found += _model(old, new, name, before, after)
    for name, a, b in _pairs(old.tables, new.tables):
        if a and b:
            found += _table(a, b)
        elif table := a or b:
            found.append(Difference("table", name, f"{'added' if b else 'removed'}, with {counted(table.size, 'row')}"))
    for kind, pairs in (("step", _pairs(old.steps, new.steps)), ("rule", _pairs(old.rules, new.rules))):
        found += (Difference(kind, name, _summary(a, b)) for name, a, b in pairs)
    return found


def _pairs(old: Sequence[Named], new: Sequence[Named]) -> list[tuple[str, Named | None, Named | None]]:
    """The parts that differ, by name."""
    before, after = ({part.name: part for part in parts} for parts in (old, new))
    return [(name, before.get(name), after.get(name)) for name in after | before if before.get(name) != after.get(name)]


def _shown(value: Any) -> str:
    if isinstance(value, Part):
        return f"({', '.join(f'{name} {_shown(each)}' for name, each in value if each)})"
    if isinstance(value, tuple):
        return listed([_shown(each) for each in value])
    return "none" if value in (None, "") else spell(value)


def _fields(old: Part, new: Part, *skipped: str) -> list[str]:
    changes = []
    for (name, before), (_, after) in zip(old, new, strict=True):
        if name in skipped or before == after:
            continue
        if name == "values" and before and after and set(before) != set(after):
            moves = (("gains", set(after) - set(before)), ("loses", set(before) - set(after)))
            changes += [f"{verb} the values {listed(sorted(values))}" for verb, values in moves if values]
        elif name == "max_items":  # 0 stands for no limit
            changes.append(f"{name} {_shown(before or None)} → {_shown(after or None)}")
        else:
            changes.append(f"{name} {_shown(before)} → {_shown(after)}")
    return changes


def _summary(old: Part | None, new: Part | None) -> str:
    if old and new:
        return "; ".join(_fields(old, new, "fields"))
    part = old or new
    assert part
    details = ", ".join(f"{name} {_shown(value)}" for name, value in part if value and name not in ("name", "fields"))
    return f"{'added' if new else 'removed'}, with {details}"


def _inputs(old: Sequence[Input], new: Sequence[Input], prefix: str = "") -> Iterator[Difference]:
    for name, before, after in _pairs(old, new):
        if summary := _summary(before, after):
            yield Difference("input", prefix + name, summary)
        yield from _inputs(before.fields if before else (), after.fields if after else (), f"{prefix}{name}.")


def _model(old: Plan, new: Plan, name: str, before: Model | None, after: Model | None) -> Iterator[Difference]:
    if not (before and after):
        model = before or after
        assert model
        terms = listed(model.term_names)
        yield Difference("model", name, f"{'added' if after else 'removed'}, with the terms {terms}")
        return
    changes = _fields(
        before, after, "terms", "forests", "networks", "source", *["intercept"] * (before.link == after.link == "log")
    )
    if before.link == after.link == "log" and before.intercept != after.intercept:
        rates = " → ".join(f"{float(shown(model, model.intercept)):.6g}" for model in (before, after))
        changes.append(f"base rate {rates} ({change_text(after, after.intercept - before.intercept)})")
    if changes:
        yield Difference("model", name, "; ".join(changes))
    olds, news = placed_terms(check_plan(old), before), placed_terms(check_plan(new), after)
    for term, a, b in _pairs(olds, news):
        if a and b and (a.term != b.term or a.model.link != b.model.link):
            yield _term(a, b)
        elif not (a and b) and (placed := a or b):
            summary = f"{'added' if b else 'removed'}: {describe_term(placed)}"
            if placed.is_table:
                low, high = shown(placed.model, [np.nanmin(placed.effects), np.nanmax(placed.effects)])
                summary += f"; {scale_name(placed.model)} from {low:.4f} to {high:.4f}"
            yield Difference("term", term, summary)
    yield from _feature_terms(old, new, before, after)


def _feature_terms(old_plan: Plan, new_plan: Plan, old: Model, new: Model) -> Iterator[Difference]:
    before, after = ({term.name: term for term in model.feature_terms.values()} for model in (old, new))
    for name, term in (before | after).items():
        a, b = before.get(name), after.get(name)
        kind, values = type(term).__name__.lower(), []
        if a == b:
            continue
        had = splits_by_input(check_plan(old_plan), old, a) if a else {}
        has = splits_by_input(check_plan(new_plan), new, b) if b else {}
        if a and b:
            summary = "; ".join(remarks_on(a, b, had, has))
            counts = ((of, float(had.get(of, 0)), float(has.get(of, 0))) for of in {**has, **had})
            values = [Value(f"splits on {of}", x, y, y / x - 1 if x else None) for of, x, y in counts if x != y]
        else:
            summary = f"{'added' if b else 'removed'}: {describe_feature_term(term)}, reading {listed([*had, *has])}"
        yield Difference(kind, f"{new.name}.{name}", summary, values)


def _term(a: PlacedTerm, b: PlacedTerm) -> Difference:
    remarks = _fields(a.term, b.term, "axes", "coefficients", "standard_errors", "covariance", "credibility", *MARKS)
    for mark, words in MARKS.items():
        had, has = (placed.cell_names(getattr(placed.term, mark)) for placed in (a, b))
        for when, cells, others in (("no longer", had, set(has)), ("now", has, set(had))):
            if moved := [cell for cell in cells if cell not in others]:
                remarks.append(f"{when} marked as {words}: {listed(moved)}")
    if describe_term(a) != describe_term(b):
        remarks.append(f"was {describe_term(a)}; now {describe_term(b)}")
    else:
        for x, y in zip(a.term.axes, b.term.axes, strict=True):
            remarks += [] if x.levels else _fields(x.basis, y.basis)
    if not comparable(a, b) or a.model.link != b.model.link:
        return Difference("term", b.name, "; ".join([*remarks, "the two cannot be compared value by value"]))
    extents = [extents_of(a), extents_of(b)]
    labels, before, after = compare(a, b, extents)
    moves = after - before
    changed = (np.abs(moves) > NOISE) | (np.isnan(before) != np.isnan(after))
    model = b.model
    shares = np.expm1(moves) if model.link == "log" else moves * np.nan
    figures = np.stack([shown(model, before), shown(model, after), shares], axis=-1)[changed]
    names = (" × ".join(labels[axis][at] for axis, at in enumerate(cell)) for cell in np.argwhere(changed).tolist())
    known = np.ma.masked_where(np.isnan(figures), figures).tolist()  # with None for NaN
    values = [Value(name, *row) for name, row in zip(names, known, strict=True)]
    common = moves[np.isfinite(moves)]
    if len(common) > 1 and np.ptp(common) < 1e-9 and abs(common[0]) > NOISE:
        remarks.append(
            f"every {scale_name(model)} moves by {change_text(model, common[0])}, so their shape is the same"
        )
    elif len(common) and np.abs(common).max() > NOISE:
        remarks.append(f"changes run from {change_text(model, common.min())} to {change_text(model, common.max())}")
    elif values:
        remarks.append("only the values that it takes differ")
    else:
        remarks.append(f"no {scale_name(model)} changes" + ("" if a.is_table and b.is_table else " over its range"))
    return Difference("term", b.name, "; ".join(remarks), values, curve=not (a.is_table and b.is_table))


def _table(old: Table, new: Table) -> Iterator[Difference]:
    remarks = _fields(old, new, "keys", "columns", "file", "file_rows", "notes")
    for when, own, other in (("no longer", old, new), ("now", new, old)):
        for message, rows in _noted_rows(own).items():
            if moved := sorted(rows - _noted_rows(other).get(message, set())):
                remarks.append(f"{when} noted “{message}”: {listed(moved)}")
    for kind, skipped in (("keys", ["cells"]), ("columns", ["numbers", "texts", "blanks", "shares"])):
        olds, news = ({part.name: part for part in getattr(table, kind)} for table in (old, new))
        if (list(olds) != list(news)) if kind == "keys" else (olds.keys() != news.keys()):
            remarks.append(f"{kind} {listed(list(olds))} → {listed(list(news))}")
        remarks += [f"{name}: {x}" for name in news if name in olds for x in _fields(olds[name], news[name], *skipped)]
    before, after = _cells(old), _cells(new)
    values = []
    for (row, column), (x, y) in {at: (before.get(at), after.get(at)) for at in after | before}.items():
        if x != y:
            label = [" × ".join(row), column if len(new.columns) > 1 or not row else ""]
            change = y / x - 1 if isinstance(x, float) and isinstance(y, float) and x else None
            values.append(Value(": ".join(filter(None, label)), x, y, change))
    rows_before, rows_after = ({row for row, _ in cells} for cells in (before, after))
    counts = {
        "values change": sum(before[at] != after[at] for at in before.keys() & after.keys()),
        "rows added": len(rows_after - rows_before),
        "rows removed": len(rows_before - rows_after),
    }
    remarks += [f"{what}: {count:,}" for what, count in counts.items() if count]
    if remarks:
        yield Difference("table", new.name, "; ".join(remarks), values)


def _noted_rows(table: Table) -> dict[str, set[str]]:
    noted: dict[str, set[str]] = {}
    for note in table.notes:
        rows = (" × ".join(key.cells[row] for key in table.keys) for row in note.rows)
        noted.setdefault(f"{note.kind}: {note.message}", set()).update(rows)
    return noted


def _cells(table: Table) -> dict[tuple[tuple[str, ...], str], float | str | None]:
    rows = list(zip(*(key.cells for key in table.keys), strict=True)) or [()]
    return {(row, c.name): cell for c in table.columns for row, cell in zip(rows, column_cells(c), strict=True)}
