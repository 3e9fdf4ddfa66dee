"""Rebalancing and rounding a manual in its own YAML file, and a plan that was built from one."""

import difflib
import shlex
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import exporter
import rating_engine
from examples.motor.book import household_policies
from exporter import ExportError
from exporter.cli.main import main
from rating_engine.errors import RatingError
from rating_engine.plan.plans import read_plan
from rating_engine.server.publishing import publish
from tests.exporter.filing.revision import copy_of_motor
from tests.exporter.shaping.plans import book, motor_plan, plan_of, predict, priced_plan, term

SHOP = """\
# Prices for Zürich – keep in step with the brochure.
name: shop
version: "1"   # bump me
effective: 2027-01-01

inputs: {size: integer}

tables:
  base_rate:
    keys: {size: range}
    rows:
      - [Size, Rate]
      - [1-5, $100]   # small
      - [6+, $300]

steps:
  load: 1   # the actuary's
  premium: max(round(base_rate * load, 2), 90)

outputs: [premium]

tests:
  small: {policy: {size: 1}, expect: {premium: "$100.00"}}  # from the brochure
  large:
    policy: {size: 6}
    expect:
      premium: 300
"""
SIZES = pl.DataFrame({"size": [1, 6]})


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shop(text=SHOP, folder="shop", encoding="utf-8"):
    Path(folder).mkdir(exist_ok=True)
    (path := Path(folder, "plan.yaml")).write_bytes(text.encode(encoding))
    return path


def at_new_prices(text):
    return text.replace('"$100.00"', '"110.00"').replace("premium: 300", "premium: 330.00")


def total(plan, policies):
    return float(rating_engine.load(plan).score(policies)["premium"].sum())


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_only_the_solved_value_and_the_prices_change_in_the_file(newline, encoding):
    path = shop(SHOP.replace("\n", newline), encoding=encoding)
    plan = exporter.rebalance("shop", SIZES, 440, version="2", effective="2027-07-01")
    expected = at_new_prices(SHOP).replace('"1"', '"2"')
    expected = expected.replace("2027-01-01", "2027-07-01\nrate_level:\n  base_rate: 1.100000")
    factor = path.read_text(encoding).split("base_rate: ")[1].split()[0]
    assert float(factor) == pytest.approx(1.1, abs=2e-5)
    assert path.read_bytes() == expected.replace("1.100000", factor).replace("\n", newline).encode(encoding)
    assert plan == exporter.build("shop")


def test_a_constant_is_retyped_where_it_stands():
    path = shop()
    exporter.rebalance(path, SIZES, change=0.1, adjust="load")
    assert path.read_text("utf-8") == at_new_prices(SHOP).replace("load: 1 ", "load: 1.1000 ")


@pytest.mark.parametrize("change", ["+3%", "3%", "+0.03", "{factor: 3%}"])
def test_a_change_is_not_taken_for_a_factor(change):
    shop(SHOP.replace("inputs:", f"rate_level: {{base_rate: {change}}}\ninputs:"))
    with pytest.raises(RatingError, match=r"for 3% more, write 1\.03"):
        exporter.build("shop")


def test_a_percentage_is_not_taken_for_a_share():
    plan = exporter.build(shop())
    with pytest.raises(ExportError, match="would add 300%"):
        exporter.rebalance(plan, SIZES, change=3)
    with pytest.raises(ExportError, match="would run to 500%"):
        exporter.impact(plan, plan, SIZES, bands=[5, 10])


def test_a_second_rebalance_changes_the_same_factor():
    path = shop(SHOP.replace("inputs:", "rate_level: {base_rate.rate: 1}\ninputs:"))
    exporter.rebalance("shop", SIZES, 440)
    assert total(exporter.rebalance("shop", SIZES, 800, adjust="base_rate"), SIZES) == pytest.approx(800, abs=0.02)
    assert path.read_text("utf-8").count("base_rate.rate") == path.read_text("utf-8").count("rate_level") == 1


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        (SHOP, 100, r"It is now 400.00, and can be from 180.00 upwards. There, the minimum of 90 in premium holds 2"),
        (SHOP.replace("max(", "min(").replace(", 90)", ", 500)"), 2000, "can be from 0.00 to 1,000.00"),
        (SHOP.replace("premium: 300", "premium: 301"), 440, "premium is 300.00, not 301.00"),
        (SHOP + "rules: {dear: {refer_if: premium > 310, message: Dear}}", 440, "left as it is.*\n.*referred by dear"),
        (SHOP.replace("size: 6}", "size: &n 300}").replace("premium: 300", "premium: *n"), 440, "left as it is"),
    ],
    ids=["minimum", "cap", "failing test", "new status", "shared anchor"],
)
def test_nothing_is_lost_on_failure(text, target, message):
    path = shop(text)
    with pytest.raises(ExportError, match=message):
        exporter.rebalance("shop", SIZES, target)
    assert path.read_text("utf-8") == text
    assert list(path.parent.iterdir()) == [path]


def test_the_manual_stays_if_its_plan_cannot_be_written():
    path = shop()
    SIZES.write_csv("book.csv")
    assert run("rebalance shop book.csv --change 10% -o plan.txt").exit_code == 2
    assert run("rebalance shop book.csv --change 10").exit_code == 2
    assert path.read_text("utf-8") == SHOP


def test_a_base_that_moves_far_is_explained():
    shop()
    plan = exporter.build("shop").replace(cases=())
    plan = plan.replace(steps=[plan.steps[0], plan.steps[1].replace(formula="max(round(base_rate * load, 2), 200)")])
    description = exporter.rebalance(plan, pl.DataFrame({"size": [1] * 9 + [6]}), change=0.03).history[-1].description
    assert "by +21.00%" in description
    assert "only 14% of the total follows it: the minimum of 200 in premium holds 9 policies" in description


def test_a_state_keeps_its_own_level_and_does_not_inherit_one_for_rates_that_it_replaces():
    shop()
    state = shop("name: state\nextends: ../shop\n", "state")
    exporter.rebalance("shop", SIZES, 440)
    assert total(exporter.build("state"), SIZES) == 440
    countrywide = Path("shop/plan.yaml").read_bytes()
    assert total(exporter.rebalance("state", SIZES, 600), SIZES) == pytest.approx(600, abs=0.02)
    assert Path("shop/plan.yaml").read_bytes() == countrywide
    state.write_text("name: state\nextends: ../shop\ntables: {base_rate: {replace_rows: [[Size, Rate], [6+, 500]]}}")
    with pytest.raises(ExportError, match=r"base_rate is replaced here, but .* moves its base"):
        exporter.build("state")


def test_a_built_plan_keeps_its_version_dates_and_tests_and_can_follow_the_live_one():
    shop()
    (live := exporter.build("shop")).save("live.json")
    publish("live.json", "served")
    SIZES.write_csv("book.csv")
    assert "still shop 1" in run("rebalance live.json book.csv --target 440 -o new.json").output
    new = read_plan("new.json")
    assert (new.version, new.effective) == (live.version, live.effective)
    assert [case.expected for case in new.cases if case.origin == "author"] == [
        {"premium": "110.00"},
        {"premium": "330.00"},
    ]
    for options, advice in (("", "a new version and its own effective dates"), ("--version 2", "another date")):
        run(f"rebalance live.json book.csv --target 440 -o new.json {options}")
        with pytest.raises(RatingError, match=advice) as refusal:
            publish("new.json", "served")
        assert "withdraw" not in str(refusal.value)
    run("rebalance live.json book.csv --target 440 -o new.json --version 2 --effective 2027-07-01")
    assert [each.id.version for each in publish("new.json", "served").active] == ["1", "2"]


def test_the_motor_manual_from_the_command_line(tmp_path):
    path = copy_of_motor(tmp_path) / "plan.yaml"
    before, current = path.read_text("utf-8"), exporter.build("motor")
    current.save("current.json")
    (policies := household_policies(300)).write_parquet("book.parquet")
    assert "two drivers and two cars: premium from 867.93" in run("round motor --book book.parquet --error 2%").output
    line = "rebalance motor book.parquet --match current.json --change 3% --adjust frequency --version 2027.07"
    assert "give the new one too" in run(f"{line} --effective 2027-07-01").output
    result = run(f"{line} --effective 2027-07-01 --renewal 2027-08-01 -o new.json")
    assert result.exit_code == 0, result.output
    assert read_plan("new.json") == exporter.build("motor")
    assert total("new.json", policies) == pytest.approx(1.03 * total(current, policies), rel=1e-4)
    lines = difflib.ndiff(before.splitlines(), path.read_text("utf-8").splitlines())
    changed = {line[1:].split(":")[0].strip() for line in lines if line[0] == "-"}
    assert changed <= {"version", "effective", "expect", "liability_premium", "collision_premium", "tax", "premium"}
    result = run("manual motor -o manual.xlsx --csv tables --current current.json")
    assert result.output == "Wrote manual.xlsx\nWrote tables\n"
    assert "not from an earlier rate manual" in run("manual motor --csv motor/tables").output


def test_last_years_plan_inside_a_manual_is_not_rounded():
    motor_plan().save("fit.json")
    (last_year := priced_plan()).save("last_year.json")
    inputs = "inputs: {age: integer, region: text, mileage: number, exposure: number}"
    parts = "models: {m: ../fit.json}\nplans: {old: ../last_year.json}\nsteps: {new: m, was: old.premium}"
    shop(f"name: renewal\n{inputs}\n{parts}\n")
    plan = exporter.round_relativities("shop", 1)
    assert predict(plan, book(), "was").tolist() == predict(last_year, book(), "premium").tolist()
    assert predict(plan, book(), "new").tolist() != predict(last_year, book()).tolist()


def test_a_second_rounding_changes_what_it_is_given_and_keeps_the_rest():
    line = {"polynomial": {"degree": 1}}
    fitted = {"type": "number", "fitted_min": 1, "fitted_max": 9}
    terms = (term(name, [0, 0.1], **line) for name in ("x", "y"))
    plan_of({"x": fitted, "y": fitted}, *terms).save("fit.json")
    tables = "tables: {area: {keys: [code], rows: [[Code, X, Z], [a, 2, 0], [b, 8, 0]]}}"
    model = "models: {m: {file: ../fit.json, inputs: {x: area.x}}}"
    shop(f"name: shop\ninputs: {{code: text, y: number}}\n{tables}\n{model}\nsteps: {{price: m + area.z}}\n")
    exporter.round_relativities("shop", base={"x": 2}, whole=["y"], beyond="flat")
    exporter.round_relativities("shop", base={"area.x": 5}, whole=["x"], beyond="refuse")
    assert run("round shop --base x=8 --edges y=1,4,9").exit_code == 0
    plan = exporter.build("shop")
    keys = {table.name: table.keys[0] for table in plan.tables if table.keys}
    assert (keys["m_by_y"].cells, keys["m_by_y"].of) == (("[1,3]", "[4,9]"), "floor(y)")
    assert next(table for table in plan.tables if table.name == "m_by_x").columns[0].numbers[-1] == 1


@pytest.mark.parametrize("rounding", ["", "rounding: 2\n"])
def test_a_model_without_a_log_link_is_moved_by_an_amount(rounding):
    amounts = term("kind", [0, 300], levels={"values": ["a", "b"]})
    plan_of({"kind": "text"}, amounts, link="identity", intercept=-20).save("fit.json")
    parts = "inputs: {kind: text}\nmodels: {m: ../fit.json}\nsteps:\n  premium: round(m + 50, 2)\n"
    path, kinds = shop(f"name: shop\n{rounding}{parts}"), pl.DataFrame({"kind": ["a", "b"]})
    for target, prices in ((460, [80, 380]), (340, [20, 320])):
        assert predict(exporter.rebalance("shop", kinds, target), kinds, "premium").tolist() == prices
    assert float(path.read_text("utf-8").split("add: ")[1].split()[0]) == pytest.approx(-10, abs=0.005)
    shop(f"name: shop\nrate_level: {{m: 1.1}}\n{rounding}{parts}")
    with pytest.raises(ExportError, match="m has no log link, so it takes an amount"):
        exporter.build("shop")


def test_policies_that_are_newly_declined_are_not_made_up_for():
    shop()
    exporter.build("shop").save("current.json")
    shop(SHOP + "rules: {huge: {decline_if: size > 50, message: Too large}}")
    plan = exporter.rebalance("shop", pl.DataFrame({"size": [1, 6, 99]}), "current.json", change=0.1)
    assert predict(plan, SIZES, "premium").tolist() == [110, 330]


def test_nor_are_those_that_the_new_price_itself_declines():
    shop(SHOP[: SHOP.index("tests:")] + "rules: {costly: {decline_if: premium > 310, message: Too costly}}")
    plan = exporter.rebalance(exporter.build("shop"), pl.DataFrame({"size": [1] * 40 + [6]}), change=0.1)
    assert predict(plan, SIZES, "premium")[0] == 110
    assert "on 40 policies goes from 4,000.00 to 4,400.00" in plan.history[-1].description


def test_a_table_of_rates_for_several_perils_moves_as_one_base_rate():
    shop((Path(__file__).parents[3] / "examples" / "commercial" / "plan.yaml").read_text("utf-8"))
    building = {"id": "Hall", "construction": "Frame", "value": 1_000_000, "protections": [{"kind": "Alarm"}]}
    sites = pl.DataFrame(
        [{"covers_flood": True, "sites": [{"id": "Works", "zone": "Inland", "buildings": [building]}]}]
    )
    old = exporter.build("shop")
    new = exporter.rebalance("shop", sites, 3705 * 1.1 + 100, adjust="rate")
    assert [column.numbers[0] for column in new.tables[0].columns] == [0.0033, 0.00055, 0.00044]
    move = exporter.impact(old, new, sites, limits=True).limits.base_move
    assert (move.base, move.fixed) == pytest.approx((0.1, -10 / 3805))
    some = exporter.rebalance(old, sites, change=0.1, adjust=["rate.fire", "rate.wind"])
    move = exporter.impact(old, some, sites, limits=True).limits.base_move
    moved = 380.5 / (3705 * 0.35 / 0.39)  # fire and wind are 0.35 of the 0.39% that is charged
    assert (move.base, move.fixed) == pytest.approx((moved, 0.1 - moved), abs=1e-4)
    each = exporter.rebalance(some, sites, change=0.05, adjust="rate.flood")
    assert exporter.impact(old, each, sites, limits=True).limits.base_move is None  # no premium to share the fee by


@pytest.mark.parametrize(
    ("load", "rate"), [("&one 1", "*one"), (">\n    1", "1")], ids=["used by a table", "in a block of lines"]
)
def test_a_constant_that_cannot_be_retyped_alone_gets_a_factor(load, rate):
    table = f"tables:\n  rate: {{keys: [size], rows: [[Size, Rate], [1, 100], [6, 300], [9, {rate}]]}}\n"
    shop(f"name: shop\ninputs: {{size: integer}}\nsteps:\n  load: {load}\n  premium: round(rate * load, 2)\n{table}")
    plan = exporter.rebalance("shop", SIZES, 600, adjust="load")
    assert predict(plan, pl.DataFrame({"size": [1, 9]}), "premium").tolist() == [150, 1.5]


def test_a_second_rounding_that_names_one_model_leaves_the_other_rounded(tmp_path):
    manual = copy_of_motor(tmp_path)
    exporter.round_relativities(manual, 3)
    plan = exporter.round_relativities(manual, 2, models=["frequency"])
    assert {"frequency_base_rate", "severity_base_rate"} <= {table.name for table in plan.tables}
