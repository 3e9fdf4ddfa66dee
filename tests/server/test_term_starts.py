"""The policy chooses its version, and a plan names the fields that it ignores."""

import json
from datetime import date
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

import exporter
import rating_engine
from rating_engine.client import ServiceError
from rating_engine.client.books import from_ipc, to_ipc
from rating_engine.errors import PlanError, PolicyError, RatingError
from rating_engine.parity.reference import Reference
from rating_engine.plan.plans import parse_plan, read_plan
from tests.server.plans import write
from tests.server.running import serve
from tests.server.test_publishing import run

MARCH, SEPTEMBER = {"start": "2027-03-01"}, {"start": "2027-09-01"}
JANUARY_PRICE, JULY_PRICE = Decimal("867.93"), Decimal("967.93")


def dated(name, version, **more):
    day, price = {"jan": ("01", JANUARY_PRICE), "jul": ("07", JULY_PRICE)}[version]
    return {
        "format_version": 2 if more else 1,
        "name": name,
        "version": version,
        "effective": {"new_business": f"2027-{day}-01", "renewal": f"2027-{day}-15"},
        "inputs": [{"name": "begins", "column": "start", "type": "date"}],
        "steps": [{"name": "premium", "formula": f"round({price}, 2)"}],
    } | more


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("terms")
    for version in ("jan", "jul"):
        write(folder / "plans" / f"motor-{version}.pb", dated("motor", version, term_start="begins"))
        write(folder / "plans" / f"free-{version}.json", dated("free", version, term_start="none", ignores=["version"]))
    write(folder / "plans" / "mixed-jan.json", dated("mixed", "jan"))
    write(folder / "plans" / "mixed-jul.json", dated("mixed", "jul", term_start="begins"))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder / "plans", "--journal", folder / "journal", "--max-batch-policies", 3) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.mark.parametrize("plan", ["motor", "mixed"])
def test_the_terms_start_chooses_and_a_date_that_disagrees_is_refused(client, plan):
    assert [client.quote(each, plan)["premium"] for each in (MARCH, SEPTEMBER)] == [JANUARY_PRICE, JULY_PRICE]
    assert client.quote({"start": date(2027, 7, 10)}, plan, renewal=True)["premium"] == JANUARY_PRICE
    assert client.quote(MARCH, plan, effective_date="2027-03-01")["premium"] == JANUARY_PRICE
    assert client.quote(MARCH, plan, version="jul")["premium"] == JULY_PRICE
    for policy, day in ((MARCH, "2027-09-01"), (SEPTEMBER, "2027-03-01"), (MARCH, "2027-03-02")):
        with pytest.raises(ServiceError, match=f"effective_date: is {day}, but the term starts on {policy['start']}"):
            client.quote(policy, plan, effective_date=day)
    with pytest.raises(ServiceError, match="covers 2026-12-31"):
        client.quote({"start": "2026-12-31"}, plan)
    for policy, code in (({}, "missing"), ({"start": "01/03/2027"}, "wrong_type")):
        with pytest.raises(PolicyError) as caught:
            client.quote(policy, plan)
        assert (caught.value.field, caught.value.code) == ("start", code)


def test_a_plan_with_no_term_start_needs_an_effective_date(client):
    assert client.quote(MARCH | {"version": 3}, "free", effective_date="2027-09-01")["premium"] == JULY_PRICE
    with pytest.raises(ServiceError, match="free is dated"):
        client.quote(MARCH, "free")
    assert (client.describe("free").term_start, client.describe("motor").term_start) == ("", "start")


@pytest.mark.parametrize("misplaced", [{"renewal": True}, {"renewal": False}, {"version": "jan"}])
def test_an_option_inside_the_policy_is_refused(client, misplaced):
    with pytest.raises(PolicyError, match=f"{next(iter(misplaced))}: chooses the version"):
        client.quote(MARCH | misplaced, "motor")
    scored = client.score(pl.DataFrame([MARCH | misplaced, MARCH]), "motor")
    assert scored["premium"].to_list() == [None, JANUARY_PRICE]


@pytest.mark.parametrize("options", [{}, {"effective_date": "2027-02-01"}])
def test_each_policy_of_a_batch_or_a_book_is_checked_and_the_journal_replays(server, client, folder, options):
    days = ["2026-05-01", "2027-03-01", "2027-09-01", "2027-09-02", None, "2027-06-30"]
    policies, expected = [{"start": day} for day in days], [None, JANUARY_PRICE, None, None, None, JANUARY_PRICE]
    answers = client.quote_batch(iter(policies), "motor", **options)
    assert [None if isinstance(each, PolicyError) else each["premium"] for each in answers] == expected
    assert str(answers[2]) == "start: 2027-09-01 falls under motor jul, and this call is priced by motor jan"
    reply = server.http("/v1/plans/motor/quote-batch", options | {"policies": policies[:3]})[1]
    assert [each["status"] for each in reply["results"]] == ["invalid", "priced", "invalid"]

    text, query = pl.DataFrame(policies), "".join(f"?{name}={value}" for name, value in options.items())
    typed = text.select(pl.col("start").str.to_date())
    mixed = typed.to_pandas().astype(object)
    mixed.loc[1, "start"], mixed.loc[4, "start"] = days[1], None
    books = [text, typed, typed.cast(pl.Datetime("ns")), text.cast(pl.Categorical)]
    results = [client.score(book, "motor", **options) for book in books]
    results.append(pl.DataFrame(client.score(mixed, "motor", **options)))
    for table in (
        *(book.to_arrow() for book in books[:3]),
        pa.concat_tables([typed[:1].to_arrow(), typed[1:].to_arrow()]),
    ):
        results.append(pl.DataFrame(from_ipc(server.http(f"/v1/plans/motor/score{query}", to_ipc(table))[1])))
    for scored in results:
        assert scored["premium"].to_list() == expected
        assert scored["status"].to_list() == ["priced" if each else "invalid" for each in expected]
        assert scored["error"][2] == str(answers[2])
    replayed = run("replay", folder / "journal", "--plans", folder / "plans")
    assert replayed.exit_code == 0, replayed.output


MANUAL = """
name: motor
effective: 2027-01-01
inputs:
  start_date: date
  alarm: {type: boolean, default: no}
  cars: {ignores: [colour], fields: {value: number, extra: {type: number, default: 0}}}
steps:
  premium: round(sum(cars.value) + sum(cars.extra) + (0 if alarm else 10), 2)
"""


def build(tmp_path, heading):
    (tmp_path / "plan.yaml").write_text(heading + MANUAL)
    return exporter.build(tmp_path)


@pytest.mark.parametrize(
    ("heading", "words"),
    [
        ("", "term_start: is needed in a dated plan.*start_date"),
        ("term_start: alarm", "must be a required date input"),
        ("term_start: none\nignores: [Alarm]", "cannot be ignored"),
    ],
)
def test_a_dated_manual_states_its_term_start(tmp_path, heading, words):
    with pytest.raises(RatingError, match=words):
        build(tmp_path, heading)


def test_a_stored_plan_that_does_not_state_it_loads_as_version_1():
    assert rating_engine.load(parse_plan(dated("motor", "jan"))).plan.format_version == 1
    assert parse_plan(dated("motor", "jan")).replace(term_start="begins").format_version == 2
    with pytest.raises(PlanError, match="term_start"):
        parse_plan(dated("motor", "jan", term_start="start"))


def test_ignored_fields_are_not_taken_for_misspellings_by_any_interface(tmp_path):
    build(tmp_path, "term_start: start_date\nignores: [quote_id]").save(tmp_path / "motor.pb")
    plan = read_plan(tmp_path / "motor.pb")
    engine, policy = rating_engine.load(plan), {"start_date": "2027-03-01", "cars": [{"value": 5, "colour": "red"}]}
    sent, misspelt = policy | {"quote_id": "Q1"}, policy | {"quote_id": "Q1", "alram": True}
    assert engine.quote(sent)["premium"] == Reference(plan).quote(sent)["premium"] == 15
    assert engine.score(pl.DataFrame([sent]))["premium"].to_list() == [15]
    for quote in (engine.quote, Reference(plan).quote):
        with pytest.raises(PolicyError, match="alram"):
            quote(misspelt)
    (tmp_path / "book.jsonl").write_text("\n".join(map(json.dumps, [policy | {"alarm": True}, sent, misspelt])))
    run("score", tmp_path / "motor.pb", tmp_path / "book.jsonl", "-o", tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["premium"].to_list() == [5, 15, None]
