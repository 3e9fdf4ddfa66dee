"""Why one premium differs from another, in money."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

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

    def to_dict(self) -> dict[str, Any]:
        """As the command line and the server give it, with amounts as decimal strings."""
        parts = [
            {"path": path, "amount": f"{amount:f}", "change": self.changes[path]} for path, amount in self.parts.items()
        ]
        ends = {"output": self.output, "premium": f"{self.premium:f}", "against": f"{self.against:f}"}
        return ends | ({} if self.error is None else {"error": f"{self.error:f}"}) | {"parts": parts}

    def __str__(self) -> str:
        rows = [
            ("against", f"{self.against:f}", ""),
            *((f"  {path}", f"{amount:+f}", self.changes[path]) for path, amount in self.parts.items()),
            (self.output, f"{self.premium:f}", ""),
        ]
        left, right = (max(len(row[column]) for row in rows) for column in (0, 1))
        lines = [f"{path:<{left}}  {amount:>{right}}  {change}".rstrip() for path, amount, change in rows]
        if self.error is not None:
            lines.append(f"The parts are estimates, each within about {self.error:f}. Their total is exact.")
        return "\n".join(lines)
