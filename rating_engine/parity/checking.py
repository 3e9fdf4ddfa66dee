"""Parity checks of an engine in this process or of a live server, for the command line and for tests."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import polars as pl
import pyarrow as pa

from rating_engine.batch.options import BookOptions
from rating_engine.batch.reading import read_book
from rating_engine.errors import PolicyError
from rating_engine.parity.books import Allowance, BookComparison, column_types, expected_columns
from rating_engine.parity.boundary import DEFAULT_LIMIT, named_boundary_policies
from rating_engine.parity.cases import case_for
from rating_engine.parity.reference import Reference
from rating_engine.parity.report import WORST, Comparison, Difference, ParityError, Report
from rating_engine.plan.plans import Plan, read_plan
from rating_engine.plan.schema import Case
from rating_engine.results import Quote
from rating_engine.scoring.cases import Mismatch, agrees, answers, mismatches
from rating_engine.scoring.engine import Engine, load

if TYPE_CHECKING:
    from rating_engine.client import Client

Path = str | PathLike[str]


class LocalEngine:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.remarks: tuple[str, ...] = ()

    def answers(self, cases: Sequence[Case]) -> Sequence[Quote | PolicyError]:
        return list(answers(self._engine, cases))

    def score(self, book: pa.Table) -> pl.DataFrame:
        return self._engine.score_book(book).frame


class LiveServer:
    """The server's plan of the same name, as in force on the day that `plan` takes effect."""

    def __init__(self, client: "Client", plan: Plan, served_as: str = "") -> None:
        self._client = client
        self._choice: dict[str, Any] = {"plan": served_as or plan.name}
        if plan.effective:
            self._choice["effective_date"] = plan.effective.new_business
        served = client.describe(**self._choice)
        # Pinned, so that a plan published halfway through cannot mix two versions into one verdict.
        self._choice = {"content_hash": served.content_hash}
        title = " ".join(filter(None, (served.plan, served.version)))
        sameness = "the same content as" if served.content_hash == plan.content_hash else "different content from"
        self.remarks: tuple[str, ...] = (f"The server answers from {title}, which has {sameness} this plan.",)

    def answers(self, cases: Sequence[Case]) -> Sequence[Quote | PolicyError]:
        return self._client.quote_batch([case.policy for case in cases], **self._choice) if cases else []

    def score(self, book: pa.Table) -> pl.DataFrame:
        return pl.DataFrame(self._client.score(book, **self._choice))


Target = LocalEngine | LiveServer


def check_parity(
    plan: Plan | Path,
    book: Path | None = None,
    *,
    expected: str | Sequence[str] = (),
    target: "Engine | Client | str | None" = None,
    served_as: str = "",
    only: Literal["cases", "boundaries"] | None = None,
    limit: int = DEFAULT_LIMIT,
    tolerance: float = 0.0,
    relative_tolerance: float = 0.0,
    reading: BookOptions | None = None,
    worst: int = WORST,
) -> Report:
    """Compares `target` with a book's `expected` columns or, without a book, with the plan's cases and boundaries.

    `target` is an Engine, a Client or a server's `host:port`; by default, this plan in this process.
    """
    plan = plan if isinstance(plan, Plan) else read_plan(plan)
    expected = [expected] if isinstance(expected, str) else expected
    _check_request(book, expected, only, Allowance(tolerance, relative_tolerance))
    with ExitStack() as cleanup:
        tested, reference = _open_target(plan, target, served_as, cleanup), Reference(plan)
        if book is not None:
            columns = expected_columns(reference.analysis.outputs, expected)
            comparison = BookComparison(reference, columns, Allowance(tolerance, relative_tolerance), worst)
            for chunk in read_book(book, plan, reading, extra=column_types(columns)):
                comparison.add(chunk, tested.score(chunk.policies))
            return Report((comparison.result,), tested.remarks)
        comparisons = []
        if only != "boundaries":
            comparisons.append(_compare_cases("The plan's cases", plan.cases, tested, worst))
        if only != "cases":
            policies = named_boundary_policies(reference, limit).items()
            cases = [case for name, policy in policies if (case := case_for(reference, policy, name, portable=False))]
            comparisons.append(_compare_cases("Boundaries, against the reference evaluator", cases, tested, worst))
        return Report(tuple(comparisons), tested.remarks)


def assert_parity(plan: Plan | Path, book: Path | None = None, **options: Any) -> None:
    """`check_parity` as a test: fails with the worst differences."""
    __tracebackhide__ = True
    if not (report := check_parity(plan, book, **options)):
        raise AssertionError(str(report))


def _check_request(book: Path | None, expected: Sequence[str], only: str | None, allowance: Allowance) -> None:
    if not all(0 <= size < math.inf for size in allowance):
        raise ParityError("a tolerance must be a finite number, and not negative")
    if book is None and (expected or any(allowance)):
        raise ParityError("expected columns and tolerances are for a book, and none was given")
    if book is not None and not expected:
        raise ParityError("name the book's column of expected answers, with --expected")
    if book is not None and only:
        raise ParityError(f"a book is compared by itself, so it cannot be narrowed to {only}")


def _open_target(plan: Plan, target: "Engine | Client | str | None", served_as: str, cleanup: ExitStack) -> Target:
    if target is None or isinstance(target, Engine):
        # A plan that fails its own cases is a finding here, not a reason to stop.
        return LocalEngine(target or load(plan, verify=False))
    if isinstance(target, str):
        from rating_engine.client import Client

        return LiveServer(cleanup.enter_context(Client(target)), plan, served_as)
    return LiveServer(target, plan, served_as)


def _compare_cases(title: str, cases: Sequence[Case], tested: Target, keep: int) -> Comparison:
    comparison = Comparison(title, keep, policies=len(cases), values=sum(len(case.expected) for case in cases))
    for number, (case, answer) in enumerate(zip(cases, tested.answers(cases), strict=True), start=1):
        if found := mismatches(case, answer):
            comparison.mismatched += 1
            comparison.record(
                Difference(_size(one.expected, one.actual), case.name or f"case {number}", *one[1:])
                for whole in found
                for one in _by_item(whole)
            )
    return comparison


def _by_item(mismatch: Mismatch) -> Iterator[Mismatch]:
    """Of an output for each item, just the items that differ, named as `cost[S1][B2]`."""
    case, output, expected, actual, tolerance = mismatch
    if not (isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys()):
        yield mismatch
        return
    for item in expected:
        if not agrees(expected[item], actual[item], tolerance):
            yield from _by_item(Mismatch(case, f"{output}[{item}]", expected[item], actual[item], tolerance))


def _size(expected: Any, actual: Any) -> float:
    try:
        return abs(float(actual) / float(expected) - 1)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.inf
