import html
import re

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import exporter
from exporter import ExportError
from exporter.cli.main import main
from tests.exporter.review.diagnostics.fits import book, export, glm

FORMULA = "claims ~ region + age + fuel"
COMMANDS = {
    "term-tests --term age --hold fuel": (exporter.term_tests, {"terms": "age", "hold": "fuel"}, "Earned at 5%"),
    "influence --top 2": (exporter.influence, {}, "Cook's D"),
    "relativities-by --by year": (exporter.relativities_by, {"by": "year"}, "2026"),
    "actual-against-expected --by mileage": (exporter.actual_against_expected, {"by": "mileage"}, "If added"),
    "missing-interactions --family quasipoisson": (exporter.missing_interactions, {"family": "quasipoisson"}, " F "),
}


@pytest.fixture(scope="module")
def plan():
    return export(glm(FORMULA, book()), book())


@pytest.fixture
def run(plan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan.save("plan.json")
    book().to_csv("book.csv", index=False)
    return lambda line: CliRunner().invoke(main, line.split())


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_prints_a_summary_and_writes_its_functions_frame(line, plan, run):
    function, settings, printed = COMMANDS[line]
    done = run(f"{line} plan.json book.csv --actual claims -o out.parquet")
    assert done.exit_code == 0 and printed in done.output, done.output
    assert_frame_equal(pl.read_parquet("out.parquet"), function(plan, book(), actual="claims", **settings))


@pytest.mark.parametrize(
    ("more", "message"), [("--actual frequency", "holds rates"), ("--actual claims -o book.csv", "also an input")]
)
def test_a_command_refuses_a_rate_and_spares_its_book(more, message, run):
    done = run(f"influence plan.json book.csv {more}")
    assert done.exit_code == 2 and message in done.output


def words(path):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", path.read_text())).split())


def test_the_report_holds_every_diagnostic(run, tmp_path):
    rows = book().assign(channel=book().vehicle_group.replace("A", "<script>"))
    rows.to_csv("book.csv", index=False)
    done = run("report plan.json book.csv --actual claims --year year --by fuel --against channel -o report.html")
    assert done.exit_code == 0, done.output
    text, full = words(tmp_path / "report.html"), glm(FORMULA, rows)
    assert f"region 4 {glm('claims ~ age + fuel', rows).deviance - full.deviance:,.2f}" in text
    assert f"channel 4 {full.deviance - glm(f'{FORMULA} + channel', rows).deviance:,.2f}" in text
    assert f"AIC {full.aic:,.1f}" in text
    distances = full.get_influence().cooks_distance[0]
    assert f"{distances.argmax() + 1} {distances.max():.4f}" in text
    for part in ("Refitted by year", "fuel cannot be estimated within a level of fuel", "region:fuel 8"):
        assert part in text
    assert "<script" not in (tmp_path / "report.html").read_text()


def test_the_report_says_why_a_model_is_not_tested_unless_it_was_asked_for_more(tmp_path):
    plan = exporter.minimum_bias(book(), ["region"], actual="paid", exposure="exposure", name="m")
    path = tmp_path / "report.html"
    exporter.report(plan, path, book(), actual="paid")
    assert "not refitted or tested: the plan does not say which family" in words(path)
    with pytest.raises(ExportError, match="which family"):
        exporter.report(plan, path, book(), actual="paid", against="fuel")
    exporter.report(plan, path, book(), actual="paid", family="tweedie(1.5)")
    assert "Tweedie (1.5), with the log link" in words(path)
    exporter.report(plan, path, book(), actual="paid", diagnostics=False)
    assert "Diagnostics" not in words(path)


def test_the_report_tests_the_zones_of_a_large_territory(tmp_path):
    rows = book().assign(street=[f"S{row % 2100}" for row in range(len(book()))])
    streets = exporter.credibility(export(glm("claims ~ age", rows), rows), "street", rows, actual="claims", k=20)
    exporter.report(exporter.cluster_levels(streets, "street", 3, rows), tmp_path / "r.html", rows, actual="claims")
    assert "levels are tested as the 3 groups" in words(tmp_path / "r.html")
