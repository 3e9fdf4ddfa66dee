"""Varied households for examples/motor: several drivers and vehicles, violations, and vehicles with no named driver."""

import numpy as np
import polars as pl
import pyarrow as pa

from examples.synthetic import motor_book
from rating_engine.frames import from_arrow

YEAR = 2027


def _lists(counts: np.ndarray, **fields: object) -> pl.Series:
    """Deals out the items to lists of these lengths. An empty one is left missing."""
    items = pl.DataFrame(fields).to_struct().to_arrow()
    return from_arrow(pa.LargeListArray.from_arrays(np.append(0, counts.cumsum()), items, mask=pa.array(counts == 0)))


def _places(counts: np.ndarray) -> np.ndarray:
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)


def _ids(letter: str, places: np.ndarray) -> pl.Series:
    return letter + pl.Series(places + 1).cast(pl.String)


def policies(rows: int) -> pl.DataFrame:
    chance = np.random.default_rng(10)
    starts = np.datetime64(f"{YEAR}-02-01") + chance.integers(334, size=rows)
    drivers, vehicles = chance.choice([1, 2, 3, 4], (2, rows), p=[0.5, 0.37, 0.1, 0.03])

    driver_starts = np.repeat(starts, drivers)
    days_old = (365.25 * (18.01 + 72 * chance.beta(1.6, 2.6, drivers.sum()))).astype(int)
    violations = chance.negative_binomial(0.5, 0.55, drivers.sum())
    driver_lists = _lists(
        drivers,
        id=_ids("D", _places(drivers)),
        birth_date=driver_starts - days_old,
        points=chance.choice([0, 2, 3, 6], drivers.sum(), p=[0.85, 0.06, 0.06, 0.03]),
        violations=_lists(
            violations,
            kind=chance.choice(["minor", "major"], violations.sum(), p=[0.8, 0.2]),
            date=np.repeat(driver_starts, violations) - chance.integers(1, 5 * 365, violations.sum()),
        ),
    )

    cars = pl.from_pandas(motor_book(vehicles.sum()))
    unnamed = np.flatnonzero(chance.random(len(cars)) < 1 / 3)
    new_price = chance.lognormal(10.4, 0.4, len(cars))
    vehicle_lists = _lists(
        vehicles,
        id=_ids("V", _places(vehicles)),
        driver=_ids("D", _places(vehicles) % np.repeat(drivers, vehicles)).scatter(unnamed, None),
        vehicle_group=cars["vehicle_group"],
        fuel=cars["fuel"],
        model_year=YEAR - cars["vehicle_age"],
        value=(new_price * 0.88 ** cars["vehicle_age"].to_numpy()).round(-2),
        annual_mileage=(cars["mileage"] * 1000).round(),
        deductible=chance.choice([250, 500, 1000], len(cars)),
    )
    return pl.DataFrame(
        {
            "start_date": starts,
            "postcode": cars["postcode"].head(rows),
            "payment": pl.Series(["annual", "monthly", None]).gather(chance.integers(3, size=rows)),
            "drivers": driver_lists,
            "vehicles": vehicle_lists,
        }
    )
