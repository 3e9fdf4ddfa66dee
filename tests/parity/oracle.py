"""Rounding in plain `fractions`, sharing nothing with the engine or with the reference evaluator."""

from fractions import Fraction


def as_written(number):
    return Fraction(repr(number))


def rounded(value, places=2, mode="half_up"):
    whole, rest = divmod(abs(value.numerator) * 10**places, value.denominator)
    past_half = 2 * rest - value.denominator
    away = {
        "half_up": past_half >= 0,
        "half_even": past_half > 0 or (past_half == 0 and whole % 2 == 1),
        "up": rest > 0,
        "down": False,
    }[mode]
    return Fraction((whole + away) * (1 if value > 0 else -1), 10**places)
