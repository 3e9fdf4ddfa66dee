"""glum: fits on a formula, a data frame or a matrix."""

import ast
import copy
import itertools
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import glum
import numpy as np
import pandas as pd
from scipy import sparse

from exporter.errors import ExportError, Inexact, reading_term
from exporter.recovery.fitted import Evidence, Fitted
from exporter.recovery.inputs import Inputs, narrow_type
from exporter.recovery.terms import Block
from exporter.sources.designs import Transformer, checked, plain_columns, read_matrix
from exporter.sources.designs.units import refuse_other_means, refuse_wild_slopes
from exporter.sources.formulas.factors import categorical_block, categorical_subject
from exporter.sources.formulas.formulaic_design import read_spec
from exporter.sources.formulas.products import Design, Product, add_product, gather
from exporter.sources.formulas.scope import Scope
from rating_engine.plan.expressions.syntax import names
from rating_engine.plan.schema import Link, Source

_LINKS: dict[type, Link] = {
    glum.IdentityLink: "identity",
    glum.LogLink: "log",
    glum.LogitLink: "logit",
    glum.CloglogLink: "cloglog",
}
_VARIANCE_POWERS = {"Normal": 0.0, "Poisson": 1.0, "Gamma": 2.0, "InverseGaussian": 3.0}


def read(
    fitted: Any,
    data: pd.DataFrame,
    context: Mapping[str, Any] | None = None,
    features: Sequence[Hashable] | None = None,
    design: Any = None,
    steps: Transformer | None = None,
) -> Fitted:
    """`context` holds the Python names that the formula uses. The other options say what a matrix's columns are."""
    if not hasattr(fitted, "coef_"):
        raise ExportError(f"this {type(fitted).__name__} is not fitted; call its fit() first")
    # `predict` can rewrite the levels that the model holds.
    model = copy.deepcopy(fitted)
    model.coef_, model.intercept_ = np.asarray(model.coef_, dtype=float), float(model.intercept_)
    link, power = _link(model.link_instance)
    # glum always uses its own `C`, which it leaves behind in the context that `fit` was given.
    inputs, context = Inputs(data), {name: value for name, value in (context or {}).items() if name != "C"}
    has_formula = hasattr(model, "X_model_spec_")
    if has_formula and (steps or design is not None):
        raise ExportError("this model has its own formula; export it alone, with the frame that it was given as data")
    reader = _Formula(model, inputs) if has_formula else _Table(model, inputs, design, steps)
    products = [_with_fallback(product, model, inputs) for product in reader.products(context, features)]

    # A stored covariance matrix has the intercept first.
    first = int(model.fit_intercept)
    products = [product._replace(columns=product.columns + first) for product in products]
    products += [Product("Intercept", [], np.zeros(1, np.intp))] * first
    coefficients = np.concatenate([[model.intercept_] * first, model.coef_])

    family = type(model.family_instance).__name__.removesuffix("Distribution")
    # The theta of R and of a plan is the reciprocal of glum's.
    theta = {"theta": repr(1 / float(model.family_instance.theta))} if family == "NegativeBinomial" else {}
    source = Source(
        library="glum",
        version=glum.__version__,
        formula=str(model.formula or ""),
        family="Gaussian" if family == "Normal" else family,
        variance_power=float(model.family_instance.power) if family == "Tweedie" else _VARIANCE_POWERS.get(family),
        response=str(model.y_model_spec_.formula) if hasattr(model, "y_model_spec_") else "",
        details={"model": type(model).__name__, **theta},
    )

    def predict(frame: pd.DataFrame, offsets: Any) -> Any:
        return model.predict(reader.as_fitted(frame), offset=offsets, context=dict(context))

    covariance, evidence = getattr(model, "covariance_matrix_", None), _evidence(model, coefficients)
    return gather(products, inputs, coefficients, covariance, source, evidence, link=link, power=power, predict=predict)


def _evidence(model: Any, coefficients: Any) -> Evidence:
    # Cross-validation keeps its choice, and a search along a path predicts with the last.
    alphas = next(getattr(model, name) for name in ("alpha_", "_alphas", "alpha") if hasattr(model, name))
    penalised = bool(np.ravel(alphas)[-1])
    unused = np.concatenate([np.zeros(int(model.fit_intercept), bool), _unused(model)])
    if not np.any(means := getattr(model, "col_means_", 0)):
        return Evidence(penalised, used=coefficients != 0, unused=unused)
    means = np.concatenate([[1.0] * int(model.fit_intercept), means])
    return Evidence(penalised, used=means != 0, unused=unused, means=means)


def _link(link: Any) -> tuple[Link, float | None]:
    if type(link) is glum.TweedieLink:
        if link.power in (0, 1):
            return "log" if link.power else "identity", None
        # glum works out this exponent in float32.
        return "power", 1 / float(1 / (1 - link.power))
    if type(link) not in _LINKS:
        raise ExportError(f"the link {type(link).__name__} cannot be exported; refit with one of glum's own")
    return _LINKS[type(link)], None


def _indicators(levels: int, drop_first: bool, missing: str | None) -> Any:
    """A row per level, then one for a missing value if it has its own column ("convert") or none ("zero")."""
    shape = levels + (missing is not None), levels + (missing == "convert")
    return sparse.eye_array(*shape, format="csr")[:, int(drop_first) :]


def _missing_rule(method: str, met_in_fitting: bool) -> str | None:
    return "convert" if met_in_fitting else "zero" if method == "zero" else None


def _levels_block(inputs: Inputs, column: Hashable, levels: list[Any], drop_first: bool, missing: str | None) -> Block:
    axis = inputs.levels(column, levels, missing="coefficient" if missing else "error")
    return Block((axis,), _indicators(len(levels), drop_first, missing))


def _levels(model: Any) -> dict[Hashable, list[Any]]:
    if hasattr(model, "categorical_levels_"):
        return dict(model.categorical_levels_)
    types = getattr(model, "feature_dtypes_", {})  # where older releases keep them
    return {name: kind.categories.tolist() for name, kind in types.items() if isinstance(kind, pd.CategoricalDtype)}


def _unused(model: Any) -> Any:
    """The columns that no training row held. Older releases keep no means, but only a lasso puts others at 0."""
    if np.any(means := getattr(model, "col_means_", 0)):
        return (means == 0) & (model.coef_ == 0)
    return (model.coef_ == 0) & (not np.any(getattr(model, "l1_ratio_", model.l1_ratio)))


class _Table:
    """A fit without a formula. glum reads its columns by position, so they are put back in the order of the fit."""

    def __init__(self, model: Any, inputs: Inputs, design: Any, steps: Transformer | None) -> None:
        self.model, self.inputs, self.design, self.steps = model, inputs, design, steps
        self.made: Design | None = None
        self.levels: dict[Hashable, list[Any]] = _levels(model)

    def products(self, context: Mapping[str, Any], features: Sequence[Hashable] | None) -> list[Product]:
        model, inputs = self.model, self.inputs
        terms = [term for term, _ in itertools.groupby(model.term_names_)]
        named = terms != [f"_col_{place}" for place in range(len(terms))]
        if self.steps:
            encoders = {place: partial(self._block, term) for place, term in enumerate(terms) if term in self.levels}
            self.made = checked(self.steps(inputs, encoders), len(model.coef_), None)
        elif self.design is not None and not named and features is None:
            self.made = read_matrix(inputs, len(terms), None, self.design)
        if self.made:
            return self.made.products
        self.columns = plain_columns(inputs.data, terms if named else None, len(terms), features)
        products: list[Product] = []
        for column in self.columns:
            if column in self.levels:
                with reading_term(str(column)):
                    add_product(products, str(column), [self._block(column, column)])
            else:
                add_product(products, str(column), [])
        # The numbers are read together, since several may be the dummies of one column.
        places = [place for place, column in enumerate(self.columns) if column not in self.levels]
        self.numbers = [self.columns[place] for place in places]
        if not places:
            return products
        self.encoded = read_matrix(inputs, len(places), self.numbers, self.design)
        moved = np.array([products[place].columns[0] for place in places])
        if self.design is None and np.any(getattr(model, "col_means_", 0)):
            refuse_other_means(inputs.data, dict(zip(self.numbers, model.col_means_[moved].tolist(), strict=True)))
        elif self.design is None and _link(model.link_instance)[0] == "log":
            refuse_wild_slopes(inputs.data, dict(zip(self.numbers, model.coef_[moved].tolist(), strict=True)))
        numbers = [product._replace(columns=moved[product.columns]) for product in self.encoded.products]
        return sorted([*(one for one in products if one.blocks), *numbers], key=lambda one: one.columns[:1].tolist())

    def _block(self, term: Hashable, column: Hashable) -> Block:
        missing = _missing_rule(self.model.cat_missing_method, self.model.has_missing_category_[term])
        return _levels_block(self.inputs, column, self.levels[term], self.model.drop_first, missing)

    def as_fitted(self, frame: pd.DataFrame) -> Any:
        if self.made:
            return self.made.matrix(frame)
        if self.numbers:
            numbers = pd.DataFrame(self.encoded.matrix(frame), frame.index, self.numbers)
            frame = pd.concat([frame[list(self.levels)], numbers], axis="columns")
        types = {
            column: pd.CategoricalDtype(self.levels[column]) if column in self.levels else float
            for column in self.columns
        }
        return pd.DataFrame({column: _recast(frame[column], dtype) for column, dtype in types.items()})


def _recast(values: pd.Series, dtype: Any) -> pd.Series:
    if values.dtype == "category" and isinstance(dtype, pd.CategoricalDtype):
        return values.cat.set_categories(dtype.categories, ordered=False)
    return values.astype(dtype)


class _Formula:
    def __init__(self, model: Any, inputs: Inputs) -> None:
        self.model, self.inputs = model, inputs
        self.numbers_as_text: dict[Hashable, type] = {}
        # glum fails on whole numbers in a batch that has few enough of them to be stored as sparse.
        model.X_model_spec_.materializer_params["sparse_threshold"] = 0.0

    def products(self, context: Mapping[str, Any], features: Sequence[Hashable] | None) -> list[Product]:
        return read_spec(self.model.X_model_spec_, self.inputs, context, self._categorical, levels_fastest=True)

    def _categorical(self, scope: Scope, state: Mapping[str, Any], reduced: bool) -> Block:
        levels, method = list(state["categories"]), self.model.cat_missing_method
        for keyword in scope.tree.keywords if isinstance(scope.tree, ast.Call) else ():
            if keyword.arg == "missing_method":
                method = scope.value(keyword.value) or method
        missing = _missing_rule(method, state["add_missing_category"])
        if (column := scope.column(categorical_subject(scope))) is None:
            if missing == "convert":
                raise Inexact("it gives a level to a missing result of an expression")
            block = categorical_block(scope, levels, _indicators(len(levels), reduced, None))
            # glum matches such levels as text, in which 5.0 is not 5, so it takes only whole numbers here.
            for read in map(self.inputs.column, names(block.axes[0].of)):
                if self.inputs.data[read].dtype.kind in "iu" and all(map(_is_digits, levels)):
                    self.inputs.declare(read, type="integer")
                    self.numbers_as_text[read] = int
            return block
        if self.inputs.is_numeric(column) and isinstance(levels[0], str):
            # glum holds the levels of a column of plain numbers as text.
            narrow = narrow_type(self.inputs.data[column])
            number = int if all(map(_is_digits, levels)) else narrow.type if narrow else float
            self.numbers_as_text[column], levels = number, list(map(number, levels))
        return _levels_block(self.inputs, column, levels, reduced, missing)

    def as_fitted(self, frame: pd.DataFrame) -> pd.DataFrame:
        plain = {column: "Int64" if number is int else number for column, number in self.numbers_as_text.items()}
        return frame.astype(plain)


def _is_digits(level: Any) -> bool:
    return isinstance(level, str) and level.lstrip("-").isdigit()


def _with_fallback(product: Product, model: Any, inputs: Inputs) -> Product:
    """A category that no training row held has only the penalty's 0. It keeps that price, noted as a fallback."""
    if [len(block.axes) for block in product.blocks] != [1]:
        return product
    ((axis,), matrix), columns = product.blocks[0], product.columns
    if not (axis.levels and axis.of.isidentifier()) or axis.levels.unseen == "coefficient":
        return product
    unused = _unused(model)[columns]
    empty, values = matrix @ unused.astype(float) > 0, np.array(axis.levels.values, dtype=object)
    if not empty[: len(values)].any():
        return product
    inputs.declare(inputs.column(axis.of), values=axis.levels.values)
    held = np.flatnonzero(~empty[: len(values)])
    levels = axis.levels.replace(values=values[held].tolist(), unseen="coefficient")
    rows = sparse.vstack([matrix[held], sparse.csr_array((1, len(columns))), matrix[len(values) :]])
    return product._replace(blocks=[Block((axis.replace(levels=levels),), rows)])
