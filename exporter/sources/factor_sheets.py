"""Finds the rows of factor tables in a CSV file or workbook: a long table, named coefficients, or a sheet each."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from exporter.errors import ExportError
from exporter.tables.body import Body, find_body
from exporter.tables.cells import read_decimal
from exporter.tables.layout import TableLayout
from exporter.tables.sheets import Row, Sheet
from exporter.tables.spills import spills
from rating_engine.batch.sniffing import MAX_TITLE_ROWS
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.strays import header_key
from rating_engine.plan.wording import shown

_VARIABLE = (
    *("variable", "ratingvariable", "ratingfactor", "feature", "term", "factor", "var", "riskfactor", "parameter"),
    *("predictor", "covariate", "characteristic", "variablename", "factorname", "featurename"),
)
_LEVEL = ("level", "category", "band", "label")
_LONG_LEVEL = (*_LEVEL, "levels", "factorlevel", "levelname", "bin", "class", "modality")
_MULTIPLIER = ("relativity", "multiplier", "relativities", "exp(coef)", "expcoef", "exp(estimate)", "expestimate")
_COEFFICIENT = ("coefficient", "estimate", "beta", "coef", "coeff", "coefficients", "logrelativity")
_EITHER = ("factor", "value")
_INTERCEPT = ("intercept", "(intercept)", "constant", "const", "cons")
_BASE = (*_INTERCEPT, "base", "baserate", "basevalue", "basepremium", "basefrequency", "baseseverity", "baselevel")
_MODEL = ("model", "modelname", "peril", "coverage", "cover", "response", "component")
_ONE = re.compile("1(?:[.,]0+)?")
_CROSS = re.compile(" [xX×] ")


class Factor(NamedTuple):
    """One value, still as text. The base has no variables."""

    variables: tuple[str, ...]
    levels: tuple[str, ...]
    text: str
    sheet: Sheet
    row: int
    column: int
    model: str = ""

    @property
    def place(self) -> str:
        return self.sheet.place(self.row, self.column)

    def ordered_as(self, known: Iterable[tuple[str, ...]]) -> "Factor":
        """`b x a` is the interaction `a x b`, if that is known."""
        order = next((names for names in known if sorted(names) == sorted(self.variables)), self.variables)
        if order == self.variables:
            return self
        return self._replace(variables=order, levels=tuple(self.levels[self.variables.index(one)] for one in order))


# From a coefficient's name, each variable in it with its level.
NameReader = Callable[[str], list[tuple[str, str]]]


def find_factors(sheet: Sheet, title: str, multiplies: bool, column: str, read_name: NameReader) -> Iterator[Factor]:
    """`title` is the worksheet's name, or "" for a CSV file. `column` heads the values, where the user has said so."""
    rows = [row for row in sheet.rows if any(row.cells)]
    for row in rows[:MAX_TITLE_ROWS]:
        is_crossed = len(parts := _CROSS.split(title)) > 1 and all(
            _position(row, [_key(one)]) is not None for one in parts
        )
        if not is_crossed and (pairs := _long_columns(row, title)):
            return _long(_body(sheet, row), pairs, multiplies, column)
    if _key(title) not in _BASE and (found := _names_column(rows, title)):
        return _named(_body(sheet, found[0]), found[1], multiplies, column, read_name)
    if not title:
        raise ExportError(
            f"{sheet.name} has no header with columns for the variable, its level and the value, "
            "such as variable,level,relativity, or for named coefficients, such as term,estimate"
        )
    if _key(title) in _BASE:
        return _base(sheet, rows)
    return _one_variable(sheet, rows, title, multiplies, column) if rows else iter(())


def _key(header: str) -> str:
    return re.sub("[ _]", "", header_key(header))


def _position(row: Row, names: Collection[str], suffixes: Collection[str] = ("",)) -> int | None:
    keys = [_key(cell) for cell in row.cells]
    return next((keys.index(name + end) for name in names for end in suffixes if name + end in keys), None)


def _long_columns(header: Row, title: str) -> list[tuple[int, int]]:
    """The columns of a variable and its level, then of each that it is crossed with."""
    pairs, has_values = [], _position(header, (*_MULTIPLIER, *_COEFFICIENT)) is not None
    for number in count(1):
        suffixes = ("", "1") if number == 1 else (str(number),)
        variable, level = _position(header, _VARIABLE, suffixes), _position(header, _LONG_LEVEL, suffixes)
        if level is None and has_values:
            level = _position(header, ("value",), suffixes)  # feature, value, relativity
        if variable is None or level is None:
            break
        if _key(header.cells[variable]) == "factor" and variable > level and (title or not has_values):
            break  # that is the column of values
        pairs.append((variable, level))
    return pairs


def _names_column(rows: Sequence[Row], title: str) -> tuple[Row, int] | None:
    """The header of a list of coefficients, and the column of their names. A worksheet's must have an intercept."""
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        named = _position(row, (*_VARIABLE, "name", "index"))
        is_corner = named is None and _position(row, (*_MULTIPLIER, *_COEFFICIENT, "value", "x", "0")) not in (None, 0)
        at = next(at for at, cell in enumerate(row.cells) if cell) - 1 if is_corner else named
        if at is None or at < 0 or _position(row, _LEVEL) is not None:
            continue
        if not any(row.cells[at + 1 :]) and _position(row, (*_MULTIPLIER, *_COEFFICIENT)) is None:
            continue  # in `age, factor`, the last column holds values
        names = {_key(below.cells[at]) for below in rows[index + 1 :] if at < len(below.cells)}
        if not title or names.intersection(_INTERCEPT):
            return row, at
    return None


def _body(sheet: Sheet, header: Row) -> Body:
    faults: list[Fault] = []
    below = replace(sheet, rows=[row for row in sheet.rows if row.number >= header.number])
    body = find_body(below, TableLayout(file=sheet.name), list(filter(None, header.cells)), faults)
    if faults:
        raise PlanError(faults)
    return body


def _value_column(body: Body, taken: Collection[int], multiplies: bool, column: str) -> int:
    free = {index: _key(cell) for index, cell in enumerate(body.header.cells) if cell and index not in taken}
    wanted = [_key(column)] if column else (*(_MULTIPLIER if multiplies else _COEFFICIENT), *_EITHER)
    found = [index for index, key in free.items() if key in wanted]
    if not found and not column:
        found = [index for index, key in free.items() if multiplies or key not in _MULTIPLIER] if len(free) == 1 else []
    if len(found) != 1:
        columns = ", ".join(shown(body.header.cells[index]) for index in free) or "none"
        kind = "multipliers" if multiplies else "coefficients"
        raise ExportError(f"{body.place(body.header)}: say with column which holds the {kind}; it could be {columns}")
    [value] = found
    # Some call a multiplier a coefficient, which a base level of 1 shows.
    is_named_otherwise = multiplies and not column and free[value] in _COEFFICIENT
    if is_named_otherwise and not any(_ONE.fullmatch(row.cells[value]) for row in body.rows):
        raise ExportError(
            f"{body.place(body.header, value)}: {shown(body.header.cells[value])} usually heads coefficients; "
            "if these are, say so with scale and link; if they are multipliers, name it with column"
        )
    if faults := list(spills(body, {*taken, value})):
        raise PlanError(faults)
    return value


def _long(body: Body, pairs: Sequence[tuple[int, int]], multiplies: bool, column: str) -> Iterator[Factor]:
    value = _value_column(body, {index for pair in pairs for index in pair}, multiplies, column)
    factors, above = [], tuple[str, ...]()
    for row in body.rows:
        variables, levels = (tuple(row.cells[pair[side]] for pair in pairs) for side in (0, 1))
        says_base = _key(variables[0]) in _BASE or (not variables[0] and _key(levels[0]) in _INTERCEPT)
        if says_base and not any(variables[1:]) and _key(levels[0]) in ("", "-", *_BASE):
            above = variables = levels = ()
        else:
            # A variable's name is often written only beside its first level.
            above = variables = variables if any(variables) else above
            crossed = [pair for pair in zip(variables or [""] * len(levels), levels, strict=True) if any(pair)]
            if not crossed or not all(variable for variable, _ in crossed):
                raise ExportError(f"{body.place(row)}: needs both a variable and a level, unless its variable is Base")
            variables, levels = zip(*crossed, strict=True)
        factors.append(Factor(variables, levels, row.cells[value], body.sheet, row.number, value))
    factors = _by_model(body, factors)
    # `Intercept, (all at base)` is the base with a remark. Several such rows are a variable: base rates by cover.
    counts = Counter((factor.model, factor.variables) for factor in factors)
    for factor in factors:
        is_base = len(factor.variables) == 1 and _key(factor.variables[0]) in _BASE
        if is_base and counts[factor.model, factor.variables] == 1:
            factor = factor._replace(variables=(), levels=())
        yield factor


def _named(body: Body, names: int, multiplies: bool, column: str, read_name: NameReader) -> Iterator[Factor]:
    value = _value_column(body, [names], multiplies, column)
    factors = []
    for row in body.rows:
        name = row.cells[names]
        try:
            parts = [] if _key(name) in _BASE else read_name(name)
        except ValueError as error:
            raise ExportError(f"{body.place(row, names)}: {shown(name)} {error}") from None
        variables, levels = (tuple(part[side] for part in parts) for side in (0, 1))
        factors.append(Factor(variables, levels, row.cells[value], body.sheet, row.number, value))
    return iter(_by_model(body, factors))


def _by_model(body: Body, factors: list[Factor]) -> list[Factor]:
    """A column such as `peril` parts models if it repeats a row. Otherwise it may only describe the variables."""
    if (at := _position(body.header, _MODEL)) is None or (factors and at == factors[0].column):
        return factors
    parted, model = [], ""
    holders: dict[object, set[str]] = defaultdict(set)
    for factor, row in zip(factors, body.rows, strict=True):
        parted.append(factor._replace(model=(model := row.cells[at] or model)))
        holders[factor.variables, factor.levels].add(model)
    is_named = _key(body.header.cells[at]).startswith("model") and len({factor.model for factor in parted}) > 1
    if not is_named and all(len(models) == 1 for models in holders.values()):
        return factors
    if not parted[0].model:
        raise ExportError(f"{body.place(body.rows[0], at)}: is blank, but other rows name their model")
    return parted


def _is_number(text: str, sheet: Sheet) -> bool:
    with suppress(ValueError):
        read_decimal(text, sheet.decimal or ("," if "," in text else "."))
        return True
    return False


def _base(sheet: Sheet, rows: Sequence[Row]) -> Iterator[Factor]:
    cells = [(row, index, text) for row in rows for index, text in enumerate(row.cells) if _is_number(text, sheet)]
    if len(cells) != 1:
        raise ExportError(f"{sheet.name} must hold one number, the base, not {len(cells)}")
    row, index, text = cells[0]
    yield Factor((), (), text, sheet, row.number, index)


def _one_variable(sheet: Sheet, rows: Sequence[Row], title: str, multiplies: bool, column: str) -> Iterator[Factor]:
    wide = [row for row in rows[:MAX_TITLE_ROWS] if sum(map(bool, row.cells)) > 1]
    names = (_key(column),) if column else (*_MULTIPLIER, *_COEFFICIENT, *_EITHER)
    header = next((row for row in wide if _position(row, names) is not None), wide[0] if wide else None)
    if header is None or any(_is_number(cell, sheet) for cell in header.cells):
        cause = "has no header over a column of levels and one of values; if it is no table, leave it out with sheets"
        raise ExportError(f"{sheet.name} {cause}")
    body, variables = _body(sheet, header), tuple(part.strip() for part in _CROSS.split(title))
    if len(variables) > 1:
        keys = [body.column(variable) for variable in variables]
    else:
        named = _position(header, (_key(title), *_LEVEL))
        keys = [next(index for index, cell in enumerate(header.cells) if cell) if named is None else named]
    value = _value_column(body, keys, multiplies, column)
    for row in body.rows:
        if not all(levels := tuple(row.cells[index] for index in keys)):
            raise ExportError(f"{body.place(row)}: its level is blank")
        yield Factor(variables, levels, row.cells[value], sheet, row.number, value)
