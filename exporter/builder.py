"""A plan from bare numbers: levels, bins, polynomial coefficients, hinges, or a spline's knots and coefficients.

Each function takes the expression that its term reads, and coefficients on the scale of the link.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Literal, NamedTuple

from pydantic import ValidationError
from scipy import interpolate

from exporter.errors import ExportError
from exporter.recovery.inputs import level_type
from exporter.recovery.terms import open_bins
from rating_engine.errors import PlanError
from rating_engine.parity.cases import reference_cases
from rating_engine.plan import schema
from rating_engine.plan.checks.strict.checks import refuse_mistakes
from rating_engine.plan.expressions.syntax import ExpressionError, names
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Axis, BinTail, Input, Link, Model, ScalarType, SplineTail, Term
from rating_engine.plan.values import spell

Level = str | int | float | bool | date

# Where terms read one input in different ways, the later of these types is the input's.
_PRECEDENCE = ("integer", "number", "boolean", "date", "text")


class Effect(NamedTuple):
    """A term, and the type of input that it reads."""

    term: Term
    reads: ScalarType = "number"


def levels(of: str, coefficients: Mapping[Level, float], *, unseen: float | None = None, name: str = "") -> Effect:
    """A coefficient per level. Any other level is refused, unless `unseen` gives it one."""
    with _building(name or of):
        basis = schema.Levels(
            values=tuple(map(spell, coefficients)), unseen="error" if unseen is None else "coefficient"
        )
        numbers = [*coefficients.values(), *([] if unseen is None else [unseen])]
        return Effect(_term(name, Axis(of=of, levels=basis), numbers), level_type(list(coefficients)))


def bins(
    of: str,
    edges: Iterable[float],
    coefficients: Iterable[float],
    *,
    closed: Literal["left", "right"],
    below: BinTail = "error",
    above: BinTail = "error",
    name: str = "",
) -> Effect:
    """A coefficient per interval. Both outer edges belong to the range, and an infinite one opens that end."""
    with _building(name or of):
        return Effect(_term(name, Axis(of=of, bins=open_bins(edges, closed, below=below, above=above)), coefficients))


def polynomial(of: str, coefficients: Iterable[float], *, center: float = 0.0, name: str = "") -> Effect:
    """Coefficients of the powers of `x - center`, the constant first."""
    with _building(name or of):
        numbers = list(coefficients)
        basis = schema.Polynomial(degree=max(len(numbers) - 1, 0), center=float(center))
        return Effect(_term(name, Axis(of=of, polynomial=basis), numbers))


def hinges(of: str, knots: Iterable[float], coefficients: Iterable[float], *, name: str = "") -> Effect:
    """The slope at the start, then the change of slope at each knot."""
    with _building(name or of):
        return Effect(_term(name, Axis(of=of, hinges=schema.Hinges(knots=_floats(knots))), coefficients))


def spline(
    of: str,
    knots: Iterable[float],
    coefficients: Iterable[float],
    degree: int,
    *,
    below: SplineTail = "linear",
    above: SplineTail = "linear",
    name: str = "",
) -> Effect:
    """A B-spline on its full knot vector, with `len(knots) - degree - 1` coefficients."""
    with _building(name or of):
        if degree != int(degree):
            raise ValueError(f"the degree {degree} is not a whole number")
        basis = schema.BSpline(degree=int(degree), knots=_floats(knots), below=below, above=above)
        return Effect(_term(name, Axis(of=of, bspline=basis), coefficients))


def scipy_spline(
    of: str,
    curve: interpolate.BSpline,
    *,
    below: SplineTail | None = None,
    above: SplineTail | None = None,
    name: str = "",
) -> Effect:
    """A SciPy `BSpline`. Its tails are linear, unless it was made periodic or not to extrapolate."""
    tail: SplineTail = "periodic" if curve.extrapolate == "periodic" else "linear" if curve.extrapolate else "error"
    # SciPy ignores surplus coefficients, such as `splrep`'s padding.
    coefficients = curve.c[: len(curve.t) - curve.k - 1]
    return spline(of, curve.t, coefficients, curve.k, below=below or tail, above=above or tail, name=name)


def plan(
    name: str,
    effects: Sequence[Effect],
    *,
    link: Link,
    intercept: float = 0.0,
    offset: str = "",
    power: float | None = None,
    inputs: Sequence[Input] = (),
    version: str = "",
) -> Plan:
    """A checked plan of one model, with cases. `inputs` declares only those that need bounds, defaults and such."""
    with _building(name):
        types: dict[str, ScalarType] = {}
        for expression, kind in [*((term.axes[0].of, kind) for term, kind in effects), (offset or "0", "number")]:
            for read in sorted(names(expression)):
                wanted = kind if read == expression.strip() else "number"
                types[read] = max(wanted, types.get(read, wanted), key=_PRECEDENCE.index)
        declared = {one.name: one for one in (*(Input(name=read, type=kind) for read, kind in types.items()), *inputs)}
        model = Model(
            name=name,
            link=link,
            power=None if power is None else float(power),
            intercept=float(intercept),
            offset=offset,
            terms=tuple(effect.term for effect in effects),
        )
        built = Plan(format_version=1, name=name, version=version, inputs=tuple(declared.values()), models=(model,))
        refuse_mistakes(built)
    return built.replace(cases=reference_cases(built))


def _floats(numbers: Iterable[float]) -> tuple[float, ...]:
    return tuple(map(float, numbers))


def _term(name: str, axis: Axis, coefficients: Iterable[float]) -> Term:
    read = names(axis.of)
    return Term(
        name=name or (read.pop() if len(read) == 1 else axis.of), axes=(axis,), coefficients=_floats(coefficients)
    )


@contextmanager
def _building(name: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:3])
        raise ExportError(f"{name!r} cannot be built: {'; '.join(faults)}") from None
    except (PlanError, ExpressionError, ValueError, TypeError, IndexError) as error:
        raise ExportError(f"{name!r} cannot be built: {error}") from None
