from textwrap import dedent

import pytest

import exporter
from exporter.authoring.mistakes import BuildError


@pytest.fixture
def build(tmp_path):
    """Builds a manual from its YAML, which gains a name as line 1, and the CSV files given."""

    def build(text, **tables):
        (tmp_path / "plan.yaml").write_text("name: test" + dedent(text), encoding="utf-8")
        for name, rows in tables.items():
            (tmp_path / f"{name}.csv").write_text(rows, encoding="utf-8")
        return exporter.build(tmp_path)

    return build


@pytest.fixture
def mistakes(build):
    def mistakes(text, **tables):
        with pytest.raises(BuildError) as raised:
            build(text, **tables)
        return [str(fault) for fault in raised.value.faults]

    return mistakes
