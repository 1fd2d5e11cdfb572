"""Whether a dental picture is a negative, by what any of them shows: teeth are bright, and air is dark."""

from __future__ import annotations

import cv2
import numpy as np

from fedmolar.data.images.flaws import standard_thumbnail
from fedmolar.data.images.scaling import to_bytes


def is_negative_crop(pixels: np.ndarray) -> bool:
    """Return whether the `pixels` of a molar's crop are plainly a negative.

    The tooth, at the top and towards the front, is then darker than the lower and the distal edge, and the strongest
    detail there is dark. The recipe `paper` puts the tooth elsewhere, so this does not hold for its crops.
    """
    small = standard_thumbnail(to_bytes(pixels, robust=True))
    detail = (small - cv2.GaussianBlur(small, (0, 0), 10))[:36]
    skew = (((detail - detail.mean()) / (detail.std() or 1)) ** 3).mean()
    contrast = 2 * small[6:32, 12:44].mean() - small[44:].mean() - small[:, 52:].mean()
    return bool(contrast + skew < -2 and small[18:38, 22:42].mean() < 0.25)


def is_negative_radiograph(pixels: np.ndarray) -> bool:
    """Return whether the `pixels` of a panoramic radiograph, without any border, are plainly a negative.

    Hardly anything below the jaw's angles is then darker than the teeth. A picture whose halves do not mirror each
    other is not judged.
    """
    small = standard_thumbnail(to_bytes(pixels, robust=True), width=128)
    across = small - small.mean(axis=1, keepdims=True)
    symmetric = (across * across[:, ::-1]).mean() > 0.2 * across.var()
    below = np.percentile([small[54:62, 4:40], small[54:62, 88:124]], 15)
    return bool(symmetric and small[24:44, 40:88].mean() - below < 0.2)
