"""What each column of a matrix made by hand or by `pd.get_dummies` holds, from its name and its training values."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from exporter.errors import ExportError, reading_term
from exporter.expressions import build
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Block, Floats
from exporter.sources.formulas.factors import column_block, power_block
from exporter.sources.formulas.products import Design, Product

CONSTANT_NAMES = ("const", "Intercept", "intercept")
# The names that a level's column goes by. The first is `pd.get_dummies`' own.
_DUMMY_NAMES = ("{}_{}", "{}__{}", "{}[{}]", "{}[T.{}]", "{}={}", "{}.{}", "{}:{}", "{}-{}", "{} {}")
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "identity": np.positive,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "square": np.square,
}
_CONVINCING = 10  # fewer rows or values than this could agree with a guess by chance
_FLOAT32 = 1e-6  # how nearly a column must match its name, since the matrix may have been narrowed
_FIRST_LOOK = 500  # rows, which rule out most guesses


class Training(NamedTuple):
    """The matrix that a model was fitted on, row for row with the data that it was made from."""

    rows: pd.DataFrame
    matrix: Any

    def column(self, place: int) -> Floats:
        if isinstance(self.matrix, pd.DataFrame):
            return np.asarray(self.matrix.iloc[:, place].to_numpy(float, na_value=np.nan))
        if sparse.issparse(self.matrix):
            return np.ravel(self.matrix[:, [place]].toarray()).astype(float)
        return np.asarray(self.matrix)[:, place].astype(float)


class _Number(NamedTuple):
    """`function(column) * scale + shift`, or just the shift if there is no column."""

    column: Hashable
    function: str = "identity"
    scale: float = 1.0
    shift: float = 0.0

    def on(self, rows: pd.DataFrame) -> Any:
        if self.column is None:
            return np.full(len(rows), self.shift)
        with np.errstate(all="ignore"):
            return _FUNCTIONS[self.function](rows[self.column].astype(float).to_numpy()) * self.scale + self.shift


class _ByLevel(NamedTuple):
    """A value for some levels of a column, and 0 for the rest. The level None is a missing value."""

    column: Hashable
    values: dict[Any, float]

    def on(self, rows: pd.DataFrame) -> Any:
        codes, levels = _factorized(rows[self.column])
        return np.array([self.values.get(level, 0.0) for level in levels])[codes]


_Reading = _Number | _ByLevel


class _Cross(NamedTuple):
    left: _Reading
    right: _Reading

    def on(self, rows: pd.DataFrame) -> Any:
        return self.left.on(rows) * self.right.on(rows)


def read_columns(inputs: Inputs, names: Sequence[Hashable], training: Training | None) -> Design:
    """A name is None where the matrix has none."""
    rows = inputs.data if training is None else training.rows
    dummies = _dummy_names(rows, [name for name in names if name is not None and name not in rows.columns])
    guesses = [_by_name(name, inputs, dummies) for name in names]
    readings = _Matcher(training, inputs).readings(names, guesses) if training else _trusted(names, guesses, inputs)

    factors = defaultdict(list)
    for place, reading in enumerate(readings):
        if isinstance(reading, _ByLevel):
            factors[reading.column].append((place, reading.values))
    products = []
    for column, own in factors.items():
        with reading_term(str(column)):
            block = _levels_block(column, [values for _, values in own], inputs, training)
        products.append(Product(str(column), [block], np.array([place for place, _ in own])))

    def blocks(reading: _Reading | _Cross) -> list[Block]:
        if isinstance(reading, _Cross):
            return [*blocks(reading.left), *blocks(reading.right)]
        if isinstance(reading, _Number):
            return [] if reading.column is None else [_number_block(reading, inputs)]
        (whole,) = products[list(factors).index(reading.column)].blocks
        return [
            whole._replace(matrix=whole.matrix[:, [[own for _, own in factors[reading.column]].index(reading.values)]])
        ]

    for place, reading in enumerate(readings):
        if not isinstance(reading, _ByLevel):
            with reading_term(term := f"column {place + 1}" if names[place] is None else str(names[place])):
                scale = reading.shift if isinstance(reading, _Number) and reading.column is None else 1.0
                products.append(Product(term, blocks(reading), np.array([place]), scale))
    products.sort(key=lambda product: product.columns[0])
    return Design(products, lambda frame: np.column_stack([reading.on(frame) for reading in readings]))


def _number_block(reading: _Number, inputs: Inputs) -> Block:
    if reading == _Number(reading.column):
        return column_block(inputs, reading.column)
    formula = build("*", build(reading.function, inputs.number(reading.column)), reading.scale)
    return power_block(build("+", formula, reading.shift))


def _levels_block(column: Hashable, tables: list[dict[Any, float]], inputs: Inputs, training: Training | None) -> Block:
    """Only levels that the fit is known to have met, since any other would get the base level's price."""
    held = set(_factorized((inputs.data if training is None else training.rows)[column])[1])
    named = {level for table in tables for level in table}
    known = held | (named - {None} if training is None else set())
    levels = [level for level in _all_levels(inputs.data[column]) if level in known]
    # `pd.get_dummies` also gives a missing value the base level's price, unless it has a column of its own.
    missing = None in held and None in named
    axis = inputs.levels(column, levels, missing="coefficient" if missing else "error")
    row_of = {level: row for row, level in enumerate([*levels, *[None] * missing])}
    matrix = sparse.dok_array((len(row_of), len(tables)))
    for place, table in enumerate(tables):
        for level in table.keys() & row_of.keys():
            matrix[row_of[level], place] = table[level]
    return Block((axis,), matrix.tocsr())


def _factorized(values: pd.Series) -> tuple[Any, list[Any]]:
    codes, levels = pd.factorize(values)
    return codes, [*levels.tolist(), *[None] * bool((codes < 0).any())]


def _all_levels(values: pd.Series) -> list[Any]:
    return list(pd.Categorical(values).categories.tolist())


def _dummy_names(rows: pd.DataFrame, names: Sequence[Hashable]) -> dict[Hashable, list[_ByLevel]]:
    """For each of these names, the levels that it could stand for."""
    found, wanted = defaultdict(list), set(names)
    for column, values in rows.items():
        patterns = [*_DUMMY_NAMES] if any(str(name).startswith(str(column)) for name in names) else []
        # The dummies of one Series are named after its levels alone.
        patterns += ["{1}"] if names and not pd.api.types.is_numeric_dtype(values) else []
        for level in [*_all_levels(values), None] if patterns else ():
            for name in wanted.intersection(one.format(column, "nan" if level is None else level) for one in patterns):
                found[name].append(_ByLevel(column, {level: 1.0}))
    return found


def _by_name(name: Hashable, inputs: Inputs, dummies: dict[Hashable, list[_ByLevel]]) -> list[_Reading]:
    if name is not None and name in inputs.data.columns:
        return [_Number(name)] if inputs.is_numeric(name) else []
    return [_Number(None, shift=1.0)] if name in CONSTANT_NAMES else [*dummies.get(name, ())]


def _trusted(names: Sequence[Hashable], guesses: list[list[_Reading]], inputs: Inputs) -> Sequence[_Reading]:
    """Without values to check them on, names are believed only where they make whole sets of dummies."""
    remedy = "pass all the training rows as data, and the matrix that was made from them as design="
    named = defaultdict(set)
    for name, guess in zip(names, guesses, strict=True):
        if name in inputs.data.columns and not guess:
            raise ExportError(f"the model uses column {name!r} as a number, but in the data it is not one; {remedy}")
        if len(guess) != 1:
            raise ExportError(
                f"the model reads column {name!r}, which is not in the data, nor named after just one level that is. "
                f"Add it to the data, or pass a scikit-learn transformer that made it as transformer=, or {remedy}"
            )
        if isinstance(one := guess[0], _ByLevel):
            (level,) = one.values
            named[one.column].add(level)
            if inputs.is_numeric(one.column) and level is not None and name != f"{one.column}_{level}":
                raise ExportError(f"column {name!r} may mark one value of {one.column!r} or a range of them; {remedy}")
    for column, levels in named.items():
        if len(lacking := set(inputs.data[column].dropna().unique().tolist()) - levels) > 1:
            raise ExportError(
                f"{len(lacking)} levels of {column!r} have no column in the model, which does not say whether they "
                f"share the base level's price; {remedy}"
            )
    return [guess[0] for guess in guesses]


class _Factor:
    """A column of the training rows, as levels."""

    def __init__(self, values: pd.Series) -> None:
        self.codes, self.levels = _factorized(values)
        self.codes = self.codes % len(self.levels)
        self._firsts = np.unique(self.codes, return_index=True)[1]

    def table(self, values: Floats) -> Floats | None:
        """The value at each level, if it depends on nothing else."""
        table = values[self._firsts]
        same = all((table[self.codes[:stop]] == values[:stop]).all() for stop in (_FIRST_LOOK, None))
        return table if same else None


class _Matcher:
    """Finds the one column of the data that gives a column of the matrix on every training row."""

    def __init__(self, training: Training, inputs: Inputs) -> None:
        self.training, self.rows = training, training.rows
        self.numeric = [column for column in self.rows.columns if inputs.is_numeric(column)]

    def readings(self, names: Sequence[Hashable], guesses: list[list[_Reading]]) -> Sequence[_Reading | _Cross]:
        found = []
        for place, own in enumerate(guesses):
            values = self.training.column(place)
            named = [guess for guess in own if self._gives(guess, values, _FLOAT32)]
            found.append(named or next(filter(None, self._readings(place, values)), []))
        settled = {place: own[0] for place, own in enumerate(found) if len(own) == 1}
        readings: list[_Reading | _Cross] = []
        for place, (name, own) in enumerate(zip(names, found, strict=True)):
            label = f"column {place + 1 if name is None else repr(name)} of the matrix that the model was fitted on"
            if len(own) > 1:
                raise ExportError(
                    f"{label} could come from either {own[0].column!r} or {own[1].column!r}; "
                    "leave the one that the model does not read out of the data"
                )
            if (reading := own[0] if own else self._cross(place, settled)) is None:
                raise ExportError(
                    f"{label} does not follow from the data, which must be the training rows in the order of the fit. "
                    "If a scikit-learn transformer made it, pass it as transformer=. Otherwise put it, or the bands "
                    "that it marks, in the data as a column, which callers then send"
                )
            readings.append(reading)
        return readings

    def _cross(self, place: int, settled: dict[int, _Reading]) -> _Cross | None:
        """The one pair of other columns whose product this is."""
        values, parts = self.training.column(place), list(settled.values())
        if len(held := np.flatnonzero(values)) < _CONVINCING or not parts:
            return None
        few = np.concatenate([held[:_CONVINCING], np.arange(min(len(values), _FIRST_LOOK))])
        table = np.column_stack([part.on(self.rows.iloc[few]) for part in parts])
        pairs = [
            _Cross(parts[first], parts[first + second])
            for first in np.flatnonzero(table[:_CONVINCING].all(axis=0))
            for second in np.flatnonzero(np.isclose(table[:, first:].T * table[:, first], values[few]).all(axis=1))
        ]
        pairs = [pair for pair in pairs if self._gives(pair, values, 1e-13)]
        return pairs[0] if len(pairs) == 1 else None

    def _readings(self, place: int, values: Floats) -> Iterator[list[_Reading]]:
        """The readings that fit, the most direct kind first."""
        numeric = self.numeric
        constant = [_Number(None, shift=float(values[0]))] if np.ptp(values) == 0 else []
        yield [one for one in constant if one.shift in (0, 1)]
        yield [_Number(column) for column in numeric if self._gives(_Number(column), values, 0)]
        yield [*constant]
        dummies = [(len(own), column, own[place]) for column, own in self._dummies.items() if place in own]
        most = max((size for size, _, _ in dummies), default=0)
        yield [_ByLevel(column, {level: 1.0}) for size, column, level in dummies if size == most]
        for function in _FUNCTIONS if len(np.unique(values)) >= _CONVINCING else ():
            yield [one for column in numeric if (one := self._rescaled(_Number(column, function), values))]
        if np.count_nonzero(values != np.median(values)) >= _CONVINCING:
            yield self._by_levels(values, [column for column in self.rows.columns if column not in numeric])

    def _gives(self, reading: _Reading | _Cross, values: Floats, precision: float) -> bool:
        # A rescaling cancels digits near its zero, which rounding to float32 does not.
        slack = 0 if precision == _FLOAT32 else precision * np.abs(values).max()
        return all(
            np.allclose(reading.on(self.rows.iloc[:stop]), values[:stop], rtol=precision, atol=slack)
            for stop in (_FIRST_LOOK, None)
        )

    def _rescaled(self, plain: _Number, values: Floats) -> _Number | None:
        if self._gives(plain, values, 1e-15):
            return plain
        ends = [values.argmin(), values.argmax()]
        own = plain.on(self.rows.iloc[ends])
        if not np.isfinite(own).all() or own[0] == own[1]:
            return None
        scale = float(np.ptp(values) / (own[1] - own[0]))
        line = plain._replace(scale=scale, shift=float(values.min() - scale * own[0]))
        return line if self._gives(line, values, 1e-13) else None

    def _by_levels(self, values: Floats, sources: list[Hashable]) -> list[_Reading]:
        """What depends on a region also depends on the postcode, so the column with the fewest levels is taken."""
        found = []
        for column in sources:
            factor = self._factors[column]
            if len(factor.levels) * _CONVINCING <= len(values) and (table := factor.table(values)) is not None:
                found.append(_ByLevel(column, dict(zip(factor.levels, table.tolist(), strict=True))))
        return [one for one in found if len(one.values) == min(len(other.values) for other in found)]

    @cached_property
    def _factors(self) -> dict[Hashable, _Factor]:
        return {column: _Factor(values) for column, values in self.rows.items()}

    @cached_property
    def _dummies(self) -> dict[Hashable, dict[int, Any]]:
        """For each column that has a dummy for all its levels, or all but one: the level at each place."""
        count = self.training.matrix.shape[1]
        found: dict[Hashable, dict[int, Any]] = {
            column: {} for column, factor in self._factors.items() if len(factor.levels) <= count + 2
        }
        for place in range(count):
            values = self.training.column(place)
            for column, own in found.items():
                table = self._factors[column].table(values)
                if table is not None and np.count_nonzero(table) == table.sum() == 1:
                    own[place] = self._factors[column].levels[table.argmax()]
        return {
            column: own
            for column, own in found.items()
            if len({*self._factors[column].levels} - {*own.values(), None}) <= 1
        }
