"""Premium and loss columns, caps and minimums, and the committee's page. Expected values are worked out in NumPy."""

import html
import json
import re
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import exporter
from exporter import ExportError
from exporter.analysis import books
from exporter.cli.main import main
from rating_engine.errors import RatingError
from rating_engine.plan.schema import Column, Key, Rule, Table
from tests.exporter.shaping.plans import plan_of, term

ROWS = 3000
RANDOM = np.random.default_rng(7)
BOOK = pd.DataFrame(
    {
        "x": RANDOM.lognormal(4, 0.5, ROWS).round(2),
        "zone": RANDOM.choice(["A", "B"], ROWS),
        "years": RANDOM.uniform(0.1, 1, ROWS).round(2),
        "age": RANDOM.integers(18, 90, ROWS),
        "paid": (RANDOM.random(ROWS) < 0.1) * RANDOM.gamma(2, 300, ROWS).round(2),
        "policy": [f"SECRET{row}" for row in range(ROWS)],
    }
)
RATED = BOOK["x"] * np.where(BOOK["zone"] == "B", 1.25, 1)


def plan(base=1.0, premium="max(m * x, 150) + 20", b=1.25, **parts):
    zones = term("zone", [0, np.log(b)], levels={"values": ["A", "B"]})
    steps = [{"name": "premium", "formula": premium}]
    return plan_of({"x": "number", "zone": "text"}, zones, intercept=float(np.log(base)), steps=steps, **parts)


def price(base=1.0):
    return np.maximum(base * RATED, 150) + 20


def words(path):
    return " ".join(
        html.unescape(re.sub(r"<style.*?</style>|<[^>]+>", " ", path.read_text("utf-8"), flags=re.S)).split()
    )


def test_a_premium_column_stands_in_for_the_old_plan(monkeypatch):
    monkeypatch.setattr(books, "CHUNK_ROWS", 700)
    rows = BOOK.assign(current=(price() * RANDOM.uniform(0.8, 1.2, ROWS)).round(2), new=price(1.36))
    result = exporter.impact(
        plan(1.36), rows, premium="current", losses="paid", exposure="years", by="zone", bands=[0.1]
    )
    rows = rows.assign(was=rows["current"] * rows["years"], now=rows["new"] * rows["years"])
    assert result.overall[1:] == pytest.approx((ROWS, rows["was"].sum(), rows["now"].sum()))
    bands = pd.cut(rows["new"] / rows["current"] - 1, [-1, -0.1, -1e-12, 1e-12, 0.1, 9])
    for ratios, key in ((result.loss_ratios.segments["zone"], "zone"), (result.loss_ratios.bands, bands)):
        sums = rows.groupby(key, observed=False)[["paid", "was", "now"]].sum()
        expected = np.array([sums["paid"], sums["paid"] / sums["was"], sums["paid"] / sums["now"]]).T
        assert np.array([ratio[1:] for ratio in ratios], float) == pytest.approx(expected, nan_ok=True)


UNTIDY = pl.DataFrame(
    {
        "x": [2000, 200, 200, 200, 200, 200, 200],
        "zone": [*"AAAAAA", "Z"],
        "current": ["$1,250.00", " 200 ", "", "0", "($40.50)", "NA", "300"],
        "paid": ["", "$1,000.50", "70", "0", "0", "", "-5"],
    }
)


@pytest.mark.parametrize("form", ["polars", "pandas", "csv", "parquet", "xlsx"])
def test_untidy_premiums_and_losses_are_read_as_a_book_is_and_all_accounted_for(form, tmp_path):
    data = {"polars": UNTIDY, "pandas": UNTIDY.to_pandas()}.get(form, tmp_path / f"book.{form}")
    if form not in ("polars", "pandas"):
        getattr(UNTIDY, f"write_{form.replace('xlsx', 'excel')}")(data)
    result = exporter.impact(plan(), data, premium="current", losses="paid")
    assert result.overall[1:] == pytest.approx((2, 1450, 2240))
    found = json.loads(json.dumps(result.to_dict()))
    assert {name: tuple(x.values()) for name, x in found["unusable"].items()} == {
        "blank": (2, 0),
        "zero": (1, 0),
        "negative": (1, -40.5),
    }
    assert (result.only_new.policies, result.only_old.policies, result.only_old.total) == (4, 1, 300)
    losses = found["loss_ratios"]
    assert (losses["overall"]["old"], losses["blank"]) == (pytest.approx(1000.5 / 1450), 1)
    assert losses["left_out"] == {"policies": 2, "total": 65}
    assert "Not compared: 1 policy whose premium (current) is negative, adding up to -40.50." in str(result)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["100", "n.a."], "row 2, current: 'n.a.' is not a number"),
        (["$100", "€100"], "is in €"),
        (["1,250", "300"], "could be 1250 or 1.25"),
        ([1.0, float("inf")], "row 2: the amount is infinite"),
    ],
)
def test_a_premium_that_cannot_be_read_stops_the_run(cells, message):
    with pytest.raises(RatingError, match=re.escape(message)):
        exporter.impact(plan(), pl.DataFrame({"x": 1.0, "zone": "A", "current": cells}), premium="current")


def test_an_old_plan_and_a_premium_column_cannot_both_be_given():
    for arguments, premium in (((plan(), plan(), BOOK), "x"), ((plan(), BOOK), None)):
        with pytest.raises(ExportError, match="or one plan, a book and its column of premiums"):
            exporter.impact(*arguments, premium=premium)


def tabled(rate, least=150):
    columns = [Column(name="rate", numbers=(rate, rate * 1.25)), Column(name="least", numbers=(least, least))]
    table = Table(name="rates", keys=[Key(name="zone", type="text", cells=("A", "B"))], columns=columns)
    return plan(premium="max(rates.rate * x, rates.least) + 20", tables=[table.model_dump()])


@pytest.mark.parametrize(
    "make",
    [
        plan,
        tabled,
        lambda base: plan(premium=f"max(m * x * {base}, 150) + 20"),
        lambda base: plan(base**0.5, f"max(m * x * {base**0.5}, 150) + 20"),
    ],
    ids=["intercept", "table", "number", "two together"],
)
def test_a_base_move_is_traced_to_the_change_in_the_total(make, monkeypatch):
    monkeypatch.setattr(books, "CHUNK_ROWS", 700)
    limits = exporter.impact(make(1.0), make(1.36), BOOK, limits=True).limits
    (cost,), total = limits.new, price().sum()
    assert (cost.policies, cost.cost) == ((1.36 * RATED < 150).sum(), pytest.approx((150 - 1.36 * RATED).clip(0).sum()))
    assert limits.unlimited[2:] == pytest.approx(((RATED + 20).sum(), (1.36 * RATED + 20).sum()))
    held = np.maximum(1.36 * RATED, 150) - 1.36 * np.maximum(RATED, 150)
    assert limits.base_move[1:] == pytest.approx((0.36, 0, held.sum() / total, -0.36 * 20 * ROWS / total), abs=1e-9)


def test_a_higher_minimum_is_another_change_and_no_base_rate():
    result = exporter.impact(tabled(1.0), tabled(1.36, 165), BOOK, limits=True)
    move = result.limits.base_move
    assert move.moves == [("table rates.rate", pytest.approx(0.36))]
    assert move.other == pytest.approx(1.36 * (RATED.clip(165) - RATED.clip(150)).sum() / price().sum())
    assert sum(move[1:]) == pytest.approx((np.maximum(1.36 * RATED, 165) + 20).sum() / price().sum() - 1)


def test_a_refitted_line_does_not_pass_for_a_move_in_the_base_rate():
    def fitted(intercept, slope):
        return plan_of({"age": "integer"}, term("age", [0, slope], polynomial={"degree": 1}), intercept=intercept)

    result = exporter.impact(fitted(5, 0.01), fitted(4, 0.03), BOOK, limits=True)
    change = (np.exp(4 + 0.03 * BOOK["age"]) - np.exp(5 + 0.01 * BOOK["age"])).sum()
    assert result.limits.base_move is None
    found = {driver.name: driver.change for driver in result.drivers}
    assert found == pytest.approx({"term m.age": 0, "base rate of m": change}, abs=1e-4)


def test_the_page_says_why_and_holds_no_policy_unless_asked(tmp_path):
    large = Rule(name="large", when="x > 300", action="decline", message="It is worth {x}.", values=("x",))
    rows = BOOK.copy()
    rows.loc[:2, "zone"], rows.loc[3, "x"] = "SECRETZONE", 98765.0
    new, page = plan(1.36).replace(rules=(large,)), tmp_path / "impact.html"
    result = exporter.impact(plan(), new, rows, by="age", losses="paid", later=rows.head(900), page=page)
    kept = (rows["zone"] != "SECRETZONE") & (rows["x"] <= 300)
    change, at_minimum = price(1.36)[kept].sum() / price()[kept].sum() - 1, (1.36 * RATED[kept] < 150).sum()
    said = words(page)
    assert f"base rate of m moves by +36.0%, but the total by {change:+.1%}. The main reason is caps and min" in said
    assert f"the minimum of 150 in premium is hit by {at_minimum:,} policies" in said
    assert f"declined by large new {(rows['x'] > 300).sum()} " in said
    assert f"{(rows['age'][kept] < int(re.search('under ([0-9]+)', said)[1])).sum()} " in said
    assert not re.search(f"SECRET|98,?765|{result.increases[0].new:.2f}", said)
    exporter.impact(plan(), new, rows, id="policy", page=page, top=1)
    assert re.findall(r"SECRET\w+", words(page)) == [rows["policy"][(price(1.36) / price())[kept].idxmax()]]


@pytest.mark.parametrize("rows", [0, 1])
def test_a_page_with_next_to_nothing_to_show(rows, tmp_path):
    same = plan(premium="m * x")
    exporter.impact(same, same, BOOK.head(rows), by="zone", losses="paid", page=tmp_path / "page.html")
    assert ("100.0% do not change" if rows else "nothing to compare") in words(tmp_path / "page.html")


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan(1.36).save("new.json")
    BOOK.assign(Written=price()).rename(columns={"zone": "Area"}).to_csv("book.csv", index=False)

    def run(line):
        return CliRunner().invoke(main, ["impact", *line.split()])

    options = "--premium current --map Written=current --map Area=zone"
    found = json.loads(run(f"new.json book.csv {options} --losses paid --limits --later book.csv --json").stdout)
    assert found["loss_ratios"]["overall"]["new"] == pytest.approx(BOOK["paid"].sum() / price(1.36).sum())
    assert found["limits"]["new"][0]["policies"] == (1.36 * RATED < 150).sum()
    assert found["drift"]["policies"]["later"] == ROWS
    assert "is also being read" in run(f"new.json book.csv {options} -o book.csv").output
    assert "give OLD NEW BOOK" in run("new.json book.csv").output


@pytest.mark.shared_data
def test_on_french_motor_policies(shared_data):
    rows = pd.read_parquet(shared_data / "policies" / "freMTPL2freq.parquet").iloc[::20]
    claims = pd.read_parquet(shared_data / "policies" / "freMTPL2sev.parquet").groupby("IDpol")["ClaimAmount"].sum()
    rows = rows.assign(paid=rows["IDpol"].map(claims), current=2.5 * rows["BonusMalus"] + 20)
    steps = [{"name": "premium", "formula": "max(3.1 * min(BonusMalus, 120) * m, 170) + 20"}]
    new = plan_of({"BonusMalus": "integer"}, steps=steps)
    result = exporter.impact(new, rows, premium="current", losses="paid", exposure="Exposure", by="Area", limits=True)
    rated, years = 3.1 * rows["BonusMalus"], rows["Exposure"]
    assert [(cost.policies, cost.cost) for cost in result.limits.new] == [
        ((rated < 170).sum(), pytest.approx((170 - rated).clip(0) @ years)),
        ((rows["BonusMalus"] > 120).sum(), pytest.approx(-(rated - 372).clip(0) @ years)),
    ]
    sums = rows.assign(now=(rated.clip(170, 372) + 20) * years).groupby("Area", observed=True)[["paid", "now"]].sum()
    assert [ratio.new for ratio in result.loss_ratios.segments["Area"]] == pytest.approx(
        list(sums["paid"] / sums["now"])
    )
    assert result.loss_ratios.blank == rows["paid"].isna().sum()


@pytest.mark.system
def test_in_chromium_users_text_stays_text_and_nothing_is_fetched(tmp_path):
    from playwright.sync_api import sync_playwright

    name, path = "<script>alert($1$)</script>", tmp_path / "page.html"
    rows = BOOK.assign(**{name: np.where(BOOK["zone"] == "A", name, "b")})
    exporter.impact(plan(), plan(1.36), rows, by=name, id=name, losses="paid", later=rows.head(500), page=path)
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert (requests, page.locator("script").count()) == ([path.as_uri()], 0)
        assert page.get_by_role("heading", name=f"By {name}").is_visible()
        assert [chart.bounding_box()["width"] > 300 for chart in page.locator("figure svg").all()] == [True] * 11


@pytest.mark.parametrize("shift", [0.0001, 0.0004, 0.0006, 0.0009])
def test_percentiles_are_printed_to_the_nearest_tenth_of_a_point(tmp_path, shift):
    changes = np.repeat([-0.2, -0.063 - shift, 0.03 + shift, 0.08 + shift, 0.3], [30, 970, 1000, 970, 30])
    rows = BOOK.assign(current=price() / (1 + changes))
    exporter.impact(plan(), rows, premium="current", page=tmp_path / "impact.html")
    low, median, high = (f"{each:+.1%}" for each in np.quantile(changes, [0.05, 0.5, 0.95]))
    assert f"between {low} and {high}." in words(tmp_path / "impact.html")
    assert f"The median change is {median}." in words(tmp_path / "impact.html")


def test_a_long_tail_is_gathered_and_not_given_a_false_percentile(tmp_path):
    changes = np.append(np.linspace(-0.05, 0.1, ROWS - 240), np.full(240, 20))
    exporter.impact(plan(), BOOK.assign(current=price() / (1 + changes)), premium="current", page=tmp_path / "a.html")
    assert f"between {np.quantile(changes, 0.05):+.1%} and over +1,000%." in words(tmp_path / "a.html")
    assert "Each bar is 2 points wide. An end bar holds all beyond it." in words(tmp_path / "a.html")
