"""Every operation that a compiled plan is made of, each declared once.

A declaration gives the operation's settings, the rows of its operands that it depends on, and its meaning in fractions.
The tracing of refusals and notes, and the redoing of a row in fractions, work from the declaration alone. The kernel
has one routine for each, of the same name.

Every value is a double. Text is a position in a known list of texts, and a refusal is a NaN.
"""

import math
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from rating_engine.plan.expressions.formula import InputAt
from rating_engine.plan.expressions.functions import MATHS
from rating_engine.results import Note, Reason
from rating_engine.scoring.numbers import Reals, Words

MAX_EXACT_POWER = 1_000
MAX_FRACTION_BITS = 200_000
# "value" is the input itself, or a list's length. "count" is the length again, but 0 for a list that is refused.
View = Literal["value", "count", "prefix", "identity", "unpadded"]
GatherKind = Literal["sum", "product", "min", "max", "common_multiple", "refusal"]
Sign = Literal["+", "-", "*", "/", "**", "min", "max", "abs", "negative", "floor", "<", "<=", "=="]


class Role(Enum):
    """Which rows of an operand a row of the result depends on."""

    NONE = "none: it only helps to work the result out"
    SAME = "the same row"
    IF_TRUE = "the same row, where the first operand is 1"
    IF_FALSE = "the same row, where the first operand is 0"
    INDEXED = "the row that the second operand names"
    ITEMS = "the rows of its items, whose owners are the third operand"
    PASSING = "the rows of those items for which the second operand is 1"


class Operation:
    name = ""
    roles: tuple[Role, ...] = (Role.SAME,) * 4
    fixed = False  # the same for every row of every scope
    structural = False  # part of a policy's shape, so never the cause of a refusal or a note

    @property
    def work(self) -> int:
        """Roughly what a row costs, counted in operations such as an addition."""
        return 1

    def in_fractions(self, *operands: Any) -> Fraction | None:
        """The exact result from the operands that the row depends on; None if it is the double as it stands."""
        return None

    def tables(self) -> list[Reals]:
        return [setting for setting in vars(self).values() if isinstance(setting, np.ndarray)]

    def identity(self) -> Hashable:
        """Equal for equal operations. Large tables are not compared."""
        return (type(self).__name__, *map(_identity, vars(self).values()))


def _identity(setting: Any) -> Any:
    if not isinstance(setting, np.ndarray):
        return setting
    return (setting.shape, setting.tobytes()) if setting.size < 1024 else id(setting)


@dataclass(frozen=True)
class Plain(Operation):
    """An operation without settings."""

    name: str = ""
    meaning: Callable[..., Fraction] | None = None
    roles: tuple[Role, ...] = Operation.roles
    structural: bool = False

    def in_fractions(self, *operands: Any) -> Fraction | None:
        return self.meaning(*operands) if self.meaning else None

    def identity(self) -> Hashable:
        return self.name


def _last(*operands: Fraction) -> Fraction:
    return operands[-1]


# Row by row, in doubles.
COPY = Plain("copy", _last)
ADD, SUBTRACT = Plain("add", operator.add), Plain("subtract", operator.sub)
MULTIPLY, DIVIDE = Plain("multiply", operator.mul), Plain("divide", operator.truediv)
MINIMUM, MAXIMUM, ABSOLUTE = Plain("minimum", min), Plain("maximum", max), Plain("absolute", abs)
ADD_FOUR, EXP, LOG = Plain("add_four"), Plain("exp"), Plain("log")
FLOOR, NEAREST = Plain("floor"), Plain("nearest")
LESS, AT_MOST, EQUAL = Plain("less"), Plain("at_most"), Plain("equal")
IS_MISSING, IS_TRUE = Plain("is_missing"), Plain("is_true")  # neither passes a refusal on
SELECT = Plain("select", _last, (Role.SAME, Role.IF_TRUE, Role.IF_FALSE))
AFTER = Plain("after", _last)  # the second operand, unless the first is refused
DENOMINATOR = Plain("denominator")  # a power of ten that makes the number's shortest decimal whole, or NaN
COMMON_MULTIPLE = Plain("common_multiple")
DATE_DIGITS, ADD_MONTHS = Plain("date_digits"), Plain("add_months")  # the digits are yyyymmdd
DAY_OF_MONTH = Plain("day_of_month")  # of the months since January of the year 0 and a day: that date, if there is one

# Between a list's items and their owners.
EXPAND = Plain("expand", structural=True)  # from each owner's count of items to each item's owner
POSITION = Plain("position", structural=True)  # from 0, among the neighbouring rows that have the same operand
STARTS = Plain("starts")  # the sum of the rows before
TAKE = Plain("take", _last, (Role.INDEXED, Role.NONE))
# Of a key and a group: the key, refused if an earlier row of its group has it; and the row's place in order of key.
REPEATED, PLACES = Plain("repeated", roles=(Role.SAME, Role.NONE)), Plain("places", structural=True)
SORTED_ROWS = Plain("sorted_rows", structural=True)  # of those places and the group: each group's rows in that order


@dataclass(frozen=True)
class Constant(Operation):
    value: float
    fixed = structural = True

    def identity(self) -> Hashable:
        return Constant, repr(self.value)  # which tells 0 from -0, and finds NaN equal to itself


@dataclass(frozen=True)
class Load(Operation):
    """An input as the caller sent it. `texts` are its levels, or the prefixes to look for."""

    at: InputAt
    view: View
    texts: tuple[str, ...] = ()
    structural = True

    def identity(self) -> Hashable:
        return Load, self.at.path, self.view, self.texts if self.view == "prefix" else ()


@dataclass(frozen=True)
class Default(Operation):
    """What `load` would give for its input's default."""

    load: Load
    fixed = structural = True

    def identity(self) -> Hashable:
        return Default, self.load.identity()


@dataclass(frozen=True)
class Check(Operation):
    """Refuses a value outside the range, or with `whole` one that has a fraction."""

    low: float
    high: float
    whole: bool = False
    name = "check"

    def in_fractions(self, *operands: Any) -> Fraction | None:
        return _last(*operands)


@dataclass(frozen=True)
class Library(Operation):
    """One of the C library's functions, of one or two doubles."""

    function: str
    name = "library"

    def in_fractions(self, *operands: Any) -> Fraction | None:
        base, exponent = operands  # only `**` is ever exact
        if exponent.denominator != 1 or abs(exponent) > MAX_EXACT_POWER:
            return None
        if base.denominator.bit_length() * abs(exponent) > MAX_FRACTION_BITS:
            raise OverflowError
        return Fraction(base**exponent.numerator)


# The operation for each function of formulas that goes from doubles to a double.
FUNCTIONS: dict[str, Operation] = {**{name: Library(name) for name in MATHS}}


@dataclass(frozen=True)
class Search(Operation):
    """How many of the sorted edges are at or below the value."""

    edges: Reals


@dataclass(frozen=True)
class Find(Operation):
    """The value's position among distinct numbers, or how many there are."""

    numbers: Reals


@dataclass(frozen=True)
class Pick(Operation):
    """values[index]."""

    values: Reals


@dataclass(frozen=True)
class Curve(Operation):
    """Of x and a piece: that piece's polynomial. Each row holds an origin, then coefficients from the highest power."""

    pieces: Reals


@dataclass(frozen=True, eq=False)
class Trees(Operation):
    """The sum of the trees' leaves. The first operand is NaN where any other is. Each other is a column of codes.

    A code is a whole number below its column's size. A child is a split's number, or the complement (~) of a leaf's.
    """

    sizes: Words
    roots: Words  # each is a split
    columns: Words  # for each split
    ranks: Words  # the highest code that goes left, or -1 where they are listed
    listed: Words  # pairs of a split and a code that goes left
    children: Words  # for each split, the left and the right
    leaves: Reals
    roles = (Role.SAME,)

    @property
    def work(self) -> int:
        return len(self.roots) * (len(self.leaves) // len(self.roots)).bit_length()


@dataclass(frozen=True, eq=False)
class Dense(Operation):
    """A network's last unit. The first operand is NaN where any other is. Each other is a column.

    A column of numbers, whose size is 0, is one input. A column of codes has an indicator for each of its size.
    """

    sizes: tuple[int, ...]
    layers: tuple[tuple[Reals, str], ...]  # a row of weights for each input, then one of biases; and the activation
    roles = (Role.SAME,)

    @property
    def work(self) -> int:
        return sum(weights.size for weights in self.tables()) // 4

    def tables(self) -> list[Reals]:
        return [weights for weights, _ in self.layers]

    def identity(self) -> Hashable:
        return self


@dataclass(frozen=True)
class Gather(Operation):
    """Of a value, a filter and each item's owner: folds the items that pass into their owners.

    A `refusal` is 0, unless one of them is refused.
    """

    kind: GatherKind
    name, roles = "gather", (Role.PASSING, Role.ITEMS, Role.NONE)

    def in_fractions(self, *operands: Any) -> Fraction | None:
        folds: dict[str, Callable[..., Any]] = {"sum": sum, "product": math.prod, "min": min, "max": max}
        return Fraction(folds[self.kind](operands[0]))


@dataclass(frozen=True)
class Locate(Operation):
    """Of a key, sorted keys, and the start and length of a run of those: the row after the last that is `side` it."""

    side: Literal["below", "at_most"]
    name, structural = "locate", True


@dataclass(frozen=True)
class Rank(Operation):
    """Of a key and a group: the row's place in its group, from 1 for the greatest. A NaN is left out, and has none.

    The exactness pass adds each key's size and denominator, and says that keys are within `relative` times that size.
    """

    relative: float = 0.0
    name, roles = "rank", (Role.NONE,) * 4


@dataclass(frozen=True)
class RoundHalves(Operation):
    """Whole units from a count of half units."""

    mode: str
    name = "round_halves"


@dataclass(frozen=True)
class ProductSize(Operation):
    """Of two factors, each with its size: their product's size. The first errs by at most `relative` times its size."""

    relative: float
    name = "product_size"


@dataclass(frozen=True)
class Snap(Operation):
    """Of a value, a boundary, a size and a denominator: a double on the same side of the boundary as the exact value.

    The value is within `relative` times the size of exact, and stands if it is `margin` such errors from the boundary.
    `boundaries` are all that it may meet; None stands for the whole numbers.
    """

    relative: float
    margin: float
    boundaries: Reals | None
    name, roles = "snap", (Role.SAME, Role.NONE, Role.NONE, Role.NONE)

    def in_fractions(self, *operands: Any) -> Fraction | None:
        return _last(*operands)


@dataclass(frozen=True)
class Remark(Operation):
    """Makes a note or gives a reason, wherever the first operand is out of range and the second is needed."""

    remark: Note | Reason
    low: float
    high: float
    name, roles = "remark", (Role.NONE, Role.NONE)


# The rest work on exact values. The kernel has no routines for them: exact.py rewrites them as those above.


@dataclass(frozen=True)
class Written(Operation):
    """A number that someone typed, and so likely to be a short decimal. With 0 places it is surely whole."""

    places: int | None = None


@dataclass(frozen=True)
class Exactly(Operation):
    sign: Sign


@dataclass(frozen=True)
class Round(Operation):
    places: int
    mode: str
    in_units: bool = False  # counted in its last place, as an amount leaves the engine


@dataclass(frozen=True)
class AsDouble(Operation):
    """The double that float64 arithmetic, or a function such as `log`, starts from."""

    shown_only: bool = False  # for an output, where a value that has nearly cancelled need not be redone in fractions


@dataclass(frozen=True)
class Beside(Operation):
    """A double that is on the same side of each edge as the exact value."""

    edges: Reals
