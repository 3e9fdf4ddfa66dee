"""The actuary's side: turn fitted models and rate manuals into plans, then shape and review them."""

from exporter.errors import ExportError
from rating_engine.lazy import lazy_names

__all__ = ["ExportError"]

__getattr__ = lazy_names(__name__, {})
