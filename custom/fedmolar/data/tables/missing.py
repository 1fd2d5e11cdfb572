"""Moved to `cells`."""

from fedmolar.data.tables.cells import is_missing, says_unknown

__all__ = ["is_missing", "says_unknown"]
