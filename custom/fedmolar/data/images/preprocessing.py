"""The steps every image takes, in training and after it: 8 bits, CLAHE, resize."""

from __future__ import annotations

import cv2
import numpy as np

from fedmolar.data.images.scaling import to_bytes
from fedmolar.settings.image import ImageSettings

PREPROCESSING_VERSION = 3  # Raise this whenever read_image or preprocess would give other pixels. Caches go by it.


def preprocess(image: np.ndarray, settings: ImageSettings) -> np.ndarray:
    """A grey image (H, W) of any range to the bytes (size, size) that the cache holds."""
    levels = to_bytes(image, robust=settings.scaling == "robust")
    if settings.clahe_clip:
        levels = cv2.createCLAHE(settings.clahe_clip, (settings.clahe_tiles, settings.clahe_tiles)).apply(levels)
    # Shrinking averages over areas, which does not alias.
    method = cv2.INTER_AREA if min(levels.shape) >= settings.size else cv2.INTER_LINEAR
    return cv2.resize(levels, (settings.size, settings.size), interpolation=method)
