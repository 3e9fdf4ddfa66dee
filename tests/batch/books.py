"""A small plan whose premiums are easy to work out by hand, and ways to read books for it."""

from datetime import date

from rating_engine.batch.options import BookOptions
from rating_engine.batch.reading import read_book
from rating_engine.plan.plans import parse_plan
from rating_engine.plan.values import READERS, is_missing

HOME = {
    "format_version": 1,
    "name": "home",
    "version": "2027.01",
    "inputs": [
        {"name": "sum_insured", "type": "number", "min": 0},
        {"name": "postcode", "type": "text"},
        {"name": "alarm", "type": "boolean"},
        {"name": "start", "type": "date"},
    ],
    "tables": [
        {
            "name": "area",
            "keys": [{"name": "postcode", "type": "text", "cells": ["01001", "75001", "Évry"]}],
            "columns": [{"name": "rate", "numbers": [0.1, 0.2, 0.4], "fallback": "0.5"}],
        }
    ],
    "steps": [
        {"name": "base", "formula": "sum_insured * area"},
        {"name": "premium", "formula": "round(base * (0.5 if alarm else 1) + month(start), 2)"},
    ],
    "outputs": ["premium"],
}
CLEAN = """\
id,sum_insured,postcode,alarm,start
A1,1250,01001,true,2027-04-03
A2,2000.5,75001,false,2027-01-13
A3,300,Évry,true,2027-12-01
"""
POLICIES = [
    (1250, "01001", True, date(2027, 4, 3)),
    (2000.5, "75001", False, date(2027, 1, 13)),
    (300, "Évry", True, date(2027, 12, 1)),
]
PREMIUMS = ["66.50", "401.10", "72.00"]  # 125 / 2 + 4, 400.1 + 1 and 120 / 2 + 12

FLEET = {
    "format_version": 1,
    "name": "fleet",
    "inputs": [
        {"name": "discount", "type": "number", "default": "0"},
        {
            "name": "vans",
            "type": "list",
            "id": "plate",
            "fields": [
                {"name": "plate", "type": "text"},
                {"name": "value", "type": "number"},
                {"name": "extras", "type": "number", "default": "0"},
            ],
        },
    ],
    "steps": [
        {"name": "van_premium", "each": "vans", "formula": "round((value + extras) * 0.01, 2)"},
        {"name": "premium", "formula": "round(sum(vans.van_premium) - discount, 2)"},
    ],
    "rules": [{"name": "large", "when": "count(vans) > 2", "action": "decline", "message": "Too many vans"}],
}


def home():
    return parse_plan(HOME)


def plan_of(**types):
    """A plan that only declares inputs."""
    inputs = [{"name": name, "type": kind} for name, kind in types.items()]
    return parse_plan({"format_version": 1, "name": "p", "inputs": inputs, "steps": [{"name": "one", "formula": "1"}]})


def saved(folder, content, name="book.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def policies(source, plan=None, **options):
    """Each row as the engine will read it. A cell that it will refuse stays text, and an unread row is its fault."""
    plan = plan or home()
    rows = []
    for chunk in read_book(source, plan, BookOptions(**options), carry_faults=True):
        for position, row in enumerate(chunk.policies.to_pylist()):
            values = tuple(_read(row[declared.label], declared.type) for declared in plan.inputs)
            rows.append(str(chunk.faults[position]) if position in chunk.faults else values)
    return rows


def _read(cell, kind):
    try:
        return None if is_missing(cell) else cell if kind == "list" else READERS[kind](cell)
    except ValueError:
        return cell
