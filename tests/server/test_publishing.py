import getpass
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from rating_engine.cli.main import main
from rating_engine.errors import RatingError
from rating_engine.plan.plans import parse_plan
from rating_engine.server.folder import PlanFolder
from rating_engine.server.ledger import read_entries
from rating_engine.server.publishing import publish
from tests.server.plans import failing_its_case, household, motor, write
from tests.server.test_folder import both, states


def run(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments])


@pytest.fixture
def live(tmp_path):
    return write(tmp_path / "live" / "motor.json", motor("1")).parent


@pytest.fixture
def publishing(tmp_path, live):
    return lambda document, *flags: run("publish", write(tmp_path / "new.json", document), live, *flags)


def visible(live):
    return sorted(path.relative_to(live).as_posix() for path in live.rglob("*.json") if ".archive" not in path.parts)


def test_publish_withdraw_and_publish_again(live, publishing):
    assert "In force: motor 2" in publishing(motor("2"), "--reason", "Spring\nreview", "--by", "Zoë").output
    assert publishing(motor("2")).exit_code == 0
    assert visible(live) == ["motor-2.json", "motor.json"]
    assert "In force: motor 1" in run("withdraw", live, "motor", "2", "--reason", "too dear").output
    assert states(PlanFolder(live)) == {"1": "active", "2": "withdrawn"}
    assert visible(live) == ["motor.json", "withdrawn/motor-2.json"]
    assert "In force: motor 2" in publishing(motor("2")).output
    assert visible(live) == ["motor-2.json", "motor.json"]

    me, content_hash = getpass.getuser(), parse_plan(motor("2")).content_hash
    entries = [json.loads(line) for line in run("history", live, "--json").output.splitlines()]
    assert [(each["action"], each["version"], each["by"], each["reason"]) for each in entries] == [
        ("adopt", "1", "Zoë", "it was in the folder"),
        ("publish", "2", "Zoë", "Spring\nreview"),
        ("withdraw", "2", me, "too dear"),
        ("publish", "2", me, ""),
    ]
    line = run("history", live, "motor").output.splitlines()[1]
    assert line == f"{entries[1]['time']}  publish   motor 2  active  {content_hash}  by Zoë  Spring review"


@pytest.mark.parametrize(
    ("content", "words"), [(failing_its_case("2"), "premium"), (json.dumps(motor("1", base=7)), "other content")]
)
def test_publish_places_nothing_that_a_server_would_reject(live, tmp_path, content, words):
    (tmp_path / "new.json").write_text(content)
    result = run("publish", tmp_path / "new.json", live)
    assert (result.exit_code, words in result.output) == (2, True)
    assert [path.name for path in live.iterdir()] == ["motor.json"]


def test_a_label_is_never_used_again_and_its_own_content_restores_it(live, publishing):
    publishing(motor("2", 200))
    for path in live.rglob("*.json"):
        path.unlink()
    assert "other content" in publishing(motor("2", 250)).output
    assert publishing(motor("2", 200)).exit_code == 0
    assert visible(live) == ["motor-2.json"]


def test_publish_never_overwrites_another_plans_file(live, publishing):
    write(live / "motor-2.json", motor("9", name="home"))
    assert publishing(motor("2")).exit_code == 0
    assert set(states(PlanFolder(live))) == {"1", "2", "9"}


def test_a_ledger_is_not_started_over_a_file_that_could_be_any_version(live, publishing):
    (live / "july.json").write_text("")
    assert "repair or remove" in publishing(motor("2")).output
    assert not (live / "ledger.jsonl").exists()


def test_withdraw_reads_no_other_plan_and_leaves_it_guarded(live):
    write(live / "home-1.json", motor("1", name="home"))
    write(live / "home-2.json", motor("2", name="home"))
    assert run("withdraw", live, "motor", "1").exit_code == 0
    assert {each.plan for each in read_entries(live)} == {"motor"}
    (running := PlanFolder(live)).scan()
    (live / "home-2.json").write_text("")
    assert both(running, plan="home") == ("UNAVAILABLE", "UNAVAILABLE")


def test_withdraw_names_what_there_is(live):
    result = run("withdraw", live, "motor", "3")
    assert (result.exit_code, "it holds motor 1" in result.output) == (2, True)


def test_a_candidate_is_reached_only_by_a_pin_until_it_is_promoted(live, publishing):
    running = PlanFolder(live)
    assert "In force: motor 1" in publishing(motor("2"), "--candidate").output
    publishing(motor("9", name="home"), "--candidate")
    assert (both(running), both(running, version="2"), visible(live)) == (("1", "1"), ("2", "2"), ["motor.json"])
    run("withdraw", live, "home", "9")
    assert "is withdrawn" in run("promote", live, "home", "9").output
    assert "In force: motor 2" in run("promote", live, "motor", "2").output
    assert both(running) == ("2", "2")
    assert "already active" in publishing(motor("2"), "--candidate").output


def test_a_candidate_may_share_the_dates_of_the_version_that_it_is_to_replace(live, publishing):
    publishing(motor("a", dates=["2027-01-01"], name="dated"))
    assert publishing(motor("b", dates=["2027-01-01"], name="dated"), "--candidate").exit_code == 0
    assert "ties with dated a" in run("promote", live, "dated", "b").output
    run("withdraw", live, "dated", "a")
    assert "In force: dated b" in run("promote", live, "dated", "b").output


def test_publishers_at_once_lose_no_entry_and_share_no_label(tmp_path):
    def attempt(number):
        source = write(tmp_path / f"{number}.json", motor(str(number // 2), 100 + number))
        try:
            return publish(source, tmp_path / "live").version.id
        except RatingError:
            return None

    with ThreadPoolExecutor(6) as pool:
        published = set(pool.map(attempt, range(6))) - {None}
    entries = read_entries(tmp_path / "live")
    assert sorted(each.version for each in entries) == ["0", "1", "2"]
    assert {each.content_hash for each in entries} == {each.content_hash for each in published}


def test_publishing_needs_no_module_that_windows_lacks():
    code = "import sys; sys.modules['fcntl'] = sys.modules['uvloop'] = None; import rating_engine.server.publishing"
    subprocess.run([sys.executable, "-c", code], check=True)


def rated(version, *inputs, zones=3_000, **more):
    """Its table has more rows than there are boundary policies."""
    declared = {
        "zone": {"type": "text"},
        "size": {"type": "number", "min": 0},
        "fee": {"type": "number", "default": "5"},
    }
    rows = zones if isinstance(zones, list) else list(range(zones))
    table = {
        "name": "rate",
        "keys": [{"name": "zone", "type": "text", "cells": [f"Z{row}" for row in rows]}],
        "columns": [{"name": "rate", "numbers": [1.0] * len(rows)}],
    }
    return {
        "format_version": 1,
        "name": "rated",
        "version": version,
        "inputs": [{"name": name, **fields} for name, fields in (declared | dict(inputs)).items()],
        "tables": [table],
        "steps": [{"name": "premium", "formula": "round(rate * size + fee, 2)"}],
    } | more


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (rated("2", ("alarm", {"type": "boolean"})), "alarm: is missing"),
        (rated("2", ("fee", {"type": "number"})), "fee: is missing"),
        (rated("2", ("size", {"type": "number", "min": 0, "max": 1e12})), "is above the maximum"),
        (rated("2", ("size", {"type": "integer", "min": 0})), "is not a whole number"),
        (rated("2", ("size", {"type": "number", "min": 0, "column": "area"})), "area: is missing"),
        (rated("2", zones=[row for row in range(3_000) if row != 2_777]), "Z2777"),
    ],
)
def test_publish_stops_at_requests_that_would_be_refused(live, publishing, new, words):
    publishing(rated("1"))
    stopped = publishing(new)
    assert (stopped.exit_code, words in stopped.output, "--allow-breaking" in stopped.output) == (2, True, True)
    assert [each.version for each in read_entries(live) if each.plan == "rated"] == ["1"]
    assert (publishing(new, "--candidate").exit_code, run("promote", live, "rated", "2").exit_code) == (0, 2)
    allowed = run("promote", live, "rated", "2", "--allow-breaking")
    assert (allowed.exit_code, words in allowed.output) == (0, True)


def test_a_lists_fields_and_the_version_that_a_dated_one_follows_are_compared(publishing):
    def dated(label, day, least):
        document = household() | {"version": label, "effective": {"new_business": day}}
        document["inputs"][2]["fields"][1]["min"] = least
        return document

    publishing(dated("jan", "2027-01-01", 0))
    assert "vehicles.value: 0 is below the minimum" in publishing(dated("jul", "2027-07-01", 500)).output
    assert publishing(dated("earlier", "2026-07-01", 500)).exit_code == 0


def test_a_version_that_accepts_more_is_published_with_a_note_of_its_optional_input(publishing):
    publishing(rated("1"))
    result = publishing(
        rated("2", ("size", {"type": "number"}), ("alarm", {"type": "text", "optional": True}), zones=3_100)
    )
    assert (result.exit_code, "alarm is a new optional input" in result.output) == (0, True)


def test_an_input_that_starts_to_be_rated_is_described_without_made_up_values(publishing):
    publishing(rated("1", tables=[], steps=[{"name": "premium", "formula": "round(size + fee, 2)"}]))
    heading, finding, _ = publishing(rated("2")).output.splitlines()
    assert "made-up test requests" in heading
    assert finding == "  zone: a value that the new version does not list is refused, but is accepted today"
