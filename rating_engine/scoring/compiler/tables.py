"""Lowers a lookup in a table: its row, its value or fallback, and its line of the worksheet."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache, reduce

import numpy as np

from rating_engine.plan.expressions.formula import Formula
from rating_engine.plan.packed import distinct
from rating_engine.plan.schema import Column, Key, Table
from rating_engine.plan.values import read_ordinal
from rating_engine.results import Note
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.context import Context, Read, Show
from rating_engine.scoring.compiler.graph import Node
from rating_engine.scoring.compiler.interpolation import Between, blend, bracket, rows_of, stretches_of
from rating_engine.scoring.compiler.matching import KeyCodes, key_codes, select_rows
from rating_engine.scoring.compiler.texts import positions, recode
from rating_engine.scoring.numbers import Reals
from rating_engine.worksheet import Line


class Tables:
    def __init__(self, context: Context) -> None:
        self.context, self.graph = context, context.graph
        self._codes: dict[tuple[str, str], KeyCodes] = {}
        self._places: dict[Hashable, Between | Node] = {}
        self._values: dict[Hashable, Node] = {}

    def codes(self, table: Table, key: Key) -> KeyCodes:
        if (table.name, key.name) not in self._codes:
            self._codes[table.name, key.name] = key_codes(key)
        return self._codes[table.name, key.name]

    def lookup(self, formula: Formula, table: Table, keys: Sequence[Node], prefixes: dict[str, Node]) -> Node:
        column = next((column for column in table.columns if column.name == formula.value[1]), None)
        strict = column is not None and column.fallback is None
        # A text literal's node is the same whatever the text.
        asked = (table.name, strict, *keys, *(self.context.texts(arg)[:1] for arg in formula.args))
        if asked not in self._places:
            self._places[asked] = self._place(formula, table, keys, prefixes, strict)
        if formula.op == "is_share":
            row = self._places[asked]
            assert column and isinstance(row, Node)
            return self.graph.whole(self.graph.pick(row, np.isin(np.arange(table.size + 1), column.shares)))
        if (asked, formula.value) not in self._values:
            place = self._places[asked]
            value = (
                self._value(formula, table, column, place) if column else self.graph.whole(self._found(table, place))
            )
            self._values[asked, formula.value] = value
            self.graph.anchors.add(value)
            self._record(formula, table, keys, place, value)
            if column:
                self._add_notes(formula, table, keys, place, value)
        return self._values[asked, formula.value]

    def _place(
        self, formula: Formula, table: Table, values: Sequence[Node], prefixes: dict[str, Node], strict: bool
    ) -> Between | Node:
        keys, nodes, interpolated = [], [], []
        for key, arg, value in zip(table.keys, formula.args, values, strict=True):
            codes = self.codes(table, key)
            if key.match == "interpolate":
                interpolated.append((key, codes, value))
                continue
            node = prefixes[key.name] if key.match == "prefix" else self._code(arg, codes, value)
            if strict and np.isnan(matched := codes.matched()).any():
                known = distinct(key.cells) if key.match == "exact" else ()
                site = self.context.site(arg, "no_row", f"has no row in table {table.name}", known)
                node = self.graph.pick(node, matched, site, value)
            keys.append(codes)
            nodes.append(node)
        groups = select_rows(self.graph, table.size, keys, nodes)
        return bracket(self.graph, groups, table.size, interpolated)

    def _code(self, arg: Formula, codes: KeyCodes, value: Node) -> Node:
        if arg.type == "text":
            return recode(self.graph, value, self.context.texts(arg), codes.texts)
        x = self.graph.add(op.Beside(codes.boundaries), value)
        return self.graph.add((op.Search if codes.match == "range" else op.Find)(codes.numbers), x)

    def _found(self, table: Table, place: Between | Node) -> Node:
        last = reduce(lambda a, b: self.graph.add(op.MAXIMUM, a, b), rows_of(place))
        return self.graph.add(op.LESS, last, self.graph.constant(table.size))

    def _value(self, formula: Formula, table: Table, column: Column, place: Between | Node) -> Node:
        context, graph, texts = self.context, self.graph, formula.text_values
        cells: Reals = (positions(column.texts, texts) if column.texts else np.array(column.numbers)).astype(np.float64)
        cells[list(column.blanks)] = math.nan
        fallback = 0.0
        if column.fallback is not None:
            fallback = texts.index(column.fallback) if texts else read_ordinal(column.fallback, "number")
        keys = " and ".join(arg.text for arg in formula.args)
        absent = context.plain_site(formula, "no_row", f"table {table.name} has no row for this {keys}")
        if len(formula.args) == 1:
            absent = context.site(formula.args[0], "no_row", f"has no row in table {table.name}")
        blank = context.plain_site(formula, "no_row", f"table {table.name} gives no {column.name} for this {keys}")

        def read(row: Node) -> Node:
            if column.fallback is None:
                shown = place.x if isinstance(place, Between) and len(formula.args) == 1 else None
                row = graph.pick(row, np.append(np.arange(table.size), math.nan), absent, shown)
            node = graph.pick(row, np.append(cells, fallback), blank)
            too_long = formula.places == 0 and np.nanmax(abs(cells), initial=0) >= 1e15
            return node if column.texts else graph.add(op.Written(None if too_long else formula.places), node)

        overflow = context.plain_site(formula, "undefined", f"{formula.text} has no finite value", shared=True)
        value = line = blend(graph, place, read, overflow)
        if column.fallback is not None:
            found = self._found(table, place)
            if isinstance(place, Between):
                value = graph.select(found, line, graph.constant(fallback))
            message = f"no row in table {table.name}, so its fallback was used"
            graph.note(Note("fallback", context.field_of(formula), message), found, value, low=1)
        for stretch in stretches_of(place):
            arg = formula.args[[key.name for key in table.keys].index(stretch.key)]
            note = Note("extrapolation", context.field_of(arg), f"outside the points of table {table.name}")
            graph.note(note, stretch.beyond, line, 0, 0)
        return value

    def _add_notes(
        self, formula: Formula, table: Table, keys: Sequence[Node], place: Between | Node, value: Node
    ) -> None:
        context, graph = self.context, self.graph
        for note in table.notes:
            assert isinstance(place, Node)
            met = graph.pick(place, np.isin(np.arange(table.size + 1), note.rows))
            graph.note(Note(note.kind, context.field_of(formula), note.message), met, value, 0, 0)
        for key, arg, node in zip(table.keys, formula.args, keys, strict=True):
            if key.fitted_ends:
                low = -math.inf if key.fitted_min is None else key.fitted_min
                high = math.inf if key.fitted_max is None else key.fitted_max
                beyond = Note("extrapolation", context.field_of(arg), f"outside the fitted range of table {table.name}")
                graph.note(beyond, graph.add(op.Beside(np.unique(key.fitted_ends)), node), value, low, high)

    def _record(self, formula: Formula, table: Table, keys: Sequence[Node], place: Between | Node, value: Node) -> None:
        rows, name = tuple(rows_of(place)), ".".join(filter(None, formula.value))
        shown, result = list(map(self.context.shown, formula.args, keys)), self.context.shown(formula, value)

        stretches, keyed = (
            list(stretches_of(place)),
            [(key.name, one) for key, one in zip(table.keys, shown, strict=True)],
        )

        @lru_cache(maxsize=256)
        def describe(*found: float) -> tuple[str, str]:
            if table.size in (matched := dict.fromkeys(map(int, found))):
                return "no row", "fallback" if formula.op == "lookup" else ""
            cells = ((table.row_label(row), ", ".join(key.cells[row] for key in table.keys)) for row in matched)
            return " and ".join(": ".join(filter(None, one)) for one in cells), "interpolated" * (len(matched) > 1)

        def write(read: Read, show: Show) -> Line:
            matched, note = describe(*map(read, rows))
            if stretches and matched != "no row" and any(read(stretch.beyond) for stretch in stretches):
                note = "extrapolated"
            given = {key: show(one) for key, one in keyed}
            return Line(
                "lookup",
                name,
                formula=formula.text,
                inputs=given,
                matched=matched,
                value=show(result),
                note=note,
                label=table.description,
            )

        reads = (
            *rows,
            *(node for one in shown for node in one.nodes),
            *(stretch.beyond for stretch in stretches),
        )
        self.context.record(name, value, reads, write)
