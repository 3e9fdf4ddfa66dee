"""What a folder serves, to a server that has watched it change and to one that has just started."""

import json
import os
import shutil
import threading
from pathlib import Path

import pytest

from rating_engine.client import ServiceError
from rating_engine.errors import RatingError
from rating_engine.plan.plans import parse_plan, read_plan
from rating_engine.server.catalogue import Catalogue
from rating_engine.server.folder import PlanFolder, find_by_hash
from rating_engine.server.http_methods import Options
from rating_engine.server.plan_files import read_content
from rating_engine.server.publishing import publish, withdraw
from tests.server.plans import failing_its_case, motor, write
from tests.server.running import wait_until

JANUARY, JULY = motor("jan", 300, ["2027-01-01"]), motor("jul", 400, ["2027-07-01"])
MARCH, AUGUST = {"effective_date": "2027-03-01"}, {"effective_date": "2027-08-01"}


def states(folder):
    folder.scan()
    return {each.id.version: each.state for each in folder.versions.values()}


def chosen(folder, **options):
    """The label of the version that a request gets, or the status of its error."""
    folder.scan()
    try:
        return Catalogue(folder.versions.values(), folder.doubts).choose(Options(**options)).id.version
    except ServiceError as error:
        return error.status


def both(running, **options):
    return chosen(running, **options), chosen(PlanFolder(running.root), **options)


def cut(path, size=400):
    path.write_bytes(path.read_bytes()[:size])


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "live" / "motor.json", motor("1"))
    served = PlanFolder(tmp_path / "live")
    assert states(served) == {"1": "active"}
    return served


@pytest.fixture
def published(tmp_path):
    for document in (JANUARY, JULY):
        publish(write(tmp_path / "new.json", document), tmp_path / "live")
    served = PlanFolder(tmp_path / "live")
    served.scan()
    return served


@pytest.mark.parametrize("content", ["", json.dumps(motor("2"))[:300], failing_its_case("2")])
def test_a_bad_new_file_changes_nothing_for_a_running_server(folder, content):
    (folder.root / "new.json").write_text(content)
    assert both(folder) == ("1", "UNAVAILABLE")
    assert both(folder, version="1") == ("1", "1")
    assert list(folder.rejected) == [folder.root / "new.json"]
    assert not folder.scan()


@pytest.mark.parametrize("content", ["[]", '{"name": "motor", "owner": "pricing"}'])
def test_json_that_is_no_plan_stops_nothing(folder, content):
    (folder.root / "notes.json").write_text(content)
    assert both(folder) == ("1", "1")


@pytest.mark.parametrize("name", ["july.json", "july.pb"])
@pytest.mark.parametrize("size", [0, 3, 200])
def test_a_damaged_july_never_falls_to_january(tmp_path, name, size):
    write(tmp_path / "january.json", JANUARY)
    write(tmp_path / "home.json", motor(name="home"))
    write(tmp_path / name, JULY)
    running = PlanFolder(tmp_path)
    assert chosen(running, plan="motor", **AUGUST) == "jul"
    cut(tmp_path / name, size)
    assert both(running, plan="motor", **AUGUST) == ("UNAVAILABLE", "UNAVAILABLE")
    assert both(running, plan="motor", **MARCH) == ("jan", "UNAVAILABLE")
    assert both(running, plan="home") == ("1", "1" if size == 200 else "UNAVAILABLE")
    (tmp_path / name).rename(tmp_path / f"renamed-{name}")
    assert both(running, plan="motor", **AUGUST) == ("UNAVAILABLE", "UNAVAILABLE")
    write(tmp_path / f"renamed-{name}", JULY)
    assert both(running, plan="motor", **AUGUST) == ("jul", "jul")


def test_no_part_of_a_binary_plan_is_taken_for_the_whole(folder, tmp_path):
    whole = write(tmp_path / "whole.pb", motor("2")).read_bytes()
    for size in range(0, len(whole), 3):
        (folder.root / "new.pb").write_bytes(whole[:size])
        assert states(folder) == {"1": "active"}
    (folder.root / "new.pb").write_bytes(whole)
    assert states(folder) == {"1": "active", "2": "active"}
    assert not folder.rejected


def test_a_folder_that_has_gone_prices_nothing(folder):
    shutil.rmtree(folder.root)
    assert both(folder) == ("UNAVAILABLE", "UNAVAILABLE")


def test_a_config_map_is_rolled_back_and_then_corrected(tmp_path):
    def mount(name, **documents):
        for file, document in documents.items():
            write(tmp_path / name / f"{file}.json", document)
        (tmp_path / "..next").symlink_to(name)
        (tmp_path / "..next").replace(tmp_path / "..data")
        for link in tmp_path.glob("*.json"):
            link.unlink()
        for file in documents:
            (tmp_path / f"{file}.json").symlink_to(f"..data/{file}.json")

    running = PlanFolder(tmp_path)
    mount("..1", january=JANUARY, july=JULY)
    assert both(running, **AUGUST) == ("jul", "jul")
    mount("..2", january=JANUARY)
    assert both(running, **AUGUST) == ("jan", "jan")
    mount("..3", january=JANUARY, july=(corrected := motor("jul", 410, ["2027-07-01"])))
    assert both(running, content_hash=parse_plan(corrected).content_hash) == both(running, **AUGUST) == ("jul", "jul")


def test_neither_of_two_files_that_tie_is_served_until_one_is_withdrawn(tmp_path):
    write(tmp_path / "b.json", motor("1", dates=["2027-01-01"]))
    running = PlanFolder(tmp_path)
    running.scan()
    write(tmp_path / "a.json", motor("2", dates=["2027-01-01"]))
    assert both(running, **MARCH) == ("UNAVAILABLE", "UNAVAILABLE")
    assert "ties with motor 1" in running.rejected[tmp_path / "a.json"]
    withdraw(tmp_path, "motor", "1")
    assert both(running, **MARCH) == ("2", "2")


@pytest.fixture
def unreadable(monkeypatch):
    """Folders that cannot be listed. Permissions would not stop root, as whom the tests may run."""
    folders, scandir = set(), os.scandir

    def refusing(path):
        if Path(path) in folders:
            raise PermissionError(13, "Permission denied", os.fspath(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    yield folders
    monkeypatch.undo()


def test_lost_and_found_is_passed_over_but_another_unreadable_folder_may_hold_a_version(folder, unreadable):
    write(folder.root / "later" / "motor.json", motor("2"))
    (folder.root / "lost+found").mkdir()
    unreadable.add(folder.root / "lost+found")
    assert (both(folder), folder.rejected) == (("2", "2"), {})
    unreadable.add(folder.root / "later")
    assert both(folder) == ("UNAVAILABLE", "UNAVAILABLE")


@pytest.mark.parametrize("damage", [cut, Path.unlink, lambda path: write(path, motor("jul", 350, ["2027-07-01"]))])
def test_published_content_outlasts_its_file(published, damage):
    damage(published.root / "motor-jul.json")
    (published.root / "junk.json").write_text("{")
    content_hash = parse_plan(JULY).content_hash
    assert both(published, **AUGUST) == ("jul", "jul")
    assert published.versions[content_hash].paths == (find_by_hash(published.root, content_hash),)
    assert read_plan(find_by_hash(published.root, content_hash)) == parse_plan(JULY)


def test_a_hash_that_no_file_holds_is_an_error(published):
    with pytest.raises(RatingError, match="has the content hash beef"):
        find_by_hash(published.root, "beef")


def test_a_file_placed_by_hand_beside_a_ledger_is_served_unless_it_conflicts(published):
    write(published.root / "rival.json", motor("rival", 1, ["2027-07-01"]))
    assert both(published, **AUGUST) == ("jul", "jul")
    write(published.root / "august.json", motor("aug", 500, ["2027-08-01"]))
    assert both(published, **AUGUST) == ("aug", "aug")
    cut(published.root / "august.json")
    assert both(published, **AUGUST) == ("UNAVAILABLE", "UNAVAILABLE")


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: path.write_text("".join(path.read_text().splitlines(keepends=True)[:2])),
        lambda path: path.write_text(path.read_text().replace("withdrawn", "active")),
    ],
)
def test_the_ledger_outlasts_damage_to_one_copy_and_without_both_only_a_hash_chooses(published, damage):
    withdraw(published.root, "motor", "jul")
    damage(published.root / "ledger.jsonl")
    assert both(published, **AUGUST) == ("jan", "jan")
    damage(published.root / ".archive" / "ledger.jsonl")
    assert both(published, **AUGUST) == both(published, version="jan") == ("UNAVAILABLE", "UNAVAILABLE")
    assert both(published, content_hash=parse_plan(JULY).content_hash) == ("jul", "jul")
    with pytest.raises(RatingError, match="Restore"):
        withdraw(published.root, "motor", "jan")


def test_line_endings_changed_by_a_checkout_do_no_harm(published):
    for path in published.root.rglob("*.json*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert (both(published, **AUGUST), published.rejected) == (("jul", "jul"), {})
    assert all(len(each.paths) == 2 for each in published.versions.values())


def test_a_slow_file_delays_no_rollback_and_leaves_no_gap(folder):
    write(folder.root / "motor-2.json", motor("2"))
    write(folder.root / "home-a.json", motor("a", name="home"))
    (go := threading.Event()).set()
    (folder := PlanFolder(folder.root, read=lambda path: go.wait(30) and read_content(path))).scan()
    go.clear()
    (folder.root / "home-a.json").unlink()
    write(folder.root / "home-b.json", motor("b", name="home"))
    (folder.root / "motor-2.json").unlink()
    folder.scan(wait=False)
    assert {each.id.version for each in folder.versions.values()} == {"1", "a"}
    go.set()
    wait_until(lambda: folder.scan(wait=False))
    assert {each.id.version for each in folder.versions.values()} == {"1", "b"}
