"""File to file: speed beside DuckDB and beside reading and writing alone, peak memory, a refused book, and Spark.

Run as `python -m benchmarks.files [--rows N] [PART...]`. It exits with 1 on a miss, and needs about 10 GB of
temporary disk. Times leave out start-up, and every contender flushes its output to the disk.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import polars as pl
import pyarrow.parquet as pq

import rating_engine
from benchmarks.models import NOTED_TAIL_SHARE, book, twelve_term_plan
from benchmarks.peers import duckdb_query
from rating_engine.atomic import atomic_path
from rating_engine.batch.files import score_file

PIECE_ROWS = 1_000_000
ROW_GROUP_ROWS = 122_880  # as DuckDB writes them
REPEATS = 3
FORMATS = ("parquet", "csv")
# A child inherits the peak of the process that starts it, so a small one stands between.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
)


def best_times(runs: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The contenders take turns, so that a busy moment does not fall on one alone."""
    times = dict.fromkeys(runs, np.inf)
    for _ in range(REPEATS):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            times[name] = min(times[name], time.perf_counter() - start)
    return times


class Bench:
    def __init__(self, folder: Path, rows: int) -> None:
        self.folder, self.rows, self.plan = folder, rows, twelve_term_plan()
        self.engine = rating_engine.load(self.plan)
        self.engine.warm()
        self.schema = book(self.plan, 1).schema
        self.missed = False
        self.out = folder / "results.parquet"

    def verdict(self, met: bool) -> str:
        self.missed |= not met
        return "met" if met else "MISSED"

    def saved(self, name: str, rows: int, *spoil: pl.Expr) -> Path:
        path = self.folder / name
        if path.exists():
            return path
        sizes = (min(PIECE_ROWS, rows - start) for start in range(0, rows, PIECE_ROWS))
        pieces = (book(self.plan, size, seed, NOTED_TAIL_SHARE).with_columns(spoil) for seed, size in enumerate(sizes))
        if path.suffix == ".csv":
            with path.open("wb") as file:
                for index, piece in enumerate(pieces):
                    piece.write_csv(file, include_header=not index)
        else:
            with pq.ParquetWriter(path, book(self.plan, 1).with_columns(spoil).to_arrow().schema) as writer:
                for piece in pieces:
                    writer.write_table(piece.to_arrow(), ROW_GROUP_ROWS)
        return path

    def speed(self, format: str) -> None:
        import duckdb

        path, peer_out = self.saved(f"clean.{format}", self.rows), self.folder / "duckdb.parquet"
        types = {name: "VARCHAR" if dtype == pl.String else "DOUBLE" for name, dtype in self.schema.items()}
        source = f"read_csv('{path}', header=true, columns={types})" if format == "csv" else f"read_parquet('{path}')"
        connection = duckdb.connect()
        connection.execute("SET enable_progress_bar = false")
        query = duckdb_query(connection, self.plan, source)

        def peer() -> None:
            with atomic_path(peer_out) as temporary:
                connection.execute(f"COPY ({query}) TO '{temporary}' (FORMAT parquet, USE_TMP_FILE false)")

        times = best_times(
            {
                "rating-engine": lambda: score_file(self.engine, path, self.out),
                "DuckDB": peer,
                "reading and writing alone": lambda: self._read_and_write(path),
            }
        )
        # DuckDB's join loses the order of the rows.
        ours, theirs = (pl.read_parquet(out, columns=["frequency"]).to_series().sort() for out in (self.out, peer_out))
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, equal_nan=False)
        print(f"\n{format} to parquet, {self.rows:,} rows, answers equal")
        for name, seconds in times.items():
            print(f"  {name:<28}{seconds:7.2f} s {self.rows / seconds / 1e6:7.1f}M rows/s")
        own, duck, floor = times.values()
        print(
            f"  {duck / own:.2f}x DuckDB (target 2x), or {own / floor:.2f}x the time to read and write (target 1.15x): "
            f"{self.verdict(duck / own >= 2 or own / floor <= 1.15)}"
        )

    def _read_and_write(self, path: Path) -> None:
        """Polars decodes every column and writes results of the same shape, with a sum in place of the price."""
        rows = pl.scan_csv(path, schema=self.schema) if path.suffix == ".csv" else pl.scan_parquet(path)
        results = rows.select(
            frequency=pl.sum_horizontal(pl.col(pl.Float64), pl.col(pl.String).str.len_bytes()) / 7,
            **{name: pl.lit(None, pl.Enum(["text"])) for name in ("status", "error", "notes", "priced_by")},
        )
        with atomic_path(self.folder / "floor.parquet") as temporary:
            results.sink_parquet(temporary, compression="snappy")

    def refused(self, format: str) -> None:
        books = {
            "clean": (),
            "unseen level": (pl.col("postcode") + "X",),
            "out of range": (pl.col("value") + 1e6,),
            "not a number": (pl.col("age").cast(pl.String) + " years",),
        }
        paths = {name: self.saved(f"{name}.{format}", self.rows, *spoil) for name, spoil in books.items()}

        def run(name: str) -> None:
            statuses = score_file(self.engine, paths[name], self.out).statuses
            assert statuses == {"priced" if name == "clean" else "invalid": self.rows}

        times = best_times({name: lambda name=name: run(name) for name in books})
        clean = times.pop("clean")
        print(f"\nEvery row refused, {format}, {self.rows:,} rows; a clean book takes {clean:.2f} s")
        for name, seconds in times.items():
            met = self.verdict(seconds <= 3 * clean)
            print(f"  {name:<28}{seconds:7.2f} s {seconds / clean:7.2f}x (at most 3x): {met}")
            paths[name].unlink()

    def memory(self, format: str) -> None:
        self.plan.save(plan := self.folder / "plan.json")
        peaks = {}
        for rows in (self.rows // 4, self.rows * 5 // 2):
            path = self.saved(f"{rows}.{format}", rows)
            command = [Path(sys.executable).with_name("rating-engine"), "score", plan, path, "-o", self.out]
            peaks[rows] = int(subprocess.check_output([sys.executable, "-c", _PEAK, *command])) / 1e6
            assert pq.read_metadata(self.out).num_rows == rows
            path.unlink()
        small, large = peaks.values()
        figures = ", ".join(f"{peak:.0f} MB at {rows:,} rows" for rows, peak in peaks.items())
        met = self.verdict(large < 1000 and large <= 1.1 * small)
        print(f"\nPeak memory of the command, {format}: {figures} (under 1 GB, and the same within 10%): {met}")

    def spark(self) -> None:
        from benchmarks.cluster import local_cluster
        from rating_engine.batch.spark import score

        path, folder = self.saved("clean.parquet", self.rows), self.folder / "spark"
        with local_cluster(self.folder) as session:
            policies = session.read.parquet(str(path))
            scored = score(policies, self.engine, keep=[])
            unscored = policies.mapInArrow(lambda batches: (batch.select(["age"]) for batch in batches), "age double")
            times = best_times(
                {
                    "one machine": lambda: score_file(self.engine, path, self.out),
                    "Spark": lambda: scored.write.parquet(str(folder), mode="overwrite"),
                    "Spark, scoring nothing": lambda: unscored.write.parquet(f"{folder}-idle", mode="overwrite"),
                }
            )
        local, spread = (pl.read_parquet(out)["frequency"].sort() for out in (self.out, folder / "*.parquet"))
        assert local.equals(spread)
        print(f"\nSpark on local-cluster[2,1,1024], {self.rows:,} rows, answers equal bit for bit")
        for name, seconds in times.items():
            print(f"  {name:<28}{seconds:7.2f} s {self.rows / seconds / 1e6:7.1f}M rows/s")


@click.command()
@click.option("--rows", default=20_000_000, help="Memory is measured at a quarter of this, and at ten times that.")
@click.argument("parts", nargs=-1, type=click.Choice(["speed", "refused", "memory", "spark"]))
def main(rows: int, parts: tuple[str, ...]) -> None:
    with TemporaryDirectory() as folder:
        bench = Bench(Path(folder), rows)
        for part in parts or ("speed", "refused", "memory", "spark"):
            if part == "spark":
                bench.spark()
                continue
            for format in FORMATS:
                getattr(bench, part)(format)
    sys.exit(bench.missed)


if __name__ == "__main__":
    main()
