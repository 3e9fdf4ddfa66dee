"""A revision of the motor manual, from the fit to the rebalanced YAML file."""

import shutil
from pathlib import Path

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf

import exporter
from examples.motor.book import household_policies
from examples.synthetic import motor_book

MOTOR = Path(__file__).parents[3] / "examples" / "motor"
FREQUENCY = (
    "claim_count ~ bs(age, knots=(25, 40, 65), lower_bound=18, upper_bound=85) + np.log(mileage) + np.log(density)"
    " + region + vehicle_group + fuel + age:fuel"
)
SEVERITY = "average_claim ~ vehicle_group + vehicle_age + fuel"


def copy_of_motor(folder):
    return Path(shutil.copytree(MOTOR, folder / "motor", ignore=shutil.ignore_patterns("*.py", "__pycache__", "build")))


def revise(folder):
    """Leaves the manual in `motor`, the plan in force as `current.json`, and the fits as they came from the library."""
    manual = copy_of_motor(folder)
    exporter.round_relativities(exporter.build(manual), 2, error=0.03).save(folder / "current.json")
    book = motor_book(8000, seed=5)
    claims = book[book["claim_count"] > 0].assign(average_claim=lambda rows: rows["claim_amount"] / rows["claim_count"])
    poisson = smf.glm(FREQUENCY, book, family=sm.families.Poisson(), exposure=book["exposure"]).fit()
    gamma = sm.families.Gamma(sm.families.links.Log())
    gamma = smf.glm(SEVERITY, claims, family=gamma, var_weights=np.asarray(claims["claim_count"])).fit()
    frequency = exporter.export(
        poisson, book, name="frequency", exposure="exposure", extrapolate="constant", quiet=True
    )
    severity = exporter.export(gamma, claims, name="severity", quiet=True)
    frequency.save(folder / "frequency.json")
    severity.save(folder / "severity.json")
    exporter.override(frequency, "region", {"South": 1.15}).save(manual / "models" / "frequency.json")
    severity.save(manual / "models" / "severity.json")

    text = (manual / "plan.yaml").read_text("utf-8")
    (manual / "plan.yaml").write_text(text[: text.index("tests:")], "utf-8")  # their prices are the old models'
    exporter.round_relativities(manual, 3)
    dates = {"version": "2027.07", "effective": "2027-07-01", "renewal": "2027-08-01"}
    policies = household_policies(600, seed=2)
    return exporter.rebalance(manual, policies, folder / "current.json", change=0.03, adjust="frequency", **dates)
