import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import exporter
from exporter.cli.main import main
from rating_engine.plan.plans import read_plan
from tests.exporter.shaping.plans import book, priced_plan

COUNTS = {"actual": "claim_count", "exposure": "exposure"}
SHAPING = {
    "smooth plan.json age book.csv --degree 3 --knots 18,30,85": lambda p, b: exporter.smooth(
        p, "age", b, 3, [18, 30, 85]
    ),
    "smooth plan.json age book.csv --knots 3": lambda p, b: exporter.smooth(p, "age", b, knots=3),
    "band plan.json mileage --error 0.05 --between 1,30": lambda p, _: exporter.band(
        p, "mileage", 0.05, between=(1, 30)
    ),
    "credibility plan.json postcode book.csv --actual claim_count -k 90 --parent region": lambda p, b: (
        exporter.credibility(p, "postcode", b, actual="claim_count", k=90, complement="region")
    ),
    "group plan.json region book.csv East West": lambda p, b: exporter.group_levels(p, "region", [["East", "West"]], b),
    "override plan.json age '[18,21)=2' 22=1.5": lambda p, _: exporter.override(p, "age", {18: 2, 22: 1.5}),
    "cap plan.json age --high 2": lambda p, _: exporter.cap(p, "age", high=2),
    "rebase plan.json mileage 10": lambda p, _: exporter.rebase(p, "mileage", 10),
    "rebalance plan.json book.csv --target 300 --price m": lambda p, b: exporter.rebalance(p, b, 300, output="m"),
    "minimum-bias book.csv fuel age --bins age=18,30,90 --actual claim_count --exposure exposure": lambda _, b: (
        exporter.minimum_bias(b, ["fuel", "age"], bins={"age": [18, 30, 90]}, **COUNTS)
    ),
    "sequential-analysis book.csv fuel region --actual claim_count --exposure exposure": lambda _, b: (
        exporter.sequential_analysis(b, ["fuel", "region"], **COUNTS)
    ),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    priced_plan().save("plan.json")
    priced_plan("round(max(m * 2750, 132) + 27.5, 2)").save("dearer.json")
    book().head(1000).to_csv("book.csv", index=False, sep=";", decimal=",")


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@pytest.mark.system
@pytest.mark.parametrize("line", SHAPING)
def test_a_shaping_command_writes_what_its_function_returns(line):
    result = run(f"{line} -o out.json")
    assert result.exit_code == 0, result.output
    assert read_plan("out.json").models == SHAPING[line](priced_plan(), book().head(1000)).models
    assert read_plan("out.json").history[-1].description in result.output


@pytest.mark.parametrize(
    "line",
    [
        "cap plan.json age --high 2 -o plan.json",
        "report plan.json book.csv -o book.csv",
        "manual plan.json -o ./plan.json",
    ],
)
def test_no_command_overwrites_what_it_reads(line):
    before = [Path(name).read_bytes() for name in ("plan.json", "book.csv")]
    result = run(line)
    assert (result.exit_code, "also being read" in result.output) == (2, True)
    assert [Path(name).read_bytes() for name in ("plan.json", "book.csv")] == before


@pytest.mark.system
def test_report_prints_its_flags():
    result = run("report plan.json book.csv -o report.html --decreasing age --jump 0.4")
    assert "Reversal in m.age. It should never rise as age rises, but age [70,86] is rated 22% higher" in result.output
    assert "-29.53% at 21" not in run("report plan.json -o report.html --jump 0.5").output
    assert Path("report.html").read_text().count("<svg") == 3


def test_diff_and_impact():
    assert run("diff plan.json dearer.json").output.startswith("step premium: formula round(max(m * 2500")
    result = run("impact plan.json dearer.json book.csv --by postcode --json")
    found = json.loads(result.output)
    assert (result.exit_code, found["overall"]["change"]) == (0, pytest.approx(0.1, abs=1e-5))
    assert found["segments"]["postcode"][0]["name"] == "01001"


def test_impact_exits_with_1_when_a_policy_is_refused():
    result = run("impact plan.json dearer.json book.csv --set age=5")
    assert (result.exit_code, "Priced by neither plan: 1,000" in result.output) == (1, True)
