"""Moved to `schema`."""

from fedmolar.settings.schema import MAX_SITES, Section

__all__ = ["MAX_SITES", "Section"]
