"""The intervals that a column of bands means, such as where 24.5 belongs between `18-24` and `25-29`."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Literal, NamedTuple

from rating_engine.plan.values import Interval

BandRule = Literal["up_to_next", "from_previous", "as_written"]


class Band(NamedTuple):
    """An end is None where the band is open. Its flag is None where the label leaves that to the column's rule."""

    low: Decimal | None
    high: Decimal | None
    low_closed: bool | None = None
    high_closed: bool | None = None

    @property
    def needs_rule(self) -> bool:
        """Whether a fraction just above the band may or may not belong to it, as 24.5 is to `18-24`."""
        return self.high is not None and self.high_closed is None

    def mirrored(self) -> "Band":
        low, high = (None if end is None else end.copy_negate() for end in (self.high, self.low))
        return Band(low, high, self.high_closed, self.low_closed)


def undecided(bands: Sequence[Band]) -> list[int]:
    """The positions of the bands that need a rule. `0 to 10` needs none beside `Over 10`."""
    passed = {band.low for band in bands if band.low_closed is False}
    return [index for index, band in enumerate(bands) if band.needs_rule and band.high not in passed]


def to_intervals(bands: Sequence[Band], rule: BandRule = "as_written") -> list[Interval]:
    """The intervals of one run of bands.

    `up_to_next` ends `18-24` just short of 25, and `0-5` just short of a `5-10` that follows it. `from_previous` starts
    them just past 17 and 5. A band grows by at most one unit of its last digit, so a missing band stays a gap.
    """
    if rule == "up_to_next":
        bands = _stretched(bands)
    elif rule == "from_previous":
        bands = [band.mirrored() for band in _stretched([band.mirrored() for band in bands])]
    return [
        Interval(
            -math.inf if band.low is None else float(band.low) + 0.0,
            math.inf if band.high is None else float(band.high) + 0.0,
            band.low is not None and band.low_closed is not False,
            band.high is not None and band.high_closed is not False,
        )
        for band in bands
    ]


def _stretched(bands: Sequence[Band]) -> list[Band]:
    starts = sorted({(band.low, band.low_closed is False) for band in bands if band.low is not None})
    ends = [end for band in bands for end in band[:2] if end is not None]
    finest = min(map(last_digit, ends), default=Decimal(1))

    def following(band: Band, high: Decimal) -> tuple[Decimal, bool] | None:
        """The start of the next band, and whether that band leaves it out."""
        index = bisect_left(starts, (high, band.low == high))
        if index == len(starts):
            return None
        start, reach = starts[index][0], last_digit(high)
        if reach > 1000:  # `1M` does not reach a band that starts at 1,500,001
            reach = min(reach, last_digit(start))
        return starts[index] if start <= high + reach else None

    neighbours = [following(band, band.high) if band.high is not None and band.needs_rule else None for band in bands]
    touching = any(start == (band.high, False) for band, start in zip(bands, neighbours, strict=True))
    stretched = []
    for band, start in zip(bands, neighbours, strict=True):
        if start and (start[0] == band.high or not (touching or start[1])):
            band = band._replace(high=start[0], high_closed=start[1])
        elif band.high is not None and band.needs_rule and not touching:
            band = band._replace(high=band.high + finest, high_closed=False)
        stretched.append(band)
    return stretched


def last_digit(number: Decimal) -> Decimal:
    """One in the last digit typed."""
    return Decimal(1).scaleb(int(number.as_tuple().exponent))


def between(bands: Sequence[Band], lows: bool) -> list[Band]:
    """Completes bands given by their low ends alone, or by their high ends alone."""
    if not lows:
        return [band.mirrored() for band in between([band.mirrored() for band in bands], True)]
    starts = [(band.low, band.low_closed is False) for band in bands]  # each with whether it is left out
    following = dict(pairwise(sorted({start for start in starts if start[0] is not None})))
    ends = [following.get(start, (None, False)) for start in starts]
    return [Band(low, high, not left_out, held) for (low, left_out), (high, held) in zip(starts, ends, strict=True)]


def from_ends(low: Band, high: Band) -> Band:
    """Joins two bands of one end each. A band that leaves out one end holds the other."""
    closed = low.low_closed, high.high_closed
    if low.low is not None and high.high is not None and False in closed:
        closed = closed[0] is not False, closed[1] is not False
    return Band(low.low, high.high, *closed)
