"""The upright box around a shape, however a tool stores it. What is not a whole shape gives None."""

from __future__ import annotations

import base64
import io
import math
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from fedmolar.data.images.picture import MAX_PIXELS

ROI_COLUMNS = ("roi_left", "roi_top", "roi_right", "roi_bottom")  # A manifest's box, in fractions of its image.
SAME_TOOTH = 0.5  # The intersection over union from which two boxes mean one tooth.
_PNG_START = b"\x89PNG"


class Box(NamedTuple):
    """An upright rectangle, by its edges, with y downwards."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        """Negative if the edges are crossed."""
        return self.right - self.left

    @property
    def height(self) -> float:
        """Negative if the edges are crossed."""
        return self.bottom - self.top

    @property
    def area(self) -> float:
        """0 if the edges are crossed."""
        return max(self.width, 0) * max(self.height, 0)

    @property
    def centre(self) -> tuple[float, float]:
        """Its x and y."""
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def within(self, width: float, height: float) -> Box:
        """Return the part that lies in an image of this `width` and `height`."""
        return Box(max(self.left, 0), max(self.top, 0), min(self.right, width), min(self.bottom, height))

    def rounded(self) -> Box:
        """Return the box with whole numbers as its edges."""
        return Box(*map(round, self))

    def moved(self, x: float, y: float) -> Box:
        """Return the box moved right by `x` and down by `y`."""
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def scaled(self, x: float, y: float) -> Box:
        """Return the box in an image that is `x` times as wide and `y` times as high."""
        return Box(self.left * x, self.top * y, self.right * x, self.bottom * y)

    def as_share_of(self, frame: Box) -> Box:
        """Return the box in fractions of the sides of a `frame`, from its top left corner."""
        return self.moved(-frame.left, -frame.top).scaled(1 / frame.width, 1 / frame.height)

    def placed_in(self, frame: Box) -> Box:
        """Undo `as_share_of` this `frame`."""
        return self.scaled(frame.width, frame.height).moved(frame.left, frame.top)

    def mirrored(self, width: float) -> Box:
        """Return the box in the mirror image of one of this `width`."""
        return Box(width - self.right, self.top, width - self.left, self.bottom)

    def as_shown(self, turn: int, width: float, height: float) -> Box:
        """Return a box of a file's stored pixels on its Picture, which has this `turn`, `width` and `height`."""
        return (self._transposed() if turn > 4 else self)._flipped(turn, width, height)

    def as_stored(self, turn: int, width: float, height: float) -> Box:
        """Undo `as_shown`, which takes the same arguments. Every table gives its boxes so."""
        flipped = self._flipped(turn, width, height)
        return flipped._transposed() if turn > 4 else flipped

    def iou(self, other: Box) -> float:
        """Return the intersection over union with an `other` box."""
        shared = self._shared(other).area
        return shared / (self.area + other.area - shared) if shared else 0.0

    def gap(self, other: Box) -> float:
        """Return how far an `other` box lies from this one, across or down; negative if they overlap."""
        return -min(self._shared(other).width, self._shared(other).height)

    def _shared(self, other: Box) -> Box:
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def _transposed(self) -> Box:
        return Box(self.top, self.left, self.bottom, self.right)

    def _flipped(self, turn: int, width: float, height: float) -> Box:
        box = self.mirrored(width) if turn in (2, 3, 6, 7) else self
        return box._transposed().mirrored(height)._transposed() if turn in (3, 4, 7, 8) else box


def box_around(points: Any, radians: float = 0) -> Box | None:
    """Return the box around (x, y) `points`, or around that box once it is turned about its centre by `radians`."""
    try:
        xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
    except (TypeError, ValueError):
        return None
    if not all(map(math.isfinite, (*xs, *ys, radians))):
        return None
    width, height, cos, sin = max(xs) - min(xs), max(ys) - min(ys), abs(math.cos(radians)), abs(math.sin(radians))
    wider, higher = (width * cos + height * sin - width) / 2, (width * sin + height * cos - height) / 2
    return Box(min(xs) - wider, min(ys) - higher, max(xs) + wider, max(ys) + higher)


def box_around_flat(numbers: Any) -> Box | None:
    """Return the box around a polygon whose `numbers` are x, y, x, y, ..."""
    return box_around(zip(numbers[::2], numbers[1::2], strict=True))


def box_around_ellipse(x: float, y: float, across: float, down: float, radians: float = 0) -> Box | None:
    """Return the box around an ellipse at `x` and `y`, with the radii `across` and `down`, turned by `radians`."""
    cos, sin = math.cos(radians), math.sin(radians)
    half_width, half_height = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    return box_around([(x - half_width, y - half_height), (x + half_width, y + half_height)])


def box_around_boxes(boxes: Iterable[Box | None]) -> Box | None:
    """Return the box around those `boxes` that are not None."""
    return box_around(corner for box in boxes if box for corner in (box[:2], box[2:]))


def box_around_mask(mask: np.ndarray) -> Box | None:
    """Return the box around a `mask`'s set pixels, each of which is one unit wide."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return box_around([(columns[0], rows[0]), (columns[-1] + 1, rows[-1] + 1)]) if rows.size else None


def box_around_runs(runs: list[int], height: int, width: int) -> Box | None:
    """Return the box around a mask of this `height` and `width`, given as `runs`: unset and set by turns, downwards."""
    if not any(runs[1::2]) or min(runs) < 0 or not sum(runs) <= height * width <= MAX_PIXELS:
        return None
    ends = np.cumsum(runs)
    first, last = ends[:-1:2], ends[1::2] - 1
    first, last = first[first <= last], last[first <= last]
    # A run that passes into the next column touches both the bottom and the top.
    wraps = (first // height != last // height).any()
    top, bottom = (0, height) if wraps else ((first % height).min(), (last % height).max() + 1)
    return box_around([(first[0] // height, top), (last[-1] // height + 1, bottom)])


def decode_mask(text: Any) -> np.ndarray | None:
    """Return the set pixels of a PNG in base64 `text`, which may be compressed with zlib as well."""
    try:
        data = base64.b64decode(text)
        if not data.startswith(_PNG_START):
            data = zlib.decompressobj().decompress(data, MAX_PIXELS)
        with Image.open(io.BytesIO(data), formats=["PNG"]) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                return None
            opaque = np.asarray(picture.convert("RGBA").getchannel("A")) > 0
            return np.atleast_3d(np.asarray(picture)).max(axis=2) > 0 if opaque.all() else opaque
    except (TypeError, ValueError, OSError, SyntaxError, zlib.error, Image.DecompressionBombError):
        return None
