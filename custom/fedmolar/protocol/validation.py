"""The earlier name of `FinishedModel`, until its users have moved."""

from fedmolar.protocol.plan import FinishedModel as FrozenModel

__all__ = ["MOST_MODELS", "FrozenModel"]
MOST_MODELS = 10
