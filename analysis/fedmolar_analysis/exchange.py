"""What sites and the server compute for each other. Every message is plain JSON."""

from fedmolar_analysis.unpooled.histograms import pool_histograms, site_histograms
from fedmolar_analysis.unpooled.j_curves import shared_thresholds
from fedmolar_analysis.unpooled.placements import placement_sums
from fedmolar_analysis.unpooled.summaries import summarize_site

__all__ = ["placement_sums", "pool_histograms", "shared_thresholds", "site_histograms", "summarize_site"]
