"""Moved."""

from fedmolar_analysis.results.records import Agreement, ReferenceStandard  # noqa: F401
