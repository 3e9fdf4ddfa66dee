"""What a source is asked for, and what it hands back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from exporter.recovery.inputs import Inputs
from exporter.recovery.trees import FittedForest
from rating_engine.plan.schema import Link, Network, Source, Table, Term

PROBABILITY_LINKS: tuple[Link, ...] = ("logit", "probit", "cloglog", "loglog", "cauchit")
Tail = Literal["linear", "constant"]
Extrapolate = Tail | Mapping[str, Tail] | None
OffsetUse = Literal["forgotten", "impossible"]


@dataclass(frozen=True)
class Evidence:
    """What a fit tells of the data behind its coefficients. A source gives as much as its library keeps."""

    penalised: bool | NDArray[np.bool_] = False  # for all the library's coefficients, or for each
    # The training rows that had any weight, with whichever columns are known, and the response of each.
    rows: pd.DataFrame | None = None
    responses: NDArray[np.float64] | None = None
    # Without those, these tell an empty cell from one that a sample happens to lack.
    row_count: int | None = None
    used: NDArray[np.bool_] | None = None  # the library's columns that some training row is known to have held
    unused: NDArray[np.bool_] | None = None  # and those that none did
    means: NDArray[np.float64] | None = None  # of its columns
    # For each of the first terms, the sparse matrix from all the library's coefficients to the term's. A later term
    # has a penalised coefficient for each cell.
    mappings: Sequence[Any] = ()


@dataclass(frozen=True)
class Fitted:
    """A fitted model in the plan's terms, not yet verified.

    `predict` is the library's own, on the scale of the response. It is given a frame with the data's columns and
    each row's offset (zeros if there is none), and gives NaN, or raises, where the library has no answer.
    """

    inputs: Inputs
    link: Link
    intercept: float
    terms: Sequence[Term]
    predict: Callable[[pd.DataFrame, Any], ArrayLike]
    source: Source
    power: float | None = None
    # The part of the offset that the model's own formula holds. `predict` adds this part by itself.
    offset: str = ""
    # An offset given beside the formula. The library may have taken one and forgotten it; may take none, though a
    # rate under a log link can still be given one; or may remember it, as the training rows with each one's offset
    # (None if it was fitted without).
    outside_offset: OffsetUse | tuple[pd.DataFrame, ArrayLike | None] = "forgotten"
    # Given each row's outside offset and whether it is only an exposure, raises if the fit shows that it had none.
    check_offset: Callable[[NDArray[np.float64], bool], None] | None = None
    # The library's own names for terms, which `extrapolate=` accepts too.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Whether the library fails on a few boundary values that the plan is right to price.
    has_gaps: bool = False
    # For a library that adds up large numbers which cancel: what each row's answer may lose, on the link scale.
    rounding: Callable[[pd.DataFrame], NDArray[np.float64]] | None = None
    # Which made-up policies are so near a threshold that the library's own rounding decides their side.
    in_doubt: Callable[[pd.DataFrame], NDArray[np.bool_]] | None = None
    evidence: Evidence = Evidence()
    forests: Sequence[FittedForest] = ()
    networks: Sequence[Network] = ()
    tables: Sequence[Table] = ()  # that the terms read
