"""Preprocessed images on the site's disk, so that each is decoded once however many epochs and processes follow."""

from __future__ import annotations

import errno
import math
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from fedmolar.data.fingerprint import digest
from fedmolar.data.images.preprocessing import PREPROCESSING_VERSION, preprocess
from fedmolar.data.images.reading import read_image
from fedmolar.settings.schema import ImageSettings
from fedmolar_analysis.files import atomic

_CHECKSUM_BYTES = 4  # A cache is a .npy file, followed by the CRC-32 of all that comes before.


def cached_images(
    files: Sequence[str],
    hashes: Sequence[str],
    settings: ImageSettings,
    folder: Path,
    tick: Callable[[], None] = lambda: None,
) -> np.ndarray:
    """Return preprocessed images, from a cache that is built first if it is missing or damaged.

    Args:
        files: The images' paths.
        hashes: Theirs as they were checked. A file that no longer has its own raises ChangedImage.
        settings: How they are preprocessed.
        folder: Holds the cache.
        tick: Is called for each image that is read.

    Returns:
        Bytes (N, size, size), mapped from disk: processes share the pages, and the data may exceed memory.
    """
    path = folder / f"{digest([PREPROCESSING_VERSION, digest(list(hashes)), settings.model_dump()])}.npy"

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not _is_whole(path):
                path.unlink(missing_ok=True)  # Its room may be needed.
                _write(path, files, hashes, settings, tick)
    except OSError as error:
        cause = "disk full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else error.strerror
        megabytes = math.ceil(len(files) * settings.size**2 / 1e6)
        advice = f"It needs {megabytes:,} MB; the setting `cache` can name another folder"
        raise OSError(error.errno, f"Cannot write the image cache in {folder}: {cause}. {advice}") from error
    return np.load(path, mmap_mode="r", allow_pickle=False)


def _write(
    path: Path, files: Sequence[str], hashes: Sequence[str], settings: ImageSettings, tick: Callable[[], None]
) -> None:
    """By plain writes: through a memory map, a full disk would kill the process with SIGBUS."""
    header = {"descr": "|u1", "fortran_order": False, "shape": (len(files), settings.size, settings.size)}
    with atomic(path) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for image, sha256 in zip(files, hashes, strict=True):
            file.write(preprocess(read_image(Path(image), sha256), settings).tobytes())
            tick()
        file.flush()
        file.write(zlib.crc32(np.memmap(partial, mode="r").data).to_bytes(_CHECKSUM_BYTES))


def _is_whole(path: Path) -> bool:
    if not path.exists() or path.stat().st_size <= _CHECKSUM_BYTES:
        return False
    stored = np.memmap(path, mode="r").data
    return zlib.crc32(stored[:-_CHECKSUM_BYTES]) == int.from_bytes(stored[-_CHECKSUM_BYTES:])


class ImageStack:
    """`parts`, each a cache and its chosen rows, as one sequence. It streams from disk until it is made resident."""

    def __init__(self, parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        self._images = [(cache, row) for cache, rows in parts for row in rows]
        self._resident: torch.Tensor | None = None
        self.nbytes = sum(cache[0].nbytes * len(rows) for cache, rows in parts)

    def __len__(self) -> int:
        return len(self._images)

    def make_resident(self, device: torch.device) -> None:
        """Load all the images onto `device`."""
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
