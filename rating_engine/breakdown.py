"""Why one premium differs from another, in money."""

from dataclasses import dataclass
from decimal import Decimal

RATES = "(rates)"  # the part for a change of version
TOGETHER = " + "  # joins the paths of inputs that move together


@dataclass(frozen=True)
class Breakdown:
    """`parts` add up to `premium - against`. They are keyed by input path, and the largest comes first."""

    output: str
    premium: Decimal
    against: Decimal
    parts: dict[str, Decimal]
    changes: dict[str, str]  # for each part, such as "45 → 21" or "added"
    error: Decimal | None = None  # if the parts are estimates: three standard errors of the least certain

    @property
    def difference(self) -> Decimal:
        return self.premium - self.against
