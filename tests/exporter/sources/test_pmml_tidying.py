"""SAS's PMML, which tidies text before it matches a level."""

import pytest

import rating_engine
from exporter import ExportError
from rating_engine import PolicyError
from tests.exporter.sources.imported import imported
from tests.exporter.sources.pmml_files import TEXT, apply, derived, level, pmml, slope, table, values


def constant(value):
    return f"<Constant>{value}</Constant>"


def tidied(field, width):
    return apply("trimBlanks", apply("uppercase", apply("substring", field, constant(1), constant(width))))


NORMALIZE = f"""<DefineFunction name="Normalize" {TEXT}><ParameterField name="WIDTH" optype="continuous"/>
    <ParameterField name="Text" optype="categorical"/>{tidied("Text", "WIDTH")}</DefineFunction>"""
TOWNS = values("Aby", "bree", "New Town", "New Tower")
RATES = table(level("tidy", "BREE", 50), level("tidy", "NEW", 20), level("tidy", "ABY", 0), intercept=100)
MAPPED = """<MapValues outputColumn="rate" defaultValue="7" mapMissingTo="9" dataType="double">
    <FieldColumnPair field="tidy" column="town"/><InlineTable><row><town>BREE</town><rate>1</rate></row>
    <row><town>NEW</town><rate>2</rate></row></InlineTable></MapValues>"""


def priced(body=RATES, towns=TOWNS, tidy=None, local="", mining="", **options):
    local = derived("tidy", tidy or tidied("town", 4), TEXT) + local
    text = pmml(body, data={"town": (TEXT, towns)}, local=local, shared=NORMALIZE, mining={"town": mining})
    engine = rating_engine.load(imported("sas.pmml", text, **options))

    def price(town):
        try:
            return engine.quote({"town": town})[engine.plan.name]
        except PolicyError:
            return None

    return price


@pytest.mark.parametrize("tidy", [None, apply("Normalize", constant(4), "town")])
def test_listed_values_are_priced_as_they_tidy(tidy):
    price = priced(tidy=tidy)
    assert [*map(price, ["Aby", "bree", " BREE", "New Town", "New Tower", "Cole"])] == [100, 150, 150, 120, 120, None]


def test_without_listed_values_the_models_own_levels_are_priced_in_any_case():
    assert [*map(priced(towns=""), ["aby", "Bree ", "Breeze", "Cole"])] == [100, 150, None, None]
    assert priced(towns="", levels={"town": ["Breeze", "Aby"]})("Breeze") == 150


@pytest.mark.parametrize("mining", ["", 'invalidValueTreatment="asIs"'])
def test_text_that_might_tidy_to_a_level_never_takes_a_default(mining):
    price = priced(table(slope("rate")), local=derived("rate", MAPPED), mining=mining)
    assert [*map(price, ["bree", "New Town", "Aby", None, "Breeze"])] == [1, 2, 7, 9, None]
    price = priced(table(slope("rate")), towns="", local=derived("rate", MAPPED), mining=mining)
    assert [*map(price, ["BREE", None, "Breeze"])] == [1, 9, None]


def test_the_middle_of_a_code_needs_the_codes():
    middle = {"body": table(level("tidy", "re", 5)), "tidy": apply("substring", "town", constant(2), constant(2))}
    with pytest.raises(ExportError, match="list them with levels="):
        priced(towns="", **middle)
    assert [*map(priced(towns="", levels={"town": ["bree", "Aby"]}, **middle), ["bree", "Aby"])] == [5, 0]
