"""The routines of the calendar. A date is its days from 1970. They count in doubles, so that a block vectorizes."""

import math

import numpy as np

from rating_engine.scoring.kernel.arithmetic import rowwise
from rating_engine.scoring.kernel.jit import inline

_FIRST_MARCH = -719_468  # of the year 0. Counting years from March puts the leap day last.


@inline
def _divide(x: float, by: float) -> tuple[float, float]:
    """`divmod` of whole numbers. The half keeps the product clear of a whole number, whatever its rounding."""
    quotient = np.floor((x + 0.5) * (1 / by))
    return quotient, x - quotient * by


@inline
def _month_and_day(date: float) -> tuple[float, float]:
    """The months since January of the year 0, and the day of the month."""
    century, in_century = _divide(4 * (date - _FIRST_MARCH) + 3, 146_097.0)
    year, in_year = _divide(4 * np.floor(in_century / 4) + 3, 1_461.0)
    month, in_month = _divide(5 * np.floor(in_year / 4) + 2, 153.0)
    return 1_200 * century + 12 * year + month + 2, _divide(in_month, 5.0)[0] + 1


@inline
def _first_day(months: float) -> float:
    year, month = _divide(months - 2, 12.0)
    leap_days = np.floor(year / 4) - _divide(year, 100.0)[0] + _divide(year, 400.0)[0]
    return float(365 * year + leap_days + _divide(153 * month + 2, 5.0)[0] + _FIRST_MARCH)


def _date_digits(date: float, _: float) -> float:
    months, day = _month_and_day(date)
    year, month = _divide(months, 12.0)
    return 10_000 * year + 100 * (month + 1) + day


def _day_of_month(months: float, day: float) -> float:
    date = _first_day(months) + day - 1
    return date if date < _first_day(months + 1) else math.nan


def _add_months(date: float, more: float) -> float:
    months, day = _month_and_day(date)
    same_day, last = _first_day(months + more) + day - 1, _first_day(months + more + 1) - 1
    return same_day if same_day < last else last


rowwise("date_digits", _date_digits)
rowwise("day_of_month", _day_of_month)
rowwise("add_months", _add_months)
