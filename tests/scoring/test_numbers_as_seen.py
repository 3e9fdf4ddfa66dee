from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.scoring.doors import everywhere, premiums
from tests.scoring.plans import BANDS, code_plan, inputs, load, steps

RATIOS, AMOUNTS = np.float32([0.1, 0.7, 0.05, 0.05]), np.float32([100, 100, 1.005, 1234567.9])
AS_PRINTED = ["100.00", "300.00", "1.01", "1234567.90"]


def read(kind, column):
    return load({"inputs": inputs(x=kind), "steps": steps(y="x")}).score(pa.table({"x": column}))["y"].to_pylist()


def test_a_float32_is_priced_as_it_prints():
    engine, frame = load(BANDS), pd.DataFrame({"ratio": RATIOS, "amount": AMOUNTS})
    assert everywhere(engine, [{"ratio": r, "amount": a} for r, a in zip(RATIOS, AMOUNTS, strict=True)]) == AS_PRINTED
    for dtype in ("Float32", "float32[pyarrow]", "category", pd.SparseDtype("float32")):
        assert premiums(engine, frame.astype(dtype)) == AS_PRINTED, dtype
    mixed = frame.assign(ratio=pd.Series([*RATIOS[:3], "0.05"], dtype=object))
    assert premiums(engine, mixed) == AS_PRINTED


def test_a_float32_in_a_list_is_priced_as_it_prints():
    engine = load(
        {
            "inputs": inputs(v={"type": "list", "fields": inputs(x="number")}),
            "steps": steps(premium="round(sum(v.x), 2)"),
        }
    )
    policy = {"v": [{"x": np.float32(1.005)}]}
    assert engine.quote(policy)["premium"] == Decimal("1.01")
    for frame in (pd.DataFrame([policy]), pa.Table.from_pylist([policy]), pl.DataFrame(pa.Table.from_pylist([policy]))):
        assert premiums(engine, frame) == ["1.01"]
    beside_a_null = pa.array([[{"x": 1.005}], [None]], pa.list_(pa.struct({"x": pa.float32()})))
    assert premiums(engine, pa.table({"v": beside_a_null}))[0] == "1.01"


@pytest.mark.parametrize(("least", "most"), [(1.01e-12, 0.99e15), (1e-45, 3e38)], ids=["kernel", "beyond"])
def test_every_size_of_float32_has_the_digits_that_numpy_prints(least, most):
    rng, ends = np.random.default_rng(0), np.float32([least, most]).view(np.int32)
    round_ones = np.float32([*(2.0 ** np.arange(-149, 128)), *(10.0 ** np.arange(-45, 39))]).view(np.int32)
    bits = np.concatenate([rng.integers(*ends, 20_000), round_ones - 1, round_ones, round_ones + 1]).astype(np.int32)
    values = bits[(bits >= ends[0]) & (bits <= ends[1])].view(np.float32)
    values[::2] *= -1
    assert read("number", values) == [float(str(value)) for value in values]


def test_a_float16_is_read_as_it_prints_in_any_column():
    values = pa.array(np.float16([0.1, 0.7, 0, 0.1]), mask=np.array([False, False, True, False]))
    coded = pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, 0], pa.int8()), values)
    from_polars = [pl.Series(values).to_arrow()] if hasattr(pl, "Float16") else []  # older Polars widens them
    for column in (values, coded, pa.chunked_array([coded[:2], coded[2:]]), *from_polars):
        assert read("number", column) == [0.1, 0.7, None, 0.1]
    policy = {"ratio": np.float16(0.7), "amount": np.float16(1.005)}
    assert str(load(BANDS).quote(policy)["premium"]) == "3.02"
    assert not from_polars or everywhere(load(BANDS), [policy]) == ["3.02"]


def test_a_float32_too_long_to_hold_a_code_is_not_one():
    policies = [{"x": np.float32(75001)}, {"x": np.float32(123456789)}]
    assert everywhere(load(code_plan(["75001", "123456789", "*"])), policies) == ["1", "wrong_type x"]


def test_a_number_for_an_integer_is_read_to_15_digits():
    engine = load({"inputs": inputs(x={"type": "integer", "max": 58}), "steps": steps(premium="x")})
    values = [0.58 * 100, 58.00000000000001, -0.9999999999999999, 57.9999999999999, 57.5, 1e-17]
    for convert in (float, repr, np.float64, lambda value: Decimal(repr(value))):
        assert everywhere(engine, [{"x": convert(one)} for one in values[:5]]) == [
            "58",
            "58",
            "-1",
            *["wrong_type x"] * 2,
        ]
    assert read("integer", values[5:]) == [None]


def test_the_kernel_rounds_to_15_digits_as_printing_does():
    rng = np.random.default_rng(3)
    wholes = np.concatenate([10.0 ** np.arange(15), np.floor(10 ** rng.uniform(0, 14.9, 300))])
    values = (wholes.view(np.int64)[:, None] + np.arange(-50, 51)).ravel().view(np.float64)
    shown = [float(f"{value:.15g}") for value in values]
    assert read("integer", values) == [int(one) if one.is_integer() else None for one in shown]


def test_a_date_before_the_year_1000_is_refused():
    engine = load({"inputs": inputs(x="date"), "steps": steps(premium="years(x, date('2027-01-01'))")})
    days = [date(9, 5, 1), date(999, 12, 31), date(1000, 1, 1)]
    for values in (days, [day.isoformat() for day in days]):
        assert everywhere(engine, [{"x": day} for day in values]) == ["out_of_range x", "out_of_range x", "1027"]


def test_a_spreadsheets_zero_is_no_date():
    engine = load({"inputs": inputs(built="date"), "steps": steps(premium="round(year(built), 0)")})
    days = ["1899-12-29", "1899-12-30", "1899-12-31", "1900-01-00", "1900-01-01"]
    expected = ["1899", "out_of_range built", "out_of_range built", "wrong_type built", "1900"]
    assert everywhere(engine, [{"built": day} for day in days]) == expected


@pytest.mark.parametrize(
    ("total", "share"), [("1e3", "334"), ("1000.", "334"), ("1.0000e3", "333.4"), ("1000.00", "333.34")]
)
def test_a_total_is_shared_in_the_places_that_it_is_written_with(total, share):
    sites = inputs(sites={"type": "list", "fields": inputs(size="number")})
    engine = load(
        {"inputs": sites, "steps": [{"name": "fee", "each": "sites", "formula": f"allocate({total}, size)"}]},
        format_version=2,
    )
    assert str(engine.quote({"sites": [{"size": 1}] * 3})["fee"]["1"]) == share
