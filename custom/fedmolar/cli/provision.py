"""Moved to `keys`."""

from fedmolar.cli.keys import provision

__all__ = ["provision"]
