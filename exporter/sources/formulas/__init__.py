"""Model formulas, as patsy and formulaic hold them once fitted."""
