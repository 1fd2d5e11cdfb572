"""COCO, as USPFORP, CVAT, Label Studio and Roboflow write it: one file, with FDI numbers as category names."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedmolar.dental.annotations import Annotation, full_label, stated_size
from fedmolar.dental.shapes import Box, box_around, box_around_boxes, box_around_flat, box_around_runs

_LEAST_AGREEMENT = 0.5  # Intersection over union of a `bbox` and the box around its outline.


def matches(document: Any) -> bool:
    """Return whether a JSON `document` is COCO's."""
    return isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()


def read(path: Path, document: Any) -> list[Annotation]:
    """Return an annotation for each image in the `document` from `path`."""
    names = category_names(document["categories"])
    return read_images(
        path, document, lambda mark: full_label(names[_key(mark["category_id"])], mark.get("attributes"))
    )


def category_names(categories: Any) -> dict[str, str]:
    """Return the names of `categories` by id, as text, since some tools quote an id in one place and not another."""
    return _by_id(categories, "name", "categories")


def read_images(path: Path, document: Any, label_of: Callable[[Any], str]) -> list[Annotation]:
    """As `read`, with `label_of` to give each mark its label."""
    names, marks = _by_id(document["images"], "file_name", "images"), defaultdict(list)
    for mark in document["annotations"]:
        marks[_key(mark["image_id"])].append(mark)
    annotations = []
    for image in document["images"]:
        key, size = _key(image["id"]), stated_size(image.get("width"), image.get("height"))
        shapes = [(label_of(mark), _box(mark, size)) for mark in marks[key]]
        annotations.append(Annotation(path, (names[key],), shapes, size))
    return annotations


def _key(identity: Any) -> str:
    """An id that has been through a data frame is written 7.0."""
    return str(int(identity) if isinstance(identity, float) and identity.is_integer() else identity)


def _by_id(entries: Any, field: str, kind: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in entries:
        key, value = _key(entry["id"]), str(entry[field])
        # Files that were joined by hand reuse ids, which would put one radiograph's teeth on another.
        if found.setdefault(key, value) != value:
            raise ValueError(f"the {kind} {found[key]} and {value} both have the id {key}")
    return found


def _box(mark: Any, size: tuple[float, float] | None) -> Box | None:
    stated, outlined = _stated_box(mark), _outlined_box(mark.get("segmentation"), size)
    rotation = _rotation(mark.get("attributes"))
    if outlined and outlined.area > 1:
        # Converters leave a `bbox` of zeros, or write two corners in it. The outline is what was drawn.
        return stated if stated and not rotation and stated.iou(outlined) >= _LEAST_AGREEMENT else outlined
    if stated and rotation:
        return stated.turned(rotation) if math.isfinite(rotation) else None
    return stated


def _rotation(attributes: Any) -> float:
    """In radians, or NaN if it is no number. CVAT stores a rotated box as it was before it was turned."""
    degrees = attributes.get("rotation") if isinstance(attributes, dict) else None
    try:
        return math.radians(float(degrees or 0))
    except (TypeError, ValueError):
        return math.nan


def _stated_box(mark: Any) -> Box | None:
    try:
        x, y, width, height = map(float, mark.get("bbox"))
    except (TypeError, ValueError):
        return None
    # Converters also write two corners. The area then gives that away.
    as_corners, area = Box(x, y, width, height), mark.get("area")
    if (
        isinstance(area, int | float)
        and 0 < 2 * area < width * height
        and math.isclose(area, as_corners.area, rel_tol=0.05)
    ):
        return as_corners
    return box_around([(x, y), (x + width, y + height)])


def _outlined_box(segmentation: Any, size: tuple[float, float] | None) -> Box | None:
    match segmentation:
        case {"counts": counts, "size": [int() as height, int() as width]} if size in (None, (width, height)):
            runs = _decompressed(counts) if isinstance(counts, str) else counts
            whole = isinstance(runs, list) and all(isinstance(run, int) for run in runs)
            return box_around_runs(runs, height, width) if whole else None
        case [list() | dict(), *_]:
            return box_around_boxes(_outlined_box(part, size) for part in segmentation)
        case list():
            return box_around_flat(segmentation)
    return None


def _decompressed(text: str) -> list[int]:
    """Run lengths from COCO's text: signed numbers of five bits a character, low bits first, and a sixth for "more"."""
    runs: list[int] = []
    value = bits = 0
    for character in text:
        code = ord(character) - ord("0")
        value, bits = value | (code & 0b11111) << bits, bits + 5
        if not 0 <= code < 64 or bits > 64:
            return []
        if not code & 0b100000:
            if code & 0b10000:
                value -= 1 << bits
            # From the fourth on, each is its difference from the last run of its kind.
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = bits = 0
    return runs
