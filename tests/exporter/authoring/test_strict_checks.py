"""Slips that would give wrong prices stop the build, and the ordinary work that looks like them does not."""

import json
import math
import random
import warnings
from decimal import Decimal

import pytest
from click.testing import CliRunner

import exporter
import rating_engine
from exporter import builder
from exporter.authoring.mistakes import ManualWarning
from exporter.cli.main import main
from rating_engine.plan.files import parse_plan
from rating_engine.plan.schema import Input
from tests.exporter.authoring.test_models import exported, term

REGIONS = "r: {type: text, values: [North, South]}"
USES = "t: {keys: [use], rows: [[use, f], [Private, 1], [Taxi, 2]]}"
ZONES = "z: {keys: [zip], values: {zone: {type: text}}, rows: [[zip, zone], [a, Coast], [b, Inland]]}"
RATES = "rate: {keys: [coverage], rows: [[coverage, f], [Fire, 5], ['*', 1]]}"
SHARED = "t: {file: t.csv, keys: [r]}"
PREFIXES = "t: {keys: {zip: prefix}, rows: [[zip, f], ['010', 240], ['100', 900]]}"
LISTS = ["drivers: {fields: {age: integer}}", "vehicles: {fields: {age: integer}}"]
AGES = "t: {keys: {age: range}, rows: [[age, f], [0-24, 2], [25+, 1]]}"


def manual(inputs, tables, steps, rule="", sets=()):
    rules = [f"no:\n    {rule}\n    message: Not wanted."] if rule else []
    text = ""
    for title, entries in {"sets": sets, "inputs": inputs, "tables": tables, "steps": steps, "rules": rules}.items():
        entries = [entries] if isinstance(entries, str) else entries
        text += f"\n{title}:" + "".join(f"\n  {entry}" for entry in entries) if any(entries) else ""
    return text


def shared(*levels):
    return "r,f\n" + "".join(f"{level},{index + 1}\n" for index, level in enumerate(levels))


NEVER_MATCHES = {
    "step_text": (
        manual(
            "age: integer",
            "u: {keys: [band], rows: [[band, f], [Young, 5], ['*', 1]]}",
            ['band: ("young" if age < 25 else "adult")', "y: round(100 * u, 2)"],
        ),
        "no row for 'young', which band can be; did you mean 'Young'?",
    ),
    "a step with other words": (
        manual(
            "age: integer",
            "u: {keys: [band], rows: [[band, f], [Young, 5], ['*', 1]]}",
            ['band: ("junior" if age < 25 else "adult")', "y: u"],
        ),
        "band 'Young' can never match, and nothing matches 'junior', 'adult'",
    ),
    "literal_key": (manual("x: number", RATES, 'y: x * rate("fire")'), "no row for 'fire'; did you mean 'Fire'?"),
    "a literal key in found": (manual("", RATES, 'y: found(rate("Frie"))'), "did you mean 'Fire'?"),
    "a literal key without a row": (manual("", USES, 'y: t("Bus")'), "the choices are 'Private', 'Taxi'"),
    "a literal key with a fallback": (
        manual("", USES[:-1] + ", fallback: 1}", 'y: t("Taxis") + t("Private")'),
        "did you mean 'Taxi'?",
    ),
    "rule_on_table_text": (
        manual("zip: text", ZONES, "y: 100", 'decline_if: z.zone == "coast"'),
        "z.zone is never 'coast'; did you mean 'Coast'?",
    ),
    "not in": (manual("zip: text", ZONES, 'y: z.zone not in ["Coast", "Hills"]'), "z.zone is never 'Hills'"),
    "through two steps": (manual("zip: text", ZONES, ["a: z", "b: a", 'y: ("Shore" != b)']), "b is never 'Shore'"),
    "rule_typo": (manual("use: text", USES, "y: t", 'decline_if: use == "Txai"'), "did you mean 'Taxi'?"),
    "a referral that has no rate": (
        manual("use: text", USES, "y: t", 'refer_if: use == "Cab"'),
        "'Cab', which table t (plan.yaml) does not list",
    ),
    "beside a star": (
        manual("use: text", USES.replace("Private", "'*'"), "y: t", 'decline_if: use == "Txai"'),
        "use is spelled 'Txai' in no but 'Taxi' in table t",
    ),
    "a table in a branch": (manual("use: text", USES, 'y: 9 if use == "Privat" else t'), "'Privat' in y but 'Private'"),
    "two comparisons": (manual("use: text", "", ['a: use == "Taxi"', 'b: use == "Txai"']), "use one spelling"),
    "two tables": (
        manual("use: text", [USES, "u: {keys: [use], rows: [[use, f], [Txai, 2], ['*', 1]]}"], "y: t * u"),
        "use 'Txai' can never match; did you mean 'Taxi'?",
    ),
    "a default": (
        manual("use: {type: text, default: Txai}", USES.replace("Private", "'*'"), "y: t"),
        "'Txai' in its default",
    ),
    "constant_typo": (manual(REGIONS, "", ['loaded: ("Nrth")', "y: 2 if r == loaded else 1"]), "did you mean 'North'?"),
    "one branch of a step": (
        manual([REGIONS, "b: boolean"], "", ['home: ("Nrth" if b else "South")', "y: r == home"]),
        "did you mean 'North'?",
    ),
    "a declared value": (manual(REGIONS, "", 'y: r == "Nroth"'), "did you mean North?"),
    "a member of a set": (manual("", "", ["for c in [fire]:", '  <c>: ("<c>" == "Fire")']), "did you mean 'fire'?"),
    "two inputs": (manual([REGIONS, "s: {type: text, values: [N, S]}"], "", "y: r == s"), "no value in common"),
    "a number": (manual("d: {type: integer, values: [250, 500]}", "", "y: d == 205"), "the choices are '250', '500'"),
    "a number's row": (
        manual(
            "d: {type: integer, values: [250, 500]}",
            "t: {keys: [d], rows: [[d, f], [250, 1], [5000, 2], ['*', 3]]}",
            "y: t",
        ),
        "d '5000' can never match, and nothing matches '500'",
    ),
    "one row of a grid": (
        manual(
            [REGIONS, "k: text"],
            "t: {keys: [r, k], rows: [[r, k, f], [South, a, 1], [North, a, 1], [North, b, 1], [Suoth, b, 2]]}",
            "y: t",
        ),
        "r 'Suoth' can never match; did you mean 'South'?",
    ),
    "prefix_length": (manual("zip: text", PREFIXES, "y: t"), "give the input zip its length"),
    "a prefix that is too long": (
        manual("zip: {type: text, length: 3}", PREFIXES.replace("'100'", "'1000'"), "y: t"),
        "'1000' can never match: zip has 3 characters",
    ),
    "a code without its zero": (
        manual("zip: {type: text, length: 5}", "t: {keys: [zip], rows: [[zip, f], [1001, 2], ['*', 1]]}", "y: t"),
        "give the key digits: 5",
    ),
    "a short literal": (manual("zip: {type: text, length: 5}", "", 'y: zip in ["75001", "1001"]'), "never '1001'"),
}


@pytest.mark.parametrize(("text", "mistake"), NEVER_MATCHES.values(), ids=NEVER_MATCHES)
def test_text_that_can_never_match_stops_the_build(mistakes, text, mistake):
    [found] = mistakes(text)
    assert mistake in found


def test_text_is_carried_from_one_table_to_the_next(mistakes):
    tables = [
        "t: {keys: [zip], values: {terr: {type: text}}, rows: [[zip, terr], [a, '01'], [b, north], [c, '2']]}",
        "u: {keys: {terr: {of: t.terr}}, rows: [[terr, f], ['1', 2], [North, 3], [2, 4], ['*', 1]]}",
    ]
    assert mistakes(manual("zip: text", tables, "y: u")) == [
        "plan.yaml, line 8: y: table u (plan.yaml) has no row for '01', which t.terr can be; did you mean '1'?",
        "plan.yaml, line 8: y: table u (plan.yaml) has no row for 'north', which t.terr can be; did you mean 'North'?",
    ]


@pytest.mark.parametrize("rows", [("Suoth", "*"), ("Suoth",), ("Sth", "West", "*"), ("S", "East", "*"), ("Sud", "*")])
def test_a_misspelt_row_of_a_file_is_named(mistakes, rows):
    [found] = mistakes(manual(REGIONS, SHARED, "y: t"), t=shared("North", *rows))
    assert found.startswith(f"plan.yaml, line 5: table t (t.csv), row 3: r '{rows[0]}' can never match")
    assert "'South'" in found


def test_any_one_slip_in_a_level_is_found(mistakes):
    levels, draw = ["Private", "Commercial", "Agricultural", "Driving school", "Haulage"], random.Random(7)
    for _ in range(25):
        level = draw.choice(levels)
        at = draw.randrange(1, 5)
        head, letter, tail = level[:at], level[at], level[at + 1 :]
        slips = [head + tail, head + letter * 2 + tail, f"{head}z{tail}", head + tail[0] + letter + tail[1:]]
        slip = draw.choice([one for one in slips if one != level])
        text = manual("r: text", SHARED, "y: t", f'decline_if: r == "{slip}"')
        [found] = mistakes(text, t=shared(*levels, *draw.choice([(), ("*",)])))
        assert repr(slip) in found
        assert repr(level) in found


ORDINARY = {
    "a value that is meant for the star": manual("", RATES, 'y: rate("Fire") + rate("Theft")'),
    "a switch in a loop": manual("", "", ["for c in [fire, theft]:", '  <c>: 2 if "<c>" == "fire" else 1']),
    "a row that only some members have": manual(
        "", USES, ["for c in [Taxi, Private, Bus]:", '  <c>: t("<c>") if found(t("<c>")) else 0']
    ),
    "a level that is priced apart": manual("use: text", USES, 'y: 9 if use == "Bus" else t'),
    "neighbouring codes": manual(
        "k: text",
        "t: {keys: [k], rows: [[k, f], [Class A, 1], [Zone 3, 1], [East, 1], [A+, 1], [NY, 1], [VII, 1], ['*', 2]]}",
        'y: t * (k in ["Class B", "Zone 4", "West", "A-", "A", "NJ", "VIII"])',
    ),
    "two names that are both listed": manual(
        "k: text", "t: {keys: [k], rows: [[k, f], [Green, 1], [Greene, 2]]}", 'y: t * (k == "Green")'
    ),
    "a remainder": manual("x: integer", "", ["a: x % 12 + x%4 + 100%7 + 10 % (x + 1) + x % -3", 'b: ("10% + a")']),
    "prefixes without zeros": manual("zip: text", PREFIXES.replace("010", "210"), "y: t"),
    "the loop's key given": manual(LISTS, AGES, ["each vehicles:", "  y: max(t(d.age) * t(age) for d in drivers)"]),
    "a policy's table in a loop": manual(
        [*LISTS, "use: text"], USES, ["a: sum(d.age * t for d in drivers)", "b: sum(t for d in drivers)"]
    ),
    "two items' fields": manual(LISTS, "", ["each vehicles:", "  y: count(d for d in drivers if d.age > age)"]),
}


@pytest.mark.parametrize("text", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_work_builds(build, text):
    with warnings.catch_warnings(record=True, action="always") as caught:
        build(text)
    assert [str(one.message) for one in caught if "has no row for age" not in str(one.message)] == []


def test_the_unused_rows_of_a_shared_table_are_a_warning(build):
    with pytest.warns(ManualWarning, match="row 3: r 'East' is never used; the same goes for 'West'"):
        plan = build(manual(REGIONS, SHARED, "y: t"), t=shared("North", "East", "West", "*"))
    assert rating_engine.load(plan).quote({"r": "South"})["y"] == 4


def test_tables_that_punctuate_a_level_differently_are_a_mistake_only_if_a_price_could_be_wrong(build, mistakes):
    text = manual("r: text", [SHARED, "u: {file: u.csv, keys: [r]}"], "y: t * u")
    with pytest.warns(ManualWarning, match="use one spelling"):
        build(text, t=shared("Two to Four"), u=shared("Two-to-Four"))
    assert "did you mean 'Two to Four'?" in mistakes(text, u=shared("Two-to-Four", "*"))[0]


def test_a_risk_that_is_declined_needs_no_rate(build):
    with pytest.warns(ManualWarning, match="'Racing', which table t .* does not list"):
        plan = build(manual("use: text", USES, "y: t", 'decline_if: use == "Racing"'))
    assert rating_engine.load(plan).quote({"use": "Racing"}).status == "declined"


def test_a_length_goes_into_the_plan(build, mistakes):
    plan = build(manual("zip: {type: text, length: 5}", PREFIXES, "y: t"))
    assert (plan.format_version, plan.inputs[0].length) == (2, 5)
    assert rating_engine.load(plan).quote({"zip": "01001"})["y"] == 240
    assert "zip.length must be" in mistakes(manual("zip: {type: text, length: 0}", PREFIXES, "y: t"))[0]


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("round(x * 10% + fee, 2)", "write 10% as 0.1"),
        ("x * 2.5 % - fee", "write 2.5% as 0.025"),
        ("x * 10%-5", "write 10% as 0.1"),
        ("10% (x + fee)", "write 10% as 0.1"),
        ("round(x * 15%, 2)", "write 15% as 0.15"),
        ("x * fee% + 5", "divide by 100"),
        ("x * <c.load> + fee", "write 10% as 0.1"),
    ],
)
def test_a_percentage_is_not_taken_for_a_remainder(mistakes, formula, advice):
    steps = ["for c in covers:", f"  <c>: {formula}"]
    [found] = mistakes(manual(["x: number", "fee: number"], "", steps, sets="covers: {bi: {load: 10%}}"))
    assert found.endswith(f"% in a formula is a remainder, not a percentage; {advice}")


@pytest.mark.parametrize(
    ("detail", "formula", "expected"),
    [
        ("a + b", "round(<c.x> * 0.01, 2)", Decimal("15.00")),
        ("a + b", "2000 - <c.x>", 500),
        ("a + b", "2 * sum(<k.x> * 2 for k in covers)", 6000),
        ("a + b", "2 * sum(<k.x> for k in covers)", 3000),
        ("a / b", "1 / <c.x>", 0.5),
        ("-3", "<c.x> ** 2", 9),
        ("1 if a > b else 2", "<c.x> * 7", 7),
        ("a > 0 or b > 0", "1 if not <c.x> else 2", 2),
        ("+ 5", "a <c.x>", 1005),
        ("a - b", '("<c.x>")', "a - b"),
    ],
)
def test_a_detail_is_one_value(build, detail, formula, expected):
    steps = ["for c in covers:", f"  <c>: {formula}"]
    plan = build(manual(["a: number", "b: number"], "", steps, sets=f"covers: {{y: {{x: {detail}}}}}"))
    assert rating_engine.load(plan).quote({"a": 1000, "b": 500})["y"] == expected


def test_a_detail_has_brackets_in_a_key_but_not_in_a_file_name(build, tmp_path):
    (tmp_path / "a-b.csv").write_text("k,f\n1000,7\n0,9\n")
    tables = ["for c in covers:", "  <c>: {file: <c.x>.csv, keys: {k: {of: <c.x> * 2, type: integer}}}"]
    plan = build(manual(["a: integer", "b: integer"], tables, "y: t", sets="covers: {t: {x: a-b}}"))
    assert rating_engine.load(plan).quote({"a": 1000, "b": 500})["y"] == 7


@pytest.mark.parametrize(
    ("each", "formula", "mistake"),
    [
        ("vehicles", "max(t for d in drivers)", "table t reads age from outside the loop"),
        ("vehicles", "sum(t * d.age for d in drivers if d.age > 16)", "as in t(age=x.age)"),
        ("drivers", "count(d for d in drivers if t > 1)", "table t reads age from outside the loop"),
        ("vehicles", "count(d for d in drivers if age < 25)", "age is not the item's age"),
    ],
)
def test_a_loop_that_misses_its_item_stops_the_build(mistakes, each, formula, mistake):
    [found] = mistakes(manual(LISTS, AGES, [f"each {each}:", f"  y: {formula}"]))
    assert mistake in found


@pytest.fixture
def model(tmp_path):
    def model(region=(), **changes):
        levels = {"values": ["North", "South"], "unseen": "coefficient"}
        terms = [term("region", [0.0, -27.0, 0.0], levels=levels) | dict(region)]
        models = [{"name": "frequency", "link": "log", "terms": terms}]
        document = exported(inputs=[{"name": "region", "type": "text"}], models=models, cases=[]) | changes
        parse_plan(document).save(tmp_path / "model.json")

    return model


def test_text_is_carried_into_a_models_levels(mistakes, model):
    model()
    text = manual("b: boolean", "", 'region: ("Nort" if b else "South")') + "\nmodels: {m: model.json}"
    [found] = mistakes(text)
    assert "term region of m has no level for 'Nort', which region can be; did you mean 'North'?" in found


def test_a_level_without_claims_stops_the_build(mistakes, model):
    model({"without_claims": [1]}, format_version=2)
    text = "\ninputs: {region: text}\nmodels: {m: model.json}"
    [found] = mistakes(text)
    assert "term region had no claims at 'South'" in found
    assert "rating-export group, override or credibility" in found


@pytest.mark.parametrize(
    "command",
    [
        "override model.json region South=0.8",
        "group model.json region book.csv North South",
        "credibility model.json region book.csv --actual claims --k 10",
    ],
)
def test_each_remedy_for_a_level_without_claims_lets_the_manual_build(build, model, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    model({"without_claims": [1]}, format_version=2)
    (tmp_path / "book.csv").write_text("region,claims\n" + "North,2\nNorth,0\nSouth,0\n" * 10)
    result = CliRunner().invoke(main, [*command.split(), "-o", "mended.json"])
    assert result.exit_code == 0, result.output
    plan = build("\ninputs: {region: text}\nmodels: {m: mended.json}")
    assert rating_engine.load(plan).quote({"region": "South"})["m"] > 0.1


def test_unsupported_coefficients_keep_their_cells_when_an_axis_shrinks(build, tmp_path):
    axes = [
        {"of": "region", "levels": {"values": ["North", "South"]}},
        {"of": "x", "bins": {"edges": [0, 9], "closed": "left"}, "missing": "coefficient"},
    ]
    cross = {"name": "cross", "axes": axes, "coefficients": [1, 2, 3, 4], "blanks": [2], "without_claims": [1]}
    inputs = [{"name": "region", "type": "text"}, {"name": "x", "type": "number", "optional": True}]
    document = exported(format_version=2, inputs=inputs, models=[{"name": "m", "link": "log", "terms": [cross]}])
    (tmp_path / "model.json").write_text(json.dumps(document | {"cases": []}))
    engine = rating_engine.load(build("\ninputs: {region: text, x: number}\nmodels: {m: model.json}"))
    assert engine.quote({"region": "North", "x": 1})["m"] == pytest.approx(math.e)
    with pytest.raises(rating_engine.PolicyError):
        engine.quote({"region": "South", "x": 1})


def test_a_models_history_comes_with_it_once(build, model):
    model(history=[{"operation": "override", "description": "Overrode region."}])
    plan = build("\ninputs: {region: text}\nmodels: {a: model.json, b: model.json}")
    assert [change.operation for change in plan.history] == ["override", "build", "build"]
    assert plan.history[0].description == "Overrode region."


def test_the_builder_and_combine_refuse_the_same_mistakes():
    effects = [builder.levels("use", {"Private": 0.0, "Taxi": 0.5})]
    with pytest.raises(exporter.ExportError, match="did you mean 'Taxi'"):
        declared = Input(name="use", type="text")
        builder.plan("m", effects, link="log", offset='1 if use == "Txai" else 0', inputs=[declared])
    with pytest.raises(exporter.ExportError, match=r"write 10% as 0\.1"):
        exporter.combine([builder.plan("m", effects, link="log")], name="c", steps={"y": "m * 10% + 5"})
