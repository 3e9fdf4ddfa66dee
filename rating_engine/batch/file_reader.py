"""One file of a book: where its columns are, and which of its rows are not policies."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

from rating_engine.batch.conventions import Conventions
from rating_engine.batch.currencies import OneCurrency
from rating_engine.batch.depths import Depths
from rating_engine.batch.fields import Field, find_columns
from rating_engine.batch.locations import BookFile
from rating_engine.batch.options import BookOptions
from rating_engine.batch.second_headers import SecondHeaders
from rating_engine.batch.sources.partition import PartitionedSource, refuse_contradictions
from rating_engine.batch.sources.source import Cells, Source
from rating_engine.batch.titles import refuse_policies_above
from rating_engine.batch.totals import Totals, row_labels


class FileReader:
    def __init__(
        self,
        file: BookFile,
        source: Source,
        wanted: Mapping[Field, str],
        mapped: Collection[str],
        options: BookOptions,
        currency: OneCurrency,
    ) -> None:
        self.file, self.headers = file, source.headers
        if file.partition:
            source = PartitionedSource(source, file)
        positions = find_columns(file.place, source.headers, wanted, mapped=mapped)
        own = {field: at for field, at in positions.items() if at < len(self.headers)}
        refuse_policies_above(file.place, source.titles, own)
        self.labels = row_labels(self.headers, own, typed_by_people=file.format in ("csv", "excel"))
        self.own = own | self.labels
        self.depths = Depths(positions)
        inputs = [at for field, at in own.items() if field.uses]
        self.watched = self.depths.columns_to_watch(self.headers, inputs) if file.format in ("parquet", "arrow") else {}
        self.new_conventions = partial(
            Conventions, file.place, source, positions | self.labels | self.watched, options, currency
        )
        self.conventions = self.new_conventions()

    def read(self) -> Iterator[Cells]:
        second_headers = SecondHeaders(self.file.place, self.headers, self.own)
        totals = Totals(self.own, lambda: self.new_conventions().read())
        headers = {field: self.headers[at] for field, at in self.own.items()}
        labels = {field.name for field in self.labels}
        for cells in self.conventions.read():
            for at in [at for at, fault in cells.faults.items() if fault.field in labels]:
                del cells.faults[at]  # no price rests on that cell
            if self.watched:
                self.depths.in_columns(cells, self.watched)
            second_headers.check(cells)
            totals.check(cells)
            refuse_contradictions(self.file, headers, cells)
            yield cells
