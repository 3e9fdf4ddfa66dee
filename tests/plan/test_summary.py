from xml.etree import ElementTree

from rating_engine.plan.plans import parse_plan
from rating_engine.plan.summary import summary_text
from tests.plan.documents import changed, full_document, newest_document, term


def rows(plan):
    return [" | ".join(filter(None, map(str.strip, line.split("  ")))) for line in summary_text(plan).splitlines()]


def test_the_text_gives_fitted_ranges_and_tail_rules():
    assert set(rows(parse_plan(full_document()))) >= {
        "age | integer | 0 to 110 | 18 to 80 | refused",
        "cover | text | basic, full | default basic",
        "drivers.points | integer | refused",
        "loads | 3 | cover, years (range) | load (fallback 2), group",
        "band | age | 2 bins, 16 to 110 | below: constant; above: no effect",
        "mileage | mileage | line with 2 hinges | continues; missing: own coefficient",
        "age by region | age | spline of degree 2, 18 to 80 | below: constant; above: polynomial",
        "region | 2 levels | unseen: own coefficient",
    }


def test_the_text_gives_a_tables_notes():
    expected = {"loads | years | fitted range: 0 to 90", "loads | 1 row | Too little data"}
    assert set(rows(parse_plan(newest_document()))) >= expected


def test_a_plans_own_text_stays_text():
    odd = "<script>alert(1)</script> & \x1b[2J"
    plan = parse_plan(changed({"models[0].terms[0].name": odd, "description": "<b>", "inputs[2].column": odd}))
    page = ElementTree.fromstring(plan._repr_html_())
    assert {element.tag for element in page.iter()} == {
        "div",
        "p",
        "strong",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert "<script>alert(1)</script> &" in "".join(page.itertext())
    assert "\x1b" not in summary_text(plan)


def test_a_long_plan_is_cut_short():
    terms = [term(f"t{index}", [0], {"of": "age", "hinges": {}}) for index in range(300)]
    assert "... 50 more" in rows(parse_plan(changed({"models[0].terms": terms})))
