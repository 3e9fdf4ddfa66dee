"""JSON Lines. Arrow reads each block whose records are all of one shape; any other is read record by record."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.json

from rating_engine.batch.depths import Depths
from rating_engine.batch.errors import BookError, nearest
from rating_engine.batch.fields import Field
from rating_engine.batch.locations import BookFile
from rating_engine.batch.options import BookOptions
from rating_engine.batch.sources.mixed import cell_type, input_column, kept_column, kept_type
from rating_engine.batch.sources.records import Record, list_column, misspelling, second_spelling
from rating_engine.batch.sources.source import Cells, to_arrow
from rating_engine.batch.sources.text import TextFile
from rating_engine.batch.spellings import header_key
from rating_engine.errors import Refusal
from rating_engine.plan.json_form import read_json

_SAMPLE_RECORDS = 1_000
_LIKE_A_MISSPELLING = 70
_ARROW_TYPES = {pl.Boolean(): pa.bool_(), pl.Int64(): pa.int64(), pl.Float64(): pa.float64(), pl.String(): pa.string()}


class JsonLinesSource:
    points_are_decimal = True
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
        """What the first records suggest. Where an optional input may be misspelt, no unforeseen key is let by."""
        is_wary = any(field.is_optional for outer in keys for field in (outer, *outer.fields))
        item_labels = Depths(keys).item_labels  # a record that has one outside its list is read one by one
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
        depths = Depths(keys)
        records: list[Record] = []
        rows: list[int] = []
        faults: dict[int, Refusal] = {}
        for row, line in enumerate(block.split(b"\n"), first_row):
            if not line.strip():
                continue
            try:
                record = read_json(line)
                fault = misspelling(record, optional, harmless) or second_spelling(record, inputs, known)
                fault = fault or depths.in_record(record, keys)
            except ValueError as error:
                record, fault = {}, Refusal("wrong_type", "row", f"row {row} {error}".replace("line 1, ", ""))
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
                columns[field] = list_column(cells, field, faults)
            else:
                columns[field] = to_arrow(input_column(cells, field, faults, typed=True))
        return Cells(columns, rows, faults, progress)


def _objects(lines: Iterable[bytes]) -> Iterator[Record]:
    """A quick look at the lines, for their keys and types. Bad ones are reported when they are read in earnest."""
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
