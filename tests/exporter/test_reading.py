import json

import pytest
from click.testing import CliRunner

import exporter
import rating_engine
from exporter.cli.main import main
from rating_engine.plan.plans import parse_plan
from tests.exporter.sources.pmml_files import TEXT, level, pmml, table
from tests.plan.documents import full_document

FACTORS = "variable,level,factor\nage,18-24,2\nage,25+,1\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def convert(arguments):
    return CliRunner().invoke(main, ["convert", *arguments.split()])


@pytest.mark.parametrize("name", ["motor.json", "motor.pb"])
def test_a_saved_plan_opens_again_as_it_is(name, capsys):
    (plan := parse_plan(full_document())).save(name)
    assert exporter.read(name) == plan and not capsys.readouterr().out
    with pytest.raises(exporter.ExportError, match="is a plan already"):
        exporter.read(name, exposure="years")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("model.pkl", "", "must be one of .json, .pb, .rds"),
        ("policy.json", '{"age": 30}', "neither a plan"),
        ("akur8.json", '{"linkType": "LOG", "coefficients": {"a": {"1": 1, "1": 2}}}', "gives '1' more than once"),
        ("akur8.json", '{"linkType": "LO', "is cut off"),
        ("absent.json", None, "No such file"),
        ("absent.pmml", None, "No such file"),
        ("book.xlsx", "not a workbook", "the workbook cannot be read"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(folder, name, content, words):
    if content is not None:
        (folder / name).write_text(content)
    with pytest.raises(rating_engine.RatingError) as caught:
        exporter.read(name, scale="multipliers")
    assert name in str(caught.value) and words in str(caught.value)


def test_convert_saves_what_read_returns_and_prints_its_tail_rules(folder):
    (folder / "f.csv").write_text(FACTORS)
    result = convert("f.csv -o p.pb --name rate --scale multipliers --base 100 --bands age=integer --exposure years")
    assert result.exit_code == 0 and "below: refused; above: open" in result.output
    plan = exporter.read(
        "f.csv", name="rate", scale="multipliers", base=100, bands={"age": "integer"}, exposure="years"
    )
    assert exporter.read("p.pb") == plan and plan.content_hash in result.output
    assert rating_engine.load("p.pb").quote({"age": 20, "years": 0.5})["rate"] == pytest.approx(100)
    assert convert("p.pb -o p.json").exit_code == 0 and exporter.read("p.json") == plan


def test_convert_passes_on_the_options_of_akur8_and_pmml(folder):
    model = {"linkType": "LOG", "intercept": 3, "coefficients": {"x": {"1": 9}, "y": {"1": 2, "5": 4}}, "rows": 9}
    (folder / "a.json").write_text(json.dumps(model))
    (folder / "s.json").write_text(json.dumps({"x": {"knots": [0, 0, 1, 1], "coefficients": [0, 1], "degree": 1}}))
    assert convert("a.json -o p.json --numeric y --splines s.json --ignore rows --quiet").output == ""
    assert rating_engine.load("p.json").quote({"x": 0, "y": 4})["model"] == pytest.approx(12)
    (folder / "m.xml").write_text(pmml(table(level("region", "S", 1), intercept=5), data={"region": (TEXT, "")}))
    assert convert("m.xml -o p.json --level region=N").exit_code == 0
    assert rating_engine.load("p.json").quote({"region": "N"})["model"] == 5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("f.csv -o p.json", "say with scale"),
        ("f.csv -o p.yaml", "must end in .json or .pb"),
        ("f.csv -o p.json --bands age", "VARIABLE=RULE"),
        ("f.csv -o p.json --ignore age", "ignore is not an option for factor tables"),
        ("f.csv -o p.json --name 2nd", "try '_2nd'"),
        ("a.json -o ./a.json", "would be lost"),
    ],
)
def test_convert_exits_with_2_and_writes_nothing_when_it_cannot_run(folder, arguments, words):
    (folder / "f.csv").write_text(FACTORS)
    (folder / "a.json").write_text('{"linkType": "LOG", "intercept": 1, "coefficients": {}}')
    result = convert(arguments)
    assert result.exit_code == 2 and words in result.output
    assert sorted(path.name for path in folder.iterdir()) == ["a.json", "f.csv"]
