"""Proof that an engine or a server gives a plan's answers: `assert_parity`, and the reference evaluator behind it."""

from typing import TYPE_CHECKING

from rating_engine.lazy import lazy_names

if TYPE_CHECKING:
    from rating_engine.parity.checking import assert_parity, check_parity
    from rating_engine.parity.reference import Reference

__all__ = ["Reference", "assert_parity", "check_parity"]

__getattr__ = lazy_names(__name__, {"Reference": "reference", "assert_parity": "checking", "check_parity": "checking"})
