"""The hash tables in which the kernel finds a book's text."""

from collections.abc import Iterable, Sequence

import numpy as np

from rating_engine.errors import too_large
from rating_engine.scoring.kernel import text
from rating_engine.scoring.kernel.hashing import MAX_KEYS, build_table
from rating_engine.scoring.numbers import Words
from rating_engine.scoring.slots import Slot


class Dictionaries:
    """Every text slot's dictionary, in one array. kernel/text.py gives the layout."""

    def __init__(self, slots: Iterable[Slot]) -> None:
        self.starts: dict[int, int] = {}  # by the slot's id
        self._parts: list[Words] = [np.zeros(1, np.int64)]
        self._size = 1
        self._held: list[object] = []  # the kernel has their addresses
        for slot in slots:
            if slot.at.input.type == "text":
                self.starts[id(slot)] = self._dictionary(slot)
        self.words = np.concatenate(self._parts)
        self._parts.clear()

    def _add(self, part: Words) -> int:
        self._parts.append(part)
        self._size += len(part)
        return self._size - len(part)

    def _dictionary(self, slot: Slot) -> int:
        levels, spellings = slot.exact(), slot.spellings
        # The kernel takes a key's number for its code, so a level that cannot be sent keeps its place.
        in_place = [one if levels.get(one) == code else "" for code, one in enumerate(slot.texts)]
        exact, longest = self._table(in_place)
        folded = exact
        if slot.folded != levels:
            folded, longest_folded = self._table(tuple(slot.folded), slot.folded.values())
            longest = max(longest, longest_folded)
        damage = text.AS_NUMBERS * spellings.has_numbers + text.AS_DATES * spellings.has_dates
        damage += text.AS_SERIALS * spellings.has_serials
        wholes = spellings.whole_numbers()
        numbers, _ = self._table(wholes)
        respelled = max((len(whole) for whole in wholes if whole not in slot.folded), default=0)
        suspects = slot.garbling.suspects(slot.folded)
        garbled, _ = self._table(suspects)
        return self._add(np.array([exact, folded, longest, slot.length, damage, numbers, respelled, garbled]))

    def _table(self, texts: Sequence[str], codes: Iterable[int] | None = None) -> tuple[int, int]:
        """Where it starts, and the bytes of its longest text. Without `codes`, a text's code is its position."""
        # Empty text is missing, never a level, so it gets a key that no text has.
        keys = [one.encode(errors="surrogatepass") or b"\xff%d" % number for number, one in enumerate(texts)]
        offsets = np.zeros(len(keys) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, keys), np.int64, len(keys)), out=offsets[1:])
        data = np.frombuffer(b"".join(keys) + bytes(text.PADDING), np.uint8)
        first, second = np.empty((2, len(keys)), np.int64)
        text.make_keys(data.ctypes.data, offsets, first, second)
        table = build_table(first, second) if len(keys) <= MAX_KEYS else None
        if table is None:
            raise too_large("an input's levels could not be indexed")
        longest = int(np.diff(offsets).max(initial=0))
        whole_texts = (offsets, data) if longest > text.INLINE else (None, None)  # a short text is its own key
        buffers = (*whole_texts, None if codes is None else np.fromiter(codes, np.float64, len(keys)))
        self._held.append(buffers)
        self._add(np.array([0 if buffer is None else buffer.ctypes.data for buffer in buffers]))
        return self._add(table), longest
