"""Layers of an amount, each with its own rate: `First $10,000`, `Next $190,000`, `Over $200,000`."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import NamedTuple

from exporter.tables.bands import Band, between, last_digit
from rating_engine.plan.values import spell

_SIZED = re.compile(
    r"(?:(?:on|for) )?(?:the )?(?:(first|1st)|next|second|2nd|third|3rd|following) (.+?)(?: or less)?", re.I
)
_REST = re.compile(
    r"(?:(?:on|for) )?(?:the )?(?:balance|remainder|rest|excess|thereafter|(?:each|all) (?:additional|add'?l\.?))", re.I
)
_BEFORE_OVER = re.compile(r"^(?:all|amounts?|any amount|balance|remainder|excess) (?=over |above |in excess )", re.I)


class Next(NamedTuple):
    """A layer that starts where the one before it ends. Without a size it takes all the rest."""

    size: Decimal | None


class LayerError(ValueError):
    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


def is_layer(text: str) -> bool:
    return bool(_SIZED.fullmatch(text))


def read_layer(text: str, read_amount: Callable[[str], Decimal], read_band: Callable[[str], Band]) -> Band | Next:
    text = " ".join(text.split())
    if _REST.fullmatch(text):
        return Next(None)
    if not (sized := _SIZED.fullmatch(text)):
        return read_band(_BEFORE_OVER.sub("", text))
    try:
        size = read_amount(sized[2])
    except ValueError as error:
        raise ValueError(f"has a size that {error}") from None
    return Band(None, size) if sized[1] else Next(size)


def layers_between(layers: Sequence[Band | Next], lows: bool) -> list[Band | Next]:
    """Completes layers given by their low ends alone, or by their high ends alone."""
    bands = {index: layer for index, layer in enumerate(layers) if isinstance(layer, Band)}
    for index, band in bands.items():
        if lows and band.low and band.low % 10 == 1:
            edges = f"{spell(band.low - 1)} or at {spell(band.low)}"
            raise LayerError(index, f"could start its layer at {edges}; give the key high as well")
    whole = dict(zip(bands, between(list(bands.values()), lows), strict=True))
    return [whole.get(index, layer) for index, layer in enumerate(layers)]


def stacked(layers: Sequence[Band | Next]) -> list[Band]:
    """Each layer as the part of an amount that it covers. Together they must run from 0 with no gap or overlap."""
    order = list(range(len(layers)))
    if len(bands := [layer for layer in layers if isinstance(layer, Band)]) == len(layers):
        order.sort(key=lambda index: (bands[index].low or 0, bands[index].high is None))
    found: dict[int, Band] = {}
    top: Decimal | None = Decimal(0)
    for index in order:
        layer = layers[index]
        if isinstance(layer, Band) and (same := next((at for at in found if layers[at] == layer), None)) is not None:
            found[index] = found[same]  # the plan's checks tell a repeated row from a conflict
            continue
        if top is None:
            raise LayerError(index, "comes after the layer that takes all the rest")
        if isinstance(layer, Next):
            if not found:
                raise LayerError(index, "has no first layer before it")
            high = None if layer.size is None else top + layer.size
        elif _follows(layer, top):
            high = layer.high
        else:
            before = f"the layers before it end at {spell(top)}" if found else "the first layer must start at 0"
            raise LayerError(index, f"starts at {spell(layer.low or Decimal(0))}, but {before}")
        if high is not None and high <= top:
            raise LayerError(index, "covers no part of the amount")
        found[index], top = Band(top, high, not found, True), high
    return [found[index] for index in range(len(layers))]


def _follows(layer: Band, top: Decimal) -> bool:
    """`10,001-50,000` follows a layer that ends at 10,000, but `Over 10,001` does not."""
    low = layer.low or Decimal(0)
    return low == top or (layer.low_closed is not False and 0 < low - top <= min(last_digit(low), last_digit(top)))
