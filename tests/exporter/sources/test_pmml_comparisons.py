"""Ordinal fields, floats and letter case. Expected values come from the specification, and NumPy's own float32."""

import operator

import numpy as np
import polars as pl
import pytest

import exporter
import rating_engine
from tests.exporter.sources.pmml_files import TEXT, apply, derived, general, level, pmml, slope, table, values

FLOAT = 'optype="continuous" dataType="float"'
COMPARISONS = {
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
    "equal": operator.eq,
    "notEqual": operator.ne,
}


@pytest.fixture
def load(tmp_path):
    def load(document):
        (path := tmp_path / "model.pmml").write_text(document)
        return rating_engine.load(exporter.read(path, quiet=True))

    return load


def prices(engine, **columns):
    return engine.score(pl.DataFrame(columns))["model"].to_list()


def constant(value, kind):
    return f'<Constant dataType="{kind}">{value}</Constant>'


def of(expression, before="", **parts):
    return pmml(table(slope("d")), local=before + derived("d", expression), **parts)


def indicator(function, *arguments, **parts):
    return of(apply("if", apply(function, *arguments), 1, 0), **parts)


def ordinal(kind, *order):
    return f'optype="ordinal" dataType="{kind}"', values(*order)


def cut(field, margin):
    bins = (("openOpen", "rightMargin"), ("closedOpen", "leftMargin"))
    held = (
        f'<DiscretizeBin binValue="{number}"><Interval closure="{closure}" {side}="{margin!r}"/></DiscretizeBin>'
        for number, (closure, side) in enumerate(bins, 1)
    )
    return f'<Discretize field="{field}">{"".join(held)}</Discretize>'


@pytest.mark.parametrize("function", COMPARISONS)
@pytest.mark.parametrize(("kind", "order"), [("integer", [3, 2, 1]), ("string", ["low", "mid", "high"])])
def test_an_ordinal_field_is_compared_in_its_declared_order(load, function, kind, order):
    data, middle, holds = dict.fromkeys("xz", ordinal(kind, *order)), constant(order[1], kind), COMPARISONS[function]
    assert prices(load(indicator(function, "x", middle, data=data)), x=order) == [holds(x, 1) for x in range(3)]
    assert prices(load(indicator(function, middle, "x", data=data)), x=order) == [holds(1, x) for x in range(3)]
    if function not in ("equal", "notEqual"):
        both = load(indicator(function, "x", "z", data=data))
        assert prices(both, x=order, z=order[::-1]) == [holds(x, 2 - x) for x in range(3)]


def test_a_derived_field_may_declare_the_order(load):
    kind, order = ordinal("integer", 2, 1)
    band = derived("band", cut("x", 5) + order, kind)
    assert prices(load(indicator("lessThan", "band", constant(1, "integer"), before=band)), x=[4, 6]) == [0, 1]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        (apply("max", "x", 2), "max of an ordinal field"),
        (apply("lessThan", "x", 7), "'7', which is not among its values"),
        (apply("lessThan", "x", "z"), "only with a constant"),
    ],
)
def test_an_order_that_settles_nothing_is_refused(load, expression, words):
    with pytest.raises(exporter.ExportError, match=words):
        load(of(expression, data={"x": ordinal("integer", 3, 2, 1)}))


@pytest.mark.parametrize("margin", [0.10000000149011612, 0.1, 0.7, 0.699999988079071, -0.3, 25.0])
def test_a_float_is_rounded_before_it_is_banded(load, margin):
    sent = [0.1, 0.09999999, 0.099999999, 0.7, 0.70000005, -0.3, 24.9999999, 24.99999, 25.0]
    expected = [1 + (float(np.float32(x)) >= margin) for x in sent]
    assert prices(load(of(cut("x", margin), data={"x": (FLOAT, "")})), x=sent) == expected
    assert prices(load(of(cut("f", margin), before=derived("f", '<FieldRef field="x"/>', FLOAT))), x=sent) == expected


@pytest.mark.parametrize("function", COMPARISONS)
def test_a_float_is_compared_as_a_float(load, function):
    sent = [0.09999999, 0.1, 0.100000001, 0.10000001]
    engine = load(indicator(function, "x", 0.10000000149011612, data={"x": (FLOAT, "")}))
    assert prices(engine, x=sent) == COMPARISONS[function](np.float32(sent), np.float32(0.1)).tolist()


@pytest.mark.parametrize("spread", [17.9, -17.9])
def test_scaled_floats_are_banded_as_single_precision_bands_them(load, spread):
    ages = np.arange(18.0, 80)
    scaled = ((np.float32(ages) - np.float32(48.7)) / np.float32(spread)).astype(float)
    steps = derived("f", apply("/", apply("-", "x", constant(48.7, "float")), constant(spread, "float")), FLOAT)
    for margin in scaled[::9].tolist():
        engine = load(of(cut("f", margin), before=steps, data={"x": (FLOAT, "")}))
        assert prices(engine, x=ages) == (1 + (scaled >= margin)).tolist()


def test_a_floats_levels_and_limits_are_read_as_they_print(load):
    limits = '<Interval closure="closedClosed" leftMargin="0.10000000149011612" rightMargin="0.699999988079071"/>'
    assert prices(load(pmml(table(slope("x")), data={"x": (FLOAT, limits)})), x=[0.1, 0.7, 0.8]) == [0.1, 0.7, None]
    data = {"x": (FLOAT, values(0.10000000149011612, 0.5))}
    assert prices(load(pmml(table(level("x", 0.10000000149011612, 3)), data=data)), x=[0.1, 0.5]) == [3, 0]


@pytest.mark.parametrize("expression", [cut("f", 0.5), apply("floor", "f"), apply("lessThan", "f", 0.5)])
def test_an_edge_in_arithmetic_on_two_floats_is_refused(load, expression):
    with pytest.raises(exporter.ExportError, match=r"float.*double"):
        load(of(expression, before=derived("f", apply("/", "x", "z"), FLOAT), data=dict.fromkeys("xz", (FLOAT, ""))))


@pytest.mark.parametrize(
    ("treatment", "price"),
    [
        ('invalidValueTreatment="asValue" invalidValueReplacement="W"', 12),
        ('invalidValueTreatment="asMissing" missingValueReplacement="W"', 12),
        ('invalidValueTreatment="asIs"', 10),
        ("", 11),
    ],
)
def test_case_is_folded_only_where_the_file_has_no_rule_for_invalid_values(load, treatment, price):
    body = table(level("region", "S", 1), level("region", "W", 2), intercept=10)
    engine = load(pmml(body, mining={"region": treatment}))
    assert prices(engine, region=["S", "s", " S"]) == [11, price, price]
    assert engine.quote({"region": "s"})["model"] == price


def test_case_is_not_folded_into_a_map_with_a_default(load):
    rows = "<InlineTable><row><a>S</a><b>1</b></row></InlineTable>"
    mapped = (
        f'<MapValues outputColumn="b" defaultValue="5"><FieldColumnPair field="region" column="a"/>{rows}</MapValues>'
    )
    assert prices(load(of(mapped, data={"region": (TEXT, "")})), region=["S", "s"]) == [1, 5]


def test_a_model_of_two_classes_records_the_one_it_predicts(load):
    engine = load(general('modelType="multinomialLogistic"', category="no", classes=("yes", "no")))
    assert engine.plan.models[0].source.details["probability_of"] == "no"
