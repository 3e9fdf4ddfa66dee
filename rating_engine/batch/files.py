"""Scoring a book from file to file, with reading, scoring and writing overlapped."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import polars as pl
import pyarrow as pa

from rating_engine.batch.options import BookOptions
from rating_engine.batch.reading import Chunk, read_book
from rating_engine.batch.result_columns import PLAN_COLUMN, priced_by, refuse_clashes
from rating_engine.batch.summary import Summary
from rating_engine.batch.top_reasons import TopReasons
from rating_engine.batch.writing import output_format, refuse_overwriting, write_results

if TYPE_CHECKING:
    from rating_engine.scoring.engine import Engine

_MAX_RESULT_CELLS = 2**22  # in one step, however many columns an explanation adds
_MAX_REASONED_ROWS = 1_000  # in one step, which Ctrl-C must wait for

T = TypeVar("T")


def score_file(
    engine: "Engine",
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    options: BookOptions | None = None,
    *,
    keep: Sequence[str] = (),
    explain: bool = False,
    top_reasons: int = 0,
    format: str | None = None,
    progress: Callable[[float, int], None] | None = None,
) -> Summary:
    """Writes a row to `target` for each policy of `source`. `progress` hears the share read and the rows scored."""
    format = output_format(target, format)
    refuse_overwriting(target, [source])
    plan, reasons = engine.plan, TopReasons(engine, top_reasons) if top_reasons > 0 else None
    summary = Summary(priced_by(plan, engine.content_hash))
    label = pl.Series(PLAN_COLUMN, [summary.priced_by], pl.Enum([summary.priced_by]))
    metadata = {"plan": plan.name, "plan_version": plan.version, "plan_content_hash": engine.content_hash}

    def results(chunks: Iterator[Chunk], step: int) -> Iterator[pl.DataFrame]:
        for chunk in chunks:
            summary.remarks += chunk.remarks
            for start in range(0, max(1, chunk.policies.num_rows), step):
                frame = _score(engine, chunk, start, step, explain, reasons, summary)
                yield pl.DataFrame([*chunk.kept.slice(start, step), *frame, label.new_from_index(0, frame.height)])
            if progress:
                progress(chunk.progress, summary.statuses.total())

    with closing(read_book(source, plan, options, keep=keep, carry_faults=True)) as book:
        first = next(book)  # on this thread, where Ctrl-C can end a wait for standard input
        columns = engine.score_book(first.policies.slice(0, 0), explain=explain).frame.columns
        step = max(1, _MAX_RESULT_CELLS // len(columns))
        if reasons:
            columns, step = reasons.after(columns), min(step, _MAX_REASONED_ROWS)
        refuse_clashes(keep, columns, "rename it, with --map {0}=old_{0} --keep old_{0}")
        with (
            closing(ahead(chain([first], book))) as chunks,
            closing(ahead(results(chunks, step))) as frames,
        ):
            write_results(frames, target, format, metadata)
    return summary


def _score(
    engine: "Engine", chunk: Chunk, start: int, count: int, explain: bool, reasons: TopReasons | None, summary: Summary
) -> pl.DataFrame:
    policies = chunk.policies.slice(start, count)
    faults = {at - start: fault for at, fault in sorted(chunk.faults.items()) if start <= at < start + count}
    if faults:
        unread = pl.repeat(False, policies.num_rows, eager=True).scatter(list(faults), True)
        policies = _rows_of(policies, ~unread)
    scored = engine.score_book(policies, explain=explain, coded=True)
    summary.statuses.update(scored.statuses)
    summary.refusals.update(scored.refusals)
    summary.notes.update(scored.notes)
    frame = scored.frame.hstack(reasons.of(policies, scored.frame["status"])) if reasons else scored.frame
    if not faults:
        return frame
    summary.statuses["invalid"] += len(faults)
    summary.refusals.update((fault.field, fault.code) for fault in faults.values())
    errors = [fault.message if fault.field == "row" else str(fault) for fault in faults.values()]
    refused = pl.DataFrame({"status": "invalid", "error": errors}).cast(scored.frame.select("status", "error").schema)
    order = pl.concat([(~unread).arg_true(), unread.arg_true()]).arg_sort()
    return pl.concat([frame, refused], how="diagonal")[order]


def _rows_of(policies: pa.Table, chosen: pl.Series) -> pa.Table:
    frame = pl.DataFrame(policies).with_columns(chosen.alias("")).filter(chosen)
    return frame.to_arrow().select(policies.column_names)


def ahead(items: Iterator[T]) -> Generator[T]:
    """Works out each item on another thread while the caller uses the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
