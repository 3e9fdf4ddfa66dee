"""Prices a journal's entries again, each with the plan whose hash it names."""

from base64 import b64decode
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson
import polars as pl
import pyarrow as pa

from rating_engine.client.books import from_ipc
from rating_engine.errors import PolicyError, RatingError, Refusal
from rating_engine.journal import Entry
from rating_engine.result_schema import Answer, json_value, result_fields
from rating_engine.scoring.engine import Engine, load
from rating_engine.server.arrow import read_book
from rating_engine.server.folder import find_by_hash

_ENGINES_KEPT = 16


class Replayer:
    def __init__(self, plans: Path) -> None:
        self._missing: dict[str, str] = {}
        self._load = lru_cache(_ENGINES_KEPT)(lambda content_hash: load(find_by_hash(plans, content_hash)))

    def differences(self, entry: Entry) -> list[str]:
        """How the entry differs from what its plan gives now. The wording of notes and refusals is not compared."""
        try:
            engine = self._engine(entry["content_hash"])
            found = _differences("plan", entry["plan"], engine.plan.name)
            found += _differences("version", entry["version"], engine.plan.version)
            if "policy" not in entry["request"]:
                return found + _book_differences(engine, entry)
        except (RatingError, ValueError, OSError, pa.ArrowException, pl.exceptions.PolarsError) as error:
            return [str(error)]
        now = orjson.loads(orjson.dumps(result_fields(self.answer(entry)), json_value))
        for name in ("status", "outputs"):
            found += _differences(name, entry.get(name), now.get(name))
        return found

    def answer(self, entry: Entry, *, explain: bool = False, row: int = 1) -> Answer:
        """`row` counts from 1, in the entry of a Score message."""
        engine, request = self._engine(entry["content_hash"]), entry["request"]
        # These depended on the other versions of the day, and so cannot be worked out again. No price was given.
        if refused := [Refusal(**each) for each in entry.get("refusals", ()) if each["code"] == "wrong_version"]:
            return PolicyError(refused)
        if row in entry.get("wrong_version_rows", ()):
            return PolicyError([Refusal("wrong_version", "policy", "was not for the version that priced its book")])
        if "policy" in request:
            policy = request["policy"]
        else:
            book = read_book(b64decode(request["arrow"]))
            if row > book.num_rows:
                raise RatingError(f"there is no row {row:,}: the entry has {book.num_rows:,}")
            [policy] = book.slice(row - 1, 1).to_pylist()
        try:
            return engine.explain(policy) if explain else engine.quote(policy)
        except PolicyError as error:
            return error

    def _engine(self, content_hash: str) -> Engine:
        if content_hash not in self._missing:
            try:
                return self._load(content_hash)
            except RatingError as error:
                self._missing[content_hash] = str(error)
        raise RatingError(self._missing[content_hash])


def _differences(name: str, then: Any, now: Any) -> list[str]:
    if isinstance(then, dict) and isinstance(now, dict):
        return [each for key in then | now for each in _differences(f"{name}.{key}", then.get(key), now.get(key))]
    return [] if then == now else [f"{name} is {then} in the journal, and {now} on replay"]


def _book_differences(engine: Engine, entry: Entry) -> list[str]:
    then = pl.DataFrame(from_ipc(b64decode(entry["results"]))).cast({"status": pl.String})
    now = engine.score_book(read_book(b64decode(entry["request"]["arrow"]))).frame.cast({"status": pl.String})
    if then.height != now.height:
        return _differences("the number of rows", then.height, now.height)
    refused = pl.int_range(1, then.height + 1, eager=True).is_in(entry.get("wrong_version_rows", []))
    compared = ~refused | (then["status"] != "invalid")
    found = []
    for name in (*(output.name for output in engine.outputs), "status"):
        if rows := (then[name].ne_missing(now[name]) & compared).arg_true().head(1).to_list():
            values = (frame[name].gather(rows).to_list()[0] for frame in (then, now))
            found += _differences(f"{name} of row {rows[0] + 1}", *values)
    return found
