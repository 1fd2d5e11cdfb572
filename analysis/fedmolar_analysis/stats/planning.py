"""Moved."""

from fedmolar_analysis.stats.verdicts import detectable_difference  # noqa: F401
