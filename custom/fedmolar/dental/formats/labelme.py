"""LabelMe, as in ADLD, and the tools built on it: one file a radiograph, with FDI numbers."""

from __future__ import annotations

import base64
import math
from pathlib import Path
from typing import Any

from fedmolar.dental.annotations import Annotation, full_label, names_a_diagnosis, stated_size
from fedmolar.dental.formats.reading import read_document
from fedmolar.dental.shapes import Box, box_around, box_around_mask, decode_mask


def matches(document: Any) -> bool:
    """Return whether a JSON `document` is LabelMe's."""
    return isinstance(document, dict) and "shapes" in document


def read(path: Path, document: Any) -> list[Annotation]:
    """Return the one annotation in the `document` from `path`."""
    size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
    shapes = [(_label(shape), _box(shape, size)) for shape in document["shapes"]]
    # imagePath keeps the name that the image had when it was annotated, so the file's own name comes first.
    names = (path.stem, str(document.get("imagePath") or ""))
    holds_image, diseased_only = bool(document.get("imageData")), any(names_a_diagnosis(label) for label, _ in shapes)
    return [Annotation(path, names, shapes, size, holds_image=holds_image, diseased_only=diseased_only)]


def embedded_image(path: Path) -> bytes:
    """Return the image that LabelMe saved inside its file at `path`. Some tools write it as a `data:` address."""
    return base64.b64decode(str(read_document(path)["imageData"]).rpartition(",")[2])


def _label(shape: Any) -> str:
    """X-AnyLabeling has attributes. LabelMe itself has only a shape's flags and its description."""
    flags = " ".join(name for name, is_set in (shape.get("flags") or {}).items() if is_set and name.isdecimal())
    description = str(shape.get("description")).strip()
    numbers = {"tooth": flags, "number": description if description.isdecimal() else ""}
    return full_label(full_label(shape["label"], shape.get("attributes")), numbers)


def _box(shape: Any, size: tuple[float, float] | None) -> Box | None:
    box = box_around(shape.get("points"))
    if box and shape.get("shape_type") == "circle":
        (x, y), radius = map(float, shape["points"][0]), math.hypot(box.width, box.height)
        return Box(x - radius, y - radius, x + radius, y + radius)
    if shape.get("shape_type") == "mask" and shape.get("mask"):
        return _masked_box(shape["mask"], box, size)
    return box


def _masked_box(text: Any, frame: Box | None, size: tuple[float, float] | None) -> Box | None:
    """A mask fills the frame that its two points give, which may be wider than the tooth."""
    if (mask := decode_mask(text)) is None:
        return frame
    height, width = mask.shape
    box = box_around_mask(mask)
    if not box or size == (width, height):
        return box
    if frame and box != (0, 0, width, height):
        return box.moved(frame.left, frame.top)
    return frame
