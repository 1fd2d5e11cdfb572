"""The VGG Image Annotator, versions 1 and 2: a project or its exported JSON, for all radiographs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fedmolar.dental.annotations import Annotation, Shape, full_label
from fedmolar.dental.shapes import Box, box_around, box_around_ellipse

_LABEL_NAMES = ("label", "class", "name", "type", "category")


def matches(document: Any) -> bool:
    """Return whether a JSON `document` holds VIA's entries."""
    return isinstance(document, dict) and any(isinstance(one, dict) and "regions" in one for one in _entries(document))


def read(path: Path, document: Any) -> list[Annotation]:
    """Return an annotation for each image in the `document` from `path`."""
    return [Annotation(path, (str(entry["filename"]),), _shapes(entry["regions"])) for entry in _entries(document)]


def _entries(document: Any) -> Any:
    return document.get("_via_img_metadata", document).values()


def _shapes(regions: Any) -> list[Shape]:
    listed = regions.values() if isinstance(regions, dict) else regions  # Version 1 numbers them.
    return [(_label(region["region_attributes"]), _box(region["shape_attributes"])) for region in listed]


def _label(attributes: Any) -> str:
    """A region has no label, only attributes of the user's naming. Check boxes give a mapping."""
    texts = {name: " ".join(value) if isinstance(value, dict) else str(value) for name, value in attributes.items()}
    label = next((text for name, text in texts.items() if name.lower() in _LABEL_NAMES or len(texts) == 1), "")
    return full_label(label, texts)


def _box(shape: Any) -> Box | None:
    match shape:
        case {"x": x, "y": y, "width": width, "height": height}:
            return box_around([(x, y), (x + width, y + height)])
        case {"all_points_x": xs, "all_points_y": ys}:
            return box_around(zip(xs, ys, strict=True))
        case {"cx": x, "cy": y, "rx": across, "ry": down} | {"cx": x, "cy": y, "r": across as down}:
            return box_around_ellipse(x, y, across, down, shape.get("theta", 0))
    return None
