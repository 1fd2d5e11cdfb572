"""A molar's box on a radiograph, as a crop."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fedmolar.dental.molars import tooth_at
from fedmolar.dental.recipes import RECIPES, Region
from fedmolar.dental.shapes import Box


@dataclass(frozen=True)
class Crop:
    tooth: int
    pixels: np.ndarray  # 8 bits if the radiograph is, else 16.
    tooth_box: Box  # In the crop's own pixels.


def crop_region(box: Box, recipe: str, width: int, height: int) -> Region:
    """The recipe goes by the side that the box is on, since images are mirrored and sides misnumbered."""
    region = RECIPES[recipe](box, tooth_at(box, width), width, height)
    return region._replace(box=Box(*map(round, region.box.within(width, height))))


def cut_molar(image: np.ndarray, box: Box, tooth: int, recipe: str) -> Crop:
    height, width = image.shape
    region = crop_region(box, recipe, width, height)
    left, top, right, bottom = map(int, region.box)
    pixels, inner = image[top:bottom, left:right], box.moved(-left, -top)
    if region.mirrored:
        pixels, inner = pixels[:, ::-1], inner._replace(left=right - box.right, right=right - box.left)
    if pixels.dtype != np.uint8:
        pixels = np.rint((pixels - pixels.min()) * (65535 / (float(np.ptp(pixels)) or 1))).astype(np.uint16)
    return Crop(tooth, pixels.copy(), inner)
