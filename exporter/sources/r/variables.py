"""The parametric terms of an R formula: products of factors, bands, splines, polynomials and numbers."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from exporter.errors import Inexact, reading_term
from exporter.expressions import Expression, among, literal, tidy
from exporter.recovery.inputs import Inputs
from exporter.recovery.terms import Block, Floats, clamped, open_bins
from exporter.sources.formulas.factors import curve_block, power_block
from exporter.sources.formulas.products import Product, add_product
from exporter.sources.formulas.scope import Curve
from exporter.sources.r.code import Code, number, translate
from exporter.sources.r.session import Session
from rating_engine.plan.schema import AbsentRule, Axis, Hinges, Levels, Polynomial
from rating_engine.plan.values import spell

# These change a factor's order, contrasts or unused levels, and none of its labels.
_KEEP_LABELS = ("(", "I", "C", "relevel", "as.factor", "as.ordered", "as.character", "droplevels", "addNA")
_FACTORS = ("factor", "ordered")
_CATEGORICAL = (*_FACTORS, "character", "logical")
_BY_CONTRASTS = 1  # in the matrix of a formula's terms; 2 is a dummy for every level

Label = str | None  # None is the NA level


class DesignColumn(NamedTuple):
    """A number, whose axis has no knots yet; or a factor, with the column's value at each of its basis functions."""

    axis: Axis
    values: Floats

    @classmethod
    def of_number(cls, of: str) -> "DesignColumn":
        return cls(Axis(of=of, hinges=Hinges()), np.empty(0))


@dataclass
class Variables:
    """Reads the variables of one fit."""

    r: Session
    inputs: Inputs
    # Numeric columns whose levels R spelled as it spells integers: 100000 where a double would be 1e+05.
    whole: set[str] = field(default_factory=set)
    _texts: set[str] = field(default_factory=set)  # the expressions whose levels are text

    def products(self, described: dict[str, Any]) -> list[Product]:
        """The parametric terms, in the order of their coefficients."""
        variables, has_intercept = described["variables"], bool(described["intercept"][0])
        products = [Product("(Intercept)", [], np.zeros(1, np.intp))] * has_intercept
        for term in described["terms"]:
            label, blocks = term["label"][0], []
            with reading_term(label):
                for index in np.flatnonzero(term["codings"]).tolist():
                    if variables[index]["class"][0] not in _CATEGORICAL:
                        blocks.append(self._numeric(index, variables[index]))
                        continue
                    # Without an intercept, the first factor met keeps all its levels.
                    by_contrasts = has_intercept and term["codings"][index] == _BY_CONTRASTS
                    blocks.append(self._factor(variables[index], by_contrasts))
                    has_intercept = True
            add_product(products, label, blocks)
        return products

    def design_columns(self, described: dict[str, Any], numbers: Iterable[int]) -> list[DesignColumn]:
        """Some columns of the design matrix, counted from 1 after the intercept. Only their variables become inputs."""
        variables, found = described["variables"], []
        owners = []
        for term in described["terms"]:
            (index, *others) = np.flatnonzero(term["codings"]).tolist()
            variable, kind = variables[index], variables[index]["class"][0]
            with reading_term(term["label"][0]):
                if others or not described["intercept"][0] or kind not in (*_CATEGORICAL, "numeric", "nmatrix.1"):
                    raise Inexact("the model makes its own curves and interactions", "List each variable once, with +")
            count = len(variable["levels"] or ["FALSE", "TRUE"]) - 1
            owners += [(variable, column) for column in range(count)]
        for variable, column in (owners[place - 1] for place in numbers):
            with reading_term(variable["name"][0]):
                if variable["class"][0] in _CATEGORICAL:
                    (axis,), matrix = self._factor(variable, by_contrasts=True)
                    found.append(DesignColumn(axis, matrix.toarray()[:, column]))
                else:
                    found.append(DesignColumn.of_number(self.of(Code.read(variable["code"]))))
        return found

    def among(self, axis: Axis, places: Collection[int]) -> Expression:
        """Whether a factor has one of the levels at these places on its axis."""
        assert axis.levels
        levels = (axis.levels.values[place] for place in sorted(places))
        return among(axis.of, (literal(level if axis.of in self._texts else json.loads(level)) for level in levels))

    def _factor(self, variable: dict[str, Any], by_contrasts: bool) -> Block:
        levels = variable["levels"] or ["FALSE", "TRUE"]
        axis, labels = self.categories(Code.read(variable["code"]), levels)
        coding = sparse.eye_array(len(levels), format="csr")
        if by_contrasts:
            columns = self.r.ask("contrast_columns", name=variable["name"][0], levels=np.array(levels, dtype=object))
            coding = sparse.csr_array(by_column(columns, len(levels)))
        rows = {level: row for row, level in enumerate(levels)}
        return Block((axis,), coding[[rows[label] for label in labels]])

    def _numeric(self, index: int, variable: dict[str, Any]) -> Block:
        code = Code.read(variable["code"])
        if code.call not in ("ns", "bs", "poly"):
            return power_block(self.of(code))

        def columns(points: Floats) -> Floats:
            return by_column(self.r.ask("basis_columns", index=index + 1, x=points), len(points))

        if any(part.columns for _, part in code.arguments[1:]):
            raise Inexact("it is a curve in several variables at once", "Cross one poly() per variable with *")
        of = self.of(code.subject)
        if code.call == "poly":
            low, high = self.inputs.span(of)
            basis = Polynomial(degree=int(variable["class"][0].removeprefix("nmatrix.")), center=(low + high) / 2)
            return curve_block(of, Curve(basis, columns, (low, high)))
        breaks = [*code.setting("Boundary.knots"), *code.setting("knots", [])]
        if (min(breaks), max(breaks)) != (min(breaks[:2]), max(breaks[:2])):
            raise Inexact("it has knots outside its Boundary.knots", "Keep the knots inside them")
        if code.call == "ns":
            return curve_block(of, Curve(clamped(breaks, 3, "linear"), columns))
        return curve_block(of, Curve(clamped(breaks, int(code.setting("degree")[0]), "polynomial"), columns))

    def of(self, code: Code) -> str:
        return tidy(number(code, self.inputs))

    def categories(self, code: Code, levels: Sequence[Label], unseen: AbsentRule = "error") -> tuple[Axis, list[Label]]:
        """A factor's axis, and R's label for each of its basis functions. The unseen one has none."""
        while code.call in _KEEP_LABELS or (code.call in _FACTORS and code.setting("labels") is None):
            code = code.subject
        missing: AbsentRule = "coefficient" if None in levels else "error"
        for column in code.columns if None in levels else ():
            self.inputs.declare(column, optional=True)
        labels: list[Label] = [level for level in levels if level is not None]
        if code.call == "cut":
            axis, labels = self._bands(code, labels)
            return axis.replace(missing=missing), labels + [None] * (None in levels)
        values: list[Any] = labels
        if code.call in _FACTORS:
            values, labels = _relabelled(code, labels)
            code = code.subject

        if code.column and not self.inputs.is_numeric(code.column):
            axis = self.inputs.levels(code.column, map(_as_text, values), unseen, missing)
            self._texts.add(axis.of)
        elif code.column:
            typed = _typed(values, "boolean" if self.inputs.data[code.column].dtype.kind == "b" else "number")
            axis = self.inputs.levels(code.column, typed, unseen, missing)
            if not any("e+" in str(value) for value in values):
                self.whole.add(code.column)
        else:
            expression = translate(code, self.inputs)
            spelled = tuple(map(spell, _typed(values, expression.type)))
            axis = Axis(of=tidy(expression), levels=Levels(values=spelled, unseen=unseen), missing=missing)
            self._texts |= {axis.of} if expression.type == "text" else set()
        return axis, labels + [None] * (None in levels)

    def _bands(self, code: Code, fitted: list[Label]) -> tuple[Axis, list[Label]]:
        if dict(code.arguments)["breaks"].columns or len(edges := sorted(code.setting("breaks"))) == 1:
            raise Inexact(
                "its breaks were worked out from the training rows, which the file does not hold",
                "Pass all of them, in order, as data=; or list the breaks, and refit",
            )
        given = code.setting("labels")
        if given == [False]:
            labels = [str(band) for band in range(1, len(edges))]
        else:
            labels = list(map(_as_text, given)) if given else list(code.labels or ())
        # R drops a band that held no row, and then has no answer there.
        first, *_, last = [band for band, label in enumerate(labels) if label in fitted] * 2
        if empty := [label for label in labels[first:last] if label not in fitted]:
            raise Inexact(f"no row of the fit fell in its band {empty[0]}", "Merge that band with its neighbour")
        (right,), (ends_in,) = code.setting("right", [True]), code.setting("include.lowest", [False])
        bins = open_bins(
            edges[first : last + 2],
            "right" if right else "left",
            exclude_lowest=bool(right and not (ends_in and first == 0)),
            exclude_highest=bool(not right and not (ends_in and last == len(labels) - 1)),
        )
        return Axis(of=self.of(code.subject), bins=bins), list(labels[first : last + 1])


def by_column(values: Floats, rows: int) -> Floats:
    """A matrix from R, which stores it a column at a time."""
    return values.reshape(-1, rows).T


def _relabelled(code: Code, fitted: list[Label]) -> tuple[list[Any], list[Label]]:
    """The values that `factor(x, levels, labels)` reads, and the label of each."""
    values, labels = code.setting("levels", []), list(map(_as_text, code.setting("labels")))
    if len(values) != len(labels):
        raise Inexact("its labels go to whichever levels are priced together", "Give a level for each label")
    pairs = [(value, label) for value, label in zip(values, labels, strict=True) if label in fitted]
    return [value for value, _ in pairs], [label for _, label in pairs]


def _as_text(value: Any) -> str:
    return str(value).upper() if isinstance(value, bool) else spell(value)


def _typed(values: list[Any], kind: str) -> list[Any]:
    """R keeps every level as text."""
    if kind == "text":
        return values
    if kind == "boolean":
        return [_as_text(value) == "TRUE" for value in values]
    numbers = list(map(float, values))
    return list(map(int, numbers)) if all(value % 1 == 0 and abs(value) < 1e15 for value in numbers) else numbers
