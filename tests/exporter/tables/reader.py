"""Reads a table from text, with its layout written as in a manual."""

import yaml

from exporter.tables.layout import TableLayout
from exporter.tables.reading import read_table, wanted_columns
from exporter.tables.sheets import read_sheet
from rating_engine.plan.schema import Input


def read_file(path, settings):
    layout = TableLayout.model_validate({"file": path.name, **yaml.load(settings, yaml.BaseLoader)})
    kinds = {name: key.type or "text" for name, key in layout.keys.items()}
    options = layout.sheet, layout.delimiter, layout.encoding, layout.decimal or ""
    sheet = read_sheet(path, *options, headers=wanted_columns(layout))
    return read_table("rates", layout, kinds, sheet, {name: [Input(name="x", type=kinds[name])] for name in kinds})


def rows_of(table):
    columns = [key.cells for key in table.keys] + [column.numbers or column.texts for column in table.columns]
    return list(zip(*columns, strict=True))
