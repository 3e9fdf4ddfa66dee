"""Builds each manual of docs/recipes.md, which runs its test quotes."""

import re

import pytest
from click.testing import CliRunner

import exporter
from exporter.cli.main import main
from tests.test_docs import BLOCK, ROOT


@pytest.fixture
def built(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "recipes.md").read_text("utf-8")
    for _, title, text in BLOCK.findall(page):
        if title:
            (tmp_path / title).parent.mkdir(exist_ok=True)
            (tmp_path / title).write_text(text, "utf-8")
    return [
        CliRunner().invoke(main, command.split()) for command in re.findall(r"^rating-export (build .*)", page, re.M)
    ]


def test_each_recipe_passes_its_test_quotes_and_a_diff_shows_only_the_exceptions(built):
    assert [result.output for result in built if result.exit_code] == []
    assert ["passed" in result.output for result in built] == [False, *[True] * 5]
    assert [(one.kind, one.name) for one in exporter.diff("home.json", "home-ca.json")] == [
        ("plan", "home-ca"),
        ("input", "credit_score"),
        ("table", "deductible_factor"),
        ("step", "credit_factor"),
        ("step", "assessment"),
    ]
