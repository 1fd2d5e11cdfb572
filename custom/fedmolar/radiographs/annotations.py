"""What every annotation format is read into."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

# 17 and 32 are FDI numbers of other teeth too, so the numbering is always stated, never guessed.
LOWER_THIRD_MOLARS = {"fdi": {38: 38, 48: 48}, "universal": {17: 38, 32: 48}}
_TOOTH_NUMBER = re.compile(r"\s*(?:tooth|fdi|t|#)?[\s_-]*([1-4]\.[1-8]|\d{1,2})(?!\d|st|nd|rd|th)", re.IGNORECASE)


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

    def within(self, width: float, height: float) -> Box:
        return Box(max(self.left, 0), max(self.top, 0), min(self.right, width), min(self.bottom, height))


@dataclass(frozen=True)
class Annotation:
    """The teeth that one file marks on one radiograph."""

    source: Path
    image_names: tuple[str, ...]  # The most trusted first.
    shapes: list[tuple[str, Box | None]]  # Each label as written, and its box if it has a usable one.
    size: tuple[Any, Any] = (None, None)  # Width and height, where the file states them.


def box_around(points: Any) -> Box | None:
    """The box around (x, y) points, or None if they are not that."""
    try:
        xs, ys = zip(*((float(x), float(y)) for x, y in points), strict=True)
    except (TypeError, ValueError):
        return None
    return Box(min(xs), min(ys), max(xs), max(ys)) if all(map(math.isfinite, xs + ys)) else None


def lower_third_molar(label: str, numbering: str) -> int | None:
    """38 or 48 if a label such as `38`, `3.8` or `38 - 3rd Molar` names that tooth."""
    number = _TOOTH_NUMBER.match(label)
    return LOWER_THIRD_MOLARS[numbering].get(int(number[1].replace(".", ""))) if number else None
