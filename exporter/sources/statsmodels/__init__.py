"""statsmodels: GLMs, GLMGam, the discrete and linear models, regularized fits and mixed models."""

from exporter.sources.statsmodels.reading import read

__all__ = ["read"]
