"""Expected values are worked out by hand from the PMML 4.4 specification."""

import math
from statistics import NormalDist

import pytest

import exporter
import rating_engine
from tests.exporter.sources.imported import imported
from tests.exporter.sources.pmml_files import NUMBER, TEXT, apply, derived, general, level, pmml, slope, table, values

BASE = {"x": 2.0, "z": 3.0, "n": 4, "region": "S"}
ETA = 0.2 + 0.1 * 2 + 0.05 - 0.01 * 4
GLM = 'modelType="generalizedLinear"'
REFUSED = None


def expit(eta):
    return 1 / (1 + math.exp(-eta))


def of_derived(expression, **parts):
    return pmml(table(slope("d")), local=derived("d", expression), **parts)


def of_x(treatment="", held=""):
    return pmml(table(slope("x")), mining={"x": treatment}, data={"x": (NUMBER, held)})


def of_region(treatment="", held=None):
    predictors = table(level("region", "S", 1), level("region", "W", 2), intercept=10)
    return pmml(predictors, mining={"region": treatment}, data={"region": (TEXT, held)} if held is not None else {})


def norm(*points, attributes=""):
    held = "".join(f'<LinearNorm orig="{x}" norm="{y}"/>' for x, y in points)
    return f'<NormContinuous field="x" {attributes}>{held}</NormContinuous>'


def banded(attributes=""):
    bands = [("low", "openClosed", 'rightMargin="5"'), ("high", "openOpen", 'leftMargin="5" rightMargin="9"')]
    held = "".join(f'<DiscretizeBin binValue="{v}"><Interval closure="{c}" {m}/></DiscretizeBin>' for v, c, m in bands)
    field = derived("d", f'<Discretize field="x" {attributes}>{held}</Discretize>', TEXT)
    return pmml(table(level("d", "high", 1), level("d", "other", 2), intercept=10), local=field)


def mapped(attributes=""):
    rows = "".join(
        f"<row><data:a>{a}</data:a><b>{b}</b><out>{c}</out></row>" for a, b, c in [("N", 4, 1.5), ("S", 4, 2.5)]
    )
    pairs = '<FieldColumnPair field="region" column="data:a"/><FieldColumnPair field="n" column="b"/>'
    return of_derived(
        f'<MapValues outputColumn="out" {attributes}>{pairs}<InlineTable>{rows}</InlineTable></MapValues>'
    )


def two_classes(method, first=0.3, second=0):
    tables = table(slope("x", first), category="yes") + table(intercept=second, category="no")
    return pmml(tables, attributes=f'normalizationMethod="{method}"', classes=("no", "yes"))


RESCALING = 'max="5" rescaleFactor="3" rescaleConstant="0.4" castInteger="ceiling"'
TARGETS = f'<Targets><Target field="y" {RESCALING}/></Targets>'
RANGE = '<Interval closure="closedOpen" leftMargin="0" rightMargin="10"/>'
BOUNDS = 'lowValue="0" highValue="10"'
DUMMIES = "".join(derived(f"is{v}", f'<NormDiscrete field="region" value="{v}"/>') for v in "SW")
CONTRAST = (
    '<Matrix><Array type="real">-1 -1</Array><Array type="real">1 -0.5</Array><Array type="real">0 2</Array></Matrix>'
)
SQUARE = f'<DefineFunction name="square" {NUMBER}><ParameterField name="x"/>{apply("*", "x", "x")}</DefineFunction>'
PRODUCT = (
    '<PredictorTerm coefficient="2"><FieldRef field="x"/><FieldRef field="x"/><FieldRef field="z"/></PredictorTerm>'
)

# A file, the field that varies, and the answer for each of its values.
SCORED = {
    "powers": (
        pmml(table(slope("x", 2), slope("x", 3, 2), slope("z", 1, -1), PRODUCT, intercept=1)),
        "x",
        {2: 41 + 1 / 3},
    ),
    "exp": (pmml(table(slope("x")), attributes='normalizationMethod="exp"'), "x", {2: math.exp(2), None: REFUSED}),
    "softmax": (two_classes("softmax", second=0.1), "x", {2: expit(0.5)}),
    "probit": (two_classes("probit"), "x", {2: NormalDist().cdf(0.6)}),
    "cauchit": (two_classes("cauchit"), "x", {2: 0.5 + math.atan(0.6) / math.pi}),
    "unnormalized": (two_classes("none"), "x", {2: 0.6, 5: 1, -1: 0}),
    "levels": (of_region(), "region", {"N": 10, "S": 11, "W": 12, "E": REFUSED, None: REFUSED}),
    "unlisted levels": (of_region(held=""), "region", {"S": 11, "N": REFUSED}),
    "level as is": (of_region('invalidValueTreatment="asIs"'), "region", {"S": 11, "E": 10, None: REFUSED}),
    "missing level": (of_region('missingValueReplacement="W"'), "region", {None: 12, "E": REFUSED}),
    "invalid level": (of_region('invalidValueTreatment="asMissing"'), "region", {"S": 11, "E": REFUSED}),
    "invalid level as missing": (
        of_region('invalidValueTreatment="asMissing" missingValueReplacement="W"'),
        "region",
        {"S": 11, "E": 12, None: 12},
    ),
    "invalid level as value": (
        of_region(
            'invalidValueTreatment="asValue" invalidValueReplacement="S" missingValueReplacement="W"',
            values("N", "S", "W") + values("?", kind="missing"),
        ),
        "region",
        {"N": 10, "E": 11, None: 12, "?": 12},
    ),
    "missing marker as is": (
        of_region('invalidValueTreatment="asIs"', values("N", "S", "W") + values("?", kind="missing")),
        "region",
        {"E": 10, "?": REFUSED},
    ),
    "interval": (of_x(held=RANGE), "x", {0: 0, 9.5: 9.5, 10: REFUSED, -1: REFUSED}),
    "two intervals": (
        of_x(held=RANGE + '<Interval closure="closedOpen" leftMargin="20"/>'),
        "x",
        {25: 25, 15: REFUSED},
    ),
    "number as is": (of_x('invalidValueTreatment="asIs"', RANGE), "x", {15: 15}),
    "number as missing": (
        of_x('invalidValueTreatment="asMissing" missingValueReplacement="-7"', RANGE),
        "x",
        {3: 3, 15: -7, None: -7},
    ),
    "number as value": (of_x('invalidValueTreatment="asValue" invalidValueReplacement="7"', RANGE), "x", {3: 3, 15: 7}),
    "replacement outside": (of_x('missingValueReplacement="-1"', RANGE), "x", {None: -1, -1: REFUSED}),
    "missing marker": (of_x(held=values(-999, kind="missing")), "x", {3: 3, -999: REFUSED}),
    "replaced marker": (
        of_x('missingValueReplacement="7"', RANGE + values(-9, kind="missing")),
        "x",
        {-9: 7, -8: REFUSED},
    ),
    "invalid marker": (of_x(held=values(99, kind="invalid")), "x", {3: 3, 99: REFUSED}),
    "extremes": (
        of_x(f'outliers="asExtremeValues" {BOUNDS} missingValueReplacement="20"'),
        "x",
        {-5: 0, 15: 10, None: 20},
    ),
    "outliers": (of_x(f'outliers="asMissingValues" {BOUNDS}'), "x", {10: 10, 15: REFUSED}),
    "replaced outliers": (of_x(f'outliers="asMissingValues" {BOUNDS} missingValueReplacement="4"'), "x", {15: 4}),
    "arithmetic": (
        of_derived(apply("/", apply("ln", "x"), apply("-", "z", -1))),
        "x",
        {2: math.log(2) / 4, 0: REFUSED},
    ),
    "negative base": (of_derived(apply("pow", -2, "x")), "x", {2: 4}),
    "aggregates": (of_derived(apply("avg", apply("min", "x", "z"), apply("max", "x", 5), "n")), "x", {1: 10 / 3}),
    "round": (of_derived(apply("round", "x")), "x", {2.5: 3, -2.5: -2}),
    "rint": (of_derived(apply("rint", "x")), "x", {2.5: 2, 3.5: 4}),
    "modulo": (of_derived(apply("modulo", "x", 3)), "x", {7: 1, -7: 2}),
    "hinge": (of_derived(apply("if", apply("greaterThan", "x", 5), apply("-", "x", 5), 0)), "x", {4: 0, 7: 2}),
    "if without else": (of_derived(apply("if", apply("greaterThan", "x", 5), 1)), "x", {7: 1, 4: REFUSED}),
    "membership": (
        of_derived(apply("if", apply("isIn", "region", "<Constant>N</Constant>", "<Constant>S</Constant>"), 1, 2)),
        "region",
        {"N": 1, "W": 2, "E": REFUSED},
    ),
    "is missing": (of_derived(apply("if", apply("isMissing", "x"), 9, "x")), "x", {None: 9, 1: 1}),
    "map missing": (of_derived(apply("+", "x", "z", attributes='mapMissingTo="9"')), "x", {None: 9, 1: 4}),
    "invalid then mapped": (
        of_derived(
            '<FieldRef field="x" mapMissingTo="9"/>',
            data={"x": (NUMBER, RANGE)},
            mining={"x": 'invalidValueTreatment="asMissing"'},
        ),
        "x",
        {None: 9, 50: 9, 1: 1},
    ),
    "defined function": (of_derived(apply("square", apply("+", "z", "x")), shared=SQUARE), "x", {1: 16}),
    "line": (of_derived(norm((0, 1), (10, 3))), "x", {5: 2, 20: 5}),
    "held line": (of_derived(norm((0, 1), (10, 3), attributes='outliers="asExtremeValues"')), "x", {-5: 1, 20: 3}),
    "curve": (
        of_derived(norm((0, 0), (1, 2), (3, 3), attributes='mapMissingTo="8"')),
        "x",
        {-1: -2, 2: 2.5, 5: 4, None: 8},
    ),
    "bounded curve": (
        of_derived(norm((0, 0), (1, 2), (3, 3), attributes='outliers="asMissingValues"')),
        "x",
        {3: 3, 5: REFUSED},
    ),
    "bands": (banded(), "x", {5: 10, 5.001: 11, 9: REFUSED, None: REFUSED}),
    "bands with defaults": (banded('defaultValue="other" mapMissingTo="high"'), "x", {9: 12, None: 11, -50: 10}),
    "map": (mapped(), "region", {"N": 1.5, "S": 2.5, "W": REFUSED}),
    "map with defaults": (mapped('defaultValue="7" mapMissingTo="8"'), "region", {"W": 7, None: 8, "E": REFUSED}),
    "dummies": (pmml(table(slope("isS", 1), slope("isW", 2)), local=DUMMIES), "region", {"N": 0, "W": 2, "E": REFUSED}),
    "targets": (
        pmml(table(slope("x")), before=TARGETS),
        "x",
        {2: 7, 9: 16},
    ),
    "contrast": (general('modelType="generalLinear"', factor=CONTRAST), "region", {"N": 0.39, "S": 0.395, "W": 0.42}),
    "offset": (general(f'{GLM} linkFunction="log" offsetVariable="z"'), "z", {3: math.exp(ETA + 3), None: REFUSED}),
    "offset value": (general(f'{GLM} linkFunction="log" offsetValue="-1"'), "x", {2: math.exp(ETA - 1)}),
    "trials": (general(f'{GLM} linkFunction="logit" trialsVariable="n"'), "n", {4: 4 * expit(ETA)}),
    "binomial": (general(f'{GLM} linkFunction="logit"', "yes", classes=("no", "yes")), "x", {2: expit(ETA)}),
    "two-class multinomial": (general('modelType="multinomialLogistic"', "a", classes="ab"), "x", {2: expit(ETA)}),
    **{
        link: (general(f'{GLM} linkFunction="{link.split()[0]}" {parameter}'), "x", {2: answer})
        for link, parameter, answer in [
            ("identity", "", ETA),
            ("cloglog", "", 1 - math.exp(-math.exp(ETA))),
            ("loglog", "", math.exp(-math.exp(-ETA))),
            ("logc", "", 1 - math.exp(ETA)),
            ("power", 'linkParameter="-2"', ETA**-0.5),
            ("power 0", 'linkParameter="0"', math.exp(ETA)),
            ("negbin", 'distParameter="2"', 1 / (2 * (math.exp(-ETA) - 1))),
            ("oddspower", 'linkParameter="2"', 1 / (1 + (1 + 2 * ETA) ** -0.5)),
        ]
    },
}


def read(text, **options):
    return imported("model.pmml", text, name="m", **options)


@pytest.mark.parametrize("name", SCORED)
def test_the_plan_scores_as_the_specification_says(name):
    text, field, answers = SCORED[name]
    engine = rating_engine.load(plan := read(text))
    for value, answer in answers.items():
        policy = {declared.label: (BASE | {field: value})[declared.label] for declared in plan.inputs}
        if answer is REFUSED:
            with pytest.raises(rating_engine.PolicyError):
                engine.quote(policy)
        else:
            assert engine.quote(policy)["m"] == pytest.approx(answer, rel=1e-13, abs=1e-15), value


def verified(*rows):
    fields = '<VerificationField field="x"/><VerificationField field="y" column="data:out" precision="0.001"/>'
    held = "".join(f"<row><x>{x}</x><data:out>{y}</data:out></row>" for x, y in rows)
    records = f"<VerificationFields>{fields}</VerificationFields><InlineTable>{held}</InlineTable>"
    return pmml(f"{table(slope('x', 2))}<ModelVerification>{records}</ModelVerification>")


BOMB = '<!DOCTYPE PMML [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><PMML>&b;</PMML>'
DOUBLING = "".join(derived(f"d{n}", apply("+", *[f"d{n - 1}" if n else "x"] * 2)) for n in range(60))
REFUSALS = {
    "a Cox regression": general('modelType="CoxRegression"'),
    "a model of 3 classes ('a', 'b', 'c')": general('modelType="multinomialLogistic"', "a", classes="abc"),
    "a TreeModel cannot": pmml("", model="TreeModel"),
    "isScorable=false": pmml(table(), attributes='isScorable="false"'),
    "holds a SplinePredictor": pmml(table("<SplinePredictor/>")),
    "field 'd': function 'normalCDF' cannot be exported": of_derived(apply("normalCDF", "x", 0, 1)),
    "field 'd': a Lag cannot": of_derived('<Lag field="x"/>'),
    "division of two integers": of_derived(apply("/", "n", "<Constant>2</Constant>")),
    "field 'd' is derived from itself": of_derived(apply("exp", "d")),
    "a function calls itself": of_derived(
        apply("square", "z"), shared=SQUARE.replace('"*"', '"square"', 1).replace('<FieldRef field="x"/>', "", 1)
    ),
    "longer than 20,000 characters": pmml(table(slope("d59")), local=DOUBLING),
    "field 'y': it is neither an input": pmml(table(slope("y"))),
    "field 'region' is text, but is used as a number": pmml(table(slope("region"))),
    "'1,5', which is not a finite number": pmml(table(slope("x", "1,5"))),
    "'NaN', which is not a finite number": pmml(table(slope("x", "NaN"))),
    "has dataType 'dateTime'": pmml(table(slope("x")), data={"x": ('dataType="dateTime"', "")}),
    "takes no linkFunction": general('modelType="generalLinear" linkFunction="log"'),
    "differ on whether modelType regression applies its offset": general('modelType="regression" offsetValue="1"'),
    "versions of PMML differ": two_classes("logit", second=1),
    "verification record 2 expects 'y' to be '4.01', but the plan gives 4": verified((1, 2), (2, 4.01)),
    "verification record 1 has an answer, but is refused": verified(("many", 2)),
    "XML entities": BOMB,
    "not well-formed XML": pmml(table())[:-20],
    "it is not PMML": "<html/>",
}


@pytest.mark.parametrize("words", REFUSALS)
def test_what_cannot_be_exported_is_refused_by_name(words):
    with pytest.raises(exporter.ExportError) as caught:
        read(REFUSALS[words])
    assert str(caught.value).startswith("model.pmml: ") and words in str(caught.value)


def test_verification_records_are_checked_but_stay_out_of_the_plan():
    plan = read(verified((123.25, 246.6), (0, 0)))
    assert plan.models[0].source.details["verification records"] == "2 agree"
    assert plan.cases and all(case.origin == "reference" and case.policy["x"] != 123.25 for case in plan.cases)


def test_a_result_worked_out_from_the_prediction_is_an_output_too():
    outputs = f'<Output><OutputField name="raw"/><OutputField name="Net premium" {NUMBER} feature="transformedValue">'
    plan = read(pmml(table(slope("x")), before=f"{outputs}{apply('*', 'raw', 'z')}</OutputField></Output>"))
    assert dict(rating_engine.load(plan).quote({"x": 2, "z": 3})) == {"m": 2, "Net_premium": 6}


def test_a_base_level_that_the_file_never_names_can_be_given():
    assert rating_engine.load(read(of_region(held=""), levels={"region": ["N"]})).quote({"region": "N"})["m"] == 10
    with pytest.raises(exporter.ExportError, match="'area', which is not an input"):
        read(of_region(), levels={"area": ["N"]})


def test_the_source_and_standard_errors_are_recorded():
    variances = "".join(f'<PCovCell pRow="p{n}" pCol="p{n}" value="{v}"/>' for n, v in enumerate((0.25, 0.04, 0.09, 1)))
    attributes = f'{GLM} linkFunction="log" distribution="tweedie" distParameter="1.5"'
    [model] = read(general(attributes, extra=f"<PCovMatrix>{variances}</PCovMatrix>")).models
    source = model.source
    assert (source.library, source.version, source.family, source.variance_power) == ("PMML", "4.4", "tweedie", 1.5)
    assert (source.formula, source.response, source.intercept_standard_error) == ("x + region + region:x", "y", 0.5)
    assert [term.standard_errors for term in model.terms[:2]] == [(0, 0.2), (0, 0.3, 0)]


def test_the_plan_says_which_class_its_probability_is_of():
    assert read(two_classes("softmax")).description == "The probability of 'yes'."


def test_odd_field_names_keep_their_spelling_and_an_unused_field_is_no_obstacle():
    data = {"Veh.Age": (NUMBER, ""), "m": (NUMBER, ""), "class": (NUMBER, "")}
    plan = read(pmml(table(*map(slope, data)), data=data, local=derived("unused", '<Lag field="x"/>')))
    assert rating_engine.load(plan).quote({"Veh.Age": 1, "m": 2, "class": 4})["m"] == 7
