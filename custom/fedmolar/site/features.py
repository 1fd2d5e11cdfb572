"""A site's features: computed once for each encoder, and then read by every arm, fold and scoring."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import numpy as np

from fedmolar.data.fingerprint import digest
from fedmolar.data.images.preprocessing import PREPROCESSING_VERSION
from fedmolar.models.tensor_files import DamagedFile, load_arrays, save_arrays
from fedmolar.site.context import SiteContext
from fedmolar.site.faults import SiteFault


class FeatureStore:
    """They live on the site's disk, so that any of its processes can take the next task."""

    def __init__(self, context: SiteContext) -> None:
        self._context = context
        self._loaded: dict[Path, np.ndarray] = {}

    def has(self, site: str, variant: str, encoder: str) -> bool:
        path = self._file(site, variant, encoder)
        if path not in self._loaded and path.exists():
            with suppress(DamagedFile):
                self._loaded[path] = load_arrays(path)["features"].astype(np.float64)
        return path in self._loaded

    def read(self, site: str, variant: str, encoder: str) -> np.ndarray:
        """One row for each of the site's cases, in float64 so that sums hardly depend on their order."""
        if not self.has(site, variant, encoder):
            raise SiteFault("its features are missing from its cache. --resume computes them again.")
        return self._loaded[self._file(site, variant, encoder)]

    def write(self, site: str, variant: str, encoder: str, features: np.ndarray) -> None:
        save_arrays(self._file(site, variant, encoder), {"features": features})

    def _file(self, site: str, variant: str, encoder: str) -> Path:
        context = self._context
        images = [PREPROCESSING_VERSION, context.settings(variant).image.model_dump(), context.data(site).data_hash]
        manner = ["one image at a time"] if context.hides_training_cases else []
        return context.cache_folder / f"{digest([encoder, *images, *manner])}.safetensors"
