"""Compares a plan, as the engine scores it, with the library's own `predict`."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import rating_engine
from exporter.errors import ExportError
from exporter.recovery.fitted import Fitted
from exporter.recovery.probes import Floats
from rating_engine.parity.tolerance import PARITY, response_tolerance, source_precision
from rating_engine.plan.plans import Plan
from rating_engine.plan.wording import counted

# Libraries hold a probability this far from 0 and 1, or find a small one by subtracting from 1.
_PROBABILITY_SLACK = 2e-14
_ROWS_EXPLAINED_AT_ONCE = 50_000
_MAX_FAILED_CALLS = 200


class Compared(NamedTuple):
    expected: Floats  # the library's answers; NaN where it has none
    tolerances: Floats


class Verifier:
    """Holds a plan of one model against the library. `offset` is the part that `predict` must be handed."""

    precision = PARITY

    def __init__(self, plan: Plan, fitted: Fitted, offset: str) -> None:
        self.plan, self.model, self.fitted, self.offset = plan, plan.models[0], fitted, offset
        self._complaint = ""  # the library's last error
        self.engine = rating_engine.load(plan, verify=False)
        linear = self.model.replace(link="identity", power=None)
        self._linear = rating_engine.load(plan.replace(models=(linear,)), verify=False)

    def check_data(self) -> str:
        """Compares every row that the plan prices, and says how that went."""
        data = self._data()
        book = self._book(data)
        scored = self.engine.score(book)
        actual = np.asarray(scored[self.model.name], dtype=float)
        priced = ~np.isnan(actual)
        report = f"{counted(int(priced.sum()), 'row')} of the data"
        if not priced.all():
            first = int(priced.argmin())
            count, cause = counted(int((~priced).sum()), "row"), scored["error"].iloc[first]
            refused = f"{count}, the first at index {data.index[first]}: {cause}"
            if not priced.any():
                raise ExportError(f"there is nothing to verify the export on, since the plan refuses all {refused}")
            data, book, actual, report = data[priced], book[priced], actual[priced], f"{report} (it refuses {refused})"

        expected = self._predict(data)
        # Most rows are so close that their contributions need not be worked out.
        closeness = self.precision if self.model.link in ("log", "identity") else 0.0
        tolerances = closeness * np.abs(actual)
        doubtful = np.flatnonzero(~(np.abs(actual - expected) <= tolerances))
        for start in range(0, len(doubtful), _ROWS_EXPLAINED_AT_ONCE):
            rows = doubtful[start : start + _ROWS_EXPLAINED_AT_ONCE]
            tolerances[rows] = self._tolerances(book.iloc[rows])
        self._insist(actual, Compared(expected, tolerances), lambda row: f"row {data.index[row]} of the data")
        return report

    def check_policies(self, frame: pd.DataFrame, actual: Floats, place: Callable[[int], str]) -> Compared:
        """Compares made-up policies, which the plan prices at `actual`."""
        compared = Compared(self._predict(frame), self._tolerances(self._book(frame)))
        self._insist(actual, compared, place)
        return compared

    def _data(self) -> pd.DataFrame:
        return self.fitted.inputs.widened()

    def _book(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self.fitted.inputs.for_engine(frame)

    def _tolerances(self, book: pd.DataFrame) -> Floats:
        model = self.model
        explained = self._linear.score(book, explain=True)
        effects = explained[[f"{model.name}.{name}" for name in model.term_names]].to_numpy(dtype=float)
        offsets = np.asarray(explained[model.name], dtype=float) - model.intercept - effects.sum(axis=1)
        contributions = np.column_stack([np.full(len(book), model.intercept), offsets, effects])
        slack = 0.0 if model.link in ("log", "identity", "power") else _PROBABILITY_SLACK
        return np.asarray(response_tolerance(model, contributions, source_precision(model)) + slack)

    def _predict(self, frame: pd.DataFrame, gaps: bool = False) -> Floats:
        """One call, unless it raises: then the rows are halved to find those that the library has no answer for."""
        offsets = self.fitted.inputs.evaluate(self.offset, frame) if self.offset else np.zeros(len(frame))
        answers, pending, failures = np.full(len(frame), np.nan), [slice(0, len(frame))], 0
        while pending and failures < _MAX_FAILED_CALLS:
            rows = pending.pop()
            try:
                with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                    answers[rows] = np.ravel(self.fitted.predict(frame.iloc[rows], offsets[rows]))
            except ExportError:
                raise
            except Exception as error:  # each library has its own, and some are bare
                failures, self._complaint = failures + 1, f" ({type(error).__name__}: {str(error)[:400]})"
                if (middle := (rows.start + rows.stop) // 2) > rows.start:
                    pending += [slice(middle, rows.stop), slice(rows.start, middle)]
                elif not (gaps or self.fitted.has_gaps):
                    break
        return answers

    def _insist(self, actual: Floats, compared: Compared, place: Callable[[int], str]) -> None:
        expected, library = compared.expected, self.fitted.source.library
        unanswered = np.isnan(expected)
        wrong = ~(np.abs(actual - expected) <= compared.tolerances)
        if self.fitted.has_gaps and unanswered.mean() < 0.5:
            wrong &= ~unanswered
        if not wrong.any():
            return
        row = int(wrong.argmax())
        answer = f"has no answer{self._complaint}" if unanswered[row] else f"gives {float(expected[row])!r}"
        raise ExportError(
            f"the export does not match {library} at {place(row)}: the plan gives {float(actual[row])!r} and "
            f"{library} {answer}.{self._narrow_columns()}"
        )

    def _narrow_columns(self) -> str:
        inputs = self.fitted.inputs
        for declared in self.plan.inputs:
            dtype = inputs.data[inputs.column(declared.name)].dtype
            if declared.type == "number" and dtype.kind in "iu" and dtype.itemsize < 8:
                return (
                    f" Column {declared.label!r} is {dtype}, in which powers overflow and logarithms lose digits;"
                    " refit with it as float64."
                )
        return ""
