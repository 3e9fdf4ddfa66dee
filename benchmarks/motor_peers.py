"""The premium of examples/motor, written for zen-engine and DuckDB. Neither checks its input or applies the rules.

Whatever can be is worked out beforehand: ages are whole years, so their curves become tables, and density and region
become one relativity for each postcode.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import polars as pl
import zen
from numpy.polynomial import Chebyshev, Polynomial
from scipy.interpolate import BSpline

from benchmarks.rate_plan_peers import Lookup
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Table, Term
from rating_engine.plan.values import Interval

AGES, VEHICLE_AGES = range(18, 86), range(26)  # the relativities are constant beyond these
COVERAGES = ("liability", "collision")
MULTI_CAR_FACTOR, MINIMUM_PREMIUM = 0.9, 180
# Brackets are kept shallow for zen-engine, whose time and memory to compile grow steeply with their depth.
ZEN_CHOICE, SQL_CHOICE = "{} ? {} : {}", "CASE WHEN {} THEN {} ELSE {} END"


def _rows(table: Table) -> list[dict[str, Any]]:
    """A key's name gains `_key`, as a column may share it. A band is given as its lower edge."""
    keys = {
        f"{key.name}_key": [Interval.read(cell, key.type).low if key.match == "range" else cell for cell in key.cells]
        for key in table.keys
    }
    return pl.DataFrame(keys | {one.name: one.numbers or one.texts for one in table.columns}).to_dicts()


def _relativity(term: Term, x: Any) -> float:
    axis = term.axes[0]
    if axis.levels:
        return math.exp(term.coefficients[axis.levels.values.index(x)])
    if axis.polynomial:
        return math.exp(Polynomial(term.coefficients)(x - axis.polynomial.center))
    curve = BSpline(axis.bspline.knots, term.coefficients, axis.bspline.degree)
    return math.exp(curve(np.clip(x, *axis.bspline.domain)))


class Rates:
    """The plan's numbers, with frequency and severity multiplied together."""

    def __init__(self, plan: Plan) -> None:
        frequency, severity = ({term.name: term for term in model.terms} for model in plan.models)
        tables = {table.name: _rows(table) for table in plan.tables}

        self.ages = [_relativity(frequency["age"], age) for age in AGES]
        self.vehicle_ages = [_relativity(severity["vehicle_age"], age) for age in VEHICLE_AGES]
        self.fuels = {fuel: _relativity(severity["fuel"], fuel) for fuel in severity["fuel"].axes[0].levels.values}
        self.groups = {
            group: _relativity(frequency["vehicle_group"], group) * _relativity(severity["vehicle_group"], group)
            for group in frequency["vehicle_group"].axes[0].levels.values
        }

        # A straight line in the logarithm is a power of the mileage, in thousands. Its multiplier joins the base rate.
        (low, high), (first, last) = frequency["mileage"].axes[0].bspline.domain, frequency["mileage"].coefficients
        self.mileages, self.mileage_power = (math.exp(low), math.exp(high)), (last - first) / (high - low)
        base = math.exp(sum(model.intercept for model in plan.models) + first - self.mileage_power * low)
        self.territories = {
            row["postcode_key"]: (
                base
                * _relativity(frequency["region"], row["region"])
                * _relativity(frequency["density"], math.log(row["density"])),
                row["tax_rate"],
            )
            for row in tables["territory"]
        }

        # The factors rise with the points, so the driver with the most sets both.
        loads = {
            row["coverage_key"]: row["share_of_claims"] / row["target_loss_ratio"] for row in tables["coverage_terms"]
        }
        self.points = {
            row["points_key"]: [row[one] * loads[one] for one in COVERAGES] for row in tables["points_factor"]
        }

        # Recent violations are the latest of their kind, so their number gives their total charge. Each is worth
        # a point or more, so there is no need to count past the top band.
        self.most_violations = int(max(self.points))
        charges: dict[str, dict[float, int]] = {}
        for row in tables["violation_points"]:
            charges.setdefault(row["kind_key"], {})[row["occurrence_key"]] = int(row["value"])
        occurrences = range(1, self.most_violations + 1)
        self.charges = {
            kind: [0, *accumulate(bands[max(low for low in bands if low <= n)] for n in occurrences)]
            for kind, bands in charges.items()
        }

        self.deductibles: dict[float, dict[int, float]] = {}
        for row in tables["deductible_factor"]:
            self.deductibles.setdefault(row["value_key"], {})[int(row["deductible_key"])] = row["value"]
        self.fees = {row["payment_key"]: row["fee"] for row in tables["fee"]}

    def deductible_factor(self, spell: Callable[[float], str], choice: str) -> str:
        bands = {low: _by_level("v.deductible", row, spell, choice) for low, row in self.deductibles.items()}
        return _by_band("v.value", bands, str, choice)

    def fee(self, spell: Callable[[float], str], choice: str) -> str:
        return choice.format("payment == 'monthly'", spell(self.fees["monthly"]), spell(self.fees["annual"]))


def _by_level(x: str, values: Mapping[Any, Any], spell: Callable[[Any], str], choice: str) -> str:
    return f"({Lookup(x, x, list(values), (), list(values.values())).conditions(x, spell, choice)})"


def _by_band(x: str, values: Mapping[float, Any], spell: Callable[[Any], str], choice: str) -> str:
    """`values` are by each band's lower edge. The first band is open below."""
    lows = sorted(values)
    edges = [int(low) if low == int(low) else low for low in lows[1:]]
    return f"({Lookup(x, x, (), edges, [values[low] for low in lows]).conditions(x, spell, choice)})"


def _zen_number(value: float) -> str:
    return np.format_float_positional(value, precision=28, trim="-")


def _zen_list(values: Sequence[float]) -> str:
    return f"[{', '.join(map(_zen_number, values))}]"


def _zen_assignments(body: str, **values: str) -> str:
    """Names each value for those after it and for the body."""
    return f"({''.join(f'{name} = {value}; ' for name, value in values.items())}{body})"


def _zen_closures(body: str, **values: str) -> str:
    """Does the same by looping over lists of one item."""
    for name, value in reversed(values.items()):
        body = f"map([{value}] as {name}, {body})[0]"
    return body


def _zen_day(date: str) -> str:
    """The date as the number yyyymmdd, which is enough to compare dates and count whole years."""
    return f"number({date}[0:3] + {date}[5:6] + {date}[8:9])"


def _zen_power(x: str, power: float, low: float, high: float) -> str:
    """Of `x` clipped to its ends."""
    pieces = {-math.inf: _zen_number(low**power), low: f"({x} ^ {power!r})", high: _zen_number(high**power)}
    return _by_band(x, pieces, str, ZEN_CHOICE)


def _zen_quartics(x: str, power: float, low: float, high: float) -> str:
    """The same power in short pieces, which are right to 12 digits."""
    pieces = {-math.inf: _zen_number(low**power), high: _zen_number(high**power)}
    for ends in pairwise(np.geomspace(low, high, 255).tolist()):
        *rest, highest = Chebyshev.interpolate(lambda x: x**power, 4, ends).convert(kind=Polynomial).coef
        pieces[ends[0]] = _zen_number(highest)
        for coefficient in reversed(rest):
            pieces[ends[0]] = f"({pieces[ends[0]]} * {x} + {_zen_number(coefficient)})"
    return _by_band(x, pieces, str, ZEN_CHOICE)


def _zen_formula(rates: Rates, let: Callable[..., str], power: Callable[[str, float, float, float], str]) -> str:
    each_vehicle = "[0..len(vehicles) - 1]"

    # A violation of 29 February lapses on the 28th.
    recent = f"{_zen_day('#.date')} > start - (start % 10000 == 228 ? 29999 : 30000)"
    charges = " + ".join(
        f"{totals}[min([count(one.violations, #.kind == '{kind}' and {recent}), {rates.most_violations}])]"
        for kind, totals in rates.charges.items()
    )
    points = f"max(map(drivers as one, one.violations == null ? one.points : one.points + {charges}))"

    age = f"floor((start - {_zen_day('#.birth_date')}) / 10000)"
    ahead = "vehicles[#].driver == null and (# <= i ? vehicles[#].value >= v.value : vehicles[#].value > v.value)"
    assigned = let(
        "min(filter(ages as one, count(ages, # <= one) >= place))",
        ages=f"map(drivers, {age})",
        place=f"min([count({each_vehicle}, {ahead}), len(drivers)])",
    )
    named = f"map(filter(drivers, #.id == v.driver), {age})[0]"
    relativities = [
        "scale",
        _by_level("v.vehicle_group", rates.groups, _zen_number, ZEN_CHOICE),
        _by_level("v.fuel", rates.fuels, _zen_number, ZEN_CHOICE),
        _by_band("age", dict(zip(AGES, rates.ages, strict=True)), _zen_number, ZEN_CHOICE),
        _by_band("vehicle_age", dict(enumerate(rates.vehicle_ages)), _zen_number, ZEN_CHOICE),
        power("mileage", rates.mileage_power, *rates.mileages),
    ]
    vehicle = let(
        f"round(cost * loads[0], 2) + round(cost * loads[1] * {rates.deductible_factor(_zen_number, ZEN_CHOICE)}, 2)",
        v="vehicles[i]",
        age=f"len(drivers) == 1 ? map(drivers, {age})[0] : (v.driver == null ? {assigned} : {named})",
        vehicle_age="floor(start / 10000) - v.model_year",
        mileage="v.annual_mileage * 0.001",
        cost=" * ".join(relativities),
    )

    territories = {int(postcode): row for postcode, row in rates.territories.items()}
    return let(
        f"round((max([total, {MINIMUM_PREMIUM}]) + ({rates.fee(_zen_number, ZEN_CHOICE)})) * (1 + territory[1]), 2)",
        start=_zen_day("start_date"),
        territory=let(_by_band("code", territories, _zen_list, ZEN_CHOICE), code="number(postcode)"),
        loads=let(_by_band("points", rates.points, _zen_list, ZEN_CHOICE), points=points),
        scale=f"len(vehicles) > 1 ? territory[0] * {MULTI_CAR_FACTOR} : territory[0]",
        total=f"sum(map({each_vehicle} as i, {vehicle}))",
    )


def zen_forms(plan: Plan) -> dict[str, Callable[[dict[str, Any]], float]]:
    """Ways to price one policy, each one compiled expression. The benchmark compares with the fastest."""
    rates = Rates(plan)
    return {
        f"zen-engine ({naming}, {curve})": zen.compile_expression(_zen_formula(rates, let, power)).evaluate
        for naming, let in (("assignments", _zen_assignments), ("closures", _zen_closures))
        for curve, power in (("power", _zen_power), ("quartics", _zen_quartics))
    }


def _sql_number(value: float) -> str:
    return f"{value:.17e}"


def _sql_item(values: Sequence[float], x: str, keys: range) -> str:
    return f"[{', '.join(map(_sql_number, values))}][least(greatest({x}, {keys[0]}), {keys[-1]}) + {1 - keys[0]}]"


def _sql_day(date: str) -> str:
    return f"(year({date}) * 10000 + month({date}) * 100 + day({date}))"


def duckdb_queries(connection: Any, plan: Plan) -> dict[str, str]:
    """Ways to price the table `book` in cents, each with its `row`. The benchmark compares with the fastest.

    Tax is in whole numbers, since `round` on doubles gets ties wrong. A vehicle's premium is never a tie.
    """
    rates = Rates(plan)
    rows = [(postcode, rate * 100, round(tax * 10_000)) for postcode, (rate, tax) in rates.territories.items()]
    connection.register("given", pl.DataFrame(rows, ["postcode", "rate", "tax"], orient="row"))
    connection.execute("CREATE OR REPLACE TABLE territory AS FROM given")

    recent = "x.date + INTERVAL 36 MONTH > start_date"
    charges = " + ".join(
        f"{totals}[least(len(list_filter(d.violations, lambda x: x.kind = '{kind}' AND {recent})),"
        f" {rates.most_violations}) + 1]"
        for kind, totals in rates.charges.items()
    )
    households = f"""
        SELECT book.rowid AS row, vehicles, tax, year(start_date) AS start_year,
            {rates.fee(lambda fee: str(round(fee * 100)), SQL_CHOICE)} AS fee,
            CASE WHEN len(vehicles) > 1 THEN rate * {_sql_number(MULTI_CAR_FACTOR)} ELSE rate END AS scale,
            [d.id FOR d IN drivers] AS ids,
            [({_sql_day("start_date")} - {_sql_day("d.birth_date")}) // 10000 FOR d IN drivers] AS ages,
            [CASE WHEN v.driver IS NULL THEN v.value ELSE -1 END FOR v IN vehicles] AS worth,
            list_max([d.points + CASE WHEN d.violations IS NULL THEN 0 ELSE {charges} END FOR d IN drivers]) AS points
        FROM book JOIN territory USING (postcode)"""
    loads = ", ".join(
        f"{_by_band('points', rates.points, lambda row, at=at: _sql_number(row[at]), SQL_CHOICE)} AS {coverage}"
        for at, coverage in enumerate(COVERAGES)
    )
    households = f"(SELECT *, {loads} FROM ({households}))"

    place = "len(list_filter(worth, lambda w, j: w > v.value OR (w = v.value AND j <= i)))"
    age = f"""CASE WHEN len(ages) = 1 THEN ages[1]
        WHEN v.driver IS NULL THEN list_sort(ages)[least({place}, len(ages))]
        ELSE ages[list_position(ids, v.driver)] END"""
    low, high = map(_sql_number, rates.mileages)
    relativities = [
        "scale",
        _by_level("v.vehicle_group", rates.groups, _sql_number, SQL_CHOICE),
        _by_level("v.fuel", rates.fuels, _sql_number, SQL_CHOICE),
        _sql_item(rates.ages, age, AGES),
        _sql_item(rates.vehicle_ages, "start_year - v.model_year", VEHICLE_AGES),
        f"pow(least(greatest(v.annual_mileage / 1e3, {low}), {high}), {_sql_number(rates.mileage_power)})",
    ]
    cost, deductible = " * ".join(relativities), rates.deductible_factor(_sql_number, SQL_CHOICE)
    vehicle = "({0}cost * liability)::BIGINT + ({0}cost * collision * {0}deductible)::BIGINT"
    premium = f"((greatest({{}}::BIGINT, {MINIMUM_PREMIUM * 100}) + fee) * (10000 + tax) + 5000) // 10000 AS cents"

    costs = f"list_transform(vehicles, lambda v, i: struct_pack(cost := {cost}, deductible := {deductible}))"
    total = f"list_sum([{vehicle.format('c.')} FOR c IN {costs}])"
    unnested = f"(SELECT *, unnest(vehicles) AS v, generate_subscripts(vehicles, 1) AS i FROM {households})"
    return {
        "DuckDB (lists)": f"SELECT row, {premium.format(total)} FROM {households}",
        "DuckDB (unnested)": f"""
            SELECT row, {premium.format(f"sum({vehicle.format('')})")}
            FROM (SELECT *, {cost} AS cost, {deductible} AS deductible FROM {unnested}) GROUP BY row, fee, tax""",
    }
