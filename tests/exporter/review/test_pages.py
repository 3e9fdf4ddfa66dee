"""What every page shares: the scale of its charts, and how it prints."""

import re
import shutil

import numpy as np
import pytest

import exporter
from exporter.review.listings import Listing
from exporter.review.pages.drawing import Chart, drawing, limit_height
from exporter.review.pages.tables import column_blocks
from tests.exporter.shaping.plans import book, motor_plan, plan_of, priced_plan, term

LETTER_WIDTH = round((11 - 20 / 25.4) * 96)  # in pixels, within the margins. A4 is wider
MEASURE = """() => {
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  let smallest = Infinity, furthest = 0;
  while (walker.nextNode()) {
    const parent = walker.currentNode.parentElement, range = new Range();
    if (!walker.currentNode.data.trim() || !parent.checkVisibility()) continue;
    const matrix = parent.getScreenCTM?.(), scale = matrix ? Math.hypot(matrix.a, matrix.b) : 1;
    smallest = Math.min(smallest, parseFloat(getComputedStyle(parent).fontSize) * scale * 0.75);
    range.selectNode(walker.currentNode);
    furthest = Math.max(furthest, range.getBoundingClientRect().right);
  }
  const cut = [...document.querySelectorAll(".scroll")].filter(box => box.scrollWidth > box.clientWidth + 1);
  return [smallest, furthest, cut.length];
}"""


def test_a_point_that_would_flatten_the_rest_is_marked_at_the_edge_with_its_value():
    values = np.array([1.0, 2.0, 2.5, 40.0, -30.0])
    with drawing(chart := Chart("")) as axes:
        axes.plot(values, "o", label="actual")
        limit_height(axes, values[:2], values)
    low, high = axes.get_ylim()
    assert 0.5 < low < 1 and 2.5 < high < 3
    assert {(text.get_text(), text.xy) for text in axes.texts} == {("40", (3, high)), ("-30", (4, low))}
    assert "off the chart" in chart.svg


def test_a_curves_extrapolation_does_not_set_the_scale(tmp_path):
    # From 1 to 2 over the data, and then up to 2 * 50 ** 1.2 = 219 at the chart's end.
    curve = term("x", [np.log(2) / 10, np.log(50) - np.log(2) / 10], hinges={"knots": [10]})
    exporter.report(plan_of({"x": {"type": "number", "fitted_min": 0, "fitted_max": 10}}, curve), tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    ticks = [float(tick) for tick in re.findall(r'(?s)id="ytick_\d+">.*?>([\d.]+)</text>', html)]
    assert 1.2 <= max(ticks) <= 1.5  # the curve is drawn against x = 5, where it is 1.41
    assert ">155</text>" in html


def wide_listing():
    headings = ["Class", *(f"Limit {number}" for number in range(30))]
    return Listing(headings, [["A", *range(100_000, 100_030)]], dict.fromkeys(headings[1:], ",.2f"))


def test_a_wide_table_goes_on_in_blocks_that_each_name_the_row():
    blocks = column_blocks(wide_listing())
    assert len(blocks) > 1 and all(block[0].cells == ["A"] for block in blocks)
    assert [column.heading for block in blocks for column in block[1:]] == wide_listing().headings[1:]


def wide_plan():
    columns = [{"name": f"deductible_of_{number}_thousand", "numbers": [123456.789012]} for number in range(25)]
    table = {"name": "rates", "keys": [{"name": "zone", "type": "text", "cells": ["A"]}], "columns": columns}
    steps = [{"name": "long_" * 20, "formula": "+".join(["rates.deductible_of_1_thousand"] * 20)}]
    levels = term("zone", np.linspace(0, 1, 40), levels={"values": ["A", *(f"Département {n}" for n in range(39))]})
    return plan_of({"zone": "text"}, levels, tables=[table], steps=steps)


@pytest.mark.system
def test_in_chromium_pages_print_with_no_cut_column_and_no_text_under_7_points(tmp_path):
    from playwright.sync_api import sync_playwright

    exporter.report(priced_plan(), tmp_path / "motor.html", book(), actual="claim_count", year="year")
    exporter.report(wide_plan(), tmp_path / "wide.html")
    plans = {"as it is": motor_plan(), "a long name " * 5: exporter.cap(motor_plan(), "age", high=1.2)}
    exporter.compare(plans, book(), book(), actual="claim_count", page=tmp_path / "compare.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for path in tmp_path.glob("*.html"):
            page = browser.new_page(viewport={"width": LETTER_WIDTH, "height": 700})
            page.goto(path.as_uri())
            width, height = map(float, re.search(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)", page.pdf()).groups())
            assert width > height
            page.emulate_media(media="print")
            smallest, furthest, cut = page.evaluate(MEASURE)
            assert (7 <= smallest < 9, furthest <= LETTER_WIDTH + 1, cut) == (True, True, 0), (path.name, smallest)
            assert all(table.is_visible() for table in page.locator("table").all())
        browser.close()
