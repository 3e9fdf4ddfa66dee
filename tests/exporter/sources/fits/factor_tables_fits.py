"""Made-up factor tables, against their product worked out directly."""

import numpy as np

from tests.exporter.sources.conformance import Fit, held_out_rows
from tests.exporter.sources.imported import imported

SOURCE = "Factor tables"
TABLES = """variable,level,variable 2,level 2,relativity
Base,,,,320
fuel,Petrol,,,1
fuel,Diesel,,,1.1
fuel,Electric,,,0.85
age,<25,mileage,<10,1.6
age,<25,mileage,10+,2.1
age,25+,mileage,<10,1
age,25+,mileage,10+,1.2
"""
OPTIONS = {"scale": "multipliers", "bands": {"age": "integer", "mileage": "as_written"}, "exposure": "exposure"}


def read(old="", new="", **options):
    return imported("factors.csv", TABLES.replace(old, new), **OPTIONS | options)


def predict(rows):
    far = rows.mileage >= 10
    cross = np.where(rows.age < 25, np.where(far, 2.1, 1.6), np.where(far, 1.2, 1))
    return 320 * rows.exposure * cross * rows.fuel.map({"Petrol": 1, "Diesel": 1.1, "Electric": 0.85})


def fit_long_table():
    return Fit(read(), predict, held_out_rows())


REFUSED = {
    "Values whose scale is not stated": (lambda: read(scale=None), "scale"),
    "Bands that overlap or leave a gap": (lambda: read("25+", "26+"), "age '26+'"),
    "An interaction with a combination left out": (lambda: read("age,25+,mileage,<10,1\n"), "age '25+', mileage '<10'"),
}
