"""What a parity check tests: an engine in this process, or a live server."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import polars as pl
import pyarrow as pa

from rating_engine.errors import PolicyError
from rating_engine.plan.schema import Case, Plan
from rating_engine.results import Quote
from rating_engine.scoring.cases import answers

if TYPE_CHECKING:
    from rating_engine.client import Client
    from rating_engine.scoring.engine import Engine


class Target(Protocol):
    remarks: tuple[str, ...]

    def answers(self, cases: Sequence[Case]) -> Sequence[Quote | PolicyError]: ...

    def score(self, book: pa.Table) -> pl.DataFrame: ...


class LocalEngine:
    def __init__(self, engine: "Engine") -> None:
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
        self._choice["content_hash"] = served.content_hash
        title = " ".join(filter(None, (served.plan, served.version)))
        sameness = "the same content as" if served.content_hash == plan.content_hash else "different content from"
        self.remarks: tuple[str, ...] = (f"The server answers from {title}, which has {sameness} this plan.",)

    def answers(self, cases: Sequence[Case]) -> Sequence[Quote | PolicyError]:
        return self._client.quote_batch([case.policy for case in cases], **self._choice) if cases else []

    def score(self, book: pa.Table) -> pl.DataFrame:
        return pl.DataFrame(self._client.score(book, **self._choice))
