"""Settings: one frozen, validated object, built from a preset or file and `--set` overrides."""

from fedmolar.settings.loading import load_settings
from fedmolar.settings.schema import Settings

__all__ = ["Settings", "load_settings"]
