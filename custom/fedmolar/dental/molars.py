"""From all that is marked on a radiograph to one box for each of its lower third molars."""

from __future__ import annotations

from dataclasses import dataclass, field

from fedmolar.dental.annotations import LOWER_THIRD_MOLARS, lower_third_molar, tooth_number
from fedmolar.dental.collection import Radiograph
from fedmolar.dental.findings import Finding
from fedmolar.dental.shapes import Box, box_around_boxes

_LEAST_SIDE = 5  # Pixels. Anything smaller is a stray click.
_PIECE_GAP = 0.25  # Of the largest piece's longer side.
_HIGHEST_CENTRE = 0.4  # Of the image's height, from the top. A lower molar lies near 0.6.
_WIDEST = 0.25  # Of the image's width. On a panoramic radiograph a molar takes under a tenth.
_FDI_ONLY = range(33, 49)
_LISTED_LABELS = 12


@dataclass
class Molars:
    """A tooth without a box is absent only if nothing was skipped; otherwise it may be there."""

    boxes: dict[int, Box] = field(default_factory=dict)  # By the annotation's FDI number, in pixels, inside the image.
    skipped: list[Finding] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)
    cells: dict[int, dict[str, str]] = field(default_factory=dict)  # More for each tooth's row of the manifest.


class _Unusable(Exception):
    """A tooth's annotation gives no box to cut by."""


def labels_of(radiograph: Radiograph) -> set[str]:
    return {label for annotation in radiograph.annotations for label, _ in annotation.shapes}


def has_molars(radiograph: Radiograph, numbering: str) -> bool:
    return any(lower_third_molar(label, numbering) for label in labels_of(radiograph))


def numbering_advice(radiographs: list[Radiograph], numbering: str) -> list[str]:
    """What to try if shapes are marked, but none of them is a lower third molar."""
    seen = sorted({label for radiograph in radiographs for label in labels_of(radiograph)})
    if not seen or any(has_molars(radiograph, numbering) for radiograph in radiographs):
        return []
    teeth = " and ".join(map(str, LOWER_THIRD_MOLARS[numbering]))
    other = next(name for name in LOWER_THIRD_MOLARS if name != numbering)
    listed = ", ".join(map(repr, seen[:_LISTED_LABELS])) + (", ..." if len(seen) > _LISTED_LABELS else "")
    return [
        f"Teeth {teeth} were looked for, and the shapes are labelled {listed}.",
        f"If the files number teeth the other way, add --numbering {other}.",
    ]


def tooth_at(box: Box, width: int) -> int:
    """The molar that belongs where a box is. A radiograph faces its viewer, so the patient's left, 38, is right."""
    return 38 if box.left + box.right > width else 48


def find_molars(radiograph: Radiograph, numbering: str, width: int, height: int) -> Molars:
    """The molars that are marked on a radiograph whose image has this size."""
    file, molars = str(radiograph.path), Molars()
    if mismatch := _other_size(radiograph, width, height):
        return Molars(skipped=[Finding(file, "the annotation is for an image of another size", detail=mismatch)])
    for tooth, marked in _marked_boxes(radiograph, numbering, width, height).items():
        try:
            usable = _usable(marked, width, height)
            pieces = [box for box in usable if tooth_at(box, width) == tooth] or usable
            box = molars.boxes[tooth] = _joined(pieces)
        except _Unusable as error:
            molars.skipped.append(Finding(file, str(error), tooth))
            continue
        if len(pieces) < len(usable):
            molars.doubts.append(Finding(file, "also marked on the other side, and that mark is left out", tooth))
        if tooth_at(box, width) != tooth:
            reason = "on the wrong side for its number: margin and mirroring follow its place"
            molars.doubts.append(Finding(file, reason, tooth, "labels still go by its number"))
        if (box.top + box.bottom) / 2 < _HIGHEST_CENTRE * height:
            molars.doubts.append(Finding(file, "high in the image for a lower molar: is it upside down?", tooth))
        if box.width > _WIDEST * width or any(_juts_out(piece, width, height) for piece in marked if piece):
            reason = "too large for a tooth, or half outside the image: are its corners written as width and height?"
            molars.doubts.append(Finding(file, reason, tooth))
    if numbering == "universal" and _shows_fdi(radiograph, molars, width):
        return Molars(skipped=[Finding(file, "the teeth have FDI numbers, not Universal ones: add --numbering fdi")])
    return molars


def _other_size(radiograph: Radiograph, width: int, height: int) -> str:
    """Nothing says whether such an image was resized, trimmed or replaced, so its boxes are never fitted to it."""
    for size in (annotation.size for annotation in radiograph.annotations):
        if size and size != (width, height):
            cause = "; the tool may have ignored its EXIF orientation" if size == (height, width) else ""
            return f"annotated at {size[0]:g} x {size[1]:g}, but the image is {width} x {height}{cause}"
    return ""


def _marked_boxes(radiograph: Radiograph, numbering: str, width: int, height: int) -> dict[int, list[Box | None]]:
    marked: dict[int, list[Box | None]] = {}
    for annotation in radiograph.annotations:
        for label, box in annotation.shapes:
            if tooth := lower_third_molar(label, numbering):
                in_pixels = box.scaled(width, height) if box and annotation.in_fractions else box
                marked.setdefault(tooth, []).append(in_pixels)
    return dict(sorted(marked.items()))


def _usable(marked: list[Box | None], width: int, height: int) -> list[Box]:
    if not (boxes := [box for box in marked if box]):
        raise _Unusable("the tooth has no box or outline")
    if not (boxes := [box for box in boxes if min(box.width, box.height) >= _LEAST_SIDE]):
        raise _Unusable(f"the tooth's box is under {_LEAST_SIDE} pixels")
    inside = [box.within(width, height) for box in boxes]
    if not (boxes := [box for box in inside if min(box.width, box.height) >= _LEAST_SIDE]):
        raise _Unusable("the tooth's box lies outside the image")
    return boxes


def _juts_out(box: Box, width: int, height: int) -> bool:
    return 0 < box.within(width, height).area < box.area / 2


def _joined(pieces: list[Box]) -> Box:
    """A tooth may be marked twice, or as its crown and its roots."""
    largest = max(pieces, key=lambda box: box.area)
    if any(_gap(box, largest) > _PIECE_GAP * max(largest.width, largest.height) for box in pieces):
        raise _Unusable("the tooth is marked in two places")
    return box_around_boxes(pieces) or largest


def _gap(first: Box, second: Box) -> float:
    return max(
        first.left - second.right, second.left - first.right, first.top - second.bottom, second.top - first.bottom
    )


def _shows_fdi(radiograph: Radiograph, molars: Molars, width: int) -> bool:
    """FDI's 17 and 32 are an upper molar and an incisor, each on the other side from its Universal namesake."""
    misplaced = any(tooth_at(box, width) != tooth for tooth, box in molars.boxes.items())
    return misplaced and any(tooth_number(label, "fdi") in _FDI_ONLY for label in labels_of(radiograph))
