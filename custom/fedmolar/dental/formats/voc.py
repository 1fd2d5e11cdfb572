"""Pascal VOC, as LabelImg, CVAT and Roboflow write it: one XML file a radiograph."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element

from fedmolar.dental.annotations import Annotation, full_label, stated_size
from fedmolar.dental.shapes import Box, box_around_ellipse, box_around_flat


def matches(document: Element) -> bool:
    """Return whether the root of an XML `document` is VOC's."""
    return document.tag == "annotation"


def read(path: Path, document: Element) -> list[Annotation]:
    """Return the one annotation in the `document` from `path`."""
    shapes = [(_label(mark), _box(mark)) for mark in document.findall("object")]
    size = stated_size(document.findtext("size/width"), document.findtext("size/height"))
    # `filename` keeps the name that the image had when it was annotated, so the file's own name comes first.
    return [Annotation(path, (path.stem, document.findtext("filename", "").strip()), shapes, size)]


def _label(mark: Element) -> str:
    attributes = {one.findtext("name"): one.findtext("value") for one in mark.findall("attributes/attribute")}
    return full_label(mark.findtext("name", ""), {child.tag: child.text for child in mark} | attributes)


def _box(mark: Element) -> Box | None:
    if mark.find("robndbox") is not None:  # roLabelImg's: a centre, a size and radians.
        names = "cx", "cy", "w", "h", "angle"
        x, y, width, height, angle = (float(mark.findtext(f"robndbox/{name}", "")) for name in names)
        box = box_around_ellipse(x, y, width / 2, height / 2)
        return box and box.turned(angle)
    return box_around_flat([mark.findtext(f"bndbox/{name}") for name in ("xmin", "ymin", "xmax", "ymax")])
