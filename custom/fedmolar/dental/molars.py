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
        misplaced: The numbers that the annotation gives to a tooth on the other side.
    """

    boxes: dict[int, Box] = field(default_factory=dict)
    skipped: list[Finding] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)
    cells: dict[int, dict[str, str]] = field(default_factory=dict)
    misplaced: list[int] = field(default_factory=list)


def numbering_advice(radiographs: list[Radiograph], numbering: str) -> list[str]:
    """Return lines of advice if `radiographs` have shapes, but none is a lower third molar in this `numbering`."""
    seen = sorted({label for radiograph in radiographs for label in radiograph.labels})
    if not seen or any(lower_third_molar(label, numbering) for label in seen):
        return []
    teeth = " and ".join(map(str, LOWER_THIRD_MOLARS[numbering]))
    listed = ", ".join(map(repr, seen[:_LISTED_LABELS])) + (", ..." if len(seen) > _LISTED_LABELS else "")
    advice = [
        f"If the files number teeth the other way, add --numbering {other}."
        for other in LOWER_THIRD_MOLARS
        if any(lower_third_molar(label, other) for label in seen)
    ]
    return [f"Teeth {teeth} were looked for, and the shapes are labelled {listed}.", *advice]


def find_molars(radiograph: Radiograph, numbering: str, picture: Picture) -> Molars:
    """Return the molars that are marked on `radiograph` in this `numbering`, as boxes on its `picture`."""
    file, extent = str(radiograph.path), Box(*picture_extent(picture.pixels))
    width, height = picture.pixels.shape if picture.turn > 4 else picture.pixels.shape[::-1]  # As it is stored.
    marked: dict[int, list[Box]] = {}  # In the pixels of the turned picture without its border.
    for annotation in radiograph.annotations:
        # Nothing says whether such an image was resized, trimmed or replaced, so its boxes are never fitted to it.
        if (size := annotation.size) and size != (width, height):
            cause = "; the tool may have ignored its EXIF orientation" if size == (height, width) else ""
            detail = f"annotated at {size[0]:g} x {size[1]:g}, but the image is {width} x {height}{cause}"
            return Molars(skipped=[Finding(file, "the annotation is for an image of another size", detail=detail)])
        scale = (width, height) if annotation.in_fractions else (1, 1)
        for label, shape in annotation.shapes:
            if tooth := lower_third_molar(label, numbering):
                shown = shape and shape.scaled(*scale).as_shown(picture.turn, *picture.pixels.shape[::-1])
                marked.setdefault(tooth, []).extend([shown.moved(-extent.left, -extent.top)] if shown else [])
    molars = Molars()
    for tooth, shapes in sorted(marked.items()):
        box, reasons = _one_box(tooth, shapes, extent.width, extent.height)
        (molars.doubts if box else molars.skipped).extend(Finding(file, reason, tooth) for reason in reasons)
        if box:
            molars.boxes[tooth] = box.moved(extent.left, extent.top)
            molars.misplaced += [tooth] if tooth_at(box, extent.width) != tooth else []
    return _with_sides_settled(molars, radiograph, numbering, picture) if molars.misplaced else molars


def _with_sides_settled(molars: Molars, radiograph: Radiograph, numbering: str, picture: Picture) -> Molars:
    file = str(radiograph.path)
    # FDI's 17 and 32 are an upper molar and an incisor, each on the other side from its Universal namesake.
    if numbering == "universal" and any(tooth_number(label, "fdi") in _FDI_ONLY for label in radiograph.labels):
        return Molars(skipped=[Finding(file, "the teeth have FDI numbers, not Universal ones: add --numbering fdi")])
    if picture.turn != 1 and len(molars.misplaced) == len(molars.boxes):
        molars.boxes = {38 + 48 - tooth: box for tooth, box in reversed(molars.boxes.items())}
        molars.doubts = [doubt._replace(tooth=38 + 48 - int(doubt.tooth)) for doubt in molars.doubts]
        molars.doubts.append(
            Finding(file, "stored mirrored, by its DICOM Patient Orientation, so 38 and 48 were swapped")
        )
    else:
        molars.doubts += [
            Finding(file, "on the wrong side for its number: margin and mirroring follow its place", tooth)
            for tooth in molars.misplaced
        ]
    return molars


def _one_box(tooth: int, shapes: list[Box], width: float, height: float) -> tuple[Box | None, list[str]]:
    """The box around a tooth's shapes, which may be crown and roots, and what is odd; or why there is none."""
    inside = [shape.within(width, height) for shape in shapes]
    if not (usable := [box for box in inside if min(box.width, box.height) >= _LEAST_SIDE]):
        is_tiny = all(min(shape.width, shape.height) < _LEAST_SIDE for shape in shapes)
        cause = f"is under {_LEAST_SIDE} pixels" if is_tiny else "lies outside the image"
        return None, [f"the tooth's box {cause}" if shapes else "the tooth has no box or outline"]
    pieces = [box for box in usable if tooth_at(box, width) == tooth] or usable
    largest = max(pieces, key=lambda box: box.area)
    if any(piece.gap(largest) > _PIECE_GAP * max(largest.width, largest.height) for piece in pieces):
        return None, ["the tooth is marked in two places"]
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
