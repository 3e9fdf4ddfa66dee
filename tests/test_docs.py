"""Runs the examples on every page, in order, as a reader would."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.M | re.S)


def script_of(page):
    lines = []
    for language, title, code in BLOCK.findall(page.read_text("utf-8")):
        if title:
            file = f"__import__('pathlib').Path({title!r})"
            lines.append(f"{file}.parent.mkdir(parents=True, exist_ok=True); {file}.write_text({code!r}, 'utf-8')")
        elif language == "sh":
            lines.append(f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)")
        elif language == "python":
            lines.append(code)
    return "\n".join(lines)


@pytest.mark.system
@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    with subprocess.Popen(
        [sys.executable, "-c", script_of(page)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as run:
        try:
            printed = run.communicate(timeout=400)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)  # a page may have started a server
    assert run.returncode == 0, printed[-5000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
