"""Seeded, well-typed expressions over whatever names are in scope."""

from dataclasses import dataclass, field, replace
from random import Random

DECIMALS = ["0.1", "0.2", "0.3", "0.5", "0.85", "1.005", "1.1", "2.5", "12.75", "100.29", "0.015"]
WHOLES = ["0", "1", "2", "3", "5", "7", "12", "25", "366"]
MODES = ["half_up", "half_even", "up", "down"]
MATHS = ["sqrt(abs({}))", "exp(min({}, 3))", "expm1(min({}, 1))", "log({})", "log1p(abs({}))", "tanh({})"]
MATHS += ["log2(abs({}) + 1)", "log10(abs({}) + 1)", "sin(clip({}, -9, 9))", "cos(clip({}, -9, 9))"]
ORDERS = ["<", "<=", ">", ">=", "==", "!="]


@dataclass(frozen=True)
class Formulas:
    """`names` lists, by type, the expressions that can stand alone. `items` has the same for each list's fields."""

    chance: Random
    names: dict
    items: dict = field(default_factory=dict)
    tables: tuple = ()

    def of(self, kind, depth):
        pick = self.chance.choice
        if depth <= 0 or self.chance.random() < 0.12:
            return self.leaf(kind)
        forms = [*getattr(self, f"_{kind}_forms")(), "({K} if {B} else {K})"]
        if self.items and kind != "text" and self.chance.random() < 0.15:
            return self._loop(kind, depth)
        if self.tables and kind in ("number", "boolean") and self.chance.random() < 0.15:
            return self._lookup(kind, depth)
        kinds = {"N": "number", "I": "integer", "B": "boolean", "D": "date", "K": kind}
        first, *rest = pick(forms).split("{")
        return first + "".join(self.of(kinds[part[0]], depth - 1) + part[2:] for part in rest)

    def leaf(self, kind):
        literals = {
            "number": DECIMALS,
            "integer": WHOLES,
            "boolean": ["True", "False"],
            "date": ['date("2027-01-01")', 'date("2024-02-29")'],
            "text": ['"North"', '"South"', '"Isle"'],
        }[kind]
        named = self.names.get(kind)
        return self.chance.choice(named if named and self.chance.random() < 0.75 else literals)

    def _number_forms(self):
        pick = self.chance.choice
        rounding = f'round({{N}}, {pick([-1, 0, 1, 2, 2, 3])}, "{pick(MODES)}")'
        return [
            *["({N} + {N})", "({N} - {N})", "({N} * {N})", "({N} * {I})", "({N} / {N})", "({N} / {I})", "(-{N})"],
            *["({N} % {N})", "({N} * {B})", "abs({N})", "min({N}, {N})", "max({N}, {I}, {N})", "clip({N}, {N}, {N})"],
            *[rounding, rounding, "round({N}, 2)", "round({N})", 'round({N}, mode="down")'],
            f"({{N}} ** {pick(['2', '3', '(-1)', '0.5', '0'])})",
            pick(MATHS).replace("{}", "{N}"),
        ]

    def _integer_forms(self):
        return [
            *["({I} + {I})", "({I} - {B})", "({I} * {I})", "({N} // {N})", "({I} // {I})", "({I} % {I})"],
            *["floor({N})", "ceil({N})", "max({I}, {I})", "({D} - {D})", "days({D}, {D})", "years({D}, {D})"],
            *["months({D}, {D})", self.chance.choice(["year({D})", "month({D})", "day({D})"])],
        ]

    def _boolean_forms(self):
        pick = self.chance.choice
        return [
            *[f"({{{letter}}} {pick(ORDERS)} {{{letter}}})" for letter in "NNID"],
            *["({N} < {N} <= {N})", "({B} and {B})", "({B} or {B} or {B})", "(not {B})", "({B} != {B})"],
            *["({I} in [1, 2, -3, 25])", "({N} not in [0.3, 2.5, 1])"],
            f'({self.leaf("text")} {pick(["==", "!="])} "{pick(["North", "South"])}")',
            f'({self.leaf("text")} in ["North", "East"])',
        ]

    def _date_forms(self):
        return ["({D} + {I})", "({D} - {I})", "min({D}, {D})", "max({D}, {D})", "clip({D}, {D}, {D})"]

    def _text_forms(self):
        return []

    def _loop(self, kind, depth):
        pick = self.chance.choice
        items = pick(sorted(self.items))
        fields = self.items[items]
        names = {key: [f"it.{name}" for name in fields.get(key, ())] * 6 + own for key, own in self.names.items()}
        inner = replace(self, names=names, items={})
        paired = " if it.id == driver" if items == "drivers" and "driver" in self.names.get("link", ()) else ""
        loop = f"for it in {items}" + pick(["", paired, paired, f" if {inner.of('boolean', 1)}"])
        function = pick({"boolean": ["any", "all"], "date": ["min", "max"]}.get(kind, ["sum", "sum", "min", "max"]))
        forms = [f"{function}({inner.of(kind, depth - 1)} {loop})"]
        forms += [f"{function}({items}.{pick(fields[kind])})"] if fields.get(kind) else []
        forms += [f"count({items})", f"count(it {loop})"] if kind == "integer" else []
        forms += [f"mean({inner.of(kind, depth - 1)} {loop})"] if kind == "number" else []
        return pick(forms)

    def _lookup(self, kind, depth):
        table = self.chance.choice(self.tables)
        open_keys = [key for key in table["keys"] if key["type"] != "text" and self.chance.random() < 0.5]
        given = ", ".join(f"{key['name']}={self.of(key['type'], depth - 1)}" for key in open_keys)
        call = f"{table['name']}({given})" if given else table["name"]
        return f"found({call})" if kind == "boolean" else f"{call}.factor"
