"""Small PMML files, written out from their parts."""

NUMBER = 'optype="continuous" dataType="double"'
TEXT = 'optype="categorical" dataType="string"'


def values(*levels, kind="valid"):
    return "".join(f'<Value value="{level}" property="{kind}"/>' for level in levels)


def derived(name, expression, kind=NUMBER):
    return f'<DerivedField name="{name}" {kind}>{expression}</DerivedField>'


def apply(function, *arguments, attributes=""):
    """An argument is XML, a field's name or a number."""
    parts = (
        f'<Constant dataType="double">{one}</Constant>'
        if not isinstance(one, str)
        else one
        if one.startswith("<")
        else f'<FieldRef field="{one}"/>'
        for one in arguments
    )
    return f'<Apply function="{function}" {attributes}>{"".join(parts)}</Apply>'


def slope(name, coefficient=1, exponent=1):
    return f'<NumericPredictor name="{name}" exponent="{exponent}" coefficient="{coefficient}"/>'


def level(name, value, coefficient):
    return f'<CategoricalPredictor name="{name}" value="{value}" coefficient="{coefficient}"/>'


def table(*predictors, intercept=0, category=None):
    target = "" if category is None else f'targetCategory="{category}"'
    return f'<RegressionTable intercept="{intercept}" {target}>{"".join(predictors)}</RegressionTable>'


def pmml(
    body, *, model="RegressionModel", attributes="", classes=(), data=None, mining=None, shared="", local="", before=""
):
    """The fields are x and z (numbers), n (an integer), region (N, S or W) and the target, y."""
    fields = {
        "y": (TEXT, values(*classes)) if classes else (NUMBER, ""),
        "x": (NUMBER, ""),
        "z": (NUMBER, ""),
        "n": ('optype="continuous" dataType="integer"', ""),
        "region": (TEXT, values("N", "S", "W")),
        **(data or {}),
    }
    treatments = {"y": 'usageType="target"', **(mining or {})}
    dictionary = "".join(f'<DataField name="{name}" {kind}>{held}</DataField>' for name, (kind, held) in fields.items())
    schema = "".join(f'<MiningField name="{name}" {treatments.get(name, "")}/>' for name in fields)
    return f"""<PMML xmlns="http://www.dmg.org/PMML-4_4" xmlns:data="urn:data" version="4.4">
        <Header><Application name="Test" version="1"/></Header>
        <DataDictionary>{dictionary}</DataDictionary>
        <TransformationDictionary>{shared}</TransformationDictionary>
        <{model} functionName="{"classification" if classes else "regression"}" {attributes}>
        <MiningSchema>{schema}</MiningSchema>{before}<LocalTransformations>{local}</LocalTransformations>{body}
        </{model}></PMML>"""


def general(attributes, category="", factor="", extra="", **parts):
    """0.2 + 0.1 x + 0.05 for region S - 0.01 x**2 for region S."""
    target = f'targetCategory="{category}"' if category else ""
    cells = [("p1", "x", 1), ("p2", "region", "S"), ("p3", "x", 2), ("p3", "region", "S")]
    body = f"""<ParameterList>{"".join(f'<Parameter name="p{index}"/>' for index in range(4))}</ParameterList>
        <FactorList><Predictor name="region">{factor}</Predictor></FactorList>
        <CovariateList><Predictor name="x"/></CovariateList><PPMatrix>"""
    body += "".join(f'<PPCell parameterName="{p}" predictorName="{name}" value="{value}"/>' for p, name, value in cells)
    body += f"</PPMatrix>{extra}<ParamMatrix>"
    body += "".join(f'<PCell parameterName="p{n}" beta="{b}" {target}/>' for n, b in enumerate((0.2, 0.1, 0.05, -0.01)))
    return pmml(f"{body}</ParamMatrix>", model="GeneralRegressionModel", attributes=attributes, **parts)
