"""What became of a book's policies."""

from collections import Counter
from dataclasses import dataclass, field

from rating_engine.results import STATUSES, Note

_MAX_LINES = 20
CAUSES = {
    "missing": "missing",
    "wrong_type": "cannot be read",
    "not_finite": "not a finite number",
    "out_of_range": "out of range",
    "unseen_level": "unseen level",
    "no_row": "no row in the table",
    "unknown_field": "not an input",
    "undefined": "undefined result",
}


@dataclass
class Summary:
    priced_by: str
    statuses: Counter[str] = field(default_factory=Counter)
    refusals: Counter[tuple[str, str]] = field(default_factory=Counter)  # by field and code
    notes: Counter[Note] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)  # such as that hidden rows were read

    def __str__(self) -> str:
        total = self.statuses.total()
        counts = ", ".join(f"{self.statuses[status]:,} {status}" for status in STATUSES if self.statuses[status])
        lines = [
            f"Scored {total:,} {'policy' if total == 1 else 'policies'} with {self.priced_by}: {counts or 'none'}."
        ]
        refusals = [(f"{name}: {CAUSES[code]} ({code})", count) for (name, code), count in self.refusals.most_common()]
        notes = [(str(note), count) for note, count in self.notes.most_common()]
        for title, counted in (("Refused:", refusals), ("Priced with a note:", notes)):
            if counted:
                width = len(f"{counted[0][1]:,}")
                lines += [title, *(f"  {count:>{width},}  {text}" for text, count in counted[:_MAX_LINES])]
            if len(counted) > _MAX_LINES:
                lines.append(f"  and {len(counted) - _MAX_LINES:,} more kinds")
        return "\n".join([*lines, *self.remarks])
