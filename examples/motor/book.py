"""Made-up households for the motor manual to price."""

from datetime import date

import polars as pl

from examples.synthetic import motor_book

START = date(2027, 3, 1)


def household_policies(rows: int, seed: int = 0) -> pl.DataFrame:
    """Groups `rows` vehicles of the synthetic book, each with its driver, into policies of one or two."""
    book = pl.from_pandas(motor_book(rows, seed)).with_row_index("row")
    number = pl.int_range(1, pl.len() + 1)
    driver = pl.format("D{}", number)
    return (
        book.group_by(household=pl.col("row") * 2 // 3, maintain_order=True)
        .agg(
            pl.first("policy_id", "postcode"),
            start_date=pl.lit(START),
            payment=pl.when(pl.first("exposure") < 1).then(pl.lit("monthly")).otherwise(pl.lit("annual")),
            drivers=pl.struct(
                id=driver,
                birth_date=pl.date(START.year - pl.col("age"), 1, 15),
                points=3 * pl.col("claim_count"),
            ),
            vehicles=pl.struct(
                "vehicle_group",
                "fuel",
                id=pl.format("V{}", number),
                driver=driver,
                model_year=START.year - pl.col("vehicle_age"),
                value=(40_000 * 0.85 ** pl.col("vehicle_age")).round(),
                annual_mileage=(pl.col("mileage") * 1000).round(),
                deductible=250 * 2 ** (pl.col("row") % 3),
            ),
        )
        .drop("household")
    )
