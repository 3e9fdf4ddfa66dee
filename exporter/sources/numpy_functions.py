"""What NumPy and pandas do to columns, as a plan's formulas. A `Recorder` is passed in place of the data."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin

from exporter.errors import Inexact
from exporter.expressions import COMPARISONS, Expression, among, build, choose, clip, literal
from exporter.recovery.inputs import Inputs
from exporter.sources.level_functions import level_rows, tabulated
from rating_engine.plan.expressions.functions import MATHS
from rating_engine.plan.values import spell

# Functions are recognised by identity, since a name is no proof of a meaning.
FUNCTIONS: dict[Any, str] = {
    **{getattr(np, name): name for name in (*MATHS, "abs", "floor", "ceil", "square", "exp2", "negative")},
    **dict(
        zip((np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal), COMPARISONS, strict=True)
    ),
    **dict.fromkeys((np.logical_and, np.bitwise_and), "and"),
    **dict.fromkeys((np.logical_or, np.bitwise_or), "or"),
    **dict.fromkeys((np.logical_not, np.invert), "not"),
    np.fabs: "abs",
    np.positive: "identity",
    np.rint: "round_half_even",
    np.trunc: "truncate",
    np.power: "**",
    np.add: "+",
    np.subtract: "-",
    np.multiply: "*",
    np.divide: "/",
    np.floor_divide: "//",
    np.remainder: "%",
    np.minimum: "min",
    np.maximum: "max",
}
# NumPy's and narwhals' names for the bounds of `clip`, with pandas' own.
_CLIP_BOUNDS = {
    **dict.fromkeys(("min", "a_min", "lower_bound"), "lower"),
    **dict.fromkeys(("max", "a_max", "upper_bound"), "upper"),
}
_MAX_BRANCHES = 100  # of one function's `if`s


class Recorded(NamedTuple):
    """One column: a formula, or else a column of the data with any value that fills its gaps."""

    formula: Expression | None = None
    column: Hashable = None
    fill: Any = None
    nullable: frozenset[Hashable] = frozenset()  # the columns whose missing values reach it as NaN
    origin: Any = None  # what the caller knows it as, for as long as nothing is done to it


def data_column(column: Hashable, origin: Any = None) -> Recorded:
    return Recorded(column=column, nullable=frozenset([column]), origin=origin)


@dataclass
class Recording:
    """What the recorders of one function share. With `defaults`, what fills a column becomes its input's default."""

    inputs: Inputs
    defaults: bool = False
    answers: list[bool] | None = None  # for the next `if`s of a function of one value

    def formula(self, value: Any) -> Expression:
        if not isinstance(value, Recorded):
            return literal(value)
        if value.formula is not None:
            return value.formula
        if value.column is None:
            raise Inexact("it is not arithmetic on numbers")
        name = self.inputs.operand(value.column)
        if value.fill is None:
            return name
        if name.type == "text":
            self.inputs.compared(value.column, [value.fill])
        default = spell(value.fill if name.type != "number" else float(value.fill))
        if self.defaults and self._default(name) in (None, default):
            self.inputs.declare(value.column, default=default, optional=False)
            return name
        return choose(self.is_missing([value.column]), literal(value.fill), name)

    def is_missing(self, columns: Iterable[Hashable]) -> Expression:
        names = sorted(map(self.inputs.operand, columns))
        for name in names:
            self.inputs.declare(self.inputs.column(name), optional=self._default(name) is None)
        return build("or", *(build("missing", name) for name in names))

    def _default(self, name: str) -> str | None:
        return self.inputs.build([name])[0].default

    def operation(self, name: str, *operands: Any) -> Recorded:
        parts = list(map(self.formula, operands))
        kinds = {part.type for part in parts}
        if kinds == {"boolean"}:  # NumPy adds booleans as `or` and multiplies them as `and`
            name = {"+": "or", "*": "and"}.get(name, name)
        if name in ("and", "or", "not") and kinds != {"boolean"}:
            raise Inexact("it uses a number as a condition", "Write a comparison")
        if "text" in kinds:
            if name not in ("==", "!=") or len(kinds) > 1 or all(isinstance(one, Recorded) for one in operands):
                raise Inexact("it does more with text than compare it with fixed text")
            self._note_levels(*sorted(operands, key=lambda one: not isinstance(one, Recorded)))
        return _derived(build(name, *parts), operands)

    def _note_levels(self, value: Recorded, *levels: Any) -> None:
        if value.column is not None and not self.inputs.is_numeric(value.column):
            self.inputs.compared(value.column, levels)

    def is_among(self, value: Recorded, members: Sequence[Any]) -> Recorded:
        subject, literals = self.formula(value), list(map(literal, members))
        if any((one.type == "text") != (subject.type == "text") for one in literals):
            raise Inexact("it compares text with a number")
        self._note_levels(value, *members)
        return Recorded(among(subject, literals))

    def chosen(self, condition: Any, yes: Any, no: Any) -> Recorded:
        test, *branches = map(self.formula, (condition, yes, no))
        if test.type != "boolean":
            raise Inexact("it uses a number as a condition", "Write a comparison")
        if sum(branch.type == "text" for branch in branches) == 1:
            raise Inexact("it gives text for some rows and a number for others", "Give text for all, the default too")
        return Recorded(choose(test, *branches))

    def by_level(self, value: Recorded, function: Callable[[pd.Series], Any]) -> Recorded:
        """A function of a text column, as a choice between its answers."""
        levels = self.inputs.distinct(value.column)
        levels = level_rows(levels if value.fill is None else pd.Series([*levels, value.fill], name=value.column))
        groups = defaultdict(list)
        for level, answer in zip(levels, tabulated(function, levels)[:, 0], strict=True):
            groups[answer].append(level)
        if None in groups:
            raise Inexact(f"it has no answer for the level {groups[None][0]!r}", "Give it one")
        # The input takes no other levels, so the last answer needs no test.
        result, _ = groups.popitem()
        for answer, own in groups.items():
            result = self.chosen(self.is_among(value, own), answer, result)
        return result if isinstance(result, Recorded) else Recorded(literal(result))


def _derived(formula: Expression, operands: Iterable[Any]) -> Recorded:
    """A comparison with NaN is false, and arithmetic passes it on."""
    reached = [one.nullable for one in operands if isinstance(one, Recorded) and formula.type != "boolean"]
    return Recorded(formula, nullable=frozenset().union(*reached))


class _Undecided(BaseException):
    """An `if` that has no answer yet. It must pass through the user's own `except Exception`."""


class Recorder(NDArrayOperatorsMixin):
    """Stands in for an array, a Series or a frame, and writes down what is done to each of its columns."""

    def __init__(self, recording: Recording, parts: Sequence[Recorded], columns: Sequence[Hashable] = ()) -> None:
        self.recording, self.parts, self.columns = recording, list(parts), list(columns) or [None] * len(parts)

    def _each(self, function: Callable[..., Recorded], *operands: Any) -> "Recorder":
        widest = max((one for one in (self, *operands) if isinstance(one, Recorder)), key=lambda one: len(one.parts))
        lists = [one.parts if isinstance(one, Recorder) else np.ravel(one).tolist() for one in operands]
        lists = [own * len(widest.parts) if len(own) == 1 else own for own in lists]
        if any(len(own) != len(widest.parts) for own in lists):
            raise Inexact("it uses an array that is neither a column of the data nor one finite number")
        return Recorder(self.recording, [function(*own) for own in zip(*lists, strict=True)], widest.columns)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **keywords: Any) -> Any:
        if ufunc is np.isnan:
            return self.isna()
        if method != "__call__" or keywords or ufunc not in FUNCTIONS:
            return NotImplemented
        return self._each(partial(self.recording.operation, FUNCTIONS[ufunc]), *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, keywords: Any) -> Any:
        if function is np.where:
            return self._each(self.recording.chosen, *operands)
        if function not in _ARRAY_FUNCTIONS:
            raise unknown(f"np.{function.__name__}")
        return _ARRAY_FUNCTIONS[function](*operands, **keywords)

    def __array__(self, *args: Any, **keywords: Any) -> Any:
        raise TypeError("a recorder has no values")

    def __bool__(self) -> bool:
        if self.recording.answers is None:
            raise TypeError("a recorder has no value to branch on")
        if not self.recording.answers:
            raise _Undecided(self)
        return self.recording.answers.pop(0)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("columns", ()):
            return self[name]
        raise AttributeError(name, name=name, obj=self)

    def __getitem__(self, key: Any) -> "Recorder":
        if isinstance(key, tuple):
            rows, key = key
            if not isinstance(rows, slice) or rows != slice(None):
                raise TypeError("a recorder has no rows to choose from")
        elif isinstance(key, slice | Recorder) or not {*np.ravel(key).tolist()} <= {*self.columns}:
            raise TypeError("a recorder has no rows to choose from")
        if isinstance(key, slice) or key is None:
            places = list(range(len(self.parts)))[key or slice(None)]
        else:
            places = [self.columns.index(one) if isinstance(one, str) else one for one in np.ravel(key).tolist()]
        return Recorder(self.recording, [self.parts[at] for at in places], [self.columns[at] for at in places])

    def __setitem__(self, key: Any, value: "Recorder") -> None:
        for name, part in zip([key] if isinstance(key, str) else key, value.parts, strict=True):
            place = self.columns.index(name) if name in self.columns else len(self.columns)
            self.columns[place : place + 1], self.parts[place : place + 1] = [name], [part]

    def copy(self, *args: Any, **keywords: Any) -> "Recorder":
        return Recorder(self.recording, self.parts, self.columns)

    # These change only the container.
    to_frame = to_pandas = to_native = reshape = ravel = flatten = squeeze = copy
    values = iloc = loc = property(copy)
    index = None

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> "Recorder":
        return self.copy() if dtype is None else self.astype(dtype)

    def assign(self, **columns: Any) -> "Recorder":
        frame = self.copy()
        for name, value in columns.items():
            frame[name] = call(value, frame) if callable(value) else value
        return frame

    def drop(self, labels: Any = (), *, columns: Any = (), axis: Any = 1) -> "Recorder":
        return self[[name for name in self.columns if name not in np.ravel(columns or labels)]]

    def abs(self) -> Any:
        return np.abs(self)

    def pow(self, other: Any) -> Any:
        return self**other

    eq, ne, lt, le, gt, ge = (getattr(NDArrayOperatorsMixin, f"__{name}__") for name in "eq ne lt le gt ge".split())  # noqa: SIM905

    def between(self, left: Any, right: Any) -> "Recorder":
        return self._each(partial(self.recording.operation, "between"), self, left, right)

    def clip(self, lower: Any = None, upper: Any = None, **others: Any) -> "Recorder":
        named = {_CLIP_BOUNDS[name]: bound for name, bound in others.items()}

        def clipped(value: Recorded, *bounds: Any) -> Recorded:
            own = (self.recording.formula(bound) if isinstance(bound, Recorded) else bound for bound in bounds)
            return _derived(clip(self.recording.formula(value), *own), [value])

        return self._each(clipped, self, named.get("lower", lower), named.get("upper", upper))

    def round(self, decimals: int = 0) -> Any:
        """NumPy scales, rounds to a whole number and scales back, which is not always the decimal rounding."""
        scale = 10 ** abs(decimals)
        if decimals > 0:
            return np.rint(self * scale) / scale
        return np.rint(self / scale) * scale if decimals else np.rint(self)

    def isin(self, values: Iterable[Any]) -> "Recorder":
        return self._each(partial(self.recording.is_among, members=sorted(values)), self)

    def isna(self) -> "Recorder":
        if not all(part.nullable for part in self.parts):
            raise Inexact("it looks for missing values in the result of a choice", "Look for them in the column")
        return self._each(lambda part: Recorded(self.recording.is_missing(part.nullable)), self)

    def notna(self) -> Any:
        return ~self.isna()

    def fillna(self, value: Any) -> "Recorder":
        def filled(part: Recorded, fill: Any) -> Recorded:
            if fill is None or (not part.nullable and (part.formula is not None or part.fill is not None)):
                return part
            if part.column is not None and not isinstance(fill, Recorded):
                return Recorded(column=part.column, fill=fill)
            return self.recording.chosen(Recorded(self.recording.is_missing(part.nullable)), fill, part)

        if isinstance(value, Mapping):
            return Recorder(self.recording, list(map(filled, self.parts, map(value.get, self.columns))), self.columns)
        return self._each(filled, self, value)

    # Other spellings, mostly narwhals'.
    isnull, notnull, is_null, is_in, is_between, fill_null = isna, notna, isna, isin, between, fillna

    def where(self, cond: Any, other: Any) -> "Recorder":
        return self._each(self.recording.chosen, cond, self, other)

    def mask(self, cond: Any, other: Any) -> "Recorder":
        return self._each(self.recording.chosen, cond, other, self)

    def astype(self, dtype: Any) -> "Recorder":
        def converted(part: Recorded) -> Recorded:
            formula = self.recording.formula(part)
            if dtype in ("category", object, "object") or (formula.type == "text" and dtype in (str, "str")):
                return part
            wanted = np.dtype(dtype)
            if formula.type == "boolean" and wanted.kind in "biuf":
                return part if wanted.kind == "b" else Recorded(build("indicator", formula))
            if formula.type == "text" or wanted not in (np.float64, np.int64):
                raise unknown("astype")
            return part if wanted.kind == "f" else Recorded(build("truncate", formula))

        return self._each(converted, self)

    def map(self, arg: Any) -> "Recorder":
        def mapped(part: Recorded) -> Recorded:
            if self._is_text(part):
                return self.recording.by_level(part, lambda levels: levels.map(arg))
            return self._branched(partial(call, arg), Recorder(self.recording, [part]), []).parts[0]

        return self._each(mapped, self)

    def apply(self, func: Any, axis: Any = 0) -> "Recorder":
        return self._branched(partial(call, func), self, []) if axis in (1, "columns") else self.map(func)

    def replace(self, *args: Any) -> "Recorder":
        if not all(map(self._is_text, self.parts)):
            raise unknown("replace")
        return self._each(partial(self.recording.by_level, function=lambda levels: levels.replace(*args)), self)

    def _is_text(self, part: Recorded) -> bool:
        return part.column is not None and not self.recording.inputs.is_numeric(part.column)

    def _branched(
        self, function: Callable[[Any], Any], value: "Recorder", paths: list[Any], *given: bool
    ) -> "Recorder":
        """Runs a function of one policy once for each way through its `if`s."""
        paths.append(given)
        if len(paths) > 2 * _MAX_BRANCHES:
            raise Inexact(f"it has more than {_MAX_BRANCHES} branches")
        self.recording.answers = list(given)
        try:
            result = function(value)
        except _Undecided as fork:
            (condition,) = fork.args
        else:
            if not given and not isinstance(result, Recorder):
                raise Inexact(
                    "its function gives one answer without reading the value, as when try or isinstance hides it",
                    "Leave that guard out, or work it out as a column of the data, and refit",
                )
            return result if isinstance(result, Recorder) else Recorder(self.recording, [Recorded(literal(result))])
        finally:
            self.recording.answers = None
        branches = (self._branched(function, value, paths, *given, answer) for answer in (True, False))
        return Recorder._each(condition, self.recording.chosen, condition, *branches)


def _selected(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _digitized(x: Recorder, bins: Any, right: bool = False) -> Recorder:
    """The number of edges that a value has passed."""
    edges = np.asarray(bins, dtype=float).tolist()
    falling = edges[0] > edges[-1]
    sign = ("<=" if right else "<") if falling else (">" if right else ">=")
    passed = edges.count(math.inf if falling else -math.inf)

    def counted(part: Recorded) -> Recorded:
        tests = [build(sign, x.recording.formula(part), edge) for edge in edges if math.isfinite(edge)]
        return Recorded(build("sum", *(build("indicator", test) for test in tests), *[passed] * bool(passed)))

    return x._each(counted, x)


def _cut(x: Recorder, bins: Any, right: bool = True, labels: Any = None, include_lowest: bool = False) -> Any:
    """pandas has no band for a value outside the edges, so the input refuses one."""
    ((_, column, fill, _, _),) = x.parts
    if not np.ndim(bins):
        raise Inexact("it finds its edges afresh for each batch of rows", "List them")
    edges = np.asarray(bins, dtype=float).tolist()
    low = math.nextafter(edges[0], math.inf) if right and not include_lowest else edges[0]
    high = edges[-1] if right else math.nextafter(edges[-1], -math.inf)
    if math.isfinite(edges[0]) or math.isfinite(edges[-1]):
        if column is None or fill is not None:
            raise Inexact("it cuts a result that may fall outside the edges", "Make the outer edges infinite")
        inputs = x.recording.inputs
        (earlier,) = inputs.build([inputs.number(column)])
        if math.isfinite(edges[0]):
            inputs.declare(column, min=low if earlier.min is None else max(low, earlier.min))
        if math.isfinite(edges[-1]):
            inputs.declare(column, max=high if earlier.max is None else min(high, earlier.max))
    # One value in each band.
    inside = np.nan_to_num(edges[1:] if right else edges[:-1], posinf=1e300, neginf=-1e300)
    own = pd.cut(inside, bins, right, labels, include_lowest=include_lowest, ordered=labels is None or labels is False)
    *names, last = (str(label) if isinstance(label, pd.Interval) else label for label in own)
    return _selected([x <= edge if right else x < edge for edge in edges[1:-1]], names, last)


def _stacked(arrays: Sequence[Recorder], axis: Any = 1) -> Recorder:
    parts, columns = [part for one in arrays for part in one.parts], [name for one in arrays for name in one.columns]
    return Recorder(arrays[0].recording, parts, columns)


def _contained(data: Any, *args: Any, dtype: Any = None, **keywords: Any) -> Recorder:
    if isinstance(data, Mapping):
        stacked = _stacked(list(data.values()))
        data = Recorder(stacked.recording, stacked.parts, list(data))
    return Recorder.to_numpy(data, dtype)


_ARRAY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((np.round, np.around), Recorder.round),
    **dict.fromkeys((np.column_stack, np.hstack, np.concatenate), _stacked),
    **dict.fromkeys((np.reshape, np.ravel), Recorder.copy),
    np.clip: Recorder.clip,
    np.isin: Recorder.isin,
    np.select: _selected,
    np.digitize: _digitized,
    np.nan_to_num: lambda x, nan=0.0: x.fillna(nan),
}
# These do not ask their argument what to do, so they are replaced among the names that a function sees.
_STAND_INS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((np.asarray, np.array), lambda data, dtype=None, copy=None: Recorder.to_numpy(data, dtype)),
    **dict.fromkeys((pd.Series, pd.DataFrame), _contained),
    **{getattr(math, name): getattr(np, name) for name in ("log", "log1p", "log10", "exp", "sqrt", "floor", "ceil")},
    pd.isna: Recorder.isna,
    pd.notna: Recorder.notna,
    pd.concat: _stacked,
    pd.cut: _cut,
}
_SUMMARIES = {"mean", "std", "var", "median", "min", "max", "sum", "quantile", "rank", "shift", "cumsum", "qcut", "lag"}


def call(function: Any, *args: Any, **keywords: Any) -> Any:
    """Calls any function on recorders."""
    if isinstance(function, np.vectorize) and len(args) == 1:
        return args[0].map(function.pyfunc)
    if isinstance(function, partial):
        return call(function.func, *function.args, *args, **function.keywords | keywords)
    if any(function is known for known in _STAND_INS):
        return (_STAND_INS[function] if _holds_recorder([*args]) else function)(*args, **keywords)
    if isinstance(function, FunctionType) and not _is_library(function):
        names = {name: _seen(value) for name, value in function.__globals__.items()}
        own = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
        own.__kwdefaults__ = function.__kwdefaults__
        function = own
    return function(*args, **keywords)


def _holds_recorder(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_recorder, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Recorder)


def _is_library(function: FunctionType) -> bool:
    return str(function.__module__).partition(".")[0] in ("numpy", "pandas", "scipy", "patsy", "formulaic", "sklearn")


def _seen(value: Any) -> Any:
    """What a traced function finds under one of its module's names."""
    if any(value is module for module in (np, pd, math)):
        module = ModuleType(value.__name__)
        vars(module).update(vars(value))
        for name, member in vars(value).items():
            if any(member is known for known in _STAND_INS):
                setattr(module, name, partial(call, member))
        return module
    return partial(call, value) if isinstance(value, FunctionType) and not _is_library(value) else value


def recorded(function: Any, *args: Any, **keywords: Any) -> Recorder:
    """As `call`, for a whole function. Whatever goes wrong in it is `Inexact`."""
    named = function.func if isinstance(function, partial) else function
    name = getattr(named, "__name__", type(named).__name__)
    try:
        result = call(function, *args, **keywords)
    except Inexact:
        raise
    except Exception as error:  # the user's function may fail in any way when it is traced
        lacking = getattr(error, "name", None) if isinstance(error, AttributeError) else None
        raise unknown(lacking if lacking in _SUMMARIES else name) from error
    if not isinstance(result, Recorder):
        raise unknown(name)
    return result


def unknown(name: str) -> Inexact:
    if name.rpartition(".")[2] in _SUMMARIES:
        return Inexact(
            f"{name}() makes a policy's price depend on the rows that are priced with it",
            "Write in a fixed number, or work the column out beforehand and refit on that",
        )
    return Inexact(f"{name}(), called in this way, is not a function that a plan can reproduce")


def traced(function: Any, formula: str, inputs: Inputs) -> Expression:
    """The formula for what a function does to each number of an array."""
    recording = Recording(inputs)
    (part,) = recorded(function, Recorder(recording, [Recorded(Expression(formula))])).parts
    return recording.formula(part)
