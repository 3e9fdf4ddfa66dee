import re
import shutil

import numpy as np
import polars as pl
import pytest

import exporter
from exporter import ExportError
from rating_engine.plan.schema import Case
from tests.exporter.shaping.plans import book, fleet_book, fleet_plan, motor_plan, plan_of, predict, priced_plan, term

HOSTILE = "<script>document.title='x'</script> $\\frac{$ 東京"


def awkward_plan():
    levels = {"values": [HOSTILE, "b"], "unseen": "coefficient"}
    axes = [{"of": "kind", "levels": levels}, {"of": "x", "missing": "coefficient", "hinges": {"knots": [2]}}]
    cross = {"name": "cross", "axes": axes, "coefficients": np.linspace(-0.1, 0.1, 9).tolist()}
    inputs = {"kind": "text", "x": {"type": "number", "optional": True}}
    return plan_of(inputs, term(HOSTILE, [0, 1, 0], "kind", levels=levels), cross, link="logit", description=HOSTILE)


def written(tmp_path, *arguments, **options):
    exporter.report(arguments[0], tmp_path / "report.html", *arguments[1:], **options)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def cells(html, level):
    return re.findall(r">([^<]*)</td>", re.search(rf"<tr><td>{re.escape(level)}</td>.*", html)[0])


def test_the_figures_are_those_of_the_data(tmp_path):
    data = book().assign(age=np.where(book().index == 3, 5, book()["age"]))
    html = written(tmp_path, priced_plan(), data, actual="claim_count", year="year", directions={"age": "decreasing"})
    rows = data.assign(expected=predict(motor_plan(), data)).drop(index=3)
    for column, level in (("region", "South"), ("year", 2024)):
        exposure, actual, expected = rows.loc[rows[column] == level, ["exposure", "claim_count", "expected"]].sum()
        assert cells(html, str(level))[-4:] == [
            f"{exposure:,.1f}",
            f"{actual:,.1f}",
            f"{expected:,.1f}",
            f"{actual / expected:.3f}",
        ]
    assert cells(html, "South")[1:4] == [f"{np.exp(0.12 + side * 1.959964 * 0.04):.4f}" for side in (0, -1, 1)]
    for words in ("one-way", "95% interval", "extrapolated", "knot", "Gini", "Poisson deviance", "Reversal", "Lift"):
        assert words in html
    assert "the first is row 4: age" in html


def test_the_band_of_a_curve_is_the_error_of_its_contrast_with_the_base(tmp_path):
    covariance = {"covariance": [0, 0, 0, 0, 4e-4, -2e-5, 0, -2e-5, 4e-6]}
    curve = term("x", [0, 0.1, 0], polynomial={"degree": 2}, extra=covariance)
    html = written(tmp_path, plan_of({"x": {"type": "number", "fitted_min": 0, "fitted_max": 10}}, curve))
    error = np.sqrt(3**2 * 4e-4 - 2 * 3 * 39 * 2e-5 + 39**2 * 4e-6)
    assert cells(html, "8")[1:] == [f"{np.exp(0.3 + side * 1.959964 * error):.4f}" for side in (0, -1, 1)]


def test_a_rate_plan_shows_its_tables_steps_rules_and_failing_cases(tmp_path):
    policy = {"zone": "A", "cars": [{"id": "V", "years": 0}]}
    cases = tuple(Case(name=price, policy=policy, expected={"premium": price}) for price in ("430.00", "431.00"))
    html = written(tmp_path, fleet_plan().replace(cases=cases), fleet_book())
    assert cells(html, "2")[-1] == "4.0"
    assert cells(html, "B") == ["B", "500"]
    assert cells(html, "431.00") == ["431.00", "premium", "431.00", "430.00"]
    assert all(words in html for words in ("round(rate * wear, 2)", "Too many cars.", "1 fail"))


def test_only_the_rate_of_a_real_risk_is_called_the_base_rate(tmp_path):
    zone = term("zone", [0, 0.5], levels={"values": ["a", "b"]})
    capped = exporter.cap(plan_of({"zone": "text"}, zone, intercept=np.log(200)), "zone", high=1.2)
    exporter.report(capped, tmp_path / "levels.html")
    page = (tmp_path / "levels.html").read_text("utf-8")
    assert "<dt>Base rate</dt><dd>200</dd>" in page and "<dt>Selected by hand</dt><dd>zone</dd>" in page
    exporter.report(exporter.smooth(motor_plan(), "age", book()), tmp_path / "curve.html")
    page = (tmp_path / "curve.html").read_text("utf-8")
    assert "<dt>exp(intercept)</dt>" in page and "Base rate" not in page


def test_text_stays_text(tmp_path):
    assert "<script" not in written(tmp_path, awkward_plan())


def test_35000_levels_take_far_under_5_mb(tmp_path):
    random, codes = np.random.default_rng(0), [f"{code:05d}" for code in range(35_000)]
    plan = plan_of({"zip": "text"}, term("zip", random.normal(0, 0.2, len(codes)), levels={"values": codes}))
    html = written(tmp_path, plan, pl.DataFrame({"zip": codes}))
    assert "20 highest and 20 lowest of 35,000" in html
    assert len(html.encode()) < 500_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actual": "claim_count"}, "no data was given"),
        ({"data": book(), "actual": {"n": "claim_count"}}, "no model or numeric step n"),
        ({"data": book(), "actual": "claim_count", "year": "age"}, "at most 40"),
        ({"data": book().assign(age=1)}, "can score no row"),
        ({"directions": {"age": "down"}}, "increasing or decreasing"),
    ],
)
def test_refusals_write_nothing(tmp_path, options, message):
    with pytest.raises(ExportError, match=message):
        exporter.report(motor_plan(), tmp_path / "report.html", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.system
def test_in_chromium_it_draws_every_chart_and_asks_for_nothing_else(tmp_path):
    from playwright.sync_api import sync_playwright

    exporter.report(priced_plan(), tmp_path / "motor.html", book(), actual="claim_count", year="year")
    exporter.report(awkward_plan(), tmp_path / "awkward.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, charts, width in (("motor", 17, 1400), ("motor", 17, 420), ("awkward", 2, 1400)):
            page, requests, messages = browser.new_page(viewport={"width": width, "height": 900}), [], []
            page.on("request", lambda request, seen=requests: seen.append(request.url))
            page.on("console", lambda message, seen=messages: seen.append(message.text))
            page.goto(url := (tmp_path / f"{name}.html").as_uri())
            boxes = [chart.bounding_box() for chart in page.locator("figure svg").all()]
            assert len(boxes) == charts
            assert all(box["width"] > 300 and box["height"] > 40 for box in boxes)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            targets = page.eval_on_selector_all("a", "links => links.map(link => link.hash)")
            assert all(page.locator(target).count() == 1 for target in targets)
            assert ([each for each in requests if not each.startswith("data:")], messages) == ([url], [])
        assert page.locator("h3").first.inner_text() == HOSTILE
        assert page.get_by_role("cell", name="(unseen)").is_visible()
        browser.close()
