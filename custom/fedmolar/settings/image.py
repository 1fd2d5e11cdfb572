"""Moved to `schema`."""

from fedmolar.settings.schema import ImageSettings

__all__ = ["ImageSettings"]
