"""Made-up policies at the places where a plan changes its behaviour."""

from rating_engine.parity.boundary.policies import DEFAULT_LIMIT, boundary_policies, named_boundary_policies

__all__ = ["DEFAULT_LIMIT", "boundary_policies", "named_boundary_policies"]
