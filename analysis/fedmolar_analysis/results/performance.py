"""Moved."""

from fedmolar_analysis.results.metrics import performance_of  # noqa: F401
