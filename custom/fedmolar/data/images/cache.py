"""Preprocessed images on the site's disk, so that each is decoded once however many epochs and processes follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from fedmolar.data.fingerprint import digest
from fedmolar.data.images.preprocessing import preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.settings.image import ImageSettings
from fedmolar_analysis.files import atomic

_PREPROCESSING_VERSION = 1  # Raise this whenever read_image or preprocess would give other pixels.


def cached_images(
    files: Sequence[str],
    hashes: Sequence[str],
    settings: ImageSettings,
    folder: Path,
    tick: Callable[[], None] = lambda: None,
) -> np.ndarray:
    """Bytes (N, size, size), mapped from disk: processes share the pages, and the data may exceed memory.

    `hashes` are those of the files as they were checked. A file that no longer has its own raises ChangedImage.
    """
    path = folder / f"{digest([_PREPROCESSING_VERSION, digest(list(hashes)), settings.model_dump()])}.npy"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with atomic(path) as partial:
                images = np.lib.format.open_memmap(partial, "w+", np.uint8, (len(files), settings.size, settings.size))
                for row, (file, sha256) in enumerate(zip(files, hashes, strict=True)):
                    images[row] = preprocess(read_image(Path(file), sha256), settings)
                    tick()
                images.flush()
    return np.load(path, mmap_mode="r", allow_pickle=False)


class ImageStack:
    """Chosen rows of one or more caches as one sequence. It streams from disk until it is made resident."""

    def __init__(self, parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        self._images = [(cache, row) for cache, rows in parts for row in rows]
        self._resident: torch.Tensor | None = None
        self.nbytes = sum(cache[0].nbytes * len(rows) for cache, rows in parts)

    def __len__(self) -> int:
        return len(self._images)

    def make_resident(self, device: torch.device) -> None:
        if self._images:
            self._resident = self[:].to(device)

    @property
    def device(self) -> torch.device:
        """Where indices should be, for `[]` to need no copy."""
        return torch.device("cpu") if self._resident is None else self._resident.device

    def __getitem__(self, index: slice | torch.Tensor) -> torch.Tensor:
        if self._resident is not None:
            return self._resident[index]
        chosen = self._images[index] if isinstance(index, slice) else [self._images[i] for i in index.tolist()]
        return torch.from_numpy(np.stack([cache[row] for cache, row in chosen]))
