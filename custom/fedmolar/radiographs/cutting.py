"""One radiograph's lower third molars, as crops."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from fedmolar.data.images.reading import UnreadableImage, read_image
from fedmolar.radiographs.annotations import Box, box_around, lower_third_molar
from fedmolar.radiographs.finding import Finding, Radiograph
from fedmolar.radiographs.recipes import RECIPES

_LEAST_SIDE = 5  # Pixels. Anything smaller is a stray click.
_PIECE_GAP = 0.25  # Of the largest piece's longer side.


@dataclass(frozen=True)
class Crop:
    tooth: int
    pixels: np.ndarray  # 8 bits if the radiograph is, else 16.
    tooth_box: Box  # In the crop's own pixels.


@dataclass
class Cuts:
    crops: list[Crop] = field(default_factory=list)
    skipped: list[Finding] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)


class _Unusable(Exception):
    """A tooth's annotation gives no box to cut by."""


def marked_molars(radiograph: Radiograph, numbering: str) -> dict[int, list[Box | None]]:
    molars: dict[int, list[Box | None]] = {}
    for annotation in radiograph.annotations:
        for label, box in annotation.shapes:
            if tooth := lower_third_molar(label, numbering):
                molars.setdefault(tooth, []).append(box)
    return dict(sorted(molars.items()))


def cut_molars(radiograph: Radiograph, numbering: str, recipe: str) -> Cuts:
    file, molars = str(radiograph.path), marked_molars(radiograph, numbering)
    if not molars:
        return Cuts(skipped=[Finding(file, "no lower third molar is marked")])
    try:
        image = read_image(radiograph.path)
    except UnreadableImage as error:
        return Cuts(skipped=[Finding(file, "unreadable image", detail=error.reason)])
    height, width = image.shape
    for stated in (annotation.size for annotation in radiograph.annotations):
        if all(isinstance(side, int | float) and side for side in stated) and stated != (width, height):
            detail = f"annotated at {stated[0]} x {stated[1]}, but the image is {width} x {height}"
            return Cuts(skipped=[Finding(file, "the annotation is for an image of another size", detail=detail)])
    cuts = Cuts()
    for tooth, boxes in molars.items():
        try:
            box = _one_box(boxes, tooth, width, height)
        except _Unusable as reason:
            cuts.skipped.append(Finding(file, str(reason), tooth))
            continue
        if not _on_its_side(box, tooth, width):
            cuts.doubts.append(Finding(file, "cut, but on the wrong side: is the image mirrored?", tooth))
        cuts.crops.append(_cut(image, box, tooth, recipe))
    return cuts


def _one_box(marked: list[Box | None], tooth: int, width: int, height: int) -> Box:
    """A tooth may be marked twice, in pieces, or once more by mistake on the other side."""
    if not (boxes := [box for box in marked if box]):
        raise _Unusable("the tooth has no box or outline")
    if not (boxes := [box for box in boxes if min(box.width, box.height) >= _LEAST_SIDE]):
        raise _Unusable(f"the tooth's box is under {_LEAST_SIDE} pixels")
    inside = [box.within(width, height) for box in boxes]
    if not (boxes := [box for box in inside if min(box.width, box.height) >= _LEAST_SIDE]):
        raise _Unusable("the tooth's box lies outside the image")
    boxes = [box for box in boxes if _on_its_side(box, tooth, width)] or boxes
    largest = max(boxes, key=lambda box: box.width * box.height)
    if any(_gap(box, largest) > _PIECE_GAP * max(largest.width, largest.height) for box in boxes):
        raise _Unusable("the tooth is marked in two places")
    return box_around(corner for box in boxes for corner in (box[:2], box[2:])) or largest


def _gap(first: Box, second: Box) -> float:
    return max(
        first.left - second.right, second.left - first.right, first.top - second.bottom, second.top - first.bottom
    )


def _on_its_side(box: Box, tooth: int, width: int) -> bool:
    """A radiograph faces its viewer, so the patient's left molar, 38, is on the right."""
    return (box.left + box.right > width) == (tooth == 38)


def _cut(image: np.ndarray, box: Box, tooth: int, recipe: str) -> Crop:
    height, width = image.shape
    region = RECIPES[recipe](box, tooth, width, height)
    left, top, right, bottom = map(round, region.box.within(width, height))
    pixels = image[top:bottom, left:right]
    inner = Box(box.left - left, box.top - top, box.right - left, box.bottom - top)
    if region.mirrored:
        pixels, inner = pixels[:, ::-1], inner._replace(left=right - box.right, right=right - box.left)
    if pixels.dtype != np.uint8:
        pixels = np.rint((pixels - pixels.min()) * (65535 / (float(np.ptp(pixels)) or 1))).astype(np.uint16)
    return Crop(tooth, pixels.copy(), inner)
