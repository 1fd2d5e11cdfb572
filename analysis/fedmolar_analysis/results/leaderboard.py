"""Moved."""

from fedmolar_analysis.results.ranking import leaderboard  # noqa: F401
