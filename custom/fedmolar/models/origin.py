"""Moved to `model_file`."""

from fedmolar.models.model_file import Origin, SiteUse

__all__ = ["Origin", "SiteUse"]
