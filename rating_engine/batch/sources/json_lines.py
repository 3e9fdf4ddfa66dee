"""JSON Lines. Arrow reads each block whose records are all of one shape; any other is read record by record."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.json

from rating_engine.batch.errors import BookError, nearest
from rating_engine.batch.fields import Field, fields_within
from rating_engine.batch.locations import BookFile
from rating_engine.batch.options import BookOptions
from rating_engine.batch.sources.misplaced_inputs import MisplacedInputs
from rating_engine.batch.sources.mixed_cells import cell_type, input_column, kept_column, kept_type
from rating_engine.batch.sources.source import Cells, to_arrow
from rating_engine.batch.sources.text import TextFile
from rating_engine.errors import Refusal
from rating_engine.plan.files.json_form import read_json
from rating_engine.plan.strays import header_key
from rating_engine.plan.values import TYPE_NAMES, is_missing

_SAMPLE_RECORDS = 1_000
_LIKE_A_MISSPELLING = 70
_ARROW_TYPES = {pl.Boolean(): pa.bool_(), pl.Int64(): pa.int64(), pl.Float64(): pa.float64(), pl.String(): pa.string()}
Record = dict[str, Any]


class JsonLinesSource:
    points_are_decimal, doubts_points = True, False
    titles = ()

    def __init__(self, file: BookFile, options: BookOptions, names: Collection[str]) -> None:
        self.text = TextFile(file, options.encoding)
        sample = self.text.sample.encode().lstrip()
        self.sample = list(_objects(sample.split(b"\n")[:_SAMPLE_RECORDS]))
        if not sample and next(self._all_objects(), None) is None:
            raise BookError(f"{file.place} is empty")
        if sample.startswith(b"[") or (sample and not self.sample):
            raise BookError(f"{file.place} is not JSON Lines, which has one whole object, in {{ }}, on each line")
        keys = {key: None for record in self.sample for key in record}
        if not set(map(header_key, names)) <= set(map(header_key, keys)):
            keys = {key: None for record in self._all_objects() for key in record}
        self.headers = list(keys)
        self.kept_types: dict[str, pl.DataType] = {}
        self.constants = options.constants

    def read(self, positions: Mapping[Field, int], plain: Collection[Field]) -> Iterator[Cells]:
        keys = {field: self.headers[position] for field, position in positions.items()}
        self._choose_kept_types({key for field, key in keys.items() if field.kind == "kept"} - set(self.kept_types))
        harmless = self._harmless_keys(keys)
        shape = self._shape(keys, harmless)
        lists = [orjson.dumps(key) for field, key in keys.items() if field.kind == "list"]
        skips_strays, row = shape.unexpected_field_behavior == "ignore", 1
        with self.text.open(self.text.start) as stream:
            while True:
                block = self.text.block(stream)
                progress = self.text.progress(stream)
                count = block.count(b"\n") + (not block.endswith(b"\n"))
                # Arrow would skip a list that is named a second time, inside an item.
                is_nested = skips_strays and any(block.count(key) > count for key in lists)
                if is_nested or (table := _table(block, count, shape)) is None:
                    yield self._one_by_one(block, row, keys, harmless, progress)
                else:
                    columns = {field: table[key] for field, key in keys.items()}
                    yield Cells(columns, range(row, row + count), {}, progress)
                if progress == 1:
                    return
                row += count

    def _all_objects(self) -> Iterator[Record]:
        with self.text.open(self.text.start) as stream:
            while block := self.text.block(stream):
                yield from _objects(block.split(b"\n"))

    def _choose_kept_types(self, keys: Collection[str]) -> None:
        """An output column has one type, so choosing it takes a pass over the whole file."""
        types: dict[str, set[type]] = {key: set() for key in keys}
        for record in self._all_objects() if keys else ():
            for key, seen in types.items():
                seen.add(cell_type(record.get(key)))
        self.kept_types |= {key: kept_type(seen) for key, seen in types.items()}

    def _harmless_keys(self, keys: Mapping[Field, str]) -> set[str]:
        """Those that cannot be a misspelt optional input: the ones asked for, and columns such as a policy number."""
        optional = [key for field, key in keys.items() if field.is_optional]
        ignored = {name for field in keys for plan, _, _ in field.uses for name in plan.ignores}
        return {*keys.values(), *ignored} | {
            key
            for key in self.headers
            if all(key in record for record in self.sample)
            and all(
                not nearest(key, [name], _LIKE_A_MISSPELLING) or any(name in record for record in self.sample)
                for name in optional
            )
        }

    def _shape(self, keys: Mapping[Field, str], harmless: set[str]) -> pyarrow.json.ParseOptions:
        """The types of the first records. Where an input may be misspelt or misplaced, Arrow fails on any new key."""
        is_wary = any(field.is_optional or len(names) > 2 for names, field in fields_within(keys))
        item_labels = MisplacedInputs(keys).item_labels  # a record that has one outside its list is read one by one
        is_wary |= not item_labels.isdisjoint(self.headers)
        types = {key: _arrow_type(self.sample, key) for key in harmless - item_labels if is_wary}
        types |= {key: _arrow_type(self.sample, key, field) for field, key in keys.items()}
        for key, dtype in self.kept_types.items():
            if types.get(key, pa.null()).num_fields == 0:
                types[key] = _ARROW_TYPES[dtype]
        schema = pa.schema(types)
        return pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error" if is_wary else "ignore")

    def _one_by_one(
        self, block: bytes, first_row: int, keys: Mapping[Field, str], harmless: set[str], progress: float
    ) -> Cells:
        self.text.decode(block, first_row)
        optional = [key for field, key in keys.items() if field.is_optional]
        inputs, known = {header_key(key): key for field, key in keys.items() if field.uses}, set(self.headers)
        misplaced = MisplacedInputs(keys)
        records: list[Record] = []
        rows: list[int] = []
        faults: dict[int, Refusal] = {}
        for row, line in enumerate(block.split(b"\n"), first_row):
            if not line.strip():
                continue
            try:
                record = read_json(line, one_line=True)
                fault = _misspelling(record, optional, harmless) or _second_spelling(record, inputs, known)
                fault = fault or misplaced.in_record(record, keys)
            except ValueError as error:
                record, fault = {}, Refusal("wrong_type", "row", f"row {row} {error}")
            if fault:
                faults[len(records)] = fault
            records.append(record)
            rows.append(row)
        columns = {}
        for field, key in keys.items():
            cells = [record.get(key) for record in records]
            if field.kind == "kept":
                columns[field] = to_arrow(kept_column(cells, self.kept_types[key]))
            elif field.kind == "list":
                columns[field] = _list_column(cells, field, faults, self.constants)
            else:
                columns[field] = to_arrow(input_column(cells, field, faults, typed=True))
        return Cells(columns, rows, faults, progress)


def _objects(lines: Iterable[bytes]) -> Iterator[Record]:
    """A quick look at the lines, for their keys and types. Bad ones are reported when the policies are read."""
    for line in lines:
        try:
            record = orjson.loads(line)
        except ValueError:
            record = None
            with suppress(ValueError):
                record = read_json(line)  # which also takes the NaN that Python writes
        if isinstance(record, dict):
            yield record


def _arrow_type(records: Sequence[Record], key: str, field: Field | None = None) -> pa.DataType:
    cells = [record.get(key) for record in records]
    if field and field.kind == "list":
        items = [item for cell in cells if isinstance(cell, list) for item in cell if isinstance(item, dict)]
        return pa.list_(pa.struct({inner.name: _arrow_type(items, inner.name, inner) for inner in field.fields}))
    types = set(map(cell_type, cells))
    if field and field.kind == "text" and types - {str, type(None)} and field.has_leading_zeros:
        return pa.string()  # so that each number goes on to be refused
    return _ARROW_TYPES[kept_type(types | {float} if field and field.is_numeric and str not in types else types)]


def _table(block: bytes, lines: int, shape: pyarrow.json.ParseOptions) -> pa.Table | None:
    """The block's columns, or None unless each line is one object of that shape. Arrow refuses a repeated key."""
    if not block.startswith(b"{") or block.count(b"\n{") != lines - 1:
        return None
    try:
        table = pyarrow.json.read_json(pa.BufferReader(block), parse_options=shape)
        table.validate(full=True)
    except pa.ArrowException:
        return None
    return table.combine_chunks() if table.num_rows == lines else None


def _misspelling(record: Record, optional: Sequence[str], known: Collection[str]) -> Refusal | None:
    """A column cannot tell an absent field from a null one, so this is settled while there is still a record."""
    absent = next((name for name in optional if name not in record), None)
    stranger = absent and next((key for key in record if key not in known), None)
    if stranger is None:
        return None
    message = f"is not an input, and the optional {absent} is absent: correct the spelling, or give {absent} as null"
    return Refusal("unknown_field", stranger[:100], message)


def _second_spelling(record: Record, inputs: Mapping[str, str], known: Set[str]) -> Refusal | None:
    """A key such as `Alarm` beside `alarm`. `inputs` gives each input's key by its `header_key`."""
    for key in sorted(record.keys() - known):
        if name := inputs.get(header_key(key)):
            return Refusal("unknown_field", key[:100], f"is another spelling of {name}; give only that one")
    return None


def _list_column(
    cells: Sequence[Any], field: Field, faults: dict[int, Refusal], constants: Collection[str]
) -> pa.Array:
    """`constants` are the paths, from the record that holds this list, of the fields that `--set` supplies."""
    constants = [path.removeprefix(f"{field.name}.") for path in constants if path.startswith(f"{field.name}.")]
    names = {inner.name for inner in field.fields}
    expected = names.union(*(declared.ignores for _, _, declared in field.uses))
    optional = [inner.name for inner in field.fields if inner.is_optional and inner.name not in constants]
    items: list[Record] = []
    offsets, absent = [0], []
    for position, cell in enumerate(cells):
        is_list = isinstance(cell, list) and all(isinstance(item, dict) for item in cell)
        if is_list:
            items += cell
        elif not is_missing(cell):
            faults.setdefault(position, Refusal("wrong_type", field.name, f"is not {TYPE_NAMES['list']}"))
        offsets.append(len(items))
        absent.append(not is_list)
    spellings = {header_key(name): name for name in names}
    item_faults = {
        at: fault
        for at, item in enumerate(items)
        if (fault := _misspelling(item, optional, expected) or _second_spelling(item, spellings, names))
    }
    columns = []
    for inner in field.fields:
        values = [None if inner.name in constants else item.get(inner.name) for item in items]
        if inner.kind == "list":
            columns.append(_list_column(values, inner, item_faults, constants))
        else:
            columns.append(to_arrow(input_column(values, inner, item_faults, typed=True)))
    for at, fault in sorted(item_faults.items()):
        position = bisect_right(offsets, at) - 1
        faults.setdefault(position, fault._replace(field=f"{field.name}[{at - offsets[position]}].{fault.field}"))
    no_nulls = to_arrow(pl.repeat(False, len(items), eager=True))
    records = pa.StructArray.from_arrays(columns, [inner.name for inner in field.fields], mask=no_nulls)
    mask = to_arrow(pl.Series(absent, dtype=pl.Boolean))
    return pa.ListArray.from_arrays(to_arrow(pl.Series(offsets, dtype=pl.Int32)), records, mask=mask)
