"""CVAT's own export for images: one XML file for all radiographs."""

from __future__ import annotations

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from fedmolar.dental.annotations import Annotation, Shape, full_label, stated_size
from fedmolar.dental.shapes import Box, box_around_ellipse, box_around_flat


def matches(document: Element) -> bool:
    """Return whether the root of an XML `document` is CVAT's, and lists images."""
    return document.tag == "annotations" and document.find("image") is not None


def read(path: Path, document: Element) -> list[Annotation]:
    """Return an annotation for each image in the `document` from `path`."""
    return [
        Annotation(path, (image.attrib["name"],), _shapes(image), stated_size(image.get("width"), image.get("height")))
        for image in document.findall("image")
    ]


def _shapes(image: Element) -> list[Shape]:
    return [
        (full_label(mark.attrib["label"], {one.get("name"): one.text for one in mark}), _box(mark))
        for mark in image
        if mark.tag != "tag"  # That labels the whole image.
    ]


def _box(mark: Element) -> Box | None:
    radians = math.radians(float(mark.get("rotation", 0)))
    match mark.attrib:
        case {"xtl": left, "ytl": top, "xbr": right, "ybr": bottom}:
            box = box_around_flat([left, top, right, bottom])
            return box and box.turned(radians)
        case {"cx": x, "cy": y, "rx": across, "ry": down}:
            return box_around_ellipse(float(x), float(y), float(across), float(down), radians)
        case {"rle": _, "left": left, "top": top, "width": width, "height": height}:
            return Box(0, 0, int(width), int(height)).moved(int(left), int(top))
    return box_around_flat(re.split("[,;]", mark.get("points", "")))
