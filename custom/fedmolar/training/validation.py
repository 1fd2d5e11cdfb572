"""Moved to `training.scoring`."""

from fedmolar.training.scoring import validation_figures

__all__ = ["validation_figures"]
