"""The steps every image takes, in training and after it: 8 bits, CLAHE, resize."""

from __future__ import annotations

import math

import cv2
import numpy as np

from fedmolar.settings.schema import ImageSettings

PREPROCESSING_VERSION = 4  # Raise this whenever read_image or preprocess would give other pixels. Caches go by it.
_SAMPLE = 250_000  # Pixels enough for a percentile.


def preprocess(image: np.ndarray, settings: ImageSettings) -> np.ndarray:
    """Return a grey `image` of any range as the bytes (size, size) that a network with these `settings` takes."""
    levels = to_bytes(image, robust=settings.scaling == "robust")
    if settings.clahe_clip:
        levels = cv2.createCLAHE(settings.clahe_clip, (settings.clahe_tiles, settings.clahe_tiles)).apply(levels)
    # Shrinking averages over areas, which does not alias.
    method = cv2.INTER_AREA if min(levels.shape) >= settings.size else cv2.INTER_LINEAR
    return cv2.resize(levels, (settings.size, settings.size), interpolation=method)


def to_bytes(image: np.ndarray, robust: bool = False) -> np.ndarray:
    """Return `image` scaled from its minimum to its maximum, or over its `robust` range. A constant one is black."""
    values = image.astype(np.float32)
    if robust:
        values = np.clip(values, *robust_range(values))
    values -= values.min()
    span = float(values.max())
    return np.rint(values * (255 / span if span else 0)).astype(np.uint8)


def robust_range(image: np.ndarray) -> tuple[float, float]:
    """Return the range of `image`, less values far from the picture's, as a burnt-in letter or a border may have.

    An image with no such values keeps its whole range, which fixed percentiles would clip.
    """
    whole = float(image.min()), float(image.max())
    if (bulk := _range_near_bulk(image, whole, tail=5, reach=3)) == whole:
        return whole
    # A letter's soft edge fills the gap between it and the picture, so a second, closer look follows.
    return _range_near_bulk(image, bulk, tail=0.5, reach=0.25)


def _range_near_bulk(image: np.ndarray, ends: tuple[float, float], tail: float, reach: float) -> tuple[float, float]:
    """The range of the values within `reach` spreads of the bulk, which lacks `tail` per cent at either end."""
    stride = math.ceil(math.sqrt(image.size / _SAMPLE))
    sample = image[::stride, ::stride]
    sample = sample[(sample > ends[0]) & (sample < ends[1])]  # A border of one value is left out, however wide.
    if not sample.size:
        return ends
    low, high = np.percentile(sample, [tail, 100 - tail])
    if low == high:
        return ends
    margin = reach * (high - low)
    near = image[(image >= max(low - margin, ends[0])) & (image <= min(high + margin, ends[1]))]
    return float(near.min()), float(near.max())
