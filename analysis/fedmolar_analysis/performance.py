"""Moved."""

from fedmolar_analysis.results.records import Measure, Performance  # noqa: F401
