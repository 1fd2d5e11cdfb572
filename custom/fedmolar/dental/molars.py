"""From all that is marked on a radiograph to one box for each of its lower third molars."""

from __future__ import annotations

from dataclasses import dataclass, field

from fedmolar.data.images.borders import picture_extent
from fedmolar.data.images.picture import Picture
from fedmolar.dental.annotations import LOWER_THIRD_MOLARS, Finding, lower_third_molar, tooth_number
from fedmolar.dental.collection import Radiograph
from fedmolar.dental.cutting import tooth_at
from fedmolar.dental.shapes import Box, box_around_boxes

_LEAST_SIDE = 5  # Pixels. Anything smaller is a stray click.
_PIECE_GAP = 0.25  # Of the largest piece's longer side.
_HIGHEST_CENTRE = 0.4  # Of the image's height, from the top. A lower molar lies near 0.6.
_WIDEST = 0.25  # Of the image's width. On a panoramic radiograph a molar takes under a tenth.
_FDI_ONLY = range(33, 49)
_LISTED_LABELS = 12


@dataclass
class Molars:
    """The lower third molars of one radiograph. One without a box is absent only if nothing was `skipped`.

    Attributes:
        boxes: By FDI number, in the picture's pixels.
        doubts: What is worth a look, though it has a box.
        cells: More for each tooth's row of the manifest.
        renumbered: The annotation's numbers went by the sides of a mirrored DICOM file, and were swapped.
    """

    boxes: dict[int, Box] = field(default_factory=dict)
    skipped: list[Finding] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)
    cells: dict[int, dict[str, str]] = field(default_factory=dict)
    renumbered: bool = False


class _Unusable(Exception):
    """A tooth's annotation gives no box to cut by."""


def has_molars(radiograph: Radiograph, numbering: str) -> bool:
    """Return whether any label on `radiograph` names a lower third molar in this `numbering`."""
    return any(lower_third_molar(label, numbering) for label in radiograph.labels)


def numbering_advice(radiographs: list[Radiograph], numbering: str) -> list[str]:
    """Return lines of advice if `radiographs` have shapes, but none is a lower third molar in this `numbering`."""
    seen = sorted({label for radiograph in radiographs for label in radiograph.labels})
    if not seen or any(lower_third_molar(label, numbering) for label in seen):
        return []
    teeth = " and ".join(map(str, LOWER_THIRD_MOLARS[numbering]))
    listed = ", ".join(map(repr, seen[:_LISTED_LABELS])) + (", ..." if len(seen) > _LISTED_LABELS else "")
    fitting = [other for other in LOWER_THIRD_MOLARS if any(lower_third_molar(label, other) for label in seen)]
    advice = [f"If the files number teeth the other way, add --numbering {other}." for other in fitting]
    return [f"Teeth {teeth} were looked for, and the shapes are labelled {listed}.", *advice]


def find_molars(radiograph: Radiograph, numbering: str, picture: Picture) -> Molars:
    """Return the molars that are marked on `radiograph` in this `numbering`, as boxes on its `picture`."""
    file, molars = str(radiograph.path), Molars()
    if mismatch := _other_size(radiograph, *picture.stored_size):
        return Molars(skipped=[Finding(file, "the annotation is for an image of another size", detail=mismatch)])
    extent = Box(*picture_extent(picture.pixels))
    marked, misplaced = _marked_boxes(radiograph, numbering, picture, extent), list[int]()
    for tooth, shapes in sorted(marked.items()):
        try:
            box, doubts = _one_box(tooth, shapes, extent.width, extent.height)
        except _Unusable as error:
            molars.skipped.append(Finding(file, str(error), tooth))
            continue
        molars.boxes[tooth] = box.moved(extent.left, extent.top)
        molars.doubts += [Finding(file, doubt, tooth) for doubt in doubts]
        misplaced += [tooth] if tooth_at(box, extent.width) != tooth else []
    # FDI's 17 and 32 are an upper molar and an incisor, each on the other side from its Universal namesake.
    if (
        misplaced
        and numbering == "universal"
        and any(tooth_number(one, "fdi") in _FDI_ONLY for one in radiograph.labels)
    ):
        return Molars(skipped=[Finding(file, "the teeth have FDI numbers, not Universal ones: add --numbering fdi")])
    if picture.turn != 1 and misplaced and len(misplaced) == len(molars.boxes):
        boxes = {38 + 48 - tooth: box for tooth, box in reversed(molars.boxes.items())}
        renumbered = [doubt._replace(tooth=38 + 48 - int(doubt.tooth)) for doubt in molars.doubts]
        swapped = Finding(file, "stored mirrored, by its DICOM Patient Orientation, so 38 and 48 were swapped")
        return Molars(boxes, molars.skipped, [*renumbered, swapped], renumbered=True)
    reason = "on the wrong side for its number: margin and mirroring follow its place"
    molars.doubts += [Finding(file, reason, tooth, "labels still go by its number") for tooth in misplaced]
    return molars


def _other_size(radiograph: Radiograph, width: int, height: int) -> str:
    """Nothing says whether such an image was resized, trimmed or replaced, so its boxes are never fitted to it."""
    for size in (annotation.size for annotation in radiograph.annotations):
        if size and size != (width, height):
            cause = "; the tool may have ignored its EXIF orientation" if size == (height, width) else ""
            return f"annotated at {size[0]:g} x {size[1]:g}, but the image is {width} x {height}{cause}"
    return ""


def _marked_boxes(radiograph: Radiograph, numbering: str, picture: Picture, extent: Box) -> dict[int, list[Box]]:
    """Each molar's shapes, in the pixels of the turned picture without its border."""
    marked: dict[int, list[Box]] = {}
    for annotation in radiograph.annotations:
        scale = picture.stored_size if annotation.in_fractions else (1, 1)
        for label, box in annotation.shapes:
            if tooth := lower_third_molar(label, numbering):
                shown = box and box.scaled(*scale).as_shown(picture.turn, *picture.pixels.shape[::-1])
                marked.setdefault(tooth, []).extend([shown.moved(-extent.left, -extent.top)] if shown else [])
    return marked


def _one_box(tooth: int, shapes: list[Box], width: float, height: float) -> tuple[Box, list[str]]:
    """The box around a tooth's shapes, and what is odd about them. It may be marked twice, or as crown and roots."""
    usable = _usable(shapes, width, height)
    pieces = [box for box in usable if tooth_at(box, width) == tooth] or usable
    largest = max(pieces, key=lambda box: box.area)
    if any(piece.gap(largest) > _PIECE_GAP * max(largest.width, largest.height) for piece in pieces):
        raise _Unusable("the tooth is marked in two places")
    box = box_around_boxes(pieces) or largest
    juts_out = any(0 < shape.within(width, height).area < shape.area / 2 for shape in shapes)
    doubts = {
        "also marked on the other side, and that mark is left out": len(pieces) < len(usable),
        "high in the image for a lower molar: is it upside down?": box.centre[1] < _HIGHEST_CENTRE * height,
        "too large for a tooth, or half outside the image: are its corners written as width and height?": (
            box.width > _WIDEST * width or juts_out
        ),
    }
    return box, [doubt for doubt, holds in doubts.items() if holds]


def _usable(boxes: list[Box], width: float, height: float) -> list[Box]:
    if not boxes:
        raise _Unusable("the tooth has no box or outline")
    if not (boxes := [box for box in boxes if min(box.width, box.height) >= _LEAST_SIDE]):
        raise _Unusable(f"the tooth's box is under {_LEAST_SIDE} pixels")
    inside = [box.within(width, height) for box in boxes]
    if not (boxes := [box for box in inside if min(box.width, box.height) >= _LEAST_SIDE]):
        raise _Unusable("the tooth's box lies outside the image")
    return boxes
