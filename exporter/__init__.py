"""The actuary's side: turn fitted models and rate manuals into plans, then shape and review them."""

from typing import TYPE_CHECKING

from exporter.errors import ExportError
from rating_engine.lazy import lazy_names

if TYPE_CHECKING:
    from exporter.combining import combine
    from exporter.exporting import export

__all__ = [
    "ExportError",
    "combine",
    "export",
]

__getattr__ = lazy_names(
    __name__,
    {
        "combine": "combining",
        "export": "exporting",
    },
)
