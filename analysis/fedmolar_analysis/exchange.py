"""Moved."""

from fedmolar_analysis.evidence.exchange import placement_sums, pool_histograms, site_histograms, summarize_site  # noqa: F401
