import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from rating_engine.libraries import LIBRARIES, release

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def test_the_floors_in_messages_are_those_that_pip_is_given():
    declared = {}
    for extra, requirements in {"": PROJECT["dependencies"], **PROJECT["optional-dependencies"]}.items():
        for found in filter(None, (re.match(r"([\w-]+)>=([0-9.]+)", one) for one in requirements)):
            declared.setdefault(found[1], (*found.groups(), extra))
    assert sorted(declared.values()) == sorted(LIBRARIES.values())


def test_the_oldest_lock_is_at_the_floors():
    pins = dict(re.findall(r"([\w-]+)==(\S+)", (ROOT / "requirements-oldest.lock").read_text("utf-8")))
    for package, floor, extra in LIBRARIES.values():
        assert extra == "spark" or release(pins[package])[: len(release(floor))] == release(floor)


def test_the_generated_code_runs_on_the_floors():
    code = "".join(path.read_text("utf-8") for path in (ROOT / "rating_engine" / "generated").glob("*.py"))
    for module, stamp in (("google.protobuf", r"Python Version: (\S+)"), ("grpc", r"GENERATED_VERSION = '(\S+)'")):
        assert max(map(release, re.findall(stamp, code))) <= release(LIBRARIES[module].floor)


def run(folder, code):
    script = f"import sys; sys.path[:0] = ['.', {str(ROOT)!r}]\n{code}"
    return subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("module", "command", "message"),
    [
        ("defusedxml", "convert m.pmml -o m.json", "needs defusedxml: pip install 'rating-engine[export]'"),
        ("yaml", "build . -o m.json", "needs pyyaml: pip install 'rating-engine[export]'"),
        ("pydantic", "convert m.pmml -o m.json", "needs pydantic: pip install 'pydantic>=2.8'"),
    ],
)
def test_a_missing_library_gets_one_sentence(tmp_path, module, command, message):
    (tmp_path / "m.pmml").touch()
    ran = run(tmp_path, f"sys.modules[{module!r}] = None; from exporter.cli.main import main; main({command.split()})")
    assert ran.returncode == 2
    assert ran.stderr.count("\n") == 1 and message in ran.stderr


def pretend(folder, package, version):
    """Puts the record of another release ahead of the installed one's."""
    record = folder / f"{package}-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n", "utf-8")


def test_an_old_library_that_fails_to_import_gets_one_sentence(tmp_path):
    pretend(tmp_path, "pydantic", "1.10.2")
    (tmp_path / "pydantic.py").touch()
    ran = run(tmp_path, "from rating_engine.cli.main import main; main(['check', 'pydantic.py'])")
    message = "rating-engine needs pydantic 2.8 or later, and this is 1.10.2: pip install 'pydantic>=2.8'"
    assert (ran.returncode, ran.stderr) == (2, f"Error: {message}\n")


def test_an_old_fitting_library_stops_only_its_own_exports(tmp_path):
    pretend(tmp_path, "statsmodels", "0.13.5rc1")
    code = """
import statsmodels.api as sm, exporter, rating_engine
rating_engine.load
try:
    exporter.export(sm.OLS([1, 2, 4], [1, 2, 3]).fit(), None)
except exporter.ExportError as error:
    print(error)
"""
    assert run(tmp_path, code).stdout.startswith("rating-engine needs statsmodels 0.14 or later, and this is 0.13.5rc1")
