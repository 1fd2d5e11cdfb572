"""Moved to `progress`."""

from fedmolar.progress import counted, phase

__all__ = ["counted", "phase"]
