"""Supervisely, as in TSXK: `ann/N.jpg.json` for `img/N.jpg`, with Universal numbers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fedmolar.dental.annotations import Annotation, full_label, stated_size
from fedmolar.dental.shapes import Box, box_around, box_around_mask, decode_mask


def matches(document: Any) -> bool:
    """Return whether a JSON `document` is Supervisely's."""
    return isinstance(document, dict) and "objects" in document


def read(path: Path, document: Any) -> list[Annotation]:
    """Return the one annotation in the `document` from `path`."""
    shapes = [(_label(mark), _box(mark)) for mark in document["objects"]]
    size = document.get("size") or {}
    return [Annotation(path, (path.stem,), shapes, stated_size(size.get("width"), size.get("height")))]


def _label(mark: Any) -> str:
    tags = {tag.get("name"): tag.get("value") for tag in mark.get("tags") or () if isinstance(tag, dict)}
    return full_label(mark["classTitle"], tags)


def _box(mark: Any) -> Box | None:
    match mark:
        case {"bitmap": {"data": data, "origin": [x, y]}}:
            mask = decode_mask(data)
            box = None if mask is None else box_around_mask(mask)
            return box.moved(x, y) if box else None
        case {"points": {"exterior": points}} | {"points": list() as points}:
            box = box_around(points)
            return box.turned(mark["angle"]) if box and mark.get("angle") else box
    return None
