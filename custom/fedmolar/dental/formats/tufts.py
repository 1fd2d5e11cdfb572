"""The Tufts Dental Database's `teeth_bbox.json`: one list for all radiographs, with Universal numbers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fedmolar.dental.annotations import Annotation, Shape
from fedmolar.dental.shapes import Box, box_around


def matches(document: Any) -> bool:
    """Return whether a JSON `document` is the Tufts database's."""
    return isinstance(document, list) and any(isinstance(entry, dict) and "External ID" in entry for entry in document)


def read(path: Path, document: Any) -> list[Annotation]:
    """Return an annotation for each image in the `document` from `path`."""
    return [Annotation(path, (str(entry["External ID"]),), _shapes(entry)) for entry in document]


def _shapes(entry: Any) -> list[Shape]:
    return [(str(mark["title"]), _box(mark)) for mark in (entry["Label"] or {}).get("objects", [])]


def _box(mark: Any) -> Box | None:
    match mark:
        case {"bounding box": [top, left, bottom, right]}:  # y comes first.
            return box_around([(left, top), (right, bottom)])
    return None
