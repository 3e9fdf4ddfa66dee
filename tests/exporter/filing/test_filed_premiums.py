"""A premium worked from the printed numbers alone is the engine's, to the cent."""

import json
import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
import rating_engine
from examples.motor.book import household_policies
from tests.exporter.authoring.test_published_manuals import built
from tests.exporter.filing.by_hand import Folder, Workbook, cents, product
from tests.exporter.filing.revision import MOTOR, revise


@pytest.fixture(scope="module")
def filing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filing")
    plan = revise(folder)
    remarks = exporter.manual(
        folder / "motor",
        folder / "manual.xlsx",
        csv=folder / "tables",
        current=folder / "current.json",
        indicated=[folder / "frequency.json", folder / "severity.json"],
        example=json.loads((MOTOR / "policy.json").read_text()),
    )
    assert remarks == []
    return plan, folder, Workbook(folder / "manual.xlsx")


def motor_premium(manual, policy):
    def number(*args, **keys):
        return Fraction(manual.look_up(*args, **keys))

    start, postcode = policy["start_date"], policy["postcode"]
    multi_car = Fraction(manual.formulas["multi_car_factor"].split()[0]) if policy["vehicles"][1:] else 1
    net = 0
    for vehicle in policy["vehicles"]:
        born = next(driver["birth_date"] for driver in policy["drivers"] if driver["id"] == vehicle["driver"])
        variables = {
            "driver_age": start.year - born.year - ((start.month, start.day) < (born.month, born.day)),
            "vehicle_age": min(max(start.year - vehicle["model_year"], 0), 25),
            "annual_mileage": Fraction(str(vehicle["annual_mileage"])),
            "vehicle_group": vehicle["vehicle_group"],
            "fuel": vehicle["fuel"],
            "region": manual.look_up("territory", "region", postcode=postcode),
            "density": number("territory", "density", postcode=postcode),
        }
        loss_cost = product(manual, "frequency", **variables) * product(manual, "severity", **variables)
        deductible = number("deductible_factor", value=vehicle["value"], deductible=vehicle["deductible"])
        for coverage, factor in (("liability", 1), ("collision", deductible)):
            points = max(number("points_factor", coverage, points=driver["points"]) for driver in policy["drivers"])
            share, ratio = (
                number("coverage_terms", c, coverage=coverage) for c in ("share_of_claims", "target_loss_ratio")
            )
            net += cents(loss_cost * share * factor * points * multi_car / ratio)
    net = max(net, Fraction(re.search(r"(\d+)\)$", manual.formulas["net_premium"])[1]))
    net += number("fee", payment=policy["payment"])
    return net + cents(net * number("territory", "tax_rate", postcode=postcode))


@pytest.mark.parametrize("form", ["workbook", "csv"])
def test_the_motor_revision_can_be_priced_by_hand(filing, form):
    plan, folder, workbook = filing
    manual = workbook if form == "workbook" else Folder(folder / "tables")
    policies = household_policies(450, seed=9)
    charged = rating_engine.load(plan).score(policies)["premium"]
    assert [motor_premium(manual, policy) for policy in policies.to_dicts()] == list(map(Fraction, charged))
    assert len(set(charged)) > 250


def test_tables_are_in_the_variables_own_units_around_a_base(filing):
    sheets = filing[2].sheets
    ages = [row["driver_age"] for row in sheets["frequency_by_driver_age"]]
    assert (ages[:3], ages[-1]) == (["18 and under", "19", "20"], "85 and over")
    assert filing[2].look_up("frequency_by_annual_mileage", annual_mileage=10_000) == "1.000"
    assert filing[2].look_up("frequency_by_region", region="South") == "1.150"  # as it was selected
    interaction = sheets["frequency_by_driver_age_and_fuel"]
    assert {row["fuel: Diesel"] for row in interaction} == {"1.000"}
    assert any(row["fuel: Electric"] == row["fuel: Petrol"] == "1.000" for row in interaction)


def test_current_indicated_and_selected_stand_side_by_side(filing):
    _, folder, workbook = filing
    rows = {(row["Table"], row["Level"]): row for row in workbook.sheets["Comparison"]}
    south = rows["frequency_by_region", "South"]
    fitted = exporter.relativity(folder / "frequency.json", "region", "South", "Central")
    assert [south[name] for name in ("Current", "Indicated", "Selected", "Change")] == [
        "1.12",
        f"{fitted:.4f}",
        "1.150",
        "+2.7%",
    ]
    # The fit has mileage in thousands, and an interaction measured from an age of 0.
    others = [row for (table, _), row in rows.items() if "_by_" in table and row is not south]
    assert len(others) > 300
    np.testing.assert_allclose(*([float(row[name]) for row in others] for name in ("Indicated", "Selected")), 0.025)
    assert "South from" in workbook.sheets["Selections"][0]["What was done"]


def test_each_coverage_has_frequency_times_severity(filing):
    workbook = filing[2]
    base = Fraction(workbook.look_up("frequency_base_rate")) * Fraction(workbook.look_up("severity_base_rate"))
    costs = {row["Step"]: Fraction(row["Base loss cost"]) for row in workbook.sheets["Coverages"]}
    assert costs == {"liability_cost": base * Fraction("0.55"), "collision_cost": base * Fraction("0.45")}
    (group,) = (row for row in workbook.sheets["frequency × severity"] if row["Level"] == "E")
    parts = [workbook.look_up(f"{model}_by_vehicle_group", vehicle_group="E") for model in ("frequency", "severity")]
    assert [group["frequency"], group["severity"]] == parts
    assert Fraction(group["Product"]) == Fraction(parts[0]) * Fraction(parts[1])


def test_the_example_ends_in_the_premium_and_steps_follow_what_they_read(filing):
    plan, _, workbook = filing
    quote = rating_engine.load(plan).quote(json.loads((MOTOR / "policy.json").read_text()))
    last = workbook.sheets["Example"][-1]
    assert (last["Item"], last["Value"]) == ("premium", str(quote["premium"]))
    assert last["Working"].endswith(f"= {quote['net_premium']} + 39.50 + {quote['tax']}")
    steps = list(workbook.formulas)
    for place, formula in enumerate(workbook.formulas.values()):
        assert not set(re.findall(r"\w+", formula)) & set(steps[place:])


REAL = {
    "freMTPL2freq": (
        "ClaimNb ~ bs(DrivAge, 5) + np.log(Density) + BonusMalus + np.log(BonusMalus) + np.minimum(VehAge, 20)"
        " + Area + VehGas + DrivAge:VehGas",
        "Exposure",
    ),
    "beMTPL97": (
        "nclaims ~ cr(ageph, 5, constraints='center') + bm + np.log(power) + coverage + fuel + long + lat",
        "expo",
    ),
}


@pytest.mark.shared_data
@pytest.mark.parametrize("name", REAL)
def test_a_real_fit_can_be_priced_by_hand(shared_data, tmp_path, name):
    formula, exposure = REAL[name]
    book = pd.read_parquet(shared_data / "policies" / f"{name}.parquet").sample(6000, random_state=1)
    book = book.astype(dict.fromkeys(book.select_dtypes("category"), str))
    fit = smf.glm(formula, book, family=sm.families.Poisson(), exposure=book[exposure]).fit()
    model = exporter.export(fit, book, name="frequency", exposure=exposure, quiet=True)
    plan = exporter.combine([model], name="real", steps={"premium": "round(frequency * 1850, 2)"})
    filed = exporter.rebalance(exporter.round_relativities(plan, data=book), book, plan)
    exporter.manual(filed, tmp_path / "manual.xlsx", csv=tmp_path / "tables", current=plan, indicated=model)
    scored = rating_engine.load(filed).score(book)
    np.testing.assert_allclose(scored["frequency"], fit.fittedvalues, 0.04)
    for manual in (Workbook(tmp_path / "manual.xlsx"), Folder(tmp_path / "tables")):
        for policy, premium in zip(book.head(200).dropna(axis=1).to_dict("records"), scored["premium"], strict=False):
            given = {key: value if isinstance(value, str) else Fraction(str(value)) for key, value in policy.items()}
            assert cents(product(manual, "frequency", **given) * 1850) == Fraction(premium)


@pytest.mark.shared_data
def test_a_published_manual_is_printed_with_its_published_example(shared_data, tmp_path):
    textbook = shared_data / "manuals" / "cas_basic_ratemaking"
    worked = json.loads((textbook / "examples.json").read_text())["homeowners"]
    exporter.manual(built("homeowners", textbook, tmp_path).plan, tmp_path / "manual.xlsx", example=worked["inputs"])
    manual = Workbook(tmp_path / "manual.xlsx")
    assert manual.sheets["Example"][-1]["Value"] == str(worked["published_premium"])
    assert manual.look_up("base_rate") == "500"
