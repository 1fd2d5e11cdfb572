"""Moved to `schema`."""

from fedmolar.settings.schema import ModelSettings

__all__ = ["ModelSettings"]
