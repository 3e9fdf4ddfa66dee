"""A typed client for `rating-engine serve`, and the wire forms that it shares with the server."""

from rating_engine.client.client import Client
from rating_engine.client.errors import ServiceError
from rating_engine.client.replies import PlanDescription, PlanVersion, ServedBreakdown, ServedQuote
from rating_engine.result_schema import PlanId

__all__ = ["Client", "PlanDescription", "PlanId", "PlanVersion", "ServedBreakdown", "ServedQuote", "ServiceError"]
