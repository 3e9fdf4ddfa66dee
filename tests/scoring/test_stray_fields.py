import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rating_engine import PolicyError
from rating_engine.parity import Reference
from tests.parity.agreement import answer
from tests.scoring.doors import everywhere, frames_of, premiums, price
from tests.scoring.plans import ALARM, FLEET, POINTS, load

INCIDENT = {"driver": "a", "points": 4}
SOUND = {"discount": None, "drivers": [{"id": "a", "load": None}], "incidents": None}


@pytest.mark.parametrize("twin", ["Alarm", "ALARM ", "Sum Insured", "SumInsured"])
def test_a_second_spelling_of_an_input_is_refused(twin):
    engine, policy = load(ALARM), {"policy": "B", "sum_insured": 100, "alarm": None}
    assert everywhere(engine, [policy | {"alarms_fitted": 2}]) == ["100"]
    for evaluator in (engine, engine, Reference(engine.plan)):
        assert price(answer(evaluator, policy | {twin: "yes"})) == f"unknown_field {twin}"
    for frame in frames_of([policy | {twin: "yes"}]):
        with pytest.raises(PolicyError, match=f"{twin}: is a second spelling of"):
            engine.score(frame)


def test_a_second_spelling_of_an_items_field_is_refused():
    engine, policy = load(FLEET), {"vehicles": [{"id": "A", "value": 1, "Value": 1000}]}
    assert price(answer(engine, policy)) == "unknown_field vehicles[0].Value"
    for frame in frames_of([policy]):
        # Older Polars wraps what a lazy query raises.
        raised = (PolicyError, pl.exceptions.ComputeError) if isinstance(frame, pl.LazyFrame) else PolicyError
        with pytest.raises(raised, match=r"vehicles\.Value: is a second spelling of value"):
            premiums(engine, frame)


def driver(**fields):
    return {"drivers": [{"id": "a", "load": None} | fields]}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (driver(incidents=[INCIDENT]), "unknown_field drivers[0].incidents"),
        (driver(incidents=[INCIDENT]) | {"incidents": []}, "unknown_field drivers[0].incidents"),
        (driver(incidents=[{"points": 2}]) | {"incidents": [INCIDENT]}, "unknown_field drivers[0].incidents"),
        (driver(incidents=INCIDENT), "unknown_field drivers[0].incidents"),
        (driver(discount=10), "unknown_field drivers[0].discount"),
        (driver(discount="10") | {"discount": " "}, "unknown_field drivers[0].discount"),
        ({"load": 5}, "unknown_field load"),
        (INCIDENT, "unknown_field driver"),
        (driver(incidents=[INCIDENT]) | {"incidents": [INCIDENT]}, "104"),
        (driver(incidents=1) | {"incidents": [INCIDENT]}, "104"),
        (driver(incidents=[], discount=None), "100"),
        (driver(discount=3) | {"discount": 10}, "90"),
        (driver(load=7) | {"load": 5}, "107"),
        ({"id": "P1", "points": 0, "load": None}, "100"),
    ],
)
def test_an_input_at_the_wrong_depth_is_refused_unless_it_is_also_at_its_own(changes, expected):
    assert everywhere(load(POINTS), [SOUND | changes]) == [expected]


def test_a_list_sent_only_inside_another_is_refused():
    policy = {"discount": 0} | driver(incidents=[INCIDENT])
    assert everywhere(load(POINTS), [policy]) == ["unknown_field drivers[0].incidents"]


def test_only_the_rows_with_a_misplaced_input_are_refused():
    sound, lost = SOUND | driver(discount=None), SOUND | driver(discount=1)
    engine, policies = load(POINTS), [sound, lost, sound | {"drivers": None}, sound] * 1500
    table = pa.Table.from_pylist(policies)
    for frame in (pa.concat_tables([table[:3001], table[3001:]]), pl.DataFrame(table), pd.DataFrame(policies)):
        found = [one.partition(":")[0] for one in premiums(engine, frame)]
        assert found == ["100", "drivers[0].discount", "drivers", "100"] * 1500
    assert engine.score_book(table).refusals[("drivers.discount", "unknown_field")] == 1500
