import json

import pytest
from click.testing import CliRunner

import rating_engine
from rating_engine.cli.main import main
from rating_engine.server.folder import PlanFolder
from tests.server.plans import failing_its_case, motor, write


def states(folder):
    folder.scan()
    return {each.id.version: each.state for each in folder.versions.values()}


def run(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments])


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "live" / "motor.json", motor("1"))
    served = PlanFolder(tmp_path / "live", rating_engine.load)
    assert states(served) == {"1": "active"}
    return served


@pytest.mark.parametrize("name", ["motor.json", "new.json"])
@pytest.mark.parametrize(
    "content", ["", "[]", json.dumps(motor("2"))[:300], failing_its_case("2"), json.dumps(motor("1", base=500))]
)
def test_a_bad_file_is_reported_and_changes_nothing(folder, name, content):
    before = dict(folder.versions)
    (folder.root / name).write_text(content)
    assert folder.scan()
    assert folder.versions == before
    assert list(folder.rejected) == [folder.root / name]
    assert not folder.scan()


def test_no_part_of_a_binary_plan_is_taken_for_the_whole(folder, tmp_path):
    whole = write(tmp_path / "whole.pb", motor("2")).read_bytes()
    for size in range(0, len(whole), 3):
        (folder.root / "new.pb").write_bytes(whole[:size])
        assert states(folder) == {"1": "active"}
    (folder.root / "new.pb").write_bytes(whole)
    assert states(folder) == {"1": "active", "2": "active"}
    assert not folder.rejected


def test_an_emptied_folder_leaves_its_versions_served(folder):
    (folder.root / "motor.json").unlink()
    folder.root.rmdir()
    assert states(folder) == {"1": "active"}


def test_copying_an_earlier_version_over_a_later_rolls_back(folder):
    write(folder.root / "motor.json", motor("2"))
    assert states(folder) == {"1": "withdrawn", "2": "active"}
    write(folder.root / "motor.json", motor("1"))
    assert states(folder) == {"1": "active", "2": "withdrawn"}


def test_a_mounted_kubernetes_volume_is_read_through_its_links(tmp_path):
    write(tmp_path / "..first" / "motor.json", motor("1"))
    write(tmp_path / "..second" / "motor.json", motor("2"))
    (tmp_path / "..data").symlink_to("..first")
    (tmp_path / "motor.json").symlink_to("..data/motor.json")
    folder = PlanFolder(tmp_path)
    assert states(folder) == {"1": "active"}
    (tmp_path / "..next").symlink_to("..second")
    (tmp_path / "..next").replace(tmp_path / "..data")
    assert states(folder)["2"] == "active"


def test_a_new_version_that_ties_waits_until_its_rival_is_withdrawn(tmp_path):
    write(tmp_path / "b.json", motor("1", dates=["2027-01-01"]))
    folder = PlanFolder(tmp_path)
    folder.scan()
    write(tmp_path / "a.json", motor("2", dates=["2027-01-01"]))
    assert states(folder) == {"1": "active"}
    assert "ties with motor 1" in folder.rejected[tmp_path / "a.json"]
    assert run("withdraw", tmp_path, "motor", "1").exit_code == 0
    assert states(folder) == {"1": "withdrawn", "2": "active"}


def test_publish_withdraw_and_publish_again(folder, tmp_path):
    new = write(tmp_path / "new.json", motor("2"))
    assert "In force: motor 2" in run("publish", new, folder.root).output
    assert run("publish", new, folder.root).exit_code == 0
    assert sorted(path.name for path in folder.root.iterdir()) == ["motor-2.json", "motor.json"]
    assert states(folder) == {"1": "active", "2": "active"}
    assert "In force: motor 1" in run("withdraw", folder.root, "motor", "2").output
    assert states(folder) == states(PlanFolder(folder.root)) == {"1": "active", "2": "withdrawn"}
    assert "In force: motor 2" in run("publish", new, folder.root).output
    assert states(folder) == states(PlanFolder(folder.root)) == {"1": "active", "2": "active"}


@pytest.mark.parametrize(
    ("content", "words"), [(failing_its_case("2"), "premium"), (json.dumps(motor("1", base=7)), "other content")]
)
def test_publish_places_nothing_that_a_server_would_reject(folder, tmp_path, content, words):
    (tmp_path / "new.json").write_text(content)
    result = run("publish", tmp_path / "new.json", folder.root)
    assert (result.exit_code, words in result.output) == (2, True)
    assert [path.name for path in folder.root.iterdir()] == ["motor.json"]


def test_publish_never_overwrites_another_plans_file(folder, tmp_path):
    write(folder.root / "motor-2.json", motor("9", name="home"))
    assert run("publish", write(tmp_path / "new.json", motor("2")), folder.root).exit_code == 0
    assert set(states(folder)) == {"1", "2", "9"}


def test_withdraw_names_what_there_is(folder):
    result = run("withdraw", folder.root, "motor", "3")
    assert (result.exit_code, "it holds motor 1" in result.output) == (2, True)
