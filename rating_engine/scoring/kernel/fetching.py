"""Brings the next block's columns into the cache, a little at each instruction, while this block is worked on.

The list of what is coming holds the bytes to fetch at a time, the place of the current range, then each range's next
address and its end, and last a zero.
"""

from rating_engine.scoring.kernel.jit import U, Words, inline
from rating_engine.scoring.kernel.machine import prefetch

PACE, PLACE, RANGES = range(3)


@inline
def fetch_some(coming: Words) -> None:
    place, left = coming[PLACE], coming[PACE]
    while left > 0 and coming[U(place)]:
        start = coming[U(place)]
        stop = min(start + left, coming[U(place + 1)])
        for address in range(start, stop, 64):
            prefetch(address)
        coming[U(place)], left = stop, left - (stop - start)
        place += 2 * (left > 0)
    coming[PLACE] = place
