"""Moved to `training.head`."""

from fedmolar.training.head import Deviation, deviation_head

__all__ = ["Deviation", "deviation_head"]
