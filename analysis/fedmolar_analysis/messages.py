"""Moved."""

# ruff: noqa: F401
from fedmolar_analysis.evidence.messages import PlacementSums, PooledHistograms, SiteHistograms, SiteSummaries
