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

from fedmolar.data.limits import MAX_PIXELS

_PNG_START = b"\x89PNG"


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def area(self) -> float:
        return max(self.width, 0) * max(self.height, 0)

    def within(self, width: float, height: float) -> Box:
        return Box(max(self.left, 0), max(self.top, 0), min(self.right, width), min(self.bottom, height))

    def moved(self, x: float, y: float) -> Box:
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def scaled(self, x: float, y: float) -> Box:
        return Box(self.left * x, self.top * y, self.right * x, self.bottom * y)

    def turned(self, radians: float) -> Box:
        """The box around this one when it is rotated about its centre."""
        cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
        x = (self.width * cos + self.height * sin - self.width) / 2
        y = (self.width * sin + self.height * cos - self.height) / 2
        return Box(self.left - x, self.top - y, self.right + x, self.bottom + y)

    def iou(self, other: Box) -> float:
        """Intersection over union."""
        shared = Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:])).area
        return shared / (self.area + other.area - shared) if shared else 0.0


def box_around(points: Any) -> Box | None:
    """The box around (x, y) points."""
    try:
        xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
    except (TypeError, ValueError):
        return None
    return Box(min(xs), min(ys), max(xs), max(ys)) if all(map(math.isfinite, xs + ys)) else None


def box_around_flat(numbers: Any) -> Box | None:
    """The box around a polygon written as x, y, x, y, ..."""
    return box_around(zip(numbers[::2], numbers[1::2], strict=True))


def box_around_boxes(boxes: Iterable[Box | None]) -> Box | None:
    return box_around(corner for box in boxes if box for corner in (box[:2], box[2:]))


def box_around_mask(mask: np.ndarray) -> Box | None:
    """The box around a mask's set pixels, each of which is one unit wide."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return box_around([(columns[0], rows[0]), (columns[-1] + 1, rows[-1] + 1)]) if rows.size else None


def box_around_runs(runs: list[int], height: int, width: int) -> Box | None:
    """The box around a mask given as the lengths of its runs, unset and set by turns, down each column in order."""
    if min(runs, default=-1) < 0 or not 0 < sum(runs) <= height * width <= MAX_PIXELS:
        return None
    ends = np.cumsum(runs)
    first, last = ends[:-1:2], ends[1::2] - 1
    first, last = first[first <= last], last[first <= last]
    if not first.size:
        return None
    # A run that passes into the next column touches both the bottom and the top.
    wraps = (first // height != last // height).any()
    top, bottom = (0, height) if wraps else ((first % height).min(), (last % height).max() + 1)
    return box_around([(first[0] // height, top), (last[-1] // height + 1, bottom)])


def decode_mask(text: Any) -> np.ndarray | None:
    """The set pixels of a PNG in base64, which may be compressed with zlib as well."""
    try:
        data = base64.b64decode(text)
        if not data.startswith(_PNG_START):
            data = zlib.decompressobj().decompress(data, MAX_PIXELS)
        with Image.open(io.BytesIO(data), formats=["PNG"]) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                return None
            if picture.has_transparency_data:
                opacity = np.asarray(picture.convert("RGBA").getchannel("A"))
                if not opacity.all():
                    return opacity > 0
            return np.atleast_3d(np.asarray(picture)).max(axis=2) > 0
    except (TypeError, ValueError, OSError, SyntaxError, zlib.error, Image.DecompressionBombError):
        return None
