"""Where a crop lies in its radiograph, found from the pixels so that no annotation file is needed."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from fedmolar.data.images.reading import UnreadableImage, find_files, is_image, read_image
from fedmolar.dental.names import loose_stem, name_parts
from fedmolar.dental.shapes import Box

_SAME_PIXELS = 0.98  # The least correlation. A crop that was saved as JPEG still reaches it.


class Place(NamedTuple):
    radiograph: np.ndarray
    region: Box
    mirrored: bool


class Radiographs:
    """The images under a folder, by name."""

    def __init__(self, folder: Path) -> None:
        self._by_name = defaultdict(list)
        for path in filter(is_image, find_files(folder)):
            self._by_name[_plain(path.name)].append(path)
        self._read = lru_cache(maxsize=1)(read_image)  # A radiograph's two crops come one after the other.

    def place_of(self, crop: np.ndarray, name: str) -> Place | None:
        """None unless a radiograph of this name holds the crop, so nobody else's jaw is ever shown beside it."""
        for path in self._by_name[_plain(name)]:
            try:
                if place := find_crop(crop, self._read(path)):
                    return place
            except UnreadableImage:
                continue
        return None


def find_crop(crop: np.ndarray, radiograph: np.ndarray) -> Place | None:
    height, width = crop.shape
    if height > radiograph.shape[0] or width > radiograph.shape[1] or crop.min() == crop.max():
        return None
    for mirrored in (False, True):
        sought = crop[:, ::-1] if mirrored else crop
        scores = cv2.matchTemplate(radiograph.astype(np.float32), sought.astype(np.float32), cv2.TM_CCOEFF_NORMED)
        _, best, _, (left, top) = cv2.minMaxLoc(scores)
        if best >= _SAME_PIXELS:
            return Place(radiograph, Box(left, top, left + width, top + height), mirrored)
    return None


def _plain(name: str) -> str:
    return loose_stem(name_parts(name)[-1])
