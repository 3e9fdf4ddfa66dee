"""A plan at a glance: as text for a terminal, and as HTML for a notebook."""

import sys
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.schema import (
    Axis,
    Basis,
    Bins,
    BSpline,
    Check,
    Feature,
    Forest,
    Hinges,
    Input,
    Levels,
    Model,
    Network,
    PlanFields,
    Table,
    Term,
)
from rating_engine.plan.values import spell, spell_ordinal
from rating_engine.plan.wording import counted

_MAX_ROWS = 250
_MAX_CELL = 120
_NAMED_CELLS = 20
_THIN_CELLS = {
    "blanks": "refused: the data cannot estimate it",
    "without_data": "noted: too little data, so its value is not an estimate",
    "without_claims": "noted: no claims, so its estimate ran away; group, override or credibility-weight it",
}
_TAILS = {"error": "refused", "zero": "no effect", "coefficient": "own coefficient"}


class Section(NamedTuple):
    title: str
    headings: tuple[str, ...]
    rows: Sequence[Sequence[str]]


def show(text: str) -> None:
    """Prints even where the output's encoding lacks some of the letters, as Windows' cp1252 does."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def summary_text(plan: PlanFields) -> str:
    """Each input with its fitted range, each term with what it does outside its range, and the rest in brief."""
    lines = [_clean(line, limit=1000) for line in (_heading(plan), plan.description) if line]
    for title, headings, rows in _sections(plan):
        grid = [headings, *rows] if rows else []
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines += ["", title, *(("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in grid)]
    return "\n".join(lines)


def summary_html(plan: PlanFields) -> str:
    def cells(tag: str, row: Sequence[str]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in row) + "</tr>"

    parts = [f"<p><strong>{escape(_heading(plan))}</strong> {escape(plan.description)}</p>"]
    for title, headings, rows in _sections(plan):
        body = "".join(cells("td", row) for row in rows)
        parts.append(
            f"<p>{escape(title)}</p><table><thead>{cells('th', headings)}</thead><tbody>{body}</tbody></table>"
        )
    # The classes stop a notebook from reading the text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _heading(plan: PlanFields) -> str:
    facts = [f"Plan {plan.name} {plan.version}".rstrip()]
    if dates := plan.effective:
        facts.append(f"effective {dates.new_business}" + (f" (renewals {dates.renewal})" if dates.renewal else ""))
    facts += [f"outputs {', '.join(plan.output_names)}", counted(len(plan.cases), "verification case")]
    return "; ".join(facts)


def _sections(plan: PlanFields) -> Iterator[Section]:
    inputs = [_input_row(at.label, at.input) for at in inputs_at(plan.inputs)]
    steps = [(step.name, step.each, step.formula) for step in plan.steps]
    rules = [(rule.name, rule.each, rule.action, rule.when) for rule in plan.rules]
    for section in (
        Section("Inputs", ("input", "type", "accepts", "fitted range", "if missing"), inputs),
        Section("Tables", ("table", "rows", "keys", "columns"), [_table_row(table) for table in plan.tables]),
        Section("Notes in tables", ("table", "where", "note"), [row for t in plan.tables for row in _note_rows(t)]),
        *(section for model in plan.models for section in (_model_section(model), _thin_section(model))),
        Section("Steps", ("step", "for each", "formula"), steps),
        Section("Rules", ("rule", "for each", "action", "when"), rules),
    ):
        if section.rows or section.title.startswith("Model"):
            yield _tidied(section)


def _tidied(section: Section) -> Section:
    """Without empty columns, control characters, or more than fits on a screen or two."""
    used = [index for index in range(len(section.headings)) if any(row[index] for row in section.rows)]
    rows = [[_clean(row[index]) for index in used] for row in section.rows[:_MAX_ROWS]]
    if (more := len(section.rows) - _MAX_ROWS) > 0:
        rows.append([f"... {more:,} more", *[""] * (len(used) - 1)])
    return Section(_clean(section.title, limit=1000), tuple(section.headings[index] for index in used), rows)


def _clean(text: str, limit: int = _MAX_CELL) -> str:
    text = text if len(text) <= limit else text[: limit - 3] + "..."
    return "".join(character if character.isprintable() else " " for character in text)


def _input_row(name: str, field: Input) -> tuple[str, ...]:
    accepts = ", ".join(field.values) if len(field.values) <= 6 else counted(len(field.values), "value")
    if items := _range(field.min_items or None, field.max_items or None):
        accepts = f"{items} items"
    accepts = f"an id of {field.id_of}" if field.id_of else accepts
    missing = f"default {field.default}" if field.default is not None else "allowed" if field.optional else "refused"
    bounds, fitted = _range(field.min, field.max, field.type), _range(field.fitted_min, field.fitted_max, field.type)
    length = counted(field.length, "character") if field.length else ""
    return name, field.type, accepts or bounds or length, fitted, missing


def _range(low: float | None, high: float | None, kind: str = "number") -> str:
    first, last = (None if end is None else _number(end, kind) for end in (low, high))
    if first and last:
        return f"{first} to {last}"
    return f"from {first}" if first else f"up to {last}" if last else ""


def _number(value: float, kind: str = "number") -> str:
    if kind == "date" and -719_162 <= value <= 2_932_896:  # the years 1 to 9999
        return spell_ordinal(value, kind)
    return spell(value if float(value).is_integer() else float(f"{value:.7g}"))


def _table_row(table: Table) -> tuple[str, ...]:
    keys = ", ".join(
        key.name if key.match == "exact" else f"{key.name} ({'layers' if key.layered else key.match})"
        for key in table.keys
    )
    columns = (c.name if c.fallback is None else f"{c.name} (fallback {c.fallback})" for c in table.columns)
    return table.name, f"{table.size if table.columns else 0:,}", keys, ", ".join(columns)


def _note_rows(table: Table) -> Iterator[tuple[str, ...]]:
    for key in table.keys:
        if key.fitted_ends:
            yield table.name, key.name, f"fitted range: {_range(key.fitted_min, key.fitted_max)}"
    for note in table.notes:
        yield table.name, counted(len(note.rows), "row"), note.message


def _model_section(model: Model) -> Section:
    link = model.link if model.power is None else f"power {_number(model.power)}"
    facts = [f"{link} link", f"intercept {_number(model.intercept)}"]
    if model.source and (modelled := model.source.details.get("probability_of")):
        facts.insert(0, f"the probability that {model.source.response or 'the response'} is {modelled!r}")
    facts += [f"offset {model.offset}"] if model.offset else []
    facts += [f"for each of {model.each}"] if model.each else []
    if model.source and model.source.library:
        facts.append(f"from {model.source.library} {model.source.version}".rstrip())
    rows = [
        ("" if index else term.name, axis.of, *_axis_cells(axis))
        for term in model.terms
        for index, axis in enumerate(term.axes)
        if axis.bases
    ]
    for term in model.feature_terms.values():
        rows.append((term.name, "", describe_feature_term(term), ""))
        rows += [("", feature.of, *_feature_cells(term, feature)) for feature in term.features]
    rows += [(check.name, check.of, f"check: {allowed_by(check)}", "refused") for check in model.checks]
    return Section(f"Model {model.name}: {', '.join(facts)}", ("term", "of", "basis", "outside its range"), rows)


def describe_feature_term(term: Forest | Network) -> str:
    if isinstance(term, Network):
        return f"network of {' → '.join(f'{len(layer.biases):,}' for layer in term.layers)} units"
    most = max((len(tree.leaves) for tree in term.trees), default=0)
    return f"{counted(len(term.trees), 'tree')} of up to {most:,} {'leaf' if most == 1 else 'leaves'}"


def _feature_cells(term: Forest | Network, feature: Feature) -> tuple[str, str]:
    missing = "; missing: allowed" * feature.optional
    if feature.levels:
        return counted(len(feature.levels), "level"), f"unseen: {_TAILS['error']}{missing}"
    return "number", ("continues" if isinstance(term, Network) else "constant") + missing


def allowed_by(check: Check) -> str:
    ends = [
        f"{word} {_number(end)}" for word, end in (("at least", check.min), ("at most", check.max)) if end is not None
    ]
    values = [f"one of {', '.join(check.values[:8])}{', ...' * (len(check.values) > 8)}"] if check.values else []
    return " and ".join((*values, *ends)) + ", or missing" * check.optional


def _thin_section(model: Model) -> Section:
    rows = []
    for term in model.terms:
        for field, treatment in _THIN_CELLS.items():
            marked = [index for index in getattr(term, field) if index < len(term.coefficients)]
            labels = list(dict.fromkeys(cell_label(term, index) for index in marked))
            # A penalty often fills hundreds of cells, and none of them asks anything of the reader.
            named = 3 if field == "without_data" else _NAMED_CELLS
            more = [f"... {len(labels) - named:,} more"] if len(labels) > named else []
            rows += [(term.name, label, treatment) for label in (*labels[:named], *more)]
    return Section(f"Thin data in {model.name}", ("term", "where", "a policy there is"), rows)


def cell_label(term: Term, index: int) -> str:
    """The levels, bins and spans in which a policy meets one of a term's coefficients."""
    labels = []
    for axis in reversed(term.axes):
        index, place = divmod(index, axis.size)
        labels.append(f"{axis.of} {_place_label(axis.basis, place)}".rstrip())
    return ", ".join(reversed(labels))


def _place_label(basis: Basis, place: int) -> str:
    match basis:
        case _ if place == basis.size:
            return "missing"
        case Levels():
            return f"= {basis.values[place]}" if place < len(basis.values) else "unseen"
        case Bins():
            low = None if place == 0 and basis.below == "open" else basis.edges[place]
            high = None if place == basis.size - 1 and basis.above == "open" else basis.edges[place + 1]
            return _range(low, high)
        case BSpline():
            return _range(basis.knots[place], basis.knots[place + basis.degree + 1])
        case Hinges() if place:
            return _range(basis.knots[place - 1], None)
    return ""


def _axis_cells(axis: Axis) -> tuple[str, str]:
    match basis := axis.basis:
        case Levels():
            shape, outside = counted(len(basis.values), "level"), f"unseen: {_TAILS[basis.unseen]}"
        case Bins() if basis.edges:
            low = None if basis.below == "open" else basis.edges[0]
            high = None if basis.above == "open" else basis.edges[-1]
            shape, outside = ", ".join(filter(None, (counted(basis.size, "bin"), _range(low, high)))), _tails(basis)
        case BSpline() if basis.size > 0:
            shape, outside = f"spline of degree {basis.degree}, {_range(*basis.domain)}", _tails(basis)
        case Hinges():
            shape, outside = f"line with {counted(len(basis.knots), 'hinge')}" if basis.knots else "line", "continues"
        case _:
            shape, outside = "line" if basis.size == 2 else f"polynomial of degree {basis.size - 1}", "continues"
    return shape, outside + ("; missing: own coefficient" if axis.missing == "coefficient" else "")


def _tails(basis: Bins | BSpline) -> str:
    below, above = (_TAILS.get(tail, tail) for tail in (basis.below, basis.above))
    return below if below == above else f"below: {below}; above: {above}"
