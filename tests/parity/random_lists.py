"""Seeded plans with lists in lists, links, ranks and shares, and policies for them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from random import Random

from rating_engine.plan.expressions.formula import lists_to
from tests.parity.random_formulas import MODES, Formulas
from tests.parity.random_plans import DRIVERS, INPUTS, Draft, random_basis, random_model, random_policy, random_table


def field(name, kind, **more):
    return {"name": name, "type": kind, **more}


def items(name, *fields, **more):
    return field(name, "list", fields=list(fields), **more)


def link(name, target, **more):
    return field(name, "integer" if target == "sites" else "text", id_of=target, **{"optional": True, **more})


VIOLATIONS = items(
    "violations", field("fine", "number"), field("dated", "date"), link("car", "vehicles"), optional=True
)
COVERS = items(
    "covers",
    *(field("factor", "number"), field("limit", "integer", default="5"), field("load", "number", column="Load")),
    *(link("extends", "sites.buildings", optional=False), link("at", "sites")),
    optional=True,
)
BUILDINGS = items(
    "buildings",
    *(field("id", "text"), field("area", "number"), field("storeys", "integer", optional=True), COVERS),
    *(link("keeper", "drivers"), link("neighbour", "sites.buildings")),
    id="id",
    ignores=["colour"],
)
NESTED = [
    link("holder", "drivers", default="A"),
    items("drivers", *DRIVERS, link("mentor", "drivers"), VIOLATIONS, id="id", min_items=1),
    items(
        "vehicles",
        *(field("id", "text"), field("value", "number"), field("garaged", "boolean"), field("use", "text")),
        *(link("driver", "drivers", optional=False), link("spare", "drivers"), link("base", "sites")),
        id="id",
        optional=True,
        column="Cars",
    ),
    items(
        "sites",
        *(field("id", "integer"), field("load", "number"), link("main", "sites.buildings"), BUILDINGS),
        id="id",
        max_items=4,
        column="Sites",
    ),
]


class Shape:
    """What an item of each list has: values by type, links and lists with where they lead, and steps that are ranks."""

    def __init__(self, of_policy):
        self.values = defaultdict(lambda: defaultdict(list), {"": defaultdict(list, of_policy)})
        self.links, self.lists, self.ranks = defaultdict(dict), defaultdict(dict), defaultdict(list)
        self.optional = defaultdict(list)
        self._declare(NESTED, "")

    def _declare(self, fields, path):
        for one in fields:
            name = one["name"]
            self.optional[path] += [name] * one.get("optional", False)
            if one["type"] == "list":
                self.lists[path][name] = f"{path}.{name}".removeprefix(".")
                self._declare(one["fields"], self.lists[path][name])
            elif "id_of" in one:
                self.links[path][name] = one["id_of"]
            elif name != "id":
                self.values[path][one["type"]].append(name)


@dataclass(frozen=True)
class NestedFormulas(Formulas):
    """`records` are the items in reach, the nearest last: what to write before a field's name, and the item's list."""

    shape: Shape = None
    records: tuple = ()
    each: str = ""
    loops: int = 0

    def of(self, kind, depth):
        if depth > 0 and kind != "text" and self.loops < 3 and self.chance.random() < 0.4 / (1 + self.loops):
            among_siblings = self.each and not self.loops and kind in ("number", "integer")
            return (self._placed if among_siblings and self.chance.random() < 0.3 else self._loop)(kind, depth)
        return super().of(kind, depth)

    def record(self):
        """An item in reach, perhaps through links, or one that is chosen from a list."""
        pick = self.chance.choice
        prefix, path = pick([*self.records, *self.records[-1:] * 3])
        if not prefix and path not in ("", self.each) and self.chance.random() < 0.3:
            prefix = f"{path.rpartition('.')[2]}."
        if self.loops < 2 and self.chance.random() < 0.07:
            prefix, path = self._chosen()
        while self.shape.links[path] and self.chance.random() < 0.22:
            name, path = pick(list(self.shape.links[path].items()))
            prefix += f"{name}."
        return prefix, path

    def leaf(self, kind):
        prefix, path = self.record()
        names = [prefix + name for name in self.shape.values[path][kind]]
        names += [f"missing({prefix}{name})" for name in self.shape.optional[path] if kind == "boolean"]
        return self.chance.choice(names) if names and self.chance.random() < 0.85 else super().leaf(kind)

    def _date_forms(self):
        return [*super()._date_forms(), "add_months({D}, {I})", "date(year({D}) + {I}, month({D}), day({D}))"]

    def _source(self):
        """Some items to run over, and their list."""
        pick = self.chance.choice
        prefix, path = replace(self, loops=self.loops + 1).record()
        if not self.shape.lists[path] or self.chance.random() < 0.25:
            prefix, path = "", pick([path for prefix, path in self.records if not prefix and self.shape.lists[path]])
        while True:
            name, path = pick(list(self.shape.lists[path].items()))
            prefix += f"{name}."
            if not self.shape.lists[path] or self.chance.random() < 0.65:
                return prefix[:-1], path

    def _matches(self, item, path):
        """Filters that match an id or a rank, in both directions."""
        shape, found = self.shape, []
        for prefix, own in self.records:
            found += [(f"{item}.id", prefix + name) for name, to in shape.links[own].items() if to == path]
            found += [(f"{item}.{name}", f"{prefix}id") for name, to in shape.links[path].items() if to == own]
            found += [(f"{item}.{rank}", prefix + other) for rank in shape.ranks[path] for other in shape.ranks[own]]
            found += [(f"{item}.id", f"{prefix}id")] * (own == path in ("drivers", "sites", "sites.buildings"))
            for name, to in shape.links[path].items():
                found += [(f"{item}.{name}", prefix + other) for other, same in shape.links[own].items() if same == to]
        found += [(f"{item}.{rank}", self.of("integer", 1)) for rank in shape.ranks[path]]
        optional = [f"{item}.{name}" for name in shape.optional[path] if self.chance.random() < 0.6]
        guards = [f"not missing({own}) and " * (own in optional) for own, _ in found]
        return [guard + " == ".join(self.chance.sample(pair, 2)) for guard, pair in zip(guards, found, strict=True)]

    def _clause(self):
        """A `for` with its filter, the formulas inside it, and its variable."""
        (source, path), item = self._source(), f"i{self.loops}"
        inner = replace(self, records=(*self.records, (f"{item}.", path)), loops=self.loops + 1)
        tests, matches = [], replace(self, loops=self.loops + 1)._matches(item, path)
        tests += [self.chance.choice(matches)] if matches and self.chance.random() < 0.5 else []
        tests += [inner.of("boolean", 1)] if self.chance.random() < 0.35 else []
        condition = f" if {self.chance.choice([' and ', ' if ']).join(tests)}" if tests else ""
        return f"for {item} in {source}{condition}", inner, item

    def _chosen(self):
        pick = self.chance.choice
        clause, inner, item = self._clause()
        function, key = pick(["highest", "lowest"]), inner.of(pick(["number", "integer", "date"]), 1)
        if self.chance.random() < 0.6:
            return pick([f"first({item} {clause}).", f"{function}({key} {clause})."]), inner.records[-1][1]
        source, path = self._source()
        return f"{function}({source}.{pick(self.shape.values[path]['number'])}).", path

    def _loop(self, kind, depth):
        pick = self.chance.choice
        functions = {"boolean": ["any", "all"], "date": ["min", "max"], "integer": ["sum", "count", "product", "max"]}
        function = pick(functions.get(kind, ["sum", "sum", "sum", "product", "min", "max", "mean"]))
        source, path = self._source()
        if self.chance.random() < 0.25 and (names := self.shape.values[path][kind]):
            return f"count({source})" if function == "count" else f"{function}({source}.{pick(names)})"
        clause, inner, item = self._clause()
        if function not in ("min", "max", "mean") and self.chance.random() < 0.2:
            second, inner, item = inner._clause()
            clause += f" {second}"
        return f"{function}({item if function == 'count' else inner.of(kind, depth - 1)} {clause})"

    def _placed(self, kind, depth):
        pick = self.chance.choice
        if kind == "integer":
            return pick(["position()", *[f"rank({self.of(pick(['number', 'integer', 'date']), depth - 1)})"] * 3])
        above = replace(self, records=self.records[:-1], each="")
        total = pick(["100.00", "7", "-0.10", above.of("integer", 0), *[f"round({above.of('number', 1)}, 2)"] * 3])
        return f"allocate({total}, {pick(['abs({})', 'abs({}) + 1', '{}']).format(self.of('number', depth - 1))})"


def layered_table(chance, name, formulas):
    """Layers of an amount, whose edges may differ by region."""
    rows, bottom = [], chance.choice([0, 0, 0.05])
    for region in chance.choice([["*"], ["*"], ["North", "*"], ["North", "South", "East"]]):
        edges = [bottom, *sorted(chance.sample([0.1, 0.3, 1, 2.5, 7, 12.75], chance.randint(1, 3)))]
        edges += ["inf"] * (chance.random() < 0.8)
        for low, high in pairwise(edges):
            rows.append((region, f"{'[' if low == bottom else '('}{low},{high}{')' if high == 'inf' else ']'}"))
    amount = {"name": "k1", "type": "number", "match": "range", "layered": True, "cells": [row[1] for row in rows]}
    keys = [{"name": "k0", "type": "text", "of": "region", "cells": [row[0] for row in rows]}]
    keys.insert(chance.randint(0, 1), amount | {"of": f"abs({formulas.of('number', 0)})"})
    column = {"name": "factor", "numbers": [chance.randint(50, 2000) / 1000 for _ in rows]}
    column |= chance.choice([{}, {}, {"fallback": "1.25"}, {"blanks": [len(rows) - 1]}])
    return {"name": name, "keys": keys, "columns": [column]}


class NestedDraft(Draft):
    def __init__(self, chance):
        super().__init__(chance, lists=False)
        self.document["inputs"] = INPUTS + NESTED
        self.shape = Shape(self.names)
        self.items = {path: self.shape.values[path] for lists in self.shape.lists.values() for path in lists.values()}

    def formulas(self, each=""):
        records = tuple(("", path) for path in ("", *lists_to(each)))
        return NestedFormulas(self.chance, self.names, {}, tuple(self.document["tables"]), self.shape, records, each)

    def add_table(self, name, each):
        chance, formulas = self.chance, self.formulas(self.chance.choice(["", "", each]))
        table = chance.choice([layered_table, random_table])(chance, name, formulas)
        if not any(key.get("layered") or key.get("match") == "interpolate" for key in table["keys"]):
            rows = range(len(table["columns"][0]["numbers"]))
            table["columns"][0] |= {"shares": list(rows[::2]), "share_of": formulas.of("number", 1)}
        self.add("tables", table, [("number", f"{name}.factor")] * 3 * (not formulas.each))
        self.add("steps", {"name": f"of_{name}", "formula": f"{name}.factor", "each": each}, output=True)

    def add_model(self, name, each):
        chance, formulas = self.chance, self.formulas(each)
        model = random_model(chance, name, self.formulas(), "") | {"each": each}
        for number in range(2):
            axis = {"of": f"clip({formulas.of('number', number)}, -20, 40)", "bins": random_basis(chance, "bins")}
            for missing in ("coefficient", "error"):  # the first is a fault unless the axis names an optional input
                size = len(axis["bins"]["edges"]) - (missing == "error")
                term = {"name": f"own {number}", "axes": [axis | {"missing": missing}]}
                term["coefficients"] = [chance.gauss(0, 0.3) for _ in range(size)]
                if self.accepts("models", model | {"terms": [term]}):
                    model["terms"] = [*model["terms"][-2:], term]
                    break
        self.add("models", model, [("number", name)] * 2, output=True)

    def add_step(self, name, each):
        chance = self.chance
        kind = chance.choice(["number"] * 5 + ["integer", "integer", "boolean", "date"])
        formula = self.formulas(each).of(kind, chance.randint(1, 2))
        if kind == "number" and chance.random() < 0.6:
            formula = f'round({formula}, {chance.randint(0, 3)}, "{chance.choice(MODES)}")'
        self.add("steps", {"name": name, "formula": formula, "each": each}, [(kind, name)] * 2, chance.random() < 0.8)

    def add_rank(self, name, each):
        each = each or "drivers"
        formula = self.formulas(each)._placed("integer", 1)
        self.add("steps", {"name": name, "formula": formula, "each": each}, [("integer", name)])
        self.shape.ranks[each] += [name] * (name in self.items[each]["integer"])

    def add_rule(self, name, each):
        formulas, pick = self.formulas(each), self.chance.choice
        values = [
            pick([formulas.of(pick(["integer", "date", "boolean"]), 1), formulas.leaf("text"), "x * 0.1"]),
            f"round({formulas.of('number', 1)}, 2)",
        ]
        rule = {"name": name, "when": formulas.of("boolean", 2), "action": pick(["decline", "refer", "refer", "refer"])}
        self.add("rules", rule | {"message": " and ".join(f"{{{x}}}" for x in values), "values": values, "each": each})


def nested_plan(seed):
    chance = Random(seed)
    draft, wanted = NestedDraft(chance), chance.randint(3, 7)
    for number in range(200):
        if number >= wanted and len(draft.document["outputs"]) > 1:
            break
        part = chance.choice(["table", "model", "rule", "rank", "rank", "step", "step", "step", "step"])
        getattr(draft, f"add_{part}")(f"{part}{number}", chance.choice(["", *draft.items]))
    return draft.plan


def nested_policy(chance, inputs):
    """Most have sound ids and links. Many have no gaps, or few would be priced."""
    gaps, slips = chance.choice([0, 0, 0.15]), chance.choice([0] * 7 + [0.1])
    numbers = chance.choice([None, [0.1, 0.2, 0.3, 0.30000000000000004, 1.15, 2.5], [1.0, 3.0]])

    def scalar(declared):
        while (value := random_policy(chance, [declared])[declared.label]) is None:
            pass
        if declared.type == "number" and numbers:
            return chance.choice(numbers)
        return abs(value) if declared.min == 0 else value

    def record(fields, path, ids):
        made, ids = {}, dict(ids)
        lists = {one.name: f"{path}.{one.name}".removeprefix(".") for one in fields if one.type == "list"}
        for one in (one for one in fields if one.type == "list"):
            size = chance.choice([1, 2, 2, 3, 4] + [0] * bool(gaps or slips) + [5] * bool(slips))
            own = [1, 2, 3, -7, 10] if one.name == "sites" else ["A", "b", "A name far longer than twelve", "É", "1"]
            ids[lists[one.name]] = chance.sample(own[: size + (one.name != "drivers")], size)
        for one in fields:
            if not one.required and chance.random() < gaps:
                made[one.label] = None
                ids |= {lists[one.name]: []} if one.type == "list" else {}
        for one in (one for one in fields if one.label not in made):
            if one.type == "list":
                own = ids[lists[one.name]]
                made[one.label] = [record(one.fields, lists[one.name], ids) for _ in own]
                for item, name in zip(made[one.label], own, strict=True):
                    item |= {"id": chance.choice(own) if chance.random() < slips else name} if one.id else {}
            elif one.id_of:
                known = [9 if one.type == "integer" else "Z"] if chance.random() < slips / 4 else ids[one.id_of]
                name = chance.choice(known or [None])
                made[one.label] = f" {name.swapcase()}" if isinstance(name, str) and chance.random() < 0.1 else name
            else:
                made[one.label] = scalar(one)
        return made

    return record(inputs, "", {})
