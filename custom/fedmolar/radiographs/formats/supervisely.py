"""Supervisely, as in TSXK: `ann/N.jpg.json` for `img/N.jpg`, with Universal numbers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from fedmolar.radiographs.annotations import Annotation, box_around

NUMBERING = "universal"
IMAGE_FOLDER = "img"


def matches(document: Any) -> bool:
    return isinstance(document, dict) and "objects" in document


def read(path: Path, document: Any) -> list[Annotation]:
    shapes = [
        (str(mark["classTitle"]), box_around((mark.get("points") or {}).get("exterior")))
        for mark in document["objects"]
    ]
    size = document.get("size") or {}
    return [Annotation(path, (path.stem,), shapes, (size.get("width"), size.get("height")))]
