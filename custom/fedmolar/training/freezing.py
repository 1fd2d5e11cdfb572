"""Moved to `training.step`."""

from fedmolar.training.step import frozen_parameters

__all__ = ["frozen_parameters"]
