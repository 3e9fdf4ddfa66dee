"""The slow, obvious evaluator of plans. It shares no arithmetic with the kernel, so each checks the other."""

from rating_engine.parity.reference.evaluator import Reference
from rating_engine.parity.reference.working import Working

__all__ = ["Reference", "Working"]
