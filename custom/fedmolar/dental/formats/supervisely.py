"""Supervisely, as in TSXK: `ann/N.jpg.json` for `img/N.jpg`, with Universal numbers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fedmolar.dental.annotations import Annotation, stated_size
from fedmolar.dental.shapes import Box, box_around, box_around_mask, decode_mask

NUMBERING = "universal"
IMAGE_FOLDER = "img"


def matches(document: Any) -> bool:
    return isinstance(document, dict) and "objects" in document


def read(path: Path, document: Any) -> list[Annotation]:
    shapes = [(str(mark["classTitle"]), _box(mark)) for mark in document["objects"]]
    size = document.get("size") or {}
    return [Annotation(path, (path.stem,), shapes, stated_size(size.get("width"), size.get("height")))]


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
