"""COCO, as in USPFORP: one file for many radiographs, with FDI numbers as category names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fedmolar.radiographs.annotations import Annotation, Box, box_around

NUMBERING = "fdi"
IMAGE_FOLDER = "images"


def matches(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations", "categories"} <= document.keys()


def read(path: Path, document: Any) -> list[Annotation]:
    names = category_names(document["categories"])
    return read_images(path, document, lambda mark: names[mark["category_id"]])


def category_names(categories: Any) -> dict[Any, str]:
    return {category["id"]: str(category["name"]) for category in categories}


def read_images(path: Path, document: Any, label_of: Callable[[Any], str]) -> list[Annotation]:
    shapes = defaultdict(list)
    for mark in document["annotations"]:
        shapes[str(mark["image_id"])].append((label_of(mark), _box(mark)))
    return [
        Annotation(
            path, (str(image["file_name"]),), shapes[str(image["id"])], (image.get("width"), image.get("height"))
        )
        for image in document["images"]
    ]


def _box(mark: Any) -> Box | None:
    match mark:
        case {
            "bbox": [int() | float() as x, int() | float() as y, int() | float() as width, int() | float() as height]
        }:
            return box_around([(x, y), (x + width, y + height)])
        case {"segmentation": [list(), *_] as polygons}:
            return box_around(point for flat in polygons for point in zip(flat[::2], flat[1::2], strict=True))
    return None
