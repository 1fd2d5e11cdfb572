"""DENTEX: COCO with two categories a tooth, its quadrant and its place there."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from fedmolar.dental.annotations import Annotation
from fedmolar.dental.formats.coco import category_names, read_images


def matches(document: Any) -> bool:
    """Return whether a JSON `document` is DENTEX's."""
    return isinstance(document, dict) and {"images", "annotations", "categories_1", "categories_2"} <= document.keys()


def read(path: Path, document: Any) -> list[Annotation]:
    """Return an annotation for each image in the `document` from `path`."""
    # The ids count from 0; only the names are the digits of an FDI number.
    quadrants, places = category_names(document["categories_1"]), category_names(document["categories_2"])
    annotations = read_images(
        path, document, lambda mark: quadrants[str(mark["category_id_1"])] + places[str(mark["category_id_2"])]
    )
    # A third category is a diagnosis.
    return [replace(annotation, diseased_only="categories_3" in document) for annotation in annotations]
