"""PMML's RegressionModel and GeneralRegressionModel."""

from exporter.sources.pmml.reading import read_pmml

__all__ = ["read_pmml"]
