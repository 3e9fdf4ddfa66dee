"""Why a book's policies have no price, or need an underwriter, in words that hold none of their values."""

from collections import Counter

from rating_engine.batch.summary import CAUSES
from rating_engine.scoring.books.results import ScoredBook


def refusal_causes(scored: ScoredBook) -> Counter[str]:
    return Counter({f"{field}: {CAUSES[code]}": count for (field, code), count in scored.refusals.items()})


def rule_causes(scored: ScoredBook, action: str) -> Counter[str]:
    """By the rule's name, since its message may show a policy's values. One policy may meet several rules."""
    return Counter({reason.rule: count for reason, count in scored.reasons.items() if reason.action == action})
