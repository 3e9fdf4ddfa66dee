"""The engine: one plan, compiled, for quotes, worksheets and books."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar, cast

from rating_engine.breakdown import Breakdown
from rating_engine.errors import DeclinedError, Fault, PlanError, PolicyError, RatingError
from rating_engine.forks import refuse_if_forked
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.plans import Plan, read_plan
from rating_engine.plan.schema import Input
from rating_engine.results import Quote
from rating_engine.scoring.breakdowns.references import References
from rating_engine.scoring.cases import replay
from rating_engine.scoring.compiler.plans import compile_plan
from rating_engine.scoring.explaining import Explainer
from rating_engine.scoring.layout import Layout
from rating_engine.scoring.quoting import Policy, Quoter
from rating_engine.worksheet import Worksheet

if TYPE_CHECKING:
    import pyarrow as pa

    from rating_engine.scoring.books.dictionaries import Dictionaries
    from rating_engine.scoring.books.results import ScoredBook
    from rating_engine.scoring.books.scorer import BookScorer
    from rating_engine.scoring.breakdowns.splitting import Rates

Frame = TypeVar("Frame")
_CASES_REPORTED = 20


class Engine:
    """Safe to share between threads. Make one with `load`."""

    quote: Callable[[Policy], Quote]
    """Prices one policy, given as a dict of its fields. Raises PolicyError if it is invalid."""

    def __init__(self, plan: Plan) -> None:
        analysis = check_plan(plan)
        self.plan, self.outputs = plan, analysis.outputs
        self._layout = Layout(compile_plan(analysis))
        self.quote = Quoter(self._layout).quote
        self._scorers: dict[tuple[bool, str], BookScorer] = {}
        self._dictionaries: Dictionaries | None = None  # the scorers share them

    def __repr__(self) -> str:
        return f"<Engine for {self.plan.name} {self.plan.version}".rstrip() + ">"

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.plan,)

    @cached_property
    def content_hash(self) -> str:
        return self.plan.content_hash

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._layout)

    def explain(self, policy: Policy) -> Worksheet:
        """The quote, with every lookup, term, step and rounding behind it."""
        return self._explainer.explain(policy)

    def breakdown(
        self,
        policy: Policy,
        against: Policy | None = None,
        *,
        earlier: "Engine | None" = None,
        output: str | None = None,
        pause: Callable[[], None] = lambda: None,
    ) -> Breakdown:
        """Splits the change in premium from `against` to `policy` among the inputs that differ, as Shapley values.

        `earlier` is the version that prices `against`, which is then by default the same policy. With neither, the
        comparison is with the plan's reference values. `pause` is called as the work goes on, and may raise to end it.
        """
        [found] = self._breakdowns([policy], against, earlier, output, pause)
        if isinstance(found, RatingError):
            raise found
        return found

    def breakdowns(self, policies: Iterable[Policy], *, output: str | None = None) -> list[Breakdown | RatingError]:
        """Each policy's `breakdown` against the reference values, or the error in its place. Faster than one by one."""
        return self._breakdowns(policies, None, None, output, lambda: None)

    def _breakdowns(
        self,
        policies: Iterable[Policy],
        against: Policy | None,
        earlier: "Engine | None",
        output: str | None,
        pause: Callable[[], None],
    ) -> list[Breakdown | RatingError]:
        from rating_engine.scoring.breakdowns.splitting import Side, split

        versions = [self._rates(output)]
        output = versions[0].output.name
        if earlier and earlier.content_hash != self.content_hash:
            versions.insert(0, earlier._rates(output))
        name = "against" if against is not None else "the earlier version" if earlier else "the reference values"

        def old_side(policy: Policy) -> Side:
            old = against if against is not None else policy if earlier else self.references.apply(policy)
            try:
                return Side(old, Decimal((earlier or self).quote(old)[output]))
            except PolicyError as error:
                raise error.within(name) from None
            except DeclinedError as error:
                raise DeclinedError(f"{name}: {error}") from None

        pairs: list[tuple[Side, Side] | RatingError] = []
        for policy in policies:
            try:
                new = Side(policy, Decimal(self.quote(policy)[output]))
                pairs.append((old_side(policy), new))
            except (PolicyError, DeclinedError) as error:
                pairs.append(error)
        found = iter(split(versions, [pair for pair in pairs if isinstance(pair, tuple)], pause))
        return [next(found) if isinstance(pair, tuple) else pair for pair in pairs]

    def _rates(self, name: str | None) -> "Rates":
        from rating_engine.scoring.breakdowns.splitting import Rates, chosen_output

        output = chosen_output(self.outputs, name)
        price = self._scorer(False, output.name).figures
        return Rates(self._compared_inputs, output, price, self.plan.version or self.content_hash[:12])

    @cached_property
    def _compared_inputs(self) -> list[Input]:
        from rating_engine.scoring.breakdowns.differences import as_compared

        return as_compared(self.plan.inputs, self._layout.plan.analysis.tested_for_absence)

    @cached_property
    def references(self) -> References:
        return References(self.plan)

    def score(self, frame: Frame, explain: bool = False) -> Frame:
        """Prices a Polars, pandas or Arrow frame, and gives one of the same kind with its rows in order.

        The columns are the outputs, `status`, `error`, `notes` and, if the plan has rules, `reasons`. With `explain`,
        each term's relativity and each other model and step follow.
        """
        return cast(Frame, self._scorer(explain).score_frame(frame))

    def score_book(self, table: "pa.Table", explain: bool = False, coded: bool = False) -> "ScoredBook":
        """`score` for an Arrow table, with counts of its statuses, refusals and notes. See ScoredBook for `coded`."""
        self._scorer(explain).check_columns(table.column_names)
        return self._scorer(explain).score(table, coded)

    def warm(self) -> None:
        """Readies everything that is otherwise compiled or indexed on first use."""
        self._explainer.warm()
        self._scorer(False).warm()
        for node in self._layout.plan.graph.nodes:
            if node.site:
                node.site.warm()
        for slot in self._layout.slots.values():
            slot.pack()

    def _scorer(self, explain: bool, only: str = "") -> "BookScorer":
        refuse_if_forked()
        if (explain, only) not in self._scorers:
            from rating_engine.scoring.books.dictionaries import Dictionaries
            from rating_engine.scoring.books.scorer import BookScorer

            self._dictionaries = self._dictionaries or Dictionaries(self._layout.slots.values())
            self._scorers[explain, only] = BookScorer(self._layout, self._dictionaries, explain, only)
        return self._scorers[explain, only]


def load(plan: Plan | str | PathLike[str], verify: bool = True) -> Engine:
    """Checks and compiles a plan, then replays its verification cases. Raises PlanError with every fault."""
    engine = Engine(plan if isinstance(plan, Plan) else read_plan(plan))
    failures = replay(engine, engine.plan.cases, stored=engine.plan.format_version == 1) if verify else []
    if failures:
        numbers = {id(case): number for number, case in enumerate(engine.plan.cases)}
        faults = [
            Fault(
                f"cases[{numbers[id(one.case)]}]",
                f"{one.case.name}: {one}" if one.case.name else str(one),
                "failed_case",
            )
            for one in failures[:_CASES_REPORTED]
        ]
        if len(failures) > _CASES_REPORTED:
            faults.append(Fault("cases", f"and {len(failures) - _CASES_REPORTED} more mismatches"))
        raise PlanError(faults)
    return engine
