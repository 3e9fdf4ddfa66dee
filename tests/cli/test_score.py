import csv
import errno
import io
import json
import os
import pty
import resource
import signal
import subprocess
import sys
import time
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from rating_engine.cli.main import main
from rating_engine.plan.plans import parse_plan
from tests.batch.books import CLEAN, FLEET, PREMIUMS, home, saved

COMMAND = [Path(sys.executable).with_name("rating-engine"), "score", "home.json"]
HEADER, *ROWS = CLEAN.splitlines(keepends=True)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home().save("home.json")
    saved(tmp_path, CLEAN)
    return tmp_path


def score(*arguments, plan="home.json", **settings):
    return CliRunner().invoke(main, ["score", plan, *arguments], catch_exceptions=False, **settings)


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_csv_to_standard_output():
    result = score("book.csv", "--keep", "postcode")
    label = f"home 2027.01 {home().content_hash[:12]}"
    assert result.exit_code == 0
    assert result.stdout.splitlines()[:2] == [
        "postcode,premium,status,error,notes,priced_by",
        f"01001,66.50,priced,,,{label}",
    ]
    assert result.stderr == f"Scored 3 policies with {label}: 3 priced.\n"


def test_parquet_has_decimals_plain_text_and_the_plan():
    assert score("book.csv", "-o", "out.parquet").exit_code == 0
    table = pq.read_table("out.parquet")
    assert table["premium"].to_pylist() == list(map(Decimal, PREMIUMS))
    assert table.schema.types[1:] == [pa.large_string()] * 4
    assert pl.read_parquet("out.parquet").equals(pl.DataFrame(table))
    assert table.schema.metadata[b"plan_content_hash"].decode() == home().content_hash
    assert pq.read_metadata("out.parquet").metadata[b"plan_version"] == b"2027.01"


def test_json_lines_has_amounts_as_strings(folder):
    score("book.csv", "-o", "out.jsonl")
    assert [json.loads(line)["premium"] for line in (folder / "out.jsonl").read_text().splitlines()] == PREMIUMS


def test_parquet_through_standard_input_and_output():
    book = io.BytesIO()
    pl.read_csv(CLEAN.encode(), infer_schema=False).write_parquet(book)
    result = score("-", "--output-format", "parquet", input=book.getvalue())
    assert pl.read_parquet(result.stdout_bytes)["premium"].cast(pl.String).to_list() == PREMIUMS


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_empty_book_gives_the_columns(folder, name):
    assert score(str(saved(folder, HEADER)), "-o", name, "--keep", "id").exit_code == 0
    frame = (pl.read_csv if name == "out.csv" else pl.read_parquet)(name)
    assert (frame.height, frame.columns[:2]) == (0, ["id", "premium"])


@pytest.mark.parametrize("cells", [2**22, 8])
def test_every_row_comes_out_in_order_and_refusals_are_counted(folder, monkeypatch, cells):
    monkeypatch.setattr("rating_engine.batch.files._MAX_RESULT_CELLS", cells)
    bad = ["B1,-5,01001,yes,2027-01-01\n", "B2,1,250,01001,yes,2027-01-01\n", "B3,-1,01001,no,2027-01-01\n"]
    saved(folder, "".join([HEADER, bad[0], ROWS[0], "\n", bad[1], ROWS[1], bad[2], "C1,10,99999,no,2027-01-01\n"]))
    result = score("book.csv", "--keep", "id")
    found = rows(result.stdout)
    assert result.exit_code == 1
    assert [(row["id"], row["premium"]) for row in found] == [
        *(("B1", ""), ("A1", "66.50"), ("B2", ""), ("A2", "401.10"), ("B3", ""), ("C1", "6.00"))
    ]
    assert found[0]["error"].startswith("sum_insured: -5")
    assert (found[2]["status"], found[2]["error"]) == ("invalid", "row 5 has 6 cells where 5 are expected")
    assert "3 priced, 3 invalid" in result.stderr
    assert "  2  sum_insured: out of range" in result.stderr
    assert "  1  row: cannot be read" in result.stderr
    assert f"  1  {found[5]['notes']}" in result.stderr


def test_explain_adds_the_steps():
    assert [row["base"] for row in rows(score("book.csv", "--explain").stdout)] == ["125.0", "400.1", "120.0"]


def test_map_set_and_the_options_that_settle_a_file(folder):
    saved(folder, "value~zip~start\n1,250~Évry~03/04/2027\n".encode("cp1252"))
    options = [
        "--map",
        "value=sum_insured",
        "--map",
        "zip=postcode",
        "--set",
        "alarm=no",
        "--delimiter",
        "~",
        "--encoding",
        "cp1252",
    ]
    assert rows(score("book.csv", *options, "--decimal", ".", "--date-order", "dmy").stdout)[0]["premium"] == "504.00"
    assert "COLUMN=INPUT" in score("book.csv", "--map", "zip").stderr


def test_text_cannot_become_a_formula_in_csv_and_is_untouched_elsewhere(folder):
    saved(folder, CLEAN.replace("id", "=id").replace("A1", "=1+1").replace("A2", "+4").replace("A3", "@x"))
    assert [row["'=id"] for row in rows(score("book.csv", "--keep", "=id").stdout)] == ["'=1+1", "+4", "'@x"]
    score("book.csv", "--keep", "=id", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["=id"].to_list() == ["=1+1", "+4", "@x"]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_kept_columns_of_any_type_can_be_written(name):
    kept = pl.DataFrame(
        {
            "tags": [["=a"], [], None],
            "span": [timedelta(days=1)] * 3,
            "blob": [b"\xff", b"", None],
            "kind": pl.Series(["=a", "b", None], dtype=pl.Categorical),
            "paid": pl.Series([Decimal("1.10")] * 3),
            "nothing": [None] * 3,
            "at": pl.Series([0, 1, 2]).cast(pl.Datetime("ns", "Asia/Tokyo")),
        }
    )
    pl.read_csv(CLEAN.encode(), infer_schema=False).hstack(kept).write_parquet("book.parquet")
    assert score("book.parquet", "-o", name, *(f"--keep={column}" for column in kept.columns)).exit_code == 0
    if name == "out.parquet":
        assert pl.read_parquet(name, columns=kept.columns).equals(kept)
    else:
        first = (rows(Path(name).read_text()) if name == "out.csv" else pl.read_ndjson(name).to_dicts())[0]
        assert (first["span"], first["blob"], first["paid"]) == ("P1D", "ff", "1.10")
        assert (first["tags"], first["kind"]) == (('["=a"]', "'=a") if name == "out.csv" else (["=a"], "=a"))


def test_a_kept_column_whose_type_changes_between_files_is_never_altered(folder):
    policy = pl.read_csv(CLEAN.encode(), infer_schema=False).head(1)
    policy.with_columns(id=7).write_parquet("part-1.parquet")
    policy.with_columns(id=pl.lit("007")).write_parquet("part-2.parquet")
    assert [row["id"] for row in rows(score("part-*", "--keep", "id").stdout)] == ["7", "007"]
    assert "a Parquet column has one type" in score("part-*", "--keep", "id", "-o", "out.parquet").stderr


@pytest.mark.parametrize("book", ["book.jsonl", "book.parquet"])
def test_lists_are_priced_by_id(folder, book):
    parse_plan(FLEET).save("fleet.json")
    vans = [{"plate": "V1", "value": 1000.0, "extras": 0.0}, {"plate": "V2", "value": 250.5, "extras": 50.0}]
    frame = pl.DataFrame([{"discount": 1, "vans": vans}, {"discount": 0, "vans": [*vans, vans[0] | {"plate": "V3"}]}])
    (frame.write_ndjson if book == "book.jsonl" else frame.write_parquet)(book)
    expected = [{"id": "V1", "value": "10.00"}, {"id": "V2", "value": "3.01"}]
    result = score(book, plan="fleet.json")
    priced, declined = rows(result.stdout)
    assert result.exit_code == 0
    assert (json.loads(priced["van_premium"]), priced["premium"]) == (expected, "12.01")
    assert (declined["van_premium"], declined["status"], declined["reasons"]) == ("", "declined", "Too many vans")
    score(book, "-o", "out.parquet", plan="fleet.json")
    assert pq.read_table("out.parquet")["van_premium"][0].as_py()[1] == {"id": "V2", "value": Decimal("3.01")}


def test_a_kept_column_may_not_clash_with_a_result(folder):
    saved(folder, CLEAN.replace("id", "Premium"))
    result = score("book.csv", "--keep", "Premium")
    assert result.exit_code == 2
    assert "--map Premium=old_Premium --keep old_Premium" in result.stderr
    assert (
        rows(score("book.csv", "--map", "Premium=old_Premium", "--keep", "old_Premium").stdout)[0]["old_Premium"]
        == "A1"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["book.csv", "-o", "./book.csv"],
        ["book.csv", "-o", "soft.csv"],
        ["book.csv", "-o", "hard.csv"],
        ["*.csv", "-o", "book.csv"],
        ["book.csv", "-o", "home.json", "--output-format", "jsonl"],
    ],
)
def test_an_input_is_never_overwritten(folder, arguments):
    os.symlink("book.csv", "soft.csv")
    os.link("book.csv", "hard.csv")
    result = score(*arguments)
    assert (result.exit_code, "is also an input" in result.stderr) == (2, True)
    assert (folder / "book.csv").read_text() == CLEAN


def test_a_run_that_stops_late_leaves_the_old_output(folder, monkeypatch):
    monkeypatch.setattr("rating_engine.batch.sources.text.BLOCK_BYTES", 1)
    saved(folder, "old", "out.csv")
    saved(folder, CLEAN + "A4,1,01001,no,03/04/2027\n")
    assert score("book.csv", "-o", "out.csv").exit_code == 2
    assert (folder / "out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["book.csv", "home.json", "out.csv"]


def test_an_output_of_no_known_format_is_refused():
    assert "end the name in .csv" in score("book.csv", "-o", "out.xlsx").stderr


@pytest.mark.system
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_write_that_fails_leaves_nothing(folder, name):
    score("book.csv")  # so that the kernel is cached before files are limited

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    result = subprocess.run([*COMMAND, "book.csv", "-o", name], preexec_fn=limit, capture_output=True, text=True)
    assert result.returncode == 2
    assert os.strerror(errno.EFBIG) in result.stderr
    assert "Traceback" not in result.stderr
    assert sorted(os.listdir()) == ["book.csv", "home.json"]


@pytest.mark.system
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_kill_leaves_no_file_that_looks_whole(folder, stop):
    saved(folder, HEADER + ROWS[0] * 3_000_000)

    def heed():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen([*COMMAND, "book.csv", "-o", "out.csv"], preexec_fn=heed) as process:
        while process.poll() is None and not any(path.stat().st_size for path in folder.glob(".out.csv.*")):
            time.sleep(0.005)
        process.send_signal(stop)
    assert process.returncode in (-stop, 128 + stop)
    assert not (folder / "out.csv").exists()
    assert stop == signal.SIGKILL or not list(folder.glob(".out.csv.*"))


@pytest.mark.system
def test_a_closed_pipe_ends_quietly(folder):
    saved(folder, HEADER + ROWS[0] * 50_000)
    with subprocess.Popen([*COMMAND, "book.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"premium,")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 141


@pytest.mark.system
def test_a_redirected_stream_is_not_overwritten_either(folder):
    with open("book.csv") as book:
        assert subprocess.run([*COMMAND, "-", "-o", "book.csv"], stdin=book).returncode == 2
    with open("book.csv", "a") as book:
        assert subprocess.run([*COMMAND, "book.csv"], stdout=book).returncode == 2
    assert (folder / "book.csv").read_text() == CLEAN


@pytest.mark.system
def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "book.csv", "-o", "out.csv"], stderr=theirs, env=os.environ | {"TERM": "xterm"})
    shown = os.read(ours, 2**16).decode()
    os.close(ours)
    os.close(theirs)
    assert "Scoring" in shown
    assert "%" in shown
