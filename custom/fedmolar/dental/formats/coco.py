"""COCO, as USPFORP, CVAT, Label Studio and Roboflow write it, and DENTEX, which is built on it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedmolar.dental.annotations import Annotation, full_label, stated_size
from fedmolar.dental.shapes import Box, box_around, box_around_boxes, box_around_flat, box_around_runs

_LEAST_AGREEMENT = 0.5  # Intersection over union of a `bbox` and the box around its outline.


def read_coco(path: Path, document: Any) -> list[Annotation]:
    """Return an annotation for each image in the `document` from `path`. A category's name is the tooth."""
    names = _by_id(document, "categories")
    return _read(path, document, lambda mark: full_label(names[_key(mark["category_id"])], mark.get("attributes")))


def read_dentex(path: Path, document: Any) -> list[Annotation]:
    """As `read_coco`, with two categories a tooth: its quadrant and its place there. A third is a diagnosis."""
    # The ids count from 0; only the names are the digits of an FDI number.
    digits = {number: _by_id(document, f"categories_{number}") for number in (1, 2)}
    return _read(path, document, lambda mark: "".join(digits[n][_key(mark[f"category_id_{n}"])] for n in digits))


def _read(path: Path, document: Any, label_of: Callable[[Any], str]) -> list[Annotation]:
    names, marks, annotations = _by_id(document, "images", "file_name"), defaultdict(list), []
    for mark in document["annotations"]:
        marks[_key(mark["image_id"])].append(mark)
    for image in document["images"]:
        key, size = _key(image["id"]), stated_size(image.get("width"), image.get("height"))
        shapes = [(label_of(mark), _box(mark, size)) for mark in marks[key]]
        annotations.append(Annotation(path, (names[key],), shapes, size, diseased_only="categories_3" in document))
    return annotations


def _key(identity: Any) -> str:
    """Some tools quote an id in one place and not another, and a data frame writes it 7.0."""
    return str(identity).removesuffix(".0")


def _by_id(document: Any, kind: str, field: str = "name") -> dict[str, str]:
    found: dict[str, str] = {}
    for entry in document[kind]:
        key, value = _key(entry["id"]), str(entry[field])
        # Files that were joined by hand reuse ids, which would put one radiograph's teeth on another.
        if found.setdefault(key, value) != value:
            raise ValueError(f"the {kind} {found[key]} and {value} both have the id {key}")
    return found


def _box(mark: Any, size: tuple[float, float] | None) -> Box | None:
    attributes = mark["attributes"] if isinstance(mark.get("attributes"), dict) else {}
    degrees = attributes.get("rotation") or 0  # CVAT stores a rotated box as it was before it was turned.
    stated, outlined = _stated_box(mark, degrees), _outlined_box(mark.get("segmentation"), size)
    if not outlined or outlined.area <= 1:
        return stated
    # Converters leave a `bbox` of zeros, or write two corners in it. The outline is what was drawn.
    return stated if stated and not degrees and stated.iou(outlined) >= _LEAST_AGREEMENT else outlined


def _stated_box(mark: Any, degrees: Any) -> Box | None:
    try:
        (x, y, width, height), radians = map(float, mark.get("bbox")), math.radians(float(degrees))
    except (TypeError, ValueError):
        return None
    # Converters also write two corners. The area then gives that away.
    area = mark["area"] if isinstance(mark.get("area"), int | float) else 0
    as_corners = 0 < 2 * area < width * height and math.isclose(area, Box(x, y, width, height).area, rel_tol=0.05)
    return box_around([(x, y), (width, height) if as_corners else (x + width, y + height)], radians)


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
