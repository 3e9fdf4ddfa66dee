"""The rating service, with no transport. Each call is answered by the one version that it chose at its start."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import tee
from typing import Any, NamedTuple, NoReturn, Protocol

import pyarrow as pa

from rating_engine import frames
from rating_engine.breakdown import Breakdown
from rating_engine.client.books import to_ipc
from rating_engine.client.errors import ServiceError, bad_request
from rating_engine.errors import PolicyError, RatingError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Input, Step
from rating_engine.result_schema import Answer
from rating_engine.scoring.engine import load
from rating_engine.server import term_starts
from rating_engine.server.arrow import read_book, slices
from rating_engine.server.calls import Call, check_reply_size
from rating_engine.server.catalogue import Choice, Version
from rating_engine.server.journal import Journal
from rating_engine.server.lanes import in_stints
from rating_engine.server.metrics import PlanMetrics, SupervisorState
from rating_engine.server.samples import sample_policy
from rating_engine.server.settings import MAX_ARROW_ROWS, Settings
from rating_engine.server.term_starts import Checks, Sent
from rating_engine.server.versions import ServedVersions
from rating_engine.server.worksheet_size import WorksheetSize
from rating_engine.worksheet import Worksheet

MAX_DESCRIBED_LEVELS = 1_000
_MOST_AT_ONCE = 32  # of a batch's policies; a worksheet may be vast, and goes alone


class ServedPlan:
    """A warmed engine that counts what it answers."""

    def __init__(self, plan: Plan) -> None:
        self._levels = check_plan(plan).levels  # first, while the check made on reading it is still remembered
        self.engine = load(plan)
        self.engine.warm()
        self._widths: dict[bool, int] = {}
        self._width(explain=False)  # PyArrow imports more of itself on first use, which no caller should wait for
        self._metrics = PlanMetrics(plan)
        self._misplaced = term_starts.misplaced_options(plan)
        self._worksheet_size = WorksheetSize(plan)

    def quote(self, policies: Iterable[Mapping[str, Any]], explain: bool, checks: Checks) -> list[Answer]:
        answers: list[Answer] = []
        price = self._explain if explain else self.engine.quote
        for policy in policies:
            try:
                if not policy.keys().isdisjoint(self._misplaced):
                    self.check(policy, checks)
                for label, check in checks.items():
                    if check(policy.get(label)):
                        self._refuse(policy, checks)
                answers.append(price(policy))
            except PolicyError as error:
                answers.append(error.with_traceback(None))  # which would hold this frame in a cycle
        self._metrics.count_answers(answers)
        return answers

    def _explain(self, policy: Mapping[str, Any]) -> Worksheet:
        self._worksheet_size.check(policy)
        return self.engine.explain(policy)

    def check(self, policy: Mapping[str, Any], checks: Checks) -> None:
        """Refuses a policy that this version should not price, and counts nothing."""
        if term_starts.policy_refusals(checks := {**self._misplaced, **checks}, policy):
            self._refuse(policy, checks)

    def _refuse(self, policy: Mapping[str, Any], checks: Checks) -> NoReturn:
        refusals = term_starts.policy_refusals(checks, policy)
        try:
            self.engine.quote(policy)
        except PolicyError as error:  # the plan's own words for a date that is missing or unreadable
            if {each.field for each in refusals} <= {each.field for each in error.refusals}:
                raise
        raise PolicyError(refusals)

    def score(self, call: Call, arrow: bytes, explain: bool, checks: Checks) -> tuple[pa.Table, list[int]]:
        """Scores an Arrow IPC stream a slice at a time, so that it can stop before its results take too much memory.

        Gives the results, and the rows that were refused as `wrong_version`, from 0.
        """
        parts, size, start, wrong = [], 0, 0, list[int]()
        for table in slices(read_book(arrow), self._width(explain)):
            call.check_deadline()
            book = self.engine.score_book(table, explain=explain)
            frame, statuses = book.frame, book.statuses
            if refusals := list(term_starts.book_refusals({**self._misplaced, **checks}, table)):
                frame, refused = term_starts.refusing_rows(frame, refusals)
                wrong += (refused.arg_true() + start).to_list()
                statuses = Counter(dict(frame["status"].value_counts().rows()))
                self._metrics.count_refusals({(each.name, "wrong_version"): each.count() for each in refusals})
            parts.append(frames.like(table, frame))
            check_reply_size(size := size + parts[-1].nbytes)
            start += frame.height
            call.policies += frame.height
            for status, count in statuses.items():
                self._metrics.count_status(status, count)
            self._metrics.count_refusals(book.refusals)
            for note, count in book.notes.items():
                self._metrics.count_note(note.field, note.kind, count)
        return pa.concat_tables(parts).combine_chunks(), wrong  # callers expect one record batch

    def _width(self, explain: bool) -> int:
        """How many values go in and come out for each policy."""
        if explain not in self._widths:
            inputs = self.engine.plan.inputs
            table = read_book(to_ipc(pa.table({each.label: pa.nulls(1) for each in inputs})))
            results = frames.like(table, self.engine.score_book(table, explain=explain).frame)
            self._widths[explain] = results.num_columns + len(list(inputs_at(inputs)))
        return self._widths[explain]

    @cached_property
    def description(self) -> dict[str, Any]:
        """The fields of DescribePlanResponse that belong to the plan."""
        plan, few = self.engine.plan, range(1, MAX_DESCRIBED_LEVELS + 1)
        return {
            "description": plan.description,
            "inputs": [each.model_dump(mode="json", exclude_defaults=True) for each in plan.inputs],
            "outputs": [each._asdict() for each in self.engine.outputs],
            "levels": [{"input": path, "values": list(of)} for path, of in self._levels.items() if len(of) in few],
        }

    @cached_property
    def for_the_page(self) -> dict[str, Any]:
        sample = {"sample": policy} if (policy := sample_policy(self.engine)) else {}
        return sample | {"has_reference_values": bool(self.engine.references)}


class Chosen(NamedTuple):
    """The plan that answers a call, and what each of the call's policies must pass."""

    plan: ServedPlan
    checks: Checks


class BreakdownChoice(Choice, Protocol):
    @property
    def against_version(self) -> str: ...
    @property
    def against_content_hash(self) -> str: ...
    @property
    def output(self) -> str: ...


def warm_libraries() -> None:
    """Loads the kernel, and all else that the first plan would."""
    inputs, steps = (Input(name="x", type="number"),), (Step(name="y", formula="x"),)
    ServedPlan(Plan(format_version=1, name="warm", inputs=inputs, steps=steps))


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.state = SupervisorState()
        self.versions = ServedVersions(ServedPlan)
        self.draining = False
        self.journal = Journal(settings.journal) if settings.journal else None

    @property
    def ready(self) -> bool:
        """A server that starts on a damaged folder waits for its repair. One that is running serves what it can."""
        if self.draining or (self.journal and self.journal.failed):
            return False
        return self.versions.was_whole and self.versions.catalogue.ready

    def install(self, state: SupervisorState) -> None:
        self.state = state
        self.versions.install(state.versions, dict(state.doubts))

    def _choose(self, call: Call, choice: Choice, sent: Sent) -> Chosen:
        catalogue = self.versions.catalogue
        version = term_starts.choose(catalogue, choice, sent)
        return Chosen(self._plan(call, version), term_starts.term_start_checks(catalogue, choice, version, alone=False))

    def _plan(self, call: Call, version: Version) -> ServedPlan:
        """Raises StillLoading if the version is not yet in memory."""
        call.check_deadline()
        call.plan, call.state = version.id, version.state if version.state in ("withdrawn", "candidate") else ""
        return self.versions.plans.get(version)

    def choose_for_book(self, call: Call, choice: Choice, arrow: bytes) -> Chosen:
        return self._choose(call, choice, lambda label: term_starts.book_values(read_book(arrow), label))

    def quote(self, call: Call, choice: Choice, policy: Mapping[str, Any], explain: bool) -> Answer:
        call.policies = 1
        version, checks = term_starts.choose_alone(self.versions.catalogue, choice, policy)
        return self._plan(call, version).quote((policy,), explain, checks)[0]

    def quote_batch(
        self, call: Call, choice: Choice, policies: Iterable[Mapping[str, Any]], count: int, explain: bool
    ) -> Iterator[tuple[list[Mapping[str, Any]], list[Answer]]]:
        """A few policies at a time with their answers, which can then be encoded and freed before the next."""
        if count > (limit := self.settings.max_batch_policies):
            raise ServiceError("RESOURCE_EXHAUSTED", f"the batch has {count:,} policies, and the limit is {limit:,}")

        def sent(label: str) -> Iterable[Any]:
            nonlocal policies
            policies, ahead = tee(policies)
            return (policy.get(label) for policy in ahead)

        plan, checks = self._choose(call, choice, sent)
        for stint in in_stints(policies, 1 if explain else _MOST_AT_ONCE):
            call.check_deadline()
            call.policies += len(stint)
            yield stint, plan.quote(stint, explain, checks)

    def breakdown(
        self,
        call: Call,
        choice: BreakdownChoice,
        policy: Mapping[str, Any],
        against: Mapping[str, Any] | None,
        against_renewal: bool | None,
    ) -> Breakdown:
        catalogue, call.policies = self.versions.catalogue, 1
        version, checks = term_starts.choose_alone(catalogue, choice, policy)
        plan = self._plan(call, version)
        plan.check(policy, checks)
        wanted = term_starts.Against(choice.against_version, choice.against_content_hash, against_renewal)
        other, checks = term_starts.choose_against(catalogue, choice, version, wanted, against)
        earlier = self.versions.plans.get(other)
        if against is not None:
            try:
                earlier.check(against, checks)
            except PolicyError as error:
                raise error.within("against") from None

        def pause() -> None:
            call.check_deadline()
            call.give_way()

        engine = earlier.engine if wanted.is_pinned or against is not None else None
        try:
            return plan.engine.breakdown(policy, against, earlier=engine, output=choice.output, pause=pause)
        except (PolicyError, ServiceError):
            raise
        except RatingError as error:  # such as a declined policy, an unknown output or too many changes
            raise bad_request("", str(error)) from None

    def describe(self, call: Call, choice: Choice, *, with_sample: bool = False) -> dict[str, Any]:
        call.check_deadline()
        version = self.versions.catalogue.choose(choice, pricing=False)
        call.plan = version.id
        return self.description(version) | (self.versions.plans.get(version).for_the_page if with_sample else {})

    def latest_descriptions(self) -> list[dict[str, Any]]:
        """Of each plan's latest active version that is in memory."""
        versions, plans = self.versions.catalogue.versions, self.versions.plans
        latest = {each.id.plan: each for each in versions if each.state == "active" and each in plans}
        return [self.description(each) for each in latest.values()]

    def description(self, version: Version) -> dict[str, Any]:
        limits = {
            "max_message_bytes": self.settings.max_message_bytes,
            "max_batch_policies": self.settings.max_batch_policies,
            "max_arrow_rows": MAX_ARROW_ROWS,
        }
        return self._listed(version) | self.versions.plans.get(version).description | {"limits": limits}

    def _listed(self, version: Version) -> dict[str, Any]:
        label = self.versions.catalogue.term_start_of(version)
        return version.to_dict() | ({"term_start": label} if label else {})

    def list_plans(self) -> dict[str, Any]:
        return {"plans": [self._listed(each) for each in self.versions.catalogue.versions if each.state != "staged"]}
