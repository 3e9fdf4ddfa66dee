"""Reads a filed manual as a person or another system would. Nothing here comes from the engine or the exporter."""

import csv
import re
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

import openpyxl

BAND = re.compile(r"(?:(over )?(\S+) to (under )?(\S+))|(\S+) and (over|under)|(over|under) (\S+)")


def displayed(cell):
    """Excel shows a number to the places of its format, and to no more than 15 digits."""
    if not isinstance(cell.value, int | float):
        return cell.value or ""
    if cell.number_format.endswith("%"):
        return f"{cell.value:+.1%}"
    assert re.fullmatch(r"0(\.0+)?", cell.number_format)
    return f"{Decimal(f'{cell.value:.15g}').quantize(Decimal(cell.number_format), ROUND_HALF_UP):f}"


def printed(path):
    """Each sheet by its title, as a list of rows by heading."""
    sheets = {}
    for sheet in openpyxl.load_workbook(path):
        (title, *_), _, _, headings, *rows = ([displayed(cell) for cell in row] for row in sheet.iter_rows())
        sheets[title] = [{name: cell for name, cell in zip(headings, row, strict=True) if name} for row in rows]
    return sheets


def holds(label, value):
    if isinstance(value, str):
        return label == value
    if not (band := BAND.fullmatch(label)):
        return Fraction(label) == value
    over, low, under, high, end, onwards, beyond, edge = band.groups()
    if low:
        return (value > Fraction(low) if over else value >= Fraction(low)) and (
            value < Fraction(high) if under else value <= Fraction(high)
        )
    if end:
        return value >= Fraction(end) if onwards == "over" else value <= Fraction(end)
    return value > Fraction(edge) if beyond == "over" else value < Fraction(edge)


class Workbook:
    def __init__(self, path):
        self.sheets = printed(path)
        self.formulas = {row["Step"]: row["Formula"] for row in self.sheets["Calculation"]}

    def look_up(self, table, column=None, **keys):
        rows = self.sheets[table]
        down = {name: value for name, value in keys.items() if name in rows[0]}
        (row,) = (row for row in rows if all(holds(row[name], value) for name, value in down.items()))
        for name in keys.keys() - down.keys():
            across = (heading for heading in row if heading.startswith(f"{name}: "))
            column = next((each for each in across if holds(each.partition(": ")[2], keys[name])), column)
        return row[column or list(row)[-1]]


class Folder:
    def __init__(self, path):
        def read(name):
            with (path / name).open(encoding="utf-8", newline="") as file:
                return list(csv.DictReader(file))

        self.sheets = {row["title"]: read(row["file"]) for row in read("contents.csv")}
        self.formulas = {row["Step"]: row["Formula"] for row in self.sheets["Calculation"]}

    def look_up(self, table, column=None, **keys):
        def matches(row, name, value):
            if f"{name}_from" not in row:
                return name not in row or holds(row[name], value)
            low, high, includes = (row[f"{name}_{part}"] for part in ("from", "to", "includes"))
            above = not low or value > Fraction(low) or (value == Fraction(low) and includes in ("from", "both"))
            return above and (
                not high or value < Fraction(high) or (value == Fraction(high) and includes in ("to", "both"))
            )

        (row,) = (row for row in self.sheets[table] if all(matches(row, *pair) for pair in keys.items()))
        return row[column or list(row)[-1]]


def product(manual, step, **variables):
    """A step that multiplies tables, as the order of calculation lists them, and perhaps a variable."""
    result = Fraction(1)
    for name in manual.formulas[step].split(" × "):
        if name in manual.sheets:
            result *= Fraction(manual.look_up(name, **variables))
        elif not name.endswith("_limits"):
            result *= variables[name]
    return result


def cents(amount):
    return Fraction(int(amount * 100 + Fraction(1, 2)), 100)
