"""Moved to `arithmetic`."""

from fedmolar.models.arithmetic import Layout

__all__ = ["Layout"]
