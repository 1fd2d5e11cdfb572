"""From a molar's box on a radiograph to a crop. A recipe says which region is cut."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedmolar.data.images.borders import picture_extent
from fedmolar.dental.shapes import Box
from fedmolar.settings.schema import WIDE

ROOTS = "roots"  # A recipe, and the view that it gives. The other recipes give the wide view.
_AUTHORS_WIDTH, _AUTHORS_HEIGHT = 1024, 512
_ALL_ROUND, _TOWARDS_CANAL = 10, 60


class Region(NamedTuple):
    """The `box` that is cut out, and whether it is then `mirrored`."""

    box: Box
    mirrored: bool


@dataclass(frozen=True)
class Crop:
    """One molar, cut out.

    Attributes:
        tooth: 38 or 48.
        pixels: 8 bits if the radiograph is, else 16.
        tooth_box: The tooth's box, in the crop's own pixels.
        region: Where the crop lies in the radiograph.
    """

    tooth: int
    pixels: np.ndarray
    tooth_box: Box
    region: Region


def _authors(tooth: Box, number: int, width: float, height: float) -> Region:
    """The paper's authors' own crops: more room below and distally, where the canal runs, and 48 mirrored."""
    x, y = width / _AUTHORS_WIDTH, height / _AUTHORS_HEIGHT
    near, far = _ALL_ROUND, _ALL_ROUND + _TOWARDS_CANAL
    left, right = (near, far) if number == 38 else (far, near)
    box = Box(tooth.left - left * x, tooth.top - near * y, tooth.right + right * x, tooth.bottom + far * y)
    return Region(box, mirrored=number == 48)


def _paper(tooth: Box, number: int, width: float, height: float) -> Region:
    """The paper's text: an expanded box centred on the tooth. It gives no size; this is a square twice the tooth's."""
    (x, y), half = tooth.centre, max(tooth.width, tooth.height)
    return Region(Box(x - half, y - half, x + half, y + half), mirrored=False)


def _roots(tooth: Box, number: int, width: float, height: float) -> Region:
    """A square on the root tips, where the label is decided: distal of the box's middle, and near its lower edge."""
    half, distally = 0.75 * math.sqrt(tooth.area), 0.2 * tooth.width * (1 if number == 38 else -1)
    x, y = tooth.centre[0] + distally, tooth.bottom - 0.15 * tooth.height
    return Region(Box(x - half, y - half, x + half, y + half), mirrored=number == 48)


# Each takes a tooth's box and number, and the width and height of the radiograph without its border.
RECIPES: dict[str, Callable[[Box, int, float, float], Region]] = {"authors": _authors, "paper": _paper, ROOTS: _roots}


def view_of(recipe: str | None) -> str:
    """Return the view that `recipe` gives."""
    return ROOTS if recipe == ROOTS else WIDE


def tooth_at(box: Box, width: float) -> int:
    """Return the molar that belongs where `box` is, on a radiograph of this `width`. 38 is on its right."""
    return 38 if box.left + box.right > width else 48


def cut_molar(radiograph: np.ndarray, box: Box, tooth: int, recipe: str) -> Crop:
    """Cut one molar out of a radiograph, as if that had no border.

    Args:
        radiograph: The pixels as they were read.
        box: The tooth's, in those pixels.
        tooth: The number that the crop gets. The recipe goes by the box's side instead, as sides get misnumbered.
        recipe: A key of `RECIPES`.
    """
    extent = Box(*picture_extent(radiograph))
    inner = box.moved(-extent.left, -extent.top)
    wanted, mirrored = RECIPES[recipe](inner, tooth_at(inner, extent.width), extent.width, extent.height)
    region = wanted.within(extent.width, extent.height).rounded().moved(extent.left, extent.top)
    left, top, right, bottom = map(int, region)
    pixels, tooth_box = radiograph[top:bottom, left:right], box.moved(-left, -top)
    if mirrored:
        pixels, tooth_box = pixels[:, ::-1], tooth_box.mirrored(region.width)
    if pixels.dtype != np.uint8:
        pixels = np.rint((pixels - pixels.min()) * (65535 / (float(np.ptp(pixels)) or 1))).astype(np.uint16)
    return Crop(tooth, pixels.copy(), tooth_box, Region(region, mirrored))
