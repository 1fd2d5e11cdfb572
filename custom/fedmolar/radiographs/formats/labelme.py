"""LabelMe, as in ADLD: one file a radiograph, with FDI numbers."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from fedmolar.radiographs.annotations import Annotation, Box, box_around

NUMBERING = "fdi"
IMAGE_FOLDER = "images"


def matches(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read(path: Path, document: Any) -> list[Annotation]:
    shapes = [(str(shape["label"]), _box(shape)) for shape in document["shapes"]]
    # imagePath keeps the name that the image had when it was annotated, so the file's own name comes first.
    names = (path.stem, str(document.get("imagePath") or ""))
    return [Annotation(path, names, shapes, (document.get("imageWidth"), document.get("imageHeight")))]


def _box(shape: Any) -> Box | None:
    box = box_around(shape.get("points"))
    if box and shape.get("shape_type") == "circle":
        (x, y), radius = shape["points"][0], math.hypot(box.width, box.height)
        return Box(x - radius, y - radius, x + radius, y + radius)
    return box
