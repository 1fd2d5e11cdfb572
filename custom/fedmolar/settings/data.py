"""Moved to `schema`."""

from fedmolar.settings.schema import DataSettings

__all__ = ["DataSettings"]
