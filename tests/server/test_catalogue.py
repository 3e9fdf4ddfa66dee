import pytest

from rating_engine.client import PlanId, ServiceError
from rating_engine.server.catalogue import Catalogue, Version
from rating_engine.server.http_methods import Options


def version(label, new_business="", renewal="", state="active", name="motor", content=None):
    return Version(PlanId(name, label, content or f"{name}-{label}"), new_business, renewal or new_business, state)


DATED = Catalogue(
    [
        version("jul", "2027-07-01", "2027-08-01"),
        version("jan", "2027-01-01", "2027-02-01"),
        version("apr", "2027-04-01", state="withdrawn"),
        version("oct", "2027-10-01", state="staged"),
    ]
)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"effective_date": "2027-01-01"}, "jan"),
        ({"effective_date": "2027-06-30"}, "jan"),
        ({"effective_date": "2027-07-01"}, "jul"),
        ({"effective_date": "2027-07-31", "renewal": True}, "jan"),
        ({"effective_date": "2027-08-01", "renewal": True}, "jul"),
        ({"effective_date": "2030-01-01"}, "jul"),
        ({"effective_date": "2030-01-01", "version": "jan"}, "jan"),
        ({"version": "apr"}, "apr"),
        ({"content_hash": "motor-apr"}, "apr"),
        ({"content_hash": "motor-oct"}, "oct"),
    ],
)
def test_a_date_or_a_pin_chooses_the_version(options, expected):
    assert DATED.choose(Options(**options)).id.version == expected


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({}, "INVALID_ARGUMENT", "motor is dated"),
        ({"effective_date": "2026-12-31"}, "NOT_FOUND", "the first starts on 2027-01-01"),
        ({"effective_date": "2027-01-31", "renewal": True}, "NOT_FOUND", "the first starts on 2027-02-01"),
        ({"effective_date": "01/07/2027"}, "INVALID_ARGUMENT", "YYYY-MM-DD"),
        ({"effective_date": "2027-02-30"}, "INVALID_ARGUMENT", "YYYY-MM-DD"),
        ({"effective_date": "20270701"}, "INVALID_ARGUMENT", "YYYY-MM-DD"),
        ({"plan": "home"}, "NOT_FOUND", "the server holds 'motor'"),
        ({"version": "may"}, "NOT_FOUND", "no version 'may'"),
        ({"content_hash": "beef"}, "NOT_FOUND", "no plan has"),
        ({"content_hash": "motor-jan", "version": "jul"}, "INVALID_ARGUMENT", "belongs to motor jan"),
        ({"content_hash": "motor-jan", "plan": "home"}, "INVALID_ARGUMENT", "belongs to motor jan"),
    ],
)
def test_nothing_is_guessed(options, status, words):
    with pytest.raises(ServiceError, match=words) as caught:
        DATED.choose(Options(**options))
    assert caught.value.status == status


def test_an_undated_plan_gives_its_highest_version_that_is_not_withdrawn():
    catalogue = Catalogue([version("2.10"), version("2.9"), version("3", state="withdrawn")])
    assert catalogue.choose(Options()).id.version == "2.10"


def test_labels_rank_as_people_read_them():
    labels = [
        "1.9",
        "2.0-dev",
        "2.0-alpha",
        "2.0-beta.2",
        "2.0-rc1",
        "2.0RC2",
        "2.0-rc10",
        "2.0",
        "2.0-precise",
        "2.0.1",
    ]
    labels += ["2.0a", "2.1-rc1", "2.10"]
    assert [each.id.version for each in Catalogue(map(version, reversed(labels))).versions] == labels


def test_what_is_in_force_is_todays_rates_and_later_ones():
    def labels(catalogue, day):
        return {each.id.version for each in catalogue.in_force(day)}

    assert labels(DATED, "2026-01-01") == labels(DATED, "2027-07-31") == {"jan", "jul"}
    assert labels(DATED, "2027-08-01") == {"jul"}
    assert labels(Catalogue([version("1"), version("2"), version("3", state="candidate")]), "2027-01-01") == {"2"}


def test_the_name_is_needed_among_several_plans():
    with pytest.raises(ServiceError, match="'home', 'motor'"):
        Catalogue([version("1"), version("1", name="home")]).choose(Options())


def test_a_plan_whose_versions_are_all_withdrawn_needs_a_pin():
    catalogue = Catalogue([version("1", state="withdrawn")])
    assert catalogue.choose(Options(version="1")).id.version == "1"
    with pytest.raises(ServiceError, match="withdrawn"):
        catalogue.choose(Options())


@pytest.mark.parametrize(
    ("held", "new", "words"),
    [
        (version("1"), version("1", content="other"), "other content"),
        (version("1", state="withdrawn"), version("1", content="other"), "other content"),
        (version("1.1"), version("1.01"), "neither higher nor lower"),
        (version("1"), version("2", "2027-01-01"), "only one"),
        (version("1", "2027-01-01"), version("2", "2027-01-01", "2027-03-01"), "for new_business"),
        (version("1", "2027-01-01", "2027-03-01"), version("2", "2027-03-01"), "for renewal"),
    ],
)
def test_conflicts(held, new, words):
    assert words in new.conflict(held)


def test_a_correction_may_take_the_dates_of_a_withdrawn_version():
    assert version("2", "2027-01-01").conflict(version("1", "2027-01-01", state="withdrawn")) == ""
