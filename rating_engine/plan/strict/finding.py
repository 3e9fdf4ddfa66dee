"""What a strict check reports."""

from typing import Literal, NamedTuple

from rating_engine.errors import Fault

Kind = Literal["never_matches", "doubt", "length", "percent", "loop", "without_claims", "term_start"]


class Finding(NamedTuple):
    """`text` is what is at fault, as the plan spells it, and `nearest` is what was probably meant."""

    kind: Kind
    path: str
    message: str
    text: str = ""
    nearest: str = ""

    @property
    def is_mistake(self) -> bool:
        """Otherwise it is only a warning."""
        return self.kind != "doubt"

    @property
    def fault(self) -> Fault:
        return Fault(self.path, self.message)
