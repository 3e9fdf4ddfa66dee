import stat

import pytest

from rating_engine.atomic import atomic_path


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_file_appears_only_when_it_is_whole(tmp_path):
    target, ordinary = tmp_path / "plan.json", tmp_path / "ordinary"
    with atomic_path(target) as temporary:
        temporary.write_text("new")
        assert not target.exists() and temporary.name.startswith(".") and temporary.suffix == ".tmp"
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "new"
    ordinary.touch()
    assert mode(target) == mode(ordinary)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (target := tmp_path / "plan.json").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [target] and target.read_text() == "old"


def test_a_replaced_file_keeps_its_permissions_and_its_link(tmp_path):
    (target := tmp_path / "plan.json").touch(0o640)
    (link := tmp_path / "current.json").symlink_to(target)
    with atomic_path(link) as temporary:
        temporary.write_text("new")
        assert mode(temporary) == 0o600
    assert link.is_symlink() and target.read_text() == "new" and mode(target) == 0o640


def test_errors_name_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere/plan\.json'"), atomic_path(tmp_path / "nowhere/plan.json"):
        pass
    with pytest.raises(OSError, match="not an ordinary file"), atomic_path(tmp_path):
        pass
