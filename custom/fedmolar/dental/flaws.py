"""Negatives and burnt-in letters, known by what any dental picture shows: bright teeth, dark air, metal on top."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from fedmolar.data.images.flaws import standard_thumbnail
from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.data.images.reading import UnreadableImage

_LEAST_INK, _MOST_INK = 20, 0.08  # A letter's area: in pixels, and as a share of the crop.
_STROKE = 12  # Area over half the thickness squared. A disc has 3.
_CONTRAST, _CONTRAST_FOR_METAL = 50, 135  # In levels of 255. Fillings are as bright and nearly as sharp.
_CROWNS_END = 0.7  # Of the crop's height.


def has_lettering(pixels: np.ndarray) -> bool:
    """Return whether strokes or a rectangle of the brightest value stand out of a crop's `pixels`, sharp all round."""
    levels = to_bytes(pixels)
    ink = (levels >= 245).astype(np.uint8)
    depth = cv2.distanceTransform(np.pad(ink, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    rim = cv2.dilate(ink, np.ones((3, 3)))
    _, parts, sizes, centres = cv2.connectedComponentsWithStats(ink)
    for number, (_, _, width, height, area) in enumerate(sizes[1:], 1):
        is_small, is_rectangle = _LEAST_INK <= area <= _MOST_INK * levels.size, area == width * height
        if is_small and (is_rectangle or area > _STROKE * depth[parts == number].max() ** 2):
            around = levels[cv2.dilate((parts == number).astype(np.uint8), np.ones((5, 5))) > rim]
            may_be_metal = not is_rectangle and centres[number, 1] < _CROWNS_END * len(levels)
            contrast = _CONTRAST_FOR_METAL if may_be_metal else _CONTRAST
            if around.size and np.percentile(around, 99) < 255 - contrast:
                return True
    return False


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


def refuse_negative(pixels: np.ndarray, path: Path) -> None:
    """Raise UnreadableImage for `path` if the `pixels` of a panoramic radiograph, without border, are a negative.

    Hardly anything below the jaw's angles is then darker than the teeth. A picture whose halves do not mirror each
    other is not judged.
    """
    small = standard_thumbnail(to_bytes(pixels, robust=True), width=128)
    below = np.percentile([small[54:62, 4:40], small[54:62, 88:124]], 15)
    if symmetry(small) > 0.25 and small[24:44, 40:88].mean() - below < 0.2:
        raise UnreadableImage(path, "it looks like a negative, with dark teeth; export it with bright ones")


def symmetry(small: np.ndarray) -> float:
    """Return the correlation of a `small` picture with its mirror image, less what each row has throughout."""
    across = small - small.mean(axis=1, keepdims=True)
    return float((across * across[:, ::-1]).mean() / (across.var() or 1))
