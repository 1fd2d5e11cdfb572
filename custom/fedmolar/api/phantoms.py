"""`phantoms`: draw synthetic data."""

from __future__ import annotations

from pathlib import Path

from fedmolar.dental.phantoms import write_cohort
from fedmolar.dental.phantoms.radiographs import write_radiographs
from fedmolar.settings.schema import PhantomSettings
from fedmolar_analysis.folders import holding


def draw_phantoms(out: Path, settings: PhantomSettings, *, radiographs: bool = False) -> Path:
    """Draw crops, or whole `radiographs`, by these `settings` into the new folder `out`. Return their table's path."""
    with holding(out, "phantoms"):
        return (write_radiographs if radiographs else write_cohort)(out, settings)
