"""What the locator looks at: the lower jaw on one side of a radiograph, facing as tooth 38 does.

Boxes here are in fractions of a picture's sides, so a radiograph's size and shape do not matter.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from fedmolar.data.images.borders import without_border
from fedmolar.data.images.preprocessing import to_bytes
from fedmolar.data.images.reading import UnreadableImage
from fedmolar.dental.flaws import refuse_negative
from fedmolar.dental.shapes import Box

TEETH = (38, 48)
ROWS, COLUMNS, CELL = 15, 22, 14  # A view is this many cells, each of this many pixels.
WINDOW = Box(0.5, 0.24, 1.0, 0.92)
_SHRUNK = (616, 308)  # The radiograph's width and height once the window has a view's size.
_LEAST_WIDTH, _WIDEST = 400, 3
_ZOOM_ACROSS, _ZOOM_DOWN, _SHIFT, _GAMMA = 0.22, 0.15, 0.04, 0.4


class View(NamedTuple):
    """The `pixels`, as bytes, of one `tooth`'s side: a `window` of the radiograph, which is mirrored first for 48."""

    pixels: np.ndarray
    tooth: int
    window: Box

    def to_view(self, box: Box) -> Box:
        """Return a `box` of the radiograph as one of this view."""
        return _facing(box, self.tooth).as_share_of(self.window)

    def to_radiograph(self, box: Box) -> Box:
        """Return a `box` of this view as one of the radiograph."""
        return _facing(box.placed_in(self.window), self.tooth)


def whole(image: np.ndarray, path: Path) -> np.ndarray:
    """Return `image`, or raise UnreadableImage for `path` if it plainly is no whole radiograph, or a negative."""
    height, width = (picture := without_border(image)).shape
    # Published sets are sometimes squashed into squares.
    if width < _LEAST_WIDTH or not 1 <= width / height <= _WIDEST:
        raise UnreadableImage(path, f"at {width} x {height} pixels it is not a whole, upright panoramic radiograph")
    if image.min() == image.max():
        raise UnreadableImage(path, "it is blank")
    refuse_negative(picture, path)
    return image


def shrink(radiograph: np.ndarray) -> np.ndarray:
    """Return a `radiograph` of any size and range as small bytes with even contrast, from which views are taken."""
    small = cv2.resize(to_bytes(radiograph, robust=True), _SHRUNK, interpolation=cv2.INTER_AREA)
    return cv2.createCLAHE(2.0, (8, 8)).apply(small)


def varied_view(shrunk: np.ndarray, tooth: int, rng: np.random.Generator) -> View:
    """As `plain_view`, but framed and exposed by draws from `rng`. Machines differ most in how wide the jaw is."""
    across, down, gamma = np.exp(rng.uniform(-1, 1, 3) * (_ZOOM_ACROSS, _ZOOM_DOWN, _GAMMA))
    x, y = rng.uniform(-1, 1, 2) * (_SHIFT / 2, _SHIFT) + (WINDOW.left, (WINDOW.top + WINDOW.bottom) / 2)
    window = Box(x, y - down * WINDOW.height / 2, x + across * WINDOW.width, y + down * WINDOW.height / 2)
    return plain_view(np.rint(255 * (shrunk / 255) ** gamma).astype(np.uint8), tooth, window)


def plain_view(shrunk: np.ndarray, tooth: int, window: Box = WINDOW) -> View:
    """Return the view of one `tooth`'s side of a `shrunk` radiograph, through this `window`."""
    facing = shrunk if tooth == 38 else cv2.flip(shrunk, 1)
    source, size = window.scaled(*_SHRUNK), (COLUMNS * CELL, ROWS * CELL)
    x, y = source.width / size[0], source.height / size[1]
    # OpenCV counts from the centres of pixels, and boxes from their edges.
    to_source = np.array([[x, 0, source.left + (x - 1) / 2], [0, y, source.top + (y - 1) / 2]])
    return View(cv2.warpAffine(facing, to_source, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP), tooth, window)


def _facing(box: Box, tooth: int) -> Box:
    return box if tooth == 38 else box.mirrored(1)
