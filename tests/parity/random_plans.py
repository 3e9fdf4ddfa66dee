"""Seeded plans that between them use every feature of the format, and policies for them."""

import math
from datetime import date, timedelta
from itertools import pairwise
from random import Random

from rating_engine.errors import PlanError
from rating_engine.plan.plans import parse_plan
from rating_engine.plan.schema import Axis
from tests.parity.random_formulas import MODES, Formulas

REGIONS = ["North", "South", "East", "A name far longer than twelve bytes", "Zürich"]
LINKS = ["log", "log", "identity", "logit", "probit", "cloglog", "loglog", "cauchit", "power"]
DRIVERS = [
    {"name": "id", "type": "text"},
    {"name": "age", "type": "integer", "min": 0},
    {"name": "points", "type": "number", "optional": True},
    {"name": "licensed", "type": "date", "default": "2020-02-29"},
]
VEHICLES = [
    {"name": "value", "type": "number", "column": "Value"},
    {"name": "driver", "type": "text"},
    {"name": "use", "type": "text", "default": "North"},
    {"name": "garaged", "type": "boolean"},
]
INPUTS = [
    {"name": "x", "type": "number"},
    {"name": "y", "type": "number", "column": "Veh.Y", "min": -50, "max": 500},
    {"name": "w", "type": "number", "optional": True},
    {"name": "z", "type": "number", "default": "2.5"},
    {"name": "n", "type": "integer"},
    {"name": "band", "type": "integer", "values": ["1", "2", "3", "5"]},
    {"name": "flag", "type": "boolean", "default": "false"},
    {"name": "region", "type": "text"},
    {"name": "cover", "type": "text", "optional": True, "verbatim": True},
    {"name": "postcode", "type": "text"},
    {"name": "start", "type": "date"},
    {"name": "born", "type": "date"},
]
LISTS = [
    {"name": "drivers", "type": "list", "fields": DRIVERS, "id": "id"},
    {"name": "vehicles", "type": "list", "fields": VEHICLES, "optional": True, "column": "Cars"},
]
POINTS = [-3, -1, 0, 0.1, 0.3, 0.5, 1, 1.005, 2, 2.5, 3, 5, 7, 12, 12.75, 25]


def random_axis(chance, formulas, each=""):
    pick = chance.choice
    kind = pick(["levels", "bins", "polynomial", "hinges", "bspline", "bspline"])
    if kind == "levels":
        of, values = pick(
            [
                *[("region", REGIONS), ("cover", REGIONS[:3]), ("band", ["1", "2", "3", "5"])],
                *[("flag", ["true", "false"]), ("x > 2", ["false", "true"]), ("floor(x) % 3", ["0", "1", "2"])],
                *[("z", ["0.1", "2.5", "-1"]), ("start", ["2027-01-01", "2028-02-29"])],
                *[(name, REGIONS) for name in formulas.names["text"]],
            ]
        )
        basis = {"values": chance.sample(values, len(values)), "unseen": pick(["error", "coefficient", "coefficient"])}
    else:
        plain = ["x", "x", "y", "w", "z", "n", "log(abs(x) + 0.5)", "x * 0.1 + w", "years(born, start) / 10"]
        plain += {"drivers": ["age", "points"] * 3, "vehicles": ["value"] * 4}.get(each, [])
        of = pick(plain) if chance.random() < 0.85 else f"clip({formulas.of('number', 2)}, -20, 40)"
        basis = random_basis(chance, kind)
    optional = of in ("w", "x * 0.1 + w", "cover", "points") and chance.random() < 0.7
    return {"of": of, kind: basis, "missing": "coefficient" if optional else "error"}


def random_basis(chance, kind):
    pick = chance.choice
    points = sorted(chance.sample(POINTS, chance.randint(2, 7)))
    if chance.random() < 0.3:
        points = sorted(chance.uniform(-4, 26) for _ in range(pick([2, 5, 9, 70])))
    if kind == "polynomial":
        return {"degree": chance.randint(0, 4), "center": pick(POINTS)}
    if kind == "hinges":
        return {"knots": points[1:] if chance.random() < 0.8 else []}
    if kind == "bins":
        tails = {side: pick(["error", "constant", "constant", "open", "open", "zero"]) for side in ("below", "above")}
        excluded = {end: chance.random() < 0.3 for end in ("exclude_lowest", "exclude_highest")}
        return {"edges": points, "closed": pick(["left", "right"]), **tails, **excluded}
    degree = pick([0, 1, 2, 2, 3, 3, 3, 5])
    repeats = [pick([1, 1, 1, 2, degree, degree + 1]) or 1 for _ in points]
    knots = [point for point, times in zip(points, repeats, strict=True) for _ in range(times)]
    if chance.random() < 0.5:
        knots = [points[0]] * (degree + 1) + knots[repeats[0] : -repeats[-1]] + [points[-1]] * (degree + 1)
    else:
        below, above = (sorted(chance.uniform(0.1, 5) for _ in range(degree)) for _ in range(2))
        knots = [points[0] - gap for gap in below[::-1]] + knots + [points[-1] + gap for gap in above]
    tails = ["linear", "linear", "constant", "polynomial", "periodic", "zero", "error"]
    return {"degree": degree, "knots": knots, "below": pick(tails), "above": pick(tails)}


def random_marks(chance, size):
    """For one term in four, coefficients that the data could not support."""
    marked = chance.sample(range(size), min(size, 1 + size // 20)) if chance.random() < 0.25 else []
    # A blank in a small term would refuse most policies.
    kinds = [chance.choice(["without_data", "without_claims", *["blanks"] * (size > 6)]) for _ in marked]
    return {kind: sorted(index for index, own in zip(marked, kinds, strict=True) if own == kind) for kind in kinds}


def random_checks(chance):
    """For one model in ten, a limit on something that it reads."""
    choices = [
        {"of": "x * 0.1 + w", "min": -1, "max": 12.75, "optional": chance.random() < 0.5},
        {"of": "y", "min": 0.1},
        {"of": "start", "max": 21_000},
        {"of": "band", "values": ["1", "2", "5"], "max": 3},
        {"of": "cover", "values": REGIONS[:2], "optional": chance.random() < 0.5},
        {"of": "x < 12", "values": ["true"]},
    ]
    return [{"name": "limit", **chance.choice(choices)}] if chance.random() < 0.1 else []


def random_model(chance, name, formulas, each=""):
    terms = []
    for number in range(chance.randint(0, 4)):
        axes = [random_axis(chance, formulas, each) for _ in range(chance.choice([1, 1, 1, 1, 2, 2, 3]))]
        size = math.prod(Axis(**axis).size for axis in axes)
        scale = math.prod(0.1 ** axis.get("polynomial", {"degree": "hinges" in axis})["degree"] for axis in axes)
        if size < 2_000:
            terms += [
                {
                    "name": f"t {number}",
                    "axes": axes,
                    "coefficients": [chance.gauss(0, 0.3) * scale for _ in range(size)],
                }
            ]
            terms[-1] |= random_marks(Random(terms[-1]["coefficients"][0]), size)
    model = {"name": name, "link": chance.choice(LINKS), "intercept": chance.gauss(0, 1), "terms": terms, "each": each}
    model["checks"] = random_checks(Random(model["intercept"]))
    if model["link"] == "power":
        model |= {"power": chance.choice([-2, -1, 0.5, 1, 2, 0.3]), "intercept": chance.uniform(0, 4)}
    return model | {"offset": chance.choice(["", "", "log(z)", "0.01 * n"])}


def random_cells(chance, key):
    """The cells of one key among rows that agree on the keys before it."""
    points = sorted(chance.sample([p for p in POINTS if key["type"] == "number" or p == int(p)], chance.randint(2, 4)))
    if key["match"] == "interpolate":
        # Decided by the points, so that it draws nothing more from the plan's own generator.
        own = Random(str(points)).random()
        if own < 0.1:
            return ["*"]
        return [str(point) for point in points] + ["*"] * (own < 0.4 and "error" in (key["below"], key["above"]))
    if key["type"] == "date":
        points = [date(2026, 12, 30) + timedelta(days=point) for point in points]
    if key["match"] == "range":
        ends = ["-inf"] * chance.randint(0, 1) + points + ["inf"] * chance.randint(0, 1)
        opening, closing = chance.choice(["[)", "[)", "(]", "(]", "()"])
        cells = [
            f"{'(' if low == '-inf' else opening}{low},{high}{')' if high == 'inf' else closing}"
            for low, high in pairwise(ends)
        ]
    elif key["match"] == "prefix":
        cells = chance.sample(["A", "AB", "AB1", "ab12", "B", "01", "É"], 3)
    else:
        cells = {"text": chance.sample(REGIONS, 3), "boolean": ["true"]}.get(key["type"], list(map(str, points)))
    return cells + ["*"] * (chance.random() < 0.6)


def random_table(chance, name, formulas):
    pick = chance.choice
    kinds = [("exact", kind) for kind in ("text", "text", "integer", "number", "boolean", "date")]
    kinds += [("range", kind) for kind in ("number", "number", "integer", "date")]
    kinds += [("prefix", "text"), ("interpolate", "number"), ("interpolate", "number"), ("interpolate", "integer")]
    keys = []
    for number in range(pick([0, 1, 1, 1, 2, 2, 3])):
        match, kind = pick(kinds)
        of = "postcode" if match == "prefix" else formulas.of(kind, pick([0, 0, 1]))
        keys.append({"name": f"k{number}", "type": kind, "match": match, "of": of})
        if match == "interpolate":
            keys[-1] |= {side: pick(["error", "constant", "linear"]) for side in ("below", "above")}
    rows = [{}]
    for key in sorted(keys, key=lambda key: key["match"] == "interpolate"):
        shared = random_cells(chance, key) if chance.random() < 0.6 else None
        rows = [row | {key["name"]: cell} for row in rows for cell in shared or random_cells(chance, key)]
    chance.shuffle(rows)
    columns = [{"name": "factor", "numbers": [chance.randint(50, 2000) / 1000 for _ in rows], "fallback": "1.25"}]
    if not any(key["match"] == "interpolate" for key in keys):
        columns.append({"name": "zone", "texts": [pick(REGIONS) for _ in rows], "fallback": "East"})
    for column in columns:
        column["blanks"] = [0] if len(rows) > 3 and chance.random() < 0.2 else []
        column["fallback"] = column["fallback"] if keys and chance.random() < 0.7 else None
    keys = [key | {"cells": [row[key["name"]] for row in rows]} for key in keys]
    return with_notes(Random(str(rows)), {"name": name, "keys": keys, "columns": columns}, len(rows))


def with_notes(chance, table, size):
    """For about half of the tables, the notes and fitted ranges that rounding would give."""
    for key in table["keys"]:
        if key["match"] == "range" and key["type"] != "date":
            ends = zip(("fitted_min", "fitted_max"), sorted(chance.choices(POINTS, k=2)), strict=True)
            key |= {side: end for side, end in ends if chance.random() < 0.5}
    if all(key["match"] != "interpolate" for key in table["keys"]):
        kinds = chance.sample(["default", "fallback"], chance.choice([0, 0, 1, 2]))
        table["notes"] = [
            {"kind": kind, "message": "thin", "rows": chance.sample(range(size), 1 + size // 3)} for kind in kinds
        ]
    return table


class Draft:
    """Grows a plan one part at a time, dropping any part that the checks refuse."""

    def __init__(self, chance, lists):
        self.chance, self.plan = chance, None
        self.document = {"format_version": 2, "name": "random", "inputs": INPUTS + LISTS * lists}
        self.document |= {"tables": [], "models": [], "steps": [{"name": "one", "formula": "1"}], "rules": []}
        self.document["outputs"] = ["one"]
        self.names = {
            "number": ["x", "y", "z", "w"],
            "integer": ["n", "band"],
            "boolean": ["flag", "missing(w)", "missing(z)", "region == cover", *["missing(vehicles)"] * lists],
            "date": ["start", "born"],
            "text": ["region", "cover"],
        }
        drivers = {"integer": ["age"], "number": ["points"], "date": ["licensed"]}
        vehicles = {"number": ["value"], "boolean": ["garaged"], "text": ["use"], "link": ["driver"]}
        self.items = {"drivers": drivers, "vehicles": vehicles} if lists else {}

    def formulas(self, each=""):
        own = self.items.get(each, {})
        names = {kind: self.names.get(kind, []) + own.get(kind, []) * 4 for kind in [*self.names, "link"]}
        return Formulas(self.chance, names, self.items, tuple(self.document["tables"]))

    def accepts(self, section, part):
        try:
            return parse_plan(self.document | {section: [*self.document[section], part]})
        except PlanError:
            return None

    def add(self, section, part, gives=(), output=False):
        document = self.document | {section: [*self.document[section], part]}
        document["outputs"] = document["outputs"] + [part["name"]] * output
        try:
            self.plan, self.document = parse_plan(document), document
        except PlanError:
            return
        for kind, name in gives:
            self.items.get(part.get("each"), self.names).setdefault(kind, []).append(name)


def random_plan(seed, parts=("table", "model", "step", "step", "rule")):
    chance = Random(seed)
    draft = Draft(chance, lists=chance.random() < 0.4)
    wanted = chance.randint(2, 8)
    for number in range(200):
        if number >= wanted and len(draft.document["outputs"]) > 1:
            break
        part, each = chance.choice(parts), chance.choice(["", *draft.items])
        name, formulas, output = f"{part}{number}", draft.formulas(each), chance.random() < 0.7
        if part == "table":
            table = random_table(chance, name, draft.formulas())
            gives = [("text" if "texts" in one else "number", f"{name}.{one['name']}") for one in table["columns"]]
            draft.add("tables", table, gives * 3)
        elif part == "model":
            draft.add("models", random_model(chance, name, formulas, each), [("number", name)] * 2, output)
        elif part == "step":
            kind = chance.choice(["number"] * 5 + ["integer", "boolean", "date", "text"])
            formula = formulas.of(kind, chance.randint(1, 3))
            if kind == "number" and chance.random() < 0.6:
                formula = f'round({formula}, {chance.randint(0, 3)}, "{chance.choice(MODES)}")'
            draft.add("steps", {"name": name, "formula": formula, "each": each}, [(kind, name)] * 2, output)
        else:
            when = f"{formulas.of('boolean', 2)} and {formulas.of('boolean', 1)}"
            action = chance.choice(["decline", "refer"])
            draft.add("rules", {"name": name, "when": when, "action": action, "message": f"{name}!", "each": each})
    return draft.plan


def random_policy(chance, inputs, index=0):
    """Well typed, so that it fits a typed column, and drawn from few values, so that ties and edges are common."""
    policy = {}
    for declared in inputs:
        missing = chance.random() < (0.002 if declared.required else 0.12)
        policy[declared.label] = None if missing else _random_value(chance, declared, index)
    return policy


def _random_value(chance, declared, index):
    pick = chance.choice
    if declared.type == "list":
        return [random_policy(chance, declared.fields, item) for item in range(pick([0, 1, 1, 2, 2, 3, 3, 5]))]
    if declared.values:
        return int(pick(declared.values))
    if declared.type == "number":
        point = float(pick(POINTS))
        near = math.nextafter(point or 1.0, pick([-math.inf, math.inf]))
        return pick([point, point, near, chance.randint(-300, 3000) / 100, chance.uniform(-5, 30)])
    if declared.type == "date":
        start = pick([date(2027, 1, 1), date(2028, 2, 29), date(2004, 2, 29), date(1969, 12, 31), date(2000, 3, 31)])
        return (start + timedelta(days=pick([0, 0, 1, -1, chance.randint(-400, 400)]))).isoformat()
    texts = {
        "id": [f"D{index}"],
        "driver": ["D0", "D0", "D1", " d1", "D2"],
        "postcode": ["AB12 3CD", " ab1", "AB", "A9", "B", "01001", "Z", "école"],
    }.get(declared.name, [*REGIONS, *REGIONS, " north ", "ZÜRICH", "Atlantis"])
    return pick({"integer": [-3, 0, 1, 2, 3, 5, 7, 12, 18, 25, 30], "boolean": [True, False]}.get(declared.type, texts))
